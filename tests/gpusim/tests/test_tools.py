"""The launcher, the counters, and the gates on a library's kernels."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from running import BIN, FAULT, PLANTED, gpusim, run

GPUSIM_SOURCE = Path(__file__).parent.parent


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.folder)

    def stats(self, *command: object) -> Any:
        path = self.folder / "stats.json"
        result = gpusim("--stats", path, "--", *command)
        self.assertEqual(result.returncode, 0, result.stdout)
        return json.loads(path.read_text())


class Launcher(InFolder):
    def test_passes_on_the_status_and_announces_itself(self) -> None:
        self.assertEqual(gpusim("--", "sh", "-c", "exit $((GPUSIM + 74))").returncode, 75)

    def test_sees_a_fault_that_a_parent_process_hides(self) -> None:
        result = gpusim("--", "sh", "-c", '"$0" misaligned bug; true', PLANTED)
        self.assertEqual(result.returncode, FAULT)

    def test_refuses_bad_usage(self) -> None:
        for options in ("--arch 70", "--devices 0", "--seed x", "--fail any", "--speed 1", "ls"):
            with self.subTest(options):
                result = gpusim(*options.split(), "--", "true")
                self.assertEqual(result.returncode, 2)
                self.assertIn(options.split()[0], result.stdout)
        self.assertEqual(gpusim("--").returncode, 2)
        self.assertEqual(gpusim("--", self.folder / "absent").returncode, 127)

    def test_limits_memory(self) -> None:
        case = ("--", PLANTED, "leak_when_an_allocation_fails")  # wants 1 MiB but not 2
        self.assertEqual(gpusim("--memory=2047K", *case).returncode, 0)
        self.assertEqual(gpusim("--memory=2M", *case).returncode, 1)

    def test_forwards_signals(self) -> None:
        script = "trap 'exit 75' USR1; echo ready; while :; do sleep 0.05; done"
        command = [str(BIN / "gpusim"), "--", "sh", "-c", script]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            self.addCleanup(process.kill)
            assert process.stdout is not None
            process.stdout.readline()
            process.send_signal(signal.SIGUSR1)
            self.assertEqual(process.wait(timeout=60), 75)

    def test_works_from_another_folder(self) -> None:
        bundle = self.folder / "a bundle"
        shutil.copytree(BIN.parent / "lib/gpusim", bundle / "lib/gpusim")
        (bundle / "bin").mkdir()
        launcher = shutil.copy(BIN / "gpusim", bundle / "bin")
        result = run(launcher, "--", "sh", "-c", '"$0" trap && cat /proc/self/maps', PLANTED)
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn(f"{bundle}/lib/gpusim/libcudart", result.stdout)


class Counters(InFolder):
    def test_a_coalesced_and_a_strided_launch(self) -> None:
        stats = self.stats(PLANTED, "counted", "bug")
        (row,) = stats["kernels"]
        # Two launches of three one-warp blocks. A stride of 8 words takes a sector a lane, and
        # puts 8 lanes on each of 4 banks, for the store and for the load.
        expected = {
            "launches": 2,
            "global_bytes_read": 6 * 128,
            "global_bytes_written": 6 * 128,
            "global_requests": 12,
            "global_sectors": 3 * (4 + 4) + 3 * (32 + 4),
            "sectors_per_request": 11,
            "shared_requests": 12,
            "bank_conflicts": 3 * 2 * 7,
            "barriers": 6,
            "tensor_core_instructions": 0,
            "warp_instructions": 3 * row["busiest_block_instructions"],
        }
        self.assertEqual({key: row[key] for key in expected}, expected)
        # The kernel has no branch, so each block runs every instruction once.
        self.assertEqual(row["warp_instructions"], 6 * len(stats["coverage"][0]["reached"]))
        # Two buffers, each with a wait when made and when freed, and two waits to read one.
        totals = {"kernel_launches": 2, "allocations": 2, "host_syncs": 6, "global_bytes_read": 768}
        totals["host_launches"] = 2
        self.assertEqual({key: stats[key] for key in totals}, totals)

    def test_atomics_on_one_word_take_turns(self) -> None:
        (apart,) = self.stats(PLANTED, "crowded_atomics")["kernels"]
        (crowded,) = self.stats(PLANTED, "crowded_atomics", "bug")["kernels"]
        self.assertEqual((apart["bank_conflicts"], crowded["bank_conflicts"]), (0, 7))

    def test_tensor_cores_and_the_busiest_block(self) -> None:
        (row,) = self.stats(PLANTED, "tensor_core_with_half_a_warp")["kernels"]
        self.assertEqual(row["tensor_core_instructions"], 4)
        self.assertGreater(2 * row["busiest_block_instructions"], row["warp_instructions"])
        self.assertLess(row["busiest_block_instructions"], row["warp_instructions"])

    def test_graph_nodes_count_and_processes_add_up(self) -> None:
        stats = self.stats("sh", "-c", '"$0" $1 && "$0" $1', PLANTED, "graph_branches_race")
        self.assertEqual(stats["kernel_launches"], 2 * 2 * 3)


class Gates(InFolder):
    def inspect(self, command: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return run(BIN / "gpusim_inspect", command, BIN / "gpusim_gated", *arguments)

    def machine_code(self, binary: str, *wide: str) -> subprocess.CompletedProcess[str]:
        script = GPUSIM_SOURCE / "tools/check_machine_code.py"
        tools = os.environ["GPUSIM_TOOLS"].split(":")
        return run(sys.executable, script, BIN / binary, "--wide", *wide, "--tools", *tools)

    def test_coverage(self) -> None:
        self.stats(BIN / "gpusim_gated", "wide")
        result = self.inspect("coverage", self.folder)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"never launched: narrow_copy")
        self.assertNotRegex(result.stdout, r"never launched: wide_copy")

        self.stats(BIN / "gpusim_gated")
        result = self.inspect("coverage", self.folder)
        self.assertEqual(result.returncode, 0, result.stdout)
        lines = (GPUSIM_SOURCE / "tests/gated.cu").read_text().splitlines()
        (unreached,) = (n for n, line in enumerate(lines, 1) if line.endswith("// unreached"))
        self.assertIn(f"gated.cu:{unreached}: ", result.stdout)

    def test_an_unknown_instruction_fails_unrun(self) -> None:
        result = run(BIN / "gpusim_inspect", "coverage", PLANTED, self.folder)
        self.assertEqual(result.returncode, 1)
        self.assertIn("unknown instruction or modifier", result.stdout)

    def test_forms(self) -> None:
        forms = self.folder / "forms.txt"
        forms.write_text("cp.async.wait_all\n")
        self.assertIn("not calibrated: cp.async.ca", self.inspect("forms", forms).stdout)
        self.assertEqual(self.inspect("forms", forms).returncode, 1)
        forms.write_text("cp.async.wait_all\ncp.async.ca.global.shared 4 bytes\n")
        self.assertEqual(self.inspect("forms", forms).returncode, 0)

        self.stats(BIN / "gpusim_gated", "wide")
        self.assertEqual(self.inspect("calibrated", self.folder, forms).returncode, 1)
        self.stats(BIN / "gpusim_gated", "narrow")
        self.assertEqual(self.inspect("calibrated", self.folder, forms).returncode, 0)

    def test_machine_code(self) -> None:
        result = self.machine_code("gpusim_gated", "wide_copy")
        self.assertEqual(result.returncode, 0, result.stdout)
        for binary, pattern, problem in [
            ("gpusim_gated", "narrow_copy", "narrow_copy.* has no 128-bit load"),
            ("gpusim_gated", "renamed", "no kernel matches renamed"),
            ("gpusim_planted", "sum_quad", "sm_80: .*spilling.* spills"),
        ]:
            result = self.machine_code(binary, pattern)
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stdout, problem)
        result = self.machine_code("gpusim_gated", "--tensor", "wide_copy")
        self.assertRegex(result.stdout, "wide_copy.* has no bf16 HMMA")
        result = self.machine_code("gpusim_gated", "--wide-loads", "wide_copy", "narrow_copy")
        self.assertRegex(result.stdout, "narrow_copy.* has no 128-bit load")
        self.assertNotIn("wide_copy", result.stdout)


if __name__ == "__main__":
    unittest.main()
