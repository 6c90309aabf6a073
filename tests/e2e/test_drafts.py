"""`squall discover` on the demo shop, and the experiments that it drafts."""

import contextlib
import json
import signal
import threading
import time

from experiments.shop.duty import CHECKOUT, Settings
from experiments.shop.stories.checkout import start_shop
from experiments.shop.web import CallFailed, call
from tests.harness.timing import eventually, pace, scaled, span
from tests.harness.traffic import Address

HOST_ONLY = True
URL = "http://127.0.0.1:8080/checkout"


def peers(findings):
    return {found["peer"]: found["protocol"] for found in findings["dependencies"]}


def run_briefly(box, file, **changes):
    variables = {"rate": pace(50), "baseline": span(0.7), "trial": span(0.5), "step": span(1),
                 "abort_window": span(1.2), "abort_below": "1%", "success": "95%",
                 "steady_p95": "400ms", "fault_p95": "800ms"} | changes
    return box.squall("run", "--json", file, *(f"--set={k}={v}" for k, v in variables.items()))


def test_drafts_tell_the_weak_shop_from_the_protected(box):
    weak = box.folder / "weak"
    start_shop(box, Settings(current_timeout=lambda: None if weak.exists() else 0.3))
    duty = box.squall("discover", "--cgroup", "shop/duty", "--out", "duty", "--json",
                      "--probe", URL)
    eventually("the watch to begin", lambda: "Watching" in duty.stderr)
    watch = ["discover", "--cgroup", "shop/checkout", "--out", "checkout", "--probe", URL]
    checkout = json.loads(box.squall(*watch, "--for", span(1), "--json").exits(0).stdout)
    duty.process.send_signal(signal.SIGINT)
    assert peers(json.loads(duty.exits(0, within=10).stdout)) == {"127.0.0.1:6379": "redis",
                                                                  "127.0.0.1:9100": "http"}
    assert peers(checkout) == {"127.0.0.1:9000": "http"}
    assert [listener["port"] for listener in checkout["listens"]] == [8080]
    assert checkout["probe"]["requests"] > 5 and checkout["probe"]["failures"] == 0

    files = sorted(box.folder.glob("*/127.0.0.1-*.yaml"))
    assert len(files) == 12
    assert "warning" not in box.squall("check", *files).exits(0).output
    again = box.squall(*watch).exits(4, within=10)
    assert "already has fmea.csv" in again.stderr and "Watching" not in again.stderr

    run_briefly(box, "checkout/127.0.0.1-9000-down.yaml").verdict("passed")
    run_briefly(box, "duty/127.0.0.1-6379-reset.yaml").verdict("passed")
    weak.touch()
    result = run_briefly(box, "checkout/127.0.0.1-9000-slow.yaml", trial=span(1)).verdict("failed")
    assert "service.p95" in result["reason"]


def test_a_service_that_breaks_outright_fails_and_is_not_aborted(box):
    start_shop(box, Settings(copied=()))
    box.squall("discover", "--cgroup", "shop/checkout", "--out", "drafts", "--probe", URL,
               "--for", span(0.5)).exits(0)
    # In the drafts' proportions: the window is the baseline and the trial.
    result = run_briefly(box, "drafts/127.0.0.1-9000-erroring.yaml", abort_below="50%",
                         baseline=span(2), abort_window=span(2.5)).verdict("failed")
    assert "service.success" in result["reason"]
    assert [step["status"] for step in result["steps"]] == ["failed", "skipped"]


@contextlib.contextmanager
def customers():
    """Sixty orders a second, none of which waits for another."""
    done = threading.Event()

    def order():
        with contextlib.suppress(CallFailed):
            call(CHECKOUT, "/checkout", scaled(3))

    def arrive():
        due = time.monotonic()  # by the clock, so that a busy machine does not thin them out
        while not done.wait(max(due - time.monotonic(), 0)):
            due += scaled(1 / 60)
            threading.Thread(target=order, daemon=True).start()

    threading.Thread(target=arrive, daemon=True).start()
    try:
        yield
    finally:
        done.set()


class UnlessExists:
    """Holds every country, and none while there is such a file."""

    def __init__(self, path):
        self.path = path

    def __contains__(self, _):
        return not self.path.exists()


def test_without_a_probe_the_requests_of_real_clients_are_judged(box):
    weak = box.folder / "weak"
    start_shop(box, Settings(copied=UnlessExists(weak)))
    slow, erroring = (f"drafts/127.0.0.1-9000-{name}.yaml" for name in ("slow", "erroring"))
    with customers():
        box.squall("discover", "--cgroup", "shop/checkout", "--out", "drafts",
                   "--for", span(0.5)).exits(0)
        run_briefly(box, slow, baseline=span(1), trial=span(0.7)).verdict("passed")
        weak.touch()
        assert "service.success" in run_briefly(box, erroring).verdict("failed")["reason"]
    assert "too few samples" in run_briefly(box, erroring).verdict("inconclusive")["reason"]


def test_the_probe_goes_inside_a_namespace_of_its_own(box):
    wire = box.neighbour()
    service = box.worker("shop", wire.far.netns)
    service.serve_web(Address("127.0.0.1", 8080))
    service.connect(box.worker().serve_echo(wire.near.ipv4))
    watch = ["discover", "--cgroup", "shop", "--for", span(0.4), "--probe", URL, "--json", "--out"]
    refusal = box.squall(*watch, "outside", "--outside").verdict("refused")
    assert "connection refused" in refusal["reason"] and not (box.folder / "outside").exists()
    findings = json.loads(box.squall(*watch, "inside").exits(0).stdout)
    assert findings["probe"]["requests"] > findings["probe"]["failures"] == 0
    box.squall("run", "--dry-run", f"inside/{findings['files'][0]}").exits(0)
    assert "inside:" in (box.folder / "inside" / findings["files"][0]).read_text()


def test_bad_usage_is_refused_before_anything_is_watched(desk):
    assert "needs a target" in desk.squall("discover").exits(2).stderr
    assert "--probe" in desk.squall("discover", "--pid", 1, "--probe", "ftp://x").exits(2).stderr
    desk.squall("discover", "--everything", "--pid", 1, "--json").verdict("invalid")
    desk.squall("discover", "--pid", 1, "--out", desk.write("file", "")).exits(4)
