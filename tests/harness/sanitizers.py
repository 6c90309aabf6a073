"""Fails a test if any process of a sanitized build reports an error or a leak while it runs."""

import os
import re
from pathlib import Path
from typing import Callable

from tests.harness import linux
from tests.harness.kernels import F

SANITIZED = os.environ.get("SQUALL_TEST_SANITIZED") == "1"

# Where sanitizer_options.c sends the reports. Every user can write there.
REPORTS = Path("/dev/shm")
# The leak check says this of a process that is killed while it looks.
NO_FINDING = re.compile(r"^==\d+==Unable to get registers from thread \d+\.\n", re.MULTILINE)


def unsanitized(reason: str) -> Callable[[F], F]:
    """For a test that cannot work under ASan. `./dev sanitize` leaves it out, and says why."""
    def mark(function: F) -> F:
        setattr(function, "unsanitized", reason)
        return function
    return mark


def watched(body: Callable[[], int]) -> int:
    """Returns the status of `body`, or 1 after a report. The caller should have forked."""
    linux.unshare_privately()
    linux.mount("tmpfs", str(REPORTS))
    # GLib's own allocator would hide its containers from ASan.
    os.environ.update(G_SLICE="always-malloc", G_DEBUG="gc-friendly")
    status = body()
    reports = [NO_FINDING.sub("", path.read_text(errors="replace"))
               for path in sorted(REPORTS.glob("sanitizer.*"))]
    print(*reports, sep="", end="")
    return 1 if any(reports) else status
