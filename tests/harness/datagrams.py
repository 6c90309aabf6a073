"""Measures what becomes of datagrams in one direction.

The kernel stamps each as it arrives, so a receiver may be read late, and a busy machine does not
show up as delay. These are times of the real-time clock.
"""

import contextlib
import select
import socket
import struct
import time
from typing import Iterator, NamedTuple, Sequence

from tests.harness.timing import scaled
from tests.harness.traffic import NUMBER, STREAM_LIMIT, Address, in_background, open_socket

SO_SNDBUFFORCE = 32
SO_TIMESTAMPNS = 35
SO_MEMINFO = 55
UDP_SEGMENT = 103
TIMESPEC = struct.Struct("qq")


def datagram_socket(address: Address) -> socket.socket:
    sock = open_socket(address, "udp")
    # With this, the kernel may choose a port that another lane has, and that one gets the traffic.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, address.port != 0)
    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    # A packet in a qdisc still counts against its sender.
    sock.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 64 << 20)
    sock.bind(address)
    return sock


def let_kernel_catch_up() -> None:
    """Waits for a datagram to pass through the processor's backlog, which drops what exceeds 1,000
    packets. A slow machine may otherwise send faster than it delivers."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sock:
        sock.bind(("127.0.0.1", 0))
        sock.sendto(b"", sock.getsockname())
        select.select([sock], [], [], scaled(1))


class Arrival(NamedTuple):
    number: int
    sent: float
    arrived: float

    @property
    def delay(self) -> float:
        return self.arrived - self.sent


class Lane:
    """Numbered datagrams, from a connected socket or else to each of `destinations` in turn."""

    def __init__(self, name: str, sender: socket.socket, receiver: socket.socket,
                 destinations: Sequence[Address] = (), size: int = 64) -> None:
        self.name, self.sender, self.receiver = name, sender, receiver
        self.destinations, self.size = destinations, size
        self.sent: list[float] = []
        self.arrivals: list[Arrival] = []

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self.sent)} sent, {len(self.arrivals)} arrived>"

    def reverse(self) -> "Lane":
        return Lane(f"{self.name}, reversed", self.receiver, self.sender, size=self.size)

    def payload(self, number: int) -> bytes:
        return NUMBER.pack(number).ljust(self.size, b"s")

    def send(self) -> None:
        number = len(self.sent)
        data = self.payload(number)
        self.sent.append(time.time())
        if self.destinations:
            self.sender.sendto(data, self.destinations[number % len(self.destinations)])
        else:
            self.sender.send(data)

    def send_as_one(self, count: int) -> None:
        """In one large packet, which segmentation offload cuts up as late as it can."""
        data = b"".join(self.payload(len(self.sent) + index) for index in range(count))
        self.sent += [time.time()] * count
        self.sender.sendmsg([data], [(socket.SOL_UDP, UDP_SEGMENT, struct.pack("H", self.size))])
        let_kernel_catch_up()

    def collect(self) -> list[Arrival]:
        """All that has arrived so far. Damage fails the test, whatever the fault."""
        with contextlib.suppress(BlockingIOError):
            while True:
                data, notes, _, _ = self.receiver.recvmsg(self.size + 1, 64, socket.MSG_DONTWAIT)
                number = NUMBER.unpack_from(data)[0]
                assert number < len(self.sent) and data == self.payload(number), f"{self}: damage"
                seconds, nanoseconds = TIMESPEC.unpack(notes[0][2])
                arrived = seconds + nanoseconds / 1e9
                self.arrivals.append(Arrival(number, self.sent[number], arrived))
        return self.arrivals

    def clear(self) -> None:
        self.collect()
        self.sent, self.arrivals = [], []

    def overruns(self) -> int:
        """The datagrams that reached the receiver and found its buffer full."""
        figures = self.receiver.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, 36)
        return int(struct.unpack("9I", figures)[8])

    def numbers(self) -> list[int]:
        return [arrival.number for arrival in self.arrivals]

    def delays(self) -> list[float]:
        return [arrival.delay for arrival in self.arrivals]

    def missing(self) -> list[int]:
        return sorted(set(range(len(self.sent))) - set(self.numbers()))


def send(lanes: Sequence[Lane], count: int, interval: float = 0) -> None:
    for turn in range(1, count + 1):
        for lane in lanes:
            lane.send()
        if turn % max(2, 64 // len(lanes)) == 0:
            let_kernel_catch_up()
        if interval:
            time.sleep(interval)


def gather(lanes: Sequence[Lane], within: float = 5) -> None:
    """Collects until as many have arrived as were sent, or the time is over."""
    deadline = time.monotonic() + scaled(within)
    while True:
        late = time.monotonic() > deadline
        if all([len(lane.collect()) >= len(lane.sent) for lane in lanes]) or late:
            return
        time.sleep(scaled(0.005))


@contextlib.contextmanager
def streaming(lanes: Sequence[Lane], interval: float) -> Iterator[None]:
    """Sends on each lane in the background, every scaled `interval`."""
    deadline = time.monotonic() + scaled(STREAM_LIMIT)

    def keep_sending() -> None:
        while time.monotonic() < deadline:
            send(lanes, 1, scaled(interval))

    thread = in_background(keep_sending)
    try:
        yield
    finally:
        deadline = 0
        thread.join()
