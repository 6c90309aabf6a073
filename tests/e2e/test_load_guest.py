"""Resource faults under the controllers of cgroup v2, which only the guest is sure to have."""

import signal
import subprocess

from tests.e2e.loads import CAP_MIB, MIB, check_memory_under_a_cap, used
from tests.harness import linux
from tests.harness.sandbox import CGROUPS
from tests.harness.timing import eventually


def test_loads_are_charged_under_cgroup_v2(machine):
    cleanups = machine.cleanups
    (CGROUPS / "cgroup.subtree_control").write_text("+memory +io")
    capped = machine.cgroup("capped")
    cleanups.callback(capped.rmdir)
    cleanups.callback(eventually, "no member", lambda: not (capped / "cgroup.procs").read_text())
    (capped / "memory.max").write_text(str(CAP_MIB * MIB))
    disk = machine.small_disk("128m")
    cleanups.callback(linux.call, "umount2", str(disk), linux.MNT_DETACH)
    target = cleanups.enter_context(machine.spawn(["sleep", "600"]))
    cleanups.callback(target.send_signal, signal.SIGKILL)
    bare = machine.cgroup("capped/bare")
    (bare / "cgroup.procs").write_text(str(target.pid))
    refusal = machine.inject("memory.load", cgroup="capped/bare", size="1MiB").verdict("refused")
    assert "+memory" in refusal["reason"]
    (capped / "cgroup.procs").write_text(str(target.pid))
    bare.rmdir()
    check_memory_under_a_cap(machine, target, capped / "memory.current", disk)

    image, ext4 = disk / "image", disk / "ext4"
    ext4.mkdir()
    for command in (["mkfs.ext4", "-q", image, "16m"], ["modprobe", "-a", "loop", "ext4"],
                    ["mount", "-o", "loop", image, ext4]):
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    cleanups.callback(linux.call, "umount2", str(ext4), linux.MNT_DETACH)
    empty = used(ext4)

    def bytes_read():
        return sum(int(word.removeprefix("rbytes=")) for word in
                   (capped / "io.stat").read_text().split() if word.startswith("rbytes="))

    run = machine.inject("disk.load", cgroup="capped", path=ext4, mode="read", size="1MiB",
                         rate="20MiB/s")
    eventually("reads to reach the device", lambda: bytes_read() > 4 * MIB)
    run.interrupt()
    policy = machine.write("policy.yaml", "min_free_disk: 0\n")
    with machine.fault("disk.fill", everything=True, yes=True, path=ext4, policy=policy):
        eventually("a full disk", lambda: used(ext4) > empty + 10)
    assert used(ext4) == empty
