"""Which connections a protocol fault takes, and what each end sees of the detour."""

import re
import socket
import subprocess

from tests.e2e.lanes import Run
from tests.e2e.scenes import DELAY, SLOW, assert_times, probe
from tests.e2e.steering import SIDES, Caller, Chatter, Mirror, Route, await_status, fetch
from tests.e2e.surroundings import end_worker, set_sysctl
from tests.harness.kernels import on_both
from tests.harness.services import start_nginx
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address, start_connecting

HOST_ONLY = True


def statuses(worker, address):
    return [worker.call(fetch, address, path).status for path in ("/bad", "/")]


def unmapped(text):
    return re.sub(r"\[::ffff:([\d.]+)\]", r"\1", str(text))


@on_both
def test_outbound(box):
    route = Route(box, "out")
    near, far = route.wire.near, route.wire.far
    near.netns.ip(f"address add 10.77.1.9/24 dev {near.device}",
                  f"address add fd77:1::9/64 dev {near.device} nodad preferred_lft 0")
    bystander = box.worker("other")
    bystander.keep(Mirror, Address("::", 8080))
    route.server.keep(Mirror, Address("::", 8081))
    sources = {far.ipv4: near.ipv4, far.ipv6: near.ipv6, f"::ffff:{far.ipv4}": near.ipv4,
               "127.0.0.1": "127.0.0.1", "::1": "::1", near.ipv4: near.ipv4}

    def seen(answer):
        return unmapped(answer.body.split()[0]).rpartition(":")[0].strip("[]")

    with box.fault("http.error", path="/bad", **route.keys, **{"except": "127.0.0.2"}):
        for host, source in sources.items():
            address = Address(host, 8080)
            caller = route.client.keep(Caller, address)
            assert caller.get("peer") == address
            assert caller.ask("/bad").status == 503
            assert seen(caller.ask()) == source
            assert statuses(bystander, address) == [200, 200]
        for host, source in {far.ipv4: "10.77.1.9", far.ipv6: "fd77:1::9"}.items():
            caller = route.client.keep(Caller, Address(host, 8080), source)
            assert (caller.ask("/bad").status, seen(caller.ask())) == (503, source)
            caller = route.client.keep(Caller, Address(host, 8080), device=near.device)
            assert (caller.ask("/bad").status, seen(caller.ask())) == (503, sources[host])
        assert statuses(route.client, Address(far.ipv4, 8081)) == [200, 200]
        assert statuses(route.client, Address("127.0.0.2", 8080)) == [200, 200]
    assert statuses(route.client, route.address) == [200, 200]


@on_both
def test_inbound(box):
    route = Route(box, "in")
    far = route.wire.far
    for address in (Address("0.0.0.0", 8081), Address(far.ipv6, 8082), Address(far.ipv4, 8083),
                    Address("::", 9000)):
        route.server.keep(Mirror, address)
    route.server.keep(Mirror, Address("::", 8084), far.device)
    local = box.worker("other", far.netns)
    local.keep(Mirror, Address("127.0.0.1", 8083))
    struck = [(route.client, far.ipv4, 8084), (route.client, far.ipv6, 8084),
              (route.client, far.ipv4, 8080), (route.client, far.ipv6, 8080),
              (route.client, far.ipv4, 8081), (route.client, far.ipv6, 8082),
              (route.client, far.ipv4, 8083), (local, "127.0.0.1", 8080), (local, "::1", 8080),
              (local, "::ffff:127.0.0.1", 8081), (route.server, far.ipv4, 8080)]
    with box.fault("http.error", path="/bad", cgroup="web", port="8080-8089",
                   **{"except": "127.0.0.2"}):
        for worker, host, port in struck:
            caller = worker.keep(Caller, Address(host, port))
            assert caller.get("peer") == (host, port)
            assert caller.ask("/bad").status == 503
            assert unmapped(caller.ask().body).split() == [unmapped(caller.get("local"))] * 2
        assert statuses(route.client, Address(far.ipv4, 9000)) == [200, 200]
        assert statuses(local, Address("127.0.0.1", 8083)) == [200, 200]
        assert local.call(fetch, Address("127.0.0.1", 8080), "/bad",
                          source="127.0.0.2").status == 200
        assert route.client.dial(Address(far.ipv6, 8081)) == "ECONNREFUSED"
    assert statuses(route.client, route.address) == [200, 200]


def test_a_namespace_without_ipv6(box):
    route = Route(box, "out")
    set_sysctl(box.host, "ipv6/conf/all/disable_ipv6", 1)
    with box.fault("http.error", path="/bad", **route.keys):
        assert statuses(route.client, route.address) == [503, 200]


