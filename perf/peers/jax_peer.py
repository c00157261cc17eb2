#!/usr/bin/env python3
"""Times the standard workloads in JAX. An epoch of steps is one jitted scan."""

import argparse
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
from workloads import (
    LEARNING_RATE,
    Trial,
    Workload,
    add_common_options,
    is_standard_dense,
    loss_is_right,
    run_peer,
)


def make_parameters(w: Workload) -> Any:
    glorot = jax.nn.initializers.glorot_uniform()
    return [
        (glorot(jax.random.key(layer), shape), jnp.zeros(shape[1]))
        for layer, shape in enumerate(pairwise(w.widths))
    ]


def make_data(w: Workload) -> tuple[Any, Any]:
    x_key, y_key = jax.random.split(jax.random.key(100))
    rows = (w.batches, w.batch)
    x = jax.random.uniform(x_key, (*rows, w.widths[0]), minval=-1, maxval=1)
    if w.classify:
        return x, jax.random.randint(y_key, rows, 0, w.widths[-1])
    return x, jax.random.uniform(y_key, (*rows, w.widths[-1]), minval=-1, maxval=1)


def rounded(tree: Any, w: Workload) -> Any:
    dtype = jnp.bfloat16 if w.precision == "bf16" else jnp.float32
    return jax.tree.map(lambda array: array.astype(dtype), tree)


def forward(w: Workload, parameters: Any, x: Any) -> Any:
    precision = "float32" if w.precision == "fp32" else None  # a GPU's default for fp32 is TF32
    parameters, x = rounded((parameters, x), w)
    for layer, (kernel, bias) in enumerate(parameters):
        x = jnp.dot(jax.nn.relu(x) if layer else x, kernel, precision=precision) + bias
    return x.astype(jnp.float32)


def score(z: Any, y: Any) -> Any:
    if y.ndim == z.ndim:
        return jnp.mean((z - y) ** 2)
    return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(z), y[:, None], axis=1))


def adam_step(loss_of: Any, state: Any) -> tuple[Any, Any]:
    parameters, m, v, t = state
    loss, gradients = jax.value_and_grad(loss_of)(parameters)
    t = t + 1
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradients)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradients)
    # The bias corrections go into two scalars, as in mgpu, which saves a division an element.
    root_c2 = jnp.sqrt(1 - 0.999**t)
    rate, eps = LEARNING_RATE * root_c2 / (1 - 0.9**t), 1e-8 * root_c2
    parameters = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + eps), parameters, m, v)
    return (parameters, m, v, t), loss


def training(w: Workload) -> Trial:
    x, y = make_data(w)
    parameters = make_parameters(w)
    m, v = (jax.tree.map(jnp.zeros_like, parameters) for _ in range(2))
    state = (parameters, m, v, jnp.zeros(()))

    def step(state: Any, batch: Any) -> tuple[Any, Any]:
        return adam_step(lambda p: score(forward(w, p, batch[0]), batch[1]), state)

    epoch = jax.jit(lambda state, data: jax.lax.scan(step, state, data), donate_argnums=0)

    def run() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(epoch(state, (x, y)))

    def loss() -> float:
        return float(score(forward(w, state[0], x[0]), y[0]))

    first_loss = loss()
    return Trial(run, w.batches, lambda: loss_is_right(w, True, first_loss, loss()))


def inference(w: Workload) -> Trial:
    x, y = (array[0] for array in make_data(w))
    parameters = rounded(make_parameters(w), w)
    z = forward(w, parameters, x)
    predict = jax.jit(partial(forward, w))

    def run() -> None:
        nonlocal z
        for _ in range(w.batches):
            z = predict(parameters, x)
        z.block_until_ready()

    first_loss = float(score(z, y))
    return Trial(run, w.batches, lambda: loss_is_right(w, False, first_loss, float(score(z, y))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    args = parser.parse_args()
    jax.config.update("jax_platforms", "cpu" if args.device == "cpu" else "cuda")
    run_peer(
        "JAX",
        jax.__version__,
        lambda _, w, train: training(w) if train else inference(w),
        args,
        is_standard_dense,
    )


if __name__ == "__main__":
    main()
