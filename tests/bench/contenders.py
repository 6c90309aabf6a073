"""The ways to a server that are compared: through Squall, through a peer, and with no fault."""

import contextlib
import functools
import json
import os
import subprocess
import urllib.request
from dataclasses import dataclass
from typing import Any, Callable, ContextManager, Iterator, Sequence

from tests.harness.network import End
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service, start_haproxy
from tests.harness.timing import eventually
from tests.harness.traffic import Address

CLIENT = "client"
PROXY = Address("127.0.0.1", 9000)
TOXIPROXY_API = Address("127.0.0.1", 8474)

HAPROXY = """
global
    nbthread 1
    maxconn 4000
listen relay
    mode tcp
    maxconn 4000
    timeout connect 10s
    timeout client 1m
    timeout server 1m
    bind {proxy}
    server upstream {server}
"""


@dataclass(frozen=True)
class Route:
    """A server that listens on every address of a namespace, and the delay wanted on the way."""
    end: End
    address: Address
    delay_ms: int = 10


@dataclass(frozen=True)
class Way:
    address: Address  # for the client to dial
    pids: Sequence[int] = ()  # of the tool
    delay_ms: int = 0


Contender = Callable[[Sandbox, Route], ContextManager[Way]]


@contextlib.contextmanager
def running(process: "subprocess.Popen[str]") -> Iterator[int]:
    try:
        yield process.pid
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def no_fault(_box: Sandbox, route: Route) -> Iterator[Way]:
    yield Way(route.address)


@contextlib.contextmanager
def fault(kind: str, keys: dict[str, object], box: Sandbox, route: Route) -> Iterator[Way]:
    delay = {"delay": f"{route.delay_ms}ms"} if kind == "net.delay" else {}
    with box.fault(kind, cgroup=CLIENT, **delay, **keys):
        yield Way(route.address, box.squalls(), route.delay_ms if delay else 0)


def squall(kind: str = "net.delay", **keys: object) -> Contender:
    return functools.partial(fault, kind, keys)


@contextlib.contextmanager
def toxiproxy(box: Sandbox, route: Route) -> Iterator[Way]:
    def post(path: str, body: object) -> None:
        urllib.request.urlopen(f"http://{TOXIPROXY_API}/{path}", json.dumps(body).encode()).close()

    command = [os.environ["TOXIPROXY"], "-host", TOXIPROXY_API.host, "-port",
               str(TOXIPROXY_API.port)]
    with running(box.spawn(command, "peer", env={"LOG_LEVEL": "fatal"})) as pid:
        await_service(TOXIPROXY_API)
        post("proxies", {"name": "relay", "listen": str(PROXY), "upstream": str(route.address)})
        post("proxies/relay/toxics", {"type": "latency", "stream": "upstream",
                                      "attributes": {"latency": route.delay_ms}})
        yield Way(PROXY, [pid], route.delay_ms)


@contextlib.contextmanager
def haproxy(box: Sandbox, route: Route) -> Iterator[Way]:
    """It adds no delay, and so shows the least that any proxy costs."""
    configuration = box.write("haproxy.cfg", HAPROXY.format(proxy=PROXY, server=route.address))
    with running(start_haproxy(box, "peer", configuration, PROXY)) as pid:
        yield Way(PROXY, [pid])


@contextlib.contextmanager
def wirefilter(box: Sandbox, route: Route) -> Iterator[Way]:
    """On a link of its own, between two TAP devices. It reaches one of them through a hub."""
    near = End(box.host, "wire-near", "10.78.0.1", "fd78::1")
    far = End(route.end.netns, "wire-far", "10.78.0.2", "fd78::2")
    hub = box.folder / "hub"
    # Both exit at the end of their input.
    quiet: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL,
                             "stderr": subprocess.DEVNULL}
    with contextlib.ExitStack() as stack:
        (hub / "ctl").unlink(missing_ok=True)
        pids = [stack.enter_context(running(box.spawn(
            ["vde_switch", "--hub", "--tap", near.device, "--sock", hub], "peer",
            **quiet)))]
        eventually("the hub", (hub / "ctl").exists)
        pids.append(stack.enter_context(running(box.spawn(
            ["wirefilter", "-v", f"{hub}:tap://{far.device}", "-d", f"LR{route.delay_ms}"], "peer",
            **quiet))))
        eventually("the wire", lambda: far.device in box.host.ip("link show"))
        box.host.ip(f"link set {far.device} netns {far.netns.name}")
        near.configure()
        far.configure()
        yield Way(Address(far.ipv4, route.address.port), pids, route.delay_ms)


def with_toxiproxy(contenders: dict[str, Contender]) -> dict[str, Contender]:
    return contenders | ({"Toxiproxy": toxiproxy} if os.environ.get("TOXIPROXY") else {})


def everyone() -> dict[str, Contender]:
    return with_toxiproxy({"Squall": squall(), "no fault": no_fault,
                           "HAProxy (no delay)": haproxy, "wirefilter": wirefilter})
