"""Several services in front of one dependency, so that one fault tries them all."""

from typing import Any, Callable

from experiments.shop import web
from tests.harness.certificates import Authority
from tests.harness.commands import Command
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service, start_haproxy, start_nginx
from tests.harness.traffic import Address, in_background

Json = dict[str, Any]

DEPENDENCY = """
server { listen 9000; return 200 "real"; }
server { listen 9001; return 200 "spare"; }
server { listen 9443 ssl; ssl_certificate %s; ssl_certificate_key %s; return 200 "real"; }
"""

HAPROXY = """
global
    nbthread 1
defaults
    mode http
    retries 0
    timeout client 10s
    timeout connect 5s
    timeout server 10s
listen service
    bind %s
    %s
"""


def serve_in_background(address: Address, make: Callable[..., Any], *arguments: object) -> None:
    in_background(web.serve, address, make(*arguments))


class Fleet:
    """Service NAME is in the cgroup fleet/NAME, and has the probes NAME and NAME_calls."""

    def __init__(self, box: Sandbox) -> None:
        self.box, self.wire = box, box.neighbour()
        self.main, self.spare, self.secure = (Address(self.wire.far.ipv4, port)
                                              for port in (9000, 9001, 9443))
        pem = Authority(box.folder, "root").issue("dependency", self.main.host)
        start_nginx(box, "dependency", self.wire.far, DEPENDENCY % (pem, pem), self.main.port)
        self.probes: Json = {}
        self.addresses: dict[str, Address] = {}

    def enlist(self, name: str, path: str = "/item", peer: Address | None = None,
               **probe: object) -> Address:
        address = self.addresses[name] = Address(self.wire.near.ipv4, 8000 + len(self.addresses))
        self.probes[name] = {"http": f"http://{address}{path}", "rate": "20/s",
                             "timeout": "4s"} | probe
        self.probes[f"{name}_calls"] = {"calls": {"target": {"cgroup": f"fleet/{name}"},
                                                  "peer": str(peer or self.main)}}
        return address

    def haproxy(self, name: str, *lines: str, **probe: Any) -> None:
        address = self.enlist(name, **probe)
        configuration = self.box.write(f"{name}.cfg", HAPROXY % (address, "\n    ".join(lines)))
        start_haproxy(self.box, f"fleet/{name}", configuration, address)

    def nginx(self, name: str, location: str, above: str = "", **probe: Any) -> None:
        port = self.enlist(name, **probe).port
        start_nginx(self.box, f"fleet/{name}", self.wire.near,
                    f"{above} server {{ listen {port}; location / {{ {location} }} }}", port)

    def python(self, name: str, make: Callable[..., Any], *arguments: object, **probe: Any) -> None:
        """`make` gives the function that answers."""
        address = self.enlist(name, **probe)
        self.box.worker(f"fleet/{name}").call(serve_in_background, address, make, *arguments)
        await_service(address)

    def fault(self, kind: str, length: str, **keys: object) -> Json:
        return {"fault": kind, "for": length, "target": {"cgroup": "fleet"},
                "peer": str(self.main)} | keys

    def start(self, *steps: Json, terminal: bool = False, baseline: str = "1s") -> Command:
        file = self.box.experiment(*steps, probes=self.probes, baseline=baseline)
        return self.box.squall("run", *([] if terminal else ["--json"]), file)

    def judge(self, step: Json, verdict: str, baseline: str = "1s", **checks: Json) -> Json:
        """The result of each check, by the name that it is given here."""
        result = self.start(step | {"expect": list(checks.values())}, baseline=baseline)
        found = [check for check in result.verdict(verdict)["checks"] if check.get("pattern")]
        return dict(zip(checks, found, strict=True))


def check(kind: str, service: str, **keys: object) -> Json:
    """A pattern check on that service's probes."""
    probes = {"retry": {"calls": f"{service}_calls", "per": service},
              "idempotent": {"effects": f"{service}_effects", "per": service},
              "fallback": {"probe": service}, "rate_limit": {"probe": service}}
    return {kind: probes.get(kind, {"calls": f"{service}_calls"}) | keys}


def held(result: Json) -> Any:
    """Gives its figures."""
    assert result["ok"] is True, result
    return result["figures"]


def broke(result: Json, reason: str) -> Any:
    assert result["outcome"] == "broken" and reason in result["note"], result
    return result["figures"]


def doubted(result: Json, lack: str) -> None:
    assert result["outcome"] == "unknown" and lack in result["note"], result


def assert_close(measured: float, configured: float, slack: float = 0) -> None:
    assert abs(measured - configured) <= configured / 10 + slack, (measured, configured)
