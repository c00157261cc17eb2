"""The bounds of a model's inputs, through mgpu_train, mgpu_ckpt and mgpu_predict."""

import json
import shutil
import unittest
from pathlib import Path

import numpy as np
from harness import csv_text
from numpy.testing import assert_array_equal
from safetensors import safe_open
from test_weights import WeightsCase, chain

RELEASED = Path(__file__).resolve().parents[1] / "release/0.1/stored"
RANDOM = np.random.default_rng(0)
ROWS = np.round(RANDOM.normal(size=(60, 2)) * [1, 10] + [0, 1e5], 3)
NEW = RANDOM.normal(size=(200, 2)) * [3, 30] + [0, 1e5]


def counts(x, trained_on, margin=0):
    low, high = trained_on.min(0), trained_on.max(0)
    more = margin * (high - low)
    return ((x < low - more) | (x > high + more)).sum(1, keepdims=True)


class Bounds(WeightsCase):
    def train_on(self, rows, *arguments, names="ab"):
        name = f"rows{self.runs}.csv"
        self.put(name, csv_text([[*names, "y"], *([*row, sum(row) % 1] for row in rows.tolist())]))
        test = self.put("test.csv", csv_text([["a", "b", "y"], [50, 0, 0.5], [-50, 2e5, 0.25]]))
        options = ("--label-column=y", "--layers=4", "--steps=2", "--test-data", test)
        return self.train("--data", name, *options, *arguments)

    def outside(self, model, x, *arguments):
        np.save(self.root / "x.npy", x)
        return self.predict(model, "--outside-bounds", *arguments)

    def test_rows_are_counted_against_the_training_rows_alone(self):
        for arguments in ((), ("--standardize=false", "--input-scale=1e-5")):
            run = self.train_on(ROWS, *arguments)
            assert_array_equal(self.outside(run.folder, NEW), counts(NEW, ROWS))
            for rows in (ROWS, ROWS.astype(np.float32)):
                self.assertFalse(self.outside(run.folder, rows).any())
        found = self.outside(run.folder, NEW, "--bounds-margin=0.5")
        assert_array_equal(found, counts(NEW, ROWS, 0.5))
        self.assert_not_run("no effect without --outside-bounds", run.folder, "--bounds-margin=1")
        self.assert_not_run("--logits", run.folder, "--outside-bounds", "--logits")

        self.put("new.csv", csv_text([["b", "a"], [1e5, 0], [1e5, "NA"], [0, 9]]))
        files = ("--model", run.folder, "--input=new.csv", "--output=flags.csv", "--devices=cpu")
        printed = self.tool("predict", *files, "--outside-bounds", "--drop-missing").stdout
        self.assertIn(" 1 of 2 rows have an input outside", printed)
        self.assertEqual(
            (self.root / "flags.csv").read_text().split(), ["outside", "0", "nan", "2"]
        )

    def test_the_spreads_of_many_outputs_are_summarised_by_variable(self):
        names = [*(f"T_{level}" for level in range(20)), *(f"q_{level}" for level in range(9)), "p"]
        values = np.random.default_rng(0).normal(size=(20, 31)) * np.repeat([1, 1e-3], [21, 10])
        self.put("wide.csv", csv_text([["x", *names], *values]))
        run = self.train("--data=wide.csv", "--label-column", ",".join(names), "--members=2")
        files = ("--model", run.folder, "--input=wide.csv", "--output=y.npy")
        lines = self.tool("predict", *files, "--ensemble=spread").stdout.splitlines()[-4:-1]
        spreads = np.split(np.load(self.root / "y.npy"), [20, 29], axis=1)
        groups = ("T_0 to T_19", "q_0 to q_8", "p")
        for line, spread, group in zip(lines, spreads, groups, strict=True):
            *numbers, name = line.split(maxsplit=4)[2:]
            self.assertEqual(name, group)
            np.testing.assert_allclose(np.double(numbers), [spread.mean(), spread.max()], 1e-4)

    def test_a_spread_is_summarised(self):
        random = np.random.default_rng(0)
        np.save(self.root / "x.npy", ROWS)
        for outputs in (24, 25):
            np.savez(self.root / "d.npz", x=ROWS, y=random.normal(size=(len(ROWS), outputs)))
            run = self.train("--data=d.npz", "--standardize", "--members=2", "--steps=1")
            files = ("--model", run.folder, "--input=x.npy", "--output=y.npy", "--devices=cpu")
            lines = self.tool("predict", *files, "--ensemble=spread").stdout.splitlines()
            spread = np.load(self.root / "y.npy").reshape(-1, 24 if outputs == 24 else 1)
            printed = [
                list(map(float, line.split()[2:4])) for line in lines[-1 - len(spread.T) : -1]
            ]
            np.testing.assert_allclose(np.transpose(printed), [spread.mean(0), spread.max(0)], 1e-4)

    def test_they_are_listed_and_survive_exports_and_imports(self):
        rows = ROWS - [0, 1e5]
        run = self.train_on(rows)
        with safe_open(run.checkpoint, "np") as file:
            saved = json.loads(file.metadata()["input_bounds"])
        np.testing.assert_allclose([saved["lowest"], saved["highest"]], [rows.min(0), rows.max(0)])
        listed = self.tool("ckpt", "list", run.folder).stdout
        self.assertIn(f"  b: {rows[:, 1].min():.7g} to {rows[:, 1].max():.7g}\n", listed)
        new = NEW - [0, 1e5]
        for kind, name in (("onnx", "out.onnx"), ("torch", "out.safetensors"), ("tf", "out")):
            self.tool("ckpt", "export", f"--format={kind}", run.folder, name)
            self.tool("ckpt", "import", name, f"{kind}.imported")
            for model in (name, f"{kind}.imported"):
                assert_array_equal(self.outside(model, new), counts(new, rows), model)
        self.assertNotIn("lowest", self.tool("ckpt", "list", "out.safetensors").stdout)

    def test_an_ensemble_and_a_warm_start_have_those_of_all_their_rows(self):
        first, second = self.train_on(ROWS[:8]), self.train_on(ROWS[8:16])
        self.tool("ckpt", "import", first.folder, second.folder, "both")
        warm = self.train_on(ROWS[8:16, ::-1], "--warm-start-from", first.folder, names="ba")
        assert_array_equal(self.outside("both", ROWS), counts(ROWS, ROWS[:16]))
        assert_array_equal(self.outside(warm.folder, ROWS[:, ::-1]), counts(ROWS, ROWS[:16]))

    def test_a_model_without_any_is_refused_by_name(self):
        self.save(chain("02", [2, 4, 3]))
        self.tool("ckpt", "import", "--activation=tanh", "w", "imported")
        self.assert_not_run("imported has no bounds", "imported", "--outside-bounds")
        self.assertFalse((self.root / "y.npy").exists())

        shutil.copytree(RELEASED, self.root, dirs_exist_ok=True)
        flag = ("predict", "--model=classes", "--input=flowers.csv", "--output=y.npy")
        flag += ("--outside-bounds", "--devices=cpu")
        self.assertIn("has no bounds", self.tool(*flag, status=2).stderr)
        resume = ("--config=classes/run.json", "--model-dir=classes", "--steps=11", "--devices=cpu")
        self.tool("train", *resume)
        self.tool(*flag)
        self.assertGreater((np.load(self.root / "y.npy") == 0).mean(), 0.7)


if __name__ == "__main__":
    unittest.main()
