"""Waves, partitions between groups of hosts, and programs that run on hosts."""

import os
import signal

from tests.e2e.scenes import answers, assert_silent, fault, probe
from tests.harness.hosts import Hosts
from tests.harness.timing import eventually, span
from tests.harness.traffic import Address

HOST_ONLY = True


def start(hosts, *steps, **keys):
    return hosts.run(*steps, seed=7, **keys)


def test_waves_stop_widening_at_the_first_that_does_harm(box):
    hosts = Hosts(box, 3)
    echo = box.worker("backend").serve_echo(hosts.near.ipv4)
    links, probes = {}, {}
    for host in hosts:
        shop = host.worker()
        shop.serve_web(site := Address(host.address, 8080))
        links[host.name] = shop.connect(echo, "udp")
        probes[host.name] = probe(site, timeout=span(0.2))
    step = fault("net.partition", 1, name="cut", hosts="all", waves=[1, 2, "100%"],
                 on_fail="continue")

    plan = start(hosts, step | {"expect": "h1.success > 50%"}, probes=probes, flags=["--dry-run"])
    one, two, three = (set(wave["hosts"]) for wave in plan.verdict("passed")["steps"])
    assert one < two < three
    (vital,) = two - one

    command = start(hosts, step | {"expect": f"{vital}.success > 50%"}, probes=probes)
    silenced = []

    def watch():
        silenced.extend(name for name, link in links.items()
                        if name not in silenced and not answers(link))
        return not command.running

    eventually("the run to end", watch, 30)
    result = command.verdict("failed")
    assert silenced == [*one, vital]
    assert [wave["status"] for wave in result["steps"]] == ["done", "failed", "skipped"]
    assert "cut (wave 2 of 3)" in result["reason"]


def test_a_partition_parts_two_zones_and_nothing_else(box):
    hosts = Hosts(box, {name: {"zone": name[0]} for name in ("a1", "a2", "b1", "c1")})
    workers = {host.name: host.worker() for host in hosts}
    echoes = {host.name: workers[host.name].serve_echo(host.address) for host in hosts}
    echoes["b1 by IPv6"] = workers["b1"].serve_echo(hosts["b1"].end.ipv6)

    def link(near, far):
        return workers[near].connect(echoes[far], "udp")

    parted = [link("a1", "b1"), link("b1", "a2"), link("a2", "b1 by IPv6")]
    spared = [link("a1", "a2"), link("a1", "c1"), link("c1", "b1")]
    assert all(map(answers, parted + spared))

    command = start(hosts, fault("net.partition", hosts={"labels": {"zone": "a"}},
                                 peer={"hosts": {"labels": {"zone": "b"}}}))
    eventually("the partition",
               lambda: not command.running or not any(map(answers, parted[:2])), 20)
    for each in parted:
        assert_silent(each)
    assert all(map(answers, spared))
    os.kill(command.pid, signal.SIGINT)
    assert "zone=b" in command.verdict("aborted")["steps"][0]["summary"]
    assert all(map(answers, parted))


def test_a_program_runs_only_where_it_is_allowed_and_ends_with_its_run(box):
    hosts = Hosts(box, 2)
    allowed = {"commands": [["sh", "-c", "..."]]}
    hosts["h1"].set_policy(allowed)

    def script(text, **keys):
        return {"run": ["sh", "-c", text], "hosts": "all"} | keys

    def mark(name):
        return script(f"touch {box.folder}/{name}-$(hostname)")

    def marked(name):
        return sorted(path.name[-2:] for path in box.folder.glob(f"{name}-*"))

    assert "h2: 'sh -c touch" in start(hosts, mark("ran")).verdict("refused")["reason"]
    assert not marked("ran")

    hosts["h2"].set_policy(allowed)
    failing = script("seq 50000; printf 'no\\033[2J room' >&2; exit 3", hosts="h2")
    reason = start(hosts, mark("ran"), failing).verdict("failed")["reason"]
    assert marked("ran") == ["h1", "h2"]
    assert "h2: sh exited with status 3: no\\x1b[2J room" in reason

    stuck = script("sleep 61; true")
    assert "timeout" in start(hosts, stuck | {"timeout": "100ms"}).verdict("failed")["reason"]
    assert not box.running("sleep", "61")

    command = start(hosts, stuck, rollback=[mark("tidied")])
    eventually("the programs", lambda: len(box.running("sleep", "61")) == 2, 20)
    hosts["h1"].squall("halt").exits(0)
    command.verdict("aborted")
    assert not box.running("sleep", "61")
    assert marked("tidied") == ["h1", "h2"]
    hosts["h1"].squall("resume").exits(0)

    for loss in (signal.SIGSTOP, signal.SIGKILL):
        command = start(hosts, stuck)
        eventually("the programs", lambda: len(box.running("sleep", "61")) == 2, 20)
        os.kill(command.pid, loss)
        eventually("the programs to go", lambda: not box.running("sleep", "61"), 10)
        os.kill(command.pid, signal.SIGCONT)
        command.wait()
