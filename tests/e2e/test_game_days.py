"""Approvals, `until`, `use` and notes, with real faults."""

import json

from tests.e2e.scenes import DELAY, Scene, assert_gain
from tests.harness.hosts import Hosts
from tests.harness.terminal import Terminal
from tests.harness.timing import eventually, span

HOST_ONLY = True


def waiting_run(box, question, *reach):
    def find():
        runs = json.loads(box.squall("status", "--json", *reach).exits(0).stdout)["runs"]
        return [run["run"] for run in runs
                if [gate["question"] for gate in run.get("gates", [])] == [question]]
    return eventually(f"the question {question}", find)[0]


def test_approval_ends_the_fault_of_a_used_file(box):
    scene = Scene(box, "lo6")
    box.write("slow.yaml", {"name": "slow", "vars": {"delay": "1ms"}, "steps": [
        {"fault": "net.delay", "delay": "${delay}", "target": {"cgroup": "shop"}, "for": "5m"}]})
    run = box.run({"approve": "Ready?"},
                  {"parallel": [{"use": "slow.yaml", "vars": {"delay": span(DELAY)}},
                                {"approve": "Seen?"}]},
                  {"approve": "Again?"}, {"run": ["touch", "never"]})
    name = waiting_run(box, "Ready?")
    assert_gain(scene.client.connect(scene.address), 0)
    assert "Ready?" in box.squall("approve", name[:4]).exits(0).stdout
    eventually("the fault", lambda: "net.delay" in box.squall("status").exits(0).stdout)
    assert_gain(scene.client.connect(scene.address), DELAY)
    box.squall("note", name, "the", "<pager> fired").exits(0)
    box.squall("approve", name).exits(0)
    waiting_run(box, "Again?")
    assert_gain(scene.client.connect(scene.address), 0)
    box.squall("approve", "--decline", name).exits(0)
    assert "declined by root" in run.verdict("aborted")["reason"]
    assert not (box.folder / "never").exists()

    box.squall("approve", name).exits(4)
    box.squall("note", name, "a lesson, afterwards").exits(0)
    box.squall("report", name, "--markdown", "day.md").exits(0)
    report = (box.folder / "day.md").read_text()
    assert "fired" in report and "a lesson, afterwards" in report and "approved by root" in report


def test_an_answer_typed_ahead_is_no_approval(box):
    file = box.experiment({"wait": span(0.3)}, {"approve": "Go?"}, {"run": ["touch", "went"]})
    terminal = Terminal(box, "run", file)
    terminal.type("yes\n")
    waiting_run(box, "Go?")
    terminal.type("maybe\n")
    waiting_run(box, "Go?")
    assert not (box.folder / "went").exists()
    terminal.type("Yes\n")
    terminal.read_to_end()
    terminal.command.exits(0)
    terminal.close()
    assert (box.folder / "went").exists()


def test_one_approval_passes_one_gate_on_many_hosts(box):
    hosts = Hosts(box, 3)
    hosts["h1"].set_policy({"commands": [["sh", "-c", "..."]]})
    reach = ["--inventory", hosts.inventory()]
    probes = {"up": {"tcp": "127.0.0.1:9", "hosts": "all"}}
    go = box.folder / "go"
    program = {"run": ["sh", "-c", f"until [ -e {go} ]; do sleep 0.05; done"], "hosts": "h1"}
    file = box.experiment({"parallel": [program, {"approve": "One?"}]}, {"approve": "Two?"},
                          {"until": "up.count >= 3"}, probes=probes)
    policy = box.write("policy.yaml", {"require_abort": False})
    run = box.squall("run", "--json", file, *reach, "--policy", policy)
    name = waiting_run(box, "One?", *reach)
    box.squall("note", name, "only once", *reach).exits(0)
    box.squall("approve", name, *reach).exits(0)
    eventually("the approval", lambda: "approved by" in run.stderr)
    box.squall("status", *reach).exits(0)
    go.touch()
    waiting_run(box, "Two?", *reach)
    box.squall("approve", name, *reach).exits(0)
    run.verdict("passed")
    assert run.stderr.count("only once") == 1
