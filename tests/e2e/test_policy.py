"""The controller and the agent each enforce their own policy."""

import json
import os
import socket

from tests.e2e.scenes import Scene, assert_silent, fault, lost
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled

HOST_ONLY = True

KILL_ALL = {"fault": "process.kill", "target": {"cgroup": "shop"}, "count": "all"}
BREACHES = {
    "max_duration": ({"max_duration": "30s"}, fault("net.partition") | {"for": "31s"}, "30s"),
    "max_processes": ({"max_processes": 1}, KILL_ALL, "max_processes"),
    "faults": ({"faults": ["net.delay", "process.*"]}, fault("net.partition"), "net.partition"),
    "protect-name": ({"protect": "ledger"}, fault("net.partition"), "ledger"),
    "protect-map": ({"protect": [{"cgroup": "shop"}]}, KILL_ALL, "protect"),
    "blackout": ({"blackout": "Mon-Sun Europe/Berlin"}, fault("net.partition"), "blackout"),
    "require_abort": ({"require_abort": True}, fault("net.partition"), "require_abort"),
}


@cases(breach=BREACHES, holder=["controller", "agent", "limits"])
def test_a_breach_is_refused(box, breach, holder):
    policy, step, mention = breach
    scene = Scene(box)
    ledger = box.worker("shop", name="ledger")
    stream = scene.client.stream(scene.address)
    flag = ["--policy", box.write("policy.yaml", policy)]
    box.standing_agent(*(flag if holder == "agent" else []))
    path = box.experiment(step, **({"limits": policy} if holder == "limits" else {}))
    run = box.squall("run", "--json", path, *(flag if holder == "controller" else []))
    assert mention in run.verdict("refused")["reason"]
    assert lost(stream.stop(linger=2)) == 0 and ledger.fatal_signal() is None


def test_a_cooldown_outlasts_an_agent_on_demand(box):
    first = box.worker("shop")
    box.run(KILL_ALL, limits={"cooldown": "1h"}).verdict("passed")
    eventually("the first to die", first.fatal_signal)
    second = box.worker("shop")
    reason = box.run(KILL_ALL, limits={"cooldown": "1h"}).verdict("refused")["reason"]
    assert "cooldown is 1h" in reason and second.fatal_signal() is None


def test_what_the_policy_allows_runs(box):
    scene = Scene(box)
    box.worker("other", name="ledger")
    policy = {"max_duration": "30s", "faults": "net.*", "protect": "ledger", "max_processes": 1}
    with box.fault("net.partition", cgroup="shop", for_="30s", policy=box.write("p.yaml", policy)):
        assert_silent(scene.link)


def test_a_kill_passes_over_a_protected_process(box):
    ledger, victim = box.worker("shop", name="ledger"), box.worker("shop")
    box.run(KILL_ALL, limits={"protect": "ledger"}).verdict("passed")
    eventually("the other to die", victim.fatal_signal)
    assert ledger.fatal_signal() is None


def test_the_defaults_are_safe_and_limits_cannot_loosen_them(box):
    workers = [box.worker("shop") for _ in range(11)]
    box.run(KILL_ALL, limits={"max_processes": 100}).verdict("refused")
    long = fault("net.partition") | {"for": "16m"}
    box.run(long, limits={"max_duration": "1h"}).verdict("refused")
    assert not any(worker.fatal_signal() for worker in workers)


def test_the_environment_names_the_policy(box):
    box.worker("shop")
    os.environ["SQUALL_POLICY"] = str(box.write("strict.yaml", {"faults": "net.delay"}))
    assert "strict.yaml" in box.run(fault("net.partition")).verdict("refused")["reason"]


@cases(text={"misspelt": "max_duraton: 1m\n", "missing": None})
def test_a_policy_that_cannot_be_read_allows_nothing(box, text):
    box.worker("shop")
    path = box.write("policy.yaml", text) if text else box.folder / "policy.yaml"
    result = box.inject("net.partition", cgroup="shop", policy=path).verdict("invalid")
    assert "policy.yaml" in result["reason"]


def test_the_agent_keeps_its_policy_whatever_a_controller_says(box):
    scene = Scene(box)
    box.standing_agent("--policy", box.write("policy.yaml", {"faults": "net.delay"}))
    with socket.socket(socket.AF_UNIX) as sock, sock.makefile("rw") as channel:
        sock.settimeout(scaled(10))
        sock.connect(str(box.state / "agent.sock"))

        def ask(**request):
            print(json.dumps({"id": 1} | request), file=channel, flush=True)
            return next(m for m in map(json.loads, channel) if m["type"] == "reply")

        assert "error" not in ask(type="hello", protocol=1, version="0")
        assert "error" not in ask(type="open", run="r1", name="direct", seed=1, policies=[])
        assert ask(type="plan", fault=1, spec=fault("net.partition"))["error"]["code"] == "refused"
        assert "error" in ask(type="prepare", fault=1) and "error" in ask(type="apply", fault=1)
        assert scene.flows()
