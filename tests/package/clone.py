"""`./dev prove-clone`: the README's first commands, as a new user types them on a fresh Debian."""

import subprocess
import sys

from tests.harness.project import ROOT
from tests.package.root import fresh_root, install_inside, run_inside
from tests.reference import manual

USER = "newcomer"
ORIGIN = "/srv/squall.git"


def main(*wanted: str) -> None:
    block = next(manual.blocks(ROOT / "README.md"))
    commands = [" ".join(words) for words in manual.simple_commands(block.text, {})
                if words and (not wanted or words[-1] in wanted)]
    if not commands:
        sys.exit(f"The README starts with other commands:\n{block.text}")
    with fresh_root() as root:
        install_inside(root, "git", "sudo")
        subprocess.run(["git", "clone", "--quiet", "--bare", "--no-local", ROOT, f"{root}{ORIGIN}"],
                       check=True)
        (root / "etc/sudoers.d" / USER).write_text(f"{USER} ALL=NOPASSWD: ALL\n")
        run_inside(root, "useradd", "--create-home", USER)
        run_inside(root, "chown", "-R", USER, ORIGIN)
        as_user = ["runuser", "--login", USER, "--command"]
        run_inside(root, *as_user, f"git clone --quiet file://{ORIGIN}")
        for command in commands:
            run_inside(root, *as_user, f"cd squall && {command}")
            print("Proved:", command, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
