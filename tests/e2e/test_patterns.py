"""The pattern checks, against what HAProxy, nginx and curl were told to do."""

import contextlib
import socket
import subprocess
import threading
import time

from experiments.shop import protection, web
from tests.e2e.fleet import Fleet, assert_close, broke, check, doubted, held
from tests.harness.testing import cases
from tests.harness.traffic import in_background

HOST_ONLY = True

HEALTH = "option httpchk GET /health"


@cases(kind=["http.error", "net.refuse"])
def test_retries_of_proxies(box, kind):
    fleet = Fleet(box)
    server = f"server main {fleet.main}"
    retrying = ["retries 2", "retry-on conn-failure 503", "timeout connect 100ms"]
    fleet.haproxy("thrice", *retrying, server, rate="4/s")
    fleet.haproxy("checked", *retrying, HEALTH, f"{server} check inter 270ms fall 99", rate="10/s")
    fleet.haproxy("once", server)
    fleet.nginx("four", "proxy_pass http://pool; proxy_next_upstream error http_503;",
                "upstream pool { %s }" % (f"server {fleet.main} max_fails=0;" * 4))
    found = fleet.judge(fleet.fault(kind, "2s"), "failed", baseline="1500ms",
                        thrice=check("retry", "thrice", at_least=3, at_most=3),
                        checked=check("retry", "checked", at_least=3, at_most=3),
                        once=check("retry", "once", at_most=1),
                        four=check("retry", "four", at_least=4, at_most=4),
                        many=check("retry", "four", at_most=3),
                        few=check("retry", "once", at_least=2),
                        flat=check("retry", "thrice", backoff=True))
    for name, attempts in {"thrice": 3, "checked": 3, "once": 1, "four": 4}.items():
        assert round(held(found[name])["amplification"]) == attempts
    assert found["four"]["figures"]["most_attempts"] == 4
    broke(found["many"], "the limit is 3")
    broke(found["few"], "gave up after 1")
    if kind == "net.refuse":
        for wait in broke(found["flat"], "do not grow")["waits"]:
            assert_close(wait, 0.1)
    else:
        broke(found["flat"], "no backoff")


def curl_service(dependency, *options):
    def answer(request):
        done = subprocess.run(["curl", "-qsf", *options, f"http://{dependency}{request.path}"],
                              capture_output=True)
        return web.Reply(status=502 if done.returncode else 200)
    return answer


def test_backoff_of_curl(box):
    fleet = Fleet(box)
    load = {"rate": "2.6/s", "timeout": "6s"}
    fleet.python("plain", curl_service, fleet.main, "--retry", "2", **load)
    fleet.python("named", curl_service, fleet.main, "--retry", "2", path="/item/{{id}}", **load)
    fleet.python("flat", curl_service, fleet.main, "--retry", "2", "--retry-delay", "1", **load)
    keys = {"at_least": 3, "at_most": 3, "backoff": True}
    found = fleet.judge(fleet.fault("http.error", "5s"), "failed", baseline="1500ms",
                        **{name: check("retry", name, **keys) for name in fleet.addresses})
    for name in "plain", "named":
        figures = held(found[name])
        assert figures["amplification"] == figures["most_attempts"] == 3
        for wait, configured in zip(figures["waits"], [1, 2], strict=True):
            assert_close(wait, configured)
    broke(found["flat"], "do not grow")


