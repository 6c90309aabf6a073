"""The classic drills. A zone is a cgroup, and a region is a range of loopback addresses."""

from typing import Mapping

from experiments.shop import releases
from experiments.shop.protection import TRANSIENT, retry
from experiments.shop.proxies import (BACK, BRIEF, FRONT, UNABORTED, backend, backends, haproxy,
                                      nginx)
from experiments.shop.story import Story, start_service
from experiments.shop.web import Reply, Request, call, serve
from tests.harness.certificates import Authority
from tests.harness.sandbox import Sandbox
from tests.harness.traffic import Address

CHECKOUT = {"service": "shop/checkout", "dependency": BACK}


def transient_statuses(box: Sandbox, protected: bool) -> Mapping[str, object]:
    statuses = TRANSIENT if protected else TRANSIENT - {429} | {401}

    def answer(_: Request) -> Reply:
        return retry(lambda: Reply(call(BACK, "/", 1)), attempts=3, statuses=statuses)

    backend(box, "duty")
    start_service(box, "checkout", lambda: serve(FRONT, answer), FRONT)
    return {**BRIEF, **CHECKOUT, "rate": "20/s", "duration": "500ms"}


def stacked_retries(box: Sandbox, protected: bool) -> Mapping[str, object]:
    inner = Address("127.0.0.1", 8081)
    backend(box, "duty")
    # nginx tries each entry of an upstream once.
    nginx(box, "checkout", inner,
          "location / { proxy_pass http://duty; proxy_next_upstream error http_503; }",
          f"upstream duty {{ {f'server {BACK} max_fails=0; ' * 3} }}")
    haproxy(box, [inner], "retries 2", f"retry-on conn-failure {'' if protected else '503'}")
    return {**BRIEF, **CHECKOUT, "rate": "20/s"}


def expired_certificate(box: Sandbox, protected: bool) -> Mapping[str, object]:
    authority = Authority(box.folder, "shop-ca")
    identity = authority.issue("duty", "duty.test")
    nginx(box, "duty", BACK,
          f"ssl_certificate {identity}; ssl_certificate_key {identity}; return 200 live;",
          options="ssl")
    nginx(box, "checkout", FRONT, f"""
        location / {{
            proxy_pass https://{BACK};
            proxy_ssl_name duty.test;
            proxy_ssl_server_name on;
            proxy_ssl_verify {"on" if protected else "off"};
            proxy_ssl_trusted_certificate {authority.cert};
            error_page 502 504 = @fallback;
        }}
        location @fallback {{ return 200 fallback; }}""")
    return {**UNABORTED, **CHECKOUT, "ca_cert": authority.cert, "ca_key": authority.key,
            "failover": "200ms"}


def bad_release(box: Sandbox, protected: bool) -> Mapping[str, object]:
    for release, pages in {"good": ["health", "cart"], "bad": ["health"]}.items():
        (box.folder / release).mkdir()
        for page in pages:
            box.write(f"{release}/{page}", "{}")
    current = box.folder / "current"
    current.symlink_to("good")
    nginx(box, "site", FRONT, f"root {current}; log_not_found off;")
    start_service(box, "watchdog",
                  lambda: releases.watch(FRONT, "/cart" if protected else "/health", current))
    return {**BRIEF, "url": f"http://{FRONT}/cart", "release": f"ln -sfn bad {current}",
            "restore": f"ln -sfn good {current}", "rolled_back": "1500ms", "duration": "2500ms"}


def random_instance(box: Sandbox, protected: bool) -> Mapping[str, object]:
    haproxy(box, backends(box, [f"instances/{name}" for name in "abc"]), "balance roundrobin",
            *(["retry-on all-retryable-errors", "option redispatch 1"] if protected
              else ["retries 0"]))
    return {**UNABORTED, "instances": "shop/instances", "process": "nginx", "days": "1234567",
            "opens": 0, "closes": 24}


def lose_zone(box: Sandbox, protected: bool) -> Mapping[str, object]:
    haproxy(box, backends(box, ["zone-a/1", "zone-b/1", "zone-a/2", "zone-b/2"]),
            "balance roundrobin", "timeout connect 500ms", "timeout server 500ms",
            "timeout check 500ms", "retry-on all-retryable-errors", "option redispatch 1",
            "default-server check inter 150ms fall 2 rise 1" if protected else "")
    return {**UNABORTED, "zone": "shop/zone-a", "failover": "1200ms", "latency": "400ms",
            "duration": "2200ms"}


def lose_region(box: Sandbox, protected: bool) -> Mapping[str, object]:
    hosts = {"east": "127.1.0.1", "west": "127.2.0.1"}
    sites = {region: Address(host, port) for port, (region, host) in enumerate(hosts.items(), 8081)}
    stores = {region: backend(box, f"{region}/store", Address(host, port))
              for port, (region, host) in enumerate(hosts.items(), BACK.port)}
    for region, site in sites.items():
        nginx(box, f"{region}/site", site, f"""
            add_header X-Region {region};
            proxy_connect_timeout 200ms;
            location / {{ proxy_pass http://{stores[region if protected else "east"]}; }}""")
    nginx(box, "balancer", FRONT, """
        proxy_connect_timeout 200ms;
        proxy_read_timeout 700ms;
        location / { proxy_pass http://regions; }""",
          f"upstream regions {{ server {sites['east']} max_fails=0; "
          f"server {sites['west']} max_fails=0 backup; }}")
    return {**UNABORTED, "services": "shop", "region": "127.1.0.0/16", "failover": "200ms",
            "duration": "2s"}


STORIES = [
    Story("drills/transient-statuses", transient_statuses,
          "checkout gives up on a 429, and tries a 401 again",
          r"retry-429.*made 1 attempt.*give-up-401.*made 3 attempts"),
    Story("drills/stacked-retries", stacked_retries,
          "HAProxy retries the 503 that nginx has already retried",
          r"dependency-fails.*made 9"),
    Story("drills/expired-certificate", expired_certificate,
          "nginx has proxy_ssl_verify off, as it is by default, and takes any certificate",
          r"certificate-expires.*no client got the degraded answer"),
    Story("drills/bad-release", bad_release,
          "the watchdog asks only for /health, which the bad release still answers",
          r"is-rolled-back.*shop\.success"),
    Story("drills/random-instance", random_instance,
          "HAProxy neither checks its servers nor tries another",
          r"instance-dies.*shop\.success"),
    Story("drills/lose-zone", lose_zone,
          "HAProxy has no health checks, so requests keep waiting for the lost zone",
          r"zone-lost.*shop\.p90"),
    Story("drills/lose-region", lose_region,
          "the standby region reads from the store of the region that is lost",
          r"region-lost.*shop\.success"),
]
