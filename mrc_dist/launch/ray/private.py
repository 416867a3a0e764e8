"""Starts a Ray of our own that listens on loopback, contacts nothing, and ends with us."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir

import psutil

from mrc_dist import storage
from mrc_dist.launch import environment
from mrc_dist.launch.ray import cleanup

# Ray reads a token once a process, so every private Ray of this process shares it.
_TOKEN = secrets.token_hex(32)


@contextmanager
def private_ray() -> Iterator[None]:
    with (
        # A socket's path may have 107 bytes, and Ray appends 77 to this folder.
        storage.scratch("/tmp" if len(os.fsencode(gettempdir())) > 16 else None) as folder,
        ExitStack() as after_shutdown,
        environment(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # loopback only; read when Ray is imported
            RAY_USAGE_STATS_ENABLED="0",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
            RAY_enable_worker_prestart="0",  # our workers need another HOME than these get
            RAY_prestart_worker_first_driver="0",
            GLOO_SOCKET_IFNAME="lo",
            NCCL_SOCKET_IFNAME="lo",
        ),
    ):
        import ray

        # Even with usage statistics off, a head node asks three metadata addresses which cloud
        # it is on, unless its home holds this file. Workers get the user's home back.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        home = {"HOME": str(Path.home())}
        user_site = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
        try:
            with environment(HOME=folder, PYTHONUSERBASE=user_site):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    object_store_memory=512 << 20,
                    runtime_env={"env_vars": home},
                    _node_ip_address="127.0.0.1",
                    _temp_dir=folder,
                )
            after_shutdown.enter_context(_start_cleanup(folder))
            yield
        finally:
            ray.shutdown()


def _start_cleanup(folder: str) -> "subprocess.Popen[bytes]":
    pids = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):  # Ray's, not the caller's
                pids += [str(process.pid) for process in (child, *child.children(recursive=True))]
    command = [sys.executable, "-P", cleanup.__file__, folder, *pids]
    return subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
