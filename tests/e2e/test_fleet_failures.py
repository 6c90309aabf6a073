"""What becomes of a run on a standing fleet when a part of the fleet fails."""

import json
import signal
import time

from tests.e2e.scenes import SHOP, faketime_library
from tests.e2e.shops import Shops
from tests.harness.cluster import Cluster
from tests.harness.hosts import LAX_POLICY
from tests.harness.timing import eventually, scaled, span

HOST_ONLY = True

DAY = 86400
OUTAGE = 1


def join(box, size=1, **limits):
    shops = Shops(box)
    box.write("policy.yaml", LAX_POLICY | limits)
    return shops, Cluster.of(shops.hosts, size)


def assert_clear(shops):
    shops.assert_clear()
    status = shops.ask("status")
    assert not status["runs"] and not status["left"], status


def stop(shops, run):
    run.process.send_signal(signal.SIGINT)
    run.verdict("aborted")
    shops.assert_clear()


def race(shops):
    """Both want the one slot that the run on h1 leaves."""
    runs = {name: shops.run(name) for name in ("h2", "h3")}
    seen = set()

    def decided():
        seen.update(shops.cut())
        assert len(seen) <= 2, "both struck"
        return len(seen) == 2 and not all(run.running for run in runs.values())

    eventually("one to win, and one to lose", decided, 20)
    [winner] = seen - {"h1"}
    [loser] = set(runs) - seen
    assert "max_hosts" in runs[loser].verdict("refused")["reason"]
    assert shops.cut() == {"h1", winner}
    runs[winner].process.send_signal(signal.SIGINT)
    runs[winner].verdict("aborted")
    assert shops.cut() == {"h1"}


def test_controllers_race_and_die(box):
    shops, _ = join(box, 3, max_hosts=2)
    first = shops.strike("h1")
    for _ in range(6):
        race(shops)
    stop(shops, first)

    dead = shops.strike("h1", "h2")
    [listed] = shops.ask("status")["runs"]
    dead.process.kill()
    assert shops.cut() == {"h1", "h2"}
    assert listed["run"] in shops.run("h3").verdict("refused")["reason"]

    def succeed():
        run = shops.run("h3")
        eventually("its fate", lambda: not run.running or "h3" in shops.cut(), 20)
        if run.running:
            assert shops.cut() == {"h3"}
            return run
        run.verdict("refused")

    stop(shops, eventually("the share to be free", succeed, 20, every=0.2))
    assert_clear(shops)


def timed_run(shops, seconds, through=()):
    """Returns once the fault is active on every host."""
    step = {"fault": "net.partition", "target": SHOP, "for": span(seconds)}
    file = shops.box.experiment(step, hosts=list(shops.links))
    run = shops.box.squall("run", "--json", file, "--policy", shops.policy, through=through)
    eventually("the faults", lambda: not run.running or shops.cut() == set(shops.links), 20)
    return run


def watch(shops, run_starter):
    """The run's result, and how long each host's datagrams were lost."""
    streams = {name: link.worker.stream(shops.address) for name, link in shops.links.items()}
    run = run_starter()
    run.wait()
    shops.assert_clear()
    lost = {name: [sample.sent for sample in stream.stop() if sample.round_trip is None]
            for name, stream in streams.items()}
    return json.loads(run.stdout), {name: times[-1] - times[0] for name, times in lost.items()}


def test_a_server_dies(box):
    shops, cluster = join(box, 3)
    stop(shops, shops.strike("h1"))
    # The server that h1 last joined is sure to be in use.
    port = int(cluster.agents["h1"].stderr.split("joined the fleet")[-1].split(":")[2][:4])
    [server] = [server for server in cluster.servers if server.port == port]

    def start():
        run = timed_run(shops, 2)
        server.kill()
        return run

    result, outages = watch(shops, start)
    assert result["verdict"] in ("passed", "aborted"), result
    if result["verdict"] == "passed":
        assert min(outages.values()) > scaled(1.5), outages
    cluster.await_hosts()
    timed_run(shops, OUTAGE).verdict("passed")
    assert_clear(shops)


def test_a_host_is_cut_off_and_an_agent_restarts(box):
    shops, cluster = join(box)
    run = shops.strike("h1", "h2")
    cluster.agents["h2"].process.kill()
    cluster.agents["h2"].wait()
    cluster.start_agent(shops.hosts["h2"])
    result = run.verdict("aborted")
    assert "h2: the agent was lost" in result["reason"] and not result["left"], result
    assert "could not be reached" not in result["reason"]
    cluster.await_hosts()
    assert_clear(shops)

    # The cable would also stop datagrams to the bridge, so this host's go over its loopback.
    far = shops.hosts["h2"]
    shops.links["h2"] = far.worker().connect(far.worker("system").serve_echo("127.0.0.1"), "udp")
    run = shops.strike("h1", "h2")
    far.set_link(False)
    eventually("the faults to end", lambda: not shops.cut())
    assert "h2 could not be reached" in run.verdict("aborted")["reason"]
    far.set_link(True)
    cluster.await_hosts()
    assert_clear(shops)


def test_clocks_are_apart(box):
    shops = Shops(box)
    library = faketime_library()
    for name, days in ("h1", 30), ("h2", -30):
        prefix = shops.hosts[name].prefix
        prefix += [f"LD_PRELOAD={library}", f"FAKETIME={days:+}d", "FAKETIME_DONT_FAKE_MONOTONIC=1"]
        assert round((int(box.output([*prefix, "date", "+%s"])) - time.time()) / DAY) == days

    # The kernel would keep this agent's leases for 400 days.
    shifted = ["unshare", "--time", f"--monotonic={400 * DAY}", f"--boottime={400 * DAY}"]
    agent = box.squall("agent", through=[*shops.hosts["h3"].prefix, *shifted])
    assert "time namespace" in agent.exits(4).stderr

    Cluster.of(shops.hosts)
    result, outages = watch(shops, lambda: timed_run(shops, OUTAGE, shifted))
    assert result["verdict"] == "passed", result
    assert all(0.7 < outage / scaled(OUTAGE) < 1.7 for outage in outages.values()), outages
    assert_clear(shops)
