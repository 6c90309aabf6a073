"""`syscall.error` through BPF LSM, which only the guest's kernel allows."""

import contextlib
import errno
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.harness import linux
from tests.harness.kernels import guest_only
from tests.harness.timing import eventually, pause, scaled, span

OK = "ok"


def outcome(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return OK


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT, **options):
    fd = os.open(path, flags, **options)
    try:
        yield fd
    finally:
        os.close(fd)


def write(path):
    with opened(path) as fd:
        return outcome(os.write, fd, b"x")


def writes(path, count):
    return [write(path) for _ in range(count)]


def read(path):
    with opened(path) as fd:
        return outcome(os.read, fd, 1)


def reach(path, flags=os.O_RDONLY, folder=None):
    return outcome(lambda: os.close(os.open(path, flags, dir_fd=folder)))


def write_in_thread(path):
    with ThreadPoolExecutor() as pool:
        return pool.submit(write, path).result()


def write_in_child(path):
    return errno.errorcode.get(linux.reap(linux.fork(lambda: getattr(errno, write(path), 0))), OK)


def copy_in_static_program(source, path):
    return subprocess.run(["busybox", "dd", f"if={source}", f"of={path}"], capture_output=True,
                          text=True).stderr


def write_in_other_ways(source, path):
    reader, writer = os.pipe()
    os.write(writer, b"x")
    with opened(source) as given, opened(path) as fd:
        return [outcome(os.pwritev, fd, [b"x"], 0), outcome(os.posix_fallocate, fd, 0, 1),
                outcome(os.sendfile, fd, given, 0, 1), outcome(os.splice, reader, fd, 1),
                outcome(os.copy_file_range, given, fd, 1)]


def write_to_streams():
    sockets = socket.socketpair()
    ends = [sockets[0].fileno(), os.pipe()[1], os.openpty()[0], os.eventfd(0)]
    return [outcome(os.write, fd, b"\1" * 8) for fd in ends]


def folder(box, name):
    (box.folder / name).mkdir()
    return box.folder / name


def assert_means(box, expected, **keys):
    plan = box.inject("syscall.error", json=[], **keys, **{"dry-run": True})
    plan.wait()
    assert ("BPF LSM:" in plan.output) == expected, plan.output


@guest_only
def test_writes_under_a_path(box):
    data, other = folder(box, "data"), folder(box, "data2") / "file"
    linux.mount("tmpfs", str(mounted := folder(box, "data/mounted")))
    (link := box.folder / "link").symlink_to(data)
    file, source = data / "file", box.write("source", "text")
    target, bystander = box.worker("shop"), box.worker("shop")
    keys = {"calls": "file-write", "errno": "ENOSPC", "path": link, "pid": target.pid}
    assert_means(box, True, **keys)
    assert_means(box, False, **keys | {"calls": ["file-write", "sync"]})

    with box.fault("syscall.error", **keys):
        for way in (write, write_in_thread, write_in_child):
            assert [target.call(way, path) for path in (file, other)] == ["ENOSPC", OK], way
        assert target.call(write, mounted / "file") == "ENOSPC"
        assert target.call(write_in_other_ways, source, file) == ["ENOSPC"] * 5
        assert "No space left" in target.call(copy_in_static_program, source, file)
        assert file.read_text() == ""
        assert target.call(read, file) == OK
        assert bystander.call(write, file) == OK

        with box.fault("syscall.error", calls="file-write", errno="EDQUOT", pid=target.pid):
            assert target.call(write, other) == "EDQUOT"
            assert target.call(write_to_streams) == [OK] * 4
        assert [target.call(write, path) for path in (file, other)] == ["ENOSPC", OK]
    assert target.call(write, file) == OK


