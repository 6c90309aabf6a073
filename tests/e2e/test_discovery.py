"""The agent's side of discovery: every dependency is found, and none of a bystander's."""

import contextlib
import http.client
import socket
import ssl
import struct
import subprocess

from tests.e2e.discovering import Discovery
from tests.e2e.scenes import SHOP
from tests.e2e.surroundings import nft
from tests.harness import linux
from tests.harness.certificates import Authority
from tests.harness.kernels import on_both
from tests.harness.names import query, start_dnsmasq
from tests.harness.services import start_nginx, start_redis
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled
from tests.harness.traffic import Address, Connection, start_connecting

HOST_ONLY = True
FAR = "10.77.1.2"

UPSTREAMS = """
server {
    listen 80; listen 81; listen 82; listen 83; listen 84; listen [::]:85;
    location / { return 200 "ready"; }
    location /broken { return 503; }
}
"""

PROXY = f"""
resolver {FAR} valid=1h;
upstream busy {{ server {FAR}:81; keepalive 4; }}
upstream idle {{ server {FAR}:82; keepalive 4; }}
server {{
    listen 8080;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    location /busy {{ proxy_pass http://busy; }}
    location /idle {{ proxy_pass http://idle; }}
    location ~ ^/to/([^/]+)(.*) {{ proxy_pass http://$1$2; }}
}}
"""


def assert_has(found, **wanted):
    assert {key: found[key] for key in wanted} == wanted, found


def fetch(client, path, times=1):
    for _ in range(times):
        client.request("GET", path)
        client.getresponse().read()


def look_up(name, kind=socket.SOCK_DGRAM):
    question = query(name)
    with socket.socket(type=kind) as sock:
        sock.settimeout(scaled(5))
        if kind == socket.SOCK_STREAM:
            sock.connect((FAR, 53))
            sock.send(struct.pack("!H", len(question)) + question)
        else:
            sock.sendto(question, (FAR, 53))
        sock.recv(512)


def test_nginx(box):
    wire = box.neighbour()
    wire.far.netns.ip(*(f"address add 10.77.1.{last}/24 dev {wire.far.device}" for last in (3, 4)))
    start_nginx(box, "far", wire.far, UPSTREAMS)
    start_dnsmasq(box, "far", wire.far.netns, FAR, "--local=/test/",
                  "--cname=stock.test,edge.test", "--cname=edge.test,pool.test",
                  "--host-record=pool.test,10.77.1.3", "--host-record=pool.test,10.77.1.4",
                  f"--host-record=six.test,{wire.far.ipv6}", f"--host-record=other.test,{FAR}")
    start_nginx(box, "shop", wire.near, PROXY, 8080)
    client, lingerer = (http.client.HTTPConnection("127.0.0.1", 8080) for _ in range(2))
    fetch(client, "/busy")
    fetch(lingerer, "/idle")
    bystander = box.spawn(["wrk", "-t1", "-c2", "-d20s", f"http://{FAR}:84/"], "other",
                          stdout=subprocess.DEVNULL)
    box.standing_agent()
    with Discovery(box, SHOP) as discovery:
        look_up("other.test")
        fetch(client, "/busy", 30)
        fetch(client, "/to/stock.test:83/", 30)
        fetch(client, "/to/stock.test:83/broken", 10)
        fetch(client, "/to/six.test:85/", 5)
        fetch(client, f"/to/{FAR}:5432/", 3)
        found = discovery.findings()
    assert bystander.poll() is None
    bystander.kill()

    peers = found["dependencies"]
    assert set(peers) == {f"{FAR}:81", f"{FAR}:82", "stock.test:83", "six.test:85", f"{FAR}:5432",
                          f"{FAR}:53/udp"}
    assert_has(peers[f"{FAR}:81"], calls=30, failures=0, protocol="http", guessed=False, host=None,
               connections=1, already_open=1)
    assert_has(peers[f"{FAR}:82"], calls=0, p50=None, already_open=1)
    stock = peers["stock.test:83"]
    assert_has(stock, calls=40, failures=10, host="stock.test", connections=40, already_open=0)
    assert sorted(stock["addresses"]) == ["10.77.1.3", "10.77.1.4"]
    assert 0 < stock["p50"] <= stock["p95"] <= stock["p99"] <= stock["max"] < found["seconds"]
    assert_has(peers["six.test:85"], calls=5, addresses=[wire.far.ipv6])
    assert_has(peers[f"{FAR}:5432"], calls=3, failures=3, protocol="postgres", guessed=True)
    assert_has(peers[f"{FAR}:53/udp"], calls=4, failures=0, protocol="dns", guessed=False)
    assert list(found["listens"]) == [("tcp", 8080)]
    assert_has(found["listens"]["tcp", 8080], address="0.0.0.0", protocol="http", connections=2)
    assert round(found["listens"]["tcp", 8080]["rate"] * found["seconds"]) == 78
    assert_has(found, processes=["nginx"], netns=False, target="cgroup shop")


