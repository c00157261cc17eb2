#!/usr/bin/env python3
"""Times a standard workload in PyTorch's DistributedDataParallel, on single-thread CPU ranks over
Gloo, and prints a line of JSON as mgpu_scaling does. scaling.py runs it."""

import argparse
import json
import os
import tempfile
import time
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn
from torch_peer import make_batches, make_model
from workloads import LEARNING_RATE, Workload, add_common_options, positive, selected_rows


def greatest(mine: float) -> float:
    value = torch.tensor(mine, dtype=torch.float64)
    dist.all_reduce(value, dist.ReduceOp.MAX)
    return float(value)


def time_steps(w: Workload, ranks: int, samples: int) -> Any:
    module, batches = make_model(w), make_batches(replace(w, batch=w.batch // ranks))
    model = module
    if ranks > 1:
        model = torch.nn.parallel.DistributedDataParallel(
            module, gradient_as_bucket_view=True, static_graph=True
        )
    score = torch.nn.functional.cross_entropy if w.classify else torch.nn.functional.mse_loss
    adam = torch.optim.Adam(module.parameters(), LEARNING_RATE, fused=True)

    def loss() -> float:
        with torch.no_grad():
            return sum(float(score(module(x), y)) for x, y in batches)

    def microseconds_a_step() -> float:
        greatest(0)
        start = time.perf_counter()
        for x, y in batches:
            adam.zero_grad()
            score(model(x), y).backward()
            adam.step()
        return 1e6 * greatest(time.perf_counter() - start) / len(batches)

    first_loss = loss()
    times = [microseconds_a_step() for _ in range(samples + 2)]
    return {"step_us": times[2:], "ok": loss() < first_loss, "version": torch.__version__}


def run_rank(rank: int, w: Workload, args: argparse.Namespace, store: str) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[rank % len(cores)]])  # as mpirun binds mgpu's ranks
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(rank)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=args.ranks)
    report = time_steps(w, args.ranks, args.samples)
    dist.destroy_process_group()
    if rank == 0:
        print(json.dumps(report))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("--ranks", type=positive, default=2)
    parser.add_argument("--batch", type=positive, help="of all the ranks together")
    args = parser.parse_args()
    rows = list(selected_rows(args).values())
    if len(rows) != 1 or rows[0].layout or args.device != "cpu":
        parser.error("it takes one row on the CPU, as in --only step/wide")
    w = replace(rows[0], batch=args.batch or rows[0].batch)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        spawn(run_rank, (w, args, f"{folder}/store"), args.ranks)


if __name__ == "__main__":
    main()
