"""Activations, losses, standardising, clipping and schedules, against float64 NumPy."""

import math
import re
import unittest

import numpy as np
from harness import BIN, Case, csv_text, flowers, forward, measurements
from numpy.testing import assert_allclose
from safetensors.numpy import load_file


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


FUNCTIONS = {
    "leaky_relu": lambda z: np.where(z > 0, z, 0.2 * z),
    "gelu": lambda z: z / 2 * (1 + np.vectorize(math.erf)(z / math.sqrt(2))),
    "silu": lambda z: z * sigmoid(z),
    "tanh": np.tanh,
    "sigmoid": sigmoid,
}


class Regression(Case):
    def setUp(self):
        super().setUp()
        self.use(measurements())

    def use(self, data):
        self.data = data
        self.write("data", data)
        np.save(self.root / "x.npy", data["test_x"])

    def tool(self, name, *arguments):
        result = self.execute(BIN / name, "--devices=cpu", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def predict(self, run, *arguments, source="x.npy"):
        files = ("--model", run.checkpoint, "--input", source, "--output=out.npy")
        self.tool("mgpu_predict", *files, *arguments)
        return np.load(self.root / "out.npy")

    def assert_loss(self, run, expected):
        """In the run's record, and from its checkpoint."""
        line = self.tool("mgpu_eval", "--model-dir", run.folder)
        found = [run.metrics["test_loss"], float(re.search(r"test loss (\S+)", line)[1])]
        assert_allclose(found, expected, rtol=2e-5)


class Functions(Regression):
    def train(self, *arguments):
        return super().train("--standardize=false", *arguments)

    def test_each_activation_in_both_places(self):
        for name, function in FUNCTIONS.items():
            slope = ["--leaky-slope=0.2"] * (name == "leaky_relu")
            with self.subTest(name):
                run = self.train(
                    "--steps=4", "--activation", name, "--output-activation", name, *slope
                )
                y = self.data["test_x"].astype(np.float64)
                for layer in ("mlp/mlp_l0", "mlp/mlp_l1"):
                    y = function(y @ run.weights[f"{layer}/kernel"] + run.weights[f"{layer}/bias"])
                assert_allclose(self.predict(run), y, rtol=0, atol=1e-5)
                assert_allclose(
                    run.metrics["test_loss"], np.mean((y - self.data["test_y"]) ** 2), 2e-5
                )

    def test_each_loss_of_values(self):
        for options, loss in {
            ("--loss=l1",): np.abs,
            ("--loss=huber",): lambda e: np.where(abs(e) < 1, e * e / 2, abs(e) - 0.5),
            ("--loss=huber", "--huber-delta=2"): lambda e: np.where(
                abs(e) < 2, e * e / 2, 2 * abs(e) - 2
            ),
        }.items():
            with self.subTest(options):
                run = self.train("--steps=4", *options)
                errors = forward(run.weights, self.data["test_x"], 1)[-1] - self.data["test_y"]
                self.assert_loss(run, loss(errors).mean())

    def test_sigmoid_cross_entropy_on_integer_labels(self):
        signs = {key: (self.data[key] > 0).astype(np.int32) for key in ("y", "test_y")}
        for columns in (slice(None), 0):
            self.use(self.data | {key: labels[:, columns] for key, labels in signs.items()})
            run = self.train("--loss=sigmoid_cross_ent", "--lr=0.02", "--epochs=10")
            z = forward(run.weights, self.data["test_x"], 1)[-1]
            y = self.data["test_y"].reshape(z.shape)
            self.assert_loss(run, np.mean(np.logaddexp(0, z) - y * z))
            assert_allclose(self.predict(run, "--logits"), z, rtol=0, atol=1e-4)
            assert_allclose(self.predict(run), z[:, 0] > 0 if columns == 0 else sigmoid(z), 0, 1e-5)
            accuracy = np.mean((z > 0) == y)
            self.assertGreater(accuracy, 0.85)
            self.assertAlmostEqual(run.metrics["test_accuracy"], accuracy)
            line = self.tool("mgpu_eval", "--model-dir", run.folder, "--test-batch-size=7")
            self.assertIn(f"test accuracy {accuracy:.4f}", line)

    def test_sigmoid_cross_entropy_on_two_names(self):
        rows = [row for row in flowers() if row[3] != "iris"]
        job = ("--data=a.csv", "--loss=sigmoid_cross_ent", "--lr=0.05", "--steps=30")
        self.put("a.csv", csv_text(rows))
        run = self.train(*job)
        self.assertEqual(run.record["model"], "3-64-1")
        self.assertEqual(self.predict(run, source="a.csv").tolist(), [row[3] for row in rows])
        self.put("a.csv", csv_text(flowers()))
        self.assert_refused([*job, "--quiet"], "has 3 classes")
        self.assert_refused(["--loss=sigmoid_cross_ent"], "is not from 0 to 1")

    def test_settings_that_would_do_nothing_or_harm(self):
        for line, pattern in {
            "--leaky-slope 0.1": "no effect with --activation relu",
            "--huber-delta 2": "no effect with no --loss",
            "--decay-steps 5": "no effect with --lr-schedule constant",
            "--lr-schedule cosine --decay-factor 0.5": "no effect",
            "--lr-schedule step --decay-steps 2 --final-lr 0.0001": "no effect",
            "--lr-schedule step": "needs --decay-steps",
            "--lr-schedule linear --final-lr 1": "is above --lr",
            "--lr-schedule cosine --warmup-steps 10": "ends at step 10",
            "--loss sigmoid_cross_ent --output-activation sigmoid": "applies the sigmoid itself",
        }.items():
            self.assert_refused(line.split(), pattern)


class Standardizing(Regression):
    def test_a_table_whose_values_lie_far_from_zero(self):
        for name, x, y in (("a", "x", "y"), ("b", "test_x", "test_y")):
            table = np.column_stack([self.data[x], self.data[y]]).astype(np.float64)
            np.savetxt(self.root / name, table * [1, 1e-3, 1e4, 1, 1, 1, 1, 50] + 1e9)
        job = ("--data=a", "--test-data=b", "--label-column=7,8", "--lr=0.02")
        run = self.train(*job, "--steps=100", "--eval-steps=0")
        y = np.loadtxt(self.root / "b")[:, 6:]
        squares = (self.predict(run, source="b") - y) ** 2
        expected = [np.sqrt(squares.mean()), np.mean(1 - squares.mean(0) / y.var(0))]
        self.assertGreater(expected[1], 0.95)
        for found in (
            [run.metrics["test_rmse"], run.metrics["test_r_squared"]],
            re.search(r"RMSE (\S+)  test R\^2 (\S+)", run.stdout).groups(),
            re.search(
                r"RMSE (\S+)  test R\^2 (\S+)", self.tool("mgpu_eval", "--model-dir", run.folder)
            ).groups(),
        ):
            assert_allclose(np.array(found, float), expected, rtol=2e-4)

    def test_the_default(self):
        x, y = self.data["x"], self.data["y"]
        pixels, classes = np.uint8(np.abs(x) * 50), np.arange(100) % 3
        header = [*(f"pixel{i}" for i in range(6)), "label"]
        for name, (inputs, targets), expected in (
            ("table.csv", (x, classes), True),
            ("pixels.csv", (pixels, classes), False),
            ("pixels from 0 to 1.csv", (pixels / 255, classes), False),
            ("classes.npz", (np.float64(x), classes), False),
            ("values.npz", (x, y), True),
            ("pixels.npz", (pixels, y), "targets"),
        ):
            with self.subTest(name):
                if name.endswith("npz"):
                    np.savez(self.root / name, x=inputs, y=targets)
                else:
                    top = [header] * name.startswith("pixels")
                    self.put(name, csv_text([*top, *np.column_stack([inputs, targets])]))
                job = ("--data", name, "--steps=3")
                run = self.train(*job)
                self.assertEqual(run.record["config"]["standardize"], expected)
                sides = {key.split("/")[1] for key in run.state if key.endswith("/mean")}
                self.assertEqual("inputs" in sides, expected is True)
                self.assertEqual("targets" in sides, targets is y)
                self.assertEqual(
                    self.train("--config", run.folder / "run.json", *job).contents, run.contents
                )
                off = self.train(*job, "--standardize=false")
                self.assertFalse(any(key.endswith("/mean") for key in off.state))

    def test_a_run_and_a_warm_start_keep_the_choice_of_their_checkpoint(self):
        for value in ("false", "true", "targets"):
            first = self.train("--steps=2", f"--standardize={value}")
            warm = self.train("--steps=0", "--warm-start-from", first.folder)
            assert_allclose(self.predict(warm), self.predict(first), rtol=0)
            whole = self.train("--steps=4", f"--standardize={value}")
            self.assertEqual(self.train_in(first.folder, "--steps=4").state, whole.state)

    def test_targets_keep_their_units_under_an_output_function(self):
        run = self.train("--standardize", "--steps=4", "--output-activation=tanh")
        x = self.data["x"].astype(np.float64)
        z = forward(run.weights, (self.data["test_x"] - x.mean(0)) / x.std(0), 1)[-1]
        assert_allclose(self.predict(run), np.tanh(z), rtol=0, atol=1e-5)


class Updates(Regression):
    def test_each_schedule_and_the_clipping_norm(self):
        """Each gradient is clipped, so a step of SGD has the length of the rate times the norm."""
        job = ("--optimizer=sgd", "--lr=0.2", "--clip-norm=0.25", "--layers=none", "--epochs=3")
        job += ("--checkpoint-steps=1", "--keep-checkpoint-max=0", "--summary-steps=0")
        initial = self.train("--layers=none", "--steps=0").weights
        for options, rates in {
            "--warmup-steps=4": [0.05, 0.1, 0.15, 0.2, 0.2, 0.2],
            "--lr-schedule=step --decay-steps=2 --decay-factor=0.5": [
                0.2,
                0.2,
                0.1,
                0.1,
                0.05,
                0.05,
            ],
            "--lr-schedule=linear --warmup-steps=2": [0.1, 0.2, 0.2, 0.15, 0.1, 0.05],
            "--lr-schedule=cosine --decay-steps=3 --final-lr=0.1": [
                0.2,
                0.175,
                0.125,
                0.1,
                0.1,
                0.1,
            ],
        }.items():
            with self.subTest(options):
                folder = self.train(*job, *options.split()).folder
                saved = [
                    initial,
                    *(load_file(folder / f"model.ckpt-{s}.safetensors") for s in range(1, 7)),
                ]
                path = [
                    np.concatenate([weights[name].ravel() for name in initial]) for weights in saved
                ]
                assert_allclose(np.linalg.norm(np.diff(path, axis=0), axis=1) / 0.25, rates, 1e-4)

    def test_a_change_in_any_target_is_other_data(self):
        self.train_in("a", "--steps=1")
        self.data["y"][:, 1] += 1
        self.use(self.data)
        self.assert_refused(["--model-dir=a", "--steps=2"], "trained on other data")

    def test_resuming_and_the_record(self):
        job = ("--standardize", "--activation=leaky_relu", "--leaky-slope=0.3", "--loss=huber")
        job += ("--huber-delta=0.5", "--clip-norm=0.1", "--lr-schedule=cosine", "--warmup-steps=2")
        whole = self.train(*job, "--steps=8")
        self.assertEqual(self.train("--config", whole.folder / "run.json").state, whole.state)
        self.train_in("parts", *job, "--steps=4", "--decay-steps=8")
        parts = self.train_in("parts", *job, "--steps=8")
        self.assertEqual((parts.state, parts.metrics), (whole.state, whole.metrics))
        job += ("--model-dir=parts", "--steps=10")
        for option in ("--standardize=false", "--leaky-slope=0.2", "--huber-delta=1"):
            self.assert_refused([*job, option], f"{option.split('=')[0]} .* contradicts")
        longer = self.train_in("parts", "--config=parts/run.json", "--steps=10")
        self.assertIn("--decay-steps was 8, and is now 10", longer.stdout)


if __name__ == "__main__":
    unittest.main()
