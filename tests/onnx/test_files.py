"""How ONNX files store things, and files that are damaged, unsupported or over a limit."""

import os
import re
import resource
import unittest

import numpy as np
import onnx
from models import BIN, DOCS, Case, parse
from onnx import TensorProto, helper

SANITIZED = b"__asan_init" in (BIN / "run_model").read_bytes()
WEIGHTS = np.array([[1, 2], [-3, 0.5]], np.float32)


def documented(subject):
    text = (DOCS / "limits.md").read_text()
    return int(re.search(rf"(?m)^\| {subject}[^|]*\| ([\d,]+)", text)[1].replace(",", ""))


def graph(body, shape="N, 2", functions="", **constants):
    return parse(f"(float[{shape}] x) => (y) {{ {body} }} {functions}", **constants)


def product():
    return graph("y = MatMul(x, w)", w=WEIGHTS)


class Storage(Case):
    def assert_multiplies(self, model):
        np.testing.assert_array_equal(self.run_model(model, np.eye(2)).y, WEIGHTS)

    def test_typed_fields(self):
        for kind in "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16":
            model = product()
            stored = helper.make_tensor("w", getattr(TensorProto, kind), [2, 2], WEIGHTS.ravel())
            model.graph.initializer[0].CopyFrom(stored)
            self.assert_multiplies(model)

    def test_weights_that_are_listed_as_inputs(self):
        model = product()
        model.graph.input.insert(0, helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 2]))
        self.assert_multiplies(model)

    def test_it_is_known_by_its_contents(self):
        onnx.save(product(), self.root / "model.bin")
        self.assert_multiplies(self.root / "model.bin")

    def external(self, location, **entries):
        model = product()
        stored = model.graph.initializer[0]
        stored.ClearField("raw_data")
        stored.data_location = TensorProto.EXTERNAL
        for key, value in {"location": location, **entries}.items():
            stored.external_data.add(key=key, value=str(value))
        path = self.root / "model/net.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def test_external_data_lies_in_the_models_folder(self):
        for folder in "model/below", "model2":
            (self.root / folder).mkdir(parents=True)
            (self.root / folder / "w").write_bytes(b"pad" + WEIGHTS.tobytes())
        (self.root / "model/near").symlink_to("below/w")
        (self.root / "model/far").symlink_to("../model2/w")
        (self.root / "model/door").symlink_to("../model2")
        os.mkfifo(self.root / "model/pipe")
        for location in "below/w", "near":
            self.assert_multiplies(self.external(location, offset=3, length=16))
        for location in "../model2/w", self.root / "model2/w", "far", "door/w":
            self.assert_refused("outside the model's folder", self.external(location, offset=3))
        self.assert_refused("'absent', which cannot be found", self.external("absent"))
        self.assert_refused("pipe", self.external("pipe"))
        self.assert_refused("too short", self.external("near", offset=4))
        self.assert_refused("offset or length", self.external("near", length=12))


class Refusals(Case):
    def test_each_names_its_cause(self):
        custom, short, named = product(), product(), graph("y = Det(x)")
        custom.graph.node[0].domain = "com.example"
        short.graph.initializer[0].raw_data = b"1234"
        named.graph.node[0].name = "/head/det"
        for pattern, model in {
            "the Det node '/head/det': mgpu does not have this operator": named,
            "MatMul node .* of com.example": custom,
            "'w' does not hold the 4 numbers": short,
            "Relu node .* attribute 'leak'": graph("y = Relu<leak=0.1>(x)"),
            "opset 5, and mgpu reads": graph("y = Relu(x)", opset=5),
            "opset 99, and mgpu reads": graph("y = Relu(x)", opset=99),
            "Dropout node .* output 'y'": graph("a, y = Dropout(x)"),
            "Dropout node .* training mode": graph("y = Dropout(x, p, on)", p=0.5, on=True),
            "several axes of open size": graph("y = Relu(x)", "N, T, 2"),
            "nothing makes 'a'": graph("y = Relu(a) a = Relu(y)"),
            "Max node .* 1e-50 is beyond": graph("a = Max(x, c) y = Log(a)", c=np.array(1e-50)),
            "not a whole ONNX file": product().SerializeToString()[:-9],
            "no ONNX graph": b"",
        }.items():
            with self.subTest(pattern):
                self.assert_refused(pattern, model)


