"""A fault on some processes takes all their sockets, and no others in their cgroup."""

import ctypes
import os
import socket
import subprocess
from pathlib import Path

from tests.e2e.lanes import accept, borrow, listen
from tests.e2e.scenes import DELAY, SLOW, Scene, assert_silent, ping_times
from tests.e2e.surroundings import assert_takes, await_delay, end_worker, set_sysctl
from tests.harness import linux
from tests.harness.kernels import guest_sample, on_both
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled
from tests.harness.traffic import Address, Connection, EchoServer, in_background

HOST_ONLY = True

PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP = 28, 4
KEYS = ["pid", "process", "args", "user", "listens"]


def become_user(uid):
    """It keeps the capabilities that the tests' sockets need."""
    linux.call("prctl", PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)
    os.setuid(uid)


def set_arguments(text):
    start, end = map(int, Path("/proc/self/stat").read_text().rpartition(")")[2].split()[45:47])
    ctypes.memmove(start, text.encode().ljust(end - start, b"\0"), end - start)


def unique_uid():
    return 2_000_000_000 + os.getpid()


def distinguish(worker, key):
    """Returns a target that only this worker matches on the whole machine. It listens on 7100."""
    if key == "args":
        worker.call(set_arguments, f"--id={worker.name}")
    if key == "user":
        worker.call(become_user, unique_uid())
    return {key: {"pid": worker.pid, "process": worker.name, "args": f"^--id={worker.name}$",
                  "user": unique_uid(), "listens": 7100}[key]}


@on_both
@guest_sample("pid")
@cases(key=KEYS)
def test_each_key_takes_open_and_new_sockets(box, key):
    scene = Scene(box)
    target, neighbour = scene.client, box.worker("shop")
    services = [worker.serve_echo(scene.wire.near.ipv4, port)
                for worker, port in ((target, 7100), (neighbour, 7101))]
    keys = distinguish(target, key)

    def connections(worker, service):
        return [worker.connect(scene.address), scene.server.connect(service),
                scene.server.connect(service, "udp")]

    struck, spared = connections(target, services[0]), connections(neighbour, services[1])
    for connection in struck + spared:
        assert connection.round_trip() is not None
    membership = Path(f"/proc/{target.pid}/cgroup").read_text()
    with box.fault("net.delay", direction="both", **keys, **SLOW):
        # The first packet of each counts too, and most of them come from outside.
        for connection in struck + connections(target, services[0]):
            assert connection.round_trip() >= scaled(2 * DELAY) * 0.99
        for connection in spared + connections(neighbour, services[1]):
            assert_takes(connection, 0)
        assert Path(f"/proc/{target.pid}/cgroup").read_text() == membership
    assert_takes(struck[0], 0)


@cases(path=["veth6", "lo4"])
def test_a_process_is_cut_off_from_callers(box, path):
    scene = Scene(box, path)
    host = scene.wire.near.ipv6 if path == "veth6" else scene.address.host
    service, other = Address(host, 7100), box.worker("shop").serve_echo(host, 7101)
    echo = scene.client.keep(EchoServer, Address("::", 7100))
    old = scene.server.connect(service)
    assert old.round_trip() is not None
    with box.fault("net.partition", pid=scene.client.pid, direction="in"):
        assert_silent(old)
        assert_silent(scene.server.connect(service, "udp"))
        assert echo.get("datagrams") == 0
        assert scene.server.dial(service, timeout=0.2) == "silence"
        assert_takes(scene.server.connect(other), 0)


@on_both
@guest_sample("pid")
@cases(setting={"pid": ("veth4", "pid", "::"), "cgroup": ("veth4", "cgroup", "10.77.1.1"),
                "loopback": ("lo6", "pid", "::1")})
def test_a_connection_in_the_accept_queue(box, setting):
    path, key, bound = setting
    scene = Scene(box, path)
    host = scene.wire.near.ipv4 if path == "veth4" else scene.address.host
    owners = {7100: scene.client, 7101: scene.bystander}
    listeners = {port: owner.keep(listen, Address(bound, port)) for port, owner in owners.items()}
    callers = {port: borrow(scene.server, socket.create_connection, (host, port))
               for port in owners}

    def arrives(sender, receiver):
        sender.send(b"x")
        receiver.settimeout(scaled(0.2))
        try:
            return receiver.recv(1) == b"x"
        except TimeoutError:
            return False

    with box.fault("net.partition", **{key: scene.client.pid if key == "pid" else "shop"}):
        pause(0.4)
        for port, owner in owners.items():
            accepted = borrow(owner, accept, listeners[port].fileno())
            assert arrives(callers[port], accepted) == (owner is scene.bystander)
            assert arrives(accepted, callers[port]) == (owner is scene.bystander)


