"""The manual's examples load, and its links lead somewhere. No example is carried out here."""

import ast
import json
import re
import subprocess

import jsonschema
import yaml

from tests.harness.project import ROOT
from tests.reference import manual
from tests.reference.manual import Block, manual_pages
from tests.reference.schema import SCHEMA
from tests.reference.tables import describe

HOST_ONLY = True

FAULT = {"fault": "net.partition", "target": {"unit": "shop"}, "for": "10s"}
IDLE = {"name": "idle", "steps": [{"wait": "1s"}]}


def values_under(node, *keys):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if key in keys:
            yield node, value
        if isinstance(value, (dict, list)):
            yield from values_under(value, *keys)


def completed(fragment):
    """An experiment around some steps, a target or some of its own keys."""
    if isinstance(fragment, list):
        fragment = {"steps": fragment}
    elif "target" in fragment:
        fragment = {"steps": [FAULT | fragment]}
    named = re.findall(r"([\w-]+)\.\w+ [<>=]", json.dumps(fragment))
    probes = {name: {"http": "http://127.0.0.1/", "rate": "100/s"} for name in named}
    return {"name": "example", "probes": probes, "steps": [FAULT]} | fragment


class Examiner:
    """Each method is named after a language, and raises if the example is wrong."""

    def __init__(self, box):
        self.box = box
        self.variables = {}  # A session may go on in a later block.
        self.keys = {name: {key["name"] for key in keys}
                     for name, keys in describe()["tables"].items()}
        self.schema = jsonschema.Draft7Validator(json.loads((ROOT / SCHEMA).read_text()))
        self.dev = (ROOT / "dev").read_text()

    def complaints(self, blocks):
        for block in blocks:
            try:
                examine = getattr(self, f"examine_{block.language}", None)
                assert examine, f"there is no check for the language '{block.language}'"
                examine(block.text)
            except (AssertionError, ValueError, SyntaxError, yaml.YAMLError,
                    jsonschema.ValidationError) as error:
                yield f"{block.place}: {str(error)[:400]}"

    def squall(self, *words, **options):
        command = self.box.squall(*words, **options)
        assert command.wait() == 0, command.output

    def examine_text(self, text):
        assert not re.search(r"(?m)^(\$ )?(sudo|\./dev|squall [a-z]+) ", text), "mark it as sh"

    def examine_python(self, text):
        ast.parse(text)

    def examine_json(self, text):
        json.loads(text)

    def examine_csv(self, text):
        self.squall("fmea", self.box.write("worksheet.csv", text))

    def examine_console(self, text):
        assert manual.typed(text), "no line has a prompt"
        self.examine_sh(manual.typed(text))

    def examine_sh(self, text):
        syntax = subprocess.run(["bash", "-n"], input=text, text=True, capture_output=True)
        assert syntax.returncode == 0, syntax.stderr
        self.variables |= manual.assignments(text)
        for words in manual.simple_commands(text, self.variables):
            if (arguments := manual.arguments_of("squall", words)) is not None:
                self.squall("parse", "--", *arguments)
            if arguments := manual.arguments_of("dev", words):
                assert f"\n{arguments[0]})\n" in self.dev, f"./dev has no {arguments[0]}"

    def examine_yaml(self, text):
        document = yaml.safe_load(text)
        assert isinstance(document, (dict, list)), "it is neither a map nor a list"
        tops = re.findall(r"(?m)^([\w-]+):", text)
        if len(tops) > 1 and len(set(tops)) == 1:  # Alternatives.
            for line in text.splitlines():
                self.examine_yaml(line)
        elif isinstance(document, dict) and {"name", "steps"} <= set(document):
            self.load_experiment(text, document)
        elif not self.load_other_file(text, document):
            whole = completed(document)
            assert len(tops) == len(set(tops)), "a key is repeated"
            self.load_experiment(whole, whole)

    def load_experiment(self, content, document):
        for step, name in values_under(document, "use"):
            self.box.write(name, IDLE | {"vars": step.get("vars", {})})
        self.squall("check", self.box.write("example.yaml", content))
        self.schema.validate(document)

    def load_other_file(self, text, document):
        keys = set(document) if isinstance(document, dict) else {"steps"}
        path, idle = self.box.write("other.yaml", text), self.box.write("idle.yaml", IDLE)
        if keys <= self.keys["policy"]:
            self.squall("run", "--dry-run", idle, "--policy", path)
        elif keys <= self.keys["settings"]:
            self.squall("run", "--dry-run", idle, through=["env", f"SQUALL_SETTINGS={path}"])
        elif keys <= self.keys["worksheet"]:
            self.squall("fmea", path)
        elif keys == {"hosts"} and set(document["hosts"]).isdisjoint(self.keys["selector"]):
            spread = self.box.write("spread.yaml", completed({"hosts": "all"}))
            self.squall("check", "--inventory", path, spread)
        elif "scrape_configs" in keys:
            assert subprocess.call(["promtool", "check", "config", "--syntax-only", path]) == 0
        elif "jobs" in keys or any(values_under(document, "script")):  # For a CI service.
            for _, script in values_under(document, "run", "script"):
                self.examine_sh(script if isinstance(script, str) else "\n".join(script))
        else:
            return False
        return True


