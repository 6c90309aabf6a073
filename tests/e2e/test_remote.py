"""Commands that go through a server, from a machine that has no state of its own."""

import json
import os
import re
import signal
import subprocess

from tests.e2e.receiver import Receiver
from tests.e2e.scenes import DELAY, Scene, assert_gain
from tests.harness.certificates import Authority
from tests.harness.cluster import Cluster
from tests.harness.hosts import Hosts
from tests.harness.serving import Server, unused_port
from tests.harness.timing import eventually, pace, span

HOST_ONLY = True


def client(desk, url, token, **more):
    variables = os.environ | {"SQUALL_SERVER": url, "SQUALL_TOKEN": token,
                              "SQUALL_STATE_DIR": str(desk.folder / "afar")} | more
    return lambda *words: desk.squall(*words, env=variables)


def shape(text):
    return re.sub(r"run \S+,|[\d.]+[mµun]?s?", "N", text).split()


def test_a_run_is_started_followed_and_stopped(box):
    scene = Scene(box, "lo6")
    fault = {"fault": "net.delay", "delay": span(DELAY), "target": {"cgroup": "shop"}, "for": "5m"}
    brief = {"vars": {"least": "1"}, "baseline": span(0.2), "schedule": "0 0 29 2 *",
             "probes": {"up": {"tcp": str(scene.address), "rate": pace(50)}},
             "steps": [{"wait": span(0.2), "expect": ["up.count >= ${least}", "up.max < 5s"]}]}
    experiments = {"long": {"steps": [{"approve": "Ready?"}, fault]}, "brief": brief}
    with Server(box, experiments) as server:
        afar = client(box, server.url, server.operator)
        run = afar("run", "long", "--json", "--junit", "long.xml")
        eventually("the question", lambda: "Ready?" in run.stderr)
        name = json.loads(afar("status", "--json").exits(0).stdout)["runs"][0]["run"]
        afar("note", name, "all", "quiet").exits(0)
        client(box, server.url, server.reader)("approve", name).exits(4)
        assert "Ready?" in afar("approve", name).exits(0).stdout
        eventually("the fault", lambda: "net.delay" in afar("status").exits(0).stdout)
        assert_gain(scene.client.connect(scene.address), DELAY)
        run.process.send_signal(signal.SIGINT)
        assert run.verdict("aborted") == server.get(f"/runs/{name}")["result"]
        assert run.verdict("aborted")["reason"] == "stopped by operator"
        assert_gain(scene.client.connect(scene.address), 0)
        assert run.stderr.count("all quiet") == 1 and name in (box.folder / "long.xml").read_text()

        served = afar("run", "brief", "--set", "least=999")
        here = box.squall("run", server.shelf / "brief.yaml", "--set", "least=999")
        assert shape(served.exits(1).stdout) == shape(here.exits(1).stdout)
        for words in (["status"], ["history", "--limit", "0"], ["history", "--trends", "--json"],
                      ["history", "--verdict", "aborted", "--since", "1h", "--json"],
                      ["history", name], ["report", "last", "--markdown", "/dev/stdout"]):
            assert afar(*words).exits(0).stdout == box.squall(*words).exits(0).stdout, words
        listed = box.squall("schedule", "--experiments", server.shelf).exits(0).stdout
        assert "brief" in listed and afar("schedule").exits(0).stdout == listed
        afar("schedule", "--resume", "absent").exits(4)
        assert " up " in afar("fleet", "list").exits(0).stdout
        afar("run", "brief", "--dry-run").exits(2)
        afar("run", "absent").exits(4)
        afar("stop", "absent").exits(4)

        assert "goes to the server" in afar("halt").exits(0).stderr
        afar("run", "brief", "--json").verdict("refused")
        metrics = server.request("GET", "/metrics", server.reader).text
        subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
        for line in ('halted 1', 'stored_runs{experiment="brief",verdict="failed"} 2',
                     'last_run_verdict{experiment="long",verdict="aborted"} 1',
                     'schedule_suspended{experiment="brief",file="brief.yaml"} 0'):
            assert f"\nsquall_{line}\n" in metrics
        afar("resume").exits(0)
        early = afar("run", "long", "--json")
        eventually("the start", lambda: server.url in early.stderr)
        early.process.send_signal(signal.SIGINT)
        early.verdict("aborted")
        assert "halted" not in box.squall("status").exits(0).stdout
    assert not (box.folder / "afar").exists()


