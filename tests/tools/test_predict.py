"""mgpu_predict, and mgpu_eval on users' own files."""

import csv
import re
import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, FILES, Case, csv_text, flowers, forward
from safetensors.numpy import load_file

REFERENCE = Path(__file__).parents[1] / "fixtures/checkpoints"
HEADER = ["length", "width", "mass", "kind"]
LEARN = ("--lr=0.03", "--steps=150", "--summary-steps=0", "--eval-steps=0")


class PredictCase(Case):
    rows = flowers()
    x = np.array([row[:3] for row in rows])
    names = tuple(row[3] for row in rows)

    def fit(self, labels=names, *arguments, header=HEADER):
        rows = [[*row[:3], label] for row, label in zip(self.rows, labels, strict=True)]
        return self.train(
            "--data", self.put("table.csv", csv_text([header, *rows])), *LEARN, *arguments
        )

    def call(self, model, source, output, *arguments):
        files = ("--model", model, "--input", source, "--output", output)
        return self.execute(BIN / "mgpu_predict", "--devices=cpu", *files, *arguments)

    def predict(self, model, source, *arguments, output="out.npy"):
        result = self.call(model, source, output, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        if output.endswith(".npy"):
            return np.load(self.root / output)
        with open(self.root / output, encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))


class Predict(PredictCase):
    def test_a_checkpoint_alone_matches_columns_and_names_classes(self):
        run = self.fit()
        shutil.copy(run.checkpoint, self.root / "alone")
        logits = forward(run.weights, run.standardized(self.x), 1)[-1]
        shutil.rmtree(run.folder)
        table = [HEADER, *self.rows]
        np.save(self.root / "x.npy", np.asfortranarray(self.x))
        np.savez(self.root / "x.npz", self.x)
        for source in (
            "table.csv",
            "x.npy",
            "x.npz",
            self.put("turned.csv", csv_text([["id", *row[2::-1]] for row in table], ";")),
            self.put("upper.csv", csv_text([row[:3] for row in table]).upper()),
            self.put("unlabelled.csv", csv_text([HEADER, *([*row[:3], ""] for row in self.rows)])),
            self.put("bare.csv", csv_text(self.x)),
            self.put("labelled.csv", csv_text(self.rows)),
        ):
            with self.subTest(source):
                np.testing.assert_allclose(
                    self.predict("alone", source, "--logits"), logits, 0, 1e-4
                )
        self.assertEqual(tuple(self.predict("alone", "table.csv")), self.names)
        lines = self.predict("alone", "table.csv", output="new/out.csv")
        self.assertEqual(lines, [["kind"], *([name] for name in self.names)])
        header, *lines = self.predict("alone", "table.csv", "--logits", output="out.csv")
        self.assertEqual(header, ["daisy", "iris", "rose"])
        exact = self.predict("alone", "table.csv", "--logits")
        np.testing.assert_array_equal(np.array(lines, np.float32), exact)
        np.save(self.root / "x.npy", self.x[0])
        for source in ("x.npy", self.put("one.csv", csv_text(table[:2]))):
            self.assertEqual(tuple(self.predict("alone", source)), self.names[:1])

    def test_whole_numbers_come_back_as_they_were(self):
        labels = [{"daisy": -1, "iris": 5, "rose": 30}[name] for name in self.names]
        run = self.fit(labels)
        self.assertEqual(self.predict(run.folder, "table.csv").tolist(), labels)
        self.assertEqual(self.predict(run.folder, "table.csv", output="a.csv")[1], [str(labels[0])])

    def test_names_stay_text_in_a_spreadsheet_and_are_read_back(self):
        for names, cells in [
            (["=1+1", "007", "1-2"], ["'=1+1", "'007", "'1-2"]),
            (['"a,""b"""', "猫", "7"], ['a,"b"', "猫", "7"]),
        ]:
            order = np.unique(self.names, return_inverse=True)[1]
            run = self.fit([names[i] for i in order], header=[*HEADER[:3], "@kind"])
            lines = self.predict(run.folder, "table.csv", output="out.csv")
            self.assertEqual(lines, [["'@kind"], *([cells[i]] for i in order)])
            heading, *written = (self.root / "out.csv").read_text("utf-8-sig").splitlines()
            self.assertEqual(
                self.fit(written, header=[*HEADER[:3], heading]).contents, run.contents
            )

    def test_values_have_their_targets_names(self):
        self.put("table.csv", csv_text([HEADER, *self.rows]))
        run = self.train("--data=table.csv", "--label-column=mass,length", "--ignore-columns=kind")
        header, *lines = self.predict(run.folder, "table.csv", output="out.csv")
        self.assertEqual(header, ["mass", "length"])
        tensors = load_file(run.checkpoint)
        outputs = forward(run.weights, run.standardized(self.x[:, 1]), 1)[-1]
        expected = outputs * tensors["mlp/targets/deviation"] + tensors["mlp/targets/mean"]
        np.testing.assert_allclose(np.array(lines, float), expected, 0, 1e-5)
        bare = self.predict(run.folder, self.put("bare.csv", csv_text(self.rows)))
        np.testing.assert_allclose(bare, expected, 0, 1e-5)

    def test_models_that_have_no_names(self):
        run, x = self.train(), self.data["test_x"]
        classes = forward(run.weights, x)[-1].argmax(1).tolist()
        self.assertEqual(self.predict(run.folder, "data/" + FILES["test_x"]).tolist(), classes)
        rows = [["id", "label", *(f"p{i}" for i in range(20))]]
        self.put("a.csv", csv_text(rows + [[7, 0, *row.flat] for row in x]))
        self.assertEqual(self.predict(run.folder, "a.csv", "--ignore-columns=id").tolist(), classes)
        images = load_file(REFERENCE / "test_images.safetensors")["images"]
        self.put("kaggle.csv", csv_text(images.reshape(32, -1)))
        logits = load_file(REFERENCE / "relative/expected.safetensors")["logits"]
        found = self.predict(REFERENCE / "relative", "kaggle.csv", "--activation=relu")
        np.testing.assert_allclose(found, logits, 0, 1e-4)

    def test_scaled_floats_are_not_scaled_again(self):
        run, x = self.train(), self.data["test_x"]
        np.save(self.root / "unit.npy", x.astype(np.float32) / 255)
        with self.assertRaisesRegex(AssertionError, "--input-scale 1 if they are scaled already"):
            self.predict(run.folder, "unit.npy")
        found = self.predict(run.folder, "unit.npy", "--logits", "--input-scale=1")
        np.testing.assert_allclose(found, forward(run.weights, x)[-1], 0, 1e-4)

    def test_refusals_leave_the_output_as_it_was(self):
        model, old = self.fit().folder, self.put("old.csv", "as it was")
        values = self.fit(self.x.sum(1)).folder
        np.save(self.root / "x.npy", self.x.T)
        for arguments, pattern in [
            (("nowhere", "table.csv", old), "nowhere"),
            ((model, "nowhere", old), "nowhere"),
            ((model, "table.csv", "out.txt"), "end it in .npy, .csv or .nc"),
            ((model, "table.csv", "./table.csv"), "would replace the input"),
            ((model, "x.npy", old), r"\[3, 40\], but the model takes 3"),
            ((model, self.put("a.csv", "length,mass\n1,2\n"), old), "no column 'width'"),
            ((model, self.put("b.csv", "1,2,3,4,5\n"), old), "5 columns of inputs"),
            ((model, self.put("c.csv", "1,2,3\n1,,3\n"), old), "line 2, column 2"),
            ((model, "table.csv", old, "--task=regress"), "contradicts"),
            ((values, "table.csv", old, "--logits"), "predicts values"),
        ]:
            with self.subTest(arguments):
                result = self.call(*arguments)
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertRegex(result.stderr, rf"\Amgpu_predict: error: .*{pattern}.*\n\Z")
        self.env |= self.with_faults(call="write", path="old.csv", action=28)
        self.assertEqual(self.call(model, "table.csv", old).returncode, 1)
        self.assertEqual([path.read_text() for path in self.root.glob("old*")], ["as it was"])


