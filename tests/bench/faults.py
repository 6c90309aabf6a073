"""How soon every kind of fault is active and over, by each way of asking for it."""

import os
import time
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

from tests.bench.figures import Figure, ratios
from tests.bench.growth import SCALES, populate, reap
from tests.bench.usage import cpu_seconds
from tests.harness.certificates import Authority
from tests.harness.commands import flags
from tests.harness.project import assert_every_fault
from tests.harness.sandbox import Sandbox
from tests.harness.serving import Server

PROCESSES = 10
LENGTH = 0.05
CAP_MIB = 256

Keys = dict[str, Any]


class Lags(NamedTuple):
    """In milliseconds."""
    start: float
    end: float
    agent_cpu: float


def settings(disk: Path, ca: Keys) -> dict[str, Keys]:
    """The least that each kind needs."""
    peer, delay = {"peer": "127.0.0.1:9000"}, {"delay": "10ms"}
    plain = ("net.loss net.corrupt net.duplicate net.partition net.refuse net.reset "
             "http.error http.lose http.duplicate grpc.error")
    return dict.fromkeys(plain.split(), peer) | {
        "net.delay": peer | delay, "net.rate": peer | {"rate": "1Mbit/s"},
        "net.reorder": peer | {"chance": "50%"},
        "dns.error": {}, "dns.delay": delay, "http.delay": peer | delay, "grpc.delay": peer | delay,
        "tls.certificate": peer | {"problem": "expired", "ca": ca},
        "syscall.error": {"calls": "sync"}, "syscall.delay": {"calls": "sync"} | delay,
        "process.kill": {"signal": "WINCH", "count": "all"}, "process.pause": {"count": "all"},
        "cpu.load": {"load": "5%", "cores": 1}, "memory.load": {"size": "4MiB"},
        "disk.load": {"path": disk, "size": "1MiB", "rate": "8MiB/s"},
        "disk.fill": {"path": disk, "size": "4MiB"}}


def step_of(kind: str, keys: Keys, scale: int) -> Keys:
    return {"fault": kind, "target": {"cgroup": f"crowd-{scale}"}, "for": f"{LENGTH}s"} | keys


def step_name(step: Keys) -> str:
    return f"{step['fault']}-{step['target']['cgroup']}"


class Ways:
    """Each way takes a step, and returns the time of the request and the run's id at its end."""

    def __init__(self, box: Sandbox, server: Server) -> None:
        self.box, self.server = box, server

    def file(self, step: Keys) -> Path:
        return self.server.shelf / f"{step_name(step)}.yaml"

    def command(self, *arguments: object) -> tuple[float, str]:
        asked = time.time()
        command = self.box.squall(*arguments, "--json")
        reap(command)
        return asked, command.result["id"]

    def inject(self, step: Keys) -> tuple[float, str]:
        keys = {key: value for key, value in step.items() if key not in ("fault", "target", "ca")}
        keys |= {f"ca_{key}": value for key, value in step.get("ca", {}).items()}
        return self.command("inject", step["fault"], *flags(**keys, **step["target"]))

    def run(self, step: Keys) -> tuple[float, str]:
        return self.command("run", self.file(step))

    def api(self, step: Keys) -> tuple[float, str]:
        asked = time.time()
        run = self.server.start(step_name(step))
        self.server.await_end(run, every=0.002)
        return asked, run

    def lags(self, way: Callable[[Keys], tuple[float, str]], step: Keys) -> Lags:
        agents = self.box.squalls("agent")
        before = cpu_seconds(agents)
        asked, run = way(step)
        over = time.time()
        cpu = cpu_seconds(agents) - before
        dossier = self.server.get(f"/runs/{run}")
        assert dossier["verdict"] in ("passed", "inconclusive"), dossier["reason"]
        active = dossier["started"] + dossier["result"]["steps"][0]["started"]
        return Lags((active - asked) * 1000, (over - active - LENGTH) * 1000, cpu * 1000)


def kind_figures(ways: Ways, kind: str, keys: Keys, rounds: int) -> Iterator[Figure]:
    cpu: dict[int, list[float]] = {scale: [] for scale in SCALES}
    for scale in SCALES:
        step = step_of(kind, keys, scale)
        for way in ways.inject, ways.run, ways.api:
            lags = [ways.lags(way, step) for _ in range(rounds)]
            name = f"`{kind}`, {PROCESSES * scale} processes, {way.__name__}"
            yield Figure(f"{name}: start", [each.start for each in lags], "ms")
            yield Figure(f"{name}: end", [each.end for each in lags], "ms")
            cpu[scale] += [each.agent_cpu for each in lags]
    small, large = cpu.values()
    yield Figure(f"`{kind}`: growth of the agent's CPU", ratios(large, small), "x", at_most=10)


def faults(box: Sandbox, rounds: int) -> Iterator[Figure]:
    for scale in SCALES:
        box.cap_memory(f"crowd-{scale}", CAP_MIB)
    disk, authority = box.small_disk(), Authority(box.folder, "authority")
    kinds = settings(disk, {"cert": authority.cert, "key": authority.key})
    assert_every_fault(kinds, __file__)
    for scale in SCALES:
        populate(box, f"crowd-{scale}", PROCESSES * scale)
    os.environ["SQUALL_POLICY"] = str(box.write("policy.yaml", {"max_processes": 1000}))
    box.standing_agent()
    steps = [step_of(kind, keys, scale) for kind, keys in kinds.items() for scale in SCALES]
    with Server(box, {step_name(step): {"steps": [step]} for step in steps}) as server:
        for kind, keys in sorted(kinds.items()):
            yield from kind_figures(Ways(box, server), kind, keys, rounds)
