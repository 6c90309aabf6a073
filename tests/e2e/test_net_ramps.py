"""Every number can ramp, and every fault can pulse."""

import collections
import statistics
import time

from tests.e2e.lanes import Ground, Run, assert_whole, overtaken, run_lengths, speed, step
from tests.harness.datagrams import gather, streaming
from tests.harness.kernels import host_only
from tests.harness.testing import cases
from tests.harness.timing import SCALE, eventually, scaled, span
from tests.harness.traffic import dial
from tests.harness.transfers import pump

LENGTH = 2

# The parts of a ramp that are compared. Their middles are a fifth from each end.
EARLY, LATE = (0.05, 0.35), (0.65, 0.95)


def numbers_in(run, index, lane, part):
    return [number for number, sent in enumerate(lane.sent)
            if part[0] < run.progress(index, sent) < part[1]]


def ramp(box, lanes, steps, interval):
    with streaming(lanes, interval):
        run = Run(box, *(step(kind, 7001 + index, LENGTH, **keys)
                         for index, (kind, keys) in enumerate(steps)))
        run.finish()
    gather(lanes, 0.05)
    return run


@host_only
def test_shares_ramp(box):
    ground = Ground(box)
    rising = "0%..100%"
    steps = [("net.loss", {"chance": rising}), ("net.corrupt", {"chance": rising}),
             ("net.duplicate", {"chance": rising}), ("net.partition", {"flows": rising}),
             ("net.reorder", {"chance": rising, "delay": span(0.08)}),
             ("net.delay", {"chance": rising, "delay": span(0.08)})]
    lanes = [ground.spray(7001 + index, 8000) for index in range(len(steps))]
    run = ramp(box, lanes, steps, 0.001)
    for index, lane in enumerate(lanes):
        prompt = collections.Counter(a.number for a in lane.arrivals if a.delay < scaled(0.08))
        for part in (EARLY, LATE):
            numbers = numbers_in(run, index, lane, part)
            share = statistics.fmean(prompt[number] != 1 for number in numbers)
            assert abs(share - statistics.fmean(part)) < 0.2


@host_only
def test_delays_and_jitter_ramp(box):
    ground = Ground(box)
    steps = [("net.delay", {"delay": f"0ms..{span(0.2)}"}),
             ("net.reorder", {"delay": f"{span(0.2)}..1ms", "chance": "99%"}),
             ("net.delay", {"delay": span(0.1), "jitter": f"0ms..{span(0.1)}"})]
    lanes = [ground.spray(7001 + index, 8000) for index in range(len(steps))]
    run = ramp(box, lanes, steps, 0.001)

    def delays(index, part):
        numbers = set(numbers_in(run, index, lanes[index], part))
        return [a.delay / SCALE for a in lanes[index].arrivals if a.number in numbers]

    for part in (EARLY, (0.35, 0.55), (0.6, 0.8)):
        middle = statistics.fmean(part)
        assert abs(statistics.median(delays(0, part)) - 0.2 * middle) < 0.025
        assert abs(statistics.median(delays(1, part)) - 0.2 * (1 - middle)) < 0.025
        low, _, high = statistics.quantiles(delays(2, part))
        assert abs(high - low - 0.1 * middle) < 0.024


@host_only
def test_bursts_ramp(box):
    lane = Ground(box).lane("veth4", 7001, size=8)
    run = Run(box, step("net.loss", 7001, LENGTH, chance="50%", burst="1..20"))
    means = []
    for start in (0.1, 0.75):
        eventually("the ramp", lambda: run.progress(0, time.time()) > start)
        lane.clear()
        for _ in range(80):
            lane.send_as_one(40)
        gather([lane], 0.02)
        means.append(statistics.fmean(run_lengths(lane.missing())))
    run.stop()
    assert 2 < means[0] < 7.5 < means[1] < 32


def test_the_rate_ramps(box):
    lane = Ground(box).lane("veth4", 7001, size=958)
    top = 400e3 / SCALE
    run = ramp(box, [lane], [("net.rate", {"rate": f"{top / 10:.0f}B/s..{top:.0f}B/s"})], 0.001)
    assert not overtaken(lane.numbers())
    for part in (EARLY, LATE):
        times = [a.arrived for a in lane.arrivals if part[0] < run.progress(0, a.arrived) < part[1]]
        found = speed([(moment, place * 1000) for place, moment in enumerate(times)])
        assert 0.8 < found / (top * (0.1 + 0.9 * statistics.fmean(part))) < 1.25


def test_tcp_goes_on_as_the_rate_falls(box):
    """Large packets that were queued at the high rate must still pass at the low one."""
    transfer = Ground(box).transfer("veth4", 7001)
    run = Run(box, step("net.rate", 7001, LENGTH, rate="20MB/s..100kB/s"))
    pump([transfer], lambda: run.progress(0, time.time()) > 0.7)
    before = transfer.received
    pump([transfer], lambda: run.progress(0, time.time()) > 0.9)
    run.stop()
    assert 0.8 < (transfer.received - before) / (4.08e6 * scaled(0.2 * LENGTH)) < 1.25


@host_only
def test_a_pulse_strikes_and_rests_in_turn(box):
    ground = Ground(box)
    ground.keep_clsact()
    pulse = {"active": span(0.3), "idle": span(0.2)}
    steps = [("net.partition", {}), ("net.loss", {}), ("net.corrupt", {}), ("net.duplicate", {}),
             ("net.delay", {"delay": span(5)}), ("net.rate", {"rate": "8kbit/s"})]
    lanes = [ground.lane("veth4", 7001 + index, size=8) for index in range(len(steps))]
    lanes[-1].size = round(100 * SCALE)
    run = ramp(box, lanes, [(kind, keys | {"pulse": pulse}) for kind, keys in steps], 0.004)
    assert_whole(lanes[-2:])
    for index, lane in enumerate(lanes):
        prompt = collections.Counter(a.number for a in lane.arrivals if a.delay < scaled(0.03))
        for window, share in (((0.13, 0.24), 1), ((0.37, 0.47), 0)):
            hits = [prompt[number] != 1 for start in (0, 0.5, 1, 1.5) for number in
                    numbers_in(run, index, lane, [(start + edge) / LENGTH for edge in window])]
            assert abs(statistics.fmean(hits) - share) < 0.3


def dial_for(address, seconds):
    """When each attempt began, and how it ended."""
    attempts, end = [], time.time() + seconds
    while (now := time.time()) < end:
        attempts.append((now, dial(address)))
        time.sleep(seconds / 120)  # the listener accepts none, and its queue holds 128
    return attempts


@host_only
@cases(error=["ECONNREFUSED", "EACCES"])
def test_a_refusal_ramps_and_pulses(box, error):
    ground = Ground(box)
    address = ground.server("veth4", 7001)
    run = Run(box, step("net.refuse", 7001, LENGTH, errno=error, chance="0%..100%",
                        pulse={"active": span(0.8), "idle": span(0.6)}))
    attempts = ground.shop.call(dial_for, address, scaled(LENGTH))
    run.finish()

    def share(start, end):
        return statistics.fmean(outcome == error for moment, outcome in attempts
                                if start < run.progress(0, moment) < end)

    assert share(0, 0.25) + 0.2 < share(0.75, 0.97)
    assert share(0.5, 0.65) == 0
