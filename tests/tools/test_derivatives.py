"""Training on dydx_train, and mgpu_predict --jacobian, against float64 NumPy."""

import json
import os
import re
import unittest

import numpy as np
import onnx.parser
from harness import BIN, Case, crc32c, csv_text
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from test_ranks import mpirun

NETWORK = ("--layers=7", "--activation=tanh")


def samples(rows, seed, ending):
    """Two outputs of three inputs, all in units of their own."""
    spread, size = np.array([1, 20, 0.05]), np.array([3, 400])
    mixing = np.array([[0.9, -0.6, 0.5], [0.4, 0.8, -0.7]]) / spread
    x = np.random.default_rng(seed).uniform(-1.5, 1.5, (rows, 3)) * spread
    z = x @ mixing.T
    dydx = (size * np.cos(z))[:, :, None] * mixing
    return {f"x{ending}": x + 5, f"y{ending}": size * np.sin(z) + 70, f"dydx{ending}": dydx}


def without(arrays, start):
    return {name: array for name, array in arrays.items() if not name.startswith(start)}


def assert_near(found, expected):
    """Each entry of the matrix has a scale of its own."""
    assert found.shape == expected.shape, found.shape
    scale = np.nanmax(np.abs(expected), 0)
    assert_allclose(found / scale, expected / scale, rtol=0, atol=2e-5)


class Reference:
    """The network of a run with one hidden layer of tanh."""

    def __init__(self, run):
        self.tensors = {k: v.astype(float) for k, v in load_file(run.checkpoint).items()}

    def statistics(self, side):
        mean, deviation = (self.tensors.get(f"mlp/{side}/{n}") for n in ("mean", "deviation"))
        return (np.zeros(1), np.ones(1)) if mean is None else (mean.ravel(), deviation.ravel())

    def __call__(self, x):
        (x0, dx), (y0, dy) = self.statistics("inputs"), self.statistics("targets")
        w0, b0, w1, b1 = (
            self.tensors[f"mlp/mlp_l{i}/{name}"] for i in (0, 1) for name in ("kernel", "bias")
        )
        h = np.tanh((x - x0) / dx @ w0 + b0)
        jacobian = np.einsum("ih,rh,ho->roi", w0, 1 - h**2, w1) * dy[:, None] / dx
        return (h @ w1 + b1) * dy + y0, jacobian

    def loss(self, arrays, ending, weight):
        dx, dy = self.statistics("inputs")[1], self.statistics("targets")[1]
        y, jacobian = self(arrays[f"x{ending}"])
        errors = np.nan_to_num((jacobian - arrays[f"dydx{ending}"]) * dx / dy[:, None])
        return np.mean(((y - arrays[f"y{ending}"]) / dy) ** 2) + weight * np.mean(errors**2)


