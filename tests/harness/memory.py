"""The memory controller of a sandbox that `isolated` was asked to give one."""

import os
from pathlib import Path

from tests.harness import linux

V1_MOUNT = Path("/run/memory")


def is_on_v1() -> bool:
    return ":memory:" in Path("/proc/self/cgroup").read_text()


def v2_parent(own: Path) -> Path:
    """The nearest cgroup whose children have the controller. One that holds processes cannot hand
    it down, unless it is the root."""
    for folder in (own, *own.parents):
        handed = folder / "cgroup.subtree_control"
        if handed.exists() and "memory" in handed.read_text().split():
            return folder
    raise OSError("no cgroup hands the memory controller down")


def v1_folder(sandbox: Path) -> Path:
    """Named by the id of the sandbox's v2 cgroup, which is the same from inside and outside."""
    return V1_MOUNT / f"squall-sandbox-{sandbox.stat().st_ino}"


def v1_mount() -> None:
    """It needs a private /run. The mount starts at the root of the caller's cgroup namespace."""
    V1_MOUNT.mkdir()
    linux.call("mount", "cgroup", str(V1_MOUNT), "cgroup", 0, "memory")


def v1_remove(folder: Path) -> None:
    """From outside the sandbox. It leaves the caller in namespaces of its own."""
    linux.unshare_privately(linux.CLONE_NEWCGROUP)
    linux.mount("tmpfs", "/run")
    v1_mount()
    linux.cgroup_remove(folder)


def cap(sandbox: Path, name: str, limit: int) -> Path:
    """Returns the cgroup that a process must join, beside `name` of v2, to be under the limit."""
    if is_on_v1():
        if not V1_MOUNT.exists():
            v1_mount()
        capped = v1_folder(sandbox) / name
        capped.mkdir(parents=True)
        (capped / "memory.limit_in_bytes").write_text(str(limit))
        return capped
    (sandbox / "rest").mkdir(exist_ok=True)
    (sandbox / "rest/cgroup.procs").write_text(str(os.getpid()))
    (sandbox / "cgroup.subtree_control").write_text("+memory")
    (sandbox / name / "memory.max").write_text(str(limit))
    return sandbox / name
