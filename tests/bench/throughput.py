"""What a delayed path still carries: each workload, through each contender in turn."""

import contextlib
import functools
import re
import resource
from typing import Callable, ContextManager, Iterator

from tests.bench.figures import Figure, alternate, ratios
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx
from tests.harness.traffic import Address

DELAY_MS = 10
CLIENT = "client"

# Sets up a way to a server, and gives the address for the client to dial.
Contender = Callable[[Sandbox, Address], ContextManager[Address]]
Workload = Callable[[Sandbox, Address], float]


@contextlib.contextmanager
def no_fault(_box: Sandbox, server: Address) -> Iterator[Address]:
    yield server


@contextlib.contextmanager
def squall(box: Sandbox, server: Address) -> Iterator[Address]:
    with box.fault("net.delay", cgroup=CLIENT, delay=f"{DELAY_MS}ms", peer=server):
        yield server


CONTENDERS: dict[str, Contender] = {"no fault": no_fault, "Squall": squall}


def compare(box: Sandbox, server: Address, workload: Workload,
            rounds: int) -> dict[str, list[float]]:
    def measure(contender: Contender) -> float:
        with contender(box, server) as address:
            return workload(box, address)

    # A cgroup without a process is no target.
    box.worker(CLIENT)
    return alternate({name: functools.partial(measure, contender)
                      for name, contender in CONTENDERS.items()}, rounds)


def wrk(box: Sandbox, address: Address, connections: int = 1000) -> float:
    report = box.output(["wrk", "-t1", f"-c{connections}", "-d5s", f"http://{address}/"], CLIENT)
    if "Socket errors" in report or "Non-2xx" in report:
        raise RuntimeError(f"requests failed:\n{report}")
    return float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])


def requests(box: Sandbox, rounds: int) -> Iterator[Figure]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    far = box.neighbour().far
    start_nginx(box, "server", far)
    rates = compare(box, Address(far.ipv4, 80), wrk, rounds)
    for name, samples in rates.items():
        yield Figure(f"Requests at 1,000 connections: {name}", samples, "/s")
    yield Figure(f"With {DELAY_MS} ms of delay, against no fault",
                 ratios(rates["Squall"], rates["no fault"], 100), "%", at_least=70)
