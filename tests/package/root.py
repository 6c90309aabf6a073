"""A fresh, minimal Debian in a temporary folder."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Iterator

from tests.harness import isolation, linux

ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "DEBIAN_FRONTEND": "noninteractive"}


def bootstrap(root: Path) -> None:
    """This machine's release, from the mirror that its apt uses."""
    release = subprocess.check_output(["sh", "-c", '. /etc/os-release; printf "$VERSION_CODENAME"'],
                                      text=True)
    mirrors = subprocess.check_output(
        ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
         f"Codename: {release}", "Identifier: Packages"], text=True).split()
    if not mirrors:
        sys.exit(f"apt knows no mirror of Debian {release}. Run apt-get update.")
    print(f"Bootstrapping {release} from {mirrors[0]}", flush=True)
    subprocess.run(["nice", "unshare", "--mount", "debootstrap", "--variant=minbase", release,
                    root, mirrors[0]], check=True, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def fresh_root() -> Iterator[Path]:
    if obstacle := isolation.obstacle():
        sys.exit(f"The proof {obstacle}.")
    with tempfile.TemporaryDirectory(prefix="squall-proof-", dir="/var/tmp") as folder:
        bootstrap(Path(folder, "root"))
        yield Path(folder, "root")


def mount_system(root: Path) -> None:
    """In a mount namespace of the caller's own, so that nothing needs unmounting."""
    linux.unshare_privately(0)
    linux.bind(str(root), str(root))
    for name in ("proc", "sys", "dev"):
        linux.call("mount", f"/{name}", str(root / name), None, linux.MS_BIND | linux.MS_REC, None)


def run_inside(root: Path, *words: str) -> None:
    """With the machine's network. Unlike chroot alone, the move allows user namespaces."""
    def enter() -> None:
        mount_system(root)
        os.chdir(root)
        linux.call("mount", ".", "/", None, linux.MS_MOVE, None)
        os.chroot(".")
        os.execvpe(words[0], words, os.environ | ENVIRONMENT)

    if status := linux.reap(linux.fork(enter)):
        sys.exit(f"In the fresh root, `{' '.join(words)}` exited with {status}.")


def install_inside(root: Path, *packages: str) -> None:
    run_inside(root, "nice", "apt-get", "install", "-qq", "--no-install-recommends",
               "--option=Dpkg::Use-Pty=0", *packages)
