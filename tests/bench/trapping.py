"""What seccomp notification adds to a command's system calls, beside strace."""

from typing import Iterator

from tests.bench.figures import Figure, alternate, ratios
from tests.harness.commands import flags
from tests.harness.project import BUILD
from tests.harness.sandbox import Sandbox

LOOP = str(BUILD / "tests/bench_call_loop")
TRAPPED, UNTRAPPED = "pwrite64", "getppid"
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-o", "/dev/null", "-e", f"trace={TRAPPED}",
          "-e", f"inject={TRAPPED}:error=EIO"]


def cost(output: str, failures: int) -> float:
    """Nanoseconds a call, if as many failed as should have."""
    nanoseconds, failed = output.split()[:2]
    assert int(failed) == failures
    return float(nanoseconds)


def trapped(box: Sandbox, rounds: int) -> Iterator[Figure]:
    def under_squall(call: str, count: int) -> str:
        command = box.squall("inject", "syscall.error", *flags(calls=TRAPPED), "--",
                             LOOP, call, count)
        command.wait()
        return command.stdout

    few, many = 50_000, 5_000_000
    costs = alternate({
        "squall": lambda: cost(under_squall(TRAPPED, few), few),
        "strace": lambda: cost(box.output([*STRACE, LOOP, TRAPPED, str(few)]), few),
        "spared": lambda: cost(under_squall(UNTRAPPED, many), 0),
        "bare": lambda: cost(box.output([LOOP, UNTRAPPED, str(many)]), 0)}, rounds)
    yield Figure("A trapped call of a command", costs["squall"], "ns")
    yield Figure("The same under `strace --seccomp-bpf`", costs["strace"], "ns")
    yield Figure("Squall's cost as a share of strace's",
                 ratios(costs["squall"], costs["strace"], 100), "%", at_most=20)
    yield Figure("Added to a call that is not trapped",
                 [spared - bare for spared, bare in zip(costs["spared"], costs["bare"])], "ns",
                 at_most=100)
