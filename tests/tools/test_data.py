"""Finding data, and refusing data that is damaged or does not fit together."""

import gzip
import shlex
import shutil
import unittest

import numpy as np
from harness import BIN, FILES, Case, forward, idx_bytes, measurements, pictures, row_losses


def renamed(change):
    return {key: change(name) for key, name in FILES.items()}


def with_value(array, index, value, dtype=None):
    array = array.astype(dtype or array.dtype)
    array[index] = value
    return array


class Finding(Case):
    def assert_same_job(self, *arguments):
        expected, run = self.train(), self.train(*arguments)
        self.assertEqual((run.bits, run.metrics, run.stderr), (expected.bits, expected.metrics, ""))

    def test_the_usual_names(self):
        for i, change in enumerate(
            (
                lambda name: name + ".gz",
                lambda name: name.replace("-idx", ".idx"),
                lambda name: name.replace("t10k", "test").replace("-", "_").upper(),
                lambda name: "emnist-digits-" + name.replace("t10k", "test") + ".gz",
                lambda name: "raw/" + name,
                lambda name: name.replace("images", "inputs").replace("labels", "targets"),
            )
        ):
            with self.subTest(change(FILES["x"])):
                self.assert_same_job("--data", self.write(f"v{i}", self.data, renamed(change)))

    def test_contents_and_not_names_tell_gzip(self):
        folder = self.root / "odd"
        self.write("odd", self.data)
        (folder / FILES["x"]).write_bytes(gzip.compress(idx_bytes(self.data["x"])))
        (folder / FILES["y"]).rename(folder / (FILES["y"] + ".gz"))
        self.assert_same_job("--data", "odd/")

    def test_strays_are_passed_over(self):
        self.write("untidy", self.data, renamed(lambda name: name.replace("-idx", ".idx")))
        (self.root / "untidy" / FILES["x"]).mkdir()
        for name in (
            f"._{FILES['x']}",
            f"{FILES['x']}.gz",
            f"{FILES['y']}.md5",
            "train-images.png",
        ):
            (self.root / "untidy" / name).write_text("junk")
        self.assert_same_job("--data", "untidy")

    def test_an_images_file_picks_one_of_several_data_sets(self):
        self.write("both", self.data, renamed(lambda name: "b-" + name))
        self.write("both", pictures(classes=2), renamed(lambda name: "a-" + name))
        self.assert_refused(["--data", "both"], "several data sets .*a-train.*b-train")
        self.assert_same_job("--data", "both/b-" + FILES["x"])

    def test_a_test_set_from_elsewhere(self):
        self.write("other", pictures(test_rows=9) | {key: self.data[key] for key in "xy"})
        self.assert_same_job("--data", "other", "--test-data", "data")
        self.assert_same_job("--data", "other", "--test-data", "data/" + FILES["test_x"])

    def test_a_name_is_looked_for_in_order(self):
        self.env["MGPU_DATA_DIR"] = str(self.root / "site")
        for folder in ("mnist", "home/.keras/datasets/mnist", "home/.cache/mgpu/mnist"):
            self.write(folder, self.data)
            self.assertIn(f"/{folder}/train-images", self.train("--data", "mnist").stdout)
        self.write("site/FashionMNIST/raw", self.data)
        run = self.train("--data", "fashion-mnist")
        self.assertIn("/site/FashionMNIST/raw/train-images", run.stdout)
        self.assertEqual(run.record["model"], "20-64-10")

    def test_a_missing_data_set_names_a_command_that_exists(self):
        moved = self.root / "it's moved"
        moved.mkdir()
        (self.root / "lib").symlink_to(BIN.parent / "lib")
        for name in ("mgpu_train", "mgpu_fetch_data"):
            shutil.copy(BIN / name, moved)
        result = self.execute(moved / "mgpu_train", "--data", "mnist", "--devices", "cpu")
        self.assert_error(result, 2, r"home/\.cache/mgpu, .*/usr/share/datasets")
        command = result.stderr.partition("fetch it with: ")[2].strip()
        self.assertEqual(shlex.split(command), [str(moved / "mgpu_fetch_data"), "mnist"])
        self.assertIn("usage:", self.execute("sh", "-c", command + " --help").stdout)

    def test_missing_files(self):
        self.assert_refused(["--data", "nowhere"], "no data set, folder or file 'nowhere'")
        self.assert_refused(["--data", "."], "no file such as train-images")
        self.assert_refused(["--data", "data/" + FILES["y"]], "is a labels file")
        self.write(".", {"x": self.data["x"]}, {"x": "scans"})
        self.assert_refused(["--data", "scans"], "cannot tell which labels")
        for key, lacking in (("y", "labels"), ("test_y", "labels"), ("test_x", "images")):
            self.write(key, {k: array for k, array in self.data.items() if k != key})
            self.assert_refused(["--data", key], f"has no {lacking} file")

    def test_without_a_test_set_a_tenth_is_held_out(self):
        self.write("alone", {key: self.data[key] for key in "xy"})
        run = self.train("--data=alone", "--lr=0", "--batch-size=1", "--log-steps=1", "--epochs=1")
        self.assertRegex(run.stderr, "warning: alone has no test set, so 10 of its 100 rows")
        known = row_losses(forward(run.weights, self.data["x"])[-1], self.data["y"])
        trained = [np.abs(known - loss).argmin() for loss in run.losses.values()]
        held = np.delete(known, trained)
        self.assertEqual((len(trained), len(held)), (90, 10))
        self.assertAlmostEqual(run.metrics["test_loss"], held.mean(), delta=1e-6)


