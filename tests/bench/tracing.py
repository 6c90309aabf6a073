"""What tracing adds to a running program's system calls, beside strace."""

import subprocess
from pathlib import Path
from typing import Iterator

from tests.bench.figures import Figure, alternate, ratios
from tests.bench.trapping import LOOP, TRAPPED, UNTRAPPED, cost
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually

COUNT = 20_000


def traced(box: Sandbox, rounds: int) -> Iterator[Figure]:
    def start(call: str) -> "subprocess.Popen[str]":
        return box.spawn([LOOP, call, str(COUNT), "wait"], stdin=subprocess.PIPE,
                         stdout=subprocess.PIPE)

    def finish(loop: "subprocess.Popen[str]", call: str) -> float:
        return cost(loop.communicate("\n")[0], COUNT if call == TRAPPED else 0)

    def under_squall(call: str) -> float:
        loop = start(call)
        with box.fault("syscall.error", calls=TRAPPED, pid=loop.pid):
            return finish(loop, call)

    def under_strace(call: str) -> float:
        loop = start(call)
        strace = box.spawn(["strace", "-f", "-qq", "-o", "/dev/null", "-e", f"trace={TRAPPED}",
                            "-e", f"inject={TRAPPED}:error=EIO", "-p", str(loop.pid)])
        status = Path(f"/proc/{loop.pid}/status")
        eventually("strace", lambda: f"TracerPid:\t{strace.pid}\n" in status.read_text(), every=0.1)
        with strace:
            return finish(loop, call)

    for name, call in [("A failed call", TRAPPED), ("Any other call", UNTRAPPED)]:
        costs = alternate({"squall": lambda: under_squall(call),
                           "strace": lambda: under_strace(call)}, rounds)
        yield Figure(f"{name} of a running process", costs["squall"], "ns")
        yield Figure("The same under `strace -p`", costs["strace"], "ns")
        yield Figure("Squall's cost as a share of strace's",
                     ratios(costs["squall"], costs["strace"], 100), "%", at_most=100)
