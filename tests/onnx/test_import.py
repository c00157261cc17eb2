"""What ONNX graphs become, and that it computes what they do."""

import re
import unittest

import numpy as np
import onnx
from models import DOCS, Case, parse, random_inputs

ROW = "(float[N, 4] x) => (y)"
LAYER = {"w": (4, 4), "b": (4,)}


def graph(body, head=ROW, **constants):
    return parse(f"{head} {{ {body} }}", **constants)


class Chains(Case):
    def test_spelled_out_activations_join_their_layer(self):
        numbers = {"zero": 0.0, "half": 0.5, "one": 1.0, "three": 3.0, "root": 2**0.5, "k": 0.3}
        numbers |= {"c": 0.044715, "s": (2 / np.pi) ** 0.5, "thirty": 30.0}
        spellings = {
            "a = Div(z, root) e = Erf(a) f = Add(e, one) g = Mul(z, f) y = Mul(g, half)": "gelu",
            "h = Mul(half, z) a = Div(z, root) e = Erf(a) f = Add(one, e) y = Mul(f, h)": "gelu",
            "p = Pow(z, three) q = Mul(p, c) r = Add(z, q) u = Mul(s, r) t = Tanh(u) "
            "f = Add(t, one) g = Mul(half, f) y = Mul(z, g)": "gelu_tanh",
            "a = Sigmoid(z) y = Mul(z, a)": "silu",
            "n = Neg(z) e = Exp(n) f = Add(e, one) y = Div(z, f)": "silu",
            "a = Softplus(z) t = Tanh(a) y = Mul(t, z)": "mish",
            "e = Exp(z) f = Add(e, one) y = Log(f)": "softplus",
            "a = Abs(z) f = Add(a, one) y = Div(z, f)": "softsign",
            "p = Greater(z, zero) e = Exp(z) f = Sub(e, one) g = Mul(f, k) "
            "y = Where(p, z, g)": "elu",
            "p = Less(z, zero) g = Mul(z, k) y = Where(p, g, z)": "leaky_relu",
            "y = Max(z, zero)": "relu",
            "y = Selu(z)": "selu",
            "a = Mul(thirty, z) y = Sin(a)": "sin",
        }
        for spelling, activation in spellings.items():
            with self.subTest(spelling):
                model = graph(f"m = MatMul(x, w) z = Add(b, m) {spelling}", **LAYER, **numbers)
                self.check(model, f"4:{activation}")

    def test_what_only_resembles_an_activation_stays(self):
        for body in (
            "a = Mul(x, near) s = Sigmoid(a) y = Mul(x, s)",
            "a = Relu(x) y = Min(a, far)",
            "a = Mul(x, far) r = Relu(x) s = Mul(a, a) n = Neg(s) e = Exp(n) y = Add(r, e)",
            "s = Sigmoid(x) a = Add(x, near) y = Mul(a, s)",
            "e = Exp(x) a = Add(e, one) s = Log(a) t = Add(s, tiny) y = Sqrt(t)",
            "p = Greater(x, zero) y = Where(p, x, zero)",  # which turns NaN into 0
        ):
            with self.subTest(body):
                model = graph(body, near=1.0001, far=1e4, one=1.0, zero=0.0, tiny=1e-12)
                self.assertNotRegex(self.check(model).words, r"^identity:\w+( sqrt)?$")

    def test_spelled_out_norms_and_softmax_are_one_node(self):
        numbers = {"axes": [-1], "two": 2.0, "tiny": 1e-5, "g": (4,), "b": (4,)}
        size = "p = Pow(d, two) v = ReduceMean(p, axes) e = Add(v, tiny) s = Sqrt(e)"
        centre = "m = ReduceMean(x, axes) d = Sub(x, m)"
        for body, words in {
            f"{centre} {size} n = Div(d, s) o = Mul(n, g) y = Add(o, b)": "norm",
            f"d = Identity(x) {size} r = Reciprocal(s) n = Mul(d, r) y = Mul(g, n)": "rms_norm",
            "y = LayerNormalization(x, g, b)": "norm",
            "m = ReduceMax(x, axes) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, axes) "
            "y = Div(e, s)": "softmax",
        }.items():
            with self.subTest(words):
                self.check(graph(body, **numbers), words)

    def test_rearranging_costs_no_node(self):
        body = """
            j = Concat<axis=1>(p, q) s = Shape(j) n = Gather(s, zero) u = Unsqueeze(n, first)
            shape = Concat<axis=0>(u, square) r = Reshape(j, shape) t = Transpose<perm=[2, 0, 1]>(r)
            back = Transpose<perm=[1, 2, 0]>(t) f = Flatten(back) d = Dropout(f) y = Gemm(d, w, b)
            dead = NoSuchOperator(j)"""
        for rows in "N", 1, 3:
            head = f"(float[{rows}, 1] p, float[{rows}, 3] q) => (y)"
            model = graph(body, head, zero=0, first=[0], square=[2, 2], **LAYER)
            result = self.check(model, "4", lambda p, q, m=model: self.dense(m, np.hstack([p, q])))
            self.assertEqual(result.description["input_names"], [["p", 1], ["q", 3]])

    @staticmethod
    def dense(model, x):
        w, b = map(onnx.numpy_helper.to_array, model.graph.initializer[-2:])
        return x @ w + b

    def test_images_stay_channels_last_between_layers(self):
        body = """
            c = Conv<pads=[1, 1, 1, 1]>(x, k, kb) r = Relu(c)
            p = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(r) d = Conv(p, k2) e = Tanh(d)
            f = Flatten(e) y = MatMul(f, w)"""
        weights = {"k": (3, 2, 3, 3), "kb": (3,), "k2": (2, 3, 2, 2), "w": (8, 2)}
        model = graph(body, "(float[N, 2, 6, 6] x) => (y)", **weights)
        self.check(model, "gather conv3k3:relu pool2 conv2k2v:tanh 2")


