"""How long every command takes, and how that grows with each sort of input."""

import contextlib
import functools
import itertools
import os
import shutil
import sqlite3
import time
from pathlib import Path
from typing import Any, Callable, Iterator

from tests.bench.figures import Figure
from tests.bench.growth import SCALES, Cost, compare, cost, populate
from tests.bench.history import copies
from tests.bench.usage import cpu_seconds
from tests.harness.sandbox import Sandbox
from tests.harness.services import start_nginx
from tests.harness.serving import Server
from tests.harness.timing import eventually

# For each figure's name, with a place for the size: what a command cost.
Costs = dict[str, Cost]
Workload = Callable[[Sandbox, int], Costs]

SITE = "http://10.77.1.2/"
UNSTRUCK = 0, 5
serials = itertools.count()


def loss(index: int, length: str = "20ms") -> dict[str, Any]:
    return {"fault": "net.loss", "target": {"cgroup": "shop"}, "for": length,
            "peer": f"127.0.0.1:{20000 + index}"}


def probe(rate: int) -> dict[str, str]:
    return {"http": SITE, "rate": f"{rate}/s"}


def fresh_folder(box: Sandbox) -> Path:
    folder = box.folder / f"folder-{next(serials)}"
    folder.mkdir()
    return folder


def course(box: Sandbox, what: str, file: Path) -> Costs:
    """An experiment, from its check to its report."""
    costs = {f"`check`, {what}": cost(box, "check", file),
             f"`run --dry-run`, {what}": cost(box, "run", "--dry-run", file),
             f"`run`, {what}": cost(box, "run", "--json", file, statuses=UNSTRUCK)}
    run = box.commands[-1].result["id"]
    return costs | {f"`report`, {what}": cost(box, "report", run)}


def steps(box: Sandbox, size: int) -> Costs:
    return course(box, "{} steps", box.experiment(*[{"wait": "1ms"}] * size))


def busy_steps(box: Sandbox, size: int) -> Costs:
    """Both sizes take about a second, nearly all of it in the last step."""
    waits = [{"wait": "1us"}] * (size - 2) + [{"wait": "1s"}]
    files = {"in a list": box.experiment({"steps": waits}, probes={"site": probe(5000)}),
             "at once": box.experiment({"parallel": [{"wait": "1s"}] * (size - 1)},
                                       probes={"site": probe(5000)})}
    return {f"`run`, 5,000/s probe, {{}} steps {how}": cost(box, "run", file)
            for how, file in files.items()}


def parallel_faults(box: Sandbox, size: int) -> Costs:
    file = box.experiment({"parallel": [loss(index) for index in range(size)]})
    return course(box, "{} parallel faults", file)


def probes(box: Sandbox, size: int) -> Costs:
    return course(box, "{} probes", box.experiment(
        {"wait": "500ms"}, probes={f"p{index}": probe(50) for index in range(size)}))


