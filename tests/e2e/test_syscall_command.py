"""System call faults on a command that Squall starts."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.harness.commands import flags
from tests.harness.kernels import on_both
from tests.harness.project import BUILD
from tests.harness.testing import cases
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True

NOBODY = 65534
PRELUDE = """
import errno, os, socket, sys, threading, time
def attempt(call, *arguments):
    try:
        call(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]
def create(path):
    return os.open(path, os.O_RDWR | os.O_CREAT)
"""


def python(script):
    return [sys.executable, "-ISuc", PRELUDE + script]


def inject(box, kind, program, options=None, **keys):
    return box.squall("inject", kind, *flags(**keys), "--", *program, **(options or {}))


def said(command):
    """The words of the program's first line."""
    return command.stdout.partition("\n")[0].split()


def await_held(box, name):
    """Until a process of that name waits for the keeper."""
    def waits(pid, words):
        return words[0] == name and "seccomp" in Path(f"/proc/{pid}/wchan").read_text()
    eventually("a held call", lambda: any(waits(*item) for item in box.processes().items()))


def test_errors_reach_threads_and_children_but_only_files_under_the_path(box):
    (box.folder / "data").mkdir()
    (box.folder / "link").symlink_to("data")
    command = inject(box, "syscall.error", python("""
inside, outside = create("data/file"), create("database")
seen = [attempt(os.write, fd, b"x") for fd in (inside, outside, os.pipe()[1])]
thread = threading.Thread(target=lambda: seen.append(attempt(os.pwrite, inside, b"x", 0)))
thread.start()
thread.join()
print(*seen, attempt(os.fsync, inside), os.system("echo x > data/other") != 0)
"""), calls="file-write", errno="ENOSPC", path=box.folder / "link").exits(0)
    assert said(command) == ["ENOSPC", "ok", "ok", "ENOSPC", "ok", "True"]
    assert (box.folder / "data/file").read_text() == ""
    assert (box.folder / "database").read_text() == "x"


def test_a_path_that_does_not_exist_yet_may_lie_behind_a_link(box):
    (box.folder / "data").mkdir()
    (box.folder / "link").symlink_to("data")
    command = inject(box, "syscall.error", python("""
os.mkdir("link/new")
print(*[attempt(os.write, create(name), b"x") for name in ("link/new/log", "link/new/other")])
"""), calls="file-write", path=box.folder / "link/new/log").exits(0)
    assert said(command) == ["EIO", "ok"]


def test_children_that_are_essential_or_protected_are_spared(box):
    file = box.write("file", "text")
    for name in ("ledger", "sshd"):
        shutil.copy("/bin/cat", box.folder / name)
    policy = box.write("policy.yaml", {"protect": ["ledger", {"user": "nobody"}]})
    command = inject(box, "syscall.error", python(f"""
seen = [os.system(name + " {file} > /dev/null") >> 8 for name in ("cat", "./ledger", "./sshd")]
file = os.open("{file}", os.O_RDONLY)
if not os.fork():
    os.setuid({NOBODY})
    deadline = time.monotonic() + {scaled(5)}
    while attempt(os.read, file, 1) != "ok" and time.monotonic() < deadline:
        time.sleep(0.02)
    os._exit(attempt(os.read, file, 1) != "ok")
print(*seen, os.wait()[1], attempt(os.read, file, 1))
"""), calls="file-read", path=file, policy=policy).exits(0)
    assert said(command) == ["1", "0", "0", "0", "EIO"]


def test_the_network_group_spares_files_and_the_handover(box):
    command = inject(box, "syscall.error", python("""
end, other = (end.detach() for end in socket.socketpair())
print(attempt(socket.socket), attempt(os.write, end, b"x"), attempt(os.write, create("f"), b"x"))
"""), calls="network", errno="ENETDOWN").exits(0)
    assert said(command) == ["ENETDOWN", "ENETDOWN", "ok"]


