"""A science workload's weights and arrays, and the float64 network that checks a peer's outputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from workloads import Workload

CHECKED_ROWS = 16
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
    "gelu": lambda z: z * (1 + np.vectorize(math.erf)(z / math.sqrt(2))) / 2,
}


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
    layers: list[tuple[Any, Any]]  # kernel [in, out] and bias [out], in fp32
    x: Side
    y: Side

    def has_outputs(self, outputs: Any) -> bool:
        """As in mgpu_bench: within 1e-4 of the norm, in the network's units, over some rows."""
        if (outputs.shape, outputs.dtype) != (self.y.values.shape, self.y.values.dtype):
            return False
        rows = np.linspace(0, self.w.batch - 1, CHECKED_ROWS).astype(int)
        z = self.x.standardized(self.x.values, rows)
        for index, (kernel, bias) in enumerate(self.layers):
            z = (ACTIVATIONS[self.w.activation](z) if index else z) @ kernel + bias
        error = np.linalg.norm(self.y.standardized(outputs, rows) - z)
        return bool(error <= 1e-4 * np.linalg.norm(z))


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

    layers = [
        (uniform(math.sqrt(6 / (m + n)), m, n), uniform(0.1, n)) for m, n in pairwise(w.widths)
    ]
    # Targets around 1 give training something to learn.
    x, y = make_side(random, w, w.widths[0], -1), make_side(random, w, w.widths[-1], 0)
    return Problem(w, layers, x, y)
