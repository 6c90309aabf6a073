"""What no fault strikes passes as it was sent, and what is ambiguous does not pass."""

import random
from concurrent.futures import ThreadPoolExecutor

from tests.bench.usage import resident_mib
from tests.e2e.lanes import Run
from tests.e2e.rawhttp import UNAVAILABLE, Stage, carry, exchange, request, response, step
from tests.harness.sanitizers import SANITIZED
from tests.harness.timing import pause

HOST_ONLY = True

CHUNKED = "Transfer-Encoding: chunked"
CHUNKS = b'5;a="b c"\r\nhello\r\n00A\r\n0\r\n\r\nGET /\r\n0\r\nSum: 1\r\n\r\n'
CHUNKED_HEAD = f"HTTP/1.1 200 OK\r\n{CHUNKED}\r\n\r\n".encode()

EXCHANGES = [
    (request("/a", "x-ODD:\t spaced  ", "Empty:", "Name: café"), response(b"", "x:y")),
    (request("/café?{a}|b", method="FROBNICATE", body=request("/bad")), response()),
    (request("*", method="OPTIONS"), b"HTTP/1.1 200\r\nContent-Length: 0\r\n\r\n"),
    (request("/a", CHUNKED, method="POST") + CHUNKS, CHUNKED_HEAD + CHUNKS),
    (request("/a", "Transfer-Encoding: gzip, Chunked") + CHUNKS, response()),
    (request("/a", method="HEAD"), response().removesuffix(b"fine")),
    (request("/a", method="HEAD"), CHUNKED_HEAD),
    (request("/a"), b"HTTP/1.1 204 No Content\r\n\r\n"),
    (request("/a"), b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"),
    (request("/a"), b"HTTP/1.1 103 Early Hints\r\nLink: </b>\r\n\r\n" + response()),
    (request("/a", "Connection: Upgrade", "Upgrade: h2c", body=b"declined"), response()),
    (request("/a"), response(b"fine", "Connection: Upgrade", "Upgrade: h2")),
    (request("a.test:1", method="CONNECT"), response().replace(b"200 OK", b"403 Forbidden")),
    (b"GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", response(b"", "Connection: keep-alive")),
]


def assert_still_read(client):
    client.send(request("/bad"))
    client.expect(UNAVAILABLE)


def test_unmatched_requests_pass_byte_for_byte(box):
    stage = Stage(box)
    run = Run(box, step("http.error", "/bad"))
    with stage.call() as (client, server):
        client.trickle(request("/bad"))
        client.expect(UNAVAILABLE)
        for asked, answer in EXCHANGES:
            exchange(client, server, asked, answer)
            assert_still_read(client)
        for asked, answer in EXCHANGES[2:6]:
            client.trickle(asked)
            server.expect(asked)
            server.trickle(answer)
            client.expect(answer)
        exchange(client, server, *map(b"".join, zip(*EXCHANGES[:10])))
        exchange(client, server, request("/a", "Cookie: " + "c" * 60000))

        client.send(request("/a") * 600)
        for _ in range(600):
            server.expect(request("/a"))
            carry(server, client, response())

        exchange(client, server, request("/a", "Expect: 100-continue", "Content-Length: 4"),
                 b"HTTP/1.1 100 Continue\r\n\r\n")
        exchange(client, server, b"body")
        exchange(client, server, request("/early", "Content-Length: 4"))
        carry(client, server, b"body")
        assert_still_read(client)

        carry(client, server, request("/a"))
        client.shut()
        assert server.read() == b""
        carry(server, client, b"HTTP/1.1 200 OK\r\n\r\nup to the end")
        server.close()
        assert client.read() == b""

    for asked, answer in [
        (request("/a", "Connection: Upgrade", "Upgrade: websocket"),
         b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"),
        (request("a.test:1", method="CONNECT"), b"HTTP/1.1 200 Connection established\r\n\r\n"),
        (b"*1\r\n$4\r\nPING\r\n", b"+PONG\r\n"), (b"GET /key\r\n", b"$-1\r\n"), (b"ping", b"pong"),
        (b"\0\0\0\x08\x04\xd2\x16\x2f", b"N"), (b"OPTIONS * RTSP/1.0\r\n\r\n", b"RTSP/1.0 200\r\n"),
        (b"", b"220 mail.test ready\r\n"), (b"INFO served GET /a HTTP/1.1 200\n", b"noted"),
    ]:
        with stage.call() as (client, server):
            exchange(client, server, asked, answer + b"\0\n")
            exchange(client, server, request("/bad"), b"\xff\r")
            server.shut()
            assert client.read() == b""
            carry(client, server, b"still heard")
    with stage.call() as (client, server):
        exchange(client, server, request("/a", method="FROBNICATE"))
        assert_still_read(client)
    details = run.stop()[0]["details"]
    assert (details["other_protocol"], details["malformed"]) == (9, 0)


def test_huge_bodies_wait_for_a_slow_reader_in_flat_memory(box):
    stage = Stage(box)
    run = Run(box, step("http.delay", "/held", delay="100ms"))
    block, count = random.Random(1).randbytes(1 << 20), 96

    def stream(source, sink, head, piece, tail):
        def send():
            for part in [head, *[piece] * count, tail]:
                source.send(part)

        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send)
            pause(0.25)
            assert not sending.done()
            sink.expect(head)
            for _ in range(count):
                sink.expect(piece)
            sink.expect(tail)

    with stage.call() as (client, server):
        exchange(client, server, request("/warm"))
        before = resident_mib(box.the("agent"), "VmHWM")
        stream(client, server, request("/held", f"Content-Length: {count << 20}"), block, b"")
        stream(server, client, CHUNKED_HEAD, b"100000\r\n" + block + b"\r\n", b"0\r\n\r\n")
        # ASan keeps freed memory for a while.
        assert SANITIZED or resident_mib(box.the("agent"), "VmHWM") - before < 8
    run.stop()


BAD_FIELDS = [
    "Content-Length: 1\r\nContent-Length: 2", "Content-Length: 1\r\nContent-Length: 1",
    "Content-Length: 1, 1", "Content-Length: +1", "Content-Length: -1", "Content-Length: 0x1",
    "Content-Length: 1 1", "Content-Length:", "Content-Length: 99999999999999999999",
    f"Content-Length: 1\r\n{CHUNKED}", f"{CHUNKED}\r\nContent-Length: 1",
    "Transfer-Encoding:\r\nContent-Length: 1", "Content-Length : 1", "Transfer-Encoding\t: chunked",
    "A: b\rContent-Length: 1", "A: b\nContent-Length: 1", "A: b\r\n c", "A: b\0c", "A b: c", ": b",
    "No colon",
]
BAD_CODINGS = ["gzip", "chunked, gzip", "xchunked", "chunked, chunked", f"chunked\r\n{CHUNKED}",
               "chunked\r\nTransfer-Encoding: identity", "\vchunked", ""]
BAD_CHUNKS = [b"z\r\n", b"-1\r\n", b"0x1\r\n", b"\r\n", b"1\na\r\n", b"1\r\naXX", b"1\r\na\n",
              b"1;a\nb\r\na\r\n", b"1\ra\r\n", b"10000000000000001\r\na\r\n", b"0\r\n\n",
              b"0\r\nA: b\n\r\n", b"0\r\nA : b\r\n\r\n", b"0\r\n: b\r\n\r\n",
              b"0\r\nA: b\r\n \r\n\r\n"]


def test_ambiguous_messages_are_refused_and_nothing_slips_past(box):
    stage = Stage(box)
    run = Run(box, step("http.error", "/bad"))
    tail = b"0\r\n\r\n" + request("/hidden")
    heads = [request("/a", field) for field in [*BAD_FIELDS, "Host: other"]]
    heads += [request("/a", f"Transfer-Encoding: {coding}") for coding in BAD_CODINGS]
    heads += [b"GET /a HTTP/1.1\n\n", b"GET  /a HTTP/1.1\r\n\r\n", b"GET /a b HTTP/1.1\r\n\r\n",
              b"GET\t/a HTTP/1.1\r\n\r\n", f"POST /a HTTP/1.0\r\n{CHUNKED}\r\n\r\n".encode()]
    large = [request("/a", "A: " + "b" * 66000), request("/" + "a" * 66000),
             request("/a", *["A: b"] * 1100)]

    def outcome(sent, before=b""):
        """The status that the client gets, and what the server does."""
        with stage.call() as (client, server):
            carry(client, server, before)
            client.send(sent + tail)
            if not server.is_silent(1) and (seen := server.sock.recv(200)):
                return None, seen
            return int(client.read()[9:12]), b""

    for head in heads:
        assert outcome(head) == (400, b"")
    assert [outcome(head) for head in large] == [(431, b"")] * len(large)
    for chunk in BAD_CHUNKS:
        assert outcome(chunk, request("/a", CHUNKED)) == (400, b"")

    with stage.call() as (client, server):
        client.send(request("/a") + heads[0])
        server.expect(request("/a"))
        carry(server, client, response())
        assert client.read().startswith(b"HTTP/1.1 400 ") and server.read() == b""

    for field in BAD_FIELDS:
        with stage.call() as (client, server):
            carry(client, server, request("/a"))
            server.send(f"HTTP/1.1 200 OK\r\n{field}\r\n\r\nx".encode())
            assert client.read(13) == b"HTTP/1.1 502 ", field
    refused = len(heads) + len(large) + len(BAD_CHUNKS) + 1 + len(BAD_FIELDS)
    assert run.stop()[0]["details"]["malformed"] == refused
