"""The way of a payment provider's callback: receiver, RabbitMQ, consumer, storage API.

The receiver and the storage API each keep the latest callback of every payment, and list them at
GET /payments. Each service is protected unless a field says otherwise.
"""

import contextlib
import json
import queue
import threading
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypedDict

import pika  # type: ignore[import]

from experiments.shop.broker import CALLBACKS, Channel, stay_connected
from experiments.shop.protection import retry
from experiments.shop.web import CallFailed, Reply, Request, call, serve
from tests.harness.traffic import Address

RECEIVER = Address("127.0.0.1", 8080)
STORAGE = Address("127.0.0.1", 9000)


class Callback(TypedDict):
    payment: str
    sequence: int  # rises with each callback about one payment
    status: str


@dataclass
class Store:
    deduplicates: bool = True
    keeps_order: bool = True
    latest: dict[str, Callback] = field(default_factory=dict)
    entries: list[Callback] = field(default_factory=list)
    seen: set[tuple[str, int]] = field(default_factory=set)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def record(self, callback: Callback) -> None:
        payment, sequence = key = callback["payment"], callback["sequence"]
        with self.lock:
            if self.deduplicates and key in self.seen:
                return
            self.seen.add(key)
            self.entries.append(callback)
            if not self.keeps_order or sequence >= self.latest.get(payment, callback)["sequence"]:
                self.latest[payment] = callback

    def answer(self, request: Request) -> Reply:
        if request.method == "POST":
            self.record(json.loads(request.body))
            return Reply()
        with self.lock:
            return Reply(dict(self.latest) if request.path == "/payments"
                         else {"entries": len(self.entries)})

    def run(self) -> None:
        """As the storage API."""
        serve(STORAGE, self.answer)


@dataclass
class Receiver:
    """Answers the provider at once, and publishes from an outbox."""

    keeps_unsent: bool = True
    store: Store = field(default_factory=Store)
    outbox: queue.SimpleQueue[bytes] = field(default_factory=queue.SimpleQueue)
    unconfirmed: bytes | None = None

    def answer(self, request: Request) -> Reply:
        reply = self.store.answer(request)
        if request.method == "POST":
            self.outbox.put(request.body)
        return reply

    def publish(self, channel: Channel) -> None:
        channel.confirm_delivery()
        while True:
            self.unconfirmed = self.unconfirmed or self.outbox.get()
            channel.basic_publish("", CALLBACKS, self.unconfirmed)
            self.unconfirmed = None

    def lose_broker(self) -> None:
        if not self.keeps_unsent:
            self.unconfirmed = None
            while not self.outbox.empty():
                self.outbox.get()

    def run(self) -> None:
        threading.Thread(target=stay_connected, args=(self.publish, self.lose_broker)).start()
        serve(RECEIVER, self.answer)


@dataclass
class Consumer:
    """Writes each callback to the storage API. One that fails goes to the dead-letter queue."""

    at_once: int = 16
    work: float = 0  # the seconds that a callback takes before it is written
    timeout: float = 0.3
    attempts: int = 1
    acknowledges_early: bool = False

    def handle(self, channel: Channel, tag: int, body: bytes) -> None:
        callback: Callback = json.loads(body)
        path = f"/payments/{callback['payment']}/{callback['sequence']}"
        time.sleep(self.work)
        try:
            retry(partial(call, STORAGE, path, self.timeout, callback), self.attempts)
            settle = partial(channel.basic_ack, tag)
        except CallFailed:
            settle = partial(channel.basic_reject, tag, requeue=False)
        if not self.acknowledges_early:
            # If the connection has broken meanwhile, the broker delivers the callback again.
            with contextlib.suppress(pika.exceptions.AMQPError, OSError):
                channel.connection.add_callback_threadsafe(settle)

    def consume(self, channel: Channel) -> None:
        def take(_channel: Channel, delivery: Any, _properties: object, body: bytes) -> None:
            threading.Thread(target=self.handle,
                             args=(channel, delivery.delivery_tag, body)).start()

        channel.basic_qos(prefetch_count=self.at_once)
        channel.basic_consume(CALLBACKS, take, auto_ack=self.acknowledges_early)
        channel.start_consuming()

    def run(self) -> None:
        stay_connected(self.consume)