@cases(kind=["http.error", "net.refuse"])
def test_breakers_of_proxies(box, kind):
    fleet = Fleet(box)
    layer = "layer7" if kind == "http.error" else "layer4"
    observed = (f"server main {fleet.main} check inter 330ms fall 9 rise %d observe {layer} "
                "error-limit 5 on-error mark-down")
    backup = f"server spare {fleet.spare} backup"
    fleet.haproxy("observer", HEALTH, observed % 2, backup)
    fleet.haproxy("stuck", HEALTH, observed % 99)
    fleet.haproxy("bare", HEALTH, f"server main {fleet.main} check inter 330ms fall 99")
    fleet.nginx("counter", "proxy_pass http://pool; proxy_next_upstream error http_503;",
                f"upstream pool {{ server {fleet.main} max_fails=3 fail_timeout=1s; "
                f"server {fleet.spare} backup; }}")
    found = fleet.judge(fleet.fault(kind, "4500ms"), "failed", baseline="1500ms",
                        observer=check("breaker", "observer", opens_within="1s"),
                        counter=check("breaker", "counter", closes_within="3s"),
                        slow=check("breaker", "observer", opens_within="50ms"),
                        stuck=check("breaker", "stuck", closes_within="500ms"),
                        bare=check("breaker", "bare"),
                        backup=check("fallback", "observer", body="spare", share="80%"),
                        partial=check("fallback", "observer", body="spare", share="100%"),
                        none=check("fallback", "bare", body="spare"),
                        error=check("fallback", "stuck", body="503|[Uu]navailable"))
    figures = held(found["observer"])
    assert 5 <= figures["calls_until_open"] <= 6 and figures["background_calls"] >= 9
    assert_close(figures["opened_after"], 0.225, slack=0.15)
    assert 0.25 < figures["closed_after"] < 1.2
    figures = held(found["counter"])
    assert 3 <= figures["calls_until_open"] <= 4
    # nginx counts whole seconds, and waits for more than fail_timeout of them.
    assert 1 <= figures["trial_interval"] <= 2.2 and figures["trials"] in (2, 3)
    broke(found["slow"], "had to open within 50ms")
    broke(found["stuck"], "had not closed")
    broke(found["bare"], "never opened")
    assert_close(held(found["backup"])["share"], 85 / 90)
    broke(found["partial"], "at least 100%")
    broke(found["none"], "no client got")
    broke(found["error"], "status that the probe does not expect")


def send_load(address, marker):
    """Until the marker appears."""
    def send():
        for _ in range(400):
            if marker.exists():
                return
            with socket.create_connection(address) as sock:
                sock.sendall(b"GET /item HTTP/1.0\r\n\r\n")
                sock.recv(4096)
            time.sleep(0.03)
    in_background(send)


def test_silence_is_not_a_breaker(box):
    fleet = Fleet(box)
    for name in "dead", "hung":
        fleet.haproxy(name, f"server main {fleet.main}", timeout="500ms")
    fleet.haproxy("full", "timeout queue 5ms", f"server main {fleet.main} maxconn 2")
    strikes = [{"fault": kind, "target": {"cgroup": f"fleet/{name}"}, "for": "2s"}
               for name, kind in {"dead": "process.kill", "hung": "process.pause"}.items()]
    strikes.append(fleet.fault("http.delay", "2s", delay="700ms", target={"cgroup": "fleet/full"}))
    found = fleet.judge({"parallel": strikes}, "failed",
                        **{name: check("breaker", name) for name in fleet.addresses})
    broke(found["dead"], "died")
    broke(found["hung"], "stopped answering")
    broke(found["full"], "still in flight")


def test_without_evidence(box):
    fleet = Fleet(box)
    for name in "left", "idle", "well":
        fleet.haproxy(name, f"server main {fleet.main}")
    del fleet.probes["left"], fleet.probes["idle"]
    marker = box.folder / "enough"
    box.worker().call(send_load, fleet.addresses["left"], marker)
    step = {"parallel": [{"run": ["touch", str(marker)]}, {"wait": "1s"}]}
    found = fleet.judge(step, "inconclusive",
                        left=check("breaker", "left"), idle=check("breaker", "idle"),
                        retry=check("retry", "well", at_most=3, backoff=True),
                        timeout=check("timeout", "well", within="1s"),
                        bulkhead=check("bulkhead", "well", at_most=9),
                        rate=check("rate_limit", "well", at_most="50/s"),
                        fallback=check("fallback", "well", body="real"))
    for name, lack in {"left": "so did the load", "idle": "add load", "retry": "no call failed",
                       "timeout": "no call hung", "bulkhead": "with no cap",
                       "rate": "must send well over", "fallback": "look degraded too"}.items():
        doubted(found[name], lack)


