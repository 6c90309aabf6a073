"""What a faulted path still carries: each workload, through each contender in turn."""

import dataclasses
import functools
import resource
import sys
from pathlib import Path
from typing import Iterator

from tests.bench import workloads
from tests.bench.contenders import (CLIENT, Contender, Route, everyone, no_fault, squall,
                                    with_toxiproxy)
from tests.bench.figures import Figure, alternate, ratios
from tests.bench.workloads import Readings, Workload
from tests.harness.network import End
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx
from tests.harness.traffic import Address

# Large windows, room for every connection at once, and no closed ones left over for the next turn.
WINDOWS = f"4096 131072 {64 << 20}"
SETTINGS = {"ipv4/tcp_rmem": WINDOWS, "ipv4/tcp_wmem": WINDOWS, "core/somaxconn": "16384",
            "ipv4/tcp_max_syn_backlog": "16384", "ipv4/tcp_max_tw_buckets": "0"}
Series = dict[str, list[float]]


def lay_out(box: Sandbox, port: int) -> Route:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    far = box.neighbour().far
    for netns in (box.host, far.netns):
        with netns.entered():
            for name, value in SETTINGS.items():
                Path("/proc/sys/net", name).write_text(value)
    # A cgroup without a process is no target.
    box.worker(CLIENT)
    return Route(far, Address(far.ipv4, port))


def compare(box: Sandbox, route: Route, workload: Workload, contenders: dict[str, Contender],
            rounds: int) -> dict[str, Series]:
    """Each reading's series, by contender. A peer that cannot do the job is left out."""
    def measure(name: str) -> Readings:
        try:
            with contenders[name](box, route) as way:
                return workload(box, route, way)
        except RuntimeError as error:
            if name == "Squall":
                raise
            print(f"{name} is left out: {error}", file=sys.stderr)
            return {}

    results = alternate({name: functools.partial(measure, name) for name in contenders}, rounds)
    return {reading: {name: [each[reading] for each in series]
                      for name, series in results.items() if all(series)}
            for reading in results["Squall"][0]}


def listing(title: str, series: Series, unit: str) -> Iterator[Figure]:
    for name, samples in series.items():
        yield Figure(f"{title}: {name}", samples, unit)


def against(series: Series, goals: dict[str, float],
            less_is_better: bool = False) -> Iterator[Figure]:
    """How many times better Squall is than each of the others."""
    for name, theirs in series.items():
        if name != "Squall":
            pair = (theirs, series["Squall"]) if less_is_better else (series["Squall"], theirs)
            yield Figure(f"    against {name}", ratios(*pair), "x", at_least=goals.get(name))


def requests(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = lay_out(box, 80)
    start_nginx(box, "server", route.end)
    readings = compare(box, route, workloads.requests, everyone(), rounds)
    yield from listing("Requests, 1,000 connections", readings["rate"], "/s")
    yield from against(readings["rate"], {"no fault": 0.9, "Toxiproxy": 2.5})
    # Each connection waits for its answer, so no delay line can carry more than this.
    ceiling = 1000 / (route.delay_ms / 1000)
    yield Figure(f"    against the {ceiling:,.0f} /s that the delay allows",
                 [rate / ceiling for rate in readings["rate"]["Squall"]], "x")
    del readings["cpu"]["no fault"]
    yield from listing("CPU per request", readings["cpu"], "us")
    yield from against(readings["cpu"], {"Toxiproxy": 8}, less_is_better=True)


def bulk(box: Sandbox, rounds: int) -> Iterator[Figure]:
    rates = compare(box, lay_out(box, 5201), workloads.stream, everyone(), rounds)["rate"]
    yield from listing("One stream", rates, "Gbit/s")
    yield from against(rates, {"Toxiproxy": 3})


def accuracy(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = lay_out(box, 7000)
    box.worker("server", route.end.netns).serve_echo("0.0.0.0")
    excess = compare(box, route, workloads.excess, everyone(), rounds)["excess"]
    idle = excess.pop("no fault")
    yield Figure("Idle round trip", idle, "us")
    # The floor is the resolution of the measurement, and keeps a ratio finite.
    errors = {name: [max(5, abs(value - base)) for value, base in zip(series, idle)]
              for name, series in excess.items()}
    yield from listing("Error of the delay", errors, "us")
    yield from against(errors, {"Toxiproxy": 5}, less_is_better=True)


def memory(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = dataclasses.replace(lay_out(box, 5201), delay_ms=1000)
    excess = compare(box, route, workloads.memory, {"Squall": squall()}, min(rounds, 2))["excess"]
    yield Figure("Peak memory beyond 49 MiB in flight", excess["Squall"], "MiB", at_most=16)


def variations(box: Sandbox, rounds: int) -> Iterator[Figure]:
    """Workloads beyond those that have goals."""
    route = lay_out(box, 80)
    local = End(box.host, "lo", "127.0.0.1", "::1")
    for end in (route.end, local):
        start_nginx(box, "server", end)
    # A proxy needs two descriptors for each.
    count = min(10000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2 - 50)
    many = functools.partial(workloads.requests, connections=count)
    ipv6 = Route(route.end, Address(route.end.ipv6, 80))
    inbound = {"Squall": squall(direction="in")}
    plain = with_toxiproxy({"Squall": squall(), "no fault": no_fault})
    cases: dict[str, tuple[Route, Workload, dict[str, Contender]]] = {
        "Requests, IPv6": (ipv6, workloads.requests, plain),
        "Requests, loopback": (Route(local, Address(local.ipv4, 80)), workloads.requests, plain),
        "Requests, inbound": (route, workloads.requests, plain | inbound),
        f"Requests, {count:,} connections": (route, many, plain),
        "The same, 1 s of delay": (dataclasses.replace(route, delay_ms=1000), many,
                                   with_toxiproxy({"Squall": squall()})),
        "Datagrams of 64 bytes": (Route(route.end, Address(route.end.ipv4, 5201)),
                                  workloads.datagrams, {"Squall": squall(), "no fault": no_fault}),
    }
    for title, (path, workload, contenders) in cases.items():
        rates = compare(box, path, workload, contenders, min(rounds, 2))["rate"]
        yield Figure(title, rates["Squall"], "/s")
        yield from against(rates, {})


def kinds(box: Sandbox, rounds: int) -> Iterator[Figure]:
    """Each kind is set to do next to no harm, so that what is left is the cost of its means."""
    route = lay_out(box, 80)
    start_nginx(box, "server", route.end)
    rare = "0.0001%"
    contenders: dict[str, Contender] = {
        "Squall": squall("net.partition", peer=":1"),
        "no fault": no_fault,
        "net.delay with jitter": squall(jitter="2ms"),
        "net.rate": squall("net.rate", rate="100Gbit/s"),
        "net.refuse": squall("net.refuse", chance=rare),
    } | {kind: squall(kind, chance=rare)
         for kind in ("net.loss", "net.corrupt", "net.duplicate", "net.reorder")}
    sink = Route(route.end, Address(route.end.ipv4, 5201))
    cases: list[tuple[str, Route, Workload, str]] = [
        ("Requests", route, workloads.requests, "/s"),
        ("One stream", sink, workloads.stream, "Gbit/s")]
    for title, path, workload, unit in cases:
        rates = compare(box, path, workload, contenders, min(rounds, 2))["rate"]
        rates["a rule that does not match"] = rates.pop("Squall")
        yield from listing(title, rates, unit)
