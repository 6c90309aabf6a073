"""How soon `squall fmea` ranks 10,000 rows, with their evidence from a long history."""

import contextlib
import json
import sqlite3
from typing import Iterator

from tests.bench.figures import Figure
from tests.bench.history import timings
from tests.harness.sandbox import Sandbox

ROWS = 10_000
RUNS = 30_000
GOAL = 100

# Copies of one real run, three for each of the files. The newest of each has 15 s of points.
FILL = f"""
BEGIN;
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i <= {RUNS})
INSERT INTO runs SELECT i, printf('%08x', i), name, started, elapsed,
    iif(i % 7, 'passed', 'failed'), reason, user, origin, phase, recovery_time, faults, hosts,
    waiting FROM n, (SELECT * FROM runs WHERE number = 1);
INSERT INTO setups SELECT number, description, controller, path, sets, files, thresholds, probes
    FROM runs, setups WHERE number > 1;
INSERT INTO results SELECT number, seed, result FROM runs, results WHERE number > 1;
INSERT INTO sources SELECT number, file || '.' || (number % {ROWS}), sets, reach, digest
    FROM runs, sources WHERE number > 1;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 60)
INSERT INTO points SELECT number, 0, i / 4.0, 10, 1, 0.001, 0.002, 0.003, NULL, 0
    FROM runs CROSS JOIN n WHERE number > {RUNS - ROWS};
COMMIT;
"""


def ranking(box: Sandbox, rounds: int) -> Iterator[Figure]:
    trial = box.experiment({"wait": "500ms", "expect": "up.success > 50%"}, baseline="500ms",
                           probes={"up": {"command": ["true"], "rate": "20/s"}},
                           steady="up.success > 50%", abort="up.success < 10%")
    box.squall("run", "--json", trial).verdict("passed")
    for index in range(ROWS):
        box.write(f"{trial.name}.{index}", trial.read_text())
    with contextlib.closing(sqlite3.connect(box.state / "history.db")) as database:
        database.executescript(FILL)

    for files, goal in (300, GOAL), (ROWS, None):
        sheet = box.write("sheet.csv", "component,failure mode,cause,effect,S,O,D,experiment\n"
                          + "".join(f"service-{row % 40},call {row} is slow,the peer is busy,"
                                    f"orders wait,{row % 10 + 1},{row % 7 + 1},{row % 9 + 1},"
                                    f"{trial.name}.{row % files}\n" for row in range(ROWS)))
        counts = json.loads(box.squall("fmea", sheet, "--json").exits(0).stdout)["counts"]
        assert counts["held"] + counts["broke"] == ROWS
        for command in ["fmea"], ["fmea", "--json"]:
            def rank() -> None:
                assert box.squall(*command, sheet).process.wait() == 0
            yield Figure(f"`{' '.join(command)}`, 10,000 rows of {files:,} experiments",
                         timings(rank, rounds), "ms", at_most=goal)
