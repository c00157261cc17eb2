"""Fill values and missing cells, in tables and arrays, and in each tool that reads data."""

import json
import unittest

import numpy as np
from harness import BIN, Case, crc32c, csv_text, flowers
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

HEADER = ["u", "v", "w", "y"]
CLEAN = np.round(np.random.default_rng(0).normal(size=(40, 4)), 3)
BAD_ROWS = [7, 20, 39]
KEPT = np.delete(CLEAN, BAD_ROWS, 0)


def table_with(cell, column=1, rows=CLEAN):
    cells = [list(row) for row in rows]
    for row in BAD_ROWS:
        cells[row][column] = cell
    return csv_text([HEADER, *cells])


def array_with(value, column=1):
    array = CLEAN.copy()
    array[BAD_ROWS, column] = value
    return array


class MissingCase(Case):
    def on(self, contents, *arguments):
        return self.train("--data", self.put("t.csv", contents), "--steps=2", *arguments)

    def save(self, array, dtype="f8", order="C"):
        (self.root / "arrays").mkdir(exist_ok=True)
        np.save(self.root / "arrays/x.npy", np.array(array[:, :3], dtype, order=order))
        np.save(self.root / "arrays/y.npy", array[:, 3])
        return "--data=arrays", "--steps=2"


class Training(MissingCase):
    def test_a_fill_value_is_refused_or_dropped(self):
        expected = self.on(csv_text([HEADER, *KEPT])).state
        fills = "9.96921e+36 1e+20 -1e+34 -9999 -999.9 -99.99 99999 -32768 -9.99e+08 -999.25"
        for i, fill in enumerate(fills.split()):
            column = 1 + i % 3
            text = table_with(fill, column)
            place = rf"t.csv, line 9, column {column + 1} \({HEADER[column]}\)"
            pattern = f"{place}: {fill.replace('+', '.')} seems a fill value"
            self.assert_refused(["--data", self.put("t.csv", text)], pattern)
            for option in ("--drop-missing", f"--missing-value={fill}"):
                with self.subTest(fill, option=option):
                    run = self.on(text, option)
                    self.assertEqual(run.state, expected)
                    self.assertIn("3 of 40 rows have a missing value, and are dropped", run.stderr)
            self.assertIn("[36, 3]", self.on(text, "--missing-value=none").stdout)

    def test_values_that_only_look_like_one(self):
        for values in (
            [1e18, 1e19, 1e20],
            [1e14, 1e17, 1e20],
            [-9999, -7000, 5000],
            [9999, 12, 4000],
            [-32768, 31000, 5],
            [999, 0, 1],
            [1e20],
        ):
            rows = [[values[i % len(values)], *row[1:]] for i, row in enumerate(CLEAN)]
            self.assertIn("[36, 3]", self.on(csv_text(rows)).stdout, values)

    def test_the_only_negative_value(self):
        text = table_with(-9999, rows=np.abs(CLEAN) * 1e5)
        self.assert_refused(["--data", self.put("t.csv", text)], "-9999 seems a fill value")

    def test_cells_with_no_value(self):
        expected = self.on(csv_text([HEADER, *KEPT])).state
        for cell in ("", "NA", "nan", "-inf", "#N/A", "NULL"):
            for column in (0, 3):
                text = table_with(cell, column)
                pattern = f"line 9, column {column + 1}.* give --drop-missing"
                self.assert_refused(["--data", self.put("t.csv", text)], pattern)
                for option in ("--drop-missing", "--missing-value=-1"):
                    self.assertEqual(self.on(text, option).state, expected, (cell, option))
        for cell in ("M", "-1.0"):
            self.assertEqual(self.on(table_with(cell), "--missing-value=-1,M").state, expected)
        self.assertIn("[36, 2]", self.on(table_with("NA"), "--ignore-columns=v").stdout)
        for text, pattern in {
            table_with("abc"): "line 9, .* 'abc' is not a number",
            csv_text([HEADER, [1, "", 2, 3], [1, 2, "NA", 3]]): "every row .* has a missing value",
        }.items():
            self.assert_refused(["--data", self.put("t.csv", text), "--drop-missing"], pattern)

    def test_two_fill_values_in_a_column(self):
        text = table_with(-9999).replace("-9999", "1e20", 1)
        self.assertIn("3 of 40 rows", self.on(text, "--drop-missing").stderr)
        self.assert_refused(["--data=t.csv", "--missing-value=1e20"], "line 22, .* -9999 seems")

    def test_a_class_that_only_dropped_rows_have_is_gone(self):
        rows = flowers()
        expected = self.on(csv_text(row for i, row in enumerate(rows) if i not in BAD_ROWS)).state
        for row in BAD_ROWS:
            rows[row][3] = "NA"
        self.assertIn("'NA' is taken as a class", self.on(csv_text(rows)).stderr)
        self.assertEqual(self.on(csv_text(rows), "--drop-missing").state, expected)
        for row in BAD_ROWS:
            rows[row][2:] = [1e20, "tulip"]
        self.assertEqual(self.on(csv_text(rows), "--drop-missing").state, expected)
        x, names = np.array([row[:3] for row in rows]), np.array([row[3] for row in rows])
        np.savez(self.root / "a.npz", x=x, y=names)
        run = self.train("--data=a.npz", "--steps=2", "--drop-missing", "--standardize")
        self.assertEqual(run.state, expected)

    def test_arrays(self):
        for dtype, order, value, column in (
            ("f4", "C", 9.96921e36, 1),
            ("f8", "F", 1e20, 2),
            ("i2", "C", -9999, 0),
            ("f8", "C", -9999, 3),
            ("f4", "F", np.nan, 1),
        ):
            expected = self.train(*self.save(KEPT, dtype, order)).state
            job = self.save(array_with(value, column), dtype, order)
            name = "xxxy"[column]
            self.assert_refused(job, f"{name}.npy.* row 7, column {column % 3}.*--drop-missing")
            self.assertEqual(self.train(*job, "--drop-missing").state, expected)
            self.assertEqual(self.train(*job, f"--missing-value={value}").state, expected)

    def test_a_test_set(self):
        clean, test = csv_text([HEADER, *CLEAN]), self.put("test.csv", csv_text([HEADER, *KEPT]))
        expected = self.on(clean, "--test-data", test).metrics
        self.put(test, table_with(-9999))
        self.assert_refused(["--data=t.csv", "--test-data", test], "test.csv, line 9, column 2")
        self.assertEqual(self.on(clean, "--test-data", test, "--drop-missing").metrics, expected)

    def test_a_run_from_before_these_options_keeps_its_rows_and_units(self):
        old = ("--missing-value=none", "--standardize=false")
        text = table_with(-9999)
        whole, run = self.on(text, *old, "--steps=6"), self.on(text, *old)
        with safe_open(run.checkpoint, "np") as file:
            metadata = file.metadata()
        note = json.loads(metadata["note"])
        del note["config"]["missing_value"], note["config"]["drop_missing"]
        del metadata["mgpu_metadata_checksum"]
        metadata["note"] = json.dumps(note)
        total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
        metadata["mgpu_metadata_checksum"] = f"{total % 2**32:08x}"
        save_file(load_file(run.checkpoint), run.checkpoint, metadata)
        for steps in (4, 6):
            self.train_in(run.folder, "--data=t.csv", f"--steps={steps}")
        self.assertEqual(run.state, whole.state)
        job = ("--model-dir", run.folder, "--data=t.csv", "--steps=8", "--drop-missing")
        self.assertIn("--drop-missing true contradicts", self.start(*job).stderr)


