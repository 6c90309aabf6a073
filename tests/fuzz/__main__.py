"""Runs the fuzzers: briefly from a fixed seed, or for a while from a new seed."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import SEEDS
from tests.harness.project import BUILD

# Each is at most about ten seconds of a core.
BRIEF_RUNS = {"condition": 10000, "cron": 10000, "dns": 10000, "experiment": 5000, "http": 10000,
              "journal": 5000, "metrics": 100000, "protocol": 3000, "units": 30000,
              "worksheet": 20000}
LIMITS = ["-max_len=8192", "-timeout=60", "-print_final_stats=1"]
# Compared values include addresses, which differ from run to run.
REPEATABLE = ["-seed=1", "-use_cmp=0", "-reload=0"]
# GLib's own allocator would hide its blocks from the sanitizer.
ENVIRONMENT = {"G_SLICE": "always-malloc", "UBSAN_OPTIONS": "print_stacktrace=1"}
NOBODY = 65534


def scratch_fill(scratch: Path, name: str) -> None:
    """The fuzzer gives up root, and then may not be able to reach the checkout."""
    # Were it written here, another thread's child could hold it open, and it would not start.
    subprocess.run(["cp", BUILD / f"{name}_fuzz", scratch / "fuzzer"], check=True)
    (scratch / "corpus").mkdir()
    for number, seed in enumerate(SEEDS[name]):
        (scratch / "corpus" / f"seed-{number}").write_bytes(seed)
    if os.geteuid() == 0:
        for path in [scratch, *scratch.rglob("*")]:
            os.chown(path, NOBODY, NOBODY)


def fuzz(name: str, seconds: int | None) -> bool:
    length = ([f"-max_total_time={seconds}"] if seconds
              else [*REPEATABLE, f"-runs={BRIEF_RUNS[name]}"])
    with tempfile.TemporaryDirectory(prefix="squall-fuzz-") as scratch:
        scratch_fill(Path(scratch), name)
        # Without HOME the symbolizer would ask a socket for it, which is forbidden.
        environment = {**os.environ, **ENVIRONMENT, "TMPDIR": scratch, "HOME": scratch}
        run = subprocess.run(["./fuzzer", *LIMITS, *length, "-artifact_prefix=found-", "corpus"],
                             cwd=scratch, env=environment,
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                             errors="replace")
        kept = [shutil.copy(path, BUILD / f"{name}-{path.name}")
                for path in Path(scratch).glob("found-*")]
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", run.stdout, re.MULTILINE)
    if run.returncode == 0 and done:
        print(f"{name}: {done[1]} inputs, {done[2]} edges", flush=True)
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
