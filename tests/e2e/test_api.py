"""`squall serve`: who may call it, and that its orders reach real faults."""

import contextlib
import http.client
import signal
import socket
import stat
import time

from tests.e2e.scenes import DELAY, Scene, assert_gain
from tests.harness.certificates import Authority
from tests.harness.hosts import Hosts
from tests.harness.sandbox import listens
from tests.harness.serving import API, Server
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True

TYPES = {"object": dict, "array": list, "string": str, "boolean": bool, "integer": int,
         "number": (int, float)}
SLOW = {"fault": "net.delay", "delay": "${delay}", "target": {"cgroup": "shop"}, "for": "5m"}


def slow(**keys):
    return {"vars": {"delay": span(DELAY)}, "steps": [SLOW]} | keys


def assert_fits(value, schema, schemas, where):
    if "$ref" in schema:
        schema = schemas[schema["$ref"].split("/")[-1]]
    for part in schema.get("allOf", []):
        assert_fits(value, part, schemas, where)
    if "type" not in schema or (value is None and schema.get("nullable")):
        return
    assert isinstance(value, TYPES[schema["type"]]), f"{where} is {value!r}"
    assert value in schema.get("enum", [value]), f"{where} is {value!r}"
    for name in schema.get("required", []):
        assert name in value, f"{where} lacks {name}"
    for name, part in schema.get("properties", {}).items():
        if name in value:
            assert_fits(value[name], part, schemas, f"{where}.{name}")
    for item in value if "items" in schema else []:
        assert_fits(item, schema["items"], schemas, f"{where}[]")


def assert_guarded(response):
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert response.headers["Cache-Control"] == "no-store"
    policy = response.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "allow-same-origin" not in policy
    assert "script-src 'self';" in policy or policy.startswith("sandbox ")
    assert not [name for name in response.headers
                if name.lower().startswith(("access-control", "set-cookie"))]


def test_every_route_checks_the_token_and_fits_its_description(box):
    day = {"vars": {"pause": "1ms"}, "schedule": {"cron": "0 0 29 feb *", "zone": "UTC"},
           "steps": [{"wait": "${pause}"}, {"approve": "One?"}, {"approve": "Two?"}]}
    with Server(box, {"day": day, "quick": {"steps": [{"wait": "1ms"}]}}) as server:
        spec = server.request("GET", "/openapi.json").json()
        unseen = {(method.upper(), path) for path, item in spec["paths"].items() for method in item}

        def call(method, path, run="", body=None):
            unseen.discard((method, path))
            operation = spec["paths"][path][method.lower()]
            real = path.format(id=run, name="day", file="style.css")
            role = operation["x-role"]
            strangers = {None: 401, "f" * 48: 401, server.operator[:-1]: 401}
            denials = {"none": {}, "read": strangers, "operator": strangers | {server.reader: 403}}
            for token, status in denials[role].items():
                denial = server.request(method, real, token, body)
                assert_guarded(denial)
                assert_fits(denial.json(status), {"$ref": "Error"}, schemas, path)
            (status, described), _ = operation["responses"].items()
            (kind, content), = described["content"].items()
            for token in {"none": [None], "read": [server.reader, server.operator],
                          "operator": [server.operator]}[role]:
                response = server.request(method, real, token, body)
                assert response.status == int(status), (path, response.body)
                assert_guarded(response)
                assert response.headers.get_content_type() == kind or kind == "*/*"
                value = response.json(int(status)) if kind == "application/json" else response.text
                assert_fits(value, content["schema"], schemas, path)
            return value

        schemas = spec["components"]["schemas"]
        one = API + "/runs/{id}"
        run = call("POST", API + "/runs", body={"experiment": "day", "set": {"pause": "2ms"}})["id"]
        assert call("GET", one, run)["verdict"] == "running"
        server.await_question(run, "One?")
        assert run in server.post("/runs", {"experiment": "day"}, 409)["error"]["message"]
        assert [item["run"] for item in call("GET", API + "/status")["runs"]] == [run]
        call("POST", one + "/notes", run, {"text": "seen"})
        call("POST", one + "/approve", run, {"question": "One?"})
        server.await_question(run, "Two?")
        server.post(f"/runs/{run}/approve", {"question": "One?"}, 409)
        call("POST", one + "/decline", run)
        assert "declined by operator" in server.await_end(run)["reason"]
        eventually("its end", lambda: f"run {run} has ended" in server.command.stderr)

        again = server.start("day")
        assert call("POST", one + "/stop", again)["run"] == again
        assert server.await_end(again)["verdict"] in ("aborted", "interrupted")
        assert server.get(f"/runs/{run}")["sets"] == ["pause=2ms"]
        for path in f"/runs/{run}", f"/runs/{again}", "/experiments":
            seen = server.request("GET", API + path, server.reader).text
            assert '"files"' not in seen and "pause" not in seen
        call("POST", API + "/halt")
        call("POST", API + "/resume")
        server.request("POST", API + "/schedules/day/resume", server.reader).json(403)
        for token in None, "f" * 48:
            server.request("POST", API + "/schedules/day/resume", token).json(401)
        assert "day" in server.post("/schedules/day/resume", status=409)["error"]["message"]
        unseen.remove(("POST", API + "/schedules/{name}/resume"))
        for method, path in sorted(unseen):
            call(method, path, run)
        assert server.get("/runs?name=day&user=&since=1")["runs"][-1]["id"] == run
        assert server.get("/runs?name=quick")["runs"] == []
        assert len(server.get("/fleet")["hosts"]) == 1
        server.get("/runs/00000000", 404)
    assert server.reader not in server.command.output
    assert server.operator not in server.command.output


