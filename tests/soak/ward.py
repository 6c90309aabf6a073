"""The sandbox of a soak: targets in the cgroup `shop`, their twins in `other`, and a server."""

import os
import time
from pathlib import Path

from tests.bench.usage import resident_mib
from tests.harness import linux
from tests.harness.certificates import Authority
from tests.harness.testing import TestBox
from tests.harness.timing import eventually, scaled
from tests.harness.traffic import Address
from tests.harness.witness import has_tcx
from tests.soak.gauges import (GAUGES, NAME, SLOW, UNANSWERED, WEB_PORT, Patient, Reading,
                               serve_calls, serve_datagrams)
from tests.soak.plans import AUTHORITY, DISK, FILES, HOARD_MIB

# Squall promises 4.2 s at the worst. A fault that only Squall can end lasts for minutes.
PATIENCE = 15
# In a row. Under 70% of loss, three datagrams often get through; twelve do once in two million.
CALM_READINGS = dict.fromkeys(GAUGES, 3) | {"datagrams": 12, "dns": 5, "file": 5}
CAP_MIB = 256


def changed_state(pid: int) -> bool:
    """Whether a child has stopped or gone on since the last call, however briefly."""
    return os.waitid(os.P_PID, pid, os.WSTOPPED | os.WCONTINUED | os.WNOHANG) is not None


def is_traced(pid: int) -> bool:
    return "TracerPid:\t0\n" not in Path(f"/proc/{pid}/status").read_text()


def exertions(pid: int) -> set[str]:
    """What a load's worker takes. One whose fault was prepared and never begun takes nothing: it
    sleeps on its one thread, and has no lease that could lapse."""
    try:
        signs = {"load": len(os.listdir(f"/proc/{pid}/task")) > 1,
                 "memory": resident_mib(pid, "RssAnon") > HOARD_MIB / 2}
    except (OSError, IndexError):  # it has exited
        return set()
    return {name for name, shows in signs.items() if shows}


class Ward:
    def __init__(self) -> None:
        self.box = box = TestBox()
        box.cap_memory("shop", CAP_MIB)
        wire = box.neighbour()
        if not has_tcx(wire.far.netns):
            # Without tcx, the qdisc's coming and going would cost the bystander packets.
            box.host.tc(f"qdisc add dev {wire.near.device} clsact")
        for folder in (DISK, FILES):
            box.small_disk("4m", folder.name)
        authority, host = Authority(AUTHORITY.parent, AUTHORITY.name), wire.far.ipv4
        server = box.worker("backend", wire.far.netns)
        server.call(serve_datagrams, host)
        server.call(serve_calls, host, authority.issue("backend", NAME))
        server.serve_web(Address(host, WEB_PORT))
        self.pausable = [box.worker("shop", name=name) for name in ("patient", "sleeper")]
        self.twins = [box.worker("other", name=name) for name in ("patient", "sleeper", "mortal")]
        self.mortal = box.worker("shop", name="mortal")
        self.patient = self.pausable[0].keep(Patient, host, FILES / "shop", authority.cert, 0.5)
        self.bystander = self.twins[0].keep(Patient, host, FILES / "other", authority.cert,
                                            PATIENCE)
        self.seen: set[str] = set()
        self.began = self.judged = time.monotonic()
        box.before = box.facts()

    def begin(self) -> None:
        """Forgets the last run, and replaces what it killed."""
        if self.mortal.fatal_signal():
            linux.reap(self.mortal.pid)
            self.mortal.pipe.close()
            self.mortal = self.box.worker("shop", name="mortal")
        self.box.commands = [command for command in self.box.commands if command.running]
        self.box.bpf_objects.clear()
        self.seen.clear()
        self.began = time.monotonic()

    def members(self, cgroup: str) -> set[int]:
        return set(map(int, (self.box.cgroup(cgroup) / "cgroup.procs").read_text().split()))

    def burdens(self) -> set[str]:
        """What shows at this moment, without asking the patient."""
        disk = os.statvfs(DISK)
        own = {worker.pid for worker in (*self.pausable, self.mortal)}
        signs = {"pause": any(linux.is_stopped(worker.pid) for worker in self.pausable),
                 "disk": disk.f_bfree < disk.f_blocks}
        return {name for name, shows in signs.items() if shows}.union(
            *map(exertions, self.members("shop") - own))

    def watch(self) -> None:
        """Call it often during a run."""
        self.seen |= self.burdens() - {"pause"}
        if any([changed_state(worker.pid) for worker in self.pausable]):
            self.seen.add("pause")
        if self.mortal.fatal_signal():
            self.seen.add("kill")
        for twin in self.twins:
            assert not twin.fatal_signal(), f"the bystander {twin.name} was killed"
            assert not changed_state(twin.pid), f"the bystander {twin.name} was paused"
        assert not is_traced(self.twins[0].pid), "the bystander was traced"
        assert self.members("other") == {twin.pid for twin in self.twins}, "a load is astray"

    def ailments(self, since: float) -> dict[str, list[str]]:
        """A patient that is paused cannot be asked, so the burdens come first."""
        return {name: [] for name in self.burdens()} or ailing_gauges(self.patient.since(since))

    def await_calm(self) -> None:
        """Until no fault shows, and each of the patient's gauges has been normal several times."""
        since, deadline = time.monotonic(), time.monotonic() + scaled(PATIENCE)
        while ailing := self.ailments(since):
            assert time.monotonic() < deadline, f"a fault is still active: {ailing}"
            self.watch()
            time.sleep(0.1)

    def await_restored(self, spared: frozenset[int] = frozenset()) -> None:
        """Squall's processes but the `spared` have ended, and all that they did is undone."""
        box = self.box
        eventually("Squall to end", lambda: set(box.squalls()) <= spared, PATIENCE, 0.1)
        ended = time.monotonic()
        box.assert_restored(box.changes if spared else None)
        self.await_calm()
        self.watch()
        assert not list((box.state / "journal").glob("*.json")), "the journal is not empty"
        assert not any(is_traced(worker.pid) for worker in self.pausable), "a target is traced"
        assert not (late := harms(self.patient.since(ended))), f"struck after the end: {late}"
        self.seen |= {reading.gauge for reading in self.patient.since(self.began - 0.5)
                      if reading.symptom}
        self.assert_bystander_spared(ended)

    def assert_bystander_spared(self, until: float) -> None:
        """A reading is made when its call ends, so this waits for calls that began later."""
        eventually("the bystander's calls", lambda: len(
            {reading.gauge for reading in self.bystander.since(until)}) == len(GAUGES), PATIENCE)
        hits = harms(self.bystander.since(self.judged))
        assert not hits, f"the bystander was hit: {hits}"
        self.judged = until


def harms(readings: list[Reading]) -> list[Reading]:
    return [reading for reading in readings if reading.symptom not in ("", SLOW, UNANSWERED)]


def ailing_gauges(readings: list[Reading]) -> dict[str, list[str]]:
    """Those whose latest readings are too few or not all normal, with their symptoms. A call that
    was given up counts neither way: no fault here holds one so long, unless it holds them all."""
    readings = [reading for reading in readings if reading.symptom != UNANSWERED]
    latest = {gauge: [reading.symptom for reading in readings if reading.gauge == gauge][-count:]
              for gauge, count in CALM_READINGS.items()}
    return {gauge: symptoms for gauge, symptoms in latest.items()
            if symptoms != [""] * CALM_READINGS[gauge]}
