"""Compiles exported headers with the build's compilers, and runs them."""

import ctypes
import os
import re
import unittest
from pathlib import Path

import numpy as np
import onnx
from harness import BIN, Case, csv_text
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

DRIVER = Path(__file__).resolve().with_name("run_cases.c")
CC, CXX = os.environ["CC"], os.environ["CXX"]
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror", "-I."]
NAMES = ["a*/b", "/*c", "d??/", "e\\", 'f"@%s', "g\n#error", "h\r", "\u202ei", "T in °C", "/*/"]


class HeaderCase(Case):
    def call(self, *command):
        result = self.execute(*command)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result

    def export(self, *arguments):
        return self.call(BIN / "mgpu_ckpt", "export", "--format=c", *arguments)

    def save_graph(self, name, nodes, inputs, outputs, weights):
        """Inputs and outputs are names with their widths."""
        sides = [
            [helper.make_tensor_value_info(key, 1, ["n", width]) for key, width in side.items()]
            for side in (inputs, outputs)
        ]
        arrays = [numpy_helper.from_array(value, key) for key, value in weights.items()]
        graph = helper.make_graph(nodes, "graph", *sides, arrays)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
        onnx.save(model, self.root / name)
        return name

    def save_chain(self, name, widths, activation="Relu"):
        random, nodes, weights = np.random.default_rng(0), [], {}
        for i in range(len(widths) - 1):
            weights[f"w{i}"] = random.normal(size=widths[i : i + 2]).astype(np.float32)
            nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"z{i}"]))
            nodes.append(helper.make_node(activation, [f"z{i}"], [f"x{i + 1}"]))
        outputs = {f"x{len(widths) - 1}": widths[-1]}
        return self.save_graph(name, nodes, {"x0": widths[0]}, outputs, weights)


class Tool(HeaderCase):
    def predict(self, prefix, row, outputs):
        """By <prefix>.h, compiled as for Fortran."""
        flags = ["-std=c99", *STRICT, "-shared", "-fPIC", f"-D{prefix}_DEFINE", "-xc"]
        self.call(CC, *flags, f"{prefix}.h", "-o", f"{prefix}.so", "-lm")
        function = ctypes.CDLL(self.root / f"{prefix}.so")[f"{prefix}_predict_f64"]
        x, y, one = np.array(row, float), np.zeros(outputs), ctypes.c_longlong(1)
        function(x.ctypes, one, y.ctypes, one)
        return y

    def refuse(self, pattern, *arguments):
        def files():
            return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

        before = files()
        result = self.execute(BIN / "mgpu_ckpt", "export", "--format=c", *arguments)
        self.assertEqual(result.returncode, 2, result.stderr)
        self.assertRegex(result.stderr, pattern)
        self.assertEqual(files(), before)

    def quoted_in(self, header):
        comment = (self.root / header).read_bytes().partition(b"*/")[0]
        return [
            re.sub(rb"\\(\d{3})", lambda m: bytes([int(m[1], 8)]), text).decode()
            for text in re.findall(rb'"(.*)"', comment)
        ]

    def test_weights_are_exact(self):
        bits = np.random.default_rng(0).integers(0, 0x7F800000, 500, np.uint32)
        special = [1e-45, 3.4028235e38, -1, 1e10, 16777216, np.inf, -np.inf, np.nan]
        values = np.append(bits.view(np.float32), np.float32(special))
        node, sides = helper.make_node("Mul", ["x", "w"], ["y"]), len(values)
        self.export(
            self.save_graph("m.onnx", [node], {"x": sides}, {"y": sides}, {"w": values}), "m.h"
        )
        np.testing.assert_array_equal(self.predict("m", np.ones(sides), sides), values)

    def test_a_run_on_bytes_takes_their_values(self):
        run = self.train("--steps=3", "--layers=7")
        self.assertIn("multiplies the inputs by 0.0039", self.export(run.folder, "./").stdout)
        np.save(self.root / "x.npy", self.data["test_x"])
        options = ["--model", run.folder, "--input=x.npy", "--output=y.npy", "--logits"]
        self.call(BIN / "mgpu_predict", *options)
        actual = self.predict("model", self.data["test_x"][0].ravel(), 3)
        assert_allclose(actual, np.load(self.root / "y.npy")[0], atol=1e-6)

    def test_names_of_ranges_and_paths_stay_text(self):
        (self.root / "*/??").mkdir(parents=True)
        node = helper.make_node("Concat", NAMES, ["*/"], axis=1)
        path = "*/??/\\\nm.onnx"
        self.save_graph(path, [node], dict.fromkeys(NAMES, 1), {"*/": len(NAMES)}, {})
        self.export(path, "m.h")
        self.assertEqual(self.quoted_in("m.h"), [path, *NAMES, "*/"])
        self.assertIn("T in °C", (self.root / "m.h").read_text("utf-8"))
        row = list(range(len(NAMES)))
        self.assertEqual(list(self.predict("m", row, len(row))), row)

    def test_names_of_columns_and_classes_stay_text(self):
        columns, classes = NAMES[:4], ["*/", "??/"]
        rows = [[*columns, "label"], *([i, 1, -i, 2, classes[i % 2]] for i in range(80))]
        self.put("t.csv", csv_text(rows))
        self.export(self.train("--data=t.csv", "--label-column=label", "--steps=1").folder, "m.h")
        self.assertEqual(self.quoted_in("m.h")[1:], [*columns, "label", *classes])
        self.assertTrue(np.isfinite(self.predict("m", [1, 2, 3, 4], 2)).all())

    def test_prefixes(self):
        first, second = self.save_chain("a.onnx", [2, 3]), self.save_chain("b.onnx", [2, 4])
        self.export(first, "one/my-net.v2.h")
        self.export(second, "two/my-net.v2.h")
        self.export(second, "2.h", "--prefix=other")

        def compile_with(*headers):
            lines = [f'#include "{header}"\n' for header in headers]
            self.put("a.c", "".join(lines) + "int n = my_net_v2_OUTPUTS + other_OUTPUTS;\n")
            return self.execute(CC, *STRICT, "-fsyntax-only", "a.c").stderr

        self.assertEqual(compile_with("one/my-net.v2.h", "2.h", "2.h"), "")
        self.assertIn("my_net_v2", compile_with("one/my-net.v2.h", "two/my-net.v2.h", "2.h"))
        for arguments in (["3.h"], ["a b.h"], ["m.h", "--prefix=a-b"], ["m" * 41 + ".h"]):
            self.refuse("give a --prefix", first, *arguments)

    def test_only_an_earlier_export_is_replaced(self):
        source = self.save_chain("a.onnx", [2, 3])
        for _ in range(2):
            self.export(source, "m.h", "--fortran=m.F90")
        self.refuse("would replace", source, source)
        self.refuse("own.h is no earlier export", source, self.put("own.h", "int i;\n"))
        self.refuse(
            "own.F90 is no earlier", source, "n.h", "--fortran", self.put("own.F90", "end\n")
        )
        self.refuse("end its name in .F90", source, "n.h", "--fortran=n.f90")
        self.refuse("OUT is the C header", source, "n.F90", "--fortran=./n.F90")

    def test_a_deep_network_reuses_its_arrays(self):
        result = self.export(self.save_chain("a.onnx", [100] * 9), "m.h")
        self.assertIn("with 800 bytes of local arrays", result.stdout)

    def test_a_long_network_is_not_unrolled(self):
        """That would take nvcc minutes."""
        for layers, unrolled in [(3, 3), (20, 0)]:
            self.export(self.save_chain("a.onnx", [32] * (layers + 1)), "m.h")
            text = (self.root / "m.h").read_text()
            self.assertEqual(text.count("m_UNROLL for (int i "), unrolled)


