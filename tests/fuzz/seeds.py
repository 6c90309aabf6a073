"""Where each fuzzer starts. The head of its C file says what an input means."""

import json
import struct

from tests.harness.frames import PREFACE, Frame
from tests.harness.project import ROOT


def texts(*lines: str) -> list[bytes]:
    return [line.encode() for line in lines]


def experiments() -> list[bytes]:
    fault = "target: {cgroup: shop}, for: 5s"
    web = "probes:\n  web: {http: 'http://a/', rate: 50/s}\n"
    ours = [b"e" + path.read_bytes() for path in sorted(ROOT.glob("experiments/*/*.yaml"))]
    return ours + texts(
        "pmax_duration: 5m\nfaults: [net.*, process.kill]\nprotect: [postgres, {unit: kubelet}]\n"
        "group_by: zone\nmax_share: 25%\nmin_healthy: 3\ncooldown: 10m\nmin_free_disk: 1GiB\n"
        "require_abort: true\ncommands: [[drain, ...]]\n",
        "pblackout:\n- Fri 16:00 to Mon 08:00 Europe/Berlin\n- Mon-Fri 22:00-06:00 UTC\n"
        "- 2030-03-17 to 2031-12-26 UTC\n",
        "ihosts:\n  a: &a {ssh: 'root@10.0.0.1:22', sudo: true, labels: {role: web}}\n"
        "  b: {<<: *a, addresses: ['::2']}\n  c: {command: [enter, c], squall: /opt/squall}\n"
        "  d: {local: true}\n",
        f"ename: n\n{web}steps:\n- {{use: other.yaml, vars: {{d: 1s}}, repeat: 2}}\n"
        "- approve: Go?\n- {until: web.p95 < 5ms over 2s, timeout: 1m}\n"
        f"\fname: o\nvars: {{d: 2s}}\n{web}abort: web.errors > 5%\nsteps: {{wait: '${{d}}'}}\n",
        f"ename: n\n{web}abort: web.max > 1s\n"
        "hosts: {labels: {role: web}, share: 100%, per: zone}\n"
        "schedule: {random: 'Mon-Fri 09:00-17:00', zone: America/New_York}\nsteps:\n"
        f"- {{fault: net.delay, delay: 1ms..2s, waves: [1, 100%], {fault}}}\n"
        "- {fault: net.partition, hosts: {group: zone}, peer: {hosts: others, port: 80-90},\n"
        f"   {fault}}}\n",
        "ename: n\nschedule: {cron: '@daily', jitter: 20m}\nlimits: {max_hosts: 2}\nprobes:\n"
        "  a: {tcp: '[::1]:7', send: \"PING\\r\\n\", expect: PONG, inside: {container: c}}\n"
        "  b: {dns: db.example, server: 10.0.0.2}\n  c: {grpc: 'a:1', service: s}\n"
        "  d: {http: 'https://a/', bearer: {env: T}, expect_json: {a.0: 1}, expect_status: 2xx}\n"
        "  e: {prometheus: 'http://a', query: up}\n  f: {command: [count]}\nsteps: {wait: 1s}\n",
        f"ename: n\nsteps:\n- {{fault: disk.fill, path: /tmp, size: 1GiB, {fault}}}\n",
        f"ename: n\nsteps:\n- {{fault: net.rate, rate: 1Mbit/s, peer: 10.0.0.0/8, {fault}}}\n",
        f"ename: n\nsteps:\n- {{fault: syscall.error, calls: [fsync], errno: EIO, {fault}}}\n")


def lines(first: str, *messages: object) -> bytes:
    return (first + "".join(json.dumps(message) + "\n" for message in messages)).encode()


def journals() -> list[bytes]:
    def entry(name: str, kind: str, version: int = 1) -> bytes:
        return lines(name, {"version": version, "kind": kind, "what": "a veth", "record": {}})
    return [entry("n", "good") + entry("n", "bad") + entry("e", "good"),
            entry("j", "odd") + entry("e", "good", 2) + b".{\nn\n",
            entry("h", "bad") + entry("h", "bad")]


