"""A process that keeps using the network and its files, and notes what goes wrong.

A busy machine makes any call slow, so a delay is told by other signs where there are any. That of a
datagram or a query is taken from the kernel's time stamps, which do not wait for the reader. A call
over TCP can only be held if it is steered. SLOW and UNANSWERED are the symptoms that need no fault.
"""

import contextlib
import errno
import os
import socket
import ssl
import struct
import time
from pathlib import Path
from typing import Callable, NamedTuple

from tests.harness import frames
from tests.harness.datagrams import SO_TIMESTAMPNS, TIMESPEC
from tests.harness.traffic import Address, in_background, open_socket, serve_streams

ECHO_PORT, WEB_PORT, TLS_PORT, GRPC_PORT, DNS_PORT = 7000, 80, 443, 9000, 53
CALLS = ("http", "tls", "grpc", "dns", "file")
GAUGES = ("datagrams", *CALLS)
NAME = "shop.test"
SLOW, UNANSWERED = "slow", "unanswered"
SLOW_CALL, LATE_DATAGRAM, INTERVAL = 0.15, 0.015, 0.06

DATAGRAM = struct.Struct("!Qdd176x")  # its number, and when the server got it and sent it back
STAMP = struct.Struct("!d")  # after an answer: when its query arrived
QUERY = struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + b"\4shop\4test\0\0\1\0\1"
GRPC_CALL = frames.request(1, "/shop.Cart/Get", frames.END, **{"content-type": "application/grpc"})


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
    seconds, nanoseconds = TIMESPEC.unpack(extras[0][2])
    return data, seconds + nanoseconds / 1e9, sender


def serve_datagrams(host: str) -> None:
    """Echoes those of a Patient, and gives each DNS query an empty answer."""
    def echo(sock: socket.socket) -> None:
        while True:
            data, arrived, sender = receive_stamped(sock)
            sock.sendto(DATAGRAM.pack(DATAGRAM.unpack(data)[0], arrived, time.time()), sender)

    def resolve(sock: socket.socket) -> None:
        while True:
            query, arrived, sender = receive_stamped(sock)
            sock.sendto(query[:2] + b"\x81\x80" + query[4:] + STAMP.pack(arrived), sender)

    for port, serve in ((ECHO_PORT, echo), (DNS_PORT, resolve)):
        sock = stamping_socket(Address(host, port))
        sock.bind((host, port))
        in_background(serve, sock)


def serve_calls(host: str, certificate: Path) -> None:
    """HTTPS and gRPC, with one call on each connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)

    def https(sock: socket.socket) -> None:
        with contextlib.suppress(OSError), context.wrap_socket(sock, server_side=True) as secure:
            secure.recv(4096)
            secure.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")

    def grpc(sock: socket.socket) -> None:
        # A Peer asserts that it is greeted, which a fault may prevent.
        with sock, contextlib.suppress(OSError, AssertionError):
            client = frames.Peer(sock, timeout=60)
            while frame := client.receive():
                if frame.kind == frames.HEADERS:
                    client.send(frames.response(frame.stream, 0),
                                frames.Frame(frames.DATA, frames.END, frame.stream, bytes(5)))

    for port, serve in ((TLS_PORT, https), (GRPC_PORT, grpc)):
        serve_streams(Address(host, port), serve)


def steering(sock: socket.socket) -> str:
    return "steered" if sock.getsockname()[0].startswith("127.") else ""


class Patient:
    """Lives in a worker. A call that takes longer than `patience` is given up."""

    def __init__(self, server: str, file: Path, authority: Path, patience: float) -> None:
        self.server, self.file, self.patience = server, file, patience
        self.context = ssl.create_default_context(cafile=authority)
        self.readings: list[Reading] = []
        self.sent: list[tuple[float, float]] = []  # before, and after on the stamps' clock
        self.sock = stamping_socket(Address(server, ECHO_PORT))
        self.sock.connect((server, ECHO_PORT))
        self.sock.setblocking(False)
        self.expected = self.late = 0
        in_background(self.stream)
        calls = self.fetch, lambda: self.fetch(secure=True), self.invoke, self.resolve, self.write
        for gauge, call in zip(CALLS, calls, strict=True):
            in_background(self.repeat, gauge, call)

    def since(self, moment: float) -> list[Reading]:
        return [reading for reading in self.readings[-5000:] if reading.began >= moment]

    def repeat(self, gauge: str, call: Callable[[], str]) -> None:
        while True:
            began = time.monotonic()
            try:
                symptom = call()
            except ssl.SSLError as error:
                symptom = type(error).__name__
            except OSError as error:
                symptom = errno.errorcode[error.errno] if error.errno else UNANSWERED
            self.readings.append(Reading(gauge, began, symptom))
            time.sleep(2 * INTERVAL)

    def fetch(self, secure: bool = False) -> str:
        address = Address(self.server, TLS_PORT if secure else WEB_PORT)
        sock = open_socket(address, "tcp")
        with self.context.wrap_socket(sock, server_hostname=NAME) if secure else sock as sock:
            sock.settimeout(self.patience)
            sock.connect(address)
            steered = steering(sock)
            sock.sendall(b"GET / HTTP/1.1\r\nHost: shop.test\r\n\r\n")
            status = sock.recv(4096)[9:12].decode()
        return f"status {status}" if status != "200" else steered

    def invoke(self) -> str:
        with contextlib.closing(frames.Peer(Address(self.server, GRPC_PORT),
                                            timeout=self.patience)) as server:
            server.send(GRPC_CALL)
            while (frame := server.receive()) and not frame.flags & frames.END:
                pass
            return steering(server.sock) if frame and frame.kind == frames.DATA else "no message"

    def resolve(self) -> str:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(self.patience)
            sock.sendto(QUERY, (self.server, DNS_PORT))
            sent = time.time()
            answer = sock.recv(512)
        if code := answer[3] & 15:
            return f"code {code}"
        return "held" if STAMP.unpack(answer[-STAMP.size:])[0] - sent > SLOW_CALL else ""

    def write(self) -> str:
        with open(self.file, "wb", buffering=0) as file:
            began = time.monotonic()
            os.write(file.fileno(), b"order")
            return SLOW if time.monotonic() - began > SLOW_CALL else ""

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
