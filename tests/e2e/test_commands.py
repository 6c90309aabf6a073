"""The commands around a run, and the agent that runs share."""

import json
import os
import re
import signal
import subprocess
import time

from tests.e2e.scenes import (DELAY, SLOW, Scene, assert_gain, assert_silent, assert_times, fault,
                              lost, ping_times)
from tests.harness.commands import flags
from tests.harness.kernels import guest_sample, on_both
from tests.harness.sandbox import listens
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True

COMMANDS = ["run", "inject", "check", "status", "stop", "halt", "resume", "recover", "doctor",
            "agent"]
KINDS = ["net.delay", "net.loss", "net.partition", "net.refuse", "process.kill"]
NOBODY = 65534


def test_help_for_every_command(desk):
    overview = desk.squall("--help").exits(0).stdout
    for command in COMMANDS:
        assert command in overview
        assert f"squall {command}" in desk.squall(command, "--help").exits(0).stdout
    assert all(kind in desk.squall("inject", "--help").exits(0).stdout for kind in KINDS)
    assert "--chance" in desk.squall("inject", "net.loss", "--help").exits(0).stdout
    assert re.search(r"\d+\.\d+\.\d+", desk.squall("--version").exits(0).stdout)
    assert not desk.state.exists()


def test_check_accepts_a_good_file_and_changes_nothing(desk):
    good, bad = desk.experiment(fault("net.delay")), desk.experiment({"wait": 5})
    desk.squall("check", good).exits(0)
    assert bad.name in desk.squall("check", bad, good).exits(2).stderr
    assert not desk.state.exists()


def test_check_warns_of_too_few_samples(desk):
    path = desk.experiment({"wait": "1s", "expect": "site.p99 < 1s"},
                           probes={"site": {"http": "http://127.0.0.1:8080/", "rate": "10/s"}})
    assert "100" in desk.squall("check", path).exits(0).output


def test_a_user_without_root_is_refused(box):
    box.worker("shop")
    box.standing_agent()
    user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    path = box.experiment(fault("net.partition"))
    box.squall("check", path, through=user).exits(0)
    reason = box.squall("run", "--json", path, through=user).verdict("refused")["reason"]
    assert "root" in reason or "sudo" in reason


def test_a_dry_run_shows_targets_and_limits_and_touches_nothing(box):
    scene = Scene(box)
    stream = scene.client.stream(scene.address)
    path = box.experiment({"run": ["touch", "ran"]}, fault("net.partition"),
                          limits={"max_duration": "14m"})
    plan = box.squall("run", "--dry-run", path).exits(0).stdout
    assert str(scene.client.pid) in plan and str(scene.bystander.pid) not in plan and "14m" in plan
    assert lost(stream.stop(linger=2)) == 0 and not (box.folder / "ran").exists()


@on_both
def test_doctor(box):
    report = box.squall("doctor").exits(0).stdout
    assert all(kind in report for kind in KINDS)


def test_status_and_stop(box):
    scene = Scene(box)
    run = box.run(fault("net.partition"))
    scene.await_fault(run)
    (listed,) = json.loads(box.squall("status", "--json").exits(0).stdout)["runs"]
    status = box.squall("status").exits(0).stdout
    assert listed["run"] in status and "net.partition" in status

    assert box.squall("stop", "no-such-run").wait() != 0
    assert_silent(scene.link)
    box.squall("stop", listed["run"]).exits(0)
    assert scene.flows()
    assert run.verdict("aborted")["id"] == listed["run"]
    assert listed["run"] not in box.squall("status").exits(0).stdout


def test_halt_ends_every_run_and_holds_until_resume(box):
    scene = Scene(box)
    run = box.run(fault("net.partition"))
    scene.await_fault(run)
    box.detach("net.refuse", cgroup="other")
    box.squall("halt").exits(0)
    assert scene.flows() and scene.bystander.dial(scene.address) == "connected"
    assert "halt" in run.verdict("aborted")["reason"]

    box.assert_restored()
    assert "resume" in box.inject("net.partition", cgroup="shop").verdict("refused")["reason"]
    assert "halt" in box.squall("status").exits(0).stdout.lower()
    box.squall("resume").exits(0)
    with box.fault("net.partition", cgroup="shop"):
        assert_silent(scene.link)


