"""Three hosts for the tests of commands and failures across a fleet."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tests.e2e.scenes import answers_promptly, fault
from tests.harness.commands import Command
from tests.harness.hosts import LAX_POLICY, Hosts
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually


class Shops:
    """Each host has a client in `shop`, which talks to one server on the bridge."""

    def __init__(self, box: Sandbox) -> None:
        self.box = box
        self.hosts = Hosts(box, {f"h{n}": {"role": "web"} for n in (1, 2, 3)})
        self.address = box.worker("backend").serve_echo(self.hosts.near.ipv4)
        self.links = {host.name: host.worker().connect(self.address, "udp") for host in self.hosts}
        self.policy = box.write("policy.yaml", LAX_POLICY)
        self.reach: list[object] = []

    def cut(self) -> set[str]:
        with ThreadPoolExecutor() as pool:
            heard = pool.map(answers_promptly, self.links.values())
        return {name for name, answered in zip(self.links, heard) if not answered}

    def squall(self, *arguments: object) -> Command:
        return self.box.squall(*arguments, *self.reach, "--policy", self.policy)

    def ask(self, *arguments: object, status: int = 0) -> Any:
        return self.squall(*arguments, "--json").exits(status).result

    def run(self, *names: str) -> Command:
        file = self.box.experiment(fault("net.partition"), hosts=names)
        return self.squall("run", "--json", file)

    def strike(self, *names: str) -> Command:
        run = self.run(*names)
        eventually("the faults", lambda: not run.running or self.cut() == set(names), 20)
        assert run.running, run.output
        return run

    def assert_clear(self) -> None:
        assert all(link.round_trip() is not None for link in self.links.values())
