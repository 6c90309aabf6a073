"""nginx and HAProxy as the shop's proxies, and nginx as its simplest backend, all on loopback."""

from typing import Iterable

from tests.harness.network import End
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_haproxy, start_nginx
from tests.harness.traffic import Address

FRONT = Address("127.0.0.1", 8080)
BACK = Address("127.0.0.1", 9000)

# The variables of a short run. The unprotected shop may fail every request, and the run must
# still reach its finding.
BRIEF = {"url": f"http://{FRONT}/", "rate": "40/s", "success": "95%", "baseline": "1s",
         "duration": "1500ms", "recovery": "2s"}
UNABORTED = {**BRIEF, "abort_errors": "100%"}


def nginx(box: Sandbox, name: str, address: Address, server: str, http: str = "",
          options: str = "") -> None:
    """In the cgroup shop/NAME. `server` and `http` go in those blocks, `options` on `listen`."""
    start_nginx(box, f"shop/{name}", End(box.host, "lo", address.host, "::1"),
                f"{http}\nserver {{ listen {address} {options};\n{server} }}", address.port)


def backend(box: Sandbox, name: str, address: Address = BACK, directives: str = "") -> Address:
    """Answers everything with 200, and its name in X-Node."""
    nginx(box, name, address, f"{directives} add_header X-Node {name}; return 200 '{{}}';")
    return address


def backends(box: Sandbox, names: Iterable[str]) -> list[Address]:
    return [backend(box, name, Address(BACK.host, port))
            for port, name in enumerate(names, BACK.port)]


def haproxy_configuration(servers: Iterable[Address], *settings: str) -> str:
    return "\n".join([
        "defaults", "mode http", "timeout client 30s", "timeout connect 200ms", "timeout server 5s",
        "listen shop", f"bind {FRONT}", *settings,
        *(f"server s{address.port} {address}" for address in servers), ""])


def haproxy(box: Sandbox, servers: Iterable[Address], *settings: str) -> None:
    """At FRONT, in the cgroup shop/balancer."""
    start_haproxy(box, "shop/balancer",
                  box.write("balancer.cfg", haproxy_configuration(servers, *settings)), FRONT)
