"""`squall fmea` runs a worksheet's experiments, and tells truly what they showed."""

import contextlib
import csv
import json
import os
import signal
import sqlite3

from tests.harness.browser import Browser
from tests.harness.timing import eventually, pause

HOST_ONLY = True
HEADINGS = "component,failure mode,severity,occurrence,detection,experiment,dependency\n"
MARKUP = "=<img src=x onerror=alert(1)>\x1b[2J"


def trial(box, name, *steps, **keys):
    """Its KPI is up until the file `NAME.down` exists."""
    probe = {"command": ["test", "!", "-e", str(box.folder / f"{name}.down")], "rate": "20/s"}
    watch = {"wait": "400ms", "expect": "up.success > 50%"}
    box.write(f"{name}.yaml", {"name": "same", "probes": {"up": probe},
                               "steps": [*steps, watch]} | keys)


def outage(box, name):
    return {"run": ["touch", str(box.folder / f"{name}.down")]}


def fmea(box, status, *words):
    return json.loads(box.squall("fmea", "--json", *words).exits(status).stdout)


def column(answer, key, part="rows"):
    return [row[key] for row in answer[part]]


def test_runs_go_by_risk_and_become_evidence(box):
    trial(box, "holds", vars={"unused": "1"})
    trial(box, "breaks", outage(box, "breaks"))
    trial(box, "grave")
    text = HEADINGS + ("web,slow,5,5,5,holds.yaml,db\nweb,down,4,4,4,breaks.yaml,cache\n"
                       f"{MARKUP},{MARKUP},9,1,1,grave.yaml,{MARKUP}\n"
                       "web,again,2,2,2,./holds.yaml,\nweb,idea,1,1,1,,\n")
    sheet = box.write("sheet.csv", text)
    gate = box.squall("fmea", sheet, "--max-rpn", 64).exits(1)
    assert "row 2" in gate.stderr and "row 3" not in gate.stderr and "\x1b" not in gate.output
    assert "variable 'typo'" in fmea(box, 2, sheet, "--run", "--set", "typo=1")["reason"]
    for flag, path in ("--csv", sheet), ("--report", box.folder / "holds.yaml"):
        assert "overwrite" in fmea(box, 2, sheet, "--run", flag, path)["reason"]

    flags = [sheet, "--set", "unused=2"]
    ran = fmea(box, 0, *flags, "--run", "--max-rpn", 64)
    assert [os.path.basename(path) for path in column(ran, "experiment", "runs")] == \
        ["grave.yaml", "holds.yaml", "breaks.yaml"]
    assert column(ran, "evidence") == ["held", "broke", "held", "held", "untested"]
    assert ran["rows"][1]["severity"] == 4 and ran["rows"][1]["proposed"]["severity"] >= 5
    past = json.loads(box.squall("history", "--json").exits(0).stdout)
    assert column(past, "id", "runs") == column(ran, "id", "runs")[::-1]
    assert set(column(past, "origin", "runs")) == {"fmea"}
    assert fmea(box, 1, *flags, "--max-rpn", 63)["unproven"] == [3]
    assert fmea(box, 1, *flags, "--max-rpn", 64, "--stale-after", "1ms")["unproven"] == [2]
    assert fmea(box, 1, sheet, "--max-rpn", 64)["rows"][0]["evidence"] == "untested"

    (box.folder / "out").mkdir()
    table, page = box.folder / "out/ranked.csv", box.folder / "out/a #1.html"
    fmea(box, 0, *flags, "--csv", table, "--report", page)
    again = fmea(box, 0, table, *flags[1:])
    for key in "component", "rpn", "evidence", "run":
        assert column(again, key) == column(ran, key)
    with table.open(newline="") as cells:
        assert not any(cell.startswith("=") for row in csv.reader(cells) for cell in row)
    assert sheet.read_text() == text

    with Browser(box) as browser:
        browser.open(page)
        assert "<img src=x" in browser.text("#rank-3")
        assert browser.evaluate("[...document.querySelectorAll('svg path')]"
                                ".map(line => line.classList[0])") == ["held", "broke", "held"]
        browser.open(browser.evaluate("document.querySelector('#rank-2 a').href"))
        browser.sees(ran["rows"][1]["run"])
        assert not browser.errors and not browser.dialogs
    os.environ["SQUALL_SETTINGS"] = str(box.write("settings.yaml", "url: https://squall.example"))
    fmea(box, 0, *flags, "--report", page)
    assert f"https://squall.example/#/runs/{ran['rows'][1]['run']}" in page.read_text()


def test_an_abort_or_a_bad_file_stops_the_rest(box):
    trial(box, "trips", outage(box, "trips"), {"wait": "20s"}, abort="up.success < 50%",
          baseline="300ms")
    sheet = box.write("sheet.csv", HEADINGS + "a,x,5,5,5,trips.yaml,\nb,x,2,2,2,later.yaml,\n")
    assert "later.yaml" in fmea(box, 2, sheet, "--run")["reason"]
    assert column(fmea(box, 0, sheet), "evidence") == ["untested", "missing"]
    trial(box, "later")
    ran = fmea(box, 3, sheet, "--run")
    assert column(ran, "verdict", "runs") == ["aborted", "skipped"]
    assert column(ran, "evidence") == ["broke", "untested"]


