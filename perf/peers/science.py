"""A science workload's weights and arrays, and the float64 network that checks a peer's outputs."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from workloads import BLOCK_LAYERS, Workload

CHECKED_ROWS = 16
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "gelu": lambda z: z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2,
    "elu": lambda z: np.where(z > 0, z, np.expm1(np.minimum(z, 0))),
}


def run_hidden(
    w: Workload,
    layers: list[tuple[Any, Any]],
    x: Any,
    dense: Callable[[Any, Any, Any], Any],
    activate: Callable[[Any], Any],
    add: Callable[[Any, Any], Any] = operator.add,
) -> Any:
    """Takes x through all but the last layer, with a peer's own dense(x, kernel, bias)."""
    skipped = x
    for index, layer in enumerate(layers[:-1]):
        z = dense(x, *layer)
        ends_block = index % BLOCK_LAYERS == 0
        if ends_block and 0 < index <= w.blocks * BLOCK_LAYERS:
            z = add(z, skipped)
        x = activate(z)
        if ends_block:
            skipped = x
    return x


@dataclass(frozen=True)
class Side:
    """The inputs or the targets. Floats are [rows, columns]. Doubles are [columns, rows], which is
    column-major, and have the statistics, as [columns, 1]."""

    values: Any
    mean: Any = None
    deviation: Any = None

    def standardized(self, array: Any, rows: Any) -> Any:
        """Those rows of an array like `values`, as [rows, columns] in the network's units."""
        if self.mean is None:
            return array[rows].astype(np.float64)
        return ((array[:, rows] - self.mean) / self.deviation).T


@dataclass(frozen=True)
class Problem:
    w: Workload
    # Kernel [in, out] and bias [out], in fp32; an ensemble's are [members, in or 1, out].
    layers: list[tuple[Any, Any]]
    x: Side
    y: Side

    def has_outputs(self, outputs: Any) -> bool:
        """As in mgpu_bench: within a share of the norm, in the network's units, over some rows."""
        if (outputs.shape, outputs.dtype) != (self.y.values.shape, self.y.values.dtype):
            return False
        rows = np.linspace(0, self.w.batch - 1, CHECKED_ROWS).astype(int)

        def dense(x: Any, kernel: Any, bias: Any) -> Any:
            return x @ kernel + bias

        x = self.x.standardized(self.x.values, rows)
        x = run_hidden(self.w, self.layers, x, dense, ACTIVATIONS[self.w.activation])
        z = dense(x, *self.layers[-1])
        z = z.mean(axis=0) if self.w.members > 1 else z
        share = {"fp32": 1e-4, "tf32": 1 / 256, "bf16": 1 / 32}[self.w.precision]
        error = np.linalg.norm(self.y.standardized(outputs, rows) - z)
        return bool(error <= share * np.linalg.norm(z))


def aligned_empty(shape: tuple[int, int], dtype: Any) -> Any:
    """On a cache line, as mgpu_bench's arrays are. NumPy promises only 16 bytes."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def make_side(random: Any, w: Workload, columns: int, least: float) -> Side:
    """In the network's units, its values are even from `least` to `least` + 2."""
    if not w.in_doubles:
        values = aligned_empty((w.batch, columns), np.float32)
        values[:] = random.uniform(least, least + 2, values.shape)
        return Side(values)
    # OpenVINO standardises in fp32, so a mean far above its deviation would cost it the check.
    deviations = random.uniform(2, 20, (columns, 1))
    means = deviations * random.uniform(1, 2, (columns, 1))
    values = random.random(out=aligned_empty((columns, w.batch), np.float64))
    values *= 2 * deviations
    values += means + least * deviations
    return Side(values, means, deviations)


def make_problem(w: Workload) -> Problem:
    random = np.random.default_rng(0)

    def uniform(limit: float, *shape: int) -> Any:
        return random.uniform(-limit, limit, shape).astype(np.float32)

    each, row = ((w.members,), (w.members, 1)) if w.members > 1 else ((), ())
    layers = [
        (uniform(math.sqrt(6 / (m + n)), *each, m, n), uniform(0.1, *row, n)) for m, n in w.kernels
    ]
    # Targets around 1 give training something to learn.
    x, y = make_side(random, w, w.widths[0], -1), make_side(random, w, w.widths[-1], 0)
    return Problem(w, layers, x, y)
