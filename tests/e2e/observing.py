"""Asks an agent to watch calls, as a controller does, and keeps what it reports."""

import collections
import json
import os
import socket
import threading
import time
from typing import Any, NamedTuple

from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually

ENDINGS = ["answered", "refused", "broken", "abandoned", "empty"]


class Call(NamedTuple):
    how: str | int  # its status, if it has one
    seconds: float
    fingerprint: int


class Lookout:
    """Needs a standing agent. A second thread reads the reports and sends the heartbeats."""

    def __init__(self, box: Sandbox, target: dict[str, Any], peer: object) -> None:
        """A `peer` that is a number is the target's own port."""
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(str(box.state / "agent.sock"))
        self.lines = self.sock.makefile("r")
        self.open: dict[int, int] = {}
        self.ended: list[Call] = []
        self.gaps: set[str] = set()
        self.last: dict[str, Any] = {"complete": -1}
        self.ask("hello", protocol=1, version="test")
        self.ask("open", run=os.urandom(4).hex(), name="watch")
        side = "port" if isinstance(peer, int) else "peer"
        self.ask("observe", probe=0, scope={"target": target, side: peer})
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()

    def send(self, kind: str, **members: object) -> None:
        self.sock.sendall(json.dumps({"type": kind} | members).encode() + b"\n")

    def ask(self, kind: str, **members: object) -> None:
        self.send(kind, id=1, **members)
        reply = next(one for one in map(json.loads, self.lines) if one["type"] == "reply")
        assert "error" not in reply, reply

    def read(self) -> None:
        for message in map(json.loads, self.lines):
            if message["type"] == "heartbeat":
                self.send("heartbeat")
            elif message["type"] == "calls":
                self.note(message)

    def note(self, report: dict[str, Any]) -> None:
        for number, at, *end in report["events"]:
            if end:
                ending, status, fingerprint = end
                seconds = (at - self.open.pop(number)) / 1e6
                self.ended.append(Call(status or ENDINGS[ending], seconds, fingerprint))
            else:
                self.open[number] = at
        self.gaps |= {report["gap"]} if "gap" in report else set()
        self.last = report | {"events": None, "heard": time.monotonic()}

    def catch_up(self) -> None:
        eventually("a report", lambda: "now" in self.last)
        last = self.last
        now = last["now"] + (time.monotonic() - last["heard"] + 0.025) * 1e6
        eventually("the reports to catch up", lambda: bool(self.last["complete"] >= now))

    def take(self) -> list[Call]:
        """The calls since the last time, once none is open."""
        self.catch_up()
        eventually("every call to end", lambda: not self.open)
        assert not self.gaps
        calls, self.ended = self.ended, []
        return calls

    def tally(self) -> dict[str | int, int]:
        return dict(collections.Counter(call.how for call in self.take()))

    def close(self) -> None:
        self.sock.shutdown(socket.SHUT_RD)
        self.reader.join()
        self.lines.close()
        self.sock.close()