def test_a_cooldown_is_waited_out_and_ctrl_c_stops_the_rest(box):
    box.worker("app")
    pause = {"fault": "process.pause", "target": {"cgroup": "app"}, "for": "100ms"}
    trial(box, "first", pause)
    trial(box, "second", pause, outage(box, "second"), {"wait": "20s"})
    trial(box, "third")
    sheet = box.write("sheet.csv", HEADINGS + "a,x,5,5,5,first.yaml,\nb,x,4,4,4,second.yaml,\n"
                      "c,x,3,3,3,third.yaml,\n")
    policy = box.write("policy.yaml", "cooldown: 1s\n")
    command = box.squall("fmea", sheet, "--run", "--json", "--policy", policy)
    eventually("the second run", (box.folder / "second.down").exists, 20)
    command.process.send_signal(signal.SIGINT)
    ran = json.loads(command.exits(3).stdout)
    assert column(ran, "verdict", "runs") == ["passed", "aborted", "skipped"]
    assert column(ran, "evidence") == ["held", "untested", "untested"]


def test_a_break_counts_though_its_run_is_stopped_or_killed(box):
    down, hold = box.folder / "cut.down", box.folder / "hold"
    rollback = [{"run": ["sh", "-c", f"while [ -e {hold} ]; do sleep .05; done"]}]
    sheet = box.write("sheet.csv", HEADINGS + "a,x,5,5,5,cut.yaml,\n")

    def phase():
        return json.loads(box.squall("history", "--json").exits(0).stdout)["runs"][0]["phase"]

    fall = {"run": ["sh", "-c", f"[ ! -e {hold} ] || {{ touch {down}; sleep $0; }}", "${stay}"]}
    missed = {"vars": {"stay": 0}}
    tripped = {"vars": {"stay": 20}, "abort": "up.success < 50%", "baseline": "300ms"}
    for ending, keys in ((signal.SIGINT, missed), (signal.SIGKILL, missed),
                         (signal.SIGKILL, tripped)):
        trial(box, "cut", fall, rollback=rollback, **keys)
        assert column(fmea(box, 0, sheet, "--run"), "evidence") == ["held"]
        hold.touch()
        run = box.squall("run", box.folder / "cut.yaml")
        eventually("the rollback", lambda: phase() == "rollback", 20)
        run.process.send_signal(ending)
        hold.unlink()
        run.process.wait(20)
        down.unlink()
        assert column(fmea(box, 1, sheet, "--max-rpn", 100), "evidence") == ["broke"]


def test_ctrl_c_while_a_run_is_being_stored_does_not_lose_it(box):
    trial(box, "breaks", outage(box, "breaks"), rollback=[outage(box, "over")])
    trial(box, "later")
    sheet = box.write("sheet.csv", HEADINGS + "a,x,5,5,5,breaks.yaml,\nb,x,2,2,2,later.yaml,\n")
    box.run({"wait": "1ms"}).exits(0)
    with contextlib.closing(sqlite3.connect(box.state / "history.db")) as history:
        history.execute("BEGIN IMMEDIATE")
        command = box.squall("fmea", sheet, "--run", "--json")
        eventually("the rollback", (box.folder / "over.down").exists, 20)
        pause(0.4)
        command.process.send_signal(signal.SIGINT)
    ran = json.loads(command.exits(3).stdout)
    assert column(ran, "evidence") == ["broke", "untested"]
    assert column(ran, "verdict", "runs")[1] == "skipped"


def test_an_empty_sheet_is_refused_and_a_code_page_is_named(box):
    sheet = box.write("sheet.csv", HEADINGS)
    assert "no failure modes" in fmea(box, 2, sheet, "--max-rpn", 100)["reason"]
    sheet.write_bytes((HEADINGS + "café,5 € lost,1,1,1,,\r\n").encode("cp1252"))
    shown = box.squall("fmea", sheet, "--json").exits(0)
    assert column(json.loads(shown.stdout), "failure_mode") == ["5 € lost"]
    assert "Windows-1252" in shown.stderr


def test_a_pass_on_one_inventory_is_no_evidence_for_another(box):
    box.worker("app")
    trial(box, "wide", {"fault": "process.pause", "target": {"cgroup": "app"}, "for": "100ms",
                        "hosts": ["here"]})
    sheet = box.write("sheet.csv", HEADINGS + "a,x,5,5,5,wide.yaml,\n")
    staging, production = (box.write(name, {"hosts": {"here": {"local": True}}})
                           for name in ("staging.yaml", "production.yaml"))
    assert column(fmea(box, 0, sheet, "--run", "--inventory", staging), "evidence") == ["held"]
    (box.folder / "link.yaml").symlink_to(staging)
    fmea(box, 0, sheet, "--max-rpn", 1, "--inventory", box.folder / "link.yaml")
    assert fmea(box, 1, sheet, "--max-rpn", 1, "--inventory", production)["unproven"] == [2]
