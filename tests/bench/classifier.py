"""What the classifier costs the traffic that it leaves alone, by BPF_PROG_TEST_RUN."""

from typing import Iterator

from tests.bench.figures import Figure
from tests.harness.project import BUILD
from tests.harness.sandbox import Sandbox


def unmatched(box: Sandbox, rounds: int) -> Iterator[Figure]:
    for rules in (1, 1000):
        command = [str(BUILD / "tests" / "bench_unmatched"), str(rules)]
        runs = [[float(word) for word in box.output(command).split()] for _ in range(rounds)]
        title = f"{rules:,} rule{'s' if rules > 1 else ''}"
        yield Figure(f"Unmatched packet, {title}: worst of 4 sorts", [max(run[:4]) for run in runs],
                     "ns", at_most=50)
        yield Figure("    first packet of a flow", [run[4] for run in runs], "ns")
