"""Debian's RabbitMQ with the shop's two queues, and the client that the services share.

A rejected callback rests in the dead-letter queue, and then goes back to the end of the other.
"""

import contextlib
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Callable

import pika  # type: ignore[import]

from experiments.shop.web import Reply, Request, serve
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address, dial

Channel = Any  # pika has no type annotations

BROKER = Address("127.0.0.1", 5672)
CALLBACKS, DEAD_LETTERS = "callbacks", "dead-letters"
REST_MS = 500
RECONNECT_AFTER = 0.2

# Given straight to Erlang: for a file of its own, RabbitMQ would first compile its schemas.
CONFIGURATION = """
[{rabbit, [{tcp_listeners, [{"%s", %d}]}, {num_tcp_acceptors, 1},
           {log, [{console, [{enabled, true}, {level, error}]}]}]},
 {ra, [{wal_max_size_bytes, 1048576}]}].
""" % BROKER

# One thread of each sort, none of which spins; small tables; and plain malloc.
MACHINE = ("+S 1:1 +SDcpu 1:1 +SDio 1 +sbwt none +sbwtdcpu none +sbwtdio none +P 8192 +Q 1024 "
           "+Mea min "
           # A node that takes no peers needs no epmd, but RabbitMQ asks for its port.
           "-sname rabbit@localhost -dist_listen false -start_epmd false -erl_epmd_port 25672 "
           "-noinput -boot start_sasl -syslog logger [] -syslog syslog_error_logger false")

# Every folder on the code path is searched for each module, so the plugins' are left off it.
LIBRARIES = """amqp10_common aten credentials_obfuscation cuttlefish enough gen_batch_server getopt
    jsx observer_cli osiris ra rabbit rabbit_common rabbitmq_prelaunch ranch recon seshat
    stdout_formatter syslog sysmon_handler systemd""".split()


def prepare_home(home: Path) -> dict[str, str]:
    """Gives the environment that keeps all of the node's files there."""
    for folder in "libraries", "plugins":
        (home / folder).mkdir(parents=True)
    for library in Path("/usr/lib/rabbitmq/lib").glob("*/plugins/*-*"):
        if library.name.partition("-")[0] in LIBRARIES:
            (home / "libraries" / library.name).symlink_to(library)
    (home / "node.config").write_text(CONFIGURATION)
    (home / "enabled").write_text("[].")
    places = {"CONF_ENV_FILE": "absent", "CONFIG_FILE": "absent.conf", "PLUGINS_DIR": "plugins",
              "ADVANCED_CONFIG_FILE": "absent.config", "ENABLED_PLUGINS_FILE": "enabled",
              "MNESIA_BASE": "data", "LOG_BASE": "logs"}
    return {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(home),
            "ERL_LIBS": str(home / "libraries"), "RABBITMQ_NODENAME": "rabbit@localhost",
            **{f"RABBITMQ_{name}": str(home / place) for name, place in places.items()}}


def start_broker(box: Sandbox) -> None:
    """In the cgroup shop/broker. Returns once the queues exist."""
    home = box.folder / "rabbitmq"
    environment, log = prepare_home(home), home / "console.log"
    with log.open("w") as console:
        server = box.spawn(["erl", *MACHINE.split(), "-config", "node", "-s", "rabbit", "boot"],
                           "shop/broker", cwd=home, env=environment, stdout=console,
                           stderr=subprocess.STDOUT)
    eventually("RabbitMQ to listen", lambda: server.poll() is not None
               or dial(BROKER) == "connected", within=60, every=0.05)
    assert server.poll() is None, f"RabbitMQ did not start:\n{log.read_text()}"
    with connect() as connection:
        declare_queues(connection.channel())


def connect() -> Any:
    return pika.BlockingConnection(pika.ConnectionParameters(*BROKER, heartbeat=0))


def declare_queues(channel: Channel) -> None:
    def leading_to(queue: str) -> dict[str, object]:
        return {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}

    channel.queue_declare(CALLBACKS, arguments=leading_to(DEAD_LETTERS))
    channel.queue_declare(DEAD_LETTERS,
                          arguments=leading_to(CALLBACKS) | {"x-message-ttl": REST_MS})


def stay_connected(use: Callable[[Channel], None],
                   on_loss: Callable[[], None] = lambda: None) -> None:
    """Never returns: `use` is given a new channel whenever the connection has broken."""
    while True:
        with contextlib.suppress(pika.exceptions.AMQPError, OSError,
                                 pika.adapters.utils.connection_workflow.AMQPConnectorException):
            use(connect().channel())
        on_loss()
        time.sleep(RECONNECT_AFTER)


def serve_depths(address: Address) -> None:
    """Stands in for the management plugin, which is slow to start and to refresh its figures.

    GET /QUEUE gives `messages`. AMQP counts only those that no consumer holds.
    """
    channel, lock = connect().channel(), threading.Lock()

    def answer(request: Request) -> Reply:
        with lock:
            queue = channel.queue_declare(request.path.removeprefix("/"), passive=True)
        return Reply({"messages": queue.method.message_count})

    serve(address, answer)
