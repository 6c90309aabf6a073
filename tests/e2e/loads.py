"""What the tests of the resource faults share, on the host and in the guest."""

import os
import subprocess
from pathlib import Path

from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually

MIB = 1 << 20
CAP_MIB = 96


def used(folder: Path | str) -> float:
    """In MiB."""
    status = os.statvfs(folder)
    return (status.f_blocks - status.f_bfree) * status.f_frsize / MIB


def check_memory_under_a_cap(box: Sandbox, target: "subprocess.Popen[str]", usage: Path,
                             disk: Path) -> None:
    def near(mebibytes: float) -> None:
        eventually(f"{mebibytes} MiB in use",
                   lambda: abs(int(usage.read_text()) / MIB - mebibytes) < 3)

    with box.fault("memory.load", pid=target.pid, size="50%"):
        near(48)
    run = box.inject("memory.load", pid=target.pid, size="200MiB")
    near(91.2)
    assert "cgroup's limit" in str(run.interrupt()["notes"])
    with box.fault("disk.fill", pid=target.pid, path=disk):
        near(91.2)
        assert 80 < used(disk) < 92
    assert target.poll() is None and used(disk) == 0
