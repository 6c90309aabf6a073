"""Whose traffic a network fault takes, and how `peer`, `port` and `protocol` narrow it."""

from tests.e2e.scenes import DELAY, PATHS, SLOW, Scene, assert_gain, assert_silent, fault, probe
from tests.harness.kernels import guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import span
from tests.harness.traffic import Address


def test_a_cgroup_includes_its_children_but_not_its_namesakes(box):
    scene = Scene(box)
    child, namesake = box.worker("shop/cart"), box.worker("shopping")
    with box.fault("net.delay", cgroup="shop", **SLOW):
        latecomer = box.worker("shop/cart")
        assert_gain(child.connect(scene.address), DELAY)
        assert_gain(latecomer.connect(scene.address), DELAY)
        assert_gain(namesake.connect(scene.address), 0)


def test_a_cgroup_is_struck_in_another_namespace(box):
    scene = Scene(box)
    service = scene.bystander.serve_echo(scene.wire.near.ipv4)
    tenant = box.worker("tenant", scene.wire.far.netns)
    with box.fault("net.delay", cgroup="tenant", **SLOW):
        assert_gain(tenant.connect(service), DELAY)
        assert_gain(scene.server.connect(service), 0)


@cases(path=["veth4", "veth6"], spelling={"name": "far", "path": "/run/netns/far"})
@guest_sample("veth4,name")
def test_netns(box, path, spelling):
    scene = Scene(box, path)
    elsewhere = box.neighbour("next")
    other = box.worker(netns=elsewhere.far.netns).serve_echo(elsewhere.far.ipv4)
    old = scene.client.connect(scene.address)
    with box.fault("net.delay", netns=spelling, **SLOW):
        assert_gain(old, DELAY)
        assert_gain(scene.bystander.connect(scene.address, "udp"), DELAY)
        assert_gain(scene.client.connect(other), 0)


def test_a_netns_needs_no_process(box):
    wire = box.neighbour()
    ping = ["ping", "-nqc1", "-W1", wire.far.ipv4]
    assert " 1 received" in box.output(ping)
    with box.fault("net.partition", netns="far"):
        assert " 0 received" in box.output(ping)


def test_every_key_of_a_target_must_match(box):
    scene = Scene(box)
    service = scene.bystander.serve_echo(scene.wire.near.ipv4)
    both = box.worker("shop", scene.wire.far.netns)
    with box.fault("net.delay", cgroup="shop", netns="far", **SLOW):
        assert_gain(both.connect(service), DELAY)
        assert_gain(scene.client.connect(service), 0)
        assert_gain(scene.server.connect(service), 0)


@cases(path=PATHS)
@guest_sample("veth6")
def test_everything_towards_one_peer(box, path):
    scene = Scene(box, path)
    spared = scene.server.serve_echo(scene.address.host, 7001)
    old = scene.bystander.connect(scene.address)
    with box.fault("net.delay", everything=True, peer=scene.address, **SLOW):
        assert_gain(old, DELAY)
        assert_gain(scene.client.connect(scene.address), DELAY)
        assert_gain(scene.client.connect(spared), 0)


def test_everything_is_only_the_agents_namespace(box):
    scene = Scene(box)
    inner = scene.server.serve_echo("127.0.0.1")
    with box.fault("net.partition", everything=True, yes=True):
        assert_silent(scene.link)
        assert_gain(scene.server.connect(inner), 0)
    with box.fault("net.refuse", everything=True, yes=True):
        assert scene.bystander.dial(scene.address) == "ECONNREFUSED"
        assert scene.server.dial(inner) == "connected"


@host_only
def test_everything_unnarrowed_needs_an_abort_rule_or_yes(box):
    scene = Scene(box)
    stream = scene.client.stream(scene.address)
    assert "--yes" in box.inject("net.partition", everything=True).verdict("refused")["reason"]
    assert all(sample.round_trip for sample in stream.stop(linger=2))

    scene.server.serve_web(Address(scene.address.host, 8080))
    scene.client.stream(scene.address)
    box.run(fault("net.delay", 0.3, target="everything"), abort="site.success < 50%",
            probes={"site": probe(Address(scene.address.host, 8080))}).verdict("passed")


