"""A standing fleet, made by the real commands and served by Debian's nats-server."""

import os
import shutil
import signal
import subprocess
from pathlib import Path
from typing import Sequence

from tests.harness.commands import Command, flags
from tests.harness.sandbox import Sandbox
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
        self.command("init", *flags(server=[f"{address}:{port + n}" for n in range(size)])).exits(0)
        os.environ["SQUALL_FLEET"] = str(self.folder)
        self.servers = [Server(box, self.folder / "servers" / str(n + 1),
                               box.folder / f"{name}-server-{n + 1}", address, port + n)
                        for n in range(size)]
        for server in self.servers:
            server.await_log("Server is ready")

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

    def add(self, names: Sequence[str], reload: bool = True, **labels: str) -> None:
        given = [f"{key}={value}" for key, value in labels.items()]
        self.command("add", *names, *flags(label=given)).exits(0)
        if reload:
            self.reload()

    def remove(self, *names: str) -> None:
        self.command("remove", *names).exits(0)
        self.reload()
