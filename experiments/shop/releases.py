"""A watchdog that takes back a release whose page fails."""

import time
from functools import partial
from pathlib import Path

from experiments.shop.protection import retry
from experiments.shop.web import CallFailed, call
from tests.harness.traffic import Address


def watch(site: Address, page: str, current: Path) -> None:
    """`current` is the link to the live release, which is good at first."""
    good = current.readlink()
    while True:
        try:
            retry(partial(call, site, page, 1), attempts=5, wait=0.1, growth=1)
        except CallFailed:
            link = current.with_name("next")
            link.symlink_to(good)
            link.replace(current)
        time.sleep(0.1)
