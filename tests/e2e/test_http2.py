"""HTTP/2 through the interceptor: between real programs, and then frame by frame."""

import contextlib
import random
import re
import struct
import subprocess

from tests.bench.usage import resident_mib
from tests.e2e.lanes import Run, step
from tests.harness.frames import (CANCEL, DATA, END, END_HEADERS, GOAWAY, HEADERS, INTERNAL_ERROR,
                                  OK, REFUSED, RESET, SETTINGS, WINDOW, Frame, Peer, Stage, goaway,
                                  request, reset, response)
from tests.harness.sanitizers import SANITIZED
from tests.harness.services import await_service
from tests.harness.timing import pause, scaled, span
from tests.harness.traffic import Address

HOST_ONLY = True
MIB = 1 << 20
ERROR = ("http.error", {"path": "/bad"})
LOSE = ("http.lose", {"path": "/lose"})
TWICE = ("http.duplicate", {"path": "/twice"})
HOLD = ("http.delay", {"path": "/hold", "delay": span(30)})


def start(box, *faults):
    return Run(box, *[step(kind, 8080, **keys) for kind, keys in faults])


def outcomes(result):
    """Of faults that end together, only the last counts the calls that are still under way."""
    return [result["details"][key]
            for key in ("answered", "client_gave_up", "server_gave_up", "cut")]


def start_nghttpd(box, *options):
    far = box.neighbour().far
    box.worker("shop")
    for name in ("ok", "request", "response", "body"):
        box.write(name, "ready\n")
    box.spawn(["nghttpd", "--no-tls", "-d", box.folder, *options, "8080"], "web", far.netns)
    await_service(Address(far.ipv4, 8080))
    return f"http://{far.ipv4}:8080"


