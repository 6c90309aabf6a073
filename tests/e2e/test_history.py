"""Every run is kept, and trouble with the history never reaches a run."""

import contextlib
import json
import os
import sqlite3
import time

from tests.harness.linux import is_stopped
from tests.harness.project import ROOT
from tests.harness.timing import eventually, scaled

HOST_ONLY = True
WAIT = {"wait": "10ms"}


def history(desk, *words):
    return json.loads(desk.squall("history", "--json", *words).exits(0).stdout)


def ids(desk, *words):
    return [run["id"] for run in history(desk, *words)["runs"]]


def database(desk):
    return contextlib.closing(sqlite3.connect(desk.state / "history.db", isolation_level=None))


def restore(desk, version):
    desk.state.mkdir(0o700)
    with database(desk) as stored:
        stored.executescript((ROOT / f"tests/fixtures/history-{version}.sql").read_text())


def warning_of(run):
    [warning] = run.verdict("passed")["warnings"]
    assert "history.db" in warning
    return warning


def test_version_1_is_read_whole_and_can_be_filtered(desk):
    assert ids(desk) == [] and not desk.state.exists()
    restore(desk, 1)
    passed, killed = "0a0a0a01", "0b0b0b02"
    run = history(desk, "0a")
    assert (run["verdict"], run["seed"], run["sets"]) == ("passed", 7, ["pause=300ms"])
    assert run["files"]["tour.yaml"] == desk.squall("history", "0a", "--file").exits(0).stdout
    assert [(t["metric"], t["operator"], t["value"], t["role"]) for t in run["thresholds"]] == \
        [("success", ">", 0.9, "steady"), ("max", "<", 0.9, "expect")]
    assert run["timeline"][-1] == \
        {"at": 60, "kind": "note", "text": "the graphs stayed flat", "user": "root"}
    assert run["series"]["ok"]["success"][-1] == 1 and "value" not in run["series"]["ok"]
    assert [check["ok"] for check in run["result"]["checks"]] == [True] * 3
    assert history(desk, "last")["result"]["steps"][0]["status"] == "running"
    for words, expected in {
            "--verdict=interrupted": [killed], "--verdict=running": [], "--host=web-1": [passed],
            "--fault=net.delay": [passed], "--fault=net": [], "--name=tour": [killed, passed],
            "--user=nobody": [], "--since=2026-01-01T01:30Z": [killed], "--since=1h": [],
            "--since=2026-01-01T01:30:00Z": [killed], "--until=2026-01-02": [killed, passed],
            "--until=2025-12-30": [], "--before=0b": [passed], "--limit=1": [killed]}.items():
        assert ids(desk, words) == expected, words
    [trend] = history(desk, "--trends")["trends"]
    assert (trend["runs"], trend["verdicts"]) == (2, {"passed": 1, "interrupted": 1})
    assert [run["id"] for run in trend["latest"]] == [passed, killed]
    assert "1 of 2" in desk.squall("history", "--trends").exits(0).stdout
    assert "'passed'" in desk.squall("history", "--verdict", "pased").exits(2).stderr
    assert "7d" in desk.squall("history", "--since", "2026-02-30").exits(2).stderr
    assert "more than one" in desk.squall("history", "0").exits(4).stderr

    with database(desk) as stored:
        stored.execute("UPDATE runs SET name = :t, user = :t, reason = :t", {"t": "a\x1b[2Jb"})
        stored.execute("UPDATE timeline SET text = :t", {"t": "a\x1b[2Jb"})
    for words in [], ["--trends"], [passed]:
        shown = desk.squall("history", *words).exits(0).stdout
        assert "\x1b" not in shown and "[2Jb" in shown