class Host(HeaderCase):
    def test_networks_match_the_library(self):
        self.call(BIN / "c_export_cases")
        variants = [[CC, "-std=c99", "-O2"], [CXX, "-std=c++11", "-xc++"]]
        if "Free Software Foundation" in self.call(CC, "--version").stdout:
            variants += [[CC, f"-f{api}", "-foffload=disable"] for api in ("openmp", "openacc")]
        self.env["ACC_DEVICE_TYPE"] = "host"
        for command in variants:
            with self.subTest(command):
                self.call(*command, *STRICT, DRIVER, "-o", "cases", "-lm")
                self.call("./cases")
        if "FC" in os.environ:
            longest = ["--prefix", "p" * 40, "--fortran=long.F90"]
            self.export("net3.safetensors", "long.h", *longest)  # an ensemble
            flags = ["-std=f2008", "-Wall", "-Wextra", "-Werror", "-fopenmp", "-fopenacc"]
            self.call(os.environ["FC"], *flags, "-c", "net0.F90", "long.F90")


class Gpu(HeaderCase):
    def nvcc(self, *arguments):
        return self.call(os.environ["CUDACXX"], "-Werror=all-warnings", "-I.", "-x=cu", *arguments)

    def test_networks_match_the_library(self):
        self.call(BIN / "c_export_cases")
        self.nvcc("-arch=compute_75", "-cudart=shared", DRIVER, "-o", "cases")
        self.env = dict(os.environ)
        self.call(BIN / "on_gpu", "--sms", 2, "--", "./cases")

    def test_a_narrow_network_stays_in_registers(self):
        self.export(self.save_chain("a.onnx", [27, 32, 32, 3]), "m.h")
        self.put(
            "k.cu",
            """#include "m.h"
            __global__ void built_in(double *u, int n) {
                m_predict_f64(u + threadIdx.x, n, u + threadIdx.x, n);
            }
            __global__ void live(const void *weights, double *u, int n) {
                m_predict_live_f64(weights, u + threadIdx.x, n, u + threadIdx.x, n);
            }""",
        )
        report = self.nvcc("-arch=sm_90", "-cubin", "-Xptxas=-v", "k.cu").stderr
        self.assertEqual(re.findall(r"(\d+) bytes stack frame", report), ["0", "0"])


if __name__ == "__main__":
    unittest.main()
