"""Bulk TCP transfers, many at once on one thread."""

import errno
import random
import select
import socket
import struct
import time
from typing import Callable, Sequence

from tests.harness.timing import scaled

PERIOD = 1 << 18
CONTENT = random.Random(0).randbytes(PERIOD) * 2

# Offsets in struct tcp_info.
SEGMENT_SIZE, RETRANSMITTED, DATA_SEGMENTS = 16, 100, 156


class Transfer:
    """Sends `size` bytes from one end of a connection to the other, and checks each."""

    def __init__(self, name: str, sender: socket.socket, receiver: socket.socket,
                 size: int = 1 << 30) -> None:
        self.name, self.sender, self.receiver, self.size = name, sender, receiver, size
        self.sent = self.received = 0
        self.progress: list[tuple[float, int]] = []  # when, and how much had been received
        self.errors: dict[socket.socket, str] = {}  # the first of each end

    def __repr__(self) -> str:
        return f"<{self.name}: {self.sent} sent, {self.received} received, {self.outcome()}>"

    def outcome(self) -> list[str | None]:
        return [self.errors.get(end) for end in (self.sender, self.receiver)]

    def write(self) -> None:
        start = self.sent % PERIOD
        data = memoryview(CONTENT)[start:start + min(PERIOD, self.size - self.sent)]
        self.sent += self.sender.send(data, socket.MSG_DONTWAIT)

    def read(self) -> None:
        data = self.receiver.recv(PERIOD, socket.MSG_DONTWAIT)
        assert data and CONTENT.startswith(data, self.received % PERIOD), f"{self}: damage"
        self.received += len(data)
        self.progress.append((time.monotonic(), self.received))

    def step(self, end: socket.socket) -> None:
        try:
            (self.write if end is self.sender else self.read)()
        except BlockingIOError:
            pass
        except ConnectionError as error:
            self.errors[end] = errno.errorcode[error.errno or 0]

    def figure(self, offset: int) -> int:
        info = self.sender.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
        return int(struct.unpack_from("I", info, offset)[0])


def pump(transfers: Sequence[Transfer], until: Callable[[], bool] = lambda: False,
         within: float = 20) -> None:
    """Moves data until that holds, or until every transfer is complete or has failed."""
    deadline = time.monotonic() + scaled(within)
    while not until():
        assert time.monotonic() < deadline, f"stalled: {transfers}"
        readers = {t.receiver: t for t in transfers
                   if t.received < t.size and t.receiver not in t.errors}
        writers = {t.sender: t for t in transfers if t.sent < t.size and t.sender not in t.errors}
        if not readers and not writers:
            return
        readable, writable, _ = select.select(readers, writers, [], 0.02)
        for end in readable + writable:
            (readers | writers)[end].step(end)


def pump_for(transfers: Sequence[Transfer], seconds: float) -> None:
    end = time.monotonic() + seconds
    pump(transfers, lambda: time.monotonic() > end)
