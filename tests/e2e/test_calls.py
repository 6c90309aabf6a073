"""The `calls` probe: exact counts of what real clients send, and conditions on them."""

import contextlib
import json
import os
import signal
import socket
import ssl

from tests.e2e.lanes import Ground, Run, accept, borrow, step
from tests.e2e.observing import Lookout
from tests.e2e.scenes import SHOP
from tests.e2e.surroundings import nft
from tests.harness.certificates import Authority
from tests.harness.kernels import on_both
from tests.harness.services import start_haproxy, start_nginx, start_redis
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address, open_socket

HOST_ONLY = True
HOST = "10.77.1.2"
URL = f"http://{HOST}"

SITE = """
server {
    listen 80; listen [::]:80; listen 81; listen 82; listen 83; listen 84; listen 85;
    listen 86 deferred;
    listen 90 http2;
    listen 443 ssl http2;
    ssl_protocols TLSv1.2 TLSv1.3;
    ssl_certificate %(pem)s;
    ssl_certificate_key %(pem)s;
    location / { return 200 "ready"; }
    location /missing { return 404; }
    location /closing { keepalive_timeout 0; return 200 "bye"; }
    location /drop { return 444; }
    location /hang { proxy_pass http://127.0.0.1:7999; }
    location /files/ { root %(folder)s; dav_methods PUT; create_full_put_path on; }
}
server {
    listen 444 ssl;
    ssl_protocols TLSv1.3;
    ssl_conf_command NumTickets 0;
    ssl_certificate %(pem)s;
    ssl_certificate_key %(pem)s;
    return 200 "no tickets";
}
"""

PROXY = f"""
defaults
    mode http
    timeout client 10s
    timeout server 10s
    timeout connect 1s
listen kept
    bind 127.0.0.1:8080
    http-reuse always
    server web {HOST}:80
listen elsewhere
    bind 127.0.0.1:8081
    option http-server-close
    server web {HOST}:81
"""


class Site:
    """nginx behind a veth, and a process that keeps the cgroup `shop` from being empty."""

    def __init__(self, box):
        self.box, self.far, self.shop = box, box.neighbour().far, box.worker("shop")
        box.cgroup("other")
        self.ca = Authority(box.folder, "ca")
        pem = self.ca.issue("web", HOST)
        box.worker("web", self.far.netns).keep(socket.create_server, ("127.0.0.1", 7999))
        start_nginx(box, "web", self.far, SITE % dict(pem=pem, folder=box.folder))

    def curl(self, *arguments, cgroup="shop"):
        return self.box.output(["curl", "-s", "--cacert", str(self.ca.cert), *arguments], cgroup)


@contextlib.contextmanager
def watching(box, *scopes):
    agent = box.standing_agent()
    lookouts = [Lookout(box, target, peer) for target, peer in scopes]
    box.note_bpf_objects()
    yield lookouts
    for lookout in lookouts:
        lookout.close()
    os.kill(agent.pid, signal.SIGTERM)
    agent.wait()


def test_http_and_tls(box):
    site = Site(box)
    upload = box.write("upload", b"x" * 500_000)
    with watching(box, (SHOP, [HOST, site.far.ipv6])) as [lookout]:
        site.curl(URL, f"{URL}/missing", URL, f"http://[{site.far.ipv6}]/")
        site.curl(URL, cgroup="other")
        calls = lookout.take()
        assert [call.how for call in calls] == [200, 404, 200, 200]
        assert len({call.fingerprint for call in calls}) == 2 and calls[0].fingerprint
        site.curl(f"{URL}/closing?[1-5]")
        site.curl("-H", "Expect: 100-continue", "-T", upload, f"{URL}/files/a")
        site.curl(f"{URL}/files/a", f"{URL}/files/a")
        site.curl(f"{URL}/drop")
        site.curl(f"{URL}:79")
        assert lookout.tally() == {200: 7, 201: 1, "broken": 1, "refused": 1}

        site.curl("--http2-prior-knowledge", f"{URL}:90/")
        assert lookout.tally() == {"answered": 1}
        site.curl("-m", str(scaled(2)), f"https://{HOST}:444/[1-3]")
        assert lookout.tally() == {"answered": 3}, "answers of one length are not tickets"
        for version in ("1.2", "1.3"):
            tls = ["--http1.1", "--tls-max", version]
            site.curl(*tls, f"https://{HOST}/?[1-3]", f"https://{HOST}/files/a")
            assert lookout.tally() == {"answered": 4}
            site.curl(*tls, "-m", str(scaled(0.4)), f"https://{HOST}/hang")
            [call] = lookout.take()
            assert call.how == "abandoned" and call.seconds > scaled(0.3)
            context = ssl.create_default_context(cafile=site.ca.cert)
            context.maximum_version = ssl.TLSVersion["TLSv" + version.replace(".", "_")]
            sock = borrow(site.shop, open_socket, Address(HOST, 443), "tcp")
            sock.connect((HOST, 443))
            with context.wrap_socket(sock, server_hostname=HOST):
                assert lookout.tally() == {"empty": 1}


