"""Jitter has the size and shape asked for, and never changes the order within a flow."""

import statistics

from tests.e2e.lanes import WAYS, Ground, Run, assert_whole, overtaken, step
from tests.e2e.scenes import PATHS
from tests.harness.datagrams import gather, send, streaming
from tests.harness.kernels import host_only
from tests.harness.timing import scaled, span

DELAY, JITTER = 0.25, 0.06

# In units of the jitter: the standard deviation, how far a sample's may be from it, and the first,
# fifth and ninth deciles.
SHAPES = {
    "uniform": (0.577, 0.1, [-0.8, 0, 0.8]),
    "normal": (1, 0.15, [-1.28, 0, 1.28]),
    "pareto": (1, 0.55, [-0.59, -0.3, 0.83]),
}


@host_only
def test_each_distribution_has_the_mean_and_spread_asked_for(box):
    """Each datagram is a flow of its own, so that none has to wait for another."""
    ground = Ground(box)
    lanes = [ground.spray(7001 + index, 2000) for index in range(3)]
    run = Run(box, *(step("net.delay", 7001 + index, delay=span(DELAY), jitter=span(JITTER),
                          distribution=name) for index, name in enumerate(SHAPES)))
    send(lanes, 2000, 0.0001)
    gather(lanes)
    run.stop()
    for lane, (deviation, margin, deciles) in zip(lanes, SHAPES.values()):
        assert not lane.missing()
        offsets = [(delay - scaled(DELAY)) / scaled(JITTER) for delay in lane.delays()]
        mean, spread = statistics.fmean(offsets), statistics.stdev(offsets)
        found = statistics.quantiles(offsets, n=10)[::4]
        assert abs(mean) < 0.2 and abs(spread - deviation) < margin
        for value, wanted, slack in zip(found, deciles, (0.22, 0.2, 0.35)):
            assert abs(value - wanted) < slack
        assert overtaken(lane.numbers()) > 100, "flows are independent"


def test_order_is_kept_under_jitter_a_falling_ramp_and_pulses(box):
    ground = Ground(box)
    ground.keep_clsact()
    pulse = {"active": span(0.1), "idle": span(0.05)}
    shapes = [{"delay": span(0.05), "jitter": span(0.05), "distribution": name} for name in SHAPES]
    shapes += [{"delay": f"{span(0.5)}..0ms"}, {"delay": span(0.07), "pulse": pulse},
               {"delay": span(0.2), "jitter": span(0.1), "pulse": pulse},
               {"delay": span(0.05), "chance": "10%"}]
    lanes = [ground.lane(PATHS[(index + turn) % 4], 7001 + index, way)
             for index in range(len(shapes)) for turn, way in enumerate(WAYS)]
    with streaming(lanes, 0.002):
        Run(box, *(step("net.delay", 7001 + index, 1, direction="both", **keys)
                   for index, keys in enumerate(shapes))).finish()
    assert_whole(lanes)
    for lane in lanes:
        assert max(lane.delays()) >= scaled(0.05)
