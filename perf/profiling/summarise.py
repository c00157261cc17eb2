#!/usr/bin/env python3
"""Runs mgpu_bench's suites under Nsight Compute or Nsight Systems, and lists each row's kernels."""

import argparse
import csv
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

SUITES = {
    "step": "step/*",
    "inference": "inference/*",
    "science": "science/*/doubles/*-4096",
    "dense": "dense_*",
    "columns": "*-columns",
    "elements": "*/large",
    "statistics": "statistics/*",
}

TIME, READ, WRITTEN = "gpu__time_duration.sum", "dram__bytes_read.sum", "dram__bytes_write.sum"
BUSY = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
ROW_RANGE = "row "  # mgpu_bench puts this before a row's name


class ProfileError(Exception):
    pass


@dataclass
class Kernel:
    """One or more launches. Only Nsight Compute gives the last three fields."""

    row: str
    name: str
    launches: int
    nanoseconds: float
    ranges: str = ""  # the library's, inside the row's
    memory_bytes: float | None = None
    busy_percent: float | None = None


def read_table(text: str, first_column: str) -> list[dict[str, str]]:
    """Both tools write their own messages before the table."""
    lines = text.splitlines()
    for start, line in enumerate(lines):
        if line.replace('"', "").startswith(f"{first_column},"):
            return list(csv.DictReader(lines[start:], restval=""))
    raise ProfileError(f"the profiler wrote no table:\n{text}")


def number(text: str) -> float:
    return float(text.replace(",", "").replace("n/a", "nan"))


def short_name(signature: str) -> str:
    return re.sub(r"^void |mgpu::|\((int|bool)\)", "", signature).partition("(")[0]


def parse_ncu(text: str) -> list[Kernel]:
    """The raw page: a line of units, and then a line for each launch."""
    kernels = []
    for line in read_table(text, "ID"):
        stack = "".join(value for name, value in line.items() if "Push/Pop_Range" in (name or ""))
        ranges = re.findall(r"<default domain>:([^:]*):", stack)
        for place, name in enumerate(ranges):
            if name.startswith(ROW_RANGE):
                kernel = Kernel(
                    row=name.removeprefix(ROW_RANGE),
                    name=short_name(line["Kernel Name"]),
                    launches=1,
                    nanoseconds=number(line[TIME]),
                    ranges=" ".join(ranges[place + 1 :]),
                    memory_bytes=number(line[READ]) + number(line[WRITTEN]),
                    busy_percent=number(line[BUSY]),
                )
                kernels.append(kernel)
    return kernels


def parse_nsys(text: str) -> list[Kernel]:
    """The report nvtx_kern_sum, which lists a kernel under every range that it is in."""
    kernels = []
    for line in read_table(text, "NVTX Range"):
        name = line["NVTX Range"].removeprefix(":")  # later versions put the domain first
        if name.startswith(ROW_RANGE):
            kernel = Kernel(
                row=name.removeprefix(ROW_RANGE),
                name=short_name(line["Kernel Name"]),
                launches=int(number(line["Kern Inst"])),
                nanoseconds=number(line["Total Time (ns)"]),
            )
            kernels.append(kernel)
    return kernels


def run(command: list[str]) -> str:
    """Without graphs, since a replayed kernel is in no layer's range."""
    environment = {**os.environ, "MGPU_NO_GRAPHS": "1"}
    try:
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
    except OSError as error:
        raise ProfileError(f"{error}; give the profiler's path with --program") from error
    if done.returncode != 0:
        raise ProfileError(f"exit status {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def profile_with_ncu(program: str, bench: list[str], report: Path) -> list[Kernel]:
    options = ["--nvtx", "--nvtx-include", "profiled/", "--clock-control", "none"]
    options += ["--metrics", ",".join([TIME, READ, WRITTEN, BUSY])]
    options += ["--csv", "--page", "raw", "--print-units", "base"]
    output = run([program, *options, *bench])
    report.with_suffix(".csv").write_text(output)
    return parse_ncu(output)


def profile_with_nsys(program: str, bench: list[str], report: Path) -> list[Kernel]:
    options = ["--trace=cuda,nvtx", "--sample=none", "--force-overwrite=true", f"--output={report}"]
    run([program, "profile", *options, *bench])
    options = ["--report=nvtx_kern_sum", "--format=csv", "--force-export=true"]
    return parse_nsys(run([program, "stats", *options, f"{report}.nsys-rep"]))


def describe(kernel: Kernel, total: float, calls: int) -> str:
    line = f"{kernel.nanoseconds / calls / 1000:10.1f} {100 * kernel.nanoseconds / total:5.1f}"
    line += f" {kernel.launches / calls:8.2f}"
    if kernel.memory_bytes is None:
        line += f" {'-':>9} {'-':>6} {'-':>5}"
    else:
        line += f" {kernel.memory_bytes / 1e6:9.2f} {kernel.memory_bytes / kernel.nanoseconds:6.0f}"
        line += f" {kernel.busy_percent:5.1f}"
    return f"{line}  {kernel.name[:70]}" + (f"  [{kernel.ranges}]" if kernel.ranges else "")


def summary(kernels: list[Kernel], calls: int) -> str:
    if not kernels:
        raise ProfileError("no kernel ran in a row's range; was mgpu built with NVTX?")
    rows = defaultdict(list)
    for kernel in kernels:
        rows[kernel.row].append(kernel)
    lines = [f"{'us a call':>10} {'%':>5} {'launches':>8} {'DRAM MB':>9} {'GB/s':>6} {'SM %':>5}"]
    for row, members in rows.items():
        total = sum(kernel.nanoseconds for kernel in members)
        lines.append(f"{row}: {total / calls / 1000:.1f} us in kernels")
        lines += [describe(kernel, total, calls) for kernel in members]
    return "\n".join(lines)


def profile_suite(args: argparse.Namespace, suite: str, folder: Path) -> str:
    # Nsight Compute replays each launch, so one call is enough.
    profile, calls = (profile_with_ncu, 1) if args.tool == "ncu" else (profile_with_nsys, 20)
    bench = [str(args.bench.resolve()), "--device", "gpu", "--only", SUITES.get(suite, suite)]
    bench += ["--profile", str(calls)]
    report = folder / re.sub(r"\W", "_", suite)
    return summary(profile(args.program or args.tool, bench, report), calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tool", choices=["ncu", "nsys"])
    add("bench", type=Path, help="the mgpu_bench program")
    add("suites", nargs="*", default=list(SUITES), help=f"{', '.join(SUITES)}, or row patterns")
    add("--program", help="the profiler, if it is not on PATH")
    add("--keep", type=Path, metavar="FOLDER", help="for the profiler's own reports")
    args = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for suite in args.suites:
            try:
                print(f"== {suite}\n{profile_suite(args, suite, folder)}", flush=True)
            except ProfileError as error:
                print(f"{args.tool} failed on {suite}: {error}", file=sys.stderr)
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