def messages() -> list[bytes]:
    def envelope(kind: bytes, number: int) -> bytes:
        return b"\1" + kind + struct.pack("!5Q", 7, 8, 1, number, 0) + b"body~~"

    def reports(kind: str, second: int, ending: list[object]) -> list[object]:
        """Two calls in each quarter of a second, for as long as a run lasts."""
        return [{"on": "heartbeat", "type": kind, "probe": 0, "now": now, "complete": now,
                 "served": now, "events": [[1, now - 9], [2, now - 8], [1, now - 5, *ending],
                                           [2, now, *ending]]}
                for now in range(second // 4, 4 * second, second // 4)]

    counters = {"matched": 9, "affected": 3, "details": {"late": 1}, "notes": ["n"], "doubt": "d"}
    return [
        *texts("0", "1", "2", "3"),
        lines("f\0", {"type": "hello", "id": 1}, {"type": "reply", "id": 1}),
        lines("f\1banner\nlogin: ", {"type": "reply", "id": 1}, {"type": "heartbeat"}),
        b"e" + envelope(b"K", 0) + envelope(b"D", 1) + envelope(b"D", 2) + envelope(b"E", 3),
        lines("0", {"on": "plan", "plan": {"process_count": 2, "notes": ["n"], "summary": "s"}},
              {"on": "heartbeat", "type": "counters", "fault": 1, "counters": counters},
              {"on": "reverted", "counters": counters}, {"on": "left", "left": ["a veth"]}),
        lines("0", {"on": "heartbeat", "type": "abort", "reason": "r", "failed": True}),
        lines("0", {"on": "reverted", "error": {"code": "failed", "message": "m"}}),
        lines("1", *reports("calls", 10**6, [0, 200, 7])),
        lines("1", *reports("calls", 10**6, [3, 0, 7])),
        lines("1", {"on": "heartbeat", "type": "calls", "probe": 0, "now": 9, "gap": "g"}),
        lines("2", *(report for report in reports("samples", 10**9, [0, 5, 200, 0, False, 1.5, "d"])
                     for _ in ("h1", "h2"))),
        lines("2", {"on": "runs", "addresses": ["10.0.0.1"], "halted": False, "squall": "1",
                    "runs": [{"run": "r", "name": "n", "strikes": False, "faults": []}]},
              {"on": "reverted"},
              *[{"type": "exited", "fault": 2, "status": 1, "output": "a\nb"}] * 6),
        lines("3", {"on": "heartbeat", "type": "told", "verb": "note", "user": "u", "text": "t"},
              {"type": "told", "verb": "approve", "user": "u", "nonce": "n", "gate": 1})]


def scripts(faults: list[int], *plays: list[bytes]) -> list[bytes]:
    return [bytes([chosen]) + b"~~".join(play) for chosen in faults for play in plays]


def dns() -> list[bytes]:
    plain = b"\0\7\1\0\0\1\0\0\0\0\0\0\2db\0\0\1\0\1"
    extended = b"\0\10\1\0\0\1\0\0\0\0\0\1\1a\4gone\7example\0\0\1\0\1\0\0\x29\4\0\0\0\0\0\0\0"
    answer = b"\0\10\x81\x80" + extended[4:]
    framed = [struct.pack("!H", len(message)) + message for message in (plain, extended, answer)]
    return scripts([0, 1, 2, 4], [b"u" + plain, b"u" + extended + b"=>" + answer, b"x"],
                   [b"c" + framed[0] + framed[1], b"x", b"c" + framed[1], b"s" + framed[2], b"C"])


def http() -> list[bytes]:
    def frame(kind: int, flags: int, stream: int, body: bytes = b"") -> bytes:
        return bytes(Frame(kind, flags, stream, body))

    def field(name: bytes, value: bytes) -> bytes:
        return bytes([0, len(name)]) + name + bytes([len(value)]) + value

    chunked = b"Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\nX-End: 1\r\n\r\n"
    ok = b"sHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"
    # HPACK's 0x83 is POST, 0x86 is http, and 0x88 is 200.
    head = (b"\x83\x86" + field(b":path", b"/a.B/Get") + field(b":authority", b"a.example")
            + field(b"content-type", b"application/grpc"))
    hello = [b"c" + PREFACE + frame(4, 0, 0), b"s" + frame(4, 0, 0)]
    reply = frame(1, 4, 1, b"\x88") + frame(0, 0, 1, b"hi")
    return scripts(
        [0, *(1 << bit for bit in range(8))],
        [b"cPUT /a/b/z HTTP/1.1\r\nHost: a.example\r\nX-User: al\r\n\r\n",
         b"cGET /?q HTTP/1.1\r\nHost: a\r\n\r\nHEAD / HTTP/1.0\r\n\r\n", ok, b"x", ok, b"S"],
        [b"cPOST / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\n" + chunked,
         b"sHTTP/1.1 100 Continue\r\n\r\n", b"d", b"sHTTP/1.1 200 OK\r\n" + chunked, b"x", b"C"],
        [b"cGET /", b"c HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
         b"sHTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n", b"cping"],
        [*hello, b"c" + frame(1, 4, 1, head) + frame(0, 1, 1, b"hi"),
         b"s" + reply + frame(1, 5, 1, field(b"grpc-status", b"14")), b"x",
         b"c" + frame(1, 5, 3, head), b"s" + frame(3, 0, 3, b"\0\0\0\2"),
         b"s" + frame(7, 0, 0, bytes(8))])


def worksheets() -> list[bytes]:
    return [b"0" + (ROOT / "experiments/checkout/fmea.csv").read_bytes(),
            b"2sep=;\r\nItem;Failure mode;S;O;D\r\n"
            b'caf\xe9;"a ""b""\r\nc";7,0;2;3\r\n;\'=d;1;1;1\r\n',
            b"0" + "Component\tFailure mode\tSeverity\tOccurrence\tDetection\na\tb\t1\t2\t3\n"
            .encode("utf-16"),
            b"1title: t\nmodes:\n  - component: a\n    failure_mode: 'b'\n    severity: 9 # c\n"
            b"    occurrence: 2\n    detection: 3\n    cause: \"d\"\n",
            b"2- {component: a, failure_mode: b, severity: 1, occurrence: 2, detection: 3}\n"]


SEEDS = {
    "condition": texts("2web.p99.9 <= 1.5x baseline", "1web.success < 90% over 5s",
                       "1far.p95 > 3x control", "2depth.value != -2e3", "2out.rate > 5/s",
                       "0rare.count == 0", "1out.inflight > 9", "2web.mean < 1m30s"),
    "cron": texts("*/15 9-17 * * mon-fri", "0 0 29 feb */7", "1,2 22-3/2 13 * 5", "@weekly"),
    "dns": dns(),
    "experiment": experiments(),
    "http": http(),
    "journal": journals(),
    "metrics": texts('up\n# TYPE up gauge\nup 1\nother{a="b"} NaN\n',
                     'sum(rate(n{code=~"5..",path!="/"}))\nn{code="500",path="\\"a\\n"} 1e3 17\n'
                     'n{code="503",} 2 # {id="x"} 1\n# EOF\n'),
    "protocol": messages(),
    "units": texts("1d2h3m4.5s", "99.95 %", "-1.5e3", "10Mbit/s", "2GiB", "30/min", "5µs"),
    "worksheet": worksheets(),
}
