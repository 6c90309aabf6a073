"""How soon a fault starts and stops, as a stream of datagrams sees it."""

import time
from typing import Iterator

from tests.bench.figures import Figure
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address, Sample
from tests.harness.worker import Remote

RESOLUTION = 0.0005


class Path:
    def __init__(self, box: Sandbox) -> None:
        far = box.neighbour().far
        self.address = box.worker(netns=far.netns).serve_echo(far.ipv4)
        self.client = box.worker("shop")
        self.client.connect(self.address, "udp").round_trip()

    def stream(self) -> Remote:
        return self.client.stream(self.address, RESOLUTION)


def outage(samples: list[Sample]) -> tuple[float, float]:
    """When the first lost datagram was sent, and when the first one after the last loss was."""
    lost = [index for index, sample in enumerate(samples) if sample.round_trip is None]
    return samples[lost[0]].sent, samples[lost[-1] + 1].sent


def abort(box: Sandbox, rounds: int) -> Iterator[Figure]:
    path = Path(box)
    address = Address("127.0.0.1", 8080)
    site = box.worker().serve_web(address)
    link = path.client.connect(path.address, "udp")

    def measure() -> float:
        site.set("status", 200)
        run = box.run({"fault": "net.partition", "target": {"cgroup": "shop"}, "for": "10s"},
                      probes={"site": {"http": f"http://{address}/", "rate": "100/s"}},
                      abort="site.failures > 0")
        eventually("the fault", lambda: link.round_trip(0.05) is None)
        stream = path.stream()
        site.set("requests", [])
        time.sleep(0.1)
        site.set("status", 500)
        run.verdict("aborted")
        time.sleep(0.05)
        tripped = next(r.answered for r in site.get("requests") if r.status == 500)
        return float(outage(stream.stop(0.05))[1] - tripped) * 1000

    yield Figure("Tripping reply to traffic flowing again",
                 [measure() for _ in range(rounds * 3)], "ms", at_most=10)


def start(box: Sandbox, rounds: int) -> Iterator[Figure]:
    path = Path(box)

    def measure(at_rest: int) -> float:
        eventually("Squall to come to rest", lambda: len(box.squalls()) == at_rest)
        stream = path.stream()
        time.sleep(0.2)
        began = time.monotonic()
        box.inject("net.partition", cgroup="shop", for_="100ms").verdict("passed")
        time.sleep(0.02)
        return (outage(stream.stop(0.05))[0] - began) * 1000

    yield Figure("`inject` to first affected packet, no agent",
                 [measure(0) for _ in range(rounds * 3)], "ms", at_most=150)
    box.standing_agent()
    time.sleep(1)
    yield Figure("`inject` to first affected packet, agent running",
                 [measure(2) for _ in range(rounds * 3)], "ms", at_most=20)
