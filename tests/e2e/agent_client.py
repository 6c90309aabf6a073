"""Speaks to a standing agent as a controller does."""

import json
import os
import queue
import socket
from typing import Any

from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled
from tests.harness.traffic import in_background


class AgentClient:
    """Opens a run of that name. A second thread reads the messages and answers the heartbeats."""

    def __init__(self, box: Sandbox, name: str) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(box.state / "agent.sock"))
        self.replies: queue.Queue[dict[str, Any]] = queue.Queue()
        self.reader = in_background(self.read)
        self.ask("hello", protocol=1, version="test")
        self.ask("open", run=os.urandom(4).hex(), name=name)

    def send(self, kind: str, **members: object) -> None:
        self.sock.sendall(json.dumps({"type": kind} | members).encode() + b"\n")

    def read(self) -> None:
        with self.sock.makefile("r") as lines:
            for message in map(json.loads, lines):
                self.hear(message)

    def hear(self, message: dict[str, Any]) -> None:
        if message["type"] == "heartbeat":
            self.send("heartbeat")
        elif message["type"] == "reply":
            self.replies.put(message)

    def attempt(self, kind: str, **members: object) -> dict[str, Any]:
        self.send(kind, id=1, **members)
        return self.replies.get(timeout=scaled(60))

    def ask(self, kind: str, **members: object) -> dict[str, Any]:
        reply = self.attempt(kind, **members)
        assert "error" not in reply, reply
        return reply

    def close(self) -> None:
        self.sock.shutdown(socket.SHUT_RD)
        self.reader.join()
        self.sock.close()
