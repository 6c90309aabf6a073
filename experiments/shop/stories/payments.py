"""Payment callbacks: three services around RabbitMQ, and two stores that must agree."""

import time
from functools import partial

from experiments.shop.broker import (BROKER, CALLBACKS, DEAD_LETTERS, connect, serve_depths,
                                     start_broker)
from experiments.shop.payments import RECEIVER, STORAGE, Consumer, Receiver, Store
from experiments.shop.story import CATALOGUE, Story, start_service
from tests.harness import linux
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address

DEPTHS = Address("127.0.0.1", 15672)
RESTART_AFTER = 0.5
DISAGREE = r"compare the stores: .* exited with status 1"

Variables = dict[str, object]


def supervise(box: Sandbox, consumer: Consumer) -> None:
    while True:
        linux.reap(start_service(box, "consumer", consumer.run))
        time.sleep(RESTART_AFTER)


def open_shop(box: Sandbox, consumer: Consumer | None = None, receiver: Receiver | None = None,
              storage: Store | None = None) -> Variables:
    """A service that is not given is the protected one."""
    start_broker(box)
    start_service(box, "storage", (storage or Store()).run, STORAGE)
    start_service(box, "receiver", (receiver or Receiver()).run, RECEIVER)
    start_service(box, "depths", partial(serve_depths, DEPTHS), DEPTHS)
    start_service(box, "supervisor", partial(supervise, box, consumer or Consumer()))
    with connect() as connection:
        channel = connection.channel()
        eventually("the consumer to subscribe", lambda: bool(
            channel.queue_declare(CALLBACKS, passive=True).method.consumer_count))
    return {
        "consumer": "shop/consumer",
        "queue": f"http://{DEPTHS}/{CALLBACKS}",
        "dead_letters": f"http://{DEPTHS}/{DEAD_LETTERS}",
        "compare": CATALOGUE / "payments/compare_stores.py",
        "backlog": 5, "rate": "20/s", "baseline": "1s", "duration": "1500ms", "drain": "3s",
        "patience": 3,
    }


def storage_times_out(box: Sandbox, protected: bool) -> Variables:
    consumer = Consumer() if protected else Consumer(at_once=64, timeout=0.1, attempts=20)
    return open_shop(box, consumer) | {"timeout": "1s"}


def consumer_killed(box: Sandbox, protected: bool) -> Variables:
    # The work is long enough for some callbacks to be in hand at any moment.
    consumer = Consumer(at_once=32, work=0.4, acknowledges_early=not protected)
    return open_shop(box, consumer) | ({} if protected else {"patience": 1.5})


def consumer_paused(box: Sandbox, protected: bool) -> Variables:
    consumer = Consumer(at_once=4 if protected else 1, work=0.09)
    return open_shop(box, consumer) | {"rate": "10/s", "drain": "1s", "patience": 5}


def broker_reset(box: Sandbox, protected: bool) -> Variables:
    variables = open_shop(box, receiver=Receiver(keeps_unsent=protected))
    return variables | {"receiver": "shop/receiver", "broker": BROKER, "patience": 2}


def replies_lost(box: Sandbox, protected: bool) -> Variables:
    return open_shop(box, storage=Store(deduplicates=protected)) | {"late": "1s"}


def callback_overtaken(box: Sandbox, protected: bool) -> Variables:
    variables = open_shop(box, Consumer(timeout=5), storage=Store(keeps_order=protected))
    return variables | {"lead": "500ms", "pace": "5/s", "delay": "1s", "duration": "2s",
                        "patience": 1}


STORIES = [
    Story("payments/storage-times-out", storage_times_out,
          "the consumer tries 20 times with no wait before it turns to the dead-letter queue",
          r"writes\.count <= 3x baseline"),
    Story("payments/consumer-killed", consumer_killed,
          "the consumer acknowledges a callback before it has stored it", DISAGREE),
    Story("payments/consumer-paused", consumer_paused,
          "the consumer takes one callback at a time, which barely keeps up with the load",
          r"queue\.value"),
    Story("payments/broker-reset", broker_reset,
          "the receiver drops the callbacks that it could not publish", DISAGREE),
    Story("payments/replies-lost", replies_lost,
          "the storage API books a repeated callback again", r"effects? too many"),
    Story("payments/callback-overtaken", callback_overtaken,
          "the storage API keeps whichever callback came last", DISAGREE),
]
