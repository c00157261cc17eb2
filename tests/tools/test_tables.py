"""CSV and TSV files, as people and programs write them."""

import gzip
import unittest

import numpy as np
from harness import Case, csv_text, flowers, forward

HEADER = ["length", "width", "mass", "label"]


def spelt(rows, spell):
    return [[spell(cell) if isinstance(cell, float) else cell for cell in row] for row in rows]


def changed(rows, row, column, cell):
    rows = [list(cells) for cells in rows]
    rows[row][column : column + 1] = [] if cell is None else [cell]
    return rows


class TableCase(Case):
    rows = flowers()

    def on(self, contents, *arguments, name="table.csv"):
        return self.train("--data", self.put(name, contents), "--steps=3", "--layers=4", *arguments)

    def assert_bad(self, contents, pattern, *arguments):
        self.assert_refused(["--data", self.put("bad.csv", contents), *arguments], pattern)


class Spellings(TableCase):
    def test_each_gives_the_bits_of_the_same_arrays(self):
        rows, table = self.rows, [HEADER, *self.rows]
        x, names = np.array([row[:3] for row in rows]), [row[3] for row in rows]
        np.savez(self.root / "arrays.npz", x=x, y=np.unique(names, return_inverse=True)[1])
        expected = self.train("--data=arrays.npz", "--steps=3", "--layers=4", "--standardize").bits
        clean = csv_text(table)
        commas = spelt(table, lambda value: str(value).replace(".", ","))
        fortran = spelt(rows, lambda value: f"{value:15.7E}".replace("E", "D"))
        quoted = [[f'"{cell}"' for cell in row] for row in commas]
        for name, contents in {
            "clean": clean,
            "tabs": csv_text(table, "\t"),
            "bars": csv_text(table, "|"),
            "semicolons and decimal commas": csv_text(commas, ";"),
            "tabs and decimal commas": csv_text(commas, "\t"),
            "spaces and decimal commas": csv_text(commas[1:], " "),
            "quotes and decimal commas": csv_text(quoted),
            "byte-order mark": csv_text([row[3:] + row[:3] for row in table]).encode("utf-8-sig"),
            "UTF-16": clean.replace("\n", "\r\n").encode("utf-16"),
            "UTF-16, big-endian": ("\ufeff" + clean).encode("utf-16-be"),
            "old Mac line ends": clean.replace("\n", "\r"),
            "no last line end": clean.rstrip(),
            "blank rows": "\n" + clean.replace("\n", "\n \n,,,\n"),
            "title": "Flowers, measured in 2024\n" + clean,
            "title from a spreadsheet": "Flowers,,,\nRows,40,,\n,,,\n" + clean,
            "title as wide as the table": "Flowers of the field\n" + csv_text(table, " "),
            "title that is a number": "2024\n" + clean.replace("label", "kind"),
            "title with a number": "Results of run 42\na b c d\n" + csv_text(rows, " "),
            "title with as many words": "Flowers of the field\na b c d\n" + csv_text(rows, " "),
            "title and no header": "Flowers\n" + csv_text(rows),
            "separator line": "sep=;\n" + csv_text(commas, ";"),
            "comments": "# made by a code\n# a b c d\n" + csv_text(rows, " ") + "# the end\n",
            "no header": csv_text(rows),
            "padding": csv_text(table, " ,\t "),
            "Fortran": csv_text(fortran, "  "),
            "last separator": clean.replace("\n", ",\n"),
            "pandas's row numbers": csv_text([[i or "", *row] for i, row in enumerate(table)]),
            "pandas's column numbers": csv_text([range(4), *rows]),
            "numbers as names": csv_text([[400, 410, 420, "Label"], *rows]),
            "gzip": gzip.compress(clean.encode()),
        }.items():
            with self.subTest(name):
                self.assertEqual(self.on(contents).bits, expected)

    def test_the_header_decides_between_a_comma_and_a_space(self):
        rows = "1,5 kg\n2,25 lb\n3,5 kg\n"
        self.assertIn("kg (2 rows), lb", self.on("x unit\n" + rows).stdout)
        self.assertIn("25 lb (1 row), 5 kg", self.on("x,mass\n" + rows).stdout)
        self.assert_bad(rows, "line 1: the comma in '1,5 kg' may be decimal or end a cell")
        self.assert_bad("Masses\nkg 1,5\nlb 2,25\n", "line 2: .*'kg 1,5'", "--label-column=1")
        self.assert_bad("1,5 big cat\n2,25 small dog\n", "may be decimal or end a cell")
        self.assertIn("kg (2 rows), lb", self.on(rows.replace(" ", " 7 ")).stdout)
        self.assertIn("class 1 (2 rows)", self.on("1,class 1\n2,class 2\n3,class 1\n").stdout)
        self.assertIn("5 kg (2)", self.on(rows.replace(",", ", ")).stdout)

    def test_titles_above_narrow_tables(self):
        titles = ["Flowers, measured in 2024", "Flowers, leaves, stems", "Results, 2024"]
        titles += ["Roses, irises, daisies, others"]
        above_a_header = ["2024, spring", "Rows,40", "Flowers, wild\nRows,40"]
        above_a_header += ["Run,7,final", "Flowers\nRows,40\nDate,2024-05-01"]
        values = [[*row[:3], row[0] * 3] for row in self.rows]
        for width, rows in ((2, self.rows), (3, self.rows), (2, values)):
            body = csv_text(row[-width:] for row in rows)
            header, expected = csv_text([["a", "b", "kind"][-width:]]), self.on(body).bits
            texts = [f"{title}\n{header}{body}" for title in titles + above_a_header]
            texts += [f"{title}\n{body}" for title in titles]
            texts += [f"Run 42\n{header}{body}".replace(",", " ")]
            for text in texts:
                with self.subTest(text[:70]):
                    self.assertEqual(self.on(text).bits, expected)

    def test_rows_that_span_the_pieces_in_which_a_file_is_read(self):
        x = np.random.default_rng(0).normal(size=(300, 201))
        np.savetxt(self.root / "wide.dat", x)
        np.savez(self.root / "wide.npz", x=x[:, :-1], y=x[:, -1])
        text, arrays = (self.train("--data", f"wide.{end}", "--epochs=1") for end in ("dat", "npz"))
        self.assertEqual((text.bits, text.metrics), (arrays.bits, arrays.metrics))


