"""Runs the tests, a few at a time, on the host and then in the guest, and counts their cases."""

import argparse
import collections
import os
import signal
import sys
from dataclasses import replace

from tests.guest import pool
from tests.harness.jobs import Counts, Job, all_jobs
from tests.harness.kernels import IN_GUEST
from tests.harness.testing import Placement


def run_jobs(jobs: list[Job], width: int) -> Counts:
    counts = Counts()
    waiting = collections.deque(jobs)
    running: dict[int, Job] = {}
    while waiting or running:
        while waiting and len(running) < width:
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


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test")
    parser.add_argument("words", nargs="*", help="run only the tests with one of these in the name")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--repeat", type=int, default=1, help="run each test this many times")
    parser.add_argument("--lint-failed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    jobs = [job for _ in range(options.repeat) for job in all_jobs()]
    if IN_GUEST:
        jobs = [replace(job, placement=Placement()) for job in jobs if job.placement.guest]
    on_host = [job for job in jobs if for_host(job, options.words)]
    in_guest = [job for job in jobs if for_guest(job, options.words)]
    if not on_host and not in_guest:
        parser.error("no test has such a name")
    counts = run_jobs(on_host, options.jobs) + pool.run_jobs(in_guest, options.jobs)
    if options.lint_failed:
        print("FAIL lint: see the start of the output")
        counts["failed"] += 1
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
