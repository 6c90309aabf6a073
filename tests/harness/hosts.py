"""Several hosts in one sandbox, on one bridge, and an inventory of them.

Each has its own network namespace, cgroup root, name, state folder and policy. So
`target: {cgroup: shop}` means on each host what `host.worker("shop")` started there. They share the
files and the PID namespace.
"""

import os
import socket
import subprocess
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from tests.harness import linux
from tests.harness.commands import Command
from tests.harness.network import INDEXES, End
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.sshd import Sshd
from tests.harness.traffic import Address
from tests.harness.worker import Worker

CLONE_NEWUTS = 0x04000000
BRIDGE = "switch"
LAX_POLICY = {"max_share": "100%", "require_abort": False}


def set_apart(name: str) -> int:
    """Makes the caller's cgroup a root, and returns its pid."""
    linux.call("unshare", linux.CLONE_NEWCGROUP | linux.CLONE_NEWNS | CLONE_NEWUTS)
    socket.sethostname(name)
    linux.call("umount2", "/sys", linux.MNT_DETACH)
    linux.mount("sysfs", "/sys")
    linux.mount("cgroup2", "/sys/fs/cgroup")
    Path("/sys/fs/cgroup/system/cgroup.procs").write_text("0")
    return os.getpid()


class Host:
    def __init__(self, box: Sandbox, name: str, number: int, labels: Mapping[str, str]) -> None:
        self.box, self.name, self.labels = box, name, dict(labels)
        self.netns = box.netns(name)
        self.end = End(self.netns, "eth0", f"10.78.0.{number}", f"fd78::{number}")
        self.address = self.end.ipv4
        self.port = f"port{number}"
        box.host.ip(f"link add {self.port} index {next(INDEXES)} type veth peer eth0 netns {name}",
                    f"link set {self.port} master {BRIDGE} up")
        self.end.configure()
        self.state = box.folder / f"state-{name}"
        self.policy = self.set_policy({})
        self.environment = [f"SQUALL_STATE_DIR={self.state}", f"SQUALL_POLICY={self.policy}",
                            f"PATH={box.program.parent}:/usr/sbin:/usr/bin:/sbin:/bin"]
        procs = box.cgroup(f"{name}/system") / "cgroup.procs"
        holder = box.worker(name, self.netns).call(set_apart, name)
        # Runs the words that follow it on this host.
        self.prefix = ["sh", "-c", f'echo 0 > {procs} && exec "$@"', "sh",
                       "nsenter", f"-t{holder}", "-C", "-m", "-n", "-u", "env", *self.environment]

    def set_policy(self, policy: dict[str, Any]) -> Path:
        return self.box.write(f"policy-{self.name}.yaml", policy)

    def worker(self, cgroup: str = "shop") -> Worker:
        return self.box.worker(f"{self.name}/{cgroup}", self.netns)

    def squall(self, *arguments: object, **options: Any) -> Command:
        return self.box.squall(*arguments, through=self.prefix, **options)

    def squalls(self, command: str = "") -> list[int]:
        own = (self.box.cgroup(f"{self.name}/system") / "cgroup.procs").read_text().split()
        return [pid for pid in self.box.squalls(command) if str(pid) in own]

    def set_link(self, up: bool) -> None:
        """Plugs its cable in, or pulls it."""
        self.box.host.ip(f"link set {self.port} {'up' if up else 'down'}")


class Hosts:
    """`Hosts(box, 3)` makes h1, h2 and h3, and `Hosts(box, {"db": {"zone": "a"}})` gives names and
    labels. Make them before the first `squall`. The sandbox itself is at `near`, on the bridge.

    With `ssh` the inventory leads through an sshd on each host, and otherwise through `command`.
    """

    def __init__(self, box: Sandbox, hosts: int | Mapping[str, Mapping[str, str]],
                 ssh: bool = False) -> None:
        if isinstance(hosts, int):
            hosts = {f"h{number + 1}": {} for number in range(hosts)}
        self.box = box
        self.sshd = Sshd(box) if ssh else None
        self.near = End(box.host, BRIDGE, "10.78.0.1", "fd78::1")
        box.host.ip(f"link add {BRIDGE} address 02:00:00:78:00:01 type bridge mcast_snooping 0")
        self.near.configure()
        self.by_name = {name: Host(box, name, number, labels)
                        for number, (name, labels) in enumerate(hosts.items(), 2)}
        if self.sshd:
            self.serve_ssh(self.sshd)

    def serve_ssh(self, sshd: Sshd) -> None:
        sshd.configure_client()
        for host in self:
            setting = "-oSetEnv=" + " ".join(host.environment)
            self.box.spawn([*host.prefix, *sshd.command, setting], stderr=subprocess.DEVNULL)
        for host in self:
            await_service(Address(host.address, 22))

    def __iter__(self) -> Iterator[Host]:
        return iter(self.by_name.values())

    def __getitem__(self, name: str) -> Host:
        return self.by_name[name]

    def entry(self, host: Host) -> dict[str, Any]:
        if self.sshd:
            return {"ssh": f"chief@{host.address}", "labels": host.labels}
        return {"command": host.prefix, "labels": host.labels}

    def inventory(self, **entries: dict[str, Any]) -> Path:
        """`entries` are further hosts, or take the place of those of the same name."""
        own = {host.name: self.entry(host) for host in self}
        return self.box.write("inventory.yaml", {"hosts": own | entries})

    def run(self, *steps: dict[str, Any], flags: Sequence[str] = (), **keys: object) -> Command:
        """Over the inventory, under a policy that lets it strike every host."""
        policy = self.box.write("policy.yaml", LAX_POLICY)
        return self.box.squall("run", "--json", "--inventory", self.inventory(), "--policy", policy,
                               *flags, self.box.experiment(*steps, **keys))
