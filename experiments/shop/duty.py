"""Checkout, the duty service that it calls, and what that rests on: Redis, a feed and a broker.

Each order goes to the next country in turn, and its `source` says where the duty came from.
"""

import contextlib
import itertools
import json
import socket
import time
from dataclasses import dataclass
from typing import Any, Callable, Collection

from experiments.shop.protection import Breaker
from experiments.shop.web import CallFailed, Reply, Request, call, serve
from tests.harness.traffic import Address

CHECKOUT = Address("127.0.0.1", 8080)
DUTY = Address("127.0.0.1", 9000)
BROKER = Address("127.0.0.1", 9100)
DATABASE = Address("127.0.0.1", 6379)

RATES = {"br": 60, "ch": 8, "jp": 10, "no": 25}
FEED_INTERVAL = 0.1
FRESH_FOR = 0.7


@dataclass(frozen=True)
class Settings:
    """As they stand, the shop is protected."""
    checkout_timeout: float | None = 0.3
    current_timeout: Callable[[], float | None] | None = None  # in its place, asked at each call
    duty_timeout: float | None = 0.15
    duty_breakers: bool = True
    copied: Collection[str] = tuple(RATES)  # the countries in checkout's copy
    expiring: Collection[str] = ()  # those that the database drops once they are not fresh


def ask_redis(timeout: float | None, *words: str) -> bytes | None:
    """For a command whose reply is one line, a string of one line, or nil."""
    command = f"*{len(words)}\r\n" + "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
    try:
        with socket.create_connection(DATABASE, timeout) as sock, sock.makefile("rb") as reader:
            sock.sendall(command.encode())
            line = reader.readline()
            if line == b"$-1\r\n":
                return None
            if not line.startswith((b"$", b"+")):
                raise CallFailed()
            return (reader.readline() if line.startswith(b"$") else line[1:]).strip()
    except OSError as error:
        raise CallFailed() from error


def publish_rates(settings: Settings) -> None:
    for country, rate in RATES.items():
        expiry = ["PX", str(int(FRESH_FOR * 1000))] if country in settings.expiring else []
        ask_redis(1, "SET", country, json.dumps({"rate": rate, "at": time.monotonic()}), *expiry)


def run_feed(settings: Settings) -> None:
    while True:
        with contextlib.suppress(CallFailed):
            publish_rates(settings)
        time.sleep(FEED_INTERVAL)


def run_broker() -> None:
    """The third party: a customs broker, which quotes its fee."""
    serve(BROKER, lambda _: Reply({"fee": 3}))


class Remembered:
    """A dependency whose last answer for each country stands in for it when it fails."""

    def __init__(self, fetch: Callable[[str], Any], with_breaker: bool,
                 countries: Collection[str] = tuple(RATES)) -> None:
        self.fetch, self.countries = fetch, countries
        self.breaker = Breaker(failures=4, rest=0.4) if with_breaker else None
        self.memory: dict[str, Any] = {}

    def get(self, country: str) -> tuple[Any, bool]:
        """The answer, and whether it is from memory."""
        def attempt() -> Any:
            return self.fetch(country)

        try:
            self.memory[country] = self.breaker(attempt) if self.breaker else attempt()
        except CallFailed:
            if country not in self.memory or country not in self.countries:
                raise
            return self.memory[country], True
        return self.memory[country], False


def run_duty(settings: Settings) -> None:
    timeout = settings.duty_timeout
    rates = Remembered(lambda country: json.loads(ask_redis(timeout, "GET", country) or "null"),
                       settings.duty_breakers)
    fees = Remembered(lambda country: call(BROKER, f"/fee/{country}", timeout)["fee"],
                      settings.duty_breakers)

    def answer(request: Request) -> Reply:
        country = request.path.removeprefix("/duty/")
        record, old_record = rates.get(country)
        if not record:
            return Reply({"duty": None})
        fee, old_fee = fees.get(country)
        stale = time.monotonic() - record["at"] > FRESH_FOR
        source = "memory" if old_record or old_fee else "stale" if stale else "live"
        return Reply({"duty": record["rate"] + fee, "source": source})

    serve(DUTY, answer)


def run_checkout(settings: Settings) -> None:
    countries = itertools.cycle(RATES)
    timeout = settings.current_timeout or (lambda: settings.checkout_timeout)
    quotes = Remembered(lambda country: call(DUTY, f"/duty/{country}", timeout()),
                        with_breaker=True, countries=settings.copied)

    def answer(_: Request) -> Reply:
        country = next(countries)
        quote, copied = quotes.get(country)
        if quote["duty"] is None:
            return Reply({"error": f"no duty rate for {country}"}, 422)
        return Reply({"total": 100 + quote["duty"],
                      "source": "copy" if copied else quote["source"]})

    serve(CHECKOUT, answer)
