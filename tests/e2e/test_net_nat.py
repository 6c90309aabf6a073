"""Faults beside nftables: a flow under NAT is struck by either address, and is never broken."""

import dataclasses
import os
import time

from tests.e2e.scenes import DELAY, SLOW, Scene, assert_silent
from tests.e2e.surroundings import (assert_all_struck, assert_carries, assert_takes, connect_both,
                                    make_router, nft, serve_both, through_every_line)
from tests.harness.kernels import guest_sample, on_both
from tests.harness.testing import cases
from tests.harness.timing import scaled
from tests.harness.traffic import Address, open_socket

HOST_ONLY = True

SERVICE4, SERVICE6 = Address("10.77.1.99", 80), Address("fd77:1::99", 80)
STATEFUL = """policy drop
ct state invalid counter drop
ct state established,related accept
meta l4proto ipv6-icmp accept
ct state new th dport 7000 accept"""


class Unconnected:
    """Names the server in each datagram, and takes answers from that address only."""

    def __init__(self, address):
        self.address, self.sock = address, open_socket(address, "udp")

    def round_trip(self, timeout=5):
        self.sock.settimeout(scaled(timeout))
        start = time.monotonic()
        self.sock.sendto(b"x", self.address)
        try:
            assert self.sock.recvfrom(1)[1][:2] == self.address
        except TimeoutError:
            return None
        return time.monotonic() - start


def connect_each_way(worker, *addresses):
    return [link for address in addresses for link in (
        worker.connect(address), worker.connect(address, "udp"), worker.keep(Unconnected, address))]


def test_a_stateful_firewall(box):
    scene = Scene(box)
    scene.server.serve_echo(scene.wire.far.ipv6)
    nft(box.host, filter_input=STATEFUL, filter_output=STATEFUL)
    local = scene.bystander.serve_echo("127.0.0.1")
    blocked = scene.server.serve_echo(scene.address.host, 7001)
    old = [scene.client.connect(scene.address), scene.client.connect(local)]
    run = through_every_line(box)
    for link in old + [scene.client.connect(local)]:
        assert_takes(link, DELAY)
    assert_carries(scene.client, scene.wire.far)
    assert scene.client.dial(blocked, timeout=0.2) == "silence"
    assert_all_struck(run)
    with box.fault("net.refuse", cgroup="shop"):
        assert scene.client.dial(scene.address) == scene.client.dial(local) == "ECONNREFUSED"


@on_both
@guest_sample("service")
@cases(named=["service", "real"])
def test_a_service_address_for_a_remote_peer(box, named):
    scene = Scene(box)
    real6 = scene.server.serve_echo(scene.wire.far.ipv6)
    other = scene.server.serve_echo(scene.address.host, 7001)
    nft(box.host, nat_output=f"ip daddr {SERVICE4.host} th dport 80 meta l4proto {{tcp, udp}} "
                             f"dnat ip to {scene.address}\n"
                             f"ip6 daddr {SERVICE6.host} meta l4proto {{tcp, udp}} "
                             f"dnat ip6 to {real6}\n"
                             f"ip daddr {SERVICE4.host} tcp dport 81 dnat ip to {other}")
    peers = [str(peer) for peer in ((SERVICE4, SERVICE6) if named == "service"
                                    else (scene.address, real6))]
    old = connect_each_way(scene.client, SERVICE4)
    run = through_every_line(box, peer=peers)
    for link in old + connect_each_way(scene.client, SERVICE6):
        assert_takes(link, DELAY)
    assert_takes(scene.link, 0 if named == "service" else DELAY)
    assert_takes(scene.client.connect(SERVICE4._replace(port=81)), 0)
    assert_takes(scene.bystander.connect(SERVICE4), 0)
    assert_all_struck(run)
    with box.fault("net.refuse", cgroup="shop", peer=peers):
        assert {scene.client.dial(address) for address in (SERVICE4, SERVICE6)} == {"ECONNREFUSED"}


