"""Makes ONNX files from text, and runs them through mgpu's public calls."""

import json
import os
import subprocess
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path

import format_2
import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors import safe_open
from safetensors.numpy import load_file

BIN = Path(os.environ["MGPU_BIN"])
DOCS = Path(__file__).resolve().parents[2] / "docs"
DEVICE = os.environ.get("MGPU_TEST_DEVICE", "cpu")


class Refused(Exception):
    pass


def parse(text, opset=18, **constants):
    """A graph in ONNX's text syntax. A constant that is a tuple is random floats of that shape."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "ai.onnx.ml": 1, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} g {text}")
    random = np.random.default_rng(1)
    for name, value in constants.items():
        if isinstance(value, tuple):
            value = random.normal(size=value).astype(np.float32) / 2
        elif not isinstance(value, np.ndarray):
            value = np.array(value)
            value = value.astype(np.float32) if value.dtype == np.float64 else value
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def columns(arrays, rows):
    return np.hstack([np.asarray(a, np.float64).reshape(rows, -1) for a in arrays])


def random_inputs(model, rows=5):
    """The arrays by name, and their number of rows."""
    random, stored = np.random.default_rng(2), {t.name for t in model.graph.initializer}
    feeds = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        if value.name not in stored:
            shape = [d.dim_value or rows for d in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feeds[value.name] = (2 * random.normal(size=shape)).astype(dtype)
    return feeds, shape[0]


@dataclass
class Result:
    y: np.ndarray
    tensors: dict
    description: dict

    @property
    def words(self):
        """The nodes as text, such as "8:tanh 2", without those of constants."""
        return " ".join(
            node["word"] + (f":{node['activation']}" if "activation" in node else "")
            for node in self.description["nodes"]
            if node["word"] not in ("constant", "scalar")
        )

    @property
    def standardizes(self):
        return self.description["standardize_inputs"], self.description["standardize_targets"]


class Case(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.root = Path(temporary.name).resolve()

    def run_model(self, model, x, targets=None, **options):
        """`model` is a ModelProto, a file's bytes, or a path."""
        if not isinstance(model, Path):
            contents = model if isinstance(model, bytes) else model.SerializeToString()
            model = self.root / "net.onnx"
            model.write_bytes(contents)
        np.asarray(x, np.float64).tofile(self.root / "x")
        command = [BIN / "run_model", DEVICE, model, "x", "y", "saved.safetensors"]
        if targets is not None:
            np.asarray(targets, np.float64).tofile(self.root / "targets")
            command.append("targets")
        result = subprocess.run(
            command, cwd=self.root, capture_output=True, errors="replace", timeout=800, **options
        )
        if result.returncode == 2:
            raise Refused(result.stderr)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        saved = self.root / "saved.safetensors"
        with safe_open(saved, "numpy") as file:
            description = json.loads(file.metadata()["model"])
        return Result(
            np.fromfile(self.root / "y").reshape(len(x), -1), load_file(saved), description
        )

    def assert_close(self, ours, theirs, tolerance=1e-5):
        self.assertEqual(ours.shape, theirs.shape)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * largest)

    def check(self, model, words=None, reference=None):
        """That it computes what ONNX's evaluator, or else `reference`, does, with these nodes."""
        feeds, rows = random_inputs(model)
        expected = [reference(**feeds)] if reference else ReferenceEvaluator(model).run(None, feeds)
        x = columns(feeds.values(), rows)
        result = self.run_model(model, x)
        self.assert_close(result.y, columns(expected, rows))
        self.assert_close(format_2.predict(result.description, result.tensors, x), result.y)
        if words is not None:
            self.assertEqual(result.words, words)
        return result

    def assert_refused(self, pattern, model, **options):
        with self.assertRaisesRegex(Refused, pattern):
            self.run_model(model, np.zeros((1, 0)), **options)
