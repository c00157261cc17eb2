"""Files that real Keras 2 and 3 write give Keras's outputs, or are refused by name.

Name one class, and only its Keras is needed.
"""

import unittest

import numpy as np
from harness import BIN, Case

ACTIVATIONS = """linear relu tanh sigmoid elu selu gelu swish softplus softsign mish exponential
    softmax hard_sigmoid"""
NEWER_ACTIVATIONS = """relu6 leaky_relu celu silu hard_silu hard_tanh log_sigmoid log_softmax
    tanh_shrink soft_shrink hard_shrink squareplus sparse_plus sparse_sigmoid glu"""


class Models:
    """For both versions, whose classes set `keras`, and `ops` for its functions of tensors."""

    def setUp(self):
        super().setUp()
        self.keras.utils.set_random_seed(0)
        self.random = np.random.default_rng(0)
        self.layers = self.keras.layers

    def run_tool(self, path):
        files = ("--model", path, "--input=x.npy", "--output=y.npy")
        return self.execute(BIN / "mgpu_predict", *files)

    def expected(self, model):
        """Gives the model weights that all matter, and writes inputs for it."""
        for weight in model.weights:
            name = weight.name.split("/")[-1]
            values = self.random.normal(size=weight.shape) * (0.4 if "kernel" in name else 1)
            if "count" not in name:
                weight.assign(np.exp(values) if "variance" in name else values)
        for layer in model.layers:
            if isinstance(layer, self.layers.Normalization):
                layer.finalize_state()
        inputs = [self.random.normal(size=(7, *x.shape[1:])) for x in model.inputs]
        np.save(self.root / "x.npy", np.hstack([x.reshape(7, -1) for x in inputs]))
        if not isinstance(model, self.keras.Sequential) and isinstance(model.input, dict):
            given = dict(zip(sorted(model.input), inputs, strict=True))
        else:
            given = inputs if len(inputs) > 1 else inputs[0]
        y = model(given)
        y = [y[key] for key in sorted(y)] if isinstance(y, dict) else y
        return np.hstack([np.reshape(part, (7, -1)) for part in (y if type(y) is list else [y])])

    def assert_gives(self, path, expected):
        result = self.run_tool(path)
        self.assertEqual(result.returncode, 0, result.stderr)
        found = np.load(self.root / "y.npy").reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 * np.abs(expected).max())

    def assert_matches(self, model, paths=("m.keras", "m.h5")):
        expected = self.expected(model)
        for path in paths:
            with self.subTest(path=path, layers=[layer.name for layer in model.layers]):
                model.save(str(self.root / path))
                self.assert_gives(path, expected)
        return expected

    def assert_refuses(self, model, pattern):
        self.expected(model)
        for path in ("m.keras", "m.h5"):
            with self.subTest(path=path, pattern=pattern):
                model.save(str(self.root / path))
                result = self.run_tool(path)
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertRegex(result.stderr, pattern)

    def chain(self, shape, *layers, **options):
        return self.keras.Sequential([self.keras.Input(shape), *layers], **options)

    def branches(self, *steps, shape=(6,)):
        """Each step on the same input, as the outputs of one model."""
        x = self.keras.Input(shape)
        return self.keras.Model(x, [step(x) for step in steps])

    def test_activations(self):
        layers = self.layers
        for name in self.activations.split():
            self.assert_matches(self.chain([4], layers.Dense(6, name)), ["m.keras"])
        self.assert_matches(
            self.branches(
                layers.Activation("hard_sigmoid"),
                layers.ReLU(),
                layers.ReLU(max_value=0.7, negative_slope=0.2, threshold=0.3),
                layers.ReLU(negative_slope=0.1),
                layers.LeakyReLU(),
                layers.LeakyReLU(1.5),
                layers.ELU(0.4),
                layers.PReLU(),
                layers.PReLU(shared_axes=[1]),
                layers.Softmax(),
                layers.Dense(3, layers.LeakyReLU(0.1)),
            )
        )

    def test_normalising(self):
        layers, values = self.layers, np.arange(1.0, 7)
        self.assert_matches(
            self.branches(
                layers.Normalization(),
                layers.Normalization(axis=None),
                layers.Normalization(invert=True),
                layers.Normalization(mean=list(values), variance=list(values)),
                layers.Normalization(mean=2.0, variance=3.0),
                layers.Rescaling(0.5, -1),
                layers.Rescaling(list(values), 2),
                layers.BatchNormalization(),
                layers.BatchNormalization(center=False, epsilon=0.1),
                layers.BatchNormalization(scale=False, trainable=False),
                layers.LayerNormalization(),
                layers.LayerNormalization(center=False, scale=False),
            )
        )

    def test_tensors_of_higher_rank(self):
        layers = self.layers
        self.assert_matches(
            self.branches(
                layers.Dense(2, "softmax"),
                layers.Softmax(axis=1),
                layers.BatchNormalization(),
                layers.BatchNormalization(axis=1),
                layers.LayerNormalization(),
                layers.Normalization(axis=1),
                layers.PReLU(shared_axes=[2]),
                layers.Flatten("channels_first"),
                lambda x: layers.Dense(2)(layers.Reshape([-1, 2])(x)),
                lambda x: layers.Concatenate(axis=1)([x, layers.Dense(4)(x)]),
                shape=(3, 4),
            )
        )

    def test_images(self):
        layers = self.layers
        self.assert_matches(
            self.chain(
                [9, 11, 2],
                layers.Conv2D(3, 3, padding="same", activation="relu"),
                layers.BatchNormalization(),
                layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False),
                layers.Conv2D(4, 2),
                layers.MaxPooling2D(),
                layers.Flatten(),
                layers.Dropout(0.5),
                layers.Dense(3),
            )
        )

    def test_merging_and_several_inputs_and_outputs(self):
        layers = self.layers
        a, b = self.keras.Input([3], name="z"), self.keras.Input([4], name="b")
        parts = [layers.Dense(4)(a), b, layers.Dense(4, "tanh")(b)]
        kinds = (layers.Add, layers.Multiply, layers.Average, layers.Maximum, layers.Concatenate)
        merged = [kind()(parts) for kind in kinds] + [layers.Subtract()(parts[:2])]
        self.assert_matches(self.keras.Model([a, b], merged))
        self.assert_matches(self.keras.Model({"z": a, "b": b}, {"y": merged[0], "x": merged[1]}))

    def test_operators(self):
        dense, ops = self.layers.Dense(6), self.ops
        self.assert_matches(
            self.branches(
                lambda x: x + dense(x),
                lambda x: x * self.layers.Dense(1)(x) - x,
                lambda x: (1.5 - x) / (x**2 + 1),
                lambda x: 2 / ops.exp(-x) + ops.sin(x) * ops.log(ops.abs(x)),
                lambda x: ops.maximum(x, 0.2) * np.arange(6, dtype=np.float32),
            )
        )

    def test_nested_and_shared_models(self):
        layers, x = self.layers, self.keras.Input([4])
        frozen = layers.Dense(4, "tanh", trainable=False)
        block = self.chain([4], frozen, layers.BatchNormalization(), layers.Dense(4))
        pair = self.keras.Model(x, [block(x), layers.Dense(4)(x)])
        other, shared = self.chain([4], layers.Dense(4, "elu")), layers.Dense(4)
        x = self.keras.Input([4])
        first, second = pair(shared(x))
        last = pair(other(shared(other(layers.Dense(4)(first)))))
        self.assert_matches(self.keras.Model(x, [second, last[1], other(last[0])]))

    def test_a_layer_that_is_called_twice_does_not_come_apart_in_training(self):
        layers, x = self.layers, self.keras.Input([4])
        dense, norm = layers.Dense(4, "tanh"), layers.LayerNormalization()
        twice = norm(dense(layers.Dense(4)(norm(dense(x)))))
        model = self.keras.Model(x, layers.LayerNormalization()(twice))
        np.savez(self.root / "rows.npz", x=np.eye(20, 4), y=self.random.normal(size=(20, 4)))
        for path in ("m.keras", "m.h5"):
            model.save(str(self.root / path))
            job = ("--data=rows.npz", "--optimizer=sgd", "--warm-start-from", path)
            before, after = (self.train(*job, f"--steps={steps}").state for steps in (0, 2))
            moved = [name for name in sorted(before) if "/" in name and before[name] != after[name]]
            self.assertEqual(
                [name.split("/")[-1] for name in moved], ["bias", "kernel", "beta", "gamma"]
            )

    def random_network(self):
        layers, random = self.layers, self.random
        x = self.keras.Input([int(random.integers(1, 9))])
        values = [layers.Dense(8)(x)]
        for _ in range(random.integers(3, 9)):
            last, earlier = values[-1], values[random.integers(len(values))]
            activation = str(random.choice(["relu", "tanh", "elu", "selu", "swish", "softplus"]))
            one = [layers.Dense(8, activation), layers.BatchNormalization(), layers.PReLU()]
            one += [layers.LayerNormalization(), layers.Dropout(0.3)]
            two = [layers.Add(), layers.Multiply(), layers.Concatenate()]
            if random.random() < 0.6:
                values.append(one[random.integers(len(one))](last))
            else:
                values.append(layers.Dense(8, "tanh")(two[random.integers(3)]([last, earlier])))
        return self.keras.Model(x, layers.Dense(3)(values[-1]))

    def test_random_networks(self):
        for _ in range(6):
            self.assert_matches(self.random_network())

    def test_what_is_not_implemented_is_refused_by_name(self):
        layers = self.layers

        class Limiter(layers.Layer):
            def call(self, x):
                return x / 2

        def sin(x):
            return x

        for step, pattern in [
            (layers.Lambda(sin, name="mine"), "Lambda 'mine' .* Python code"),
            (Limiter(), "Limiter 'limiter"),
            (layers.Dense(2, sin), "activation=.*sin"),
            (layers.UnitNormalization(), "UnitNormalization"),
            (lambda x: layers.Dropout(0.5)(x, training=True), "training="),
        ]:
            self.assert_refuses(self.branches(step), pattern)
        for layer, pattern in [
            (layers.Conv2D(2, 2, dilation_rate=2), "dilation_rate"),
            (layers.Conv2D(2, 2, groups=2), "groups"),
            (layers.LayerNormalization(axis=1), "axis"),
        ]:
            self.assert_refuses(self.chain([5, 5, 2], layer), pattern)

    def test_weights_alone_are_refused(self):
        model = self.chain([4], self.layers.Dense(2))
        self.expected(model)
        model.save_weights(str(self.root / "m.weights.h5"))
        self.assertIn("Weights alone", self.run_tool("m.weights.h5").stderr)


