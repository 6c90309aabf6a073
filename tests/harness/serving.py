"""Starts `squall serve` on loopback, and calls it."""

import http.client
import json
import signal
import socket
import ssl
from pathlib import Path
from typing import Any, Mapping, NamedTuple

from tests.harness.commands import Desk
from tests.harness.timing import eventually, scaled

API = "/api/v1"


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    def json(self, status: int = 200) -> Any:
        assert self.status == status, f"status {self.status}, not {status}: {self.body[:500]!r}"
        return json.loads(self.body)


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    """Serves `experiments`, which maps names to documents, from the folder `shelf`. With
    `authority`, the file of a CA, it is called over TLS. Use it in a `with`, which stops it."""

    def __init__(self, desk: Desk, experiments: Mapping[str, dict[str, Any]] | None = None,
                 *arguments: object, authority: Path | None = None, **options: Any) -> None:
        self.desk = desk
        self.shelf = desk.folder / "shelf"
        self.shelf.mkdir(exist_ok=True)
        for name, document in (experiments or {}).items():
            self.shelve(name, document)
        self.port = unused_port()
        self.tls = ssl.create_default_context(cafile=authority) if authority else None
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        self.command = desk.squall("serve", "--experiments", self.shelf, "--listen",
                                   f"127.0.0.1:{self.port}", *arguments, **options)
        eventually("the server",
                   lambda: self.url in self.command.stderr or not self.command.running)
        assert self.command.running, self.command.output
        self.tokens = Path(options.get("env", {}).get("SQUALL_STATE_DIR", desk.state)) / "tokens"
        rows = [line.split() for line in self.tokens.read_text().splitlines()]
        self.reader, self.operator = (next(row[2] for row in rows if row[:2] == first)
                                      for first in (["viewer", "read"], ["operator", "operator"]))

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self.command.running:
            self.command.process.send_signal(signal.SIGTERM)
            self.command.exits(0)

    def shelve(self, name: str, document: dict[str, Any]) -> Path:
        return self.desk.write(f"shelf/{name}.yaml", {"name": name} | document)

    def connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=scaled(30),
                                               context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=scaled(30))

    def request(self, method: str, path: str, token: str | None = None, body: object = None,
                headers: Mapping[str, str] | None = None) -> Response:
        """`path` is whole. A body is sent as JSON, unless it is bytes."""
        sent = {"Authorization": f"Bearer {token}"} if token else {}
        if method == "POST":
            sent["Content-Type"] = "application/json"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = self.connect()
        try:
            connection.request(method, path, data, sent | dict(headers or {}))
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path: str, status: int = 200) -> Any:
        """As the operator, below /api/v1. So is `post`."""
        return self.request("GET", API + path, self.operator).json(status)

    def post(self, path: str, body: object = None, status: int = 200) -> Any:
        return self.request("POST", API + path, self.operator, body).json(status)

    def start(self, name: str, **variables: object) -> str:
        return str(self.post("/runs", {"experiment": name, "set": variables}, 202)["id"])

    def await_question(self, run: str, question: str) -> None:
        eventually(f"the question {question}",
                   lambda: question in self.get(f"/runs/{run}")["waiting"], every=0.03)

    def await_end(self, run: str, within: float = 30, every: float = 0.03) -> Any:
        """Returns its dossier."""
        eventually(f"the end of {run}",
                   lambda: bool(self.get(f"/runs/{run}")["verdict"] != "running"), within, every)
        return self.get(f"/runs/{run}")
