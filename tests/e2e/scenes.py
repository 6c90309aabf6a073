"""Set-ups and judgements that many tests share."""

import os
import re
import signal
import statistics
import time
from pathlib import Path
from typing import Any, Collection

from tests.harness.commands import Command
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually, pace, pause, scaled, span
from tests.harness.traffic import Address, Connection, Sample
from tests.harness.worker import Remote

PATHS = ["veth4", "veth6", "lo4", "lo6"]
SIGNALS = {name: signal.Signals[f"SIG{name}"] for name in ("INT", "TERM", "HUP", "KILL", "STOP")}
SHOP = {"cgroup": "shop"}

DELAY = 0.1
SLOW = {"delay": span(DELAY)}
GRPC_PEER = ["/usr/bin/python3", "-P", str(Path(__file__).with_name("grpc_peer.py"))]


class Scene:
    """A client in the cgroup `shop`, and a bystander beside it, which both reach one server."""

    def __init__(self, box: Sandbox, path: str = "veth4") -> None:
        self.wire = box.neighbour()
        far = self.wire.far
        hosts = {"veth4": far.ipv4, "veth6": far.ipv6, "lo4": "127.0.0.1", "lo6": "::1"}
        self.server = box.worker("backend", far.netns if path.startswith("veth") else None)
        self.address = self.server.serve_echo(hosts[path])
        self.client = box.worker("shop")
        self.bystander = box.worker("other")
        self.link = self.client.connect(self.address, "udp")
        assert self.link.round_trip() is not None

    def add_clsact(self) -> None:
        """The kernel drops a device's packets for a moment as it gains or loses this qdisc. A test
        that accounts for each packet across a fault's start or end has it there beforehand."""
        self.wire.near.netns.tc(f"qdisc add dev {self.wire.near.device} clsact")

    def flows(self) -> bool:
        """Whether the client's traffic is neither dropped nor delayed."""
        return answers(self.link)

    def await_fault(self, command: Command) -> None:
        eventually("the fault to strike", lambda: not command.running or not self.flows(), 20)
        assert command.running, "it ended before the fault struck"


class WebScene(Scene):
    """The client also serves a web site, so a fault on `shop` shows in the probe `site`."""

    def __init__(self, box: Sandbox) -> None:
        super().__init__(box)
        self.site_address = Address("127.0.0.1", 8080)
        self.site = self.client.serve_web(self.site_address)
        self.probes = {"site": probe(self.site_address)}


def probe(address: Address, **keys: object) -> dict[str, Any]:
    return {"http": f"http://{address}/", "rate": pace(50), "timeout": span(1)} | keys


def fault(kind: str, seconds: float = 60, **keys: object) -> dict[str, Any]:
    """A step that strikes `shop`."""
    own = SLOW if kind == "net.delay" else {}
    return {"fault": kind, "target": SHOP, "for": span(seconds)} | own | keys


def touch(name: str) -> dict[str, Any]:
    return {"run": ["touch", name]}


def answers(link: Remote, within: float = DELAY * 0.9, tries: int = 3) -> bool:
    """One late answer does not show a fault, since the machine may be busy."""
    return any(link.round_trip(within) is not None for _ in range(tries))


def answers_promptly(link: Remote) -> bool:
    """Quicker to say no, for a test that watches several links or asks often."""
    return answers(link, DELAY * 0.5, 2)


def signal_together(pids: Collection[int], number: int) -> None:
    """All are frozen first, so that none can tidy up after another."""
    for sent in (signal.SIGSTOP, number):
        for pid in pids:
            os.kill(pid, sent)


def faketime_library() -> Path:
    [library] = Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1")
    return library


def assert_gain(connection: Remote | Connection, delay: float) -> None:
    """Round trips take `delay`, which is 0 or a multiple of DELAY, more than they would."""
    times = [seconds for _ in range(3) if (seconds := connection.round_trip()) is not None]
    assert len(times) == 3
    assert_times(times, delay)


def assert_times(times: list[float], delay: float) -> None:
    # A busy machine only ever adds time, so the fastest shows what the fault itself adds.
    assert scaled(delay) * 0.99 <= min(times) < scaled(delay + DELAY * 0.25)
    assert statistics.median(times) < scaled(delay + DELAY * 0.9)


def assert_silent(connection: Remote) -> None:
    assert connection.round_trip(0.3) is None


def ping_times(text: str) -> list[float]:
    return [float(ms) / 1000 for ms in re.findall(r"time=([\d.]+) ms", text)]


def lost(samples: list[Sample]) -> int:
    return sum(sample.round_trip is None for sample in samples)


def assert_normal_within(scene: Scene, since: float, seconds: float) -> None:
    """The client's traffic is normal by `seconds` after the moment `since`, and stays so."""
    deadline = since + scaled(seconds)
    while scene.link.round_trip(DELAY * 0.5) is None:
        assert time.monotonic() < deadline + scaled(DELAY), "the fault is still in force"
    for _ in range(10):
        pause(0.01)
        assert scene.flows()
