"""What each http.* kind does to HTTP/1, and which requests it chooses."""

import json
import re
import signal
import time

from tests.e2e.lanes import Run
from tests.e2e.rawhttp import PORT, UNAVAILABLE, Stage, carry, exchange, request, response, step
from tests.harness.services import start_haproxy, start_nginx
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address

HOST_ONLY = True

HOLD = 0.15


def assert_held(seconds, holds=1):
    assert scaled(HOLD * holds) * 0.99 <= seconds < scaled(HOLD * holds + 1)


def is_struck(client, server, asked):
    """A marker follows, which shows whether the server got the request."""
    marker = request("/marker", method="TRACE", host="marker")
    client.send(asked + marker)
    first = server.read(len(b"TRACE"))
    struck = first == b"TRACE"
    server.expect((marker if struck else asked + marker)[len(first):])
    server.send(response() * (1 if struck else 2))
    client.expect((UNAVAILABLE if struck else response()) + response())
    return struck


def test_an_error_answers_in_the_servers_place(box):
    stage = Stage(box)
    run = Run(box, step("http.error", "/busy", status=429, reply_body="später\n",
                        reply_headers={"Retry-After": 7, "X-Why": "a: b"}),
              step("http.error", "/empty", status=204, reply_body="unsent"),
              step("http.error", "/odd", status=599), step("http.error", "/bad"))
    head = (b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 7\r\nX-Why: a: b\r\n"
            b"Content-Length: 8\r\nConnection: keep-alive\r\n\r\n")
    with stage.call() as (client, server):
        for asked, answer in [
            (request("/busy"), head + "später\n".encode()),
            (request("/busy", method="HEAD"), head),
            (request("/empty"), b"HTTP/1.1 204 No Content\r\nConnection: keep-alive\r\n\r\n"),
            (request("/odd"), UNAVAILABLE.replace(b"503 Service Unavailable",
                                                  b"599 Network Connect Timeout")),
            (request("/bad", method="POST", body=request("/inner") * 50000), UNAVAILABLE),
            (request("/bad", "Transfer-Encoding: chunked") + b"1\r\na\r\n0\r\nA: b\r\n\r\n",
             UNAVAILABLE),
        ]:
            client.send(asked)
            client.expect(answer)
            exchange(client, server, request("/good"))

        client.send(request("/1") + request("/bad", body=b"x") + request("/3"))
        server.expect(request("/1"))
        assert client.is_silent()
        server.send(response(b"one"))
        server.expect(request("/3"))
        server.send(response(b"three"))
        client.expect(response(b"one") + UNAVAILABLE + response(b"three"))

    for asked in [request("/bad", "Connection: close"), b"GET /bad HTTP/1.0\r\n\r\n",
                  request("/bad", "Expect: 100-continue", "Content-Length: 5", method="PUT")]:
        with stage.call() as (client, server):
            client.send(asked)
            assert client.read() == UNAVAILABLE.replace(b"keep-alive", b"close")
            assert server.read() == b""
    with stage.call() as (client, server):
        client.send(request("/bad") * 2)
        client.shut()
        client.expect(UNAVAILABLE * 2)
        assert server.read() == b""
    assert [result["affected"] for result in run.stop()] == [2, 1, 1, 8]
    with stage.call() as (client, server):
        exchange(client, server, request("/bad"))


