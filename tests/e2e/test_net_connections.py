"""net.reset and net.refuse, which work on connections."""

import errno
import select
import socket
import time

from tests.e2e.lanes import (DIRECTIONS, WAYS, Ground, Run, assert_share, assert_whole, borrow,
                             in_each_direction, listen, measure, step)
from tests.e2e.scenes import PATHS
from tests.harness.kernels import host_only
from tests.harness.timing import eventually, scaled, span
from tests.harness.traffic import Address, Connection, dial, in_background, open_socket
from tests.harness.transfers import pump

BOTH_RESET = ["ECONNRESET"] * 2
SO_MAX_PACING_RATE = 47


def pending_error(sock, within):
    """Waits without reading or writing, so the connection stays idle."""
    watch = select.poll()
    watch.register(sock, select.POLLERR)
    watch.poll(scaled(within) * 1000)
    return errno.errorcode.get(sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))


def errors(transfer, within=2):
    return [pending_error(end, within) for end in (transfer.sender, transfer.receiver)]


def assert_alive(transfers):
    pump(transfers)
    for transfer in transfers:
        assert transfer.received == transfer.size and errors(transfer, 0) == [None, None]


def fill(transfer):
    """Until the receiver's window is closed. Its buffer shrinks first, so it may drop some."""
    transfer.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    while select.select([], [transfer.sender], [], 0.01)[1]:
        transfer.write()
    return transfer


def test_reset_breaks_idle_connections_at_both_ends(box):
    ground = Ground(box)
    idle = [ground.transfer(path, port, size=5000)
            for path in PATHS for port in DIRECTIONS.values()]
    pump(idle[::2])
    idle += [fill(ground.transfer(path, 7003, way)) for path in ("veth4", "lo6") for way in WAYS]
    spared = [ground.transfer(path, 7003, size=100, owner=ground.bystander) for path in PATHS]
    spared += [ground.transfer(path, 7004, size=100) for path in PATHS]
    datagrams = [ground.lane(path, 7003) for path in PATHS]
    run = Run(box, *in_each_direction("net.reset"))
    for transfer in idle:
        assert (found := errors(transfer)) == BOTH_RESET, found
    assert_alive(spared)
    assert_whole(measure(datagrams, 1))
    assert all(result["affected"] >= 4 for result in run.stop())
    assert_alive([ground.transfer(path, 7003, size=100) for path in PATHS])


def test_reset_of_a_probe_reaches_the_peer_too(box):
    """A keep-alive or window probe is numbered one below what the peer expects."""
    ground = Ground(box)
    transfer = ground.transfer("veth4", 7001, size=100)
    pump([transfer])
    # Bound to a device, it is not found while it is idle.
    transfer.sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE,
                               ground.wire.near.device.encode())
    run = Run(box, step("net.reset", 7001))
    transfer.sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
    transfer.sender.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    assert errors(transfer, 3) == BOTH_RESET
    run.stop()


def test_reset_breaks_busy_connections_at_both_ends(box):
    ground = Ground(box)
    busy = [ground.transfer(path, 7001, way) for path in PATHS for way in WAYS]
    for transfer in busy:
        transfer.sender.setsockopt(socket.SOL_SOCKET, SO_MAX_PACING_RATE, 200_000)
    # The agent loads its programs before the transfers compete with it.
    box.standing_agent()
    thread = in_background(pump, busy)
    run = Run(box, step("net.reset", 7001))
    thread.join(scaled(5))
    for transfer in busy:
        assert transfer.received > 0 and transfer.outcome() == BOTH_RESET
    run.stop()


def test_reset_reaches_a_peer_that_missed_data_and_cannot_answer(box):
    """It would challenge an inexact reset, but its firewall lets only resets by."""
    ground = Ground(box)
    transfers = [ground.transfer(path, 7001, size=100) for path in PATHS[:2]]
    ground.wire.far.netns.output("nft", "-f", "-", text="""table inet deaf {
        chain input { type filter hook input priority 0; tcp dport 7001 tcp flags & rst == 0 drop; }
        chain output { type filter hook output priority 0; tcp sport 7001 drop; }
    }""")
    for transfer in transfers:
        transfer.write()
    run = Run(box, step("net.reset", 7001))
    for transfer in transfers:
        assert errors(transfer) == BOTH_RESET
    run.stop()


@host_only
def test_reset_breaks_connections_whose_packets_are_being_delayed(box):
    ground = Ground(box)
    held = [ground.transfer(path, 7001, way, size=100) for path in PATHS for way in WAYS]
    delay = Run(box, step("net.delay", 7001, delay=span(30), direction="both"))
    for transfer in held:
        transfer.write()
    reset = Run(box, step("net.reset", 7001))
    for transfer in held:
        assert errors(transfer) == BOTH_RESET
    reset.stop()
    delay.stop()


