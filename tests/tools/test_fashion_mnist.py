"""The default job on the real data set, and fetching that data set from a local mirror."""

import gzip
import os
import re
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, FILES, Case, forward, row_losses


def unpacked(folder, name):
    plain = folder / name
    return plain.read_bytes() if plain.exists() else gzip.open(f"{plain}.gz").read()


class FashionMnist(Case):
    def train_on_real_data(self, *arguments):
        """Returns the run, and the folder that it read."""
        self.use_real_data()
        run = self.train("--data", "fashion-mnist", *arguments)
        return run, Path(re.search("test set: .* from (.*)", run.stdout)[1]).parent

    def test_five_epochs_reach_the_mark_and_numpy_agrees(self):
        run, folder = self.train_on_real_data()
        self.assertEqual((run.record["model"], run.record["step"]), ("784-64-10", 4690))
        self.assertGreaterEqual(run.metrics["test_accuracy"], 0.85)

        labels = np.frombuffer(unpacked(folder, FILES["test_y"]), np.uint8, offset=8)
        images = np.frombuffer(unpacked(folder, FILES["test_x"]), np.uint8, offset=16)
        logits = forward(run.weights, images.reshape(len(labels), -1))[-1]
        loss = row_losses(logits, labels).mean()
        self.assertAlmostEqual(run.metrics["test_loss"], loss, delta=1e-6)
        # Only a row whose best two logits tie within float32's rounding may go either way.
        ties = (np.diff(np.sort(logits)[:, -2:]) < 1e-5).sum()
        correct = round(run.metrics["test_accuracy"] * len(labels))
        self.assertLessEqual(abs(correct - (logits.argmax(1) == labels).sum()), ties)

    def test_bf16_is_as_accurate_as_fp32(self):
        job = ("--devices=cpu", "--epochs=2")
        fp32, bf16 = (
            self.train_on_real_data(*job, f"--precision={p}")[0] for p in ("fp32", "bf16")
        )
        self.assertNotEqual(bf16.bits, fp32.bits)
        self.assertGreaterEqual(bf16.metrics["test_accuracy"], 0.82)
        self.assertAlmostEqual(
            bf16.metrics["test_accuracy"], fp32.metrics["test_accuracy"], delta=0.02
        )

    def test_fetching(self):
        original, folder = self.train_on_real_data("--steps", 3)
        mirror = self.root / "mirror"
        mirror.mkdir()
        for name in FILES.values():
            (mirror / f"{name}.gz").write_bytes(gzip.compress(unpacked(folder, name), 0))
        for key in ("XDG_CACHE_HOME", "MGPU_DATA_DIR"):
            self.env.pop(key, None)
        self.env["HOME"] = str(self.root / "new home")
        cache = self.root / "new home/.cache/mgpu/fashion-mnist"
        fetch = (BIN / "mgpu_fetch_data", "fashion-mnist", "--from", mirror.as_uri())

        labels = mirror / f"{FILES['y']}.gz"
        good = labels.read_bytes()
        for bad, message in ((gzip.compress(b"other"), "checksum"), (good[:-9], "could not fetch")):
            labels.write_bytes(bad)
            result = self.execute(*fetch)
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr)
            self.assertEqual(set(os.listdir(cache)), {FILES["test_x"], FILES["test_y"]})

        labels.write_bytes(good)
        result = self.execute(*fetch)
        self.assertEqual((result.returncode, result.stdout.count("fetching")), (0, 2))
        run = self.train("--data", "fashion-mnist", "--steps", 3)
        self.assertIn(str(cache), run.stdout)
        self.assertEqual(run.bits, original.bits)


if __name__ == "__main__":
    unittest.main()
