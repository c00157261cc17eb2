"""Keras files in every tool, and bad ones. h5py writes them here, so that Keras is not needed."""

import json
import shutil
import unittest
import zipfile

import h5py
import numpy as np
from harness import BIN, Case, measurements
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(0)
SHAPES = {"first": (6, 6), "last": (6, 2)}
WEIGHTS = {
    name: {"kernel": RANDOM.normal(size=shape), "bias": RANDOM.normal(size=shape[1])}
    for name, shape in SHAPES.items()
}


def dense(name, x):
    return x @ WEIGHTS[name]["kernel"] + WEIGHTS[name]["bias"]


def layer(kind, name, *sources, **config):
    nodes = [[[source, 0, 0, {}] for source in sources]] if sources else []
    return {"class_name": kind, "name": name, "config": config, "inbound_nodes": nodes}


def residual(**options):
    layers = [
        layer("InputLayer", "x", batch_input_shape=[None, 6]),
        layer("Dense", "first", "x", **{"units": 6, "activation": "tanh"} | options),
        layer("Add", "sum", "x", "first"),
        layer("Dense", "last", "sum", units=2, activation="linear"),
    ]
    config = {"layers": layers, "input_layers": [["x", 0, 0]], "output_layers": [["last", 0, 0]]}
    return {"class_name": "Functional", "config": config}


