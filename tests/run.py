"""Runs the cmocka programs and the Python tests, a few at a time, and counts their cases."""

import argparse
import collections
import functools
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from typing import IO, Callable

from tests.harness import linux, testing
from tests.harness.project import BUILD
from tests.harness.timing import scaled

Counts = collections.Counter[str]


def count_python(status: int, _output: str) -> Counts:
    return Counts([{0: "passed", testing.SKIPPED: "skipped"}.get(status, "failed")])


def count_cmocka(status: int, output: str) -> Counts:
    """A case that started and did not end well has failed, and so has a program without cases."""
    def cases(mark: str) -> list[str]:
        # The closing summary repeats names, so only a mark that follows its own RUN counts.
        return re.findall(rf"^\[ RUN +\] (.+)\n(?:(?!\[ RUN ).*\n)*?.*\[ +{mark} +\] \1$", output,
                          re.MULTILINE)

    started = output.count("[ RUN      ]")
    passed, skipped = len(cases("OK")), len(cases("SKIPPED"))
    failed = max(started - passed - skipped, int(status != 0 or started == 0))
    return +Counts(passed=passed, skipped=skipped, failed=failed)


def run_cmocka(program: str) -> int:
    os.environ["CMOCKA_MESSAGE_OUTPUT"] = "STDOUT"
    return subprocess.run([program], timeout=scaled(testing.TIMEOUT)).returncode


@dataclass
class Job:
    name: str
    body: Callable[[], int]
    count: Callable[[int, str], Counts]
    started: float = 0
    log: IO[bytes] = field(init=False)

    def start(self) -> int:
        def run() -> int:
            linux.call("prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(self.log.fileno(), 1)
            os.dup2(self.log.fileno(), 2)
            return self.body()

        self.log = open(os.memfd_create("log"), "a+b")
        self.started = time.monotonic()
        return linux.fork(run)

    def report(self, status: int) -> Counts:
        with self.log:
            self.log.seek(0)
            output = self.log.read().decode(errors="replace")
        counts = self.count(status, output)
        word = "FAIL" if counts["failed"] else "skip" if counts["skipped"] else "ok"
        reason = f": {output.strip()}" if status == testing.SKIPPED else ""
        print(f"{word:4} {time.monotonic() - self.started:5.1f}s {self.name}{reason}")
        if counts["failed"]:
            print("".join(f"     | {line}\n" for line in output.splitlines()))
        sys.stdout.flush()
        return counts


def all_jobs() -> list[Job]:
    lines = (BUILD / "cmocka-programs.txt").read_text().splitlines()
    jobs = [Job(name, functools.partial(run_cmocka, program), count_cmocka)
            for name, program in (line.split(" ", 1) for line in lines)]
    return jobs + [Job(test.name, test.run, count_python) for test in testing.discover()]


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
            counts += running.pop(pid).report(os.waitstatus_to_exitcode(status))
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev test")
    parser.add_argument("words", nargs="*", help="run only the tests with one of these in the name")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 8))
    parser.add_argument("--repeat", type=int, default=1, help="run each test this many times")
    parser.add_argument("--lint-failed", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    jobs = [job for _ in range(options.repeat) for job in all_jobs()
            if any(word in job.name for word in options.words or [""])]
    if not jobs:
        parser.error("no test has such a name")
    counts = run_jobs(jobs, options.jobs)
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
