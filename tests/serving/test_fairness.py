"""No client, document or signal holds up the server."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import mrc_dist
from mrc_dist.documents.reading import DocumentReader
from mrc_dist.retrieval.view import View
from mrc_dist.serving import watching
from scripts.jobs import wait_for
from tests.support import ROOT, SAMPLES
from tests.support.servers import served

SMALL = {"questions": [{"question": "When?", "context": "The market is on Monday."}]}
LARGE = {"questions": [{"question": "When?", "context": "The town is old. " * 3000}]}


class Network:
    """Stands between a model and its network, and holds the calls that it is told to."""

    def __init__(self, model, monkeypatch, holds):
        self.calls, self.held, self.go = [], threading.Event(), threading.Event()
        forward = model.ensemble.members[0].forward

        def call(batch):
            self.calls.append(len(batch["token_lengths"]))
            if holds(self.calls[-1]):
                self.held.set()
                self.go.wait(180)
            return forward(batch)

        monkeypatch.setattr(model.ensemble.members[0], "forward", call)


def sent(port, body):
    connection, body = socket.create_connection(("127.0.0.1", port), 180), json.dumps(body).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
    return connection


def left(client, count):
    return f'path="/predict",status="499"}} {count}.0' in client.get("/metrics").text


def test_a_small_request_passes_a_large_one_which_ends_when_its_client_leaves(
    untrained, monkeypatch
):
    network = Network(model := untrained("extractive"), monkeypatch, lambda windows: windows > 1)
    with served(mrc_dist.asgi_app(model)) as client:
        with sent(client.base_url.port, LARGE):
            assert network.held.wait(180)
            assert client.post("/predict", json=SMALL).status_code == 200
        wait_for(lambda: left(client, 1))
        network.go.set()
        assert client.post("/predict", json=LARGE).status_code == 200
        after_both = len(network.calls)
        assert client.post("/predict", json=LARGE).status_code == 200
    of_one = len(network.calls) - after_both
    assert (of_one > 2, max(network.calls)) == (True, 4)
    assert after_both == 2 + of_one


def test_large_requests_take_turns(untrained, monkeypatch):
    network = Network(model := untrained("extractive"), monkeypatch, lambda windows: False)
    several, huge = {"questions": SMALL["questions"] * 7}, {"questions": LARGE["questions"] * 15}
    with served(mrc_dist.asgi_app(model)) as client, ExitStack() as connections:
        for _ in range(5):
            connections.enter_context(sent(client.base_url.port, huge))
        wait_for(lambda: network.calls)
        assert len(client.post("/predict", json=several).json()) == 7
        assert "mrc_batch_questions_sum 7.0" in client.get("/metrics").text


def test_nothing_is_computed_for_clients_that_left_the_queue(untrained, monkeypatch):
    network = Network(model := untrained("extractive"), monkeypatch, lambda windows: True)
    with served(mrc_dist.asgi_app(model)) as client, ThreadPoolExecutor(1) as thread:
        first = thread.submit(client.post, "/predict", json=SMALL)
        assert network.held.wait(180)
        waiting = [sent(client.base_url.port, SMALL) for _ in range(5)]
        wait_for(lambda: "mrc_waiting_requests 5.0" in client.get("/metrics").text)
        for connection in waiting:
            connection.close()
        wait_for(lambda: left(client, 5))
        network.go.set()
        assert first.result().json() == client.post("/predict", json=SMALL).json()
    assert network.calls == [1, 1]


def test_a_slow_document_delays_no_deletion_and_no_other(untrained, tmp_path, monkeypatch):
    def asked(question):
        return client.post("/ask", json={"question": question}).json()

    def slow(reader, url, *rest):
        if url.endswith("long.txt"):
            begun.set()
            go.wait(180)
        return read(reader, url, *rest)

    begun, go, read = threading.Event(), threading.Event(), DocumentReader.read
    monkeypatch.setattr(watching, "_PAUSE", 0.02)
    monkeypatch.setattr(watching, "_IDLE", 0)
    monkeypatch.setattr(DocumentReader, "read", slow)
    for name, text in {"fox": "The fox is red.", "cat": "The cat is black."}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    with served(mrc_dist.asgi_app(untrained("extractive"), tmp_path)) as client:
        (tmp_path / "long.txt").write_text("The whale is long.")
        assert begun.wait(180)
        (tmp_path / "fox.txt").unlink()
        (tmp_path / "owl.txt").write_text("The owl is grey.")
        wait_for(lambda: asked("owl")["answers"] and not asked("fox")["answers"])
        ((url, cause),) = asked("whale")["unread"].items()
        assert (url, "being read" in cause) == (f"{tmp_path}/long.txt", True)
        go.set()
        wait_for(lambda: asked("whale")["answers"])


def test_a_passing_error_is_the_servers_and_not_the_clients(untrained, monkeypatch):
    def fail(*arguments):
        raise OSError(24, "Too many open files")

    with served(mrc_dist.asgi_app(untrained("multidoc"), SAMPLES / "guide/documents")) as client:
        monkeypatch.setattr(View, "search", fail)
        assert client.post("/ask", json={"question": "门票"}).status_code == 503


@pytest.mark.slow
def test_sigterm_ends_a_server_that_cannot_finish(trained):
    script = f"""
import threading
from mrc_dist.cli.main import main
from mrc_dist.inference.ensemble import Ensemble
from mrc_dist.serving import listening
listening._GRACE, listening._LAST = 0.2, 2
Ensemble.convert = lambda *_, **__: print(flush=True) or threading.Event().wait()
main(["serve", {str(trained)!r}, "--port=0"])
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, **pipes) as server:
        try:
            port = int(server.stderr.readline().split()[2].rpartition(":")[2])
            with sent(port, SMALL) as connection:
                server.stdout.readline()
                os.kill(server.pid, signal.SIGTERM)
                assert b" 503 " in connection.recv(100)
                assert server.wait(180) == 0
        finally:
            server.kill()