class KerasCase(Case):
    def setUp(self):
        super().setUp()
        data = measurements()
        self.write("data", data)
        x, self.targets = data["test_x"], data["test_y"]
        np.save(self.root / "x.npy", x)
        self.expected = dense("last", x + np.tanh(dense("first", x)))

    def h5(self, model=None):
        with h5py.File(self.root / "m.h5", "w") as file:
            file.attrs.update(keras_version="2.15.0", model_config=json.dumps(model or residual()))
            for name, weights in WEIGHTS.items():
                group = file.create_group(f"model_weights/{name}")
                group.attrs["weight_names"] = np.array([f"{name}/{w}:0" for w in weights], "S")
                for role, values in weights.items():
                    group[f"{name}/{role}:0"] = values
        return "m.h5"

    def folder(self):
        folder = self.root / "unzipped"
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(residual()))
        (folder / "metadata.json").write_text('{"keras_version": "2.15.0"}')
        with h5py.File(folder / "model.weights.h5", "w") as file:
            for group, weights in zip(("dense", "dense_1"), WEIGHTS.values(), strict=True):
                for number, values in enumerate(weights.values()):
                    file[f"layers/{group}/vars/{number}"] = values
        return folder

    def archive(self):
        with zipfile.ZipFile(self.root / "m.keras", "w") as archive:
            for path in self.folder().iterdir():
                archive.write(path, path.name)
        return "m.keras"

    def tool(self, program, *arguments, status=0):
        result = self.execute(BIN / f"mgpu_{program}", *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def assert_predicts(self, model):
        self.tool("predict", "--model", model, "--input=x.npy", "--output=y.npy")
        assert_allclose(np.load(self.root / "y.npy"), self.expected, atol=2e-5)


class Tools(KerasCase):
    def test_each_form_predicts(self):
        for model in (self.h5(), self.archive(), "unzipped"):
            self.assert_predicts(model)

    def test_a_model_takes_a_dictionary_by_the_names_of_its_inputs(self):
        sources = [layer("InputLayer", name, batch_input_shape=[None, 6]) for name in "tq"]
        inner = layer(
            "Functional",
            "sum",
            layers=[*sources, layer("Subtract", "difference", "t", "q")],
            input_layers=[["t", 0, 0], ["q", 0, 0]],
            output_layers=[["difference", 0, 0]],
        )
        model, x = residual(), np.load(self.root / "x.npy")
        call = {"q": ["first", 0, 0, {}], "t": ["x", 0, 0, {}]}
        model["config"]["layers"][2] = inner | {"inbound_nodes": [call]}
        self.expected = dense("last", x - np.tanh(dense("first", x)))
        self.assert_predicts(self.h5(model))

    def test_it_has_a_jacobian(self):
        files = ("--input=x.npy", "--output=y.npy", "--jacobian=j.npy")
        self.tool("predict", "--model", self.archive(), *files)
        slopes = 1 - np.tanh(dense("first", np.load(self.root / "x.npy"))) ** 2
        block = np.eye(6) + WEIGHTS["first"]["kernel"] * slopes[:, None, :]
        expected = (block @ WEIGHTS["last"]["kernel"]).transpose(0, 2, 1)
        assert_allclose(np.load(self.root / "j.npy"), expected, atol=2e-5)

    def test_the_other_tools_take_it(self):
        model = self.archive()
        self.assertIn("[6, 2]", self.tool("ckpt", "list", model).stdout)
        self.tool("ckpt", "diff", model, self.h5())
        self.tool("ckpt", "export", "--format=onnx", model, "m.onnx")
        self.tool("ckpt", "import", model, "m.safetensors")
        run = self.train("--warm-start-from", model, "--steps=0")
        for made in ("m.onnx", "m.safetensors", run.folder):
            self.assert_predicts(made)
        line = self.tool("eval", "--model-dir", model, "--data=data").stdout
        error = np.mean((self.expected - self.targets) ** 2)
        assert_allclose(float(line.split("test loss ")[1].split()[0]), error, rtol=1e-4)

    def test_an_export_does_not_replace_it(self):
        model = self.archive()
        self.tool("ckpt", "export", "--format=onnx", model, model, status=2)
        self.assert_predicts(model)

    def test_without_hdf5_the_message_says_what_to_install(self):
        (self.root / "bin").mkdir()
        shutil.copy(BIN / "mgpu_ckpt", self.root / "bin")
        self.env["LD_LIBRARY_PATH"] = str(BIN.parent / "lib")
        result = self.execute(self.root / "bin/mgpu_ckpt", "list", self.h5())
        self.assertEqual(result.returncode, 2)
        self.assertIn("install libhdf5-dev", result.stderr)


class BadFiles(KerasCase):
    KERNEL = "model_weights/first/first/kernel:0"

    def refused(self, model, pattern):
        message = self.tool("ckpt", "list", model, status=2).stderr
        self.assertRegex(message, rf"\Amgpu_ckpt: error: .*{pattern}.*\n\Z")

    def without_kernel(self, model=None):
        file = h5py.File(self.root / self.h5(model), "r+")
        del file[self.KERNEL]
        return file

    def test_what_mgpu_does_not_know(self):
        for options, pattern in [
            ({"lora_rank": 2}, "Dense 'first' of m.h5 has lora_rank=2"),
            ({"activation": "mine"}, 'activation="mine"'),
            ({"dtype": "int8_from_float32"}, "dtype="),
            ({"use_bias": False}, "has 2 weights, and not the 1"),
            ({"units": 5}, r"is \[6, 6\], but the layer needs \[6, 5\]"),
        ]:
            self.refused(self.h5(residual(**options)), pattern)
        for change, pattern in [
            ({"class_name": "Lambda"}, "Lambda 'sum' .* Python code"),
            ({"class_name": "Limiter"}, "Limiter 'sum'"),
            ({"module": "my_layers"}, "Add 'sum' .* own class"),
            ({"inbound_nodes": [[["x", 0, 0], ["last", 0, 0]]]}, "do not connect"),
        ]:
            model = residual()
            model["config"]["layers"][2] |= change
            self.refused(self.h5(model), pattern)

    def test_a_model_that_would_add_an_axis_to_its_input(self):
        source = layer("InputLayer", "wide", batch_input_shape=[None, 6, 1])
        layers = [source, layer("Softmax", "soft", "wide")]
        ends = {"input_layers": [["wide", 0, 0]], "output_layers": [["soft", 0, 0]]}
        for kind in "Sequential", "Functional":
            model = residual()
            model["config"]["layers"][2] = layer(kind, "sum", "first", layers=layers, **ends)
            self.refused(self.h5(model), "'wide' .* has 3 dimensions, but is given 2")

    def test_no_other_file_is_read(self):
        kernel = WEIGHTS["first"]["kernel"]
        kernel.tofile(self.root / "raw")
        with h5py.File(self.root / "other.h5", "w") as other:
            other["kernel"] = kernel
        with self.without_kernel() as file:
            file[self.KERNEL] = h5py.ExternalLink(self.root / "other.h5", "kernel")
        self.refused("m.h5", "link to another file")
        with self.without_kernel() as file:
            file.create_dataset(self.KERNEL, (6, 6), float, external=str(self.root / "raw"))
        self.refused("m.h5", "stored in another file")
        with self.without_kernel() as file:
            layout = h5py.VirtualLayout((6, 6), float)
            layout[:] = h5py.VirtualSource(str(self.root / "other.h5"), "kernel", (6, 6))
            file.create_virtual_dataset(self.KERNEL, layout)
        self.refused("m.h5", "stored in another file")

    def test_missing_parts(self):
        with self.without_kernel() as file:
            file.create_dataset(self.KERNEL, (6, 6), float)
        self.refused("m.h5", "holds no data")
        self.without_kernel().close()
        self.refused("m.h5", "kernel:0 in m.h5 is missing")
        self.refused(self.folder() / "model.weights.h5", "Weights alone")
        self.refused(self.put("cut.h5", (self.root / "m.h5").read_bytes()[:999]), "truncated")
        self.refused(self.put("cut.keras", b"PK\3\4" + bytes(40)), "truncated")

    def test_damage_that_hdf5_does_not_survive(self):
        """The first string in its heap claims to be longer than the file."""
        data = bytearray((self.root / self.h5()).read_bytes())
        length = data.index(b"GCOL") + 24
        data[length : length + 8] = (1 << 30).to_bytes(8, "little")
        self.refused(self.put("m.h5", bytes(data)), "m.h5")

    def test_limits(self):
        with self.without_kernel(residual(units=2**30)) as file:
            file.create_dataset(self.KERNEL, (6, 2**30), float, chunks=(1, 8))[0, 0] = 1
        self.refused("m.h5", "over 64 MiB and over 16 times")
        layers = [layer("InputLayer", "x", batch_input_shape=[None, 6])]
        many = [layer("Dropout", f"d{i}") for i in range(16384)]
        self.refused(self.h5({"class_name": "Sequential", "config": layers + many}), "over 16384")
        nested = many[0]
        for _ in range(16):
            nested = layer("Sequential", "inner", layers=[nested])
        self.refused(self.h5({"class_name": "Sequential", "config": [*layers, nested]}), "16 deep")


class Damage(KerasCase):
    def test_a_file_on_which_hdf5_hangs(self):
        """An object in its heap has a size of 0, so HDF5 1.10 never gets past it."""
        data = bytearray((self.root / self.h5()).read_bytes())
        first = data.index(b"GCOL") + 16
        data[first : first + 16] = bytes(16)
        message = self.tool("ckpt", "list", self.put("m.h5", bytes(data)), status=2).stderr
        self.assertRegex(message, r"\Amgpu_ckpt: error: .*m.h5.*\n\Z")

    def test_random_damage_gives_one_line(self):
        random = np.random.default_rng(0)
        for path in self.root / self.h5(), self.folder() / "model.weights.h5":
            whole = np.fromfile(path, np.uint8)
            model = path if path.name == "m.h5" else path.parent
            for i in range(150):
                damaged = whole.copy()
                places = random.choice(np.flatnonzero(whole)[4:], 3)
                damaged[places] = random.choice([0, 1, 127, 128, 255], 3)
                damaged.tofile(path)
                result = self.execute(BIN / "mgpu_ckpt", "list", model)
                if result.returncode != 0:
                    self.assertEqual(result.returncode, 2, (i, result.stderr))
                    self.assertRegex(result.stderr, rf"\Amgpu_ckpt: error: .*{model.name}.*\n\Z")


if __name__ == "__main__":
    unittest.main()
