"""Real TensorFlow and PyTorch read our exports, and we read what they write.

Name one class, and only its framework is needed.
"""

import re
import shlex
import sys
import unittest

import numpy as np
from harness import BIN, Case, forward
from safetensors import safe_open
from safetensors.numpy import load_file


class Framework(Case):
    def setUp(self):
        super().setUp()
        self.x = (self.data["test_x"].reshape(-1, 20) / 255).astype(np.float32)

    def ckpt(self, *arguments):
        result = self.execute(BIN / "mgpu_ckpt", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)

    def assert_gives(self, run, logits):
        ours = forward(run.weights, self.data["test_x"])[-1]
        np.testing.assert_allclose(logits, ours, atol=2e-5)

    def assert_warm_starts(self, path, layers, logits, *options):
        with self.subTest(path=path):
            run = self.train(
                "--steps",
                0,
                "--layers",
                layers,
                "--warm-start-from",
                path,
                "--activation=relu",
                *options,
            )
            self.assertEqual(run.stderr, "")
            self.assert_gives(run, logits)

    def convert(self, path):
        """Runs the command that our refusal of the file suggests."""
        refusal = self.execute(BIN / "mgpu_ckpt", "list", path).stderr
        arguments = shlex.split(re.search(r"with: python (.*)", refusal)[1])
        result = self.execute(sys.executable, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        [made] = self.root.glob(f"{path}.*")
        return made


class PyTorch(Framework):
    def test_it_loads_an_export(self):
        import torch
        from safetensors.torch import load_file as load_state

        for options in (["--layers", "20,20"], ["--dropout-keep-prob", 0.5], ["--layers", "none"]):
            run = self.train("--steps", 5, *options)
            self.ckpt("export", "--format", "torch", run.folder, "out")
            with safe_open(self.root / "out", "pt") as file:
                module = eval(file.metadata()["module"], {"nn": torch.nn})
            module.load_state_dict(load_state(self.root / "out"), strict=True)
            self.assert_gives(run, module.eval()(torch.from_numpy(self.x)).detach())

    def test_a_module_gives_its_function_or_is_refused(self):
        import torch
        from safetensors.torch import save_file
        from torch import nn
        from torch.nn.utils.parametrizations import spectral_norm, weight_norm

        torch.manual_seed(0)
        np.save(self.root / "x.npy", self.x)
        predict = (BIN / "mgpu_predict", "--model=state", "--input=x.npy", "--output=y.npy")
        for middle, cause in [
            ([nn.Dropout(), nn.Linear(6, 6, bias=False), nn.Tanh()], None),
            ([nn.Linear(6, 6)], "no place for an activation"),
            ([nn.LayerNorm(6)], "left unused"),
            ([nn.RMSNorm(6)], "left unused"),
            ([nn.BatchNorm1d(6, affine=False)], "left unused"),
            ([nn.PReLU()], "left unused"),
            ([weight_norm(nn.Linear(6, 6)), nn.Tanh()], "left unused"),
            ([spectral_norm(nn.Linear(6, 6)), nn.Tanh()], "left unused"),
        ]:
            module = nn.Sequential(nn.Linear(20, 6), nn.Tanh(), *middle, nn.Linear(6, 3)).eval()
            save_file(module.state_dict(), self.root / "state")
            result = self.execute(*predict, "--activation=tanh")
            with self.subTest(middle):
                self.assertEqual(result.returncode, 2 if cause else 0, result.stderr)
                if cause:
                    self.assertIn(cause, result.stderr)
                else:
                    expected = module(torch.from_numpy(self.x)).detach()
                    np.testing.assert_allclose(np.load(self.root / "y.npy"), expected, atol=2e-5)

    def test_its_files_warm_start(self):
        import torch
        from safetensors.torch import save_file
        from torch import nn

        torch.manual_seed(0)
        hidden = [part for _ in range(6) for part in (nn.Linear(20, 20), nn.ReLU())]
        module, layers = nn.Sequential(*hidden, nn.Linear(20, 3)), ",".join(["20"] * 6)
        odd = {"c": torch.ones(2, 2).cfloat(), "f8": torch.ones(2).to(torch.float8_e4m3fn)}
        for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
            save_file(module.to(dtype).state_dict() | odd, self.root / "state")
            logits = module.float()(torch.from_numpy(self.x)).detach()
            self.assert_warm_starts("state", layers, logits, "--ignore-weights=c,f8")
        torch.save(module.state_dict(), self.root / "state.pt")
        torch.save({"epoch": 3, "model_state_dict": module.state_dict()}, self.root / "it's.tar")
        for path in ("state.pt", "it's.tar"):
            self.assert_warm_starts(self.convert(path), layers, logits)

    def test_a_whole_module_is_converted_as_the_refusal_says(self):
        import torch
        from torch import nn
        from torch.jit._script import script
        from torch.jit._trace import trace

        torch.manual_seed(0)
        parts = [nn.Linear(20, 6), nn.BatchNorm1d(6), nn.ELU(), nn.Dropout(), nn.Linear(6, 3)]
        module, x = nn.Sequential(*parts), torch.from_numpy(self.x)
        module(x)  # which gives BatchNorm statistics
        torch.save(module, self.root / "whole.pth")
        script(module).save(str(self.root / "scripted.pt"))
        trace(module.eval(), x).save(str(self.root / "traced.pt"))
        np.save(self.root / "x.npy", self.x)
        for path in ("whole.pth", "scripted.pt", "traced.pt"):
            files = ("--model", self.convert(path), "--input=x.npy", "--output=y.npy")
            result = self.execute(BIN / "mgpu_predict", *files)
            self.assertEqual(result.returncode, 0, result.stderr)
            np.testing.assert_allclose(np.load(self.root / "y.npy"), module(x).detach(), atol=2e-5)


class TensorFlow(Framework):
    def graph(self, names, partitioner=None):
        """The logits of a 20-...-3 network in the default graph, and an Adam step on all rows."""
        import tensorflow.compat.v1 as tf

        def network(x):
            for name in names:
                width = 3 if name == names[-1] else 200
                with tf.variable_scope(name, partitioner=partitioner, reuse=tf.AUTO_REUSE):
                    x = x @ tf.convert_to_tensor(tf.get_variable("kernel", [x.shape[1], width]))
                    x += tf.convert_to_tensor(tf.get_variable("bias", [width]))
                x = x if name == names[-1] else tf.nn.relu(x)
            return x

        tf.set_random_seed(0)
        logits = network(tf.constant(self.data["x"].reshape(-1, 20) / 255, tf.float32))
        loss = tf.losses.sparse_softmax_cross_entropy(self.data["y"].astype(np.int32), logits)
        step = tf.train.AdamOptimizer(epsilon=1e-4).minimize(loss, tf.train.create_global_step())
        return network(tf.constant(self.x)), step

    def test_it_trains_on_from_an_export(self):
        import tensorflow.compat.v1 as tf

        options = ["--layers=200", "--optimizer=adam_tf1", "--eps=1e-4", "--batch-size=100"]
        early, late = (self.train("--steps", steps, *options) for steps in (5, 8))
        self.ckpt("export", "--format", "tf", early.folder, "tf/")
        with tf.Graph().as_default(), tf.Session() as session:
            logits, step = self.graph(["mlp/mlp_l0", "mlp/mlp_l1"])
            tf.train.Saver().restore(session, tf.train.latest_checkpoint(self.root / "tf"))
            self.assert_gives(early, session.run(logits))
            for _ in range(3):
                session.run(step)
            theirs = session.run({variable.op.name: variable for variable in tf.global_variables()})
        for name, ours in load_file(late.checkpoint).items():
            np.testing.assert_allclose(theirs[name], ours, atol=1e-5, err_msg=name)

    def test_a_savers_files_warm_start(self):
        import tensorflow.compat.v1 as tf

        names = ["dense"] + [f"dense_{i}" for i in range(1, 11)]
        (self.root / "é").mkdir()
        for axis in (None, 0, -1):

            def in_three(shape, dtype, axis=axis):
                return [3 if i == axis % len(shape) else 1 for i in range(len(shape))]

            with tf.Graph().as_default(), tf.Session() as session:
                logits, step = self.graph(names, None if axis is None else in_three)
                session.run(tf.global_variables_initializer())
                session.run(step)
                tf.train.Saver(sharded=True).save(session, str(self.root / "é/model.ckpt"), 1)
                self.assert_warm_starts("é", ",".join(["200"] * 10), session.run(logits))

    def test_keras_files_warm_start(self):
        import keras
        import tensorflow as tf

        keras.utils.set_random_seed(0)
        hidden = [keras.layers.Dense(20, "relu") for _ in range(5)]
        model = keras.Sequential(
            [keras.Input([20]), *hidden, keras.layers.Dropout(0.5), keras.layers.Dense(3)]
        )
        tf.train.Checkpoint(model=model).write(str(self.root / "fresh"))
        self.assert_warm_starts("fresh", "20,20,20,20,20", model(self.x))

        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        model.train_on_batch(self.x, self.data["test_y"])
        tf.train.Checkpoint(model=model).save(str(self.root / "trained/ckpt"))
        model.export(str(self.root / "saved"), verbose=False)
        for path in ("trained", "saved"):
            self.assert_warm_starts(path, "20,20,20,20,20", model(self.x))


if __name__ == "__main__":
    unittest.main()
