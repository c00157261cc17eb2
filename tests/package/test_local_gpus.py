"""The architectures that tools/quickstart builds for, with a script in the place of nvidia-smi."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

MODULE = Path(__file__).resolve().parents[2] / "cmake/LocalGpus.cmake"


def chosen(nvidia_smi):
    with tempfile.TemporaryDirectory() as folder:
        if nvidia_smi:
            Path(folder, "nvidia-smi").write_text(f"#!/bin/sh\n{nvidia_smi}\n")
            Path(folder, "nvidia-smi").chmod(0o755)
        script = Path(folder, "choose.cmake")
        script.write_text(
            f'include("{MODULE}")\n'
            "mgpu_local_architectures(list 75 80 90 100-real 120)\n"
            'message("${list}")\n'
        )
        command = [os.environ["CMAKE"], "-P", script]
        done = subprocess.run(command, env={"PATH": folder}, capture_output=True, text=True)
        return done.stderr.strip()


class LocalGpus(unittest.TestCase):
    def test_each_gpu_gets_the_newest_that_it_runs(self):
        self.assertEqual(chosen("echo 9.0; echo 9.0"), "90")
        self.assertEqual(chosen("echo 8.6; echo 12.1"), "80;120")
        self.assertEqual(chosen("echo 10.3"), "100")

    def test_no_gpu_gets_the_oldest(self):
        self.assertEqual(chosen(None), "75-virtual")
        self.assertEqual(
            chosen("echo Driver/library version mismatch: 580.6; exit 18"), "75-virtual"
        )


if __name__ == "__main__":
    unittest.main()
