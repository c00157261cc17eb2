"""Tables amid the other lines that simulation codes, R and pandas write."""

import json
import unittest

import numpy as np
from harness import BIN, Case, csv_text
from safetensors import safe_open

NAMES = ["Time", "a", "b", "c"]
ROWS = np.round(np.random.default_rng(0).normal([9, 0, 0, 0], size=(24, 4)), 3).tolist()
BLANKS, COMMAS, TABS = (csv_text(ROWS, separator) for separator in " ,\t")
FIRST, SECOND = csv_text(ROWS[:12], " "), csv_text(ROWS[12:], " ")

LAMMPS_START = """LAMMPS (2 Aug 2023 - Update 3)
  using 1 OpenMP thread(s) per MPI task
# 3d Lennard-Jones melt
units		lj
lattice		fcc 0.8442
Lattice spacing in x,y,z = 1.6795962 1.6795962 1.6795962
region		box block 0 10 0 10 0 10
Created orthogonal box = (0 0 0) to (16.795962 16.795962 16.795962)
  1 by 1 by 1 MPI processor grid
mass		1 1.0
pair_coeff	1 1 1.0 1.0 2.5
neighbor	0.3 bin
fix		1 all nve
run		250
Neighbor list info ...
  1 neighbor lists, perpetual/occasional/extra = 1 0 0
      attributes: half, newton on
Per MPI rank memory allocation (min/avg/max) = 3.222 | 3.222 | 3.222 Mbytes
   Time          a          b         c
"""
LAMMPS_END = """Loop time of 0.41 on 1 procs for 250 steps with 4000 atoms

Performance: 263414.634 tau/day, 609.756 timesteps/s
99.8% CPU use with 1 MPI tasks x 1 OpenMP threads
Section |  min time  |  avg time  |  max time  |%varavg| %total
---------------------------------------------------------------
Pair    | 0.34       | 0.34       | 0.34       |   0.0 | 83.10
Other   |            | 0.0008     |            |       |  0.20
Nlocal:           4000 ave        4000 max        4000 min
Histogram: 1 0 0 0 0 0 0 0 0 0
Total # of neighbors = 151788
Total wall time: 0:00:01
"""
XVG = """# This file was created by gmx energy
# GROMACS reminds you: "Take it easy
@    title "GROMACS Energies"
@    xaxis  label "Time (ps)"
@TYPE xy
@ view 0.15, 0.15, 0.75, 0.85
@ legend 0.78, 0.8
@ legend length 2
@ s0 legend "Potential"
"""
PLUMED = "#! FIELDS Time a b c\n#! SET min_a -pi\n#! SET max_a pi\n"
TECPLOT = 'TITLE = "A plate"\nVARIABLES = "Time", "a", "b", "c"\nZONE T="one", I=12, F=POINT\n'


def rows_as(form):
    return "".join(form.format(*row, i=i + 1) + "\n" for i, row in enumerate(ROWS))


def with_line(text, number, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[: number - 1], line + "\n", *lines[number - 1 :]])


class LayoutCase(Case):
    def on(self, contents, *arguments):
        return self.train("--data", self.put("t", contents), "--steps=2", "--layers=2", *arguments)

    def assert_bad(self, contents, pattern):
        with self.subTest(contents[:80]):
            self.assert_refused(["--data", self.put("bad", contents)], pattern)

    def assert_read(self, files, names):
        expected = self.on(csv_text([NAMES, *ROWS])).state
        for name, contents in files.items():
            with self.subTest(name):
                run = self.on(contents)
                self.assertEqual(run.state, expected)
                with safe_open(run.checkpoint, "np") as file:
                    schema = json.loads(file.metadata()["note"])["schema"]
                self.assertEqual(schema.get("features", []) + schema.get("targets", []), names)


