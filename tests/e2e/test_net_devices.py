"""Faults on other devices than a plain veth. A packet that crosses two is struck once."""

import contextlib
import fcntl
import os
import select
import struct

from tests.e2e.scenes import DELAY, SLOW, Scene
from tests.e2e.surroundings import (assert_all_struck, assert_carries, assert_takes, connect_both,
                                    serve_both, through_every_line)
from tests.harness.kernels import guest_only, guest_sample, on_both
from tests.harness.network import End
from tests.harness.testing import cases
from tests.harness.traffic import Address, in_background

HOST_ONLY = True

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454ca, 0x0001, 0x1000


def on_top(wire, *commands):
    """Makes a device `top` at each end, over the veth, which the commands know as {lower}."""
    for end, other in ((wire.near, wire.far), (wire.far, wire.near)):
        end.netns.ip(*(line.format(lower=end.device, remote=other.ipv4) for line in commands))


def open_tun(netns):
    with netns.entered():
        fd = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(fd, TUNSETIFF, struct.pack("16sH22x", b"top", IFF_TUN | IFF_NO_PI))
    return fd


def join_tuns(*namespaces):
    ends = [open_tun(netns) for netns in namespaces]

    def relay():
        while True:
            for end in select.select(ends, [], [])[0]:
                with contextlib.suppress(OSError):
                    os.write(ends[1 - ends.index(end)], os.read(end, 65536))

    in_background(relay)


STACKS = {
    "bridge": ["link add top type bridge", "link set {lower} master top"],
    "macvlan": ["link add top link {lower} type macvlan mode bridge"],
    "vxlan": ["link add top type vxlan id 7 remote {remote} dstport 4789 dev {lower}"],
}


def assert_struck_once_on_top(box, wire):
    near, far = (End(end.netns, "top", f"10.78.0.{number}", f"fd78::{number}")
                 for number, end in enumerate((wire.near, wire.far), 1))
    near.configure()
    far.configure()
    client, bystander = box.worker("shop"), box.worker("other")
    serve_both(box.worker("backend", far.netns), far)
    old = connect_both(client, far)
    assert old[0].round_trip() is not None
    for target in ({"cgroup": "shop"}, {"netns": "host"}):
        run = through_every_line(box, target=target)
        for link in old:
            assert_takes(link, DELAY)
        assert_takes(bystander.connect(Address(far.ipv4, 7000)), DELAY * ("netns" in target))
        if "cgroup" in target:
            assert_carries(client, far)
        assert_all_struck(run)
    with box.fault("net.refuse", cgroup="shop"):
        for host in (far.ipv4, far.ipv6):
            assert client.dial(Address(host, 7000)) == "ECONNREFUSED"


@cases(commands=STACKS)
def test_a_device_on_top_of_another(box, commands):
    wire = box.neighbour()
    on_top(wire, *commands)
    assert_struck_once_on_top(box, wire)


@guest_sample("qinq")
@guest_only
@cases(commands={
    "vlan": ["link add top link {lower} type vlan id 7"],
    "qinq": ["link add outer link {lower} up type vlan proto 802.1ad id 8",
             "link add top link outer type vlan id 7"],
    "ipvlan": ["link add top link {lower} type ipvlan mode l2"],
    "bond": ["link add top type bond", "link set {lower} down", "link set {lower} master top"],
})
def test_a_device_that_needs_a_module(box, commands):
    test_a_device_on_top_of_another(box, commands)


@on_both
def test_a_tun_device(box):
    wire = box.neighbour()
    box.worker("tunnel").call(join_tuns, box.host, wire.far.netns)
    assert_struck_once_on_top(box, wire)


def test_a_bridges_port_counts_only_by_name(box):
    """The host only switches these frames, between two other namespaces."""
    left, right = box.neighbour("left"), box.neighbour("right")
    box.host.ip("link add switch up type bridge", "link set to-left master switch",
                "link set to-right master switch")
    right.far.netns.ip("address add 10.77.1.3/24 dev to-host")
    address = box.worker(netns=right.far.netns).serve_echo("10.77.1.3")
    link = box.worker(netns=left.far.netns).connect(address)
    with box.fault("net.partition", netns="host"):
        assert_takes(link, 0)
        run = through_every_line(box, target={"netns": "host"}, device="to-left")
        assert_takes(link, DELAY)
        assert_all_struck(run)


def test_faults_on_a_bridge_and_on_its_port_add_up(box):
    scene = Scene(box)
    near = scene.wire.near
    box.host.ip(f"address flush dev {near.device}")
    box.host.ip(*(line.format(lower=near.device) for line in STACKS["bridge"]))
    End(box.host, "top", near.ipv4, near.ipv6).configure()
    with box.fault("net.delay", cgroup="shop", direction="both", **SLOW):
        with box.fault("net.delay", cgroup="shop", direction="both", device=near.device, **SLOW):
            assert_takes(scene.link, 4 * DELAY)


def test_jumbo_frames_and_fragments(box):
    scene = Scene(box)
    near, far = scene.wire.near, scene.wire.far
    scene.server.serve_echo(far.ipv6)
    scene.bystander.serve_echo("127.0.0.1")
    scene.bystander.serve_echo("::1")
    for end in (near, far):
        end.netns.ip(f"link set {end.device} mtu 9000")
    run = through_every_line(box, peer=":7000")
    assert_carries(scene.client, far)
    assert_carries(scene.client, End(box.host, "lo", "127.0.0.1", "::1"))
    assert_all_struck(run)
