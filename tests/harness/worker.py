"""A process in a chosen cgroup and namespace, which does what a test tells it.

Workers are forked and not executed, because starting Python takes seconds under emulation.
"""

import multiprocessing
import os
import signal
from multiprocessing.connection import Connection as Pipe
from typing import Any, Callable

from tests.harness import linux
from tests.harness.traffic import Address, Connection, EchoServer, Sample, Stream, WebServer, dial


def obey(pipe: Pipe) -> None:
    kept: list[object] = []
    pipe.send((None, None))
    while True:
        try:
            keep, owner, function, arguments, options = pipe.recv()
        except EOFError:
            return
        try:
            if owner is not None:
                arguments = (kept[owner], *arguments)
            result = function(*arguments, **options)
            if keep:
                kept.append(result)
                result = len(kept) - 1
            pipe.send((result, None))
        except Exception as error:
            pipe.send((None, error))


def invoke(owner: object, method: str, *arguments: object, **options: object) -> object:
    return getattr(owner, method)(*arguments, **options)


class Remote:
    """An object that lives in a worker. Its methods are called as if it were here."""

    def __init__(self, worker: "Worker", number: int) -> None:
        self.worker, self.number = worker, number

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments, **options: self.worker.ask(
            False, self.number, invoke, (method, *arguments), options)

    def get(self, attribute: str) -> Any:
        return self.worker.ask(False, self.number, getattr, (attribute,), {})

    def set(self, attribute: str, value: object) -> None:
        self.worker.ask(False, self.number, setattr, (attribute, value), {})


class Worker:
    def __init__(self, name: str, settle: Callable[[], None]) -> None:
        self.pipe, theirs = multiprocessing.Pipe()

        def live() -> None:
            settle()
            linux.call("prctl", linux.PR_SET_NAME, name)
            linux.close_all_but(theirs.fileno())
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            obey(theirs)

        self.name = name
        self.pid = linux.fork(live)
        theirs.close()
        self.pipe.recv()

    def ask(self, *request: object) -> Any:
        self.pipe.send(request)
        result, error = self.pipe.recv()
        if error:
            raise error
        return result

    def call(self, function: Callable[..., object], *arguments: object, **options: object) -> Any:
        return self.ask(False, None, function, arguments, options)

    def keep(self, maker: Callable[..., object], *arguments: object, **options: object) -> Remote:
        return Remote(self, self.ask(True, None, maker, arguments, options))

    def fatal_signal(self) -> int | None:
        """The signal that it died of, or None while it lives."""
        death = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return death.si_status if death else None

    def serve_echo(self, host: str, port: int = 7000) -> Address:
        self.keep(EchoServer, Address(host, port))
        return Address(host, port)

    def serve_web(self, address: Address, **options: object) -> Remote:
        return self.keep(WebServer, address, **options)

    def connect(self, address: Address, protocol: str = "tcp", port: int = 0) -> Remote:
        return self.keep(Connection, address, protocol, port)

    def dial(self, address: Address, timeout: float = 2) -> str:
        return str(self.call(dial, address, timeout))

    def stream(self, address: Address, interval: float = 0.005) -> Remote:
        return self.keep(Stream, address, interval)

    def burst(self, address: Address, count: int, linger: float = 0.3) -> list[Sample]:
        return list(self.keep(Stream, address, 0.0005, count).finish(linger))
