#!/usr/bin/env python3
"""Times the standard workloads' steps against the number of ranks: single-thread CPU ranks under
MPI, beside PyTorch DDP over Gloo if this Python has it, or GPUs as threads of one process.

Each round runs every contender once on every count, and a figure is the median over the rounds.
"""

import argparse
import importlib.util
import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from workloads import Workload, add_common_options, positive, selected_rows, usable_cores

HERE = Path(__file__).resolve().parent


class RunError(Exception):
    pass


def run_once(command: list[Any], timeout: int) -> Any:
    """The program's report, with each list of samples as its median. Simulated runs have none."""
    try:
        done = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=timeout
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(str(error)) from error
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode != 0 or not lines:
        raise RunError(f"exit status {done.returncode}: {done.stderr.strip()[-1000:]}")
    report = json.loads(lines[-1])
    if not report["ok"]:
        raise RunError("the loss did not fall, or the replicas differ")
    return {k: median(v) if isinstance(v, list) else v for k, v in report.items() if v != []}


def mgpu_command(w: Workload, ranks: int, args: argparse.Namespace) -> list[Any]:
    mpirun = args.mpirun or ("mpirun" if args.device == "cpu" else "")
    launcher = [*shlex.split(mpirun), "-n", ranks] if mpirun and ranks > 1 else []
    shape = [w.widths[0], ",".join(map(str, w.widths[1:-1])), w.widths[-1], w.batch, w.batches]
    job = ["classify" if w.classify else "regress", w.precision, args.samples]
    return [*launcher, args.program.resolve(), args.device, ranks, *shape, *job]


def ddp_command(w: Workload, ranks: int, args: argparse.Namespace) -> list[Any]:
    options = ["--only", f"step/{w.name}", "--ranks", ranks, "--batch", w.batch]
    options += ["--samples", args.samples] + ["--quick"] * args.quick
    return [sys.executable, HERE / "ddp_peer.py", *options]


def take_turn(w: Workload, ranks: int, args: argparse.Namespace) -> Any:
    w = replace(w, batch=w.batch * ranks) if args.weak else w
    turn = run_once(mgpu_command(w, ranks, args), args.timeout) | {"batch": w.batch}
    if not args.why_no_ddp:
        try:
            turn["ddp_us"] = run_once(ddp_command(w, ranks, args), args.timeout)["step_us"]
        except RunError as error:
            args.why_no_ddp = str(error)
    print(f"  {w.name} on {ranks}: {turn}", file=sys.stderr, flush=True)
    return turn


def figures_of(turn: Any, on_one: Any) -> dict[str, float]:
    """Its times, and their ratios within its round."""
    figures = {key: value for key, value in turn.items() if key.endswith("_us")}
    if "step_us" in turn:
        figures["speedup"] = on_one["step_us"] / turn["step_us"] * turn["batch"] / on_one["batch"]
    if "alone_us" in turn:
        figures["exposed"] = 1 - turn["alone_us"] / turn["step_us"]
    if "ddp_us" in turn:
        figures["ddp_ratio"] = turn["ddp_us"] / turn["step_us"]
    return figures


def measure(name: str, w: Workload, args: argparse.Namespace) -> list[Any]:
    rounds = [{n: take_turn(w, n, args) for n in args.ranks} for _ in range(args.rounds)]
    rows = []
    for ranks, first in rounds[0].items():
        each = [figures_of(turns[ranks], turns[1]) for turns in rounds]
        row = {"name": name, "ranks": ranks, "batch": first["batch"], "route": first["route"]}
        medians = {key: median(figures[key] for figures in each) for key in each[-1]}
        rows.append(row | medians | {"rounds": each})
    return rows


COLUMNS = {
    "step_us": ".1f",
    "speedup": ".2f",
    "exposed": ".0%",
    "all_reduce_us": ".1f",
    "ddp_us": ".1f",
    "ddp_ratio": ".2f",
}


def print_rows(rows: list[Any]) -> None:
    print(f"{'row':12} ranks", *(f"{key:>13}" for key in COLUMNS), " route")
    for row in rows:
        cells = [format(row[key], form) if key in row else "-" for key, form in COLUMNS.items()]
        print(f"{row['name']:12} {row['ranks']:5}", *(f"{c:>13}" for c in cells), "", row["route"])


def count_gpus(program: Path) -> int:
    command = [str(program.resolve().with_name("mgpu_train")), "--list-devices"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    return sum(line.startswith("gpu:") for line in listing.splitlines())


def dense_steps(args: argparse.Namespace) -> dict[str, Workload]:
    rows = selected_rows(args).items()
    return {name: w for name, w in rows if name.startswith("step/") and not w.filters}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("program", type=Path, help="the mgpu_scaling program")
    add_common_options(parser)
    add("--ranks", type=positive, nargs="+", help="powers of two, up to the cores or GPUs")
    add("--weak", action="store_true", help="each rank takes a whole batch, not a share of one")
    add("--mpirun", metavar="COMMAND", help="the launcher, with options; GPUs then use it too")
    add("--no-peer", action="store_true", help="leave PyTorch out")
    add("--rounds", type=positive, default=3, help="turns for each contender (3)")
    add("--timeout", type=positive, default=300, help="seconds a turn (300)")
    args = parser.parse_args()
    if not dense_steps(args):
        parser.error("--only matches no row; the names look like 'step/wide'")
    if not args.ranks:
        most = count_gpus(args.program) if args.device == "gpu" else usable_cores()
        args.ranks = [1 << power for power in range(most.bit_length())]
    args.ranks = sorted({1, *args.ranks})
    args.why_no_ddp = ""
    if args.no_peer or args.device == "gpu":
        args.why_no_ddp = "it is timed only on the CPU, and without --no-peer"
    elif importlib.util.find_spec("torch") is None:
        args.why_no_ddp = f"torch is not installed for {sys.executable}"
    return args


def main() -> None:
    args = parse_options()
    steps = dense_steps(args)
    try:
        rows = [row for name, w in steps.items() for row in measure(name, w, args)]
    except RunError as error:
        sys.exit(f"mgpu_scaling failed: {error}")
    if "step_us" not in rows[0]:
        print("SIMULATED: the checks are real, and there are no timings.")
    elif args.quick:
        print("QUICK: shrunken shapes, which are not the standard workloads.")
    print_rows(rows)
    if args.why_no_ddp:
        print(f"PyTorch DDP was left out: {args.why_no_ddp}")
    if args.json:
        report = {"device": args.device, "quick": args.quick, "weak": args.weak, "rows": rows}
        args.json.write_text(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
