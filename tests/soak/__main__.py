"""Chaos for Squall itself: seeded runs in several sandboxes at once, and their tally."""

import argparse
import collections
import multiprocessing
import signal
import sys
import time
import traceback
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import NamedTuple

from tests.harness import isolation, linux
from tests.harness.project import assert_every_fault
from tests.harness.timing import scaled
from tests.soak.controls import prove
from tests.soak.plans import FAMILIES, KINDS, draw_plan
from tests.soak.standing import stand
from tests.soak.trial import Trial
from tests.soak.ward import Ward

# Fewer runs than this may all be cut short before a fault strikes.
ENOUGH_TO_JUDGE = 20


class Task(NamedTuple):
    seed: int
    standing: int = 0  # the runs of a standing agent, or 0 for one run with a mishap
    control: str = ""  # or else the family of faults that are left on in turn

    def replay(self) -> str:
        if self.control:
            return f"./dev soak --runs 0 --control {self.control}"
        runs = f"--runs 0 --standing {self.standing}" if self.standing else "--runs 1"
        return f"./dev soak --seed {self.seed} {runs}"


@dataclass
class Report:
    failure: str = ""
    text: str = ""
    tallies: dict[str, list[str]] = field(default_factory=dict)


def perform(ward: Ward, task: Task) -> Report:
    if task.control:
        return Report(tallies={"Caught when left on": prove(ward, task.control)})
    if task.standing:
        return Report(text=f"Standing agent and warden: {stand(ward, task.seed, task.standing)}")
    plan = draw_plan(task.seed)
    trial = Trial(ward, plan)
    trial.play()
    ward.await_restored()
    fate = "killed" if trial.killed() else "frozen"
    return Report(tallies={"Verdicts": trial.verdicts(), "Seen to strike": trial.struck(),
                           "Mishaps": [f"{name} {fate}" for name in trial.hit] or ["none"],
                           "Moments": [plan.mishap.moment] if plan.mishap and trial.hit else []})


def overrun(*_: object) -> None:
    raise TimeoutError("the run is stuck")


def serve(pipe: Connection) -> None:
    """Takes tasks until one fails, after which the sandbox is not to be trusted."""
    ward = Ward()
    signal.signal(signal.SIGALRM, overrun)
    while task := pipe.recv():
        # A target that is held for good never answers.
        rounds = task.standing + 3 * len(FAMILIES.get(task.control, []))
        signal.setitimer(signal.ITIMER_REAL, scaled(120 + 10 * rounds))
        try:
            report = perform(ward, task)
            signal.alarm(0)
            pipe.send(report)
        except Exception:
            plan = "" if task.standing or task.control else draw_plan(task.seed)
            pipe.send(Report(f"{traceback.format_exc()}{plan}\n{ward.box.transcript()}"))
            return


class Lane:
    """A sandbox, and the task that it has."""

    def __init__(self, task: Task) -> None:
        self.pipe, theirs = multiprocessing.Pipe()

        def live() -> int:
            linux.call("prctl", linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            linux.close_all_but(theirs.fileno())
            return isolation.isolated(lambda: serve(theirs), capping=True)

        self.pid = linux.fork(live)
        theirs.close()
        self.give(task)

    def give(self, task: Task) -> None:
        self.task = task
        self.pipe.send(task)

    def take(self) -> Report:
        try:
            report: Report = self.pipe.recv()
        except (EOFError, ConnectionResetError):
            return Report("the sandbox ended without a report")
        return report

    def close(self, report: Report) -> None:
        if not report.failure:
            self.pipe.send(None)
        linux.reap(self.pid)
        self.pipe.close()


def run_tasks(tasks: list[Task], width: int) -> list[Report]:
    waiting = collections.deque(tasks)
    lanes: list[Lane] = []
    reports: list[Report] = []
    while waiting or lanes:
        while waiting and len(lanes) < width:
            lanes.append(Lane(waiting.popleft()))
        ready = wait([lane.pipe for lane in lanes])
        for lane in [lane for lane in lanes if lane.pipe in ready]:
            reports.append(report := lane.take())
            if report.failure:
                print(f"FAIL {lane.task.replay()}\n     | "
                      + report.failure.replace("\n", "\n     | "), flush=True)
            if len(reports) % 50 == 0:
                print(f"{len(reports)} of {len(tasks)}", file=sys.stderr)
            if waiting and not report.failure:
                lane.give(waiting.popleft())
            else:
                lane.close(report)
                lanes.remove(lane)
    return reports


def summarise(reports: list[Report], runs: int) -> bool:
    """Returns whether the soak has passed."""
    tallies: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for report in reports:
        if report.text:
            print(report.text)
        for title, names in report.tallies.items():
            tallies[title].update(names)
    for title, tally in tallies.items():
        print(f"{title}: " + ", ".join(f"{name} {count}" for name, count in sorted(tally.items())))
    struck = sum(bool(report.tallies.get("Seen to strike")) for report in reports)
    failed = sum(bool(report.failure) for report in reports)
    vacuous = runs >= ENOUGH_TO_JUDGE and 2 * struck <= runs
    if vacuous:
        print("FAIL: faults must be seen to strike in most runs")
    print(f"{runs} runs, faults seen to strike in {struck}, {failed} failed")
    return not failed and not vacuous


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1, help="of the first run; the next adds 1")
    parser.add_argument("--jobs", type=int, default=6, help="sandboxes at once")
    parser.add_argument("--standing", type=int, help="runs of the standing agent (3 in 10 runs)")
    parser.add_argument("--control", action="append", choices=FAMILIES, default=[],
                        help="show that these faults are caught when left on "
                             f"(from {ENOUGH_TO_JUDGE} runs, all)")
    options = parser.parse_args()
    controls = options.control or (FAMILIES if options.runs >= ENOUGH_TO_JUDGE else [])
    standing = options.runs * 3 // 10 if options.standing is None else options.standing
    counts = options.runs, standing, len(controls)
    if options.jobs < 1 or min(counts) < 0 or not any(counts):
        parser.error("there is nothing to run")
    if obstacle := isolation.obstacle():
        parser.error(f"the soak {obstacle}")
    assert_every_fault(KINDS, "tests/soak/plans.py")
    tasks = [Task(options.seed, standing)] if standing else []
    tasks += [Task(options.seed, control=family) for family in controls]
    tasks += [Task(options.seed + index) for index in range(options.runs)]
    began = time.monotonic()
    reports = run_tasks(tasks, options.jobs)
    print(f"Took {time.monotonic() - began:.0f} s")
    return 0 if summarise(reports, options.runs) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
