"""Runs in the guest. It runs each job that a line names, and answers with a line of JSON."""

import json
import os
import sys

from tests.harness import linux
from tests.harness.jobs import all_jobs


def main() -> None:
    jobs = {job.name: job for job in all_jobs()}
    print(json.dumps([0, os.uname().release]), flush=True)
    while name := sys.stdin.readline().strip():
        status = linux.reap(jobs[name].start())
        print(json.dumps([status, jobs[name].take_output()]), flush=True)


if __name__ == "__main__":
    main()
