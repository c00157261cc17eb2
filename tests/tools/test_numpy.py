"""Training on .npz files and on folders of .npy files."""

import gzip
import os
import struct
import unittest
import zipfile
from pathlib import Path

import numpy as np
from harness import Case, measurements

REFERENCE = Path(__file__).parents[1] / "fixtures/numpy"
NAMES = {"x": "x_train", "y": "y_train", "test_x": "x_test", "test_y": "y_test"}


def named(arrays, change=lambda array: array):
    return {NAMES[key]: change(array) for key, array in arrays.items()}


class NumPy(Case):
    def folder(self, name, arrays):
        (self.root / name).mkdir(exist_ok=True)
        for key, array in arrays.items():
            np.save(self.root / name / key, array)
        return name

    def archive(self, arrays, save=np.savez):
        save(self.root / "data.npz", **arrays)
        return "data.npz"

    def assert_same(self, expected, data, *arguments):
        run = self.train("--data", data, *arguments)
        self.assertEqual((run.bits, run.metrics), (expected.bits, expected.metrics))
        return run

    def test_every_layout_gives_the_bits_of_idx_files(self):
        expected, arrays = self.train(), named(self.data)
        self.assert_same(expected, self.archive(arrays))
        self.assert_same(expected, self.archive(arrays, np.savez_compressed))
        self.assert_same(expected, self.archive(named(self.data, np.asfortranarray)))
        self.assert_same(expected, self.folder("deep", named(self.data, np.asfortranarray)))
        self.assert_same(expected, self.folder("a", {k.title(): a for k, a in arrays.items()}))
        self.assert_same(expected, "a/X_Train.npy")
        self.folder("b", {"x": self.data["x"], "y": self.data["y"].astype(">i8")})
        self.archive({"x": self.data["test_x"], "y": self.data["test_y"]})
        self.assert_same(expected, "b", "--test-data", "data.npz")
        self.assert_same(expected, "b", "--test-data", "a")

    def test_keras_s_files(self):
        runs = [self.train("--data", REFERENCE / f"mnist{end}.npz") for end in ("", "_compressed")]
        self.assertEqual((runs[0].record["model"], runs[0].bits), ("784-64-10", runs[1].bits))
        (self.root / "home/.keras/datasets").mkdir(parents=True)
        (self.root / "home/.keras/datasets/mnist.npz").symlink_to(REFERENCE / "mnist.npz")
        self.assert_same(runs[0], "mnist")

    def test_files_stay_mapped_while_a_tenth_is_held_out(self):
        x, y = (measurements()[key] for key in "xy")
        expected = self.train("--data", self.archive({"x": x, "y": y}))
        for dtype, order in (("f4", "C"), ("f4", "F"), ("f8", "C"), ("f8", "F")):
            self.folder(
                "a", {"x": np.array(x, dtype, order=order), "y": np.array(y, dtype, order=order)}
            )
            run = self.assert_same(expected, "a")
            self.assertRegex(run.stdout, r"training set: F\d+ \[90, 6\] from a/x.npy, mapped")
        with self.running("--data=a", "--model-dir=b", f"--steps={10**9}", "--log-steps=10") as job:
            next(line for line in job.stdout if "steps/s" in line)
            self.assertIn("a/x.npy", Path(f"/proc/{job.pid}/maps").read_text())
            os.truncate(self.root / "a/y.npy", 0)
            errors = job.communicate(timeout=120)[1]
        self.assertEqual(job.returncode, 1, errors)
        self.assertIn("y.npy was cut short", errors)

    def test_labels_need_not_count_from_zero(self):
        expected = self.train()
        for names in ([1, 2, 3], [-5, 7, 900], ["a", "bé", "猫"], [b"a", b"b", b"cd"]):
            labels = {key: np.array(names)[self.data[key]] for key in ("y", "test_y")}
            self.assert_same(expected, self.archive(named(self.data | labels)))
        prices = {"x": self.data["x"], "y": np.arange(100) * 7 + 1000}
        self.assertEqual(self.train("--data", self.archive(prices)).record["model"], "20-64-1")

    def test_arrays_that_are_missing_or_unfit(self):
        x, y = (measurements()[key] for key in "xy")
        holed = np.asfortranarray(np.tile(x, (9, 1)))
        holed[800, 5] = np.nan
        for arrays, pattern in [
            (
                {"images": x, "labels": y},
                r"no x_train.npy among its files \(images.npy, labels.npy",
            ),
            ({"x": x}, "no y.npy"),
            ({"x": x, "y": y, "x_test": x}, "no y_test.npy"),
            ({"x": x.T, "y": y}, "x.npy has 6 rows, but .*y.npy has 100"),
            ({"x": x[:0], "y": y}, r"shape \[0, 6\]"),
            ({"x": x, "y": y.astype(object)}, "y.npy is an array of Python objects"),
            ({"x": x.astype(str), "y": y}, "x.npy is an array of texts"),
            ({"x": holed, "y": np.tile(y, (9, 1))}, "nan in row 800, column 5"),
        ]:
            self.assert_refused(["--data", self.archive(arrays)], pattern)
            self.assert_refused(
                ["--data", self.folder(f"f{len(os.listdir(self.root))}", arrays)], pattern
            )
        self.assert_refused(["--data", REFERENCE / "float32.npy"], "cannot tell which labels")

    def test_archives_that_are_damaged_or_false(self):
        path = self.root / self.archive(named(self.data), np.savez_compressed)
        whole = path.read_bytes()
        size_at = whole.index(b"PK\1\2") + 24
        for contents, pattern in [
            (whole[:-30], "truncated, damaged or no zip archive"),
            (gzip.compress(whole), "no zip archive"),
            (whole[:500] + bytes(8) + whole[508:], "x_train.npy cannot be read from its zip"),
            (
                whole[:size_at] + struct.pack("<I", 2**31) + whole[size_at + 4 :],
                "claims more bytes",
            ),
        ]:
            self.assert_refused(["--data", self.put("data.npz", contents)], pattern)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in ("x.npy", "y.npy"):
                with archive.open(name, "w") as member:
                    header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 10)}
                    np.lib.format.write_array_header_1_0(member, header)
        self.assert_refused(["--data", path], "truncated: its header promises F32")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("xl/workbook.xml", "")
        self.assert_refused(["--data", path], "is a spreadsheet; save it as CSV")


if __name__ == "__main__":
    unittest.main()
