"""Warm starts, training, names and reports for networks that are no plain chain."""

import re
import unittest

import numpy as np
import onnx
from harness import BIN, csv_text, measurements, row_losses, softmax
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_ranks import mpirun
from test_weights import WeightsCase

RICH = "--layers=fourier4,8:sin,res(8,8),norm,8:prelu"
RANDOM = np.random.default_rng(2)
W = {
    name: RANDOM.normal(size=shape).astype(np.float32) / 2
    for name, shape in {"w0": (3, 5), "b0": 5, "w1": (5, 5), "w2": (5, 3), "b2": 3}.items()
}
ROWS = RANDOM.normal(size=(60, 3)).astype(np.float32)


def logits_of(x, outputs=3):
    h = np.tanh(x.astype(float) @ W["w0"] + W["b0"])
    return ((h + np.minimum(h @ W["w1"], 0.5)) @ W["w2"] + W["b2"])[:, :outputs]


def norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


class NetworkCase(WeightsCase):
    def setUp(self):
        super().setUp()
        self.values = measurements()
        self.write("values", self.values)
        np.save(self.root / "x.npy", ROWS)

    def save_onnx(self, ending="Identity", outputs=3, names=("out",)):
        """logits_of(a, b, c), and then the ending."""
        arrays = W | {"w2": W["w2"][:, :outputs], "b2": W["b2"][:outputs], "top": np.float32(0.5)}
        nodes = [
            helper.make_node("Concat", ["a", "b", "c"], ["x"], axis=1),
            helper.make_node("Gemm", ["x", "w0", "b0"], ["z"]),
            helper.make_node("Tanh", ["z"], ["h"]),
            helper.make_node("MatMul", ["h", "w1"], ["m"]),
            helper.make_node("Clip", ["m", "", "top"], ["clipped"]),
            helper.make_node("Add", ["h", "clipped"], ["s"]),
            helper.make_node("Gemm", ["s", "w2", "b2"], ["logits"]),
            helper.make_node(ending, ["logits"], ["y"]),
            helper.make_node("Split", ["y"], names, axis=1),
        ]

        def declare(name, width):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", width])

        graph = helper.make_graph(
            nodes,
            "net",
            [declare(name, 1) for name in "abc"],
            [declare(name, outputs // len(names)) for name in names],
            [numpy_helper.from_array(np.asarray(a), name) for name, a in arrays.items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
        onnx.save(model, self.root / "net.onnx")
        return "net.onnx"

    def labelled(self, labels):
        return self.write("rows", {"x": ROWS, "y": labels, "test_x": ROWS, "test_y": labels})

    def regress(self, *arguments, **options):
        return self.train("--data=values", *arguments, **options)


class WarmStarts(NetworkCase):
    def test_every_kind_of_parameter_is_taken(self):
        old = self.regress(RICH, "--steps=6")
        for options in ([RICH], [RICH, "--scope=other"], []):
            new = self.regress(*options, "--warm-start-from", old.folder, "--steps=0", "--seed=1")
            self.tool("ckpt", "diff", "--weights", old.folder, new.folder)
            self.assertEqual(new.metrics["test_loss"], old.metrics["test_loss"])

    def test_diff_sees_a_norm(self):
        old = self.regress(RICH, "--steps=0")
        new = self.regress(RICH, "--steps=1", "--trainable-scopes=mlp_l4/gamma")
        found = self.tool("ckpt", "diff", "--weights", old.folder, new.folder, status=1).stdout
        self.assertRegex(found, r"\Amlp/mlp_l4/gamma: .*\n\Z")

    def test_a_new_head(self):
        old = self.regress(RICH, "--steps=6")
        wider = {key: np.tile(a, 2) if "y" in key else a for key, a in self.values.items()}
        common = (
            "--data",
            self.write("wider", wider),
            "--warm-start-from",
            old.folder,
            "--steps=0",
        )
        self.assert_refused(common, "has 2 outputs.*--warm-start-exclude mlp_l7")
        for options in ([RICH], []):
            new = load_file(self.train(*common, *options, "--warm-start-exclude=mlp_l7").checkpoint)
            self.assertEqual(new["mlp/mlp_l7/kernel"].shape, (8, 4))
            for name, array in load_file(old.checkpoint).items():
                if not re.search("Adam|l7|targets|step", name):
                    assert_array_equal(new[name], array, name)

    def test_another_function_is_refused(self):
        old = self.regress("--layers=8,res(8,8),norm", "--steps=2")
        common = ("--data=values", "--warm-start-from", old.folder, "--steps=0")
        for layers, pattern in {
            "8,8,8:none,norm": "input of mlp/mlp_l3 is add:relu of mlp_l0 and mlp_l2 in",
            "8,res(8,8):tanh,norm": "but add:tanh of",
            "8,res(8:gelu,8),norm": "mlp_l1 is dense:relu in .* dense:gelu",
            "8,res(8,8),norm=0.1": "norm=0.1",
            "8,res(8,8),norm:relu": "input of mlp/mlp_l4",
            "8,8,res(8),norm": "input of mlp/mlp_l3",
        }.items():
            self.assert_refused((*common, f"--layers={layers}"), pattern + ".*another function")
        self.assert_refused(
            (*common, "--layers=8,8,8:none", "--warm-start-exclude=mlp_l3"), "another function"
        )
        self.assert_refused((*common, "--layers=8,res(8,8)"), "another function")
        allowed = self.train(*common, "--layers=8,8,8:none,norm", "--allow-other-function")
        self.assertIn("starts as another function", allowed.stderr)
        self.train(*common, "--layers=8", "--warm-start-exclude=mlp_l1")

    def test_a_plain_chain_is_compared_with_nodes_too(self):
        old = self.regress("--layers=8,8", "--steps=2")
        self.tool("ckpt", "export", "--format=torch", old.folder, "torch")
        for source in (old.folder, "torch"):
            common = ("--data=values", "--warm-start-from", source, "--steps=0")
            self.assert_refused((*common, "--layers=8,8:tanh"), "dense:relu in .* dense:tanh")
            self.assert_refused((*common, "--layers=8,res(8:relu)"), "another function")
            new = self.train(*common, "--layers=8:relu,8:relu")
            self.assertAlmostEqual(new.metrics["test_rmse"], old.metrics["test_rmse"], 5)

    def bare(self, names):
        """Three dense layers and two norms, as "6,norm,res(6),norm" has them, and their outputs."""
        shapes = [(6, 6), (6,), (6, 6), (6,), (2, 6)]
        state, x = {}, self.values["x"].astype(float)
        for i, (name, shape) in enumerate(zip(names, shapes, strict=True)):
            w = state[f"{name}.weight"] = RANDOM.normal(size=shape).astype(np.float32)
            b = state[f"{name}.bias"] = RANDOM.normal(size=shape[0]).astype(np.float32)
            z = norm(x) * w + b if w.ndim == 1 else x @ w.T + b
            x = np.tanh(z + x * (i == 2)) if i in (0, 2) else z
        self.save(state)
        np.save(self.root / "x.npy", self.values["x"])
        layers = "--layers=6:tanh,norm,res(6):tanh,norm"
        return ("--data=values", layers, "--warm-start-from=w", "--steps=0"), x

    def test_bare_weights_with_norms(self):
        for names, options in {
            ("0", "2", "3", "5", "6"): [],
            ("fc1", "ln1", "fc2", "ln2", "fc3"): [],
            ("fc1", "second", "fc2", "first", "fc3"): ["--var-map=mlp_l1=second"],
        }.items():
            arguments, expected = self.bare(names)
            run = self.train(*arguments, *options)
            assert_allclose(self.predict(run.folder), expected, atol=1e-4)

    def test_bare_norms_of_uncertain_place_are_refused(self):
        for names in [("fc1", "second", "fc2", "first", "fc3"), ("0", "4", "3", "5", "6")]:
            self.assert_refused(self.bare(names)[0], "would be left unused.*--var-map")


class FileNetworks(NetworkCase):
    def job(self):
        data = self.labelled(np.sin(ROWS))
        return ("--data", data, "--warm-start-from", self.save_onnx(), "--batch-size=8")

    def test_it_starts_as_the_file(self):
        run = self.train(*self.job(), "--steps=0")
        assert_allclose(self.predict(run.folder), logits_of(ROWS), atol=1e-5)
        self.assertIsNone(run.record["config"]["layers"])

    def test_it_resumes_with_the_same_bits_without_the_file(self):
        job = (*self.job(), "--scope=tuned")
        unbroken = self.train(*job, "--steps=12")
        first = self.train_in("a", *job, "--steps=5")
        again = self.train("--config", first.folder / "run.json", "--data=rows", "--steps=12")
        self.assertEqual(again.state, unbroken.state)
        (self.root / "net.onnx").unlink()
        self.assertEqual(self.train_in("a", *job, "--steps=12").state, unbroken.state)
        self.assert_refused(
            (*job, "--model-dir=a", "--steps=20", "--layers=5"), "--layers 5 contra"
        )

    def test_only_what_is_chosen_and_not_fixed_is_trained(self):
        start = load_file(self.train(*self.job(), "--steps=0").checkpoint)
        end = load_file(self.train(*self.job(), "--trainable-scopes=mlp_l1").checkpoint)
        moved = {name for name in start if not np.array_equal(start[name], end[name])}
        self.assertEqual(
            {n for n in moved if "Adam" not in n}, {"mlp/mlp_l1/kernel", "global_step"}
        )

    def test_options_that_contradict_it(self):
        for option in (
            "--activation=relu",
            "--output-activation=tanh",
            "--dropout-keep-prob=0.5",
            "--standardize",
        ):
            self.assert_refused((*self.job(), option), "contradicts net.onnx")
        self.assert_refused((*self.job(), "--input-scale=2"), "input scale is 1 in net.onnx")
        self.assert_refused((*self.job(), "--data=values"), "6 inputs, but net.onnx takes 3")
        self.assert_refused((*self.job(), "--warm-start-exclude=mlp"), "no initial values")
        self.train(*self.job(), "--activation=tanh", "--standardize=false", "--steps=0")

    def test_statistics_come_with_it(self):
        scalings = ("--input-mean=1,2,3", "--input-deviation=2")
        self.tool("ckpt", "import", *scalings, self.save_onnx(), "scaled")
        run = self.train(*self.job(), "--warm-start-from=scaled", "--steps=0")
        assert_allclose(self.predict(run.folder), logits_of((ROWS - [1, 2, 3]) / 2), atol=1e-5)

    def test_a_plain_checkpoint_still_needs_its_layers(self):
        old = self.regress("--layers=8", "--steps=1")
        self.assert_refused(("--data=values", "--warm-start-from", old.folder), r"is \[6, 64\]")


class Classifiers(NetworkCase):
    def loss_in(self, *arguments):
        printed = self.tool("eval", "--data=rows", "--devices=cpu", *arguments).stdout
        return float(printed.split("test loss ")[1].split()[0])

    def test_a_softmax_is_applied_once(self):
        labels = np.arange(60, dtype=np.uint8) % 3
        job = ("--data", self.labelled(labels), "--warm-start-from=net.onnx")
        expected = row_losses(logits_of(ROWS), labels).mean()
        runs = []
        for ending in ("Identity", "LogSoftmax", "Softmax"):
            self.assertAlmostEqual(self.loss_in("--model-dir", self.save_onnx(ending)), expected, 5)
            runs.append(self.train(*job, "--steps=5"))
            self.assertEqual((runs[-1].bits, runs[-1].metrics), (runs[0].bits, runs[0].metrics))
        assert_allclose(self.predict("net.onnx"), softmax(logits_of(ROWS)), atol=1e-6)
        assert_array_equal(self.predict("net.onnx", "--task=classify"), logits_of(ROWS).argmax(1))
        trained = self.predict(runs[0].folder, "--logits")
        assert_allclose(self.predict(runs[2].folder, "--logits"), softmax(trained), atol=1e-6)

    def test_a_sigmoid_is_applied_once(self):
        labels = np.arange(60, dtype=np.uint8) % 2
        z = logits_of(ROWS, 1)[:, 0]
        job = ("--data", self.labelled(labels), "--warm-start-from=net.onnx", "--steps=0")
        self.save_onnx("Sigmoid", 1)
        run = self.train(*job)
        self.assertAlmostEqual(
            run.metrics["test_loss"], np.mean(np.logaddexp(0, z) - labels * z), 5
        )
        assert_array_equal(self.predict(run.folder), z > 0)
        self.labelled(np.eye(3, dtype=np.float32)[np.arange(60) % 3])
        self.save_onnx("Sigmoid")
        run = self.train(*job, "--loss=sigmoid_cross_ent")
        assert_allclose(self.predict(run.folder), 1 / (1 + np.exp(-logits_of(ROWS))), atol=1e-6)
        self.labelled(np.arange(60, dtype=np.uint8) % 3)
        self.assert_refused(job, "applies a softmax, but the network ends in a sigmoid")


class Names(NetworkCase):
    def table(self, header, rows):
        return self.put("t.csv", csv_text([header, *rows.tolist()]))

    def predict_table(self, header, rows, status=0):
        files = ("--input", self.table(header, rows), "--output=y.csv")
        result = self.run_predict("net.onnx", *files, status=status)
        return result.stderr if status else np.genfromtxt(self.root / "y.csv", delimiter=",")[1:]

    def test_a_header_is_matched_to_named_inputs(self):
        self.save_onnx(names=("p", "q", "r"))
        for header, columns in {"cbxa": [2, 1, 1, 0], "xyz": [0, 1, 2]}.items():
            found = self.predict_table(header, ROWS[:, columns])
            assert_allclose(found, logits_of(ROWS), atol=1e-5)
            self.assertEqual((self.root / "y.csv").read_text().split()[0], "p,q,r")
        self.assertIn("no column 'c'", self.predict_table("baz", ROWS, status=2))
        self.save_onnx()
        self.predict_table("abc", ROWS)
        self.assertEqual((self.root / "y.csv").read_text().split()[0], "out_0,out_1,out_2")

    def test_scoring_and_training_heed_the_names(self):
        self.save_onnx(names=("p", "q", "r"))
        rows = np.hstack([logits_of(ROWS), ROWS])[:, ::-1]
        table = self.table("cbarqp", rows)
        scores = self.tool("eval", "--model-dir=net.onnx", "--test-data", table, "--devices=cpu")
        self.assertLess(float(scores.stdout.split("test loss ")[1].split()[0]), 1e-10)
        job = ("--data=t.csv", "--test-data=t.csv", "--label-column=p,q,r", "--steps=0")
        self.assert_refused((*job, "--warm-start-from=net.onnx"), "inputs are in another order")
        self.table("pqrabc", rows[:, ::-1])
        self.assertLess(self.train(*job, "--warm-start-from=net.onnx").metrics["test_loss"], 1e-10)

    def test_list_shows_nodes_and_ranges(self):
        listed = self.tool("ckpt", "list", self.save_onnx()).stdout
        self.assertIn("value 1: mlp_l0, dense, inputs [0], width 5, activation tanh\n", listed)
        self.assertIn("input c: column 2\noutput out: columns 0 to 2\n", listed)


class Reports(NetworkCase):
    def test_summaries_and_traces_name_only_what_the_graph_has(self):
        labels = np.arange(60, dtype=np.uint8) % 3
        for job, tag in {
            ("--data=values", RICH): "mlp/mlp_l4/gamma/gradient",
            ("--data", self.labelled(labels), "--warm-start-from", self.save_onnx("Softmax")): (
                "mlp/mlp_l1/kernel/gradient"
            ),
        }.items():
            run = self.train(*job, "--steps=4", "--summary-steps=2", "--trace-steps=2")
            self.assertEqual(run.stderr, "")
            self.assertEqual(run.state, self.train(*job, "--steps=4", "--summary-steps=0").state)
            log = EventAccumulator(str(run.folder)).Reload()
            self.assertIn(tag, log.Tags()["histograms"] + log.Tags()["tensors"])
            nodes = {node.name: node.input for node in log.Graph().node}
            self.assertLessEqual({name for inputs in nodes.values() for name in inputs}, set(nodes))
            trace = log.RunMetadata(log.Tags()["run_metadata"][0]).step_stats.dev_stats[0]
            self.assertLessEqual({span.node_name for span in trace.node_stats}, set(nodes))

    def test_the_projector_counts_layers_as_their_names_do(self):
        run = self.regress("--layers=8:prelu,res(8,8),norm", "--steps=0")
        self.tool("ckpt", "projector", run.folder)
        points = np.loadtxt(run.folder / "projector/mlp.mlp_l4.activation/tensors.tsv")
        assert_allclose(points.mean(1), 0, atol=1e-5)
        refusal = self.execute(BIN / "mgpu_ckpt", "projector", run.folder, "--layer=1")
        self.assertIn("mlp_l1 is a constant", refusal.stderr)


class Ranks(NetworkCase):
    def test_ranks_agree_with_one_process_and_resume(self):
        labels = np.arange(60, dtype=np.uint8) % 2
        imported = ("--data", self.labelled(labels), "--warm-start-from=net.onnx")
        for folder, job in {"a": ("--data=values", RICH), "b": imported}.items():
            self.save_onnx("Sigmoid", 1)
            alone = self.train(*job, "--steps=8")
            unbroken = self.train(*job, "--steps=8", launcher=mpirun(2))
            for name, expected in load_file(alone.checkpoint).items():
                assert_allclose(load_file(unbroken.checkpoint)[name], expected, atol=1e-5)
            self.train_in(folder, *job, "--steps=3", launcher=mpirun(2))
            (self.root / "net.onnx").unlink()
            resumed = self.train_in(folder, *job, "--steps=8", launcher=mpirun(2))
            self.assertEqual(resumed.state, unbroken.state)


if __name__ == "__main__":
    unittest.main()
