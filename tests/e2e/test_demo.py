"""The demo, and the experiments that the project ships."""

import shlex
import subprocess
import sys

from tests.e2e.scenes import ping_times
from tests.harness.project import ROOT

HOST_ONLY = True


def test_every_shipped_experiment_is_valid(desk):
    paths = sorted((ROOT / "experiments").rglob("*.yaml"))
    assert paths
    assert desk.squall("check", *paths).exits(0).stderr == ""


def test_the_demo_and_the_command_that_it_suggests(box):
    box.before = box.facts()
    demo = subprocess.run([sys.executable, "-m", "experiments.demo"], cwd=ROOT, text=True,
                          stdout=subprocess.PIPE)
    print(demo.stdout)
    assert demo.returncode == 0 and box.changes() == []
    sudo, *suggestion = shlex.split(demo.stdout.splitlines()[-1])
    times = ping_times(subprocess.check_output(suggestion, cwd=ROOT, text=True))
    assert sudo == "sudo" and len(times) == 3 and 0.2 <= min(times) < 0.3
