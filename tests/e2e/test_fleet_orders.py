"""Debts, the halt's record and limits on many hosts, and a controller that is not root."""

import os
import shutil
from pathlib import Path

from tests.e2e.scenes import answers_promptly, assert_silent, fault
from tests.e2e.shops import Shops
from tests.harness.hosts import Hosts
from tests.harness.timing import eventually

HOST_ONLY = True
VISITOR = 64999


def test_a_debt_is_settled_and_a_halt_needs_no_record(box):
    shops = Shops(box)
    shops.reach = ["--inventory", shops.hosts.inventory()]
    file = box.experiment(fault("net.partition"), hosts=["h2", "h3"], rollback=[{"run": ["true"]}])
    run = shops.squall("run", file)
    eventually("the faults", lambda: shops.cut() == {"h2", "h3"}, 20)
    [attended] = shops.ask("status")["runs"]
    shops.squall("recover", "--settle", attended["run"]).exits(4)
    run.process.kill()
    [debt] = eventually("the debt", lambda: shops.ask("status")["owed"], 20)
    assert (debt["run"], debt["hosts"]) == (attended["run"], ["h2"])
    assert shops.ask("recover", "--settle", debt["run"])["settled"]
    assert not shops.ask("status")["owed"]
    shops.assert_clear()

    run = shops.strike("h1", "h3")
    [record] = (box.state / "budgets").glob("*.json")
    record.write_text("{")
    halt = shops.ask("halt", status=6)
    shops.assert_clear()
    assert not halt["latched"] and "not recorded" in halt["problems"][0]
    assert halt["stopped"] == [run.verdict("aborted")["id"]]
    assert shops.ask("status", status=6)["halted_hosts"] == ["h1", "h2", "h3"]
    assert not shops.ask("resume", status=6)["lifted"]
    assert str(record) in shops.run("h1").verdict("error")["reason"]


def test_a_rollbacks_hosts_count_towards_the_limits(box):
    hosts = Hosts(box, 3)
    for host in hosts:
        host.set_policy({"commands": [["sh", "-c", "..."]]})
    mark = {"run": ["sh", "-c", f"touch {box.folder}/ran-$(hostname)"]}

    def run(where, **policy):
        file = box.experiment({"wait": "1ms"}, rollback=[mark | {"hosts": where}])
        return box.squall("run", "--json", file, "--inventory", hosts.inventory(),
                          "--policy", box.write("policy.yaml", policy))

    assert "max_share" in run("all", require_abort=False).verdict("refused")["reason"]
    assert "abort rule" in run("h1").verdict("refused")["reason"]
    run("h1", require_abort=False).verdict("passed")
    assert [path.name for path in box.folder.glob("ran-*")] == ["ran-h1"]


def test_a_controller_needs_no_root_for_an_inventory(box):
    hosts = Hosts(box, 2, ssh=True)
    link = hosts["h1"].worker().connect(box.worker("backend").serve_echo(hosts.near.ipv4), "udp")
    home = box.folder / "home"
    home.mkdir()
    key = shutil.copy(hosts.sshd.key, home)
    for path in home, key:
        os.chown(path, VISITOR, VISITOR)
    hosts.sshd.configure_client(f"IdentityFile {key}", f"UserKnownHostsFile {home}/known")
    Path("/run/.ssh/config").chmod(0o644)
    policy = box.write("policy.yaml", {"require_abort": False})
    user = ["setpriv", f"--reuid={VISITOR}", f"--regid={VISITOR}", "--clear-groups",
            "env", "-uSQUALL_STATE_DIR", "-uXDG_STATE_HOME", f"HOME={home}"]

    def squall(*arguments):
        return box.squall(*arguments, "--json", "--inventory", hosts.inventory(),
                          "--policy", policy, through=user)

    file = box.experiment(fault("net.partition"), hosts="h1", rollback=[{"run": ["true"]}])
    run = squall("run", file)
    eventually("the fault", lambda: not run.running or not answers_promptly(link), 20)
    assert_silent(link)
    squall("halt").exits(0)
    assert run.verdict("aborted")["rollback"][0]["status"] == "done"
    assert link.round_trip() is not None
    assert "halted" in squall("run", file).verdict("refused")["reason"]
    assert list(home.glob(".local/state/squall/budgets/*.json"))
