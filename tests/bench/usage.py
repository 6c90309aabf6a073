"""What Squall's own processes cost."""

import re
import time
from pathlib import Path
from typing import Iterable, Iterator

from tests.bench.figures import Figure
from tests.harness.sandbox import Sandbox


def cpu_seconds(pids: Iterable[int]) -> float:
    """Of their live threads, which the scheduler counts to the nanosecond."""
    return sum(int(stat.read_text().split()[0]) / 1e9
               for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def resident_mib(pid: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


def idle(box: Sandbox, rounds: int) -> Iterator[Figure]:
    agent = box.standing_agent()
    box.worker("shop")
    with box.fault("net.delay", cgroup="shop", delay="10ms"):
        pass
    time.sleep(1)
    pids = box.squalls()
    before = cpu_seconds(pids)
    time.sleep(2 * rounds)
    share = 100 * (cpu_seconds(pids) - before) / (2 * rounds)
    yield Figure("Idle agent, after a run: resident", [resident_mib(agent.pid)], "MiB", at_most=15)
    yield Figure("Its warden: resident", [resident_mib(box.the("warden"))], "MiB")
    yield Figure("Both: share of one core", [share], "%", at_most=0.1)
