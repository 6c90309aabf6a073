"""`./dev bench`: runs each benchmark in a sandbox of its own, and prints its figures."""

import argparse
import functools
import os
import sys
from typing import Callable, Iterator

from tests.bench import (classifier, commands, discovery, faults, fleet, history, interception,
                         load, probing, ranking, reaction, reporting, throughput, tracing,
                         trapping, usage)
from tests.bench.figures import Figure, row
from tests.harness import isolation
from tests.harness.sandbox import Sandbox

Benchmark = Callable[[Sandbox, int], Iterator[Figure]]

BENCHMARKS: list[Benchmark] = [
    reaction.abort, reaction.start, usage.idle, throughput.requests, throughput.bulk,
    throughput.accuracy, classifier.unmatched, throughput.memory, throughput.variations,
    throughput.kinds, interception.http, interception.footprint, interception.http2,
    interception.tls, interception.dns, trapping.trapped, tracing.traced, load.cpu_load,
    probing.probe_rate, probing.probe_percentiles, probing.probe_memory, probing.abort_window,
    fleet.fleet, fleet.crowd, history.history, reporting.hour_report, ranking.ranking,
    discovery.discovery, discovery.discovery_memory, commands.commands, faults.faults]
TIMEOUT_PER_ROUND = 300


def report(benchmark: Benchmark, rounds: int) -> None:
    box = Sandbox()
    try:
        for figure in benchmark(box, rounds):
            print(figure, flush=True)
    except Exception:
        print(box.transcript(), file=sys.stderr)
        raise


def main() -> int:
    names = [benchmark.__name__ for benchmark in BENCHMARKS]
    parser = argparse.ArgumentParser(prog="./dev bench")
    parser.add_argument("names", nargs="*", help="run only these: " + ", ".join(names))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"no benchmark is called {unknown.pop()}")
    if obstacle := isolation.obstacle():
        sys.exit(f"The benchmarks cannot run: their sandbox {obstacle}.")
    print(f"Linux {os.uname().release}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    print(row("", "Median", "Range", "Goal"))
    for benchmark in BENCHMARKS:
        if benchmark.__name__ in (options.names or names):
            body = functools.partial(report, benchmark, options.rounds)
            if status := isolation.isolated(body, TIMEOUT_PER_ROUND * options.rounds,
                                            capping=benchmark is faults.faults):
                return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
