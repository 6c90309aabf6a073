"""The two delay lines behave alike.

These delays are not scaled, since their size chooses the line. A short one takes the kernel line
wherever there is netem, as in the guest. Each run checks that its plan names the line expected.
"""

import json
import os
import re
import signal
import subprocess
import time

from tests.e2e.lanes import (DIRECTIONS, WAYS, Ground, Run, assert_delay, assert_whole,
                             in_each_direction, measure, step)
from tests.e2e.scenes import PATHS
from tests.harness.datagrams import gather, send, streaming
from tests.harness.kernels import IN_GUEST, guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled
from tests.harness.transfers import RETRANSMITTED, pump

DELAYS = {"short": 0.05, "long": 0.06}


def has_netem():
    """Asked in a namespace that ends with the command."""
    command = ["unshare", "--net", "tc", "qdisc", "add", "dev", "lo", "root", "netem"]
    return subprocess.run(command, stderr=subprocess.DEVNULL).returncode == 0


def line_for(delay):
    return "the kernel line" if delay <= 0.05 and (IN_GUEST or has_netem()) else "the TAP line"


def milliseconds(delay):
    return f"{round(delay * 1000)}ms"


def stop(run, delay):
    results = run.stop()
    line = line_for(delay)
    assert all(result["plan"]["means"].startswith(line) for result in results)
    return results


def test_the_plan_and_doctor_name_the_line_and_what_a_round_trip_gains(box):
    box.worker("shop")
    short = line_for(0.05)
    expected = [
        ({"delay": "50ms"}, short, "gains 50ms,"),
        ({"delay": "50ms", "direction": "both"}, short, "gains 100ms,"),
        ({"delay": "51ms"}, "the TAP line", "gains 51ms,"),
        ({"delay": "5s"}, "the TAP line", "gains 5s, so a request gains 10s on a new connection"),
        ({"delay": "10ms..20ms"}, "the TAP line", "gains up to 20ms,"),
        ({"delay": "10ms", "jitter": "1ms"}, "the TAP line", "gains "),
        ({"delay": "10ms", "chance": "50%"}, "the TAP line", "gains "),
        ({"delay": "10ms", "pulse": {"active": "1s", "idle": "1s"}}, "the TAP line", "gains "),
    ]
    file = box.experiment(*(step("net.delay", **keys) for keys, _, _ in expected))
    steps = json.loads(box.squall("run", "--dry-run", "--json", file).exits(0).stdout)["steps"]
    for result, (_, line, gain) in zip(steps, expected, strict=True):
        assert result["plan"]["means"].startswith(line)
        assert f"a round trip {gain}" in result["plan"]["notes"][0]

    faults = json.loads(box.squall("doctor", "--json").exits(0).stdout)["faults"]
    means = {fault["fault"]: fault["means"] for fault in faults}
    assert means["net.delay"].startswith(short) and "the TAP line" in means["net.delay"]
    assert means["net.rate"].startswith("the kernel line")


@cases(delay=DELAYS)
def test_size_and_order_in_each_direction(box, delay):
    ground = Ground(box)
    struck, spared = ground.each_direction(ground.lane)
    spared += [ground.lane(path, 7003, owner=ground.bystander) for path in PATHS]
    run = Run(box, *in_each_direction("net.delay", delay=milliseconds(delay)))
    measure(struck + spared, 20)
    assert_delay(struck, delay)
    assert_delay(spared, 0)
    assert [result["affected"] for result in stop(run, delay)] == [80, 80, 160]


@guest_sample("short")
@cases(delay=DELAYS)
def test_a_busy_link_loses_nothing(box, delay):
    ground = Ground(box, mtu=9000)
    bursts = [ground.lane("veth4", 7001, way) for way in WAYS]
    large = [ground.lane(path, 7001, way, size=size) for way in WAYS
             for path, size in (("veth6", 8900), ("veth4", 30000), ("lo4", 65507), ("lo6", 65000))]
    run = Run(box, step("net.delay", 7001, delay=milliseconds(delay), direction="both"))
    for lane in bursts:
        send([lane], 3000)
    send(large, 20)
    assert_whole(bursts + large)
    assert min(min(lane.delays()) for lane in bursts + large) > delay - 0.001
    transfers = [ground.transfer(path, 7001, way, 2 << 20)
                 for path in ("veth6", "lo4") for way in WAYS]
    pump(transfers)
    # An emulated machine cannot send enough in so short a time to reach netem's usual limit.
    qdiscs = json.loads(box.host.output("tc", "-json", "qdisc"))
    assert all(q["options"]["limit"] > 100_000 for q in qdiscs if q["kind"] == "netem")
    assert [transfer.received for transfer in transfers] == [2 << 20] * 4
    # A stalled reader can draw a probe for a lost tail.
    repeated = [transfer.figure(RETRANSMITTED) for transfer in transfers]
    assert max(repeated) <= 3
    assert stop(run, delay)[0]["details"] == {"overflow": 0, "spared": 0}


