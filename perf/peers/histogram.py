#!/usr/bin/env python3
"""Times mgpu's histogram on the CPU, in turns with TensorFlow's HistogramSummary."""

import argparse
import importlib.util
import math
import os
import sys
from pathlib import Path
from statistics import median
from typing import Any

from compare import RunError, run_once
from workloads import positive, time_calls

# The rows of mgpu_bench, and what they clamp values that are even over [-1, 1] to.
ROWS = {
    "statistics/histogram": (-1.0, 1.0),
    "statistics/histogram-relu": (0.0, 1.0),
    "statistics/histogram-layer": (-1.0, 1.0),
}


def time_tensorflow(tf: Any, count: int, clamp: tuple[float, float], samples: int) -> float:
    """Microseconds a call. The operation is one loop on one thread, whatever it is offered."""
    values = tf.clip_by_value(tf.random.uniform([count], -1, 1, seed=0), *clamp)

    def run() -> Any:
        return tf.raw_ops.HistogramSummary(tag="x", values=values)

    if tf.compat.v1.Summary.FromString(run().numpy()).value[0].histo.num != count:
        sys.exit("TensorFlow did not count every value")
    return median(time_calls(run, 1, samples))


def compare(tf: Any, name: str, args: argparse.Namespace) -> None:
    ours, theirs = [], []
    for _ in range(args.rounds):
        command = [str(args.bench.resolve()), "--threads", str(args.threads)]
        (row,) = run_once(command, [name], args, args.samples)["rows"]
        count = math.prod(int(size) for size in row["shape"].split(" x "))
        ours.append(1e3 * row["median_us"] / count)
        theirs.append(1e3 * time_tensorflow(tf, count, ROWS[name], args.samples) / count)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    spread = f"{median(ratios):.1f} ({min(ratios):.1f} to {max(ratios):.1f})"
    print(f"{name:28} {count:8} {median(ours):8.2f} {median(theirs):11.2f}  {spread}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("bench", type=Path, help="the mgpu_bench program")
    add("--threads", type=positive, default=1, help="mgpu's; TensorFlow uses one (%(default)s)")
    add("--rounds", type=positive, default=3, help="turns for each (%(default)s)")
    add("--samples", type=positive, default=7, help="timed samples a turn (%(default)s)")
    add("--quick", action="store_true", help="shrunken shapes: not a measurement")
    parser.set_defaults(device="cpu", timeout=600)
    args = parser.parse_args()
    if not importlib.util.find_spec("tensorflow"):
        sys.exit(f"{sys.executable} has no TensorFlow: pip install tensorflow-cpu")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    tf = importlib.import_module("tensorflow")
    tf.config.set_visible_devices([], "GPU")
    print(f"Nanoseconds a value: mgpu with --threads {args.threads}, TensorFlow {tf.__version__}")
    if args.quick:
        print("QUICK: shrunken shapes, which are not a measurement.")
    print(f"{'row':28} {'values':>8} {'mgpu':>8} {'TensorFlow':>11}  ratio")
    try:
        for name in ROWS:
            compare(tf, name, args)
    except RunError as error:
        sys.exit(f"mgpu_bench failed: {error}")


if __name__ == "__main__":
    main()
