"""What the tests of the network kinds share: sockets on every path, and runs of many faults."""

import contextlib
import json
import os
import signal
import socket
import statistics
import time
from typing import Any, Callable, Generator, Iterable, Sequence

from tests.e2e.scenes import PATHS, SHOP
from tests.harness import linux
from tests.harness.datagrams import Lane, datagram_socket, gather, send
from tests.harness.network import Wire
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually, scaled, span
from tests.harness.traffic import Address, open_socket
from tests.harness.transfers import Transfer
from tests.harness.worker import Worker

Step = dict[str, Any]

WAYS = ["out", "in"]

# One run holds a fault for each direction, and the peer's port tells their traffic apart.
DIRECTIONS = {"out": 7001, "in": 7002, "both": 7003}

PIDFD_GETFD = 438
TCP_CONGESTION = 13


def step(kind: str, port: int | None = None, seconds: float = 60, **keys: object) -> Step:
    """Strikes `shop`, and with `port` only its traffic with that port of any peer."""
    peer = {"peer": f":{port}"} if port else {}
    return {"fault": kind, "target": SHOP, "for": span(seconds)} | peer | keys


def in_each_direction(kind: str, **keys: object) -> list[Step]:
    return [step(kind, port, 60, direction=name, **keys) for name, port in DIRECTIONS.items()]


def borrow(worker: Worker, maker: Callable[..., object], *arguments: object) -> socket.socket:
    """A socket that the worker makes and keeps, so that the test can drive both ends itself."""
    pidfd = os.pidfd_open(worker.pid)
    fd = linux.LIBC.syscall(PIDFD_GETFD, pidfd, worker.keep(maker, *arguments).fileno(), 0)
    os.close(pidfd)
    return socket.socket(fileno=fd)


def accept(listener: int) -> socket.socket:
    with socket.socket(fileno=os.dup(listener)) as sock:
        return sock.accept()[0]


def listen(address: Address) -> socket.socket:
    sock = open_socket(address, "tcp")
    sock.bind(address)
    sock.listen(128)
    return sock


