"""Works beside other jobs as on a cluster, on a private Ray that counts 4 CPUs."""

import os
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from threading import Event

from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.training.run import Run
from scripts.jobs import wait_for
from tests.support import config_of


@dataclass
class Echo:
    marks: Path
    core_seconds = 100

    def __call__(self, folder, threads, say):
        if not (self.marks / "died").exists():
            (self.marks / "died").touch()
            os._exit(1)
        say("working")
        while not (self.marks / "working").exists():  # until the driver has heard
            time.sleep(0.05)
        return threads, os.getpid(), (folder / "part").read_text()


class Holder:
    def ready(self):
        pass


def main(marks):
    (marks / "text").mkdir()
    (marks / "text/part").write_text("words")
    with closing(RayLauncher()) as launcher:
        ray, holders = launcher.ray, []
        from mrc_dist.launch.ray.cores import run_on_a_node

        def run_beside(cpus):
            """Another job takes that many CPUs first, and waits for them if need be."""
            holders.append(ray.remote(num_cpus=cpus)(Holder).remote())
            ray.get(holders[-1].ready.remote())
            wait_for(lambda: ray.available_resources().get("CPU", 0) == (3 if cpus == 1 else 0))
            return run_on_a_node(launcher, Echo(marks), marks / "text", 9, hear)

        def hear(text):
            (marks / text).touch()

        threads, process, text = run_beside(1)
        assert (threads <= 3, process != os.getpid(), text) == (True, True, "words")
        assert run_beside(3) == (1, os.getpid(), "words")
        assert len(list(marks.glob("no node has a free CPU*"))) == 1

        os.environ["RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S"] = "1"
        run, events = Run("run", "", config_of(), 1, None, None), []
        launcher.train([(run, ResourceRequest(1, 1, 1, 0, timeout=1))], Event(), events.append)
        assert "Other jobs have left no room" in events[-1].message


if __name__ == "__main__":
    main(Path(sys.argv[1]))
