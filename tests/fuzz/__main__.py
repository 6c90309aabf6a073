"""Runs the fuzzers: briefly from a fixed seed, or for a while from a new seed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import SEEDS
from tests.harness.project import BUILD

# Each is at most about ten seconds of a core.
BRIEF_RUNS = {"condition": 10000, "cron": 10000, "dns": 10000, "experiment": 5000, "http": 10000,
              "journal": 5000, "metrics": 100000, "protocol": 3000, "units": 30000,
              "worksheet": 20000}
LIMITS = ["-max_len=8192", "-timeout=60", "-print_final_stats=1"]
# Compared values include addresses. Reloading and purging happen by the clock. The thread that
# watches memory allocates as it starts, which looks like a leak and repeats whichever input it
# meets. So ASan keeps that limit.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-reload=0", "-purge_allocator_interval=-1",
              "-rss_limit_mb=0", "-malloc_limit_mb=2048"]
# The depth of the stack guides the search, and depends on where it starts: so on the randomising of
# addresses, and on the size of the environment.
LAUNCH = ["setarch", "--addr-no-randomize", "./fuzzer"]
# GLib's own allocator would hide its blocks from the sanitizer. Without HOME the symbolizer would
# ask a socket for it, which is forbidden.
ENVIRONMENT = {"G_SLICE": "always-malloc", "UBSAN_OPTIONS": "print_stacktrace=1", "HOME": ".",
               "PATH": "/usr/bin", "TZ": "UTC", "ASAN_OPTIONS": "hard_rss_limit_mb=2048"}
# Each disk lists a folder in an order of its own, and tmpfs by age.
MEMORY = "/dev/shm"
NOBODY = 65534


def scratch_fill(scratch: Path, name: str) -> str:
    """The fuzzer gives up root, and then may not be able to reach the checkout.

    Returns the flag that names the seeds, in their order."""
    # Were it written here, another thread's child could hold it open, and it would not start.
    subprocess.run(["cp", BUILD / f"{name}_fuzz", scratch / "fuzzer"], check=True)
    seeds = {f"seed-{number}": seed for number, seed in enumerate(SEEDS[name])}
    for file, seed in seeds.items():
        (scratch / file).write_bytes(seed)
    return f"-seed_inputs={','.join(seeds)}"


def hand_over(*paths: Path) -> None:
    if os.geteuid() == 0:
        for path in paths:
            os.chown(path, NOBODY, NOBODY)


def course(log: str) -> str:
    """A digest of each input that was kept: when it came, and what it added."""
    finds = re.findall(r"^#\d+\t(?:NEW|REDUCE).* corp: \S+", log, re.MULTILINE)
    return f"{zlib.crc32(''.join(finds).encode()):08x}"


def fuzz(name: str, seconds: int | None) -> bool:
    length = ([f"-max_total_time={seconds}"] if seconds
              else [*REPEATABLE, f"-runs={BRIEF_RUNS[name]}"])
    with tempfile.TemporaryDirectory(prefix="squall-fuzz-") as scratch, \
            tempfile.TemporaryDirectory(prefix="squall-fuzz-", dir=MEMORY) as temporary:
        seeds = scratch_fill(Path(scratch), name)
        hand_over(Path(scratch), Path(temporary), *Path(scratch).iterdir())
        run = subprocess.run([*LAUNCH, *LIMITS, *length, seeds, "-artifact_prefix=found-"],
                             cwd=scratch, env=ENVIRONMENT | {"TMPDIR": temporary},
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                             errors="replace")
        kept = [shutil.copy(path, BUILD / f"{name}-{path.name}")
                for path in Path(scratch).glob("found-*")]
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", run.stdout, re.MULTILINE)
    if run.returncode == 0 and done:
        print(f"{name}: {done[1]} inputs, {done[2]} edges, course {course(run.stdout)}", flush=True)
        return True
    report = [line for line in run.stdout.splitlines() if not re.match(r"#\d+\t", line)]
    print(*report, f"{name}: FAILED", *kept, sep="\n", flush=True)
    return False


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, metavar="N", help="run each for this long")
    parser.add_argument("names", nargs="*", metavar="TARGET", help=", ".join(SEEDS))
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(SEEDS):
        parser.error(f"there is no fuzzer '{name}'; there are {', '.join(SEEDS)}")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda name: fuzz(name, arguments.seconds),
                                arguments.names or SEEDS))
    print(f"fuzz: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