class Ground:
    """The target `shop` and a bystander, with peers over a veth and over loopback."""

    def __init__(self, box: Sandbox, mtu: int = 1500) -> None:
        self.box = box
        self.shop, self.bystander = box.worker("shop"), box.worker("other")
        self.paths: dict[str, tuple[str, str, Worker]] = {}  # the near host, the far host, the peer
        self.listeners: dict[Address, int] = {}
        self.wire = self.add_wire("veth", "far", mtu)
        local = box.worker("backend")
        self.paths |= {"lo4": ("127.0.0.1", "127.0.0.1", local), "lo6": ("::1", "::1", local)}

    def add_wire(self, path: str, name: str, mtu: int = 1500) -> Wire:
        wire = self.box.neighbour(name)
        peer = self.box.worker("backend", wire.far.netns)
        for end in (wire.near, wire.far) if mtu != 1500 else ():
            end.netns.ip(f"link set {end.device} mtu {mtu}")
        self.paths[f"{path}4"] = (wire.near.ipv4, wire.far.ipv4, peer)
        self.paths[f"{path}6"] = (wire.near.ipv6, wire.far.ipv6, peer)
        # Neighbour discovery holds packets and may drop them, so it is done beforehand.
        lanes = [self.lane(f"{path}{version}", 9, way) for version in (4, 6) for way in WAYS]
        send(lanes, 1)
        gather(lanes)
        return wire

    def keep_clsact(self) -> None:
        """Without tcx, a device drops packets for a moment as it gains or loses this qdisc."""
        self.box.host.tc("qdisc add dev lo clsact", f"qdisc add dev {self.wire.near.device} clsact")

    def lane(self, path: str, port: int, way: str = "out", size: int = 64, own_port: int = 0,
             owner: Worker | None = None) -> Lane:
        near, far, peer = self.paths[path]
        ours = borrow(owner or self.shop, datagram_socket, Address(near, own_port))
        theirs = borrow(peer, datagram_socket, Address(far, port))
        ours.connect(theirs.getsockname())
        theirs.connect(ours.getsockname())
        ends = (ours, theirs) if way == "out" else (theirs, ours)
        return Lane(f"{path} :{port} {way}", *ends, size=size)

    def each_direction(self, make: Callable[[str, int, str], Any]) -> tuple[list[Any], list[Any]]:
        """On every path, the traffic that `in_each_direction` strikes, and that which it spares."""
        struck: list[Any] = []
        spared: list[Any] = []
        for path in PATHS:
            for direction, port in DIRECTIONS.items():
                for way in WAYS:
                    (struck if direction in (way, "both") else spared).append(make(path, port, way))
        return struck, spared

    def spray(self, port: int, flows: int) -> Lane:
        """Each datagram goes to the next of many addresses, from 10.99.0.0 up."""
        self.wire.far.netns.ip("route replace local 10.99.0.0/16 dev lo")
        self.box.host.ip(f"route replace 10.99.0.0/16 via {self.wire.far.ipv4}")
        ours = borrow(self.shop, datagram_socket, Address("0.0.0.0", 0))
        theirs = borrow(self.paths["veth4"][2], datagram_socket, Address("0.0.0.0", port))
        hosts = [f"10.99.{number // 256}.{number % 256}" for number in range(flows)]
        return Lane(f"spray :{port}", ours, theirs, [Address(host, port) for host in hosts])

    def server(self, path: str, port: int) -> Address:
        _, far, peer = self.paths[path]
        address = Address(far, port)
        if address not in self.listeners:
            self.listeners[address] = peer.keep(listen, address).fileno()
        return address

    def transfer(self, path: str, port: int, way: str = "out", size: int = 1 << 30,
                 owner: Worker | None = None) -> Transfer:
        address = self.server(path, port)
        ours = borrow(owner or self.shop, open_socket, address, "tcp")
        ours.connect(address)
        theirs = borrow(self.paths[path][2], accept, self.listeners[address])
        for end in (ours, theirs):
            # The machine's default may be one that ignores loss, or pauses to measure.
            end.setsockopt(socket.IPPROTO_TCP, TCP_CONGESTION, b"reno")
        ends = (ours, theirs) if way == "out" else (theirs, ours)
        return Transfer(f"{path} :{port} {way}", *ends, size)


def watch_agent(box: Sandbox) -> Generator[list[Any], None, None]:
    """The runs as `squall status` has them, again and again, and soon enough to tell the time by.
    It stays connected, since an agent exits as its last client leaves."""
    while True:
        with contextlib.suppress(OSError, ValueError), socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(box.state / "agent.sock"))
            with sock.makefile("r") as replies:
                sock.sendall(b'{"type": "hello", "id": 1, "protocol": 1, "version": "test"}\n')
                replies.readline()
                while True:
                    sock.sendall(b'{"type": "status", "id": 2}\n')
                    yield json.loads(replies.readline())["runs"]
        yield []


