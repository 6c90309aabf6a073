"""Servers and measuring clients. They run inside a Worker, whose sockets they then are."""

import contextlib
import errno
import http.server
import select
import socket
import struct
import threading
import time
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from tests.harness.timing import scaled

NUMBER = struct.Struct("!Q")
SO_RCVBUFFORCE = 33
STREAM_LIMIT = 120


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def open_socket(address: Address, protocol: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    if protocol == "tcp":
        sock = socket.socket(family, socket.SOCK_STREAM)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    else:
        sock = socket.socket(family, socket.SOCK_DGRAM)
        # A reader that is kept off the processor must not look like loss.
        sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    return sock


def in_background(function: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def serve_streams(address: Address, serve: Callable[[socket.socket], None]) -> None:
    """Listens, and gives each connection a thread."""
    def accept() -> None:
        while True:
            in_background(serve, listener.accept()[0])

    listener = open_socket(address, "tcp")
    listener.bind(address)
    listener.listen(1024)
    in_background(accept)


class EchoServer:
    """Echoes TCP and UDP."""

    def __init__(self, address: Address) -> None:
        self.datagrams = 0
        self.tcp, self.udp = open_socket(address, "tcp"), open_socket(address, "udp")
        self.tcp.bind(address)
        self.tcp.listen(128)
        self.udp.bind(address)
        in_background(self.accept)
        in_background(self.echo_datagrams)

    def accept(self) -> None:
        while True:
            in_background(self.echo_stream, self.tcp.accept()[0])

    def echo_stream(self, sock: socket.socket) -> None:
        with sock, contextlib.suppress(OSError):
            while data := sock.recv(65536):
                sock.sendall(data)

    def echo_datagrams(self) -> None:
        while True:
            data, sender = self.udp.recvfrom(65536)
            self.datagrams += 1
            with contextlib.suppress(OSError):
                self.udp.sendto(data, sender)


class Connection:
    """To an echo server."""

    def __init__(self, address: Address, protocol: str = "tcp", port: int = 0,
                 timeout: float = 5) -> None:
        self.sock = open_socket(address, protocol)
        if port:
            self.sock.bind(("", port))
        self.sock.settimeout(scaled(timeout))
        self.sock.connect(address)
        self.number = 0

    def round_trip(self, timeout: float = 5) -> float | None:
        """In seconds, or None for no answer. Late answers to earlier calls are passed over."""
        self.number += 1
        message = NUMBER.pack(self.number)
        self.sock.settimeout(scaled(timeout))
        start = time.monotonic()
        try:
            self.sock.send(message)
            while (answer := self.sock.recv(NUMBER.size)) != message:
                if not answer:
                    raise ConnectionResetError("the server closed the connection")
                self.sock.settimeout(max(1e-6, start + scaled(timeout) - time.monotonic()))
        except TimeoutError:
            return None
        # A reader that was kept off the processor finds a late answer waiting.
        elapsed = time.monotonic() - start
        return elapsed if elapsed < scaled(timeout) else None

    def echo(self, data: bytes, timeout: float = 30) -> bytes:
        self.sock.settimeout(scaled(timeout))
        in_background(self.sock.sendall, data)
        with self.sock.makefile("rb") as reader:
            return reader.read(len(data))


def dial(address: Address, timeout: float = 2) -> str:
    """How a new TCP connection fares: "connected", "silence" or the name of an errno."""
    try:
        Connection(address, timeout=timeout).sock.close()
    except OSError as error:
        return errno.errorcode[error.errno] if error.errno else "silence"
    return "connected"


def start_connecting(address: Address) -> socket.socket:
    """Over IPv4, without waiting for the handshake."""
    sock = socket.socket()
    sock.setblocking(False)
    sock.connect_ex(address)
    return sock


@dataclass
class Sample:
    sent: float  # on the monotonic clock, which all processes share
    round_trip: float | None = None
    arrival: int | None = None  # its place among the answers


class Stream:
    """Numbered datagrams to an echo server, at a steady pace whatever becomes of them."""

    def __init__(self, address: Address, interval: float = 0.005, count: int | None = None) -> None:
        self.sock = Connection(address, "udp").sock
        self.interval = scaled(interval)
        self.count = count or int(STREAM_LIMIT / interval)
        self.samples: list[Sample] = []
        self.answers = 0
        self.thread = in_background(self.send)

    def send(self) -> None:
        # As the sandbox is destroyed, the server may go first.
        with contextlib.suppress(ConnectionRefusedError):
            while len(self.samples) < self.count:
                self.samples.append(Sample(time.monotonic()))
                self.sock.send(NUMBER.pack(len(self.samples) - 1))
                self.receive(self.samples[-1].sent + self.interval)

    def receive(self, until: float) -> None:
        while select.select([self.sock], [], [], max(0, until - time.monotonic()))[0]:
            sample = self.samples[NUMBER.unpack(self.sock.recv(NUMBER.size))[0]]
            sample.round_trip = time.monotonic() - sample.sent
            sample.arrival = self.answers
            self.answers += 1

    def finish(self, linger: float = 0.3) -> list[Sample]:
        """Waits for `count` to be sent, and then up to `linger` for the answers."""
        self.thread.join()
        deadline = time.monotonic() + scaled(linger)
        while self.answers < len(self.samples) and time.monotonic() < deadline:
            self.receive(time.monotonic() + 0.01)
        return self.samples

    def stop(self, linger: float = 0.3) -> list[Sample]:
        self.count = 0
        return self.finish(linger)


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    status: int
    answered: float


@dataclass
class WebServer:
    """Answers every request with `status` and `body`, which may be changed as it runs."""
    address: Address
    status: int = 200
    body: bytes = b"ready\n"
    delay: float = 0
    requests: list[Request] = field(default_factory=list)

    def __post_init__(self) -> None:
        site = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self) -> None:
                site.answer(self)

            do_POST = do_PUT = do_GET

        def serve(sock: socket.socket) -> None:
            with sock, contextlib.suppress(OSError):
                Handler(sock, self.address, None)  # type: ignore[arg-type]

        serve_streams(self.address, serve)

    def answer(self, handler: http.server.BaseHTTPRequestHandler) -> None:
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        if self.delay:
            time.sleep(self.delay)
        status = self.status
        self.requests.append(Request(handler.command, handler.path, dict(handler.headers), body,
                                     status, time.monotonic()))
        handler.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%b"
                            % (status, len(self.body), self.body))
