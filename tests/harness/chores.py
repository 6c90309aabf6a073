"""Work that needs only processor time, done in the time that the tests spend waiting."""

import contextlib
import os
import signal
from pathlib import Path
from typing import Callable

from tests.harness import linux
from tests.harness.jobs import Counts, Job
from tests.harness.project import become_owner
from tests.harness.testing import Placement


def give_way() -> None:
    """A kernel with autogroups shares time among sessions first, whatever their tasks' policy."""
    os.setsid()
    with contextlib.suppress(OSError):
        Path("/proc/self/autogroup").write_text("19")
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


class Chore(Job):
    """Runs as the owner of the build folder. It is no test, so it counts only if it fails."""

    def __init__(self, name: str, work: Callable[[], int | None]) -> None:
        def body() -> int:
            give_way()
            become_owner()
            # A change of user clears it.
            linux.call("prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            return work() or 0

        super().__init__(name, body, lambda status, _: Counts(failed=int(status != 0)), Placement())

    def report(self, name: str, status: int, output: str) -> Counts:
        if status == 0:
            print(output, end="")
        return super().report(name, status, output)
