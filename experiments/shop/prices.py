"""A feed that writes prices to Redis, and a service that reads them from a replica."""

import contextlib
import socket
import time

from experiments.shop.web import CallFailed, Reply, serve
from tests.harness.traffic import Address


def ask(redis: Address, command: str) -> str:
    """Gives a reply of one line. An error or a missing key is a CallFailed."""
    try:
        with socket.create_connection(redis, 1) as sock, sock.makefile() as lines:
            sock.sendall(f"{command}\r\n".encode())
            first = lines.readline().strip()
            if not first or first.startswith(("-", "$-")):
                raise CallFailed()
            return lines.readline().strip() if first.startswith("$") else first[1:]
    except OSError as error:
        raise CallFailed() from error


def feed(primary: Address) -> None:
    while True:
        with contextlib.suppress(CallFailed):
            ask(primary, f"SET priced-at {time.monotonic()}")
        time.sleep(0.1)


def serve_prices(address: Address, replica: Address) -> None:
    def age() -> float:
        priced_at = float(ask(replica, "GET priced-at"))
        return round(time.monotonic() - priced_at, 3)

    serve(address, lambda _: Reply({"age": age()}))