class Contents(Case):
    def assert_bad(self, pattern, *arguments, base=None, **arrays):
        self.write("data", (base or self.data) | arrays)
        self.assert_refused(arguments, pattern)

    def test_every_element_type_and_rank(self):
        small = {key: array // 2 if "x" in key else array for key, array in self.data.items()}
        job = ("--input-scale", "1/128", "--task", "classify")
        expected = self.train("--data", self.write("bytes", small), *job)
        for dtype in ("int8", "int16", "int32", "float32", "float64"):
            arrays = {key: array.astype(dtype) for key, array in small.items()}
            arrays |= {"x": arrays["x"].reshape(-1, 2, 2, 5), "y": arrays["y"].reshape(-1, 1)}
            run = self.train("--data", self.write(dtype, arrays), *job)
            self.assertAlmostEqual(
                run.metrics["test_loss"], expected.metrics["test_loss"], delta=1e-6, msg=dtype
            )

    def test_more_classes_than_a_byte_holds(self):
        labels = {"y": np.arange(0, 300, 3, np.int16), "test_y": np.full(40, 297, np.int16)}
        run = self.train("--data", self.write("many", self.data | labels))
        self.assertEqual(run.record["model"], "20-64-298")
        self.assertRegex(run.stderr, "warning: .* no row for 198 of the classes 0 to 297")

    def test_truncated_files(self):
        for key, name in FILES.items():
            for pack in (bytes, gzip.compress):
                self.write("data", self.data)
                (self.root / "data" / name).write_bytes(pack(idx_bytes(self.data[key]))[:-9])
                self.assert_refused([], f"{name} is .*truncated")

    def test_files_that_do_not_belong_together(self):
        x, y, test_x = self.data["x"], self.data["y"], self.data["test_x"]
        self.assert_bad("train-images.* has 100 rows, but .*train-labels.* has 99", y=y[:99])
        self.assert_bad("t10k-images.* has 39 rows, but .* has 40", test_x=test_x[:39])
        self.assert_bad(r"\[40, 4, 4\], do not match .*\[100, 4, 5\]", test_x=test_x[:, :, :4])
        self.assert_bad(r"\[40, 5, 4\], do not match", test_x=test_x.reshape(40, 5, 4))
        self.assert_bad("F32 .* do not match .* U8", test_x=test_x.astype(np.float32))
        self.assert_bad(r"labels.* \[100, 4, 5\], but classes need one label a row", x=y, y=x)
        self.assert_bad(r"shape \[0, 4, 5\]; it needs at least one row", x=x[:0], y=y[:0])
        floats = measurements()
        self.assert_bad(r"\[40, 1\], do not match", base=floats, test_y=floats["test_y"][:, :1])

    def test_labels_out_of_range(self):
        y = self.data["y"]
        for value, dtype in (
            (-1, "int8"),
            (255, "uint8"),
            (2**31 - 999, "int32"),
            (1.5, "float32"),
        ):
            pattern = f"train-labels.*: the label {value} in row 17 is out of range"
            self.assert_bad(pattern, "--task=classify", y=with_value(y, 17, value, dtype))
        pattern = "t10k-labels.*: the label 3 in row 5 is out of range.* 0 to 2"
        self.assert_bad(pattern, test_y=with_value(self.data["test_y"], 5, 3))
        self.assert_bad("every label is 0", y=y * 0)
        self.write("mnist", self.data | {"y": with_value(y, 99, 10)})
        self.assert_refused(["--data", "mnist"], "the label 10 in row 99 is out of range.* 0 to 9")

    def test_values_that_are_not_finite(self):
        floats = measurements()
        for key, value in (("x", np.nan), ("test_y", -np.inf), ("test_x", 1e300)):
            bad = {key: with_value(floats[key], (7, 1), value, "float64")}
            self.assert_bad(f"{FILES[key]}: the value .* in row 7, column 1", base=floats, **bad)


if __name__ == "__main__":
    unittest.main()
