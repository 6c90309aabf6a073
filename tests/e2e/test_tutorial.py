"""The commands of docs/tutorial.md, typed into the shell that it starts with."""

import re
import subprocess
import sys

from tests.harness.project import ROOT
from tests.harness.timing import scaled
from tests.reference.manual import assert_worded_like, samples

HOST_ONLY = True
PAGE = ROOT / "docs/tutorial.md"


def test_the_tutorial_finds_a_weakness_and_proves_its_fix(box):
    page = PAGE.read_text()
    assert "./dev shop --serve" in page
    commands = re.findall(r"^shop# (.*)$", page, re.MULTILINE)
    script = "".join(f'{command}\necho "@@ $?"\n' for command in commands)
    shell = subprocess.run([sys.executable, "-m", "experiments.shop", "--serve"], input=script,
                           stdout=subprocess.PIPE, text=True, timeout=scaled(90), check=True)
    parts = re.split(r"@@ (\d+)\n", shell.stdout)
    steps = list(zip(commands, parts[::2], map(int, parts[1::2])))
    assert len(steps) == len(commands)
    assert_worded_like("".join(samples(PAGE)), shell.stdout)

    def outcomes(prefix):
        return [(output, status) for command, output, status in steps if command.startswith(prefix)]

    assert [status for _, status in outcomes("squall run")] == [1, 0]
    assert sum(status for _, status in outcomes("")) == 1
    assert "127.0.0.1:9000" in outcomes("squall discover")[0][0]
    assert "service.p95" in outcomes("squall run")[0][0]
    before, after = (output for output, _ in outcomes("squall fmea"))
    assert not re.search("held .*is slow", before) and re.search("held .*is slow", after)
