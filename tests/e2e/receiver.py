"""A local HTTP server that keeps what it is sent, and answers as a test says."""

import http.server
import json
import threading
import time
from typing import Any, NamedTuple

from tests.harness.traffic import in_background

HANG = 0


class Delivery(NamedTuple):
    at: float
    path: str
    headers: dict[str, str]
    body: Any


class Receiver:
    """Answers with each of `statuses` in turn, and then always with the last."""

    def __init__(self, *statuses: int, location: str = "") -> None:
        self.deliveries: list[Delivery] = []
        deliveries = self.deliveries

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                status = statuses[min(len(deliveries), len(statuses) - 1)]
                deliveries.append(Delivery(time.monotonic(), self.path, dict(self.headers),
                                           json.loads(body or "null")))
                if status == HANG:
                    threading.Event().wait(60)
                    return
                self.send_response(status)
                self.send_header("Location", location)
                self.end_headers()
                self.wfile.write(self.path.encode())

            do_GET = do_CONNECT = do_POST

            def log_message(self, *_: object) -> None:
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{server.server_port}"
        in_background(server.serve_forever)

    @property
    def bodies(self) -> list[Any]:
        return [delivery.body for delivery in self.deliveries]
