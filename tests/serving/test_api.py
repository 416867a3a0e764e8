import json
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import mrc_dist
from mrc_dist.retrieval.corpus import Corpus
from mrc_dist.serving import guard, watching
from scripts.jobs import wait_for
from tests.support import PAPER_TASKS, SAMPLES, read_lines
from tests.support.servers import served

CORPUS = SAMPLES / "guide/documents"
ASKED = {"question": "门票多少钱 特产"}
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def model(trained):
    return mrc_dist.load(trained, device="cpu")


@pytest.fixture(scope="module")
def client(model):
    with served(mrc_dist.asgi_app(model, CORPUS, max_waiting=4)) as client:
        yield client


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(one.value for one in samples if (one.name, one.labels) == (name, labels))


def connected(client, *headers):
    """A socket on which only the headers of a request were sent."""
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=180)
    lines = ["POST /ask HTTP/1.1", "Host: localhost", "Content-Type: application/json", *headers]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


@pytest.mark.parametrize("task", PAPER_TASKS)
def test_the_answers_are_pythons(untrained, small, task):
    loaded, rows = untrained(task), read_lines(small(task)[1]["data.dev"])
    with served(mrc_dist.asgi_app(loaded, CORPUS, passages=2)) as client:
        for question in (ASKED["question"], "nothing like this", "门票 \ud83d \0"):
            found = client.post("/ask", content=json.dumps({"question": question}), headers=JSON)
            assert found.json() == loaded.ask(question, CORPUS, passages=2)
        mixed = [ASKED["question"], ASKED, ASKED, *rows]
        lines = client.post("/predict", json={"questions": mixed, "top": 2}).json()
        assert lines == loaded.predict(mixed, corpus=CORPUS, passages=2, top=2)
        (answer,) = client.post("/ask", json=ASKED | {"top": 1, "mark": True}).json()["answers"]
        assert answer["context"] in "".join(answer["marked"])
        assert task == "opinion" or answer["marked"][1] == answer["answer"]
    with served(mrc_dist.asgi_app(loaded)) as client:
        assert client.post("/predict", json={"questions": rows}).json() == loaded.predict(rows)
        assert client.post("/predict", json={"questions": []}).json() == []
        assert "has no documents" in client.post("/ask", json=ASKED).json()["detail"]
        assert "item 1" in client.post("/predict", json={"questions": [ASKED]}).json()["detail"]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/ask", "", "The body is missing"),
        ("/ask", '{"question": ', "not JSON"),
        ("/ask", "[]", "should be a JSON object"),
        ("/ask", "[" * 100_000, "parsing the body"),
        ("/ask", b'{"question": "\xff"}', "parsing the body"),
        ("/ask", "{}", "field question is missing"),
        ("/ask", '{"question": " "}', "field question is empty"),
        ("/ask", '{"question": 1}', "field question should be"),
        ("/ask", '{"question": "a", "top": true}', "field top should be"),
        ("/ask", '{"question": "a", "top": 0}', "field top should be"),
        ("/ask", '{"question": "a", "precision": NaN}', "field precision should be"),
        ("/ask", '{"question": "a", "precision": 0.9}', "field precision cannot be used"),
        ("/ask", '{"question": "a", "paths": ["docs"]}', "field paths is unknown"),
        ("/predict", '{"questions": ["a"], "corpus": "docs"}', "field corpus is unknown"),
        ("/predict", '{"questions": "questions.csv"}', "field questions .* list"),
        ("/predict", '{"questions": ["a", 1]}', "item 2: .* JSON object"),
        ("/predict", '{"questions": [{"context": "a"}]}', "item 1: .*question is missing"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_json_is_refused_by_its_field(client, path, body, cause):
    response = client.post(path, content=body, headers=JSON)
    assert response.status_code in (400, 422)
    assert re.search(cause, response.json()["detail"])


def test_too_much_is_refused_before_it_has_all_come(client):
    with connected(client, "Content-Length: 1000001") as connection:
        assert b" 413 " in connection.recv(100)
    with connected(client, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"%x\r\n%s\r\n" % (1_000_001, b" " * 1_000_001))
        assert b" 413 " in connection.recv(100)
    response = client.post("/predict", json={"questions": ["a"] * 1001})
    assert (response.status_code, "1,000 records" in response.text) == (413, True)


def test_a_body_that_stalls_is_given_up(client, monkeypatch):
    monkeypatch.setattr(guard, "_BODY_SECONDS", 0)
    with connected(client, "Content-Length: 10") as connection:
        assert b" 408 " in connection.recv(100)


def test_another_sites_page_cannot_ask(client):
    assert client.post("/ask", json=ASKED, headers={"Host": "site.test"}).status_code == 403
    for host in ("localhost:80", "[::1]:8000", "[::1]"):
        assert client.get("/health", headers={"Host": host}).json() == {"status": "ok"}
    for headers in ({}, {"Content-Type": "text/plain"}):
        assert client.post("/ask", content=json.dumps(ASKED), headers=headers).status_code == 415
    preflight = {"Origin": "http://site.test", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in client.options("/ask", headers=preflight).headers


@pytest.mark.parametrize(
    ("address", "status"), [("192.0.2.7", 403), ("127.0.0.1", 200), ("::ffff:127.0.0.1", 200)]
)
def test_without_a_token_only_loopback_is_answered(model, address, status):
    app = mrc_dist.asgi_app(model)

    async def arriving_there(scope, receive, send):
        await app(scope | {"server": (address, 80)}, receive, send)

    with served(arriving_there) as client:
        assert client.get("/metrics").status_code == status


def test_a_token_guards_all_but_the_page_and_the_health(model):
    with served(mrc_dist.asgi_app(model, CORPUS, token="sesame\n")) as client:
        client.headers["Host"] = "reader.test"
        for wrong in (b"", b"Bearer", b"Bearer sesam", b"Basic sesame", "Bearer 芝麻".encode()):
            response = client.post("/ask", json=ASKED, headers={"Authorization": wrong})
            assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        paths = ("/", "/health", "/metrics", "/openapi.json")
        assert [client.get(path).status_code for path in paths] == [200, 200, 401, 401]
        client.headers["Authorization"] = "bearer sesame"
        assert client.post("/ask", json=ASKED).json()["answers"]
        assert metric(client, "mrc_requests_total", path="/ask", status="401") == 5
        assert client.get("/openapi.json").json()["paths"]["/ask"]["post"]["security"]
    with pytest.raises(ValueError, match="is empty"):
        mrc_dist.asgi_app(model, token="")


def test_the_description_and_the_metrics(client):
    description = client.get("/openapi.json").json()
    assert description["paths"].keys() == {
        *["/ask", "/predict", "/search", "/around", "/document", "/health", "/metrics"]
    }
    assert "confidence" in description["components"]["schemas"]["Cited"]["properties"]
    assert [client.get(path).status_code for path in ("/docs", "/redoc")] == [404, 404]
    assert metric(client, "mrc_requests_total", path="other", status="404") == 2
    assert metric(client, "mrc_files") == client.post("/ask", json=ASKED).json()["files"]


@pytest.mark.parametrize("breaks", [False, True])
def test_waiting_requests_go_together_and_fail_alone(client, model, monkeypatch, breaks):
    entered, go, batches, readings = (
        threading.Event(),
        threading.Event(),
        [],
        model.ensemble.readings,
    )

    def held(questions, turns):
        batches.append(len(questions := list(questions)))
        entered.set()
        go.wait(180)
        if breaks and "'特产'" in repr(
            [[e["question_text"] for e in q.values()] for q in questions]
        ):
            raise RuntimeError("a private cause")
        return readings(iter(questions))

    def post(record):
        return client.post("/predict", json={"questions": [record]})

    records = [{"id": 1, "question": question} for question in ("门票", "人口", "特产")]
    expected = [model.predict([record], corpus=CORPUS)[0] for record in records]
    monkeypatch.setattr(model.ensemble, "readings", held)
    with ThreadPoolExecutor(5) as threads:
        threads.submit(post, ASKED)
        assert entered.wait(180)
        responses = threads.map(post, [{"id": 1}, *records])
        wait_for(lambda: metric(client, "mrc_waiting_requests") == 4)
        full, health = post(ASKED), client.get("/health")
        go.set()
        bad, *responses = responses
    assert (full.status_code, full.headers["Retry-After"], health.status_code) == (503, "1", 200)
    assert (bad.status_code, batches) == (422, [1, 3, 1, 1, 1] if breaks else [1, 3])
    if breaks:
        failed, _ = responses.pop(), expected.pop()
        assert (failed.status_code, "private" in failed.text) == (500, False)
    for response, line in zip(responses, expected, strict=True):
        close = {"probability": pytest.approx(line["probability"], rel=1e-4)}
        assert response.json() == [line | close]


def test_no_request_looks_at_the_files(client, monkeypatch):
    threads = set()
    monkeypatch.setattr(Corpus, "look", lambda _: threads.add(threading.current_thread().name))
    assert client.post("/ask", json=ASKED).json()["answers"]
    assert threads <= {"documents"}


def test_documents_may_come_change_and_go(untrained, tmp_path, monkeypatch):
    model = untrained("extractive")

    def cited(question):
        answers = client.post("/ask", json={"question": question}).json().get("answers", [])
        return {answer["file"] for answer in answers}

    monkeypatch.setattr(watching, "_PAUSE", 0.02)
    monkeypatch.setattr(watching, "_IDLE", 0)
    (folder := tmp_path / "documents").mkdir()
    first, second = folder / "a.txt", folder / "b.txt"
    first.write_text("The fox is red.")
    with served(mrc_dist.asgi_app(model, folder)) as client:
        second.write_text("The owl is grey.")
        wait_for(lambda: cited("owl") == {str(second)})
        first.write_text("The frog is green.")
        wait_for(lambda: cited("frog fox") == cited("frog") == {str(first)})
        second.unlink()
        wait_for(lambda: cited("frog owl") == {str(first)} and not cited("owl"))
        shutil.rmtree(folder)
        wait_for(lambda: client.get("/health").status_code == 503)
        response = client.post("/ask", json={"question": "frog"})
        assert (response.status_code, "There is no" in response.text) == (503, True)
        folder.mkdir()
        second.write_text("The owl is back.")
        wait_for(lambda: cited("owl") == {str(second)})
