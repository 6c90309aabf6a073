"""An experiment of the catalogue, with the part of the shop that it runs against."""

import importlib
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Mapping

from tests.harness import linux
from tests.harness.network import Netns
from tests.harness.sandbox import Sandbox
from tests.harness.services import await_service
from tests.harness.traffic import Address

CATALOGUE = Path(__file__).parent.parent


@dataclass(frozen=True)
class Story:
    name: str  # its file below experiments/, without .yaml

    # Starts the services, protected or not, and gives the variables to set.
    open_shop: Callable[[Sandbox, bool], Mapping[str, object]]

    weakness: str  # what the unprotected shop lacks, or has set wrongly
    finding: str  # a regular expression for the reason that it then fails

    @property
    def file(self) -> Path:
        return CATALOGUE / f"{self.name}.yaml"

    def arguments(self, box: Sandbox, protected: bool) -> list[str]:
        """Opens the shop, and gives the arguments of `squall run`."""
        variables = self.open_shop(box, protected)
        return [str(self.file), *(f"--set={name}={value}" for name, value in variables.items())]


def all_stories() -> dict[str, Story]:
    """Each module in stories/ lists its own in STORIES."""
    modules = [importlib.import_module(f"experiments.shop.stories.{path.stem}")
               for path in sorted((CATALOGUE / "shop/stories").glob("*.py"))]
    return {story.name: story for module in modules for story in module.STORIES}


def start_service(box: Sandbox, name: str, main: Callable[[], None], address: Address | None = None,
                  netns: Netns | None = None) -> int:
    """A process of that name, in the cgroup shop/NAME. Waits until it listens on `address`."""
    def live() -> None:
        box.settle(f"shop/{name}", netns)
        linux.call("prctl", linux.PR_SET_NAME, name)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        main()

    pid = linux.fork(live)
    if address:
        await_service(address)
    return pid
