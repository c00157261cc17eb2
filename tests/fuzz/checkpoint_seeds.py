"""Outlines of checkpoints that hold what came after release 0.1."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
I32, I64, F32, F64 = 4, 5, 8, 9  # mgpu_element


def node(word: str, key: int, inputs: list[int], width: int, **more: Any) -> Json:
    return {"word": word, "key": key, "inputs": inputs, "width": width, **more}


def parameters(shapes: dict[str, list[int]], members: int = 1) -> Json:
    scopes = [f"member{m}/" for m in range(members)] if members > 1 else [""]
    return {f"{s}mlp/mlp_l{name}": [F32, *shape] for s in scopes for name, shape in shapes.items()}


def network(chain: Json, nodes: list[Json], members: int = 1, **more: Any) -> Json:
    model = chain | {"widths": [2, nodes[-1]["width"]], "nodes": nodes, "members": members} | more
    return {"mgpu_format_version": "2", "model": model}


def online_ensemble(chain: Json) -> Json:
    """As the second trainer of resuming.c has it."""
    nodes = [
        node("2", 0, [0], 2),
        node("add", 9, [0, 1], 2, activation="relu"),
        node("2", 1, [2], 2),
    ]
    shapes = {"0/kernel": [2, 2], "0/bias": [2], "1/kernel": [2, 2], "1/bias": [2]}
    kept = {"row_numbers": [I64, 2], "row_weights": [F32, 2], "seen": [I64, 1]}
    kept |= {"inputs": [F32, 4], "targets": [I32, 2]}
    return (
        network(chain, nodes, 2, layers="res(2)", activation="relu")
        | parameters(shapes, 2)
        | {f"replay/{name}": outline for name, outline in kept.items()}
        | {"arrays/field/data": [F64, 2], "global_step": [I64]}
        | {"training": {"optimizer": {"kind": "sgd"}, "sampling": {"seed": 0}}}
    )


def newer_checkpoints(chain: Json) -> Iterator[Json]:
    """`chain` is the description of a plain one."""
    elementwise = [
        node("scalar", 0, [], 2, fixed_kernel=True),
        node("constant", 1, [], 2),
        node("where", 2, [0, 1, 2], 2, activation="sin", alpha=2),
        node("gather", 3, [3, 0], 4, columns="0-2,1"),
        node("norm", 4, [4], 4, epsilon=0.1, fixed_bias=True),
        node("row_max2", 5, [5], 2),
        node("softmax", 6, [6], 2),
    ]
    shapes = {"0/value": [1], "1/value": [2], "4/gamma": [4], "4/beta": [4]}
    names = {"input_names": [["a", 1], ["b", 1]], "output_names": [["y", 2]]}
    bounds = {"input_bounds": {"lowest": [0, None], "highest": [1.5, None]}, "task": "classify"}
    yield network(chain, elementwise, **names) | parameters(shapes) | bounds
    images = [
        node("gather", 0, [0], 4, columns="0-1,0-1", image=[2, 2, 1]),
        node("conv2k1", 1, [1], 8, activation="elu", alpha=1),
        node("pool2", 2, [2], 2),
        node("2", 3, [3], 2, dropout_keep_prob=0.5),
    ]
    shapes = {"1/kernel": [1, 2], "1/bias": [2], "3/kernel": [2, 2], "3/bias": [2]}
    yield network(chain, images, 2, derivative_weight=1) | parameters(shapes, 2)
    rows = {
        "test_inputs": [F64, 1, 2],
        "test_outputs": [F64, 1, 2],
        "test_rows": {"tolerance": 0.1},
    }
    statistics = {f"mlp/targets/{part}": [F64, 2] for part in ("mean", "deviation")}
    yield network(chain, [node("abs", 0, [0], 2)], standardize_targets=True) | rows | statistics
    yield network(chain, [node("mine", 0, [0], 2, own=True)])
    yield online_ensemble(chain)
    yield online_ensemble(chain) | {
        "ranks": {"count": 2, "folder": "r", "arrays": True, "replay": True}
    }
