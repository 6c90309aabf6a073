"""dns.error and dns.delay, between real resolvers and dnsmasq."""

import os
import re
import signal
import socket
import struct
import time

from tests.e2e.lanes import Run
from tests.e2e.scenes import fault
from tests.e2e.surroundings import nft
from tests.harness import linux
from tests.harness.kernels import on_both
from tests.harness.names import query, start_dnsmasq
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span
from tests.harness.traffic import Address, open_socket

HOST_ONLY = True
CODES = {"nxdomain": 3, "servfail": 2, "refused": 5}
DELAY = 0.2
LARGE = ",".join(["x" * 250] * 3)
ZONE = ["--address=/test/192.0.2.1", "--local=/test/", "--edns-packet-max=4096",
        *(f"--txt-record=large.example,{number}{LARGE}" for number in range(4))]


class Resolver:
    """One UDP socket, kept for all of its queries."""

    def __init__(self, host, connected=True, source=None):
        self.server, self.connected = Address(host, 53), connected
        self.sock = open_socket(self.server, "udp")
        if source:
            self.sock.bind((source, 0))
        if connected:
            self.sock.connect(self.server)

    def ask(self, name, patience=5):
        """The response code, or None after silence."""
        self.sock.settimeout(scaled(patience))
        if self.connected:
            self.sock.send(query(name))
        else:
            self.sock.sendto(query(name), self.server)
        try:
            response, sender = self.sock.recvfrom(4096)
        except TimeoutError:
            return None
        except ConnectionRefusedError:
            return "no server"
        assert sender[:2] == self.server and response[:2] == query(name)[:2]
        return response[3] & 15

    def time(self, name):
        start = time.monotonic()
        assert self.ask(name) == 0
        return time.monotonic() - start


def ask_in_one_stream(host, names, answers):
    """The place of each name that was answered, and its response code, in the order they came."""
    with socket.create_connection((host, 53), scaled(5)) as sock, sock.makefile("rb") as stream:
        for number, name in enumerate(names):
            sock.sendall(struct.pack("!H", len(query(name))) + query(name, number))
        responses = [stream.read(int.from_bytes(stream.read(2))) for _ in range(answers)]
    return [(response[1], response[3] & 15) for response in responses]


def serve(box, path):
    """Starts a server, and returns its IPv4 and IPv6 addresses."""
    far = box.neighbour().far
    netns, *hosts = (far.netns, far.ipv4, far.ipv6) if path == "veth" else (
        box.host, "127.0.0.1", "::1")
    start_dnsmasq(box, "names", netns, hosts[0], f"--listen-address={hosts[1]}", *ZONE)
    return hosts


def dig(box, host, *words):
    return box.output(["dig", "-r", "+tries=1", f"@{host}", *words], "shop")


def resolvers(worker, hosts):
    return [worker.keep(Resolver, host, connected) for host in hosts for connected in (True, False)]


@on_both
def test_udp_queries_of_the_target_fail_by_name(box):
    hosts = serve(box, "veth")
    early, others = resolvers(box.worker("shop"), hosts), resolvers(box.worker("other"), hosts)
    assert [resolver.ask("db.test") for resolver in early] == [0] * 4
    with box.fault("dns.error", cgroup="shop", names=["DB.test.", "*.eu.test"]):
        for resolver in early:
            names = ["db.test", "dB.TeSt", "a.b.eu.test", "eu.test", "xdb.test"]
            assert [resolver.ask(name) for name in names] == [2, 2, 2, 0, 0]
        assert [resolver.ask("db.test") for resolver in others] == [0] * 4
    assert [resolver.ask("db.test") for resolver in early] == [0] * 4


