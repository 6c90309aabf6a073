"""`./dev shop --serve`: a weak shop with customers, and a shell beside it."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

from experiments.shop import duty
from experiments.shop.stories.checkout import start_shop
from experiments.shop.story import start_service
from experiments.shop.web import CallFailed, call
from tests.harness.sandbox import Sandbox

GREETING = """The shop is open at http://127.0.0.1:8080/checkout, in namespaces of its own.
`exit` closes it, and removes this folder. docs/tutorial.md has the next steps."""


def read_timeout(file: Path) -> float | None:
    """Seconds, or else no limit."""
    try:
        seconds = float(file.read_text())
    except (OSError, ValueError):
        return None
    return seconds if 0 < seconds < 3600 else None


def run_customer() -> None:
    while True:
        with contextlib.suppress(CallFailed):
            call(duty.CHECKOUT, "/checkout", 5)
        time.sleep(0.1)


def open_playground() -> int:
    box = Sandbox()
    folder = box.folder / "tutorial"
    folder.mkdir()
    setting = folder / "checkout-timeout"
    setting.write_text("none\n")
    start_shop(box, duty.Settings(current_timeout=lambda: read_timeout(setting)))
    start_service(box, "customer", run_customer)
    print(GREETING, flush=True)
    environment = os.environ | {"PATH": f"{box.program.parent}:{os.environ['PATH']}",
                                "PS1": "shop# ", "HISTFILE": ""}
    shell = subprocess.Popen(["bash", "--norc"], cwd=folder, env=environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return shell.wait()
