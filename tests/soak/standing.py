"""One standing agent through many runs, which must not make it grow."""

import os
import signal
import time
from random import Random
from typing import NamedTuple

from tests.bench.usage import resident_mib
from tests.harness.timing import scaled
from tests.soak.plans import FAMILIES, Fault, Mishap, Plan, draw_fault
from tests.soak.trial import Trial
from tests.soak.ward import PATIENCE, Ward

AT_ONCE = 4
# The allocator keeps a share of what the busiest moment needed.
SPARE_MIB = 1


class Size(NamedTuple):
    descriptors: int
    threads: int
    mib: float

    def __str__(self) -> str:
        return f"{self.descriptors} descriptors, {self.threads} threads, {self.mib:.2f} MiB"

    def exceeds(self, other: "Size") -> bool:
        return (self.descriptors > other.descriptors or self.threads > other.threads
                or self.mib > other.mib + SPARE_MIB)


def measure(pids: frozenset[int]) -> Size:
    def count(folder: str) -> int:
        return sum(len(os.listdir(f"/proc/{pid}/{folder}")) for pid in pids)

    return Size(count("fd"), count("task"), sum(resident_mib(pid, "RssAnon") for pid in pids))


def draw_round(random: Random) -> Plan:
    """Brief faults, whose first controller is sometimes killed."""
    controllers = [[Fault(draw_fault(random).recipe, random.uniform(0, 0.1), 0.3) for _ in range(2)]
                   for _ in range(AT_ONCE)]
    mishap = Mishap(["controller"], signal.SIGKILL, "any", random.uniform(0, 0.4), 0)
    return Plan(controllers, mishap if random.random() < 0.5 else None)


def play(ward: Ward, plans: list[Plan], pids: frozenset[int]) -> int:
    """Returns in how many rounds a fault showed."""
    struck = 0
    for plan in plans:
        trial = Trial(ward, plan)
        trial.play()
        ward.await_restored(pids)
        trial.verdicts()
        struck += bool(trial.struck())
    return struck


def stand(ward: Ward, seed: int, runs: int) -> str:
    """Returns what it measured. The warm-up has every fault, and a third as many runs again."""
    agent = ward.box.standing_agent()
    pids = frozenset([agent.pid, ward.box.the("warden")])
    random = Random(seed)
    rounds = -(-runs // AT_ONCE)
    each = [Plan([[Fault(recipe, 0, 0.4)] for recipe in family]) for family in FAMILIES.values()]
    # TLS needs the most memory, so its peak is reached first.
    peaks = [Plan([[Fault(recipe, 0, 0.4) for recipe in FAMILIES["tls"]]] * AT_ONCE)] * 3
    play(ward, each + peaks + [draw_round(random) for _ in range(rounds // 3)], pids)
    warm = measure(pids)
    struck = play(ward, [draw_round(random) for _ in range(rounds)], pids)
    deadline = time.monotonic() + scaled(PATIENCE)
    while (size := measure(pids)).exceeds(warm):
        assert time.monotonic() < deadline, f"the agent and its warden grew from {warm} to {size}"
        time.sleep(0.1)
    assert 2 * struck > rounds, f"faults showed in only {struck} of {rounds} rounds"
    ward.box.note_bpf_objects()
    ward.box.finish()
    return f"{warm} when warm; {size} after {rounds * AT_ONCE} more runs"