def test_redis_replica(box):
    primary = start_redis(box, "primary", port=7001)
    replica = start_redis(box, "shop", "--replicaof", "127.0.0.1", "7001",
                          "--unixsocket", box.folder / "replica.sock", port=7002)
    start_redis(box, "other", port=7003)
    eventually("the replica's link", lambda: "master_link_status:up" in box.output(
        ["redis-cli", "-p", "7002", "info", "replication"]))
    bystanders = [box.spawn(["redis-benchmark", "-p", port, "-c", "2", "-t", "get", "-l"],
                            "other", stdout=subprocess.DEVNULL) for port in ("7002", "7003")]
    box.standing_agent()
    with Discovery(box, {"pid": replica.pid}) as discovery, \
            Discovery(box, {"pid": primary.pid}) as control:
        eventually("an acknowledgement", lambda: any(
            one["calls"] for one in discovery.findings()["dependencies"].values()), every=0.1)
        eventually("a client", lambda: discovery.findings()["listens"]["tcp", 7002]["rate"])
        found, of_primary = discovery.findings(), control.findings()
    for bystander in bystanders:
        assert bystander.poll() is None
        bystander.kill()

    assert list(found["dependencies"]) == ["127.0.0.1:7001"]
    assert_has(found["dependencies"]["127.0.0.1:7001"], protocol="redis", guessed=False,
               already_open=1, failures=0)
    assert set(found["listens"]) == {("tcp", 7002), ("unix", 0)}
    assert found["listens"]["unix", 0]["address"] == str(box.folder / "replica.sock")
    assert of_primary["dependencies"] == {}


def round_trips(address, times, protocol="tcp"):
    connection = Connection(address, protocol)
    for _ in range(times):
        assert connection.round_trip()
    connection.sock.close()


@on_both
def test_namespace_with_datagrams_and_silence(box):
    far = box.neighbour().far
    shop = box.worker("", box.host)
    server = box.worker("", far.netns)
    echo, echo6 = server.serve_echo(FAR), server.serve_echo(far.ipv6, 7001)
    own = shop.serve_echo("0.0.0.0", 7002)
    old = shop.connect(echo, "udp")
    visitor = server.connect(Address("10.77.1.1", own.port), "udp")
    start_dnsmasq(box, "", far.netns, FAR, f"--host-record=cache.test,{FAR}")
    nft(far.netns, filter_input="tcp dport 7009 drop")
    box.standing_agent()
    with Discovery(box, {"netns": "host"}) as discovery:
        shop.keep(start_connecting, (FAR, 7009))
        shop.call(look_up, "cache.test", socket.SOCK_STREAM)
        for _ in range(3):
            assert old.round_trip() and visitor.round_trip()
        shop.call(round_trips, echo6, 4, "udp")
        shop.call(round_trips, echo6, 5)
        server.call(round_trips, echo, 2, "udp")
        pause(1.05)
        found = discovery.findings()

    assert {peer: (one["calls"], one["failures"], one["p50"] is not None)
            for peer, one in found["dependencies"].items()} == {
        "cache.test:53": (1, 0, True), "cache.test:7009": (1, 1, False),
        "cache.test:7000/udp": (3, 0, True), f"[{far.ipv6}]:7001/udp": (4, 0, True),
        f"[{far.ipv6}]:7001": (5, 0, True)}
    assert set(found["listens"]) == {("tcp", 7002), ("udp", 7002)}
    assert round(found["listens"]["udp", 7002]["rate"] * found["seconds"]) == 3


