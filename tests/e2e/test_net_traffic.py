"""The keys that narrow a fault to part of the target's traffic."""

from tests.e2e.lanes import WAYS, Ground, Run, assert_share, assert_whole, step
from tests.e2e.scenes import PATHS
from tests.harness.datagrams import gather, send
from tests.harness.kernels import host_only
from tests.harness.timing import span
from tests.harness.transfers import pump, pump_for


def assert_parted(struck, spared):
    send(struck + spared, 3)
    assert_whole(spared)
    gather(struck, 0.05)
    assert not [lane for lane in struck if lane.arrivals]


def test_peers_exceptions_ports_and_devices(box):
    ground = Ground(box)
    second = ground.add_wire("second", "beyond")
    struck, spared = [], []

    def expect(port, hit, missed, **options):
        struck.extend(ground.lane(path, port, way, **options) for path in hit for way in WAYS)
        spared.extend(ground.lane(path, port, way, **options) for path in missed for way in WAYS)

    expect(7001, ["veth4", "veth6"], ["second4", "second6", "lo4", "lo6"])
    expect(7002, ["second4", "second6", "lo6"], ["veth4", "veth6", "lo4"])
    expect(7003, ["second4", "second6"], PATHS)
    expect(7004, ["lo4", "lo6", "veth4"], ["second4"])
    for port, inside in {7099: False, 7100: True, 7110: True, 7111: False, 7105: False}.items():
        expect(port, ["veth4", "lo6"] * inside, ["veth4", "lo6"] * (not inside))
    for number, inside in {7999: False, 8000: True, 8100: True, 8101: False, 9000: True}.items():
        (struck if inside else spared).extend(
            [ground.lane("veth6", 7005, "out", own_port=number),
             ground.lane("lo4", 7005, "in", own_port=number)])
    run = Run(
        box,
        step("net.partition", peer=["10.77.1.0/24:7001", "[fd77:1::/64]:7001"]),
        step("net.partition", 7002, **{"except": ["10.77.1.2", "fd77:1::/32", "127.0.0.0/8"]}),
        step("net.partition", 7003, device=second.near.device),
        step("net.partition", 7004, device=["lo", ground.wire.near.device]),
        step("net.partition", peer=":7100-7110", **{"except": ":7105"}),
        step("net.partition") | {"port": ["8000-8100", 9000]})
    assert_parted(struck, spared)
    run.stop()


def test_protocol(box):
    ground = Ground(box)
    paths = ["veth4", "lo6"]
    lanes = {port: [ground.lane(path, port) for path in paths] for port in (7001, 7002)}
    transfers = {port: [ground.transfer(path, port, size=100) for path in paths] for port in lanes}
    run = Run(box, step("net.partition", 7001, protocol="udp"),
              step("net.partition", 7002, protocol=["tcp", "sctp"]),
              step("net.partition", protocol="icmp"))
    assert_parted(lanes[7001], lanes[7002])
    pump(transfers[7001])
    pump_for(transfers[7002], 0.1)
    assert [transfer.received for transfer in transfers[7002]] == [0, 0]
    for host in (ground.wire.far.ipv4, "::1"):
        assert " 0 received" in box.output(["ping", "-nc1", "-W0.1", host], "shop")
    assert [result["affected"] > 0 for result in run.stop()] == [True] * 3


@host_only
def test_a_list_of_many_peers(box):
    lane = Ground(box).spray(7001, 2000)
    peers = [address.host for address in lane.destinations[::2]]
    run = Run(box, step("net.partition", peer=peers, **{"except": peers[::5]}))
    send([lane], 2000)
    gather([lane], 0.05)
    run.stop()
    assert lane.missing() == [number for number in range(0, 2000, 2) if number % 10]


@host_only
def test_flows_takes_a_stable_share(box):
    ground = Ground(box)
    lane = ground.spray(7001, 500)

    def struck():
        lane.clear()
        send([lane], 1000)
        gather([lane], 0.05)
        missing = lane.missing()
        first = [number for number in missing if number < 500]
        assert missing == first + [number + 500 for number in first]
        return first

    run = Run(box, step("net.partition", 7001, flows="30%"), seed=1)
    first = struck()
    assert_share(len(first), 500, 0.3)
    # Another fault makes the classifier judge each flow anew.
    with box.fault("net.delay", delay=span(1), cgroup="other"):
        assert struck() == first
    run.stop()

    for seed in (1, 2):
        run = Run(box, step("net.partition", 7001, flows="30%"), seed=seed)
        assert (struck() == first) == (seed == 1)
        run.stop()


@host_only
def test_flows_takes_both_directions_of_a_connection(box):
    ground = Ground(box)
    pairs = [(lane := ground.lane(path, 7001), lane.reverse()) for path in PATHS * 10]
    lanes = [lane for pair in pairs for lane in pair]
    run = Run(box, step("net.partition", 7001, flows="50%"))
    send(lanes, 2)
    gather(lanes, 0.05)
    run.stop()
    assert {(len(out.arrivals), len(back.arrivals)) for out, back in pairs} == {(0, 0), (2, 2)}
