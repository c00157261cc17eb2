"""mgpu_ckpt. test_frameworks.py has what TensorFlow and PyTorch make of its exports."""

import json
import shutil
import struct
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, Case, measurements
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

REFERENCE = Path(__file__).parents[1] / "fixtures/checkpoints"


class Ckpt(Case):
    def ckpt(self, *arguments, status=0, **options):
        result = self.execute(BIN / "mgpu_ckpt", *arguments, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def refused(self, arguments, pattern):
        with self.subTest(arguments=arguments):
            result = self.ckpt(*arguments, status=2)
            self.assertRegex(result.stderr, r"\Amgpu_ckpt: error: .+\n\Z")
            self.assertRegex(result.stderr, pattern)

    def test_list(self):
        run = self.train("--steps", 3, "--layers", "5,4")
        text = self.ckpt("list", run.folder).stdout
        self.assertIn(f"{run.checkpoint}: 19 tensors", text)
        self.assertIn("network: 20 inputs, --layers 5,4, 3 outputs", text)
        self.assertRegex(text, r"\nmlp/mlp_l1/kernel/Adam_1 +F32 +\[5, 4\]\n")
        self.assertRegex(text, r"\nglobal_step +I64 +\[\] = 3\n")

        text = self.ckpt("list", REFERENCE / "dtypes").stdout
        self.assertRegex(text, r"\nstring +STRING \[3\]\n")
        self.assertRegex(text, r"\npartitioned +F32 +\[5, 3\]\n")
        self.assertIn("step: 12\n", self.ckpt("list", REFERENCE / "sharded").stdout)

    def test_tensors_of_other_types_are_listed_and_not_read(self):
        header = {
            "odd\n": {"dtype": "F8_E4M3", "shape": [2, 2], "data_offsets": [0, 4]},
            "count": {"dtype": "U32", "shape": [], "data_offsets": [4, 8]},
            "0.weight": {"dtype": "F16", "shape": [1, 2], "data_offsets": [8, 12]},
        }
        text = json.dumps(header).encode()
        data = b"abcd" + struct.pack("<Iee", 4_000_000_000, 1.5, -2)
        (self.root / "odd").write_bytes(struct.pack("<Q", len(text)) + text + data)
        self.assertRegex(self.ckpt("list", "odd").stdout, r"odd\? +OTHER .*\n.* = 4000000000\n")
        self.refused(["diff", "--weights", "odd", "odd"], "left unused")
        self.assertIn("cannot compare", self.ckpt("diff", "odd", "odd", status=2).stderr)
        self.ckpt("diff", "odd", "odd", "--numbers-only")
        export = ("export", "--format=torch", "odd", "out")
        self.refused(export, "left unused")
        self.assertEqual(self.ckpt(*export, "--ignore-weights=odd\n").stderr, "")
        self.assertEqual(load_file(self.root / "out")["0.weight"].tolist(), [[1.5, -2]])

    def test_diff(self):
        a, again, b = (self.train("--steps", 3, "--lr", lr) for lr in (0.01, 0.01, 0.02))
        self.assertEqual(self.ckpt("diff", a.folder, again.checkpoint).stdout, "")
        text = self.ckpt("diff", a.folder, b.folder, status=1).stdout
        name = "mlp/mlp_l1/bias"
        gap = np.abs(a.weights[name].astype(float) - b.weights[name]).max()
        self.assertIn(f"\n{name}: 3 of 3 values differ, by up to {gap:.9g}\n", text)
        self.ckpt("diff", "--weights", "--tolerance", gap / 2, a.folder, b.folder, status=1)
        self.ckpt("diff", "--weights", "--tolerance", 0.1, a.folder, b.folder)

        x = np.zeros(2, np.float32)
        save_file({"one": x, "sign": x, "nan": x + np.nan, "type": x}, self.root / "a")
        save_file(
            {"two": x, "sign": -x, "nan": x + np.nan, "type": x.astype("f2")}, self.root / "b"
        )
        self.assertCountEqual(
            self.ckpt("diff", "a", "b", status=1).stdout.splitlines(),
            [
                "one: only in a",
                "two: only in b",
                "sign: 2 of 2 values differ, by up to 0",
                "type: F32 [2] against F16 [2]",
            ],
        )
        with open("/dev/full", "w") as full:
            self.ckpt("diff", "a", "b", status=2, stdout=full)

    def test_the_same_weights_can_be_different_models(self):
        a, b = (self.train("--steps", 0, "--activation", name) for name in ("relu", "none"))
        self.assertRegex(self.ckpt("diff", a.folder, b.folder, status=1).stdout, r"\Athe model: ")

    def test_weights_are_compared_with_their_standardising(self):
        data = measurements()
        job = ("--steps=0", "--standardize", "--data")
        a = self.train(*job, self.write("a", data), "--scope=s")
        b = self.train(*job, self.write("b", data | {"y": data["y"] + 1}))
        self.assertRegex(
            self.ckpt("diff", "--weights", "--tolerance=0.5", a.folder, b.folder, status=1).stdout,
            r"\Amlp/targets/mean: 2 of 2 values differ.*\n\Z",
        )
        plain = self.train("--steps=0", "--data=a", "--standardize=false")
        text = self.ckpt("diff", "--weights", plain.folder, a.folder, status=1).stdout
        self.assertEqual(text.count(f"only in {a.checkpoint}"), 4)
        for kind in ("tf", "torch"):
            self.ckpt("export", "--format", kind, a.folder, kind)
            self.assertEqual(self.ckpt("diff", "--weights", a.folder, kind).stdout, "")
            self.ckpt("diff", "--weights", b.folder, kind, status=1)

    def test_weights_of_convolutions(self):
        job = ("--layers=conv6k3,pool2,5", "--steps=1")
        a, scoped = self.train(*job), self.train(*job, "--scope=s_1")
        b = self.train(*job, "--trainable-scopes=mlp_l2,mlp_l3,mlp_l0/bias")
        self.ckpt("diff", "--weights", a.folder, scoped.folder)
        text = self.ckpt("diff", "--weights", a.folder, b.folder, status=1).stdout
        self.assertRegex(text, r"\Amlp/mlp_l0/kernel: \d+ of 54 values differ.*\n\Z")
        self.refused(["diff", "--weights", a.folder, REFERENCE / "object"], "no plain chain")

    def test_export_for_torch(self):
        run = self.train("--steps", 3, "--layers", "20", "--scope", "s")
        self.ckpt("export", "--format", "torch", run.folder, "new/")
        path = self.root / "new/model.safetensors"
        exported = load_file(path)
        self.assertCountEqual(exported, ["0.weight", "0.bias", "2.weight", "2.bias"])
        for i in range(2):
            layer = f"s/mlp/mlp_l{i}"
            np.testing.assert_equal(exported[f"{2 * i}.weight"], run.weights[f"{layer}/kernel"].T)
            np.testing.assert_equal(exported[f"{2 * i}.bias"], run.weights[f"{layer}/bias"])
        with safe_open(path, "np") as file:
            module = file.metadata()["module"]
        self.assertEqual(module, "nn.Sequential(nn.Linear(20, 20), nn.ReLU(), nn.Linear(20, 3))")
        self.ckpt("diff", "--weights", run.folder, path.parent)

    def test_export_for_tensorflow(self):
        run = self.train("--steps", 3, "--beta1", 0.5)
        shutil.copytree(REFERENCE / "relative", self.root / "tf")
        self.ckpt("export", run.checkpoint, "tf", "--format", "tf")
        self.assertEqual(
            (self.root / "tf/checkpoint").read_text().splitlines(),
            ['model_checkpoint_path: "model.ckpt-3"']
            + [f'all_model_checkpoint_paths: "model.ckpt-{step}"' for step in (8, 12, 3)],
        )
        self.assertEqual(
            self.ckpt("diff", run.folder, "tf", status=1).stdout.splitlines(),
            [f"beta{i}_power: only in tf/model.ckpt-3" for i in (1, 2)],
        )
        self.assertRegex(self.ckpt("list", "tf").stdout, r"beta1_power +F32 +\[\] = 0.0625\n")

    def test_foreign_checkpoints_convert(self):
        for source in ("object", "sharded", "torch/mlp_bf16.safetensors"):
            for kind in ("tf", "torch"):
                self.ckpt("export", "--format", kind, REFERENCE / source, kind, "--activation=relu")
                self.ckpt("diff", "--weights", REFERENCE / source, kind)
        self.ckpt("export", "--format=tf", REFERENCE / "sharded", "copy")
        self.ckpt("diff", REFERENCE / "sharded", "copy")

    def test_a_saved_model_is_its_variables(self):
        (self.root / "saved/variables").mkdir(parents=True)
        for file in (REFERENCE / "object").glob("ckpt-1.*"):
            shutil.copy(file, self.root / f"saved/variables/variables{file.suffix}")
        self.ckpt("diff", "saved", REFERENCE / "object")

    def test_refusals(self):
        run = self.train("--steps", 1)
        before = run.checkpoint.read_bytes()
        shutil.copytree(REFERENCE / "absolute", self.root / "tf")
        (self.root / "m.pt").write_bytes(b"PK\3\4" + bytes(40))
        (self.root / "m.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(40))
        self.put("script.pt", b"PK\3\4m/data.pkl m/constants.pkl")
        self.put("whole", b"PK\3\4m/data.pkl _forward_hooks")
        (self.root / "lone.meta").write_bytes(bytes(40))
        save_file({"weight": np.zeros((2**40, 0), np.float32)}, self.root / "empty")
        (self.root / "cut").write_bytes(before[:-1])
        for arguments, pattern in [
            ([], "give a command"),
            (["lst"], "unknown command 'lst'"),
            (["list"], "FILE is missing"),
            (["list", "a", "b"], "unexpected argument 'b'"),
            (["list", "missing"], "missing: No such file"),
            (["list", "data"], "data holds no checkpoint"),
            (["list", "cut"], "cut is not a whole"),
            (["list", "m.pt"], "torch.save.*python -c"),
            (["list", "script.pt"], "TorchScript.*python -c.*onnx.export"),
            (["list", "whole"], "whole module.*python -c.*onnx.export"),
            (["list", "m.h5"], "Keras file"),
            (["diff", "tf", "cut"], "cut is not a whole"),
            (["export", "tf", "out"], "needs --format"),
            (["export", "--format", "jax", "tf", "out"], "give c, onnx, tf or torch"),
            (["export", "--format", "tf", "tf", "./tf/"], "would replace"),
            (["export", "--format", "tf", REFERENCE / "relative", "tf"], "give that as OUT"),
            (["export", "--format", "torch", "empty", "out"], "weight of empty is empty"),
            (["list", "lone.meta"], "lone.index: No such file"),
            (["export", "--format", "torch", "tf", run.checkpoint], "would replace"),
        ]:
            self.refused(arguments, pattern)
        self.assertEqual(run.checkpoint.read_bytes(), before)
        self.assertIn("usage: mgpu_ckpt export", self.ckpt("diff", "--help").stdout)


if __name__ == "__main__":
    unittest.main()
