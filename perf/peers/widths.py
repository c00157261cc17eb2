#!/usr/bin/env python3
"""Times one row through `transport` at many hidden widths, and compares each with its neighbours.

A width's neighbours are the others within 5% of it, or within 1. Its ratio is its time for a weight
over the least of theirs, so a ratio well above 1 is a cliff.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import median

from workloads import positive

ROUND_WIDTHS = [16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024]
WIDTHS = [width + more for width in ROUND_WIDTHS for more in (-1, 0, 1, 5, 9)]


def picoseconds_a_weight(args: argparse.Namespace) -> dict[int, float]:
    """One round."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        command = [args.bench, "--device=cpu", f"--samples={args.samples}", f"--json={path}"]
        command += [f"--widths={','.join(map(str, args.widths))}"]
        if subprocess.run(command, stdout=sys.stderr).returncode != 0:
            sys.exit("mgpu_bench failed")
        rows = json.loads(path.read_text())["rows"]
    times = {}
    for width, row in zip(args.widths, rows, strict=True):
        sizes = map(int, row["shape"].split()[2].split(","))  # of "1 x 10,133,8 tanh"
        times[width] = 1e6 * row["median_us"] / sum(m * n for m, n in pairwise(sizes))
    return times


def ratios_to_neighbours(times: dict[int, float]) -> dict[int, float]:
    ratios = {}
    for width, time in times.items():
        near = [t for w, t in times.items() if 0 < abs(w - width) <= max(1, 0.05 * width)]
        if near:
            ratios[width] = time / min(near)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the mgpu_bench program")
    parser.add_argument("--widths", nargs="+", type=positive, default=WIDTHS)
    parser.add_argument("--rounds", type=positive, default=3, help="a time is their median (3)")
    parser.add_argument("--samples", type=positive, default=3, help="timed samples a round (3)")
    args = parser.parse_args()
    args.bench = args.bench.resolve()
    rounds = [picoseconds_a_weight(args) for _ in range(args.rounds)]
    times = {width: median(each[width] for each in rounds) for width in args.widths}
    ratios = ratios_to_neighbours(times)
    print("| Width | ps a weight | Over its fastest neighbour |\n|---|---|---|")
    for width, time in times.items():
        print(f"| {width} | {time:.1f} | {f'{ratios[width]:.2f}' if width in ratios else ''} |")
    if ratios:
        worst = max(ratios, key=lambda width: ratios[width])
        print(f"\nThe worst is {worst}, at {ratios[worst]:.2f} times its fastest neighbour.")


if __name__ == "__main__":
    main()
