"""Faults are independent: they add up, and ending one leaves the others."""

import collections

from tests.e2e.lanes import (WAYS, Ground, Run, assert_delay, assert_share, assert_whole, measure,
                             overtaken, speed, step)
from tests.harness.datagrams import gather, send, streaming
from tests.harness.kernels import guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import pause, scaled, span


def four_lanes(ground, port=7001):
    return [ground.lane(path, port, way) for path in ("veth4", "lo6") for way in WAYS]


def delay(seconds, **keys):
    return step("net.delay", 7001, delay=span(seconds), direction="both") | keys


@host_only
def test_seventy_delays_add_up_and_all_let_go(box):
    ground = Ground(box)
    lanes = four_lanes(ground)
    # The jitter keeps them on the TAP line, which is quick to set up so many times.
    many = Run(box, *[delay(0.003, jitter="1us")] * 69)
    one = Run(box, delay(0.1))
    assert_delay(measure(lanes), scaled(0.307), scaled(0.002) + 0.015)
    assert [result["affected"] for result in many.stop()] == [32] * 69
    assert_delay(measure(lanes), scaled(0.1))
    one.stop()


# Only the first has a part in each packet's delay that is plain to see.
ENDED = {
    "one": [delay(30)],
    "seventy": [delay(5)] * 70,
    "jitter": [delay(30, jitter=span(20))],
    "ramp": [delay(0, delay=f"{span(1)}..{span(600 / scaled(1))}")],
    "chance": [delay(30, chance="1%")],
}


@guest_sample("one")
@cases(ended=ENDED)
def test_held_packets_keep_the_delay_of_the_fault_that_stays(box, ended):
    ground = Ground(box)
    lanes = [*four_lanes(ground), ground.spray(7001, 8)]
    staying, ending = Run(box, delay(0.8)), Run(box, *ended)
    measure(lanes)
    ending.stop()
    gather(lanes, 2)
    for lane in lanes:
        assert not lane.missing()
        assert scaled(0.8) - 0.001 < min(lane.delays()) and max(lane.delays()) < scaled(1.1)
    assert_whole(lanes[:4])
    staying.stop()


@host_only
def test_packets_that_come_as_a_delay_ends_do_not_wait_behind_it(box):
    ground = Ground(box)
    ground.keep_clsact()
    lane = ground.lane("veth4", 7001)
    with streaming([lane], 0.00001):
        Run(box, delay(30, pulse={"active": "10ms", "idle": "10ms"}) | {"for": span(0.4)}).finish()
    assert_whole([lane])
    assert 0.009 < max(lane.delays()) < scaled(0.2)


@host_only
@cases(first=[0, 1])
def test_faults_on_two_links_end_in_either_order(box, first):
    ground = Ground(box)
    wires = [ground.wire, ground.add_wire("second", "beyond")]
    lanes = [[ground.lane(path, 7001, way) for way in WAYS] for path in ("veth4", "second6")]
    delays = [0.06, 0.12]
    runs = [Run(box, delay(seconds, device=wire.near.device))
            for seconds, wire in zip(delays, wires)]
    for ending in (first, 1 - first, None):
        measure(lanes[0] + lanes[1])
        for pair, seconds in zip(lanes, delays):
            assert_delay(pair, scaled(seconds))
        if ending is not None:
            runs[ending].stop()
            delays[ending] = 0


@guest_sample("others")
@cases(first=["loss", "others"])
def test_different_kinds_on_one_flow_end_in_either_order(box, first):
    ground = Ground(box)
    lanes = four_lanes(ground)
    both = {"direction": "both"}
    runs = {"loss": Run(box, *[step("net.loss", 7001, chance="30%", **both)] * 2),
            "others": Run(box, delay(0.06), step("net.rate", 7001, rate="100Mbit/s", **both),
                          step("net.duplicate", 7001, **both))}
    while runs:
        for lane in lanes:
            lane.clear()
        send(lanes, 150)
        pause(0.3)
        gather(lanes, 0)
        for lane in lanes:
            copies = collections.Counter(lane.numbers())
            assert_share(len(copies), 150, 0.49 if "loss" in runs else 1, lane)
            assert set(copies.values()) == {2 if "others" in runs else 1}
            assert (min(lane.delays()) > scaled(0.06) - 0.001) == ("others" in runs)
            assert not overtaken(lane.numbers())
        runs.pop(first if first in runs else next(iter(runs))).stop()
    assert_delay(measure(lanes), 0)


@host_only
def test_the_lower_of_two_rates_holds_until_it_ends(box):
    lane = Ground(box).lane("veth4", 7001, size=958)
    runs = {rate: Run(box, step("net.rate", 7001, rate=f"{rate}kB/s")) for rate in (400, 200)}
    for rate in (200, 400):
        lane.clear()
        send([lane], rate // 5)
        assert_whole([lane])
        found = speed([(a.arrived, a.number * 1000) for a in lane.arrivals])
        assert 0.9 < found / (rate * 1000) < 1.1
        runs[rate].stop()


@host_only
def test_a_partition_that_ends_leaves_the_delay_and_what_it_holds(box):
    lanes = four_lanes(Ground(box))
    held = Run(box, delay(30))
    send(lanes, 5)
    partition = Run(box, step("net.partition", 7001))
    send(lanes, 5)
    partition.stop()
    send(lanes, 5)
    gather(lanes, 0.05)
    assert not any(lane.arrivals for lane in lanes)
    held.stop()
    gather(lanes, 0.05)
    for lane in lanes:
        assert lane.numbers() == [*range(5), *range(10, 15)]