def test_a_fault_strikes_one_stream_of_a_connection(box):
    site = start_nghttpd(box, "--trailer", "x-sum: 7")
    places = ["request", "response", "body"]
    run = start(box, ("http.error", {"path": "/bad", "status": 429, "reply_body": "slow down\n",
                                     "reply_headers": {"Retry-After": "3"}}),
                *[("http.delay", {"path": f"/{at}", "at": at, "delay": span(0.6)})
                  for at in places])
    paths = [*places, "bad", "ok"]
    log = box.output(["nghttp", "-v", "--no-dep", "-t", "9", *[f"{site}/{p}" for p in paths]],
                     "shop")

    def late(pattern):
        return {paths[int(stream) // 2] for seconds, stream
                in re.findall(rf"\[ *([\d.]+)\] recv {pattern}", log)
                if float(seconds) >= scaled(0.6)}

    assert late(r"\(stream_id=(\d+)\) :status") == {"request", "response"}
    assert late(r"DATA frame <.*stream_id=(\d+)>") == set(places)
    assert log.count(":status: 200") == log.count("x-sum: 7") == log.count("ready\n") == 4
    for part in ("(stream_id=7) :status: 429", "retry-after: 3", "slow down\n"):
        assert part in log
    for path, length in (("bad", 10), ("ok", 6)):
        head = box.output(["curl", "-sS", "--http2-prior-knowledge", "-m", "5", "-I", "-w",
                           "%{exitcode}", f"{site}/{path}"], "shop")
        assert f"content-length: {length}\n" in head and head.endswith("\n\n0")
    results = run.stop()
    assert [result["affected"] for result in results] == [2, 1, 1, 1]
    assert outcomes(results[0]) == [7, 0, 0, 0]


def test_many_streams_and_large_bodies_pass_in_flat_memory(box):
    site = start_nghttpd(box, "--echo-upload", "--max-concurrent-streams", "200")
    large = box.write("large", random.Random(1).randbytes(32 * MIB))
    run = start(box, ERROR)
    agent = box.the("agent")
    before = resident_mib(agent)
    curl = ["curl", "-sS", "--http2-prior-knowledge", "-m", "20", "-o", box.folder / "copy", "-w",
            "%{http_code} %{exitcode}"]
    for words in ([f"{site}/large"], ["-T", large, f"{site}/echo"]):
        assert box.output(curl + words, "shop") == "200 0"
        assert (box.folder / "copy").read_bytes() == large.read_bytes()
    slow = box.spawn(["nghttp", "-w", "30", "-W", "30", f"{site}/large"], "shop",
                     stdout=subprocess.PIPE)
    pause(0.3)
    # ASan keeps freed memory for a while.
    assert SANITIZED or resident_mib(agent) < before + 8
    assert slow.stdout.buffer.read() == large.read_bytes()
    assert ":status: 503" in box.output(["nghttp", "-nv", "-d", large, f"{site}/bad"], "shop")
    load = box.output(["h2load", "-n", "8000", "-c", "4", "-m", "100", f"{site}/ok", f"{site}/bad"],
                      "shop")
    assert "4000 2xx, 0 3xx, 0 4xx, 4000 5xx" in load
    assert outcomes(run.stop()[0]) == [8004, 0, 0, 0]


def test_what_follows_an_upgrade_to_h2c_passes_unseen(box):
    stage = Stage(box)
    run = start(box, ERROR)
    curl = ["curl", "-sS", "--http2", "-m", "5", "-w", "%{http_version} %{http_code}\n"]
    site = f"http://{stage.address}"
    client = box.spawn([*curl, f"{site}/ok", f"{site}/bad"], "shop", stdout=subprocess.PIPE)
    sock = stage.listener.accept()[0]
    assert b"Upgrade: h2c" in sock.recv(4096)
    sock.sendall(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
    server = Peer(sock)
    server.send(response(1))
    assert any(frame.stream == 3 for frame in iter(server.receive, None))
    server.send(response(3))
    assert client.communicate()[0] == "2 200\n2 200\n"
    assert box.output([*curl, f"{site}/bad"], "shop") == "1.1 503\n"
    assert run.stop()[0]["affected"] == 1


def test_a_lost_or_doubled_stream_leaves_the_rest(box):
    stage = Stage(box)
    run = start(box, LOSE, TWICE)
    client, server = stage.connect()
    client.send(request(1, "/lose"), request(3, "/twice", 0), Frame(DATA, END, 3, b"order"))
    assert server.receive().stream == 1
    server.send(response(1))
    for stream, body in ((3, b"first"), (5, b"second")):
        assert server.receive()[:3] == (HEADERS, END_HEADERS, stream)
        assert server.receive() == Frame(DATA, END, stream, b"order")
        server.send(response(stream, 0), Frame(DATA, END, stream, body))
    assert [client.receive(), client.receive()] == [response(3, 0), Frame(DATA, END, 3, b"first")]
    client.send(request(5, "/ok"))
    server.send(response(server.receive().stream))
    assert client.receive() == response(5)
    results = run.stop()
    assert [frame for frame in client.rest() if frame.stream] == [reset(1, INTERNAL_ERROR)]
    assert [result["affected"] for result in results] == [1, 1]
    assert [2, 0, 1, 0] in map(outcomes, results)


def test_resets_pass_either_way(box):
    stage = Stage(box)
    run = start(box, HOLD)
    client, server = stage.connect()
    client.send(request(1, "/"), request(3, "/"), request(5, "/", 0), request(7, "/", 0))
    assert [server.receive().stream for _ in range(4)] == [1, 3, 5, 7]
    client.send(reset(1, CANCEL))
    assert server.receive() == reset(1, CANCEL)
    broken = [response(3, 0), Frame(DATA, 0, 3, b"half"), reset(3, CANCEL)]
    server.send(*broken)
    assert [client.receive() for _ in broken] == broken

    # Either side may call off an upload that has been answered.
    server.send(response(5), reset(5, 0))
    assert [client.receive(), client.receive()] == [response(5), reset(5, 0)]
    server.send(response(7))
    assert client.receive() == response(7)
    client.send(reset(7, 0))
    assert server.receive()[:3] == (RESET, 0, 7)

    client.send(request(9, "/"))
    server.send(reset(server.receive().stream, REFUSED))
    assert client.receive() == reset(9, REFUSED)
    client.send(*[request(stream, path) + bytes(reset(stream, CANCEL))
                  for stream, path in zip(range(11, 4011, 2), ["/hold", "/"] * 1000)])
    client.settle()
    assert outcomes(run.stop()[0]) == [2, 2001, 2, 0]


def test_the_client_learns_of_the_servers_limit_and_of_its_end(box):
    stage = Stage(box)
    run = start(box, HOLD, LOSE)
    limit = struct.pack(">HI", 3, 5)
    client, server = stage.connect(limit)
    assert limit in client.receive(SETTINGS).payload
    client.send(request(1, "/"), request(3, "/hold"))
    assert server.receive().stream == 1
    server.send(goaway(1), response(1))
    frames = client.rest()
    assert [frame for frame in frames if frame.stream] == [response(1), reset(3, REFUSED)]
    assert frames[-1] == goaway(3)

    client, server = stage.connect()
    client.send(request(1, "/"))
    server.send(response(server.receive().stream, 0), Frame(DATA, 0, 1, b"half"))
    assert [client.receive(), client.receive()] == [response(1, 0), Frame(DATA, 0, 1, b"half")]
    server.close()
    assert not any(frame.stream for frame in client.rest())

    # A lost response keeps the connection open, but not the streams beside it.
    client, server = stage.connect()
    client.send(request(1, "/lose"), request(3, "/"))
    assert [server.receive().stream, server.receive().stream] == [1, 3]
    server.send(response(1))
    server.settle()
    server.close()
    assert client.receive() == reset(3, INTERNAL_ERROR)
    assert [1, 0, 4, 0] in map(outcomes, run.stop())


def test_streams_finish_at_the_end_and_an_endless_one_is_cut(box):
    stage = Stage(box)
    run = start(box, (HOLD[0], HOLD[1] | {"drain": span(0.8)}))
    client, server = stage.connect()
    client.send(request(1, "/hold"), request(3, "/endless"))
    server.send(response(server.receive().stream, 0))
    assert client.receive() == response(3, 0)
    box.note_bpf_objects()
    run.command.process.terminate()
    assert client.receive(GOAWAY).kind == GOAWAY
    server.send(response(server.receive().stream), Frame(DATA, 0, 1, b"more"))
    assert sorted(client.rest()) == [Frame(DATA, 0, 3, b"more"), response(1)]
    assert outcomes(run.finish("aborted")[0]) == [1, 0, 0, 1]


def garble(chance, frames):
    damaged = bytearray(b"".join(map(bytes, frames)))
    for _ in range(chance.randrange(3)):
        damaged[chance.randrange(len(damaged))] = chance.choice([0, 1, 3, 4, 5, 8, 9, 255])
    return bytes(damaged)


def test_malformed_frames_and_oversized_heads_are_refused(box):
    stage = Stage(box)
    run = start(box, ERROR, LOSE, TWICE, HOLD)
    agent = box.the("agent")
    client, server = stage.connect()
    heads = [{f"x-{number}": "v" * 30000 for number in range(3)},
             {f"x-{number}": "v" for number in range(1100)},
             {"x-split": "a\r\nb: c"}, {"transfer-encoding": "chunked"}, {"content-length": "5"}]
    for stream, head in zip(range(1, 99, 2), heads):
        client.send(request(stream, "/", **head))
        assert client.receive()[:3] == (RESET, 0, stream)
    client.send(request(99, "/"))
    assert server.receive().stream == 1
    server.send(Frame(HEADERS, END | END_HEADERS, 1, OK + OK))
    assert client.receive()[:3] == (RESET, 0, 99)
    client.send(Frame(WINDOW, 0, 0, b"short"))
    assert client.rest()[-1].kind == GOAWAY

    chance = random.Random(1)
    for _ in range(150):
        client, server = stage.connect()
        streams = range(1, 12, 2)
        client.send(*[request(stream, chance.choice(["/", "/bad", "/lose", "/twice", "/hold"]),
                              chance.choice([0, END])) for stream in streams])
        client.send(request(13, "/"))
        server.receive()
        for peer in chance.choices([client, server], k=6):
            frames = [chance.choice([response(stream), response(stream, 0), reset(stream, 0),
                                     Frame(DATA, END, stream, b"x"), goaway(stream)])
                      for stream in chance.sample(streams, 2)]
            with contextlib.suppress(ConnectionError):
                peer.send(garble(chance, frames))
        for peer in chance.sample([client, server], 2):
            peer.close()

    client, server = stage.connect()
    client.send(request(1, "/"))
    server.send(response(server.receive().stream))
    assert client.receive() == response(1) and box.the("agent") == agent
    details = run.stop()[0]["details"]
    assert details["malformed"] >= 6 and details["cut"] == 0
