"""The HTTP server and client that the shop's services share."""

import http.client
import json
import socket
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable, Mapping

from tests.harness.traffic import Address


@dataclass
class Request:
    method: str
    path: str  # with its query
    headers: Mapping[str, str]  # by lower-case name
    body: bytes


@dataclass
class Reply:
    body: Any = None  # sent as JSON
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class CallFailed(Exception):
    """`status` is 0 if no answer came."""

    def __init__(self, status: int = 0) -> None:
        super().__init__(f"status {status}" if status else "no answer")
        self.status = status


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, *_: object) -> None:
        """Clients hang up all the time under a fault."""


def serve(address: Address, answer: Callable[[Request], Reply]) -> None:
    """Never returns. Each connection has a thread, and a CallFailed that escapes is a 502."""
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1
        disable_nagle_algorithm = True

        def respond(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            try:
                reply = answer(Request(self.command, self.path, headers, body))
            except CallFailed as failure:
                reply = Reply({"error": str(failure)}, 502)
            text = json.dumps(reply.body).encode()
            self.send_response_only(reply.status)
            for name, value in {**reply.headers, "Content-Length": str(len(text))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text)

        do_GET = do_POST = do_PUT = respond

    Server((address.host, address.port), Handler).serve_forever()


def call(address: Address, path: str, timeout: float | None, body: object = None,
         headers: Mapping[str, str] = {}) -> Any:
    """One attempt on a new connection: a GET, or with a body a POST. Gives the reply's JSON."""
    connection = http.client.HTTPConnection(address.host, address.port, timeout)
    try:
        connection.request("GET" if body is None else "POST", path,
                           None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        text = response.read()
    except (socket.error, http.client.HTTPException) as error:
        raise CallFailed() from error
    finally:
        connection.close()
    if response.status >= 400:
        raise CallFailed(response.status)
    return json.loads(text)