class Shapes(Case):
    def test_graphs_whose_rows_stay_apart(self):
        constants = {"one": [1], "i": 1, "flat": [-1, 2], "back": [-1, 2, 3], "v": (2, 3)}
        constants |= {"stack": (2, 4, 3), "zero": [0], "end": [2**63 - 1], "k": (3, 1, 2)} | LAYER
        for body in (
            "t = Transpose(x) m = MatMul(w, t) y = Transpose(m)",
            "r = Reshape(x, flat) m = MatMul(r, v) y = Reshape(m, back)",
            "c = Gather<axis=1>(x, i) u = Unsqueeze(c, one) m = Mul(x, u) y = Concat<axis=1>(u, m)",
            "s = Shape(x) o = ConstantOfShape<value=float[1]{2}>(s) y = Concat<axis=-1>(o, x)",
            "s = Shape(x) e = Expand(b, s) y = Div(e, x)",
            "m = MatMul(x, stack) y = ReduceMean<keepdims=0>(m, zero)",
            'm = MatMul(x, w) y = Einsum<equation="bi,bi->b">(x, m)',
            "y = Slice(x, zero, end, zero)",
            "u = Unsqueeze(x, one) y = Conv<pads=[2, 1], dilations=[2]>(u, k)",
            "a = ArgMin<axis=1>(x) y = Gather(w, a)",
        ):
            for rows in "N", 1, 2:
                with self.subTest(body, rows=rows):
                    self.check(graph(body, f"(float[{rows}, 4] x) => (y)", **constants))

    def test_whatever_mixes_rows_is_refused_by_name(self):
        constants = {"zero": [0], "one": [1], "i": 0, "wide": [4, -1], "pads": [1, 0, 0, 0]}
        constants |= {"twice": [2, 1], "back": [-1], "start": [-(2**63)], "b": (4,)}
        for operator, body in (
            ("ReduceMean", "m = ReduceMean(x, zero) y = Sub(x, m)"),
            ("ReduceSum", "m = ReduceSum(x) y = Div(x, m)"),
            ("ReduceMax", "f = Reshape(x, back) m = ReduceMax(f) y = Div(x, m)"),
            ("Softmax", "y = Softmax<axis=0>(x)"),
            ("Softmax", "t = Transpose(x) s = Softmax(t) y = Transpose(s)"),
            ("ArgMax", "y = ArgMax(x)"),
            ("MatMul", "t = Transpose(x) g = MatMul(x, t) y = MatMul(g, x)"),
            ("Gemm", "y = Gemm<transA=1>(x, x)"),
            ("Einsum", 'y = Einsum<equation="bi,bj->ij">(x, x)'),
            ("Concat", "y = Concat<axis=0>(x, x)"),
            ("Gather", "g = Gather(x, i) y = Sub(x, g)"),
            ("Slice", "y = Slice(x, back, start, zero, back)"),
            ("Pad", "y = Pad(x, pads)"),
            ("Tile", "y = Tile(x, twice)"),
            ("Add", "s = ReduceSum(x, one) t = Transpose(s) y = Add(s, t)"),
            ("Transpose", "y = Transpose(x)"),
            ("LayerNormalization", "y = LayerNormalization<axis=0>(x, b)"),
            ("BatchNormalization", "y = BatchNormalization<training_mode=1>(x, b, b, b, b)"),
        ):
            for rows in "N", 1, 4:
                with self.subTest(body, rows=rows):
                    model = graph(body, f"(float[{rows}, 4] x) => (y)", **constants)
                    self.assert_refused(f"the {operator} node that makes '.*rows", model)

    def test_rows_cannot_be_told_apart_or_counted(self):
        fixed = "(float[4, 4] x) => (y)"
        self.assert_refused("Add node.*rows", graph("y = Add(x, w)", fixed, **LAYER))
        self.assert_refused("Reshape node.*rows", graph("y = Reshape(x, s)", fixed, s=[2, 8]))
        self.assert_refused("Reshape node.*rows", graph("y = Reshape(x, s)", s=[-1, 8]))
        counted = "s = Shape<end=1>(x) n = Cast<to=1>(s) y = Div(x, n)"
        self.assert_refused("Div node.*rows", graph(counted))
        self.check(
            graph("y = Mul(x, same)", fixed, same=np.tile(np.float32([1, -2, 3, 4]), (4, 1)))
        )

    def test_a_row_may_assign_only_to_itself(self):
        body = """
            s = Shape(x) n = Gather(s, i) r = Range(i, n, step) {} u = Unsqueeze(rows, one)
            e = Shape(u) k = Expand(one, e) at = Concat<axis=1>(u, k)
            c = Gather<axis=1>(x, i) v = Cos(c) y = ScatterND(x, at, v)"""
        for rows in "N", 1, 3:
            with self.subTest(rows):
                given = {"head": f"(float[{rows}, 4] x) => (y)", "i": 0, "step": 1, "one": [1]}
                self.check(graph(body.format("rows = Identity(r)"), **given), "gather cos gather")
                other = graph(body.format("rows = Sub(r, step)"), **given)
                self.assert_refused("ScatterND node", other)
        numbered = "s = Shape(x) n = Gather(s, i) r = Range(i, n, step) f = Cast<to=1>(r)"
        numbered += " u = Unsqueeze(f, one) y = Add(x, u)"
        self.assert_refused("Range node.*rows", graph(numbered, i=0, step=1, one=[1]))

    def test_a_reshape_may_be_the_transpose_of_one_row(self):
        body = "t = Reshape(x, column) m = MatMul(w, t) y = Reshape(m, row)"
        self.check(graph(body, "(float[1, 4] x) => (y)", column=[4, 1], row=[1, 4], **LAYER), "4")
        body = "f = Reshape(x, flat) u = Unsqueeze(f, zero) y = MatMul(u, w)"
        self.check(graph(body, "(float[1, 4] x) => (y)", flat=[4], zero=[0], **LAYER), "4")

    def test_constants_that_are_not_finite_train_and_save(self):
        body = "m = Gemm(x, w, b) p = Less(x, big) h = Where(p, m, never) y = Softmax(h)"
        model = graph(body, big=[9e9, 9e9, 0, 0], never=-np.inf, **LAYER)
        before, x = self.check(model).y, random_inputs(model)[0]["x"]
        after = self.run_model(model, x, before + x).y
        np.testing.assert_array_equal(after == 0, before == 0)
        self.assertTrue(np.isfinite(after).all() and (after != before).any())

    def test_an_infinite_bound_changes_no_value(self):
        model = graph("a = Min(x, top) y = Max(a, bottom)", top=[np.inf, 1] * 2, bottom=-np.inf)
        y = self.run_model(model, [[np.inf, np.inf, -np.inf, -np.inf]]).y
        np.testing.assert_array_equal(y, [[np.inf, 1, -np.inf, -np.inf]])
        model = graph("m = Gemm(x, w, b) y = Min(m, top)", top=[np.inf, 1] * 2, **LAYER)
        before, x = self.check(model).y, random_inputs(model)[0]["x"]
        after = self.run_model(model, x, before + x).y
        self.assertTrue(np.isfinite(after).all() and (after != before).any())

    def test_an_index_outside_its_table_gives_nan(self):
        x = np.array([[0], [2], [-1], [-3], [3], [-4], [0.5]])
        for table in ([0, 1, 2], [5, 1, 2], [0.5, 1, 2]):
            with self.subTest(table):
                model = graph("y = Gather(table, x)", "(int64[N, 1] x) => (y)", table=table)
                expected = [table[0], table[2], table[2], table[0], *[np.nan] * 3]
                np.testing.assert_array_equal(self.run_model(model, x).y[:, 0], expected)

    def test_pooling_on_which_runtimes_disagree_is_refused(self):
        def pool(options):
            body = f"y = MaxPool<kernel_shape=[3], strides=[3], {options}>(x)"
            return graph(body, "(float[N, 2, 7] x) => (y)")

        for options in 'auto_pad="SAME_LOWER", dilations=[2]', 'auto_pad="VALID", ceil_mode=1':
            self.assert_refused("runtimes disagree on auto_pad", pool(options))
        for options in 'auto_pad="SAME_UPPER"', 'auto_pad="VALID"', "ceil_mode=1":
            self.check(pool(options))

    def test_a_vector_without_a_batch_is_one_row(self):
        model = graph("m = MatMul(x, w) y = Add(m, b)", "(float[4] x) => (y)", **LAYER)
        x = np.arange(8.0).reshape(2, 4)
        self.assert_close(self.run_model(model, x).y, Chains.dense(model, x))

    def test_more_outputs_than_one_node_joins(self):
        names = [f"y{i}" for i in range(70)]
        body = " ".join(f"{y} = Cos({x})" for x, y in zip(["x", *names], names, strict=False))
        result = self.check(graph(body, f"(float[N, 2] x) => ({', '.join(names[::-1])}, x)"))
        self.assertEqual(result.description["output_names"][:2], [["y69", 2], ["y68", 2]])

    def test_old_opsets_keep_their_meaning(self):
        head, c = "(float[N, 2, 2] x) => (y)", np.float32([3, -1])

        def softmax(x):
            return np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)

        for opset, body, reference in (
            (6, "y = Add<broadcast=1, axis=1>(x, c)", lambda x: x + c[:, None]),
            (6, "y = Add<broadcast=1>(x, c)", lambda x: x + c),
            (6, "y = PRelu(x, c)", lambda x: np.where(x > 0, x, x * c[:, None])),
            (7, "y = PRelu(x, c)", lambda x: np.where(x > 0, x, x * c)),
            (6, "y = Clip<min=-1.0>(x)", lambda x: np.maximum(x, -1)),
            (9, "y = Slice<starts=[1], ends=[9], axes=[2]>(x)", lambda x: x[..., 1:]),
            (
                9,
                "y = Pad<pads=[0, 0, 1, 0, 0, 0]>(x)",
                lambda x: np.pad(x, [(0, 0), (0, 0), (1, 0)]),
            ),
            (11, "y = ReduceSum<axes=[1]>(x)", lambda x: x.sum(1)),
            (12, "y = Softmax(x)", softmax),
        ):
            with self.subTest(body, opset=opset):
                self.check(graph(body, head, opset=opset, c=c), reference=reference)

    def test_local_functions_and_branches(self):
        text = """(float[N, 4] x) => (y) {
                a = local.Block<slope=0.3>(x, w) c = local.Block(a, v)
                s = Shape<start=1>(c) wide = Greater(s, one)
                y = If(wide) <then_branch = t() => (r) { r = Abs(c) },
                              else_branch = e() => (r) { r = NoSuchOperator(c) }>
            }
            <domain: "local", opset_import: ["": 18]>
            Block <slope> (x, w) => (y) {
                m = MatMul(x, w) y = LeakyRelu<alpha: float = @slope>(m)
            }"""
        w, v = np.random.default_rng(0).normal(size=(2, 4, 4)).astype(np.float32)

        def reference(x):
            a = np.maximum(x @ w, 0.3 * x @ w)
            return np.abs(np.maximum(a @ v, 0.01 * a @ v))

        self.check(parse(text, w=w, v=v, one=[1]), "4:leaky_relu 4:leaky_relu abs", reference)


