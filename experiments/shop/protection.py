"""The patterns that the shop is protected by. Each wraps an attempt, which may raise CallFailed."""

import threading
import time
from typing import Callable, Container, TypeVar

from experiments.shop.web import CallFailed

T = TypeVar("T")

TRANSIENT = {0, 404, 408, 429, 502, 503, 504}


class Breaker:
    """Opens after so many failures in a row, and then lets one trial through after each rest."""

    def __init__(self, failures: int, rest: float) -> None:
        self.limit, self.rest = failures, rest
        self.failures = 0
        self.shut_until = 0.0
        self.lock = threading.Lock()

    def __call__(self, attempt: Callable[[], T]) -> T:
        with self.lock:
            if self.failures >= self.limit:
                if time.monotonic() < self.shut_until:
                    raise CallFailed()
                self.shut_until = float("inf")
        try:
            result = attempt()
        except CallFailed:
            with self.lock:
                self.failures += 1
                self.shut_until = time.monotonic() + self.rest
            raise
        self.failures = 0
        return result


class Bulkhead:
    """Refuses an attempt while so many are under way."""

    def __init__(self, size: int) -> None:
        self.places = threading.Semaphore(size)

    def __call__(self, attempt: Callable[[], T]) -> T:
        if not self.places.acquire(blocking=False):
            raise CallFailed()
        try:
            return attempt()
        finally:
            self.places.release()


def retry(attempt: Callable[[], T], attempts: int, wait: float = 0, growth: float = 2,
          statuses: Container[int] = TRANSIENT) -> T:
    """`wait` comes before the second attempt, and grows by that factor."""
    for number in range(attempts - 1):
        try:
            return attempt()
        except CallFailed as failure:
            if failure.status not in statuses:
                raise
        time.sleep(wait * growth**number)
    return attempt()
