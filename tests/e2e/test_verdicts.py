"""Probes, conditions and the seven verdicts. A pass means something."""

import contextlib
import os
import time

from tests.e2e.scenes import DELAY, Scene, WebScene, assert_normal_within, fault, lost, probe, touch
from tests.harness.kernels import guest_sample, on_both
from tests.harness.testing import cases
from tests.harness.timing import eventually, pace, pause, scaled, span
from tests.harness.traffic import Address

HOST_ONLY = True

HEALTHY = {"steady": "site.success >= 90%", "baseline": span(0.5), "recovery": span(5)}


def checks(result, phase):
    return [check for check in result["checks"] if check["phase"] == phase]


def test_passed(box):
    scene = WebScene(box)
    expect = [f"site.p50 >= {span(DELAY)}", "site.success >= 90%"]
    result = box.run(fault("net.delay", 1, name="slow", expect=expect), probes=scene.probes,
                     seed=7, **HEALTHY).verdict("passed")
    assert {"version", "id", "name", "reason"} <= result.keys() and result["seed"] == 7
    (step,) = result["steps"]
    assert (step["name"], step["fault"], len(step["hosts"])) == ("slow", "net.delay", 1)
    assert step["matched"] >= step["affected"] > 20
    assert [check["check"] for check in checks(result, "step")] == expect
    assert checks(result, "baseline") and checks(result, "recovery")
    assert all(check["ok"] and check["value"] is not None for check in result["checks"])


def test_failed_by_an_expectation_which_skips_later_steps(box):
    scene = WebScene(box)
    step = fault("net.delay", 1, expect=f"site.p50 < {span(DELAY / 2)}")
    result = box.run(step, touch("later"), probes=scene.probes).verdict("failed")
    assert [check["ok"] for check in checks(result, "step")] == [False]
    assert "site.p50" in result["reason"]
    assert not (box.folder / "later").exists()


def test_failed_because_steady_state_does_not_return(box):
    scene = WebScene(box)
    result = box.run(fault("process.kill", 0.2), probes=scene.probes,
                     **HEALTHY | {"recovery": span(1)}).verdict("failed")
    assert [check["ok"] for check in checks(result, "recovery")] == [False]


def test_invalid(desk):
    assert "wait" in desk.run({"wiat": "1s"}).verdict("invalid")["reason"]


@on_both
def test_aborted_by_a_kpi(box):
    scene = WebScene(box)
    stream = scene.client.stream(scene.address)
    result = box.run(fault("net.partition"), touch("later"), probes=scene.probes,
                     abort=f"site.success < 50% over {span(0.5)}").verdict("aborted", within=10)
    assert "site.success" in result["reason"]
    assert [check["ok"] for check in checks(result, "abort")] == [False]
    assert lost(stream.stop()) > 0 and scene.flows()
    assert not (box.folder / "later").exists()


def test_an_outstanding_request_counts_as_slow_as_it_is_old(box):
    scene = WebScene(box)
    box.run(fault("net.partition"), probes={"site": probe(scene.site_address, timeout=span(30))},
            abort=f"site.max > {span(1)}").verdict("aborted", within=8)


def test_refused_without_steady_state(box):
    scene = WebScene(box)
    scene.site.set("status", 503)
    stream = scene.client.stream(scene.address)
    run = box.run(fault("net.partition"), probes=scene.probes, rollback=touch("undone"), **HEALTHY)
    assert "site.success" in run.verdict("refused")["reason"]
    assert lost(stream.stop(linger=2)) == 0
    assert not (box.folder / "undone").exists()


def test_refused_by_an_abort_rule_that_trips_before_the_first_step(box):
    scene = WebScene(box)
    scene.site.set("status", 503)
    box.run(touch("first"), probes=scene.probes, steady="site.count > 0", baseline=span(3),
            abort="site.failures > 0").verdict("refused")
    assert not (box.folder / "first").exists()


@cases(kind=["net.delay", "net.loss", "net.partition", "net.refuse"])
@on_both
@guest_sample("net.delay", "net.refuse")
def test_inconclusive_on_an_unused_link(box, kind):
    scene = WebScene(box)
    unused = box.neighbour("unused").far.ipv4
    step = fault(kind, 0.5, peer=unused, expect="site.success >= 90%")
    result = box.run(step, probes=scene.probes).verdict("inconclusive")
    assert result["steps"][0]["affected"] == 0
    assert "peer" in result["reason"], "the likely cause"


