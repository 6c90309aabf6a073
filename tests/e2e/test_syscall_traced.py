"""System call faults on processes that are already running."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from tests.harness import linux
from tests.harness.kernels import guest_sample, on_both
from tests.harness.sandbox import listens
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span

HOST_ONLY = True
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


class Service:
    def __init__(self, box):
        (box.folder / "data").mkdir(exist_ok=True)
        program = Path(__file__).with_name("traced_program.py")
        self.process = box.spawn([sys.executable, "-IS", program], "shop", cwd=box.folder, **PIPES)
        self.pid = self("os.getpid()")

    def begin(self, code):
        print(code, file=self.process.stdin, flush=True)

    def finish(self):
        outcome, self.took = json.loads(self.process.stdout.readline())
        return outcome

    def __call__(self, code):
        self.begin(code)
        return self.finish()

    def await_held(self):
        def held():
            return "tracing stop" in Path(f"/proc/{self.pid}/status").read_text()
        eventually("a held call", lambda: held() and (pause(0.05) or held()))


def traced(pid):
    return "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()


def test_sqlite(box):
    service = Service(box)
    insert, spare = "attempt(insert, 'data/db')", "attempt(insert, 'database')"
    where = {"pid": service.pid, "path": box.folder / "data"}
    assert service(insert) == "ok"
    for calls, error, seen in [("file-write", "ENOSPC", "SQLITE_FULL"),
                               ("sync", "EIO", "SQLITE_IOERR_FSYNC")]:
        with box.fault("syscall.error", calls=calls, errno=error, **where):
            assert (service(insert), service(spare)) == (seen, "ok")
    with box.fault("syscall.delay", calls="sync", delay="200ms", **where):
        assert service(insert) == "ok" and service.took >= 0.2
    assert not traced(service.pid) and service(insert) == "ok"
    assert service("sqlite3.connect('data/db').execute('select count(*), (select * from "
                   "pragma_integrity_check) from t').fetchone()") == [3, "ok"]


@cases(failure={"ENOSPC": ("file-write", "ENOSPC", "No space left on device"),
                "EIO": ("sync", "EIO", "Input/output error")})
def test_redis(box, failure):
    """With `appendfsync always` Redis exits on either error, and must come back with its data."""
    data, door, log = box.folder / "data", box.folder / "redis.sock", box.folder / "redis.log"
    data.mkdir()

    def start():
        server = box.spawn(["redis-server", "--port", "0", "--unixsocket", door, "--dir", data,
                            "--appendonly", "yes", "--appendfsync", "always", "--logfile", log])
        eventually("Redis", lambda: listens(door) and ask("PING") == "+PONG")
        return server

    def ask(line):
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(door))
            sock.sendall(line.encode() + b"\r\n")
            return sock.recv(999).decode().strip()

    server = start()
    with box.fault("syscall.delay", calls="sync", delay="200ms", pid=server.pid, path=data):
        began = time.monotonic()
        assert ask("SET kept 1") == "+OK" and time.monotonic() - began >= 0.2
    assert ask("INCR kept") == ":2" and not traced(server.pid)
    calls, error, text = failure
    with box.fault("syscall.error", calls=calls, errno=error, pid=server.pid, path=data):
        assert ask("SET lost 1") == "" and server.wait(scaled(10)) == 1
    assert text in log.read_text()
    start()
    assert ask("INCR kept") == ":3"


@on_both
def test_threads_children_and_newcomers_are_struck_and_waits_are_not_broken(box):
    service = Service(box)
    assert service("confine()") == 0
    service("list(POOL.map(time.sleep, [0.02] * 4))")
    service("(waiting := POOL.submit(raw_wait, 100000)).done()")
    with box.fault("syscall.error", calls=["pwrite64", "mkdir", "mkdirat"], errno="EDQUOT",
                   cgroup="shop"):
        assert service("write('a')") == "EDQUOT"
        assert set(service("list(POOL.map(write, 'abcdefgh' * 8))")) == {"EDQUOT"}
        assert service("shell('mkdir new; exit $?')")[0] == 1
        newcomer = Service(box)
        eventually("the newcomer", lambda: newcomer("write('a')") == "EDQUOT")
    assert (box.folder / "a").read_text() == "" and not (box.folder / "new").exists()
    assert service("[write('a'), waiting.done()]") == ["ok", False]


def test_busy_threads_all_get_on_and_one_may_exec(box):
    service = Service(box)
    service("[POOL.submit(lambda: any(LIBC.getppid() < 0 for _ in range(10**9))) and 0 "
            "for _ in range(12)]")
    with box.fault("syscall.error", calls="pwrite64", pid=service.pid):
        assert service("POOL.submit(write, 'a').result(20)") == "EIO"
        service.begin("POOL.submit(os.execv, '/bin/sh', ['sh', '-c', 'echo [0,0]; exec \"$@\"', "
                      "'sh', *sys.orig_argv]).result()")
        service.finish()
        assert service("write('a')") == "EIO"
    assert service("write('a')") == "ok"


def test_a_static_go_program_and_a_protected_child(box):
    service = Service(box)
    script = box.write("data/script.sh", "true\n")
    formatter = box.spawn(["shfmt"], "shop", stderr=subprocess.PIPE, stdin=subprocess.PIPE,
                          stdout=open(box.folder / "data/out", "w"))
    for name in ("ledger", "sshd"):
        shutil.copy("/bin/cat", box.folder / name)
    with box.fault("syscall.error", calls=["file-read", "file-write"], errno="ENOSPC",
                   pid=[service.pid, formatter.pid], path=script.parent,
                   policy=box.write("policy.yaml", {"protect": "ledger"})):
        assert "no space left" in formatter.communicate("true\n")[1]
        assert [service(f"shell('{name} {script}')")[0]
                for name in ("cat", "shfmt", "./ledger", "./sshd")] == [1, 1, 0, 0]


def test_groups_first_chance_and_pulse(box):
    service = Service(box)
    both = "[write('a'), attempt(os.write, PAIR[0].fileno(), b'x')]"
    with box.fault("syscall.error", calls="network", pid=service.pid):
        assert service(both) == ["ok", "EIO"]
    keys = {"calls": "file-write", "pid": service.pid}
    with box.fault("syscall.error", first=2, **keys):
        assert [service(both) for _ in range(3)] == [["EIO", "ok"]] * 2 + [["ok", "ok"]]
    with box.fault("syscall.error", chance="25%", **keys):
        assert 48 < service("[write('a') for _ in range(400)].count('EIO')") < 152
    run = box.run({"fault": "syscall.delay", "calls": "pwrite64", "delay": "1m", "for": span(1),
                   "target": {"pid": service.pid},
                   "pulse": {"active": span(0.2), "idle": span(0.2)}})
    for _ in range(2):
        eventually("a call held until the rest",
                   lambda: service("write('a')") and scaled(0.05) < service.took < scaled(0.6))
    run.verdict("passed")


def test_faults_overlap_and_hold_only_their_own_thread(box):
    service, other = Service(box), Service(box)
    keys = {"calls": "pwrite64", "pid": service.pid}
    with box.fault("syscall.delay", delay="100ms", **keys):
        with box.fault("syscall.delay", delay="150ms", **keys), box.fault("syscall.error", **keys):
            assert service("write('a')") == "EIO" and service.took >= 0.25
        other.begin("raw_wait(100000)")
        with box.fault("syscall.delay", delay="1m", calls="pwrite64", cgroup="shop"):
            service("(held := POOL.submit(write, 'a')).done()")
            assert service("time.sleep(0.2) or held.done()") is False
        assert service("held.result(5)") == "ok"
        eventually("the other to be let go", lambda: not traced(other.pid))
        assert traced(service.pid)
    other.process.kill()
    assert other.process.stdout.read() == ""


def test_at_no_chance_programs_behave_the_same(box):
    service = Service(box)
    scripts = ["yes | head -n 20000 | sort | uniq -c; echo ${PIPESTATUS[@]}",
               "trap 'echo caught' USR1; kill -USR1 $$; (exit 7); echo $?; kill -TERM $$",
               "set -m; sleep 9 & kill -STOP $!; wait $!; echo $?; kill -CONT $!; kill $!",
               "timeout 0.05 sleep 9; echo $?; seq 20 | xargs -P4 -n1 true; shfmt <<< 'a  b'"]
    before = [service(f"shell({script!r})") for script in scripts]
    with box.fault("syscall.error", calls=["read", "write"], chance="0%", pid=service.pid):
        assert [service(f"shell({script!r})") for script in scripts] == before
        service.begin("raw_wait(300)")
        for _ in range(20):
            os.kill(service.pid, signal.SIGWINCH)
            time.sleep(0.02)
        assert service.finish() == 0
        os.kill(service.pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(service.pid, os.WUNTRACED)[1])
        service.begin("write('late')")
        pause(0.1)
    eventually("it to stay stopped", lambda: linux.is_stopped(service.pid))
    assert not (box.folder / "late").exists()
    os.kill(service.pid, signal.SIGCONT)
    assert service.finish() == "ok"


def test_a_thread_that_is_stuck_in_vfork_does_not_hold_up_the_end(box):
    service = Service(box)
    os.mkfifo(box.folder / "fifo")
    service.begin("os.waitpid(os.posix_spawn('/bin/true', ['true'], {}, "
                  "file_actions=[(os.POSIX_SPAWN_OPEN, 9, 'fifo', os.O_RDONLY, 0)]), 0)[1]")
    eventually("the vfork", Path(f"/proc/{service.pid}/task/{service.pid}/children").read_text)
    with box.fault("syscall.delay", calls="sync", delay="1s", pid=service.pid):
        assert traced(service.pid)
    assert not traced(service.pid)
    (box.folder / "fifo").write_text("")
    assert service.finish() == 0


@on_both
@cases(ending={"KILL": signal.SIGKILL, "STOP": signal.SIGSTOP})
@guest_sample("KILL")
def test_a_held_call_goes_on_when_the_agent_dies_or_freezes(box, ending):
    service = Service(box)
    box.detach("syscall.delay", calls="pwrite64", delay="1m", pid=service.pid)
    service.begin("write('a')")
    service.await_held()
    os.kill(box.the("agent"), ending)
    assert service.finish() == "ok" and service.took < scaled(5)
    assert not traced(service.pid) and service("write('a')") == "ok"


def test_the_plan_and_its_refusals(box):
    service = Service(box)
    step = {"fault": "syscall.delay", "calls": "sync", "delay": "1s", "for": "1s",
            "target": {"pid": service.pid}}
    plan = box.squall("run", "--dry-run", box.experiment(step)).exits(0).output
    assert "ptrace, which slows" in plan
    unable = box.squall("run", box.experiment(step),
                        through=["setpriv", "--bounding-set", "-sys_ptrace"])
    assert "CAP_SYS_PTRACE" in unable.exits(4).output
    rival = box.spawn(["strace", "-qqo", "/dev/null", "-p", str(service.pid)])
    eventually("strace", lambda: traced(service.pid))
    assert f"already traced by PID {rival.pid}" in box.run(step).exits(4).output
    for keys, nearest in [({"calls": "fsynk"}, "fsync"),
                          ({"calls": "sync", "errno": "ENOSPACE"}, "ENOSPC")]:
        assert nearest in box.inject("syscall.error", pid=service.pid, **keys).exits(2).output


EXECS_WHEN_TRACED = """
import os, sys, threading, time
def watch():
    while "TracerPid:\\t0" in open("/proc/self/status").read():
        time.sleep(0.0002)
    os.execv(sys.executable, [sys.executable, "-IS", sys.argv[1]])
for _ in range(600):
    threading.Thread(target=time.sleep, args=[99]).start()
threading.Thread(target=watch).start()
print(flush=True)
time.sleep(99)
"""


def test_a_process_that_execs_while_its_threads_are_seized_is_struck(box):
    program = Path(__file__).with_name("traced_program.py")
    process = box.spawn([sys.executable, "-ISc", EXECS_WHEN_TRACED, program], "shop",
                        cwd=box.folder, **PIPES)
    process.stdout.readline()
    with box.fault("syscall.error", calls="pwrite64", pid=process.pid):
        print("write('a')", file=process.stdin, flush=True)
        assert "EIO" in process.stdout.readline()
    assert not traced(process.pid)


def test_a_traced_target_runs_on_when_the_agent_and_the_warden_freeze(box):
    service = Service(box)
    box.detach("syscall.delay", calls="pwrite64", delay="1m", pid=service.pid)
    warden = box.the("warden")
    for pid in (warden, box.the("agent")):
        os.kill(pid, signal.SIGSTOP)
    eventually("the tracer to go", lambda: not traced(service.pid))
    assert service("write('a')") == "ok"
    os.kill(warden, signal.SIGCONT)
