"""With the whole host cut off, SSH and what the host needs to stay reachable go on working."""

import socket

from tests.e2e.scenes import Scene, assert_silent
from tests.e2e.surroundings import nft
from tests.harness.kernels import host_only
from tests.harness.sshd import Session, Sshd
from tests.harness.timing import pause, scaled
from tests.harness.traffic import Address

FIREWALL = """policy drop
ct state established accept
ct state new tcp dport {22, 2222} accept
meta l4proto {udp, ipv6-icmp} accept
iif lo accept"""


def test_inbound_ssh_stays_up_for_the_whole_run(box):
    scene = Scene(box)
    near, far = scene.wire.near, scene.wire.far
    nft(box.host, filter_input=FIREWALL)
    server = Sshd(box, 22, 2222)
    addresses = [Address(host, port) for host in (near.ipv4, near.ipv6) for port in (22, 2222)]
    outbound = scene.server.serve_echo(far.ipv4, 22)

    def open_sessions():
        return [Session(server, address, far.netns) for address in addresses]

    sessions = open_sessions()
    assert all(session.answers() for session in sessions)
    with box.fault("net.partition", everything=True, yes=True):
        assert all(session.answers() for session in sessions)
        for netns in (box.host, far.netns):
            netns.ip("neighbour flush all")
        sessions += open_sessions()
        assert all(session.answers() for session in sessions)
        with box.fault("net.reset", everything=True, yes=True):
            with box.fault("net.refuse", everything=True, yes=True, direction="both"):
                pause(0.2)
                assert all(scene.server.dial(address) == "connected" for address in addresses)
        assert all(session.answers() for session in sessions)
        assert_silent(scene.link)
        assert scene.client.dial(outbound, timeout=0.2) == "silence"
    assert all(session.answers() for session in sessions)


def dhcp_socket(family, device, port):
    sock = socket.socket(family, socket.SOCK_DGRAM)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    sock.bind(("", port))
    sock.settimeout(scaled(5))
    return sock


@host_only
def test_arp_neighbour_discovery_and_dhcp_stay_up(box):
    scene = Scene(box)
    near, far = scene.wire.near, scene.wire.far
    assert scene.client.dial(Address(far.ipv6, 9), timeout=5) == "ECONNREFUSED"
    exchanges = [(socket.AF_INET, "255.255.255.255", 68, 67),
                 (socket.AF_INET6, "ff02::1", 546, 547)]
    with box.fault("net.partition", everything=True, yes=True):
        for family, everyone, asking, serving in exchanges:
            for asker, answerer in ((near, far), (far, near)):
                for netns in (box.host, far.netns):
                    netns.ip("neighbour flush all")
                with asker.netns.entered():
                    client = dhcp_socket(family, asker.device, asking)
                with answerer.netns.entered():
                    server = dhcp_socket(family, answerer.device, serving)
                with client, server:
                    client.sendto(b"request", (everyone, serving))
                    # The answer goes to one address, which has to be resolved first.
                    server.sendto(b"lease", server.recvfrom(64)[1])
                    assert client.recv(64) == b"lease"
        assert_silent(scene.link)
