"""What the peer scripts share: the workloads, the clock, and the report.

A peer gets the easier job. Its data is already cut into batches, where mgpu gathers shuffled rows
as it goes, and it neither counts correct rows nor guards against a non-finite step.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import pairwise, product
from pathlib import Path
from typing import Any

LEARNING_RATE = 0.001
BLOCK_LAYERS = 4


@dataclass(frozen=True)
class Workload:
    name: str
    widths: tuple[int, ...]  # inputs, hidden layers, outputs
    batch: int
    batches: int  # in the data set
    classify: bool  # cross-entropy; else squared error
    precision: str = "fp32"  # or "tf32"; or "bf16", with fp32 master weights and losses
    # Before the dense layers, on square images of one channel: for each, a 3 x 3 convolution with
    # that many filters and same padding, and 2 x 2 max pooling.
    filters: tuple[int, ...] = ()
    activation: str = "relu"
    layout: str = ""  # of a science workload's arrays, from LAYOUTS
    members: int = 1  # of an ensemble, whose outputs are their mean
    # Residual ones of BLOCK_LAYERS layers, after the first hidden layer and as wide.
    blocks: int = 0

    @property
    def shape(self) -> str:
        """As mgpu_bench writes it."""
        front = [f"conv{filters}k3,pool2" for filters in self.filters]
        layers = ",".join(map(str, [self.widths[0], *front, *self.widths[1:]]))
        shape = f"{self.batch} x {layers}" + (f" {self.activation}" if self.layout else "")
        shape += f", {self.blocks} blocks" if self.blocks else ""
        return shape + (f", {self.members} members" if self.members > 1 else "")

    @property
    def kernels(self) -> list[tuple[int, int]]:
        """The inputs and outputs of a member's dense layers."""
        inputs, first, *rest = self.widths
        return list(pairwise([inputs, *[first] * (1 + self.blocks * BLOCK_LAYERS), *rest]))

    @property
    def in_doubles(self) -> bool:
        """Which are column-major, and standardised as part of the call."""
        return self.layout.endswith("doubles")

    @property
    def is_fully_fusable(self) -> bool:
        """By tiny-cuda-nn, in a job that allows half precision."""
        hidden = set(self.widths[1:-1])
        return self.precision == "bf16" and len(hidden) == 1 and hidden <= {16, 32, 64, 128}


SMALL = Workload("small", (784, 64, 10), 64, 256, classify=True)
CONV = Workload("conv", (784, 128, 10), 64, 16, classify=True, filters=(32, 64))
WORKLOADS = {
    "cpu": [
        SMALL,
        Workload("narrow", (32, 64, 64, 64, 64, 8), 4096, 16, classify=False),
        Workload("wide", (784, 1024, 1024, 10), 512, 8, classify=True),
        CONV,
    ],
    "gpu": [
        SMALL,
        Workload("narrow", (32, 64, 64, 64, 64, 8), 262144, 4, classify=False, precision="bf16"),
        Workload("wide", (784, 4096, 4096, 4096, 10), 8192, 4, classify=True, precision="bf16"),
        Workload("deep", (64,) * 13, 131072, 4, classify=False, precision="bf16"),
        CONV,
    ],
    "quick": [
        Workload("small", (96, 16, 10), 16, 2, classify=True),
        Workload("narrow", (8, 16, 16, 16, 16, 8), 256, 2, classify=False),
        Workload("wide", (16, 256, 256, 10), 64, 2, classify=True),
        Workload("deep", (16,) * 13, 64, 2, classify=False),
        Workload("conv", (64, 16, 10), 8, 2, classify=True, filters=(4, 8)),
    ],
}


def science(
    name: str, widths: tuple[int, ...], activation: str, rows: int, **more: Any
) -> Workload:
    return Workload(name, widths, rows, 1, classify=False, activation=activation, **more)


# Each with the rows of a prediction on the CPU. One with 0 runs only on doubles on a GPU.
SCIENCE = [
    science("closure", (27, 32, 32, 3), "relu", 65536),
    science("optics", (18, 64, 64, 224), "tanh", 16384),
    science("transport", (10, *[133] * 5, 8), "tanh", 4096),
    science("field", (3, *[128] * 4, 1), "tanh", 16384),
    science("column", (94, *[256] * 5, 65), "relu", 384),
    science("climsim", (124, 768, 640, 512, 640, 640, 128), "relu", 384),
    science("chemistry", (20, 1600, 800, 400, 1), "gelu", 4096),
    science("committee", (31, 32, 4), "elu", 256, members=20, blocks=5),
    science("column-tf32", (94, *[256] * 5, 65), "relu", 0, precision="tf32"),
    science("chemistry-20", (20, 1600, 800, 400, 1), "gelu", 0, members=20),
]
LAYOUTS = {"cpu": ["doubles", "floats"], "gpu": ["doubles", "floats", "host-doubles"]}
GPU_ROWS = [1 << power for power in range(10, 21, 2)]
STEP_ROWS, QUICK_ROWS, QUICK_WIDTH = 4096, 20, 16


@dataclass(frozen=True)
class Trial:
    """A workload that is ready to time."""

    run: Callable[[], None]  # does `calls` steps or predictions, and waits for the device
    calls: int
    is_right: Callable[[], bool]  # asked after the runs


def loss_is_right(w: Workload, training: bool, before: float, after: float) -> bool:
    """Training must lower the loss, and predictions must give the loss that the weights do."""
    tolerance = 1e-4 if w.precision == "fp32" else 1e-2
    return after < before if training else math.isclose(after, before, rel_tol=tolerance)


