"""The http probe's credentials, ids and values, as a server sees them."""

import base64
import os
import signal

from tests.e2e.scenes import probe
from tests.harness.certificates import Authority
from tests.harness.services import start_nginx
from tests.harness.timing import eventually, pause, span
from tests.harness.traffic import Address

HOST_ONLY = True

SITE = Address("127.0.0.1", 8080)
BRIEFLY = {"wait": span(0.2), "expect": "site.failures == 0"}


def test_secrets_and_ids_reach_the_server_and_nothing_else(box):
    site = box.worker().serve_web(SITE)
    os.environ["TOKEN"] = "hush-1{{id}}\n"
    secret = {"file": box.write("secret", "\ufeffhush-2\r\n")}
    probes = {"site": probe(SITE, http=f"http://{SITE}/{{{{id}}}}", bearer={"env": "TOKEN"},
                            headers={"X-Key": secret, "X-Id": "{{id}}"}),
              "other": probe(SITE, basic={"user": "ann", "password": secret})}
    file = box.experiment(BRIEFLY, probes=probes)
    runs = [box.squall("run", *flags, file).exits(0) for flags in ([], ["--json"])]

    seen = site.get("requests")
    pair = base64.b64encode(b"ann:hush-2").decode()
    assert {request.headers["Authorization"] for request in seen} == {"Bearer hush-1{{id}}",
                                                                      f"Basic {pair}"}
    own = [request for request in seen if request.path != "/"]
    assert len({request.path for request in own}) == len(own) >= 10
    assert all((request.headers["X-Key"], request.headers["X-Id"]) == ("hush-2", request.path[1:])
               for request in own)
    kept = [path.read_text(errors="replace") for path in box.state.rglob("*") if path.is_file()]
    assert not any("hush" in text or pair in text for text in kept + [run.output for run in runs])


def test_a_bad_secret_passes_check_and_refuses_the_run(box):
    site = box.worker().serve_web(SITE)
    os.mkfifo(box.folder / "pipe")
    for secret, why in [({"env": "NO_SUCH_TOKEN"}, "NO_SUCH_TOKEN is not set"),
                        ({"file": "absent"}, "No such file"), ({"file": "pipe"}, "is empty"),
                        ({"file": "/dev/zero"}, "over 1 MiB"),
                        ({"file": box.write("two", "hush\r\nX-Evil: 1\n")}, "several lines")]:
        file = box.experiment(BRIEFLY, probes={"site": probe(SITE, bearer=secret)})
        box.squall("check", file).exits(0)
        run = box.squall("run", "--json", file)
        assert why in run.verdict("refused")["reason"] and "hush" not in run.output
    assert not site.get("requests")


def test_tls_options(box):
    far = box.neighbour().far
    authority, stranger = Authority(box.folder, "root"), Authority(box.folder, "stranger")
    server, client = authority.issue("server", far.ipv4), authority.issue("client")
    start_nginx(box, "backend", far, f"""server {{
        listen 443 ssl; ssl_certificate {server}; ssl_certificate_key {server};
        ssl_client_certificate {authority.cert}; ssl_verify_client on;
        location / {{ return 200; }} }}""", 443)
    trusting = {"ca": authority.cert}
    ways = {"joined": (trusting | {"cert": client}, None),
            "apart": (trusting | {"cert": "client.crt", "key": "client.key"}, None),
            "careless": ({"insecure": True, "cert": client}, None),
            "anonymous": (trusting, "status 400"),
            "system": ({"cert": client}, "certificate not trusted"),
            "misled": ({"ca": stranger.cert, "cert": client}, "certificate not trusted"),
            "mixed": (trusting | {"cert": client, "key": stranger.key}, "cert and key")}
    probes = {name: {"http": f"https://{far.ipv4}/", "timeout": span(5)} | keys
              for name, (keys, _) in ways.items()}
    step = {"wait": span(0.3), "expect": [f"{name}.failures == 0" for name in ways]}
    checks = box.run(step, probes=probes).verdict("failed")["checks"]
    for check, (_, why) in zip(checks, ways.values(), strict=True):
        assert check["ok"] if why is None else not check["ok"] and why in check["note"]
    keyless = {"site": probes["joined"] | {"cert": "client.crt"}}
    assert "no PRIVATE KEY" in box.run(BRIEFLY, probes=keyless).verdict("refused")["reason"]


def test_a_value_is_judged_against_its_baseline(box):
    site = box.worker().serve_web(SITE, body=b'{"queue": {"depth": 10}}')
    step = {"run": ["sh", "-c", "touch begun; until [ -e done ]; do sleep 0.02; done"],
            "expect": ["site.value < 2x baseline", "site.value < 3x baseline"]}
    run = box.run(step, probes={"site": probe(SITE, value="queue.depth")}, baseline=span(0.3))
    eventually("the step", (box.folder / "begun").exists)
    site.set("body", b'{"queue": {"depth": 25}}')
    pause(0.3)
    box.write("done", "")
    twice, thrice = run.verdict("failed")["checks"]
    assert (twice["ok"], twice["value"], twice["note"]) == (False, 25, "the limit is 20")
    assert thrice["ok"]


def test_a_probe_that_falls_behind_says_so(box):
    site = box.worker().serve_web(SITE)
    run = box.run({"wait": span(1.5), "expect": "site.failures == 0"},
                  probes={"site": probe(SITE, timeout=span(0.6))})
    eventually("requests", lambda: len(site.get("requests")) > 10)
    run.process.send_signal(signal.SIGSTOP)
    pause(0.7)
    run.process.send_signal(signal.SIGCONT)
    assert "could not keep the probe's schedule" in run.verdict("inconclusive")["reason"]