class OtherTools(MissingCase):
    def tool(self, name, *arguments, status=0):
        result = self.execute(BIN / name, "--devices=cpu", *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout + result.stderr

    def predict(self, run, source, *arguments, output="out.npy", status=0):
        files = ("--model", run.folder, "--input", source, "--output", output)
        shown = self.tool("mgpu_predict", *files, *arguments, status=status)
        return np.load(self.root / output) if status == 0 and output == "out.npy" else shown

    def test_scoring_drops_what_training_did(self):
        for option in ("--drop-missing", "--missing-value=-9999"):
            run = self.on(table_with(-9999), option)
            loss = self.tool("mgpu_eval", "--model-dir", run.folder).split("test loss ")[1]
            self.assertAlmostEqual(float(loss.split()[0]), run.metrics["test_loss"], 5)
        run = self.on(csv_text([HEADER, *CLEAN]))
        job = ("--model-dir", run.folder, "--test-data", self.put("b.csv", table_with(1e20)))
        self.assertIn("line 9, column 2 (v): 1e+20", self.tool("mgpu_eval", *job, status=2))
        self.assertIn("(37 rows", self.tool("mgpu_eval", *job, "--drop-missing"))

    def test_predictions_keep_their_rows(self):
        run = self.on(csv_text([HEADER, *CLEAN]))
        expected = self.predict(run, "t.csv")
        np.testing.assert_array_equal(self.predict(run, self.put("a", table_with("", 3))), expected)
        expected[BAD_ROWS] = np.nan
        np.save(self.root / "x.npy", array_with(1e20)[:, :3])
        for source in (self.put("a", table_with(-9999)), self.put("b", table_with("")), "x.npy"):
            self.assertIn("--drop-missing", self.predict(run, source, status=2))
            np.testing.assert_array_equal(self.predict(run, source, "--drop-missing"), expected)

    def test_a_row_with_no_class(self):
        for names, absent in (("xyz", ""), ([-1, 0, 1], np.iinfo(np.int64).min)):
            rows = [[*row[:3], names[i % 3]] for i, row in enumerate(CLEAN)]
            run = self.on(table_with(-9999, rows=rows), "--missing-value=-9999")
            self.assertEqual(
                np.flatnonzero(self.predict(run, "t.csv") == absent).tolist(), BAD_ROWS
            )
            self.assertIn("3 of 40 rows", self.predict(run, "t.csv", output="out.csv"))
            lines = np.array((self.root / "out.csv").read_text().split()[1:])
            self.assertEqual(np.flatnonzero(lines == "NA").tolist(), BAD_ROWS)

    def test_one_row_is_judged_by_the_training_rows(self):
        one = self.put("one.csv", "u,v,w\n1,1e20,1\n")
        run = self.on(csv_text([HEADER, *CLEAN]))
        self.assertIn("line 2, column 2 (v)", self.predict(run, one, status=2))
        run = self.on(csv_text([HEADER, *CLEAN * [1, 1e20, 1, 1]]))
        self.assertTrue(np.isfinite(self.predict(run, one)).all())


if __name__ == "__main__":
    unittest.main()
