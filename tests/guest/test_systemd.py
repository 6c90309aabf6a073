"""The target `unit`, under the systemd that is the guest's PID 1."""

import time

from tests.e2e.scenes import SLOW
from tests.guest.services import (assert_delayed, assert_struck_alone, await_delay, is_delayed,
                                  main_pid, planned_victims, shell, start_echo_unit, start_unit)
from tests.harness import linux
from tests.harness.timing import eventually, pause, scaled, span
from tests.harness.traffic import Address


def members(unit):
    with open(f"/sys/fs/cgroup/system.slice/{unit}.service/cgroup.procs") as file:
        return set(map(int, file))


def test_a_network_fault_strikes_only_that_unit(machine):
    shop = start_echo_unit(machine, "shop", 7000)
    namesake = start_echo_unit(machine, "shop-admin", 7001)
    assert_struck_alone(machine, shop, namesake, unit="shop")


def test_a_unit_that_was_handed_its_listener_is_struck(machine):
    backend = start_echo_unit(machine, "backend", 7001)
    shop = Address("127.0.0.1", 7000)
    start_unit(machine, "shop", f"--socket-property=ListenStream={shop}",
               "/lib/systemd/systemd-socket-proxyd", str(backend))
    assert_delayed(shop, 0)
    assert_struck_alone(machine, shop, backend, unit="shop", port=shop.port)


def test_a_restart_is_followed_with_the_same_deadline(machine):
    shop = start_echo_unit(machine, "shop", 7000)
    first = main_pid("shop")
    machine.detach("net.delay", unit="shop", for_=span(6), **SLOW)
    start = time.monotonic()
    pause(2)
    shell("systemctl", "restart", "shop")
    assert main_pid("shop") != first
    await_delay(shop)
    eventually("the fault to end", lambda: not is_delayed(shop), every=0.1)
    # Had the clock started again with the unit, this would be over 8.
    assert scaled(5) < time.monotonic() - start < scaled(7.5)


def test_a_kill_takes_the_main_process(machine):
    """It is neither the oldest nor the newest: a child of the last start lives on."""
    start_unit(machine, "shop", "--property=KillMode=process", "--property=RemainAfterExit=yes",
               "/bin/sh", "-c", "sleep 600 & exec sleep 600")
    machine.cleanups.callback(shell, "systemctl", "kill", "--kill-whom=all", "shop")
    eventually("a child", lambda: len(members("shop")) == 2)
    shell("systemctl", "restart", "shop")
    eventually("another child", lambda: len(members("shop")) == 3)
    main = main_pid("shop")
    others = members("shop") - {main}
    machine.squall("inject", "process.kill", "--unit", "shop").exits(0)
    assert linux.exits_within(main, scaled(5))
    assert members("shop") == others


def test_instances_slices_and_scopes_resolve(machine):
    start_unit(machine, "shop-cart@eu-1", "sleep", "600")
    start_unit(machine, "till", "--slice=shop-front.slice", "sleep", "600")
    scope = machine.spawn(["systemd-run", "--quiet", "--scope", "--unit=visit", "sleep", "600"])
    machine.cleanups.callback(scope.kill)
    eventually("the scope", lambda: "visit.scope" in open(f"/proc/{scope.pid}/cgroup").read())
    instance, till = main_pid("shop-cart@eu-1"), main_pid("till")
    for name, pid in {"shop-cart@eu-1": instance, "shop-cart@": instance, "till.service": till,
                      "shop.slice": till, "visit.scope": scope.pid}.items():
        assert planned_victims(machine, unit=name, count="all") == [pid], name


def test_a_pause_takes_the_whole_unit_and_kills_are_timed(machine):
    start_unit(machine, "shop", "--property=Restart=always", "--property=RestartSec=500ms",
               "/bin/sh", "-c", "sleep 600 & exec sleep 600")
    eventually("a child", lambda: len(members("shop")) == 2)
    with machine.fault("process.pause", unit="shop"):
        eventually("the pause", lambda: all(map(linux.is_stopped, members("shop"))))
    assert not any(map(linux.is_stopped, members("shop")))

    first = main_pid("shop")
    run = machine.inject("process.kill", unit="shop", every=span(2), for_=span(3.8))
    details = run.verdict("passed")["steps"][0]["details"]
    killed = [victim["pid"] for victim in details["victims"]]
    assert killed[0] == first and len({*killed, main_pid("shop")}) == 3
    assert all(450 < time < scaled(2000) for time in details["each_back_after_ms"])
