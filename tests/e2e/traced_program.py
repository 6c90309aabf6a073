"""A running service for the tracing tests: evaluates each line of input, and prints the outcome
with the time that it took."""

import ctypes
import errno
import json
import os
import select
import socket
import sqlite3
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

LIBC = ctypes.CDLL(None, use_errno=True)
POOL = ThreadPoolExecutor(16)
PAIR = socket.socketpair()


def attempt(call: Callable[..., object], *arguments: object) -> str:
    try:
        call(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    except sqlite3.Error as error:
        return error.sqlite_errorname


def write(name: str) -> str:
    with open(name, "wb", buffering=0) as file:
        return attempt(os.pwrite, file.fileno(), b"x", 8)


def insert(name: str) -> None:
    with sqlite3.connect(name) as database:
        database.execute("create table if not exists t (n)")
        database.execute("insert into t values (1)")


def shell(script: str) -> list[object]:
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    return [done.returncode, done.stdout]


def raw_wait(milliseconds: int) -> int:
    """Python's own would hide an EINTR."""
    with select.epoll() as poller:
        return int(LIBC.epoll_wait(poller.fileno(), ctypes.create_string_buffer(16), 1,
                                   milliseconds))


def confine() -> int:
    """Like a list of allowed calls, this seccomp filter kills for a number that is no call."""
    code = ctypes.create_string_buffer(struct.pack(
        "HBBI" * 4, 0x20, 0, 0, 0, 0x35, 0, 1, 1024, 6, 0, 0, 0x80000000, 6, 0, 0, 0x7fff0000))
    return int(LIBC.prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))))


if __name__ == "__main__":
    for line in sys.stdin:
        began = time.monotonic()
        outcome: Any = eval(line)
        print(json.dumps([outcome, time.monotonic() - began]), flush=True)
