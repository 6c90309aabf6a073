"""What probes and abort rules cost, and how true their percentiles are."""

import contextlib
import functools
import os
import statistics
import time
from typing import Any, Iterator

from tests.bench.contenders import running
from tests.bench.figures import Figure, alternate, ratios
from tests.bench.usage import cpu_seconds, resident_mib
from tests.harness.commands import Command
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx

RATE = 10_000
SECONDS = 5
DELAY = "20ms"
PERCENTILES = (50, 90, 99)
SOAK_SECONDS = 60
SETTLING_SECONDS = 3
USUAL_RATE = 200

CORES = sorted(os.sched_getaffinity(0))
ON_ONE_CORE = ["taskset", "--cpu-list", str(CORES[0])]


@contextlib.contextmanager
def nginx(box: Sandbox) -> Iterator[str]:
    """Gives its URL. It keeps off the client's core."""
    far = box.neighbour().far
    with running(start_nginx(box, "server", far)) as pid:
        os.sched_setaffinity(pid, CORES[-1:])
        yield f"http://{far.ipv4}/"


def drive(box: Sandbox, url: str, seconds: int, keep_alive: bool = True, rate: int = RATE,
          settle: str = "0s", **keys: Any) -> Command:
    """The expectations are there to be measured, and cannot break."""
    expect = ["site.success >= 0%", *(f"site.p{rank} >= 1us" for rank in PERCENTILES)]
    site = {"http": url, "rate": f"{rate}/s", "keep_alive": keep_alive}
    step = {"wait": f"{seconds}s", "settle": settle, "expect": expect}
    file = box.experiment(step, probes={"site": site}, **keys)
    return box.squall("run", "--json", file, through=ON_ONE_CORE)


def step_checks(run: Command) -> Any:
    """Also of a run that fell behind, and so is inconclusive."""
    result = run.verdict("inconclusive" if run.wait() else "passed")
    return [check for check in result["checks"] if check["phase"] == "step"]


def core_share(run: Command) -> float:
    """In percent, over the middle of a run of SECONDS that has just begun."""
    time.sleep(1)
    before = cpu_seconds([run.pid])
    time.sleep(SECONDS - 2)
    assert run.running, "the run ended early"
    return 100 * (cpu_seconds([run.pid]) - before) / (SECONDS - 2)


def measure(box: Sandbox, url: str, **keys: Any) -> dict[str, float]:
    run = drive(box, url, SECONDS, **keys)
    cpu = core_share(run)
    success, *latencies = step_checks(run)
    return {"rate": success["samples"] * success["value"] / SECONDS, "cpu": cpu} | {
        f"p{rank}": 1000 * check["value"] for rank, check in zip(PERCENTILES, latencies)}


def h2load(box: Sandbox, url: str) -> dict[str, float]:
    """Its clients start one period apart in tens, since together they would send in bursts."""
    log, clients = box.write("h2load.log", ""), 500
    box.output([*ON_ONE_CORE, "h2load", "--h1", f"-c{clients}", "-r10", "--rate-period=1ms",
                f"--rps={RATE // clients}", f"-n{RATE * SECONDS}", f"--log-file={log}", url])
    times = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
    cuts = statistics.quantiles(times, n=100)
    return {f"p{rank}": cuts[rank - 1] for rank in PERCENTILES}


def column(results: list[dict[str, float]], key: str) -> list[float]:
    return [result[key] for result in results]


def probe_rate(box: Sandbox, rounds: int) -> Iterator[Figure]:
    with nginx(box) as url:
        results = alternate({"kept alive": lambda: measure(box, url),
                             "new connections": lambda: measure(box, url, keep_alive=False)},
                            rounds)
    for name, own in results.items():
        yield Figure(f"Probes on one core, {name}: answered", column(own, "rate"), "/s",
                     at_least=RATE * 0.999)
        yield Figure("  share of that core", column(own, "cpu"), "%")
        yield Figure("  p99 from the planned start", column(own, "p99"), "ms")


def probe_percentiles(box: Sandbox, rounds: int) -> Iterator[Figure]:
    """h2load leaves the making of connections out of its times, so Squall's first second is too."""
    with nginx(box) as url, box.fault("net.delay", cgroup="server", delay=DELAY,
                                      for_=f"{rounds * SECONDS * 6}s"):
        results = alternate({"squall": lambda: measure(box, url, settle="1s"),
                             "h2load": lambda: h2load(box, url)}, rounds)
    for rank in PERCENTILES:
        own, other = (column(results[name], f"p{rank}") for name in ("squall", "h2load"))
        yield Figure(f"Probe's p{rank} behind a delay of {DELAY}", own, "ms")
        yield Figure("  h2load's", other, "ms")
        yield Figure("  difference", [abs(share - 100) for share in ratios(own, other, 100)], "%",
                     at_most=5)


def probe_memory(box: Sandbox, _rounds: int) -> Iterator[Figure]:
    with nginx(box) as url:
        run = drive(box, url, SOAK_SECONDS + SETTLING_SECONDS + 2, abort="site.p99 > 900ms")
        time.sleep(SETTLING_SECONDS)
        sizes = []
        for _ in range(SOAK_SECONDS):
            sizes.append(resident_mib(run.pid))
            time.sleep(1)
        requests = step_checks(run)[0]["samples"]
    slope = statistics.linear_regression(range(SOAK_SECONDS), sizes).slope
    hours = SOAK_SECONDS * RATE / USUAL_RATE / 3600
    yield Figure(f"Resident after {requests:,} probes", sizes[-1:], "MiB")
    yield Figure(f"  growth, as over {hours:.2f} h at {USUAL_RATE}/s", [slope * SOAK_SECONDS],
                 "MiB", at_most=1)


def watch(box: Sandbox, url: str, window: str) -> float:
    """At half the rate, since a window may hold five million samples."""
    run = drive(box, url, SECONDS, rate=RATE // 2, abort=f"site.p99 > 900ms over {window}")
    share = core_share(run)
    run.process.terminate()
    run.wait()
    return share


def abort_window(box: Sandbox, rounds: int) -> Iterator[Figure]:
    """The long window is still filling, and ends with four times the samples of the short one."""
    with nginx(box) as url:
        short, long = alternate({window: functools.partial(watch, box, url, window)
                                 for window in ("1s", "10m")}, rounds).values()
    yield Figure("Probes with an abort rule over 1s: share of a core", short, "%")
    yield Figure("  the same over 10m, against that", ratios(long, short), "x", at_most=1.1)
