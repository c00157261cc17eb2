"""Every node case of ONNX's own suite matches, or is refused by name.

A case has all its operands as inputs, and no batch. So each is tried in these forms:

    given     as it is
    weights   with all inputs but the first stored in the file
    one row   if neither matches: with all of the first input as one row, so that any axis will do
"""

import unittest
import warnings
from collections import Counter

import numpy as np
import onnx
from models import Case, Refused, columns
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

# So that refusing everything cannot pass.
LEAST_MATCHED = {"given": 500, "weights": 360, "in some form": 970}
NAMED = r"the \w+ node (that makes )?'|the (input|output) '|element type|has no inputs"


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_plain(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSU"


def with_weights(model, inputs):
    stored = onnx.ModelProto.FromString(model.SerializeToString())
    for value, array in zip(model.graph.input[1:], inputs[1:], strict=False):
        stored.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
    return stored


def in_one_row(model, x):
    """Its input comes from a flat one, which mgpu takes as one row since it is reversed."""
    first, last = model.graph.input[0].name, np.iinfo(np.int64).min
    lists = {"row_shape": x.shape, "row_back": [-1], "row_end": [last], "row_axis": [0]}
    for name, values in lists.items():
        model.graph.initializer.append(numpy_helper.from_array(np.array(values, np.int64), name))
    model.graph.node.insert(0, helper.make_node("Reshape", ["row_in_order", "row_shape"], [first]))
    reverse = ["row", "row_back", "row_end", "row_axis", "row_back"]
    model.graph.node.insert(0, helper.make_node("Slice", reverse, ["row_in_order"]))
    element = model.graph.input[0].type.tensor_type.elem_type
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("row", element, [x.size]))
    return model


def forms(model, inputs):
    """The name, the model, and its inputs."""
    yield "given", model, inputs
    if not inputs or not all(map(is_plain, inputs)):
        return
    if len(inputs) > 1:
        yield "weights", with_weights(model, inputs), inputs[:1]
    opset = next((o.version for o in model.opset_import if o.domain == ""), 0)
    if opset >= 10 and inputs[0].size > 0:
        yield (
            "one row",
            in_one_row(with_weights(model, inputs), inputs[0]),
            [inputs[0].ravel()[::-1]],
        )


class NodeCases(Case):
    def compare(self, case, model, inputs, outputs):
        width = self.run_model(model, np.zeros((1, 0))).description["widths"][0]
        rows = sum(a.size for a in inputs) // width
        if rows == 0:
            self.assertEqual(sum(a.size for a in outputs), 0)
            return
        ours, theirs = self.run_model(model, columns(inputs, rows)).y, columns(outputs, rows)
        # The expected values have the rounding of their type, and mgpu computes in fp32.
        coarse = any(np.asarray(a).dtype.name in ("float16", "bfloat16") for a in outputs)
        rounding = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) * (2**-7 if coarse else 1e-6)
        np.testing.assert_allclose(ours, theirs, rtol=case.rtol, atol=rounding)

    def matching_forms(self, case):
        inputs, outputs = (list(map(as_array, values)) for values in case.data_sets[0])
        matched = []
        for form, model, given in forms(case.model, inputs):
            if form == "one row" and matched:
                break
            try:
                self.compare(case, model, given, outputs)
                matched.append(form)
            except Refused as refusal:
                self.assertRegex(str(refusal), NAMED)
                if "does not have this operator" in str(refusal):
                    break
        return matched

    def test_each_matches_or_is_refused(self):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cases = collect_testcases(None)
        counts = Counter()
        for case in cases:
            with self.subTest(case.name):
                matched = self.matching_forms(case)
                counts.update([*matched, "in some form" if matched else "in none"])
        print(f"Of {len(cases)} cases, these matched: {dict(counts)}")
        for form, least in LEAST_MATCHED.items():
            self.assertGreaterEqual(counts[form], least, form)


if __name__ == "__main__":
    unittest.main()