@guest_sample("short")
@cases(delay=DELAYS)
def test_a_round_trip_within_a_namespace_gains_the_delay_once_for_each_direction(box, delay):
    ground = Ground(box)
    legs = {7001: 1, 7002: 1, 7003: 2}
    lanes = {ground.lane(path, port, own_port=port + 1000): legs[port]
             for port in legs for path in ("lo4", "lo6")}
    backs = [lane.reverse() for lane in lanes]
    # Each fault names the ports of both ends, so that both are its target.
    run = Run(box, *(step("net.delay", delay=milliseconds(delay), direction=direction,
                          target={"netns": "host"}) | {"port": [port, port + 1000]}
                     for direction, port in DIRECTIONS.items()))
    assert_whole(measure([*lanes, *backs]))
    for (lane, count), back in zip(lanes.items(), backs):
        assert -0.001 < min(lane.delays()) + min(back.delays()) - count * delay < 0.02
    stop(run, delay)


@guest_sample("short")
@cases(delay=DELAYS)
def test_delays_add_up_and_end_in_order(box, delay):
    ground = Ground(box)
    ground.keep_clsact()
    lanes = [ground.lane(path, 7001, way) for path in ("veth4", "lo6") for way in WAYS]
    steady = [ground.lane(path, 7001, way) for path in ("veth6", "lo4") for way in WAYS]
    one = step("net.delay", 7001, delay=milliseconds(delay), direction="both")
    with streaming(steady, 0.002):
        first, second = Run(box, one, one), Run(box, one)
        assert_delay(measure(lanes), 3 * delay, 0.03)
        stop(first, delay)
        assert_delay(measure(lanes), delay)
        stop(second, delay)
        assert_delay(measure(lanes), 0)
    assert_whole(steady)


@guest_sample("short")
@cases(delay=DELAYS)
def test_traffic_is_normal_once_the_agent_has_crashed(box, delay):
    ground = Ground(box)
    ground.keep_clsact()
    lanes = [ground.lane(path, 7001, way) for path in ("veth4", "lo6") for way in WAYS]
    run = Run(box, step("net.delay", 7001, delay=milliseconds(delay), direction="both"))
    assert_delay(measure(lanes), delay)
    box.note_bpf_objects()
    with streaming(lanes, 0.005):
        os.kill(box.the("agent"), signal.SIGKILL)
        crash = time.time()
        [result] = run.finish("aborted")
        eventually("enough to judge", lambda: time.time() > crash + scaled(0.55))
    assert result["plan"]["means"].startswith(line_for(delay))
    gather(lanes, 0.05)
    # The promise is 0.1 s, and a lease alone would take 1 s.
    for lane in lanes:
        late = [arrival for arrival in lane.arrivals if arrival.sent > crash + scaled(0.4)]
        assert len(late) == sum(sent > crash + scaled(0.4) for sent in lane.sent) > 0
        assert min(arrival.delay for arrival in late) < delay / 2


@host_only
def test_the_tap_line_holds_its_stated_size_and_reports_the_rest_as_lost(box):
    ground = Ground(box)
    lane = ground.lane("lo4", 7001, size=65000)
    run = Run(box, step("net.delay", 7001, delay="5m"))
    send([lane], 8500)
    [result] = run.stop()
    delivered = len(lane.collect()) + lane.overruns()
    assert 0.97 < delivered * 65000 / (512 << 20) <= 1
    lost = 8500 - delivered
    assert result["details"]["overflow"] == lost
    assert result["notes"] == [f"{lost} packets were lost because the delay line was full"]


@guest_sample("netem,down")
@cases(fault={"netem": ("net.delay", {"delay": "20ms"}), "tap": ("net.delay", {"delay": "60ms"}),
              "splitter": ("net.duplicate", {}), "tbf": ("net.rate", {"rate": "1MB/s"})},
       harm={"deleted": "link del {}", "down": "link set {} down"})
def test_a_line_that_someone_takes_away_ends_the_run(box, fault, harm):
    """Else the fault would go on as a partition, and pass."""
    ground = Ground(box)
    lanes = [ground.lane("veth4", 7001)]
    run = Run(box, step(fault[0], 7001, **fault[1]))
    box.host.ip(harm.format(re.search(r"squall\w+", box.host.ip("link show"))[0]))
    assert "one of Squall's devices" in run.command.verdict("aborted", 5)["reason"]
    assert_delay(measure(lanes), 0)
