"""A fault keeps up with its target, its devices and its peers, and cleans up after any of them."""

import os
import signal
import socket
import struct
import subprocess
import time

from tests.e2e.scenes import DELAY, SLOW, Scene, fault, signal_together
from tests.e2e.surroundings import (LINES, assert_only_own_changes, assert_takes, await_delay,
                                    end_worker)
from tests.harness import linux
from tests.harness.kernels import guest_sample, on_both
from tests.harness.network import Wire
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address, in_background, open_socket

HOST_ONLY = True


class Tenant:
    """A process with a cgroup, a namespace and a veth of its own, as in a container."""

    def __init__(self, box):
        self.box, self.name = box, f"t{os.getpid()}"
        self.server = box.worker("backend")
        self.address = self.server.serve_echo("0.0.0.0")._replace(host="10.77.1.1")
        self.start()

    def start(self):
        self.wire = self.box.neighbour("tenant")
        self.worker = self.box.worker("tenant", self.wire.far.netns, self.name)
        self.worker.serve_echo("0.0.0.0", 7100)
        self.link = self.worker.connect(self.address, "udp")

    def remove(self):
        """The veth goes by itself, unless something still holds the namespace."""
        end_worker(self.worker)
        self.box.cgroup("tenant").rmdir()
        self.box.namespaces.pop()
        subprocess.run(["ip", "netns", "delete", "tenant"], check=True)
        eventually("the namespace to die", lambda: "to-tenant" not in self.box.host.ip("link"))


@cases(key=["process", "cgroup", "netns"])
def test_a_target_that_restarts_from_nothing(box, key):
    tenant = Tenant(box)
    target = {key: tenant.name if key == "process" else "tenant"}
    # A host name makes the agent enter the namespace again and again.
    with box.fault("net.delay", **target, **SLOW, **{"except": "localhost"}):
        assert_takes(tenant.link, DELAY)
        tenant.remove()
        pause(0.2)
        tenant.start()
        await_delay(tenant.link)
        assert_takes(tenant.worker.connect(tenant.address), DELAY)
    assert_only_own_changes(box, "clsact")


def test_a_restart_keeps_the_deadline(box):
    tenant = Tenant(box)
    box.detach("net.delay", cgroup="tenant", for_=span(3.5), **SLOW)
    deadline = time.monotonic() + scaled(3.5)
    pause(0.7)
    tenant.remove()
    tenant.start()
    await_delay(tenant.link)
    time.sleep(max(0, deadline - time.monotonic()))
    assert_takes(tenant.link, 0)
    assert_only_own_changes(box, "clsact")


@cases(key=["listens", "pid"])
def test_a_new_listener_is_followed_but_a_pid_is_not(box, key):
    scene = Scene(box)
    service = scene.client.serve_echo(scene.wire.near.ipv4, 7100)
    with box.fault("net.delay", **{key: 7100 if key == "listens" else scene.client.pid}, **SLOW):
        end_worker(scene.client)
        pause(0.2)
        box.worker("shop", name=scene.client.name).serve_echo(*service)
        link = scene.server.connect(service)
        if key == "listens":
            await_delay(link)
        else:
            pause(0.3)
            assert_takes(link, 0)


@on_both
@guest_sample("any-device")
@cases(keys={"any-device": {}, "named-device": {"device": "to-far"}})
def test_a_veth_that_is_made_again(box, keys):
    scene = Scene(box)
    with box.fault("net.delay", cgroup="shop", **keys, **SLOW):
        box.host.ip("link delete to-far")
        Wire.create(box.host, scene.wire.far.netns, 1)
        await_delay(scene.link)
        assert_takes(scene.bystander.connect(scene.address), 0)
    assert_only_own_changes(box, "clsact")


def test_new_interfaces_and_many_that_come_and_go(box):
    scene = Scene(box)
    with box.fault("net.delay", cgroup="shop", **SLOW):
        for _ in range(4):
            box.host.ip(*(f"link add brief{number} type bridge" for number in range(4)))
            pause(0.06)
            box.host.ip(*(f"link delete brief{number}" for number in range(4)))
        wire = box.neighbour("next")
        address = box.worker(netns=wire.far.netns).serve_echo(wire.far.ipv6)
        await_delay(scene.client.connect(address))
        assert_takes(scene.link, DELAY)
    assert_only_own_changes(box, "clsact")


@on_both
def test_a_clsact_qdisc_that_someone_removes(box):
    scene = Scene(box)
    scene.add_clsact()
    with box.fault("net.delay", cgroup="shop", **SLOW):
        for removal in ("filter delete dev to-far egress", "qdisc delete dev to-far clsact"):
            box.host.tc(removal)
            await_delay(scene.link)
    assert_only_own_changes(box, "clsact")


