"""Models as Keras 2 and 3 describe them, with the shapes of their weights."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
FLOATS = [5, 0.5, 1, 2]


def layer(kind: str, name: str, weights: Json | None = None, **config: Any) -> Json:
    return {"class_name": kind, "config": {"name": name, **config}, "weights": weights or {}}


def source(*shape: int, name: str = "x") -> Json:
    return layer("InputLayer", name, batch_shape=[None, *shape])


def dense(name: str, activation: Any = "relu") -> Json:
    return layer("Dense", name, {"kernel": [2, 2], "bias": [2]}, units=2, activation=activation)


def tensor(name: str, node: int = 0) -> Json:
    return {"class_name": "__keras_tensor__", "config": {"keras_history": [name, node, 0]}}


def called(entry: Json, *nodes: Any) -> Json:
    return entry | {"inbound_nodes": list(nodes)}


def on(entry: Json, *arguments: Any) -> Json:
    """As Keras 3 writes one call."""
    return called(entry, {"args": list(arguments), "kwargs": {}})


def sequential(*layers: Json) -> Json:
    return layer("Sequential", "s", layers=list(layers))


def functional(inputs: Any, outputs: Any, *layers: Json) -> Json:
    return layer("Functional", "f", layers=list(layers), input_layers=inputs, output_layers=outputs)


def chains() -> Iterator[Json]:
    window = {"strides": [1, 1], "padding": "same", "data_format": "channels_last"}
    shape = {"class_name": "__tuple__", "config": {"value": [-1, 2]}}
    moments = {"mean": [2], "variance": [2], "count": []}
    statistics = {name: [2] for name in ("gamma", "beta", "moving_mean", "moving_variance")}
    for layers in (
        [dense("a", "glu"), layer("Dropout", "b", rate=0.5, dtype="float64")],
        [dense("a", layer("ELU", "e", alpha=0.5)), layer("Activation", "b", activation="gelu")],
        [layer("BatchNormalization", "a", statistics, axis=[1], epsilon=0.1, scale=True)],
        [layer("LayerNormalization", "a", {"gamma": [2]}, axis=-1, epsilon=0.1, center=False)],
        [layer("Normalization", "a", moments, axis=[-1], invert=False, mean=None)],
        [layer("Normalization", "a", axis=None, mean=1, variance=[2], invert=True)],
        [layer("Rescaling", "a", scale=[1, 2], offset=0.5), layer("Softmax", "b", axis=-1)],
        [layer("ReLU", "a", max_value=6, negative_slope=0.1, threshold=1)],
        [
            layer("Reshape", "a", target_shape=shape),
            layer("PReLU", "b", {"alpha": [1, 2]}, shared_axes=[1]),
            layer("LeakyReLU", "c", alpha=0.3),
        ],
        [sequential(dense("a", "hard_sigmoid"))],
    ):
        yield sequential(source(2), *layers)
    sizes = {"filters": 2, "kernel_size": [3, 3], "dilation_rate": [1, 1], "groups": 1}
    yield sequential(
        source(3, 3, 1),
        layer(
            "Conv2D",
            "a",
            {"kernel": [3, 3, 1, 2], "bias": [2]},
            activation="elu",
            **sizes,
            **window,
        ),
        layer("MaxPooling2D", "b", pool_size=[2, 2], **window),
        layer("Flatten", "c", data_format="channels_first"),
    )


def graphs() -> Iterator[tuple[str, Json]]:
    x, y, x3 = ["x", 0, 0], ["y", 0, 0], tensor("x")
    yield (
        "2",
        functional(
            [x],
            [y],
            source(2),
            called(dense("a"), [[*x, {}]], [["a", 0, 0, {"training": False}]]),
            called(
                layer("TFOpLambda", "b", function="math.pow"), ["_CONSTANT_VALUE", -1, 2, {"y": x}]
            ),
            called(layer("Average", "y"), [["a", 1, 0, {}], ["b", 0, 0, {}]]),
        ),
    )
    part = {"class_name": "__slice__", "config": {"start": 1, "stop": None, "step": None}}
    array = {"class_name": "__numpy__", "config": {"value": [[1, 2]]}}
    yield (
        "3",
        functional(
            x,
            {"p": y, "q": ["b", 0, 0]},
            source(2),
            on(layer("GetItem", "a"), x3, [{"class_name": "__ellipsis__"}, part]),
            on(layer("Subtract", "b"), array, x3),
            on(layer("Concatenate", "y", axis=-1), [tensor("a"), x3]),
        ),
    )
    difference = on(layer("Subtract", "y"), [x3, tensor("u")])
    inner = functional([x, ["u", 0, 0]], [y], source(2), source(2, name="u"), difference)
    yield (
        "3",
        functional(
            {"x": x},
            ["f", 0, 0],
            source(2),
            on(dense("a") | {"shared_object_id": 7}, x3),
            on(inner, {"u": x3, "x": tensor("a")}),
        ),
    )


def take_weights(model: Json, is_h5: bool, outer: str = "") -> Json:
    """Gives the outline of the HDF5 file, and the model without its weights."""
    objects: Json = {}
    counts: Counter[str] = Counter()
    layers = []
    for entry in model["config"]["layers"]:
        name, weights = entry["config"]["name"], entry["weights"]
        kind = re.sub("(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", entry["class_name"]).lower()
        group = f"{outer}/layers/{kind}" + (f"_{counts[kind]}" if counts[kind] else "")
        counts[kind] += 1
        if is_h5:
            group = outer or f"/model_weights/{name}"
        paths = [f"{name}/{w}:0" if is_h5 else f"vars/{i}" for i, w in enumerate(weights)]
        for path, shape in zip(paths, weights.values(), strict=True):
            objects[f"{group}/{path}"] = {"shape": shape, "values": FLOATS}
        if is_h5 and paths:
            objects[group] = {"attributes": {"weight_names": [12, *paths]}}
        elif paths or kind == "normalization":
            objects[group + ("" if is_h5 else "/vars")] = {"attributes": {"name": name}}
        if "layers" in entry["config"]:
            nested = take_weights(entry, is_h5, group)
            objects |= nested["weights"]
            entry = nested["model"]
        layers.append({key: value for key, value in entry.items() if key != "weights"})
    described = {key: value for key, value in model.items() if key != "weights"}
    return {
        "model": described | {"config": model["config"] | {"layers": layers}},
        "weights": objects,
    }


def models(is_h5: bool) -> Iterator[Json]:
    for version, model in (*(("23"[i % 2], m) for i, m in enumerate(chains())), *graphs()):
        yield {"version": version} | take_weights(model, is_h5)
