import csv
import json
import re
from contextlib import contextmanager

import pytest

import mrc_dist
from tests.support import PAPER_TASKS, SAMPLES
from tests.support.browsers import chromium
from tests.support.servers import served

MARKUP = "</script><img src=x onerror=document.title='lost'><b id=lost>"
TEXT = f"😀𠮷 门票 😀 门票 {MARKUP} 门票 😀 {'x' * 80} 门票"
GUIDE = SAMPLES / "guide/documents"
PHONE = {"width": 320, "height": 600}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@contextmanager
def opened(browser, app, **options):
    """The page must fit a phone, raise no error, and call nothing but its own server."""
    with served(app) as client, browser.new_page(viewport=PHONE, **options) as page:
        requests, errors = [], []
        page.set_default_timeout(180_000)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(str(client.base_url))
        yield page
        assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"]
        assert (page.locator("#lost, img").count(), errors) == (0, [])
        assert all(url.startswith(str(client.base_url)) for url in requests)


def ask(page, question):
    page.fill("#question", question)
    page.press("#question", "Enter")
    page.wait_for_selector("article, .notice")
    return page.inner_text("#result")


def marks(page):
    """For each answer: the text before its mark, and the mark's."""
    script = "marks => marks.map(mark => [mark.previousSibling?.data ?? '', mark.textContent])"
    return page.eval_on_selector_all("mark", script)


def test_documents_are_asked_with_a_token_on_a_phone(browser, trained, tmp_path):
    (tmp_path / "<b id=lost>.txt").write_text(TEXT, "utf-8")
    (tmp_path / "<img>.doc").touch()
    model = mrc_dist.load(trained, device="cpu")
    with opened(browser, mrc_dist.asgi_app(model, tmp_path, token="sesame")) as page:
        page.fill("#token", "芝麻")
        assert "The token is not the server's" in ask(page, "门票")
        page.fill("#token", "sesame")
        shown, answers = ask(page, "门票"), model.ask("门票", tmp_path)["answers"]
        assert page.locator("article").count() == len(answers) > 0
        assert all(
            part in shown
            for part in (
                answers[0]["evidence"]["text"],
                "<b id=lost>.txt",
                "Probability",
                "1 file was",
            )
        )
        page.click("text=Show the text around it")
        page.wait_for_selector("text=Show less")
        assert marks(page)[0] == [TEXT[: answers[0]["start"]], answers[0]["answer"]]
        assert "No sure answer" in ask(page, "nothing") and not page.inner_text("#feedback")
        page.click("#language")
        page.reload()  # it keeps the token and the language
        assert "没有确切的答案" in (shown := ask(page, "nothing"))
        assert not re.search("[a-z] [a-z]", shown + page.text_content("details"))

        # What a calibrated model gives for a PDF, of which there is a copy.
        place = {
            "file": "/a/b.pdf",
            "name": "b.pdf",
            "link": "document?id=1",
            "page": 7,
            "heading": MARKUP,
        }
        answer = place | {"answer": "2", "marked": [TEXT, "2", ""], "sources": [place, place]}
        answers = [answer | {"confidence": 0.876}, answer | {"confidence": 0.2}]
        page.route("**/ask", lambda route: route.fulfill(json={"answers": answers, "files": 2}))
        shown = ask(page, "门票")
        assert all(part in shown for part in ("置信度 88%", f"第 7 页 · {MARKUP}", "另有 1 处"))
        assert page.get_attribute(".source a", "href") == "/document?id=1#page=7"
        assert "20% · 把握不大" in page.inner_text(".doubtful")


@pytest.mark.slow
def test_the_page_outlasts_its_server(browser, trained):
    with opened(browser, mrc_dist.asgi_app(mrc_dist.load(trained), GUIDE)) as page:
        page.route("**/ask", lambda route: route.fulfill(status=401, body="<html>"))
        assert "token" in ask(page, "门票")  # the server has been restarted with one
        page.fill("#token", "sesame")
        page.unroute("**/ask")
        with page.expect_request("**/ask") as request:
            assert "Probability" in ask(page, "门票")
        assert request.value.headers["authorization"] == "Bearer sesame"
        page.route("**/ask", lambda route: None)
        page.evaluate("() => { AbortSignal.timeout = AbortSignal.timeout.bind(AbortSignal, 50); }")
        assert "did not answer in time" in ask(page, "门票")


@pytest.mark.slow
def test_a_documents_scripts_never_run(browser, trained, tmp_path):
    (tmp_path / "a.html").write_text(
        "<title>kept</title><p>门票40元<script>document.title='lost'</script>", "utf-8"
    )
    with opened(
        browser, mrc_dist.asgi_app(mrc_dist.load(trained), tmp_path, token="sesame")
    ) as page:
        page.fill("#token", "sesame")
        ask(page, "门票")
        with page.context.expect_page() as opening:
            page.click(".source a")
        opening.value.wait_for_load_state()
        assert (opening.value.title(), opening.value.inner_text("p")) == ("kept", "门票40元")


@pytest.mark.slow
def test_feedback_on_a_calibrated_model_in_chinese(browser, mrc, tiny_auto, tmp_path):
    columns, careful = "--columns={question: 问题, answer: 答案}", tmp_path / "careful"
    calibrating = GUIDE.parent / "questions.csv", columns, "--corpus", GUIDE, "-o", careful
    assert mrc("calibrate", tiny_auto, *calibrating).status == 0
    model, sheet = mrc_dist.load(careful), tmp_path / "feedback.csv"
    with opened(browser, mrc_dist.asgi_app(model, GUIDE, feedback=sheet), locale="zh-CN") as page:
        for question, clicks in {
            "门票": ["text=答案正确"],
            "特产": ["text=选择更好的答案", "#sentence-1-1", "#sentence-1-0", "text=保存所选句子"],
            "露营": ["text=没有答案"],
        }.items():
            assert "置信度" in ask(page, question)
            for target in clicks:
                page.click(target)
            page.wait_for_selector("text=已保存")
    rows = csv.DictReader(sheet.read_text("utf-8-sig").splitlines())
    right, chosen, none = (json.loads(row["answers"]) for row in rows)
    assert (right, none) == ([model.ask("门票", GUIDE)["answers"][0]["answer"]], [])
    assert chosen[0] in model.search("特产", GUIDE)[1]["text"] and chosen[0].count("。") == 2


@pytest.mark.parametrize(
    "task",
    [pytest.param(t, marks=[] if t == "extractive" else pytest.mark.slow) for t in PAPER_TASKS],
)
def test_without_documents_a_passage_is_pasted(browser, untrained, task):
    with opened(browser, mrc_dist.asgi_app(untrained(task)), locale="zh-CN") as page:
        page.fill("#passage", f"{TEXT}\n\n😀 门票是40元。")
        with page.expect_response("**/predict") as response:
            assert "概率" in ask(page, "门票")
        answers = response.value.json()[0]["answers"]
        least = max(0.15, answers[0]["probability"] / 2)
        answers = answers[:1] + [one for one in answers[1:] if one["probability"] >= least]
        assert page.locator("article").count() == len(answers) > 0
        if task not in ("opinion", "selection"):  # a whole passage needs no mark
            assert [span for _, span in marks(page)] == [one["answer"] for one in answers]
        if task == "extractive":
            assert [len(before) for before, _ in marks(page)] == [one["start"] for one in answers]
