"""No tool makes another function of a file than the one that it holds."""

import unittest
from itertools import pairwise

import numpy as np
from harness import BIN, Case, crc32c, csv_text, flowers, measurements
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

X = np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)


def chain(names, widths):
    """A state_dict, in the order in which its layers run."""
    random, state = np.random.default_rng(1), {}
    for name, (inputs, outputs) in zip(names, pairwise(widths), strict=True):
        state[f"{name}.weight"] = random.normal(size=(outputs, inputs)).astype(np.float32)
        state[f"{name}.bias"] = random.normal(size=outputs).astype(np.float32)
    return state


def outputs(state, activation=np.tanh):
    x, values = X.astype(float), list(state.values())
    for i in range(0, len(values), 2):
        x = (activation(x) if i else x) @ values[i].T + values[i + 1]
    return x


class WeightsCase(Case):
    def setUp(self):
        super().setUp()
        np.save(self.root / "x.npy", X)

    def save(self, state, metadata=None):
        save_file(state, self.root / "w", metadata)
        return "w"

    def tool(self, program, *arguments, status=0):
        result = self.execute(BIN / f"mgpu_{program}", *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def run_predict(self, model, *arguments, status=0):
        files = ("--model", model, "--input=x.npy", "--output=y.npy", "--devices=cpu")
        return self.tool("predict", *files, *arguments, status=status)

    def predict(self, model, *arguments):
        self.run_predict(model, *arguments)
        return np.load(self.root / "y.npy")

    def assert_not_run(self, pattern, model, *arguments):
        self.assertRegex(self.run_predict(model, *arguments, status=2).stderr, pattern)


class Bare(WeightsCase):
    def assert_tanh(self, state, *arguments):
        found = self.predict("w", "--activation=tanh", *arguments)
        assert_allclose(found, outputs(state), atol=1e-5)

    def test_every_tool_needs_the_activation(self):
        state = chain("02", [2, 4, 3])
        self.save(state)
        data = self.write("rows", {"x": X, "y": np.arange(8, dtype=np.uint8) % 3})
        self.assert_not_run("name it.*no skip", "w")
        self.assert_tanh(state)
        common = ("--data", data, "--devices=cpu")
        for command in [
            ("eval", "--model-dir=w", *common),
            ("train", "--warm-start-from=w", "--layers=4", "--steps=0", "--model-dir=a", *common),
            ("ckpt", "projector", "w", "--data", data),
            ("ckpt", "export", "--format=tf", "w", "tf"),
            ("ckpt", "export", "--format=torch", "w", "torch"),
        ]:
            with self.subTest(command):
                self.assertIn(
                    "do not record their activation", self.tool(*command, status=2).stderr
                )
                self.tool(*command, "--activation=tanh")
        for export in ("tf", "torch"):
            assert_allclose(self.predict(export), outputs(state), atol=1e-5)
        assert_allclose(self.predict("a", "--logits"), outputs(state), atol=1e-5)

    def test_every_weight_must_be_used(self):
        state, ones = chain("04", [2, 4, 1]), np.ones(4, np.float32)
        for extra in [
            {"1.weight": ones, "1.bias": ones},
            {"1.running_mean": ones, "1.running_var": ones},
            {"2.weight_g": ones[:, None], "2.weight_v": np.outer(ones, ones), "2.bias": ones},
            {"0.bias.scale": ones},
            {"x_mean": ones[:2]},
            {"y_scale": np.array(2, np.float32)},
            {"divisor": np.array(255)},
            {"columns": np.array([1, 0])},
        ]:
            with self.subTest(list(extra)):
                self.save(state | extra | {"1.num_batches_tracked": np.array(7)})
                self.assert_not_run(f"{min(extra)} .*left unused", "w", "--activation=tanh")
                self.assert_tanh(state, "--ignore-weights", ",".join(extra))
        self.assertIn("network: not known, as columns", self.tool("ckpt", "list", "w").stdout)
        save_file(state, self.root / "plain")
        self.tool("ckpt", "diff", "--weights", "w", "plain", status=2)
        self.tool("ckpt", "diff", "--weights", "w", "plain", "--ignore-weights=columns")

    def test_the_order_is_certain_or_given(self):
        for names, widths, certain in [
            (["first", "second", "third", "last"], [2, 4, 4, 4, 1], False),
            (["encoder.0", "encoder.2", "decoder.0"], [2, 4, 3, 2], False),
            (["fc1", "fc2", "fc"], [2, 2, 2, 2], False),
            (["fc1", "mix", "fc2", "fc3"], [2, 4, 4, 4, 1], False),
            (["input", "hidden.9", "hidden.10", "head"], [2, 4, 4, 4, 1], True),
            (["z", "y", "x"], [2, 4, 3, 1], True),
            (["layers.0", "layers.1", "layers.2"], [2, 2, 2, 2], True),
        ]:
            with self.subTest(names):
                self.save(state := chain(names, widths))
                if certain:
                    self.assert_tanh(state)
                else:
                    self.assert_not_run("does not record the order", "w", "--activation=tanh")
                self.assert_tanh(state, "--layer-order", ",".join(names))

    def test_places_that_leave_no_room_for_an_activation(self):
        for names, widths in [("012", [2, 4, 4, 1]), (["net.0", "net.2", "net.3"], [2, 4, 3, 1])]:
            self.save(state := chain(names, widths))
            self.assert_not_run("no place for an activation.*residual", "w", "--activation=tanh")
            self.assert_tanh(state, "--layer-order", ",".join(names))

    def test_the_layout_is_certain_or_given(self):
        for widths, certain in [([2, 4, 2], True), ([2, 2, 2], False)]:
            state = chain("02", widths)
            for layout, turn in ("out_in", np.array), ("in_out", np.transpose):
                values = (turn(value).copy() for value in state.values())
                self.save(dict(zip(["w1", "b1", "w2", "b2"], values, strict=True)))
                if certain:
                    self.assert_tanh(state)
                else:
                    self.assert_not_run(r"could be \[in, out\] or", "w", "--activation=tanh")
                self.assert_tanh(state, "--kernel-layout", layout)

    def test_a_vector_is_a_bias_only_if_its_name_says_whose(self):
        state = chain("024", [2, 4, 4, 1])
        for names, paired in [
            ("W_in b_in W_mid b_mid W_out b_out", True),
            ("w0 w1 w2 w3 w4 w5", True),
            ("w1 gain1 w2 gain2 w3 gain3", False),
            ("m_a b_y m_b b_x m_c b_z", False),
        ]:
            with self.subTest(names):
                self.save(dict(zip(names.split(), state.values(), strict=True)))
                if paired:
                    self.assert_tanh(state)
                else:
                    self.assert_not_run("left unused", "w", "--activation=tanh")

    def test_no_task_is_guessed(self):
        self.save(state := chain(["fc"], [2, 3]))
        assert_allclose(self.predict("w"), outputs(state), atol=1e-5)
        assert_array_equal(self.predict("w", "--task=classify"), outputs(state).argmax(1))
        self.save(state := chain(["fc"], [2, 1]))
        labels = (outputs(state)[:, 0] > 0).astype(int)
        self.assertEqual(set(labels), {0, 1})
        found = self.predict("w", "--task=classify", "--output-activation=sigmoid")
        assert_array_equal(found, labels)

        self.put("t.csv", csv_text([[*x, y] for x, y in zip(X, labels, strict=True)]))
        score = ("eval", "--model-dir=w", "--test-data=t.csv", "--devices=cpu")
        self.assertIn("does not record its task", self.tool(*score, status=2).stderr)
        error = np.mean((outputs(state)[:, 0] - labels) ** 2)
        for option in ("--task=regress", "--loss=mse"):
            loss = self.tool(*score, option).stdout.split("test loss ")[1].split()[0]
            self.assertAlmostEqual(float(loss), error, 5)
        self.assertIn("accuracy 1.0", self.tool(*score, "--loss=sigmoid_cross_ent").stdout)
        losses = [
            self.tool(*score, "--loss=sigmoid_cross_ent", *ending).stdout.split("test loss")[1]
            for ending in ([], ["--output-activation=sigmoid"])
        ]
        self.assertEqual(*losses)


class SavedModels(WeightsCase):
    def test_the_second_copies_of_keras_3_are_no_weights(self):
        state = chain("02", [2, 4, 3])
        weights = [np.ascontiguousarray(weight.T) for weight in state.values()]
        names = [
            f"{scope}/{number}/.ATTRIBUTES/VARIABLE_VALUE"
            for scope in ("variables", "_all_variables")
            for number in range(4)
        ]
        tensors = dict(zip(names, weights + weights[::-1], strict=True))
        found = self.predict(self.save(tensors), "--activation=tanh")
        assert_allclose(found, outputs(state), atol=1e-5)
        self.save(tensors | {names[4]: weights[-1] + 1})
        self.assert_not_run("_all_variables/0.* left unused", "w", "--activation=tanh")


class Ours(WeightsCase):
    def exports(self, run):
        for kind in ("tf", "torch"):
            self.tool("ckpt", "export", "--format", kind, run.folder, kind)
            yield kind

    def test_an_export_reads_back_as_the_same_function(self):
        data = measurements()
        self.write("values", data)
        np.save(self.root / "x.npy", data["test_x"])
        for options in [
            ["--activation=silu", "--layers=6,6", "--input-scale=0.3", "--scope=optimizer"],
            ["--activation=leaky_relu", "--leaky-slope=0.123456789", "--output-activation=tanh"],
            ["--activation=gelu", "--standardize", "--input-scale=2", "--dropout-keep-prob=0.5"],
        ]:
            run = self.train("--data=values", "--steps=2", *options)
            expected = self.predict(run.folder)
            for export in self.exports(run):
                with self.subTest(options=options, export=export):
                    assert_allclose(self.predict(export), expected, atol=1e-5)
                    self.assert_not_run("relu contradicts", export, "--activation=relu")
                    for kind in ("tf", "torch"):
                        self.tool("ckpt", "export", "--format", kind, export, f"again/{kind}")
                        assert_allclose(self.predict(f"again/{kind}"), expected, atol=1e-5)

    def test_a_saved_model_gives_classes_only_if_it_says_that_it_classifies(self):
        run = self.train("--steps=0", "--input-scale=0.5")
        np.save(self.root / "x.npy", self.data["test_x"])
        logits = self.predict(run.folder, "--logits")
        with safe_open(run.checkpoint, "np") as file:
            metadata = file.metadata()
        # mgpu_model_save writes none of the first three, and the task only after labels.
        for key in ("mgpu_metadata_checksum", "training", "note"):
            del metadata[key]
        for expected in (logits.argmax(1), logits):
            total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
            checksum = {"mgpu_metadata_checksum": f"{total % 2**32:08x}"}
            self.save(load_file(run.checkpoint), metadata | checksum)
            assert_array_equal(self.predict("w"), expected)
            metadata.pop("task", None)

    def test_an_export_keeps_its_columns_and_classes(self):
        table = [["a", "b", "c", "kind"], *flowers()]
        run = self.train("--data", self.put("t.csv", csv_text(table)), "--lr=0.03", "--steps=99")
        turned = self.put("turned.csv", csv_text([row[2::-1] for row in table]))
        for export in self.exports(run):
            found = self.predict(export, "--input", turned)
            self.assertEqual(found.tolist(), [row[3] for row in table[1:]])

    def test_an_export_for_tensorflow_is_carried_on_as_it_was(self):
        job = ("--optimizer=adam_tf1", "--activation=leaky_relu", "--leaky-slope=0.3")
        job += ("--input-scale=0.01",)
        early, late = (self.train(*job, "--steps", steps) for steps in (2, 4))
        self.tool("ckpt", "export", "--format=tf", early.folder, "tf/")
        carry_on = ["--model-dir=tf", "--steps=4"]
        self.assert_refused([*carry_on, "--activation=relu"], "relu contradicts")
        self.assert_refused([*carry_on, "--input-scale=1"], "input scale is 0.0099.*but 1 here")
        self.assertEqual(self.train_in("tf", "--steps=4").bits, late.bits)
        self.train_in("tf", "--steps=5")

    def test_an_export_of_release_0_1_has_its_module(self):
        state = chain("024", [2, 4, 4, 3])
        hidden = "nn.Sequential(nn.LeakyReLU(0.25), nn.Dropout(0.5))"
        module = "nn.Sequential(nn.Linear(2, 4), {}, nn.Linear(4, 4), {}, nn.Linear(4, 3){})"
        self.save(state, {"format": "pt", "module": module.format(hidden, hidden, ", nn.Tanh()")})
        expected = np.tanh(outputs(state, lambda x: np.maximum(x, x / 4)))
        assert_allclose(self.predict("w"), expected, atol=1e-5)
        self.assert_not_run("slope 0.01 contradicts", "w", "--leaky-slope=0.01")
        for other in ("nn.Tanh()", "nn.LeakyReLU(0.5)", "nn.ELU()"):
            self.save(state, {"module": module.format(hidden, other, "")})
            self.assert_not_run("do not record their activation", "w")

    def test_an_export_that_was_edited_is_not_believed(self):
        self.tool("ckpt", "export", "--format=torch", self.train("--steps=0").folder, "out")
        with safe_open(self.root / "out", "np") as file:
            metadata = file.metadata()
        self.save(chain("02", [2, 4, 3]), metadata)
        self.assert_not_run("describes other layers than it holds", "w")
        self.save(load_file(self.root / "out") | {"scale": np.ones(1, np.float32)}, metadata)
        self.assert_not_run("scale .* left unused", "w")

    def test_an_export_that_rounds_needs_consent(self):
        data = {key: value.astype(float) for key, value in measurements().items()}
        self.write("far", data | {key: data[key] + 1e5 for key in ("x", "test_x")})
        run = self.train("--data=far", "--standardize", "--steps=0")
        export = ("ckpt", "export", "--format=torch", run.folder, "out")
        self.assertIn("--allow-rounding", self.tool(*export, status=2).stderr)
        self.assertFalse((self.root / "out").exists())
        self.assertIn("warning: in fp32", self.tool(*export, "--allow-rounding").stderr)

    def test_a_damaged_newest_checkpoint_is_not_passed_over(self):
        run = self.train("--steps=2", "--checkpoint-steps=1")
        run.checkpoint.write_bytes(run.contents[:-1])
        self.assert_not_run("that of step 1, name its file", run.folder)


if __name__ == "__main__":
    unittest.main()
