"""Nothing but the target is touched, and Squall says so when it cannot do or undo something."""

import os
import signal

from tests.e2e.scenes import DELAY, Scene, assert_gain, fault, lost, signal_together
from tests.harness import linux, snapshot
from tests.harness.kernels import guest_sample
from tests.harness.testing import cases
from tests.harness.timing import eventually, span

KINDS = {"net.delay": {"delay": span(5)}, "net.loss": {"chance": "100%"}, "net.partition": {},
         "net.refuse": {}}


def without(*capabilities):
    dropped = ",".join(f"-{name}" for name in capabilities)
    return ["setpriv", "--bounding-set", dropped, "--inh-caps", dropped]


def add_foreign_settings(box, device):
    box.host.tc(f"qdisc add dev {device} root handle 7: tbf rate 1gbit burst 1mb latency 50ms",
                f"qdisc add dev {device} clsact",
                f"filter add dev {device} egress prio 9 protocol ip u32 "
                "match ip dport 7001 0xffff action mirred egress redirect dev lo")
    box.host.output("nft", "-f", "-", text="table inet own {\nchain out {\n"
                    "type filter hook output priority 0\nudp dport 7002 counter drop\n}\n}\n")


@cases(kind=list(KINDS))
@guest_sample("net.delay", "net.refuse")
def test_foreign_settings_stay_and_still_work(box, kind):
    scene = Scene(box)
    add_foreign_settings(box, scene.wire.near.device)
    filtered = scene.server.serve_echo(scene.address.host, 7001)
    with box.fault(kind, cgroup="shop", **KINDS[kind]):
        assert scene.client.dial(scene.address, 0.2) != "connected"
        changes = box.changes()
        assert changes and not [change for change in changes if change.startswith("-")]
        assert not [change for change in changes if "/conf/to-" in change or "table" in change]
        assert_gain(scene.bystander.connect(scene.address), 0)
        assert scene.bystander.dial(filtered, 0.2) == "silence"
        box.note_bpf_objects()
        assert snapshot.bpf_objects_alive(box.bpf_objects), "the last check would be blind"


def test_a_standing_agent_leaves_no_hook_between_runs(box):
    scene = Scene(box)
    agent = box.standing_agent()
    for _ in range(2):
        with box.fault("net.delay", cgroup="shop", delay=span(DELAY)):
            assert_gain(scene.link, DELAY)
        box.assert_restored(box.changes)
    agent.process.terminate()
    agent.exits(0)


def test_no_descriptor_reaches_a_run_step(box):
    scene = Scene(box)
    scene.client.stream(scene.address)
    listing = {"run": ["sh", "-c", "exec ls /proc/self/fd > held"], "after": span(0.2)}
    box.run({"parallel": [fault("net.delay", 0.5), listing]}).verdict("passed")
    assert (box.folder / "held").read_text().split() == ["0", "1", "2", "3"]


def test_the_warden_holds_no_bpf_or_tap_descriptor(box):
    Scene(box)
    with box.fault("net.delay", cgroup="shop", delay=span(DELAY)):
        folder = f"/proc/{box.the('warden')}/fd"
        held = [os.readlink(f"{folder}/{name}") for name in os.listdir(folder)]
    assert held and not [name for name in held if "bpf" in name or "/dev/net/tun" in name]


def test_the_agent_listens_only_on_a_socket_for_root(box):
    box.standing_agent()
    assert (box.state / "agent.sock").stat().st_mode & 0o077 == 0
    assert box.host.output("ss", "-Hltun") == ""


def crash(box, scene):
    """Kills every process of a run, before any can undo it. Loss needs a veth pair, which stays."""
    run = box.run(fault("net.loss"))
    scene.await_fault(run)
    signal_together([box.the("warden"), box.the("agent"), run.pid], signal.SIGKILL)
    eventually("them to die", lambda: not box.squalls())


def test_undo_without_the_rights_is_an_error_and_recover_finishes_it(box):
    scene = Scene(box)
    crash(box, scene)
    eventually("traffic", scene.flows)

    attempt = box.squall("recover", through=without("net_admin")).exits(6)
    assert "veth pair squall" in attempt.output
    eventually("that agent to leave", lambda: not box.squalls())
    assert box.changes()
    box.squall("recover").exits(0)
    assert box.changes() == []


def test_every_start_undoes_what_a_crash_left(box):
    scene = Scene(box)
    crash(box, scene)
    box.run({"wait": "10ms"}).verdict("passed")


def test_a_missing_device_is_refused_at_planning_with_the_remedy(box):
    scene = Scene(box)
    linux.mount("tmpfs", "/dev/net")
    stream = scene.client.stream(scene.address)
    # Jitter needs the TAP line, whether or not the kernel has netem.
    run = box.run(fault("net.partition", 1), fault("net.delay", jitter="10ms"))
    reason = run.verdict("refused")["reason"]
    assert "/dev/net/tun" in reason and "load the module" in reason
    assert lost(stream.stop(linger=2)) == 0
    doctor = box.squall("doctor")
    doctor.wait()
    assert "/dev/net/tun" in doctor.output


def test_without_the_right_to_load_bpf_a_run_is_refused(box):
    scene = Scene(box)
    path = box.experiment(fault("net.partition"))
    run = box.squall("run", "--json", path, through=without("bpf", "sys_admin"))
    assert "root" in run.verdict("refused")["reason"]
    assert scene.flows()
