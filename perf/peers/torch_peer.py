#!/usr/bin/env python3
"""Times the workloads in PyTorch, with its fused Adam, or in tiny-cuda-nn's bindings."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from importlib import metadata
from itertools import pairwise
from typing import Any

import torch
import torch_science
from workloads import (
    LEARNING_RATE,
    Trial,
    Workload,
    add_common_options,
    is_for_torch,
    loss_is_right,
    run_peer,
    selected_rows,
)

Work = Callable[[], None]


def glorot(layer: Any) -> Any:
    torch.nn.init.xavier_uniform_(layer.weight)
    torch.nn.init.zeros_(layer.bias)
    return layer


class Front(torch.nn.Sequential):  # type: ignore[misc,unused-ignore]
    """Convolutions and pooling, channels-last, from rows to rows without a copy."""

    def forward(self, x: Any) -> Any:
        side = math.isqrt(x.shape[1])
        images = x.view(-1, side, side, 1).permute(0, 3, 1, 2)
        for layer in self:
            images = layer(images)
        return images.permute(0, 2, 3, 1).flatten(1)


def make_front(w: Workload) -> tuple[Any, int]:
    """With the length of its rows."""
    layers = []
    for inputs, outputs in pairwise((1, *w.filters)):
        conv = glorot(torch.nn.Conv2d(inputs, outputs, 3, padding=1))
        layers += [conv, torch.nn.ReLU(inplace=True), torch.nn.MaxPool2d(2)]
    side = math.isqrt(w.widths[0]) >> len(w.filters)
    return Front(*layers).to(memory_format=torch.channels_last), side * side * w.filters[-1]


def make_model(w: Workload) -> Any:
    layers, widths = [], list(w.widths)
    if w.filters:
        front, widths[0] = make_front(w)
        layers.append(front)
    for inputs, outputs in pairwise(widths):
        layers += [glorot(torch.nn.Linear(inputs, outputs)), torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1])


def make_tcnn_model(w: Workload) -> Any:
    """It has no biases, and works in fp16."""
    import tinycudann

    network = {"otype": "FullyFusedMLP", "activation": "ReLU", "output_activation": "None"}
    sizes = {"n_neurons": w.widths[1], "n_hidden_layers": len(w.widths) - 2}
    return tinycudann.Network(w.widths[0], w.widths[-1], {**network, **sizes})


def in_precision(model: Any, precision: str, training: bool) -> Callable[[Any], Any]:
    """From fp32 inputs to fp32 outputs. For inference the weights are rounded just once."""
    if precision != "bf16":  # tiny-cuda-nn rounds for itself
        return lambda x: model(x).float()
    if not training:
        model.bfloat16()
        return lambda x: model(x.bfloat16()).float()

    def mixed(x: Any) -> Any:
        # A CUDA graph cannot be recorded with autocast's cache on.
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return model(x).float()

    return mixed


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


def prepare_standard(args: argparse.Namespace, device: str, w: Workload, training: bool) -> Trial:
    torch.manual_seed(0)
    with torch.device("cuda" if device == "gpu" else "cpu"):
        module, batches = make_model(w), make_batches(w)
    if args.tcnn:
        module = make_tcnn_model(w)
    model = in_precision(module, "fp16" if args.tcnn else w.precision, training)
    score = torch.nn.functional.cross_entropy if w.classify else torch.nn.functional.mse_loss
    adam = torch.optim.Adam(module.parameters(), LEARNING_RATE, fused=True, capturable=args.graph)
    first_x, first_y = batches[0]
    prediction = model(first_x).detach()
    first_loss = float(score(prediction, first_y))

    def loss_of(x: Any, y: Any) -> Any:
        loss = score(model(x), y)
        return loss * w.batch if args.tcnn else loss  # or its fp16 gradient would underflow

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

    return Trial(run, w.batches, lambda: loss_is_right(w, training, first_loss, loss()))


def prepare(args: argparse.Namespace, device: str, w: Workload, training: bool) -> Trial:
    torch.compiler.reset()
    torch.backends.cuda.matmul.allow_tf32 = w.precision == "tf32"
    if w.layout:
        record = as_cuda_graph if args.graph else None
        return torch_science.prepare(device, w, training, args.compile, record)
    return prepare_standard(args, device, w, training)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument("--compile", action="store_true", help="torch.compile the model and loss")
    parser.add_argument("--graph", action="store_true", help="replay an epoch as one CUDA graph")
    parser.add_argument("--tcnn", action="store_true", help="tiny-cuda-nn's fully fused network")
    args = parser.parse_args()
    if args.tcnn and not all(w.is_fully_fusable for w in selected_rows(args).values()):
        parser.error("--tcnn needs --device gpu, and --only '*/narrow' or '*/deep'")
    if args.graph and args.device != "gpu":
        parser.error("--graph needs --device gpu")
    if args.device == "gpu" and not torch.cuda.is_available():
        parser.exit(2, "PyTorch sees no GPU\n")
    torch.set_flush_denormal(True)  # as mgpu and JAX do
    torch.backends.cudnn.allow_tf32 = False  # fp32 means fp32, as in mgpu
    name, version = (
        ("tiny-cuda-nn", metadata.version("tinycudann"))
        if args.tcnn
        else ("PyTorch", torch.__version__)
    )
    run_peer(name, version, partial(prepare, args), args, is_for_torch)


if __name__ == "__main__":
    main()
