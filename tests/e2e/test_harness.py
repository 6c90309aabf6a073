"""The harness notices what it is meant to notice, and leaves nothing behind."""

import os
import signal
import time
from pathlib import Path

from tests.harness import isolation, linux
from tests.harness.kernels import on_both
from tests.harness.testing import cases
from tests.harness.timing import eventually

HOST_ONLY = True


@cases(change={
    "link": "ip link add extra type veth",
    "qdisc": "tc qdisc add dev lo clsact",
    "sysctl": "echo 7 > /proc/sys/net/ipv4/tcp_retries2",
    "firewall": "nft add table inet extra",
    "cgroup": "mkdir /sys/fs/cgroup/extra",
})
@on_both
def test_a_change_to_the_host_is_seen(box, change):
    before = box.facts()
    assert box.facts() == before
    box.host.output("sh", "-c", change)
    assert box.facts() != before


def test_nothing_survives_a_killed_test(box):
    def linger():
        os.setsid()
        time.sleep(600)

    supervisor = linux.fork(lambda: isolation.isolated(linger))
    eventually("the inner sandbox", lambda: len(box.processes()) == 4)
    os.kill(supervisor, signal.SIGKILL)
    eventually("its end", lambda: list(box.processes()) == [os.getpid()])
    assert not list(Path("/sys/fs/cgroup").glob("squall-sandbox-*"))
