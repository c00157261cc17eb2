"""Patterns that join tables and arrays, --input-columns, and rows that do not fit in memory."""

import resource
import unittest

import numpy as np
from harness import BIN, csv_text, flowers
from test_cgroups import CgroupCase

MIB = 1 << 20
# In natural order, which is neither strcmp's nor strverscmp's.
NUMBERS = ("2", "9", "010", "11")
QUICK = ("--seed=1", "--steps=6", "--batch-size=8", "--layers=4", "--summary-steps=0")


class JoiningCase(CgroupCase):
    def fit(self, data, *arguments, **options):
        return self.train(f"--data={data}", *QUICK, *arguments, **options)

    def tool(self, name, *arguments, status=0):
        result = self.execute(BIN / f"mgpu_{name}", *arguments)
        self.assertEqual(result.returncode, status, result.stderr)
        if status:
            self.assertRegex(result.stderr, rf"\Amgpu_{name}: error: .+\n\Z")
        return result

    def predict(self, run, data, *arguments, output="out.npy", status=0):
        options = ("--model", run.folder, "--input", data, "--output", output)
        result = self.tool("predict", *options, *arguments, status=status)
        if status:
            return result.stderr
        return np.load(self.root / output) if output.endswith(".npy") else self.root / output

    def loss(self, run, *arguments):
        text = self.tool("eval", "--model-dir", run.folder, "--log-dir=", *arguments).stdout
        return float(text.split("test loss ")[1].split()[0])

    def little_memory(self, limit):
        """Options for a run that is told of the limit, and fails if it allocates more."""
        self.join_version_2(limit)
        if b"libasan" in (BIN / "mgpu_train").read_bytes():
            return {}

        def restrict():
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            resource.setrlimit(resource.RLIMIT_STACK, (2 * MIB, 2 * MIB))  # of each thread

        return {"preexec_fn": restrict}


class Tables(JoiningCase):
    HEADER = ("a", "b", "c", "label")

    def setUp(self):
        super().setUp()
        self.rows = flowers()
        self.put("all.csv", csv_text([self.HEADER, *self.rows]))
        for i, number in enumerate(NUMBERS):
            part = [self.HEADER, *self.rows[10 * i : 10 * i + 10]]
            self.put(f"t{number}.csv", csv_text([row[::-1] for row in part] if i == 2 else part))

    def test_parts_train_as_the_whole_does(self):
        self.put("t0.csv", csv_text([self.HEADER]))
        whole, parts = self.fit("all.csv"), self.fit("t*.csv")
        self.assertEqual(parts.state, whole.state)
        self.assertEqual(self.loss(parts), self.loss(whole))
        np.testing.assert_array_equal(self.predict(parts, "t*.csv"), self.predict(whole, "all.csv"))
        self.assertIn("replace the input", self.predict(parts, "t*.csv", output="t9.csv", status=2))
        self.put("t12.csv", csv_text([self.HEADER, *self.rows[:5]]))
        self.assertIn(
            "has changed", self.tool("eval", "--model-dir", parts.folder, status=2).stderr
        )
        again = self.start("--data=t*.csv", *QUICK, "--steps=9", "--model-dir", parts.folder)
        self.assertEqual(again.returncode, 2)
        self.assertIn("trained on other data", again.stderr)

    def test_a_fault_is_found_in_its_own_file(self):
        for text, pattern in (
            (
                "c,b,a,label\n1,2,3,rose\n1,2,-9999,iris\n",
                r"t12.csv, line 3, column 3 \(a\): -9999",
            ),
            ("a,b,c,label\n1,2,x,rose\n", "t12.csv, line 2"),
            ("a,b,d,label\n1,2,3,rose\n", "t12.csv has no column 'c'"),
            ("a,b,c,d,label\n1,2,3,4,rose\n", "t12.csv has 5 columns, but t2.csv has 4"),
            ("", "t12.csv"),
        ):
            self.put("t12.csv", text)
            self.assert_refused(["--data=t*.csv"], pattern)

    def test_patterns_that_are_refused(self):
        np.savez(self.root / "t3.npz", x=np.ones((2, 3)), y=np.ones(2))
        self.assert_refused(["--data=t*"], "t2.csv and t3.npz, which have different formats")
        self.assert_refused(["--data=u*.csv"], r"no file matches 'u\*.csv'")
        self.assert_refused(["--data", "t2.csv", "t9.csv"], "needs its quotes")
        self.assert_refused(["--data=t*.csv", "--results-file=t11.csv"], "that --data reads")
        self.assert_refused([f"--data=file://{self.root}/all.csv"], "is a URL")

    def test_a_name_with_brackets_is_no_pattern(self):
        self.put("t[29].csv", (self.root / "all.csv").read_text())
        self.assertEqual(self.fit("t[29].csv").state, self.fit("all.csv").state)

    def test_input_columns(self):
        chosen = [(c, a, label) for a, _, c, label in (self.HEADER, *self.rows)]
        expected = self.fit(self.put("chosen.csv", csv_text(chosen)))
        logits = self.predict(expected, "chosen.csv", "--logits")
        self.put("bare.csv", csv_text(self.rows))
        for data, columns in (("bare.csv", "3,1"), ("t*.csv", "c,a")):
            run = self.fit(data, "--input-columns", columns)
            self.assertEqual(run.state, expected.state)
            self.assertEqual(self.loss(run), self.loss(expected))
            np.testing.assert_array_equal(self.predict(run, data, "--logits"), logits)
        self.put("other.csv", csv_text([("p", "q", "r", "label"), *self.rows]))
        renamed = self.predict(run, "other.csv", "--logits", "--input-columns=r,p")
        np.testing.assert_array_equal(renamed, logits)
        self.assertIn("in place 2", self.predict(run, "all.csv", "--input-columns=a,c", status=2))
        for columns, pattern in (("a,z", "no column 'z'"), ("a,b,c,label", "no unused column")):
            self.assert_refused(["--data=all.csv", "--input-columns", columns], pattern)


