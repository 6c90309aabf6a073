"""Runs each formatter and analyser over the files named, or over the whole project."""

import functools
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.harness.project import BUILD, ROOT, project_files

CLEAN = BUILD / "lint"
BPF_FLAGS = ["-target", "bpf", "-O2", f"-I{ROOT}",
             "-idirafter", f"/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]


@dataclass
class Job:
    command: list[str]
    # Lists, as a make rule, the files that the result depends on. Without it, the job always runs.
    inputs: list[str] | None = None


@functools.cache
def digest(path: str) -> bytes:
    return hashlib.sha256(Path(path).read_bytes()).digest()


def clean_mark(job: Job) -> Path | None:
    """The file whose existence says that the job has passed on these very inputs."""
    if not job.inputs:
        return None
    rule = subprocess.run(job.inputs, capture_output=True, text=True)
    if rule.returncode != 0:
        return None
    paths = shlex.split(rule.stdout.replace("\\\n", " "))[1:]
    paths += [str(ROOT / ".clang-tidy"), str(shutil.which(job.command[0]))]
    key = hashlib.sha256(repr(job).encode() + b"".join(map(digest, paths)))
    return CLEAN / key.hexdigest()


def run(job: Job) -> bool:
    mark = clean_mark(job)
    if mark and mark.exists():
        return True
    result = subprocess.run(job.command, cwd=ROOT, text=True, errors="replace",
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    elif mark:
        mark.touch()
    return result.returncode == 0


def compile_flags() -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[Path(entry["file"]).resolve()] = words[1:words.index("-o")]
    return flags


def c_jobs(sources: list[Path]) -> list[Job]:
    known = compile_flags()
    jobs = []
    for source in sources:
        is_bpf = source.name.endswith(".bpf.c")
        if not is_bpf and source not in known:
            sys.exit(f"{source} is not part of the build")
        flags = BPF_FLAGS if is_bpf else known[source]
        inputs = ["clang" if is_bpf else "gcc", *flags, "-M", str(source)]
        jobs.append(Job(["clang-tidy", "--quiet", str(source), "--", *flags], inputs))
        if not is_bpf and not source.is_relative_to(ROOT / "tests"):
            analyse = ["gcc", *flags, "-O0", "-g0", "-fanalyzer", "-S", "-o", os.devnull]
            jobs.append(Job([*analyse, str(source)], inputs))
    return jobs


def is_shell(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".sh" or file.readline().strip() in (b"#!/bin/bash", b"#!/bin/sh")


def all_jobs(files: list[Path]) -> list[Job]:
    python = [file for file in files if file.suffix == ".py"]
    batches = [
        (["clang-format", "--dry-run", "--Werror"], [f for f in files if f.suffix in (".c", ".h")]),
        (["shellcheck"], [file for file in files if is_shell(file)]),
        (["eslint", "--format=unix"], [file for file in files if file.suffix == ".js"]),
        (["flake8"], python),
        (["mypy", "--strict", "--explicit-package-bases", f"--cache-dir={CLEAN / 'mypy'}"],
         [file for file in python if not file.name.startswith("test_")]),
    ]
    jobs = [Job([*command, *map(str, paths)]) for command, paths in batches if paths]
    return jobs + c_jobs([file for file in files if file.suffix == ".c"])


def check(names: list[str]) -> int:
    files = [Path(name).resolve() for name in names] or project_files()
    for file in files:
        if not file.is_file():
            sys.exit(f"{file} is not a file")
    jobs = all_jobs(files)
    # Where Debian's eslint has its modules. Only Debian's own build of Node looks there unasked.
    os.environ["NODE_PATH"] = "/usr/share/nodejs"
    absent = {job.command[0] for job in jobs if not shutil.which(job.command[0])}
    for tool in sorted(absent):
        print(f"lint: {tool} is not installed, so it did not run")
    CLEAN.mkdir(exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(run, [job for job in jobs if job.command[0] not in absent]))
    failures = results.count(False)
    print(f"lint: {len(files)} files, " + (f"{failures} checks failed" if failures else "clean"))
    return 1 if failures or (absent and os.environ.get("CI") == "true") else 0


if __name__ == "__main__":
    sys.exit(check(sys.argv[1:]))
