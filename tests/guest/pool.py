"""Shares jobs out among a few guests, each of which boots once and runs one job at a time.

Guests with one processor each take a third less time to emulate than one guest with several, and
whatever a kernel complains of can be laid at one test's door.
"""

import collections
import contextlib
import json
import threading
import time
from dataclasses import dataclass, field

from tests.guest import image, machine
from tests.harness import testing
from tests.harness.jobs import Counts, Job
from tests.harness.timing import scaled

PREFIX = "guest/"
SERVER = ["/usr/bin/python3", "-m", "tests.guest.server"]

# In real seconds. A test's own limit is on the guest's slower clock, and should come first.
BOOT_LIMIT = 180
JOB_LIMIT = 3 * testing.TIMEOUT
WHOLE_LIMIT = 3600

# A guest that breaks is replaced, but not for ever.
LIVES = 3


def read_answer(guest: machine.Guest, deadline: float) -> tuple[int, str]:
    line = guest.read_line(deadline)
    try:
        status, output = json.loads(line)
    except ValueError:
        lines = [line]
        guest.finish(lines.append, deadline)
        raise machine.Broken("the guest's test server failed\n" + "".join(lines)) from None
    guest.check_kernel()
    return status, output


@dataclass
class Pool:
    waiting: collections.deque[Job]
    end: float
    counts: Counts = field(default_factory=Counts)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def deadline(self, seconds: float) -> float:
        return min(self.end, time.monotonic() + scaled(seconds))

    def take(self) -> Job | None:
        with self.lock:
            return self.waiting.popleft() if self.waiting else None

    def fail(self, name: str, problem: object) -> None:
        with self.lock:
            self.counts["failed"] += 1
            print(f"FAIL {PREFIX}{name}: {problem}".replace("\n", "\n     | "), flush=True)

    def run_job(self, guest: machine.Guest, job: Job) -> None:
        job.started = time.monotonic()
        guest.write_line(job.name)
        status, output = read_answer(guest, self.deadline(JOB_LIMIT))
        with self.lock:
            self.counts += job.report(PREFIX + job.name.removeprefix(PREFIX), status, output)

    def use_guest(self) -> None:
        """Until no job is left, or the guest breaks."""
        stage = "boot"
        try:
            with contextlib.closing(machine.Guest(SERVER)) as guest:
                read_answer(guest, self.deadline(BOOT_LIMIT))
                while job := self.take():
                    stage = job.name.removeprefix(PREFIX)
                    self.run_job(guest, job)
                stage = "shutdown"
                guest.write_line("")
                guest.finish(lambda _: None, self.deadline(BOOT_LIMIT))
        except Exception as problem:
            self.fail(stage, problem)

    def work(self) -> None:
        for _ in range(LIVES):
            if self.waiting and time.monotonic() < self.end:
                self.use_guest()


def run_jobs(jobs: list[Job], width: int) -> Counts:
    if not jobs:
        return Counts()
    if obstacle := machine.obstacle():
        print(f"skip {len(jobs)} tests of {PREFIX}: {obstacle}")
        return Counts(skipped=len(jobs))
    # The tests that take the whole machine change it for good, as Docker does with bridges.
    ordered = sorted(jobs, key=lambda job: job.name.startswith(PREFIX))
    pool = Pool(collections.deque(ordered), time.monotonic() + scaled(WHOLE_LIMIT))
    if image.prepare():
        threads = [threading.Thread(target=pool.work, daemon=True) for _ in jobs[:width]]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    if pool.waiting:
        print(f"FAIL {len(pool.waiting)} tests of {PREFIX}: there was no guest to run them")
    return pool.counts + Counts(failed=len(pool.waiting))
