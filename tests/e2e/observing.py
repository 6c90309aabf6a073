"""Asks an agent to watch calls, as a controller does, and keeps what it reports."""

import collections
import time
from typing import Any, NamedTuple

from tests.e2e.agent_client import AgentClient
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually

ENDINGS = ["answered", "refused", "broken", "abandoned", "empty"]


class Call(NamedTuple):
    how: str | int  # its status, if it has one
    seconds: float
    fingerprint: int


class Lookout(AgentClient):
    """Needs a standing agent."""

    def __init__(self, box: Sandbox, target: dict[str, Any], peer: object) -> None:
        """A `peer` that is a number is the target's own port."""
        self.open: dict[int, int] = {}
        self.ended: list[Call] = []
        self.gaps: set[str] = set()
        self.last: dict[str, Any] = {"complete": -1}
        super().__init__(box, "watch")
        side = "port" if isinstance(peer, int) else "peer"
        self.ask("observe", probe=0, scope={"target": target, side: peer})

    def hear(self, message: dict[str, Any]) -> None:
        if message["type"] == "calls":
            self.note(message)
        else:
            super().hear(message)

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