def test_requests_are_chosen_by_every_key(box):
    stage = Stage(box)
    run = Run(box, step("http.error", ["/exact", "/tree/*/leaf", "/find?q=*"]),
              step("http.error", "/method", method=["post", "PURGE"]),
              step("http.error", "/host",
                   host=["*.example.test", "one.test:81", "two.test:8080", "fd00::1"]),
              step("http.error", "/header", header={"X-Tenant": "acme*", "X-Plan": "gold"}),
              step("http.error", "/first", first=2), step("http.error", "/chance", chance="30%"))
    struck = [request("/exact"), request("/exact?a=b"), request("/tree/a/b/leaf"),
              request("/find?q=1"), request("http://shop.test/exact"),
              request("/method", method="POST"), request("/method", method="PURGE"),
              request("/host", host="A.Example.Test.:8080"), request("/host", host="one.test:81"),
              request("http://a.example.test/host"), request("/host", host="[fd00::1]:80"),
              request("/header", "x-plan:gold ", "X-TENANT: other", "X-Tenant: acme-1"),
              request("/host", host="two.test"), request("/first"), request("/first")]
    spared = [request("/exact/"), request("/Exact"), request("/a?/exact"), request("/tree/leaf"),
              request("/find"), request("/method"), request("/host", host="example.test"),
              request("/host", host="one.test:82"), request("/host", host="[fd00::1:80]"),
              request("/host", host="one.test"), request("/host", host="two.test:81"),
              request("/header", "X-Tenant: acme"), request("/first"),
              request("/header", "X-Tenant: Acme", "X-Plan: gold")]
    with stage.call() as (client, server):
        assert [asked for asked in struck if not is_struck(client, server, asked)] == []
        assert [asked for asked in spared if is_struck(client, server, asked)] == []
        hits = sum(is_struck(client, server, request("/chance")) for _ in range(500))
    assert 88 < hits < 212
    assert [(result["matched"], result["affected"]) for result in run.stop()] == [
        (5, 5), (2, 2), (5, 5), (1, 1), (3, 2), (500, hits)]


