"""Asks an agent to discover what a target depends on, as `squall discover` does."""

from typing import Any

from tests.e2e.agent_client import AgentClient
from tests.harness.sandbox import Sandbox


class Discovery(AgentClient):
    """Needs a standing agent. Everything is seen from its making until it is closed."""

    def __init__(self, box: Sandbox, target: object) -> None:
        super().__init__(box, "discover")
        self.start = self.attempt("discover", target=target)

    def __enter__(self) -> "Discovery":
        assert "error" not in self.start, self.start
        return self

    def __exit__(self, *_: object) -> None:
        self.ask("close")
        self.close()

    def findings(self) -> dict[str, Any]:
        """With `dependencies` by their peer, and `listens` by their transport and port."""
        found = self.ask("findings")
        return found | {
            "dependencies": {one["peer"] + "/udp" * (one["transport"] == "udp"): one
                             for one in found["dependencies"]},
            "listens": {(one["transport"], one["port"]): one for one in found["listens"]}}