def test_version_1_ties_runs_to_their_files(desk):
    restore(desk, 1)
    tour = desk.write("tour.yaml", history(desk, "0a", "--file")["text"])
    with database(desk) as stored:
        stored.execute("UPDATE sources SET file = ?", [str(tour.resolve())])
        stored.execute("UPDATE runs SET started = ?", [time.time()])
    sheet = desk.write("sheet.csv", "component,failure mode,S,O,D,experiment\na,b,1,1,1,tour.yaml")
    shown = desk.squall("fmea", sheet, "--set=pause=300ms", "--json")
    [row] = json.loads(shown.exits(0).stdout)["rows"]
    assert (row["evidence"], row["run"]) == ("held", "0a0a0a01")


def test_runs_write_at_once_and_a_killed_one_stays(box):
    probes = {"ok": {"command": ["true"], "rate": "20/s"}}
    victim = box.run({"wait": "60s"}, name="victim", probes=probes, seed=5)
    crowd = [box.run(WAIT) for _ in range(8)]
    results = [run.verdict("passed") for run in crowd]
    assert not any(result["warnings"] for result in results)
    assert sorted(ids(box, "--verdict", "passed")) == sorted(result["id"] for result in results)
    assert history(box, results[0]["id"])["result"] == results[0]
    assert {path.stat().st_mode & 0o777 for path in box.state.glob("history*")} == {0o600}

    [live] = eventually("the live run", lambda: ids(box, "--verdict", "running"))
    eventually("its series", lambda: history(box, live)["series"]["ok"].get("p95"), every=0.1)
    os.environ["SQUALL_SETTINGS"] = str(box.write("settings.yaml", "keep_runs: 1\n"))
    newest = box.run(WAIT).verdict("passed")["id"]
    assert ids(box) == [newest, live]

    victim.process.kill()
    victim.wait()
    run = history(box, live)
    assert (run["verdict"], run["seed"], run["phase"]) == ("interrupted", 5, "steps")
    assert run["series"]["ok"]["p95"] and run["timeline"]


def test_a_later_or_damaged_file_is_left_alone(box):
    restore(box, 1)
    path = box.state / "history.db"
    with database(box) as stored:
        stored.execute("PRAGMA user_version = 99")
    for content, remedy in (path.read_bytes(), "upgrade Squall"), (b"junk" * 999, "move it aside"):
        path.write_bytes(content)
        assert remedy in warning_of(box.run(WAIT))
        assert remedy in box.squall("history").exits(6).stderr
        assert path.read_bytes() == content


def test_a_locked_file_keeps_no_fault_alive(box):
    restore(box, 1)
    worker = box.worker("shop")
    box.run(WAIT).verdict("passed")
    with database(box) as holder:
        holder.execute("BEGIN IMMEDIATE")
        run = box.inject("process.pause", cgroup="shop", for_="500ms")
        eventually("the pause", lambda: is_stopped(worker.pid))
        eventually("its end", lambda: not is_stopped(worker.pid))
        ended = time.monotonic()
        assert run.running and len(ids(box)) == 3
        assert "locked" in warning_of(run)
        assert 1 < time.monotonic() - ended < scaled(8)


def test_a_full_or_read_only_disk_loses_nothing(box):
    box.state.mkdir()
    box.output(["mount", "-t", "tmpfs", "-o", "size=1m,mode=700", "none", str(box.state)])
    first = box.run(WAIT).verdict("passed")["id"]
    agent = box.standing_agent()
    with contextlib.suppress(OSError):
        (box.state / "filler").write_bytes(bytes(2 << 20))
    assert "free some space" in warning_of(box.run(WAIT))
    assert ids(box) == [first]
    (box.state / "filler").unlink()
    second = box.run(WAIT).verdict("passed")["id"]

    view = box.folder / "view"
    view.mkdir()
    box.output(["mount", "--bind", "-o", "ro", str(box.state), str(view)])
    os.environ["SQUALL_STATE_DIR"] = str(view)
    assert ids(box) == [second, first]
    assert "SQUALL_STATE_DIR" in warning_of(box.run(WAIT))
    box.output(["umount", str(view)])
    agent.process.terminate()
    agent.exits(0)
