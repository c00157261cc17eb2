"""examples/heat_mpi.f90 is killed amid its checkpoints, and still ends with the same bits."""

import os
import shutil
import unittest

from harness import BIN, Case

MPIRUN = BIN / "test_mpirun"
SOLVER = os.environ["MGPU_SOLVER"]


class Kills(Case):
    def solve(self, ranks, folder, **fault):
        settings = self.with_faults(**fault)
        settings["ASAN_OPTIONS"] += ":detect_leaks=0"  # as the launcher has it, since MPI leaks
        environment = [f"{key}={value}" for key, value in settings.items()]
        return self.execute(
            MPIRUN, "-n", ranks, "env", *(environment if fault else ()), SOLVER, folder
        )

    def files(self, folder):
        paths = (path for path in (self.root / folder).rglob("*") if path.is_file())
        return {str(path.relative_to(self.root / folder)): path.read_bytes() for path in paths}

    def newest_step(self):
        return max(self.saved_steps("broken"), default=0)

    def assert_survives(self, ranks, faults):
        """Returns the step from which the last run resumed."""
        whole = self.solve(ranks, "whole")
        self.assertEqual(whole.returncode, 0, whole.stderr)
        newest = self.newest_step()
        for call, path, first in faults:
            killed = self.solve(ranks, "broken", call=call, path=path, first=first, action="kill")
            self.assertNotEqual(killed.returncode, 0, (call, path))
            self.assertGreaterEqual(self.newest_step(), newest, (call, path))
            newest = self.newest_step()
        last = self.solve(ranks, "broken")
        self.assertEqual(last.returncode, 0, last.stderr)
        self.assertTrue(whole.stdout.endswith(last.stdout))
        self.assertEqual(self.files("broken"), self.files("whole"))
        return newest

    def test_two_ranks(self):
        """Within one rank's file, before the commit, and amid the removal of old files."""
        faults = [
            ("rename", "rank-1.safetensors", 3),
            ("write", "model.ckpt-50.safetensors.tmp", 1),
            ("unlink", "rank-1.safetensors", 3),
        ]
        self.assertIn(self.assert_survives(2, faults), range(40, 121))

    def test_a_signal_to_one_rank_stops_both_with_their_state_saved(self):
        stopped = self.solve(2, "broken", call="rename", path="rank-1", first=3, action="term")
        self.assertEqual(stopped.returncode, 75, stopped.stderr)
        self.assertEqual(self.saved_steps("broken"), [30, 31])
        self.assert_survives(2, [])


class EveryMoment(Kills):
    def test_two_ranks(self):
        calls = ("write", "fsync", "rename", "unlink")
        resumed = []
        for first in range(1, 9):
            faults = [(call, "model.ckpt", first) for call in calls[first % 2 :: 2]]
            resumed.append(self.assert_survives(2, faults))
            shutil.rmtree(self.root / "broken")
            shutil.rmtree(self.root / "whole")
        self.assertNotIn(0, resumed[2:])  # the first two rounds can end before any commit

    def test_one_rank(self):
        """Its writer drops queued checkpoints, so only the last two are sure to be written."""
        faults = [
            ("write", "model.ckpt", 2),
            ("fsync", "model.ckpt-110", 1),
            ("rename", "model.ckpt-110", 1),
            ("write", "model.ckpt-120", 2),
        ]
        self.assertEqual(self.assert_survives(1, faults), 110)


if __name__ == "__main__":
    unittest.main()
