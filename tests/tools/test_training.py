"""What each option does to training, against float64 NumPy."""

import json
import unittest

import numpy as np
from harness import Case, forward, layers_of, measurements, pictures, row_losses, softmax
from numpy.testing import assert_allclose
from safetensors import safe_open


def gradients(weights, x, y):
    values = forward(weights, x)
    delta = (softmax(values[-1]) - np.eye(values[-1].shape[1])[y]) / len(y)
    result = {}
    for name, inputs in reversed(list(zip(layers_of(weights), values[:-1], strict=True))):
        result[f"{name}/kernel"], result[f"{name}/bias"] = inputs.T @ delta, delta.sum(0)
        delta = delta @ weights[f"{name}/kernel"].T * (inputs > 0)
    return result


def update(w, g, m, v, t, o):
    """Returns the new w, m and v. `o` has the options, by their names on the command line."""
    if o["optimizer"] in ("sgd", "momentum"):
        m = o.get("momentum", 0) * m + g
        return w - o["lr"] * m, m, v
    m = o["beta1"] * m + (1 - o["beta1"]) * g
    v = o["beta2"] * v + (1 - o["beta2"]) * g * g
    c1, c2 = 1 - o["beta1"] ** t, 1 - o["beta2"] ** t
    eps = o["eps"] / np.sqrt(c2) if o["optimizer"] == "adam_tf1" else o["eps"]
    w = w * (1 - o["lr"] * o.get("weight_decay", 0))
    return w - o["lr"] / c1 * m / (np.sqrt(v / c2) + eps), m, v


class Optimizers(Case):
    def replay(self, weights, options, batches):
        state = {name: (w.astype(np.float64), 0, 0) for name, w in weights.items()}
        losses = []
        for t, rows in enumerate(batches, 1):
            x, y = self.data["x"][rows], self.data["y"][rows]
            losses.append(row_losses(forward(weights, x)[-1], y).mean())
            g = gradients(weights, x, y)
            state = {n: update(w, g[n], m, v, t, options) for n, (w, m, v) in state.items()}
            weights = {name: w for name, (w, _, _) in state.items()}
        return weights, losses

    def test_each_optimizer_and_setting(self):
        model = ("--layers", "8,6", "--batch-size", 40, "--no-shuffle", "--log-steps", 1)
        batches = [slice(0, 40), slice(40, 80), slice(80, 100)] * 2
        initial = self.train(*model, "--steps", 0).weights
        adam = {"lr": 0.01, "beta1": 0.7, "beta2": 0.9, "eps": 0.003}
        for options in (
            {"optimizer": "sgd", "lr": 0.1},
            {"optimizer": "momentum", "lr": 0.1, "momentum": 0.6},
            {"optimizer": "adam", **adam},
            {"optimizer": "adam_tf1", **adam},
            {"optimizer": "adamw", **adam, "weight_decay": 0.3},
        ):
            with self.subTest(**options):
                run = self.train(*model, "--epochs=2", *(f"--{k}={v}" for k, v in options.items()))
                weights, losses = self.replay(initial, options, batches)
                assert_allclose(list(run.losses.values()), losses, rtol=0, atol=1e-6)
                for name, expected in weights.items():
                    assert_allclose(run.weights[name], expected, rtol=0, atol=1e-6)
                last_epoch = np.average(losses[3:], weights=[40, 40, 20])
                self.assertAlmostEqual(run.metrics["train_loss"], last_epoch, delta=1e-6)
                self.assertEqual(run.record["train_procedure"], options["optimizer"])