def rename(box, old, new):
    box.host.ip(f"link set {old} down", f"link set {old} name {new}", f"link set {new} up")


def test_a_renamed_device_stays_struck_and_takes_faults_by_its_new_name(box):
    scene = Scene(box)
    with box.fault("net.delay", cgroup="shop", device="to-far", **SLOW):
        rename(box, "to-far", "uplink")
        pause(0.2)
        assert_takes(scene.link, DELAY)
        with box.fault("net.delay", cgroup="shop", device="uplink", **SLOW):
            assert_takes(scene.link, 2 * DELAY)
    assert_only_own_changes(box, "clsact")


def kill_agent(box, with_warden):
    pids = [box.the("warden")] * with_warden + [box.the("agent")]
    box.note_bpf_objects()
    signal_together(pids, signal.SIGKILL)


@on_both
@guest_sample("stop", "all-die")
@cases(ending=["stop", "agent-dies", "all-die"])
def test_devices_that_are_renamed_deleted_and_moved_away(box, ending):
    """Each leaves its name or its index to a stranger's device, with a qdisc of its own."""
    scene = Scene(box)
    box.host.ip("link add doomed index 50 type bridge",
                "link add mover index 51 type veth peer stayer")
    run = box.run({"parallel": [fault("net.delay", **LINES["jitter"]), fault("net.duplicate")]})
    scene.await_fault(run)
    agent = box.the("agent")
    os.kill(agent, signal.SIGSTOP)
    box.host.ip("link set to-far down", "link set to-far name uplink", "link delete doomed",
                "link set mover netns far", "link add to-far index 50 type bridge",
                "link add doomed index 51 type bridge")
    box.host.tc("qdisc add dev to-far clsact", "qdisc add dev doomed clsact")
    if ending == "stop":
        os.kill(agent, signal.SIGCONT)
        pause(0.3)
        run.process.send_signal(signal.SIGINT)
        run.verdict("aborted")
    else:
        kill_agent(box, ending == "all-die")
        run.wait()
        box.squall("recover").exits(0)
    assert_only_own_changes(box, *(f"ffff: dev {name}" for name in ("lo", "uplink", "mover")))
    assert all("clsact" in box.host.tc(f"qdisc show dev {name}") for name in ("to-far", "doomed"))


class NameServer:
    """Gives every name the same addresses, which may be changed as it runs."""

    def __init__(self, *hosts):
        self.hosts = hosts
        self.sock = open_socket(Address("127.0.0.1", 53), "udp")
        self.sock.bind(("127.0.0.1", 53))
        in_background(self.serve)

    def answer(self, query):
        question = query[12:query.index(b"\0", 12) + 5]
        family = socket.AF_INET if question[-3] == 1 else socket.AF_INET6
        records = [socket.inet_pton(family, host) for host in self.hosts
                   if (":" in host) == (family == socket.AF_INET6)]
        return query[:2] + struct.pack("!5H", 0x8180, 1, len(records), 0, 0) + question + b"".join(
            b"\xc0\x0c" + question[-4:] + struct.pack("!IH", 300, len(data)) + data
            for data in records)

    def serve(self):
        while True:
            query, sender = self.sock.recvfrom(512)
            self.sock.sendto(self.answer(query), sender)


@cases(source=["hosts", "dns"])
def test_a_host_name_whose_addresses_change(box, source):
    scene = Scene(box)
    far = scene.wire.far
    far.netns.ip(f"address add 10.77.1.3/24 dev {far.device}")
    moved, other = (scene.client.connect(scene.server.serve_echo(host))
                    for host in (far.ipv6, "10.77.1.3"))
    hosts = box.write("hosts", f"{far.ipv4} duty.test\n" if source == "hosts" else "")
    linux.bind(str(hosts), "/etc/hosts")
    linux.bind(str(box.write("resolv.conf", "nameserver 127.0.0.1\n")), "/etc/resolv.conf")
    names = scene.bystander.keep(NameServer, *([far.ipv4] if source == "dns" else []))
    with box.fault("net.delay", cgroup="shop", peer="duty.test:7000", **SLOW):
        assert_takes(moved, 0)
        if source == "hosts":
            hosts.write_text(f"{far.ipv6} duty.test\n")
        else:
            names.set("hosts", [far.ipv6])
        await_delay(moved)
        assert_takes(scene.link, DELAY)
        assert_takes(other, 0)
