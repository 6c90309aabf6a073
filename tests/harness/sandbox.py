"""The inside of an isolated host: its namespaces, cgroups and processes."""

import contextlib
import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any, Sequence

from tests.harness import linux, memory, snapshot
from tests.harness.commands import Command, Desk
from tests.harness.kernels import IN_GUEST
from tests.harness.network import Netns, Wire
from tests.harness.timing import eventually
from tests.harness.worker import Worker

CGROUPS = Path("/sys/fs/cgroup")
FOLDER = Path("/run/sandbox")


class Sandbox(Desk):
    """Only for the body of `isolated`, or for the guest."""

    def __init__(self) -> None:
        assert IN_GUEST or not os.listdir("/run"), "not isolated"
        FOLDER.mkdir()
        super().__init__(FOLDER)
        # A copy is in reach of every user, and outlasts a rebuild.
        self.program = Path(shutil.copy(self.program, "/run"))
        self.host = Netns.create("host", adopt=True)
        self.namespaces = [self.host]
        self.workers: list[Worker] = []
        self.bpf_objects: set[tuple[str, int]] = set()
        self.caps: dict[str, Path] = {}

    def netns(self, name: str) -> Netns:
        self.namespaces.append(Netns.create(name))
        return self.namespaces[-1]

    def neighbour(self, name: str = "far") -> Wire:
        """A new namespace, wired to the host. The first is at 10.77.1.2, the next at 10.77.2.2."""
        return Wire.create(self.host, self.netns(name), len(self.namespaces) - 1)

    def cgroup(self, name: str) -> Path:
        (CGROUPS / name).mkdir(parents=True, exist_ok=True)
        return CGROUPS / name

    def small_disk(self, size: str = "16m", name: str = "disk") -> Path:
        (self.folder / name).mkdir()
        linux.call("mount", "tmpfs", str(self.folder / name), "tmpfs", 0, f"size={size}")
        return self.folder / name

    def cap_memory(self, cgroup: str, mebibytes: int) -> None:
        """Call it before starting any process, in a sandbox that was made for `capping`."""
        self.cgroup(cgroup)
        self.caps[cgroup] = memory.cap(CGROUPS, cgroup, mebibytes << 20)

    def settle(self, cgroup: str, netns: Netns | None) -> None:
        if cgroup in self.caps:
            (self.caps[cgroup] / "cgroup.procs").write_text("0")
        if cgroup:
            (self.cgroup(cgroup) / "cgroup.procs").write_text("0")
        if netns:
            netns.join()

    def worker(self, cgroup: str = "", netns: Netns | None = None, name: str = "") -> Worker:
        """Its name is unique on the machine, unless one is given."""
        name = name or f"w{os.getpid()}-{len(self.workers)}"
        self.workers.append(Worker(name, lambda: self.settle(cgroup, netns)))
        return self.workers[-1]

    def spawn(self, command: Sequence[str | Path], cgroup: str = "", netns: Netns | None = None,
              **options: Any) -> "subprocess.Popen[str]":
        options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.Popen(command, preexec_fn=lambda: self.settle(cgroup, netns), text=True,
                                start_new_session=True, **options)

    def output(self, command: Sequence[str], cgroup: str = "", netns: Netns | None = None) -> str:
        return self.spawn(command, cgroup, netns, stdout=subprocess.PIPE).communicate()[0]

    def processes(self) -> dict[int, list[str]]:
        """The arguments of each live process in the sandbox."""
        found = {}
        for folder, _, _ in os.walk(CGROUPS):
            with contextlib.suppress(OSError):
                for pid in Path(folder, "cgroup.procs").read_text().split():
                    with contextlib.suppress(OSError):
                        found[int(pid)] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        return found

    def running(self, *start: str) -> list[int]:
        """The processes whose arguments start with these words."""
        return [pid for pid, words in self.processes().items()
                if tuple(words[:len(start)]) == start]

    def squalls(self, command: str = "") -> list[int]:
        """Squall's processes, or only those of one command, such as "agent"."""
        pids = []
        for pid, words in self.processes().items():
            with contextlib.suppress(OSError):
                program = Path(f"/proc/{pid}/exe").readlink()
                if program.name == "squall" and command in ("", *words[1:2]):
                    pids.append(pid)
        return pids

    def the(self, command: str) -> int:
        """The one agent or warden."""
        return eventually(f"one {command}", lambda: len(p := self.squalls(command)) == 1 and p[0],
                          every=0.001)

    def standing_agent(self, *arguments: object, **options: Any) -> Command:
        agent = self.squall("agent", *arguments, **options)
        eventually("the agent to listen", lambda: listens(self.state / "agent.sock"))
        return agent

    def note_bpf_objects(self) -> None:
        for pid in self.squalls():
            self.bpf_objects |= snapshot.bpf_objects_held(pid)

    def facts(self) -> set[str]:
        return snapshot.host_facts(self.namespaces)


def listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as sock:
        return sock.connect_ex(str(path)) == 0
