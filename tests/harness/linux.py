"""The system calls that Python 3.11 lacks, and forking."""

import ctypes
import errno
import gc
import os
import select
import signal
import sys
import traceback
from typing import Callable

CLONE_NEWNS = 0x00020000
CLONE_NEWCGROUP = 0x02000000
CLONE_NEWNET = 0x40000000
MS_BIND = 0x1000
MS_MOVE = 0x2000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2
PR_SET_PDEATHSIG = 1
PR_SET_NAME = 15

LIBC = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | str | None) -> None:
    values = [ctypes.c_ulong(value) if isinstance(value, int) else value and value.encode()
              for value in arguments]
    if getattr(LIBC, function)(*values) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}{arguments}: {os.strerror(code)}")


def libbpf(function: str, *arguments: object) -> int:
    result = int(getattr(ctypes.CDLL("libbpf.so.1"), function)(*arguments))
    if result < 0:
        raise OSError(-result, f"{function}: {os.strerror(-result)}")
    return result


def mount(kind: str, where: str) -> None:
    call("mount", kind, where, kind, 0, None)


def bind(source: str, where: str) -> None:
    call("mount", source, where, None, MS_BIND, None)


def unshare_privately(others: int = 0) -> None:
    """New namespaces, among them one of mounts, from which no mount spreads."""
    call("unshare", CLONE_NEWNS | others)
    call("mount", None, "/", None, MS_REC | MS_PRIVATE, None)


def cgroup_remove(cgroup: os.PathLike[str]) -> None:
    """With those below it, if it exists."""
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def cgroup_mounts() -> list[str]:
    with open("/proc/self/mounts") as mounts:
        return [fields[1] for fields in map(str.split, mounts) if fields[2] == "cgroup2"]


def fork(body: Callable[[], int | None]) -> int:
    """Runs `body` in a child, whose exit status is its result. The caller must have no threads."""
    sys.stdout.flush()
    sys.stderr.flush()
    pid = os.fork()
    if pid:
        return pid
    status = 1
    try:
        # The parent's objects must never be collected here: they would close reused descriptors.
        gc.freeze()
        status = body() or 0
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)


def close_all_but(keep: int) -> None:
    os.closerange(3, keep)
    os.closerange(keep + 1, 2**20)


def exits_within(pid: int, seconds: float | None) -> bool:
    try:
        pidfd = os.pidfd_open(pid)
    except OSError as error:
        # Linux 6.1 says EINVAL of a process that is gone, while its group or session lives on.
        if error.errno in (errno.ESRCH, errno.EINVAL):
            return True
        raise
    try:
        return bool(select.select([pidfd], [], [], seconds)[0])
    finally:
        os.close(pidfd)


def reap(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def is_stopped(pid: int) -> bool:
    """By a signal, or by a tracer."""
    with open(f"/proc/{pid}/stat") as file:
        return file.read().rpartition(")")[2].split()[0] in "Tt"
