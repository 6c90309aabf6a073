"""`process.pause` stops the processes named, and they always run again."""

import os
import signal
import time

from tests.e2e.scenes import fault, signal_together
from tests.harness.kernels import guest_sample, host_only
from tests.harness.linux import is_stopped
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span

KIND = "process.pause"


def await_stopped(*processes):
    eventually("the pause", lambda: all(is_stopped(process.pid) for process in processes))


def stopped(*processes):
    return [is_stopped(process.pid) for process in processes]


def journal(box):
    return list((box.state / "journal").glob("*.json"))


@host_only
def test_a_paused_server_is_silent_until_its_last_fault_ends(box):
    server = box.worker("shop", box.netns("far"))
    near, bystander = box.worker("near"), box.worker("other")
    link = bystander.connect(near.serve_echo("127.0.0.1"), "udp")
    near.serve_echo("127.0.0.1", 7001)
    targets = [{"pid": near.pid}, {"process": near.name}, {"cgroup": "near"}, {"listens": 7001}]
    runs = [box.detach(KIND, **target) for target in targets]
    with box.fault(KIND, netns="far"):
        await_stopped(server, near)
    assert stopped(server, bystander) == [False, False]
    for run in runs:
        assert link.round_trip(0.1) is None and len(journal(box)) == 1
        box.squall("stop", run).exits(0)
    eventually("an answer", lambda: link.round_trip() is not None)
    assert not journal(box)


@host_only
def test_all_follows_newcomers_within_the_policy_and_spares_the_rest(box):
    first, asleep = box.worker("shop"), box.worker("shop")
    daemon, guarded = box.worker("shop", name="sshd"), box.worker("shop")
    os.kill(asleep.pid, signal.SIGSTOP)
    await_stopped(asleep)
    run = box.run(fault(KIND, 2, count="all"),
                  limits={"max_processes": 2, "protect": [{"pid": guarded.pid}]})
    await_stopped(first)
    second = box.spawn(["sleep", "600"], "shop")
    await_stopped(second)
    third = box.spawn(["sleep", "600"], "shop")
    os.kill(first.pid, signal.SIGCONT)
    await_stopped(first)
    pause(0.3)
    assert stopped(third, daemon, guarded) == [False] * 3
    second.kill()
    await_stopped(third)
    step = run.verdict("passed")["steps"][0]
    assert stopped(first, third, asleep) == [False, False, True]
    assert step["affected"] == 3
    assert "already stopped" in step["notes"][0] and "max_processes" in step["notes"][1]


@host_only
def test_a_pulse_strikes_the_planned_victims_again_and_again(box):
    workers = [box.worker("shop") for _ in range(4)]
    pulse = {"active": span(0.2), "idle": span(0.2)}
    path = box.experiment(fault(KIND, count="50%", pulse=pulse), seed=7)
    plan = box.squall("run", "--dry-run", path).exits(0).output.split("victims:")[1]
    planned = [f"({worker.pid})" in plan for worker in workers]
    assert sum(planned) == 2 and not any(stopped(*workers))
    run = box.squall("run", path)
    for _ in range(2):
        eventually("a pulse", lambda: stopped(*workers) == planned)
        eventually("a rest", lambda: not any(stopped(*workers)))
    eventually("a pulse", lambda: stopped(*workers) == planned)
    run.process.terminate()
    run.exits(3)
    assert not any(stopped(*workers))


@host_only
def test_a_command_runs_beside_a_pause_but_is_not_its_target(box):
    victim = box.worker("shop")
    refusal = box.squall("inject", KIND, "--", "true").exits(2)
    assert "needs another target" in refusal.output
    look = f"until grep -q '^State:.T' /proc/{victim.pid}/status; do sleep 0.02; done"
    box.squall("inject", KIND, "--pid", victim.pid, "--", "sh", "-c", look).exits(0)
    assert not is_stopped(victim.pid)


@host_only
@cases(first_to_end=["tracer", "pause"])
def test_a_process_that_another_fault_traces(box, first_to_end):
    server = box.worker("shop")
    link = box.worker("other").connect(server.serve_echo("127.0.0.1"), "udp")
    runs = {"tracer": box.detach("syscall.delay", pid=server.pid, calls="network", delay="1ms")}
    assert link.round_trip() is not None
    runs["pause"] = box.detach(KIND, pid=server.pid)
    eventually("silence", lambda: link.round_trip(0.2) is None)
    box.squall("stop", runs.pop(first_to_end)).exits(0)
    if first_to_end == "tracer":
        assert link.round_trip(0.2) is None and is_stopped(server.pid)
    else:
        eventually("an answer", lambda: link.round_trip() is not None)
    box.squall("stop", *runs.values()).exits(0)
    eventually("an answer", lambda: link.round_trip() is not None)


@cases(mishap={"agent,KILL": (["agent"], signal.SIGKILL, 0.65),
               "agent,STOP": (["agent"], signal.SIGSTOP, 1.9),
               "controller,KILL": (["controller"], signal.SIGKILL, 0.65),
               "controller,STOP": (["controller"], signal.SIGSTOP, 5.5),
               "all,KILL": (["controller", "warden", "agent"], signal.SIGKILL, 0.65),
               "both,STOP": (["warden", "agent"], signal.SIGSTOP, 2.8)})
@guest_sample("both,STOP")
def test_the_target_runs_on_whatever_becomes_of_squall(box, mishap):
    names, number, bound = mishap
    victim = box.worker("shop")
    run = box.run(fault(KIND))
    await_stopped(victim)
    pids = {name: run.pid if name == "controller" else box.the(name) for name in names}
    signal_together(pids.values(), number)
    since = time.monotonic()
    eventually("the victim to run", lambda: not is_stopped(victim.pid))
    assert time.monotonic() - since < scaled(bound)
    if number == signal.SIGSTOP:
        for name in set(names) - {"agent"}:
            os.kill(pids[name], signal.SIGCONT)
    assert run.wait() != 0
    if len(names) == 3:
        # The journal alone must be enough, too.
        os.kill(victim.pid, signal.SIGSTOP)
        await_stopped(victim)
        assert f"PID {victim.pid}" in box.squall("recover").exits(0).output
    eventually("an empty journal", lambda: not journal(box))
    assert not is_stopped(victim.pid)
