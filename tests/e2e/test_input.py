"""Bad input gets exit 2 and its position, and nothing is touched."""

import re

from tests.harness.testing import cases

HOST_ONLY = True

GOOD = """\
name: trial
probes:
  site:
    http: http://127.0.0.1:8080/
    rate: 100/s
steps:
  - fault: net.loss
    chance: 25%
    target: {cgroup: no-such-cgroup}
    peer: 127.0.0.1:9000
    for: 5s
    expect: site.p95 < 150ms
"""

# What is replaced, by what, and then the line, column and words of the message.
MISTAKES = {
    "bare-share": ("25%", "0.25", 8, 13, "25%"),
    "bare-duration": ("5s", "300", 11, 10, "300ms"),
    "bare-rate": ("100/s", "100", 5, 11, "100/s"),
    "bits-for-a-rate": ("100/s", "10mbps", 5, 11, "/s"),
    "share-over-all": ("25%", "125%", 8, 13, "100%"),
    "bare-threshold": ("150ms", "150", 12, None, "150ms"),
    "unknown-key": ("chance", "chanse", 8, 5, "chance"),
    "unknown-kind": ("net.loss", "net.los", 7, 12, "net.loss"),
    "unknown-probe": ("site.p95", "sight.p95", 12, None, "site"),
    "unknown-variable": ("127.0.0.1:9000", '"${duty}"', 10, None, "duty"),
    "repeated-key": ("    for: 5s\n", "    for: 5s\n    for: 6s\n", 12, 5, "for"),
    "no-for": ("    for: 5s\n", "", 7, None, "for"),
    "no-target": ("    target: {cgroup: no-such-cgroup}\n", "", 7, 5, "target"),
    "empty-target": ("{cgroup: no-such-cgroup}", "{}", 9, 13, "target"),
    "empty-list": ("127.0.0.1:9000", "[]", 10, 11, "empty"),
    "port": (":9000", ":90000", 10, None, "65535"),
    "unquoted-ipv6": ("127.0.0.1:9000", "[::1]:9000", 10, None, "quote"),
    "unquoted-variable": ("{cgroup: no-such-cgroup}", "{cgroup: ${name}}", 9, None, "quote"),
    "tab": ("    for", "\tfor", 11, None, "tab"),
}


@cases(mistake=MISTAKES)
def test_a_mistake_is_shown_in_place(desk, mistake):
    old, new, line, column, mention = mistake
    text = GOOD.replace(old, new)
    path = desk.write("trial.yaml", text)
    for command in ("check", "run"):
        message = desk.squall(command, path).exits(2).stderr
        assert re.search(rf"trial\.yaml:{line}:{column or '[0-9]+'}:", message)
        assert text.splitlines()[line - 1].strip() in message and "^" in message
        assert mention in message.replace(text.splitlines()[line - 1].strip(), "")
    assert not desk.state.exists()


@cases(text={
    "plain": GOOD,
    "windows": "\ufeff" + GOOD.replace("\n", "\r\n"),
    "marked": "---\n# a comment\n" + GOOD + "...\n",
    "spaced-units": GOOD.replace("5s", "5 sec").replace("150ms", "150000 µs").rstrip(),
    "json": '{"name": "trial", "steps": [{"wait": "1m30s"}]}',
})
def test_a_file_as_people_save_it(desk, text):
    desk.squall("check", desk.write("trial.yaml", text)).exits(0)


def alias_explosion():
    lines = ["name: trial", "steps:", "  - &a0 {wait: 1s}"]
    lines += [f"  - &a{n} {{parallel: [{', '.join([f'*a{n - 1}'] * 9)}]}}" for n in range(1, 20)]
    return "\n".join(lines)


@cases(case={
    "large": (GOOD + "#" * (1 << 20), "MiB"),
    "deep": ("name: trial\nsteps: " + "[" * 400_000, "64"),
    "aliases": (alias_explosion(), "alias"),
    "empty": ("", "trial.yaml"),
    "binary": (bytes(range(256)), "trial.yaml"),
    "two-documents": (GOOD + "---\n" + GOOD, "document"),
})
def test_a_hostile_file_is_refused_at_once(desk, case):
    check = desk.squall("check", desk.write("trial.yaml", case[0])).exits(2, within=3)
    assert case[1] in check.stderr and len(check.stderr) < 2000


@cases(path={"absent": "absent.yaml", "folder": ".", "endless": "/dev/zero"})
def test_what_is_no_file(desk, path):
    assert path in desk.squall("run", "--json", path).verdict("invalid", within=3)["reason"]


def test_a_terminal_escape_in_a_file_is_not_passed_on(desk):
    path = desk.write("trial.yaml", GOOD.replace("net.loss", r'"\e]0;title\a"'))
    assert "\x1b" not in desk.squall("check", path).exits(2).output


@cases(case={
    "no-command": ("", "run"),
    "command": ("injetc", "inject"),
    "no-file": ("run", "FILE"),
    "kind": ("inject net.dealy --cgroup absent --for 1s", "net.delay"),
    "flag": ("inject net.delay --dealy 1s --cgroup absent --for 1s", "--delay"),
    "unit": ("inject net.delay --delay 300 --cgroup absent --for 1s", "300ms"),
    "share": ("inject net.loss --chance 0.25 --cgroup absent --for 1s", "25%"),
    "no-for": ("inject net.partition --cgroup absent", "for"),
    "no-target": ("inject net.partition --for 1s", "target"),
    "no-run": ("stop", "RUN"),
})
def test_bad_usage(desk, case):
    command = desk.squall(*case[0].split()).exits(2)
    assert case[1] in command.stderr and command.stdout == ""
    assert not desk.state.exists()


def test_units_are_echoed_as_understood(box):
    box.worker("shop")
    path = box.experiment({"fault": "net.delay", "delay": "0.25 sec", "for": "90s",
                           "target": {"cgroup": "shop"}})
    plan = box.squall("run", "--dry-run", path).exits(0).stdout
    assert "250ms" in plan and "1m30s" in plan