@on_both
def test_served_calls(box):
    site, web = Site(box), {"cgroup": "web"}
    old = borrow(site.shop, open_socket, Address(HOST, 80), "tcp")
    old.connect((HOST, 80))
    with old, watching(box, (web, 80), (web, 86), (web, 443)) as [plain, deferred, secret]:
        old.sendall(b"GET / HTTP/1.1\r\nHost: web\r\n\r\n")
        assert b"200" in old.recv(1000)
        site.curl(URL, f"{URL}/missing", f"{URL}/closing", f"http://[{site.far.ipv6}]/",
                  f"{URL}:81/", f"{URL}:86/?[1-2]", f"https://{HOST}/?[1-3]", "--http1.1")
        site.curl(f"{URL}/drop")
        socket.create_connection((HOST, 80)).close()
        assert plain.tally() == {200: 4, 404: 1, "broken": 1}
        assert deferred.tally() == {200: 2}
        assert secret.tally() == {"answered": 3}
        site.curl("-m", str(scaled(0.3)), f"{URL}/hang")
        [call] = plain.take()
        assert call.how == "abandoned" and call.seconds > scaled(0.2)


@on_both
def test_under_faults(box):
    site = Site(box)
    ca = {"cert": site.ca.cert, "key": site.ca.key, "upstream": site.ca.cert}
    slow = scaled(0.2)
    with watching(box, (SHOP, HOST)) as [lookout]:
        run = Run(box, step("net.partition", 81), step("net.refuse", 82),
                  step("net.refuse", 83, errno="EHOSTUNREACH"),
                  step("http.delay", 85, delay=span(0.2)),
                  step("http.error", peer=[":84", ":90", ":443"], status=503, path="/bad*", ca=ca),
                  step("http.lose", 443, path="/lost", ca=ca))
        site.curl("-m", "1.3", f"{URL}:81")
        [call] = lookout.take()
        assert call.how == "abandoned" and call.seconds > 1.1, "its SYN was sent twice"
        site.curl(f"{URL}:82/[1-3]", f"{URL}:83/[1-2]")
        assert lookout.tally() == {"refused": 5}
        site.curl(f"{URL}:85/[1-2]")
        assert [(call.how, call.seconds >= slow) for call in lookout.take()] == [(200, True)] * 2

        site.curl(f"{URL}:84/bad", f"{URL}:84/")
        plain = [(call.how, call.fingerprint) for call in lookout.take()]
        assert [how for how, _ in plain] == [503, 200]
        for version in ("--http1.1", "--http2"):
            site.curl(version, f"https://{HOST}/bad", f"https://{HOST}/")
            site.curl(version, f"https://{HOST}/bad", cgroup="other")
            assert [(call.how, call.fingerprint) for call in lookout.take()] == plain
            site.curl(version, "-m", str(scaled(0.3)), f"https://{HOST}/lost")
            assert lookout.tally() in ({"abandoned": 1}, {"broken": 1})
        box.output(["h2load", "-n40", "-c2", "-m5", f"{URL}:90/bad", f"{URL}:90/"], "shop")
        assert lookout.tally() == {503: 20, 200: 20}
        run.command.process.terminate()
        run.command.wait()


@on_both
def test_turns_and_targets(box):
    ground = Ground(box)

    def pair(path, owner=ground.shop):
        address = ground.server(path, 7000)
        ours = borrow(owner, open_socket, address, "tcp")
        ours.connect(address)
        return ours, borrow(ground.paths[path][2], accept, ground.listeners[address])

    def say(speaker, hearer, *pieces):
        for piece in pieces:
            speaker.sendall(piece)
            assert hearer.recv(100) == piece

    old, bystander = pair("lo4"), pair("lo4", ground.bystander)
    scopes = [(SHOP, "localhost"), ({"pid": ground.shop.pid}, ":7000"),
              ({"everything": True}, ":7000"), ({"netns": "far"}, ":7000")]
    with watching(box, *scopes) as lookouts:
        def tallies():
            return [lookout.tally() for lookout in lookouts]

        for ours, theirs in (old, old, bystander):
            say(ours, theirs, b"one", b"call")
            say(theirs, ours, b"one", b"answer")
        assert tallies() == [{"answered": 2}, {"answered": 2}, {"answered": 3}, {}]

        ours, theirs = pair("veth6")
        say(theirs, ours, b"a greeting")
        assert tallies() == [{}, {"empty": 1}, {"empty": 1}, {}]
        say(ours, theirs, b"much later")
        ours.shutdown(socket.SHUT_WR)
        lookouts[1].catch_up()
        assert len(lookouts[1].open) == 1
        theirs.shutdown(socket.SHUT_RDWR)
        assert tallies() == [{}, {"broken": 1}, {"broken": 1}, {}]
        assert [(one.last["served"], one.last["other"]) for one in lookouts] == [
            (0, 1), (0, 0), (3, 0), (1, 0)]


