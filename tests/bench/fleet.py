"""How a run scales: real agents by the hundred, and simulated ones by the thousand."""

import json
import os
import socket
import time
from typing import Callable, Iterator

from tests.bench.figures import Figure
from tests.bench.growth import reap
from tests.harness.cluster import Cluster
from tests.harness.commands import Command
from tests.harness.hosts import Host, Hosts
from tests.harness.project import BUILD
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address

REAL, SIMULATED = 200, 5000
RESOLUTION = 0.01
STEP = {"fault": "net.partition", "target": {"cgroup": "shop"}, "for": "1m"}
ALL = {"labels": {"role": "web"}}


def lift_limits(box: Sandbox) -> None:
    policy = box.write("policy.yaml", {"max_share": "100%", "require_abort": False})
    os.environ["SQUALL_POLICY"] = str(policy)


class Canary:
    """A socket of a host's `shop` that sends to itself. Loopback delivers before `send` returns, so
    one process can ask hundreds in turn."""

    def __init__(self, host: Host) -> None:
        cgroup = f"{host.name}/shop"
        host.box.spawn(["sleep", "infinity"], cgroup, host.netns)
        host.box.settle(cgroup, host.netns)
        self.sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        host.box.settle(".", host.box.host)
        self.sock.bind(("127.0.0.1", 0))
        self.sock.connect(self.sock.getsockname())

    def is_cut(self) -> bool:
        try:
            self.sock.send(b"?")
            self.sock.recv(1)
        except BlockingIOError:
            return True
        return False


def changes(canaries: list[Canary], cut: bool, run: Command) -> list[float]:
    """When each was first seen in that state."""
    seen: dict[Canary, float] = {}
    deadline = time.monotonic() + 30
    os.setpriority(os.PRIO_PROCESS, 0, -20)
    while len(seen) < len(canaries):
        began = time.monotonic()
        assert began < deadline and (run.running or not cut), f"only {len(seen)} hosts changed"
        for canary in canaries:
            if canary not in seen and canary.is_cut() == cut:
                seen[canary] = time.monotonic()
        time.sleep(max(0, began + RESOLUTION - time.monotonic()))
    os.setpriority(os.PRIO_PROCESS, 0, 0)
    return list(seen.values())


def real_fleet(box: Sandbox) -> Callable[[], tuple[float, float]]:
    """Gives a function that measures one run."""
    hosts = Hosts(box, {f"h{number}": ALL["labels"] for number in range(REAL)})
    canaries = [Canary(host) for host in hosts]
    address = Address("127.0.0.1", 8080)
    site = box.worker().serve_web(address)
    lift_limits(box)
    Cluster.of(hosts)

    def measure() -> tuple[float, float]:
        site.set("status", 200)
        assert not any(canary.is_cut() for canary in canaries)
        run = box.run(STEP, hosts=ALL, abort="site.failures > 0", baseline="200ms",
                      probes={"site": {"http": f"http://{address}/", "rate": "100/s"}})
        starts = changes(canaries, True, run)
        time.sleep(0.5)
        assert all(canary.is_cut() for canary in canaries)
        site.set("requests", [])
        site.set("status", 500)
        ends = changes(canaries, False, run)
        run.verdict("aborted")
        tripped = next(r.answered for r in site.get("requests") if r.status == 500)
        return (max(starts) - min(starts)) * 1000, (max(ends) - tripped) * 1000

    return measure


def fleet(box: Sandbox, rounds: int) -> Iterator[Figure]:
    measure = real_fleet(box)
    spreads, aborts = zip(*(measure() for _ in range(rounds)))
    yield Figure(f"{REAL} agents: first fault's start to the last's", spreads, "ms", at_most=100)
    yield Figure(f"{REAL} agents: tripping reply to all clear", aborts, "ms", at_most=100)


def peak_mib(command: Command) -> float:
    """Waits for its end. The peak includes that of this process, from before the `exec`."""
    return reap(command).ru_maxrss / 1024


def crowd(box: Sandbox, rounds: int) -> Iterator[Figure]:
    lift_limits(box)
    cluster = Cluster(box)
    cluster.add([f"h{number}" for number in range(SIMULATED)], ALL["labels"], reload=False)
    agents = Command([str(BUILD / "tests/bench_crowd"), str(cluster.folder / "controller.yaml")],
                     box.folder)
    file = box.experiment(STEP, hosts=ALL)

    def await_faults(count: int) -> None:
        eventually(f"{count} faults", every=0.05, within=30,
                   look=lambda: agents.stdout.endswith(f"\n{count} calls, {count} faults\n"))

    def timed(*arguments: object) -> tuple[float, float, Command]:
        began = time.monotonic()
        command = box.squall(*arguments, "--json")
        peak = peak_mib(command)
        return (time.monotonic() - began) * 1000, peak, command.exits(0)

    def measure() -> tuple[float, float, float]:
        await_faults(0)
        planning, plan_peak, plan = timed("run", "--dry-run", file)
        assert len(json.loads(plan.stdout)["steps"][0]["hosts"]) == SIMULATED
        run = box.squall("run", "--json", file)
        await_faults(SIMULATED)
        time.sleep(1)
        halting, halt_peak, halt = timed("halt")
        assert json.loads(halt.stdout)["answered"] >= SIMULATED
        run_peak = peak_mib(run)
        assert "halted" in run.verdict("aborted")["reason"]
        box.squall("resume").exits(0)
        return planning, halting, max(plan_peak, halt_peak, run_peak)

    plans, halts, peaks = zip(*(measure() for _ in range(rounds)))
    yield Figure(f"{SIMULATED:,} simulated: `run --dry-run` on all", plans, "ms", at_most=1000)
    yield Figure(f"{SIMULATED:,} simulated: `halt` of a run on all", halts, "ms", at_most=1000)
    yield Figure(f"{SIMULATED:,} simulated: the controller's peak", peaks, "MiB", at_most=200)
