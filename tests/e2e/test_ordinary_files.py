"""Every sort of file means the same, however an editor or a person has spelt it."""

import os
import re
import unicodedata

HOST_ONLY = True

# Each has a number, an accented word, and a map in braces that a merge key can replace.
FILES = {
    "experiment.yaml": """\
name: trial
seed: 42
steps:
  - {name: café, wait: 1s, repeat: 2}
  - use: used.yaml
""",
    "used.yaml": """\
name: used
steps:
  - {name: thé, wait: 2s, repeat: 3}
""",
    "policy.yaml": """\
max_processes: 3
protect:
  - {process: réglage}
""",
    "hosts.yaml": """\
hosts:
  web:
    command: ["false"]
    labels: {zone: zürich, rack: 7}
""",
    "settings.yaml": """\
keep_runs: 1
webhooks:
  - {url: "http://127.0.0.1:1/é", events: abort}
""",
    "sheet.yaml": """\
modes:
  - {component: dépôt, failure_mode: slow, severity: 7, occurrence: 5, detection: 6}
""",
}
SHEET = "component,failure mode,S,O,D\ndépôt,slow,7,5,6\n"

FORMS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "mark": lambda text: "\ufeff" + text,
    "accents apart": lambda text: unicodedata.normalize("NFD", text),
    "quoted numbers": lambda text: re.sub(r"(?<=[ ,])(\d+)(?=[,}\n])", r'"\1"', text),
    "anchors": lambda text: re.sub(r"\{.*\}", r"{<<: [&base \g<0>, *base]}", text),
    "dashes": lambda text: "---\n" + text,
}


def understanding(desk, form):
    for name, text in (FILES | {"sheet.csv": SHEET}).items():
        desk.write(name, form(text))

    def ask(*arguments):
        return desk.squall(*arguments, "--json").exits(0).result

    plan = ask("run", "--dry-run", "--policy", "policy.yaml", "experiment.yaml")
    rows = [ask("fmea", sheet)["rows"][0] for sheet in ("sheet.yaml", "sheet.csv")]
    return unicodedata.normalize("NFC", str([
        plan["seed"], [step["name"] for step in plan["steps"]], plan["limits"],
        ask("fleet", "list", "--inventory", "hosts.yaml")["hosts"][0]["labels"],
        [(row["component"], row["rpn"]) for row in rows]]))


def test_every_file_in_every_form(box):
    os.environ["SQUALL_SETTINGS"] = str(box.folder / "settings.yaml")
    box.standing_agent()
    clean = understanding(box, FORMS["clean"])
    for part in ("42", "café (2 of 2)", "thé (3 of 3)", "'max_processes': '3'", "réglage",
                 "'rack': '7', 'zone': 'zürich'", "[('dépôt', 210), ('dépôt', 210)]"):
        assert part in clean
    for name, form in FORMS.items():
        assert understanding(box, form) == clean, name
        for _ in range(2):
            box.run({"wait": "1ms"}).verdict("passed")
        assert len(box.squall("history", "--json").exits(0).result["runs"]) == 1, name


def test_a_label_is_the_same_however_its_accents_are_spelt(desk):
    zones, keys = ([unicodedata.normalize(form, word) for form in ("NFC", "NFD")]
                   for word in ("zürich", "région"))
    hosts = desk.write("hosts.yaml", {"hosts": {
        f"web-{number}": {"command": ["false"], "labels": {keys[number]: zone}}
        for number, zone in enumerate(zones)}})
    for key, zone in zip(keys, zones):
        for choice in ({"labels": {key: zone}, "count": 2}, {"per": key, "count": 2},
                       {"group": key}):
            file = desk.experiment({"run": ["true"], "hosts": choice})
            desk.squall("check", "--inventory", hosts, file).exits(0)
    twice = desk.write("twice.yaml", {"hosts": {
        "web": {"command": ["false"], "labels": dict.fromkeys(keys, "a")}}})
    assert "given twice" in desk.squall("check", "--inventory", twice, file).exits(2).stderr