def cap_memory():
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def chain(operator, count, start="x"):
    names = [start, *(f"t{i}" for i in range(1, count)), "y"]
    return " ".join(f"{names[i + 1]} = {operator.format(names[i])}" for i in range(count))


def nested(depth, calls):
    """Functions that each call the next so many times."""
    head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    bodies = [chain(f"local.F{i + 1}({{}})", calls) for i in range(depth - 1)] + ["y = Abs(x)"]
    functions = " ".join(f"{head} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies))
    return graph("y = local.F0(x)", functions=functions)


class Limits(Case):
    def assert_quick_refusal(self, pattern, model):
        contents = model if isinstance(model, bytes) else model.SerializeToString()
        with self.subTest(pattern):
            before = os.times()
            self.assert_refused(pattern, contents, preexec_fn=cap_memory)
            seconds = sum(os.times()[2:4]) - sum(before[2:4])
            self.assertTrue(SANITIZED or seconds < 1, f"{seconds:.2f} s of CPU time")

    def test_nodes(self):
        most = documented("Nodes of an ONNX file")
        self.run_model(graph(chain("Identity({})", most)), np.eye(2))
        self.assert_quick_refusal(f"limit of {most}", graph(chain("Identity({})", most + 1)))
        self.assert_quick_refusal(f"limit of {most}", nested(30, 2))
        most = documented("Nodes of a network")
        self.run_model(graph(chain("Cos({})", most)), np.eye(2))
        self.assert_quick_refusal(f"at most {most} nodes", graph(chain("Cos({})", most + 1)))

    def test_nesting(self):
        most = documented("Nesting of functions")
        self.run_model(nested(most, 1), np.eye(2))
        self.assert_quick_refusal(f"limit of {most}", nested(most + 1, 1))
        endless = nested(2, 1)
        endless.functions[0].node[0].op_type = "F0"
        self.assert_quick_refusal(f"limit of {most}", endless)

    def test_shapes(self):
        most = documented("Dimensions of an ONNX tensor")
        self.assert_quick_refusal(f"limit of {most}", graph("y = Abs(x)", "N" + ", 1" * most))
        most = documented("Columns of one value")
        self.assert_quick_refusal(f"limit of {most}", graph("y = Abs(x)", f"N, {most + 1}"))
        self.assert_quick_refusal("passes the limit", graph("y = Abs(x)", f"N, {2**40}, {2**40}"))
        most = documented("Attributes of a node")
        attributes = ", ".join(f"a{i}=1" for i in range(most + 1))
        self.assert_quick_refusal(f"limit of {most}", graph(f"y = Abs<{attributes}>(x)"))

    def test_folded_constants(self):
        limit = f"limit of {documented('Memory and work')} MiB"
        fill = "c = ConstantOfShape<value=float[1]{1.5}>(s)"
        for body, size in (
            (f"{fill} y = Add(x, c)", [2**15, 2**15]),
            (f"{fill} {chain('Pow({0}, {0})', 999, 'c')}", [2**18]),
            (f"{fill} {chain('Transpose({})', 999, 'c')}", [2**10, 2**10]),
            (f"{fill} {chain('MatMul({0}, {0})', 99, 'c')}", [2**8, 2**8]),
            (f"{fill} {chain('ReduceSum<axes=[0]>({})', 1, 'c')}", [2**12, 2**12]),
            (chain("Concat<axis=1>({0}, {0})", 40), [1]),
            (f"e = Tile(x, s) {chain('Tanh({})', 999, 'e')}", [1, 2**22]),
            ("y = Tile(x, s)", [1, 2**29]),
        ):
            self.assert_quick_refusal(limit, graph(body, s=size, opset=11))
        image = graph("y = MaxPool<kernel_shape=[30000]>(x)", "N, 1, 60000")
        self.assert_quick_refusal(limit, image)
        empty_nodes = b"\x08\x08\x3a\x80\x80\x80\x04" + b"\x0a\0" * 2**22
        self.assert_quick_refusal(limit, empty_nodes)


if __name__ == "__main__":
    unittest.main()
