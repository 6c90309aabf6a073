"""Probes that agents carry out, and conditions that compare their hosts."""

import os
import signal
import subprocess

from tests.e2e.scenes import SHOP, fault, probe
from tests.harness.hosts import Hosts
from tests.harness.timing import eventually, span
from tests.harness.traffic import Address

HOST_ONLY = True
WEB = Address("127.0.0.1", 8080)
SITE = probe(WEB, hosts="all", timeout=span(2))


class Farm:
    """Each host serves a site on its own loopback, which the controller cannot reach."""

    def __init__(self, box, count):
        self.hosts = Hosts(box, count)
        self.shops = {host.name: host.worker("shop") for host in self.hosts}
        self.sites = {name: shop.serve_web(WEB, delay=0.1) for name, shop in self.shops.items()}
        self.run = self.hosts.run


def test_struck_hosts_are_compared_with_their_control(box):
    farm = Farm(box, 3)
    expect = ["site.p50 < 1.5x control", "site.rate > 0.8x control"]
    slowed = fault("net.delay", 0.6, hosts="h1", expect=expect)
    probes = {"site": SITE}

    result = farm.run(slowed | {"delay": "300ms"}, probes=probes).verdict("failed")
    assert expect[0] in result["reason"] and "struck hosts" in result["reason"]
    # Every host takes 100 ms, and the fault adds next to nothing.
    farm.run(slowed | {"delay": "1ms"}, probes=probes).verdict("passed")

    rule = ["site.p50 > 1.5x control"]
    result = farm.run(fault("net.delay", hosts="h2"), probes=probes, abort=rule).verdict("aborted")
    assert rule[0] in result["reason"] and "struck hosts" in result["reason"]

    for step, hosts, why in ((slowed | {"hosts": "all"}, "all", "has no control"),
                             (slowed, ["h2", "h3"], "strikes none of the hosts")):
        result = farm.run(step, probes={"site": SITE | {"hosts": hosts}}).verdict("refused")
        assert why in result["reason"]


def test_every_sort_of_probe_runs_on_each_host(box):
    farm = Farm(box, 2)
    near = farm.hosts.near.ipv4
    server = box.worker("backend")
    server.serve_web(backend := Address(near, 9000))
    token = box.write("token", "sesame\n")
    for host in farm.hosts:
        box.spawn(["curl", "-s", "--rate", "20/s", f"http://{backend}/[1-600]"],
                  f"{host.name}/client", host.netns, stdout=subprocess.DEVNULL)
    probes = {
        "site": SITE | {"rate": "20/s", "bearer": {"file": str(token)}},
        "within": SITE | {"rate": "20/s", "inside": SHOP, "hosts": "h2"},
        "workers": {"process": SHOP, "hosts": "all"},
        "number": {"command": ["echo", "7"], "hosts": "h1", "rate": "5/s"},
        "duty": {"calls": {"target": {"cgroup": "client"}, "peer": str(backend)}, "hosts": "all"},
    }
    step = {"wait": "1s", "expect": [
        "site.count >= 38", "site.count <= 46", "site.failures == 0", "within.count <= 23",
        "within.failures == 0", "workers.value == 1", "number.value == 7", "duty.count > 22"]}
    assert "echo" in farm.run(step, probes=probes).verdict("refused")["reason"]
    farm.hosts["h1"].set_policy({"commands": [["echo", "7"]]})
    farm.run(step, probes=probes).verdict("passed")
    for site in farm.sites.values():
        assert "Bearer sesame" in {each.headers.get("Authorization")
                                   for each in site.get("requests")}

    step = {"wait": "1s", "expect": [{"timeout": {"calls": "duty", "within": "1s"}}]}
    result = farm.run(step, probes={"duty": probes["duty"]}).verdict("refused")
    assert "judges what one host does" in result["reason"]
    eventually("the probes to end", lambda: not box.squalls())


def test_one_host_aborts_the_run_by_its_samples_or_by_its_silence(box):
    farm = Farm(box, 2)

    def start():
        seen = len(farm.sites["h2"].get("requests"))
        command = farm.run({"wait": "60s"}, probes={"site": SITE}, abort=["site.errors > 25%"])
        eventually("the probe", lambda: len(farm.sites["h2"].get("requests")) > seen + 25, 20)
        return command

    command = start()
    farm.sites["h2"].set("status", 503)
    assert "h2: status 503" in command.verdict("aborted")["reason"]

    farm.sites["h2"].set("status", 200)
    command = start()
    os.kill(farm.hosts["h2"].squalls("scout")[0], signal.SIGSTOP)
    assert "no data" in command.verdict("aborted")["reason"]
    eventually("the probes to end", lambda: not box.squalls())