class Evaluate(PredictCase):
    def score(self, *arguments):
        result = self.execute(BIN / "mgpu_eval", "--devices=cpu", "--model-dir", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        loss, rows = re.search(r"test loss (\S+).*\((\d+) rows", result.stdout).groups()
        return float(loss), int(rows)

    def test_the_held_out_rows_stay_the_same(self):
        job = ("--label-column=2", "--seed=5", "--data=table.csv")
        self.put("table.csv", csv_text([[a, name, b, c] for a, b, c, name in self.rows]))
        whole = self.train(*job, "--steps=6")
        self.train_in("parts", *job, "--steps=2")
        parts = self.train_in("parts", *job, "--steps=6")
        self.assertEqual((parts.bits, parts.metrics), (whole.bits, whole.metrics))
        shutil.copy(self.root / "table.csv", self.root / "moved.csv")
        for arguments in ((), ("--data=moved.csv",)):
            loss, rows = self.score("parts", *arguments)
            self.assertAlmostEqual(loss, whole.metrics["test_loss"], 6)
            self.assertEqual(rows, 4)

    def test_other_data_is_scored_whole_and_by_name(self):
        run = self.fit()
        table = [HEADER, *(row for row in self.rows if row[3] != "daisy")]
        self.put("new.csv", csv_text([row[::-1] for row in table]))
        (self.root / "table.csv").unlink()
        for option in ("--data", "--test-data"):
            loss, rows = self.score(run.folder, option, "new.csv")
            self.assertLess(loss, 0.05)
            self.assertEqual(rows, len(table) - 1)


if __name__ == "__main__":
    unittest.main()
