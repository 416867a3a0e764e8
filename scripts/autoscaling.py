"""Submits a job to a local Ray cluster that autoscales from no workers, and back to none.

    sudo .venv/bin/python -m scripts.autoscaling [--v1] [--doctor] CONFIG [KEY=VALUE]...

The autoscaler is Ray's own, with its fake node provider. The head has no CPU, and each of up to
two workers has one. All of it runs in a network namespace with no route out.
"""

import argparse
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from scripts.jobs import Job
from scripts.namespaces import Hosts

HOST = "127.0.0.1"
HEAD_ID = "f" * 51 + "00000"  # what the fake provider takes the head's id to be
STORE_BYTES = 100_000_000
WORKER = {"CPU": 1, "object_store_memory": STORE_BYTES}
CLUSTER = {
    "cluster_name": "test",
    "max_workers": 2,
    "idle_timeout_minutes": 0.2,
    "upscaling_speed": 1.0,
    "provider": {
        # Its own type, "fake_multinode", reads a file that Ray's wheel leaves out.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD_ID,
        "gcs_address": f"{HOST}:6379",
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "small": {"resources": WORKER, "node_config": {}, "min_workers": 0, "max_workers": 2},
    },
    "auth": {},
    "docker": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "initialization_commands": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
    "head_start_ray_commands": [],
    "worker_start_ray_commands": [],
}
ENVIRONMENT = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only
    "RAY_CLOUD_INSTANCE_ID": HEAD_ID,
    "RAY_enable_worker_prestart": "0",
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
}


def workers(head: Job) -> int:
    """How many nodes are up besides the head."""
    count = 0
    for process in head.processes():
        with suppress(psutil.Error):
            count += process.name() == "raylet" and process.status() != "zombie"
    return count - 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--v1", action="store_true", help="use the older autoscaler")
    parser.add_argument("--doctor", action="store_true", help="submit `mrc doctor` first")
    parser.add_argument("config", nargs="+")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Hosts() as hosts:
        hosts.connect([HOST], ENVIRONMENT | {"RAY_enable_autoscaler_v2": "0" if given.v1 else "1"})
        Path(folder, "cluster.json").write_text(json.dumps(CLUSTER))
        options = ["--port=6379", "--num-cpus=0", f"--autoscaling-config={folder}/cluster.json"]
        head = hosts.start_ray(HOST, "--head", *options, store_bytes=STORE_BYTES)
        for command in ["doctor", "run"] if given.doctor else ["run"]:
            assert workers(head) == 0
            started, most = time.monotonic(), 0
            # No --working-dir: fake nodes share a folder, where each would delete and unpack it.
            job = hosts.submit(HOST, [], command, *given.config, f"output={folder}/out")
            while job.process.poll() is None:
                most = max(most, workers(head))
                time.sleep(1)
            assert job.finish() == 0
            seconds = time.monotonic() - started
            print(job.output.partition("Running entrypoint")[2].partition("\n")[2])
            head.until(lambda: not workers(head), pause=1)
            print(f"{command} took {seconds:.0f} s. Workers: 0, then {most}, then 0.", flush=True)
        cells = json.loads(Path(folder, "out/results.json").read_text())["cells"]
        assert all(cell["complete"] for cell in cells)


if __name__ == "__main__":
    main()
