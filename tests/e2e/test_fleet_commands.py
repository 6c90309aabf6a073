"""`halt`, `stop`, `status` and the others, on many hosts."""

import signal
import time

from tests.e2e.scenes import SHOP
from tests.e2e.shops import Shops
from tests.harness.cluster import Cluster
from tests.harness.timing import eventually, scaled

HOST_ONLY = True


def test_commands_over_an_inventory(box):
    shops = Shops(box)
    shops.reach = ["--inventory", shops.hosts.inventory()]
    run = shops.strike("h1", "h2")
    status = shops.ask("status")
    [listed] = status["runs"]
    assert listed["hosts"] == ["h1", "h2"] == [fault["host"] for fault in listed["faults"]]
    assert status["budget"]["groups"][0]["struck"] == 2 and status["halted"] is False
    text = shops.squall("status").exits(0).stdout
    assert "hosts: h1, h2" in text and "2 of 3 struck" in text
    shops.squall("stop", "nothing").exits(4)
    assert shops.ask("stop", listed["run"][:-2])["run"] == listed["run"]
    shops.assert_clear()
    run.verdict("aborted")

    run = shops.strike("h1", "h2")
    shops.hosts["h2"].squall("halt").exits(0)
    assert "h2" in run.verdict("aborted")["reason"]
    shops.assert_clear()
    assert shops.ask("status")["halted_hosts"] == ["h2"]
    assert shops.ask("resume")["answered"] == 3

    run = shops.strike("h2", "h3")
    shops.hosts.inventory(h2=shops.hosts.entry(shops.hosts["h2"]) | {"lables": {}}, h1={})
    shops.policy.write_text("max_share: [")
    halt = shops.ask("halt", status=6)
    shops.assert_clear()
    assert halt["stopped"] == [run.verdict("aborted")["id"]] and halt["latched"]
    assert halt["answered"] == 3 and halt["here"] and "inventory.yaml" in halt["problems"][0]
    assert not box.squall("halt", "--inventory", "typo.yaml", "--json").verdict("error")["latched"]


def test_a_fleets_halt_outlasts_restarts_and_covers_a_silent_host(box):
    shops = Shops(box)
    cluster = Cluster.of(shops.hosts)
    eventually("the agents", lambda: not shops.ask("status")["unanswered"], 30)

    def leave(*names):
        for name in names:
            cluster.agents[name].process.terminate()
            cluster.agents[name].exits(0)

    run = shops.strike("h1", "h2")
    first, _, last = shops.ask("fleet", "list")["hosts"]
    assert first["labels"] == {"role": "web"} and "net.partition" in first["supported"]
    assert [fault["kind"] for fault in first["active"]] == ["net.partition"] and not last["active"]

    cluster.agents["h3"].process.send_signal(signal.SIGSTOP)
    halt = shops.squall("halt")
    eventually("the faults to end", lambda: not shops.cut())
    assert halt.running, "the silent host held up the others"
    assert "3 of 4 hosts confirmed" in halt.exits(6).stdout and "\n  h3: " in halt.stdout
    run.verdict("aborted")

    cluster.agents["h3"].process.kill()
    leave("h1", "h2")
    [server] = cluster.servers
    server.kill()
    server.start()
    server.await_log("Server is ready")
    for host in shops.hosts:
        cluster.start_agent(host)
    eventually("the agents", lambda: not shops.ask("status")["unanswered"], 30)
    status = shops.ask("status")
    assert status["halted"] and status["halted_hosts"] == ["h1", "h2", "this host"]
    assert "halted" in shops.run("h3").verdict("refused")["reason"]
    assert shops.ask("resume")["lifted"]
    run = shops.strike("h3")
    assert shops.ask("halt")["stopped"] == [run.verdict("aborted")["id"]]
    shops.assert_clear()
    leave("h1", "h2", "h3")

    shops.squall("resume", "--local").exits(0)
    server.process.send_signal(signal.SIGSTOP)
    started, halt = time.monotonic(), shops.squall("halt", "--json")
    eventually("this host to halt", (box.state / "halt.json").exists)
    assert halt.running and time.monotonic() - started < scaled(2)
    server.kill()
    assert not halt.verdict("error")["latched"]


def test_check_reads_the_inventory_and_contacts_nobody(desk):
    way = {"command": ["touch", desk.folder / "contacted"], "labels": {"role": "web"}}
    inventory = desk.write("hosts.yaml", {"hosts": {"web-1": way, "web-2": way}})

    def check(status, peer=":80", **keys):
        step = {"fault": "net.partition", "target": SHOP, "peer": peer, "for": "1s"}
        file = desk.experiment(step, **keys)
        return desk.squall("check", file, "--inventory", inventory).exits(status).stderr

    check(0, hosts={"labels": {"role": "web"}, "count": 1}, peer={"hosts": "others"})
    assert "wbe-2" in check(2, hosts=["web-1", "wbe-2"])
    assert "rol" in check(2, hosts={"labels": {"rol": "web"}})
    assert "web-3" in check(2, hosts="web-1", peer={"hosts": "web-3"})
    assert "no 'hosts'" in check(2)
    assert not (desk.folder / "contacted").exists()


def test_what_a_host_says_cannot_drive_the_terminal(desk):
    rogue = {"command": ["sh", "-c", r"printf 'bad\033[2Jnews\n' >&2; exit 1"]}
    inventory = desk.write("hosts.yaml", {"hosts": {"rogue": rogue}})
    for command, status in ("status", 0), ("doctor", 0), ("halt", 6), ("recover", 6):
        text = desk.squall(command, "--inventory", inventory).exits(status).output
        assert "rogue: " in text and "news" in text and "\033" not in text
