"""Every check catches its planted bug, and passes the corrected twin."""

import re
import unittest
from pathlib import Path
from typing import NamedTuple

from running import FAULT, PLANTED, gpusim

WRONG = "wrong result"  # for the bugs that gpusim exposes instead of reporting


class Bug(NamedTuple):
    report: str
    kernel: str = ""  # If set, the report must name it, a thread, and a line marked "planted".
    options: str = ""


CAPTURE = "capture rule broken: .*"
BUGS = {
    "one_byte_past_the_end": Bug("out-of-bounds write .* offset 13 of a 13-byte", "fill_bytes"),
    "one_byte_before_the_start": Bug("out-of-bounds write .* offset -1 of", "fill_bytes"),
    "use_after_free": Bug("freed 8-byte", "fill_bytes"),
    "pageable_pointer_in_kernel": Bug("neither device nor pinned", "fill_bytes"),
    "other_device": Bug("cross-device write", "fill_bytes", "--devices 2"),
    "fault_that_nobody_waits_for": Bug("found in the program's exit", "fill_bytes"),
    "misaligned": Bug("misaligned read of 16 bytes", "sum_quad"),
    "unwritten_global": Bug("unwritten memory", "sum_quad"),
    "unwritten_through_a_copy": Bug("unwritten memory", "sum_quad"),
    "shared_overrun": Bug("out-of-bounds read .* shared", "two_tiles"),
    "unwritten_shared": Bug(WRONG),
    "lanes_read_too_soon": Bug("race between lanes.*read by.*earlier write", "exchange"),
    "lanes_overwrite_too_soon": Bug("race between lanes.*write by.*earlier read", "exchange"),
    "warps_read_too_soon": Bug("race between warps.*write by.*earlier read", "exchange"),
    "warps_overwrite_too_soon": Bug("race between warps.*read by.*earlier write", "exchange"),
    "store_to_a_tile_in_use": Bug("race between warps.*st.shared.*earlier read", "refill"),
    "copy_to_a_tile_in_use": Bug("race between warps.*cp.async.*earlier read", "refill"),
    "partial_warp_sync": Bug("race between lanes", "half_warps"),
    "blocks_share_a_slot": Bug("race between blocks at", "store_short"),
    "blocks_disagree_on_a_flag": Bug("race between blocks at", "store_short"),
    "ticket_without_fence": Bug("race between blocks at", "last_block"),
    "ticket_without_barrier": Bug("race between blocks at", "last_block"),
    "ticket_without_reader_fence": Bug("the reader needs a fence", "last_block"),
    "volatile_ticket_without_fence": Bug("race between blocks at", "last_block"),
    "ticket_tree_without_relay_fence": Bug("race between blocks at", "ticket_tree"),
    "read_only_load_of_written_data": Bug("read-only load", "read_back"),
    "exit_before_barrier": Bug("divergent barrier: 24 of 64", "leave_early"),
    "different_barriers": Bug("two different barriers", "two_barriers"),
    "mask_names_absent_lanes": Bug("deadlock: lanes", "half_shuffle"),
    "mask_omits_a_lane": Bug("not in its own .sync mask", "half_shuffle"),
    "spin_on_blocks_that_cannot_start": Bug("deadlock.*4 of 5", "grid_barrier", "--sms 2"),
    "assumes_block_order": Bug(WRONG),
    "assumes_warp_order": Bug(WRONG),
    "assumes_lane_order": Bug(WRONG),
    "copy_lands_late": Bug("asynchronous copy's destination before its wait", "pipeline"),
    "copy_lands_early": Bug("asynchronous copy's destination before its wait", "pipeline"),
    "tensor_core_with_half_a_warp": Bug("needs all 32 lanes", "multiply"),
    "unknown_instruction": Bug("unknown instruction or modifier: pmevent"),
    "unknown_modifier": Bug("unknown instruction or modifier: prmt.b32.f4e"),
    "trap": Bug("fault: trap", "odd_instruction"),
    "cluster_block_has_not_started": Bug("before a cluster barrier shows", "pass_round"),
    "cluster_reads_too_soon": Bug("race within a cluster.*read by.*write by", "pass_round"),
    "cluster_shares_a_slot": Bug("race within a cluster.*write by.*write by", "pass_round"),
    "cluster_block_may_have_exited": Bug("from exiting first", "pass_round"),
    "cluster_block_leaves_early": Bug("1 of a cluster's 4 blocks exited", "pass_round"),
    "cluster_has_no_such_block": Bug("out-of-bounds mapa .* block 4", "pass_round"),
    "cluster_does_not_divide_the_grid": Bug("launch limit: a cluster of 4"),
    "large_cluster_without_opt_in": Bug("launch limit: a cluster of 16 .* at most 8"),
    "streams_race": Bug("race between streams", "add_one"),
    "streams_race_with_a_fill": Bug("race between streams.*a fill"),
    "legacy_stream_skips_non_blocking_ones": Bug("race between streams", "add_one"),
    "graph_branches_race": Bug("race between streams", "add_one"),
    "result_read_before_wait": Bug(WRONG),
    "staging_reused_before_wait": Bug(WRONG),
    "capture_on_legacy_stream": Bug(CAPTURE + "cudaErrorStreamCaptureUnsupported"),
    "capture_synchronised": Bug(CAPTURE + "cudaErrorStreamCaptureUnsupported"),
    "capture_queried": Bug(CAPTURE + "cudaErrorStreamCaptureUnsupported"),
    "capture_device_synchronised": Bug(CAPTURE + "cudaErrorStreamCaptureUnsupported"),
    "capture_error_ignored": Bug(CAPTURE + "cudaErrorStreamCaptureInvalidated"),
    "capture_event_synchronised": Bug(CAPTURE + "cudaErrorCapturedEvent"),
    "capture_while_another_thread_waits": Bug(CAPTURE + "in global mode"),
    "capture_queries_another_event": Bug(CAPTURE + "in the capturing thread"),
    "capture_with_legacy_work": Bug(CAPTURE + "cudaErrorStreamCaptureImplicit"),
    "capture_waits_for_outside_event": Bug(CAPTURE + "cudaErrorStreamCaptureIsolation"),
    "captures_merge": Bug(CAPTURE + "cudaErrorStreamCaptureMerge"),
    "capture_ends_on_a_fork": Bug(CAPTURE + "cudaErrorStreamCaptureUnmatched"),
    "capture_not_joined": Bug(CAPTURE + "cudaErrorStreamCaptureUnjoined"),
    "capture_ends_in_another_thread": Bug(CAPTURE + "cudaErrorStreamCaptureWrongThread"),
    "capture_allocates": Bug(CAPTURE + "in the capturing thread"),
    "capture_while_another_thread_allocates": Bug(CAPTURE + "in global mode"),
    "capture_copies_pageable_memory": Bug(CAPTURE + "pageable"),
    "capture_times_a_plain_event": Bug(CAPTURE + "cudaErrorCapturedEvent"),
    "empty_grid": Bug("launch limit: .* empty"),
    "grid_too_tall": Bug("launch limit: the grid is too large"),
    "block_too_large": Bug("launch limit: the block is too large"),
    "block_too_deep": Bug("launch limit: the block is too large"),
    "beyond_launch_bounds": Bug("launch limit: .* allow 128 threads"),
    "too_many_registers": Bug(r"launch limit: .* 1\d\d registers", options="--arch 80"),
    "shared_without_opt_in": Bug("launch limit: it may have 49152 bytes"),
    "shared_beyond_the_architecture": Bug("launch limit: .* room for 232448"),
    "host_reads_device_pointer": Bug("the host used the device pointer"),
    "copy_overruns": Bug("out-of-bounds copy"),
    "copy_in_the_wrong_direction": Bug("direction"),
    "memory_leak": Bug("leak: .*40 bytes of device memory"),
    "stream_leak": Bug("leak: .*stream"),
    "double_free": Bug("invalid free of .* freed"),
    "destroyed_stream": Bug("not a live stream"),
    "leak_when_an_allocation_fails": Bug("leak: ", options="--fail cudaMalloc:2"),
    "leak_found_by_failing_each_call": Bug("leak: "),
}
NOT_BUGS = {"counted", "crowded_atomics"}


