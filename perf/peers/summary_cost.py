#!/usr/bin/env python3
"""Times mgpu_train's default job on the CPU with its event log, in turns with the same without."""

import argparse
from pathlib import Path
from statistics import median

from whole_job import run_job
from workloads import positive, usable_cores

MEASURES = {
    "seconds": "start to exit",
    "cpu_seconds": "processor time, all threads",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("train", type=Path, help="the mgpu_train program")
    add("--data", default="/usr/share/datasets/fashion-mnist", help="IDX files (%(default)s)")
    add("--threads", type=positive, default=usable_cores(), help="(%(default)s)")
    add("--rounds", type=positive, default=15, help="turns for each (%(default)s)")
    args = parser.parse_args()
    if not args.train.is_file():
        parser.error(f"there is no {args.train}")
    job = [str(args.train.resolve()), "--devices=cpu", f"--data={args.data}"]
    job.append(f"--threads={args.threads}")
    pairs = [(run_job([*job, "--summary-steps=0"]), run_job(job)) for _ in range(args.rounds)]
    print(f"{args.threads} threads on {usable_cores()} cores; medians of {args.rounds} turns")
    for field, meaning in MEASURES.items():
        times = [(getattr(off, field), getattr(on, field)) for off, on in pairs]
        added = [on / off - 1 for off, on in times]
        print(
            f"{meaning}: {median(off for off, _ in times):.3f} s without summaries, which add "
            f"{median(added):.1%} ({min(added):.1%} to {max(added):.1%})"
        )


if __name__ == "__main__":
    main()
