"""The cmocka programs and the Python tests, each as a job that counts its cases."""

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

from tests.harness import linux, sanitizers, testing
from tests.harness.project import BUILD
from tests.harness.timing import scaled

Counts = collections.Counter[str]

# The programs whose results depend on the kernel.
IN_GUEST_TOO = ("bpf/", "unit/injector/", "unit/common/cgroup_test", "unit/controller/child_test")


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
    placement: testing.Placement
    started: float = 0
    log: IO[bytes] = field(init=False, repr=False)

    def start(self) -> int:
        def run() -> int:
            linux.call("prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(self.log.fileno(), 1)
            os.dup2(self.log.fileno(), 2)
            return sanitizers.watched(self.body) if sanitizers.SANITIZED else self.body()

        self.log = open(os.memfd_create("log"), "a+b")
        self.started = time.monotonic()
        return linux.fork(run)

    def take_output(self) -> str:
        with self.log:
            self.log.seek(0)
            return self.log.read().decode(errors="replace")

    def report(self, name: str, status: int, output: str) -> Counts:
        counts = self.count(status, output)
        word = "FAIL" if counts["failed"] else "skip" if counts["skipped"] else "ok"
        reason = f": {output.strip()}" if status == testing.SKIPPED else ""
        print(f"{word:4} {time.monotonic() - self.started:5.1f}s {name}{reason}")
        if counts["failed"]:
            print("".join(f"     | {line}\n" for line in output.splitlines()))
        sys.stdout.flush()
        return counts


def all_jobs() -> list[Job]:
    lines = (BUILD / "cmocka-programs.txt").read_text().splitlines()
    jobs = [Job(name, functools.partial(run_cmocka, program), count_cmocka,
                testing.Placement(guest=name.startswith(IN_GUEST_TOO)))
            for name, program in (line.split(" ", 1) for line in lines)]
    return jobs + [Job(test.name, test.run, count_python, test.placement)
                   for test in testing.discover()]
