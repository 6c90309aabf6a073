"""What discovery costs the service that it watches, and what it holds for many connections."""

import contextlib
import math
import os
import re
import socket
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from tests.bench.figures import Figure, alternate
from tests.bench.switching import PacketPrograms
from tests.bench.throughput import lay_out
from tests.bench.usage import cpu_seconds, resident_mib
from tests.e2e.discovering import Discovery
from tests.harness.linux import libbpf
from tests.harness.network import End
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx

SHOP = {"cgroup": "shop"}
PROXY = """
upstream far { server %s:80; keepalive 64; keepalive_requests 100000000; }
server {
    listen 8080;
    location / { proxy_pass http://far; proxy_http_version 1.1; proxy_set_header Connection ""; }
}
"""
SECONDS_PER_ROUND, PAIRS_PER_BLOCK = 15, 10
SETTLING, TURN = 0.005, 0.02
HOLDERS, CONNECTIONS_EACH = 10, 10000


def wrk_command(seconds: int) -> list[str]:
    return ["taskset", "-c", "1", "wrk", "-t1", "-c32", f"-d{seconds}s", "http://127.0.0.1:8080/"]


def load(box: Sandbox, seconds: int = 1) -> tuple[int, float]:
    """The requests that were answered, and their rate."""
    report = box.output(wrk_command(seconds), "client")
    assert "Socket errors" not in report and "Non-2xx" not in report, report
    return (int(re.findall(r"(\d+) requests in", report)[0]),
            float(re.findall(r"Requests/sec:\s+(\S+)", report)[0]))


@contextlib.contextmanager
def programs_timed() -> Iterator[None]:
    """The kernel times BPF programs for as long as this descriptor is open."""
    descriptor = libbpf("bpf_enable_stats", 0)
    try:
        yield
    finally:
        os.close(descriptor)


def program_nanoseconds(pid: int) -> int:
    return sum(int(spent) for info in Path(f"/proc/{pid}/fdinfo").iterdir()
               for spent in re.findall(r"run_time_ns:\s+(\d+)", info.read_text()))


def segments_received() -> tuple[int, float]:
    names, values = re.findall(r"Tcp: (.*)", Path("/proc/net/snmp").read_text())
    return int(values.split()[names.split().index("InSegs")]), time.monotonic()


def turn_rate() -> float:
    """Of segments, of which each request makes the same number."""
    time.sleep(SETTLING)
    before, began = segments_received()
    time.sleep(TURN)
    after, ended = segments_received()
    return (after - before) / (ended - began)


def blocks_compare(programs: PacketPrograms, seconds: int) -> list[tuple[float, float]]:
    """The unwatched rate and the watched one, in each block of turns."""
    def watched_rate() -> float:
        with programs.attached():
            return turn_rate()

    blocks, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        rates = alternate({"plain": turn_rate, "watched": watched_rate}, PAIRS_PER_BLOCK)
        blocks.append((statistics.mean(rates["plain"]), statistics.mean(rates["watched"])))
    return blocks


def slowdown(box: Sandbox, agent: int, seconds: int) -> Iterator[Figure]:
    with Discovery(box, SHOP):
        load(box, 2)
        client = box.spawn(wrk_command(2 * seconds), "client", stdout=subprocess.DEVNULL)
        with contextlib.closing(PacketPrograms(agent)) as programs:
            blocks = blocks_compare(programs, seconds)
        assert client.poll() is None
        client.kill()
        client.wait()
    losses = [100 - 100 * watched / plain for plain, watched in blocks]
    mean = statistics.mean(losses)
    margin = 2 * statistics.stdev(losses) / math.sqrt(len(losses))
    yield Figure(f"    slowed by discovery, mean of {len(losses)} blocks", [mean], "%", at_most=2)
    yield Figure("    its 95% confidence interval", [mean - margin, mean + margin], "%")