def test_every_example_is_right(box):
    blocks = [block for page in manual_pages() for block in manual.blocks(page)]
    assert len(blocks) > 50
    assert not (found := "\n".join(Examiner(box).complaints(blocks))), found


def test_a_wrong_example_is_noticed(box):
    wrong = [Block(f"{language} {text}", language, text) for language, text in [
        ("", "words"), ("toml", "a = 1"), ("json", "{a: 1}"), ("python", "def"),
        ("text", "squall run a.yaml"), ("csv", "a,b\n1,2\n"), ("console", "squall status"),
        ("sh", "if true"), ("sh", "sudo ./dev biuld"), ("sh", "squall run"),
        ("sh", "true | sudo -E build/squall status --jsno > out"), ("sh", "squall fleet int"),
        ("sh", "id=$(squall inject net.delay --delay 3 --unit a --for 1s)"),
        ("sh", "squall inject net.delay --delay 3s \\\n --unit a"),
        ("console", 'shop# more="--sed 1"\nshop# squall run a.yaml $more'),
        ("yaml", "colour: red"), ("yaml", "name: a\nsteps: {wait: 1}"), ("yaml", "- wiat: 1s"),
        ("yaml", "target: {unti: a}\ntarget: everything"), ("yaml", "max_duration: long"),
        ("yaml", "keep_runs: many"), ("yaml", "hosts: {a: {shh: b}}"), ("yaml", "modes: [a]"),
        ("yaml", "jobs: {a: {steps: [{run: squall rn a.yaml}]}}")]]
    examiner = Examiner(box)
    missed = [block.place for block in wrong if not list(examiner.complaints([block]))]
    assert not missed, missed


def test_parse_carries_nothing_out(box):
    box.squall("parse", "--", "fleet", "init", "--fleet", "made", "--server", "127.0.0.1").exits(0)
    box.squall("parse", "--", "inject", "net.loss", "--", "touch", "made").exits(0)
    assert not (box.folder / "made").exists()


def test_commands_and_flags_in_the_prose_exist(desk):
    description = describe()
    flags = {command["name"]: command["flags"] for command in description["commands"]}
    flags["inject"] += [flag for kind in description["faults"] for flag in kind["flags"]]
    dev = (ROOT / "dev").read_text()
    for page in manual_pages():
        prose = manual.prose(page)
        assert "```" not in prose, f"{page} has a block that is not closed"
        for name in re.findall(r"`(?:sudo )?\./dev ([a-z-]+)", prose):
            assert f"\n{name})\n" in dev, f"{page}: ./dev {name}"
        if page.name != "development.md":
            known = {"--help", *(flag["flag"] for listed in flags.values() for flag in listed)}
            assert not set(re.findall(r"`(--[a-z][\w-]*)", prose)) - known, page
        for name, rest in re.findall(r"`(?:sudo )?squall ([a-z]+)([^`]*)`", prose):
            listed = {"--help", *(flag["flag"] for flag in flags.get(name, []))}
            others = set(re.findall(r"--\w[\w-]*", rest)) - listed
            if others or name not in flags:  # They may be hidden.
                command = desk.squall("parse", "--", name, *others)
                command.wait()
                assert "unknown" not in command.output, f"{page}: squall {name}{rest}"


def test_links_resolve_and_reach_every_page():
    pages = manual_pages()
    broken = [f"{page}: {path}#{anchor}" for page in pages for path, anchor in manual.links(page)
              if not path.exists() or (anchor and anchor not in manual.anchors(path))]
    assert not broken, "\n".join(broken)
    reached = [ROOT / "README.md"]
    for page in reached:
        reached += {path for path, _ in manual.links(page) if path in pages} - set(reached)
    assert set(pages) == set(reached), set(pages) - set(reached)


def test_a_command_that_acts_here_refuses_a_server(desk):
    for name in ("doctor", "recover"):
        command = desk.squall("parse", "--", name, "--server", "http://127.0.0.1:1")
        assert "unknown flag '--server'" in command.exits(2).stderr