def test_an_inbound_redirect(box):
    scene = Scene(box)
    near = scene.wire.near
    scene.client.serve_echo(near.ipv4, 7100)
    scene.bystander.serve_echo(near.ipv4, 7101)
    nft(box.host, nat_prerouting="meta l4proto {tcp, udp} th dport 80 redirect to :7100\n"
                                 "tcp dport 81 redirect to :7101")
    run = through_every_line(box, port=7100)
    for link in connect_each_way(scene.server, Address(near.ipv4, 80)):
        # Until the target has answered, nothing shows whose the flow is.
        assert link.round_trip() >= scaled(DELAY / 2) * 0.99
        assert_takes(link, DELAY)
    assert_takes(scene.server.connect(Address(near.ipv4, 81)), 0)
    assert_all_struck(run)


@on_both
@guest_sample("client")
@cases(target={"client": {"cgroup": "shop"}, "server": {"cgroup": "backend"},
               "namespace": {"netns": "host"}})
def test_nat_to_a_local_address_is_spared_and_reported(box, target):
    scene = Scene(box, "lo4")
    scene.server.serve_echo("::1")
    nft(box.host, nat_output="meta l4proto {tcp, udp} th dport 80 redirect to :7000")
    old = connect_each_way(scene.client, SERVICE4)
    idle = scene.server.connect(SERVICE4._replace(host="127.0.0.1"))
    assert all(link.round_trip() for link in old)
    run = through_every_line(box, target=target)
    for link in [idle, *old, *connect_each_way(scene.client, SERVICE4, SERVICE6)]:
        assert_takes(link, 0)
    assert_takes(scene.link, DELAY)
    for result in run.stop()[:3]:
        assert result["details"]["spared"] > 0 and "NAT to a local" in " ".join(result["notes"])
    with box.fault("net.partition", **target):
        assert_silent(old[0])


class Router:
    """The host's namespace, between a client's and a server's."""

    def __init__(self, box):
        self.outer, self.inner = box.neighbour("far"), box.neighbour("home")
        make_router(self.outer, self.inner)
        self.client = box.worker("shop", self.inner.far.netns)
        self.server = box.worker("backend", self.outer.far.netns)
        serve_both(self.server, self.outer.far)

    def connect(self):
        return connect_both(self.client, self.outer.far)


def test_masquerade(box):
    router = Router(box)
    nft(box.host, nat_postrouting="oifname to-far masquerade")
    router.outer.far.netns.ip("route delete 10.77.0.0/16", "route delete fd77::/16")
    peers = [router.outer.far.ipv4, f"[{router.outer.far.ipv6}]"]
    old = router.connect()
    for target in ({"cgroup": "shop"}, {"netns": "host"}):
        run = through_every_line(box, target=target, peer=peers)
        for link in old + router.connect():
            assert_takes(link, DELAY)
        assert_carries(router.client, router.outer.far)
        assert_all_struck(run)


def test_forwarded_traffic_gains_a_routers_delay_once_and_is_not_a_listeners(box):
    router = Router(box)
    listener = box.worker("listener")
    listener.serve_echo("::")
    old = router.connect()
    with box.fault("net.partition", cgroup="listener"):
        for link in old + router.connect():
            assert_takes(link, 0)
        assert router.client.dial(Address(router.outer.near.ipv4, 7000), 0.2) == "silence"
    with box.fault("net.delay", netns="host", **SLOW):
        for link in old:
            assert_takes(link, DELAY)


def test_a_bridge_that_applies_nat_itself(box):
    """As on a Kubernetes node: a pod dials a service address, and the bridge rewrites it."""
    router = Router(box)
    inner = router.inner.near
    box.host.ip(f"address flush dev {inner.device}", "link add pods type bridge nf_call_iptables 1",
                f"link set {inner.device} master pods")
    dataclasses.replace(inner, device="pods").configure()
    nft(box.host, nat_prerouting=f"ip daddr {SERVICE4.host} meta l4proto {{tcp, udp}} "
                                 f"dnat ip to {router.outer.far.ipv4}:7000")
    old = connect_each_way(router.client, SERVICE4)
    assert all(link.round_trip() for link in old)
    run = through_every_line(box, target={"netns": "host"}, device="pods")
    for link in old + connect_each_way(router.client, SERVICE4):
        assert link.round_trip() >= scaled(DELAY / 2) * 0.99
    assert_takes(router.client.connect(Address(router.outer.far.ipv4, 7000)), DELAY)
    assert (run.stop()[0]["details"]["spared"] > 0) == os.path.isdir("/proc/sys/net/bridge")
