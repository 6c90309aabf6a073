"""Steps other than faults, variables, and rollback."""

import os
import signal
import time

from tests.e2e.scenes import DELAY, Scene, WebScene, assert_gain, fault, touch
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True


def note(word):
    return {"run": ["sh", "-c", f"echo {word} >> notes"]}


def notes(box):
    path = box.folder / "notes"
    return path.read_text().split() if path.exists() else []


def test_steps_run_in_order_and_then_the_rollback(box):
    start = time.monotonic()
    box.run(note("a"), {"parallel": [note("c") | {"after": span(0.5)}, note("b")]},
            {"wait": span(0.3)}, note("d"), rollback=[{"wait": "1ms"}, note("e")]).verdict("passed")
    assert notes(box) == list("abcde")
    assert time.monotonic() - start >= scaled(0.8)


def test_a_run_step_reaches_no_shell(box):
    name = "$(touch pwned); a b *"
    box.run(touch(name)).verdict("passed")
    assert (box.folder / name).exists() and not (box.folder / "pwned").exists()


def test_what_a_run_step_prints_stays_out_of_the_json(box):
    box.run({"run": ["echo", "chatter"]}).verdict("passed")


@cases(rest={"stop": ({}, []), "continue": ({"on_fail": "continue"}, ["later"])})
def test_a_failed_run_step(box, rest):
    box.run({"run": ["false"]} | rest[0], note("later"), rollback=note("undone")).verdict("failed")
    assert notes(box) == rest[1] + ["undone"]


def test_parallel_faults_overlap_and_end_apart(box):
    scene = Scene(box)
    scene.add_clsact()
    run = box.run({"parallel": [fault("net.delay", 2), fault("net.delay", delay=span(2 * DELAY))]})
    eventually("both", lambda: scene.link.round_trip() > scaled(3 * DELAY))
    assert_gain(scene.link, 3 * DELAY)
    eventually("the first to end", lambda: scene.link.round_trip() < scaled(3 * DELAY))
    assert_gain(scene.link, 2 * DELAY)
    run.process.terminate()
    run.verdict("aborted")


def test_variables(box):
    path = box.experiment(note("${first}-${second}"), vars={"first": "one", "second": "two"})
    box.squall("run", path, "--set", "second=2").exits(0)
    assert notes(box) == ["one-2"]
    assert "second" in box.squall("run", path, "--set", "secnod=2").exits(2).stderr


@cases(ending=["signal", "kpi", "halt"])
def test_the_rollback_runs_after_the_faults_have_ended(box, ending):
    scene = WebScene(box)
    site = f"http://{scene.site_address}/"
    fetch = {"run": ["curl", "-qso", "fetched", "--max-time", str(scaled(0.8)), site]}
    abort = {"abort": f"site.max > {span(1)}"} if ending == "kpi" else {}
    run = box.run(fault("net.partition"), probes=scene.probes, rollback=[fetch], **abort)
    scene.await_fault(run)
    if ending == "signal":
        run.process.send_signal(signal.SIGINT)
    elif ending == "halt":
        box.squall("halt").exits(0)
    run.verdict("aborted")
    assert (box.folder / "fetched").read_text() == "ready\n"
    assert "curl" not in box.squall("status").exits(0).output


def test_an_abort_ends_a_run_step(box):
    run = box.run({"run": ["sleep", "600"]})
    eventually("the step", lambda: box.running("sleep"))
    run.process.terminate()
    run.verdict("aborted")
    eventually("the step to end", lambda: not box.running("sleep"))


def test_after_a_crash_the_rollback_is_listed_as_owed_and_not_run(box):
    run = box.run(note("started"), {"wait": span(60)}, rollback=[touch("restore-the-flag")])
    eventually("the first step", lambda: notes(box))
    os.kill(run.pid, signal.SIGKILL)
    eventually("the agent to leave", lambda: not box.squalls())
    status = box.squall("status")
    status.wait()
    assert "restore-the-flag" in status.stdout and "trial-0" in status.stdout
    assert not (box.folder / "restore-the-flag").exists()


def test_each_step_may_start_its_own_target(box):
    scene = Scene(box)
    call = f"exec 3<>/dev/tcp/{scene.address.host}/{scene.address.port}"
    refused = {"fault": "net.refuse", "for": span(1)}
    result = box.run(
        refused | {"target": {"command": ["bash", "-c", f"echo noise; ! ({call})"]}},
        {"parallel": [refused | {"target": {"command": ["bash", "-c", f"({call}); exec sleep 60"]}},
                      {"run": ["bash", "-c", call]}]}).verdict("passed", within=10)
    assert [step["affected"] for step in result["steps"] if step["fault"]] == [1, 1]
    assert result["command_status"] is None
    failing = refused | {"target": {"command": ["bash", "-c", call]}}
    assert "exited with status 1" in box.run(failing).verdict("failed")["reason"]
    mixed = refused | {"target": {"command": ["true"], "user": "root"}}
    assert "no other key" in box.run(mixed).verdict("invalid")["reason"]
