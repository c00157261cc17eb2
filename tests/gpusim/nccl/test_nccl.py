"""The stand-in NCCL refuses what it should, and never hangs."""

import json
import tempfile
import unittest

from running import BIN, assert_each_is_caught, gpusim

# Each mistake of planted.c, and the words that must report it.
MISTAKES = {
    "id_not_sent": "not from ncclGetUniqueId",
    "reused_id": "an id serves one communicator",
    "same_rank": "rank 0 is taken",
    "other_size": "differ in the number of ranks",
    "same_gpu": "duplicate GPU: ranks 0 and 1",
    "non_blocking": "non-blocking communicator",
    "second_communicator": "second communicator on one GPU",
    "two_threads": "two threads use one communicator",
    "group": "groups are refused",
    "other_count": "ncclAllReduce(5 of fp32) on rank 1",
    "other_collective": "ncclBroadcast(6 of fp32 from rank 0) on rank 1",
    "skips_the_call": "ncclCommFinalize on rank 1",
    "overlap": "overlap, but are not in place",
    "overrun": "out-of-bounds send buffer",
    "pinned_buffer": "send buffer is host memory",
    "unwritten_buffer": "unwritten memory in send buffer",
    "other_gpus_buffer": "on device 0\n  in ncclAllReduce on device 1",
    "other_gpus_stream": "a stream of device 0, for a communicator of device 1",
    "unordered_write": "race between streams",
    "captured": "a collective was captured",
    "bf16": "reduce fp32",
    "average": "use ncclSum",
    "late_load": "a kernel is loaded behind a collective",
    "not_drained": "drain their streams first",
    "no_finalize": "ncclCommFinalize must come first",
    "abort_after_destroy": "not a live one",
    "leak": "neither destroyed nor aborted",
}
HANGS = {"never_joins": "rank 1 never joins", "never_calls": "blocks behind a collective"}
PLANTED = BIN / "gpusim_planted_nccl"


def sums(devices, *around):
    result = gpusim("--devices", devices, *around, PLANTED, "none")
    return result.returncode, result.stdout.splitlines()


class Rules(unittest.TestCase):
    def test_each_mistake_is_caught(self):
        assert_each_is_caught(self, MISTAKES, PLANTED)

    def test_a_hang_is_a_fault(self):
        assert_each_is_caught(self, HANGS, "env", "GPUSIM_PATIENCE=0.1", PLANTED)

    def test_the_order_of_a_sum_varies_but_not_between_ranks(self):
        self.assertEqual(sums(1, "--"), (0, ["1e+08 1e+08 1e+08"]))
        self.assertEqual(sums(3, "--"), (0, ["0 0 1"] * 3))
        self.assertEqual(sums(4, "--"), (0, ["0 0 2"] * 4))

    def test_a_collective_counts_as_one_launch_a_rank(self):
        with tempfile.NamedTemporaryFile("r") as stats:
            self.assertEqual(sums(8, "--stats", stats.name, "--")[0], 0)
            with open(stats.name) as file:
                (row,) = json.load(file)["kernels"]
        self.assertEqual((row["name"], row["launches"]), ("ncclAllReduce", 8))

    def test_visible_devices(self):
        for visible, count in [("3,1", 2), ("2,9,0", 1), ("", 0), ("1,1", 0), ("-1", 0)]:
            status, lines = sums(4, "--", "env", f"CUDA_VISIBLE_DEVICES={visible}")
            self.assertEqual((status, len(lines)), (0 if count else 1, count), visible)


if __name__ == "__main__":
    unittest.main()
