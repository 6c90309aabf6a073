"""Just enough of a NATS client to record and repeat what a test's own fleet says."""

import json
import re
import socket
import ssl
import struct
import textwrap
from pathlib import Path
from typing import NamedTuple

from tests.harness.cluster import Cluster
from tests.harness.timing import scaled

HEADER = struct.Struct("!Bc5Q")


class Envelope(NamedTuple):
    kind: bytes
    session: int
    line: int
    nonce: int = 0
    number: int = 0
    token: int = 0
    body: bytes = b""

    def pack(self) -> bytes:
        return HEADER.pack(1, *self[:-1]) + self.body

    @staticmethod
    def unpack(data: bytes) -> "Envelope":
        return Envelope._make((*HEADER.unpack_from(data)[1:], data[HEADER.size:]))


class Tap:
    """Connected to the first server, with the credentials in `file`."""

    def __init__(self, cluster: Cluster, file: Path, subject: str) -> None:
        blocks = re.findall(r" *-----BEGIN.*?-----END[A-Z ]*-----\n", file.read_text(), re.DOTALL)
        authority, *own = map(textwrap.dedent, blocks)
        context = ssl.create_default_context(cadata=authority)
        context.load_cert_chain(cluster.box.write("tap.pem", "".join(own)))
        server = cluster.servers[0]
        plain = socket.create_connection((server.address, server.port), scaled(10))
        plain.makefile("rb").readline()
        self.stream = context.wrap_socket(plain, server_hostname=server.address).makefile("rwb")
        self.heard: list[tuple[str, bytes]] = []
        options = json.dumps({"verbose": False, "echo": False})
        self.stream.write(f"CONNECT {options}\r\nSUB {subject} 1\r\n".encode())
        self.flush()

    def publish(self, subject: str, data: bytes) -> None:
        self.stream.write(f"PUB {subject} {len(data)}\r\n".encode() + data + b"\r\n")
        self.stream.flush()

    def read(self) -> str:
        """Takes one operation, and gives its name."""
        name, *words = self.stream.readline().decode().split()
        assert name != "-ERR", words
        if name == "MSG":
            self.heard.append((words[0], self.stream.read(int(words[-1]) + 2)[:-2]))
        elif name == "PING":
            self.stream.write(b"PONG\r\n")
        return name

    def flush(self) -> None:
        self.stream.write(b"PING\r\n")
        self.stream.flush()
        while self.read() != "PONG":
            pass

    def expect(self, session: int, line: int, text: bytes = b"") -> Envelope:
        """The next envelope of that connection with the text in its body."""
        while True:
            while not self.heard:
                self.read()
            envelope = Envelope.unpack(self.heard.pop(0)[1])
            if (envelope.session, envelope.line) == (session, line) and text in envelope.body:
                return envelope
