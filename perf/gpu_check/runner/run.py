#!/usr/bin/env python3
"""Checks mgpu on this node's GPU, with no network, in under 8 minutes, and writes one report.

It has four parts, each a command of its own: `tests` (with the benchmarks; the default), `peers`
(with the tiles and the profiles), `science` (PyTorch on the science workloads), and `sanitizers`.

Exit status: 0 nothing failed, 1 a group failed, 2 bad usage or no GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import platform
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from itertools import repeat
from pathlib import Path
from typing import Any

import groups
import node
import report
import schedule
from groups import BUNDLE, SWITCHES, Attempt, Group, program


class Runner:
    def __init__(self, args: argparse.Namespace, facts: dict[str, str], plan: list[Group]) -> None:
        self.args, self.facts, self.plan = args, facts, plan
        self.interrupted = False
        self.lock = threading.Lock()

    def wait(self, process: subprocess.Popen[bytes], limit: float) -> str:
        while process.poll() is None:
            if self.interrupted or time.monotonic() > limit:
                return "interrupted" if self.interrupted else "timed out"
            time.sleep(0.05)
        if process.returncode < 0:
            return f"killed by signal {-process.returncode}"
        return f"failed with status {process.returncode}" if process.returncode else "passed"

    def execute(self, command: list[str], environment: dict[str, str], limit: float) -> Attempt:
        """In a process group of its own, so that its children end with it. The output goes to a
        file, as a process that is stuck in the driver would keep a pipe open."""
        start = time.monotonic()
        with tempfile.TemporaryFile() as log:
            try:
                process = subprocess.Popen(
                    command,
                    env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                return Attempt("could not start", 0, str(error))
            outcome = self.wait(process, limit)
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
            log.seek(0)
            return Attempt(outcome, time.monotonic() - start, log.read().decode(errors="replace"))

    def attempt(self, group: Group, stretch: float) -> None:
        now = time.monotonic()
        if self.interrupted or now >= self.args.deadline:
            return
        environment = {**group.environment, **(SWITCHES if group.attempts else {})}
        limit = min(now + (self.args.timeout or stretch * group.limit), self.args.deadline)
        attempt = self.execute(self.args.prefix + group.command, environment, limit)
        with self.lock:
            group.attempts.append(attempt)
            print(report.summary_line(group), flush=True)
            self.write_report()

    def run(self, wanted: list[Group], at_once: int) -> None:
        batches = schedule.batches(wanted, at_once)
        for index, batch in enumerate(batches):
            stretch = schedule.stretch(batches[index:], self.args.deadline - time.monotonic())
            with ThreadPoolExecutor(len(batch)) as pool:
                list(pool.map(self.attempt, batch, repeat(stretch)))

    def write_report(self) -> None:
        """After every group, so that a job that is killed leaves what it has found."""
        self.args.report.write_text(report.render(self.facts, self.plan))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, help="(gpu_check_report.txt, or gpu_check_<part>.txt)")
    add("part", nargs="?", choices=["tests", "peers", "science", "sanitizers"], help="(tests)")
    add("--only", nargs="+", metavar="PATTERN", help="groups of any part, such as 'bench/*'")
    add("--seconds", type=float, default=schedule.SECONDS, help="for the whole run (%(default)s)")
    add("--timeout", type=float, help="seconds for each group, in place of its own limit")
    add("--simulate", action="store_true", help="use the bundle's gpusim, and no GPU")
    args = parser.parse_args()
    name = "report" if args.part in [None, "tests"] else args.part
    args.report = args.report or Path(f"gpu_check_{name}.txt")
    args.deadline = time.monotonic() + args.seconds
    simulator = [program("gpusim"), "--devices", "8", "--"]  # 8 for NCCL's cases
    args.prefix = simulator if args.simulate else []
    args.simulated = args.simulate or os.environ.get("GPUSIM") == "1"
    return args


def survey(args: argparse.Namespace, manifest: Any) -> dict[str, str]:
    libraries = {} if args.simulated else node.extend_library_path(manifest["nvidia_libraries"])
    devices = node.output_of([*args.prefix, program("mgpu_train"), "--list-devices"])
    simulator = "SIMULATED by gpusim, so nothing here is a timing or a result on hardware"
    return {
        "commit": manifest["commit"],
        "date": time.strftime("%Y-%m-%d %H:%M:%S %z"),
        "card": simulator if args.simulated else node.ask_driver("name"),
        "driver": "none" if args.simulated else node.ask_driver("driver_version"),
        "system": f"{platform.platform()}; built with {manifest['built_with']}",
        **libraries,
        "devices": devices.replace("\n", "\n" + " " * 25),
    }


def processes_at_once(simulated: bool) -> int:
    """Tests spend their time on the host, so several can share a GPU that allows it."""
    shared = simulated or node.ask_driver("compute_mode") == "Default"
    return max(1, min(schedule.MOST_AT_ONCE, len(os.sched_getaffinity(0)))) if shared else 1


def choose(parts: dict[str, list[Group]], args: argparse.Namespace) -> list[Group]:
    if not args.only:
        return parts[args.part or "tests"]
    offered = parts[args.part] if args.part else [g for part in parts.values() for g in part]
    plan = [group for group in offered if any(fnmatch(group.name, only) for only in args.only)]
    if not plan:
        print("--only matches none of:", *(group.name for group in offered), file=sys.stderr)
    return plan


def main() -> int:
    args = parse_options()
    if sys.version_info < (3, 10):  # noqa: UP036 (a node's own Python may be older)
        print(f"this needs Python 3.10, and has {platform.python_version()}", file=sys.stderr)
        return 2
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    plan = choose(groups.parts(manifest["tests"], args.simulated), args)
    if not plan:
        return 2

    runner = Runner(args, survey(args, manifest), plan)
    if "gpu:0" not in runner.facts["devices"]:
        args.report.write_text(report.render(runner.facts, []))
        print(f"mgpu finds no GPU here; see {args.report}, or try --simulate", file=sys.stderr)
        return 2
    for number in [signal.SIGINT, signal.SIGTERM]:
        signal.signal(number, lambda *_: setattr(runner, "interrupted", True))
    at_once = processes_at_once(args.simulated)
    runner.run([group for group in plan if not group.excuse], at_once)
    # Retries get what is left once every group has had its turn.
    runner.run([group for group in plan if group.attempts and not group.passed], at_once)
    runner.write_report()
    print(f"{report.totals(plan)}\nThe report is {args.report}")
    return 1 if any(map(report.has_failed, plan)) else 0


if __name__ == "__main__":
    sys.exit(main())
