"""Schedules, run by real controllers whose wall clocks the test sets."""

import json
import os
import time

from tests.e2e.scenes import faketime_library
from tests.harness.cluster import Cluster
from tests.harness.serving import Server
from tests.harness.timing import eventually

HOST_ONLY = True
HOUR = 3600


class Controller(Server):
    def __init__(self, box, name, now, experiments):
        self.clock = box.folder / f"{name}.clock"
        self.set_clock(now)
        super().__init__(box, experiments, through=[
            "env", f"LD_PRELOAD={faketime_library()}", f"FAKETIME_TIMESTAMP_FILE={self.clock}",
            "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1"])

    def set_clock(self, now):
        draft = self.clock.with_suffix(".new")
        draft.write_text(f"{now - time.time():+.0f}\n")
        os.replace(draft, self.clock)

    def await_state(self, key):
        eventually(f"the schedule's {key}", lambda: self.get("/schedules")["schedules"][0][key])

    def verdicts(self):
        return sorted(run["verdict"] for run in self.get("/runs")["runs"])

    def await_verdicts(self, *expected):
        eventually(f"the verdicts {expected}", lambda: self.verdicts() == sorted(expected))


def test_two_controllers_run_each_slot_once(box):
    Cluster(box)
    slot = (int(time.time()) // HOUR + 2) * HOUR
    drill = {"drill": {"schedule": "@hourly", "steps": [{"approve": "Go on?"}]}}

    def open_run(controller):
        [run] = controller.get("/runs?verdict=running")["runs"]
        assert run["origin"] == "schedule"
        controller.await_question(run["id"], "Go on?")
        return run["id"]

    first = Controller(box, "first", slot - 600, drill)
    first.await_state("leader")
    with Controller(box, "second", slot - 1200, {}) as second:
        with first:
            second.await_state("leader")
            assert [each.get("/schedules")["leader"] for each in (first, second)] == [True, False]
            first.set_clock(slot + 1)
            first.await_verdicts("running")
            first.post(f"/runs/{open_run(first)}/approve")
            first.await_verdicts("passed")

        # The slower clock comes to the same slot only now.
        second.set_clock(slot + 1)
        eventually("the handover", lambda: second.get("/schedules")["leader"])
        assert not second.get("/schedules")["schedules"][0]["running"]

        second.set_clock(slot + 4 * HOUR + 1)
        second.await_verdicts("passed", "missed", "running")
        assert "the next 2" in second.get("/runs?verdict=missed")["runs"][0]["reason"]
        run = open_run(second)
        second.post(f"/runs/{run}/stop")
        second.await_verdicts("passed", "missed", "aborted")

    listing = box.squall("schedule", "--experiments", first.shelf).exits(0).stdout
    assert f"suspended: run {run} ended as 'aborted'" in listing
    box.squall("schedule", "--resume", "drill").exits(0)
    assert "is not suspended" in box.squall("schedule", "--resume", "drill").exits(4).stderr


def test_the_listing_shows_zones_blackouts_and_broken_files(box):
    shelf = box.folder / "shelf"
    shelf.mkdir()
    box.write("shelf/broken.yaml", "name: broken\nschedule: 0 0 31 2 *\nsteps: [{wait: 1s}]\n")
    box.write("shelf/noon.yaml", {"name": "noon", "steps": [{"wait": "1s"}],
                                  "schedule": {"cron": "0 12 * * fri,sat", "zone": "Asia/Tokyo"}})
    policy = box.write("policy.yaml", {"blackout": ["Sat Asia/Tokyo"]})
    words = ["schedule", "--experiments", shelf, "--policy", policy]

    broken, noon = json.loads(box.squall(*words, "--json").exits(0).stdout)["schedules"]
    assert broken["name"] is None and "would never run" in broken["problem"]
    assert [due % (24 * HOUR) for due in noon["next"]] == [3 * HOUR] * 3
    assert [bool(why) for why in noon["blackouts"]] == [at[:3] == "Sat" for at in noon["local"]]
    text = box.squall(*words).exits(0).stdout
    assert "12:00 JST  skipped: the blackout" in text and "would never run" in text
