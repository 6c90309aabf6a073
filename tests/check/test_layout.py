"""The source keeps to its architecture."""

import re

from tests.harness.project import ROOT, project_files

MAY_USE = {
    "kernel": [],
    "common": [],
    "probes": ["common/"],
    "injector": ["kernel/", "common/"],
    "agent": ["injector/", "probes/", "common/"],
    "controller": ["probes/", "common/", "injector/kinds.h"],
    "cli": ["kernel/", "common/", "probes/", "injector/", "agent/", "controller/"],
}
AT_THE_ROOT = {*MAY_USE, "experiments", "tests", "docs", "cmake", "CMakeLists.txt", "README.md",
               "CHANGELOG.md", "LICENSE", "dev"}


def forbidden_includes(part, text):
    allowed = (f"{part}/", *MAY_USE[part])
    for quote, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', text, re.MULTILINE):
        name = f"kernel/{name}" if name.endswith(".skel.h") else name
        ours = quote == '"' or name.split("/")[0] in MAY_USE
        if ours and (".." in name or not name.startswith(allowed)):
            yield name


def test_each_part_includes_only_what_it_may_use():
    sources = [path.relative_to(ROOT) for path in project_files() if path.suffix in (".c", ".h")]
    assert {path.parts[0] for path in sources} >= set(MAY_USE)
    breaches = [f"{path} includes {name}" for path in sources if path.parts[0] in MAY_USE
                for name in forbidden_includes(path.parts[0], (ROOT / path).read_text())]
    assert not breaches


def test_the_manual_gives_the_same_table():
    rows = re.findall(r"^\| `(\w+)/` \|[^|\n]*\|([^|\n]*)\|$",
                      (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    told = {part: set(MAY_USE) - {part} if uses.strip() == "all"
            else set(re.findall(r"`(.+?)`", uses)) for part, uses in rows}
    assert told == {part: {name.rstrip("/") for name in uses} for part, uses in MAY_USE.items()}


def test_a_forbidden_include_is_noticed():
    names = ["injector/journal.h", "controller/../agent/agent.h"]
    text = "".join(f'#include "{name}"\n' for name in [*names, "injector/kinds.h"])
    text += "#include <glib.h>\n#include <agent/agent.h>\n#include <net.skel.h>\n"
    assert list(forbidden_includes("controller", text)) == [*names, "agent/agent.h",
                                                            "kernel/net.skel.h"]


def test_the_root_holds_nothing_else():
    names = {path.relative_to(ROOT).parts[0] for path in project_files()}
    assert {name for name in names if not name.startswith(".")} <= AT_THE_ROOT