class Arrays(JoiningCase):
    def setUp(self):
        super().setUp()
        random = np.random.default_rng(0)
        self.x = random.normal(size=(40, 2, 3)).astype(np.float32)
        self.y = random.normal(size=(40, 2))

    def save(self, x, y, **more):
        np.savez(self.root / "all.npz", x=np.concatenate(x), y=np.concatenate(y), **more)
        for number, inputs, targets in zip(NUMBERS, x, y, strict=True):
            np.savez(self.root / f"p{number}.npz", x=inputs, y=targets)

    def test_parts_train_as_the_whole_does(self):
        x, names = np.split(self.x, 4), np.array(["a", "bb"] * 15 + ["cccc"] * 10)
        labels = np.split(np.arange(40) % 3, 4)
        for inputs, targets in (
            (x, np.split(self.y, 4)),
            ([*x[:2], x[2].astype(float) / 3, x[3]], [labels[0].astype(np.uint8), *labels[1:]]),
            (x, [np.array(part.tolist()) for part in np.split(names, 4)]),
        ):
            self.save(inputs, targets)
            whole, parts = self.fit("all.npz"), self.fit("p*.npz")
            self.assertEqual(parts.state, whole.state)
        np.testing.assert_array_equal(self.predict(parts, "p*.npz"), self.predict(whole, "all.npz"))

    def test_npy_files_and_their_test_sets(self):
        arrays = {"x_train": self.x, "y_train": self.y, "x_test": -self.x, "y_test": -self.y}
        np.savez(self.root / "all.npz", **arrays)
        for i, number in enumerate(NUMBERS):
            (self.root / f"part{number}").mkdir()
            for name, array in arrays.items():
                np.save(self.root / f"part{number}/{name}.npy", array[10 * i : 10 * i + 10])
        whole, parts = self.fit("all.npz"), self.fit("part*")
        self.assertEqual(parts.state, whole.state)
        self.assertEqual(self.loss(parts), self.loss(whole))
        for name in ("x_test", "y_test"):
            (self.root / f"part2/{name}.npy").unlink()
        self.assert_refused(["--data=part*"], "only one of part2 and part9 has a test set")

    def test_parts_that_do_not_match(self):
        self.save(np.split(self.x, 4), np.split(self.y, 4))
        for x, y, pattern in (
            (self.x.reshape(40, 3, 2), self.y, r"p12.npz:x.npy, F32 \[40, 3, 2\], do not match"),
            (self.x.astype(np.uint8), self.y, "U8"),
            (self.x, np.array(["a"] * 40), "p12.npz:y.npy are texts"),
        ):
            np.savez(self.root / "p12.npz", x=x, y=y)
            self.assert_refused(["--data=p*.npz"], pattern)


class LittleMemory(JoiningCase):
    def test_arrays_larger_than_the_memory(self):
        x = np.random.default_rng(0).normal(size=(2048, 2048)).astype(">f4")
        np.savez(self.root / "p0.npz", x=x, y=x[:, 0])
        np.savez(self.root / "all.npz", x=np.tile(x, (4, 1)), y=np.tile(x[:, 0], 4))
        for i in (1, 2, 3):
            (self.root / f"p{i}.npz").symlink_to("p0.npz")
        expected = self.fit("all.npz", "--threads=1").state
        limit = self.little_memory(56 * MIB)
        for data in ("p*.npz", "all.npz"):
            self.assertEqual(self.fit(data, "--threads=1", **limit).state, expected)

    def test_tables_larger_than_the_memory(self):
        digits = np.random.default_rng(0).integers(0, 10, (64, 2000)).tolist()
        self.put("t0.csv", csv_text([[*row, row[0] + 0.5] for row in digits]) * 16)
        for i in (1, 2, 3):
            (self.root / f"t{i}.csv").symlink_to("t0.csv")
        self.put("all.csv", (self.root / "t0.csv").read_bytes() * 4)
        expected = self.fit("all.csv", "--threads=1").state
        limit = self.little_memory(56 * MIB)
        for data in ("t*.csv", "all.csv"):
            self.assertEqual(self.fit(data, "--threads=1", **limit).state, expected)


if __name__ == "__main__":
    unittest.main()
