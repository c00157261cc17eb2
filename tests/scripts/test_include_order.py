"""The check of include order, on small trees that keep and break each rule."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "tools/linting/include_order.py"


def check(file, header, others=()):
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, file)
        path.parent.mkdir(parents=True)
        path.write_text(f"#include <stdio.h>\n#include {header}\n")
        for name, text in others:
            Path(root, name).parent.mkdir(parents=True, exist_ok=True)
            Path(root, name).write_text(text)
        command = [sys.executable, SCRIPT, file]
        return subprocess.run(command, cwd=root, capture_output=True, text=True)


class IncludeOrder(unittest.TestCase):
    def test_allows_the_layers_below(self):
        for file, header in [
            ("host/train/a.c", '"host/train/b.h"'),
            ("host/model/a.c", '"host/data/b.h"'),
            ("host/device/a.c", '"kernels/cpu/cpu.h"'),
            ("kernels/cuda/a.cu", '"kernels/ops.h"'),
            ("examples/a.c", "<mgpu/mgpu.h>"),
            ("tools/tool/a.c", '"host/core/b.h"'),
            ("tools/tool/a.c", '"host/tool_api/runtime.h"'),
        ]:
            with self.subTest(file=file, header=header):
                self.assertEqual(check(file, header).returncode, 0)

    def test_a_part_may_have_a_folder_named_like_a_top_one(self):
        case = "tests/part/tools/a.c", '"tools/b.h"'
        self.assertEqual(check(*case).returncode, 1)
        self.assertEqual(check(*case, others=[("tests/part/tools/b.h", "")]).returncode, 0)

    def test_a_tool_may_not_see_a_private_struct_through_an_allowed_header(self):
        case = "tools/tool/a.c", '"host/tool_api/runtime.h"'
        allowed = "host/tool_api/runtime.h", '#include "host/model/b.h"\n'
        done = check(*case, [allowed, ("host/model/b.h", "struct mgpu_model;\n")])
        self.assertEqual(done.returncode, 0)
        done = check(*case, [allowed, ("host/model/b.h", "struct mgpu_model {\n};\n")])
        self.assertEqual(done.returncode, 1)
        self.assertIn("the private struct mgpu_model, in host/model/b.h", done.stdout)

    def test_names_the_line_that_reaches_up(self):
        for file, header in [
            ("host/data/a.c", '"host/model/b.h"'),
            ("host/core/a.h", "<host/device/b.h>"),
            ("host/core/a.c", '"../train/b.h"'),
            ("host/unlisted/a.c", '"host/core/b.h"'),
            ("host/train/a.c", '"tools/tool/b.h"'),
            ("tools/tool/a.c", '"host/model/model.h"'),
            ("tools/tool/a.c", '"host/formats/unlisted.h"'),
            ("tools/tool/a.c", '"kernels/ops.h"'),
            ("kernels/cpu/a.c", '"host/core/b.h"'),
            ("kernels/cpu/gemm/a.c", '"kernels/cuda/b.h"'),
            ("include/mgpu/a.h", '"kernels/ops.h"'),
            ("examples/a.c", '"host/core/b.h"'),
            ("perf/bench/a.c", '"tests/support/b.h"'),
        ]:
            with self.subTest(file=file, header=header):
                done = check(file, header)
                self.assertEqual(done.returncode, 1)
                self.assertIn(f"{file}:2: includes {header[1:-1]}", done.stdout)


def check_tree(files):
    with tempfile.TemporaryDirectory() as root:
        for file, header in files.items():
            path = Path(root, file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"#include {header}\n" if "<" in header else f'#include "{header}"\n')
        command = [sys.executable, SCRIPT, *files]
        return subprocess.run(command, cwd=root, capture_output=True, text=True)


class Circles(unittest.TestCase):
    def test_names_each_include_of_a_circle_between_modules(self):
        for folder, source, header in [
            ("host/train", "c", "h"),
            ("kernels/cuda/gemm", "cu", "cuh"),
            ("tools/tool", "c", "h"),
        ]:
            circle = {
                f"{folder}/a.{source}": f"{folder}/b.{header}",
                f"{folder}/b.{header}": f"{folder}/c.{header}",
                f"{folder}/c.{source}": f"{folder}/a.{header}",
            }
            with self.subTest(folder=folder):
                done = check_tree({**circle, f"{folder}/d.{source}": f"{folder}/a.{header}"})
                self.assertEqual(done.returncode, 1)
                places = [f"{file}:1: includes {used}" for file, used in circle.items()]
                self.assertCountEqual(done.stdout.splitlines()[:-1], places)

    def test_follows_a_header_that_is_named_from_its_own_folder(self):
        done = check_tree({"tools/tool/a.h": "b.h", "tools/tool/b.h": "a.h"})
        self.assertIn("circle", done.stdout)

    def test_a_vendor_s_header_may_share_a_name_with_ours(self):
        files = {"host/core/api.h": "<lib.h>", "host/core/lib.h": "host/core/api.h"}
        self.assertEqual(check_tree(files).returncode, 0)

    def test_allows_a_module_its_own_header_and_a_shared_one(self):
        files = {
            "host/core/a.c": "host/core/a.h",
            "host/core/a.h": "host/core/shared.h",
            "host/core/b.c": "host/core/a.h",
            "host/core/b.h": "host/core/shared.h",
        }
        self.assertEqual(check_tree(files).returncode, 0)
