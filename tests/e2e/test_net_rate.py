"""net.rate gives the rate asked for, headers included, and accounts for what it drops."""

import time

from tests.e2e.lanes import (WAYS, Ground, Run, assert_delay, assert_whole, in_each_direction,
                             speed, step)
from tests.harness.datagrams import gather, send, streaming
from tests.harness.kernels import guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import SCALE, pause, scaled
from tests.harness.transfers import SEGMENT_SIZE, pump_for

# In bytes a second. What a slow machine can move falls faster than its clock is stretched.
FAST = 25e6 / SCALE ** 2


def headers(name, transport):
    return 14 + (40 if name.split()[0].endswith("6") else 20) + transport


def assert_datagram_rate(lane, rate):
    size = lane.size + headers(lane.name, 8)
    progress = [(arrival.arrived, place * size) for place, arrival in enumerate(lane.arrivals)]
    # Loopback's bucket holds one of its largest packets, and passes that much at once.
    found = speed(progress[66000 // size if "lo" in lane.name else 0:])
    assert 0.9 < found / rate < 1.1, f"{lane}: {found}"


def test_each_direction_has_the_rate_to_itself(box):
    ground = Ground(box)
    struck, spared = ground.each_direction(lambda *where: ground.lane(*where, size=1400))
    run = Run(box, *in_each_direction("net.rate", rate="4Mbit/s"))
    for paths in (["veth4", "lo6"], ["veth6", "lo4"]):
        lanes = [lane for lane in struck if lane.name.split()[0] in paths]
        for lane in lanes:
            send([lane], 130 if "lo" in lane.name else 80)
        assert_whole(lanes)
        for lane in lanes:
            assert_datagram_rate(lane, 500e3)
    send(spared, 100)
    assert_delay(spared, 0)
    assert [result["details"]["overflow"] for result in run.stop()] == [0, 0, 0]


def test_datagrams_at_slow_and_fast_rates_and_in_jumbo_frames(box):
    ground = Ground(box, mtu=9000)
    trials = [("veth4", 12500, 200, 0.24 + 9022 / 12500), ("veth6", 1e6, 8900, 0.24),
              ("veth4", FAST, 8900, 0.24), ("lo4", FAST, 8900, 0.24)]
    run = Run(box, *(step("net.rate", 7001 + index, rate=f"{rate:.0f}B/s", direction="both")
                     for index, (_, rate, _, _) in enumerate(trials)))
    lanes = {}
    for index, (path, rate, size, seconds) in enumerate(trials):
        for way in WAYS:
            lanes[lane := ground.lane(path, 7001 + index, way, size)] = rate
            send([lane], int((rate * seconds + 66000 * ("lo" in path)) / size))
    assert_whole(lanes)
    run.stop()
    for lane, rate in lanes.items():
        del lane.arrivals[:9022 // lane.size]
        assert_datagram_rate(lane, rate)


@guest_sample("1500")
@cases(mtu=[1500, 9000])
def test_tcp_gets_the_rate(box, mtu):
    ground = Ground(box, mtu)
    trials = [("veth4", 250e3), ("veth6", FAST)]
    trials += [("lo6", 1e6), ("lo4", max(FAST, 2e6))] if mtu == 1500 else []
    trials = [(path, rate, way) for path, rate in trials for way in WAYS]
    transfers = [ground.transfer(path, 7001 + index, way)
                 for index, (path, _, way) in enumerate(trials)]
    run = Run(box, *(step("net.rate", 7001 + index, rate=f"{rate:.0f}B/s", direction=way)
                     for index, (_, rate, way) in enumerate(trials)))
    pump_for(transfers, 2)
    payloads = [transfer.figure(SEGMENT_SIZE) for transfer in transfers]
    run.stop()
    ratios = {transfer: speed(transfer.progress) * (1 + headers(transfer.name, 32) / payload) / rate
              for transfer, payload, (_, rate, _) in zip(transfers, payloads, trials)}
    assert all(0.88 < ratio < 1.12 for ratio in ratios.values()), ratios


@host_only
def test_flows_share_the_rate(box):
    ground = Ground(box)
    lanes = [ground.lane(path, 7001, size=1400) for path in ("veth4", "veth6")]
    run = Run(box, step("net.rate", 7001, rate="4Mbit/s"))
    send(lanes, 40)
    assert_whole(lanes)
    run.stop()
    for lane in lanes:
        assert_datagram_rate(lane, 250e3)


def test_overflow_is_counted_and_reported(box):
    ground = Ground(box)
    lanes = [ground.lane("veth4", 7001, way, size=1400) for way in WAYS]
    run = Run(box, step("net.rate", 7001, rate="100kbit/s", direction="both"))
    send(lanes, 200)
    [result] = run.stop()
    gather(lanes, 0.05)
    lost = sum(len(lane.missing()) for lane in lanes)
    assert 300 < lost == result["details"]["overflow"]
    assert any(note.startswith(f"{lost} packets were lost") for note in result["notes"])


def test_an_orderly_end_flushes_the_queue_at_once_and_in_order(box):
    ground = Ground(box)
    ground.keep_clsact()
    lanes = [ground.lane(path, 7001, way, size=8) for path in ("veth6", "lo4") for way in WAYS]
    fillers = [ground.lane(path, 7001, way, size=size)
               for path, size in (("veth4", 1000), ("lo6", 12000)) for way in WAYS]
    run = Run(box, step("net.rate", 7001, rate="8kbit/s", direction="both"))
    send(fillers, 8)
    with streaming(lanes, 0.005):
        pause(0.05)
        assert not any(lane.collect() for lane in lanes)
        asked = time.time()
        run.stop()
    assert_whole(lanes + fillers)
    assert all(lane.arrivals[0].arrived < asked + scaled(0.5) for lane in lanes)