def conditions(box: Sandbox, size: int) -> Costs:
    expect = [f"site.p50 < {5000 + index}ms" for index in range(size // 2)]
    abort = [f"site.p50 > {5000 + index}ms over 200ms" for index in range(size // 2)]
    return course(box, "{} conditions", box.experiment(
        {"wait": "300ms", "expect": expect}, abort=abort, probes={"site": probe(500)}))


def used_files(box: Sandbox, size: int) -> Costs:
    return course(box, "{} used files", box.experiment(*(
        {"use": box.write(f"part-{index}.yaml", {"name": "part", "steps": [{"wait": "1ms"}]})}
        for index in range(size))))


def orders(box: Sandbox, size: int) -> Costs:
    def start() -> str:
        faults = [loss(index, "1m") for index in range(size)]
        box.run({"parallel": [*faults, {"approve": "Go on?"}]})

        def active() -> list[Any]:
            runs = box.squall("status", "--json").exits(0).result["runs"]
            return [run for run in runs if len(run["faults"]) == size]
        return str(eventually("the faults", active, within=60)[0]["run"])

    def order(*words: str) -> None:
        costs[f"`{words[0]}`, {{}} active faults"] = cost(box, *words)

    def settle() -> None:
        eventually("the run's end", lambda: not box.squalls("run"), within=60)

    costs: Costs = {}
    run = start()
    for words in ["status"], ["recover"], ["note", run, "The pager fired"], ["approve", run]:
        order(*words)
    settle()
    order("stop", start())
    settle()
    start()
    order("halt")
    settle()
    order("resume")
    return costs


def processes(box: Sandbox, size: int) -> Costs:
    cgroup = f"crowd-{size}"
    if not (box.cgroup(cgroup) / "cgroup.procs").read_text():
        populate(box, cgroup, size)
    return {"`discover --for 100ms`, {} processes":
            cost(box, "discover", "--cgroup", cgroup, "--for", "100ms")}


def hosts(box: Sandbox, size: int) -> Costs:
    names = [f"web-{index}" for index in range(size)]
    inventory = box.write("hosts.yaml", {"hosts": {
        name: {"command": ["false"], "labels": {"role": "web", "zone": f"z{index % 7}"}}
        for index, name in enumerate(names)}})
    file = box.experiment(loss(0), hosts={"names": names[::4]})
    fleet = "--fleet", fresh_folder(box) / "fleet"
    box.squall("fleet", "init", "--server", "127.0.0.1", *fleet).exits(0)
    return {"`check`, {} hosts": cost(box, "check", file, "--inventory", inventory),
            "`fleet add`, {} hosts": cost(box, "fleet", "add", *names, *fleet),
            "`fleet remove`, {} hosts": cost(box, "fleet", "remove", *names, *fleet)}


def reached_hosts(box: Sandbox, size: int) -> Costs:
    """Each is a relay to the one agent."""
    inventory = "--inventory", box.write("hosts.yaml", {"hosts": {
        f"web-{index}": {"command": ["env"], "squall": box.program} for index in range(size)}})
    return {f"`{words}`, {{}} hosts": cost(box, *words.split(), *inventory)
            for words in ("fleet list", "status", "doctor")}


def served_files(box: Sandbox, size: int) -> Costs:
    def request(ask: Callable[[], object]) -> Cost:
        before, began = cpu_seconds([server.command.pid]), time.monotonic()
        ask()
        return Cost((time.monotonic() - began) * 1000,
                    (cpu_seconds([server.command.pid]) - before) * 1000)

    def typical(path: str) -> Cost:
        """A single request may meet the scheduler's work of that second."""
        return sorted(request(functools.partial(server.get, path)) for _ in range(7))[3]

    shutil.rmtree(box.folder / "shelf", ignore_errors=True)
    with Server(box, {f"trial-{index}": {
            "steps": [{"wait": "1ms"}],
            "schedule": {"cron": f"{index % 60} 10 * * mon-fri", "zone": "Europe/Berlin"}}
            for index in range(size)}) as server:
        costs = {f"GET {path}, {{}} files": typical(path)
                 for path in ("/experiments", "/schedules")}
        costs["A run by the API, {} files"] = request(
            lambda: server.await_end(server.start("trial-0"), every=0.002))
    return costs | {"`schedule`, {} files": cost(box, "schedule", "--experiments", server.shelf)}


def rows(box: Sandbox, size: int) -> Costs:
    for index in range(size):
        box.write(f"mode-{index}.yaml", {"name": f"mode-{index}", "steps": [loss(index)]})
    sheet = box.write("sheet.csv", "component,failure mode,S,O,D,experiment\n" + "".join(
        f"part {row // 3},call {row} hangs,{row % 10 + 1},4,{row % 9 + 1},mode-{row}.yaml\n"
        for row in range(size)))
    return {"`fmea`, {} rows and files": cost(box, "fmea", sheet)}


def stored_runs(box: Sandbox, size: int) -> Costs:
    state = fresh_folder(box)
    with contextlib.closing(sqlite3.connect(box.state / "history.db")) as source, \
            contextlib.closing(sqlite3.connect(state / "history.db")) as database:
        source.backup(database)
        for table in "runs", "setups", "results", "timeline", "places", "points", "sources":
            key = "number" if table == "runs" else "run"
            database.execute(f"DELETE FROM {table} WHERE {key} > 1")
        database.executescript(copies(size))
        run = database.execute("SELECT id FROM runs WHERE number = 1").fetchone()[0]
    os.environ["SQUALL_STATE_DIR"] = str(state)
    costs = {f"`{words.replace(run, 'RUN')}`, {{}} runs": cost(box, *words.split())
             for words in ("history", "history --limit 0", "history --trends", f"report {run}")}
    os.environ["SQUALL_STATE_DIR"] = str(box.state)
    return costs


WORKLOADS: dict[Workload, int] = {
    steps: 100, busy_steps: 100, parallel_faults: 99, probes: 10, conditions: 100, used_files: 45,
    orders: 99, processes: 20, hosts: 200, reached_hosts: 5, served_files: 100, rows: 500,
    stored_runs: 3000}


def commands(box: Sandbox, rounds: int) -> Iterator[Figure]:
    start_nginx(box, "web", box.neighbour().far)
    box.worker("shop")
    box.standing_agent()
    box.run({"wait": "10ms"}, probes={f"p{index}": probe(10) for index in range(4)}).exits(0)
    for words in "--help", "doctor", "status":
        yield Figure(f"`{words}`", [cost(box, words).wall for _ in range(rounds * 3)], "ms")
    for workload, size in WORKLOADS.items():
        small, large = zip(*([workload(box, size * scale) for scale in SCALES]
                             for _ in range(rounds)))
        for name in small[0]:
            yield from compare(name, size, [costs[name] for costs in small],
                               [costs[name] for costs in large])
