"""The command, tcp, dns, grpc and process probes, and probes inside a target, on real servers."""

import os
import signal

from tests.e2e.scenes import GRPC_PEER
from tests.harness import linux
from tests.harness.certificates import Authority
from tests.harness.names import start_dnsmasq
from tests.harness.network import Netns
from tests.harness.services import await_service, start_nginx, start_redis
from tests.harness.testing import cases
from tests.harness.timing import eventually, pace, span
from tests.harness.traffic import Address

HOST_ONLY = True
OK = None
PING = {"send": "PING\r\n", "expect": r"^\+PONG"}


def judge(box, rows, step=None):
    """Each row is a probe and how it ends: OK, a cause of failure, its value, or (why no data,)."""
    probes, expect = {}, []
    for number, (keys, outcome) in enumerate(rows):
        probes[f"p{number}"] = {"rate": pace(5), "timeout": span(2)} | keys
        expect.append(f"p{number}.value == {outcome}" if isinstance(outcome, (int, float))
                      else f"p{number}.success == 100%")
    run = box.run((step or {"wait": span(0.7)}) | {"expect": expect}, probes=probes)
    checks = run.verdict("failed")["checks"]
    assert [check["check"] for check in checks] == expect
    for (keys, outcome), check in zip(rows, checks):
        if isinstance(outcome, str):
            # A request that starts as a fault ends may get through.
            assert check["value"] <= (0.5 if step else 0), (keys, check)
            assert outcome in check["note"], (keys, check)
        elif isinstance(outcome, tuple):
            assert check["value"] is None and outcome[0] in str(check), (keys, check)
        else:
            assert check["ok"], (keys, check)


def shell(script, **keys):
    return {"command": ["sh", "-c", script]} | keys


def test_command_and_process(box):
    start_redis(box, "cache")
    workers = [box.worker("pool") for _ in range(2)]
    broken = box.write("broken", "#!/no/such/interpreter\n")
    broken.chmod(0o755)
    judge(box, [
        ({"command": ["redis-cli", "incrby", "jobs", "0"]}, 0),
        ({"command": ["echo", "$HOME; depth:", "12.5"]}, 12.5),
        (shell("seq 50000"), 50000),
        (shell("cd /proc/$$/fd; set -- *; echo $#"), 4),  # the streams, and the folder itself
        (shell("exit 3", expect_status=[0, 3]), OK),
        (shell("sleep 600 & exit 0"), OK),
        (shell("exit 3"), "exit status 3"),
        (shell("kill $$"), "killed by signal 15"),
        (shell("sleep 600 & wait", timeout=span(0.4)), "timeout"),
        ({"command": ["yes"]}, ("over 1 MiB",)),
        ({"command": [str(broken)]}, ("cannot be run",)),
        ({"process": workers[0].name}, OK),
        ({"process": {"cgroup": "pool"}}, 2),
        ({"process": "no-such-name"}, 0),
        ({"process": "no-such-name"}, "no process"),
    ])
    eventually("the commands to be gone", lambda: not box.running("sleep", "600"))


def test_a_command_without_a_number_has_no_value(box):
    box.run({"wait": span(0.3), "expect": "queue.value < 5"},
            probes={"queue": {"command": ["echo", "none"], "rate": pace(10)}}
            ).verdict("inconclusive")


def test_commands_are_bounded_and_die_with_squall(box):
    run = box.run({"wait": span(60)},
                  probes={"slow": shell("sleep 600 & wait", rate="500/s", timeout="1m")})
    eventually("the commands to pile up", lambda: len(box.running("sleep", "600")) >= 32)
    assert len(box.running("sleep", "600")) == 32
    run.process.kill()
    eventually("the commands to be gone", lambda: not box.running("sleep", "600"))


