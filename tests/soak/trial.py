"""One run of the soak, and its judgement."""

import contextlib
import json
import os
import signal
import time
from typing import Any, Callable

from tests.harness.commands import VERDICTS
from tests.harness.timing import eventually
from tests.soak.plans import DUD, Fault, Mishap, Plan
from tests.soak.ward import Ward

# Of a run that nobody disturbed: a busy machine may cost a lease, and faults may mask each other.
UNDISTURBED = ("passed", "inconclusive", "aborted", "refused")


class Controller:
    def __init__(self, ward: Ward, faults: list[Fault], number: int) -> None:
        self.faults = faults
        experiment = {"name": "soak", "steps": [{"parallel": [fault.step() for fault in faults]}]}
        path = ward.box.write(f"soak-{number}.yaml", experiment)
        self.launched = time.monotonic()
        self.command = ward.box.squall("run", "--json", path)
        self.exited = 0.0

    def has_exited(self) -> bool:
        if not self.exited and not self.command.running:
            self.exited = time.monotonic()
        return bool(self.exited)

    def has_said(self, words: str) -> bool:
        return words in self.command.stderr or self.has_exited()


class Trial:
    def __init__(self, ward: Ward, plan: Plan) -> None:
        ward.begin()
        self.ward, self.box, self.plan = ward, ward.box, plan
        self.controllers = [Controller(ward, faults, number)
                            for number, faults in enumerate(plan.controllers)]
        self.hit: set[str] = set()
        self.hit_between = (0.0, 0.0)

    def wait(self, what: str, look: Callable[[], object], every: float = 0.04) -> None:
        def watch() -> object:
            self.ward.watch()
            return self.all_exited() or look()

        eventually(what, watch, 60, every)

    def all_exited(self) -> bool:
        return all([controller.has_exited() for controller in self.controllers])

    def linger(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self.wait("time to pass", lambda: time.monotonic() > until - 0.04)
        time.sleep(max(0, until - time.monotonic()))

    def await_fault(self) -> None:
        self.wait("a fault", lambda: self.controllers[0].has_said(" on cgroup shop"))

    def await_moment(self, mishap: Mishap) -> None:
        if mishap.moment == "set-up":
            self.wait("an agent", lambda: (self.box.state / "agent.sock").exists(), 0.005)
        elif mishap.moment != "any":
            self.await_fault()
        if mishap.moment == "undo":
            self.linger(0.4)
            self.box.note_bpf_objects()
            self.controllers[0].command.process.terminate()
        self.linger(mishap.delay)

    def befall(self, mishap: Mishap) -> None:
        self.await_moment(mishap)
        before = time.monotonic()
        with contextlib.ExitStack() as handles:
            victims = []
            for name in mishap.victims:
                for pid in self.find(name):
                    with contextlib.suppress(OSError):
                        victims.append(os.pidfd_open(pid))
                        handles.callback(os.close, victims[-1])
                        self.hit.add(name)
            send(victims, mishap.number)
            self.hit_between = (before, time.monotonic())
            if self.plan.endless:
                self.ward.await_calm()
            elif mishap.number == signal.SIGSTOP:
                self.linger(mishap.freeze)
            send(victims, signal.SIGCONT)
        if self.plan.endless and mishap.number == signal.SIGSTOP:
            # Faults that hardly show leave a freeze too short to end the run.
            self.controllers[0].command.process.terminate()

    def find(self, name: str) -> list[int]:
        if name != "controller":
            return self.box.squalls(name)
        return [] if self.controllers[0].has_exited() else [self.controllers[0].command.pid]

    def killed(self, *names: str) -> bool:
        mishap = self.plan.mishap
        return mishap is not None and mishap.number == signal.SIGKILL and self.hit >= set(names)

    def play(self) -> None:
        if self.plan.mishap:
            self.befall(self.plan.mishap)
        self.box.note_bpf_objects()
        self.wait("the controllers to end", self.all_exited)
        if self.killed("agent", "warden"):
            self.ward.await_calm()
            self.box.squall("recover").exits(0)

    def verdicts(self) -> list[str]:
        """Judges each, once the ward has been seen to be restored."""
        return [self.judge(controller) for controller in self.controllers]

    def judge(self, controller: Controller) -> str:
        status = controller.command.wait()
        if status == -signal.SIGKILL and controller is self.controllers[0]:
            assert self.killed("controller"), "something else killed the controller"
            return "killed"
        assert status >= 0, f"the controller died of signal {-status}"
        result = json.loads(controller.command.stdout)
        verdict: str = result["verdict"]
        assert verdict == VERDICTS[status], f"exit status {status} with the verdict {verdict}"
        allowed = (*UNDISTURBED, "error") if self.hit - {"controller"} else UNDISTURBED
        assert verdict in allowed, f"{verdict}: {result['reason']}"
        if verdict == "passed":
            for fault, step in zip(controller.faults, result["steps"][1:], strict=True):
                flaw = self.flaw(controller, fault, step, result["elapsed"])
                assert not flaw, f"a false pass: {fault.recipe.kind} {flaw}"
        return verdict

    def flaw(self, controller: Controller, fault: Fault, step: Any, elapsed: float) -> str:
        """Why that fault should have kept its run from passing."""
        if fault.recipe is DUD or step["status"] != "done" or not step["affected"]:
            return "struck nothing"
        if fault.recipe.sure and fault.recipe.gauge not in self.ward.seen:
            return "did not show"
        if controller.exited - controller.launched < fault.after + fault.length:
            return "was cut short"
        latest_start = controller.exited - elapsed + step["started"]
        earliest_end = controller.launched + step["started"] + fault.length
        before, after = self.hit_between
        if self.killed("agent") and latest_start < before and after < earliest_end - 0.05:
            return "lost its agent"
        return ""

    def struck(self) -> list[str]:
        """The gauges that a fault was aimed at, and that showed one."""
        aimed = {fault.recipe.gauge for faults in self.plan.controllers for fault in faults}
        return sorted(aimed & self.ward.seen)


def send(pidfds: list[int], number: int) -> None:
    for pidfd in pidfds:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, number)
