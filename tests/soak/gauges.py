"""A process that keeps using the network and its files, and notes what goes wrong.

A busy machine only makes things slow, so SLOW is the one symptom that needs no fault. The delay of
a datagram is taken from the kernel's time stamps, which do not wait for the reader.
"""

import contextlib
import errno
import os
import socket
import struct
import time
from pathlib import Path
from typing import Callable, NamedTuple

from tests.harness.traffic import Address, in_background, open_socket

ECHO_PORT, WEB_PORT, DNS_PORT = 7000, 80, 53
GAUGES = ("datagrams", "http", "dns", "file")
SLOW = "slow"
SLOW_CALL, LATE_DATAGRAM, INTERVAL = 0.15, 0.015, 0.06

SO_TIMESTAMPNS = 35
DATAGRAM = struct.Struct("!Qdd176x")  # its number, and when the server got it and sent it back
QUERY = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + b"\4shop\4test\0\0\1\0\1"


class Reading(NamedTuple):
    gauge: str
    began: float
    symptom: str  # empty if all was well


def stamping_socket(address: Address) -> socket.socket:
    sock = open_socket(address, "udp")
    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    return sock


def receive_stamped(sock: socket.socket) -> tuple[bytes, float, Address]:
    data, extras, _, sender = sock.recvmsg(DATAGRAM.size, 64)
    seconds, nanoseconds = struct.unpack("qq", extras[0][2])
    return data, seconds + nanoseconds / 1e9, sender


def serve_datagrams(host: str) -> None:
    """Echoes those of a Patient, and gives each DNS query an empty answer."""
    def echo(sock: socket.socket) -> None:
        while True:
            data, arrived, sender = receive_stamped(sock)
            sock.sendto(DATAGRAM.pack(DATAGRAM.unpack(data)[0], arrived, time.time()), sender)

    def resolve(sock: socket.socket) -> None:
        while True:
            query, sender = sock.recvfrom(512)
            sock.sendto(query[:2] + b"\x81\x80" + query[4:], sender)

    for port, serve in ((ECHO_PORT, echo), (DNS_PORT, resolve)):
        sock = stamping_socket(Address(host, port))
        sock.bind((host, port))
        in_background(serve, sock)


class Patient:
    """Lives in a worker. A call that takes longer than `patience` is given up."""

    def __init__(self, server: str, file: Path, patience: float) -> None:
        self.server, self.file, self.patience = server, file, patience
        self.readings: list[Reading] = []
        self.sent: list[tuple[float, float]] = []  # before, and after on the stamps' clock
        self.sock = stamping_socket(Address(server, ECHO_PORT))
        self.sock.connect((server, ECHO_PORT))
        self.sock.setblocking(False)
        self.expected = self.late = 0
        in_background(self.stream)
        for gauge, call in (("http", self.fetch), ("dns", self.resolve), ("file", self.write)):
            in_background(self.repeat, gauge, call)

    def since(self, moment: float) -> list[Reading]:
        return [reading for reading in self.readings[-5000:] if reading.began >= moment]

    def repeat(self, gauge: str, call: Callable[[], str]) -> None:
        while True:
            began = time.monotonic()
            try:
                symptom = call() or (SLOW if time.monotonic() - began > SLOW_CALL else "")
            except OSError as error:
                symptom = errno.errorcode[error.errno] if error.errno else SLOW
            self.readings.append(Reading(gauge, began, symptom))
            time.sleep(2 * INTERVAL)

    def fetch(self) -> str:
        with open_socket(Address(self.server, WEB_PORT), "tcp") as sock:
            sock.settimeout(self.patience)
            sock.connect((self.server, WEB_PORT))
            steered = sock.getsockname()[0].startswith("127.")
            sock.sendall(b"GET / HTTP/1.1\r\nHost: shop.test\r\n\r\n")
            status = sock.recv(4096)[9:12].decode()
        return f"status {status}" if status != "200" else "steered" if steered else ""

    def resolve(self) -> str:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(self.patience)
            sock.sendto(QUERY, (self.server, DNS_PORT))
            code = sock.recv(512)[3] & 15
        return f"code {code}" if code else ""

    def write(self) -> str:
        with open(self.file, "wb", buffering=0) as file:
            os.write(file.fileno(), b"order")
        return ""

    def stream(self) -> None:
        while True:
            began = time.monotonic()
            with contextlib.suppress(OSError):
                self.sock.send(DATAGRAM.pack(len(self.sent), 0, 0))
            self.sent.append((began, time.time()))
            time.sleep(INTERVAL)
            with contextlib.suppress(OSError):
                while True:
                    self.note_answer(*receive_stamped(self.sock)[:2])

    def note_answer(self, data: bytes, returned: float) -> None:
        number, arrived, left = DATAGRAM.unpack(data)
        for missing in range(self.expected, number):
            self.readings.append(Reading("datagrams", self.sent[missing][0], "missing"))
        began, sent = self.sent[number]
        # The server may lose the processor between its stamp and its answer, but not each time.
        self.late = self.late + 1 if max(arrived - sent, returned - left) > LATE_DATAGRAM else 0
        symptom = "out of turn" if number < self.expected else "late" if self.late >= 4 else ""
        self.readings.append(Reading("datagrams", began, symptom))
        self.expected = max(self.expected, number + 1)
