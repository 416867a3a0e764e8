"""Submits a job to two Ray nodes that share only S3, and kills the second node while it trains.

    sudo .venv/bin/python -m scripts.two_nodes CONFIG [KEY=VALUE]...

Each node has one CPU, a /tmp of its own, and a network namespace with no route but to the other.
Input files are read by the driver, on the first node. They must lie outside /tmp.
"""

import json
import os
import secrets
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support import s3
from tests.support.jobs import Job

HEAD, SECOND = "10.77.0.1", "10.77.0.2"
RAY = str(Path(sys.executable).with_name("ray"))
OUTPUT = "s3://bucket/out"
ENVIRONMENT = s3.environment(HEAD, 9000) | {
    "HOME": "/tmp",
    "TMPDIR": "/tmp",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
}
# The file keeps Ray from asking which cloud it is on.
OWN_HOME = 'mount -t tmpfs none /tmp && echo {} >/tmp/ray_bootstrap_config.yaml && exec "$@"'


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def connect(stack):
    spaces = {address: f"mrc-{os.getpid()}-{address}" for address in (HEAD, SECOND)}
    for space in spaces.values():
        ip(f"netns add {space}")
        stack.callback(ip, f"netns delete {space}")
    ip(f"link add eth0 netns {spaces[HEAD]} type veth peer eth0 netns {spaces[SECOND]}")
    for address, space in spaces.items():
        ip(f"-n {space} address add {address}/24 dev eth0")
        ip(f"-n {space} link set eth0 up")
        ip(f"-n {space} link set lo up")

    def on(node, *command):
        inside = ["ip", "netns", "exec", spaces[node], "sh", "-c", OWN_HOME, "sh"]
        return stack.enter_context(Job(*inside, *command, environment=ENVIRONMENT))

    return on


def start_ray(on, node, *options):
    small = ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=200000000"]
    job = on(node, RAY, "start", "--block", f"--node-ip-address={node}", *small, *options)
    job.until(lambda: "--block" in job.output)
    return job


def main(arguments):
    with ExitStack() as stack:
        on = connect(stack)
        store = on(HEAD, sys.executable, "-m", "tests.support.s3", HEAD, 9000)
        head = start_ray(on, HEAD, "--head", "--port=6379")
        second = start_ray(on, SECOND, f"--address={HEAD}:6379")
        store.until(lambda: "listening" in store.output)

        def stored(path):
            script = (
                f"from mrc_dist import storage; print(storage.read('{OUTPUT}/{path}').decode())"
            )
            reader = on(HEAD, sys.executable, "-c", script)
            return json.loads(reader.output) if reader.finish() == 0 else {}

        run = ["run", *arguments, f"output={OUTPUT}", "resources.workers=2"]
        submit = [RAY, "job", "submit", "--working-dir=.", "--submission-id"]
        mrc = ["--", sys.executable, "-m", "mrc_dist", *run]

        job = on(HEAD, *submit, "stopped", *mrc)
        job.until(lambda: ": step " in job.output, 300)
        assert on(HEAD, RAY, "job", "stop", "stopped").finish() == 0
        job.finish()
        head.until(lambda: not head.workers() and not second.workers(), 60, pause=0.5)
        print("`ray job stop` left no worker behind", flush=True)

        # One seed, so that a range of workers spans both nodes. The others follow.
        job = on(HEAD, *submit, "spanning", *mrc, "resources.workers=[1,2]", "seeds=[1]")
        job.until(lambda: ": step " in job.output, 300)
        assert (len(head.workers()), len(second.workers())) == (1, 1)
        job.until(lambda: stored("main/seed-1/progress.json").get("saved_step"), 300, pause=0)
        second.kill()
        print("killed the second node", flush=True)
        assert job.finish(1800) == 0
        assert "trying again" in job.output
        assert "continuing after step" in job.output.partition("trying again")[2]

        start_ray(on, SECOND, f"--address={HEAD}:6379")
        job = on(HEAD, *submit, "rest", *mrc, "resources.workers=[1,2]")
        assert job.finish(3600) == 0
        (cell,) = stored("results.json")["cells"]
        assert cell["complete"]
        print(job.output[job.output.rindex(OUTPUT) :])


if __name__ == "__main__":
    main(sys.argv[1:])
