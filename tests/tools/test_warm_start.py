"""mgpu_train from weights that it did not begin: warm starts, and TensorFlow's model folders."""

import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, Case, csv_text, flowers, forward, pictures, softmax
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file, save_file

REFERENCE = Path(__file__).resolve().parents[1] / "fixtures/checkpoints"
THEIRS = "mnist_dense_nn/"


class Names(Case):
    HEADER = ("a", "b", "c", "p", "q", "r")
    REGRESS = ("--label-column=p,q,r", "--standardize")

    def setUp(self):
        super().setUp()
        x = np.random.default_rng(0).normal((1, 20, -300), (1, 5, 50), (40, 3))
        self.rows = np.c_[x, x * (2, -1, 3) + x[:, :1]].round(3)

    def table(self, header, rows):
        self.put("t.csv", csv_text([header, *rows]))
        return ("--data=t.csv", "--test-data=t.csv")

    def test_columns_in_another_order_give_the_same_function(self):
        order = [2, 0, 1, 3, 4, 5]
        for layers in ("--layers=8", "--layers=none"):
            job = (*self.REGRESS, layers, "--steps=200", "--lr=0.02")
            old = self.train(*self.table(self.HEADER, self.rows), *job)
            data = self.table([self.HEADER[i].upper() for i in order], self.rows[:, order])
            turned = (*data, layers, "--label-column=Q,R,P", "--steps=0")
            sources = [(old.folder, "--standardize")]
            for kind in ("torch", "tf"):
                export = ("export", "--format", kind, old.folder, f"{old.folder}.{kind}")
                self.assertEqual(self.execute(BIN / "mgpu_ckpt", *export).returncode, 0)
                sources.append((f"{old.folder}.{kind}", "--standardize=false"))
            for source, standardize in sources:
                new = self.train(*turned, standardize, "--warm-start-from", source)
                assert_allclose(new.metrics["test_rmse"], old.metrics["test_rmse"], 1e-2)
                self.assertEqual(new.stderr, "")

    def test_other_columns_are_refused_unless_their_layer_starts_afresh(self):
        self.train_in("old", *self.table(self.HEADER, self.rows), *self.REGRESS)
        job = (*self.table(("a", "z", *self.HEADER[2:]), self.rows), *self.REGRESS)
        job += ("--warm-start-from=old",)
        self.assert_refused(job, "the column 'z' where old/.* has 'b'.*exclude mlp/mlp_l0")
        self.assertEqual(self.train(*job, "--warm-start-exclude=mlp/mlp_l0").stderr, "")
        self.assertIn("paired by their order", self.train(*job, "--allow-other-function").stderr)
        self.table((*self.HEADER[:5], "s"), self.rows)
        self.assert_refused([*job, "--label-column=p,q,s"], "the target 's' where .* has 'r'")

    def test_other_classes_are_refused_or_paired_with_those_that_are_left(self):
        header = ("a", "b", "c", "kind")
        old = self.train_in("old", *self.table(header, flowers()), "--steps=100", "--lr=0.02")
        self.assertEqual(old.metrics["test_accuracy"], 1)
        for names in ({"rose": "aster"}, {"rose": 0, "daisy": 1, "iris": 2}):
            rows = [[*row[:3], names.get(row[3], row[3])] for row in flowers()]
            job = (*self.table(header, rows), "--warm-start-from=old", "--steps=0")
            self.assert_refused(job, f"the class '{names['rose']}' where")
            self.assert_refused([*job, "--warm-start-exclude=mlp_l1/kernel"], "the class")
            self.train(*job, "--warm-start-exclude=mlp_l1")
        self.table(header, [[*row[:3], row[3].replace("rose", "aster")] for row in flowers()])
        new = self.train(*job, "--allow-other-function")
        self.assertEqual(new.metrics["test_accuracy"], 1)
        for name in ("mlp/mlp_l1/kernel", "mlp/mlp_l1/bias"):  # aster, daisy, iris
            assert_array_equal(new.weights[name], old.weights[name][..., [2, 0, 1]])

    def test_an_export_is_not_carried_on_with_columns_in_another_order(self):
        job = ("--label-column=p,q,r", "--standardize=false")
        self.train_in("old", *self.table(self.HEADER, self.rows), *job)
        self.execute(BIN / "mgpu_ckpt", "export", "--format=tf", "old", "new/")
        data = self.table(("b", "a", *self.HEADER[2:]), self.rows)
        self.assert_refused(["--model-dir=new", *data, *job], "inputs in another order")


