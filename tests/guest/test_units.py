"""The packaged units, under the guest's systemd."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from tests.e2e.scenes import SLOW
from tests.guest.services import (assert_struck_alone, main_pid, shell, start_echo_unit,
                                  start_unit)
from tests.harness import linux
from tests.harness.commands import Command
from tests.harness.kernels import guest_sample
from tests.harness.project import ROOT
from tests.harness.sandbox import listens
from tests.harness.timing import eventually

PROGRAM = Path("/usr/bin/squall")
READER = """
import time
while True:
    open("/etc/passwd").close()
    time.sleep(0.1)
"""


def install(machine):
    """A fleet of one, as the manual sets it up."""
    fleet, units = machine.folder / "fleet", sorted((ROOT / "cmake/packaging").glob("*.service"))
    machine.squall("fleet", "init", "--server", "127.0.0.1", "--fleet", fleet).exits(0)
    machine.squall("fleet", "add", "guest", "--fleet", fleet).exits(0)
    shutil.copytree(fleet / "servers/1", "/var/lib/squall-nats")
    shell("install", "-D", "-m600", fleet / "hosts/guest.yaml", "/etc/squall/host.yaml")
    shell("install", machine.program, PROGRAM)
    shell("install", "-Dt", "/run/systemd/system", *units)
    machine.cleanups.callback(shell, "rm", "-r", "/etc/squall", PROGRAM, "/var/lib/squall-nats",
                              "/var/lib/squall")
    shell("systemctl", "daemon-reload")
    shell("systemctl", "start", "squall-nats", "squall-agent")
    machine.cleanups.callback(shell, "systemctl", "stop", "squall-nats", "squall-agent")
    os.environ["SQUALL_STATE_DIR"] = "/var/lib/squall"
    eventually("the agent", Path("/var/lib/squall/agent.sock").exists)
    return fleet


def listing(machine, fleet):
    command = machine.squall("fleet", "list", "--json", "--fleet", fleet)
    command.wait()
    return command.stdout


def test_the_hardened_agent_injects_and_its_warden_outlives_it(machine):
    fleet = install(machine)
    agent = main_pid("squall-agent")
    eventually("the host to join", lambda: "net.delay" in listing(machine, fleet), within=30)
    shell("systemctl", "reload", "squall-nats")

    shop, other = start_echo_unit(machine, "shop", 7000), start_echo_unit(machine, "other", 7001)
    assert_struck_alone(machine, shop, other, unit="shop")
    start_unit(machine, "reader", sys.executable, "-Sc", READER)
    machine.inject("syscall.delay", unit="reader", calls="open", delay=SLOW["delay"],
                   means="ptrace", for_="1s").verdict("passed")
    machine.inject("memory.load", unit="shop", size="4MiB", for_="200ms").verdict("passed")

    disk = machine.folder / "disk"
    disk.mkdir()
    shell("mount", "-t", "tmpfs", "-o", "size=8m", "disk", disk)
    machine.cleanups.callback(subprocess.run, ["umount", disk])
    machine.detach("disk.fill", unit="shop", path=disk)
    assert shutil.disk_usage(disk).used > 4 << 20
    machine.detach("process.pause", unit="shop")
    victim = main_pid("shop")
    eventually("the pause", lambda: linux.is_stopped(victim))

    # Held back until systemd has dealt with the agent's death, the warden must still be there.
    warden = machine.the("warden")
    os.kill(warden, signal.SIGSTOP)
    os.kill(agent, signal.SIGKILL)
    shell("systemctl", "stop", "squall-agent", "squall-nats")
    assert linux.is_stopped(warden)
    os.kill(warden, signal.SIGCONT)
    eventually("the faults to be undone",
               lambda: not linux.is_stopped(victim) and shutil.disk_usage(disk).used == 0)


@guest_sample()
def test_an_upgrade_and_a_removal_let_a_run_settle_its_rollback(machine):
    install(machine)
    os.mkdir("/etc/squall/experiments")
    shell("systemctl", "start", "squall-serve")
    machine.cleanups.callback(shell, "systemctl", "stop", "squall-serve")
    start_unit(machine, "shop", "sleep", "infinity")
    victim, units = main_pid("shop"), ["squall-agent", "squall-serve"]
    pause = {"fault": "process.pause", "target": {"unit": "shop"}, "for": "10m"}
    experiment = machine.experiment(pause, rollback={"wait": "500ms"})

    def under_a_fault(script, *arguments):
        before = set(map(main_pid, units))
        run = Command([str(PROGRAM), "run", "--json", str(experiment)], machine.folder)
        machine.commands.append(run)
        eventually("the pause", lambda: linux.is_stopped(victim))
        if script == "postinst":
            shell("install", machine.program, PROGRAM)
        shell("env", f"DPKG_MAINTSCRIPT_NAME={script}", "sh",
              ROOT / "cmake/packaging/maintainer.sh", *arguments)
        result = run.verdict("aborted", within=1)
        assert not linux.is_stopped(victim) and not result["warnings"]
        assert not list(Path("/var/lib/squall").glob("owed/*"))
        return before, set(map(main_pid, units))

    before, after = under_a_fault("postinst", "configure", "0.0.1")
    assert len(before | after) == 4 and 0 not in before | after
    eventually("the new agent", lambda: listens(Path("/var/lib/squall/agent.sock")))
    assert under_a_fault("prerm", "remove") == (after, {0})