def test_each_kind_of_target(box):
    route = Route(box, "in")
    outward = Address(route.wire.near.ipv4, 8090)
    route.client.keep(Mirror, outward)
    neighbour = box.worker("other", route.wire.far.netns)
    box.standing_agent()
    for target in ({"pid": route.server.pid}, {"process": route.server.name},
                   {"listens": 8080, "netns": "far"}, {"netns": "far"}):
        with box.fault("http.error", path="/bad", port=8080, **target):
            assert statuses(route.client, route.address) == [503, 200], target
            assert statuses(route.server, outward) == [200, 200], target
        with box.fault("http.error", path="/bad", peer=outward, **target):
            assert statuses(route.server, outward) == [503, 200], target
            assert statuses(neighbour, outward)[0] == (503 if [*target] == ["netns"] else 200)
            assert statuses(route.client, outward) == [200, 200], target


def test_a_command_that_calls_a_name_with_an_address_where_nothing_listens(box):
    """curl tries ::1 first, and must be refused there to go on to the other."""
    box.worker("web").keep(Mirror, Address("127.0.0.1", 8080))
    curl = ["curl", "-s", "-w", "<%{http_code}>", "--resolve", "site:8080:[::1],127.0.0.1",
            "http://site:8080/", "http://site:8080/bad"]
    for peer in ("localhost:8080", ":8080"):
        run = box.squall("inject", "http.error", "--peer", peer, "--path", "/bad", "--", *curl)
        assert re.findall(r"<(\d+)>", run.exits(0).stdout) == ["200", "503"]


@cases(side=SIDES)
def test_flows_takes_a_share_of_connections_and_keeps_to_it(box, side):
    route = Route(box, side)
    route.keys |= {"port": "8080-8081"} if side == "in" else {}
    elders = [route.caller() for _ in range(20)]
    with box.fault("http.error", flows="50%", **route.keys):
        callers = [route.caller() for _ in range(100)]
        first = [caller.ask().status for caller in callers]
        assert 20 <= first.count(503) <= 80 and set(first) == {200, 503}
        eventually("all older ones to be closed", lambda: all(old.is_closed() for old in elders))
        # A change of the target makes the fault look for connections that it has missed.
        box.worker(route.keys["cgroup"], route.wire.far.netns).keep(Mirror, Address("::", 8081))
        pause(0.4)
        assert [caller.ask().status for caller in callers] == first


def test_a_restarted_server_binds_its_port_and_is_followed(box):
    route = Route(box, "in")
    with box.fault("http.error", path="/bad", **route.keys):
        kept = route.caller()
        assert kept.ask().status == 200
        end_worker(route.server)
        eventually("the connection to end with its server", kept.is_closed)
        for host in ("0.0.0.0", route.address.host):
            server = box.worker("web", route.wire.far.netns)
            server.keep(Mirror, Address(host, 8080))
            await_status(route.client, route.address, 503, "/bad")
            assert route.fetch().status == 200
            end_worker(server)
        eventually("a refusal", lambda: route.client.dial(route.address) == "ECONNREFUSED")


@cases(side=SIDES)
def test_connections_from_before_the_fault(box, side):
    route = Route(box, side)
    elsewhere = Address(route.address.host, 9000)
    route.server.keep(Mirror, elsewhere)
    idle, slow, unrelated = route.caller(), route.caller(), route.client.keep(Caller, elsewhere)
    assert [caller.ask().status for caller in (idle, slow, unrelated)] == [200] * 3
    busy = route.client.keep(Chatter, route.address)
    pause(0.05)
    slow.send("/wait/1")
    run = route.start()
    eventually("the idle connection to be closed", idle.is_closed)
    assert slow.receive().status == 200
    eventually("the slow one to be closed in its turn", slow.is_closed)
    assert unrelated.ask().status == 200
    step = run.interrupt()
    counts = step["details"]["reconnected"], step["details"]["unreached"]
    # A client that is kept off the processor is quiet after all.
    if set(busy.stop()) == {200}:
        assert counts == (2, 1) and "never quiet" in str(step["notes"])
    else:
        assert counts == (3, 0)


class Deferring(Mirror):
    """Its end of a connection stays in the handshake until the client speaks."""

    def __init__(self, address):
        super().__init__(address)
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_DEFER_ACCEPT, 60)


def test_connections_that_are_still_opening_as_the_fault_starts(box):
    crowded, deferring = Address("127.0.0.1", 8080), Address("127.0.0.1", 9000)
    shop = box.worker("shop")
    shop.keep(Deferring, deferring)
    inbound = Caller(deferring)
    listener = socket.create_server(crowded, backlog=0)
    listener.settimeout(scaled(10))
    with listener, inbound.sock, socket.create_connection(crowded):
        outbound = shop.keep(start_connecting, crowded)
        run = Run(box, *[{"fault": "http.error", "target": {"cgroup": "shop"}, "for": span(60)}
                         | side for side in ({"peer": ":8080"}, {"port": 9000})])
        pause(0.05)
        listener.accept()[0].close()
        with listener.accept()[0] as accepted:
            accepted.settimeout(scaled(5))
            assert accepted.recv(1) == b"" and outbound.recv(1) == b""
        assert inbound.ask().status == 200
        eventually("the inbound one to be closed", inbound.is_closed)
    assert [step["details"]["reconnected"] for step in run.stop()] == [1, 1]


