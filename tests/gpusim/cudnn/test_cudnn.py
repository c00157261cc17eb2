"""The stand-in cuDNN refuses what it should, and mgpu uses it only where it is meant to."""

import unittest

from running import BIN, FAULT, assert_each_is_caught, gpusim

# Each mistake of planted.c, and the words that must report it.
MISTAKES = {
    "nchw_filters": "not NHWC",
    "sizes_as_nhwc": "channels differ",
    "other_padding": "not the shape that x and the window give",
    "no_rows": "not above 0",
    "too_many_elements": "2^31 elements",
    "unset_filters": "never set",
    "mixed_types": "differ in type",
    "flipped": "flips the filters",
    "bf16_sums": "compute type",
    "failed_entry": "did not offer",
    "unrepeatable_entry": "does not repeat",
    "fp16_entry": "round to fp16",
    "other_math": "did not offer",
    "other_rows": "did not offer",
    "workspace_of_more_rows": "too small",
    "odd_workspace": "not aligned to 256",
    "odd_array": "not aligned to 16",
    "winograd": "Winograd and FFT",
    "in_place": "overlaps another array",
    "overrun": "out-of-bounds x",
    "reads_workspace": "unwritten memory in y or dy",
    "reads_unwritten_dw": "unwritten memory in w or dw",
    "shared_workspace": "race between streams",
    "no_stream": "never given a stream",
    "other_device": "made on another device",
    "racing_pool": "MAX_DETERMINISTIC",
    "hidden_nan": "hide a NaN",
    "changed_x": "as the forward pass left them",
    "changed_y": "as the forward pass left them",
    "first_call_captured": "first call was captured",
    "plan_in_capture": "capturing thread\n  found in cudnnGetConvolutionForwardAlgorithm_v7",
    "handle_in_capture": "capturing thread\n  found in cudaMalloc",
    "leaked_handle": "leak",
    "leaked_descriptor": "never destroyed",
}
PLANTED = BIN / "gpusim_planted_cudnn"


class Rules(unittest.TestCase):
    def test_correct_calls_pass_and_only_fma_math_is_fp32(self):
        for architecture, mistake, y in [
            (90, "none", "0x1.001p+0"),
            (90, "default_math", "0x1p+0"),
            (75, "default_math", "0x1.001p+0"),
        ]:
            result = gpusim("--arch", architecture, "--", PLANTED, mistake)
            self.assertEqual(result.returncode, 0, result.stdout)
            self.assertIn(f"y is {y}\n", result.stdout)

    def test_each_mistake_fails_the_run(self):
        assert_each_is_caught(self, MISTAKES, PLANTED)

    def test_bf16_needs_a_newer_gpu(self):
        result = gpusim("--arch", 75, "--", PLANTED, "bf16")
        self.assertEqual(result.returncode, FAULT, result.stdout)
        self.assertIn("compute capability 8.0", result.stdout)


class Use(unittest.TestCase):
    def run_case(self, case: str) -> str:
        """The output of a case of train_tests on two GPUs, with the files that it loads."""
        command = ["env", "MGPU_TEST_DEVICE=gpu", "LD_DEBUG=files", BIN / "train_tests"]
        result = gpusim("--devices", 2, "--sms", 2, "--", *command, f"--gtest_filter={case}/*")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn("[  PASSED  ] 1 test", result.stdout)
        return result.stdout

    def test_it_runs_on_a_gpu_that_is_not_current(self):
        self.assertIn("libcudnn", self.run_case("Cudnn.LeavesTheCurrentDeviceAsItWas"))

    def test_a_dense_model_does_not_load_it(self):
        self.assertNotIn("libcudnn", self.run_case("Scopes.AreLogged"))


if __name__ == "__main__":
    unittest.main()
