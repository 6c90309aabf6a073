"""The gRPC faults, between a real client and server."""

import json
import subprocess

from tests.e2e.lanes import Run
from tests.e2e.scenes import GRPC_PEER
from tests.harness.services import await_service
from tests.harness.testing import cases
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address

HOST_ONLY = True
HELLO = ("OK", "", "hello")


class Channel:
    def __init__(self, box):
        far = box.neighbour().far
        address = Address(far.ipv4, 8080)
        box.spawn([*GRPC_PEER, "serve", str(address)], "web", far.netns)
        self.client = box.spawn([*GRPC_PEER, "call", str(address)], "shop", stdin=subprocess.PIPE,
                                stdout=subprocess.PIPE)
        await_service(address)

    def call(self, method, deadline=5):
        print(f"/shop.{method}", scaled(deadline), file=self.client.stdin, flush=True)
        *outcome, self.seconds = json.loads(self.client.stdout.readline())
        return tuple(outcome)


@cases(side=["out", "in"])
def test_a_channel_from_before_is_struck_by_method_and_works_on_afterwards(box, side):
    channel = Channel(box)
    assert channel.call("Cart/Get") == HELLO
    aim = ({"target": {"cgroup": "web"}, "port": 8080} if side == "in"
           else {"target": {"cgroup": "shop"}, "peer": ":8080"})
    message = "100% naïve\r\nx: y"
    run = Run(box, *[{"fault": kind, "for": span(60)} | aim | keys for kind, keys in [
        ("grpc.error", {"method": "Get"}),
        ("grpc.error", {"method": "shop.Cart/Count", "code": 8, "message": message}),
        ("grpc.error", {"method": "/shop.Cart/Ch*", "code": "ABORTED"}),
        ("grpc.delay", {"method": ["Till/Put", "shop.Till.Chat"], "delay": span(0.3)}),
        ("grpc.delay", {"method": "shop.*", "delay": "1ms", "first": 1}),
    ]])

    def reached():
        pause(0.2)
        return channel.call("Cart/Get") == ("UNAVAILABLE", "injected by Squall", "")

    eventually("the channel to be reached", reached)
    assert channel.call("Till/Get")[0] == "UNAVAILABLE"
    assert channel.call("Cart/Count") == ("RESOURCE_EXHAUSTED", message, "")
    assert channel.call("Cart/Chat") == ("ABORTED", "injected by Squall", "")
    assert channel.call("Cart/GetAll") == channel.call("Cart/Put") == HELLO
    assert channel.call("Till/Count") == ("OK", "", "123")
    assert channel.call("Till/Fail") == ("NOT_FOUND", "the server's own", "1")
    assert channel.call("Till/Put", deadline=0.15)[0] == "DEADLINE_EXCEEDED"
    assert channel.call("Till/Put") == HELLO and channel.seconds >= scaled(0.3)
    assert channel.call("Till/Chat") == ("OK", "", "ab") and channel.seconds >= scaled(0.3)

    box.note_bpf_objects()
    run.command.process.terminate()
    while run.command.running:
        assert channel.call("Cart/Put") == HELLO
        pause(0.002)
    assert channel.call("Cart/Get") == HELLO
    results = run.finish("aborted")
    assert [result["affected"] for result in results] == [2, 1, 1, 3, 1]
    assert sum(result["details"]["reconnected"] for result in results) >= 1
    details = results[0]["details"]
    assert (details["client_gave_up"], details["server_gave_up"], details["cut"]) == (1, 0, 0)
    assert details["answered"] >= 10


def test_an_error_code_makes_a_failed_attempt(box):
    channel = Channel(box)
    run = Run(box, {"fault": "grpc.error", "for": span(60), "target": {"cgroup": "shop"},
                    "peer": ":8080", "method": "Get"})
    assert [channel.call(name)[0] for name in ("Cart/Get", "Till/Fail", "Cart/Put")] == [
        "UNAVAILABLE", "NOT_FOUND", "OK"]
    [result] = run.stop()
    assert [each["status"] for each in result["details"]["last_attempts"]] == [503, 404, 200]


def test_a_code_that_is_no_error_is_refused(desk):
    for code in (0, "OK", 17):
        run = desk.inject("grpc.error", code=code, cgroup="shop").exits(2)
        assert "UNAVAILABLE" in run.output