def test_a_delay_holds_only_what_it_names(box):
    stage, hold = Stage(box), span(HOLD)
    run = Run(box, step("http.delay", ["/request", "/sum"], delay=hold),
              step("http.delay", "/sum", delay=hold),
              step("http.delay", ["/response", "/bad"], delay=hold, at="response"),
              step("http.delay", "/body", delay="1m", at="body"),
              step("http.error", "/bad"), step("http.delay", "/first", delay="1m", first=1),
              step("http.delay", "/jitter", delay=span(0.04), jitter=span(0.03)))
    with stage.call() as (client, server):
        for path, holds in [("/request", 1), ("/sum", 2)]:
            assert_held(carry(client, server, request(path, body=b"x")), holds)
            carry(server, client, response())
        carry(client, server, request("/response"))
        assert_held(carry(server, client, response()))
        start = time.monotonic()
        client.send(request("/bad"))
        client.expect(UNAVAILABLE)
        assert_held(time.monotonic() - start)
        times = [exchange(client, server, request("/jitter")) for _ in range(20)]
        assert min(times) >= scaled(0.0099) and max(times) - min(times) > scaled(0.015)

    with stage.call() as (client, server):
        exchange(client, server, request("/warm"))
        client.send(request("/request"))
        client.shut()
        server.expect(request("/request"))
        carry(server, client, response())

    with stage.call() as (slow, slow_server), stage.call() as (client, server):
        exchange(slow, slow_server, request("/warm"))
        slow.send(request("/first"))
        assert slow_server.is_silent()
        slow_server.send(b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n")
        slow_server.close()
        exchange(client, server, request("/first"))
        carry(client, server, request("/body"))
        server.send(response(b"late"))
        client.expect(response(b"late").removesuffix(b"late"))
        assert client.is_silent() and slow.is_silent()

        run.command.process.send_signal(signal.SIGINT)
        client.expect(b"late")
        again = stage.accept()
        again.expect(request("/first"))
        again.send(response())
        assert slow.read() == response(b"fine").replace(b"\r\n\r\n",
                                                        b"\r\nConnection: close\r\n\r\n")
    run.finish("aborted")


def test_a_delay_ramps_and_an_error_pulses(box):
    stage = Stage(box)
    run = Run(box, step("http.delay", "/ramp", 2, delay=f"0ms..{span(0.4)}"),
              step("http.error", "/pulse", pulse={"active": span(0.2), "idle": span(0.2)}))
    with stage.call() as (client, server):
        for wanted in (True, False, True):
            eventually("the pulse to turn",
                       lambda: is_struck(client, server, request("/pulse")) == wanted)
            progress = run.progress(0, time.time())
            seconds = exchange(client, server, request("/ramp"))
            assert progress > 0.7 or scaled(0.4) * (progress - 0.1) <= seconds
    run.stop()


def test_a_lost_response_never_arrives_and_attempts_are_counted(box):
    stage = Stage(box)
    run = Run(box, step("http.lose", "/pay"))
    pay = request("/pay", method="POST", body=b"9")
    with stage.call() as (client, server):
        exchange(client, server, request("/good"))
        carry(client, server, pay)
        server.send(response(b"x" * 3000000))
        server.close()
        assert client.is_silent(0.2)
    with stage.call() as (client, server):
        carry(client, server, request("/unanswered"))
        client.close()
        assert server.read() == b""
    with stage.call() as (client, server):
        carry(client, server, request("/halved"))
        carry(server, client, response()[:-2])
        server.close()
        assert client.read() == b""
    with stage.call() as (client, server):
        carry(client, server, request("/chunked", "Transfer-Encoding: chunked"))
        client.send(b"oops\r\n")
        assert client.read().startswith(b"HTTP/1.1 400 ")
    with stage.call() as (client, server):
        carry(client, server, pay)
        server.send(response())
        assert client.is_silent()
        [result] = run.stop()
        assert client.read() == b""
    assert result["affected"] == 2
    names = ["calls", "answered", "client_gave_up", "server_gave_up", "cut"]
    assert [result["details"][name] for name in names] == [6, 1, 3, 2, 0]
    attempts = result["details"]["last_attempts"]
    assert sorted(each["outcome"] for each in attempts) == sorted(
        name for name in names[1:] for _ in range(result["details"][name]))
    assert all(0 < each["start"] < each["end"] for each in attempts)
    assert [each["status"] for each in attempts if each["outcome"] == "answered"] == [200]


def test_a_duplicate_reaches_the_server_and_the_client_gets_the_first_response(box):
    stage = Stage(box)
    run = Run(box, step("http.duplicate", "/pay"))
    pay = request("/pay", method="POST", body=b"9")
    chunked = request("/pay", "Transfer-Encoding: chunked") + b"1\r\n9\r\n0\r\nSum: 9\r\n\r\n"
    with stage.call() as (client, server):
        for asked in (pay, chunked):
            client.send(asked + request("/next"))
            for answer in (b"first", b"second"):
                server.expect(asked)
                server.send(response(answer))
            server.expect(request("/next"))
            server.send(response())
            client.expect(response(b"first") + response())

    for first in [response(b"first", "Connection: close"), b"HTTP/1.0 200 OK\r\n\r\nfirst"]:
        with stage.call() as (client, server):
            carry(client, server, pay)
            client.shut()
            server.send(first)
            server.close()
            again = stage.accept()
            again.expect(pay)
            again.send(first.replace(b"first", b"other"))
            again.close()
            assert client.read() == first

    for second in [b"", b"HTTP/1.1 200 OK\r\nContent-", b"nonsense\r\n\r\n",
                   b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\noops\r\n"]:
        with stage.call() as (client, server):
            carry(client, server, pay)
            server.send(response(b"first"))
            server.expect(pay)
            server.send(second)
            server.close()
            assert client.read() == response(b"first")

    with stage.call() as (client, server):
        large = request("/pay", body=b"x" * (1 << 20))
        for start in range(0, len(large), 30000):
            carry(client, server, large[start:start + 30000])
        carry(server, client, response())
        assert server.is_silent()
    [result] = run.stop()
    assert (result["affected"], result["details"]["too_large"]) == (8, 1)


def test_nothing_is_sent_on_after_the_server_has_said_that_it_closes(box):
    """The client takes such a request for unsent, and would repeat it."""
    stage = Stage(box)
    run = Run(box, step("http.delay", "/pay", delay=span(0.03)))
    with stage.call() as (client, server):
        client.send(request("/last") + request("/pay"))
        server.expect(request("/last"))
        carry(server, client, response(b"bye", "Connection: close"))
        server.close()
        pause(0.05)
        assert stage.is_uncalled()
        assert client.read() == b""
    run.stop()


HAPROXY = """
listen front
    mode http
    timeout connect 5s
    timeout client 5s
    timeout server 300ms
    retries 1
    retry-on 503 response-timeout
    bind 127.0.0.1:9000
    server web %s
"""

FETCH = """
const reply = await fetch(process.argv[1], {method: "POST", body: "x".repeat(300000)});
const next = await fetch(new URL("/good", process.argv[1]));
console.log(reply.status, reply.headers.get("retry-after"), await reply.text(), await next.text());
"""


def test_real_programs_meet_the_faults_and_no_secret_is_shown(box):
    far = box.neighbour().far
    log, site = box.folder / "access", Address(far.ipv4, PORT)
    start_nginx(box, "web", far, f"""log_format uri $uri; server {{ listen {PORT};
                access_log {log} uri; return 200 ready; }}""", PORT)
    start_haproxy(box, "shop", box.write("haproxy.cfg", HAPROXY % str(site)),
                  Address("127.0.0.1", 9000))
    shop = {"target": {"cgroup": "shop"}}
    run = Run(box, step("http.error", "/retried", first=1, **shop),
              step("http.lose", "/lost", first=1, **shop), step("http.duplicate", "/twice", **shop),
              step("http.error", "/file", header={"Authorization": "Bearer hush-1"},
                   reply_headers={"Set-Cookie": "hush-2"}, reply_body="hush-3", **shop))

    def curl(url, *options):
        return box.output(["curl", "-sS", "-m", "10", "-w", " %{http_code}", url, *options], "shop")

    with box.fault("http.error", cgroup="shop", peer=site, path="/flags", status=429,
                   reply_headers=["Retry-After: 7", "X-Key: hush-4"], reply_body="hush-5"):
        assert curl("http://127.0.0.1:9000/retried") == "ready 200"
        assert curl("http://127.0.0.1:9000/lost") == "ready 200"
        assert curl(f"http://{site}/twice", "-d", "hush-6") == "ready 200"
        assert curl(f"http://{site}/file?hush-7", "--oauth2-bearer", "hush-1") == "hush-3 503"
        assert box.output(["node", "--input-type=module", "-e", FETCH, f"http://{site}/flags"],
                          "shop") == "429 7 hush-5 ready\n"
        box.squall("status", "--json").exits(0)
        stored = [path for path in box.state.rglob("*") if path.is_file() and re.search(
            b"hush-[67]" if path.name.startswith("history") else b"hush", path.read_bytes())]
    run.stop()
    assert log.read_text().split() == ["/retried", "/lost", "/lost", "/twice", "/twice", "/good"]
    assert stored == []
    assert [command.words for command in box.commands if "hush" in command.output] == []
    # The history has what the user wrote, in the file as run and nowhere else.
    for past in json.loads(box.squall("history", "--json").exits(0).stdout)["runs"]:
        dossier = json.loads(box.squall("history", past["id"], "--json").exits(0).stdout)
        assert "hush" in str(dossier.pop("files")) and "hush" not in str(dossier)


def test_bad_keys_are_named(desk):
    for kind, keys, words in [
        ("error", {"status": 99}, "200 to 599"), ("error", {"status": "teapot"}, "status"),
        ("error", {"reply_headers": "Content-Length: 3"}, "sets Content-Length itself"),
        ("error", {"reply_headers": "A: hush\r\nB: c"}, "line break"),
        ("error", {"header": "Bearer hush"}, "Name: value"),
        ("error", {"header": "A b: hush"}, "no space"),
        ("error", {"path": "cart"}, "/cart"),
        ("error", {"method": "GET,POST"}, "one word"),
        ("error", {"host": "http://a.test/"}, "api.example.com"), ("lose", {"first": 0}, "first"),
        ("delay", {}, "delay"), ("delay", {"delay": "0s"}, "no fault"),
        ("delay", {"delay": "1s", "at": "head"}, "response"),
        ("duplicate", {"status": 500}, "status"),
    ]:
        message = desk.inject(f"http.{kind}", cgroup="shop", **keys).exits(2).output
        assert words in message and "hush" not in message
