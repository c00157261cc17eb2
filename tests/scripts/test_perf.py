"""The scripts of perf/, and mgpu_bench's report. Only RealPeers needs the peers."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

PERF = Path(__file__).resolve().parents[2] / "perf"
BIN = Path(os.environ["MGPU_BUILD_DIR"], "bin")

# The profilers' layouts, with invented figures.
STACK = "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg"


def stack(*names):
    ranges = (f'""<default domain>:{name}:none:none:none:none:none:none""' for name in names)
    return f'"71  {"  ".join(ranges)} "'


NCU = f"""==PROF== Connected to process 71 (mgpu_bench)
step/wide   bf16 layered  ok  8192 x 784,4096,4096,4096,10
==PROF== Disconnected from process 71
"ID","Process ID","{STACK}","Kernel Name","Grid Size","dram__bytes_read.sum",\
"dram__bytes_write.sum","gpu__time_duration.sum","sm__throughput.avg.pct_of_peak_sustained_elapsed"
"","","","","","byte","byte","ns","%"
"0","71",{stack("profiled", "row step/wide", "forward", "mlp/mlp_l0")},"nvjet_tst","(132, 1, 1)",\
"1,000,000","500,000","3,000","81.25"
"1","71",{stack("profiled", "row step/wide", "update")},"void update_kernel<2>(mgpu_update_args)",\
"(528, 1, 1)","2,000,000","0","1,000","n/a"
"""

NSYS = """Generating SQLite file step.sqlite from step.nsys-rep
Processing [step.sqlite] with [nvtx_kern_sum.py]...
NVTX Range,Style,PID,TID,NVTX Inst,Kern Inst,Total Time (ns),Avg (ns),Med (ns),Min (ns),Max (ns),\
StdDev (ns),Kernel Name
:profiled,PushPop,7,7,1,40,600000,15000.0,15000.0,1,2,0.5,"void mgpu::k<(int)64, (bool)1>()"
:row step/narrow,PushPop,7,7,1,40,600000,15000.0,15000.0,1,2,0.5,"void mgpu::k<(int)64, (bool)1>()"
:row step/narrow,PushPop,7,7,1,20,200000,10000.0,10000.0,1,2,0.5,update_kernel(mgpu_update_args)

