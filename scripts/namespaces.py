"""Hosts for a test cluster: network namespaces with no route out, each with a private folder."""

import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.jobs import Job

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


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def connect(stack, addresses, environment):
    """One host, or two on a cable.

    Returns a function that starts a command on a host, and the path of the commands' home and
    temporary folder. Each command mounts an empty disk there, so no other sees what it writes.
    """
    # Directly under /tmp, because Ray's sockets lie in it and their paths hold only 107 bytes.
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="host", dir="/tmp"))
    environment = ENVIRONMENT | {"HOME": home, "TMPDIR": home, "RAY_TMPDIR": home} | environment
    spaces = {address: f"mrc-{os.getpid()}-{address}" for address in addresses}
    for space in spaces.values():
        ip(f"netns add {space}")
        stack.callback(ip, f"netns delete {space}")
        ip(f"-n {space} link set lo up")
    if len(spaces) == 2:
        one, other = spaces.values()
        ip(f"link add eth0 netns {one} type veth peer eth0 netns {other}")
        for address, space in spaces.items():
            ip(f"-n {space} address add {address}/24 dev eth0")
            ip(f"-n {space} link set eth0 up")

    def on(host, *command):
        inside = ["ip", "netns", "exec", spaces[host], "sh", "-c", MOUNT_HOME, "sh"]
        return stack.enter_context(Job(*inside, *command, environment=environment))

    return on, home
