#!/usr/bin/env python3
"""The part of tools/lint that reads C++. Usage: lint_cpp.py FILE...

It checks that no folders of product code include each other, that each file compiles alone, and
what clang-tidy finds in the sources of each unit (see tools/cc_rules.bzl).

Files that include the same headers share a precompiled header. That holds only headers that every
one of those files includes anyway, so it cannot hide a missing include.
"""

from __future__ import annotations

import functools
import graphlib
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# These checks see only the main file, or only text that is not precompiled, or take an included
# source for a header. They run on each file alone, and the rest of .clang-tidy on each unit.
CHECKS_OF_ONE_FILE = [
    "clang-diagnostic-*",
    "bugprone-macro-*",
    "bugprone-suspicious-include",
    "google-global-names-in-headers",
    "google-readability-todo",
    "misc-unused-alias-decls",
    "misc-unused-using-decls",
    "readability-duplicate-include",
    "readability-redundant-preprocessor",
]
WARNINGS = [
    "-Wall",
    "-Wextra",
    "-Wreserved-identifier",
    "-Wthread-safety",
    "-Wno-missing-designated-field-initializers",
    "-Wno-missing-field-initializers",
]
# The library must compile without exceptions and RTTI. The command's argument parser needs both.
NO_EXCEPTIONS = ("-fno-exceptions", "-fno-rtti")
USES_EXCEPTIONS = "tools/cli/"
# So do these, which are checked against the newest release of PyTorch.
USES_PYTORCH = ("common_runtime/interop/torch/layer/", "python/tests/layer/")

NOT_PRODUCT_CODE = re.compile(r"_(benchmark|fixture|fuzzer|test)\.")
INCLUDE = re.compile(r'^#include (<.+?>|".+?")', re.MULTILINE)
CONDITION_OR_MACRO = re.compile(r"^#\s*(if|define)", re.MULTILINE)

# A precompiled header repays its cost if this many jobs use it.
FEWEST_JOBS_TO_SHARE = 10


def output_of(*command: str) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result.stdout.strip()


def bazel(command: str, *arguments: str) -> str:
    return output_of("tools/bazel", command, "--noshow_progress", *arguments)


def project_file(include: str) -> Path | None:
    """The file of this project that an include such as `"a/b.h"` names, if it names one."""
    path = Path(include[1:-1])
    return path if include.startswith('"') and path.is_file() else None


@functools.cache
def included_files(file: Path) -> list[Path]:
    """The files of this project that a file includes directly."""
    names = [include[1:-1] for include in INCLUDE.findall(file.read_text())]
    return [path for name in names for path in (Path(name), file.parent / name) if path.is_file()]


@functools.cache
def certain_includes(file: Path) -> frozenset[str]:
    """What a file includes, directly or not, before any condition or macro could affect it."""
    direct = INCLUDE.findall(CONDITION_OR_MACRO.split(file.read_text())[0])
    headers = [header for include in direct if (header := project_file(include))]
    return frozenset(direct).union(*map(certain_includes, headers))


def folders_form_layers(files: list[Path]) -> bool:
    """Reports a circle of folders that include each other, if there is one."""
    reasons: dict[Path, dict[Path, str]] = defaultdict(dict)
    for file in files:
        for header in included_files(file):
            if header.parent != file.parent and not NOT_PRODUCT_CODE.search(str(file)):
                reasons[file.parent][header.parent] = f"{file} includes {header}"
    try:
        graphlib.TopologicalSorter(reasons).prepare()
    except graphlib.CycleError as error:
        circle = error.args[1]
        print("These folders include each other:")
        for included, including in itertools.pairwise(circle):
            print(" ", reasons[including][included])
        return False
    return True


def read_by_cpp_compiler(files: list[Path]) -> set[Path]:
    """The sources, and the headers that they reach. Only nvcc can compile the other headers."""
    found = set()
    pending = [file for file in files if file.suffix == ".cc"]
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += included_files(file)
    return found


def as_units(sources: set[Path]) -> list[list[Path]]:
    """Groups sources as the build does, with each source in one group."""
    groups = []
    remaining = set(sources)
    for line in bazel("query", "--output=streamed_jsonproto", "kind(_unit, //...)").splitlines():
        attributes = {each["name"]: each for each in json.loads(line)["rule"]["attribute"]}
        labels = attributes["srcs"]["stringListValue"]
        paths = [Path(label.removeprefix("//").replace(":", "/")) for label in labels]
        if group := [path for path in paths if path in remaining]:
            groups.append(group)
            remaining -= set(group)
    return groups + [[source] for source in sorted(remaining)]


def compiler_flags() -> list[str]:
    """Generates the headers that the build does, and returns flags that find every header."""
    generated = bazel("query", 'kind("_(embed|cc_proto)_sources", //...)').split()
    bazel("build", "--show_result=0", *generated)
    prefix = output_of("tools/environments/install", "build")
    toolkit = f"{bazel('info', 'output_base')}/external/sluice_cuda"
    folders = ["bazel-bin", "bazel-bin/tools/consumer_headers", f"{prefix}/include"]
    folders += [f"{toolkit}/include", f"{toolkit}/cccl"]
    return [
        "-std=c++17",
        "--target=x86_64-conda-linux-gnu",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix}/x86_64-conda-linux-gnu/sysroot",
        "-iquote.",
        *(f"-isystem{Path(folder).resolve()}" for folder in folders),
        '-DSLUICE_CUDA_LIBRARY_DIR=""',
        *WARNINGS,
    ]