def test_tcp_and_dns(box):
    start_redis(box, "cache")
    start_dnsmasq(box, "names", box.host, "127.0.0.1", "--local=/test/",
                  "--host-record=db.test,192.0.2.1,2001:db8::1", "--host-record=old.test,192.0.2.2",
                  "--cname=www.test,db.test", "--mx-host=test,db.test,10",
                  "--srv-host=_db._tcp.test,db.test,5432,1,2",
                  "--txt-record=big.test," + ",".join(["x" * 250] * 4) + ",end")
    linux.bind(str(box.write("resolv.conf", "nameserver 127.0.0.1\n")), "/etc/resolv.conf")
    redis, server = {"tcp": "127.0.0.1:6379"}, {"server": "127.0.0.1"}
    judge(box, [
        (redis, OK),
        ({"tcp": "localhost:6379"} | PING, OK),
        ({"tcp": "127.0.0.1:1"}, "connection refused"),
        (redis | {"send": "QUIT\r\n", "expect": "PONG"}, "unexpected reply"),
        (redis | {"expect": "PONG", "timeout": span(0.4)}, "timeout"),
        ({"tcp": "gone.test:6379"}, "name not resolved"),
        ({"dns": "db.test"}, OK),
        (server | {"dns": "www.test", "expect": r"^192\.0\.2\.1$"}, OK),
        (server | {"dns": "db.test.", "type": "AAAA", "expect": "^2001:db8::1$"}, OK),
        (server | {"dns": "test", "type": "MX", "expect": "^10 db.test$"}, OK),
        (server | {"dns": "_db._tcp.test", "type": "SRV", "expect": "^1 2 5432 db.test$"}, OK),
        (server | {"dns": "big.test", "type": "TXT", "expect": "^x{1000}end$"}, OK),
        (server | {"dns": "db.test", "expect": "^10"}, "unexpected answer"),
        (server | {"dns": "old.test", "type": "AAAA"}, "no record"),
        (server | {"dns": "gone.test"}, "NXDOMAIN"),
        (server | {"dns": "other.example"}, "REFUSED"),
        ({"dns": "db.test", "server": "127.0.0.1:1"}, "connection refused"),
    ])


def test_grpc(box):
    authority = Authority(box.folder, "root")
    box.spawn([*GRPC_PEER, "serve", "127.0.0.1:8080"])
    box.spawn([*GRPC_PEER, "serve", "127.0.0.1:8443", authority.issue("server", "127.0.0.1")])
    for port in (8080, 8443):
        await_service(Address("127.0.0.1", port))
    plain, secure = {"grpc": "127.0.0.1:8080"}, {"grpc": "127.0.0.1:8443", "tls": True}
    judge(box, [
        (plain, OK),
        (plain | {"service": "shop.Cart"}, OK),
        (plain | {"service": "shop.Till"}, "health NOT_SERVING"),
        (plain | {"service": "x" * 200}, "code NOT_FOUND"),
        (plain | {"method": "shop.Cart/Get"}, OK),
        (plain | {"method": "/shop.Cart/Fail"}, "code NOT_FOUND"),
        (plain | {"method": "shop.Cart/Fail", "expect_code": ["OK", 5]}, OK),
        (plain | {"method": "shop.Cart/Absent"}, "code UNIMPLEMENTED"),
        (secure | {"ca": str(authority.cert)}, OK),
        (secure, "certificate not trusted"),
        (plain | {"tls": True, "insecure": True}, "handshake failed"),
        ({"grpc": "127.0.0.1:1"}, "connection refused"),
    ])


def test_inside_reaches_what_the_target_does_and_is_not_struck(box):
    wire = box.neighbour()
    start_redis(box, "cache", netns=wire.far.netns)
    start_nginx(box, "web", wire.near)
    start_dnsmasq(box, "names", wire.far.netns, "127.0.0.1", "--address=/test/192.0.2.1")
    redis, site = {"tcp": "127.0.0.1:6379"} | PING, f"http://{wire.near.ipv4}/"
    judge(box, [
        (redis, "connection refused"),
        (redis | {"netns": "far"}, OK),
        (redis | {"inside": {"cgroup": "cache"}}, OK),
        ({"dns": "db.test", "server": "127.0.0.1", "netns": "far"}, OK),
        ({"http": "http://127.0.0.1/"}, OK),
        ({"http": "http://127.0.0.1/", "netns": "far"}, "connection refused"),
        ({"http": site, "netns": "far"}, OK),
        ({"command": ["nsenter", "--net=/run/netns/far", "curl", "-sm", "0.2", site]},
         "exit status"),
    ], {"fault": "net.partition", "target": {"netns": "far"}, "peer": ":80", "for": span(0.8)})