# Takes the device ("cpu" or "gpu"), the workload, and whether to train.
Prepare = Callable[[str, Workload, bool], Trial]

# Whether a peer has the row of that name.
Serves = Callable[[str, Workload], bool]


def add_common_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--only", action="append", metavar="PATTERN", help="rows to run, as 'step/*'; repeatable"
    )
    parser.add_argument("--samples", type=positive, default=15, help="timed samples a row (15)")
    parser.add_argument("--quick", action="store_true", help="shrunken shapes: not a measurement")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is below 1")
    return int(text)


def cpu_has_bf16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


def in_bf16(w: Workload) -> Workload:
    """The CPU's variant."""
    return replace(w, name=f"{w.name}-bf16", precision="bf16")


def standard_rows(device: str, quick: bool) -> dict[str, Workload]:
    workloads = WORKLOADS[device]
    if quick:
        shrunken = {w.name: w for w in WORKLOADS["quick"]}
        workloads = [replace(shrunken[w.name], precision=w.precision) for w in workloads]
    if device == "cpu":
        workloads = workloads + [in_bf16(w) for w in workloads if w.name in ("narrow", "wide")]
    return {f"{kind}/{w.name}": w for kind in ("step", "inference") for w in workloads}


def science_rows(device: str, quick: bool) -> dict[str, Workload]:
    rows = {}
    on_cpu = [each for w in SCIENCE if w.batch for each in (w, in_bf16(w))]
    for w in SCIENCE if device == "gpu" else on_cpu:
        widths = w.widths
        predicted, stepped = GPU_ROWS if device == "gpu" else [w.batch], STEP_ROWS
        if quick:
            widths = (widths[0], *(QUICK_WIDTH for _ in widths[1:-1]), widths[-1])
            predicted, stepped = [QUICK_ROWS], QUICK_ROWS
        calls = [("predict", count) for count in [1, *predicted]]
        if w.members == 1 and w.precision == "fp32":
            calls.append(("step", stepped))
        for layout, (call, count) in product(LAYOUTS[device] if w.batch else ["doubles"], calls):
            rows[f"science/{w.name}/{layout}/{call}-{count}"] = replace(
                w, widths=widths, batch=count, layout=layout
            )
    return rows


def is_cpu_bf16(w: Workload) -> bool:
    return w.name.endswith("-bf16")


def selected_rows(args: argparse.Namespace) -> dict[str, Workload]:
    rows = standard_rows(args.device, args.quick) | science_rows(args.device, args.quick)
    patterns = args.only or ["*"]
    if not cpu_has_bf16() and not any("bf16" in pattern for pattern in patterns):
        rows = {name: w for name, w in rows.items() if not is_cpu_bf16(w)}
    return {name: w for name, w in rows.items() if any(fnmatch(name, p) for p in patterns)}


def is_step(name: str) -> bool:
    return name.startswith("step/") or "/step-" in name


def is_standard_dense(name: str, w: Workload) -> bool:
    return not w.layout and not w.filters


def is_for_torch(name: str, w: Workload) -> bool:
    return not is_cpu_bf16(w)


def is_science_inference(name: str, w: Workload) -> bool:
    return bool(w.layout) and not is_step(name) and not is_cpu_bf16(w)


def is_for_openvino(name: str, w: Workload) -> bool:
    """Without instructions for bf16 it would compute in fp32."""
    return is_science_inference(name, w) or (bool(w.layout) and is_cpu_bf16(w) and cpu_has_bf16())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def is_one_row(name: str, w: Workload) -> bool:
    return is_science_inference(name, w) and w.batch == 1


def onnxruntime_header() -> Path | None:
    root = os.environ.get("ONNXRUNTIME_ROOT")
    return next(Path(root).resolve().glob("include/**/onnxruntime_c_api.h"), None) if root else None


def time_calls(run: Callable[[], object], calls: int, samples: int) -> list[float]:
    """Microseconds a call, of which `run` makes `calls`, sampled as mgpu_bench does it."""

    def seconds(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        return time.perf_counter() - start

    seconds(2)  # compiles
    repeats = 1
    while seconds(repeats) < 0.025:
        repeats *= 2
    return [1e6 * seconds(repeats) / (repeats * calls) for _ in range(samples)]


def measure(name: str, workload: Workload, prepare: Prepare, args: argparse.Namespace) -> Any:
    trial = prepare(args.device, workload, is_step(name))
    times = time_calls(trial.run, trial.calls, args.samples)
    return {
        "name": name,
        "shape": workload.shape,
        "precision": workload.precision,
        "ok": trial.is_right(),
        "median_us": statistics.median(times),
        "fastest_us": min(times),
    }


def run_peer(
    peer: str,
    version: str,
    prepare: Prepare,
    args: argparse.Namespace,
    serves: Serves = lambda *_: True,
) -> None:
    """Prints and writes a report in the form of mgpu_bench's, and exits 1 if a check failed."""
    print(f"{peer} {version} on {args.device}")
    rows = []
    for name, workload in selected_rows(args).items():
        if not serves(name, workload):
            continue
        row = measure(name, workload, prepare, args)
        verdict = "ok" if row["ok"] else "FAILED"
        print(f"{name:46} {row['median_us']:10.1f} us  {verdict:6} {workload.shape}", flush=True)
        rows.append(row)
    if not rows:
        sys.exit(f"--only matches no row that {peer} has")
    ok = all(row["ok"] for row in rows)
    if args.json:
        report = {"version": version, "device": args.device, "quick": args.quick, "ok": ok}
        args.json.write_text(json.dumps(report | {"rows": rows}, indent=2))
    sys.exit(0 if ok else "a check failed; see the rows marked FAILED")
