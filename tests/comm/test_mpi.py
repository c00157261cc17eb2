"""mgpu/mpi.h under a real MPI. The GPUs are simulated, since the cases need a known number."""

import os
import signal
import subprocess
import unittest
from pathlib import Path

BIN = Path(os.environ["MGPU_BIN"])


def launch(devices, *failure, around=(), each=":"):
    """`each` is a shell command that every rank runs first, with its number as $RANK."""
    script = f'RANK=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; {each}; exec "$@"'
    command = [*around, BIN / "test_mpirun", "-n", len(devices), "sh", "-c", script, "sh"]
    command += [BIN / "mpi_client", *failure, "--", *devices]
    return subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=200,
    )


class Case(unittest.TestCase):
    def assert_agree(self, devices, warning=None, **options):
        done = launch(devices, **options)
        self.assertEqual(done.returncode, 0, done.stdout)
        self.assertEqual(done.stdout.count("agrees"), len(devices))
        if warning:
            self.assertIn(warning, done.stdout)
        else:
            self.assertNotIn("host memory", done.stdout)

    def assert_times_out(self, devices, failure, during, **options):
        done = launch(devices, int(failure), 1, **options)
        self.assertNotIn(done.returncode, (0, 99), done.stdout)
        self.assertIn(f"no answer from the other ranks for 1 seconds, during {during}", done.stdout)


class Cpu(Case):
    def test_one_to_five_ranks(self):
        for count in range(1, 6):
            self.assert_agree(["cpu"] * count)

    def test_a_stopped_rank(self):
        self.assert_times_out(["cpu"] * 2, signal.SIGSTOP, "an all-reduce")

    def test_a_rank_that_stops_before_it_joins(self):
        self.assert_times_out(["cpu"] * 2, -signal.SIGSTOP, "a gather")

    def test_a_rank_that_leaves_early(self):
        self.assert_times_out(["cpu"] * 3, 0, "an all-reduce")


class Gpu(Case):
    gpusim = (BIN / "gpusim", "--devices", 8, "--sms", 2, "--")

    def test_eight_ranks_that_each_see_one_gpu(self):
        each = "export CUDA_VISIBLE_DEVICES=$RANK"
        self.assert_agree(["gpu:0"] * 8, around=self.gpusim, each=each)

    def test_one_card_under_two_numbers(self):
        each = "export CUDA_VISIBLE_DEVICES=$((RANK + 4)),$((5 - RANK))"
        warning = "ranks 0 and 1 share a GPU"
        self.assert_agree(["gpu:0", "gpu:1"], warning, around=self.gpusim, each=each)

    def test_two_versions_of_nccl(self):
        each = "export GPUSIM_NCCL_VERSION=2200$RANK"
        warning = "rank 0 has NCCL 22000 and rank 1 has 22001"
        self.assert_agree(["gpu:0", "gpu:1"], warning, around=self.gpusim, each=each)

    def test_a_cpu_among_gpus(self):
        self.assert_agree(["gpu:0", "cpu", "gpu:1"], "rank 1 runs on the CPU", around=self.gpusim)

    def test_a_killed_rank_that_mpirun_does_not_see(self):
        each = '[ $RANK = 0 ] || { "$@"; exec sleep 100; }'
        done = launch(["gpu:0", "gpu:1"], int(signal.SIGKILL), 0, around=self.gpusim, each=each)
        self.assertNotIn(done.returncode, (0, 99), done.stdout)
        self.assertIn("a remote process ended", done.stdout)

    def test_a_stopped_rank(self):
        self.assert_times_out(["gpu:0", "gpu:1"], signal.SIGSTOP, "a", around=self.gpusim)


if __name__ == "__main__":
    unittest.main()