def names_a_planted_line(report: str) -> bool:
    return any(
        "// planted" in Path(file).read_text().splitlines()[int(line) - 1]
        for file, line in re.findall(r" at (/[^:,\n]*planted_\w+\.cu):(\d+)", report)
    )


class PlantedBugs(unittest.TestCase):
    def test_every_case_is_listed(self) -> None:
        sources = "".join(path.read_text() for path in Path(__file__).parent.glob("planted_*.cu"))
        self.assertEqual(set(re.findall(r"^CASE\((\w+)\)", sources, re.M)), {*BUGS, *NOT_BUGS})

    def test_bugs_are_caught(self) -> None:
        for name, bug in BUGS.items():
            with self.subTest(name):
                result = gpusim(*bug.options.split(), "--", PLANTED, name, "bug")
                self.assertRegex(result.stdout, re.compile(bug.report, re.DOTALL))
                self.assertEqual(result.returncode, 1 if bug.report == WRONG else FAULT)
                if bug.kernel:
                    self.assertIn(f"kernel {bug.kernel}", result.stdout)
                    self.assertRegex(result.stdout, r"thread \(\d+,0,0\) of block \(\d+,0,0\)")
                    self.assertTrue(names_a_planted_line(result.stdout), result.stdout)

    def test_twins_pass(self) -> None:
        for name, bug in BUGS.items():
            for seed in (0, 1):
                with self.subTest(name, seed=seed):
                    result = gpusim(*bug.options.split(), "--seed", seed, "--", PLANTED, name)
                    self.assertEqual(result.returncode, 0, result.stdout)
                    self.assertIn(f"{name}: right", result.stdout)

    def test_the_seed_decides_the_order(self) -> None:
        for name in ("assumes_block_order", "assumes_warp_order", "assumes_lane_order"):
            first, again, other = (
                gpusim("--seed", seed, "--", PLANTED, name, "bug").stdout for seed in (7, 7, 8)
            )
            self.assertEqual(first, again)
            self.assertNotEqual(first, other)

    def test_shared_memory_of_each_architecture(self) -> None:
        for architecture, kib in {75: 64, 80: 163, 90: 227, 120: 99}.items():
            command = ("--arch", architecture, "--", PLANTED, "shared_beyond_the_architecture")
            self.assertRegex(gpusim(*command).stdout, f"^{kib} KiB\n.*: right")
            self.assertEqual(gpusim(*command, "bug").returncode, FAULT)


if __name__ == "__main__":
    unittest.main()