def test_reset_breaks_new_connections_as_soon_as_they_are_open(box):
    ground = Ground(box)
    run = Run(box, *in_each_direction("net.reset"))
    for path in PATHS:
        for port in DIRECTIONS.values():
            address = ground.server(path, port)
            sock = borrow(ground.shop, open_socket, address, "tcp")
            error = errno.errorcode.get(sock.connect_ex(address)) or pending_error(sock, 1)
            assert error == "ECONNRESET"
    run.stop()


@host_only
def test_each_pulse_of_a_reset_breaks_what_was_opened_in_between(box):
    ground = Ground(box)
    run = Run(box, step("net.reset", 7001, 100, pulse={"active": span(0.1), "idle": span(0.5)}))

    def phase():
        return run.progress(0, time.time()) * 100 % 0.6

    for path in ("veth6", "lo4"):
        eventually("a rest", lambda: 0.15 < phase() < 0.25)
        transfer = ground.transfer(path, 7001, size=100)
        assert_alive([transfer])
        assert errors(transfer) == BOTH_RESET
        # The run's clock is read a little late, so a prompt reset can seem to precede its pulse.
        assert not 0.35 < phase() < 0.55
    run.stop()


def test_refuse_in_each_direction(box):
    ground = Ground(box)
    services = {path: Address(ground.paths[path][0], 8000) for path in PATHS}
    for near, _ in services.values():
        for port in (8000, 8001):
            ground.shop.keep(listen, Address(near, port))

    def outcomes(port):
        return [{ground.shop.dial(ground.server(path, 7001)) for path in PATHS},
                {ground.paths[path][2].dial(services[path]._replace(port=port)) for path in PATHS}]

    refused, connected = {"ECONNREFUSED"}, {"connected"}
    old = [ground.transfer(path, 7001, size=100) for path in PATHS]
    for keys, expected in (({"direction": "in"}, [connected, refused]),
                           ({"direction": "both"}, [refused, refused]),
                           ({"direction": "out"}, [refused, connected])):
        run = Run(box, step("net.refuse") | keys)
        assert outcomes(8000) == expected
        assert_alive(old)
        assert run.stop()[0]["affected"] == 4 * expected.count(refused)

    run = Run(box, step("net.refuse") | {"port": 8000})
    assert outcomes(8000) == [connected, refused] and outcomes(8001) == [connected, connected]
    run.stop()
    assert outcomes(8000) == [connected, connected]


def connect_datagrams(address):
    try:
        Connection(address, "udp").sock.close()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "connected"


def test_refuse_with_other_errors_and_for_udp(box):
    ground = Ground(box)
    names = ["ETIMEDOUT", "ENETUNREACH", "EACCES", "EADDRNOTAVAIL"]
    run = Run(box, *(step("net.refuse", 7001 + index, errno=name)
                     for index, name in enumerate(names)),
              step("net.refuse", 7011, protocol="udp"),
              step("net.refuse", 7012, protocol=["tcp", "udp"], errno="EHOSTUNREACH"))
    expected = {7001 + index: (name, "connected") for index, name in enumerate(names)}
    expected |= {7011: ("connected", "ECONNREFUSED"), 7012: ("EHOSTUNREACH", "EHOSTUNREACH")}
    for path in PATHS:
        for port, outcomes in expected.items():
            address = ground.server(path, port)
            found = ground.shop.dial(address), ground.shop.call(connect_datagrams, address)
            assert found == outcomes
            assert ground.bystander.dial(address) == "connected"
    assert [result["affected"] for result in run.stop()] == [4, 4, 4, 4, 4, 8]


def dial_often(address, count):
    return [dial(address) for _ in range(count)]


@host_only
def test_refuse_by_chance(box):
    ground = Ground(box)
    errors = {7001: "ECONNREFUSED", 7002: "ETIMEDOUT"}
    run = Run(box, *(step("net.refuse", port, errno=name, chance="50%")
                     for port, name in errors.items()))
    for port, name in errors.items():
        outcomes = ground.shop.call(dial_often, ground.server("veth4", port), 120)
        assert set(outcomes) == {name, "connected"}
        assert_share(outcomes.count(name), 120, 0.5)
    run.stop()


def connect_from(port, address):
    Connection(address, "udp", port).sock.close()


def test_refuse_lets_a_dhcp_client_connect_to_renew_its_lease(box):
    ground = Ground(box)
    run = Run(box, step("net.refuse", protocol="udp"))
    for path, client, server in (("veth4", 68, 67), ("veth6", 546, 547)):
        address = Address(ground.paths[path][1], server)
        ground.shop.call(connect_from, client, address)
        assert ground.shop.call(connect_datagrams, address) == "ECONNREFUSED"
    run.stop()