def test_a_static_program_as_a_steps_own_target_and_a_dry_run(box):
    def step(first):
        return {"fault": "syscall.error", "calls": "pwrite64", "first": first, "for": "20s",
                "target": {"command": [BUILD / "tests/bench_call_loop", "pwrite64", "100"]}}
    path = box.experiment(step(7), step(31))
    plan = box.squall("run", "--dry-run", path).exits(0).output
    assert "seccomp notification" in plan
    box.assert_restored()
    assert not list(box.state.glob("*.keeper"))
    run = box.squall("run", "--json", path)
    run.verdict("passed")
    assert [line.split()[1] for line in run.stderr.splitlines() if line[:1].isdigit()
            and len(line.split()) == 2] == ["7", "31"]


def test_delays_overlap_and_hold_up_no_other_call(box):
    command = inject(box, "syscall.delay", python("""
def timed(path):
    fd, start = create(path), time.monotonic()
    os.fsync(fd)
    return time.monotonic() - start
slow = []
threads = [threading.Thread(target=lambda: slow.append(timed("slow"))) for _ in range(8)]
for thread in threads:
    thread.start()
time.sleep(0.05)
quick = timed("quick")
for thread in threads:
    thread.join()
print(quick, min(slow), max(slow))
"""), calls="fsync", delay=span(0.6), path=box.folder / "slow").exits(0)
    quick, shortest, longest = map(float, said(command))
    assert quick < scaled(0.4) and scaled(0.6) <= shortest and longest < scaled(1.2)


def test_a_rest_lets_a_held_call_go(box):
    box.run({"fault": "syscall.delay", "calls": "sync", "delay": "50s", "for": "50s",
             "pulse": {"active": span(0.2), "idle": "10ms"},
             "target": {"command": ["sh", "-c", "for i in 1 2 3; do sync .; done"]}}
            ).verdict("passed", within=10)


@on_both
def test_a_daemon_works_on_after_the_run_and_then_the_keeper_goes(box):
    os.mkfifo(box.folder / "go")
    script = "echo a > file; (read line < go; echo b >> file) > /dev/null 2>&1 &"
    command = inject(box, "syscall.error", ["sh", "-c", script], {"stdout": subprocess.PIPE},
                     calls="file-write", path=box.folder / "file")
    command.process.communicate(timeout=scaled(20))
    command.exits(0)
    keeper = box.the("keeper")
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGTSTP:
        os.kill(keeper, number)
    eventually("the agent to exit", lambda: box.squalls() == [keeper])
    (box.folder / "go").write_text("\n")
    box.assert_restored()
    assert (box.folder / "file").read_text() == "b\n"
    assert not list(box.state.glob("*.keeper"))


@cases(who=["agent", "inject"], how=["KILL", "STOP"])
def test_a_held_call_goes_on_when_squall_dies_or_freezes(box, who, how):
    script = "trap '' TERM; sync . && sync . && echo done > file"
    command = inject(box, "syscall.delay", ["sh", "-c", script], calls="sync", delay="50s")
    await_held(box, "sync")
    victim = box.the("agent") if who == "agent" else command.pid
    os.kill(victim, signal.Signals["SIG" + how])
    eventually("the calls to succeed", (box.folder / "file").exists)
    if (who, how) == ("inject", "STOP"):
        os.kill(victim, signal.SIGCONT)
    assert command.wait() != 0
    box.squall("recover").exits(0)
    assert not list(box.state.glob("*.keeper"))


@cases(script={"ends": "sync .", "goes-on": "sync .; exec sleep 50"})
def test_a_dead_keeper_ends_the_run(box, script):
    run = box.run({"fault": "syscall.delay", "calls": "sync", "delay": "50s", "for": "50s",
                   "target": {"command": ["sh", "-c", script]}})
    await_held(box, "sync")
    os.kill(box.the("keeper"), signal.SIGKILL)
    assert "keeper has died" in run.verdict("error", within=10)["reason"]
    assert not list(box.state.glob("*.keeper"))


