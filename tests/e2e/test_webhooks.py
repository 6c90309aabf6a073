"""Webhooks, as their receivers see them."""

import json
import os
import signal
import time

from tests.e2e.receiver import HANG, Receiver
from tests.e2e.scenes import DELAY, Scene, assert_gain
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True


def configure(desk, *webhooks, **keys):
    os.environ["SQUALL_SETTINGS"] = str(desk.write("settings.yaml", {"webhooks": webhooks} | keys))


def test_a_hanging_receiver_delays_neither_an_abort_nor_another(box):
    scene = Scene(box, "lo6")
    hanging, plain, slack, grafana = (Receiver(status) for status in (HANG, 204, 200, 200))
    os.environ.update(HOOK=slack.url + "/T0/hush", KEY="k-hush", http_proxy=hanging.url)
    configure(box, {"url": hanging.url + "/hush"},
              {"url": plain.url, "headers": {"X-Key": {"env": "KEY"}, "X-Team": "shop"}},
              {"url": {"env": "HOOK"}, "format": "slack", "events": ["abort"]},
              {"url": grafana.url, "format": "grafana", "bearer": {"env": "KEY"}},
              url="https://squall.example")
    run = box.run({"fault": "net.delay", "delay": span(DELAY), "target": {"cgroup": "shop"},
                   "for": "5m"})
    eventually("the start", lambda: hanging.bodies and plain.bodies)
    eventually("the fault", lambda: "net.delay" in box.squall("status").exits(0).stdout)
    connection = scene.client.connect(scene.address)
    assert_gain(connection, DELAY)

    interrupted = time.monotonic()
    run.process.send_signal(signal.SIGINT)
    eventually("the fault's end", lambda: connection.round_trip() < scaled(DELAY) / 2)
    assert time.monotonic() - interrupted < scaled(1.5)
    result = run.verdict("aborted", within=6)
    assert plain.deliveries[-1].at - interrupted < scaled(1.9)

    assert [body["event"] for body in plain.bodies] == ["start", "abort", "verdict"]
    assert {body["id"] for body in plain.bodies} == {result["id"]}
    assert plain.bodies[2]["result"]["steps"] == result["steps"]
    assert plain.deliveries[0].headers.items() >= {
        "X-Key": "k-hush", "X-Team": "shop", "Content-Type": "application/json"}.items()
    assert plain.bodies[0]["url"] == f"https://squall.example/#/runs/{result['id']}"
    [told] = slack.deliveries
    assert told.path == "/T0/hush" and f"<{plain.bodies[0]['url']}|Open>" in json.dumps(told.body)
    start, abort, region = grafana.bodies
    assert region["time"] <= start["time"] <= abort["time"] <= region["timeEnd"]
    assert abs(region["timeEnd"] / 1000 - time.time()) < 60 and "timeEnd" not in abort
    assert "verdict:aborted" in region["tags"]
    assert grafana.deliveries[0].headers["Authorization"] == "Bearer k-hush"

    [warning] = [text for text in result["warnings"] if "webhook" in text]
    assert warning.startswith("webhook 1 (json) was not told of the start")
    assert "hush" not in run.output
    assert not [path for path in box.state.rglob("*")
                if path.is_file() and b"hush" in path.read_bytes()]


def test_a_refused_run_sends_only_its_verdict_with_bounded_retries(box):
    flaky, broken, gone, elsewhere = Receiver(503, 200), Receiver(500), Receiver(404), Receiver(200)
    moved = Receiver(307, location=elsewhere.url)
    configure(box, *({"url": each.url + "/hush"} for each in (flaky, broken, gone, moved)),
              {"url": {"env": "UNSET_HOOK"}})
    run = box.run({"fault": "net.delay", "delay": "1ms", "target": {"cgroup": "none"}, "for": "1s"})
    warnings = [text for text in run.verdict("refused")["warnings"] if "webhook" in text]
    told = [(body["event"], body["verdict"]) for body in flaky.bodies]
    assert told == [("verdict", "refused")] * 2
    assert [len(each.bodies) for each in (broken, gone, moved, elsewhere)] == [3, 1, 1, 0]
    assert len(warnings) == 4 and "hush" not in run.output
    for warning, cause in zip(warnings, ["500", "404", "redirects", "UNSET_HOOK"]):
        assert cause in warning
    stored = json.loads(box.squall("history", "last", "--json").exits(0).stdout)
    assert set(warnings) <= set(stored["result"]["warnings"])


def test_a_mistake_in_a_webhook_does_not_show_its_url(desk):
    for webhook, cause in [("{url: 'https://127.0.0.1/hush', format: slak}", "slack"),
                           ("{url: 'file:///hush'}", "https://"),
                           ("url: https://127.0.0.1/hush: x", ""),
                           ("https://127.0.0.1/hush", "expected a webhook")]:
        settings = desk.write("settings.yaml", f"webhooks:\n- {webhook}\n")
        os.environ["SQUALL_SETTINGS"] = str(settings)
        reason = desk.run({"wait": "1ms"}).verdict("invalid")["reason"]
        assert "settings.yaml:2:" in reason and cause in reason and "hush" not in reason


def test_a_signal_after_the_run_does_not_cost_the_verdict(box):
    slow = Receiver(HANG)
    configure(box, {"url": slow.url})
    run = box.run({"fault": "net.delay", "delay": "1ms", "target": {"cgroup": "none"}, "for": "1s"})
    eventually("the verdict's notice", lambda: slow.bodies)
    run.process.terminate()
    run.verdict("refused")
    assert "refused" in box.squall("history", "last").exits(0).stdout