@on_both
def test_no_false_pass_behind_another_programs_redirect(box):
    scene = Scene(box)
    # A second wire to the same namespace, to which a foreign filter moves the first one's traffic.
    box.host.ip("link add detour type veth peer detour netns far", "link set detour up")
    mac = scene.wire.far.netns.ip("link show to-host").split("link/ether ")[1].split()[0]
    scene.wire.far.netns.ip(f"link set detour address {mac} up")
    box.host.tc("qdisc add dev to-far clsact",
                "filter add dev to-far egress prio 1 protocol ip u32 match u32 0 0 "
                "action mirred egress redirect dev detour")
    eventually("the detour to work", scene.flows)
    stream = scene.client.stream(scene.address)
    run = box.run(fault("net.loss", 1))
    run.wait()
    run.verdict("passed" if lost(stream.stop()) else "inconclusive")


def test_inconclusive_with_too_few_samples(box):
    scene = WebScene(box)
    step = fault("net.delay", 0.5, expect=f"site.p99.9 < {span(5)}")
    box.run(step, probes=scene.probes).verdict("inconclusive")


def test_error_when_the_rollback_fails(box):
    result = box.run({"run": ["false"]}, rollback=[{"run": ["false"]}]).verdict("error")
    assert "rollback" in result["reason"].lower()


def test_a_run_that_checked_nothing_says_so(box):
    assert "nothing" in box.run({"wait": "10ms"}).verdict("passed")["reason"].lower()


def test_settle_hides_the_start_of_a_step(box):
    scene = WebScene(box)
    bump = fault("net.delay", 0.3, delay=span(0.6))
    for settle, verdict in (("0s", "failed"), (span(1), "passed")):
        step = {"parallel": [bump, {"wait": span(1.5), "settle": settle,
                                    "expect": f"site.max < {span(0.25)}"}]}
        box.run(step, probes=scene.probes).verdict(verdict)


def test_a_condition_relative_to_the_baseline(box):
    scene = WebScene(box)
    scene.site.set("delay", scaled(0.02))
    step = fault("net.delay", 1, delay=span(0.3), expect="site.p50 < 2x baseline")
    box.run(step, probes=scene.probes, **HEALTHY).verdict("failed")


def test_an_http_probe_sends_what_it_is_given(box):
    scene = WebScene(box)
    scene.site.set("status", 418)
    os.environ["http_proxy"] = "http://127.0.0.1:9"
    asked = probe(scene.site_address, method="POST", headers={"X-Cart": "7"}, body="a=1",
                  expect_status=418, expect_body="ready")
    box.run({"wait": span(0.5), "expect": "site.failures == 0"},
            probes={"site": asked}).verdict("passed")
    seen = {(r.method, r.headers["X-Cart"], r.body) for r in scene.site.get("requests")}
    assert seen == {("POST", "7", b"a=1")}


@cases(keys={"status": {"expect_status": 204}, "body": {"expect_body": "absent"},
             "refusal": {"http": "http://127.0.0.1:9/"}})
def test_an_http_probe_fails_on_a_wrong(box, keys):
    scene = WebScene(box)
    box.run({"wait": span(0.5), "expect": "site.success > 0%"},
            probes={"site": probe(scene.site_address, **keys)}).verdict("failed")


def test_probes_keep_their_schedule_while_replies_are_slow(box):
    address = Address("127.0.0.1", 8080)
    site = box.worker().serve_web(address, delay=scaled(0.5))
    box.run({"wait": span(1), "expect": f"site.p50 >= {span(0.5)}"},
            probes={"site": probe(address, rate=pace(40), timeout=span(5))}).verdict("passed")
    pause(0.6)
    assert 35 <= len(site.get("requests")) <= 90


def full_pipe():
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    return writer


def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    return writer


@cases(output={"full-pipe": full_pipe, "closed-pipe": closed_pipe,
               "full-disk": lambda: os.open("/dev/full", os.O_WRONLY)})
def test_an_abort_ends_the_fault_although_nothing_can_be_written(box, output):
    scene = WebScene(box)
    path = box.experiment(fault("net.partition", protocol="udp"), probes=scene.probes,
                          abort="site.failures > 0")
    descriptor = output()
    run = box.squall("run", "--json", path, stdout=descriptor, stderr=descriptor)
    scene.await_fault(run)
    pause(1.2)
    assert not scene.flows()
    scene.site.set("status", 500)
    assert_normal_within(scene, time.monotonic(), 0.7)
    box.assert_restored(box.changes)
    if output is full_pipe:
        run.process.kill()
    assert run.wait() != 0
