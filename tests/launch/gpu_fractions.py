"""Prints how N runs of a quarter GPU spread: python -m tests.launch.gpu_fractions N"""

import sys
import time
from collections import Counter
from contextlib import closing
from threading import Event

from mrc_dist.launch.placement import ResourceRequest
from mrc_dist.launch.ray.launcher import RayLauncher
from mrc_dist.training.run import Ended, Progress, Run
from tests.support import config_of


def hold_a_gpu(mailbox, group_id, request):
    """In place of training: name the GPU, and keep it until told to stop."""
    import ray

    post = mailbox.post.remote
    run = ray.get(mailbox.run_at.remote(group_id, 0))
    gpu = f"{ray.get_runtime_context().get_node_id()} {ray.get_gpu_ids()}"
    while not ray.get(post(group_id, Progress(run.name, "holding", note=gpu))):
        time.sleep(0.5)
    ray.get(post(group_id, Ended(run.name, "stopped")))


def main(count):
    with closing(RayLauncher()) as launcher:
        launcher.nodes()
        from mrc_dist.launch.ray import groups

        groups.serve = hold_a_gpu
        held, stop = {}, Event()

        def on_event(event):
            if isinstance(event, Progress) and event.activity == "holding":
                held[event.run] = event.note
            if len(held) == count:
                stop.set()

        config, request = config_of(), ResourceRequest(1, 1, 1, 0.25, timeout=300)
        runs = [(Run(str(n), "", config, 1, None, None), request) for n in range(count)]
        launcher.train(runs, stop, on_event)
    print("runs on each GPU:", sorted(Counter(held.values()).values()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