def test_a_server_of_a_standing_fleet(box):
    hosts = Hosts(box, 2)
    for host in hosts:
        host.worker()
    cluster = Cluster.of(hosts)
    fault = {"fault": "net.delay", "delay": "1ms", "target": {"cgroup": "shop"}, "for": "5m"}
    day = {"hosts": "all", "schedule": "0 0 29 2 *", "steps": [{"approve": "Ready?"}, fault]}
    del os.environ["SQUALL_FLEET"]
    policy = box.write("policy.yaml", {"max_share": "100%", "require_abort": False})
    with Server(box, {"day": day}, "--fleet", cluster.folder, "--policy", policy) as server:
        afar = client(box, server.url, server.operator)

        def active():
            runs = json.loads(afar("status", "--json").exits(0).stdout)["runs"]
            return [fault for run in runs for fault in run["faults"]]

        assert afar("fleet", "list").exits(0).stdout.count(" up ") >= 2
        assert "day" in afar("schedule").exits(0).stdout
        run = afar("run", "day", "--json")
        eventually("the question", lambda: "Ready?" in run.stderr or not run.running)
        assert run.running, run.output
        name = server.get("/runs")["runs"][0]["id"]
        afar("approve", name).exits(0)
        eventually("the faults", lambda: len(active()) == 2)
        afar("halt").exits(0)
        assert run.verdict("aborted")["reason"] == "halted by operator"
        assert not active()
        afar("run", "day", "--json").verdict("refused")
        afar("resume").exits(0)
        name = server.start("day")
        server.await_question(name, "Ready?")
    stored = json.loads(box.squall("history", name, "--json").exits(0).stdout)
    assert stored["reason"] == "its server was stopped"


def test_a_halt_leaves_no_doubt_whom_it_reached(box):
    afar = client(box, f"http://127.0.0.1:{unused_port()}", "t", SQUALL_STATE_DIR=str(box.state))
    failed = afar("halt").exits(6)
    assert "NOT CONFIRMED" in failed.stderr and not failed.stdout
    assert "halted" not in box.squall("status").exits(0).stdout
    assert "NOT go to the server" in afar("halt", "--local").exits(0).stderr
    assert "halted" in box.squall("status").exits(0).stdout
    box.squall("resume").exits(0)


def test_the_token_goes_nowhere_else(box):
    bystander = Receiver(200)
    moved = Receiver(307, location=bystander.url)
    proxies = {name: bystander.url for name in ("http_proxy", "https_proxy", "all_proxy")}
    assert "redirects" in client(box, moved.url, "hush", **proxies)("status").exits(6).stderr
    assert moved.deliveries[0].headers["Authorization"] == "Bearer hush"
    not_loopback = bystander.url.replace("127.0.0.1", "0.0.0.0")
    assert "plain text" in client(box, not_loopback, "hush")("status").exits(2).stderr
    assert not bystander.deliveries

    authority = Authority(box.folder, "authority")
    certificate = authority.issue("server", "127.0.0.1")
    with Server(box, {}, "--certificate", certificate, "--key", certificate,
                authority=authority.cert) as server:
        afar = client(box, server.url + "/", "wrong")
        token = box.write("token", server.reader + "\r\n")
        assert "not trusted" in afar("history", "--token-file", token).exits(6).stderr
        afar("history", "--ca", authority.cert).exits(4)
        afar("history", "--ca", authority.cert, "--token-file", token).exits(0)