class Faults(TableCase):
    def test_a_bad_cell_or_row_is_refused_with_its_place(self):
        values = [[*row[:3], row[0] + row[1]] for row in self.rows]
        for rows, row, column, cell, fault in [
            (self.rows, 0, 1, "", "is empty"),
            (self.rows, 0, 0, "abc", "'abc' is not a number"),
            (self.rows, 0, 3, None, "has 3 cells"),
            (self.rows, 7, 2, "NaN", "'NaN' is not a number"),
            (self.rows, 7, 0, "#N/A", "'#N/A' is not a number"),
            (self.rows, 7, 2, "1e39", "too large"),
            (self.rows, 7, 1, "1\0", "zero byte"),
            (self.rows, 7, 3, "", "is empty"),
            (self.rows, 7, 3, "nan", "missing value"),
            (self.rows, 7, 3, '"open', "never closed"),
            (self.rows, 39, 4, 1.5, "has 5 cells"),
            (values, 7, 3, "n/a", "'n/a' is not a number"),
        ]:
            for top in ([HEADER], []):
                pattern = f"bad.csv, line {row + 1 + len(top)}, column {column + 1}.*{fault}"
                self.assert_bad(csv_text(top + changed(rows, row, column, cell)), pattern)

    def test_lines_count_as_in_an_editor(self):
        rows = changed(changed(self.rows, 0, 3, '"two\r\nlines"'), 1, 1, "x")
        text = "Title\r\n\r\n" + csv_text([HEADER, *rows])
        self.assert_bad(text, r"line 6, column 2 \(width\): 'x'")

    def test_a_number_that_could_mean_two_things(self):
        self.assert_bad("a;b\n1,5;0\n1.234;1\n", "line 3, column 1.* line 2, column 1 has a comma")
        self.assert_bad('a,b\n"1,234",0\n7,1\n', "line 2, column 1: .*thousands")

    def test_files_that_are_no_table_of_data(self):
        table = [HEADER, *self.rows]
        self.assert_bad("", "has no rows")
        self.assert_bad(csv_text([HEADER]), "has only a header")
        self.assert_bad("1\n2\n", "no column for inputs")
        self.assert_bad(csv_text([HEADER[1:], *self.rows]), "line 2, .* the header has 3")
        self.assert_bad(csv_text(table).encode("utf-16-le"), "zero byte .* in UTF-8")
        self.assert_bad(csv_text(changed(table, 0, 1, "mass")), "several columns called 'mass'")
        self.assert_bad(csv_text(changed(table, 5, 3, "é")).encode("latin-1"), "line 6.*not UTF-8")


