"""Where the project and its build are."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Iterable

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SQUALL_BUILD_DIR", ROOT / "build"))
SQUALL = BUILD / "squall"


def assert_every_fault(kinds: Iterable[str], where: str) -> None:
    faults = json.loads(subprocess.check_output([SQUALL, "describe"]))["faults"]
    missing = {fault["name"] for fault in faults} - set(kinds)
    assert not missing, f"{where} lacks {', '.join(sorted(missing))}"


def become_owner() -> None:
    """Under sudo, so that root leaves no file in another user's build folder."""
    owner = BUILD.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
        os.environ["HOME"] = str(BUILD)
    os.umask(0o022)


def project_files() -> list[Path]:
    """Every file that git tracks or would track. It works in an unpacked archive too."""
    with tempfile.TemporaryDirectory() as empty:
        subprocess.run(["git", "init", "--quiet", "--bare", empty], check=True)
        names = subprocess.check_output(
            ["git", f"--git-dir={empty}", "--work-tree=.", "ls-files", "-z", "--others",
             "--exclude-standard"], cwd=ROOT, text=True)
    paths = [ROOT / name for name in names.split("\0")]
    return [path for path in paths if path.is_file() and not path.is_relative_to(BUILD)]
