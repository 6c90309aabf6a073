"""Units and containers that echo, and what a fault on one should look like from outside."""

import re
import shutil
import subprocess
from pathlib import Path

from tests.e2e.scenes import DELAY, SLOW, assert_gain
from tests.harness.commands import flags
from tests.harness.services import await_service
from tests.harness.testing import Machine
from tests.harness.timing import eventually, scaled
from tests.harness.traffic import Address, Connection

PORT = 7000


def shell(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True).strip()


def main_pid(unit: str) -> int:
    return int(shell("systemctl", "show", "--value", "--property=MainPID", unit))


def echo_command(port: int = PORT) -> list[str]:
    return ["/bin/busybox", "nc", "-ll", "-p", str(port), "-e", "/bin/busybox", "cat"]


def start_unit(machine: Machine, name: str, *arguments: str) -> None:
    shell("systemd-run", "--quiet", "--collect", f"--unit={name}", *arguments)
    machine.cleanups.callback(shell, "systemctl", "stop", f"{name}.*")


def start_echo_unit(machine: Machine, name: str, port: int) -> Address:
    start_unit(machine, name, *echo_command(port))
    await_service(Address("127.0.0.1", port))
    return Address("127.0.0.1", port)


def make_rootfs(machine: Machine, name: str) -> Path:
    (machine.folder / name / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", machine.folder / name / "bin")
    return machine.folder / name


def assert_delayed(address: Address, delay: float = DELAY) -> None:
    connection = Connection(address)
    with connection.sock:
        # The first answer waits for the server to fork.
        connection.round_trip()
        assert_gain(connection, delay)


def is_delayed(address: Address) -> bool:
    connection = Connection(address)
    with connection.sock:
        return all((connection.round_trip() or 0) >= scaled(DELAY) for _ in range(3))


def await_delay(address: Address) -> None:
    await_service(address)
    eventually(f"the fault to strike {address}", lambda: is_delayed(address))
    assert_delayed(address)


def assert_struck_alone(machine: Machine, struck: Address, spared: Address, **target: str) -> None:
    with machine.fault("net.delay", **SLOW, **target):
        assert_delayed(struck)
        assert_delayed(spared, 0)
    assert_delayed(struck, 0)


def planned_victims(machine: Machine, **target: str) -> list[int]:
    plan = machine.squall("inject", "process.kill", "--dry-run", *flags(**target)).exits(0).output
    return [int(pid) for pid in re.findall(r"victims: .*\((\d+)\)$", plan, re.MULTILINE)]
