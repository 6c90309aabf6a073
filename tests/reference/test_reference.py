"""The generated reference is current, and the schema agrees with Squall."""

import json
import re

import jsonschema
import yaml

from tests.harness.project import ROOT
from tests.reference.__main__ import generated
from tests.reference.pages import FOLDER
from tests.reference.schema import SCHEMA

DELAY = "fault: net.delay, delay: 1s, for: 2s"
STEP = f"steps: {{{DELAY}, target: {{unit: a}}"
WEB = "probes: {web: {http: 'http://a/'}}"
WAIT = "steps: {wait: 1s}"

# Each is the rest of a file, with one place to spoil: RIGHT~WRONG stands for either.
CHOICE = r"('[^' ]*'|[\w.]+)~('\w*'|[\w.]+)"
CASES = [
    f"{WAIT}, description~descripton: 7",
    f"{WAIT}, baseline: 5s~5",
    f"{WAIT}, probes: , vars: , seed~sede: '7'",
    f"{WAIT}, schedule: {{cron: '@daily', zone~zones: UTC}}",
    f"{WAIT}, limits: {{protect: [a, {{unit~unti: b}}], commands: [[ls, -l]], min_free_disk: 0}}",
    f"{WAIT}, limits: {{max_duration~max_length: 1m, require_abort: 'No'}}",
    f"{WAIT}, rollback: {{run: 'true', timeout~within: 1s}}",
    f"{WAIT}, probes: {{a: {{tcp~tpc: 'a:1', inside: everything}}}}",
    f"{WAIT}, probes: {{a: {{tcp: 'a:1', send~body: b, hosts: all}}}}",
    f"{WAIT}, probes: {{a: {{process: nginx}}, b: {{process: {{user~usr: 33}}}}}}",
    f"{WAIT}, probes: {{a: {{http: 'http://a/', headers: {{B: 1, C: {{env~var: D}}}}}}}}",
    f"{WAIT}, probes: {{a: {{calls: {{target: {{pid: [1, 2]}}, peer~peers: ':1'}}}}}}",
    "steps: [{wait~wiat: 1s, after: 0s}]",
    "steps: {wait: 1s, name~run: a}",
    "steps: {parallel: {steps: [{approve: a, on_fail: Continue~go}], repeat: 2}}",
    "steps: {use: used.yaml, vars~var: {}}",
    f"{WEB}, steps: {{until: web.count > 1, timeout~for: 1s}}",
    f"{WEB}, steps: {{wait: 1s, until: web.count > 1, settle~timeout: 0s}}",
    f"{WEB}, {STEP}, expect: [web.count > 1, {{fallback~fallbak: {{probe: web, body: a}}}}]}}",
    f"{WEB}, {STEP}, expect: {{rate_limit: {{probe: web, at_most~most: 5/s}}}}}}",
    f"{STEP}, jitter~burst: 1ms..2ms, protocol: [TCP, udp], port: 80}}",
    f"{STEP}, pulse: {{active: 1s, idle~rest: 1s}}}}",
    f"{STEP}, hosts: {{labels: {{a: [b, 1]}}, count~number: 1}}}}",
    f"{STEP}, hosts: [a, b], peer: [':1', {{hosts: others, port~ports: 1}}]}}",
    f"steps: {{{DELAY}, target: everything~all}}",
    f"steps: {{{DELAY}, target: {{command~program: [sleep, 1]}}}}",
    "steps: {fault: net.reset~net.rest, target: {netns: a}, for: 1s}",
    "steps: {fault: process.kill~process.pause, target: {process: a}, count: 50%}",
    "steps: {fault: http.error, target: {unit: a}, for: 1s, header~headers: ['A: b', {C: d}]}",
    "vars: {kind: net.loss, all: everything, way: in, time: 1s}, steps: {fault: '${kind}', "
    "target: '${all}', for: '${time}', direction~way: '${way}'}",
    "vars: {way: in, all: true}, steps: {fault: net.loss, target: {everything: '${all}'}, "
    "for: 1s, direction: '${way}'~'way'}",
]


def validator():
    return jsonschema.Draft7Validator(json.loads((ROOT / SCHEMA).read_text()))


def test_the_reference_is_current():
    paths = [*(ROOT / FOLDER).iterdir(), ROOT / SCHEMA]
    present = {str(path.relative_to(ROOT)): path.read_text() for path in paths}
    stale = sorted({name for name, _ in present.items() ^ generated().items()})
    assert not stale, f"run ./dev reference: {stale}"


def test_the_schema_accepts_the_catalogue():
    schema = validator()
    schema.check_schema(schema.schema)
    paths = list((ROOT / "experiments").rglob("*.yaml"))
    assert len(paths) > 20
    for path in paths:
        schema.validate(yaml.safe_load(path.read_text()))


def test_the_schema_and_squall_accept_and_reject_alike(desk):
    schema = validator()
    desk.write("used.yaml", f"{{name: used, {WAIT}}}")
    texts = [f"{{name: a, {re.sub(CHOICE, side, case)}}}" for case in CASES
             for side in (r"\1", r"\2")]
    paths = [desk.write(f"{number}.yaml", text) for number, text in enumerate(texts)]
    files = json.loads(desk.squall("check", "--json", *paths).exits(2).stdout)["files"]
    for text, file, right in zip(texts, files, [True, False] * len(CASES), strict=True):
        assert file["valid"] == right, f"Squall: {text}: {file}"
        assert schema.is_valid(yaml.safe_load(text)) == right, f"the schema: {text}"
