"""What the kernel for whole networks costs, on a simulated H100. These are not timings."""

import json
import re
import subprocess
import tempfile
import unittest
from itertools import pairwise
from pathlib import Path

from test_defaults import BIN, WORKLOADS

COMMITTEE = (31, "32" + ",res(32,32,32,32)" * 5, 4, "elu")
COUNTS = (
    "launches",
    "bank_conflicts",
    "warp_instructions",
    "global_sectors",
    "global_bytes_written",
)


def kernels(network, rows, sms, arrays="doubles", precision="fp32", members=1, call="predict"):
    """Those of one call. With few multiprocessors, few rows get the tiles of a large call."""
    job = [*network, call, arrays, "device", rows, 1, precision, members]
    with tempfile.NamedTemporaryFile() as file:
        command = [BIN / "gpusim", "--sms", sms, "--stats", file.name, "--", BIN / "default_job"]
        subprocess.run(list(map(str, command + job)), check=True)
        listed = json.loads(Path(file.name).read_text())["kernels"]
    return [kernel for kernel in listed if not re.search("glorot|gather", kernel["name"])]


def multiply_adds(network):
    inputs, layers, outputs, _ = network
    return sum(a * b for a, b in pairwise([inputs, *map(int, re.findall(r"\d+", layers)), outputs]))


class OneLaunch(unittest.TestCase):
    def each(self):
        for name in ("closure", "optics", "transport", "field"):
            yield name, WORKLOADS[name], 1
        yield "committee", COMMITTEE, 20

    def test_any_number_of_rows_take_one_launch_that_writes_only_the_outputs(self):
        for name, network, members in self.each():
            for rows, sms in [(1, 132), (77, 132), (1030 // members, 1)]:
                with self.subTest(name, rows=rows):
                    [kernel] = kernels(network, rows, sms, members=members)
                    self.assertEqual(kernel["launches"], 1)
                    self.assertEqual(kernel["global_bytes_written"], 8 * rows * network[2])

    def test_a_large_call_has_no_bank_conflicts(self):
        for name, network, members in self.each():
            with self.subTest(name):
                [kernel] = kernels(network, 1024 if members == 1 else 384, 1, members=members)
                self.assertEqual(kernel["bank_conflicts"], 0)

    def test_wider_networks_issue_little_besides_their_multiply_adds(self):
        for name in ("transport", "field"):
            network = (*WORKLOADS[name][:3], "none")
            [kernel] = kernels(network, 1024, 1)
            ideal = 1024 * multiply_adds(network) / 32
            self.assertTrue(1 < kernel["warp_instructions"] / ideal <= 1.7, (name, kernel))

    def test_both_layouts_move_in_whole_sectors(self):
        """With one weight a column, the arrays are most of what moves."""
        for arrays, size in [("doubles", 8), ("floats", 4)]:
            for network in [(64, "none", 1, "none"), (1, "none", 64, "none")]:
                [kernel] = kernels(network, 4096, 1, arrays)
                # A warp's load of a mean or a deviation is one more sector.
                statistics = 2 * 4096 * 65 / 32 if arrays == "doubles" else 0
                least = 4096 * 65 * size / 32 + statistics
                self.assertLess(kernel["global_sectors"], 1.2 * least, (arrays, network))


class Training(unittest.TestCase):
    def step(self, network, rows, sms, call="step", precision="fp32"):
        listed = kernels(network, rows, sms, precision=precision, call=call)
        return {key: sum(kernel[key] for kernel in listed) for key in listed[0] if key in COUNTS}

    def test_a_step_on_closure_takes_three_launches_and_half_of_the_layered_work(self):
        fused = self.step(WORKLOADS["closure"], 4096, 132)
        layered = self.step(WORKLOADS["closure"], 4096, 132, "layered_step")
        self.assertEqual((fused["launches"], fused["bank_conflicts"]), (3, 0))
        for key in ("warp_instructions", "global_sectors", "global_bytes_written"):
            self.assertLess(fused[key], layered[key] / 2, key)

    def test_other_widths_tiles_and_nodes_have_no_bank_conflicts(self):
        for network, rows, sms in [
            (WORKLOADS["closure"], 1024, 1),
            (WORKLOADS["optics"], 128, 1),
            (WORKLOADS["transport"], 64, 132),
            (COMMITTEE, 64, 132),
            ((3, "fourier16,48:gelu,res(norm,48,48),20:prelu", 13, "silu"), 256, 1),
        ]:
            with self.subTest(network):
                counts = self.step(network, rows, sms, precision="tf32")
                self.assertEqual((counts["launches"], counts["bank_conflicts"]), (3, 0))


class TensorCores(unittest.TestCase):
    precision = "bf16"

    def test_column_takes_one_launch_that_writes_only_the_outputs(self):
        for rows, sms in [(1, 132), (77, 132), (200, 1)]:
            with self.subTest(rows=rows):
                kernel = self.one_kernel(WORKLOADS["column"], rows, sms)
                self.assertIn("tile_forward_tensor", kernel["name"])
                self.assertEqual(kernel["global_bytes_written"], 8 * rows * 65)
                if rows > 1:  # a single row counts as row-major, whose ragged end has a few
                    self.assertEqual(kernel["bank_conflicts"], 0)

    def test_column_issues_few_instructions(self):
        kernel = self.one_kernel(WORKLOADS["column"], 128, 1)
        in_fp32 = 128 * multiply_adds(WORKLOADS["column"]) / 32
        self.assertLess(kernel["warp_instructions"], 0.4 * in_fp32)

    def test_narrow_networks_on_doubles_take_one_launch(self):
        for network, members in [
            (WORKLOADS["closure"], 1),
            (WORKLOADS["field"], 1),
            (COMMITTEE, 20),
        ]:
            with self.subTest(network):
                kernel = self.one_kernel(network, 256, 1, members)
                self.assertEqual(kernel["global_bytes_written"], 8 * 256 * network[2])
                self.assertEqual(kernel["bank_conflicts"], 0)

    def one_kernel(self, network, rows, sms, members=1):
        [kernel] = kernels(network, rows, sms, precision=self.precision, members=members)
        self.assertEqual(kernel["launches"], 1)
        return kernel


class Bf16Chains(unittest.TestCase):
    def test_narrow_keeps_its_rows_in_registers_with_any_arrays(self):
        narrow = (32, "64,64,64,64", 8, "relu")
        for arrays, most in [("floats", 180_000), ("doubles", 220_000)]:
            [kernel] = kernels(narrow, 2048, 1, arrays, "bf16")
            self.assertLess(kernel["warp_instructions"], most)


class Tf32(TensorCores):
    precision = "tf32"


if __name__ == "__main__":
    unittest.main()
