"""A standing fleet, made by the real commands and served by Debian's nats-server.

    hosts = Hosts(box, 3)
    cluster = Cluster.of(hosts, size=3)    # from here on, `box.squall` reaches the hosts
    cluster.servers[0].kill()
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Mapping, Sequence

from tests.harness.commands import Command, flags
from tests.harness.hosts import Host, Hosts
from tests.harness.sandbox import Sandbox, listens
from tests.harness.timing import eventually, scaled


class Server:
    """Runs in the sandbox's own namespace, from a copy of its folder, as on another machine."""

    process: "subprocess.Popen[str]"

    def __init__(self, box: Sandbox, source: Path, home: Path, address: str, port: int) -> None:
        self.box, self.source, self.address, self.port = box, source, address, port
        self.home = Path(shutil.copytree(source, home))
        self.start()

    @property
    def log(self) -> str:
        return (self.home / "log").read_text()

    def start(self) -> None:
        with open(self.home / "log", "w") as log:
            self.process = self.box.spawn(["nats-server", "-c", "nats.conf"], cwd=self.home,
                                          stderr=log)

    def await_log(self, text: str, times: int = 1) -> None:
        def look() -> bool:
            assert self.process.poll() is None and "Failed to reload" not in self.log, self.log
            return self.log.count(text) >= times
        eventually(f"the server to say '{text}'", look, within=30)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait(scaled(10))

    def reload(self) -> None:
        shutil.copy(self.source / "users.conf", self.home)
        if self.process.poll() is None:
            done = "Reloaded server configuration"
            before = self.log.count(done)
            self.process.send_signal(signal.SIGHUP)
            self.await_log(done, before + 1)


class Cluster:
    """One or three servers at `address`, on consecutive ports. SQUALL_FLEET names the newest."""

    def __init__(self, box: Sandbox, size: int = 1, address: str = "127.0.0.1", port: int = 4222,
                 name: str = "fleet") -> None:
        self.box, self.folder = box, box.folder / name
        self.agents: dict[str, Command] = {}
        self.command("init", *flags(server=[f"{address}:{port + n}" for n in range(size)])).exits(0)
        os.environ["SQUALL_FLEET"] = str(self.folder)
        self.servers = [Server(box, self.folder / "servers" / str(n + 1),
                               box.folder / f"{name}-server-{n + 1}", address, port + n)
                        for n in range(size)]
        for server in self.servers:
            server.await_log("Server is ready")

    @staticmethod
    def of(hosts: Hosts, size: int = 1) -> "Cluster":
        """Returns once every host is enrolled with its labels, and its agent answers."""
        cluster = Cluster(hosts.box, size, hosts.near.ipv4)
        for host in hosts:
            cluster.add([host.name], host.labels, reload=False)
        cluster.reload()
        for host in hosts:
            cluster.start_agent(host)
        cluster.await_leader()
        cluster.await_hosts()
        return cluster

    def start_agent(self, host: Host) -> Command:
        self.agents[host.name] = host.squall("agent", "--join", self.credentials(host.name))
        eventually("the agent to listen", lambda: listens(host.state / "agent.sock"))
        return self.agents[host.name]

    def await_hosts(self) -> None:
        eventually("every host to answer", lambda: "down" not in self.states().values(), within=30)

    def states(self) -> dict[str, str]:
        listing = json.loads(self.command("list", "--json").exits(0).stdout)
        return {host["name"]: host["state"] for host in listing["hosts"]}

    def await_leader(self) -> None:
        """Three servers store nothing until they have elected one."""
        eventually("a leader", lambda: len(self.servers) == 1 or any(
            "metadata leader" in server.log for server in self.servers), within=30)

    def command(self, *arguments: object) -> Command:
        return self.box.squall("fleet", *arguments, "--fleet", self.folder)

    def credentials(self, host: str) -> Path:
        return self.folder / "hosts" / f"{host}.yaml"

    def reload(self) -> None:
        for server in self.servers:
            server.reload()

    def add(self, names: Sequence[str], labels: Mapping[str, str] | None = None,
            reload: bool = True) -> None:
        given = [f"{key}={value}" for key, value in (labels or {}).items()]
        self.command("add", *names, *flags(label=given)).exits(0)
        if reload:
            self.reload()

    def remove(self, *names: str) -> None:
        self.command("remove", *names).exits(0)
        self.reload()
