"""Runs `squall` on a pseudo-terminal."""

import contextlib
import fcntl
import os
import re
import termios

from tests.harness.commands import Desk


class Terminal:
    def __init__(self, desk: Desk, *arguments: object, **variables: str) -> None:
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, (40, 120))
        self.received = b""
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        self.command = desk.squall(
            *arguments, stdin=slave, stdout=slave, stderr=slave,
            env=environment | {"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"} | variables,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
        os.close(slave)

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def read_to_end(self) -> str:
        # Reading fails with EIO once nothing has the terminal open.
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 65536):
                self.received += data
        return self.received.decode()

    def plain(self) -> str:
        """What was received, less the escape sequences."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.received.decode())

    def close(self) -> None:
        os.close(self.master)
