#!/usr/bin/env python3
"""Times the standard workloads in PyTorch, with its fused Adam."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from workloads import LEARNING_RATE, Trial, Workload, add_common_options, run_peer

Work = Callable[[], None]


def make_model(w: Workload) -> Any:
    layers = []
    for inputs, outputs in pairwise(w.widths):
        linear = torch.nn.Linear(inputs, outputs)
        torch.nn.init.xavier_uniform_(linear.weight)
        torch.nn.init.zeros_(linear.bias)
        layers += [linear, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])


def make_batches(w: Workload) -> list[tuple[Any, Any]]:
    def targets() -> Any:
        if w.classify:
            return torch.randint(w.widths[-1], (w.batch,))
        return 2 * torch.rand(w.batch, w.widths[-1]) - 1

    return [(2 * torch.rand(w.batch, w.widths[0]) - 1, targets()) for _ in range(w.batches)]


def as_cuda_graph(work: Work) -> Work:
    """Records all of `work`, so that a replay costs Python one call."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # whatever is compiled or allocated at first use must not be recorded
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return lambda: graph.replay()


def prepare(args: argparse.Namespace, device: str, w: Workload, training: bool) -> Trial:
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.device("cuda" if device == "gpu" else "cpu"):
        model, batches = make_model(w), make_batches(w)
    score = torch.nn.functional.cross_entropy if w.classify else torch.nn.functional.mse_loss
    adam = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True, capturable=args.graph)
    first_x, first_y = batches[0]
    prediction = model(first_x).detach()
    first_loss = float(score(prediction, first_y))

    def loss_of(x: Any, y: Any) -> Any:
        return score(model(x), y)

    step_loss = torch.compile(loss_of) if args.compile else loss_of
    forward = torch.compile(model) if args.compile else model

    def train() -> None:
        for x, y in batches:
            adam.zero_grad()
            step_loss(x, y).backward()
            adam.step()

    def predict() -> None:
        nonlocal prediction
        with torch.no_grad():
            for _ in batches:
                prediction = forward(first_x)

    work: Work = train if training else predict
    if args.graph:
        work = as_cuda_graph(work)

    def run() -> None:
        work()
        if device == "gpu":
            torch.cuda.synchronize()

    def loss() -> float:
        with torch.no_grad():
            return float(score(model(first_x) if training else prediction, first_y))

    return Trial(run, w.batches, first_loss, loss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("--compile", action="store_true", help="torch.compile the model and loss")
    parser.add_argument("--graph", action="store_true", help="replay an epoch as one CUDA graph")
    args = parser.parse_args()
    if args.graph and args.device != "gpu":
        parser.error("--graph needs --device gpu")
    if args.device == "gpu" and not torch.cuda.is_available():
        parser.exit(2, "PyTorch sees no GPU\n")
    torch.set_flush_denormal(True)  # as mgpu and JAX do
    run_peer("PyTorch", torch.__version__, partial(prepare, args), args)


if __name__ == "__main__":
    main()
