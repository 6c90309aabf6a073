"""cpu.load, memory.load, disk.load and disk.fill, seen from outside."""

import contextlib
import os
import signal
import sqlite3
import time
from pathlib import Path

from tests.bench.usage import cpu_seconds
from tests.e2e.loads import CAP_MIB, MIB, check_memory_under_a_cap, used
from tests.harness.kernels import on_both
from tests.harness.testing import caps_memory_on_v1, cases
from tests.harness.timing import eventually, pause, span

HOST_ONLY = True

WORKER = "load-worker"


def fills_to(folder, mebibytes):
    eventually(f"{mebibytes} MiB in use", lambda: abs(used(folder) - mebibytes) < 0.05)


def proc(pid, name):
    return Path(f"/proc/{pid}/{name}").read_text()


def burner(box):
    """The worker of a cpu.load on one core, once it has begun."""
    return eventually("the load to start", lambda: [
        pid for pid in box.squalls(WORKER) if "Threads:\t2\n" in proc(pid, "status")])[0]


def test_cpu_load_holds_its_level_in_the_targets_cgroup(box):
    box.worker("shop")
    run = box.inject("cpu.load", cgroup="shop", load="20%", cores=1, for_=span(1.5))
    worker = burner(box)
    start, before = time.monotonic(), cpu_seconds([worker])
    assert "0::/shop\n" in proc(worker, "cgroup") and proc(worker, "oom_score_adj") == "1000\n"
    assert [os.readlink(fd) for fd in Path(f"/proc/{worker}/fd").iterdir()] == ["/dev/null"] * 3
    pause(0.8)
    assert 0.1 < (cpu_seconds([worker]) - before) / (time.monotonic() - start) < 0.3
    step = run.verdict("passed")["steps"][0]
    assert step["details"]["cores"] == 1 and 10 < step["details"]["load_percent"] < 30


