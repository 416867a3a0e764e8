"""Starts a Ray of our own that listens on loopback, contacts nothing, and ends with us."""

import logging
import os
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from tempfile import gettempdir

import psutil

from mrc_dist.errors import Halted
from mrc_dist.launch.base import environment
from mrc_dist.launch.ray import cleanup
from mrc_dist.store import storage

RAY_STOPPED = "Ray has stopped. The same command continues the work."
# The descriptor that still reaches the user, while descriptor 2 is diverted to the log.
USER_STDERR = ContextVar("USER_STDERR", default=2)
# Ray reads a token once a process, so every private Ray of this process shares it.
_TOKEN = secrets.token_hex(32)
_SERVERS = {"gcs_server", "raylet"}


def _variables() -> dict[str, str]:
    """For each process of a private Ray, from before it imports Ray."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_AUTO_CONNECT": "0",  # or a thread that outlives this Ray would start another
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "RAY_enable_worker_prestart": "0",  # our workers need another HOME than these get
        "RAY_prestart_worker_first_driver": "0",
        "RAY_gcs_rpc_server_reconnect_timeout_s": "20",  # a GCS that has died never comes back
        "RAY_TRAIN_METRICS_ENABLED": "0",  # there is no dashboard to show them
        # Ray Train asks a dashboard each second whether its controller lives. That of another
        # cluster would say no, and end our workers. So it gets no host, and may not complain.
        "RAY_API_SERVER_ADDRESS": "http://:0",
        "RAY_DEDUP_LOGS_SKIP_REGEX": "Failed to query Ray Train Controller",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
    }


@contextmanager
def private_ray() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether this Ray has died, without a call that could block."""
    with (
        # A socket's path may have 107 bytes, and Ray appends 77 to this folder.
        storage.scratch("/tmp" if len(os.fsencode(gettempdir())) > 16 else None) as folder,
        _cleaning_up(folder),
        environment(**_variables()),
    ):
        import ray

        # Even with usage statistics off, a head node asks three metadata addresses which cloud
        # it is on, unless its home holds this file. Workers get the user's home back.
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        home = {"HOME": str(Path.home())}
        user_site = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
        with ExitStack() as stack:
            stack.callback(ray.shutdown)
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
            except Exception as error:
                logging.getLogger(__name__).exception("starting Ray")
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise Halted(
                    f"Ray did not start ({cause}). The same command continues the work."
                ) from error
            processes = cleanup.ray_processes(psutil.Process(), folder)
            yield lambda: _living_servers(processes) != _SERVERS


@contextmanager
def _cleaning_up(folder: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", cleanup.__file__, folder, f"mrc: {RAY_STOPPED}"],
        stdin=subprocess.PIPE,
        stderr=USER_STDERR.get(),
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            process.communicate(b"goodbye")


def _living_servers(processes: list[psutil.Process]) -> set[str]:
    names = set()
    for process in processes:
        with suppress(psutil.Error):
            if process.status() != psutil.STATUS_ZOMBIE:
                names.add(process.name())
    return names & _SERVERS
