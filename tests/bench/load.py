"""How closely cpu.load holds the level asked for, by the cgroup's own account."""

import time
from pathlib import Path
from typing import Iterator

from tests.bench.figures import Figure
from tests.harness.sandbox import Sandbox

SECONDS = 2


def usage_seconds(cgroup: Path) -> float:
    counts = dict(line.split() for line in (cgroup / "cpu.stat").read_text().splitlines())
    return int(counts["usage_usec"]) / 1e6


def points_off(box: Sandbox, percent: int) -> float:
    with box.fault("cpu.load", cgroup="shop", load=f"{percent}%", cores=1):
        time.sleep(0.2)
        start, before = time.monotonic(), usage_seconds(box.cgroup("shop"))
        time.sleep(SECONDS)
        seen = (usage_seconds(box.cgroup("shop")) - before) / (time.monotonic() - start)
    return abs(100 * seen - percent)


def cpu_load(box: Sandbox, rounds: int) -> Iterator[Figure]:
    box.worker("shop")
    for percent in (10, 50, 90):
        yield Figure(f"cpu.load of {percent}% on one core: off by",
                     [points_off(box, percent) for _ in range(rounds)], "points", at_most=3)
