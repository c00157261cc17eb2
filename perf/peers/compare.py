#!/usr/bin/env python3
"""Runs mgpu_bench and the peers that this Python has, in turns, and prints the ratios.

A machine's speed drifts, so each round runs every contender once, and a figure is the median over
the rounds. A ratio is the other's time over mgpu's: above 1, mgpu is faster.

The exit status is 1 if mgpu or an installed peer failed or gave no result.
"""

import argparse
import importlib.util
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

from workloads import (
    Serves,
    Workload,
    add_common_options,
    is_for_openvino,
    is_for_torch,
    is_one_row,
    is_science_inference,
    is_standard_dense,
    onnxruntime_header,
    positive,
    selected_rows,
    usable_cores,
)

HERE = Path(__file__).resolve().parent
Rows = dict[str, Workload]


@dataclass(frozen=True)
class Peer:
    name: str
    packages: str  # that it imports
    devices: str
    script: str  # with its options
    serves: Serves = lambda *_: True
    key: str = ""  # for --peers, if it is not the first package
    lacks: Callable[[], str] = lambda: ""  # what else it needs and does not have

    @property
    def choice(self) -> str:
        return self.key or self.packages.split()[0]

    def why_left_out(self) -> str:
        for package in self.packages.split():
            if not importlib.util.find_spec(package):
                return f"{package} is not installed for {sys.executable}"
        return self.lacks()


PEERS = [
    Peer("JAX", "jax", "cpu gpu", "jax_peer.py", is_standard_dense),
    Peer(
        "ONNX Runtime", "onnxruntime onnx", "cpu", "onnx_peer.py onnxruntime", is_science_inference
    ),
    Peer("OpenVINO", "openvino onnx", "cpu", "onnx_peer.py openvino", is_for_openvino),
    Peer("PyTorch eager", "torch numpy", "cpu gpu", "torch_peer.py", is_for_torch),
    Peer("PyTorch graph", "torch numpy", "gpu", "torch_peer.py --graph"),
    Peer("PyTorch compiled", "torch numpy", "cpu", "torch_peer.py --compile", is_for_torch),
    Peer("PyTorch compiled", "torch numpy", "gpu", "torch_peer.py --compile --graph"),
    Peer(
        "tiny-cuda-nn fp16",
        "tinycudann torch numpy",
        "gpu",
        "torch_peer.py --tcnn",
        lambda _, w: w.is_fully_fusable,
    ),
    Peer(
        "ONNX Runtime in C",
        "onnxruntime onnx",
        "cpu",
        "compiled_peer.py onnxruntime-c",
        is_one_row,
        "onnxruntime-c",
        lambda: "" if onnxruntime_header() else "ONNXRUNTIME_ROOT does not hold its headers",
    ),
    Peer(
        "Fortran matmul",
        "numpy",
        "cpu",
        "compiled_peer.py fortran",
        is_one_row,
        "fortran",
        lambda: "" if shutil.which("gfortran") else "gfortran is not installed",
    ),
]
CHOICES = list(dict.fromkeys(peer.choice for peer in PEERS))


class RunError(Exception):
    pass


@dataclass
class Contender:
    name: str
    command: list[str]
    serves: Serves = lambda *_: True
    version: str = ""
    missing: str = ""  # why it is left out
    failure: str = ""
    product: str = ""  # what mgpu ran on
    times: dict[str, list[float]] = field(default_factory=dict)  # microseconds, by row and round
    floors: dict[str, list[float]] = field(default_factory=dict)  # likewise


def run_once(command: list[str], names: list[str], args: argparse.Namespace, samples: int) -> Any:
    """The JSON report of one process. Its own lines go to stderr, so that a run that is cut short
    still leaves them."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        options = ["--device", args.device, "--samples", str(samples), "--json", str(path)]
        options += [f"--only={name}" for name in names] + ["--quick"] * args.quick
        try:
            done = subprocess.run(
                command + options,
                stdout=sys.stderr,
                stderr=subprocess.PIPE,
                errors="replace",
                timeout=args.timeout * len(names),
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RunError(str(error)) from error
        print(done.stderr, end="", file=sys.stderr, flush=True)
        if done.returncode != 0:
            lines = done.stderr.strip().splitlines() or ["no message"]
            raise RunError(f"exit status {done.returncode}: {lines[-1]}")
        try:
            report = json.loads(path.read_text())
        except (OSError, ValueError) as error:
            raise RunError("it ended without a result") from error
    if report.get("simulated"):
        raise RunError("a simulated run has no timings")
    return report


def take_turn(contender: Contender, rows: Rows, args: argparse.Namespace) -> None:
    rows = {name: w for name, w in rows.items() if contender.serves(name, w)}
    if not rows:
        return
    print(f"== {contender.name}", file=sys.stderr, flush=True)
    report = run_once(contender.command, list(rows), args, args.samples)
    results = {row["name"]: row for row in report["rows"]}
    for name, w in rows.items():
        if not (row := results.get(name)) or not row["median_us"]:
            raise RunError(f"it gave no result for {name}")
        got, standard = f"{row['shape']} in {row['precision']}", f"{w.shape} in {w.precision}"
        if got != standard:
            raise RunError(f"its {name} is {got}, but the standard is {standard}")
        contender.times.setdefault(name, []).append(row["median_us"])
        if row.get("floor_us"):
            contender.floors.setdefault(name, []).append(row["floor_us"])
    contender.product = report.get("product", "")
    contender.version = report["version"]


def rows_by_turn(args: argparse.Namespace) -> list[Rows]:
    """The rows that one process takes. A CPU's speed drifts with its neighbours' load, so a turn
    there is one workload. On a GPU it is all the rows, since a peer takes seconds to start."""
    turns: dict[str, Rows] = {}
    for name, w in selected_rows(args).items():
        turns.setdefault(w.name if args.device == "cpu" else "", {})[name] = w
    return list(turns.values())


def run_rounds(mgpu: Contender, peers: list[Contender], args: argparse.Namespace) -> None:
    """A peer that fails drops out. If mgpu fails, there is nothing to compare."""
    for rows in rows_by_turn(args):
        for _ in range(args.rounds):
            take_turn(mgpu, rows, args)
            for peer in (peer for peer in peers if not peer.missing and not peer.failure):
                try:
                    take_turn(peer, rows, args)
                except RunError as error:
                    peer.failure = str(error)


def slowdown_of_two_jobs(mgpu: Contender, args: argparse.Namespace) -> float:
    """The step's time when two jobs each use every core, over its time alone. Fair is 2."""

    def step_time(_: int = 0) -> float:
        # Seconds of samples, so that the two overlap for nearly all of them.
        return float(run_once(mgpu.command, ["step/small"], args, 60)["rows"][0]["median_us"])

    slowdowns = []
    with ThreadPoolExecutor(2) as pool:
        for _ in range(args.rounds):
            alone = step_time()
            slowdowns.append(max(pool.map(step_time, range(2))) / alone)
    return median(slowdowns)


