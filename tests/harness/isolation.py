"""Runs a function on what looks like a host of its own, and removes every trace afterwards.

The function sees a cgroup v2 root, a network namespace, /run and /sys that are its alone. It shares
the PID namespace, which the agent needs, so processes are told apart by their cgroup.
"""

import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Callable

from tests.harness import linux, memory
from tests.harness.timing import eventually


def own_cgroup() -> Path | None:
    mounts = linux.cgroup_mounts()
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    paths = [line.removeprefix("0::/") for line in lines if line.startswith("0::/")]
    return Path(mounts[0], paths[0]) if mounts and paths else None


def obstacle() -> str | None:
    """Why nothing can be isolated here, if that is so."""
    if os.geteuid() != 0:
        return "needs root"
    cgroup = own_cgroup()
    if not cgroup or not os.access(cgroup, os.W_OK):
        return "needs a writable cgroup v2 hierarchy"
    return None


def enter(cgroup: Path) -> None:
    (cgroup / "cgroup.procs").write_text("0")
    linux.unshare_privately(linux.CLONE_NEWCGROUP | linux.CLONE_NEWNET)
    for mount in [*reversed(linux.cgroup_mounts()), "/sys"]:
        linux.call("umount2", mount, linux.MNT_DETACH)
    linux.mount("sysfs", "/sys")
    # From the first cgroup namespace, this mount would reset the options of the whole hierarchy.
    linux.mount("cgroup2", "/sys/fs/cgroup")
    linux.mount("tmpfs", "/run")
    if os.path.isdir("/etc/squall"):
        linux.mount("tmpfs", "/etc/squall")


def destroy(cgroup: Path) -> None:
    (cgroup / "cgroup.kill").write_text("1")
    events = cgroup / "cgroup.events"
    eventually("the sandbox to empty", lambda: "populated 0" in events.read_text(), within=60)
    linux.cgroup_remove(cgroup)


def start_keeper(cgroup: Path, capping: bool) -> tuple[int, int]:
    """A process that destroys the cgroup once a descriptor is closed, as any death closes it."""
    watched, held = os.pipe()

    def keep() -> None:
        os.setsid()
        linux.close_all_but(watched)
        os.read(watched, 1)
        capped = memory.v1_folder(cgroup)
        destroy(cgroup)
        if capping and memory.is_on_v1():
            memory.v1_remove(capped)

    keeper = linux.fork(keep)
    os.close(watched)
    return keeper, held


def isolated(body: Callable[[], int | None], timeout: float | None = None,
             capping: bool = False) -> int:
    """Returns the exit status of `body`. Ctrl-C is left for `body` to handle.

    Only with `capping` may it use Sandbox.cap_memory."""
    parent = own_cgroup()
    assert parent, obstacle()
    if capping and not memory.is_on_v1():
        parent = memory.v2_parent(parent)
    cgroup = Path(tempfile.mkdtemp(prefix="squall-sandbox-", dir=parent))
    cgroup.chmod(0o755)
    keeper, held = start_keeper(cgroup, capping)

    def inside() -> int | None:
        os.close(held)
        enter(cgroup)
        return body()

    child = linux.fork(inside)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not linux.exits_within(child, timeout):
        print(f"Timed out after {timeout} s", file=sys.stderr)
        os.kill(child, signal.SIGINT)
        linux.exits_within(child, 2)
    os.close(held)
    status, cleanup = linux.reap(child), linux.reap(keeper)
    signal.signal(signal.SIGINT, handler)
    return status or cleanup
