"""The prometheus and metrics probes, against Debian's Prometheus."""

import subprocess

from tests.e2e.scenes import probe
from tests.harness.certificates import Authority
from tests.harness.timing import eventually, pace, span
from tests.harness.traffic import Address

HOST_ONLY = True

SERVER = "https://127.0.0.1:9090"
PASSWORD = "hush"
PASSWORD_BCRYPT = "$2b$04$FJmbhFC.0UqbOZGDBrqFAeUDzyouasx5Hy7tqAW1DG.4BssYDVynm"


def start_prometheus(box):
    """It scrapes nothing, and wants TLS and a password. Returns a probe's keys for it."""
    authority = Authority(box.folder, "root")
    pem = authority.issue("server", "127.0.0.1")
    web = box.write("web.yml", {"tls_server_config": {"cert_file": pem, "key_file": pem},
                                "basic_auth_users": {"ann": PASSWORD_BCRYPT}})
    box.spawn(["prometheus", f"--config.file={box.write('prometheus.yml', {})}",
               f"--web.config.file={web}", "--web.listen-address=127.0.0.1:9090",
               f"--storage.tsdb.path={box.folder / 'tsdb'}"], "monitoring",
              stderr=subprocess.DEVNULL)
    ready = ["curl", "-sf", "--cacert", str(authority.cert), "-u", f"ann:{PASSWORD}",
             f"{SERVER}/-/ready"]
    eventually("Prometheus", lambda: box.output(ready), 30)
    return {"ca": authority.cert, "timeout": span(5), "rate": pace(5),
            "basic": {"user": "ann", "password": {"file": box.write("password", PASSWORD + "\n")}}}


def test_only_one_number_is_healthy(box):
    keys = start_prometheus(box)
    server, page = keys | {"prometheus": SERVER}, keys | {"metrics": f"{SERVER}/metrics"}
    ready = 'prometheus_http_requests_total{handler="/-/ready",code=~"2.."}'
    for name, source, query in [("scalar", server, "3 + 4"), ("series", server, "vector(7)")]:
        step = {"wait": span(0.2), "expect": [f"{name}.value == 7", "page.value == 1"]}
        box.run(step, probes={name: source | {"query": query},
                              "page": page | {"query": ready}}).verdict("passed")

    # Without the probe's own reads, which the page counts, the rate would be 0.
    reads = page | {"query": "sum(rate(promhttp_metric_handler_requests_total))"}
    box.run({"wait": span(0.4)}, probes={"reads": reads}, baseline=span(1), recovery=span(5),
            steady=f"reads.value > 0 over {span(1)}", abort="reads.value < 0").verdict("passed")

    two = 'vector(1) or label_replace(vector(2), "a", "b", "", "")'
    unhealthy = {"NaN": server | {"query": "vector(0) / 0"},
                 "the result is empty": server | {"query": "no_such_metric"},
                 "2 series": server | {"query": two},
                 "parse error": server | {"query": "sum("},
                 '"[secret]"': server | {"query": f"{PASSWORD}(1)"},
                 "matrix": server | {"query": "vector(1)[1m:10s]"},
                 "status 401": server | {"query": "1", "basic": {"user": "ann", "password": "no"}},
                 "connection refused": {"prometheus": "http://127.0.0.1:9", "query": "1",
                                        "rate": pace(5)},
                 "series match": page | {"query": "go_gc_duration_seconds"}}
    probes = {f"p{number}": source for number, source in enumerate(unhealthy.values())}
    step = {"wait": span(0.4), "expect": [f"{name}.value >= 0" for name in probes]}
    checks = box.run(step, probes=probes).verdict("inconclusive")["checks"]
    for check, why in zip(checks, unhealthy, strict=True):
        assert not check["ok"] and why in check["note"]


def test_a_source_outlives_a_fault_on_everything_and_its_loss_aborts(box):
    far = box.neighbour().far
    address = Address(far.ipv4, 9100)
    page = box.worker("backend", far.netns).serve_web(address, body=b"depth 3\n")
    source = probe(address, query="depth")
    source["metrics"] = source.pop("http")
    bystander = box.worker("shop")
    run = box.run({"fault": "net.loss", "chance": "100%", "target": "everything",
                   "peer": str(address), "for": span(30)},
                  probes={"queue": source}, abort="queue.value > 5", baseline=span(0.2))
    eventually("the fault", lambda: not run.running or bystander.dial(address, 0.2) != "connected")
    before = len(page.get("requests"))
    eventually("more reads", lambda: not run.running or len(page.get("requests")) > before + 10)
    assert run.running
    page.set("body", b"depth NaN\n")
    assert "NaN" in run.verdict("aborted")["reason"]
