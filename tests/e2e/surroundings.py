"""What the tests of a changing or crowded host share."""

import os
import random
import signal

from tests.e2e.lanes import Run
from tests.e2e.scenes import DELAY, SLOW, fault
from tests.harness import linux
from tests.harness.network import End, Netns, Wire
from tests.harness.testing import TestBox
from tests.harness.timing import eventually, scaled, span
from tests.harness.traffic import Address, Connection
from tests.harness.worker import Remote, Worker

# A plain delay takes the kernel line where there is netem. Jitter always takes the TAP line.
LINES = {"plain": SLOW, "jitter": SLOW | {"jitter": "1us"}}


def through_every_line(box: TestBox, **keys: object) -> Run:
    """Takes the packets of `shop` through each sort of line, out and in, and harms none. A round
    trip gains DELAY."""
    quarter = {"delay": span(DELAY / 4)}
    faults = [("net.delay", LINES["plain"] | quarter), ("net.delay", LINES["jitter"] | quarter),
              ("net.rate", {"rate": "10Gbit/s"}), ("net.loss", {"chance": "0.000001%"})]
    return Run(box, *(fault(kind, 60, direction="both") | own | keys for kind, own in faults))


def assert_all_struck(run: Run) -> None:
    """Ends the run."""
    for result in run.stop():
        assert result["matched"] > 0 and result["details"] == {"spared": 0, "overflow": 0}


def assert_takes(connection: Remote, delay: float) -> None:
    """Each round trip takes the delay or more, the first too, and soon one takes little more."""
    for _ in range(8):
        time = connection.round_trip()
        assert time is not None and time >= scaled(delay) * 0.99
        if time < scaled(delay + DELAY * 0.5):
            return
    raise AssertionError(f"a round trip takes {time} s")


def await_delay(connection: Remote) -> None:
    eventually("the fault to follow", lambda: all(
        (connection.round_trip() or 0) >= scaled(DELAY) * 0.99 for _ in range(2)))


def connect_both(worker: Worker, end: End, port: int = 7000) -> list[Remote]:
    """To an echo server at that end: UDP over IPv4, and TCP over IPv6."""
    return [worker.connect(Address(end.ipv4, port), "udp"), worker.connect(Address(end.ipv6, port))]


def serve_both(worker: Worker, end: End) -> None:
    worker.serve_echo(end.ipv4)
    worker.serve_echo(end.ipv6)


def end_worker(worker: Worker) -> None:
    os.kill(worker.pid, signal.SIGKILL)
    linux.reap(worker.pid)


def nft(netns: Netns, **chains: str) -> None:
    """A table with a chain for each hook, such as `nat_output="udp dport 53 redirect"`."""
    text = ""
    for name, rules in chains.items():
        kind, hook = name.split("_")
        priority = {"prerouting": -100, "output": -100}.get(hook, 100) if kind == "nat" else 0
        text += f"chain {name} {{\ntype {kind} hook {hook} priority {priority}\n{rules}\n}}\n"
    netns.output("nft", "-f", "-", text=f"table inet own {{\n{text}}}\n")


def set_sysctl(netns: Netns, name: str, value: object) -> None:
    with netns.entered(), open(f"/proc/sys/net/{name}", "w") as file:
        file.write(str(value))


def make_router(*wires: Wire) -> None:
    """The near namespace forwards between the far ones."""
    for name in ("ipv4/ip_forward", "ipv6/conf/all/forwarding"):
        set_sysctl(wires[0].near.netns, name, 1)
    for wire in wires:
        wire.far.netns.ip(f"route add 10.77.0.0/16 via {wire.near.ipv4}",
                          f"route add fd77::/16 via {wire.near.ipv6}")


def assert_only_own_changes(box: TestBox, *words: str) -> None:
    """For a test that has changed the host during a run: Squall ends, no fact names it or has one
    of the words, and the host as it is then counts as restored."""
    def traces() -> list[str]:
        return [change for change in box.changes() if change.startswith("+")
                and any(word in change for word in ("squall", *words))]

    eventually("Squall to end", lambda: not box.squalls())
    assert not traces()
    box.before = box.facts()


def echo_datagram(address: Address, data: bytes) -> bytes:
    with Connection(address, "udp").sock as sock:
        sock.send(data)
        return sock.recv(1 << 16)


def assert_carries(worker: Worker, end: End) -> None:
    """A stream and fragmented datagrams reach the echo server at that end, and come back whole."""
    data = random.Random(3).randbytes(40000)
    for host in (end.ipv4, end.ipv6):
        assert worker.call(echo_datagram, Address(host, 7000), data) == data
    assert worker.connect(Address(end.ipv4, 7000)).echo(data) == data
