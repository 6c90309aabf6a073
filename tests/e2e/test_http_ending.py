"""How a protocol fault ends: in order, beside another, and with its agent."""

import os
import time

from tests.e2e.scenes import SIGNALS
from tests.e2e.steering import SIDES, Chatter, Route
from tests.e2e.surroundings import end_worker
from tests.harness.kernels import guest_sample, on_both
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span

HOST_ONLY = True


@cases(side=SIDES)
def test_requests_finish_and_busy_clients_see_no_error(box, side):
    route = Route(box, side)
    run = route.start(path="/bad")
    chatters = [route.client.keep(Chatter, route.address, keep_alive)
                for keep_alive in (True, True, False, False)]
    idle, slow = route.caller(), route.caller()
    assert idle.ask().status == 200
    slow.send("/wait/0.4")
    pause(0.1)
    assert run.interrupt()["details"]["cut"] == 0
    assert slow.receive().status == 200 and idle.is_closed()
    pause(0.05)
    assert [set(chatter.stop()) for chatter in chatters] == [{200}] * 4


@cases(side=SIDES)
def test_held_requests_are_released_and_what_outlasts_drain_is_cut(box, side):
    route = Route(box, side)
    held = box.detach("http.delay", delay=span(30), path="/held", **route.keys)
    run = route.start(path="/bad", drain=span(0.3))
    waiting, endless = route.caller(), route.caller()
    requests = route.mirror.get("requests")
    waiting.send("/held")
    pause(0.2)
    assert route.mirror.get("requests") == requests
    box.squall("stop", held).exits(0)
    answer = waiting.receive()
    assert answer.status == 200 and answer.seconds < scaled(3)

    endless.send("/wait/30")
    eventually("the request to arrive", lambda: route.mirror.get("requests") == requests + 2)
    step = run.interrupt()
    answer = endless.receive()
    assert answer.status == "ConnectionResetError" and scaled(0.3) < answer.seconds < scaled(3)
    assert step["details"]["cut"] == 1 and "'drain'" in str(step["notes"])


@cases(side=SIDES, ends=["older", "newer"])
def test_two_faults_end_in_either_order(box, side, ends):
    route = Route(box, side)
    box.standing_agent()
    runs = {"older": route.start(path="/older")}
    kept = route.caller()
    runs["newer"] = route.start(path="/newer")
    assert [kept.ask(f"/{name}").status for name in runs] == [503, 503]
    runs.pop(ends).interrupt()
    (left,) = runs
    for ask in (kept.ask, route.fetch):
        assert (ask(f"/{ends}").status, ask(f"/{left}").status) == (200, 503)
    runs[left].interrupt()
    assert route.fetch(f"/{left}").status == 200


def test_a_long_drain_holds_up_no_other_fault(box):
    route = Route(box, "out")
    box.standing_agent()
    run = route.start(path="/bad", drain=span(20))
    slow = route.caller()
    requests = route.mirror.get("requests")
    slow.send("/wait/20")
    eventually("the request to arrive", lambda: route.mirror.get("requests") > requests)
    run.process.terminate()
    eventually("the fault to stop", lambda: route.fetch("/bad").status == 200)
    start = time.monotonic()
    with box.fault("http.error", cgroup="web", port=8080, drain="0s"):
        assert route.fetch().status == 503
    assert time.monotonic() - start < scaled(4)

    halt = box.squall("halt")
    pause(0.2)
    assert run.running and halt.running
    end_worker(route.server)
    halt.exits(0, within=4)
    run.verdict("aborted")


@cases(signal=["KILL", "STOP"])
@on_both
@guest_sample("KILL")
def test_new_connections_go_straight_through_without_the_agent(box, signal):
    route = Route(box, "out")
    box.standing_agent()
    runs = [route.start(path="/out"),
            route.start(path="/in", cgroup="web", port=8080, peer=[])]
    kept = route.caller()
    assert kept.ask().status == 200
    box.note_bpf_objects()
    os.kill(box.the("agent"), SIGNALS[signal])
    pause(0.1 if signal == "KILL" else 1.2)
    for path in ("/out", "/in"):
        answer = route.fetch(path)
        assert answer.status == 200 and answer.seconds < scaled(0.5)
    eventually("the intercepted connection to end", kept.is_closed)
    for run in runs:
        run.verdict("aborted")