def test_tokens_sites_and_bad_input(desk):
    tool = {"vars": {"tool": "true"}, "steps": [{"run": ["${tool}"]}]}
    with Server(desk, {"tool": tool}) as server:
        def status(token=server.operator, method="GET", path="/session", body=None, **headers):
            headers = {name.replace("_", "-"): value for name, value in headers.items()}
            return server.request(method, API + path, token, body, headers).status

        assert stat.S_IMODE(server.tokens.stat().st_mode) == 0o600
        assert str(server.tokens) in server.command.stderr
        assert status(None, path=f"/session?token={server.operator}") == 401
        assert status(None, Cookie=f"token={server.operator}") == 401
        assert status(Origin=server.url) == status(Host="localhost:8080") == 200
        for origin in "https://example.org", "null", "http://127.0.0.1:1":
            assert status(Origin=origin) == 403
        for host in "example.org", "127.0.0.1.example.org", "localhost.example.org":
            assert status(Host=host, Origin=f"http://{host}") == 403
        assert status(method="POST", path="/halt", Content_Type="text/plain") == 415
        assert status(path="/halt") == 405
        assert status(method="OPTIONS", path="/halt") == 501
        assert status(X_Padding="x" * 20000) == 400
        assert status(method="POST", path="/runs", Content_Length="70000") == 413
        for query in "limit=0", "limit=1001", "since=soon", "colour=red", "&=&&":
            assert status(path="/runs?" + query) == 400, query
        for name in "web.c", "..%2fsettings.h", "%00":
            assert server.request("GET", "/" + name).status == 404
        for expected, body in [(400, b"{"), (400, []), (400, {}),
                               (404, {"experiment": "tool.yaml"}),
                               (400, {"experiment": "tool", "set": {"other": "1"}}),
                               (400, {"experiment": "tool", "set": {"tool": ["a"]}}),
                               (403, {"experiment": "tool", "set": {"tool": "false"}})]:
            assert status(method="POST", path="/runs", body=body) == expected, body
        assert server.get("/runs")["runs"] == []

        with contextlib.ExitStack() as idle:
            sockets = [idle.enter_context(socket.create_connection(("127.0.0.1", server.port), 10))
                       for _ in range(270)]
            assert status() == 200
            assert sockets[0].recv(1) == b""

        server.tokens.write_text(f"\ufeffoncall\tread {'a' * 32}\r\nbroken {'b' * 32}\n")
        assert server.request("GET", API + "/session", "a" * 32).json()["user"] == "oncall"
        assert status() == status("b" * 32) == 401
        eventually("the warning", lambda: "line 2 of" in server.command.stderr)
        assert "b" * 32 not in server.command.stderr
        server.tokens.chmod(0o644)
        assert status("a" * 32) == 401


