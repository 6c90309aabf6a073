"""What `cmake --install` puts under a prefix."""

import json
import os
import re
import subprocess

from tests.harness.project import BUILD

# Stands in for zsh's completion system, which needs a terminal, and prints the flags offered.
ZSH = """
_arguments() { if [[ $1 == -C ]]; then state=command; return 1; fi; print -rl -- $@ }
words=(inject net.delay --) CURRENT=3
source $1
"""


def output(*words, **options):
    result = subprocess.run(words, capture_output=True, text=True, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def install(desk):
    """As `cmake --install` does, but with its manifest outside the build folder."""
    script = (BUILD / "cmake_install.cmake").read_text()
    script = re.sub(r'"[^"]*/(?=\$\{CMAKE_INSTALL_MANIFEST\}")', f'"{desk.folder}/', script)
    prefix = desk.folder / "a prefix"
    output("cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-P", desk.write("install.cmake", script))
    desk.program = prefix / "bin/squall"
    return prefix


def assert_files_work_in_place(desk, prefix):
    for name in ("agent", "serve"):
        unit = (prefix / f"lib/systemd/system/squall-{name}.service").read_text()
        assert f'\nExecStart="{desk.program}" {name} ' in unit
    catalogue = prefix / "share/squall/experiments"
    desk.squall("check", *catalogue.glob("*/*.yaml")).exits(0)
    assert json.loads((catalogue / "schema.json").read_text())["properties"]["steps"]
    compare = catalogue / "payments/compare_stores.py"
    assert os.access(compare, os.X_OK)
    assert f'compare: "{compare}"\n' in (catalogue / "payments/broker-reset.yaml").read_text()
    notices = (prefix / "share/doc/squall/copyright").read_text()
    assert notices.count("Permission is hereby granted") == 3


def assert_policy_changes_nothing(desk, policy):
    def limits(path):
        report = json.loads(desk.squall("doctor", "--json", "--policy", path).exits(0).stdout)
        return json.dumps(report["limits"]).replace(str(path), "")

    assert all(line.startswith("#") for line in policy.read_text().splitlines())
    examples = "".join(re.findall(r"(?m)^#   (\w.*\n)", policy.read_text()))
    assert limits(policy) == limits(os.devnull) != limits(desk.write("examples.yaml", examples))


def assert_pages_render(desk, manual):
    for page, topic in (("squall", []), ("squall-inject", ["inject", "http.error"])):
        text = output("man", "--warnings", "--nh", "-M", manual, page,
                      env={"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"})
        usage = desk.squall(*topic, "--help").exits(0).stdout
        names = re.findall(r"(?m)^  ([-a-z.]+)", usage)
        assert names and not [name for name in names if name not in text]


def assert_completions(share):
    def bash(line):
        script = ('. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))\n'
                  '_squall squall "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"')
        return output("bash", "-c", script, share / "bash-completion/completions/squall",
                      "squall", *line.split(" ")).strip()

    expected = {"h": "halt history", "ward": "", "run --dry": "--dry-run", "run ": "",
                "fleet i": "init", "inject dns.": "dns.error dns.delay",
                "inject net.delay --ji": "--jitter", "inject net.loss --ji": "",
                "inject net.loss --direction ": "out in both", "inject --cgroup ": "",
                "inject net.loss --direction = b": "both", "inject net.loss -- ls --ch": ""}
    assert {line: bash(line) for line in expected} == expected
    specs = output("zsh", "-fc", ZSH, "zsh", share / "zsh/site-functions/_squall")
    assert "\n--detach[" in specs and ":(uniform normal pareto)\n" in specs


def test_the_installed_tree(desk):
    prefix = install(desk)
    assert_files_work_in_place(desk, prefix)
    assert_policy_changes_nothing(desk, prefix / "share/squall/policy.yaml")
    assert_pages_render(desk, prefix / "share/man")
    assert_completions(prefix / "share")