class Keras3(Models, Case):
    activations = f"{ACTIVATIONS} {NEWER_ACTIVATIONS}"

    @classmethod
    def setUpClass(cls):
        import keras

        cls.keras, cls.ops = keras, keras.ops

    def test_what_only_it_has(self):
        ops = self.ops
        steps = [self.layers.RMSNormalization(), ops.gelu, ops.elu, ops.leaky_relu, ops.softmax]
        steps += [lambda x: x[:, 1:-2], lambda x: ops.concatenate([x[..., 4:], x], -1)]
        self.assert_matches(self.branches(*steps), ["m.keras"])
        self.assert_matches(self.chain([3], self.layers.Dense(2, dtype="float64")))

    def test_a_nested_model_that_is_called_with_a_dictionary(self):
        t, q, x = (self.keras.Input([4], name=name) for name in "tqx")
        inner = self.keras.Model([t, q], self.layers.Subtract()([t, q]))
        self.assert_matches(self.keras.Model(x, inner({"t": x, "q": self.layers.Dense(4)(x)})))

    def test_its_own_export_to_onnx(self):
        for _ in range(4):
            model = self.random_network()
            expected = self.expected(model)
            model.export(str(self.root / "m.onnx"), format="onnx", verbose=False)
            self.assert_gives("m.onnx", expected)

    def test_quantised_layers_are_refused(self):
        model = self.chain([4], self.layers.Dense(2))
        self.expected(model)
        model.quantize("int8")
        model.save(self.root / "m.keras")
        self.assertRegex(self.run_tool("m.keras").stderr, "dtype=.*does not support")


class Keras2(Models, Case):
    activations = ACTIVATIONS

    @classmethod
    def setUpClass(cls):
        import tensorflow as tf
        import tf_keras

        cls.keras, cls.ops = tf_keras, tf.math


if __name__ == "__main__":
    unittest.main()
