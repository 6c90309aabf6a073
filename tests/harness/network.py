"""Network namespaces inside a sandbox, and the links between them."""

import contextlib
import itertools
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from tests.harness import linux

INDEXES = itertools.count(10000, 1000)


@dataclass(frozen=True)
class Netns:
    name: str

    @staticmethod
    def create(name: str, adopt: bool = False) -> "Netns":
        """A new namespace, or with `adopt` a name for the caller's."""
        action = ["attach", name, str(os.getpid())] if adopt else ["add", name]
        subprocess.run(["ip", "netns", *action], check=True)
        netns = Netns(name)
        with netns.entered():
            Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        netns.ip("link set lo up")
        return netns

    def join(self) -> None:
        """Unlike `ip netns exec`, this leaves the sandbox's cgroup mount in sight."""
        with open(f"/run/netns/{self.name}") as file:
            linux.call("setns", file.fileno(), linux.CLONE_NEWNET)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with open("/proc/thread-self/ns/net") as home:
            self.join()
            try:
                yield
            finally:
                linux.call("setns", home.fileno(), linux.CLONE_NEWNET)

    def output(self, *command: str, text: str = "") -> str:
        with self.entered():
            return subprocess.check_output(command, input=text, text=True)

    def ip(self, *lines: str) -> str:
        return self.output("ip", "-batch", "-", text="\n".join(lines))

    def tc(self, *lines: str) -> str:
        return self.output("tc", "-batch", "-", text="\n".join(lines))


@dataclass(frozen=True)
class End:
    """One end of a veth pair."""
    netns: Netns
    device: str
    ipv4: str
    ipv6: str

    def configure(self) -> None:
        self.netns.ip(f"address add {self.ipv4}/24 dev {self.device}",
                      f"address add {self.ipv6}/64 dev {self.device} nodad",
                      f"link set {self.device} up")


@dataclass(frozen=True)
class Wire:
    near: End
    far: End

    @staticmethod
    def create(near: Netns, far: Netns, number: int) -> "Wire":
        wire = Wire(End(near, f"to-{far.name}", f"10.77.{number}.1", f"fd77:{number}::1"),
                    End(far, f"to-{near.name}", f"10.77.{number}.2", f"fd77:{number}::2"))
        # If both ends have the same index, the kernel takes up to a second to start IPv6 on them.
        near.ip(f"link add {wire.near.device} index {next(INDEXES)} type veth "
                f"peer {wire.far.device} netns {far.name}")
        wire.near.configure()
        wire.far.configure()
        return wire
