"""Debian's dnsmasq, as one process that knows only what its options tell it, and a query."""

import struct
import subprocess

from tests.harness.network import Netns
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.traffic import Address


def start_dnsmasq(box: Sandbox, cgroup: str, netns: Netns, address: str, *options: str,
                  port: int = 53) -> "subprocess.Popen[str]":
    """An option such as --address=/test/192.0.2.1 gives it something to answer."""
    dnsmasq = box.spawn(["dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--pid-file=",
                         "--no-resolv", "--no-hosts", "--user=root", "--log-facility=/dev/null",
                         "--bind-interfaces", f"--listen-address={address}", f"--port={port}",
                         *options], cgroup, netns)
    with netns.entered():
        await_service(Address(address, port))
    return dnsmasq


def query(name: str, number: int = 7) -> bytes:
    """For the name's IPv4 addresses."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1"
