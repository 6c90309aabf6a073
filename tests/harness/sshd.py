"""Debian's sshd, with keys and an account that exist only inside the sandbox."""

import os
import select
import subprocess
from pathlib import Path

from tests.harness import linux
from tests.harness.network import Netns
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.timing import scaled
from tests.harness.traffic import Address

ACCOUNTS = """root:x:0:0::/run:/bin/sh
chief:*:0:0::/run:/bin/sh
sshd:x:64998:64998::/run:/bin/false
visitor:*:64999:64999::/run:/bin/sh
"""


class Sshd:
    """On every address. One key serves the host and every account.

    Given ports, it serves them in the sandbox's own namespace.
    """

    def __init__(self, box: Sandbox, *ports: int) -> None:
        self.box, self.key = box, box.folder / "key"
        Path("/run/sshd").mkdir()
        linux.bind(str(box.write("passwd", ACCOUNTS)), "/etc/passwd")
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", self.key], check=True)
        settings = [f"HostKey {self.key}", f"AuthorizedKeysFile {self.key}.pub", "StrictModes no",
                    "PidFile none", "LogLevel ERROR", *(f"Port {port}" for port in ports)]
        self.command = ["/usr/sbin/sshd", "-De", "-f",
                        str(box.write("sshd_config", "\n".join(settings) + "\n"))]
        if ports:
            box.spawn(self.command, "ssh", stderr=subprocess.DEVNULL)
            await_service(Address("::1", ports[-1]))

    def configure_client(self, *lines: str) -> None:
        """Writes root's ~/.ssh/config, so that a plain `ssh` logs in."""
        Path("/run/.ssh").mkdir(exist_ok=True)
        settings = [*lines, f"IdentityFile {self.key}", "IdentitiesOnly yes", "IdentityAgent none",
                    "StrictHostKeyChecking accept-new", "KexAlgorithms curve25519-sha256"]
        Path("/run/.ssh/config").write_text("\n".join(settings) + "\n")
        Path("/run/.ssh/config").chmod(0o600)


class Session:
    """Runs `cat` on the server."""

    def __init__(self, server: Sshd, address: Address, netns: Netns) -> None:
        # The default key exchange takes seconds under emulation.
        options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "BatchMode=yes",
                   "KexAlgorithms=curve25519-sha256", "LogLevel=ERROR"]
        command = ["ssh", "-Fnone", f"-i{server.key}", f"-p{address.port}",
                   *(f"-o{option}" for option in options), f"visitor@{address.host}", "cat"]
        with netns.entered():
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def answers(self) -> bool:
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), b"x")
        ready = select.select([self.process.stdout], [], [], scaled(15))[0]
        return bool(ready) and os.read(self.process.stdout.fileno(), 1) == b"x"