def test_the_user_who_called_sudo_is_struck_and_keeps_set_uid_programs(box):
    shared = Path("/run/shared")
    shared.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,mode=1777", "none", shared], check=True)
    Path(shutil.copy("/usr/bin/id", shared)).chmod(0o4755)
    sudo = os.environ | {"SUDO_UID": str(NOBODY), "SUDO_GID": str(NOBODY)}
    script = "echo $(id -u) $(./id -u) $(echo x > file || echo failed) $(echo x > g && echo ok)"
    command = inject(box, "syscall.error", ["sh", "-c", script], {"env": sudo, "cwd": shared},
                     calls="open", path=shared / "file").exits(0)
    assert said(command) == [str(NOBODY), "0", "failed", "ok"]


def test_sqlite_meets_a_full_disk_and_a_slow_fsync(box):
    def sqlite(statement):
        return ["sqlite3", str(box.folder / "shop.db"), statement]
    box.output(sqlite("create table orders(id)"))
    full = inject(box, "syscall.error", sqlite("insert into orders values(1)"),
                  calls="file-write", errno="ENOSPC", path=box.folder / "shop.db")
    assert full.wait() != 0 and "disk is full" in full.stderr
    start = time.monotonic()
    inject(box, "syscall.delay", sqlite("insert into orders values(2)"),
           calls="sync", delay=span(0.2)).exits(0)
    assert time.monotonic() - start >= scaled(0.4)
    assert box.output(sqlite("pragma integrity_check; select * from orders")).split() == ["ok", "2"]


STORM = """
import ctypes, signal
libc = ctypes.CDLL(None, use_errno=True)
signals = []
signal.signal(signal.SIGALRM, lambda *_: signals.append(0))
signal.siginterrupt(signal.SIGALRM, sys.argv[1] == "interrupt")
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
fd = create("file")
errors = [ctypes.get_errno() for _ in range(5000) if libc.write(fd, b"x", 1) != 1]
signal.setitimer(signal.ITIMER_REAL, 0)
print(len(signals), len(errors), errors.count(errno.EINTR), os.fstat(fd).st_size)
"""


@on_both
def test_a_storm_of_signals_loses_and_repeats_no_write(box):
    """The kernel can interrupt a call that the keeper has yet to receive, but then says so."""
    for handler in "restart", "interrupt":
        (box.folder / "file").unlink(missing_ok=True)
        command = inject(box, "syscall.error", [*python(STORM), handler],
                         calls="file-write", chance="0%")
        command.wait()
        signals, errors, interrupted, size = map(int, said(command))
        assert signals > 0 and errors == interrupted and size == 5000 - errors
        assert errors == 0 or handler == "interrupt"


def test_with_ptrace_a_storm_of_signals_interrupts_no_write(box):
    command = inject(box, "syscall.error", [*python(STORM), "interrupt"], calls="file-write",
                     path=box.folder / "file", first=3, means="ptrace").exits(0)
    signals, *outcome = map(int, said(command))
    assert signals > 0 and outcome == [3, 0, 4997]


def test_a_command_under_one_fault_can_be_given_another(box):
    script = python("""
fd, start = create("file"), time.monotonic()
os.fsync(fd)
print(time.monotonic() - start >= 0.1, attempt(os.pwrite, fd, b"x", 0))
""")
    inner = [BUILD / "squall", "inject", "syscall.error", "--calls", "pwrite64", "--", *script]
    command = inject(box, "syscall.delay", inner, calls="sync", delay="100ms",
                     path=box.folder / "file").exits(0)
    assert said(command) == ["True", "EIO"]


@cases(calls={"groups": ["file-read", "file-write", "open", "sync", "network"],
              "shell": ["close", "pipe2", "clone"]})
def test_pipelines_are_whole_at_a_chance_of_nothing(box, calls):
    script = "for i in $(seq 60); do true & echo $i | cat | cat >> file; done; wait"
    command = inject(box, "syscall.delay", ["sh", "-c", script], calls=calls, delay="1s",
                     chance="0%")
    command.wait()
    assert (box.folder / "file").read_text().split() == [str(i + 1) for i in range(60)]
