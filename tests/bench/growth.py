"""Times a job on a small input and on one ten times as large."""

import os
import resource
import socket
import time
from typing import Iterator, NamedTuple, Sequence

from tests.bench.figures import Figure, ratios
from tests.bench.usage import cpu_seconds
from tests.harness.commands import Command
from tests.harness.sandbox import Sandbox

SCALES = 1, 10
SOCKETS = 10


class Cost(NamedTuple):
    """In milliseconds."""
    wall: float
    cpu: float


def reap(command: Command) -> resource.struct_rusage:
    """Waits for its end, and returns what it used."""
    usage: resource.struct_rusage
    _, status, usage = os.wait4(command.pid, 0)
    command.process.returncode = os.waitstatus_to_exitcode(status)
    return usage


def cost(box: Sandbox, *arguments: object, statuses: Sequence[int] = (0,)) -> Cost:
    """From its start to its exit. The CPU includes that of the agents that are running."""
    agents = box.squalls("agent")
    before, began = cpu_seconds(agents), time.monotonic()
    command = box.squall(*arguments)
    usage = reap(command)
    own = usage.ru_utime + usage.ru_stime
    wall = time.monotonic() - began
    assert command.wait() in statuses, command.output[-2000:]
    return Cost(wall * 1000, (own + max(0, cpu_seconds(agents) - before)) * 1000)


def compare(name: str, size: int, small: Sequence[Cost], large: Sequence[Cost]) -> Iterator[Figure]:
    yield Figure(name.format(size), [each.wall for each in small], "ms")
    yield Figure("  ten times as many", [each.wall for each in large], "ms")
    yield Figure("  its CPU", [each.cpu for each in large], "ms")
    yield Figure("  growth of CPU", ratios([each.cpu for each in large],
                                           [each.cpu for each in small]), "x", at_most=10)


def populate(box: Sandbox, cgroup: str, processes: int) -> None:
    """Idle processes, each with sockets of its own that are connected over loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for _ in range(processes):
            held = []
            for _ in range(SOCKETS // 2):
                held += [socket.create_connection(listener.getsockname()), listener.accept()[0]]
            box.spawn(["sleep", "1h"], cgroup, pass_fds=[each.fileno() for each in held])
            for each in held:
                each.close()