def discovery(box: Sandbox, rounds: int) -> Iterator[Figure]:
    """The proxy has one core to itself, and its client and upstream share the other."""
    far = lay_out(box, 80).end
    agent = box.standing_agent().pid
    os.sched_setaffinity(0, {1})
    start_nginx(box, "server", far)
    near = End(box.host, "lo", "127.0.0.1", "::1")
    proxy = start_nginx(box, "shop", near, PROXY % far.ipv4, 8080)
    os.sched_setaffinity(proxy.pid, {0})
    yield Figure("nginx as a proxy: unwatched", [load(box)[1]], "/s")
    yield from slowdown(box, agent, SECONDS_PER_ROUND * rounds)

    with Discovery(box, SHOP) as watch, programs_timed():
        before = program_nanoseconds(agent), cpu_seconds([agent])
        requests, rate = load(box, 3)
        spent = (program_nanoseconds(agent) - before[0]) / requests
        own = (cpu_seconds([agent]) - before[1]) / requests
        [upstream] = watch.findings()["dependencies"].values()
    yield Figure("    BPF time per request, in all three processes", [spent], "ns")
    yield Figure("    the agent's time per request", [1e9 * own], "ns")
    yield Figure("    the proxy's time per request", [1e9 / rate], "ns")
    yield Figure("    calls counted, of those made", [100 * upstream["calls"] / requests], "%")


class Holder:
    """Connections that wait in their listener's queue, so that only one end takes a descriptor."""

    def __init__(self, address: tuple[str, int]) -> None:
        self.address = address
        self.sockets: list[socket.socket] = []

    def open(self) -> None:
        self.sockets = [socket.create_connection(self.address) for _ in range(CONNECTIONS_EACH)]

    def close(self) -> None:
        for sock in self.sockets:
            sock.close()

    def speak(self) -> None:
        for sock in self.sockets:
            sock.send(b"?")


def listen(port: int) -> socket.socket:
    return socket.create_server(("", port), backlog=CONNECTIONS_EACH + 1)


def maps_mib(pid: int) -> float:
    """What the kernel says that they take, which on newer kernels includes what sockets carry."""
    held: dict[str, int] = {}
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            held |= {number: int(size) for size, number in
                     re.findall(r"memlock:\s+(\d+)\nmap_id:\s+(\d+)", info.read_text())}
    return sum(held.values()) / 2**20


def slab_mib() -> float:
    return int(re.findall(r"SUnreclaim:\s+(\d+)", Path("/proc/meminfo").read_text())[0]) / 1024


def discovery_memory(box: Sandbox, _rounds: int) -> Iterator[Figure]:
    far = lay_out(box, 80).end
    server = box.worker("server", far.netns)
    ports = range(7000, 7000 + HOLDERS)
    listeners = [server.keep(listen, port) for port in ports]
    holders = [box.worker("shop").keep(Holder, (far.ipv4, port)) for port in ports]
    agent = box.standing_agent().pid

    def measure(title: str, opened: str) -> Iterator[Figure]:
        began, slab = time.monotonic(), slab_mib()
        with Discovery(box, SHOP) as watch:
            start = time.monotonic() - began
            for holder in holders:
                if opened == "connections":
                    holder.open()
                holder.speak()
            found = sum(one[opened] for one in watch.findings()["dependencies"].values())
            assert found == HOLDERS * CONNECTIONS_EACH, found
            maps, slab = maps_mib(agent), slab_mib() - slab
        yield Figure(f"{found:,} connections, {title}: agent's peak",
                     [resident_mib(agent, "VmHWM")], "MiB", at_most=64)
        yield Figure("    its BPF maps", [maps], "MiB")
        if opened == "already_open":
            yield Figure("    growth of the kernel's slabs", [slab], "MiB")
        yield Figure("    time to start", [start], "s")

    for holder in holders:
        holder.open()
        holder.speak()
    yield from measure("already open", "already_open")
    for holder, listener, port in zip(holders, listeners, ports):
        listener.close()
        holder.close()
        server.keep(listen, port)
    yield from measure("made meanwhile", "connections")