@cases(kind=["http.delay", "net.partition"])
def test_timeouts_and_bulkheads(box, kind):
    fleet = Fleet(box)
    server = f"server main {fleet.main}"
    limits = ["timeout server 400ms", "timeout connect 400ms"]
    fleet.haproxy("haproxy", *limits, server)
    fleet.nginx("nginx", f"proxy_pass http://{fleet.main}; proxy_read_timeout 600ms; "
                "proxy_connect_timeout 600ms;")
    fleet.nginx("patient", f"proxy_pass http://{fleet.main};", timeout="500ms")
    fleet.haproxy("capped", *limits, "timeout queue 5ms", f"{server} maxconn 3",
                  "http-request return status 200 if { path /other }")
    fleet.probes["other"] = {"http": f"http://{fleet.addresses['capped']}/other"}
    step = fleet.fault(kind, "2s", **({"delay": "3s"} if kind == "http.delay" else {}))
    found = fleet.judge(step, "failed",
                        haproxy=check("timeout", "haproxy", within="800ms"),
                        nginx=check("timeout", "nginx", within="1s"),
                        late=check("timeout", "nginx", within="400ms"),
                        patient=check("timeout", "patient", within="1s"),
                        capped=check("bulkhead", "capped", at_most=3, spares="other"),
                        wide=check("bulkhead", "haproxy", at_most=3),
                        shared=check("bulkhead", "capped", at_most=3, spares="haproxy"))
    assert_close(held(found["haproxy"])["timeout"], 0.4)
    assert_close(held(found["nginx"])["timeout"], 0.6)
    broke(found["late"], "waited longer than 400ms")
    doubted(found["patient"], "only when the probe")
    assert held(found["capped"])["peak_inflight"] == 3
    assert broke(found["wide"], "the cap is 3")["peak_inflight"] >= 8
    broke(found["shared"], "was not spared")


def test_stale_cache_on_the_terminal(box):
    fleet = Fleet(box)
    fleet.nginx("cache", f"proxy_pass http://{fleet.main}; proxy_cache all; "
                "proxy_cache_valid 1s; proxy_cache_use_stale http_503; "
                "add_header X-Cache $upstream_cache_status;",
                "proxy_cache_path cache keys_zone=all:1m;")
    after = {"wait": "200ms", "expect": "cache.failures == 0"}
    stale = check("fallback", "cache", header="X-Cache: STALE")
    shown = fleet.start(fleet.fault("http.error", "2600ms", settle="2s", expect=[stale]), after,
                        terminal=True, baseline="500ms").exits(0).output
    assert "100% of clients got the degraded answer" in " ".join(shown.split())


def test_rate_limits(box):
    fleet = Fleet(box)
    for name, rate, rule in [("limited", 20, "burst=3 nodelay"), ("lax", 500, "burst=99 nodelay"),
                             ("choked", 1, ""), ("wrong", 20, "; limit_req_status 500")]:
        fleet.nginx(name, f"limit_req zone=all {rule}; proxy_pass http://{fleet.main};",
                    f"limit_req_zone $server_port zone=all:1m rate={rate}r/s; error_log stderr "
                    "crit;", rate="50/s")
    found = fleet.judge({"wait": "2s"}, "failed", baseline="500ms",
                        **{name: check("rate_limit", name, at_most="22/s")
                           for name in fleet.addresses})
    assert_close(held(found["limited"])["admitted"], 20)
    broke(found["lax"], "the limit is 22/s")
    broke(found["choked"], "must be served")
    broke(found["wrong"], "such as 500")


def ledger(deduplicates):
    entries, lock = [], threading.Lock()

    def answer(request):
        with lock:
            if request.method == "POST" and not (deduplicates and request.path in entries):
                entries.append(request.path)
            return web.Reply({"count": len(entries)})
    return answer


def payer(address):
    return lambda request: web.Reply(
        protection.retry(lambda: web.call(address, request.path, 0.3, {}), 3))


@cases(kind=["http.duplicate", "http.lose"])
def test_idempotence(box, kind):
    fleet = Fleet(box)
    strikes = []
    for name, deduplicates in {"safe": True, "naive": False}.items():
        fleet.python(f"{name}_ledger", ledger, deduplicates)
        books = fleet.addresses[f"{name}_ledger"]
        del fleet.probes[f"{name}_ledger"], fleet.probes[f"{name}_ledger_calls"]
        fleet.python(name, payer, books, path="/pay/{{id}}", rate="10/s", peer=books)
        fleet.probes[f"{name}_effects"] = {"http": f"http://{books}/", "value": "count"}
        strikes.append(fleet.fault(kind, "1200ms", first=2, peer=str(books),
                                   target={"cgroup": f"fleet/{name}"}))
    found = fleet.judge({"parallel": strikes}, "failed",
                        safe=check("idempotent", "safe"), naive=check("idempotent", "naive"))
    assert held(found["safe"])["surplus"] == 0
    assert broke(found["naive"], "too many")["surplus"] == 2


