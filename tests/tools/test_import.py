"""mgpu_ckpt import: bare weights with their scalings, test rows, and ensembles."""

import json
import unittest

import numpy as np
from harness import crc32c, csv_text, flowers, measurements
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_weights import WeightsCase, X, chain, outputs

STATE = chain("024", [2, 4, 4, 3])
SCALINGS = ("--input-mean=xm", "--input-deviation=xs", "--output-mean=ym", "--output-deviation=ys")


class ImportCase(WeightsCase):
    def run_import(self, *arguments, status=0):
        return self.tool("ckpt", "import", *arguments, status=status)

    def assert_not_imported(self, pattern, *arguments):
        before = {path: path.read_bytes() for path in self.root.iterdir() if path.is_file()}
        self.assertRegex(self.run_import(*arguments, status=2).stderr, pattern)
        after = {path: path.read_bytes() for path in self.root.iterdir() if path.is_file()}
        self.assertEqual(after, before)

    def version(self, name):
        with safe_open(self.root / name, "np") as file:
            return file.metadata()["mgpu_format_version"]

    def scaled_npz(self, name, seed, x):
        """Kernels as [out, in], beside statistics far from 0. Returns its outputs."""
        random = np.random.default_rng(seed)
        shapes = {"W1": (4, 2), "b1": 4, "W2": (3, 4), "b2": 3}
        a = {key: random.normal(size=shape).astype(np.float32) for key, shape in shapes.items()}
        a |= {"xm": 1e9 + random.normal(size=2), "xs": random.uniform(1, 2, 2)}
        a |= {"ym": -1e8 + random.normal(size=3), "ys": random.uniform(1, 2, 3)}
        np.savez(self.root / name, **a, note="any text")
        hidden = np.tanh((x - a["xm"]) / a["xs"] @ a["W1"].T + a["b1"])
        return (hidden @ a["W2"].T + a["b2"]) * a["ys"] + a["ym"]

    def far_rows(self):
        np.save(self.root / "x.npy", x := X.astype(float) + 1e9)
        return x


class Bare(ImportCase):
    def test_a_plain_chain_is_format_1(self):
        self.assert_not_imported("name it", self.save(STATE), "out")
        for i, activation in enumerate(("tanh", "tanh,tanh")):
            self.run_import("w", f"--activation={activation}", f"out{i}")
            self.assertEqual(self.version(f"out{i}"), "1")
            assert_allclose(self.predict(f"out{i}"), outputs(STATE), atol=1e-5)

    def test_an_activation_for_each_layer(self):
        options = ("--activation=sin=2,elu", "--output-activation=tanh", "--input-scale=0.5")
        self.run_import(*options, self.save(STATE), "out")
        w = list(STATE.values())
        z = np.sin(2 * (X / 2 @ w[0].T + w[1])) @ w[2].T + w[3]
        expected = np.tanh(np.where(z > 0, z, np.expm1(z)) @ w[4].T + w[5])
        assert_allclose(self.predict("out"), expected, atol=1e-5)
        for activations, pattern in {
            "tanh,tanh,tanh": "2 hidden layers, but 3",
            "tanh,swish2": "no activation",
            "tanh,prelu": "weights of its own",
            "swish2": "cannot be",
        }.items():
            self.assert_not_imported(pattern, "w", "other", f"--activation={activations}")

    def test_scalings_are_kept_in_double(self):
        expected = self.scaled_npz("w.npz", 0, self.far_rows())
        self.assert_not_imported("left unused", "--activation=tanh", "w.npz", "out")
        self.run_import("--activation=tanh", *SCALINGS, "w.npz", "out")
        self.assertEqual(self.version("out"), "1")
        assert_allclose(self.predict("out"), expected, rtol=0, atol=1e-5)
        self.assert_not_imported("scaled twice", "--input-mean=1", "out", "twice")

    def test_scalings_as_numbers_or_files(self):
        np.save(self.root / "mean.npy", [1.0, -2, 3])
        job = ("--activation=tanh", self.save(STATE))
        self.run_import(*job, "out", "--output-mean=mean.npy", "--output-deviation=10")
        assert_allclose(self.predict("out"), outputs(STATE) * 10 + [1, -2, 3], atol=1e-4)
        for option, pattern in {
            "--input-mean=1,2,3": "3 numbers, but needs 1 or 2",
            "--input-deviation=1,0": "column 1 .* deviation 0",
            "--input-mean=mu": "no array of w",
        }.items():
            self.assert_not_imported(pattern, *job, "other", option)

    def test_no_input_is_replaced(self):
        job = ("--activation=tanh", self.save(STATE))
        self.run_import(*job, "out")
        self.assert_not_imported("made from", *job, "./w", "--replace")
        self.assert_not_imported("made from", "out", "out", "--replace")
        self.assert_not_imported("exists", *job, "out")
        self.assert_not_imported("no checkpoint", *job, "x.npy", "--replace")
        self.assert_not_imported("file of a run", *job, "model.ckpt-3.safetensors")
        self.assert_not_imported("OUT is missing", *job)
        self.run_import(*job, "out", "--replace", "--task=classify")
        assert_array_equal(self.predict("out"), outputs(STATE).argmax(1))

    def test_a_run_keeps_its_names_and_held_out_rows(self):
        self.put("t.csv", csv_text([[*"abc", "kind"], *flowers()]))
        run = self.train("--data=t.csv", "--seed=4")
        self.run_import(run.folder, "out")
        self.assertFalse([name for name in load_file(self.root / "out") if "Adam" in name])
        scores = [
            self.tool("eval", "--model-dir", model, "--data=t.csv", "--devices=cpu").stdout
            for model in (run.checkpoint, "out")
        ]
        self.assertEqual(*(text.split("test loss")[1].split("rows,")[0] for text in scores))


