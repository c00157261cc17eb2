#!/usr/bin/env python3
"""Times mgpu's Jacobians and its step of a PINN, in turns with JAX and torch.func.

A ratio is the peer's time over mgpu's, where the peer takes the fastest of its ways.
"""

import argparse
import importlib.util
import sys
from pathlib import Path
from statistics import median

from compare import RunError, run_once
from workloads import positive

HERE = Path(__file__).resolve().parent
PEERS = {"JAX": "jax", "PyTorch": "torch"}
Times = dict[str, list[float]]  # microseconds, by row and round


def take_turn(command: list[str], names: list[str], args: argparse.Namespace, times: Times) -> None:
    for row in run_once(command, names, args, args.samples)["rows"]:
        times.setdefault(row["name"], []).append(row["median_us"])


def ratio(theirs: list[float] | None, ours: list[float]) -> str:
    if not theirs:
        return ""
    ratios = [a / b for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_table(ours: Times, peers: dict[str, Times]) -> None:
    print("| Row | mgpu, us | Over a prediction |", " | ".join(peers), "|")
    print("|---" * (3 + len(peers)) + "|")
    for name in (name for name in ours if "/predict-" not in name):
        prediction = f"{name.rpartition('/')[0]}/predict-{name.rpartition('-')[2]}"
        cells = [f"`{name}`", f"{median(ours[name]):,.1f}", ratio(ours[name], ours[prediction])]
        cells += [ratio(times.get(name), ours[name]) for times in peers.values()]
        print("|", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("bench", type=Path, help="the mgpu_bench program")
    add("--device", choices=["cpu", "gpu"], default="cpu")
    add("--rounds", type=positive, default=3, help="turns for each (%(default)s)")
    add("--samples", type=positive, default=7, help="timed samples a turn (%(default)s)")
    add("--quick", action="store_true", help="shrunken shapes: not a measurement")
    parser.set_defaults(timeout=600)
    args = parser.parse_args()
    ours: Times = {}
    peers: dict[str, Times] = {n: {} for n, pkg in PEERS.items() if importlib.util.find_spec(pkg)}
    try:
        for _ in range(args.rounds):
            take_turn([str(args.bench.resolve())], ["derivatives/*"], args, ours)
            names = [name for name in ours if "/predict-" not in name]
            for peer, times in peers.items():
                command = [sys.executable, str(HERE / "derivatives_peer.py"), PEERS[peer]]
                take_turn(command, names, args, times)
    except RunError as error:
        sys.exit(f"a run failed: {error}")
    if args.quick:
        print("QUICK: shrunken shapes, which are not a measurement.")
    print_table(ours, peers)
    for peer in PEERS.keys() - peers.keys():
        print(f"{peer} was left out: it is not installed for {sys.executable}")


if __name__ == "__main__":
    main()
