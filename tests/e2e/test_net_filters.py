"""Other people's qdiscs and tc programs go on working, and see each packet once."""

import re
import socket

from tests.e2e.lanes import borrow
from tests.e2e.scenes import DELAY, SLOW, Scene, lost
from tests.e2e.surroundings import (LINES, assert_all_struck, assert_only_own_changes, assert_takes,
                                    await_delay, through_every_line)
from tests.harness.commands import flags
from tests.harness.datagrams import datagram_socket
from tests.harness.kernels import guest_sample
from tests.harness.testing import cases
from tests.harness.timing import pause, scaled, span
from tests.harness.traffic import NUMBER, open_socket
from tests.harness.witness import ACCEPT, Witness, has_tcx

SIDES = ["egress", "ingress"]
COUNT = 20


class Mirror:
    """A u32 filter that copies the echo traffic to another link, and passes it on."""

    def __init__(self, box, device, side, priority):
        self.netns, self.index = box.host, 100 * priority + SIDES.index(side)
        port = "dport" if side == "egress" else "sport"
        box.host.tc(f"filter add dev {device} {side} prio {priority} protocol ip u32 "
                    f"match ip {port} 7000 0xffff "
                    f"action mirred egress mirror index {self.index} dev to-sink continue")

    def packets(self):
        text = self.netns.output("tc", "-s", "actions", "get", "action", "mirred", "index",
                                 str(self.index))
        return int(re.search(r"(\d+) pkt", text)[1])


def assert_seen_once(scene, witnesses, mirrors=(), times=1):
    for witness in witnesses:
        witness.testify()
    before = [mirror.packets() for mirror in mirrors]
    assert lost(scene.client.burst(scene.address, COUNT, linger=3)) == 0
    seen = [witness.testify().packets for witness in witnesses]
    seen += [mirror.packets() - earlier for mirror, earlier in zip(mirrors, before)]
    assert seen == [COUNT * times] * len(seen)


def test_programs_from_before_and_during_the_run(box):
    scene = Scene(box)
    scene.add_clsact()
    box.neighbour("sink")

    def add_programs(priority):
        links = [Witness(box.host, "to-far", side) for side in SIDES]
        filters = [Witness(box.host, "to-far", side).add_filter("prio 1") for side in SIDES]
        return (filters + [link for link in links if link.add_tcx()],
                [Mirror(box, "to-far", side, priority) for side in SIDES])

    witnesses, mirrors = add_programs(2)
    run = through_every_line(box)
    assert_seen_once(scene, witnesses, mirrors)
    more_witnesses, more_mirrors = add_programs(3)
    pause(0.5)
    assert_seen_once(scene, witnesses + more_witnesses, mirrors + more_mirrors)
    assert_all_struck(run)
    assert_only_own_changes(box)
    assert_seen_once(scene, witnesses + more_witnesses, mirrors + more_mirrors)


def test_programs_on_loopback(box):
    scene = Scene(box, "lo4")
    box.host.tc("qdisc add dev lo clsact")
    witnesses = [Witness(box.host, "lo", side, ACCEPT).add_filter() for side in SIDES]
    run = through_every_line(box)
    assert_seen_once(scene, witnesses, times=2)
    assert_all_struck(run)


def test_a_plug_in_that_takes_every_packet_at_the_same_priority(box):
    """It arrives after Squall has made the qdisc, which then has to stay."""
    scene = Scene(box)
    with box.fault("net.delay", cgroup="shop", **SLOW):
        box.host.tc("qdisc replace dev to-far clsact")
        plug_in = Witness(box.host, "to-far", "egress", ACCEPT).add_filter("prio 1 handle 1")
        await_delay(scene.link)
        assert_seen_once(scene, [plug_in])
    assert_only_own_changes(box, "ffff: dev lo")
    assert_seen_once(scene, [plug_in])


def test_a_u32_filter_at_the_first_priority(box):
    scene = Scene(box)
    scene.add_clsact()
    box.neighbour("sink")
    mirror = Mirror(box, "to-far", "egress", 1)
    with box.fault("net.delay", cgroup="shop", **SLOW):
        assert_takes(scene.link, DELAY)
        # Without tcx nothing can stand in front of it, so it sees a packet return from its line.
        assert_seen_once(scene, [], [mirror], times=1 if has_tcx(box.host) else 2)
    assert_seen_once(scene, [], [mirror])


def test_an_ingress_qdisc(box):
    scene = Scene(box)
    box.host.tc("qdisc add dev to-far ingress")
    witness = Witness(box.host, "to-far", "ingress").add_filter()
    if has_tcx(box.host):
        with box.fault("net.delay", cgroup="shop", direction="both", **SLOW):
            assert_takes(scene.link, 2 * DELAY)
            assert_seen_once(scene, [witness])
    else:
        reason = box.inject("net.delay", cgroup="shop", **SLOW).verdict("refused")["reason"]
        assert "to-far" in reason and "ingress qdisc" in reason
    assert_seen_once(scene, [witness])


@guest_sample("veth4")
@cases(path=["veth4", "lo4"])
def test_mark_and_priority_survive_and_a_root_qdisc_sorts_by_them(box, path):
    scene = Scene(box, path)
    device = "lo" if path == "lo4" else "to-far"
    box.host.tc(f"qdisc add dev {device} root handle 7: htb default 6",
                f"qdisc add dev {device} clsact",
                *(f"class add dev {device} parent 7: classid 7:{number} htb rate 1gbit quantum 9000"
                  for number in (5, 6)))
    witness = Witness(box.host, device, "egress").add_filter()
    sink = borrow(scene.server, datagram_socket, scene.address._replace(port=7001))
    sink.settimeout(scaled(5))
    marked = borrow(scene.client, open_socket, scene.address, "udp")
    marked.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 0x7ace0001)
    marked.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, 0x70005)

    run = through_every_line(box)
    witness.testify()
    for number in range(COUNT):
        marked.sendto(NUMBER.pack(number), sink.getsockname())
    assert [sink.recv(64) for _ in range(COUNT)] == [NUMBER.pack(n) for n in range(COUNT)]
    assert witness.testify() == (COUNT, 0x7ace0001, 0x70005)
    assert f" {COUNT} pkt" in box.host.output(*f"tc -s class show dev {device} classid 7:5".split())
    assert_all_struck(run)


@guest_sample("0")
@cases(first_to_end=[0, 1])
def test_two_agents_on_one_device(box, first_to_end):
    scene = Scene(box)
    local = scene.client.connect(scene.bystander.serve_echo("127.0.0.1"))
    homes = [["env", f"SQUALL_STATE_DIR={box.folder / name}"] for name in ("one", "two")]
    words = flags(cgroup="shop", direction="both", for_=span(60), detach=True)
    runs = [box.squall("inject", "net.delay", *words, *flags(**keys), through=home).exits(0).stdout
            for home, keys in zip(homes, LINES.values())]
    assert len(box.squalls("agent")) == 2
    for index, delay in ((first_to_end, 4 * DELAY), (1 - first_to_end, 2 * DELAY)):
        assert_takes(scene.link, delay)
        assert_takes(local, delay)
        box.squall("stop", runs[index].strip(), through=homes[index]).exits(0)
    assert_takes(scene.link, 0)
