"""Each kind that works packet by packet: in each direction, on each path, and true to a wire."""

import collections
import statistics

from tests.e2e.lanes import (WAYS, Ground, Run, assert_delay, assert_share, assert_whole, counter,
                             in_each_direction, overtaken, run_lengths, step)
from tests.e2e.scenes import PATHS
from tests.harness.datagrams import gather, send
from tests.harness.kernels import guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import scaled, span
from tests.harness.transfers import DATA_SEGMENTS, RETRANSMITTED, pump

COUNT = 200


def strike_everywhere(box, kind, **keys):
    """Returns the struck lanes, and how many packets the faults say that they affected."""
    ground = Ground(box)
    struck, spared = ground.each_direction(ground.lane)
    spared += [ground.lane(path, 7003, way, owner=ground.bystander)
               for path in PATHS for way in WAYS]
    run = Run(box, *in_each_direction(kind, **keys))
    send(struck, COUNT, 0.001)
    send(spared, 30)
    assert_delay(spared, 0)
    gather(struck, 0.2)
    results = run.stop()
    gather(struck, 0)
    assert sum(result["matched"] for result in results) == COUNT * len(struck)
    return struck, sum(result["affected"] for result in results)


def assert_hits(lanes, hits, affected, share):
    for lane, count in zip(lanes, hits):
        assert_share(count, COUNT, share, lane)
    assert_share(sum(hits), COUNT * len(lanes), share)
    assert affected == sum(hits)


def test_partition_drops_all(box):
    lanes, affected = strike_everywhere(box, "net.partition")
    assert_hits(lanes, [len(lane.missing()) for lane in lanes], affected, 1)


@cases(kind=["net.loss", "net.corrupt"])
def test_a_share_never_arrives(box, kind):
    lanes, affected = strike_everywhere(box, kind, chance="40%")
    assert_hits(lanes, [len(lane.missing()) for lane in lanes], affected, 0.4)
    for lane in lanes:
        assert lane.numbers() == sorted(set(lane.numbers()))


def test_duplicate_delivers_a_share_twice(box):
    lanes, affected = strike_everywhere(box, "net.duplicate", chance="40%")
    assert_hits(lanes, [len(lane.arrivals) - COUNT for lane in lanes], affected, 0.4)
    for lane in lanes:
        assert not lane.missing() and not overtaken(lane.numbers())
        assert max(collections.Counter(lane.numbers()).values()) == 2


def test_reorder_holds_a_share_back(box):
    lanes, affected = strike_everywhere(box, "net.reorder", chance="40%", delay=span(0.1))
    held = [[a for a in lane.arrivals if a.delay >= scaled(0.1)] for lane in lanes]
    assert_share(affected, COUNT * len(lanes), 0.4)
    for lane, late in zip(lanes, held):
        assert sorted(lane.numbers()) == list(range(COUNT))
        assert_share(len(late), COUNT, 0.4, lane)
        assert_share(overtaken(lane.numbers()), COUNT, 0.4, lane)
        assert statistics.median(arrival.delay for arrival in late) < scaled(0.125)


@host_only
def test_delay_picks_packets_by_chance(box):
    ground = Ground(box)
    flows, single = ground.spray(7001, 600), ground.lane("veth6", 7001)
    run = Run(box, step("net.delay", 7001, delay=span(0.2), chance="30%"))
    send([flows, single], 600)
    gather([flows])
    assert_whole([single])
    run.stop()
    assert not flows.missing()
    assert_share(sum(delay >= scaled(0.2) for delay in flows.delays()), 600, 0.3)


@host_only
def test_bursts_have_the_mean_length_and_keep_the_share(box):
    ground = Ground(box)
    lanes = [ground.lane("veth4", 7001, way, size=20) for way in WAYS]
    run = Run(box, step("net.loss", 7001, chance="25%", burst=5, direction="both"))
    for _ in range(150):
        for lane in lanes:
            lane.send_as_one(40)
    gather(lanes, 0.1)
    run.stop()
    # 300 runs are expected. Without `burst` their mean length would be 1.33.
    for lane in lanes:
        assert 3.7 < statistics.mean(run_lengths(lane.missing())) < 6.6
        assert 0.17 < len(lane.missing()) / 6000 < 0.34


def test_offloaded_packets_are_struck_one_by_one(box):
    ground = Ground(box)
    kinds = {7001: "net.loss", 7002: "net.corrupt", 7003: "net.duplicate"}
    lanes = {ground.lane(path, port, way, size=1000): port
             for port in kinds for path in ("veth6", "lo4") for way in WAYS}
    run = Run(box, *(step(kind, port, chance="25%", direction="both")
                     for port, kind in kinds.items()))
    for lane in list(lanes) * 10:
        lane.send_as_one(40)
    gather(lanes, 0.1)
    run.stop()
    for lane in lanes:
        copies = collections.Counter(lane.numbers())
        hit = [number for number in range(400) if copies[number] != 1]
        assert_share(len(hit), 400, 0.25, lane)
        assert max(run_lengths(hit)) < 20


@guest_sample("in")
@cases(way=WAYS)
def test_tcp_repairs_single_losses_at_the_share_asked_for(box, way):
    ground = Ground(box)
    transfers = [ground.transfer(path, 7001, way, 6 << 20) for path in ("veth4", "veth6")]
    run = Run(box, step("net.loss", 7001, chance="1%", direction=way))
    pump(transfers)
    run.stop()
    repeated = sum(transfer.figure(RETRANSMITTED) for transfer in transfers)
    segments = sum(transfer.figure(DATA_SEGMENTS) for transfer in transfers)
    sender = ground.shop if way == "out" else ground.paths["veth4"][2]
    episodes = counter(sender, "TcpExt", "TCPSackRecovery")
    assert [transfer.received for transfer in transfers] == [6 << 20] * 2
    assert 0.0045 < repeated / segments < 0.02
    # The loss of a whole offloaded packet would take many segments in one episode.
    assert repeated < 3 * episodes


def test_the_checksum_of_the_receiver_finds_corruption(box):
    """Lanes and transfers check each byte that reaches the application."""
    ground = Ground(box)
    paths = [(path, way) for path in PATHS for way in WAYS]
    transfers = [ground.transfer(path, 7001, way, (2 << 20) if "lo" in path else (512 << 10))
                 for path, way in paths]
    doomed = [ground.lane(path, 7002, way, size=1000) for path, way in paths]
    run = Run(box, step("net.corrupt", 7001, chance="3%", direction="both"),
              step("net.corrupt", 7002, direction="both"))
    pump(transfers)
    send(doomed, 20)
    gather(doomed, 0.05)
    run.stop()
    assert all(transfer.received == transfer.size for transfer in transfers)
    assert not any(lane.arrivals for lane in doomed)
    # These counters are of IPv4, whose lanes bring the near namespace 60.
    assert counter(ground.shop, "Udp", "InCsumErrors") >= 50
    for receiver in (ground.shop, ground.paths["veth4"][2]):
        assert counter(receiver, "Tcp", "InCsumErrors") >= 3
