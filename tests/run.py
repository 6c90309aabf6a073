"""Runs the tests, a few at a time, on the host and then in the guest, and counts their cases."""

import argparse
import collections
import os
import signal
import sys
import zlib
from dataclasses import replace

from tests.check import lint
from tests.guest import image, machine, pool
from tests.harness.chores import Chore
from tests.harness.jobs import Counts, Job, all_jobs
from tests.harness.kernels import IN_GUEST
from tests.harness.sanitizers import SANITIZED
from tests.harness.testing import Placement

CORES = len(os.sched_getaffinity(0))
MOST_JOBS = 8


def run_jobs(jobs: list[Job], width: int, chores: list[Chore]) -> Counts:
    counts = Counts()
    # Neighbours are alike, so mixing them keeps the heavy ones from all running at once.
    waiting = collections.deque(sorted(jobs, key=lambda job: zlib.crc32(job.name.encode())))
    running: dict[int, Job] = {chore.start(): chore for chore in chores}
    while waiting or running:
        while waiting and sum(not isinstance(job, Chore) for job in running.values()) < width:
            job = waiting.popleft()
            running[job.start()] = job
        pid, status = os.wait()
        if pid in running:
            job = running.pop(pid)
            counts += job.report(job.name, os.waitstatus_to_exitcode(status), job.take_output())
    return counts


def for_host(job: Job, words: list[str]) -> bool:
    return job.placement.host and any(word in job.name for word in words or [""])


def for_guest(job: Job, words: list[str]) -> bool:
    """Emulation is slow, so a test that the host can run goes there only for a word `guest/...`."""
    if not words:
        return job.placement.guest and job.placement.sampled
    asked = [word.removeprefix(pool.PREFIX) for word in words
             if word.startswith(pool.PREFIX) or not job.placement.host]
    return job.placement.guest and any(word in job.name for word in asked)


def fit_for_sanitizers(jobs: list[Job]) -> list[Job]:
    for job in jobs:
        if job.placement.unsanitized:
            print(f"left out {job.name}: {job.placement.unsanitized}")
    return [job for job in jobs if not job.placement.unsanitized]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test")
    parser.add_argument("words", nargs="*", help="run only the tests with one of these in the name")
    parser.add_argument("--jobs", type=int, help="run this many tests at once")
    parser.add_argument("--repeat", type=int, default=1, help="run each test this many times")
    parser.add_argument("--lint", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    jobs = [job for _ in range(options.repeat) for job in all_jobs()]
    if IN_GUEST:
        jobs = [replace(job, placement=Placement()) for job in jobs if job.placement.guest]
    on_host = [job for job in jobs if for_host(job, options.words)]
    in_guest = [job for job in jobs if for_guest(job, options.words)]
    if SANITIZED:
        on_host, in_guest = fit_for_sanitizers(on_host), []
    if not on_host and not in_guest:
        parser.error("no test has such a name")
    chores = [Chore("lint", lambda: lint.check([]))] if options.lint else []
    if on_host and in_guest and not machine.obstacle():
        chores.append(Chore("the guest's packages", image.fill))
    # A test on the host mostly waits, less so when sanitized, while a guest keeps a core busy.
    width = CORES + 1 if SANITIZED else 2 * CORES
    counts = run_jobs(on_host, options.jobs or min(width, MOST_JOBS), chores)
    counts += pool.run_jobs(in_guest, options.jobs or min(CORES, MOST_JOBS))
    unexpected = counts["skipped"] and os.environ.get("CI") == "true"
    if unexpected:
        print("Under CI every test must run, so a skip fails the suite.")
    print(f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
    return 1 if counts["failed"] or unexpected else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