class TestRows(ImportCase):
    def setUp(self):
        super().setUp()
        np.savez(self.root / "rows.npz", x=X, y=outputs(STATE))
        self.job = ("--test-rows=rows.npz", self.save(STATE), "out")

    def test_a_wrong_guess_writes_nothing(self):
        self.assert_not_imported("fails its test rows", "--activation=relu", *self.job)
        np.savez(self.root / "rows.npz", x=X, y=outputs(STATE) * 1.001)
        self.assert_not_imported("fails its test rows", "--activation=tanh", *self.job)
        self.run_import("--activation=tanh", "--test-tolerance=0.01", *self.job)
        np.savez(self.root / "rows.npz", x=X, y=X)
        self.assert_not_imported(r"needs \[rows, 2\] and \[rows, 3\]", "out", "b", self.job[0])

    def test_every_load_checks_them(self):
        self.run_import("--activation=tanh", *self.job)
        self.assertEqual(self.version("out"), "2")
        assert_allclose(self.predict("out"), outputs(STATE), atol=1e-5)
        self.predict("out", "--input-scale=3")
        self.run_import("out", "copy")
        self.rewrite("copy", lambda tensors: tensors["mlp/mlp_l2/bias"].__iadd__(0.01))
        self.assert_not_run("copy fails its test rows on cpu: output 0 of row 0", "copy")

    def test_a_large_mean_hides_no_error(self):
        x = self.far_rows()
        np.savez(self.root / "rows.npz", x=x, y=self.scaled_npz("w.npz", 0, x))
        job = (*SCALINGS, "--test-rows=rows.npz", "w.npz", "out")
        self.assert_not_imported("fails its test rows", "--activation=relu", *job)
        self.run_import("--activation=tanh", *job)

    def test_training_leaves_them_behind(self):
        self.run_import("--activation=tanh", *self.job)
        data = self.write("rows", {"x": X, "y": X[:, [0, 1, 1]]})
        run = self.train("--data", data, "--warm-start-from=out", "--lr=0.1")
        self.assertNotIn("test_inputs", load_file(run.checkpoint))
        self.assertGreater(abs(self.predict(run.folder) - outputs(STATE)).max(), 0.1)

    def rewrite(self, name, change):
        """As a library that computed something else would see it: with checksums that agree."""
        with safe_open(self.root / name, "np") as file:
            metadata = file.metadata()
        change(tensors := load_file(self.root / name))
        sums = json.loads(metadata["mgpu_tensor_checksums"])
        for key, array in tensors.items():
            head = f"F{8 * array.itemsize}\0{list(array.shape)}\0".encode()
            sums[key] = f"{crc32c(head + array.tobytes()):08x}"
        metadata["mgpu_tensor_checksums"] = json.dumps(sums)
        del metadata["mgpu_metadata_checksum"]
        total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
        metadata["mgpu_metadata_checksum"] = f"{total % 2**32:08x}"
        save_file(tensors, self.root / name, metadata)