class Scalings(Case):
    def test_they_are_in_double_at_both_ends(self):
        body = "a = Sub(x, m) c = Div(a, s) t = Tanh(c) d = Mul(s, t) y = Add(d, m)"
        m, s = np.array([1e9, -3e8]), np.array([0.5, 2.0])
        x = m + np.array([[0.1, 0.2], [-0.3, 1.0]])
        result = self.run_model(graph(body, "(double[N, 2] x) => (y)", m=m, s=s), x)
        self.assertEqual((result.words, result.standardizes), ("identity:tanh", (True, True)))
        np.testing.assert_allclose(result.y - m, s * np.tanh((x - m) / s), atol=1e-6)

    def test_after_slices_and_before_joins(self):
        body = """
            p, q = Split<axis=1, num_outputs=2>(x) a = Mul(p, s) c = Add(q, s)
            j = Concat<axis=1>(a, c) z = MatMul(j, w) u, v = Split<axis=1, num_outputs=2>(z)
            d = Div(v, s) y = Concat<axis=1>(u, d)"""
        result = self.check(graph(body, s=[2.0, 5.0], **LAYER), "4")
        np.testing.assert_array_equal(result.tensors["mlp/inputs/deviation"], [0.5, 0.2, 1, 1])

    def test_what_cannot_be_a_deviation_stays_a_node(self):
        for body, factors in (
            ("a = Mul(x, s) t = Tanh(a) y = Mul(t, s)", [1.0, -2.0, 3.0, 4.0]),
            ("a = Mul(x, s) t = Tanh(a) y = Mul(t, s)", [1.0, 0.0, 3.0, 4.0]),
            ("a = Sub(s, x) t = Tanh(a) y = Div(s, t)", [1.0, 2.0, 3.0, 4.0]),
            ("a = Mul(x, s) t = Tanh(a) y = Add(t, x)", [2.0, 2.0, 3.0, 4.0]),
        ):
            with self.subTest(body, factors=factors):
                self.assertEqual(self.check(graph(body, s=factors)).standardizes, (False, False))

    def test_a_network_may_be_nothing_else(self):
        self.check(graph("a = Mul(x, s) y = Add(a, s)", s=[1.0, 2.0, 3.0, 4.0]))


