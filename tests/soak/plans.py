"""What a seed stands for: the faults of each controller, and what befalls Squall."""

import signal
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from tests.harness.sandbox import FOLDER
from tests.soak.gauges import ECHO_PORT, GRPC_PORT, TLS_PORT, WEB_PORT

DISK, FILES, AUTHORITY = FOLDER / "disk", FOLDER / "files", FOLDER / "authority"
HOARD_MIB = 12
ENDLESS = 600


class Recipe(NamedTuple):
    kind: str
    gauge: str  # where it shows
    keys: dict[str, Any]
    sure: bool = False  # one hit is enough to show, however busy the machine


ECHO, WEB = {"peer": f":{ECHO_PORT}"}, {"peer": f":{WEB_PORT}"}
GRPC = {"peer": f":{GRPC_PORT}"}
TLS = {"peer": f":{TLS_PORT}", "ca": {"cert": f"{AUTHORITY}.crt", "key": f"{AUTHORITY}.key"}}
WRITES = {"calls": "file-write", "path": str(FILES)}
FAMILIES = {
    "network": [
        Recipe("net.loss", "datagrams", ECHO | {"chance": "80%"}, sure=True),
        Recipe("net.loss", "datagrams", {"chance": "70%", "direction": "in"}),
        Recipe("net.partition", "datagrams", ECHO, sure=True),
        Recipe("net.partition", "datagrams", {}),
        Recipe("net.corrupt", "datagrams", ECHO | {"chance": "90%"}),
        Recipe("net.duplicate", "datagrams", {"chance": "100%"}),
        Recipe("net.refuse", "http", WEB, sure=True),
        Recipe("net.reset", "http", WEB)],
    "lines": [
        Recipe("net.delay", "datagrams", {"delay": "40ms"}),
        Recipe("net.delay", "datagrams", {"delay": "80ms", "jitter": "20ms", "direction": "both"}),
        Recipe("net.delay", "datagrams", ECHO | {"delay": "40ms..120ms", "direction": "in"}),
        Recipe("net.reorder", "datagrams", {"chance": "60%", "delay": "150ms"}),
        Recipe("net.rate", "datagrams", {"rate": "1kB/s"})],
    "http": [
        Recipe("http.error", "http", WEB, sure=True),
        Recipe("http.delay", "http", WEB | {"delay": "200ms"}),
        Recipe("http.lose", "http", WEB),
        Recipe("http.duplicate", "http", {})],
    "grpc": [
        Recipe("grpc.error", "grpc", GRPC, sure=True),
        Recipe("grpc.delay", "grpc", GRPC | {"delay": "200ms"})],
    "tls": [
        Recipe("tls.certificate", "tls", TLS | {"problem": "expired"}, sure=True),
        Recipe("http.error", "tls", TLS)],
    "dns": [
        Recipe("dns.error", "dns", {"error": "nxdomain"}, sure=True),
        Recipe("dns.delay", "dns", {"delay": "200ms"})],
    "syscall": [
        Recipe("syscall.error", "file", WRITES | {"errno": "EDQUOT"}, sure=True),
        Recipe("syscall.error", "file", WRITES | {"means": "ptrace"}, sure=True),
        Recipe("syscall.delay", "file", WRITES | {"delay": "200ms"})],
    "process": [
        Recipe("process.pause", "pause", {"target": {"process": "sleeper"}}),
        Recipe("process.pause", "pause", {"count": "all"}),
        Recipe("process.kill", "kill", {"target": {"process": "mortal"}}, sure=True)],
    "load": [
        Recipe("cpu.load", "load", {"load": "5%", "cores": 1}),
        Recipe("memory.load", "memory", {"size": f"{HOARD_MIB}MiB"}),
        Recipe("disk.load", "disk", {"path": str(DISK), "size": "512KiB", "rate": "2MiB/s"}),
        Recipe("disk.fill", "disk", {"path": str(DISK), "size": "80%"})],
}
KINDS = {recipe.kind for family in FAMILIES.values() for recipe in family}
# Nobody talks to this port, so its run must not pass.
DUD = Recipe("net.partition", "", {"peer": ":9"})


@dataclass
class Fault:
    recipe: Recipe
    after: float
    length: float
    pulses: bool = False

    def step(self) -> dict[str, Any]:
        keys = self.recipe.keys
        step = {"fault": self.recipe.kind, "after": f"{self.after:.3f}s",
                "for": f"{self.length:.3f}s", **keys,
                "target": {"cgroup": "shop", **keys.get("target", {})}}
        return step | ({"pulse": {"active": "400ms", "idle": "100ms"}} if self.pulses else {})


@dataclass
class Mishap:
    victims: list[str]  # the first controller, the agent, the warden
    number: signal.Signals
    moment: str  # "set-up", "fault", "undo" or "any"
    delay: float  # from the first sign of that moment
    freeze: float  # how long SIGSTOP holds; ENDLESS for until the faults have ended


@dataclass
class Plan:
    controllers: list[list[Fault]]
    mishap: Mishap | None = None
    endless: bool = False  # only the mishap can end the faults


def draw_fault(random: Random, endless: bool = False) -> Fault:
    recipe = random.choice(random.choice(list(FAMILIES.values())))
    if endless:
        return Fault(recipe, 0, ENDLESS)
    pulses = random.random() < 0.15 and recipe.kind != "process.kill"
    return Fault(DUD if random.random() < 0.02 else recipe, random.uniform(0, 0.3),
                 random.uniform(0.5, 1.1), pulses)


def draw_mishap(random: Random) -> Mishap:
    victims = random.sample(["controller", "agent", "warden"], random.choice([1, 1, 1, 1, 2, 2, 3]))
    moment, longest = random.choice([("set-up", 0.15), ("fault", 0.6), ("fault", 0.6),
                                     ("undo", 0.04), ("any", 1.6)])
    return Mishap(victims, random.choice([signal.SIGKILL, signal.SIGSTOP]), moment,
                  random.uniform(0, longest), random.choice([0.2, 0.7, 1.1, 1.6, 3.5]))


def draw_plan(seed: int) -> Plan:
    random = Random(seed)
    mishap = draw_mishap(random) if random.random() < 0.85 else None
    if mishap and mishap.moment == "fault" and random.random() < 0.7:
        mishap.freeze = ENDLESS
        return Plan([[draw_fault(random, True) for _ in range(random.randint(2, 4))]], mishap, True)
    count = random.choice([1, 1, 2, 3])
    sizes = [random.randint(2, 4) if count == 1 else random.randint(1, 2) for _ in range(count)]
    return Plan([[draw_fault(random) for _ in range(size)] for size in sizes], mishap)