def summarise(name: str, w: Workload, mgpu: Contender, peers: list[Contender]) -> Any:
    own = mgpu.times[name]
    others = {}
    for peer in (peer for peer in peers if name in peer.times):
        ratios = [theirs / ours for theirs, ours in zip(peer.times[name], own, strict=False)]
        others[peer.name] = {
            "median_us": median(peer.times[name]),
            "ratio": median(ratios),
            "ratios": ratios,
        }
    return {
        "name": name,
        "precision": w.precision,
        "median_us": median(own),
        "floor_us": min(mgpu.floors.get(name, []), default=None),
        "peers": others,
    }


def describe_ratio(peer: Any) -> str:
    low, high = min(peer["ratios"]), max(peer["ratios"])
    return f"{peer['ratio']:.2f}" + (f" ({low:.2f} to {high:.2f})" if peer["ratios"][1:] else "")


def print_table(rows: list[Any]) -> None:
    """In Markdown, as docs/performance.md has it."""
    names = list(dict.fromkeys(name for row in rows for name in row["peers"]))
    lines = [["Row", "Type", "mgpu, us", "Over the floor", *names]]
    for row in rows:
        time, floor, peers = row["median_us"], row["floor_us"], row["peers"]
        line = [f"`{row['name']}`", row["precision"], f"{time:,.1f}"]
        line.append(f"{time / floor:.2f}" if floor else "")
        lines.append(
            line + [describe_ratio(peers[name]) if name in peers else "" for name in names]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def print_report(report: Any) -> None:
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    print(f"{versions}\n{report['product']}, {report['cores']} cores")
    if report["quick"]:
        print("QUICK: shrunken shapes, which are not the standard workloads.")
    print("Under a peer: its time over mgpu's, as the median and range over the rounds.\n")
    print_table(report["rows"])
    if report["two_jobs_slowdown"]:
        print(f"\nTwo step/small jobs at once take {report['two_jobs_slowdown']:.2f}x as long.")
    for name, reason in report["not_installed"].items():
        print(f"{name} was left out: {reason}")
    for name, reason in report["failed"].items():
        print(f"{name} FAILED: {reason}")


def find_peers(args: argparse.Namespace) -> list[Contender]:
    contenders, rows = [], selected_rows(args)
    for peer in PEERS:
        script, *options = peer.script.split()
        wanted = peer.choice in args.peers and not (args.no_compile and "--compile" in options)
        if wanted and args.device in peer.devices and any(map(peer.serves, rows, rows.values())):
            missing = peer.why_left_out()
            command = [sys.executable, str(HERE / script), *options]
            contenders.append(Contender(peer.name, command, peer.serves, missing=missing))
    return contenders


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bench", type=Path, help="the mgpu_bench program")
    add_common_options(parser)
    parser.add_argument("--rounds", type=positive, default=3, help="turns for each contender (3)")
    parser.add_argument("--peers", nargs="*", choices=CHOICES, default=CHOICES)
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--timeout", type=positive, default=300, help="seconds a row (300)")
    args = parser.parse_args()
    if not selected_rows(args):
        parser.error("--only matches no row; the names look like 'step/small'")
    return args


def main() -> None:
    args = parse_options()
    mgpu, peers = Contender("mgpu", [str(args.bench.resolve())]), find_peers(args)
    try:
        run_rounds(mgpu, peers, args)
        shares_cores = args.device == "cpu" and "step/small" in mgpu.times
        slowdown = slowdown_of_two_jobs(mgpu, args) if shares_cores else None
    except RunError as error:
        sys.exit(f"mgpu_bench failed: {error}")
    report = {
        "device": args.device,
        "product": mgpu.product,
        "cores": usable_cores(),
        "quick": args.quick,
        "versions": {c.name: c.version for c in [mgpu, *peers] if c.version},
        "rows": [summarise(name, w, mgpu, peers) for name, w in selected_rows(args).items()],
        "two_jobs_slowdown": slowdown,
        "not_installed": {peer.name: peer.missing for peer in peers if peer.missing},
        "failed": {peer.name: peer.failure for peer in peers if peer.failure},
    }
    print_report(report)
    if args.json:
        args.json.write_text(json.dumps(report, indent=2))
    sys.exit(1 if report["failed"] else 0)


if __name__ == "__main__":
    main()