class Training(Case):
    def trained(self, body, edit=None, **constants):
        """For each parameter in the nodes' order, whether a step changes it."""
        model = graph(body, **constants)
        if edit:
            edit(model)
        x = random_inputs(model)[0]["x"]
        before = self.run_model(model, x)
        after = self.run_model(
            model, x, np.random.default_rng(0).normal(size=before.y.shape)
        ).tensors
        names = [
            f"mlp/mlp_l{node['key']}/{part}"
            for node in before.description["nodes"]
            for part in ("kernel", "gamma", "value", "bias", "beta")
        ]
        return [not np.array_equal(before.tensors[n], after[n]) for n in names if n in after]

    def test_what_is_trained(self):
        constants = LAYER | {"v": (4, 4), "c": (4,), "gamma": (4,), "ones": [1.0] * 4}
        constants |= {
            "variance": [1.0, 2.0, 3.0, 4.0],
            "mean": (4,),
            "alpha": [1.0] * 4,
            "zeros": [0.0] * 4,
        }
        constants |= {"weight": [1.0] * 4, "bias": [0.0] * 4}
        constants |= {"groups": [0, 2, 2], "one": [1.0] * 2, "zero": [0.0] * 2}
        for body, expected in {
            "y = Gemm(x, w, b)": [True, True],
            "y = MatMul(x, w)": [True, False],
            "r = Reshape(x, groups) n = InstanceNormalization(r, one, zero) f = Flatten(n) "
            "s = Mul(f, c) y = Add(s, b)": [False, True, True],  # epsilon comes first
            "s = Mul(c, w) y = MatMul(x, s)": [True, False],
            "a = Mul(x, alpha) s = Sin(a) d = Div(s, alpha) y = Gemm(d, w, b)": [
                False,
                False,
                True,
                True,
            ],
            "m = MatMul(x, w) a = Mul(m, c) g = Mul(a, gamma) y = PRelu(g, b)": [
                True,
                False,
                False,
                True,
                True,
            ],
            "t = Tanh(x) y = BatchNormalization(t, c, b, mean, variance)": [
                False,
                False,
                True,
                True,
            ],
            "m = MatMul(x, w) s = Sin(m) o = Cos(m) p = Mul(s, o) y = Gemm(p, v, b)": [
                False,
                False,
                True,
                True,
            ],
            "a = Gemm(x, w, b) t = Transpose(w) y = Gemm(a, t, c)": [False, True, False, True],
            "a = Gemm(x, w, b) t = Mul(w, v) y = Gemm(a, t, c)": [False, True, False, True],
            "a = LayerNormalization(x, weight, bias) n = LayerNormalization(a, weight, bias) "
            "y = Gemm(n, w, b)": [False] * 4 + [True] * 2,
            "t = Tanh(x) y = BatchNormalization(t, weight, bias, bias, weight)": [
                False,
                False,
                True,
                True,
            ],
            "a = Gemm(x, w, zeros) y = Gemm(a, v, zeros)": [True, False, True, False],
            "i = Identity(zeros) a = Gemm(x, w, zeros) y = Gemm(a, v, i)": [True, False] * 2,
            "a = Gemm(x, w, b) y = LayerNormalization(a, ones, zeros)": [True, True, False, False],
        }.items():
            with self.subTest(body):
                self.assertEqual(self.trained(body, **constants), expected)

    def test_pytorchs_record_tells_merged_parameters_from_tied_ones(self):
        def calls(*parameters):
            def record(model):
                for node, name in zip(model.graph.node, parameters, strict=True):
                    call = f"%y : call_function[target=linear](args = (%x, {name}), kwargs = {{}})"
                    node.metadata_props.add(key="pkg.torch.onnx.fx_node", value=call)

            return record

        def older_exporter(model):
            model.producer_name = "pytorch"
            model.graph.node[0].name = "Identity_0"

        direct = "a = Gemm(x, w, zeros) y = Gemm(a, v, zeros)"
        renamed = "bias = Identity(zeros) a = Gemm(x, w, zeros) y = Gemm(a, v, bias)"
        for body, edit, is_trained in (
            (direct, calls("%p_w, %p_b", "%p_v, %p_b_1"), True),
            (direct, calls("%p_w, %p_b", "%p_v, %p_b"), False),
            (direct, calls("%p_w, %p_b", "%view"), False),
            (renamed, older_exporter, True),
        ):
            with self.subTest(body):
                found = self.trained(body, edit, w=(4, 4), v=(4, 4), zeros=[0.0] * 4)
                self.assertEqual(found, [True, is_trained] * 2)

    def test_a_saved_import_predicts_the_same(self):
        model = graph("a = Add(x, b) m = MatMul(a, w) e = Erf(m) y = Concat<axis=1>(e, a)", **LAYER)
        first = self.check(model)
        saved = (self.root / "saved.safetensors").rename(self.root / "first.safetensors")
        np.testing.assert_array_equal(
            self.run_model(saved, random_inputs(model)[0]["x"]).y, first.y
        )


class Manual(unittest.TestCase):
    def test_it_lists_the_importers_operators(self):
        sources = "".join(
            path.read_text() for path in DOCS.parent.glob("host/convert/onnx/ops_*.c")
        )
        table = re.search(r"(?s)\| Kind \| Operators \|.*?\n\n", (DOCS / "onnx.md").read_text())[0]
        ours = re.findall(r'\{"([A-Z]\w+)", \w+,', sources)
        self.assertGreater(len(ours), 100)
        self.assertEqual(sorted(re.findall(r"`(\w+)`", table)), sorted(ours))

    def test_it_lists_the_elementwise_words_of_format_2(self):
        words = re.findall(r'X\((\w+), "', (DOCS.parent / "kernels/expression.h").read_text())
        text = (DOCS / "checkpoints.md").read_text()
        self.assertGreater(len(words), 30)
        self.assertEqual([word for word in words if f"`{word}`" not in text], [])


if __name__ == "__main__":
    unittest.main()