class Derivatives(Case):
    def setUp(self):
        super().setUp()
        self.arrays = samples(40, 0, "_train") | samples(15, 1, "_test")
        self.arrays["dydx_train"][::3, 1, 2] = self.arrays["dydx_test"][4] = np.nan
        self.job = self.save(self.arrays)

    def save(self, arrays, name="d.npz"):
        np.savez(self.root / name, **arrays)
        return (f"--data={name}", *NETWORK)

    def tool(self, name, *arguments):
        result = self.execute(BIN / name, "--devices=cpu", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def evaluate(self, run, *arguments):
        output = self.tool("mgpu_eval", "--model-dir", run.folder, *arguments).stdout
        return float(re.search(r"test loss (\S+)", output)[1])


class Training(Derivatives):
    def test_losses_match_numpy(self):
        for options, weight in (
            ((), 1),
            (("--derivative-weight=0.3",), 0.3),
            (("--derivative-weight=7", "--standardize=false"), 7),
            (("--derivative-weight=0",), 0),
        ):
            with self.subTest(options=options):
                run = self.train(*self.job, *options, "--steps=1", "--lr=0", "--log-steps=1")
                network = Reference(run)
                assert_allclose(run.losses[1], network.loss(self.arrays, "_train", weight), 1e-5)
                scores = [run.metrics["test_loss"], self.evaluate(run)]
                assert_allclose(scores, network.loss(self.arrays, "_test", weight), 1e-5)
                self.assertEqual(run.record["config"]["derivative_weight"], weight)
                self.assertEqual(run.stderr, "")

    def test_derivatives_lower_the_test_error_on_few_rows(self):
        job = self.save(samples(20, 0, "_train") | samples(300, 1, "_test"))
        job += ("--layers=32", "--steps=1500", "--lr=0.02", "--lr-schedule=cosine", "--quiet")
        job += ("--eval-steps=0", "--summary-steps=0", "--threads=1")
        unexplained = [
            1 - self.train(*job, f"--derivative-weight={weight}").metrics["test_r_squared"]
            for weight in (0, 1)
        ]
        print(f"1 - R^2 without derivatives and with them: {unexplained}")
        self.assertLess(unexplained[1], unexplained[0] / 3)

    def test_a_weight_of_zero_is_as_without_derivatives(self):
        plain = self.train(*self.save(without(self.arrays, "dydx"), "plain.npz"))
        self.assertIsNone(plain.record["config"]["derivative_weight"])
        job = self.save(self.arrays | {"dydx_train": np.zeros(1)})
        self.assertEqual(self.train(*job, "--derivative-weight=0").state, plain.state)

    def test_every_way_of_storing_them_gives_the_same_run(self):
        expected = self.train(*self.job).state
        (self.root / "folder").mkdir()
        for name, array in self.arrays.items():
            np.save(self.root / "folder" / name.upper(), array)
        for i, rows in enumerate((slice(9), slice(9, None))):
            self.save({k: np.asfortranarray(v[rows]) for k, v in self.arrays.items()}, f"p{i}.npz")
        for data in ("folder", "p?.npz"):
            self.assertEqual(self.train(*NETWORK, "--data", data).state, expected, data)

    def test_one_output_needs_no_axis(self):
        one = {k: v if k[0] == "x" else v[:, :1] for k, v in self.arrays.items()}
        expected = self.train(*self.save(one)).state
        flat = {k: v.squeeze() for k, v in one.items()}
        self.assertEqual(self.train(*self.save(flat)).state, expected)

    def test_dropped_rows_take_their_derivatives_along(self):
        kept = {k: np.delete(v, [2, 7], 0) if "train" in k else v for k, v in self.arrays.items()}
        expected = self.train(*self.save(kept)).state
        self.arrays["y_train"][2] = np.nan
        self.arrays["dydx_train"][2] = np.inf
        self.arrays["dydx_train"][7, 0, 0] = -9999
        for option in ("--drop-missing", "--missing-value=-9999"):
            self.assertEqual(self.train(*self.save(self.arrays), option).state, expected)

    def test_held_out_rows_keep_theirs(self):
        arrays = samples(40, 0, "")
        job = (*self.save(arrays), "--validation-fraction=0.25")
        run = self.train(*job, "--hold-out=last")
        last = {name: array[-4:] for name, array in arrays.items()}
        assert_allclose(run.metrics["test_loss"], Reference(run).loss(last, "", 1), 1e-5)
        arrays = samples(12, 0, "")
        run = self.train(*self.save(arrays), "--seed=3")  # which picks one row
        rows = [{name: array[[i]] for name, array in arrays.items()} for i in range(12)]
        losses = np.array([Reference(run).loss(row, "", 1) for row in rows])
        self.assertEqual(np.isclose(losses, run.metrics["test_loss"], 1e-5, 0).sum(), 1)
        assert_allclose(self.evaluate(run), run.metrics["test_loss"], 1e-6)

    def test_other_sets_may_lack_them(self):
        validation = samples(9, 2, "")
        for weight, arrays in enumerate((without(validation, "dydx"), validation)):
            self.save(arrays, "v.npz")
            job = self.save(without(self.arrays, "dydx_test"))
            run = self.train(*job, "--validation-data=v.npz", "--steps=1")
            self.assertRegex(run.stderr, "y_test.npy has no derivatives")
            network = Reference(run)
            assert_allclose(run.metrics["test_loss"], network.loss(self.arrays, "_test", 0), 1e-5)
            loss = float(re.search(r"validation loss (\S+)", run.stdout)[1])
            assert_allclose(loss, network.loss(validation, "", weight), 1e-3)
        run = self.train(*self.save(without(self.arrays, "dydx_train")), "--validation-data=v.npz")
        self.assertRegex(run.stderr, r"(?s)dydx_test.npy is not used.*v.npz .*not used")

    def test_a_resumed_run_has_the_same_bits(self):
        for more in ((), ("--members=3",)):
            job = (*self.job, *more, "--batch-size=16", "--summary-steps=2")
            job += ("--validation-fraction=0.2", "--validation-steps=2")
            whole = self.train(*job, "--steps=8", "--derivative-weight=0.5")
            part = self.train(*job, "--steps=4", "--derivative-weight=0.5")
            changed = self.start(*job, "--model-dir", part.folder, "--derivative-weight=0")
            self.assert_error(changed, 2, "--derivative-weight 0 contradicts")
            self.assertEqual(self.train_in(part.folder, *job, "--steps=8").state, whole.state)
            quiet = self.train(
                "--config", whole.folder / "run.json", *self.job, "--summary-steps=0"
            )
            self.assertEqual(quiet.bits, whole.bits)
        self.arrays["dydx_train"][1, 0, 0] += 1
        changed = self.start(*job, *self.save(self.arrays), "--model-dir", part.folder, "--steps=9")
        self.assert_error(changed, 2, "trained on other data")

    def test_a_run_from_before_the_option_goes_on_without_them(self):
        whole = self.train(*self.job, "--steps=3", "--derivative-weight=0")
        part = self.train(*self.job, "--steps=1", "--derivative-weight=0")
        with safe_open(part.checkpoint, "np") as file:
            metadata = file.metadata()
        note = json.loads(metadata["note"])
        del note["config"]["derivative_weight"]
        metadata["note"] = json.dumps(note)
        del metadata["mgpu_metadata_checksum"]
        total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
        metadata["mgpu_metadata_checksum"] = f"{total % 2**32:08x}"
        save_file(load_file(part.checkpoint), part.checkpoint, metadata)
        self.train_in(part.folder, *self.job, "--steps=2")
        self.assertEqual(self.train_in(part.folder, *self.job, "--steps=3").state, whole.state)

    def test_the_report_is_of_the_values(self):
        run = self.train(*self.job)
        self.save(without(self.arrays, "dydx"), "plain.npz")
        plots = []
        for data in ("d.npz", "plain.npz"):
            self.evaluate(run, "--report=r.html", "--data", data, "--log-dir=")
            plots.append(re.findall(r"(?s)<svg.*?</svg>", (self.root / "r.html").read_text()))
        self.assertGreaterEqual(len(plots[0]), 4)
        self.assertEqual(*plots)

    def test_refusals(self):
        dydx = self.arrays["dydx_train"]
        infinite, filled = self.arrays["dydx_test"].copy(), dydx.copy()
        infinite[3, 1, 2], filled[5, 0, 0] = -np.inf, -9999
        labels = {
            "y_train": np.arange(80).reshape(40, 2)[:, 0] // 2 % 2,
            "y_test": np.zeros(15, int),
        }
        for changes, pattern in (
            ({"dydx_train": dydx.transpose(0, 2, 1)}, r"dydx_train.npy .*\[40, 2, 3\]"),
            ({"dydx_train": dydx.reshape(40, 6)}, r"dydx_train.npy has the shape \[40, 6\]"),
            ({"dydx_train": dydx[1:]}, r"dydx_train.npy has the shape \[39, 2, 3\]"),
            ({"dydx_test": infinite}, "dydx_test.npy: .*-inf in row 3, of output 1 by input 2"),
            ({"dydx_train": filled}, "dydx_train.npy, row 5, column 0: -9999 seems a fill"),
            ({"dydx_trian": dydx}, "dydx_trian.npy seems to hold derivatives"),
            (labels | {"dydx_train": dydx[:, 0], "dydx_test": dydx[:15, 0]}, "for a regression"),
        ):
            self.assert_refused(self.save(self.arrays | changes, "bad.npz"), pattern)
        plain = self.save(without(self.arrays, "dydx"), "e.npz")
        self.assert_refused((*plain, "--derivative-weight=2"), "e.npz has no derivatives")
        self.assert_refused(("--data=[de].npz",), "e.npz:y_train.npy has no derivatives")
        self.assert_refused((*self.job, "--derivative-weight=-1"), "derivative-weight")
        self.assert_refused((*self.job, "--input-columns=1,2"), "columns to choose")
        self.assert_refused((*self.job, "--dropout-keep-prob=0.5"), "dropout")


class Ranks(Derivatives):
    def test_two_ranks_match_one(self):
        job = (*self.job, "--batch-size=9", "--validation-fraction=0.2")
        alone = self.train(*job, "--steps=8", "--derivative-weight=0.5")
        run = self.train(*job, "--steps=4", "--derivative-weight=0.5", launcher=mpirun(2))
        run = self.train_in(run.folder, *job, "--steps=8", launcher=mpirun(2))
        for name, expected in alone.weights.items():
            assert_allclose(run.weights[name], expected, rtol=0, atol=1e-5, err_msg=name)
        assert_allclose(run.metrics["test_loss"], alone.metrics["test_loss"], 1e-5)


class Gpu(Derivatives):
    def test_a_run_and_its_jacobians_match_the_cpu(self):
        job = (*self.job, "--batch-size=16", "--steps=5")
        launcher, expected = (BIN / "on_gpu", "--sms", 2, "--"), self.train(*job)
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env.update({k: v for k, v in os.environ.items() if k == "CUDA_VISIBLE_DEVICES"})
        run = self.train(*job, "--devices=gpu", launcher=launcher)
        for name, values in expected.weights.items():
            assert_allclose(run.weights[name], values, rtol=0, atol=1e-5, err_msg=name)
        assert_allclose(run.metrics["test_loss"], expected.metrics["test_loss"], 1e-5)
        files = ("--model", run.folder, "--input=d.npz", "--output=y.npy", "--jacobian=j.npy")
        result = self.execute(*launcher, BIN / "mgpu_predict", "--devices=gpu", *files)
        self.assertEqual(result.returncode, 0, result.stderr)
        assert_near(np.load(self.root / "j.npy"), Reference(run)(self.arrays["x_test"])[1])


class Jacobians(Derivatives):
    def command(self, model, source, *arguments):
        files = ("--model", model, "--input", source, "--output=y.npy", "--jacobian=j.npy")
        return (BIN / "mgpu_predict", "--devices=cpu", *files, *arguments)

    def predict(self, *arguments):
        result = self.execute(*self.command(*arguments))
        self.assertEqual(result.returncode, 0, result.stderr)
        return np.load(self.root / "y.npy"), np.load(self.root / "j.npy")

    def test_they_are_in_the_units_of_the_data(self):
        run = self.train(*self.job)
        x = samples(180_000, 3, "")["x"]  # more than are held at once
        x[[1, -1], 2] = np.nan
        np.save(self.root / "x.npy", x)
        y, jacobian = self.predict(run.folder, "x.npy", "--drop-missing")
        for found, expected in zip((y, jacobian), Reference(run)(x), strict=True):
            assert_near(found, expected)
        self.assertTrue(np.isnan(jacobian[[1, -1]]).all())
        assert_near(self.predict(run.folder, "d.npz")[1], Reference(run)(self.arrays["x_test"])[1])

    def test_the_inputs_of_a_table_are_in_the_order_of_the_model(self):
        x, y = self.arrays["x_train"], self.arrays["y_train"]
        self.put("t.csv", csv_text([["a", "b", "c", "t"], *np.c_[x, y[:, 0]]]))
        self.put("new.csv", csv_text([["c", "a", "b"], *x[:, [2, 0, 1]]]))
        run = self.train(*NETWORK, "--data=t.csv")
        assert_near(self.predict(run.folder, "new.csv")[1], Reference(run)(x)[1])

    def test_a_classifier_gives_those_of_its_logits(self):
        run = self.train(*NETWORK)
        np.save(self.root / "x.npy", self.data["test_x"])
        logits, expected = Reference(run)(self.data["test_x"].reshape(40, -1) / 255)
        classes, jacobian = self.predict(run.folder, "x.npy")
        assert_array_equal(classes, logits.argmax(1))
        assert_allclose(jacobian, expected / 255, rtol=0, atol=1e-8)

    def test_probabilities_have_their_own(self):
        x = np.random.default_rng(0).normal(size=(30, 3))
        job = self.save({"x": x, "y": (x[:, :2] > 0) * 0.9})
        run = self.train(*job, "--loss=sigmoid_cross_ent")
        logits, expected = Reference(run)(x)
        assert_near(self.predict(run.folder, "d.npz", "--logits")[1], expected)
        p = 1 / (1 + np.exp(-logits))
        assert_near(self.predict(run.folder, "d.npz")[1], expected * (p * (1 - p))[:, :, None])

    def test_an_ensemble_gives_those_of_its_mean(self):
        runs = [self.train(*self.job, f"--seed={seed}") for seed in (1, 2)]
        made = self.execute(
            BIN / "mgpu_ckpt", "import", *(r.checkpoint for r in runs), "e.safetensors"
        )
        self.assertEqual(made.returncode, 0, made.stderr)
        expected = np.mean([Reference(run)(self.arrays["x_test"])[1] for run in runs], 0)
        assert_near(self.predict("e.safetensors", "d.npz")[1], expected)
        result = self.execute(*self.command("e.safetensors", "d.npz", "--ensemble=spread"))
        self.assertRegex(result.stderr, "--jacobian is that of an ensemble's mean")

    def save_graph(self, body):
        text = f'<opset_import: ["": 18]> g (float[N, 3] x) => (y) {{ {body} }}'
        onnx.save(onnx.parser.parse_model(text), self.root / "g.onnx")
        return "g.onnx"

    def test_an_onnx_file_with_its_own_softmax(self):
        np.save(self.root / "x.npy", np.random.default_rng(0).normal(size=(5, 3)))
        p, jacobian = self.predict(self.save_graph("y = Softmax(x)"), "x.npy")
        assert_near(jacobian, p[:, :, None] * (np.eye(3) - p[:, None, :]))

    def test_a_failure_leaves_every_file_as_it_was(self):
        np.save(self.root / "x.npy", np.array([[1.0, 2, 3], [4, 0, 6]]))
        np.savez(self.root / "only.npz", dydx_test=np.ones((2, 1, 3)))
        self.put("y.npy", "earlier"), self.put("j.npy", "earlier")
        model = self.save_graph("y = Sqrt(x)")

        def files():
            return {p.name: p.read_bytes() for p in self.root.iterdir() if p.is_file()}

        before = files()
        for arguments, pattern in (
            ((), r"Jacobian of row 1 \(from 0\) of x.npy is not finite"),
            (("--jacobian=./x.npy",), "would replace the input"),
            (("--jacobian=data/../y.npy",), "would replace the output"),
            (("--jacobian=./new.npy", "--output=new.npy"), "would replace the output"),
            (("--jacobian=j.csv",), "end its name in .npy"),
            (("--input=only.npz",), "has no x.npy"),
        ):
            result = self.execute(*self.command(model, "x.npy", *arguments))
            self.assertNotEqual(result.returncode, 0, arguments)
            self.assertRegex(result.stderr, pattern)
            self.assertEqual(files(), before)


if __name__ == "__main__":
    unittest.main()
