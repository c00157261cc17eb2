"""What a solver's calls cost with default options, on a simulated H100. These are not timings."""

import json
import os
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

BIN = Path(os.environ["MGPU_BIN"])
NARROW = (11, "48,48", 5, "relu")
WORKLOADS = {
    "closure": (27, "32,32", 3, "relu"),
    "optics": (18, "64,64", 224, "tanh"),
    "transport": (10, "133,133,133,133,133", 8, "tanh"),
    "field": (3, "128,128,128,128", 1, "tanh"),
    "column": (94, "256,256,256,256,256", 65, "relu"),
    "climsim": (124, "768,640,512,640,640", 128, "relu"),
    "chemistry": (20, "1600,800,400", 1, "gelu"),
}


def totals(*job):
    """The launches of each kernel, and the simulator's totals."""
    with tempfile.NamedTemporaryFile() as file:
        command = [BIN / "gpusim", "--stats", file.name, "--", BIN / "default_job", *job]
        subprocess.run(list(map(str, command)), check=True)
        stats = json.loads(Path(file.name).read_text())
    counts = Counter({key: stats[key] for key in ("kernel_launches", "host_syncs", "allocations")})
    return counts + Counter({kernel["name"]: kernel["launches"] for kernel in stats["kernels"]})


def cost(network, call, rows, arrays="doubles", memory="device", calls=(0, 1)):
    """What the calls add to the same job without them."""
    fewer, more = (totals(*network, call, arrays, memory, rows, count) for count in calls)
    return more - fewer


class Passes(unittest.TestCase):
    def test_many_rows_of_a_narrow_network_take_one_pass(self):
        counts = cost(NARROW, "predict", 65536)
        self.assertEqual(counts["kernel_launches"], 1)
        self.assertEqual((counts["host_syncs"], counts["allocations"]), (0, 0))

    def test_a_tall_step_takes_one_pass(self):
        self.assertEqual(cost(NARROW, "step", 4096)["kernel_launches"], 3)

    def test_a_short_step_is_still_one_launch(self):
        self.assertEqual(cost(NARROW, "step", 64, "floats")["kernel_launches"], 1)

    def test_a_million_rows(self):
        counts = cost(WORKLOADS["closure"], "predict", 2**20)
        self.assertEqual(counts["kernel_launches"], 1)

    def test_a_million_rows_from_host_arrays(self):
        counts = cost(WORKLOADS["closure"], "predict", 2**20, memory="host")
        self.assertTrue(0 < counts["host_syncs"] <= 100, counts)

    def test_looking_for_a_divergence_adds_no_launch_and_drains_no_stream(self):
        counts = cost((2, "none", 1, "relu"), "step", 1, "floats", calls=(1, 201))
        self.assertEqual(counts["kernel_launches"], 200)
        self.assertEqual((counts["host_syncs"], counts["allocations"]), (0, 0))


class Tiles(unittest.TestCase):
    def kernels(self, rows, inputs, outputs):
        return " ".join(cost((inputs, "none", outputs, "relu"), "layered", rows, "floats"))

    def test_128_blocks_fill_132_multiprocessors(self):
        self.assertIn("Tile<128, 128,", self.kernels(2048, 40, 1024))
        self.assertIn("Tile<64, 64,", self.kernels(1024, 40, 512))
        self.assertIn("cublasLtMatmul", " ".join(cost((256, "none", 256, "relu"), "step", 4096)))

    def test_half_as_many_take_the_next_size(self):
        self.assertIn("Tile<64, 64,", self.kernels(1024, 40, 1024))
        self.assertIn("in_order", self.kernels(512, 40, 512))

    def test_a_narrow_and_shallow_layer_does_not_fall_to_the_smallest(self):
        self.assertIn("Tile<64, 64,", self.kernels(8192, 32, 32))


class Ensembles(unittest.TestCase):
    def launches(self, network, rows, precision, members):
        job = (*network, "step", "floats", "device", rows)
        fewer, more = (totals(*job, count, precision, members) for count in (0, 1))
        return (more - fewer)["kernel_launches"]

    def test_narrow_members_share_the_three_launches_of_a_step(self):
        for precision in "fp32", "bf16":
            self.assertEqual(self.launches((11, "24,24", 5, "relu"), 288, precision, 12), 3)

    def test_a_short_step_is_two_launches(self):
        self.assertEqual(self.launches((3, "8", 2, "relu"), 8, "fp32", 4), 2)

    def test_wide_members_share_each_layers_launches(self):
        for precision in "fp32", "bf16":
            one, many = (
                self.launches((5, "264,16,res(16,16)", 3, "gelu"), 16, precision, members)
                for members in (1, 12)
            )
            self.assertTrue(12 < one <= many <= one + 1, (one, many))


class Science(unittest.TestCase):
    names = ("closure", "optics")

    def each(self):
        for name in self.names:
            network = WORKLOADS[name]
            for arrays, conversions in [("doubles", 2), ("floats", 0)]:
                yield network, network[1].count(",") + 2, arrays, conversions

    def launches(self, *job):
        counts = cost(*job)
        return counts["kernel_launches"], sum(n for k, n in counts.items() if "cublasLt" in k)

    def test_4096_rows_take_a_launch_a_layer(self):
        for network, layers, arrays, conversions in self.each():
            launches, _ = self.launches(network, "predict", 4096, arrays)
            self.assertTrue(0 < launches <= layers + conversions, (network, launches))

    def test_a_step_of_4096_rows_takes_one_pass(self):
        for network, layers, arrays, conversions in self.each():
            launches, cublaslt = self.launches(network, "step", 4096, arrays)
            # Three GEMMs a layer and a sum of splits, less the inputs' gradient; loss and update.
            most = 4 * layers + 2 + conversions + cublaslt
            is_narrow = max(map(int, network[1].split(","))) < 256
            self.assertTrue(
                launches == 3 if is_narrow else 3 * layers < launches <= most, (network, launches)
            )


class WideScience(Science):
    names = tuple(name for name in WORKLOADS if name not in Science.names)


if __name__ == "__main__":
    unittest.main()
