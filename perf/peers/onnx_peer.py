#!/usr/bin/env python3
"""Times the science workloads' inference on the CPU, in ONNX Runtime or OpenVINO.

Both get one ONNX graph of fixed shapes, which converts and standardises too, and they read and
write the caller's arrays in place.
"""

import argparse
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from science import Problem, aligned_empty, make_problem, run_hidden
from workloads import (
    Trial,
    Workload,
    add_common_options,
    is_for_openvino,
    is_science_inference,
    run_peer,
    usable_cores,
)

OPSET = 20  # the first with Gelu
Predict = Callable[[], None]


class Chain:
    """A graph in which each node takes the one before it, and constants or earlier values."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.last = "x"

    def constant(self, array: Any) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def add(self, operator: str, *others: Any, **attributes: Any) -> str:
        inputs = [self.last, *(x if isinstance(x, str) else self.constant(x) for x in others)]
        self.last = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [self.last], **attributes))
        return self.last

    def dense(self, _: str, kernel: Any, bias: Any) -> str:
        if kernel.ndim == 2:
            return self.add("Gemm", kernel, bias)
        self.add("MatMul", kernel)
        return self.add("Add", bias)


def make_onnx(p: Problem) -> bytes:
    chain = Chain()
    if p.w.in_doubles:
        chain.add("Sub", p.x.mean)
        chain.add("Mul", 1 / p.x.deviation)
        chain.add("Cast", to=TensorProto.FLOAT)
        chain.add("Transpose", perm=[1, 0])
    hidden = run_hidden(
        p.w,
        p.layers,
        chain.last,
        chain.dense,
        lambda _: chain.add(p.w.activation.capitalize()),
        lambda _, skipped: chain.add("Add", skipped),
    )
    chain.dense(hidden, *p.layers[-1])
    if p.w.members > 1:
        chain.add("ReduceMean", np.array([0], np.int64), keepdims=0)
    if p.w.in_doubles:
        chain.add("Transpose", perm=[1, 0])
        chain.add("Cast", to=TensorProto.DOUBLE)
        chain.add("Mul", p.y.deviation)
        chain.add("Add", p.y.mean)
    chain.nodes[-1].output[0] = "y"
    element = TensorProto.DOUBLE if p.w.in_doubles else TensorProto.FLOAT
    x = helper.make_tensor_value_info("x", element, p.x.values.shape)
    y = helper.make_tensor_value_info("y", element, p.y.values.shape)
    graph = helper.make_graph(chain.nodes, p.w.name, [x], [y], chain.constants)
    # The oldest format that has the opset, since a runtime refuses one that is newer than itself.
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return bytes(model.SerializeToString())


def in_onnxruntime(model: bytes, x: Any, y: Any) -> Predict:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or importing it reports to Microsoft
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.add_session_config_entry("session.set_denormal_as_zero", "1")  # as mgpu does
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, x.dtype, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    return partial(session.run_with_iobinding, binding)


def in_openvino(model: bytes, x: Any, y: Any, precision: str = "f32") -> Predict:
    # Importing it reports to Intel, unless this package cannot be imported.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": precision,  # the default is bf16 where the processor has it
        "INFERENCE_NUM_THREADS": usable_cores(),
        "ENABLE_HYPER_THREADING": True,
    }
    core = openvino.Core()
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    request.set_output_tensor(openvino.Tensor(y, shared_memory=True))
    return partial(request.infer, share_outputs=True)


RUNTIMES: dict[str, Callable[[bytes, Any, Any], Predict]] = {
    "onnxruntime": in_onnxruntime,
    "openvino": in_openvino,
}


def prepare(runtime: str, device: str, w: Workload, training: bool) -> Trial:
    p = make_problem(w)
    outputs = aligned_empty(p.y.values.shape, p.y.values.dtype)
    outputs.fill(np.nan)
    start = partial(in_openvino, precision="bf16") if w.precision == "bf16" else RUNTIMES[runtime]
    predict = start(make_onnx(p), p.x.values, outputs)
    return Trial(predict, 1, lambda: p.has_outputs(outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    add_common_options(parser)
    args = parser.parse_args()
    if args.device != "cpu":
        parser.error("these peers are timed only with --device cpu")
    version = metadata.version(args.runtime)
    serves = is_for_openvino if args.runtime == "openvino" else is_science_inference
    run_peer(args.runtime, version, partial(prepare, args.runtime), args, serves)


if __name__ == "__main__":
    main()
