"""A web server that tells whom it sees, and clients that tell what became of their requests."""

import collections
import contextlib
import http.client
import socket
import time
from typing import Any, NamedTuple

from tests.harness.commands import Command
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually, pause, scaled
from tests.harness.traffic import Address, in_background, open_socket
from tests.harness.worker import Remote, Worker

SIDES = ["out", "in"]


def open_on_device(address: Address, device: str) -> socket.socket:
    sock = open_socket(address, "tcp")
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    return sock


class Mirror:
    """Answers with the peer that `accept` and `getpeername` gave. /wait/N takes N seconds."""

    def __init__(self, address: Address, device: str = "") -> None:
        self.requests = 0
        self.listener = open_on_device(address, device)
        self.listener.bind(address)
        self.listener.listen(128)
        in_background(self.accept)

    def accept(self) -> None:
        while True:
            in_background(self.serve, *self.listener.accept())

    def serve(self, sock: socket.socket, peer: tuple[str, int]) -> None:
        with sock, sock.makefile("rb") as reader, contextlib.suppress(OSError):
            while line := reader.readline():
                http.client.parse_headers(reader)
                self.requests += 1
                pause(float(line.split()[1].partition(b"/wait/")[2] or 0))
                body = f"{Address(*peer[:2])} {Address(*sock.getpeername()[:2])}".encode()
                sock.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


class Answer(NamedTuple):
    status: int | str  # or the name of an exception
    body: str
    seconds: float
    closes: bool = False


class Caller:
    """One connection, which it never opens again."""

    def __init__(self, address: Address, source: str = "", device: str = "") -> None:
        self.sock = open_on_device(address, device)
        self.sock.settimeout(scaled(10))
        if source:
            self.sock.bind((source, 0))
        self.sock.connect(address)
        self.local = Address(*self.sock.getsockname()[:2])
        self.peer = Address(*self.sock.getpeername()[:2])

    def send(self, path: str) -> None:
        self.start = time.monotonic()
        with contextlib.suppress(OSError):
            self.sock.sendall(f"GET {path} HTTP/1.1\r\nHost: site\r\n\r\n".encode())

    def receive(self) -> Answer:
        try:
            with http.client.HTTPResponse(self.sock) as response:
                response.begin()
                return Answer(response.status, response.read().decode(),
                              time.monotonic() - self.start, response.will_close)
        except (OSError, http.client.HTTPException) as error:
            return Answer(type(error).__name__, "", time.monotonic() - self.start)

    def ask(self, path: str = "/") -> Answer:
        self.send(path)
        return self.receive()

    def is_closed(self) -> bool:
        established = 1
        return self.sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] != established


def fetch(address: Address, path: str = "/", **options: str) -> Answer:
    caller = Caller(address, **options)
    with caller.sock:
        return caller.ask(path)


class Chatter:
    """Asks again and again, and reconnects only when a response says to."""

    def __init__(self, address: Address, keep_alive: bool = True, rest: float = 0.002) -> None:
        self.rest = rest
        self.statuses: collections.Counter[int | str] = collections.Counter()
        self.until = time.monotonic() + scaled(30)
        self.thread = in_background(self.run, address, keep_alive)

    def run(self, address: Address, keep_alive: bool) -> None:
        caller = None
        while time.monotonic() < self.until:
            try:
                caller = caller or Caller(address)
                answer = caller.ask()
            except OSError as error:
                answer = Answer(type(error).__name__, "", 0)
            self.statuses[answer.status] += 1
            if answer.closes or not keep_alive or isinstance(answer.status, str):
                caller = None
            pause(self.rest)

    def stop(self) -> dict[int | str, int]:
        self.until = 0
        self.thread.join()
        return dict(self.statuses)


class Route:
    """`shop` calls `web`, in the next namespace. `keys` aim a fault at one side of that."""

    def __init__(self, box: Sandbox, side: str) -> None:
        self.box = box
        self.wire = box.neighbour()
        self.address = Address(self.wire.far.ipv4, 8080)
        self.server = box.worker("web", self.wire.far.netns)
        self.mirror = self.server.keep(Mirror, Address("::", 8080))
        self.client = box.worker("shop")
        self.keys: dict[str, object] = {"cgroup": "shop", "peer": ":8080"}
        if side == "in":
            self.keys = {"cgroup": "web", "port": 8080}

    def fetch(self, path: str = "/", **options: str) -> Any:
        return self.client.call(fetch, self.address, path, **options)

    def caller(self) -> Remote:
        return self.client.keep(Caller, self.address)

    def start(self, kind: str = "http.error", **keys: object) -> Command:
        """Returns once a new request for the fault's `path` is struck."""
        run = self.box.inject(kind, **(self.keys | keys))
        await_status(self.client, self.address, int(str(keys.get("status", 503))),
                     str(keys.get("path", "/")))
        return run


def await_status(client: Worker, address: Address, status: int, path: str = "/") -> None:
    def look() -> bool:
        with contextlib.suppress(ConnectionError):
            return bool(client.call(fetch, address, path).status == status)
        return False

    eventually(f"status {status} from {address}", look)
