"""The output that the manual shows is Squall's, and the values in its tables are accepted."""

import os
import re

from tests.e2e import scenes
from tests.harness.project import ROOT
from tests.harness.testing import cases
from tests.harness.timing import span
from tests.reference import manual
from tests.reference.manual import assert_worded_like, manual_pages

HOST_ONLY = True


def test_no_sample_goes_unchecked():
    """The tests of the catalogue, the tutorial and the breaking point take the first three."""
    shown = {page.name: count for page in manual_pages() if (count := len(manual.samples(page)))}
    assert shown == {"README.md": 1, "tutorial.md": 6, "patterns.md": 1, "fmea.md": 1,
                     "schedules.md": 1, "worksheets.md": 1, "inventory.md": 1, "development.md": 1}


def sample(name):
    [text] = manual.samples(ROOT / "docs" / name)
    return text


def table(name, heading):
    """The pieces of code in each cell of each row."""
    text = (ROOT / "docs" / name).read_text().partition(f"\n| {heading} |")[2].partition("\n\n")[0]
    rows = [[re.findall("`(.+?)`", cell) for cell in line.split("|")[1:]]
            for line in text.splitlines()[2:]]
    assert rows
    return rows


def test_the_ranking(box):
    shown = sample("fmea.md")
    rows = re.findall(r"(?m)^ +(\d) +\d+\D+(\d)(?: \(\d\))? +(\d) +(\d)(?: \(\d\))? +"
                      r"(never tested|\w+) +(\w+) +(.*)", shown)
    lines = ["Shop", "component,failure mode,S,O,D,experiment"]
    for _, *scores, evidence, component, mode in sorted(rows):
        probe = {"command": ["false" if evidence == "broke" else "true"], "rate": "20/s",
                 "timeout": "10s"}
        file = box.experiment({"wait": "100ms", "expect": "up.failures == 0"}, probes={"up": probe})
        if evidence != "never tested":
            box.squall("run", file).exits(evidence == "broke")
        if evidence == "stale":
            file.write_text(file.read_text() + "\n")
        lines.append(",".join([component, mode, *scores, file.name]))
    output = box.squall("fmea", box.write("fmea.csv", "\n".join(lines))).exits(0).stdout

    def without_proposals(text):
        return " ".join(re.sub(r"\(\d+\)", "", text).split())

    assert len(rows) == 4 and without_proposals(shown) in without_proposals(output)


def test_the_next_runs(desk):
    schedule = {"cron": "0 12 * * mon-fri", "zone": "Europe/Berlin"}
    desk.write("slow-cache.yaml", {"name": "slow-cache", "schedule": schedule,
                                   "steps": {"wait": "1s"}})
    output = desk.squall("schedule", "--experiments", desk.folder).exits(0).stdout

    def undated(text):
        return re.sub(r"\w{3} \d{4}-\d\d-\d\d (\S+) CES?T", r"\1", text)

    assert undated(sample("schedules.md")) in undated(output)


def test_a_bad_score(desk):
    desk.write("fmea.csv", "component,mode,cause,effect,O,S,D" + "\n" * 11 + "a,b,c,d,1,11,1")
    assert sample("worksheets.md") in desk.squall("fmea", "fmea.csv").exits(2).stderr


def test_the_options_of_ssh(desk):
    desk.write("ssh", '#!/bin/sh\nprintf "%s\\n" "$@" > options\n').chmod(0o755)
    os.environ["PATH"] = f"{desk.folder}:{os.environ['PATH']}"
    hosts = desk.write("hosts.yaml", {"hosts": {"web": {"ssh": "127.0.0.1"}}})
    desk.squall("fleet", "list", "--inventory", hosts).wait()
    given = (desk.folder / "options").read_text().partition("\n--\n")[0].split()
    assert [word.removeprefix("-o") for word in given] == sample("inventory.md").split()


def test_the_test(box):
    names = vars(scenes) | {"cases": cases, "span": span}
    exec(sample("development.md"), names)
    names["test_delay"](box, "lo6")


def test_values_in_tables(desk):
    windows = [f"{window} UTC" for row in table("policy.md", "Window") for window in row[0]]
    traffic = {row[0][0]: row[1] for row in table("network.md", "Key | Examples")}
    steps = [scenes.fault("net.loss", chance="1%", **{key: value.strip('"')})
             for key, values in traffic.items() if key != "except" for value in values]
    assert len(windows) > 8 and len(steps) > 12
    desk.squall("check", desk.experiment(*steps, limits={"blackout": windows})).exits(0)


def test_other_wording_is_noticed():
    assert_worded_like("  + held 12ms\n...\n", "run 5127ce0a55e0\n+ held 3.5s")
    try:
        assert_worded_like("it opened", "it closed")
    except AssertionError:
        return
    raise AssertionError("it passed")
