"""How large the report of an hour's run is, and how long it takes to write."""

import contextlib
import random
import sqlite3
import time
from typing import Iterator

from tests.bench.figures import Figure
from tests.harness.sandbox import Sandbox

HOUR = 3600
PROBES = 5
POINTS = 8000  # the most that the history keeps of a run, however long
EVENTS = 720


def record_an_hour(box: Sandbox) -> None:
    """A real, short run, whose stored figures are then replaced with an hour of noise."""
    probes = {f"probe{number}": {"tcp": "127.0.0.1:9"} for number in range(PROBES)}
    box.run(*[{"wait": "10ms"}] * 60, probes=probes).verdict("passed")
    noise = random.Random(1)
    path, = box.state.rglob("history.db")
    with contextlib.closing(sqlite3.connect(path)) as history, history:
        history.execute("UPDATE runs SET elapsed = ?", [HOUR])
        history.execute("DELETE FROM points")
        history.executemany(
            "INSERT INTO points SELECT number, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM runs",
            ([point % PROBES, point // PROBES * PROBES * HOUR / POINTS,
              *(round(noise.random(), 6) for _ in range(7))] for point in range(POINTS)))
        history.executemany(
            "INSERT INTO timeline SELECT number, ?, 'event', ?, NULL FROM runs",
            ([event * HOUR / EVENTS, f"step {event}: net.delay on cgroup shop: delay 300ms"]
             for event in range(EVENTS)))


def hour_report(box: Sandbox, rounds: int) -> Iterator[Figure]:
    record_an_hour(box)
    page = box.folder / "hour.html"
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        box.output([str(box.program), "report", "last", "--report", str(page)])
        times.append(1000 * (time.perf_counter() - start))
    assert page.stat().st_size > POINTS * 7 * 8, "the figures are not in the report"
    yield Figure("Writing the report of an hour's run", times, "ms", at_most=1000)
    yield Figure("Its size", [page.stat().st_size / (1 << 20)], "MiB", at_most=2)
