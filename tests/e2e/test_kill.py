"""`process.kill` takes the processes named, and no others."""

import os
import signal

from tests.e2e.scenes import fault, probe
from tests.harness.kernels import guest_sample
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
    run = box.run(fault("process.kill", 0.2), probes={"site": probe(site)},
                  steady="site.failures == 0", baseline=span(0.5), recovery=span(10))
    eventually("the kill", victim.fatal_signal)
    pause(1)
    box.worker("shop").serve_web(site)
    assert scaled(0.9) < run.verdict("passed")["recovery_time"] < scaled(2.5)
