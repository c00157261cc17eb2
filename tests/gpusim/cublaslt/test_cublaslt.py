"""The stand-in cuBLASLt refuses what it should, and mgpu launches what it is meant to."""

import json
import re
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from running import BIN, FAULT, assert_each_is_caught, gpusim

# Each mistake of planted.c, and the words that must report it.
MISTAKES = {
    "mixed_factors": "A and B differ in type",
    "fp32_to_bf16": "no row of cuBLASLt's table",
    "short_ld": "leading dimension",
    "other_k": "m, n and k differ",
    "overlap": "D overlaps A or B",
    "unused_c": "C must be D",
    "attribute_size": "attribute's size",
    "no_bias": "bias pointer is unset",
    "odd_bias": "not aligned to 16",
    "mask_ld_in_bytes": "AUX_LD counts bits",
    "other_mask_ld": "no forward product wrote this mask",
    "drelu_of_one": "DRELU needs k above 1",
    "bgrad_of_one": "m, n and k above 1",
    "bgradb_untransposed": "BGRADB needs B transposed",
    "default_alignment": "less aligned than the preference said",
    "stale_algorithm": "not chosen for this product",
    "no_algorithm": "left to the library",
    "any_reduction": "reduction mask",
    "odd_workspace": "not aligned to 256",
    "small_workspace": "too small",
    "reads_workspace": "unwritten memory in B",
    "reads_unwritten_c": "unwritten memory in C",
    "overrun": "out-of-bounds A",
    "shared_workspace": "race between streams",
    "other_device": "made on another device",
    "no_context": "a thread that has no context",
    "plan_in_capture": "capturing thread\n  found in cublasLtMatmulAlgoGetHeuristic",
    "handle_in_capture": "capturing thread\n  found in cudaMalloc",
    "leaked_handle": "leak",
    "leaked_descriptor": "never destroyed",
}
PLANTED = BIN / "gpusim_planted_cublaslt"


class Rules(unittest.TestCase):
    def test_correct_products_pass(self):
        for mistake in ["none", "tf32"]:
            result = gpusim("--", PLANTED, mistake)
            self.assertEqual(result.returncode, 0, result.stdout)

    def test_each_mistake_fails_the_run(self):
        assert_each_is_caught(self, MISTAKES, PLANTED)

    def test_tf32_needs_a_newer_gpu(self):
        result = gpusim("--arch", 75, "--", PLANTED, "tf32")
        self.assertEqual(result.returncode, FAULT, result.stdout)
        self.assertIn("compute capability 8.0", result.stdout)


class Launches(unittest.TestCase):
    def run_case(self, case: str, *variables: str) -> tuple[Counter[str], str]:
        """The launches of a case of cublaslt_tests, by kernel or epilogue; and its output."""
        with tempfile.TemporaryDirectory() as folder:
            stats = Path(folder, "stats.json")
            command = ["env", "MGPU_TEST_DEVICE=gpu", *variables, BIN / "cublaslt_tests"]
            result = gpusim(
                "--sms", 2, "--stats", stats, "--", *command, f"--gtest_filter={case}/*"
            )
            self.assertEqual(result.returncode, 0, result.stdout)
            self.assertIn("[  PASSED  ] 1 test", result.stdout)
            launches: Counter[str] = Counter()
            for row in json.loads(stats.read_text())["kernels"]:
                name = re.search(r"cublasLtMatmul<(\w+)>|(\w+?)(?:_bf16)?_kernel", row["name"])
                launches[name[1] or name[2]] += row["launches"]
        return launches, result.stdout

    def wide_step(self, refusal: str) -> dict[str, int]:
        """Less what every path launches alike."""
        launches, _ = self.run_case("Cublaslt.TakesAWideStep", f"GPUSIM_CUBLASLT_REFUSE={refusal}")
        launches -= Counter(dense_forward=1, dense_backward_input=1, dense_backward_weights=1)
        common = ["glorot", "widen_bounds", "gather", "loss", "update"]
        return {k: n for k, n in launches.items() if k not in common}

    def test_a_wide_step_has_no_pass_for_bias_or_relu(self):
        fused = {"relu_aux_bias": 1, "relu_bias": 1, "drelu": 1, "bgrada": 2, "finite_check": 2}
        self.assertEqual(self.wide_step(""), fused)

    def test_without_a_mask_the_input_gradient_takes_a_pass(self):
        self.assertEqual(
            self.wide_step("state:relu_aux_bias"),
            {
                "relu_bias": 2,
                "default": 1,
                "activation_backward": 1,
                "bgrada": 2,
                "finite_check": 2,
            },
        )

    def test_without_epilogues_our_passes_follow_the_products(self):
        ours = {"activation_forward": 2, "activation_backward": 1, "dense_backward_weights": 2}
        self.assertEqual(self.wide_step("count:fused"), {"default": 5, "finite_check": 2, **ours})

    def test_without_algorithms_our_kernels_do_the_products(self):
        ours = {"dense_forward": 2, "dense_backward_input": 1, "dense_backward_weights": 2}
        self.assertEqual(self.wide_step("status:all"), ours)

    def test_a_general_activation_is_a_pass_after_each_gemm(self):
        launches, _ = self.run_case("Cublaslt.TakesLayersWithGeneralActivations")
        # Four steps. Only the last layer is too small for cuBLASLt.
        self.assertEqual((launches["dense_forward"], launches["activation_forward"]), (4, 8))
        self.assertEqual(
            (launches["dense_backward_input"], launches["activation_backward"]), (4, 4)
        )

    def test_the_public_operations_reach_their_epilogues(self):
        launches, _ = self.run_case("CublasltOps.MatchFloat64InEveryLayout")
        self.assertLessEqual({"default", "bias", "bgrada", "bgradb"}, set(launches))

    def test_it_is_loaded_only_when_it_is_used(self):
        for case, used in [
            ("IsLeftOutOfASmallModel", False),
            ("CanBeSwitchedOff", False),
            ("TakesAWideStep", True),
        ]:
            _, output = self.run_case(f"Cublaslt.{case}", "LD_DEBUG=files")
            self.assertEqual("libcublasLt" in output, used, case)


if __name__ == "__main__":
    unittest.main()
