"""Hosts for a test cluster: network namespaces with no route out, each with a private folder."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from scripts.jobs import Job

RAY = str(Path(sys.executable).with_name("ray"))
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_API_SERVER_ADDRESS": "http://127.0.0.1:8265",
}
# The file keeps Ray from asking which cloud it is on.
MOUNT_HOME = 'mount -t tmpfs none ~ && echo {} >~/ray_bootstrap_config.yaml && exec "$@"'


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


class Hosts(ExitStack):
    """One host, or two on a cable. They and all their commands end with the `with` block.

    `home` is the commands' home and temporary folder. Each mounts an empty disk there, so no other
    sees what it writes.
    """

    def connect(self, addresses: list[str], environment: dict[str, str]) -> None:
        # Directly under /tmp, because Ray's sockets lie in it and their paths hold only 107 bytes.
        self.home = self.enter_context(tempfile.TemporaryDirectory(prefix="host", dir="/tmp"))
        folders = dict.fromkeys(["HOME", "TMPDIR", "RAY_TMPDIR"], self.home)
        self._environment = ENVIRONMENT | folders | environment
        self._spaces = {address: f"mrc-{os.getpid()}-{address}" for address in addresses}
        for space in self._spaces.values():
            ip(f"netns add {space}")
            self.callback(ip, f"netns delete {space}")
            ip(f"-n {space} link set lo up")
        if len(addresses) == 2:
            one, other = self._spaces.values()
            ip(f"link add eth0 netns {one} type veth peer eth0 netns {other}")
            for address, space in self._spaces.items():
                ip(f"-n {space} address add {address}/24 dev eth0")
                ip(f"-n {space} link set eth0 up")

    def start(self, host: str, *command: object) -> Job:
        inside = ["ip", "netns", "exec", self._spaces[host], "sh", "-c", MOUNT_HOME, "sh"]
        return self.enter_context(Job(*inside, *command, environment=self._environment))

    def start_ray(self, host: str, *options: str, store_bytes: int = 200_000_000) -> Job:
        own = [f"--node-ip-address={host}", "--num-gpus=0", f"--object-store-memory={store_bytes}"]
        node = self.start(host, RAY, "start", "--block", *own, *options)
        node.until_printed("--block")
        return node

    def submit(self, host: str, options: list[str], *words: str) -> Job:
        """`mrc` with those words, through `ray job submit` with those options."""
        command = [sys.executable, "-m", "mrc_dist", *words]
        return self.start(host, RAY, "job", "submit", *options, "--", *command)
