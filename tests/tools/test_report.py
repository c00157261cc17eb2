"""mgpu_eval --report, as an HTML parser reads the page."""

import errno
import re
import unittest
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import numpy as np
from harness import BIN, csv_text
from numpy.testing import assert_allclose
from test_events import values_in
from test_validation import JOB, NAMES, ValidationCase, table

ELEMENTS = "html|head|meta|title|style|body|h[123]|p|br|b|i|bdi|div|span|figure"
ELEMENTS += "|table|thead|tbody|t[rhd]|svg|g|path|circle|text"
ATTRIBUTES = "lang|charset|http-equiv|content|name|class|id|style|title|viewbox|role|aria-label"
ATTRIBUTES += "|[dxyr]|c[xy]|opacity|transform|text-anchor|stroke-width|font-weight"


class Page(HTMLParser):
    """Builds the tree, and fails on markup that is not closed or that a report has no use for."""

    def __init__(self, path):
        super().__init__()
        self.source = path.read_text("utf-8")
        self.builder = ET.TreeBuilder()
        self.feed(self.source)
        self.root = self.builder.close()
        self.text = "".join(self.root.find("body").itertext())
        assert not re.search(r"url\(|@import", self.root.findtext("head/style"))

    def handle_starttag(self, tag, attrs):
        assert re.fullmatch(ELEMENTS, tag), tag
        for name, value in attrs:
            assert re.fullmatch(ATTRIBUTES, name) and not re.search(r"nan|inf", value), (
                name,
                value,
            )
        self.builder.start(tag, dict(attrs))
        if tag in ("meta", "br"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def table(self, name):
        rows = self.root.findall(f".//table[@id='{name}']/tbody/tr")
        return [["".join(cell.itertext()) for cell in row] for row in rows]

    def counts(self, name):
        return [[int(cell.replace(",", "") or 0) for cell in row[1:]] for row in self.table(name)]

    def figure(self, title):
        figures = self.root.iter("figure")
        return next(f for f in figures if "".join(f.find("h3").itertext()) == title)


def points(path):
    return np.array(re.findall(r"[ML](\S+?) ([\d.]+)", path.get("d")), float).reshape(-1, 2)


def values_at(svg, pixels, axis):
    """Reads places off a linear axis by its labelled ticks, as a reader would."""
    labels = svg.findall("g")[1 - axis]
    places = [float(text.get("xy"[axis])) - 4 * axis for text in labels]
    return np.polyval(np.polyfit(places, [float(text.text) for text in labels], 1), pixels)


class Reports(ValidationCase):
    def report(self, model, *arguments):
        self.tool("mgpu_eval", "--model-dir", model, "--report=out/r.html", *arguments)
        return Page(self.root / "out/r.html")

    def test_a_regression_has_its_rows_where_the_axes_say(self):
        test = table(60, seed=1)
        run = self.train(*JOB, "--test-data", self.put_table("t.csv", test), "--epochs=20")
        page, y, p = self.report(run.folder), test[:, 3:], self.predict(run.folder, "t.csv")
        rows = page.table("outputs")
        self.assertEqual((tuple(row[0] for row in rows), rows[3][1]), (NAMES, "constant target"))
        for i, name in enumerate(NAMES[:3]):
            e = p[:, i] - y[:, i]
            rmse, deviation = np.sqrt(np.mean(e**2)), y[:, i].std()
            scores = [
                1 - (rmse / deviation) ** 2,
                rmse,
                abs(e).mean(),
                abs(e).max(),
                e.mean(),
                deviation,
            ]
            assert_allclose(np.array(rows[i][1:], float), scores, rtol=2e-3)

            parity, histogram = page.figure(name).findall("svg")
            cells = parity.find("g[@class='a']")
            left, bottom, across, up = map(
                float, re.findall(r"-?[\d.]+", cells.get("transform"))[:4]
            )
            dots = (np.concatenate([points(path) for path in cells]) + 0.5) * (across, up) + (
                left,
                bottom,
            )
            dots = np.column_stack([values_at(parity, dots[:, axis], axis) for axis in (0, 1)])
            apart = abs(dots[:, None] - np.column_stack([y[:, i], p[:, i]])).max(2)
            self.assertLess(max(apart.min(0).max(), apart.min(1).max()), np.ptp(dots) / 96)

            bars = histogram.find("path[@class='solid a']").get("d")
            bars = np.array(re.findall(r"M(\S+) \S+?V(\S+?)h(\S+?)V", bars), float)
            heights = values_at(histogram, bars[:, 1], 1).round()
            middles = values_at(histogram, bars[:, 0] + bars[:, 2] / 2, 0)
            inside = np.sort(e[abs(e) <= 4 * rmse])
            assert_allclose(np.repeat(middles, heights.astype(int)), inside, atol=abs(e).max() / 35)

    def test_the_curves_show_each_step_of_a_resumed_run_once(self):
        job = (*JOB[:3], "--patience=500", "--keep-checkpoint-max=0", "--checkpoint-steps=30")
        first = self.train(*job, "--steps=33")
        first.checkpoint.unlink()  # so that the steps after 30 are taken again
        run = self.train_in(first.folder, *job, "--steps=60")
        logged = values_in(run.folder)["validation/r_squared"]
        self.assertIn(33, logged)
        svg = self.report(run.folder).figure("R²").find("svg")
        curve = points(svg.find("path[@class='b']"))
        steps = values_at(svg, curve[:, 0], 0).round()
        self.assertEqual(list(steps), list(range(5, 61, 5)))
        expected = [logged[step].simple_value for step in steps]
        assert_allclose(values_at(svg, curve[:, 1], 1), expected, atol=2e-3)

    def test_a_long_log_is_thinned_and_a_damaged_or_missing_one_does_no_harm(self):
        job = ("--layers=none", "--steps=2500", "--eval-steps=1", "--pr-thresholds=0", "--quiet")
        run = self.train(*job, "--summary-steps=2500", "--threads=1")

        def steps():
            svg = self.report(run.folder).figure("Accuracy").find("svg")
            return values_at(svg, points(svg.find("path[@class='c']"))[:, 0], 0)

        whole = steps()
        self.assertTrue(512 <= len(whole) <= 1024 and np.diff(whole).max() < 7)
        assert_allclose(whole[[0, -1]], [1, 2500], atol=2)
        (log,) = run.folder.glob("events.*")
        contents = log.read_bytes()
        log.write_bytes(
            contents[: len(contents) // 2] + b"\xff" * 99 + contents[len(contents) // 2 :]
        )
        self.assertTrue(500 < steps()[-1] < 2000)
        log.unlink()
        self.assertIn("has no event log", self.report(run.folder).text)

    def test_a_confusion_matrix_counts_the_rows_that_were_scored(self):
        run = self.train("--steps=2")
        np.save(self.root / "x.npy", self.data["test_x"])
        expected = np.zeros((3, 3), int)
        np.add.at(expected, (self.data["test_y"], self.predict(run.folder, "x.npy")), 1)
        page = self.report(run.folder)
        self.assertEqual(page.counts("confusion"), expected.tolist())
        recalls = [float(row[2]) for row in page.table("classes")]
        assert_allclose(recalls, expected.diagonal() / expected.sum(1), atol=1e-3)
        page = self.report(run.folder, "--test-sample-size=17")
        sample = np.array(page.counts("confusion"))
        self.assertEqual(sample.sum(), 17)
        self.assertIn(f"Accuracy{sample.trace() / 17:#.4g}", page.text)

    def test_sigmoids_say_yes_or_no(self):
        x, y = self.rows[:, :3].astype("f"), (self.rows[:, [0, 5]] > 0).astype("f")
        for columns in (1, 2):
            arrays = {
                "x_train": x,
                "x_test": x,
                "y_train": y[:, :columns],
                "y_test": y[:, :columns],
            }
            np.savez(self.root / "s.npz", **arrays)
            run = self.train("--data=s.npz", "--loss=sigmoid_cross_ent", "--lr=0.05")
            yes, actual = (
                self.predict(run.folder, "s.npz").reshape(100, -1)[:, 0] > 0.5,
                y[:, 0] > 0,
            )
            counts = [[np.sum((actual == a) & (yes == b)) for b in (0, 1)] for a in (0, 1)]
            page = self.report(run.folder)
            if columns == 1:
                self.assertEqual(page.counts("confusion"), counts)
            else:
                row = page.table("outputs")[-1]
                self.assertEqual(
                    [row[0], *map(int, row[4:])], ["output_0", *np.ravel(counts)[::-1]]
                )

    def test_names_stay_text(self):
        names = [
            "<script>alert(1)</script>",
            "a&amp;b' onload='x",
            "</title></svg><img src=x>",
            "%s%n",
        ]
        names += [f"{name}_{i}" for name in ("<b>", "<!--", "]]>") for i in range(9)]
        folder = self.root / '<i>"run"\udcff\u202e'
        for count in (4, len(names)):
            y = np.random.default_rng(0).normal(size=(100, count))
            self.put(
                "n.csv", csv_text([["x", *names[:count]], *np.column_stack([y[:, 0], y]).tolist()])
            )
            labels = ",".join(map(str, range(2, count + 2)))
            self.train_in(folder, "--data=n.csv", f"--label-column={labels}", "--clear-model")
            page = self.report(folder)
            self.assertCountEqual([row[0] for row in page.table("outputs")], names[:count])
            self.assertIn('<i>"run"\ufffd\ufffd', page.text)
        self.assertIn(
            "<b>", [text.text for text in page.figure("Errors, in your units").iter("text")]
        )
        self.put("c.csv", csv_text([["x", "label"], *([i, names[i % 4]] for i in range(40))]))
        page = self.report(self.train("--data=c.csv").folder)
        self.assertCountEqual([row[0] for row in page.table("classes")], names[:4])

    def test_many_outputs_and_classes_give_a_bounded_page_with_the_worst(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(300, 2)).astype("f")
        y = (x @ rng.normal(size=(2, 3000))).astype("f")
        y[:, 2222] = rng.normal(size=300)
        np.savez(self.root / "many.npz", x=x, y=y)
        job = ("--layers=none", "--lr=0.05", "--epochs=15", "--summary-steps=0", "--eval-steps=0")
        page = self.report(self.train("--data=many.npz", *job).folder)
        self.assertEqual(
            (len(page.table("outputs")), page.table("outputs")[0][0]), (500, "output_2222")
        )
        self.assertIn("output_2222: ", "".join(page.figure("R²").itertext()))
        self.assertEqual(len(page.figure("output_2222").findall("svg")), 2)
        self.assertLess(len(page.source), 500_000)

        x, y = rng.normal(size=(2000, 2)).astype("f"), np.arange(2000) % 600
        np.savez(self.root / "many.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        page = self.report(self.train("--data=many.npz", "--steps=1", "--task=classify").folder)
        matrix = np.array(page.counts("confusion"))
        self.assertEqual(
            (matrix.shape, matrix.sum(), len(page.table("classes"))), ((31, 31), 2000, 500)
        )

    def test_predictions_that_overflow_are_counted(self):
        run = self.train(*JOB, "--epochs=1", "--standardize=false", "--lr=0.5")
        self.rows[:3, :3] = 3e38
        page = self.report(run.folder, "--test-data", self.put_table("t.csv", self.rows))
        self.assertIn("predictions that are not finite: 3", page.text)

    def test_it_replaces_only_a_report_and_only_with_a_whole_one(self):
        (self.root / "a.html").write_bytes((self.root / "a.csv").read_bytes())
        run = self.train(*JOB, "--epochs=1", "--data=a.html")
        (self.root / "link.html").symlink_to(run.checkpoint)
        (self.root / "folder.html").mkdir()
        self.put("mine.html", "<!DOCTYPE html>\n<p>My own page")
        command = (BIN / "mgpu_eval", "--model-dir", run.folder, "--log-dir=", "--report")
        for name in ("a.html", "link.html", "folder.html", "mine.html", run.folder / "run.json"):
            self.assert_fails(self.execute(*command, name), 2, re.escape(f"--report {name} "))
        self.assertEqual((self.root / "a.html").read_bytes(), (self.root / "a.csv").read_bytes())

        self.report(run.folder, "--test-sample-size=3")
        before, usual = self.contents("out"), self.env
        self.env = usual | self.with_faults(
            call="write", path="r.html", first=1, last=9, action=errno.ENOSPC
        )
        self.assert_fails(self.execute(*command, "out/r.html"), 1, "not written.*No space left")
        self.assertEqual(self.contents("out"), before)
        self.env = usual
        self.assertIn("on 10 test rows", self.report(run.folder, "--watch").text)


if __name__ == "__main__":
    unittest.main()
