"""The guest's kernel and extra programs: Debian's packages, unpacked into the build folder.

Nothing is installed. The guest sees TREE laid over the host's root, so a package is fetched only if
it is named here, or is a dependency that the host lacks.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.harness import linux
from tests.harness.project import BUILD, become_owner

KERNEL = "linux-image-amd64"
PACKAGES = ["busybox-static", "kmod", "systemd", "dbus", "podman", "crun", "netavark", "iptables",
            "docker.io", "containerd", "runc"]

# What the packages' own scripts would have linked.
LINKS = {f"usr/sbin/{name}": "xtables-nft-multi" for name in ("iptables", "ip6tables")}

FOLDER = BUILD / "guest"
TREE = FOLDER / "tree"
STAMP = FOLDER / "contents"


class Apt:
    """Has package lists of its own, so that it needs no root and never meets a stale list."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        (folder / "lists/partial").mkdir(parents=True)
        self.run("apt-get", "update", "--error-on=any")

    def run(self, program: str, *arguments: str) -> str:
        settings = [f"Dir::State::Lists={self.folder}/lists", f"Dir::Cache={self.folder}",
                    "APT::Sandbox::User=root", "APT::Install-Recommends=false",
                    "Acquire::Retries=3"]
        options = [f"--option={setting}" for setting in settings]
        return subprocess.check_output([program, *options, *arguments], cwd=self.folder, text=True,
                                       env=os.environ | {"LC_ALL": "C"})

    def download(self) -> list[Path]:
        kernel = re.findall(r"Depends: (linux-image-\S+)", self.run("apt-cache", "depends", KERNEL))
        lacking = re.findall(r"^Inst (\S+)", self.run("apt-get", "install", "-s", *PACKAGES), re.M)
        self.run("apt-get", "download", *{*kernel, *PACKAGES, *lacking})
        return sorted(self.folder.glob("*.deb"))


def unpack(archives: list[Path], tree: Path) -> None:
    """As on the host, /bin, /sbin and /lib are links into /usr."""
    for name in ("bin", "sbin", "lib"):
        (tree / "usr" / name).mkdir(parents=True)
        (tree / name).symlink_to(f"usr/{name}")
    for archive in archives:
        content = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", archive])
        subprocess.run(["tar", "-x", "--keep-directory-symlink", "--no-same-owner", "-C", tree],
                       input=content, check=True)
    for name, target in LINKS.items():
        (tree / name).symlink_to(target)


def kernel() -> Path:
    return next(TREE.glob("boot/vmlinuz-*"))


def release() -> str:
    return kernel().name.removeprefix("vmlinuz-")


def kmod(*command: str) -> str:
    """Runs the tree's depmod or modprobe, without the host's configuration."""
    return subprocess.check_output([*command, "--config", os.devnull], text=True,
                                   executable=TREE / "usr/bin/kmod")


def module_files(*names: str) -> list[Path]:
    """With their dependencies, in the order in which they load."""
    plan = kmod("modprobe", "--dirname", str(TREE), "--set-version", release(), "--show-depends",
                "--all", *names)
    return [Path(name) for name in dict.fromkeys(re.findall(r"^insmod (.+\.ko)", plan, re.M))]


def fill() -> None:
    FOLDER.mkdir(exist_ok=True)
    contents = repr([KERNEL, PACKAGES, LINKS])
    with open(STAMP, "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        if STAMP.read_text() == contents:
            return
        print(f"Unpacking the guest's packages into {FOLDER}", file=sys.stderr)
        stamp.truncate(0)
        shutil.rmtree(TREE, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as downloads:
            unpack(Apt(Path(downloads)).download(), TREE)
        kmod("depmod", "--basedir", str(TREE), release())
        stamp.write(contents)


def prepare() -> bool:
    """Fills the folder if need be, as the owner of the build folder."""
    def as_owner() -> None:
        become_owner()
        fill()

    return linux.reap(linux.fork(as_owner)) == 0