class Columns(TableCase):
    def test_the_label_by_name_or_number(self):
        expected = self.on(csv_text([HEADER, *self.rows])).bits
        table = [["id", "a", "kind, short", "b", "c"]]
        table += [[f"row{i}", a, name, b, c] for i, (a, b, c, name) in enumerate(self.rows)]
        text = csv_text(table, ";")
        for label, ignored in (("kind, short", "ID"), (3, 1), (-3, "id")):
            run = self.on(text, "--label-column", label, "--ignore-columns", ignored)
            self.assertEqual(run.bits, expected)
        self.assertIn("labels in column 3 (kind, short); ignoring column 1 (id)", run.stdout)
        self.assert_bad(text, r"no column 'kind'; it has 1 \(id\), 2", "--label-column=kind")
        self.assert_bad(text, "no column 0; they count from 1 to 5", "--label-column=0")
        self.assert_bad(text, "column -3 .* twice", "--label-column=3,-3")
        self.assert_bad(csv_text(self.rows), "has no header", "--label-column=label")
        self.assert_refused(["--label-column=1"], "only a table")

    def test_several_targets(self):
        run = self.on(csv_text([HEADER, *self.rows]), "--label-column=mass,1", "--ignore-columns=4")
        self.assertEqual((run.record["model"], run.record["config"]["task"]), ("1-4-2", "regress"))

    def test_the_task_and_the_classes_follow_from_the_labels(self):
        for labels, arguments, task, outputs in [
            ([0, 1, 3], [], "classify", 4),
            (["0.0", "1.0D+00", "1", "2e0"], [], "classify", 3),
            ([1, 2, 3], [], "classify", 3),
            ([-1, 1], [], "classify", 2),
            ([0, 100, 2000], [], "classify", 3),
            (["007", "7", "12"], [], "classify", 3),
            ([*"0123AB"], [], "classify", 6),
            (range(1000, 1040), [], "regress", 1),
            ([0.5, 1.5], [], "regress", 1),
            ([0.5, 1.5], ["--task=classify"], "classify", 2),
            ([0, 1, 2], ["--task=regress"], "regress", 1),
        ]:
            with self.subTest(labels):
                rows = [[*row[:3], labels[i % len(labels)]] for i, row in enumerate(self.rows)]
                record = self.on(csv_text(rows), *arguments).record
                self.assertEqual(
                    (record["config"]["task"], record["model"]), (task, f"3-4-{outputs}")
                )

    def test_more_different_values_than_there_may_be_classes(self):
        text = "".join(f"1,{i}.5\n" for i in range(2**17 + 2))
        self.assertEqual(self.on(text).record["model"], "1-4-1")
        self.assert_bad(text + "1,?\n", "line 131075, column 2: '\\?' is not a number")

    def test_classes_that_look_alike_get_a_warning(self):
        for pair in (("Rose", "rose"), ("rose.", "rose"), ("wild rose", "wild_rose")):
            rows = [[*row[:3], pair[i % 2]] for i, row in enumerate(self.rows)]
            self.assertIn("are two classes, though", self.on(csv_text(rows)).stderr)

    def test_a_class_of_one_row_gets_a_warning(self):
        run = self.on(csv_text([[0.5, 1, 0.5, "kind"], *self.rows]))
        self.assertIn("only one row of the class 'kind'", run.stderr)

    def test_a_class_may_look_like_a_comment(self):
        rows = [[name.replace("iris", "#"), *sizes] for *sizes, name in self.rows]
        self.assertIn(
            "# (13 rows), daisy (13)", self.on(csv_text(rows, "\t"), "--label-column=1").stdout
        )

    def test_a_test_set_is_matched_by_name(self):
        text = csv_text([HEADER, *self.rows])
        test = [row for row in self.rows if row[3] != "daisy"]
        turned = csv_text([["note", *row[::-1]] for row in [HEADER, *test]])
        classes = [["daisy", "iris", "rose"].index(row[3]) for row in test]
        for contents in (turned, csv_text(test)):
            run = self.on(text, "--label-column=4", "--test-data", self.put("test.csv", contents))
            logits = forward(run.weights, run.standardized([row[:3] for row in test]), 1)[-1]
            self.assertAlmostEqual(
                run.metrics["test_accuracy"], np.mean(logits.argmax(1) == classes)
            )
        for contents, pattern in {
            turned.replace("rose", "tulip"): r"test.csv, line \d+, column 2: 'tulip' is not one of",
            turned.replace("mass", "weight"): "test.csv has no column 'mass'",
            csv_text([row[:3] for row in test]): "test.csv has no labels",
        }.items():
            self.assert_bad(text, pattern, "--test-data", self.put("test.csv", contents))

    def test_kaggle_s_pixels_are_bytes(self):
        random = np.random.default_rng(0)
        x, y = random.integers(0, 256, (30, 28, 28), np.uint8), np.arange(30, dtype=np.uint8) % 10
        expected = self.train(
            "--data", self.write("idx", {"x": x, "y": y}), "--steps=3", "--layers=4"
        )
        header = ["label", *(f"pixel{i}" for i in range(784))]
        run = self.on(csv_text([header, *np.column_stack([y, x.reshape(30, -1)])]))
        self.assertEqual(run.bits, expected.bits)
        self.assertRegex(run.stdout, "holds pixels .* 1/255")
        small = self.on(csv_text(np.column_stack([x[:, 0], y])))
        self.assertEqual(small.record["config"]["input_scale"], 1)


if __name__ == "__main__":
    unittest.main()