class Run:
    """Faults in parallel. It is made once each has been seen active."""

    def __init__(self, box: Sandbox, *steps: Step, **keys: object) -> None:
        self.box, self.steps = box, steps
        self.ends: dict[int, float] = {}  # when each fault's time is up, by its number
        self.command = box.run({"parallel": steps}, **keys)
        with contextlib.closing(watch_agent(box)) as watch:
            eventually("every fault to be active", lambda: self.note(next(watch)), 30)
            # The test may have been kept off the processor between an answer and its timing.
            for _ in range(2):
                self.read_clocks(next(watch))

    def note(self, runs: list[Any]) -> bool:
        assert self.command.running, "the run ended too soon"
        self.read_clocks(runs)
        return len(self.ends) == len(self.steps)

    def read_clocks(self, runs: list[Any]) -> None:
        """A reading can only be late, so the earliest is the best."""
        now = time.time()
        for run in runs:
            for fault in run["faults"] if run["pid"] == self.command.pid else []:
                end = now + fault["remaining_ms"] / 1000
                self.ends[fault["fault"]] = min(end, self.ends.get(fault["fault"], end))

    def progress(self, index: int, moment: float) -> float:
        """How far a step was through its `for`, from 0 to 1."""
        length = int(self.steps[index]["for"].removesuffix("ms")) / 1000
        return 1 - (self.ends[sorted(self.ends)[index]] - moment) / length

    def finish(self, verdict: str = "passed") -> list[Step]:
        """Waits for the end, and returns the faults' results."""
        return [step for step in self.command.verdict(verdict)["steps"] if step["fault"]]

    def stop(self) -> list[Step]:
        self.box.note_bpf_objects()
        self.command.process.send_signal(signal.SIGINT)
        return self.finish("aborted")


def assert_whole(lanes: Sequence[Lane]) -> None:
    """Each datagram has arrived, once and in order."""
    gather(lanes)
    for lane in lanes:
        numbers = lane.numbers()
        astray = [(place, number) for place, number in enumerate(numbers) if place != number]
        assert len(numbers) == len(lane.sent) > 0, f"{lane} lacks {lane.missing()[:20]}"
        assert not astray, f"{lane} is out of order: {astray[:10]}"


def assert_delay(lanes: Sequence[Lane], delay: float, slack: float = 0.015) -> None:
    """In real seconds. A busy machine only adds time, so the quicker ones show the fault's own."""
    assert_whole(lanes)
    for lane in lanes:
        delays = sorted(lane.delays())
        low = delays[len(delays) // 4]
        assert delay - 0.001 < delays[0] and low < delay + slack, f"{lane}: {delays[0]}, {low}"


def assert_share(hits: int, trials: int, share: float, what: object = "") -> None:
    """Chance alone fails this less than once in ten million times."""
    margin = 5.5 * (trials * share * (1 - share)) ** 0.5
    assert abs(hits - trials * share) <= margin, f"{what}: {hits} of {trials}, not {share:.0%}"


def overtaken(numbers: Iterable[int]) -> int:
    count, highest = 0, -1
    for number in numbers:
        count += number < highest
        highest = max(highest, number)
    return count


def run_lengths(numbers: Sequence[int]) -> list[int]:
    """Of the stretches of consecutive numbers in a sorted list."""
    lengths: list[int] = []
    for place, number in enumerate(numbers):
        if place and numbers[place - 1] == number - 1:
            lengths[-1] += 1
        else:
            lengths.append(1)
    return lengths


def speed(progress: Sequence[tuple[float, int]]) -> float:
    """Bytes a second, from times and running totals: the median over spans of an eighth of them,
    so that neither a full bucket at the start nor a few stalls decide it."""
    reach = max(len(progress) // 8, 2)
    return statistics.median((late[1] - early[1]) / (late[0] - early[0])
                             for early, late in zip(progress, progress[reach:]))


def counter(worker: Worker, group: str, name: str) -> int:
    """One of the protocol counters of the worker's namespace, such as Udp and InCsumErrors."""
    found: dict[tuple[str, str], str] = {}
    for file in ("snmp", "netstat"):
        with open(f"/proc/{worker.pid}/net/{file}") as text:
            rows = [line.split() for line in text]
        for names, values in zip(rows[::2], rows[1::2]):
            found |= {(names[0], key): value for key, value in zip(names, values)}
    return int(found[f"{group}:", name])


def measure(lanes: Sequence[Lane], count: int = 8) -> Sequence[Lane]:
    """Starts afresh, and sends a few that are far enough apart for one stall not to hit all."""
    for lane in lanes:
        lane.clear()
    send(lanes, count, scaled(0.01))
    return lanes
