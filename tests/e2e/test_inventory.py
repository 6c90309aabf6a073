"""Runs on the hosts of an inventory, through the real ssh and sshd."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from tests.e2e.scenes import DELAY, answers_promptly, assert_gain, assert_silent, fault, probe
from tests.harness.hosts import Hosts
from tests.harness.sshd import Sshd
from tests.harness.timing import eventually, pause
from tests.harness.traffic import Address

HOST_ONLY = True
WEB = {"labels": {"role": "web"}}
VISITOR = 64999

# Stands in for sudo: it never prompts, and gives root an environment of its own.
SUDO = """#!/bin/sh
[ "$1 $2" = "-n --" ] || exec sleep 60
shift 2
[ -e /run/bin/allowed ] || {{ echo "sudo: a password is required" >&2; exit 1; }}
/run/bin/elevate --reuid=0 --regid=0 --clear-groups env -i {environment} "$@"
"""


class Site:
    """Two hosts to strike and a bystander. On each, a client in `shop` talks to the sandbox."""

    def __init__(self, box):
        self.box = box
        self.hosts = Hosts(box, {"a": {"role": "web"}, "b": {"role": "web"}, "c": {"role": "db"}},
                           ssh=True)
        server = box.worker("backend")
        address = server.serve_echo(self.hosts.near.ipv4)
        server.serve_web(web := Address("127.0.0.1", 8080))
        self.links = {host.name: host.worker("shop").connect(address, "udp") for host in self.hosts}
        self.guard = {"probes": {"site": probe(web)}, "abort": ["site.success < 10%"]}
        self.policy = box.write("policy.yaml", {"max_share": "100%"})
        self.inventory = self.hosts.inventory()

    def run(self, step):
        return self.box.squall("run", "--json", "--inventory", self.inventory, "--policy",
                               self.policy, self.box.experiment(step, **self.guard))

    def flows(self, name):
        return answers_promptly(self.links[name])

    def strike(self, step):
        command = self.run(step | {"hosts": WEB})
        eventually("the fault", lambda: not command.running or not any(map(self.flows, "ab")), 20)
        assert command.running
        return command

    def ssh_clients(self):
        """By destination."""
        return {words[words.index("--") + 1]: pid for pid, words in self.box.processes().items()
                if words[0] == "ssh"}

    def assert_clear(self):
        eventually("the faults to go", lambda: all(map(self.flows, "abc")), 2)
        eventually("ssh to go", lambda: not self.ssh_clients() and not self.box.squalls())


def test_faults_strike_the_chosen_hosts_and_end_however_the_link_does(box):
    site = Site(box)
    # Neither a talkative login nor a configuration meant for people gets in the way.
    Path("/run/.ssh/rc").write_text("""echo '{"type": "news"}'; printf 'Welcome'\n""")
    site.hosts.sshd.configure_client("RequestTTY force", "RemoteCommand tmux")

    command = site.strike(fault("net.delay"))
    for name, delay in (("a", DELAY), ("b", DELAY), ("c", 0)):
        assert_gain(site.links[name], delay)
    os.killpg(command.pid, signal.SIGINT)
    assert not command.verdict("aborted").get("left")
    assert not site.ssh_clients()
    site.assert_clear()

    command = site.strike(fault("net.delay"))
    command.process.kill()
    site.assert_clear()

    site.hosts.inventory(b={"command": site.hosts["b"].prefix} | WEB, here={"local": True})
    command = site.strike(fault("net.delay"))
    os.kill(site.ssh_clients()[f"chief@{site.hosts['a'].address}"], signal.SIGKILL)
    assert "ssh was killed by signal 9" in command.verdict("aborted")["reason"]
    site.assert_clear()


def install_sudo(host):
    """In the sandbox's private /run, first in the host's PATH, and only for the visitor."""
    Path("/run/bin").mkdir()
    Path("/run/bin/sudo").write_text(SUDO.format(environment=" ".join(host.environment)))
    shutil.copy("/usr/bin/setpriv", "/run/bin/elevate")
    for name, mode in ("sudo", 0o750), ("elevate", 0o4750):
        os.chown(f"/run/bin/{name}", 0, VISITOR)
        os.chmod(f"/run/bin/{name}", mode)
    host.environment = [entry.replace("PATH=", "PATH=/run/bin:") for entry in host.environment]


def test_a_plain_user_strikes_through_sudo(box):
    sshd = Sshd(box)
    hosts = Hosts(box, 1)
    host = hosts["h1"]
    install_sudo(host)
    hosts.serve_ssh(sshd)
    link = host.worker("shop").connect(box.worker("backend").serve_echo(hosts.near.ipv4), "udp")
    policy = box.write("policy.yaml", {"require_abort": False})
    host.set_policy({"require_abort": False})

    def run(sudo):
        inventory = hosts.inventory(h1={"ssh": f"visitor@{host.address}", "sudo": sudo})
        return box.squall("run", "--json", "--inventory", inventory, "--policy", policy,
                          box.experiment(fault("net.delay"), hosts="all"))

    assert "root" in run(sudo=False).verdict("refused")["reason"]
    assert "sudo: a password is required" in run(sudo=True).verdict("refused")["reason"]

    Path("/run/bin/allowed").touch()
    command = run(sudo=True)
    eventually("the fault", lambda: not command.running or not answers_promptly(link), 20)
    assert command.running
    assert_gain(link, DELAY)
    # The visitor's sshd cannot signal root's relay, so only the end of its input can stop that.
    command.process.kill()
    eventually("squall to go", lambda: not box.squalls())
    assert_gain(link, 0)


def test_a_total_partition_does_not_cut_the_link(box):
    site = Site(box)
    # It outlasts the three seconds after which a silent host is lost.
    command = site.strike(fault("net.partition", 3.5, target="everything"))
    pause(1)
    assert_silent(site.links["a"])
    assert site.flows("c")
    command.verdict("passed")
    site.assert_clear()


def test_a_host_out_of_reach_is_named_with_the_cause(box):
    site = Site(box)
    address = site.hosts["a"].address
    hello = json.dumps({"type": "reply", "id": 1, "protocol": 7, "version": "9.9"})
    causes = {
        "closed": ({"ssh": f"chief@{address}:2"}, "Connection refused"),
        "denied": ({"ssh": f"stranger@{address}"}, "Permission denied"),
        "bare": ({"ssh": f"chief@{address}", "squall": "no; touch /run/ran"}, "not found"),
        "newer": ({"command": ["sh", "-c", 'echo "$0"; cat > /dev/null', hello]},
                  "(Squall 9.9) speaks protocol 7"),
    }
    for name, (entry, cause) in causes.items():
        site.hosts.inventory(**{name: entry})
        command = site.run(fault("net.delay", hosts=["b", name]))
        reason = command.verdict("refused")["reason"]
        assert name in reason and cause in reason
    assert not Path("/run/ran").exists()
    site.assert_clear()


def test_the_relay_passes_the_controllers_own_hello(box):
    for protocol in (1, 7):
        relay = box.squall("agent", "--stdio", stdin=subprocess.PIPE)
        hello = {"type": "hello", "id": 41, "protocol": protocol, "version": "9.9"}
        os.write(relay.process.stdin.fileno(), json.dumps(hello).encode() + b"\n")
        eventually("the reply", lambda: relay.stdout.endswith("\n"))
        reply = json.loads(relay.stdout)
        assert reply["id"] == 41
        if protocol == 1:
            assert {reply["pid"], relay.pid} == set(box.squalls("agent"))
        else:
            assert "Squall 9.9 speaks protocol 7" in reply["error"]["message"]
        relay.process.stdin.close()
        relay.exits(0)
    box.squall("agent", "--stdio").exits(0)
