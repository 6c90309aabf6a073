"""Both ends of an HTTP/1 connection in one test's hands, so that it scripts and sees every byte."""

import contextlib
import select
import socket
import time
from typing import Any, Iterator

from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled, span

PORT = 8080
PATIENCE = 5


def request(path: str, *headers: str, method: str = "GET", body: bytes = b"",
            host: str = "shop.test") -> bytes:
    length = [f"Content-Length: {len(body)}"] if body else []
    lines = [f"{method} {path} HTTP/1.1", f"Host: {host}", *headers, *length, "", ""]
    return "\r\n".join(lines).encode() + body


def response(body: bytes = b"fine", *headers: str) -> bytes:
    lines = ["HTTP/1.1 200 OK", *headers, f"Content-Length: {len(body)}", "", ""]
    return "\r\n".join(lines).encode() + body


UNAVAILABLE = (b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n"
               b"Connection: keep-alive\r\n\r\n")


def step(kind: str, path: str, seconds: float = 60, **keys: object) -> dict[str, Any]:
    """A fault on the calls of a Stage's clients."""
    return {"fault": kind, "target": {"netns": "clients"}, "peer": f":{PORT}", "path": path,
            "for": span(seconds)} | keys


class Side:
    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        sock.settimeout(scaled(PATIENCE))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes) -> None:
        self.sock.sendall(data)

    def trickle(self, data: bytes) -> None:
        for byte in data:
            self.send(bytes([byte]))
            time.sleep(0.0005)

    def read(self, count: int = 1 << 30) -> bytes:
        """So many bytes, or all up to the end."""
        data = bytearray()
        while len(data) < count and (part := self.sock.recv(min(count - len(data), 1 << 16))):
            data += part
        return bytes(data)

    def expect(self, data: bytes) -> None:
        got = self.read(len(data))
        assert got == data, f"got {got[:300]!r}, not {data[:300]!r}"

    def is_silent(self, seconds: float = 0.05) -> bool:
        return not select.select([self.sock], [], [], scaled(seconds))[0]

    def shut(self) -> None:
        self.sock.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.sock.close()


def carry(source: Side, sink: Side, data: bytes) -> float:
    """The bytes must arrive as they were sent. Returns how long they took."""
    start = time.monotonic()
    source.send(data)
    sink.expect(data)
    return time.monotonic() - start


def exchange(client: Side, server: Side, asked: bytes, answer: bytes = response()) -> float:
    return carry(client, server, asked) + carry(server, client, answer)


class Stage:
    """A listener on the host, and clients in the namespace `clients`."""

    def __init__(self, box: Sandbox) -> None:
        self.wire = box.neighbour("clients")
        self.address = (self.wire.near.ipv4, PORT)
        self.listener = socket.create_server(self.address)
        self.listener.settimeout(scaled(PATIENCE))

    def accept(self) -> Side:
        return Side(self.listener.accept()[0])

    def is_uncalled(self) -> bool:
        return not select.select([self.listener], [], [], scaled(0.05))[0]

    @contextlib.contextmanager
    def call(self) -> Iterator[tuple[Side, Side]]:
        """The client's and the server's side of a new connection."""
        with self.wire.far.netns.entered():
            client = Side(socket.create_connection(self.address, scaled(PATIENCE)))
        with contextlib.closing(client), contextlib.closing(self.accept()) as server:
            yield client, server