@cases(by=["cgroup", "netns"])
def test_inside_follows_a_restart_and_lets_the_old_namespace_go(box, by):
    # One end of a veth pair shows whether the namespace of the other still exists.
    bench = Netns.create("bench")

    def start():
        redis = start_redis(box, "pod", netns=Netns.create("pod"))
        bench.ip("link add witness type veth peer name eth0 netns pod")
        return redis

    def probed(redis):
        return "cmdstat_ping" in box.output(
            ["nsenter", f"--net=/proc/{redis.pid}/ns/net", "redis-cli", "info", "commandstats"])

    first = start()
    run = box.run({"wait": span(60)}, probes={
        "cache": {"tcp": "127.0.0.1:6379", "inside": {by: "pod"}} | PING})
    eventually("the first to be probed", lambda: probed(first))
    first.kill()
    first.wait()
    bench.ip("netns delete pod")
    eventually("its namespace to end", lambda: "witness" not in bench.ip("link show"))
    second = start()
    eventually("the second to be probed", lambda: probed(second))
    run.process.terminate()
    run.verdict("aborted")


def test_a_silent_agent_is_no_data(box):
    worker = box.worker()
    box.standing_agent()
    agent = box.the("agent")
    try:
        result = box.run(
            {"run": ["sh", "-c", f"kill -STOP {agent}; sleep 0.6; kill -CONT {agent}"],
             "expect": "up.success == 100%"},
            probes={"up": {"process": worker.name, "timeout": "200ms"}}).verdict("inconclusive")
    finally:
        os.kill(agent, signal.SIGCONT)
    assert "up.success" in result["reason"] and "failed" not in result["reason"]


def test_refusals(box):
    box.worker("both")
    box.worker("both", box.netns("far"))
    redis = {"tcp": "127.0.0.1:6379"}
    for keys, reason in [({"command": ["no-such-program"]}, "no program 'no-such-program'"),
                         (redis | {"netns": "absent"}, "absent does not exist"),
                         (redis | {"inside": {"process": "no-such-name"}}, "cannot run inside"),
                         (redis | {"inside": {"cgroup": "both"}}, "several network namespaces")]:
        file = box.experiment({"run": ["touch", "begun"]}, probes={"it": keys})
        for flags in ([], ["--dry-run"]):
            assert reason in box.squall("run", "--json", *flags, file).verdict("refused")["reason"]
    assert not (box.folder / "begun").exists()


def test_bad_keys(desk):
    for keys, message in [
        ({"command": "redis-cli ping"}, "a command is a list"),
        ({"command": ["true"], "expect_status": 256}, "255"),
        ({"command": ["true"], "netns": "far"}, "has no 'netns'"),
        ({"tcp": "127.0.0.1"}, "one host and one port"),
        ({"tcp": ":80"}, "one host and one port"),
        ({"tcp": "127.0.0.0/8:80"}, "one host and one port"),
        ({"tcp": "localhost:80", "netns": "a", "inside": {"netns": "b"}}, "only one"),
        ({"http": "http://localhost/", "netns": "a", "keep_alive": True}, "no 'keep_alive'"),
        ({"dns": "a..test"}, "expected a name"),
        ({"dns": "a.test", "type": "AAA"}, "AAAA"),
        ({"dns": "a.test", "netns": "far"}, "needs a 'server'"),
        ({"grpc": "localhost:1", "method": "Get"}, "full name"),
        ({"grpc": "localhost:1", "expect_code": "OK"}, "needs a 'method'"),
        ({"grpc": "localhost:1", "insecure": True}, "needs 'tls: true'"),
        ({"process": {"proces": "x"}}, "process"),
    ]:
        file = desk.experiment({"wait": "1s"}, probes={"it": keys})
        assert message in desk.squall("check", file).exits(2).output, keys
