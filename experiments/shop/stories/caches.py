"""Caches and balancing, on nginx, HAProxy and Redis."""

import contextlib
import subprocess
from typing import Mapping

from experiments.shop import prices
from experiments.shop.proxies import (BACK, BRIEF, FRONT, UNABORTED, backend, backends, haproxy,
                                      haproxy_configuration, nginx)
from experiments.shop.story import Story, start_service
from experiments.shop.web import CallFailed, call
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.timing import eventually
from tests.harness.traffic import Address

PRIMARY = Address("127.0.0.1", 6379)
REPLICA = Address("127.0.0.1", 6380)


def stale_cache(box: Sandbox, protected: bool) -> Mapping[str, object]:
    # Each copy is stored already expired, so that a short run need not wait for that.
    backend(box, "source", directives="add_header X-Accel-Expires @1;")
    nginx(box, "cache", FRONT, f"""
        add_header X-Cache-Status $upstream_cache_status;
        location / {{
            proxy_pass http://{BACK};
            proxy_cache pages;
            proxy_cache_use_stale error timeout {"http_503" if protected else ""};
        }}""", "proxy_cache_path pages keys_zone=pages:1m;")
    return {**UNABORTED, "cache": "shop/cache", "source": BACK, "lifetime": "100ms",
            "duration": "1s"}


def consistent_hashing(box: Sandbox, protected: bool) -> Mapping[str, object]:
    haproxy(box, backends(box, [f"cache-{number}" for number in range(1, 5)]), "balance uri",
            f"hash-type {'consistent' if protected else 'map-based'}", "timeout check 2s",
            "default-server check inter 200ms fall 2", "option redispatch 1")
    return {**UNABORTED, "keys": f"http://{FRONT}/item/[1-100]", "node": "shop/cache-1",
            "restart": "true", "owners": box.folder / "owners", "failover": "800ms",
            "duration": "1600ms"}


def start_redis(box: Sandbox, name: str, address: Address, *options: str) -> None:
    box.spawn(["redis-server", "--bind", address.host, "--port", str(address.port), "--save", "",
               "--dir", box.folder, "--dbfilename", f"{name}.rdb",
               "--repl-diskless-sync", "no", *options], f"shop/{name}", stdout=subprocess.DEVNULL)
    await_service(address)


def has_prices() -> bool:
    with contextlib.suppress(CallFailed):
        return bool(call(FRONT, "/", 1)["age"] < 0.5)
    return False


def replica_outlasts_feed(box: Sandbox, protected: bool) -> Mapping[str, object]:
    start_redis(box, "primary", PRIMARY)
    start_service(box, "feed", lambda: prices.feed(PRIMARY))
    start_redis(box, "replica", REPLICA, "--replicaof", PRIMARY.host, str(PRIMARY.port),
                "--replica-serve-stale-data", "yes" if protected else "no")
    start_service(box, "prices", lambda: prices.serve_prices(FRONT, REPLICA), FRONT)
    eventually("the replica to have prices", has_prices)
    return {**UNABORTED, "feed": "shop/feed", "replica": "shop/replica", "primary": PRIMARY,
            "fresh": 0.9, "duration": "1s", "recovery": "4s"}


def timeout_reload(box: Sandbox, protected: bool) -> Mapping[str, object]:
    settings = ["timeout server 800ms"] + ([] if protected else ["timeout server 850ms"])
    file = box.write("balancer.cfg", haproxy_configuration([backend(box, "source")], *settings))
    master = box.spawn(["haproxy", "-W", "-db", "-q", "-n", "2000", "-f", file], "shop/balancer")
    await_service(FRONT)

    def change(old: str, new: str) -> str:
        return f"sed -i 's/server {old}/server {new}/' {file} && kill -USR2 {master.pid}"

    return {**BRIEF, "service": "shop/balancer", "dependency": BACK, "rate": "20/s",
            "reload": change("800ms", "100ms"), "restore": change("100ms", "800ms"),
            "old": "1500ms", "new": "500ms", "reload_time": "1s", "duration": "1100ms"}


STORIES = [
    Story("caches/stale-cache", stale_cache,
          "nginx's proxy_cache_use_stale leaves out http_503",
          r"source-fails.*no client got the degraded answer"),
    Story("caches/consistent-hashing", consistent_hashing,
          "HAProxy hashes keys modulo the number of live nodes",
          r"only-its-keys-moved.*status 3"),
    Story("caches/replica-outlasts-feed", replica_outlasts_feed,
          "the Redis replica has replica-serve-stale-data off",
          r"primary-lost.*shop\.success"),
    Story("caches/timeout-reload", timeout_reload,
          "a later line of HAProxy's configuration overrides the timeout that is changed",
          r"new-timeout.*waited longer than 500ms"),
]