class WarmStart(Case):
    def test_the_step_starts_at_zero_and_the_folders_own_checkpoint_wins(self):
        source = self.train_in("source")
        run = self.train_in("a", "--warm-start-from=source", "--steps=0", "--scope=s")
        self.assertEqual(run.bits, {f"s/{name}": bits for name, bits in source.bits.items()})
        self.assertEqual(run.metrics["test_loss"], source.metrics["test_loss"])
        job = ("--warm-start-from=source", "--steps=6")
        whole = self.train(*job)
        self.train_in("b", *job, "--steps=3")
        shutil.rmtree(source.folder)
        self.assertEqual(self.train_in("b", *job).state, whole.state)

    def test_another_class_count(self):
        source = self.train_in("source")
        self.write("data", pictures(classes=5))
        job = ("--warm-start-from=source", "--model-dir=a")
        self.assert_refused(job, r"mlp/mlp_l1/kernel(?=.*\[64, 3\])(?=.*\[64, 5\])")
        run = self.train_in("a", *job, "--warm-start-exclude=mlp_l1", "--trainable-scopes=mlp_l1")
        for name in ("mlp/mlp_l0/kernel", "mlp/mlp_l0/bias"):
            self.assertEqual(run.bits[name], source.bits[name])
        self.assertNotEqual(np.abs(run.weights["mlp/mlp_l1/bias"]).max(), 0)

    def test_another_function_needs_consent(self):
        source = self.train_in("source", "--activation=tanh", "--steps=1")
        job = ("--warm-start-from=source", "--steps=0")
        self.assert_refused(job, "activation is tanh in .*, but relu in this model")
        self.assert_refused([*job, "--activation=tanh", "--standardize"], "inputs is off in")
        run = self.train(*job, "--allow-other-function")
        self.assertEqual((run.bits, run.stderr.count("another function")), (source.bits, 1))
        self.assert_refused(["--layer-order=a"], "no effect without --warm-start-from")

    def test_a_map_a_reshape_and_what_is_missing(self):
        flat = np.arange(20 * 64, dtype=np.float32) / 1e4
        save_file({"first": flat}, self.root / "w.safetensors")
        job = ["--warm-start-from=w.safetensors", "--steps=0", "--var-map=mlp_l0/kernel=first"]
        self.assert_refused([*job, "--ignore-missing-vars"], r"\[1280\]")
        self.assert_refused([*job, "--reshape-variables"], "mlp_l0/bias")
        run = self.train(*job, "--reshape-variables", "--ignore-missing-vars")
        assert_array_equal(run.weights["mlp/mlp_l0/kernel"], flat.reshape(20, 64))
        self.assertEqual(run.stderr.count("warning"), 3)
        self.assert_refused(job[1:], "--var-map has no effect without --warm-start-from")


class TensorFlowFolder(Case):
    def setUp(self):
        super().setUp()
        self.data = pictures(rows=40, shape=(28, 28), classes=10)
        self.write("data", self.data)

    def copy(self, name):
        shutil.copytree(REFERENCE / name, self.root / name, copy_function=shutil.copyfile)
        (self.root / name).chmod(0o755)
        return load_file(REFERENCE / name / "expected.safetensors")

    def test_it_is_carried_on_with_its_step_and_slots(self):
        theirs = self.copy("relative")
        before = self.contents("relative")
        job = ("--keep-checkpoint-max=1", "--lr=0.01", "--activation=relu")
        run = self.train_in("relative", *job, "--steps=13", "--clear-model")
        record = run.record
        self.assertEqual((record["first_step"], record["train_procedure"]), (12, "adam_tf1"))

        # One step of TensorFlow's Adam on the last bias, over the whole data set.
        weights = {name: theirs[THEIRS + name] for name in run.weights}
        errors = softmax(forward(weights, self.data["x"])[-1]) - np.eye(10)[self.data["y"]]
        name, g = "mlp/mlp_l1/bias", errors.mean(0)
        m = 0.9 * theirs[f"{THEIRS}{name}/Adam"] + 0.1 * g
        v = 0.999 * theirs[f"{THEIRS}{name}/Adam_1"] + 0.001 * g * g
        rate = 0.01 * np.sqrt(1 - theirs["beta2_power"]) / (1 - theirs["beta1_power"])
        expected = weights[name] - rate * m / (np.sqrt(v) + 1e-8)
        assert_allclose(run.weights[name], expected, rtol=0, atol=1e-6)

        again = self.train_in("relative", *job, "--steps=20")
        self.assertEqual((again.record["first_step"], self.saved_steps("relative")), (13, [20]))
        after = self.contents("relative")
        self.assertEqual({name: after[name] for name in before}, before)

    def test_one_that_moved_and_has_no_slots_is_converted(self):
        theirs = self.copy("absolute")
        run = self.train_in("absolute", "--steps=12", "--activation=relu")
        self.assertEqual((run.record["train_procedure"], run.stderr), ("sgd", ""))
        for name, values in run.weights.items():
            assert_array_equal(values, theirs[THEIRS + name])
        run = self.train_in(
            "absolute", "--steps=13", "--clear-model", "--optimizer=adam", "--activation=relu"
        )
        self.assertIn("so it starts at zero", run.stderr)

    def test_it_is_never_restarted_in_silence(self):
        self.copy("relative")
        self.copy("many")
        job = ("--model-dir=relative", "--steps=20")
        self.assert_refused(job, "do not record their activation")
        job += ("--activation=relu",)
        self.assert_refused([*job, "--optimizer=adam"], "--optimizer adam contradicts.*adam_tf1")
        self.assert_refused([*job, "--layers=7"], r"(?=.*\[784, 6\])(?=.*\[784, 7\])")
        self.assert_refused([*job, "--layers=6,6"], "has 2 layers, but the model has 3")
        self.assert_refused([*job, "--steps=11"], "at step 12, past the 11")
        self.assert_refused(["--model-dir=many"], "has no global_step")
        (self.root / "relative/model.ckpt-12.data-00000-of-00001").write_text("lost")
        self.assert_refused(job, "model.ckpt-12")
        (self.root / "relative/model.ckpt-12.index").unlink()
        self.assert_refused(job, "model.ckpt-12")


if __name__ == "__main__":
    unittest.main()
