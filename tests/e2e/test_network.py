"""Each network fault does what was asked, to the target alone."""

import itertools
import random
import time

from tests.e2e.lanes import counter
from tests.e2e.scenes import (DELAY, PATHS, Scene, assert_gain, assert_silent, assert_times, lost,
                              ping_times)
from tests.harness.kernels import IN_GUEST, guest_sample
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span
from tests.harness.traffic import Address, EchoServer
from tests.harness.witness import has_tcx


@cases(path=PATHS)
@guest_sample("veth4", "lo6")
def test_delay_on_open_and_new_connections(box, path):
    scene = Scene(box, path)
    old = scene.client.connect(scene.address)
    beside = scene.bystander.connect(scene.address)
    with box.fault("net.delay", delay=span(DELAY), cgroup="shop"):
        assert_gain(old, DELAY)
        assert_gain(scene.link, DELAY)
        assert_gain(beside, 0)
        for protocol in ("tcp", "udp"):
            assert_gain(scene.client.connect(scene.address, protocol), DELAY)
            assert_gain(scene.bystander.connect(scene.address, protocol), 0)
    assert_gain(old, 0)
    assert_gain(scene.link, 0)


@cases(path=PATHS)
@guest_sample("veth6")
def test_ping_sees_the_delay(box, path):
    scene = Scene(box, path)

    def ping(cgroup):
        text = box.output(["ping", "-nc3", "-i0.05", f"-W{scaled(2)}", scene.address.host], cgroup)
        return ping_times(text)

    with box.fault("net.delay", delay=span(2 * DELAY), cgroup="shop"):
        assert_times(ping("shop"), 2 * DELAY)
        assert_times(ping("other"), 0)


def test_curl_sees_the_delay_on_each_round_trip(box):
    scene = Scene(box)
    site = Address(scene.address.host, 8080)
    scene.server.serve_web(site)

    def curl(cgroup):
        command = ["curl", "-qso/dev/null", "-w%{time_total}", f"http://{site}/"]
        return [float(box.output(command, cgroup)) for _ in range(3)]

    with box.fault("net.delay", delay=span(2 * DELAY), cgroup="shop"):
        assert_times(curl("shop"), 4 * DELAY)
        assert_times(curl("other"), 0)


@cases(path=["veth4", "lo6"])
def test_delay_loses_reorders_and_damages_nothing(box, path):
    scene = Scene(box, path)
    data = random.Random(1).randbytes(2 << 20)
    with box.fault("net.delay", delay=span(0.02), cgroup="shop"):
        samples = scene.client.burst(scene.address, 500, linger=3)
        assert scene.client.connect(scene.address).echo(data) == data
    assert [sample.arrival for sample in samples] == list(range(500))
    assert min(sample.round_trip for sample in samples) >= scaled(0.02)


def test_an_orderly_end_flushes_the_queue_in_order(box):
    scene = Scene(box)
    scene.add_clsact()
    with box.fault("net.delay", delay=span(20), cgroup="shop"):
        stream = scene.client.stream(scene.address)
        eventually("a queue", lambda: len(stream.get("samples")) > 50)
        assert stream.get("answers") == 0
    samples = stream.stop(linger=3)
    assert [sample.arrival for sample in samples] == list(range(len(samples)))


@cases(device=["bare", "clsact"])
def test_a_bystander_loses_nothing_as_faults_start_and_end(box, device):
    """The exception is the moment in which a kernel without tcx adds or removes the qdisc."""
    scene = Scene(box)
    if device == "clsact":
        scene.add_clsact()
    moments = 0 if device == "clsact" or has_tcx(scene.wire.far.netns) else 2 * 5
    stream = scene.bystander.stream(scene.address, 0.002 if IN_GUEST else 0.0002)
    for _ in range(5):
        with box.fault("net.partition", cgroup="shop"):
            pass
    stretches = itertools.groupby(stream.stop(linger=2), lambda sample: sample.round_trip is None)
    outages = [list(samples) for silent, samples in stretches if silent]
    lengths = [outage[-1].sent - outage[0].sent for outage in outages]
    assert len(lengths) <= moments and max(lengths, default=0) < scaled(0.05)


