"""How soon the history answers when it holds 100,000 runs."""

import contextlib
import sqlite3
import time
from typing import Callable, Iterator
from urllib.parse import urlencode

from tests.bench.figures import Figure
from tests.harness.sandbox import Sandbox
from tests.harness.serving import API, Server

RUNS = 100_000
GOAL = 100

# Copies of one real run, ten minutes apart, of 200 experiments. All were on the host `edge`, and
# each on three of 500 others. The real one gets as many points as a run can have.
FILL = """
BEGIN;
WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {runs})
INSERT INTO runs SELECT i, printf('%08x', i * 2654435761 % 4294967296),
    'checkout-survives-' || (i % 200), started - ({runs} - i + 1) * 600, elapsed,
    iif(i % 7, 'passed', 'failed'), reason, 'user-' || (i % 5), origin, phase, i % 13,
    iif(i % 2, '["net.delay"]', '["net.loss","process.kill"]'), 4, waiting
    FROM n, (SELECT * FROM runs WHERE number = 1);
INSERT INTO setups SELECT number, description, controller, path, sets, files, thresholds, probes
    FROM runs, setups WHERE number > 1;
INSERT INTO results SELECT number, seed, result FROM runs, results WHERE number > 1;
INSERT INTO timeline SELECT number, at, kind, text, timeline.user FROM runs, timeline
    WHERE number > 1;
INSERT INTO places SELECT number, iif(value, 'web-' || ((number + value) % 500), 'edge')
    FROM runs, json_each('[0, 1, 2, 3]');
INSERT INTO points SELECT number, 0, value, 10, 1, 0.001, 0.002, 0.003, NULL, 0
    FROM runs, json_each('[1, 2, 3, 4, 5, 6, 7, 8]') WHERE number > 1;
DELETE FROM points WHERE run = 1;
INSERT INTO points SELECT 1, number % 4, number / 4, 9.87, 0.99, 0.0011, 0.0023, 0.0037, NULL, 1
    FROM runs WHERE number <= 8000;
COMMIT;
"""

FILTERS: list[dict[str, str]] = [
    {}, {"name": "checkout-survives-7"}, {"name": "none"}, {"verdict": "failed"},
    {"verdict": "interrupted"}, {"fault": "net.loss"}, {"fault": "none"}, {"user": "none"},
    {"host": "edge"}, {"host": "web-7"}, {"host": "none"},
    {"host": "edge", "verdict": "passed", "fault": "net.delay", "user": "none"}]


def copies(runs: int) -> str:
    return FILL.format(runs=runs)


def timings(ask: Callable[[], object], rounds: int) -> list[float]:
    def once() -> float:
        began = time.monotonic()
        ask()
        return (time.monotonic() - began) * 1000
    return [once() for _ in range(rounds * 2 + 1)]


def slowest(name: str, ask: Callable[[dict[str, str]], object], rounds: int) -> Figure:
    every = [timings(lambda: ask(chosen), rounds) for chosen in FILTERS]
    return Figure(f"{name}, slowest of {len(FILTERS)} filters",
                  max(every, key=lambda samples: sorted(samples)[rounds]), "ms", at_most=GOAL)


def history(box: Sandbox, rounds: int) -> Iterator[Figure]:
    probes = {f"probe{index}": {"command": ["true"]} for index in range(4)}
    run = box.run({"wait": "10ms"}, probes=probes).verdict("passed")["id"]
    with contextlib.closing(sqlite3.connect(box.state / "history.db")) as database:
        database.executescript(copies(RUNS))

    def command(chosen: dict[str, str], *words: str) -> None:
        flags = [f"--{key}={value}" for key, value in chosen.items()]
        assert box.squall("history", *flags, *words).process.wait() == 0

    yield Figure("`history` of 100,000 runs", timings(lambda: command({}), rounds), "ms",
                 at_most=GOAL)
    yield slowest("`history`", command, rounds)
    yield slowest("`history --trends`", lambda chosen: command(chosen, "--trends"), rounds)
    yield Figure("`history RUN --json`, with 8,000 points",
                 timings(lambda: command({}, run, "--json"), rounds), "ms", at_most=GOAL)

    with Server(box) as server:
        def get(path: str) -> None:
            assert server.request("GET", API + path, server.reader).status == 200

        yield slowest("GET /runs", lambda chosen: get(f"/runs?{urlencode(chosen)}"), rounds)
        yield slowest("GET /trends", lambda chosen: get(f"/trends?{urlencode(chosen)}"), rounds)
        yield Figure("GET /runs/ID, with 8,000 points",
                     timings(lambda: get(f"/runs/{run}"), rounds), "ms", at_most=GOAL)
