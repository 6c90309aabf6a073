"""`./dev demo`: three experiments against HAProxy in front of two nginx, in a sandbox."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from tests.harness import isolation
from tests.harness.commands import VERDICTS
from tests.harness.project import SQUALL
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_haproxy, start_nginx
from tests.harness.traffic import Address

HERE = Path(__file__).parent
SHOP = Address("127.0.0.1", 8080)

ACTS = [
    ("With timeouts and retries, one backend is slowed down, cut off and killed.",
     "protected.cfg", "lose-one-backend.yaml", "passed"),
    ("The same experiment, without the timeouts and retries.",
     "unprotected.cfg", "lose-one-backend.yaml", "failed"),
    ("Both backends are cut off for five minutes, unless a KPI breaks first.",
     "protected.cfg", "lose-both-backends.yaml", "aborted"),
]


def headline(text: str) -> None:
    bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\n\033[1m{text}\033[0m" if bold else f"\n{text}", flush=True)


def nearby(path: Path) -> str:
    """As it would be typed in the current folder."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path))


def run_experiment(box: Sandbox, experiment: Path) -> int:
    print(f"$ squall run {nearby(experiment)}\n", flush=True)
    squall = subprocess.Popen([box.program, "run", experiment])
    try:
        return squall.wait()
    except KeyboardInterrupt:
        squall.send_signal(signal.SIGINT)
        squall.wait()
        raise


def perform() -> int:
    box = Sandbox()
    backends = {name: box.neighbour(name).far for name in ("backend-a", "backend-b")}
    before = None
    for number, (story, configuration, experiment, verdict) in enumerate(ACTS, 1):
        headline(f"{number} of {len(ACTS)}. {story}")
        print(f"HAProxy runs with {nearby(HERE / configuration)}")
        services = [start_nginx(box, f"shop/{name}", end) for name, end in backends.items()]
        services.append(start_haproxy(box, "shop/haproxy", HERE / configuration, SHOP))
        before = before or box.facts()
        if run_experiment(box, HERE / experiment) != VERDICTS.index(verdict):
            print(f"\nThe demo stops here: this experiment should have {verdict}.")
            return 1
        for service in services:
            service.kill()
            service.wait()
    if changes := box.facts() ^ (before or set()):
        print("\nThe runs changed the host:", *sorted(changes), sep="\n  ")
        return 1
    return 0


def main() -> int:
    if obstacle := isolation.obstacle():
        sys.exit(f"The demo {obstacle}.")
    print("A shop: HAProxy in front of two nginx backends, in namespaces made for the demo.")
    if status := isolation.isolated(perform):
        return status
    headline("One passed, one failed and one was aborted, as they should.")
    print("The links, qdiscs, filters and hooks were as before, and the namespaces are gone.\n\n"
          "Try next: slow down one command, and nothing else on this machine.\n\n"
          f"  sudo {nearby(SQUALL)} inject net.delay --delay 200ms -- ping -c 3 127.0.0.1")
    return 0


if __name__ == "__main__":
    sys.exit(main())