"""


class InFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def script(self, name, *arguments, **environment):
        command = [sys.executable, "-B", PERF / name, *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)

    def compare(self, *options, **environment):
        """The exit status, the output and the report of one quick round."""
        path = self.folder / "report.json"
        options = ["--quick", "--rounds=1", "--samples=1", "--json", path, *options]
        done = self.script("peers/compare.py", BIN / "mgpu_bench", *options, **environment)
        self.assertTrue(path.exists(), done.stderr)
        return done.returncode, done.stdout, json.loads(path.read_text())


class Profiles(InFolder):
    def summarise(self, tool, output, status=0):
        (self.folder / "output").write_text(output)
        program = self.folder / tool
        program.write_text(f'#!/bin/sh\ncat "{self.folder}/output"; exit {status}\n')
        program.chmod(0o755)
        return self.script("profiling/summarise.py", tool, "bench", "step", "--program", program)

    def test_ncu_gives_each_launch_with_its_layer(self):
        text = self.summarise("ncu", NCU).stdout
        self.assertIn("step/wide: 4.0 us in kernels", text)
        self.assertRegex(text, r"3.0 +75.0 +1.00 +1.50 +500 +81.2 +nvjet_tst +\[forward mlp/mlp_l0")
        self.assertRegex(text, r"2000 +nan +update_kernel<2> +\[update\]")

    def test_nsys_counts_a_kernel_once(self):
        text = self.summarise("nsys", NSYS).stdout
        self.assertIn("step/narrow: 40.0 us in kernels", text)
        self.assertRegex(text, "30.0 +75.0 +2.00 .* k<64, 1>\n")

    def test_a_profiler_that_fails_or_finds_nothing_is_an_error(self):
        for output, status in [("==ERROR== ERR_NVGPUCTRPERM", 1), ("==WARNING== No kernels", 0)]:
            done = self.summarise("ncu", output, status)
            self.assertEqual(done.returncode, 1)
            self.assertIn(output, done.stderr)


class Comparison(InFolder):
    def test_is_plotted_to_scale_unless_it_is_quick(self):
        path, svg = self.folder / "report.json", self.folder / "plot.svg"
        options = ["--quick", "--only", "*/narrow", "--rounds", "1", "--json", path, "--peers"]
        done = self.script("peers/compare.py", BIN / "mgpu_bench", *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("not a measurement", self.script("peers/plot.py", path, svg).stderr)

        report = json.loads(path.read_text()) | {"quick": False}
        row = report["rows"][0]
        row["peers"]["A & B"] = {"median_us": 4 * row["median_us"], "ratio": 4}
        path.write_text(json.dumps(report))
        self.assertEqual(self.script("peers/plot.py", path, svg).returncode, 0)
        drawing = ElementTree.parse(svg)
        ours, theirs = (float(bar.get("width")) for bar in drawing.findall("{*}rect")[1:3])
        self.assertAlmostEqual(theirs / ours, 4, places=1)
        self.assertIn("A & B", [label.text for label in drawing.findall("{*}text")])

    def test_has_the_science_rows_of_the_bench_with_their_floors(self):
        status, text, report = self.compare("--only=science/*", "--only=*bf16*", "--peers")
        in_bf16 = [row for row in report["rows"] if row["precision"] == "bf16"]
        self.assertEqual((status, len(in_bf16)), (0, 8 * 2 * 2 + 2 * 2))
        self.assertEqual(len(report["rows"]) - len(in_bf16), 7 * 2 * 3 + 2 * 2)
        self.assertTrue(all(row["floor_us"] > 0 for row in report["rows"]))
        self.assertIn("| `science/optics/doubles/predict-1` ", text)

    def test_fails_with_a_peer_that_crashes_or_gives_no_result(self):
        for source, reason in [
            ("raise ImportError('no libjax')", "exit status 1: ImportError: no libjax"),
            ("import os; os._exit(0)", "it ended without a result"),
        ]:
            (self.folder / "jax.py").write_text(source)
            options = ["--only=step/narrow", "--peers=jax"]
            status, text, report = self.compare(*options, PYTHONPATH=str(self.folder))
            self.assertEqual((status, report["failed"]), (1, {"JAX": reason}))
            self.assertIn(f"JAX FAILED: {reason}", text)

    def test_names_a_peer_that_is_not_installed(self):
        (self.folder / "sitecustomize.py").write_text("import sys; sys.modules['jax'] = None")
        options = ["--only=step/narrow", "--peers=jax"]
        status, text, report = self.compare(*options, PYTHONPATH=str(self.folder))
        self.assertEqual((status, report["failed"]), (0, {}))
        self.assertIn("JAX was left out: jax is not installed", text)


class Widths(InFolder):
    def test_are_compared_with_their_neighbours(self):
        options = ["--widths", "16", "17", "40", "--rounds=1", "--samples=1"]
        done = self.script("peers/widths.py", BIN / "mgpu_bench", *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        rows = [line.split("|")[1:4] for line in done.stdout.splitlines()[2:5]]
        self.assertEqual([int(row[0]) for row in rows], [16, 17, 40])
        self.assertAlmostEqual(float(rows[1][2]), float(rows[1][1]) / float(rows[0][1]), delta=0.02)
        self.assertEqual(rows[2][2].strip(), "")


class RealPeers(InFolder):
    def test_in_compiled_code_pass_their_checks(self):
        names = ["closure", "optics", "chemistry", "committee"]
        options = [f"--only=science/{name}/*/predict-1" for name in names]
        status, text, report = self.compare(*options, "--peers", "onnxruntime-c", "fortran")
        self.assertEqual(status, 0, text)
        expected = ["ONNX Runtime in C"] * ("ONNXRUNTIME_ROOT" in os.environ) + ["Fortran matmul"]
        self.assertEqual([list(row["peers"]) for row in report["rows"]], [expected] * 8, text)

    def test_pass_their_checks_on_each_activation_and_layout(self):
        options = [
            f"--only=science/{name}/*" for name in ["closure", "optics", "chemistry", "committee"]
        ]
        options += ["--no-compile", "--peers", "onnxruntime", "openvino", "torch"]
        status, text, report = self.compare(*options)
        self.assertEqual(status, 0, text)
        for row in report["rows"]:
            runtimes = [] if "/step-" in row["name"] else ["ONNX Runtime", "OpenVINO"]
            self.assertEqual(list(row["peers"]), [*runtimes, "PyTorch eager"], text)


class Scaling(InFolder):
    def test_gives_a_row_for_each_count_of_ranks(self):
        path = self.folder / "report.json"
        options = ["--quick", "--only=step/wide", "--rounds=1", "--samples=1", "--no-peer"]
        options += ["--mpirun", BIN / "test_mpirun", "--json", path, "--ranks", "2"]
        done = self.script("peers/scaling.py", BIN / "mgpu_scaling", *options)
        self.assertEqual(done.returncode, 0, done.stderr)
        one, two = json.loads(path.read_text())["rows"]
        self.assertEqual((one["ranks"], one["speedup"], two["ranks"]), (1, 1, 2))
        self.assertAlmostEqual(two["speedup"], one["step_us"] / two["step_us"])
        self.assertAlmostEqual(two["exposed"], 1 - two["alone_us"] / two["step_us"])


class SimulatedScaling(unittest.TestCase):
    def test_checks_the_replicas_and_gives_no_times(self):
        command = [BIN / "gpusim", "--devices", "2", "--sms", "2", "--", sys.executable, "-B"]
        command += [PERF / "peers/scaling.py", BIN / "mgpu_scaling", "--device=gpu", "--quick"]
        text = subprocess.check_output([*command, "--only=step/small", "--rounds=1"], text=True)
        self.assertRegex(text, "(?s)SIMULATED.*step/small +2( +-)+ +NCCL")


class SimulatedBench(InFolder):
    def rows(self, *options, quick=True, **environment):
        path = self.folder / "report.json"
        command = [BIN / "gpusim", "--arch", "90", "--sms", "2", "--", BIN / "mgpu_bench"]
        command += ["--quick"] * quick + ["--json", path, *options]
        subprocess.run(command, check=True, env=os.environ | environment, stdout=subprocess.DEVNULL)
        self.assertTrue(json.loads(path.read_text())["simulated"])
        return {row["name"]: row for row in json.loads(path.read_text())["rows"]}

    def test_forces_the_other_executors_and_gives_no_times(self):
        rows = self.rows("--only", "inference/narrow*")
        executors = {name: row["executor"] for name, row in rows.items()}
        expected = {"inference/narrow": "fused", "inference/narrow/layered": "layered"}
        self.assertEqual(executors, expected)
        self.assertEqual({row["median_us"] for row in rows.values()}, {None})

    def test_science_rows_take_the_gpus_counts_or_the_given_one(self):
        only = ["--only=science/closure/*/predict-????", "--only=science/closure/floats/step-*"]
        expected = {
            f"science/closure/{layout}/predict-{count}": f"{count} x 27,32,32,3 relu"
            for layout in ["doubles", "floats", "host-doubles"]
            for count in [1024, 4096]
        } | {"science/closure/floats/step-4096": "4096 x 27,32,32,3 relu"}
        rows = self.rows(*only, quick=False)
        self.assertEqual({name: row["shape"] for name, row in rows.items()}, expected)
        rows = self.rows("--rows=33", "--only=science/closure/floats/*", quick=False)
        calls = [name.rpartition("/")[2] for name in rows]
        self.assertEqual(calls, ["predict-1", "predict-33", "step-33"])

    def test_sweeps_every_tile(self):
        rows = self.rows("--tiles", "--only", "dense_backward_weights/small*")
        tiles = [name.partition("/small")[2] for name in rows]
        self.assertEqual(tiles, ["/tile1", "/tile2", "/tile3", "-bf16/tile1", "-bf16/tile2"])

    def test_a_baseline_that_cannot_run_says_why(self):
        (row,) = self.rows("--only", "dense_forward/small", MGPU_NO_CUBLASLT="1").values()
        self.assertRegex(row["baseline"]["why_not"], "MGPU_NO_CUBLASLT|cublasLt.h")


class Ranges(unittest.TestCase):
    def ranges(self, row, **environment):
        command = [BIN / "gpusim", "--arch", "90", "--sms", "2", "--", BIN / "mgpu_bench"]
        command += ["--quick", "--profile", "1", "--only", row]
        environment["NVTX_INJECTION64_PATH"] = str(BIN.parent / "lib/libprint_ranges.so")
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(done.stderr.count("("), done.stderr.count(")"))
        return done.stderr.partition(f"(profiled(row {row}")[2].strip().removesuffix("))")

    def test_name_each_layer(self):
        self.assertEqual(
            self.ranges("step/small/layered", MGPU_NO_GRAPHS="1"),
            "(forward(mlp/mlp_l0)(mlp/mlp_l1))(loss)(backward(mlp/mlp_l1)(mlp/mlp_l0))(update)",
        )

    def test_have_the_scope_of_their_layer(self):
        environment = {"NVTX_INJECTION64_PATH": str(BIN.parent / "lib/libprint_ranges.so")}
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "a.csv").write_text("x,y\n1,0.5\n2,2.1\n3,4.4\n")
            command = [BIN / "mgpu_train", "--data=a.csv", "--devices=cpu", "--steps=1"]
            command += ["--executor=layered", "--scope=a/b"]
            done = subprocess.run(
                command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
            )
        self.assertIn("(backward(a/b/mlp/mlp_l1)(a/b/mlp/mlp_l0))", done.stderr)

    def test_name_the_other_executors_and_graph_launches(self):
        self.assertEqual(self.ranges("step/small"), "(resident steps)")
        self.assertEqual(self.ranges("inference/narrow"), "(fused forward)")
        self.assertEqual(self.ranges("step/narrow"), "(graph launches)")
