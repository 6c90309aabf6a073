"""The target `container`, under Debian's Podman, Docker and containerd."""

import socket
import subprocess
from dataclasses import dataclass

from tests.e2e.scenes import SLOW
from tests.guest.services import (PORT, assert_delayed, assert_struck_alone, await_delay,
                                  echo_command, make_rootfs, planned_victims, shell,
                                  start_echo_unit, start_unit)
from tests.harness import linux
from tests.harness.services import await_service
from tests.harness.timing import eventually, scaled
from tests.harness.traffic import Address

DAEMON = ["--property=Type=notify", "--property=Delegate=yes"]


@dataclass
class Container:
    id: str
    pid: int
    address: Address


def inspect(engine, name):
    identity, pid, host = shell(engine, "inspect", name, "--format",
                                "{{.Id}} {{.State.Pid}} {{.NetworkSettings.IPAddress}}").split()
    await_service(Address(host, PORT))
    return Container(identity, int(pid), Address(host, PORT))


def start_container(machine, engine, name, *image):
    # Compiling a profile takes long under emulation.
    shell(engine, "run", "--detach", f"--name={name}", "--security-opt=apparmor=unconfined",
          "--stop-signal=KILL", *image, *echo_command())
    machine.cleanups.callback(shell, engine, "rm", "--force", name)
    return inspect(engine, name)


def start_podman_container(machine, name):
    return start_container(machine, "podman", name, "--runtime=crun", "--rootfs",
                           make_rootfs(machine, name))


def assert_resolves(machine, container, name):
    for wanted in (container.id, container.id[:12], name):
        assert planned_victims(machine, container=wanted) == [container.pid], wanted


def assert_killed(machine, name, pid):
    machine.squall("inject", "process.kill", "--container", name).exits(0)
    assert linux.exits_within(pid, scaled(5))
    refusal = machine.squall("inject", "process.kill", "--container", name).exits(4)
    assert "not running" in refusal.output


def veths():
    return [name for _, name in socket.if_nameindex() if name.startswith("veth")]


def plant_witness(pid):
    """The engine removes its own veth. This one goes only when the namespace does."""
    shell("ip", "link", "add", "veth-witness", "type", "veth", "peer", "witness", "netns", pid)


def test_podman_by_id_prefix_and_name(machine):
    shop = start_podman_container(machine, "shop")
    namesake = start_podman_container(machine, "shop-admin")
    assert_resolves(machine, shop, "shop")
    assert_struck_alone(machine, shop.address, namesake.address, container="shop")
    with machine.fault("process.pause", container="shop"):
        eventually("the pause", lambda: linux.is_stopped(shop.pid))
        assert_delayed(namesake.address, 0)
    assert_delayed(shop.address, 0)
    assert_killed(machine, "shop", shop.pid)
    assert_delayed(namesake.address, 0)


def test_podman_restart_is_followed_and_the_old_namespace_dies(machine):
    start_podman_container(machine, "shop")
    with machine.fault("net.delay", container="shop", **SLOW):
        old = inspect("podman", "shop")
        assert_delayed(old.address)
        plant_witness(old.pid)
        assert len(veths()) == 2
        shell("podman", "stop", "shop")
        eventually("the namespace to die", lambda: not veths())
        shell("podman", "start", "shop")
        new = inspect("podman", "shop")
        await_delay(new.address)
    assert_delayed(new.address, 0)


def test_docker_by_id_prefix_and_name_and_across_a_restart(machine):
    start_unit(machine, "docker", *DAEMON, "dockerd", "--iptables=false")
    shell("tar", "-C", make_rootfs(machine, "image"), "-cf", machine.folder / "image.tar", ".")
    shell("docker", "import", machine.folder / "image.tar", "busybox")
    cart = start_container(machine, "docker", "cart", "busybox")
    assert_resolves(machine, cart, "cart")
    bystander = start_echo_unit(machine, "bystander", PORT)
    with machine.fault("net.delay", container="cart", **SLOW):
        assert_delayed(cart.address)
        assert_delayed(bystander, 0)
        shell("docker", "restart", "cart")
        cart = inspect("docker", "cart")
        await_delay(cart.address)
    assert_killed(machine, "cart", cart.pid)


def test_containerd_by_id_in_the_hosts_namespace(machine):
    start_unit(machine, "containerd", *DAEMON, "containerd")
    shell("ctr", "run", "--detach", "--null-io", "--net-host", "--rootfs",
          make_rootfs(machine, "till"), "till", *echo_command())
    machine.cleanups.callback(shell, "ctr", "containers", "delete", "till")
    machine.cleanups.callback(subprocess.run, ["ctr", "tasks", "delete", "--force", "till"])
    till = Address("127.0.0.1", PORT)
    await_service(till)
    bystander = start_echo_unit(machine, "bystander", PORT + 1)
    assert_struck_alone(machine, till, bystander, container="till")
    assert_killed(machine, "till", int(shell("ctr", "tasks", "list").split()[-2]))
