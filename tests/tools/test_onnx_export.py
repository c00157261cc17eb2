"""ONNX Runtime computes from an export what mgpu does from its source."""

import json
import re
import unittest

import numpy as np
import onnx
import onnxruntime
from harness import BIN, Case, crc32c, csv_text, flowers, measurements, pictures
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

ACTIVATIONS = """relu tanh sigmoid gelu silu leaky_relu=0.3 elu=0.7 celu=1.5 selu softplus softsign
    gelu_tanh sin sin=3 mish prelu"""
# Each follows a sigmoid, and so is within its domain.
FUNCTIONS = """identity neg abs sign reciprocal sqrt exp log erf cos tan asin acos atan sinh cosh
    asinh exp,acosh atanh reciprocal,floor reciprocal,ceil reciprocal,round norm norm=0.1 rms_norm
    softmax log_softmax softmax3 log_softmax2 row_sum row_sum3 row_mean row_mean2
    row_max row_max3"""
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}


class ExportCase(Case):
    def setUp(self):
        super().setUp()
        self.use(measurements())

    def use(self, data):
        self.write("data", data)
        self.x = data["test_x"]
        np.save(self.root / "x.npy", self.x)

    def tool(self, program, *arguments, status=0):
        result = self.execute(BIN / f"mgpu_{program}", *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def predict(self, model, *arguments):
        self.tool("predict", "--model", model, "--input=x.npy", "--output=y.npy", *arguments)
        return np.load(self.root / "y.npy")

    def rewrite(self, run, tensors, **description):
        """The run's checkpoint, with these tensors and these changes to its description."""
        with safe_open(run.checkpoint, "np") as file:
            metadata = file.metadata()
        del metadata["mgpu_metadata_checksum"]
        metadata["model"] = json.dumps(json.loads(metadata["model"]) | description)
        sums = {}
        for name, array in tensors.items():
            heading = f"{array.dtype.kind.upper()}{8 * array.itemsize}\0{list(array.shape)}\0"
            sums[name] = f"{crc32c(heading.encode() + array.tobytes()):08x}"
        metadata["mgpu_tensor_checksums"] = json.dumps(sums)
        total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
        metadata["mgpu_metadata_checksum"] = f"{total % 2**32:08x}"
        save_file(tensors, self.root / "edited", metadata)
        return "edited"

    def export(self, source, *arguments):
        self.tool("ckpt", "export", "--format=onnx", source, "out.onnx", *arguments)
        onnx.checker.check_model(self.root / "out.onnx", full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(self.root / "out.onnx", options)

    def run_session(self, session, rows):
        """On the inputs side by side, and gives the outputs so."""
        rows, feed = rows.reshape(len(rows), -1), {}
        for each in session.get_inputs():
            part, rows = np.hsplit(rows, [np.prod(each.shape[1:])])
            feed[each.name] = part.reshape(-1, *each.shape[1:]).astype(TYPES[each.type])
        return np.hstack(session.run(None, feed))

    def assert_exports(self, source, *arguments):
        expected, session = self.predict(source, *arguments), self.export(source)
        tolerance = 1e-5 * np.abs(expected).max()
        assert_allclose(self.run_session(session, self.x), expected, rtol=0, atol=tolerance)
        assert_allclose(self.run_session(session, self.x[:1]), expected[:1], rtol=0, atol=tolerance)
        assert_allclose(self.predict("out.onnx"), expected, rtol=0, atol=tolerance)
        return session


class Networks(ExportCase):
    def test_every_activation_and_function(self):
        networks = [f"6:{name}" for name in ACTIVATIONS.split()]
        networks += [f"6:sigmoid,{name}" for name in FUNCTIONS.split()]
        for layers in [*networks, "none", "fourier4,8:sin,res(8,norm,8),res(8):elu"]:
            with self.subTest(layers):
                self.assert_exports(self.train("--layers", layers, "--steps=3", "--lr=0.1").folder)

    def test_images_are_taken_as_they_are_stored(self):
        self.use(pictures(shape=(9, 8, 2)))
        for layers in ["conv3k3,pool2,conv4k2v,5", "conv3k3s2:prelu,pool3s1", "pool2,conv2k1:gelu"]:
            with self.subTest(layers):
                run = self.train("--layers", layers, "--steps=3")
                [images] = self.assert_exports(run.folder, "--logits").get_inputs()
                self.assertEqual((images.name, images.shape), ("input", ["batch", 9, 8, 2]))

    def test_the_input_scale_and_statistics_are_in_the_graph(self):
        for options in [
            ["--standardize=false", "--input-scale=0.3", "--dropout-keep-prob=0.5"],
            ["--standardize", "--input-scale=2", "--output-activation=tanh"],
        ]:
            session = self.assert_exports(self.train("--steps=3", *options).folder)
            ends = session.get_inputs() + session.get_outputs()
            self.assertEqual([end.type for end in ends], ["tensor(float)"] * 2)

    def test_columns_that_floats_cannot_resolve_are_doubles(self):
        data = {key: value.astype(float) for key, value in measurements().items()}
        self.use({key: value + 1e9 for key, value in data.items()})
        run = self.train("--standardize", "--steps=3")
        found = self.run_session(self.export(run.folder), self.x)
        assert_allclose(found, self.predict(run.folder), rtol=0, atol=1e-5)
        assert_allclose(found, self.predict("out.onnx"), rtol=0, atol=1e-5)
        [rounded] = self.export(run.folder, "--allow-rounding").get_inputs()
        self.assertEqual(rounded.type, "tensor(float)")

    def test_an_ensemble_gives_its_mean(self):
        options = ("--layers=6,res(6),norm", "--steps=3", "--standardize")
        runs = [self.train(*options, "--seed", seed) for seed in range(3)]
        tensors = {}
        for member, run in enumerate(runs):
            for name, array in load_file(run.checkpoint).items():
                tensors[f"member{member}/{name}" if "mlp_l" in name else name] = array
        session = self.assert_exports(self.rewrite(runs[0], tensors, members=3))
        mean = np.mean([self.predict(run.folder) for run in runs], 0)
        assert_allclose(self.run_session(session, self.x), mean, atol=1e-4)

    def test_bare_weights(self):
        weights = self.train("--steps=3").weights
        save_file(weights, self.root / "bare")
        found = self.run_session(self.export("bare", "--activation=elu"), self.x)
        assert_allclose(found, self.predict("bare", "--activation=elu"), atol=1e-5)


class RoundTrips(ExportCase):
    def imported(self, nodes, inputs, outputs, **constants):
        def declare(ends):
            return [helper.make_tensor_value_info(name, 1, ["n", ends[name]]) for name in ends]

        arrays = [numpy_helper.from_array(value, name) for name, value in constants.items()]
        graph = helper.make_graph(nodes, "g", declare(inputs), declare(outputs), arrays)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
        onnx.save(model, self.root / "in.onnx")
        return "in.onnx"

    def test_the_operations_that_only_files_have(self):
        node = helper.make_node
        nodes = [node("Gather", ["u", "order"], ["g"], axis=1), node("Abs", ["v"], ["a"])]
        binary = ["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "PRelu"]
        nodes += [node(op, ["a", "g"] if op == "Pow" else ["g", "a"], [op]) for op in binary]
        comparisons = ["Less", "LessOrEqual", "Equal"]
        for op in comparisons:
            nodes += [node(op, ["g", "u"], [f"{op}?"]), node("Where", [f"{op}?", "c", "v"], [op])]
        nodes += [
            node("Concat", binary + comparisons, ["all"], axis=1),
            node("ReduceMean", ["u", "axes"], ["mean"]),
            node("Div", ["c", "mean"], ["ratio"]),
            node("Shape", ["u"], ["shape"]),
            node("Expand", ["c", "shape"], ["fixed"]),
        ]
        inputs, outputs = {"v": 3, "u": 3}, {"ratio": 3, "all": 33, "fixed": 3}
        constants = {"order": np.array([2, 1, 2]), "axes": np.array([1])}
        source = self.imported(nodes, inputs, outputs, c=np.float32([1, -2, 3]), **constants)
        session = self.assert_exports(source)
        for found, names in [(session.get_inputs(), inputs), (session.get_outputs(), outputs)]:
            self.assertEqual([(end.name, end.shape[1]) for end in found], list(names.items()))
        self.tool("ckpt", "export", "--format=onnx", source, source, status=2)

    def test_the_names_and_the_task_are_kept(self):
        table = [["a", "b", "c", "kind"], *flowers()]
        run = self.train("--data", self.put("t.csv", csv_text(table)), "--lr=0.03", "--steps=99")
        turned = ("--input", self.put("turned.csv", csv_text([row[2::-1] for row in table])))
        self.export(run.folder)
        logits = self.predict(run.folder, *turned, "--logits")
        assert_allclose(self.predict("out.onnx", *turned), logits, atol=1e-5)
        found = self.predict("out.onnx", *turned, "--task=classify")
        self.assertEqual(found.tolist(), [row[3] for row in table[1:]])
        scores = [
            re.search(r"test loss \S+  test accuracy \S+", self.tool("eval", *given).stdout)[0]
            for given in (["--model-dir", run.folder], ["--model-dir=out.onnx", "--data=t.csv"])
        ]
        self.assertEqual(scores[1], scores[0])

    def test_an_export_that_was_edited_computes_what_its_graph_does(self):
        self.export(self.train("--steps=3", "--standardize=false", "--input-scale=0.5").folder)
        model = onnx.load(self.root / "out.onnx")
        scale = model.graph.initializer[0]
        scale.CopyFrom(numpy_helper.from_array(np.array(3, np.float32), scale.name))
        onnx.save(model, self.root / "edited.onnx")
        session = onnxruntime.InferenceSession(self.root / "edited.onnx")
        assert_allclose(self.predict("edited.onnx"), self.run_session(session, self.x), atol=1e-5)


class Refusals(ExportCase):
    def refused(self, pattern, *arguments):
        self.assertRegex(self.tool("ckpt", "export", *arguments, status=2).stderr, pattern)
        self.assertFalse((self.root / "out").exists())

    def test_other_formats_point_to_onnx(self):
        run = self.train("--layers=6,res(6)", "--steps=0")
        for kind in ("tf", "torch"):
            self.refused(r"res\(6\).*--format onnx", "--format", kind, run.folder, "out")
        save_file(self.train("--steps=0").weights, self.root / "bare")
        self.refused("elu; use --format onnx", "--format=torch", "--activation=elu", "bare", "out")

    def test_a_users_layer(self):
        run = self.train("--layers=6", "--steps=0")
        own = self.rewrite(run, load_file(run.checkpoint), layers="6,limiter")
        self.refused("cannot export edited.*'limiter'", "--format=onnx", own, "out")

    def test_no_input_is_replaced(self):
        run = self.train("--steps=0")
        before = run.contents
        self.refused("would replace", "--format=onnx", run.folder, run.checkpoint)
        self.assertEqual(run.contents, before)
        self.tool("ckpt", "export", "--format=onnx", run.folder, "new/")
        self.refused("would replace new/model.onnx", "--format=onnx", run.folder, "new")
        apart = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
        onnx.save(onnx.load(self.root / "new/model.onnx"), self.root / "apart.onnx", **apart)
        self.refused("weights is no ONNX file", "--format=onnx", "apart.onnx", "weights")


if __name__ == "__main__":
    unittest.main()
