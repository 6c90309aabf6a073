"""Takes an agent's packet programs off their cgroup and puts them back, within a millisecond or
so. Turns can then be shorter than the machine's drift, which a whole watch cannot."""

import contextlib
import os
import re
from pathlib import Path
from typing import Iterator

from tests.harness.linux import libbpf
from tests.harness.sandbox import CGROUPS

# BPF_CGROUP_INET_INGRESS and BPF_CGROUP_INET_EGRESS.
PACKET_HOOKS = (0, 1)


class PacketPrograms:
    """They are off from its making, and for good once it is closed."""

    def __init__(self, agent: int) -> None:
        self.cgroup = os.open(CGROUPS, os.O_RDONLY)
        self.programs: list[tuple[int, int]] = []
        for info in Path(f"/proc/{agent}/fdinfo").iterdir():
            with contextlib.suppress(FileNotFoundError):
                self.take({key: int(value) for key, value in
                           re.findall(r"^(\w+):\s+(\d+)$", info.read_text(), re.M)})
        assert {hook for _, hook in self.programs} == set(PACKET_HOOKS), self.programs

    def take(self, link: dict[str, int]) -> None:
        if link.get("cgroup_id") != CGROUPS.stat().st_ino \
                or link["attach_type"] not in PACKET_HOOKS:
            return
        self.programs.append((libbpf("bpf_prog_get_fd_by_id", link["prog_id"]),
                              link["attach_type"]))
        descriptor = libbpf("bpf_link_get_fd_by_id", link["link_id"])
        libbpf("bpf_link_detach", descriptor)
        os.close(descriptor)

    @contextlib.contextmanager
    def attached(self) -> Iterator[None]:
        with contextlib.ExitStack() as links:
            for program, hook in self.programs:
                links.callback(os.close,
                               libbpf("bpf_link_create", program, self.cgroup, hook, None))
            yield

    def close(self) -> None:
        for program, _ in self.programs:
            os.close(program)
        os.close(self.cgroup)