def test_proxy_and_redis(box):
    site = Site(box)
    configuration, front = box.write("haproxy.cfg", PROXY), Address("127.0.0.1", 8080)
    proxy = start_haproxy(box, "proxy", configuration, front)
    start_redis(box, "db")
    site.curl("http://127.0.0.1:8080/", cgroup="other")
    nft(box.host, nat_output=f"ip daddr 10.77.1.99 dnat ip to {HOST}")
    scopes = [({"cgroup": "proxy"}, f"{HOST}:80"), (SHOP, [":6379", ":81", "10.77.1.99"])]
    with watching(box, *scopes) as [web, shop]:
        site.curl("http://127.0.0.1:8080/[1-7]", "http://127.0.0.1:8081/[1-3]", cgroup="other")
        assert web.tally() == {200: 7}
        assert (web.last["served"], web.last["other"], web.last["processes"]) == (10, 3, 1)
        proxy.kill()
        proxy.wait()
        start_haproxy(box, "proxy", configuration, front)
        site.curl("http://127.0.0.1:8080/[1-4]", cgroup="other")
        assert web.tally() == {200: 4}

        site.curl("http://10.77.1.99/[1-2]", URL)
        assert shop.tally() == {200: 2}
        box.output(["redis-cli", "-r", "25", "get", "key"], "shop")
        assert shop.tally() == {"answered": 25}
        box.output(["h2load", "--h1", "-n20000", "-c8", f"{URL}:81/"], "shop")
        assert shop.tally() == {200: 20000}


def calls_probe(target=SHOP):
    return {"web": {"calls": {"target": target, "peer": HOST}}}


def as_shop(box, script):
    return ["sh", "-c", f"echo $$ > {box.cgroup('shop')}/cgroup.procs; {script}; true"]


def test_conditions(box):
    Site(box)
    keys = {"probes": calls_probe(), "baseline": span(0.3)}
    some = as_shop(box, f"curl -s '{URL}/[1-30]' '{URL}/missing[1-10]' > /dev/null")
    hung = as_shop(box, f"curl -sZ --parallel-immediate -m {scaled(0.5)} '{URL}/hang[1-3]'")
    box.run({"run": some, "expect": ["web.count == 40", "web.failures == 10", "web.success == 75%",
                                     "web.p95 < 5s", "web.rate > 1/s"]},
            {"run": hung, "expect": ["web.inflight <= 3", "web.failures == 3"]},
            {"wait": span(0.3), "expect": ["web.inflight == 0", "web.rate < 1/s over 100ms"]},
            steady=["web.count == 0"], abort=["web.inflight > 3", "web.count > 50 over 200ms"],
            **keys).verdict("passed")
    failed = box.run({"run": hung, "expect": ["web.inflight < 3", "web.count == 0"]}, **keys)
    assert failed.verdict("failed")["reason"].count("measured 3") == 2
    for command, rule in [(hung, "web.inflight > 2"), (some, "web.count > 20 over 200ms"),
                          (some, "web.failures > 5")]:
        result = box.run({"run": command}, {"wait": span(5)}, abort=[rule], **keys)
        assert rule in result.verdict("aborted")["reason"]


def test_overflow_is_a_gap(box):
    """The second step's call is lost, and no report falls within that step."""
    Site(box)
    agent = box.standing_agent()
    flood = f"kill -STOP {agent.pid}; h2load --h1 -n40000 -c8 {URL} > /dev/null"
    result = box.run({"run": as_shop(box, flood)},
                     {"run": as_shop(box, f"curl -s {URL}"), "expect": ["web.count == 0"]},
                     probes=calls_probe())
    eventually("the call", lambda: "ready" in result.stderr or not result.running, 30)
    pause(0.1)
    os.kill(agent.pid, signal.SIGCONT)
    assert result.wait() != 0
    if json.loads(result.stdout)["elapsed"] < 2:  # a longer stall is a gap of its own
        assert "faster than the agent" in result.verdict("inconclusive")["reason"]
    agent.process.terminate()
    agent.wait()


def test_no_observer_no_pass(box):
    box.worker("shop")
    quiet = {"wait": span(1.5), "expect": ["web.count == 0"]}
    box.cgroup("vacant")
    for options in ([], ["--dry-run"]):
        empty = box.experiment(quiet, probes=calls_probe({"cgroup": "vacant"}))
        refusal = box.squall("run", "--json", *options, empty).verdict("refused")
        assert "probe web" in refusal["reason"]
    box.squall("run", "--dry-run", box.experiment(quiet, probes=calls_probe())).exits(0)

    for blow in (signal.SIGKILL, signal.SIGTERM):
        command = box.run(quiet, probes=calls_probe())
        eventually("the step", lambda: "step 1" in command.stderr)
        box.note_bpf_objects()
        os.kill(box.the("agent"), blow)
        assert command.wait() != 0
