"""The level of a ramped fault at which a condition first breaks."""

import json
import re

from tests.e2e.fleet import Fleet
from tests.harness.project import ROOT
from tests.reference.manual import assert_worded_like, samples

HOST_ONLY = True


def proxied(box, rate):
    fleet = Fleet(box)
    fleet.haproxy("site", f"server main {fleet.main}", rate=rate)
    del fleet.probes["site_calls"]
    return fleet


def test_a_ramped_delay(box):
    fleet = proxied(box, "50/s")
    expect = ["site.p50 < 200ms", "site.p90 < 300ms", "site.p50 < 2s"]
    step = fleet.fault("http.delay", "3s", delay="0ms..450ms", expect=expect)
    checks = fleet.start(step, baseline="200ms").verdict("failed")["checks"]
    for check, limit in zip(checks, [200, 300]):
        point = check["breaking_point"]
        assert abs(float(point["levels"]["delay"].removesuffix("ms")) - limit) < 45, point
        assert abs(point["after"] - limit / 150) < 0.3, point
    assert_worded_like(samples(ROOT / "docs/patterns.md")[0], json.dumps(checks[0]))
    assert checks[2]["ok"] and not checks[2].get("breaking_point")


def test_a_ramped_chance_on_the_terminal(box):
    fleet = proxied(box, "300/s")
    step = fleet.fault("http.error", "3s", chance="0%..90%", expect="site.success >= 70%")
    shown = fleet.start(step, terminal=True, baseline="200ms").exits(1).output
    level = re.search(r"first broke at chance ([\d.]+)%", " ".join(shown.split()))
    assert level and 15 < float(level[1]) < 45, shown