class Layouts(LayoutCase):
    def test_with_names(self):
        header = "Time a b c\n"
        files = {
            "PLUMED": PLUMED + BLANKS,
            "PLUMED, restarted": PLUMED + FIRST + PLUMED + SECOND,
            "LAMMPS": LAMMPS_START + BLANKS + LAMMPS_END,
            "LAMMPS, two runs": LAMMPS_START + FIRST + LAMMPS_END + LAMMPS_START + SECOND,
            "LAMMPS's fix ave/time": f"# Time-averaged data for fix\n# {header}{BLANKS}",
            "Tecplot": TECPLOT + FIRST + 'ZONE T="two", I=12, F=POINT\n' + SECOND,
            "Tecplot, bare": "variables=Time a b c\nZONE\n" + FIRST + "ZONE\n" + SECOND,
            "Tecplot, commas": TECPLOT + with_line(COMMAS, 13, 'ZONE T="b",I=3,J=4,F=POINT'),
            "FDS": 's,kW,C,kg\nTime,"a","b","c"\n' + COMMAS,
            "OpenFAST": "\nMade on 01-Jan-2026 at 10:00\n\nTime\ta\tb\tc\n(s)\t(m/s)\t(-)\t(kW)\n"
            + TABS,
            "OpenFOAM's forces": "# Force\n# CofR : (0 0 0)\n#\n# Time\ta b c\n"
            + rows_as("{}\t({} {} {})"),
            "units": "Time,a,b,c\ns,m,1,-\n" + COMMAS,
            "units with gaps": "Time,a,b,c\ns,m,,\n" + COMMAS,
            "units with spaces": header + "[s] [m s-1] [K] [W m-2]\n" + BLANKS,
            "units in a comment": f"# {header}# (s) (m) (m) (K)\n{BLANKS}",
            "a rule": header + "---- - - -\n" + BLANKS,
            "a comment below": "Time,a,b,c\n# one,two,three,four\n" + COMMAS,
            "files joined": header + "s m m K\n" + FIRST + header + "s m m K\n" + SECOND,
            "CSV files joined": with_line("Time,a,b,c\n" + COMMAS, 9, "Time,a,b,c"),
            "blocks": header + "Block = 1\n" + FIRST + "\nBlock = 2\n" + SECOND,
            "a note below": "Time,a,b,c\n" + COMMAS + "\nSource: run 7,,,\n(24 rows)\n",
            "savetxt": "# Time,a,b,c\n" + BLANKS,
            "a mark with no space": "#" + header + with_line(BLANKS, 5, "#1.0 2.0 3.0 4.0"),
            "MATLAB": "% A model\n% " + header + BLANKS,
            "R": '"Time" "a" "b" "c"\n' + rows_as('"{i}" {} {} {} {}'),
            "R, no quotes": header + rows_as("{i} {} {} {} {}"),
            "R, names of rows": "Time\ta\tb\tc\n" + rows_as("gene{i}\t{}\t{}\t{}\t{}"),
            "R's write.csv": '"","Time","a","b","c"\n' + rows_as('"{i}",{},{},{},{}'),
            "pandas's to_string": "  "
            + header
            + csv_text(([i, *row] for i, row in enumerate(ROWS)), " "),
            "a long preamble": "# a line\n" * 900 + header + BLANKS,
            "a size above": "24 4\n" + header + BLANKS,
        }
        self.assert_read(files, NAMES)

    def test_without_names(self):
        files = {
            "GROMACS": XVG + FIRST + "&\n" + SECOND + "&\n",
            "OpenFOAM's probes": "# Probe 0 (0.1 0.2 0)\n#  Probe 0\n#  Time\n"
            + rows_as("  {}   ({} {} {})"),
            "a tab before a vector": rows_as("{}\t({} {} {})"),
            "two vectors": rows_as("(({} {}) ({} {}))"),
            "a vector between commas": rows_as("{},({} {} {})"),
            "a tuple": rows_as("{},({},{},{})"),
            "lists": rows_as("[{}, {}, {}, {}]"),
            "NumPy's print": rows_as("[ {}  {} {} {} ]"),
            "a directive": "#! SET max_a pi now\n#! SET max_a pi\n" + BLANKS,
            "a sentence": "Results of the run\n" + BLANKS,
            "a sentence in a comment": "# written by some code\n" + BLANKS,
            "a title that is set apart": "large eddy test case\nsecond attempt\n" + BLANKS,
            "a heading": "# Energy versus elapsed time\n" + BLANKS,
            "units alone": "(s) (m) (m) (K)\n" + BLANKS,
            "either of two": "w x y z\nTime a b c\n" + BLANKS,
            "numbered blocks": "Block 1\n" + FIRST + "Block 2\n" + SECOND,
            "slashes": "// made here\n" + FIRST + "! paused\n" + SECOND + "END\n",
        }
        self.assert_read(files, [])

    def test_zone_lines_as_wide_as_the_table(self):
        block = csv_text((row[:2] for row in ROWS[:10]), " ")
        self.assertIn("[27, 1]", self.on(f"x y\n{block}ZONE 2\n{block}t= 0.5\n{block}").stdout)

    def test_a_name_that_is_given_picks_the_header(self):
        text = "w x y z\nTime a b c\n" + BLANKS
        self.assertIn("line 1 may be the header, but so may", self.on(text).stderr)
        self.assertIn("labels in column 2 (a)", self.on(text, "--label-column=a").stdout)
        self.assertIn("labels in column 2 (x)", self.on(text, "--label-column=x").stdout)

    def test_a_class_may_have_the_name_of_a_column(self):
        text = "# x kind\n" + "1.5 kind\n2.5 other\n" * 5
        self.assertIn("kind (5 rows)", self.on(text, "--label-column=kind").stdout)

    def test_what_is_passed_over_is_reported(self):
        shown = self.on(LAMMPS_START + BLANKS + LAMMPS_END).stdout
        self.assertIn("the text above line 20, but for the header, is passed over", shown)
        self.assertIn("the text from line 44 on is passed over", shown)