@cases(path=["veth", "lo"])
def test_each_error_and_delay(box, path):
    hosts, shop = serve(box, path), box.worker("shop")
    errors = [*CODES, "timeout"]
    run = Run(box, *(fault("dns.error", error=error, names=f"{error}.test") for error in errors),
              fault("dns.delay", delay=span(DELAY), names="slow.test"))
    for resolver in resolvers(shop, hosts):
        assert [resolver.ask(f"{error}.test") for error in CODES] == list(CODES.values())
        assert resolver.ask("timeout.test", 0.05) is None
        assert resolver.time("slow.test") >= scaled(DELAY)
        assert min(resolver.time("quick.test") for _ in range(3)) < scaled(DELAY / 2)
    for host in hosts:
        names = [f"{name}.test" for name in ["slow", *errors, "quick"]]
        answers = shop.call(ask_in_one_stream, host, names, 5)
        assert answers == [(1, 3), (2, 2), (3, 5), (5, 0), (0, 0)]
        for transport in ("+notcp", "+tcp"):
            text = dig(box, host, transport, "+ignore", "+bufsize=4096", "nxdomain.test",
                       "large.example", "TXT")
            assert re.findall(r"status: (\w+)", text) == ["NXDOMAIN", "NOERROR"]
            assert text.count("x" * 250) == 12 and text.count("EDNS: version: 0") == 2
            assert "warning" not in text.lower()
    assert [result["affected"] for result in run.stop()] == [10, 6, 6, 6, 6]


def test_glibc(box):
    hosts = serve(box, "veth")
    settings = box.write("resolv.conf", "")
    linux.bind(str(settings), "/etc/resolv.conf")

    def look_up(name, cgroup="shop"):
        return box.output(["getent", "-s", "dns", "ahosts", name], cgroup)

    box.worker("shop")
    box.cgroup("other")
    with box.fault("dns.error", cgroup="shop", error="nxdomain", names="db.test"):
        for text in (f"nameserver {hosts[0]}\n", f"nameserver {hosts[1]}\noptions use-vc\n"):
            settings.write_text(text)
            assert look_up("db.test") == ""
            assert "192.0.2.1" in look_up("web.test")
            assert "192.0.2.1" in look_up("db.test", "other")
    assert "192.0.2.1" in look_up("db.test")


def test_resolver_behind_nat_as_in_docker(box):
    host, shop = "127.0.0.11", box.worker("shop")
    start_dnsmasq(box, "names", box.host, host, *ZONE, port=5300)
    nft(box.host, nat_output=f"ip daddr {host} meta l4proto {{ tcp, udp }} th dport 53 "
                             f"dnat ip to {host}:5300")
    early = resolvers(shop, [host])
    assert [resolver.ask("db.test") for resolver in early] == [0, 0]
    with box.fault("dns.error", cgroup="shop", names="db.test"):
        for resolver in early + resolvers(shop, [host]):
            assert [resolver.ask("db.test"), resolver.ask("web.test")] == [2, 0]
        assert shop.call(ask_in_one_stream, host, ["db.test", "web.test"], 2) == [(0, 2), (1, 0)]
    assert [resolver.ask("db.test") for resolver in early] == [0, 0]


def test_the_path_to_the_server_is_as_it_was(box):
    hosts, shop = serve(box, "veth"), box.worker("shop")
    dead = box.neighbour("dead").far
    box.host.ip("address add 10.77.1.9/24 dev to-far")
    nft(box.namespaces[1], filter_input="ip saddr 10.77.1.9 udp dport 53 drop")
    with box.fault("dns.error", cgroup="shop", names="db.test"):
        for host in (dead.ipv4, dead.ipv6, "127.0.0.1", "::1"):
            assert shop.keep(Resolver, host).ask("web.test") == "no server"
        for connected in (True, False):
            assert shop.keep(Resolver, hosts[0], connected, "10.77.1.9").ask("a.test", 0.1) is None
        with box.fault("net.delay", cgroup="shop", delay=span(DELAY)):
            resolver = shop.keep(Resolver, hosts[0])
            fastest = min(resolver.time("web.test") for _ in range(3))
            assert scaled(DELAY) <= fastest < scaled(DELAY * 1.5)


def test_queries_go_straight_through_once_the_agent_is_killed(box):
    hosts, shop = serve(box, "veth"), box.worker("shop")
    early = resolvers(shop, hosts)
    box.detach("dns.error", cgroup="shop")
    assert [resolver.ask("db.test") for resolver in early] == [2] * 4
    os.kill(box.the("agent"), signal.SIGKILL)
    eventually("an answer", lambda: early[0].ask("db.test", 0.1) == 0, within=3)
    assert [resolver.ask("db.test") for resolver in early] == [0] * 4
    assert shop.call(ask_in_one_stream, hosts[0], ["db.test"], 1) == [(0, 0)]
