"""`./dev package --prove`: the package in a fresh Debian root, with only what it depends on."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from tests.e2e.scenes import DELAY, SHOP, SLOW, Scene, assert_gain
from tests.harness import isolation, linux
from tests.harness.commands import Command, flags
from tests.harness.sandbox import Sandbox, listens
from tests.harness.timing import eventually, span
from tests.package.root import ENVIRONMENT, fresh_root, install_inside, mount_system

PACKAGE = "/tmp/squall.deb"


class Trial:
    """Squall runs in the root. The traffic that it strikes is sent and timed outside."""

    def __init__(self, root: Path) -> None:
        self.box = Sandbox()
        self.scene = Scene(self.box)
        self.root, self.state = root, root / "var/lib/squall"
        mount_system(root)
        self.facts = self.box.facts()

    def start(self, *words: str, **variables: str) -> Command:
        self.box.commands.append(Command(["chroot", str(self.root), *words], self.box.folder,
                                         env=ENVIRONMENT | variables))
        return self.box.commands[-1]

    def dpkg(self, *words: str) -> None:
        assert not self.start("dpkg", *words).exits(0, within=120).stderr

    def status(self) -> Any:
        return json.loads(self.start("squall", "status", "--json").exits(0).stdout)

    def run(self, seconds: float) -> Command:
        """Returns once the fault is felt."""
        step = {"fault": "net.delay", **SLOW, "target": SHOP, "for": span(seconds)}
        experiment = {"name": "proof", "steps": step, "rollback": {"run": ["touch", "/tmp/undone"]}}
        (self.root / "tmp/undone").unlink(missing_ok=True)
        (self.root / "tmp/proof.yaml").write_text(json.dumps(experiment))
        run = self.start("squall", "run", "--json", "/tmp/proof.yaml")
        eventually("the delay", lambda: (self.scene.link.round_trip() or 0) >= DELAY)
        assert_gain(self.scene.link, DELAY)
        return run

    def standing_agent(self) -> Command:
        eventually("the last agent to exit", lambda: not self.box.squalls())
        agent = self.start("squall", "agent")
        eventually("the agent to listen", lambda: listens(self.state / "agent.sock"))
        return agent

    def assert_clean(self) -> None:
        assert_gain(self.scene.link, 0)
        assert not [words for words in self.box.processes().values() if "squall" in words[0]]
        assert self.box.facts() == self.facts


def the_package_alone_runs_an_experiment(trial: Trial) -> None:
    assert not list((trial.root / "etc/systemd").rglob("squall-*"))
    trial.run(4).verdict("passed")
    assert_gain(trial.scene.link, 0)


def an_upgrade_ends_the_old_agent(trial: Trial) -> None:
    agent = trial.standing_agent()
    trial.dpkg("--install", PACKAGE)
    agent.exits(0, within=1)


def removal_ends_the_faults_of_every_state_folder(trial: Trial) -> None:
    agent = trial.standing_agent()
    run = trial.run(600)
    other = trial.scene.bystander.connect(trial.scene.address, "udp")
    words = flags(cgroup="other", for_="10m", detach=True, **SLOW)
    trial.start("squall", "inject", "net.delay", *words, SQUALL_STATE_DIR="/tmp/other").exits(0)
    assert_gain(other, DELAY)
    trial.dpkg("--remove", "squall")
    assert_gain(other, 0)
    trial.assert_clean()
    run.verdict("aborted", within=1)
    agent.exits(0, within=1)
    assert (trial.root / "tmp/undone").exists() and (trial.state / "history.db").exists()


def a_later_install_is_halted_only_if_the_host_was(trial: Trial) -> None:
    trial.dpkg("--install", PACKAGE)
    status = trial.status()
    assert not status["halted"] and not status["owed"]
    trial.start("squall", "halt").exits(0)
    trial.dpkg("--remove", "squall")
    trial.dpkg("--install", PACKAGE)
    assert trial.status()["halted"]


def removal_undoes_what_a_crash_left(trial: Trial) -> None:
    trial.start("squall", "resume").exits(0)
    words = flags(cgroup="other", for_="10m", detach=True)
    trial.start("squall", "inject", "process.pause", *words).exits(0)
    pids = trial.box.squalls()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in pids:
            os.kill(pid, number)
    eventually("the crash", lambda: not trial.box.squalls())
    assert os.listdir(trial.state / "journal")
    trial.dpkg("--remove", "squall")
    assert not os.listdir(trial.state / "journal")
    assert not linux.is_stopped(trial.scene.bystander.pid)
    trial.assert_clean()


def a_purge_leaves_nothing(trial: Trial) -> None:
    trial.dpkg("--purge", "squall")
    assert not [path for top in ("etc", "usr", "var/lib")
                for path in (trial.root / top).rglob("*squall*")]


def prove(root: Path) -> None:
    trial = Trial(root)
    for claim in (the_package_alone_runs_an_experiment, an_upgrade_ends_the_old_agent,
                  removal_ends_the_faults_of_every_state_folder,
                  a_later_install_is_halted_only_if_the_host_was,
                  removal_undoes_what_a_crash_left, a_purge_leaves_nothing):
        try:
            claim(trial)
        except Exception:
            print(trial.box.transcript(), file=sys.stderr)
            raise
        print("Proved:", claim.__name__.replace("_", " "), flush=True)


def main(package: str) -> int:
    with fresh_root() as root:
        shutil.copy(package, f"{root}{PACKAGE}")
        install_inside(root, PACKAGE)
        return isolation.isolated(lambda: prove(root), timeout=600)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
