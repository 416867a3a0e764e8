"""Submits one job to the oldest Ray that we support and to the pinned one, and compares the losses.

    sudo .venv/bin/python -m scripts.ray_versions CONFIG [KEY=VALUE]...

Each Ray runs in a network namespace with no route out. The oldest is installed into .venv, once.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from mrc_dist.libraries import OLDEST_RAY
from scripts.files import Row
from scripts.namespaces import ENVIRONMENT, Hosts

OLDEST, PINNED = "{}.{}.0".format(*OLDEST_RAY), metadata.version("ray")
HOST = "127.0.0.1"
FETCH = """
import os, requests, sys
token = {"Authorization": "Bearer " + os.environ["RAY_AUTH_TOKEN"]}
print(requests.get(sys.argv[1], headers=token).text)
"""


def with_ray(version: str) -> dict[str, str]:
    """The variables with which this Python imports that Ray."""
    if version == PINNED:
        return {}
    folder = Path(sys.prefix, f"ray-{version}")
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=sys.prefix) as partial:
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
            subprocess.run([*pip, f"--target={partial}/ray", f"ray=={version}"], check=True)
            Path(partial, "ray").rename(folder)
    return {"PYTHONPATH": str(folder)}


def submit(version: str, output: str, arguments: list[str]) -> None:
    """Run the job, and print what the dashboard knows of it."""
    with Hosts() as hosts:
        hosts.connect([HOST], with_ray(version))
        hosts.start_ray(HOST, "--head")

        def dashboard(path: str) -> Row:
            url = f"{ENVIRONMENT['RAY_API_SERVER_ADDRESS']}/api/{path}"
            fetch = hosts.start(HOST, sys.executable, "-c", FETCH, url)
            assert fetch.finish() == 0
            return json.loads(fetch.output)

        job = hosts.submit(HOST, ["--working-dir=."], "run", *arguments, f"output={output}")
        assert job.finish(24 * 3600) == 0
        print(job.output)
        print(f"The dashboard of Ray {dashboard('version')['ray_version']} lists:")
        for group in dashboard("train/v2/runs/v1")["train_runs"]:
            print(f"  Train run {group['name']}: {group['status']}")
        for task in dashboard("v0/tasks?limit=10000")["data"]["result"]["result"]:
            if " trains " in task["name"]:
                print(f"  task {task['name']}: {task['state']}")


def losses(output: Path) -> dict[Path, list[str]]:
    return {
        path.relative_to(output): re.findall(r'"loss": ([^,]+)', path.read_text())
        for path in output.glob("*/seed-*/metrics.jsonl")
    }


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for version in (OLDEST, PINNED):
            submit(version, f"{folder}/{version}", arguments)
        oldest, pinned = (losses(Path(folder, version)) for version in (OLDEST, PINNED))
    count = sum(map(len, pinned.values()))
    assert count and oldest == pinned
    print(f"All {count} losses of {len(pinned)} runs are equal on Ray {OLDEST} and {PINNED}.")


if __name__ == "__main__":
    main(sys.argv[1:])
