"""Predicts from a checkpoint of format 2, by what docs/checkpoints.md says of it."""

import math
import re

import numpy as np

erf = np.vectorize(math.erf)
FUNCTIONS = {
    "identity": np.positive, "neg": np.negative, "erf": erf, "sub": np.subtract,
    "mul": np.multiply, "div": np.divide, "min": np.minimum, "max": np.maximum,
    "prelu": lambda a, b: np.where(a > 0, a, a * b),
}  # fmt: skip
ROW_FUNCTIONS = {
    "row_sum": lambda a: a.sum(-1),
    "row_mean": lambda a: a.mean(-1),
    "row_max": lambda a: a.max(-1),
    "log_softmax": lambda a: a - np.logaddexp.reduce(a, -1, keepdims=True),
    "softmax": lambda a: np.exp(ROW_FUNCTIONS["log_softmax"](a)),
}
ACTIVATIONS = {
    "none": lambda x, _: x,
    "relu": lambda x, _: np.maximum(x, 0),
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": lambda x, _: 1 / (1 + np.exp(-x)),
    "leaky_relu": FUNCTIONS["prelu"],
    "gelu": lambda x, _: x * (1 + erf(x / 2**0.5)) / 2,
    "gelu_tanh": lambda x, _: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x, _: x / (1 + np.exp(-x)),
    "mish": lambda x, _: x * np.tanh(np.logaddexp(x, 0)),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "celu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    "selu": lambda x, _: 1.0507009874 * ACTIVATIONS["elu"](x, 1.6732632424),
    "softplus": lambda x, _: np.logaddexp(x, 0),
    "softsign": lambda x, _: x / (1 + np.abs(x)),
    "sin": lambda x, alpha: np.sin(alpha * x),
}


def windows(images, size, stride, pad):
    """[rows, height, width, taps, channels]"""
    images = np.pad(images, [(0, 0), (pad, pad), (pad, pad), (0, 0)])
    taps = np.lib.stride_tricks.sliding_window_view(images, (size, size), (1, 2))
    taps = taps[:, ::stride, ::stride]
    return taps.reshape(*taps.shape[:4], -1).swapaxes(3, 4)


def gather(node, inputs):
    runs = [[int(end) for end in run.split("-")] for run in node["columns"].split(",")]
    y = np.hstack(inputs)[:, [i for run in runs for i in range(run[0], run[-1] + 1)]]
    return y.reshape(len(y), *node.get("image", [-1]))


def operate(node, values, w):
    """An image keeps its axes."""
    word, rows = node["word"], len(values[0])
    inputs = [values[i].reshape(rows, -1) for i in node["inputs"]]
    if word in ("constant", "scalar"):
        return np.broadcast_to(w("value"), (rows, node["width"]))
    a, image = inputs[0], values[node["inputs"][0]]
    if word.isdigit():
        return a @ w("kernel") + w("bias")
    if found := re.fullmatch(r"conv\d+k(\d+)s?(\d*)(v?)", word):
        size = int(found[1])
        taps = windows(image, size, int(found[2] or 1), 0 if found[3] else size // 2)
        return taps.reshape(*taps.shape[:3], -1) @ w("kernel") + w("bias")
    if found := re.fullmatch(r"pool(\d+)s?(\d*)", word):
        return windows(image, int(found[1]), int(found[2] or found[1]), 0).max(3)
    if word == "gather":
        return gather(node, inputs)
    if word.endswith("norm"):
        a = a - a.mean(1, keepdims=True) * (word == "norm")
        y = a / np.sqrt((a * a).mean(1, keepdims=True) + node["epsilon"]) * w("gamma")
        return y + w("beta") if word == "norm" else y
    name, width = re.fullmatch(r"(\D+)(\d*)", word).groups()
    if name in ROW_FUNCTIONS:
        return ROW_FUNCTIONS[name](a.reshape(rows, -1, int(width or a.shape[1])))
    y = np.float64((FUNCTIONS.get(word) or getattr(np, word))(*inputs))
    return y.reshape(
        next((values[i].shape for i in node["inputs"] if values[i].ndim == 4), y.shape)
    )


def predict(description, tensors, x):
    x = x * (description["input_scale"] or 1)
    values = [(x - tensors.get("mlp/inputs/mean", 0)) / tensors.get("mlp/inputs/deviation", 1)]
    with np.errstate(all="ignore"):
        for node in description["nodes"]:
            y = operate(node, values, lambda part, n=node: tensors[f"mlp/mlp_l{n['key']}/{part}"])
            values.append(ACTIVATIONS[node.get("activation", "none")](y, node.get("alpha")))
    y = values[-1].reshape(len(x), -1)
    return y * tensors.get("mlp/targets/deviation", 1) + tensors.get("mlp/targets/mean", 0)
