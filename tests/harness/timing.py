"""Waiting, and the one knob that stretches every time in the tests for a slow machine."""

import os
import time
from typing import Callable, TypeVar

T = TypeVar("T")

SCALE = float(os.environ.get("SQUALL_TEST_TIME_SCALE", "1"))


def scaled(seconds: float) -> float:
    return seconds * SCALE


def span(seconds: float) -> str:
    """A scaled time, as an experiment spells it."""
    return f"{round(scaled(seconds) * 1000)}ms"


def pace(per_second: float) -> str:
    """A rate that gives the same number of samples in a scaled time."""
    return f"{per_second / SCALE:g}/s"


def pause(seconds: float) -> None:
    time.sleep(scaled(seconds))


def eventually(what: str, look: Callable[[], T | None], within: float = 10,
               every: float = 0.01) -> T:
    """The first true value of `look`."""
    deadline = time.monotonic() + scaled(within)
    while not (value := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {scaled(within):g} s for {what}")
        time.sleep(scaled(every))
    return value
