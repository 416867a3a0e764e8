"""Runs a command, and counts what it sends to others: unshare --net python -m ... COMMAND

The namespace's only way out is a cable that leads nowhere.
"""

import select
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from scripts.namespaces import ip

DASHBOARD_PORT = 8265  # where `ray dashboard` forwards another cluster's


def packets():
    return psutil.net_io_counters(pernic=True)["out"].packets_sent


def main(command):
    for switch in Path("/proc/sys/net/ipv6/conf").glob("default/disable_ipv6"):
        switch.write_text("1")  # or the kernel would look for routers
    ip("link set lo up")
    ip("link add out type veth peer nowhere")
    ip("address add 192.0.2.2/24 dev out")
    ip("link set out up arp off")
    ip("link set nowhere up")
    ip("route add default dev out")
    with socket.create_server(("127.0.0.1", DASHBOARD_PORT)) as dashboard:
        subprocess.run(command, check=True)
        calls = len(select.select([dashboard], [], [], 0)[0])
    sent = packets()
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("192.0.2.1", 9))
    assert packets() == sent + 1, "a packet went uncounted"
    print(f"{sent} packets left, and the dashboard's port had {calls} calls.")


if __name__ == "__main__":
    main(sys.argv[1:])
