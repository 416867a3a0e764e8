import json
import sys

import pytest

import mrc_dist
from scripts.jobs import Job
from tests.support import SAMPLES

CORPUS = SAMPLES / "guide/documents"
SCRIPT = """
import runpy, socket, sys
from pathlib import Path
from mrc_dist.launch.ray.private import private_ray
from tests.support.servers import client_of

model, documents, output = sys.argv[1:]
with private_ray():
    from ray import serve

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    build = runpy.run_path("docs/examples/ray_serve.py")["build"]
    arguments = {"model": model, "documents": documents, "replicas": "1"}
    serve.run(build(arguments), route_prefix="/reader")
    client, body = client_of(f"http://127.0.0.1:{port}/reader"), {"question": "门票多少钱"}
    assert client.post("/ask", json=body).status_code == 401
    assert [client.get(path).status_code for path in ("/", "/health")] == [200, 200]
    response = client.post("/ask", json=body, headers={"Authorization": "Bearer sesame"})
    Path(output).write_bytes(response.content)
"""


@pytest.mark.ray
def test_the_example_answers_on_ray_serve(trained, tmp_path):
    command = sys.executable, "-c", SCRIPT, trained, CORPUS, tmp_path / "answers.json"
    with Job(*command, environment={"MRC_TOKEN": "sesame"}) as job:
        assert job.finish() == 0
    given = json.loads((tmp_path / "answers.json").read_bytes())["answers"]
    expected = mrc_dist.load(trained, device="cpu").ask("门票多少钱", CORPUS)["answers"]
    assert [one["sources"] for one in given] == [one["sources"] for one in expected] != []