def test_a_fill_keeps_the_floor_and_outlasts_its_target(box):
    disk, shop = box.small_disk(), box.worker("shop")
    run = box.inject("disk.fill", cgroup="shop", path=disk)
    fills_to(disk, 15.2)
    assert not os.listdir(disk)
    with open(disk / "log", "wb", buffering=0) as log:
        for _ in range(3):
            log.write(bytes(MIB // 2))
            fills_to(disk, 15.2)

    worker = box.the(WORKER)
    box.inject("process.kill", cgroup="shop", count="all", for_="10ms").verdict("passed")
    assert shop.fatal_signal() == signal.SIGKILL
    eventually("the cgroup to empty", lambda: not (box.cgroup("shop") / "cgroup.procs").read_text())
    fills_to(disk, 15.2)
    box.worker("shop")
    eventually("the worker to return", lambda: "0::/shop\n" in proc(worker, "cgroup"))
    step = run.interrupt()
    assert "min_free_disk" in str(step["notes"]) and step["affected"] > 15 * MIB
    assert used(disk) == 1.5


def test_a_command_starts_on_a_disk_that_is_already_full(box):
    disk = box.small_disk("48m")
    command = box.squall("inject", "disk.fill", "--path", disk, "--", "df", "--output=pcent", disk)
    assert command.exits(0).stdout.split()[:2] == ["Use%", "95%"]


def test_sqlite_meets_a_full_disk(box):
    disk = box.small_disk()
    box.worker("shop")
    database = sqlite3.connect(disk / "orders.db", isolation_level=None)
    database.execute("create table orders (body)")
    policy = box.write("policy.yaml", "min_free_disk: 0\n")
    with box.fault("disk.fill", cgroup="shop", path=disk, policy=policy):
        eventually("a full disk", lambda: used(disk) == 16)
        try:
            database.execute("insert into orders values (zeroblob(100000))")
            raise AssertionError("the insert succeeded")
        except sqlite3.OperationalError as error:
            assert error.sqlite_errorname == "SQLITE_FULL"
    database.execute("insert into orders values (zeroblob(100000))")
    assert database.execute("select count(*) from orders").fetchone() == (1,)

    step = {"fault": "disk.fill", "target": {"cgroup": "shop"}, "path": disk, "for": span(0.3)}
    file = box.experiment(step, limits={"min_free_disk": "12MiB"})
    result = box.squall("run", "--json", "--policy", policy, file).verdict("passed")
    assert 3.5 * MIB < result["steps"][0]["affected"] <= 4 * MIB


def test_a_fill_ramps_and_pulses_in_the_targets_mounts(box):
    folder = box.folder / "private"
    folder.mkdir()
    target = box.spawn(["unshare", "-m", "sh", "-c",
                        'mount -t tmpfs -o size=16m tmpfs "$0" && exec sleep 60', folder], "shop")
    eventually("the target's mount", lambda: proc(target.pid, "comm") == "sleep\n")
    disk = f"/proc/{target.pid}/root{folder}"
    run = box.run({"fault": "disk.fill", "target": {"pid": target.pid}, "path": folder,
                   "size": "1MiB..9MiB", "for": span(1.5),
                   "pulse": {"active": span(0.5), "idle": span(0.4)}})
    eventually("the first pulse", lambda: 1 <= used(disk) < 4)
    eventually("the rest", lambda: used(disk) == 0)
    eventually("the second pulse", lambda: 5 < used(disk) <= 9)
    run.verdict("passed")
    assert used(disk) == 0


@on_both
def test_disk_load_keeps_its_rate(box):
    disk = box.small_disk()
    box.worker("shop")
    run = box.inject("disk.load", cgroup="shop", path=disk, rate="8MiB/s", size="1MiB",
                     mode="both", block="64KiB")
    fills_to(disk, 1)
    worker = box.the(WORKER)

    def written():
        return int(proc(worker, "io").split()[3])

    start, before = time.monotonic(), written()
    pause(0.6)
    assert 1 < (written() - before) / MIB / (time.monotonic() - start) < 7
    details = run.interrupt()["details"]
    assert details["read_bytes"] > MIB and details["written_bytes"] > MIB and used(disk) == 0


@cases(blow=["KILL", "STOP"])
def test_loads_do_not_outlive_the_agent(box, blow):
    disk = box.small_disk()
    box.worker("shop")
    common = {"target": {"cgroup": "shop"}, "for": span(30)}
    run = box.run({"parallel": [common | {"fault": "disk.fill", "path": disk, "size": "50%"},
                                common | {"fault": "cpu.load", "load": "5%", "cores": 1}]})
    fills_to(disk, 8)
    burner(box)
    assert len(box.squalls(WORKER)) == 2
    agent, warden = box.the("agent"), box.the("warden")
    # With the warden stopped, only the kernel or their own lease can end the workers.
    os.kill(warden, signal.SIGSTOP)
    os.kill(agent, signal.Signals["SIG" + blow])
    eventually("the workers to go", lambda: not box.squalls(WORKER) and used(disk) == 0, within=3)
    with contextlib.suppress(ProcessLookupError):
        os.kill(warden, signal.SIGCONT)
    assert run.wait() != 0


def test_a_load_follows_its_target_and_a_dead_worker_aborts(box):
    first = box.spawn(["sleep", "60"], "shop")
    run = box.inject("cpu.load", cgroup="shop", load="5%", cores=1)
    burner(box)
    first.kill()
    eventually("the worker to leave", lambda: not box.squalls(WORKER))
    box.worker("shop")
    os.kill(burner(box), signal.SIGKILL)
    assert "worker died of SIGKILL" in run.verdict("aborted")["reason"]


def test_a_load_outlasts_a_service_managers_restart(box):
    first = box.spawn(["sleep", "60"], "shop")
    run = box.inject("cpu.load", cgroup="shop", load="5%", cores=1)
    worker = burner(box)
    os.kill(worker, signal.SIGTERM)
    pause(0.1)
    assert burner(box) == worker
    (box.cgroup("shop") / "cgroup.kill").write_text("1")
    first.wait()
    eventually("the worker to go", lambda: not box.squalls(WORKER))
    box.spawn(["sleep", "60"], "shop")
    assert "0::/shop\n" in proc(burner(box), "cgroup")
    step = run.interrupt()
    assert step["affected"] > 0 and "no load while" in str(step["notes"])


def test_what_cannot_work_is_refused(box):
    disk = box.small_disk()
    box.worker("shop")
    box.standing_agent()
    for verdict, mention, kind, keys in [
            ("invalid", "start with /", "disk.fill", {"path": "data"}),
            ("invalid", "100%", "disk.fill", {"path": disk, "size": "120%"}),
            ("invalid", "4KiB", "disk.load", {"path": disk, "block": "1000B"}),
            ("invalid", "more than zero", "memory.load", {"size": "0"}),
            ("refused", "writable folder", "disk.fill", {"path": disk / "absent"}),
            ("refused", "may use only", "cpu.load", {"cores": 1024, "dry-run": True})]:
        assert mention in box.inject(kind, cgroup="shop", **keys).verdict(verdict)["reason"]
    (disk / "file").write_bytes(bytes(9 * MIB))
    box.inject("disk.fill", cgroup="shop", path=disk, size="50%",
               for_="100ms").verdict("inconclusive")
    box.squall(WORKER).exits(2)


@caps_memory_on_v1
def test_memory_under_a_cap_of_cgroup_v1(box):
    box.cap_memory("shop", CAP_MIB)
    disk, target = box.small_disk("128m"), box.spawn(["sleep", "60"], "shop")
    check_memory_under_a_cap(box, target, box.caps["shop"] / "memory.usage_in_bytes", disk)
