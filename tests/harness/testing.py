"""Finds the Python tests, and runs one.

A test is a function `test_*` in a file `test_*.py`. Its first parameter says what it needs: `box`
(a TestBox, and so root), `machine` (the whole guest), `desk` (a Desk, which will do without root),
or there is none.
"""

import contextlib
import functools
import importlib
import inspect
import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

from tests.harness import isolation, memory, snapshot
from tests.harness.commands import Command, Desk
from tests.harness.kernels import IN_GUEST, F
from tests.harness.project import ROOT
from tests.harness.sandbox import Sandbox
from tests.harness.timing import scaled

SKIPPED = 77
TIMEOUT = 120
KERNELS = {"box": {"host", "guest"}, "machine": {"guest"}, "desk": {"host"}, None: {"host"}}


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


class Machine(TestBox):
    """The guest itself, with no sandbox. Its systemd and container engines keep changing it,
    so only Squall's own traces count as left behind."""

    def __init__(self) -> None:
        super().__init__()
        self.cleanups = contextlib.ExitStack()

    def facts(self) -> set[str]:
        return {fact for fact in super().facts() if "squall" in fact or "clsact" in fact}

    def close(self) -> None:
        for pid in self.squalls():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
        try:
            self.cleanups.close()
        finally:
            subprocess.run(["ip", "-all", "netns", "delete"], check=True)
            shutil.rmtree(self.folder)
            self.program.unlink()


class Placement(NamedTuple):
    host: bool = True
    guest: bool = False
    sampled: bool = True  # the guest runs it without being asked by name
    unsanitized: str = ""  # why it cannot run under ASan


def cases(**axes: Iterable[object]) -> Callable[[F], F]:
    """Makes one test of each combination of the values. A dict gives its values names."""
    def mark(function: F) -> F:
        setattr(function, "axes", axes)
        return function
    return mark


def caps_memory_on_v1(function: F) -> F:
    """Lets a test use `box.cap_memory`, and skips it unless that controller is on cgroup v1."""
    setattr(function, "capping", True)
    return function


@dataclass
class Test:
    name: str
    body: Callable[..., None]
    needs: str | None
    placement: Placement
    capping: bool

    def attempt(self, desk: Desk | None) -> int:
        try:
            self.body(*([desk] if desk else []))
            if isinstance(desk, TestBox):
                desk.finish()
        except (Exception, KeyboardInterrupt) as error:
            explain(error)
            print(desk.transcript() if desk else "")
            return 1
        return 0

    def run(self) -> int:
        """Returns an exit status. It changes the environment, so the caller should have forked."""
        if not self.needs:
            return self.attempt(None)
        if self.needs == "machine":
            assert IN_GUEST, "this would take over the host"
            with contextlib.closing(Machine()) as machine:
                return self.attempt(machine)
        obstacle = isolation.obstacle()
        if self.capping and not memory.is_on_v1():
            obstacle = "the memory controller is not on cgroup v1"
        if not obstacle:
            return isolation.isolated(lambda: self.attempt(TestBox()), scaled(TIMEOUT),
                                      self.capping)
        if self.needs == "box":
            print(obstacle)
            return SKIPPED
        with tempfile.TemporaryDirectory() as folder:
            return self.attempt(Desk(Path(folder)))


def explain(error: BaseException) -> None:
    """A bare `assert` says little, so the variables of the test's own frames are shown too."""
    traceback.print_exception(error, file=sys.stdout)
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if Path(frame.f_code.co_filename).parent.name in ("e2e", "check", "guest"):
            for name, value in frame.f_locals.items():
                if " object at " not in repr(value):
                    print(f"    {frame.f_code.co_name}: {name} = {repr(value)[:500]}")


def expand(name: str, function: Callable[..., None], host_only: bool) -> Iterator[Test]:
    needs = next((p for p in inspect.signature(function).parameters if p in KERNELS), None)
    kernels = getattr(function, "kernels", {"host"} if host_only else KERNELS[needs])
    sample = getattr(function, "sample", None)
    unmet = set(sample or ())
    axes = getattr(function, "axes", {})
    choices = [values.items() if isinstance(values, dict) else [(str(v), v) for v in values]
               for values in axes.values()]
    for choice in itertools.product(*choices):
        label = ",".join(label for label, _ in choice)
        unmet.discard(label)
        values = {axis: value for axis, (_, value) in zip(axes, choice)}
        yield Test(f"{name}[{label}]" if choice else name, functools.partial(function, **values),
                   needs, Placement("host" in kernels, "guest" in kernels,
                                    sample is None or label in sample,
                                    getattr(function, "unsanitized", "")),
                   hasattr(function, "capping"))
    assert not unmet, f"{name} has no such cases: {unmet}"


def discover() -> Iterator[Test]:
    for path in sorted((ROOT / "tests").glob("*/test_*.py")):
        module = importlib.import_module(f"tests.{path.parent.name}.{path.stem}")
        for name, function in vars(module).items():
            if name.startswith("test_"):
                parts = [path.parent.name, path.stem, name]
                yield from expand("/".join(p.removeprefix("test_") for p in parts), function,
                                  getattr(module, "HOST_ONLY", False))
