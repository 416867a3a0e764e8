"""Submits a job to two Ray nodes that share only S3, and kills the second node while it trains.

    sudo .venv/bin/python -m scripts.two_nodes CONFIG [KEY=VALUE]...

Each node has one CPU, a temporary folder of its own, and a network namespace with no route but to
the other. Input files are read by the driver, on the first node.
"""

import json
import sys

from scripts import s3
from scripts.files import Row
from scripts.jobs import Job
from scripts.namespaces import RAY, Hosts

HEAD, SECOND = "10.77.0.1", "10.77.0.2"
OUTPUT = "s3://bucket/out"
FETCH = "import fsspec, sys; print(fsspec.filesystem('s3').read_text(sys.argv[1]))"


def main(arguments: list[str]) -> None:
    with Hosts() as hosts:
        hosts.connect([HEAD, SECOND], s3.environment(HEAD, 9000))
        store = hosts.start(HEAD, sys.executable, "-m", "scripts.s3", HEAD, 9000)
        head = hosts.start_ray(HEAD, "--num-cpus=1", "--head", "--port=6379")
        store.until_printed("listening")

        def stored(path: str) -> Row:
            reader = hosts.start(HEAD, sys.executable, "-c", FETCH, f"{OUTPUT}/{path}")
            return json.loads(reader.output) if reader.finish() == 0 else {}

        def submit(name: str, *settings: str) -> Job:
            run = ["run", *arguments, f"output={OUTPUT}", "resources.workers=2", *settings]
            return hosts.submit(HEAD, ["--working-dir=.", "--submission-id", name], *run)

        job = submit("unshared", f"output={hosts.home}/out")
        job.until_printed("for nodes")
        second = hosts.start_ray(SECOND, "--num-cpus=1", f"--address={HEAD}:6379")
        assert job.finish() != 0
        assert f"Node {SECOND}" in job.output and "does not see" in job.output
        print("waited, then refused an output that the second node does not share", flush=True)

        job = submit("stopped")
        job.until_printed(": step ")
        assert hosts.start(HEAD, RAY, "job", "stop", "stopped").finish() == 0
        job.finish()
        head.until(lambda: not head.workers() and not second.workers(), 180, pause=0.5)
        print("`ray job stop` left no worker behind", flush=True)

        # One seed, so that a range of workers spans both nodes. The others follow.
        job = submit("spanning", "resources.workers=[1,2]", "seeds=[1]")
        job.until_printed(": step ")
        assert (len(head.workers()), len(second.workers())) == (1, 1)
        job.until(lambda: stored("main/seed-1/progress.json").get("saved_step"), pause=0)
        second.kill()
        print("killed the second node", flush=True)
        assert job.finish(3600) == 0
        assert "trying again" in job.output
        assert "continuing after step" in job.output.partition("trying again")[2]

        hosts.start_ray(SECOND, "--num-cpus=1", f"--address={HEAD}:6379")
        job = submit("rest", "resources.workers=[1,2]")
        assert job.finish(3600) == 0
        (cell,) = stored("results.json")["cells"]
        assert cell["complete"]
        print(job.output[job.output.rindex(OUTPUT) :])


if __name__ == "__main__":
    main(sys.argv[1:])