def echo_client(address, guarded):
    def attempt():
        try:
            with socket.create_connection(address, 0.3) as sock:
                sock.sendall(b"PING\n")
                return sock.recv(64).decode()
        except OSError as error:
            raise web.CallFailed() from error
    breaker = protection.Breaker(4, 0.5)
    return lambda _: web.Reply(breaker(attempt) if guarded else protection.retry(attempt, 3, 0.06))


def test_dependencies_that_cannot_be_read(box):
    fleet = Fleet(box)
    echo = box.worker("dependency", fleet.wire.far.netns).serve_echo(fleet.main.host)
    fleet.python("guarded", echo_client, echo, True, peer=echo)
    fleet.python("stubborn", echo_client, echo, False, peer=echo, rate="4/s")
    fleet.haproxy("tls", "retries 2", "timeout connect 100ms",
                  f"server main {fleet.secure} ssl verify none", peer=fleet.secure, rate="4/s")
    found = fleet.judge(fleet.fault("net.refuse", "2s", peer=fleet.main.host), "failed",
                        baseline="1500ms", guarded=check("breaker", "guarded"),
                        stubborn=check("retry", "stubborn", at_least=3, at_most=3, backoff=True),
                        tls=check("retry", "tls", at_least=3, at_most=3),
                        unguarded=check("breaker", "tls"))
    figures = held(found["guarded"])
    assert 4 <= figures["calls_until_open"] <= 5
    assert_close(figures["trial_interval"], 0.5, slack=0.05)
    assert held(found["stubborn"])["most_attempts"] == held(found["tls"])["most_attempts"] == 3
    broke(found["unguarded"], "never opened")


def pipeliner(address):
    """Asks on one connection, whether or not earlier requests have been answered."""
    sock = socket.create_connection(address)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return lambda _: web.Reply(sock.send(b"PING\n"))


def early_dialler(address):
    """Connects for the next request as soon as it has given up on one."""
    spares = []

    def answer(_):
        with spares.pop() if spares else socket.create_connection(address) as sock:
            sock.settimeout(0.2)
            sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
            with contextlib.suppress(TimeoutError):
                sock.recv(4096)
        spares.append(socket.create_connection(address))
        return web.Reply()
    return answer


def test_calls_that_are_not_what_they_seem(box):
    fleet = Fleet(box)
    echo = box.worker("dependency", fleet.wire.far.netns).serve_echo(fleet.main.host)
    fleet.python("piped", pipeliner, echo, peer=echo)
    fleet.python("early", early_dialler, fleet.main, rate="3/s")
    strikes = [fleet.fault("net.delay", "1500ms", delay="500ms", peer=str(echo)),
               fleet.fault("http.delay", "1500ms", delay="1s")]
    found = fleet.judge({"parallel": strikes}, "inconclusive", baseline="500ms",
                        piped=check("bulkhead", "piped", at_most=3),
                        early=check("timeout", "early", within="1s"))
    doubted(found["piped"], "overlap on one connection")
    assert_close(held(found["early"])["timeout"], 0.2, slack=0.05)
    found = fleet.judge(fleet.fault("http.error", "300ms", path="/none"), "inconclusive",
                        baseline="300ms", missed=check("fallback", "early", body="spare"))
    doubted(found["missed"], "struck nothing")


def test_bad_keys(desk):
    probes = {"site": {"http": "http://127.0.0.1:9/"},
              "site_calls": {"calls": {"target": {"cgroup": "fleet"}, "peer": "127.0.0.1:9"}}}
    for wrong, words in [
            ({"braker": {}}, "breaker"), ({"breaker": {}}, "calls"),
            ({"breaker": {"calls": "site"}}, "needs a 'calls' probe"),
            (check("breaker", "sight"), "site_calls"),
            (check("breaker", "site", open_within="1s"), "opens_within"),
            (check("retry", "site"), "needs 'at_least'"),
            (check("retry", "site", at_least=3, at_most=2), "is above"),
            (check("retry", "site", at_most=2, backoff=True), "three attempts"),
            (check("timeout", "site"), "within"), (check("bulkhead", "site", at_most=0), "at_most"),
            (check("fallback", "site"), "'body' or 'header'"),
            (check("fallback", "site", header="X Y"), "one header"),
            (check("rate_limit", "site_calls", at_most="5/s"), "sends requests"),
            (check("idempotent", "site", effects="site"), "gives a value")]:
        file = desk.experiment({"wait": "1s", "expect": [wrong]}, probes=probes)
        assert words in desk.squall("check", file).exits(2).output, wrong
