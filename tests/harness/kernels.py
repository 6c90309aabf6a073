"""Marks that say which kernels a test runs on.

Without one, a test that takes `box` runs on the host and in the guest, one that takes `machine` in
the guest, and any other on the host. `HOST_ONLY = True` in a file marks all of its tests.
"""

import os
from typing import Callable, TypeVar

F = TypeVar("F", bound=Callable[..., None])

IN_GUEST = os.environ.get("SQUALL_TEST_GUEST") == "1"


def host_only(function: F) -> F:
    """For a test whose result does not depend on the kernel, or that needs the host's speed."""
    setattr(function, "kernels", {"host"})
    return function


def guest_only(function: F) -> F:
    """For a test that needs what only the guest's kernel is sure to have, such as netem."""
    setattr(function, "kernels", {"guest"})
    return function


def on_both(function: F) -> F:
    """For the exceptions in a file that is HOST_ONLY."""
    setattr(function, "kernels", {"host", "guest"})
    return function


def guest_sample(*labels: str) -> Callable[[F], F]:
    """The guest runs only these cases, such as "agent,KILL", unless it is asked for by name."""
    def mark(function: F) -> F:
        setattr(function, "sample", labels)
        return function
    return mark