def test_tls_is_needed_off_loopback_and_never_given_up(box):
    authority = Authority(box.folder, "authority")
    both = authority.issue("server", "127.0.0.1")
    for flags, complaint in [(["--listen", "0.0.0.0:7447"], "plain text"),
                             (["--listen", "[::]:7447"], "plain text"),
                             (["--key", both], "needs --certificate"),
                             (["--certificate", "absent"], "No such file"),
                             (["--certificate", both, "--key", authority.key], "authority.key")]:
        assert complaint in box.squall("serve", "--experiments", ".", *flags).exits(2).stderr
    with Server(box, {}, "--certificate", both, authority=authority.cert) as server:
        plain = http.client.HTTPConnection("127.0.0.1", server.port, timeout=scaled(10))
        answered = False
        silence = contextlib.suppress(ConnectionError, http.client.BadStatusLine)
        with contextlib.closing(plain), silence:
            plain.request("GET", "/")
            answered = plain.getresponse()
        assert not answered
        assert server.get("/session")["role"] == "operator"
        assert server.request("GET", "/", headers={"Origin": server.url}).status == 200
        assert server.request("GET", "/", headers={
            "Origin": server.url.replace("https", "http")}).status == 403


def strike(server, scene, name, **variables):
    eventually("the last run to exit", lambda: not any(
        item["running"] for item in server.get("/experiments")["experiments"]))
    run = server.start(name, **variables)
    scene.await_fault(server.command)
    return run


def test_orders_end_real_faults(box):
    scene = Scene(box, "lo6")
    day = {"vars": {"delay": "1ms"},
           "steps": [{"parallel": [SLOW, {"approve": "Seen?"}]}, {"approve": "Done?"}]}
    rollback = [{"wait": span(0.3)}, {"run": ["touch", "rolled"]}]
    with Server(box, {"day": day, "slow": slow(), "owing": slow(rollback=rollback)}) as server:
        run = strike(server, scene, "day", delay=span(DELAY))
        assert_gain(scene.client.connect(scene.address), DELAY)
        server.post(f"/runs/{run}/notes", {"text": "during"})
        server.post(f"/runs/{run}/approve", {"question": "Seen?"})
        server.await_question(run, "Done?")
        assert scene.flows()
        server.post(f"/runs/{run}/approve")
        assert server.await_end(run)["verdict"] == "passed"
        server.post(f"/runs/{run}/notes", {"text": "after"})
        dossier = server.get(f"/runs/{run}")
        assert (dossier["user"], dossier["origin"]) == ("operator", "api")
        assert [(entry["user"], entry["text"]) for entry in dossier["timeline"]
                if entry["kind"] == "note"] == [("operator", "during"), ("operator", "after")]

        run = strike(server, scene, "slow")
        assert "verdict" not in server.post(f"/runs/{run}/stop")
        assert scene.flows()
        assert server.await_end(run)["verdict"] == "aborted"

        run = strike(server, scene, "slow")
        other = box.detach("net.delay", delay=span(DELAY), cgroup="other")
        assert sorted(server.post("/halt")["stopped"]) == sorted([run, other])
        assert scene.flows() and server.get("/status")["halted"]
        assert_gain(scene.bystander.connect(scene.address), 0)
        assert server.await_end(server.start("day"))["verdict"] == "refused"
        server.post("/resume")

        strike(server, scene, "owing")
    assert scene.flows() and (box.folder / "rolled").exists()

    (box.folder / "rolled").unlink()
    server = Server(box)
    run = strike(server, scene, "owing")
    server.command.process.kill()
    eventually("the rollback", (box.folder / "rolled").exists)
    assert scene.flows()
    with Server(box) as server:
        assert server.await_end(run)["verdict"] == "aborted"


def test_a_silent_host_holds_up_no_order_for_this_one(box):
    scene = Scene(box, "lo6")
    hosts = Hosts(box, 1)
    host = hosts["h1"]
    with Server(box, {"slow": slow()}, "--inventory", hosts.inventory()) as server:
        run = strike(server, scene, "slow")
        assert "verdict" not in server.post("/halt")
        assert scene.flows() and server.await_end(run)["verdict"] == "aborted"
        eventually("its end", lambda: f"run {run} has ended" in server.command.stderr)
        assert server.await_end(server.start("slow"))["verdict"] == "refused"
        server.post("/resume")

        run = strike(server, scene, "slow")
        eventually("the agent on demand to leave", lambda: not host.squalls("agent"))
        agent = host.squall("agent")
        eventually("its agent", lambda: listens(host.state / "agent.sock"))
        agent.process.send_signal(signal.SIGSTOP)
        with contextlib.closing(server.connect()) as waiting:
            waiting.request("GET", API + "/status",
                            headers={"Authorization": f"Bearer {server.reader}"})
            began = time.monotonic()
            server.post(f"/runs/{run}/stop")
            taken = time.monotonic() - began
            agent.process.send_signal(signal.SIGCONT)
            assert scene.flows() and taken < 3
            assert waiting.getresponse().status == 200
