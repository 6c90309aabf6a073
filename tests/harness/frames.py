"""Both ends of an HTTP/2 connection, driven frame by frame."""

import socket
import struct
from typing import Any, NamedTuple

from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled
from tests.harness.traffic import Address

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW, CONTINUATION = 0, 1, 3, 4, 6, 7, 8, 9
END, ACK, END_HEADERS = 1, 1, 4
INTERNAL_ERROR, REFUSED, CANCEL = 2, 7, 8
LARGEST_FRAME = 16384
OK = b"\x88"  # a status of 200, from HPACK's static table


class Frame(NamedTuple):
    kind: int
    flags: int
    stream: int
    payload: bytes = b""

    def __bytes__(self) -> bytes:
        return (len(self.payload).to_bytes(3, "big")
                + struct.pack(">BBI", self.kind, self.flags, self.stream) + self.payload)


def reset(stream: int, error: int) -> Frame:
    return Frame(RESET, 0, stream, struct.pack(">I", error))


def goaway(last: int, error: int = 0) -> Frame:
    return Frame(GOAWAY, 0, 0, struct.pack(">II", last, error))


def literal(text: str) -> bytes:
    if len(text) < 127:
        return bytes([len(text)]) + text.encode()
    digits, rest = [127], len(text) - 127
    while rest >= 128:
        digits.append(rest % 128 + 128)
        rest //= 128
    return bytes([*digits, rest]) + text.encode()


def request(stream: int, path: str, flags: int = END, **more: str) -> bytes:
    fields = {":method": "POST", ":scheme": "http", ":authority": "site", ":path": path} | more
    block = b"".join(b"\0" + literal(name) + literal(value) for name, value in fields.items())
    return b"".join(
        bytes(Frame(CONTINUATION if at else HEADERS,
                    (0 if at else flags) | (END_HEADERS if at + LARGEST_FRAME >= len(block) else 0),
                    stream, block[at:at + LARGEST_FRAME]))
        for at in range(0, len(block), LARGEST_FRAME))


def response(stream: int, flags: int = END) -> Frame:
    return Frame(HEADERS, flags | END_HEADERS, stream, OK)


class Peer:
    def __init__(self, end: socket.socket | Address, settings: bytes = b"",
                 timeout: float = 5) -> None:
        """The client if it is given an address, and otherwise the server."""
        self.sock = socket.create_connection(end, scaled(timeout)) if isinstance(end, Address) \
            else end
        self.sock.settimeout(scaled(timeout))
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.sock.makefile("rb")
        if isinstance(end, Address):
            self.send(PREFACE)
        else:
            assert self.reader.read(len(PREFACE)) == PREFACE
        self.send(Frame(SETTINGS, 0, 0, settings))

    def send(self, *parts: Frame | bytes) -> None:
        self.sock.sendall(b"".join(map(bytes, parts)))

    def receive(self, *kinds: int) -> Frame | None:
        """The next frame that belongs to a stream or is of `kinds`; None at the end."""
        try:
            while head := self.reader.read(9):
                kind, flags, stream = struct.unpack(">BBI", head[3:])
                frame = Frame(kind, flags, stream, self.reader.read(int.from_bytes(head[:3])))
                if kind in (DATA, HEADERS, RESET, *kinds):
                    return frame
        except ConnectionResetError:
            pass
        return None

    def rest(self) -> list[Frame]:
        return list(iter(lambda: self.receive(GOAWAY), None))

    def settle(self) -> None:
        """Returns once the other end has read all that was sent, and has said nothing to it."""
        self.send(Frame(PING, 0, 0, bytes(8)))
        assert self.receive(PING) == Frame(PING, ACK, 0, bytes(8))

    def close(self) -> None:
        self.reader.close()
        self.sock.close()


class Stage:
    """A client in the cgroup `shop`, and a server in the next namespace."""

    def __init__(self, box: Sandbox) -> None:
        far = box.neighbour().far
        self.address = Address(far.ipv4, 8080)
        self.worker = box.worker("shop")
        with far.netns.entered():
            self.listener = socket.create_server(self.address)
        self.listener.settimeout(scaled(5))

    def connect(self, settings: bytes = b"") -> tuple[Any, Peer]:
        return self.worker.keep(Peer, self.address), Peer(self.listener.accept()[0], settings)