@cases(path=PATHS)
@guest_sample("veth6")
def test_loss_is_the_share_asked_for(box, path):
    scene = Scene(box, path)
    with box.fault("net.loss", chance="20%", cgroup="shop"):
        struck = scene.client.burst(scene.address, 1500)
        spared = scene.bystander.burst(scene.address, 300, linger=3)
    # 300 are expected, give or take 15.5. Six times that excludes both 10% and 30%.
    assert 207 <= lost(struck) <= 393
    assert lost(spared) == 0
    assert lost(scene.client.burst(scene.address, 300, linger=3)) == 0


def test_tcp_notices_loss_and_repairs_it(box):
    scene = Scene(box)
    data = random.Random(2).randbytes(2 << 20)
    connection = scene.client.connect(scene.address)
    with box.fault("net.loss", chance="3%", cgroup="shop"):
        assert connection.echo(data) == data
    assert counter(scene.client, "Tcp", "RetransSegs") >= 10


@cases(path=PATHS)
@guest_sample("lo6")
def test_partition_is_silence(box, path):
    scene = Scene(box, path)
    old = scene.client.connect(scene.address)
    with box.fault("net.partition", cgroup="shop"):
        assert_silent(old)
        assert_silent(scene.link)
        assert scene.client.dial(scene.address, timeout=0.3) == "silence"
        assert_gain(scene.bystander.connect(scene.address), 0)
    assert old.round_trip(10) is not None
    assert scene.client.dial(scene.address) == "connected"


@cases(path=["veth4", "lo4"])
@guest_sample("veth4")
def test_partition_also_stops_what_comes_in(box, path):
    scene = Scene(box, path)
    service = Address(scene.wire.near.ipv4, 7100)
    echo = scene.client.keep(EchoServer, service)
    caller = scene.server.connect(service, "udp")
    with box.fault("net.partition", cgroup="shop"):
        assert scene.server.dial(service, timeout=0.3) == "silence"
        assert_silent(caller)
        assert echo.get("datagrams") == 0
    assert_gain(caller, 0)


@cases(path=PATHS)
@guest_sample("veth6", "lo4")
def test_refuse_fails_new_connections_at_once(box, path):
    scene = Scene(box, path)
    old = scene.client.connect(scene.address)
    with box.fault("net.refuse", cgroup="shop"):
        start = time.monotonic()
        assert scene.client.dial(scene.address) == "ECONNREFUSED"
        assert time.monotonic() - start < scaled(0.9)
        assert_gain(old, 0)
        assert scene.bystander.dial(scene.address) == "connected"
    assert scene.client.dial(scene.address) == "connected"


def test_refuse_with_a_chosen_errno(box):
    scene = Scene(box)
    with box.fault("net.refuse", errno="EHOSTUNREACH", cgroup="shop"):
        assert scene.client.dial(scene.address) == "EHOSTUNREACH"


def test_an_ipv4_mapped_socket_does_not_escape(box):
    scene = Scene(box)
    mapped = Address(f"::ffff:{scene.address.host}", scene.address.port)
    old = scene.client.connect(mapped)
    with box.fault("net.delay", delay=span(DELAY), cgroup="shop", peer=scene.address):
        assert_gain(old, DELAY)
        assert_gain(scene.client.connect(mapped), DELAY)
    with box.fault("net.refuse", cgroup="shop", peer=scene.address):
        assert scene.client.dial(mapped) == "ECONNREFUSED"


def test_a_fault_ends_when_its_time_is_up(box):
    scene = Scene(box)
    scene.add_clsact()
    stream = scene.client.stream(scene.address)
    result = box.inject("net.partition", cgroup="shop", for_=span(1.5)).verdict("passed")
    dropped = [sample.sent for sample in stream.stop() if sample.round_trip is None]
    assert scaled(1.2) < dropped[-1] - dropped[0] < scaled(1.7)
    step = result["steps"][0]
    assert step["matched"] >= step["affected"] and abs(step["affected"] - len(dropped)) <= 2
