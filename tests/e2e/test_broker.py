"""An agent's link to a standing fleet, through a real NATS server."""

import json
import os
import socket
import ssl

from tests.e2e.scenes import Scene, assert_silent
from tests.harness.cluster import Cluster
from tests.harness.nats import Envelope, Tap
from tests.harness.timing import eventually

HOST_ONLY = True

TO_WEB = "squall.to.web"
HELLO = b'{"type": "hello", "id": 1, "protocol": 1}\n'
HALT = b'{"type": "halt", "id": 2}\n'
STATUS = b'{"type": "status", "id": 3}\n'


def await_log(agent, text, times=1):
    eventually(f"the agent to say '{text}'", lambda: agent.stderr.count(text) >= times, within=20)


def join(box, cluster):
    agent = box.standing_agent("--join", cluster.credentials("web"))
    await_log(agent, "joined the fleet")
    return agent


def leave(agent):
    agent.process.terminate()
    agent.exits(0)


def knock(tap, line):
    tap.publish(TO_WEB, Envelope(b"K", 1, line).pack())
    return tap.expect(1, line)


def status(tap, line):
    """It also shows that the agent has dealt with all that was sent before."""
    tap.publish(TO_WEB, knock(tap, line)._replace(body=HELLO + STATUS).pack())
    return json.loads(tap.expect(1, line, b"halted").body.splitlines()[-1])


def test_replayed_late_and_stray_commands_do_nothing(box):
    cluster = Cluster(box)
    cluster.add(["web"])
    agent = join(box, cluster)
    tap = Tap(cluster, cluster.folder / "controller.yaml", "squall.*.web.>")
    recorder = Tap(cluster, cluster.folder / "controller.yaml", TO_WEB)
    held = knock(tap, 1)

    box.squall("halt").exits(0)
    assert status(tap, 2)["halted"]
    recorder.flush()
    recorded = [data for _, data in recorder.heard if Envelope.unpack(data).session != 1]
    assert any(b'"halt"' in data for data in recorded)
    box.squall("resume").exits(0)
    for data in [*recorded, b"", HELLO + HALT]:
        tap.publish(TO_WEB, data)
    tap.publish(TO_WEB, knock(tap, 3)._replace(number=2, body=HELLO + HALT).pack())
    assert tap.expect(1, 3, b"was lost").kind == b"E"

    # The connection is kept alive with fresh tokens, and then a command comes with the first.
    number = 0
    while (beat := tap.expect(1, 1)).token < held.token + 3.1e9:
        assert beat.kind == b"D"
        number += 1
        tap.publish(TO_WEB, beat._replace(number=number).pack())
    tap.publish(TO_WEB, held._replace(number=number + 1, body=HELLO + HALT).pack())
    assert tap.expect(1, 1, b"too late").kind == b"E"
    assert not status(tap, 4)["halted"]

    leave(agent)
    agent = join(box, cluster)
    for data in recorded:
        tap.publish(TO_WEB, data)
    assert not status(tap, 5)["halted"]
    leave(agent)


def test_the_link_outlasts_its_server_and_a_total_partition(box):
    scene = Scene(box)
    cluster = Cluster(box, address=scene.wire.near.ipv4)
    cluster.add(["web"])
    [server] = cluster.servers
    server.kill()
    agent = box.standing_agent("--join", cluster.credentials("web"),
                               preexec_fn=scene.wire.far.netns.join)
    await_log(agent, f"cannot reach tls://{server.address}:{server.port}")

    del os.environ["SQUALL_FLEET"]
    with box.fault("net.partition", everything=True, yes=True):
        for times in (1, 2):
            server.kill()
            server.start()
            await_log(agent, "joined the fleet", times)
        assert_silent(scene.link)
        listed = cluster.command("list").exits(0)
        assert "net.partition" in listed.stdout
    leave(agent)


def test_a_server_that_goes_dark_after_the_handshake_is_given_up(box):
    cluster = Cluster(box)
    cluster.add(["web"])
    server = cluster.servers[0]
    server.kill()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server.home / "server.pem")
    with socket.create_server((server.address, server.port)) as listener:
        agent = box.standing_agent("--join", cluster.credentials("web"))
        plain, _ = listener.accept()
    plain.sendall(b'INFO {"tls_required": true, "max_payload": 1048576, "headers": true}\r\n')
    with context.wrap_socket(plain, server_side=True):
        server.start()
        await_log(agent, "joined the fleet")
    assert "was silent" in agent.stderr
    leave(agent)
