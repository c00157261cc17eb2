#!/usr/bin/env python3
"""Times the rows of perf/bench/derivatives.c that --only names, in JAX or in PyTorch."""

import argparse
import importlib
import json
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from science import Problem, make_problem
from workloads import LEARNING_RATE, QUICK_WIDTH, SCIENCE, add_common_options, time_calls

# Each way does the work once, waits, and gives the Jacobians, the Laplacians or the step's loss.
Ways = list[Callable[[], Any]]


def network(tanh: Callable[[Any], Any], layers: Any, x: Any) -> Any:
    for kernel, bias in layers[:-1]:
        x = tanh(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def laplacian_by_jvp(jvp: Any, f: Callable[[Any], Any], x: Any, directions: Any) -> Any:
    def along(v: Any) -> Any:
        return jvp(lambda at: jvp(f, (at,), (v,))[1], (x,), (v,))[1]

    return sum(map(along, directions))


def jax_ways(p: Problem, call: str, device: str) -> Ways:
    jax, jnp = importlib.import_module("jax"), importlib.import_module("jax.numpy")
    jax.config.update("jax_platforms", "cpu" if device == "cpu" else "cuda")
    jax.config.update("jax_default_matmul_precision", "float32")
    layers, x = jax.tree.map(jnp.asarray, (p.layers, p.x.values))
    net = partial(network, jnp.tanh)

    def by_jvp(w: Any, x: Any) -> Any:
        directions = [jnp.broadcast_to(e, x.shape) for e in jnp.eye(x.shape[1])]
        return laplacian_by_jvp(jax.jvp, partial(net, w), x, directions)

    def by_hessian(w: Any, x: Any) -> Any:
        return jnp.trace(jax.vmap(jax.hessian(partial(net, w)))(x), axis1=2, axis2=3)

    def jitted(find: Any) -> Callable[[], Any]:
        both = jax.jit(lambda w, x: (net(w, x), find(w, x)))
        return lambda: jax.block_until_ready(both(layers, x))[1]

    def stepping(laplacian: Any) -> Callable[[], Any]:
        def loss(w: Any) -> Any:
            return (jnp.sum(net(w, x) ** 2) + jnp.sum(laplacian(w, x) ** 2)) / 2

        zeros = jax.tree.map(jnp.zeros_like, layers)
        state = (layers, zeros, zeros, jnp.zeros(()))
        step = jax.jit(partial(importlib.import_module("jax_peer").adam_step, loss))

        def run() -> Any:
            nonlocal state
            state, value = jax.block_until_ready(step(state))
            return value

        return run

    if call == "jacobian":
        return [jitted(jax.vmap(mode(net, 1), (None, 0))) for mode in (jax.jacrev, jax.jacfwd)]
    return list(map(jitted if call == "laplacian" else stepping, (by_jvp, by_hessian)))


def torch_ways(p: Problem, call: str, device: str) -> Ways:
    torch = importlib.import_module("torch")
    torch.set_flush_denormal(True)
    tensor = partial(torch.tensor, device="cpu" if device == "cpu" else "cuda")
    layers, x = [(tensor(k), tensor(b)) for k, b in p.layers], tensor(p.x.values)
    func, net = torch.func, partial(network, torch.tanh)

    def by_hessian(w: Any, x: Any) -> Any:
        return func.vmap(func.hessian(partial(net, w)))(x).diagonal(dim1=2, dim2=3).sum(2)

    def by_autograd(w: Any, x: Any) -> Any:
        x, grad = x.detach().requires_grad_(), partial(torch.autograd.grad, create_graph=True)
        (first,) = grad(net(w, x).sum(), x)
        return sum(grad(first[:, n].sum(), x)[0][:, n : n + 1] for n in range(x.shape[1]))

    def waiting(find: Any) -> Callable[[], Any]:
        def run() -> Any:
            result = find(layers, x).detach()
            result[0].cpu()
            return result

        return run

    def stepping(laplacian: Any) -> Callable[[], Any]:
        w = [[t.clone().requires_grad_() for t in layer] for layer in layers]
        adam = torch.optim.Adam([t for layer in w for t in layer], LEARNING_RATE, fused=True)

        def run() -> Any:
            adam.zero_grad()
            loss = (net(w, x).square().sum() + laplacian(w, x).square().sum()) / 2
            loss.backward()
            adam.step()
            return loss.item()

        return run

    if call == "jacobian":
        return [waiting(func.vmap(mode(net, 1), (None, 0))) for mode in (func.jacrev, func.jacfwd)]
    return list(map(waiting if call == "laplacian" else stepping, (by_hessian, by_autograd)))


def expected_of(p: Problem, call: str) -> Any:
    """By central differences in float64: the loss, or the first row's derivatives."""
    x, h = p.x.values[: None if call == "poisson" else 1].astype(np.float64), 1e-4
    f = partial(network, np.tanh, p.layers)
    above, below = (np.stack([f(x + s * e) for e in np.eye(x.shape[1])], 2) for s in (h, -h))
    if call == "jacobian":
        return (above - below)[0] / (2 * h)
    laplacian = (above + below - 2 * f(x)[..., None]).sum(2) / h**2
    return laplacian[0] if call == "laplacian" else np.sum(f(x) ** 2 + laplacian**2) / 2


def measure(name: str, args: argparse.Namespace) -> Any:
    _, workload, last = name.split("/")
    call, rows = last.split("-")
    w = replace(next(w for w in SCIENCE if w.name == workload), batch=int(rows), layout="floats")
    if args.quick:
        w = replace(w, widths=(w.widths[0], QUICK_WIDTH, QUICK_WIDTH, w.widths[-1]))
    problem, times = make_problem(w), []
    expected = expected_of(problem, call)
    for way in (jax_ways if args.peer == "jax" else torch_ways)(problem, call, args.device):
        found = np.array(float(way()) if call == "poisson" else way()[0].tolist())
        if not np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected):
            sys.exit(f"{args.peer} failed the check of {name}")
        times.append(median(time_calls(way, 1, args.samples)))
    print(f"{name:40}", *(f"{time:12.1f} us" for time in times), flush=True)
    return {"name": name, "median_us": min(times)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["jax", "torch"])
    add_common_options(parser)
    args = parser.parse_args()
    rows = [measure(name, args) for name in args.only or []]
    if args.json:
        args.json.write_text(json.dumps({"rows": rows}, indent=2))


if __name__ == "__main__":
    main()
