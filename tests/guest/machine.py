"""Boots Debian's kernel in QEMU, and runs one command there as root, among the host's files."""

import contextlib
import platform
import re
import select
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Callable, Sequence

from tests.guest import image
from tests.harness.project import BUILD, ROOT
from tests.harness.timing import SCALE

QEMU = "qemu-system-x86_64"
HERE = Path(__file__).parent
BOOT_MODULES = ["virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay"]
LOG_SHOWN = 8000

KERNEL_OPTIONS = [
    "console=ttyS0", "loglevel=5", "oops=panic", "panic=-1",
    # QEMU reuses the code that it has translated only if that is at the same address again.
    "norandmaps",
    "mitigations=off", "cryptomgr.notests",
    # The emulated timers are late whenever the host is busy, which says nothing about the clock.
    "tsc=reliable", "no_timer_check",
]
COMPLAINT = re.compile(r"^\[[ \d.]+\] (WARNING: |.*\bBUG\b|Oops|Kernel panic|general protection"
                       r"|unregister_netdevice: waiting|INFO: task .* blocked|rcu: INFO)",
                       re.MULTILINE)

# The port can be open only once. The pause lets the kernel finish what it frees in the background.
JOB = """
exec 3<>"$(echo /dev/vport*)"
cd {folder}
cat <&3 | {{
    env -i {command} 2>&1 3>&-
    status=$?
    sleep 1
    printf '\\0exit %s\\n' $status
}} | cat >&3
"""
ENDING = re.compile(r"(.*)\0exit (\d+)")


class Broken(Exception):
    """The guest did not start, died, ran out of time, or its kernel complained."""


def obstacle() -> str | None:
    """Why there can be no guest here, if that is so."""
    if platform.machine() != "x86_64":
        return "needs an x86-64 host, whose programs the guest runs"
    return None if shutil.which(QEMU) else f"needs {QEMU}"


def job_script(command: Sequence[str]) -> str:
    variables = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8",
                 "PYTHONPATH": ROOT, "PYTHONDONTWRITEBYTECODE": 1, "SQUALL_BUILD_DIR": BUILD,
                 "SQUALL_TEST_GUEST": 1, "SQUALL_TEST_TIME_SCALE": SCALE}
    words = [*(f"{name}={value}" for name, value in variables.items()), *command]
    return JOB.format(folder=shlex.quote(str(ROOT)), command=shlex.join(words))


def write_initramfs(folder: Path, command: Sequence[str]) -> Path:
    root = folder / "initramfs"
    shutil.copytree(HERE / "units", root / "guest/units")
    (root / "guest/job").write_text(job_script(command))
    shutil.copy(HERE / "init", root)
    (root / "bin").mkdir()
    busybox = shutil.copy(image.TREE / "usr/bin/busybox", root / "bin")
    (root / "modules").mkdir()
    for number, module in enumerate(image.module_files(*BOOT_MODULES)):
        shutil.copy(module, root / f"modules/{number:02}-{module.name}")
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    archive = folder / "initramfs.cpio"
    subprocess.run([busybox, "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive], cwd=root,
                   input=names.encode(), capture_output=True, check=True)
    return archive


def share(tag: str, folder: Path) -> list[str]:
    path = str(folder).replace(",", ",,")
    return ["-virtfs", f"local,path={path},mount_tag={tag},readonly=on,security_model=none,"
                       "multidevs=remap"]


def processor_options(count: int) -> list[str]:
    """A lone processor's clock gains a nanosecond for each instruction, and real time only while it
    idles. So to the guest, neither emulation nor a busy host makes it slow."""
    return ["-smp", str(count)] if count > 1 else ["-icount", "shift=0"]


def qemu_command(processors: int, initramfs: int, console: int) -> list[str]:
    """QEMU dies with the thread that starts it, however that ends."""
    return ["setpriv", "--pdeathsig", "KILL", QEMU, "-accel", "tcg", "-nic", "none", "-nodefaults",
            "-display", "none", "-no-reboot", *processor_options(processors), "-m", "2G",
            "-kernel", str(image.kernel()), "-initrd", f"/dev/fd/{initramfs}",
            "-append", " ".join(KERNEL_OPTIONS), "-serial", f"file:/dev/fd/{console}",
            "-chardev", "stdio,id=job", "-device", "virtio-serial-pci",
            "-device", "virtserialport,chardev=job",
            *share("host", Path("/")), *share("tree", image.TREE)]


class Guest:
    """Needs a prepared image. Once it has raised Broken, it can only be closed."""

    def __init__(self, command: Sequence[str], processors: int = 1) -> None:
        self.status: int | None = None
        self.unread = b""
        self.console = tempfile.TemporaryFile("w+", errors="replace")
        with tempfile.TemporaryDirectory() as folder:
            initramfs = open(write_initramfs(Path(folder), command), "rb")
        self.port, theirs = socket.socketpair()
        with initramfs, theirs:
            files = (initramfs.fileno(), self.console.fileno())
            self.qemu = subprocess.Popen(qemu_command(processors, *files), pass_fds=files,
                                         stdin=theirs.fileno(), stdout=theirs.fileno(),
                                         start_new_session=True)

    def close(self) -> None:
        self.qemu.kill()
        self.qemu.wait()
        self.port.close()
        self.console.close()

    def write_line(self, line: str) -> None:
        # The next read reports a guest that has died.
        with contextlib.suppress(ConnectionError):
            self.port.sendall(f"{line}\n".encode())

    def receive(self, deadline: float) -> bytes:
        if not select.select([self.port], [], [], max(0, deadline - time.monotonic()))[0]:
            raise Broken(f"the guest ran out of time\n{self.console.read()[-LOG_SHOWN:]}")
        with contextlib.suppress(ConnectionError):
            if data := self.port.recv(65536):
                return data
        raise Broken(f"the guest died\n{self.console.read()[-LOG_SHOWN:]}")

    def read_line(self, deadline: float) -> str:
        """The command's next line. Its last, which may be empty, sets `status`."""
        while b"\n" not in self.unread:
            self.unread += self.receive(deadline)
        data, self.unread = self.unread.split(b"\n", 1)
        line = data.decode(errors="replace")
        if ending := ENDING.fullmatch(line):
            self.status = int(ending[2])
            return ending[1]
        return line + "\n"

    def check_kernel(self) -> None:
        self.console.seek(0)
        log = self.console.read()
        self.console.seek(0)
        if complaint := COMPLAINT.search(log):
            raise Broken(f"the guest's kernel complained\n{log[complaint.start():][:LOG_SHOWN]}")

    def finish(self, show: Callable[[str], object], deadline: float) -> int:
        """Shows the rest of the command's output, and returns its exit status."""
        while self.status is None:
            show(self.read_line(deadline))
        self.check_kernel()
        return self.status
