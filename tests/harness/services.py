"""Debian's nginx, HAProxy and Redis, each as one process that writes only inside the sandbox."""

import subprocess
from pathlib import Path

from tests.harness.network import End, Netns
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address, dial

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
worker_rlimit_nofile 16384;
events { worker_connections 16000; }
http {
    access_log off;
    keepalive_requests 100000000;
    client_body_temp_path body;
    fastcgi_temp_path fastcgi;
    proxy_temp_path proxy;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    %s
}
"""

READY = """
server {
    listen 80 backlog=16384;
    listen [::]:80 backlog=16384;
    return 200 "ready\\n";
}
"""


def await_service(address: Address) -> None:
    eventually(f"{address} to listen", lambda: dial(address) == "connected")


def start_nginx(box: Sandbox, cgroup: str, end: End, servers: str = READY,
                port: int = 80) -> "subprocess.Popen[str]":
    """In that end's namespace. `servers` goes in the `http` block, and listens on `port`."""
    folder = box.folder / f"nginx-{end.netns.name}-{port}"
    folder.mkdir(exist_ok=True)
    configuration = box.write(f"{folder.name}.conf", NGINX % servers)
    nginx = box.spawn(["nginx", "-e", "stderr", "-p", folder, "-c", configuration], cgroup,
                      end.netns)
    await_service(Address(end.ipv4, port))
    return nginx


def start_haproxy(box: Sandbox, cgroup: str, configuration: Path,
                  address: Address) -> "subprocess.Popen[str]":
    """`address` is where the configuration has it listen."""
    haproxy = box.spawn(["haproxy", "-db", "-n", "2000", "-f", configuration], cgroup)
    await_service(address)
    return haproxy


def start_redis(box: Sandbox, cgroup: str, *options: str | Path, netns: Netns | None = None,
                port: int = 6379) -> "subprocess.Popen[str]":
    """On the loopback of that namespace alone."""
    redis = box.spawn(["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "",
                       "--dir", box.folder, "--dbfilename", f"{port}.rdb", "--logfile", "/dev/null",
                       "--repl-diskless-sync-delay", "0", *options], cgroup, netns)
    with (netns or box.host).entered():
        await_service(Address("127.0.0.1", port))
    return redis