class Damage(LayoutCase):
    def test_a_damaged_row_is_refused_wherever_it_stands(self):
        damaged = ["1.5 2.5", "1.5", "1.5 abc 3 4", "abc 2 3 4", "abc 2 3", "1 2 3 4 5", "1.5E"]
        damaged += ["1.5 ***** ***** *****", "1.5-2.5-3.5-4.5", "NA NA NA NA", "#N/A 2 3 4"]
        for separator in " ,":
            for top in ("", "Time a b c\n", "# Time a b c\n"):
                text = (top + BLANKS).replace(" ", separator).replace("#,", "# ")
                for line in (1 + bool(top), 13, 25 + bool(top)):
                    for row in damaged:
                        bad = with_line(text, line, row.replace(" ", separator))
                        self.assert_bad(bad, rf"bad, line {line}\b")

    def test_text_between_rows(self):
        for top in ("Time a b c\n", PLUMED, TECPLOT):
            line = top.count("\n") + 13
            for text in ("Segmentation fault", "Time b a c", "w x y z", "#! FIELDS Time b a c"):
                self.assert_bad(top + FIRST + text + "\n" + SECOND, f"line {line}: this stands")
        self.assert_bad(FIRST + "***** ***** ***** *****\n" + SECOND, "line 13: this stands")
        for error in ("#WERT!", "#####"):
            self.assert_bad(with_line(COMMAS, 5, f"{error},2,3,4"), "line 5, column 1")
        self.assert_bad(f"# Time a b c\n{FIRST}# Time b a c\n{SECOND}", "line 14: this stands")
        self.assert_bad(TECPLOT + FIRST + "ZONE I=2\nabc 1 2 3\n" + SECOND, "line 17, column 1")
        other = LAMMPS_START.replace("  c\n", "  d\n")
        self.assert_bad(LAMMPS_START + FIRST + LAMMPS_END + other + SECOND, "line 32: this stands")
        self.assert_bad("Time,a,b,c\n" + COMMAS + "w,x,y,z\n", "line 26, column 1")

    def test_data_is_no_title(self):
        self.assert_bad("x y\n1 2\n3 4\nTime a b c\n" + BLANKS, "line 2, .* has 2 cells")
        self.assert_bad("1 2 3 4\nTime a b c\n" + BLANKS, "line 2: this stands")
        self.assert_bad("1 2\n# a note\n" + BLANKS, "line 1, .* has 2 cells")
        self.assert_bad("Time,a,b,c\nabc,def,1.5,ghi\n" + COMMAS, "line 2, column 1")

    def test_a_models_class_is_no_vector(self):
        """Release 0.1 read the unquoted table as this one reads the quoted."""
        quoted = "x\tpair\n" + "".join(f'{i * 0.37}\t"(1, {i % 2})"\n' for i in range(20))
        self.train_in("a", "--data", self.put("t.tsv", quoted), "--steps", 2)
        self.put("t.tsv", quoted.replace('"', ""))
        self.assertIn("resuming from", self.train_in("a", "--data=t.tsv", "--steps", 4).stdout)
        self.assertIn("(2 rows,", self.execute(BIN / "mgpu_eval", "--model-dir=a").stdout)

    def test_brackets_that_are_no_vector(self):
        self.assert_bad("a,b\n1,2\n(1.5),3\n", r"line 3, column 1 \(a\): '\(1.5\)'")
        self.assert_bad("t,U\n" + rows_as('{},"[{}, {}, {}]"'), "line 2, .* vector in one cell")
        bins = "x\tbin\n1\t(0, 10]\n2\t(10, 20]\n3\t(0, 10]\n"
        self.assertIn("(0, 10] (2 rows)", self.on(bins).stdout)

    def test_a_header_of_numbers(self):
        for header in ("400,500,600,700", "9,450.5,550.5,650.5", "2021,2020,2019,2018"):
            self.assert_bad(f"{header}\n{COMMAS}", "line 1: these numbers look like a header")
        self.assertIn("[22, 3]", self.on("# 400,500,600,700\n" + COMMAS).stdout)
        self.assertIn("[23, 3]", self.on("w,x,y,z\n400,500,600,700\n" + COMMAS).stdout)

    def test_a_column_that_counts_the_rows(self):
        for numbers, counts in (
            (range(24), True),
            (range(2400, 0, -100), True),
            ([n for n in range(1001, 1037) if n % 3], True),
            ([n * n for n in range(24)], False),
            ([n % 12 for n in range(24)], False),
            ([n / 4 for n in range(24)], False),
        ):
            rows = [[a, n, b, c] for n, (_, a, b, c) in zip(numbers, ROWS, strict=True)]
            text = csv_text([["a", "id", "b", "c"], *rows])
            warned = "column 2 (id) only counts the rows" in self.on(text).stderr
            self.assertEqual(warned, counts, numbers)
            self.assertNotIn("counts", self.on(text, "--ignore-columns=id").stderr)


if __name__ == "__main__":
    unittest.main()
