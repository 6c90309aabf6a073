"""Runs `squall` with a state folder of its own. Nothing here needs root."""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Sequence

from tests.harness.project import SQUALL
from tests.harness.timing import scaled, span

VERDICTS = ["passed", "failed", "invalid", "aborted", "refused", "inconclusive", "error"]


def flags(**keys: object) -> list[str]:
    """`delay="1s", everything=True, peer=[a, b]` as arguments. `for_` stands for `for`."""
    words = []
    for key, values in keys.items():
        for value in values if isinstance(values, list) else [values]:
            words += ["--" + key.rstrip("_")] + ([] if value is True else [str(value)])
    return words


class Command:
    """One start of `squall`. Its output goes to files, unless the options say otherwise."""

    def __init__(self, words: list[str], folder: Path, **options: Any) -> None:
        self.words = words
        self.files = [tempfile.TemporaryFile("a+b", dir=folder) for _ in range(2)]
        defaults: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": self.files[0],
                                    "stderr": self.files[1], "cwd": folder,
                                    "start_new_session": True}
        self.process = subprocess.Popen(words, **(defaults | options))
        self.pid = self.process.pid

    def text(self, index: int) -> str:
        return os.pread(self.files[index].fileno(), 1 << 24, 0).decode(errors="replace")

    @property
    def stdout(self) -> str:
        return self.text(0)

    @property
    def stderr(self) -> str:
        return self.text(1)

    @property
    def output(self) -> str:
        return self.stderr + self.stdout

    @property
    def result(self) -> Any:
        """What a command with --json printed."""
        return json.loads(self.stdout)

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def wait(self, within: float = 30) -> int:
        return self.process.wait(scaled(within))

    def exits(self, status: int, within: float = 30) -> "Command":
        actual = self.wait(within)
        assert actual == status, f"{shlex.join(self.words)} exited with {actual}, not {status}"
        return self

    def verdict(self, expected: str, within: float = 30) -> Any:
        """For a command with --json: checks both forms of the verdict, and returns the object."""
        result = json.loads(self.exits(VERDICTS.index(expected), within).stdout)
        assert result["verdict"] == expected
        return result

    def interrupt(self) -> Any:
        """Ends an injection with --json early, and returns the result of its one step."""
        self.process.send_signal(signal.SIGINT)
        return self.verdict("aborted")["steps"][0]


class Desk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.program = SQUALL
        self.state = folder / "state"
        self.commands: list[Command] = []
        for name in list(os.environ):
            if name.lower().endswith("_proxy") or name.startswith("SUDO_"):
                del os.environ[name]
        for name in ("SQUALL_POLICY", "SQUALL_SERVER"):
            os.environ.pop(name, None)
        os.environ.update(SQUALL_STATE_DIR=str(self.state), TMPDIR=str(folder),
                          SQUALL_SETTINGS=os.devnull)

    def write(self, name: str, content: str | bytes | dict[str, Any]) -> Path:
        if isinstance(content, dict):
            content = json.dumps(content, indent=1, default=str)
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def experiment(self, *steps: dict[str, Any], **keys: object) -> Path:
        name = f"trial-{len(list(self.folder.glob('trial-*')))}"
        return self.write(f"{name}.yaml", {"name": name, "steps": steps} | keys)

    def squall(self, *arguments: object, through: Sequence[str] = (), **options: Any) -> Command:
        """Starts it, perhaps `through` a wrapper such as setpriv, and does not wait."""
        words = [*through, str(self.program), *map(str, arguments)]
        self.commands.append(Command(words, self.folder, **options))
        return self.commands[-1]

    def run(self, *steps: dict[str, Any], **keys: object) -> Command:
        return self.squall("run", "--json", self.experiment(*steps, **keys))

    def inject(self, kind: str, **keys: object) -> Command:
        return self.squall("inject", kind, *flags(**({"for_": span(60), "json": True} | keys)))

    def detach(self, kind: str, **keys: object) -> str:
        """Returns the run's id once the fault is active."""
        words = flags(**({"for_": span(60)} | keys))
        return self.squall("inject", kind, "--detach", *words).exits(0).stdout.strip()

    @contextlib.contextmanager
    def fault(self, kind: str, **keys: object) -> Iterator[str]:
        run = self.detach(kind, **keys)
        yield run
        self.squall("stop", run).exits(0)

    def transcript(self) -> str:
        """The last commands and what they printed, and any log, for a test that has failed."""
        parts = [f"$ {shlex.join(command.words)}  # status {command.process.poll()}\n"
                 + command.output[-3000:] for command in self.commands[-5:]]
        logs = [f"{log}:\n{log.read_text()[-2000:]}" for log in self.state.glob("*.log")]
        return "\n".join(parts + logs)