class Model(Case):
    def assert_scores(self, run, logits):
        labels = self.data["test_y"]
        assert_allclose(run.metrics["test_loss"], row_losses(logits, labels).mean(), rtol=1e-5)
        assert_allclose(run.metrics["test_accuracy"], (logits.argmax(1) == labels).mean())

    def test_layers_scope_and_the_description(self):
        run = self.train("--layers", "7,5", "--scope", "a/b", "--dropout-keep-prob", 0.5)
        shapes = {"l0/kernel": (20, 7), "l1/kernel": (7, 5), "l2/kernel": (5, 3)}
        shapes |= {"l0/bias": (7,), "l1/bias": (5,), "l2/bias": (3,)}
        self.assertEqual(
            {name: (w.shape, w.dtype.name) for name, w in run.weights.items()},
            {f"a/b/mlp/mlp_{name}": (shape, "float32") for name, shape in shapes.items()},
        )
        with safe_open(run.checkpoint, "numpy") as file:
            metadata = file.metadata()
        model = json.loads(metadata["model"])
        self.assertEqual(np.float32(model.pop("input_scale")), np.float32(1 / 255))
        self.assertEqual(np.float32(model.pop("leaky_slope")), np.float32(0.01))
        expected = {"widths": [20, 7, 5, 3], "activation": "relu", "output_activation": "none"}
        expected |= {"dropout_keep_prob": 0.5, "scope": "a/b", "name": "mlp"}
        expected |= {"huber_delta": 1, "standardize_inputs": False, "standardize_targets": False}
        self.assertEqual(model, {**expected, "loss": "cross_entropy"})
        self.assertEqual(
            (json.loads(metadata["training"])["step"], run.record["model"]), (10, "20-7-5-3")
        )
        self.assertEqual(self.train("--layers", "none").record["model"], "20-3")

    def test_activations_and_input_scale(self):
        x = self.data["test_x"]
        run = self.train("--activation", "linear", "--input-scale", "1/100")
        self.assert_scores(run, forward(run.weights, x, scale=0.01, relu=False)[-1])
        run = self.train("--output-activation", "relu", "--steps", 0)
        logits = forward(run.weights, x)[-1]
        self.assertLess(logits.min(), 0)
        self.assert_scores(run, np.maximum(logits, 0))

    def test_dropout_acts_in_training_only(self):
        run = self.train("--dropout-keep-prob", 0.5, "--test-batch-size", 7)
        self.assertNotEqual(run.bits, self.train().bits)
        self.assert_scores(run, forward(run.weights, self.data["test_x"])[-1])

    def test_mse_with_classes_is_that_of_the_softmax(self):
        run = self.train("--loss", "mse")
        error = softmax(forward(run.weights, self.data["test_x"])[-1])
        error -= np.eye(3)[self.data["test_y"]]
        assert_allclose(run.metrics["test_loss"], (error**2).mean(), rtol=1e-5)
        self.assertNotEqual(run.bits, self.train().bits)

    def test_float_targets_regress(self):
        data = measurements()
        run = self.train("--data", self.write("floats", data), "--epochs", 100, "--lr", 0.01)
        targets = (data["test_y"] - data["y"].mean(0)) / data["y"].std(0)
        error = forward(run.weights, run.standardized(data["test_x"]), scale=1)[-1] - targets
        assert_allclose(run.metrics["test_loss"], (error**2).mean(), rtol=1e-4)
        self.assertLess(run.metrics["test_loss"], 0.05 * targets.var())
        self.assertIsNone(run.metrics["test_accuracy"])
        self.assertNotIn("accuracy", run.stdout)
        config = run.record["config"]
        self.assertEqual(
            [config[k] for k in ("task", "loss", "input_scale")], ["regress", "mse", 1]
        )

    def test_the_task_overrides_the_type_of_the_labels(self):
        self.assertEqual(self.train("--task", "regress").record["model"], "20-64-1")
        floats = {key: self.data[key].astype(np.float32) for key in ("y", "test_y")}
        run = self.train("--data", self.write("floats", self.data | floats), "--task", "classify")
        self.assertEqual(run.bits, self.train().bits)

    def test_frozen_parameters_keep_their_bits(self):
        initial = self.train("--steps", 0).bits
        run = self.train("--trainable-scopes", "mlp/mlp_l1")
        changed = {name for name in initial if run.bits[name] != initial[name]}
        self.assertEqual(changed, {"mlp/mlp_l1/kernel", "mlp/mlp_l1/bias"})
        self.assertIn(f"trainable {65 * 3 * 4 / 2**20:.3f}, all variables 0.006", run.stdout)


class Rows(Case):
    def visited(self, *arguments):
        """The rows in the order of training: with no learning, a row's loss tells which it is."""
        run = self.train("--lr", 0, "--batch-size", 1, "--log-steps", 1, "--epochs", 2, *arguments)
        known = row_losses(forward(run.weights, self.data["x"])[-1], self.data["y"])
        rows = [int(np.abs(known - loss).argmin()) for loss in run.losses.values()]
        assert_allclose(list(run.losses.values()), known[rows], rtol=0, atol=1e-6)
        return rows[: len(rows) // 2], rows[len(rows) // 2 :]

    def test_each_epoch_has_every_row_in_a_new_order(self):
        in_order = list(range(100))
        self.assertEqual(self.visited("--no-shuffle"), (in_order, in_order))
        first, second = self.visited()
        self.assertEqual((sorted(first), sorted(second)), (in_order, in_order))
        self.assertNotIn(first, (in_order, second))

    def test_samples(self):
        first, second = self.visited("--train-sample-size", 30)
        self.assertEqual((len(first), len(set(first)), set(first)), (30, 30, set(second)))
        self.assertNotEqual(set(first), set(self.visited("--train-sample-size=30", "--seed=1")[0]))
        run = self.train("--test-sample-size", 1)
        known = row_losses(forward(run.weights, self.data["test_x"])[-1], self.data["test_y"])
        self.assertLess(np.abs(known - run.metrics["test_loss"]).min(), 1e-6)

    def test_lengths(self):
        for arguments, step, epochs in (
            (["--epochs", 3, "--batch-size", 30], 12, 3),
            (["--steps", 7], 7, 3.5),
            (["--batch-size", 10**15, "--test-batch-size", 10**15], 5, 5),
            (["--epochs", 0], 0, 0),
        ):
            record = self.train(*arguments).record
            self.assertEqual((record["step"], record["epochs"]), (step, epochs))
            self.assertGreater(record["metrics"]["test_loss"], 0)


class Repeatability(Case):
    def test_the_file_depends_on_neither_threads_nor_reports(self):
        self.write("data", pictures(rows=700, shape=(28, 28), classes=10))
        job = ("--layers", "96,33", "--dropout-keep-prob", 0.8, "--batch-size", 200, "--epochs", 2)
        first = self.train(*job)
        for extra in ("", "--threads 1", "--threads 3", "--log-steps 1 --eval-steps 3", "--quiet"):
            run = self.train(*job, *extra.split())
            self.assertTrue(run.checkpoint.read_bytes() == first.checkpoint.read_bytes(), extra)
            self.assertEqual(run.metrics["test_loss"], first.metrics["test_loss"])

    def test_a_random_seed_is_recorded(self):
        first, second = self.train("--seed", "random"), self.train("--seed", "random")
        self.assertNotEqual(first.bits, second.bits)
        self.assertEqual(first.record["config"]["seed"], first.record["rng_seed"])
        self.assertEqual(self.train("--seed", first.record["rng_seed"]).bits, first.bits)


if __name__ == "__main__":
    unittest.main()