@guest_only
def test_reads_and_opens_in_a_cgroup(box):
    data = folder(box, "data")
    kept, other = box.write("data/kept", "text"), box.write("other", "text")
    program = shutil.copy(shutil.which("busybox"), data)
    target, outsider = box.worker("shop/inner"), box.worker("other")
    spared = [outsider, box.worker("shop", name="sshd"), box.worker("shop", name="ledger")]
    keys = {"path": data, "cgroup": "shop"}
    assert_means(box, True, calls=["file-read", "open"], **keys)

    with box.fault("syscall.error", calls="file-read", **keys):
        assert [target.call(read, path) for path in (kept, other)] == ["EIO", OK]
        assert target.call(write, data / "written") == OK
        assert box.worker("shop").call(read, kept) == "EIO"
        assert box.output([program, "echo", "runs"], "shop") == "runs\n"

    policy = box.write("policy.yaml", {"protect": [{"process": "ledger"}]})
    with box.fault("syscall.error", calls="open", errno="EMFILE", policy=policy, **keys):
        assert target.call(reach, data / "new", os.O_WRONLY | os.O_CREAT) == "EMFILE"
        assert target.call(reach, kept, os.O_WRONLY | os.O_TRUNC) == "EMFILE"
        assert not (data / "new").exists() and kept.read_text() == "text"
        assert target.call(reach, kept, os.O_PATH) == "EMFILE"
        above = target.call(os.open, box.folder, os.O_RDONLY)
        assert target.call(reach, "data/kept", folder=above) == "EMFILE"
        target.call(os.chdir, data)
        names = {"kept": "EMFILE", "missing": "EMFILE", ".": "EMFILE", "..//data/./kept": "EMFILE",
                 "../other": OK, f"{data}/../other": OK}
        assert {name: target.call(reach, name) for name in names} == names
        assert target.call(outcome, os.stat, kept) == OK
        assert target.call(subprocess.call, [program, "true"]) == 0
        assert [worker.call(reach, kept) for worker in spared] == [OK] * 3
    assert target.call(reach, kept) == OK

    # A child is struck, unless the program that it runs is protected.
    policy = box.write("policy.yaml", {"protect": "busybox"})
    with box.fault("syscall.error", calls="open", policy=policy, path=data, pid=target.pid):
        script = f"true <{kept} && sleep {scaled(0.4)} && true <{kept}"
        assert target.call(subprocess.call, [program, "sh", "-c", script]) == 0
        assert target.call(subprocess.call, ["sh", "-c", f"sleep {scaled(0.4)}; true <{kept}"]) != 0


def send_files(source, path, count):
    with opened(source) as given, opened(path) as fd:
        return [outcome(os.sendfile, fd, given, 0, 1) for _ in range(count)]


@guest_only
def test_chance_first_and_counts(box):
    data, source = folder(box, "data"), box.write("source", "text")
    target = box.worker("shop")
    keys = {"calls": "file-write", "path": data, "pid": target.pid}
    with box.fault("syscall.error", first=3, **keys):
        assert target.call(writes, data / "file", 5) == ["EIO"] * 3 + [OK] * 2

    # A sendfile passes the hook several times, and is still one call with one chance.
    run = box.inject("syscall.error", chance="50%", **keys)
    eventually("the fault", lambda: target.call(write, data / "file") == "EIO")
    failed = target.call(send_files, source, data / "file", 1000).count("EIO")
    assert 400 < failed < 600
    step = run.interrupt()
    assert step["affected"] == failed + 1 and 1000 < step["matched"] < 1040

    with box.fault("syscall.error", chance="0%..100%", for_=span(4), **keys):
        early = target.call(writes, data / "file", 200).count("EIO")
        eventually("the ramp to rise",
                   lambda: target.call(writes, data / "file", 200).count("EIO") > early + 60)

    pulse = {"pulse-active": span(0.2), "pulse-idle": span(0.2)}
    with box.fault("syscall.error", **pulse, **keys):
        for expected in ("EIO", OK, "EIO"):
            eventually(expected, lambda: target.call(write, data / "file") == expected)


class Database:
    def __init__(self, path):
        self.connection = sqlite3.connect(path, isolation_level=None)
        self.connection.execute("create table orders (item)")

    def add(self):
        try:
            self.connection.execute("insert into orders values (1)")
        except sqlite3.Error as error:
            return error.sqlite_errorname
        return OK

    def ask(self, query):
        return self.connection.execute(query).fetchone()[0]


@guest_only
def test_sqlite_outlives_a_full_disk_and_the_agent(box):
    data, target = folder(box, "data"), box.worker("shop")
    database = target.keep(Database, data / "shop.db")
    for number in (signal.SIGKILL, signal.SIGSTOP):
        run = box.inject("syscall.error", calls="file-write", errno="ENOSPC", path=data,
                         cgroup="shop")
        eventually("the fault", lambda: target.call(write, data / "file") == "ENOSPC")
        assert database.add() == "SQLITE_FULL"

        # With the warden and the controller frozen too, only the kernel can end the fault.
        pids = box.squalls() if number == signal.SIGSTOP else [box.the("agent")]
        box.note_bpf_objects()
        for pid in pids:
            os.kill(pid, number)
        pause(1.2 if number == signal.SIGSTOP else 0.5)
        assert database.add() == OK
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
        assert run.wait() != 0
        box.assert_restored()
    assert database.ask("select count(*) from orders") == 2
    assert database.ask("pragma integrity_check") == "ok"