def fetch_many(secure, connections, times):
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    for _ in range(connections):
        client = http.client.HTTPSConnection(FAR, context=context) if secure \
            else http.client.HTTPConnection(FAR)
        for number in range(times):
            fetch(client, "/broken" if number % 4 == 3 else "/")
        client.close()


@cases(protocol=["http", "tls"])
def test_a_busy_peer_is_sampled(box, protocol):
    far = box.neighbour().far
    pem = Authority(box.folder, "ca").issue("far", "far.test")
    start_nginx(box, "far", far, UPSTREAMS.replace(
        "listen 81;", f"listen 443 ssl; ssl_certificate {pem}; ssl_certificate_key {pem};"))
    shop = box.worker("shop")
    box.standing_agent()
    with Discovery(box, SHOP) as discovery:
        shop.call(fetch_many, protocol == "tls", 10, 1000)
        found = discovery.findings()
    [peer] = found["dependencies"].values()
    assert_has(peer, protocol=protocol, guessed=False, connections=10)
    assert 9000 < peer["calls"] < 11000
    assert (1500 < peer["failures"] < 3500) if protocol == "http" else peer["failures"] == 0
    assert any("sample" in note for note in found["notes"])
    assert any("estimated" in note for note in found["notes"])


def see_hosts(hosts):
    linux.call("unshare", linux.CLONE_NEWNS)
    linux.bind(str(hosts), "/etc/hosts")


def test_names_from_hosts_in_another_namespace(box):
    far = box.neighbour().far
    echo = box.worker().serve_echo("10.77.1.1")
    hosts = box.write("hosts", "127.0.0.1 localhost own\n10.77.1.1 Ledger.Internal ledger # old\n")
    shop = box.worker("shop", far.netns)
    shop.call(see_hosts, hosts)
    shop.connect(echo)
    box.standing_agent()
    with Discovery(box, SHOP) as discovery:
        found = discovery.findings()
    assert list(found["dependencies"]) == ["ledger.internal:7000"] and found["netns"]


def greet_everyone(port, greetings):
    for offset, greeting in enumerate(greetings):
        with socket.create_server(("127.0.0.1", port + offset)), \
                socket.create_connection(("127.0.0.1", port + offset)) as sock:
            sock.send(greeting)


def scan(ports):
    for port in ports:
        with contextlib.suppress(ConnectionRefusedError), socket.socket() as sock:
            sock.connect(("127.0.0.1", port))


def test_protocols_limits_and_refusals(box):
    greetings = {"http2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "amqp": b"AMQP\0\0\x09\1",
                 "postgres": struct.pack("!II", 8, 80877103), "mysql": b"\7\0\0\0\n8.0.1\0",
                 "mongodb": struct.pack("<4I", 16, 1, 0, 2013), "ssh": b"SSH-2.0-test\r\n",
                 "nats": b"INFO {}\r\n", None: b"nothing that is known"}
    shop = box.worker("shop")
    box.standing_agent()
    with Discovery(box, SHOP) as discovery:
        shop.call(greet_everyone, 7000, list(greetings.values()))
        peers = discovery.findings()["dependencies"]
        assert [peers[peer]["protocol"] for peer in sorted(peers)] == list(greetings)
        shop.call(scan, range(10000, 15000))
        found = discovery.findings()
        assert discovery.attempt("discover", target=SHOP)["error"]["code"] == "invalid"
    assert len(found["dependencies"]) == 256
    assert "busiest 256" in str(found["notes"]) and "more than 4096" in str(found["notes"])

    for target, code in ({"cgroup": "absent"}, "refused"), (None, "invalid"):
        discovery = Discovery(box, target)
        assert discovery.start["error"]["code"] == code
        assert discovery.attempt("findings")["error"]["code"] == "invalid"
        discovery.__exit__()