def test_a_shorter_quiet_reaches_a_connection_under_steady_load(box):
    route = Route(box, "out")
    steady = route.client.keep(Chatter, route.address, rest=0.03)
    pause(0.1)
    run = route.start(quiet="5ms")
    pause(0.5)
    assert steady.stop().get(503)
    details = run.interrupt()["details"]
    assert details["reconnected"] >= 1 and details["unreached"] == 0


PROXY = """
upstream web { server %s; keepalive 4; }
server {
    listen 80;
    location / { proxy_pass http://web; proxy_http_version 1.1; proxy_set_header Connection ""; }
}
"""

FETCH = """
require("readline").createInterface({input: process.stdin}).on("line", url =>
    fetch(url).then(reply => reply.text().then(() => reply.status), error => error.cause.code)
        .then(outcome => console.log(String(outcome))))
"""


@cases(side=SIDES)
def test_the_pools_of_nginx_and_node_are_reached(box, side):
    route = Route(box, side)
    start_nginx(box, "shop", route.wire.near, PROXY % str(route.address))
    node = box.spawn(["node", "--no-warnings", "-e", FETCH], "shop", stdin=subprocess.PIPE,
                     stdout=subprocess.PIPE)

    def both():
        print(f"http://{route.address}/", file=node.stdin, flush=True)
        return [node.stdout.readline().strip(),
                str(route.client.call(fetch, Address("127.0.0.1", 80)).status)]

    def pooled():
        return set(re.findall(r"ino:\d+", box.output(["ss", "-Hten", "state", "established",
                                                      "dport", ":8080"])))

    assert both() == ["200", "200"]
    before = pooled()
    assert len(before) == 2
    run = route.start()
    eventually("the pools to be emptied", lambda: not before & pooled())
    pause(0.05)
    assert both() == ["503", "503"]
    assert run.interrupt()["details"]["reconnected"] == 2
    assert both() == ["200", "200"]


@cases(side=SIDES, target=["cgroup", "netns"])
def test_a_network_delay_is_added_once(box, side, target):
    route = Route(box, side)
    whole = {"netns": "far" if side == "in" else "host"}
    aim = whole if target == "netns" else {"cgroup": route.keys["cgroup"]}

    def assert_delayed():
        caller = route.caller()
        assert caller.ask("/bad").status == 503
        assert caller.ask().status == 200
        assert_times([caller.ask().seconds for _ in range(3)], DELAY)

    faults = [box.fault("http.error", path="/bad", **route.keys),
              box.fault("net.delay", yes=True, **aim, **SLOW)]
    first, second = faults if target == "cgroup" else faults[::-1]
    with first, second:
        assert_delayed()


def test_the_interceptors_own_port_gives_nothing(box):
    route = Route(box, "in")
    stranger = box.worker("other", route.wire.far.netns)
    with box.fault("http.error", **route.keys), box.fault("http.error", cgroup="web"):
        listed = box.output(["ss", "-Hltn"], netns=route.wire.far.netns)
        doors = [line.split()[3].rpartition(":") for line in listed.splitlines()
                 if ":8080 " not in line]
        assert len(doors) == 4 and {door[0] for door in doors} == {"127.0.0.1", "[::1]"}
        for host, _, port in doors:
            answer = stranger.call(fetch, Address(host.strip("[]"), int(port)))
            assert answer.status in ("RemoteDisconnected", "ConnectionResetError")
    assert route.mirror.get("requests") == 0


def test_a_probe_is_struck_only_as_a_client_of_the_target(box):
    route = Route(box, "out")
    chatter = route.client.keep(Chatter, route.address, False)
    step = {"fault": "http.error", "for": span(0.6)}
    box.run(step | {"target": {"netns": "host"}, "peer": ":8080", "expect": "site.failures == 0"},
            step | {"target": {"cgroup": "web"}, "port": 8080, "expect": "site.failures > 5"},
            probes={"site": probe(route.address)}, baseline=span(0.1)).verdict("passed")
    assert 503 in chatter.stop()


def test_a_fault_that_strikes_nothing_says_why(box):
    route = Route(box, "out")
    box.standing_agent()

    def reason(**keys):
        return str(box.inject("http.error", for_=span(0.2), **keys).verdict("inconclusive"))

    assert "made no connection" in reason(**route.keys)
    assert "nothing connected" in reason(cgroup="web", port=8080)
    assert "'peer'" in box.inject("http.error", cgroup="shop", port=80).verdict("refused")["reason"]
    route.client.keep(Chatter, route.address, False)
    assert "'path'" in reason(path="/absent", **route.keys)


def test_doctor_and_a_dry_run(box):
    route = Route(box, "in")
    assert re.search(r"http\.error", box.squall("doctor").exits(0).stdout)
    chatter = route.client.keep(Chatter, route.address)
    path = box.experiment({"fault": "http.error", "target": {"cgroup": "web"}, "port": 8080,
                           "for": "1s"})
    assert str(route.server.pid) in box.squall("run", "--dry-run", path).exits(0).output
    assert set(chatter.stop()) == {200}