@functools.cache
def pytorch_flags() -> tuple[str, ...]:
    command = ["env", "PYTHONPATH=python", sys.executable, "-B", "tools/torch_releases.py", "list"]
    _version, _folder, _layer, *flags = output_of(*command).splitlines()[-1].split()
    return tuple(flags)


def more_flags_for(file: Path) -> tuple[str, ...]:
    if str(file).startswith(USES_PYTORCH):
        return pytorch_flags()
    return () if str(file).startswith(USES_EXCEPTIONS) else NO_EXCEPTIONS


@dataclass(frozen=True)
class Job:
    """One run of clang-tidy, on `main`, which is or includes `files`."""

    main: Path
    files: tuple[Path, ...]
    checks: str

    @functools.cached_property
    def includes(self) -> frozenset[str]:
        return frozenset().union(*map(certain_includes, self.files))


class Runner:
    """Runs jobs that have the same flags, and precompiles what they have in common."""

    def __init__(self, pool: ThreadPoolExecutor, scratch: Path, flags: list[str]) -> None:
        self.pool = pool
        self.scratch = Path(tempfile.mkdtemp(dir=scratch))
        self.flags = flags
        self.precompiled_count = 0

    def start(
        self,
        jobs: list[Job],
        base: Future[Path | None] | None = None,
        held: frozenset[str] = frozenset(),
    ) -> list[Future[bool]]:
        """Starts jobs that all include `held`, which is what the header `base` precompiles."""
        results = []
        while group := self.best_group(jobs, held):
            common = frozenset.intersection(*(job.includes for job in group))
            self.precompiled_count += 1
            header = self.scratch / f"{self.precompiled_count}.h"
            header.write_text("".join(f"#include {name}\n" for name in sorted(common - held)))
            results += self.start(group, self.pool.submit(self.precompile, header, base), common)
            jobs = [job for job in jobs if job not in group]
        return results + [self.pool.submit(self.tidy, job, base) for job in jobs]

    @staticmethod
    def best_group(jobs: list[Job], held: frozenset[str]) -> list[Job]:
        """The jobs that include the header that it would save the most to precompile, if any."""
        counts = Counter(name for job in jobs for name in sorted(job.includes - held))

        def saving(name: str) -> int:
            header = project_file(name)
            return counts[name] * (1 + len(certain_includes(header) - held if header else ()))

        shared = [name for name, count in counts.items() if count >= FEWEST_JOBS_TO_SHARE]
        best = max(shared, key=saving, default=None)
        return [job for job in jobs if best in job.includes]

    def flags_over(self, base: Future[Path | None] | None) -> list[str]:
        precompiled = base.result() if base else None
        return self.flags + (["-include-pch", str(precompiled)] if precompiled else [])

    def precompile(self, header: Path, base: Future[Path | None] | None) -> Path | None:
        """Returns None if the header has an error, which the jobs will then report themselves."""
        output = header.with_suffix(".pch")
        command = ["clang-22", *self.flags_over(base), "-fpch-instantiate-templates"]
        command += ["-xc++-header", str(header), "-o", str(output)]
        return output if subprocess.run(command, capture_output=True).returncode == 0 else None

    def tidy(self, job: Job, base: Future[Path | None] | None) -> bool:
        command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", f"--checks={job.checks}"]
        command += [str(job.main), "--", *self.flags_over(base)]
        command += ["-xc++-header" if job.main.suffix == ".h" else "-xc++"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, end="", flush=True)
        return result.returncode == 0


def make_jobs(files: set[Path], scratch: Path) -> list[Job]:
    jobs = []
    left = set(files)
    other_checks = ",".join(f"-{check}" for check in CHECKS_OF_ONE_FILE)
    for index, sources in enumerate(as_units({file for file in files if file.suffix == ".cc"})):
        if len(sources) == 1:
            jobs.append(Job(sources[0], tuple(sources), checks=""))
            left.remove(sources[0])
            continue
        unit = scratch / f"unit_{index}.cc"
        unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        jobs.append(Job(unit, tuple(sources), other_checks))
    # A header that a source includes first is compiled alone by that source's job.
    for source in (file for file in files if file.suffix == ".cc"):
        left -= {project_file(first) for first in INCLUDE.findall(source.read_text())[:1]}
    own_checks = ",".join(["-*", *CHECKS_OF_ONE_FILE])
    return jobs + [Job(file, (file,), own_checks) for file in sorted(left)]


def main(names: list[str]) -> bool:
    patterns = ["*.cc", "*.cu", "*.h"]
    listed = output_of("git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns)
    tree = [path for path in map(Path, listed.splitlines()) if path.is_file()]
    layered = folders_form_layers(tree)
    files = read_by_cpp_compiler(tree) & set(map(Path, names))
    flags = compiler_flags()

    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        scratch = Path(folder)
        jobs_by_flags = defaultdict(list)
        for job in make_jobs(files, scratch):
            jobs_by_flags[more_flags_for(job.files[0])].append(job)
        results = []
        for more_flags, jobs in jobs_by_flags.items():
            results += Runner(pool, scratch, [*flags, *more_flags]).start(jobs)
    return layered and all(result.result() for result in results)


if __name__ == "__main__":
    sys.exit(0 if main(sys.argv[1:]) else 1)
