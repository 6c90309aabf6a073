"""Asks an agent to discover what a target depends on, as `squall discover` does."""

import json
import os
import queue
import socket
import threading
from typing import Any

from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled


class Discovery:
    """Needs a standing agent. Everything is seen from its making until it is closed."""

    def __init__(self, box: Sandbox, target: object) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(box.state / "agent.sock"))
        self.replies: queue.Queue[dict[str, Any]] = queue.Queue()
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        self.ask("hello", protocol=1, version="test")
        self.ask("open", run=os.urandom(4).hex(), name="discover")
        self.start = self.attempt("discover", target=target)

    def __enter__(self) -> "Discovery":
        assert "error" not in self.start, self.start
        return self

    def __exit__(self, *_: object) -> None:
        self.ask("close")
        self.sock.shutdown(socket.SHUT_RD)
        self.reader.join()
        self.sock.close()

    def read(self) -> None:
        with self.sock.makefile("r") as lines:
            for message in map(json.loads, lines):
                if message["type"] == "heartbeat":
                    self.sock.sendall(b'{"type": "heartbeat"}\n')
                elif message["type"] == "reply":
                    self.replies.put(message)

    def attempt(self, kind: str, **members: object) -> dict[str, Any]:
        self.sock.sendall(json.dumps({"type": kind, "id": 1} | members).encode() + b"\n")
        return self.replies.get(timeout=scaled(60))

    def ask(self, kind: str, **members: object) -> dict[str, Any]:
        reply = self.attempt(kind, **members)
        assert "error" not in reply, reply
        return reply

    def findings(self) -> dict[str, Any]:
        """With `dependencies` by their peer, and `listens` by their transport and port."""
        found = self.ask("findings")
        return found | {
            "dependencies": {one["peer"] + "/udp" * (one["transport"] == "udp"): one
                             for one in found["dependencies"]},
            "listens": {(one["transport"], one["port"]): one for one in found["listens"]}}
