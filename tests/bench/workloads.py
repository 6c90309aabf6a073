"""What is sent along a way, and what is read off. Each gives its readings by name."""

import json
import re
import statistics
import time
from typing import Any, Callable

from tests.bench.contenders import CLIENT, Route, Way, running
from tests.bench.usage import cpu_seconds, resident_mib
from tests.harness.sandbox import Sandbox
from tests.harness.timing import eventually
from tests.harness.traffic import Address, Connection

SECONDS = 3
HEADERS = 14 + 20 + 8
Readings = dict[str, float]
Workload = Callable[[Sandbox, Route, Way], Readings]


def requests(box: Sandbox, _route: Route, way: Way, connections: int = 1000,
             errors: bool = False) -> Readings:
    """wrk opens its connections at once, so it runs for longer the more they are."""
    seconds = SECONDS + connections // 2000 + way.delay_ms // 200
    before = cpu_seconds(way.pids)
    report = box.output(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s",
                         f"http://{way.address}/"], CLIENT)
    cpu = cpu_seconds(way.pids) - before
    if "Socket errors" in report or ("Non-2xx" in report and not errors):
        raise RuntimeError(f"requests failed:\n{report}")
    count = int(re.findall(r"(\d+) requests in", report)[0])
    rate = float(re.findall(r"Requests/sec:\s+(\S+)", report)[0])
    return {"rate": rate, "cpu": 1e6 * cpu / count}


def iperf(box: Sandbox, route: Route, way: Way, *options: str) -> Any:
    netns = route.end.netns
    server = ["iperf3", "--server", "--port", str(route.address.port), "--logfile", "/dev/null"]
    with running(box.spawn(server, "server", netns)):
        eventually("iperf3", lambda: netns.output("ss", "-Hltn", f"sport = {route.address.port}"))
        report = json.loads(box.output(
            ["iperf3", "--json", "--client", way.address.host, "--port", str(way.address.port),
             "--time", str(SECONDS), *options], CLIENT))
    if "error" in report:
        raise RuntimeError(report["error"])
    return report["end"]


def stream(box: Sandbox, route: Route, way: Way, *options: str) -> Readings:
    received = iperf(box, route, way, *options)["sum_received"]
    return {"rate": received["bits_per_second"] / 1e9}


def datagrams(box: Sandbox, route: Route, way: Way) -> Readings:
    total = iperf(box, route, way, "--udp", "--length", "64", "--bitrate", "0")["sum"]
    return {"rate": (total["packets"] - total["lost_packets"]) / total["seconds"]}


def memory(box: Sandbox, route: Route, way: Way) -> Readings:
    """A paced stream, so that the bytes in flight are known."""
    rate = 400e6
    iperf(box, route, way, "--udp", "--length", "1400", "--bitrate", str(int(rate)))
    in_flight = rate / 8 * (1400 + HEADERS) / 1400 * way.delay_ms / 1000 / 2**20
    return {"excess": resident_mib(box.the("agent"), "VmHWM") - in_flight}


def time_round_trips(address: Address, rest: float) -> float:
    connection = Connection(address)
    times = []
    for _ in range(150):
        time.sleep(rest)
        times.append(connection.round_trip() or 0)
    connection.sock.close()
    return statistics.median(times)


def excess(box: Sandbox, route: Route, way: Way) -> Readings:
    """A way without delay rests instead, so that its processors are as cold."""
    median = box.worker(CLIENT).call(time_round_trips, way.address,
                                     (route.delay_ms - way.delay_ms) / 1000)
    return {"excess": 1e6 * median - 1000 * way.delay_ms}
