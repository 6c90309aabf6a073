"""Runs a shell command in the guest."""

import argparse
import contextlib
import signal
import sys
import time

from tests.guest import image, machine

BROKEN = 125


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev guest", description=__doc__)
    parser.add_argument("--limit", type=float, default=600, help="in seconds (default: 600)")
    parser.add_argument("--processors", type=int, default=1)
    parser.add_argument("command", help="for bash, which starts in the checkout")
    options = parser.parse_args()
    if obstacle := machine.obstacle():
        parser.error(obstacle)
    if not image.prepare():
        return BROKEN
    command = ["bash", "-c", f"PATH=$SQUALL_BUILD_DIR:$PATH; exec </dev/null; {options.command}"]
    try:
        with contextlib.closing(machine.Guest(command, options.processors)) as guest:
            return guest.finish(lambda text: print(text, end="", flush=True),
                                time.monotonic() + options.limit)
    except machine.Broken as problem:
        print(problem, file=sys.stderr)
        return BROKEN
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


if __name__ == "__main__":
    sys.exit(main())
