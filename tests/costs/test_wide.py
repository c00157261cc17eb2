"""What wide layers cost, on a simulated H100. These are counts, not timings."""

import json
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
from test_defaults import BIN, WORKLOADS

CLIMSIM = WORKLOADS["climsim"]


def simulate(*command, gpusim=()):
    with tempfile.NamedTemporaryFile() as file:
        words = [BIN / "gpusim", *gpusim, "--stats", file.name, "--", *command]
        subprocess.run(list(map(str, words)), check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(file.name).read_text())


def kernels(network, call, rows, precision="fp32", gpusim=(), members=1):
    """Of one call on column-major doubles, less those that make the model."""
    job = (BIN / "default_job", *network, call, "doubles", "device", rows)
    idle, busy = (
        simulate(*job, calls, precision, members, gpusim=gpusim)["kernels"] for calls in (0, 1)
    )
    before = {kernel["name"]: kernel for kernel in idle}
    for kernel in busy:
        for key, value in before.get(kernel["name"], {}).items():
            if isinstance(value, int):
                kernel[key] -= value
    return [kernel for kernel in busy if kernel["launches"]]


def total(rows, key, name=""):
    return sum(kernel[key] for kernel in rows if name in kernel["name"])


class Inference(unittest.TestCase):
    def test_climsim_takes_a_launch_a_layer_and_two_conversions(self):
        # With two multiprocessors, these rows are enough for the largest tile.
        for rows, sms in [(1, 132), (128, 2)]:
            with self.subTest(rows=rows):
                ran = kernels(CLIMSIM, "predict", rows, gpusim=("--sms", sms))
                self.assertEqual(total(ran, "launches"), 8)
                self.assertEqual(total(ran, "bank_conflicts"), 0)

    def test_gelu_takes_no_pass_either(self):
        self.assertEqual(total(kernels(WORKLOADS["chemistry"], "predict", 1), "launches"), 6)

    def test_an_ensemble_takes_a_launch_a_layer_for_all_its_members(self):
        ran = kernels(WORKLOADS["chemistry"], "predict", 1, members=20)
        self.assertEqual(total(ran, "launches", "dense_forward"), 4)
        self.assertEqual(total(ran, "launches", "convert"), 2)
        self.assertEqual(total(ran, "launches"), 7)


class Tf32(unittest.TestCase):
    def test_climsim_takes_as_many_launches_on_tensor_cores(self):
        for rows, sms in [(1, 132), (128, 2)]:
            with self.subTest(rows=rows):
                ran = kernels(CLIMSIM, "predict", rows, "tf32", ("--sms", sms))
                self.assertEqual(total(ran, "launches"), 8)
                self.assertEqual(total(ran, "launches", "tf32_kernel"), 6)
                self.assertEqual(total(ran, "bank_conflicts"), 0)

    def test_small_gemms_stay_out_of_cublaslt(self):
        for call in ("predict", "step"):
            with self.subTest(call):
                fp32, tf32 = (
                    kernels((3, "300", 1, "tanh"), call, 512, p) for p in ("fp32", "tf32")
                )
                self.assertEqual(total(tf32, "launches", "cublasLt"), 0)
                self.assertEqual(total(tf32, "launches"), total(fp32, "launches"))


class Conversions(unittest.TestCase):
    def test_an_element_takes_few_instructions_in_either_layout(self):
        for layout in ("by_features", "by_samples"):
            with self.subTest(layout):
                ran = simulate(BIN / "one_job", layout, 2048, 2, gpusim=("--sms", 2))["kernels"]
                each = 32 * total(ran, "warp_instructions", "convert") / (2 * 2048 * (64 + 4))
                self.assertTrue(0 < each <= 11, each)

    def test_a_thread_s_start_counts_for_little_in_a_pass_of_climsim(self):
        ran = kernels((124, "none", 128, "relu"), "layered", 16384)
        each = 32 * total(ran, "warp_instructions", "convert") / (16384 * (124 + 128))
        self.assertTrue(0 < each <= 13, each)


class SeveralGpus(unittest.TestCase):
    def run_for(self, steps, data):
        with tempfile.TemporaryDirectory() as folder:
            job = (BIN / "mgpu_train", "--devices=all", "--data", data, "--model-dir", folder)
            job += (f"--layers={CLIMSIM[1]}", "--batch-size=2", "--summary-steps=0")
            return simulate(*job, "--optimizer=sgd", "--steps", steps, gpusim=("--devices", 2))

    def test_a_climsim_step_is_a_few_graphs_and_all_reduces(self):
        random = np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as data:
            for name, cols in [("x", CLIMSIM[0]), ("y", CLIMSIM[2])]:
                np.save(Path(data, name), random.normal(size=(10, cols)))
            fewer, more = self.run_for(1, data), self.run_for(2, data)
        buckets = (
            total(more["kernels"], "launches", "AllReduce")
            - total(fewer["kernels"], "launches", "AllReduce")
        ) / 2
        launches = (more["host_launches"] - fewer["host_launches"]) / 2
        self.assertEqual(buckets, 2)
        self.assertTrue(2 * buckets < launches <= 2 * buckets + 4, launches)


if __name__ == "__main__":
    unittest.main()
