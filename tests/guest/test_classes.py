"""A target's sockets keep what the cgroup v1 controllers net_cls and net_prio have given them."""

from tests.e2e.scenes import DELAY, SLOW
from tests.e2e.surroundings import assert_takes, end_worker
from tests.harness import linux
from tests.harness.witness import Witness


def make_class(machine):
    root = machine.folder / "classes"
    root.mkdir()
    linux.call("mount", "classes", str(root), "cgroup", 0, "net_cls,net_prio")
    machine.cleanups.callback(linux.call, "umount2", str(root), 0)
    (root / "gold").mkdir()
    machine.cleanups.callback((root / "gold").rmdir)
    (root / "gold/net_cls.classid").write_text("0x70005")
    return root / "gold"


def test_labelling_a_socket_leaves_its_class_and_priority(machine):
    gold = make_class(machine)
    (gold / "net_prio.ifpriomap").write_text("lo 5")
    machine.host.tc("qdisc add dev lo clsact")
    machine.cleanups.callback(machine.host.tc, "qdisc delete dev lo clsact")
    witness = Witness(machine.host, "lo", "egress").add_filter()
    client, server = machine.worker(), machine.worker()
    for worker in (client, server):
        machine.cleanups.callback(end_worker, worker)
        (gold / "cgroup.procs").write_text(str(worker.pid))
    link = client.connect(server.serve_echo("127.0.0.1"), "udp")

    def assert_classed():
        sockets = machine.host.output("ss", "-Hatun", "--tos", "sport 7000 or dport 7000")
        assert sockets.count("class_id:0x70005") == 3
        assert link.round_trip() is not None and witness.testify().priority == 5

    assert_classed()
    with machine.fault("net.delay", pid=[client.pid, server.pid], **SLOW):
        assert_takes(link, DELAY)
        assert_classed()
    assert_classed()
