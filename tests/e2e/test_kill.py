"""`process.kill` takes the processes named, and no others."""

import os
import re
import signal

from tests.e2e.scenes import fault, probe
from tests.harness.kernels import guest_sample, host_only
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address


def kill(box, **keys):
    return box.inject("process.kill", for_=[], **keys)


def deaths(workers, expected):
    def signals():
        return [number for worker in workers if (number := worker.fatal_signal())]

    eventually("the victims to die", lambda: len(signals()) >= expected)
    pause(0.1)
    return signals()


@cases(key=["pid", "process", "cgroup", "netns"])
def test_by_each_kind_of_target(box, key):
    name = f"v{os.getpid()}"
    victim = box.worker("shop", box.netns("far"), name)
    namesake = box.worker("other", name=name + "x")
    target = {"pid": victim.pid, "process": name, "cgroup": "shop", "netns": "far"}
    step = kill(box, count="all", **{key: target[key]}).verdict("passed")["steps"][0]
    assert deaths([victim], 1) == [signal.SIGKILL]
    assert namesake.fatal_signal() is None
    assert (step["matched"], step["affected"]) == (1, 1)


@cases(count={"default": ([], 1), "3": (3, 3), "half": ("50%", 2), "all": ("all", 4)})
@guest_sample("half")
def test_count(box, count):
    workers = [box.worker("shop") for _ in range(4)]
    kill(box, cgroup="shop", count=count[0]).verdict("passed")
    assert len(deaths(workers, count[1])) == count[1]


def test_a_chosen_signal(box):
    victim = box.worker("shop")
    kill(box, pid=victim.pid, signal="TERM").verdict("passed")
    assert deaths([victim], 1) == [signal.SIGTERM]


def test_a_dry_run_names_the_victim_and_spares_it(box):
    victim = box.worker("shop")
    path = box.experiment({"fault": "process.kill", "target": {"process": victim.name}})
    assert str(victim.pid) in box.squall("run", "--dry-run", path).exits(0).output
    assert deaths([victim], 0) == []


def test_a_name_that_matches_nothing_is_refused(box):
    worker = box.worker("shop")
    kill(box, cgroup="shop", process=worker.name[:-1]).verdict("refused")
    assert deaths([worker], 0) == []


def test_sshd_and_squall_are_never_victims(box):
    daemon = box.worker("shop", name="sshd")
    agent = box.standing_agent()
    for pid in (daemon.pid, agent.pid, box.the("warden")):
        kill(box, pid=pid).verdict("refused")
    victim = box.worker("shop")
    kill(box, cgroup="shop", count="all").verdict("passed")
    assert deaths([victim, daemon], 1) == [signal.SIGKILL]
    assert daemon.fatal_signal() is None and agent.running


def test_time_to_recover_runs_from_the_kill(box):
    site = Address("127.0.0.1", 8080)
    victim = box.worker("shop")
    victim.serve_web(site)
    run = box.run(fault("process.kill", 0.8), probes={"site": probe(site)},
                  steady="site.failures == 0", baseline=span(0.5), recovery=span(10))
    eventually("the kill", victim.fatal_signal)
    pause(1)
    box.worker("shop").serve_web(site)
    assert scaled(0.9) < run.verdict("passed")["recovery_time"] < scaled(2.5)


@host_only
def test_arguments_and_ports_pick_one_instance(box):
    def victims(**target):
        plan = kill(box, json=[], count="all", **{"dry-run": True}, **target).exits(0).output
        return [int(pid) for pid in re.findall(r"\((\d+)\)", plan.split("victims:")[1])]

    one, other = (box.spawn(["sleep", seconds], "shop") for seconds in ("601", "602"))
    near, far = box.worker("web"), box.worker("web", box.netns("far"))
    for worker in (near, far):
        worker.serve_echo("127.0.0.1")
    assert victims(listens=7000) == [near.pid]
    assert victims(listens=7000, netns="far") == [far.pid]
    assert victims(cgroup="shop", process="sleep", args="601") == [one.pid]
    kill(box, cgroup="shop", process="sleep", args="601", count="all").verdict("passed")
    kill(box, listens=7000, netns="far", count="all").verdict("passed")
    assert one.wait(scaled(5)) == -signal.SIGKILL and other.poll() is None
    assert deaths([far, near], 1) == [signal.SIGKILL] and near.fatal_signal() is None


@host_only
def test_a_service_is_back_when_it_listens_again(box):
    victims = {name: box.worker(name) for name in ("shop", "lost", "deaf")}
    victims["shop"].serve_echo("127.0.0.1")
    victims["deaf"].serve_echo("127.0.0.1", 7001)
    box.worker("other").serve_echo("127.0.0.2", 7001)
    steps = [fault("process.kill", 2, target={"cgroup": name}) for name in victims]
    run = box.run({"parallel": steps})
    deaths(victims.values(), 3)
    heir = box.worker("shop")
    box.worker("deaf")
    pause(0.5)
    heir.serve_echo("127.0.0.1")
    shop, lost, deaf = [step for step in run.verdict("passed")["steps"] if step.get("details")]
    assert shop["details"]["back"] and 500 < shop["details"]["back_after_ms"] / scaled(1) < 2100
    assert "was back after" in shop["notes"][0]
    for step in (lost, deaf):
        assert not step["details"]["back"] and step["details"]["back_after_ms"] is None
        assert "had not come back" in step["notes"][0]
    assert "did not listen" in deaf["notes"][0]


@host_only
def test_every_finds_new_victims_and_outlasts_an_empty_round(box):
    first = box.worker("shop")
    run = box.inject("process.kill", cgroup="shop", every=span(0.5), for_=span(2.3), json=[])
    eventually("the first kill", first.fatal_signal)
    pause(0.7)
    second = box.spawn(["sleep", "600"], "shop")
    assert second.wait(scaled(5)) == -signal.SIGKILL
    verdict = " ".join(run.exits(0).output.split())
    assert "rounds had no victim" in verdict and "back after 1 of 2 kills" in verdict
    assert "had not come back" in verdict


@host_only
def test_a_round_over_the_policy_strikes_nobody(box):
    first = box.worker("shop")
    run = box.run(fault("process.kill", 1.6, count="all", every=span(1)),
                  limits={"max_processes": 1})
    eventually("the first kill", first.fatal_signal)
    heirs = [box.worker("shop") for _ in range(2)]
    step = run.verdict("passed")["steps"][0]
    assert (step["details"]["rounds"], step["details"]["empty_rounds"]) == (2, 1)
    assert "max_processes" in step["notes"][0] and deaths(heirs, 0) == []
