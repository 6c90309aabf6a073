"""Finds the Python tests, and runs one.

A test is a function `test_*` in a file `test_*.py`. Its first parameter says what it needs: `box`
(a TestBox, and so root), `desk` (a Desk, which will do without root), or there is none.
"""

import functools
import importlib
import inspect
import itertools
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Sequence, TypeVar

from tests.harness import isolation, snapshot
from tests.harness.commands import Command, Desk
from tests.harness.project import ROOT
from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled

F = TypeVar("F", bound=Callable[..., None])

SKIPPED = 77
TIMEOUT = 120


class Skip(Exception):
    """Raised by a test that cannot run on this machine."""


class TestBox(Sandbox):
    """Notes the host's state as Squall first starts. Each test must end with it restored."""

    def __init__(self) -> None:
        super().__init__()
        self.before: set[str] | None = None

    def squall(self, *arguments: object, through: Sequence[str] = (), **options: Any) -> Command:
        if self.before is None:
            self.before = self.facts()
        self.note_bpf_objects()
        return super().squall(*arguments, through=through, **options)

    def changes(self) -> list[str]:
        assert self.before is not None
        now = self.facts()
        return sorted([f"+ {fact}" for fact in now - self.before]
                      + [f"- {fact}" for fact in self.before - now])

    def remains(self) -> list[str]:
        return ([f"process {pid}" for pid in self.squalls()] or self.changes()
                or [f"BPF {item}" for item in snapshot.bpf_objects_alive(self.bpf_objects)])

    def assert_restored(self, look: Callable[[], list[str]] | None = None) -> None:
        deadline = time.monotonic() + scaled(10)
        while found := (look or self.remains)():
            assert time.monotonic() < deadline, "left behind:\n" + "\n".join(found[:30])
            time.sleep(scaled(0.03))

    def finish(self) -> None:
        for command in self.commands:
            if command.running and "agent" in command.words:
                command.process.send_signal(signal.SIGTERM)
        if self.before is not None:
            self.assert_restored()


def cases(**axes: Iterable[object]) -> Callable[[F], F]:
    """Makes one test of each combination of the values. A dict gives its values names."""
    def mark(function: F) -> F:
        setattr(function, "axes", axes)
        return function
    return mark


@dataclass
class Test:
    name: str
    body: Callable[..., None]
    needs: str | None

    def attempt(self, desk: Desk | None) -> int:
        try:
            self.body(*([desk] if desk else []))
            if isinstance(desk, TestBox):
                desk.finish()
        except Skip as reason:
            print(reason)
            return SKIPPED
        except (Exception, KeyboardInterrupt) as error:
            explain(error)
            print(desk.transcript() if desk else "")
            return 1
        return 0

    def run(self) -> int:
        """Returns an exit status. It changes the environment, so the caller should have forked."""
        if not self.needs:
            return self.attempt(None)
        obstacle = isolation.obstacle()
        if not obstacle:
            return isolation.isolated(lambda: self.attempt(TestBox()), scaled(TIMEOUT))
        if self.needs == "box":
            print(obstacle)
            return SKIPPED
        with tempfile.TemporaryDirectory() as folder:
            return self.attempt(Desk(Path(folder)))


def explain(error: BaseException) -> None:
    """A bare `assert` says little, so the variables of the test's own frames are shown too."""
    traceback.print_exception(error, file=sys.stdout)
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if Path(frame.f_code.co_filename).parent.name in ("e2e", "check"):
            for name, value in frame.f_locals.items():
                if " object at " not in repr(value):
                    print(f"    {frame.f_code.co_name}: {name} = {repr(value)[:500]}")


def expand(name: str, function: Callable[..., None]) -> Iterator[Test]:
    needs = next((p for p in inspect.signature(function).parameters if p in ("box", "desk")), None)
    axes = getattr(function, "axes", {})
    choices = [values.items() if isinstance(values, dict) else [(str(v), v) for v in values]
               for values in axes.values()]
    for choice in itertools.product(*choices):
        label = f"[{','.join(label for label, _ in choice)}]" if choice else ""
        values = {axis: value for axis, (_, value) in zip(axes, choice)}
        yield Test(name + label, functools.partial(function, **values), needs)


def discover() -> Iterator[Test]:
    for path in sorted((ROOT / "tests").glob("*/test_*.py")):
        module = importlib.import_module(f"tests.{path.parent.name}.{path.stem}")
        for name, function in vars(module).items():
            if name.startswith("test_"):
                parts = [path.parent.name, path.stem, name]
                yield from expand("/".join(p.removeprefix("test_") for p in parts), function)
