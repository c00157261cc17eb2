"""What the bundle runs. A CUDA fault spoils its process for good, so each group is one."""

from __future__ import annotations

import importlib.util
import sys
from dataclasses import dataclass, field
from pathlib import Path

from node import find_tool

BUNDLE = Path(__file__).resolve().parents[1]

# Each takes one suspect out of a failure.
SWITCHES = {"MGPU_NO_GRAPHS": "1", "MGPU_NO_CUBLASLT": "1", "MGPU_SEPARATE_ALLOCATIONS": "1"}

TORCH = ["torch", "numpy"]
SCIENCE = ["closure", "optics", "transport", "field", "column", "climsim", "chemistry"]
SCIENCE += ["committee", "column-tf32"]


@dataclass
class Attempt:
    outcome: str  # "passed", or what went wrong
    seconds: float
    output: str


@dataclass
class Group:
    name: str
    command: list[str]
    limit: float  # seconds; see schedule.py
    environment: dict[str, str] = field(default_factory=dict)
    excuse: str = ""  # why this node cannot run it
    attempts: list[Attempt] = field(default_factory=list)

    @property
    def takes_times(self) -> bool:
        """And so needs the GPU to itself."""
        return self.name.startswith(("bench/", "peers/", "profile/"))

    @property
    def passed(self) -> bool:
        return bool(self.attempts) and self.attempts[0].outcome == "passed"


def program(name: str) -> str:
    return str(BUNDLE / "bin" / name)


def tests(programs: list[str]) -> list[Group]:
    training = [sys.executable, str(BUNDLE / "runner/train_check.py")]
    return [
        *(
            Group(f"tests/{name}", [program(name)], 60, {"MGPU_TEST_DEVICE": "gpu"})
            for name in programs
        ),
        Group("tests/mgpu_train", training, 30),
    ]


def probes(simulated: bool) -> list[Group]:
    excuse = "" if Path(program("mgpu_probe")).exists() else "this build had no cublasLt.h"
    excuse = "needs a real GPU" if simulated else excuse
    return [
        Group(f"probe/{topic}", [program("mgpu_probe"), topic], 20, excuse=excuse)
        for topic in ["cublaslt", "cudnn", "capture", "nccl"]
    ]


def benchmark(name: str, option: str, limit: float, simulated: bool) -> Group:
    command = [program("mgpu_bench"), "--device", "gpu", "--samples", "5"] + ["--quick"] * simulated
    return Group(f"bench/{name}", [*command, option], limit)


def benchmarks(simulated: bool) -> list[Group]:
    """Several processes, so that a kernel that faults does not take the later rows with it."""
    suites = {
        **{name: (f"--only=science/{name}/*", 15) for name in SCIENCE},
        "chemistry-20": ("--only=science/chemistry-20/*", 25),
        "derivatives": ("--only=derivatives/*", 15),
        "step": ("--only=step/*", 25),
        "inference": ("--only=inference/*", 20),
        "dense": ("--only=dense_*", 20),
        "columns": ("--only=*-columns", 25),
        "elements": ("--only=*/large", 15),
        "statistics": ("--only=statistics/*", 30),
    }
    return [benchmark(name, *suite, simulated) for name, suite in suites.items()]


def profiles(simulated: bool) -> list[Group]:
    ncu = None if simulated else find_tool("ncu")
    excuse = "needs a real GPU" if simulated else "" if ncu else "no ncu here"
    summarise = [sys.executable, str(BUNDLE / "profiling/summarise.py"), "--program", ncu or "ncu"]
    return [
        Group(
            f"profile/{suite}", [*summarise, "ncu", program("mgpu_bench"), suite], 60, excuse=excuse
        )
        for suite in ["step", "science"]
    ]


def sanitizers(programs: list[str], simulated: bool) -> list[Group]:
    sanitizer = None if simulated else find_tool("compute-sanitizer")
    excuse = "needs a real GPU" if simulated else "" if sanitizer else "no compute-sanitizer here"
    # Only separate allocations show an overrun. Some tests make CUDA calls fail on purpose.
    environment = {
        "MGPU_TEST_DEVICE": "gpu",
        "MGPU_TEST_BRIEF": "1",
        "MGPU_SEPARATE_ALLOCATIONS": "1",
    }
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    return [
        Group(
            f"{tool}/{name}",
            [sanitizer or "compute-sanitizer", "--tool", tool, *options, program(name)],
            110,
            environment,
            excuse,
        )
        for tool in ["memcheck", "racecheck"]
        for name in programs
    ]


def peer(name: str, packages: list[str], rows: list[str], limit: float, simulated: bool) -> Group:
    command = [sys.executable, str(BUNDLE / "peers/compare.py"), program("mgpu_bench")]
    command += ["--device", "gpu", "--rounds", "1", "--samples", "7", "--peers", packages[0]]
    missing = next((package for package in packages if not importlib.util.find_spec(package)), "")
    excuse = f"{missing} is not installed for {sys.executable}" if missing else ""
    excuse = "a simulated run is never a timing" if simulated else excuse
    return Group(f"peers/{name}", command + [f"--only={row}" for row in rows], limit, excuse=excuse)


def peers(simulated: bool) -> list[Group]:
    """Few groups, since a peer takes seconds to start."""
    return [
        peer("torch/step", TORCH, ["step/*"], 90, simulated),
        peer("torch/inference", TORCH, ["inference/*"], 70, simulated),
        peer("jax", ["jax"], ["step/*", "inference/*"], 60, simulated),
        peer("tinycudann", ["tinycudann", *TORCH], ["*/narrow", "*/deep"], 30, simulated),
    ]


def science_peers(simulated: bool) -> list[Group]:
    """PyTorch compiles for each row, so it gets a small and a large prediction, and the step."""
    calls = {"predict-1024": 130, "predict-1048576": 200, "step-4096": 120}
    return [
        peer(f"science/{call}", TORCH, [f"science/*/doubles/{call}"], limit, simulated)
        for call, limit in calls.items()
    ]


def parts(programs: list[str], simulated: bool) -> dict[str, list[Group]]:
    """Each part is one command's worth, in the order in which it runs. The groups whose time is
    hardest to foresee come late, where they also get what the others have left."""
    tiles = benchmark("tiles", "--tiles", 30, simulated)
    return {
        "tests": benchmarks(simulated) + tests(programs) + probes(simulated),
        "peers": [tiles, *profiles(simulated), *peers(simulated)],
        "science": science_peers(simulated),
        "sanitizers": sanitizers(programs, simulated),
    }