@cases(kind={"raw": "1 0", "datagram": "0 0"}, direction=["out", "in"])
def test_a_running_ping(box, kind, direction):
    scene = Scene(box, "veth4" if direction == "out" else "veth6")
    set_sysctl(box.host, "ipv4/ping_group_range", kind)
    logs = [box.folder / name for name in ("target.log", "neighbour.log")]
    command = ["ping", "-nc2000", f"-i{scaled(0.02)}", scene.address.host]
    pings = [box.spawn(command, "shop", stdout=log.open("w"), stderr=subprocess.STDOUT)
             for log in logs]

    def next_times(log):
        start = len(ping_times(log.read_text())) + 2
        eventually("replies", lambda: len(ping_times(log.read_text())) > start + 4)
        return ping_times(log.read_text())[start:]

    assert all(min(next_times(log)) < scaled(DELAY) / 2 for log in logs)
    with box.fault("net.delay", pid=pings[0].pid, direction=direction, **SLOW):
        assert min(next_times(logs[0])) >= scaled(DELAY) * 0.99
        assert min(next_times(logs[1])) < scaled(DELAY) / 2


def test_a_socket_from_before_its_process_joined_the_cgroup(box):
    scene = Scene(box)
    early, late = box.worker("elsewhere"), box.worker("elsewhere")
    links = [worker.connect(scene.address) for worker in (early, late)]
    (box.cgroup("shop") / "cgroup.procs").write_text(str(early.pid))
    with box.fault("net.delay", cgroup="shop", **SLOW):
        assert_takes(links[0], DELAY)
        newer = late.connect(scene.address, "udp")
        assert_takes(links[1], 0)
        assert_takes(newer, 0)
        (box.cgroup("shop") / "cgroup.procs").write_text(str(late.pid))
        await_delay(links[1])
        await_delay(newer)


@cases(key=["process", "user"])
def test_a_short_lived_process_is_struck_from_its_first_packet(box, key):
    scene = Scene(box)
    keys = distinguish(scene.client, key)
    with box.fault("net.refuse", **keys):
        for _ in range(8):
            worker = box.worker("shop", name=scene.client.name)
            distinguish(worker, key)
            assert worker.dial(scene.address) == "ECONNREFUSED"
            end_worker(worker)
        assert box.worker("shop", name=scene.client.name + "x").dial(scene.address) == "connected"


def connect_on_a_thread(address, name):
    made = []

    def make():
        linux.call("prctl", linux.PR_SET_NAME, name)
        made.append(Connection(address))

    in_background(make).join()
    return made[0]


def test_a_threads_name_does_not_count(box):
    scene = Scene(box)
    name = scene.client.name
    with box.fault("net.delay", process=name, **SLOW):
        assert_takes(scene.client.keep(connect_on_a_thread, scene.address, "pool-1"), DELAY)
        assert_takes(scene.bystander.keep(connect_on_a_thread, scene.address, name), 0)


def test_keys_combine(box):
    scene = Scene(box)
    name = scene.client.name

    def make(cgroup="shop", name=name, uid=unique_uid()):
        worker = box.worker(cgroup, name=name)
        worker.call(become_user, uid)
        return worker

    def cast():
        return [make(), make(cgroup="other"), make(name=name + "x"), make(uid=0)]

    old = [worker.connect(scene.address) for worker in cast()]
    with box.fault("net.delay", cgroup="shop", process=name, user=unique_uid(), **SLOW):
        for links in (old, [worker.connect(scene.address) for worker in cast()]):
            assert_takes(links[0], DELAY)
            for link in links[1:]:
                assert_takes(link, 0)


def test_faults_on_two_processes_of_one_connection_add_up(box):
    scene = Scene(box, "lo4")
    link = scene.client.connect(scene.address)
    with box.fault("net.delay", pid=scene.client.pid, **SLOW):
        with box.fault("net.delay", listens=7000, **SLOW):
            assert_takes(link, 2 * DELAY)
        assert_takes(link, DELAY)
        assert_takes(scene.bystander.connect(scene.address), 0)