@cases(peer={
    "address": ("10.77.1.2", "4:7000 4:7001"),
    "address-port": ("10.77.1.2:7000", "4:7000"),
    "port": (":7000", "4:7000 6:7000"),
    "cidr": ("10.77.0.0/16", "4:7000 4:7001"),
    "address6-port": ("[fd77:1::2]:7001", "6:7001"),
    "cidr6": ("[fd77:1::]/64", "6:7000 6:7001"),
    "list": (["10.77.1.2:7001", "[fd77:1::2]:7000"], "4:7001 6:7000"),
    "miss": ("10.77.1.128/25", ""),
})
@guest_sample("address")
def test_peer(box, peer):
    peers, expected = peer
    wire = box.neighbour()
    server, client = box.worker(netns=wire.far.netns), box.worker("shop")
    places = {f"{family}:{port}": server.serve_echo(host, port)
              for family, host in ((4, wire.far.ipv4), (6, wire.far.ipv6)) for port in (7000, 7001)}
    links = {name: client.connect(address) for name, address in places.items()}
    with box.fault("net.delay", cgroup="shop", peer=peers, **SLOW):
        for name, link in links.items():
            assert_gain(link, DELAY if name in expected else 0)
    with box.fault("net.refuse", cgroup="shop", peer=peers):
        refused = [name for name, address in places.items() if client.dial(address) != "connected"]
    assert refused == expected.split()


@host_only
def test_a_peer_by_name(box):
    scene = Scene(box, "lo4")
    spared = scene.server.serve_echo("127.0.0.1", 7001)
    with box.fault("net.delay", cgroup="shop", peer="localhost:7000", **SLOW):
        assert_gain(scene.client.connect(scene.address), DELAY)
        assert_gain(scene.client.connect(spared), 0)


@cases(path=["veth4", "lo6"])
@guest_sample("lo6")
def test_port_is_the_targets_own_end(box, path):
    scene = Scene(box, path)
    spared = scene.server.serve_echo(scene.address.host, 7001)
    with box.fault("net.delay", cgroup="backend", port=7000, **SLOW):
        assert_gain(scene.client.connect(scene.address), DELAY)
        assert_gain(scene.client.connect(spared), 0)
    with box.fault("net.delay", cgroup="shop", port=7000, **SLOW):
        assert_gain(scene.client.connect(scene.address), 0)


@cases(protocol=["tcp", "udp"])
@guest_sample("udp")
def test_protocol(box, protocol):
    scene = Scene(box)
    links = {name: scene.client.connect(scene.address, name) for name in ("tcp", "udp")}
    with box.fault("net.delay", cgroup="shop", protocol=protocol, **SLOW):
        for name, link in links.items():
            assert_gain(link, DELAY if name == protocol else 0)


def test_a_probes_own_socket_is_never_a_target(box):
    scene = Scene(box)
    site = Address(scene.address.host, 8080)
    scene.server.serve_web(site)
    scene.client.stream(scene.address)
    step = fault("net.partition", 1, target="everything", peer=site.host,
                 expect="site.failures == 0")
    assert box.run(step, probes={"site": probe(site)}).verdict("passed")["steps"][0]["affected"] > 0


@cases(target={"no-cgroup": {"cgroup": "absent"}, "idle-cgroup": {"cgroup": "idle"},
               "no-netns": {"netns": "absent"}})
@guest_sample("idle-cgroup")
def test_a_target_that_matches_nothing_is_refused(box, target):
    box.cgroup("idle")
    reason = box.inject("net.partition", **target).verdict("refused")["reason"]
    assert all(name in reason for name in target.values())


def test_under_ip_netns_exec_which_hides_the_cgroup_mount(box):
    scene = Scene(box)
    for target in (["--everything", "--yes"], ["--cgroup", "/sys/fs/cgroup/shop"]):
        run = box.squall("inject", "net.partition", *target, "--for", span(60),
                         through=["ip", "netns", "exec", "host"])
        scene.await_fault(run)
        run.process.terminate()
        run.exits(3)
        assert scene.flows()