class Ensembles(ImportCase):
    def test_members_with_their_own_statistics_are_exact(self):
        x = self.far_rows()
        members = np.stack([self.scaled_npz(f"{i}.npz", i, x) for i in range(3)], 1)
        np.savez(self.root / "rows.npz", x=x, y=members.mean(1))
        job = ("--activation=tanh", *SCALINGS)
        self.run_import(*job, "0.npz", "1.npz", "2.npz", "all", "--test-rows=rows.npz")
        for options, expected in {
            (): members.mean(1),
            ("--ensemble=spread",): members.std(1),
            ("--ensemble=members",): members,
        }.items():
            assert_allclose(self.predict("all", *options), expected, rtol=0, atol=1e-5)
        self.run_predict("all", "--ensemble=members", "--output=y.csv")
        header, *rows = (self.root / "y.csv").read_text().split()
        self.assertEqual(header.split(",")[2:4], ["member0/value_2", "member1/value_0"])
        assert_allclose(np.loadtxt(rows, delimiter=","), members.reshape(8, 9), rtol=0, atol=1e-5)

    def test_runs_are_joined_and_joined_again(self):
        values = measurements()
        np.save(self.root / "x.npy", values["x"])
        job = ("--data", self.write("values", values), "--layers=4,res(4),norm", "--steps=3")
        runs = [self.train(*job, f"--seed={i}", f"--scope=s{i}").folder for i in range(3)]
        self.run_import(*runs[:2], "two")
        self.run_import("two", runs[2], "three")
        expected = np.stack([self.predict(run) for run in runs], 1)
        assert_allclose(self.predict("three", "--ensemble=members"), expected, atol=1e-6)
        self.assertIn("an ensemble of 3", self.tool("ckpt", "list", "three").stdout)
        self.run_import(runs[0], runs[2], "other")
        found = self.tool("ckpt", "diff", "--weights", "two", "other", status=1).stdout
        self.assertEqual({line.split("/")[0] for line in found.splitlines()}, {"member1"})
        self.assert_not_run("is no ensemble", runs[0], "--ensemble=spread")
        self.assert_refused((*job, "--warm-start-from=two"), "give it as many .*--members 2")
        self.tool("ckpt", "export", "--format=torch", "two", "exported", status=2)
        self.tool("ckpt", "export", "--format=onnx", "three", "mean.onnx")
        assert_allclose(self.predict("mean.onnx"), expected.mean(1), atol=1e-5)

    def test_one_run_trains_an_ensemble_whose_first_member_is_the_single_network(self):
        values = measurements()
        np.save(self.root / "x.npy", values["x"])
        job = ("--data", self.write("values", values), "--layers=6", "--dropout-keep-prob=0.9")
        job += ("--seed=3", "--summary-steps=2", "--trace-steps=2", "--batch-size=16")
        whole = self.train(*job, "--members=3", "--steps=9")
        self.assertRegex(whole.record["model"], "^3 x ")
        members = self.predict(whole.folder, "--ensemble=members")
        assert_allclose(
            members[:, 0], self.predict(self.train(*job, "--steps=9").folder), atol=1e-6
        )
        self.assertGreater(members.std(1).min(), 0)
        part = self.train(*job, "--members=3", "--steps=4")
        self.assert_refused((*job, "--steps=9", "--model-dir", part.folder), "--members")
        self.assertEqual(
            self.train_in(part.folder, *job, "--members=3", "--steps=9").bits, whole.bits
        )

    def test_a_joined_ensemble_trains_on_as_its_files_would(self):
        def table(name, order):
            rows = np.random.default_rng(0).normal(size=(40, 4))[:, order]
            (self.root / name).write_text(csv_text([[*np.array(list("abcy"))[order]], *rows]))
            return (
                "--data",
                name,
                "--test-data",
                name,
                "--label-column=y",
                "--no-shuffle",
                "--steps=3",
            )

        first, reordered = table("a.csv", [0, 1, 2, 3]), table("b.csv", [2, 0, 1, 3])
        np.save(self.root / "x.npy", np.eye(3))
        runs = [self.train(*first, "--layers=4,norm", f"--seed={i}").folder for i in range(2)]
        self.run_import(*runs, "two")
        on = [self.train(*reordered, "--seed=5", "--warm-start-from", at) for at in (*runs, "two")]
        expected = np.stack([self.predict(run.folder) for run in on[:2]], 1)
        assert_allclose(self.predict(on[2].folder, "--ensemble=members"), expected, atol=1e-5)
        self.train_in(on[2].folder, *reordered[:-1], "--seed=5", "--steps=5")
        self.assert_refused((*first, "--warm-start-from=two", "--members=3"), "which has 2")
        single = (*first, "--warm-start-from", runs[0], "--members=3")
        self.assert_refused(single, "--warm-start-exclude mlp/mlp_l2")
        three = self.train(*single, "--warm-start-exclude=mlp/mlp_l2")
        self.assertGreater(self.predict(three.folder, "--ensemble=spread").min(), 0)

    def test_other_networks_are_refused(self):
        job = ("--data", self.write("values", measurements()), "--steps=0")
        first = self.train(*job).folder
        for option, pattern in {
            "--activation=tanh": "need one network",
            "--layers=63": "need one network",
            "--input-scale=2": "need one input scale",
        }.items():
            self.assert_not_imported(pattern, first, self.train(*job, option).folder, "out")


if __name__ == "__main__":
    unittest.main()
