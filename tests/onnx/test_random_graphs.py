"""Random graphs that work along any axis, the batch's too. One that loads must match NumPy."""

import os
import unittest
from collections import Counter

import numpy as np
from models import Case, Refused, columns, parse

COUNT = 300
FIRST_SEED = COUNT * int(os.environ.get("MGPU_TEST_SEED", 0))


class Graph:
    """Each method step_* adds a node that reads x, and gives its text and its value."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.rows = self.pick([1, 2, 3])
        self.is_open = self.rows > 1 and self.pick([True, False])
        shape = (self.rows, *self.pick([(4,), (6,), (2, 3), (1, 2), (2, 2, 2)]))
        self.values, self.constants, self.lines = {"x": self.normal(shape)}, {}, []
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        while len(self.lines) < 2 + seed % 6:
            name = self.pick([*self.values, *list(self.values)[-1:] * 3])
            try:
                text, y = self.pick(steps)(name, self.values[name])
            except ValueError:  # the shapes do not allow it
                continue
            if 0 < y.size < 500 and 0 < y.ndim < 6:
                self.lines.append(f"t{len(self.lines)} = {text}")
                self.values[f"t{len(self.lines) - 1}"] = y

    def model(self, outputs):
        shape = ["N" if self.is_open else self.rows, *self.values["x"].shape[1:]]
        head = f"(float[{', '.join(map(str, shape))}] x) => ({', '.join(outputs)})"
        return parse(f"{head} {{ {' '.join(self.lines)} }}", **self.constants)

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def normal(self, shape):
        return self.random.normal(size=shape).astype(np.float32)

    def axis(self, x):
        return self.pick([*range(x.ndim), -1, -1])

    def constant(self, value):
        self.constants[f"c{len(self.constants)}"] = np.asarray(value)
        return f"c{len(self.constants) - 1}"

    def step_activation(self, name, x):
        operator, function = self.pick([("Tanh", np.tanh), ("Sin", np.sin), ("Cos", np.cos)])
        return f"{operator}({name})", function(x)

    def step_arithmetic(self, name, x):
        operator, function = self.pick(
            [("Add", np.add), ("Mul", np.multiply), ("Sub", np.subtract)]
        )
        other = self.pick(list(self.values))
        return f"{operator}({name}, {other})", function(x, self.values[other])

    def step_scale(self, name, x):
        c = self.normal([self.pick([1, size]) for size in x.shape[self.pick([0, 1, 1, -1]) :]])
        c = self.pick([c, np.abs(c), np.ones_like(c) / 2])
        operator, function = self.pick([("Add", np.add), ("Mul", np.multiply)])
        return f"{operator}({self.constant(c)}, {name})", function(c, x)

    def step_product(self, name, x):
        w = self.normal((*self.pick([(), (), x.shape[-3:-2]]), x.shape[-1], self.pick([1, 2, 3])))
        other = self.pick([None, None, *self.values])
        return f"MatMul({name}, {other or self.constant(w)})", x @ self.values.get(other, w)

    def step_transpose(self, name, x):
        kept = self.pick([0, 1])
        order = [*range(kept), *(kept + self.random.permutation(x.ndim - kept)).tolist()]
        return f"Transpose<perm={order}>({name})", x.transpose(order)

    def step_reshape(self, name, x):
        shape = [self.pick([1, 2, 3, 4, 6]) for _ in range(self.pick([1, 2, 3, 4]))]
        shape[0] = self.pick([0, 0, shape[0]])
        shape[self.axis(np.empty(shape))] = -1
        return f"Reshape({name}, {self.constant(shape)})", x.reshape(shape[0] or len(x), *shape[1:])

    def step_flatten(self, name, x):
        axis = self.axis(x)
        return f"Flatten<axis={axis}>({name})", x.reshape(int(np.prod(x.shape[:axis])), -1)

    def step_unsqueeze(self, name, x):
        axis = self.axis(x)
        return f"Unsqueeze({name}, {self.constant([axis])})", np.expand_dims(x, axis)

    def step_reduce(self, name, x):
        operator, function = self.pick([("Sum", np.sum), ("Max", np.max), ("Prod", np.prod)])
        axis, keeps = self.axis(x), self.pick([0, 1])
        text = f"Reduce{operator}<keepdims={keeps}>({name}, {self.constant([axis])})"
        return text, function(x, axis, keepdims=bool(keeps))

    def step_softmax(self, name, x):
        axis = self.axis(x)
        e = np.exp(x - x.max(axis, keepdims=True))
        return f"Softmax<axis={axis}>({name})", e / e.sum(axis, keepdims=True)

    def step_concat(self, name, x):
        axis, other = self.axis(x), self.pick(list(self.values))
        return f"Concat<axis={axis}>({name}, {other})", np.concatenate(
            [x, self.values[other]], axis
        )

    def step_gather(self, name, x):
        axis = self.axis(x)
        indices = self.random.integers(-1, x.shape[axis], self.pick([(), (2,), (2, 1)]))
        return f"Gather<axis={axis}>({name}, {self.constant(indices)})", x.take(indices, axis)


class RandomGraphs(Case):
    def test_each_matches_or_is_refused(self):
        counts = Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + COUNT):
            graph = Graph(seed)
            outputs = list(graph.values)[-1 - seed % 2 :]
            with self.subTest(seed=seed, lines=graph.lines):
                try:
                    ours = self.run_model(
                        graph.model(outputs), columns([graph.values["x"]], graph.rows)
                    )
                except Refused as refusal:
                    self.assertIn("rows", str(refusal))
                    counts["refused"] += 1
                    continue
                self.assert_close(ours.y, columns(map(graph.values.get, outputs), graph.rows), 1e-4)
                counts["matched"] += 1
        self.assertGreater(min(counts["matched"], counts["refused"]), COUNT / 5)


if __name__ == "__main__":
    unittest.main()
