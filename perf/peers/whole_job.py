#!/usr/bin/env python3
"""Times mgpu_train's default job on the CPU from start to exit, in turns with PyTorch's."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from workloads import positive, usable_cores

HERE = Path(__file__).resolve().parent


@dataclass
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float  # resident
    accuracy: float


def run_job(command: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        process = subprocess.Popen([*command, "--model-dir", folder], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)  # Popen.wait would lose the memory figure
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            sys.exit(f"exit status {process.returncode} from {' '.join(command)}")
        metrics = json.loads(Path(folder, "run.json").read_text())["metrics"]
    return Run(
        seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, metrics["test_accuracy"]
    )


def print_report(ours: list[Run], theirs: list[Run]) -> None:
    print(f"{usable_cores()} cores\n{'':8} {'seconds':>8} {'peak MiB':>9} {'accuracy':>9}")
    for name, runs in [("mgpu", ours), ("PyTorch", theirs)]:
        seconds, peak = median(run.seconds for run in runs), max(run.peak_mib for run in runs)
        print(f"{name:8} {seconds:8.2f} {peak:9.0f} {runs[0].accuracy:9.4f}")
    ratios = [b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True)]
    print(f"mgpu is {median(ratios):.2f}x as fast ({min(ratios):.2f} to {max(ratios):.2f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("train", type=Path, help="the mgpu_train program")
    add("--data", default="/usr/share/datasets/fashion-mnist", help="IDX files (%(default)s)")
    add("--epochs", type=positive, default=5, help="(%(default)s)")
    add("--rounds", type=positive, default=3, help="turns for each (%(default)s)")
    args = parser.parse_args()
    if not args.train.is_file():
        parser.error(f"there is no {args.train}")
    options = ["--data", args.data, "--epochs", str(args.epochs)]
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(run_job([str(args.train.resolve()), "--devices", "cpu", *options]))
        theirs.append(run_job([sys.executable, str(HERE / "torch_job.py"), *options]))
    print_report(ours, theirs)
    if abs(ours[0].accuracy - theirs[0].accuracy) > 0.03:
        sys.exit("the accuracies differ by more than 0.03, so these are not the same job")


if __name__ == "__main__":
    main()
