"""What the interceptor costs, beside the proxies that people would otherwise point a client at."""

import contextlib
import functools
import re
import socket
import time
from pathlib import Path
from typing import Iterator

from tests.bench import workloads
from tests.bench.contenders import CLIENT, PROXY, Contender, Route, Way, no_fault, running, squall
from tests.bench.figures import Figure
from tests.bench.throughput import against, compare, lay_out, listing
from tests.bench.usage import cpu_seconds, resident_mib
from tests.bench.workloads import SECONDS, Readings, Workload
from tests.harness.certificates import Authority
from tests.harness.names import start_dnsmasq
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_haproxy, start_nginx
from tests.harness.traffic import Address

HAPROXY = """
global
    nbthread 1
    # Or else it closes the server's connections between requests, once they are many.
    tune.pool-low-fd-ratio 95
    tune.pool-high-fd-ratio 95
    maxconn 4000
listen relay
    mode http
    maxconn 4000
    timeout connect 10s
    timeout client 1m
    timeout server 1m
    bind {proxy} {front}
    server upstream {server} {back}
"""

SERVER = """
server {{
    listen {port} backlog=16384 {options};
    {settings}
    location / {{ return 200 "ready\\n"; }}
    location /files/ {{ alias {folder}/; sendfile on; }}
}}
"""


@contextlib.contextmanager
def http_proxy(front: str, back: str, box: Sandbox, route: Route) -> Iterator[Way]:
    text = HAPROXY.format(proxy=PROXY, server=route.address, front=front, back=back)
    with running(start_haproxy(box, "peer", box.write("haproxy.cfg", text), PROXY)) as pid:
        yield Way(PROXY, [pid])


def serve(box: Sandbox, port: int, options: str = "", settings: str = "") -> Route:
    route = lay_out(box, port)
    servers = SERVER.format(port=port, options=options, settings=settings, folder=box.folder)
    start_nginx(box, "server", route.end, servers, port)
    return route


def unmatched(route: Route, **keys: object) -> Contender:
    return squall("http.error", peer=route.address, path="/elsewhere", **keys)


def contenders(route: Route, front: str = "", back: str = "",
               **keys: object) -> dict[str, Contender]:
    return {"Squall": unmatched(route, **keys), "no fault": no_fault,
            "HAProxy": functools.partial(http_proxy, front, back)}


def report(title: str, box: Sandbox, route: Route, workload: Workload, among: dict[str, Contender],
           rounds: int, goal: float | None = None) -> Iterator[Figure]:
    readings = compare(box, route, workload, among, rounds)
    yield from listing(title, readings["rate"], "/s")
    cpu = {name: series for name, series in readings["cpu"].items() if name != "no fault"}
    yield from listing("  CPU for each", cpu, "us")
    yield from against(cpu, {"HAProxy": goal} if goal else {}, less_is_better=True)


def http(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = serve(box, 80)
    for count in (64, 1000):
        workload = functools.partial(workloads.requests, connections=count)
        yield from report(f"Unmatched, {count:,} connections", box, route, workload,
                          contenders(route), rounds, goal=1.5)
    errors = contenders(route) | {"Squall": squall("http.error", peer=route.address)}
    del errors["no fault"]
    workload = functools.partial(workloads.requests, connections=64, errors=True)
    rates = compare(box, route, workload, errors, rounds)["rate"]
    yield from listing("Injected errors, or proxied", rates, "/s")
    yield from against(rates, {"HAProxy": 2})


def hold_idle(address: Address, count: int) -> list[socket.socket]:
    connections = [socket.create_connection((address.host, address.port)) for _ in range(count)]
    for connection in connections:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 200")
    return connections


def footprint(box: Sandbox, _rounds: int) -> Iterator[Figure]:
    route, count, size = serve(box, 80), 3000, 10 << 30
    with open(box.folder / "huge", "wb") as sparse:
        sparse.truncate(size)
    with unmatched(route)(box, route):
        agent = box.the("agent")
        before = resident_mib(agent)
        start = time.monotonic()
        received = box.output(["curl", "-so", "/dev/null", "-w", "%{size_download}",
                               f"http://{route.address}/files/huge"], CLIENT)
        assert int(received) == size
        yield Figure("A body of 10 GiB", [8 * size / 1e9 / (time.monotonic() - start)], "Gbit/s")
        yield Figure("  the agent grows by", [resident_mib(agent) - before], "MiB", at_most=1)
        before = resident_mib(agent)
        box.worker(CLIENT).keep(hold_idle, route.address, count)
        yield Figure("Each idle connection, less the kernel's share",
                     [1024 * (resident_mib(agent) - before) / count], "KiB", at_most=16)


def counted(command: list[str], pattern: str, box: Sandbox, way: Way) -> Readings:
    """For a client that runs for SECONDS, and prints how many of its calls succeeded."""
    before = cpu_seconds(way.pids)
    count = int(re.findall(pattern, box.output(command, CLIENT))[0])
    return {"rate": count / SECONDS, "cpu": 1e6 * (cpu_seconds(way.pids) - before) / count}


def h2load(scheme: str, options: list[str], box: Sandbox, _route: Route, way: Way) -> Readings:
    command = ["h2load", "-D", str(SECONDS), *options, f"{scheme}://{way.address}/"]
    return counted(command, r"(\d+) 2xx", box, way)


def http2(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = serve(box, 80, "http2")
    workload = functools.partial(h2load, "http", ["-c", "16", "-m", "10"])
    yield from report("HTTP/2, 16 connections of 10 streams", box, route, workload,
                      contenders(route, "proto h2", "proto h2"), rounds)


def tls(box: Sandbox, rounds: int) -> Iterator[Figure]:
    authority = Authority(box.folder, "bench")
    pem = authority.issue("server", "10.77.1.2", PROXY.host)
    route = serve(box, 443, "ssl", f"ssl_certificate {pem}; ssl_certificate_key {pem};")
    among = contenders(route, f"ssl crt {pem}", f"ssl ca-file {authority.cert}",
                       ca_cert=authority.cert, ca_key=authority.key)
    workload = functools.partial(h2load, "https", ["--h1", "-c", "64"])
    yield from report("HTTPS, 64 connections", box, route, workload, among, rounds)


@contextlib.contextmanager
def forwarder(box: Sandbox, route: Route) -> Iterator[Way]:
    address = Address("127.0.0.1", 53)
    dnsmasq = start_dnsmasq(box, "peer", box.host, address.host, "--cache-size=0",
                            f"--server={route.address.host}")
    with running(dnsmasq) as pid:
        yield Way(address, [pid])


def dnsperf(names: Path, box: Sandbox, _route: Route, way: Way) -> Readings:
    command = ["dnsperf", "-s", way.address.host, "-d", str(names), "-l", str(SECONDS), "-q", "50"]
    return counted(command, r"Queries completed:\s+(\d+)", box, way)


def dns(box: Sandbox, rounds: int) -> Iterator[Figure]:
    route = lay_out(box, 53)
    start_dnsmasq(box, "server", route.end.netns, route.address.host, "--address=/test/10.0.0.1")
    names = box.write("names", "".join(f"host-{number}.test A\n" for number in range(10000)))
    workload = functools.partial(dnsperf, names)
    for title, fault in {"Unmatched": squall("dns.error", names="elsewhere"),
                         "Matched, and relayed": squall("dns.error", chance="0%")}.items():
        among = {"Squall": fault, "no fault": no_fault, "dnsmasq": forwarder}
        rates = compare(box, route, workload, among, rounds)["rate"]
        yield from listing(f"DNS queries. {title}", rates, "/s")
        yield from against(rates, {})
