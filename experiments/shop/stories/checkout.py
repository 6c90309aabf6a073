"""Tier-0 checkout: each layer below it fails in turn, and orders go on."""

import os
import subprocess
import time
from typing import Mapping

from experiments.shop import duty
from experiments.shop.duty import Settings
from experiments.shop.story import Story, start_service
from experiments.shop.web import CallFailed, call
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.timing import eventually

RESTART_DELAY = 1

# The shop is Python on a machine that may be busy, so it promises less than a real checkout.
PROMISE = {"success": "95%", "p95": "450ms", "rate": "40/s",
           "baseline": "1s", "step": "1.8s", "recovery": "3s"}
IN_DUTY = {"duty_service": "shop/duty", "settle": "600ms"}


def supervise_duty(box: Sandbox, settings: Settings) -> None:
    while True:
        os.waitpid(start_service(box, "duty", lambda: duty.run_duty(settings)), 0)
        time.sleep(RESTART_DELAY)


def is_warm() -> bool:
    """A live order for each country leaves its duty in both memories."""
    try:
        return all(call(duty.CHECKOUT, "/checkout", 5)["source"] == "live" for _ in duty.RATES)
    except CallFailed:
        return False


def start_shop(box: Sandbox, settings: Settings) -> None:
    box.spawn(["redis-server", "--bind", duty.DATABASE.host, "--port", str(duty.DATABASE.port),
               "--save", "", "--dir", box.folder], "shop/redis", stdout=subprocess.DEVNULL)
    await_service(duty.DATABASE)
    start_service(box, "feed", lambda: duty.run_feed(settings))
    start_service(box, "broker", duty.run_broker, duty.BROKER)
    start_service(box, "supervisor", lambda: supervise_duty(box, settings), duty.DUTY)
    start_service(box, "checkout", lambda: duty.run_checkout(settings), duty.CHECKOUT)
    eventually("checkout to know every duty", is_warm)


def story(name: str, variables: Mapping[str, str], weak: Settings, weakness: str,
          finding: str) -> Story:
    def open_shop(box: Sandbox, protected: bool) -> Mapping[str, object]:
        start_shop(box, Settings() if protected else weak)
        return {**PROMISE, **variables}

    return Story(f"checkout/{name}", open_shop, weakness, finding)


STORIES = [
    story("third-party-slow", IN_DUTY,
          Settings(checkout_timeout=None, duty_timeout=None),
          "no call has a timeout", r"checkout\.p95"),
    story("database-slow", IN_DUTY | {"delay": "300ms"},
          Settings(checkout_timeout=2, duty_timeout=1),
          "its timeouts are longer than its promise", r"checkout\.p95"),
    story("database-unreachable", IN_DUTY | {"opens_within": "1s"},
          Settings(duty_breakers=False),
          "the duty service has no breaker", "never opened"),
    story("duty-killed", {"duty_service": "shop/duty"},
          Settings(copied=("ch", "jp", "no")),
          "checkout's copy lacks a country", r"checkout\.success"),
    story("duty-cut-off",
          {"checkout_service": "shop/checkout", "settle": "800ms", "gives_up_within": "700ms"},
          Settings(checkout_timeout=1.2),
          "checkout waits 1.2 s for the duty service", "waited longer than"),
    story("feed-stalls", {"feed_service": "shop/feed", "stale_after": "900ms"},
          Settings(expiring=("br",)),
          "one country's rate expires from the database", r"checkout\.success"),
]
