"""A fault cannot outlive its owner, whatever becomes of the controller, the agent or the warden."""

import contextlib
import os
import signal
import socket
import time

from tests.e2e.scenes import SIGNALS, Scene, assert_normal_within, fault
from tests.harness.kernels import guest_sample
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled

VICTIMS = {"controller": ["controller"], "agent": ["agent"], "both": ["controller", "agent"]}

# The promises are 0.1 s, 1.2 s and 4.2 s. Each bound still rules out the next slower mechanism.
AFTER_DEATH, AFTER_AGENT_FREEZES, AFTER_CONTROLLER_FREEZES = 0.65, 2, 5.5


def bound(victims, number):
    if number != signal.SIGSTOP:
        return AFTER_DEATH
    return AFTER_AGENT_FREEZES if "agent" in victims else AFTER_CONTROLLER_FREEZES


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    return time.monotonic()


def find(box, run, victims):
    box.note_bpf_objects()
    return [run.pid if victim == "controller" else box.the(victim) for victim in victims]


def assert_ended_by_signal(run, victims, number):
    if "controller" in victims and number == signal.SIGKILL:
        run.exits(-signal.SIGKILL)
    else:
        run.verdict("aborted")


@cases(victims=VICTIMS, number=SIGNALS, kind=["net.delay", "net.partition"])
@guest_sample("controller,INT,net.delay", "controller,KILL,net.partition", "agent,KILL,net.delay",
              "agent,STOP,net.partition", "both,KILL,net.partition", "both,STOP,net.delay")
def test_signal_during_a_fault(box, victims, number, kind):
    scene = Scene(box)
    run = box.run(fault(kind))
    scene.await_fault(run)
    assert_normal_within(scene, send(find(box, run, victims), number), bound(victims, number))
    if number == signal.SIGSTOP:
        box.assert_restored(box.changes)
        send([run.pid], signal.SIGCONT)
    assert_ended_by_signal(run, victims, number)
    assert scene.flows()


@cases(number=SIGNALS)
@guest_sample("KILL")
def test_signal_to_the_warden(box, number):
    """Either the warden shrugs it off and still does its job, or the fault ends."""
    scene = Scene(box)
    run = box.run(fault("net.delay"))
    scene.await_fault(run)
    warden, agent = find(box, run, ["warden", "agent"])
    since = send([warden], number)
    if number not in (signal.SIGKILL, signal.SIGSTOP):
        pause(0.3)
        since = send([agent], signal.SIGKILL)
    assert_normal_within(scene, since, bound(["controller"], number))
    assert run.wait() in (3, 6)


def test_the_kernel_ends_the_fault_when_all_three_freeze(box):
    scene = Scene(box)
    scene.add_clsact()
    refusal = fault("net.refuse", target={"cgroup": "other"})
    run = box.run({"parallel": [fault("net.partition"), refusal]})
    scene.await_fault(run)
    eventually("the refusal", lambda: scene.bystander.dial(scene.address) == "ECONNREFUSED")
    pids = find(box, run, ["warden", "agent", "controller"])
    assert_normal_within(scene, send(pids, signal.SIGSTOP), AFTER_AGENT_FREEZES)
    assert scene.bystander.dial(scene.address) == "connected"

    stream = scene.client.stream(scene.address)
    send(pids, signal.SIGCONT)
    run.verdict("aborted")
    assert all(sample.round_trip for sample in stream.stop(linger=2)), "expiry is final"


def test_the_fault_ends_when_all_three_are_killed_and_recover_tidies_up(box):
    scene = Scene(box)
    run = box.run(fault("net.delay"))
    scene.await_fault(run)
    pids = find(box, run, ["warden", "agent", "controller"])
    send(pids, signal.SIGSTOP)
    assert_normal_within(scene, send(pids, signal.SIGKILL), AFTER_DEATH)
    box.squall("recover").exits(0)


def test_a_short_freeze_is_no_reason_to_abort(box):
    scene = Scene(box)
    run = box.run(fault("net.partition", 2.5))
    scene.await_fault(run)
    send([run.pid], signal.SIGSTOP)
    time.sleep(1.3)
    assert not scene.flows()
    send([run.pid], signal.SIGCONT)
    run.verdict("passed")


def await_set_up(box, moment, links):
    """Returns at a point of the set-up, or just after it if the test is kept off the processor."""
    signs = {"agent": lambda: box.squalls("agent"),
             "journal": lambda: any((box.state / "journal").glob("*")),
             "link": lambda: len(socket.if_nameindex()) > links}
    limit = time.monotonic() + scaled(1)
    eventually(moment, lambda: signs[moment]() or time.monotonic() > limit, every=0.0002)


@cases(victims=VICTIMS, number=SIGNALS, moment=["agent", "journal", "link"])
@guest_sample("agent,KILL,journal", "both,KILL,link", "controller,TERM,link")
def test_signal_in_mid_set_up(box, victims, number, moment):
    scene = Scene(box)
    for index in range(3):
        box.worker("shop", box.neighbour(f"more{index}").far.netns)
    links = len(socket.if_nameindex())
    run = box.run({"parallel": [fault("net.delay", 20), fault("net.loss", 20, chance="50%")]})
    await_set_up(box, moment, links)
    pids = [run.pid if victim == "controller" else box.the(victim) for victim in victims]
    since = send(pids, number)
    if victims == ["agent"] and moment == "agent":
        # Before the run has opened, the controller may start another agent, or wait for this one.
        pause(0.3)
        send(pids, signal.SIGCONT)
        since = send([run.pid], signal.SIGTERM)
    if number == signal.SIGSTOP:
        pause(0.3)
    else:
        assert run.wait() != 0
    assert_normal_within(scene, since, bound(victims, number))
    if number == signal.SIGSTOP:
        box.assert_restored(box.changes)
        send(pids, signal.SIGCONT)
        send([run.pid], signal.SIGTERM)
        assert run.wait() != 0