def test_detach_lets_go_of_a_pipe_and_ends_by_itself(box):
    scene = Scene(box)
    words = flags(cgroup="shop", for_=span(2), detach=True)
    command = box.squall("inject", "net.partition", *words, stdout=subprocess.PIPE,
                         stderr=subprocess.PIPE)
    printed = command.process.communicate(timeout=scaled(10))[0]
    assert_silent(scene.link)
    assert command.wait() == 0 and len(printed.split()) == 1
    eventually("the fault to end", scene.flows, within=4)


def test_detach_reports_a_refusal(box):
    command = box.inject("net.partition", cgroup="absent", detach=True, json=[]).exits(4)
    assert "absent" in command.stderr and command.stdout == ""


@cases(order={"first-out": 0, "last-out": 1})
@on_both
@guest_sample("first-out")
def test_concurrent_runs_share_an_agent_and_end_apart(box, order):
    scene = Scene(box)
    scene.add_clsact()
    delays = [DELAY, 2 * DELAY]
    runs = [box.run(fault("net.delay", delay=span(delay))) for delay in delays]
    eventually("both", lambda: scene.link.round_trip() > scaled(3 * DELAY))
    assert_gain(scene.link, 3 * DELAY)
    assert box.the("agent") and box.the("warden")

    runs.pop(order).process.kill()
    eventually("one to end", lambda: scene.link.round_trip() < scaled(3 * DELAY))
    assert_gain(scene.link, delays[1 - order])
    runs[0].process.terminate()
    runs[0].verdict("aborted")


def test_an_agent_waits_for_the_command_that_started_it(box):
    agent = box.squall("agent", "--on-demand")
    eventually("the agent to listen", lambda: listens(box.state / "agent.sock"))
    box.squall("status").exits(0)
    time.sleep(0.2)
    assert agent.running


def test_runs_that_start_together_all_pass(box):
    scene = Scene(box)
    scene.client.stream(scene.address)
    runs = [box.run(fault("net.delay", 0.5, delay="5ms")) for _ in range(6)]
    assert len({run.verdict("passed")["id"] for run in runs}) == 6


def test_a_second_agent_gives_way(box):
    first = box.standing_agent()
    assert box.squall("agent").wait() != 0
    assert first.running and box.the("agent") == first.pid


@on_both
def test_a_command_is_the_target(box):
    scene = Scene(box)
    scene.add_clsact()
    stream = scene.client.stream(scene.address)
    command = box.squall("inject", "net.delay", *flags(**SLOW), "--",
                         "ping", "-nc3", "-i0.2", scene.address.host).exits(0)
    assert_times(ping_times(command.stdout), DELAY)
    assert_times([sample.round_trip for sample in stream.stop(linger=2)], 0)


def test_a_command_holds_a_fault_on_another_target(box):
    scene = Scene(box)
    command = box.squall("inject", "net.partition", "--cgroup", "shop", "--", "cat",
                         stdin=subprocess.PIPE)
    scene.await_fault(command)
    command.process.communicate(b"passed through\n")
    assert command.exits(0).stdout.startswith("passed through\n") and scene.flows()


@cases(case={"own": ("exit 42", 42), "signal": ("kill -TERM $$", 128 + signal.SIGTERM),
             "nothing-struck": ("true", 5)})
def test_a_commands_status(box, case):
    box.squall("inject", "net.partition", "--", "sh", "-c", case[0]).exits(case[1])


def test_a_command_runs_as_the_user_who_called_sudo(box):
    sudo = os.environ | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY), "SUDO_USER": "nobody"}
    command = box.squall("inject", "net.partition", "--", "sh", "-c", "id -u; id -G", env=sudo)
    assert command.exits(5).stdout.split()[:2] == [str(NOBODY)] * 2


def test_a_missing_command_is_named(box):
    command = box.squall("inject", "net.partition", "--", "no-such-program")
    assert command.wait() not in (0, 5) and "no-such-program" in command.stderr


@on_both
def test_recover_removes_the_cgroup_of_a_killed_controllers_command(box):
    command = box.squall("inject", "net.partition", "--", "sh", "-c", "echo up; exec cat",
                         stdin=subprocess.PIPE)
    eventually("the command", lambda: "up" in command.stdout)
    command.process.kill()
    command.process.stdin.close()
    eventually("the command to end", lambda: list(box.processes()) == [os.getpid()])
    box.squall("recover").exits(0)
