"""Packs the build in MGPU_BUILD_DIR, unpacks it somewhere else, and runs it there."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(tempfile.mkdtemp(prefix="mgpu bundle "))
BUNDLE = FOLDER / "gpu_check"
SWITCHES = "$MGPU_NO_GRAPHS$MGPU_NO_CUBLASLT$MGPU_SEPARATE_ALLOCATIONS"

PRETENDED_PEER = """
import argparse, json, os, sys
from workloads import add_common_options, selected_rows
exec(os.environ["ENDING"])
parser = argparse.ArgumentParser()
add_common_options(parser)
args, _ = parser.parse_known_args()
rows = selected_rows(args).items()
rows = [dict(name=name, shape=w.shape, precision=w.precision, median_us=5) for name, w in rows]
args.json.write_text(json.dumps({"version": "1", "rows": rows}))
"""


def setUpModule():
    unittest.addModuleCleanup(shutil.rmtree, FOLDER)
    archive = FOLDER / "bundle.tar.xz"
    packer = ROOT / "perf/gpu_check/bundle.py"
    subprocess.run([sys.executable, packer, os.environ["MGPU_BUILD_DIR"], archive], check=True)
    subprocess.run(["tar", "xf", archive, "-C", FOLDER], check=True)


def run(bundle, *options, report="gpu_check_report.txt", **environment):
    """The exit status and the report, with nothing of this process's environment but PATH."""
    report = bundle.parent / report
    report.unlink(missing_ok=True)
    environment = {"PATH": os.environ["PATH"], **environment}
    done = subprocess.run([bundle / "run", *options], cwd=bundle.parent, env=environment)
    return done.returncode, report.read_text() if report.exists() else ""


class Bundle(unittest.TestCase):
    def test_runs_from_another_folder(self):
        groups = [
            "tests/model_tests",
            "tests/mgpu_train",
            "memcheck/model_tests",
            "peers/torch/step",
        ]
        status, report = run(BUNDLE, "--simulate", "--only", *groups)
        self.assertEqual(status, 0, report)
        self.assertIn("2 passed, 0 failed, 2 skipped", report)
        self.assertRegex(report, r"OK \] Models\.\w+/gpu")
        self.assertRegex(report, "card: +SIMULATED")
        self.assertRegex(report, r"commit: +\w+")

    def test_lists_the_libraries_that_are_loaded_later(self):
        manifest = json.loads((BUNDLE / "manifest.json").read_text())
        self.assertIn("executor_tests", manifest["tests"])
        if "cublaslt_tests" in manifest["tests"]:
            self.assertRegex(" ".join(manifest["nvidia_libraries"]), r"libcublasLt\.so\.\d+")

    def test_finds_its_reference_data(self):
        command = [BUNDLE / "bin/gpusim", "--", BUNDLE / "bin/kernel_tests"]
        output = subprocess.check_output(
            [*command, "--gtest_filter=ReferenceOps.*"], env={"MGPU_TEST_DEVICE": "gpu"}, text=True
        )
        self.assertIn("OK ] ReferenceOps.Dense/gpu", output)

    def test_needs_no_library_but_glibcs_and_nvidias(self):
        outside = set()
        for binary in [*BUNDLE.glob("bin/*"), *BUNDLE.glob("lib/**/*.so*")]:
            listing = subprocess.run(["ldd", binary], env={}, capture_output=True, text=True)
            for name, path in re.findall(r"(\S+) => (.+)", listing.stdout):
                if not path.startswith(str(BUNDLE)):
                    outside.add(name.split(".")[0])
        outside -= {"libm", "libdl", "libpthread", "librt"}
        self.assertEqual(outside, {"libc", "libcudart"})
        self.assertEqual(list(BUNDLE.glob("lib/libcud*")), [])


class Faults(unittest.TestCase):
    """The real runner on a pretended GPU node, whose programs are shell scripts."""

    def setUp(self):
        self.node = Path(tempfile.mkdtemp(dir=FOLDER))
        self.bundle = self.node / "gpu_check"
        shutil.copytree(BUNDLE / "runner", self.bundle / "runner")
        (self.bundle / "run").symlink_to("runner/run.py")
        self.libraries = []
        self.provide("gpu_check/bin/mgpu_train", "echo gpu:0")
        self.provide("gpu_check/bin/mgpu_bench", "echo the timings")
        self.provide(
            "path/nvidia-smi",
            "case $1 in *name) echo A Card;; *version) echo 580.1;; *mode) echo Default;; esac",
        )
        # A Python without site-packages, so that this machine's peers are not found.
        self.provide("path/python3", f'exec "{sys.executable}" -S "$@"')
        self.provide("path/compute-sanitizer", 'echo "sanitizer $*"; shift 6; exec "$@"')

    def provide(self, name, script):
        path = self.node / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)

    def pretend(self, scripts):
        """These are the bundle's test programs."""
        for name, script in scripts.items():
            self.provide(f"gpu_check/bin/{name}", script)
        manifest = json.loads((BUNDLE / "manifest.json").read_text())
        manifest |= {"tests": list(scripts), "nvidia_libraries": self.libraries}
        (self.bundle / "manifest.json").write_text(json.dumps(manifest))

    def run_here(self, *options, **environment):
        path = f"{self.node / 'path'}:{os.environ['PATH']}"
        return run(self.bundle, *options, PATH=path, **environment)

    def run_tests(self, scripts, *options, **environment):
        self.pretend(scripts)
        only = ["--only", *(f"tests/{name}" for name in scripts)]
        return self.run_here(*only, *options, **environment)

    def test_a_failed_group_is_retried_with_the_switches(self):
        scripts = {
            "cured": f'echo "switches {SWITCHES}."; [ "{SWITCHES}" = 111 ]',
            "crashes": "kill -SEGV $$",
            "sound": "exit 0",
        }
        status, report = self.run_tests(scripts)
        self.assertEqual(status, 1)
        self.assertRegex(report, "cured +failed with status 1 .*; with the switches: passed")
        self.assertRegex(report, r"(?s)switches \..*switches 111\.")
        self.assertRegex(report, "crashes +killed by signal 11 .*; with the switches: killed")
        self.assertRegex(report, r"sound +passed \(\d+ s\)\n")
        self.assertIn("1 passed, 2 failed", report)

    def test_a_hanging_group_is_ended_with_its_children(self):
        hang = f'[ "{SWITCHES}" = 111 ] && exit; sleep 600 & echo "child $!"; wait'
        status, report = self.run_tests({"hangs": hang}, "--timeout", "2")
        self.assertEqual(status, 1)
        self.assertRegex(report, "hangs +timed out .*; with the switches: passed")
        child = Path("/proc", re.search(r"child (\d+)", report)[1], "cmdline")
        time.sleep(0.1)
        self.assertFalse(child.exists() and child.read_text())

    def run_after_a_hang(self, *options):
        self.provide("gpu_check/bin/mgpu_bench", "exec sleep 600")
        status, report = self.run_tests(
            {"unit": "exit 0"}, *options, "--only", "bench/step", "tests/unit"
        )
        self.assertEqual(status, 1)
        return report

    def test_the_run_ends_at_its_deadline(self):
        report = self.run_after_a_hang("--seconds", "3", "--timeout", "600")
        self.assertRegex(report, "tests/unit +not run: no time was left")
        self.assertIn("0 passed, 2 failed, 0 skipped", report)

    def test_a_hang_leaves_the_later_groups_their_time(self):
        report = self.run_after_a_hang("--seconds", "4")
        self.assertRegex(report, "bench/step +timed out.*\ntests/unit +passed")

    def test_the_four_parts_have_their_own_groups_and_reports(self):
        self.provide("path/ncu", "")
        self.provide("gpu_check/runner/train_check.py", "")
        self.provide("gpu_check/profiling/summarise.py", "import sys; print(*sys.argv[-3::2])")
        self.pretend({"unit": 'echo "on $MGPU_TEST_DEVICE, apart $MGPU_SEPARATE_ALLOCATIONS"'})
        reports = {}
        for name in ["report", "peers", "science", "sanitizers"]:
            options = [] if name == "report" else [name]
            status, report = self.run_here(*options, report=f"gpu_check_{name}.txt")
            self.assertEqual(status, 0, report)
            self.assertRegex(report, "card: +A Card\ndriver: +580.1\n")
            reports[name] = report
        kinds = [
            set(re.findall(r"^(\w+)/\S+ +(?:passed|not run)", r, re.M)) for r in reports.values()
        ]
        self.assertEqual(
            kinds,
            [
                {"tests", "probe", "bench"},
                {"bench", "profile", "peers"},
                {"peers"},
                {"memcheck", "racecheck"},
            ],
        )
        self.assertIn("the timings", reports["report"])
        self.assertIn("\nncu science\n", reports["peers"])
        for tool in ["memcheck", "racecheck"]:
            self.assertRegex(
                reports["sanitizers"],
                f"sanitizer --tool {tool} --error-exitcode 1.*\non gpu, apart 1",
            )

    def test_a_peer_passes_only_with_a_result(self):
        """The real compare.py. PyTorch is a script that ends as it is told to."""
        shutil.copytree(BUNDLE / "peers", self.bundle / "peers")
        (self.bundle / "peers/torch_peer.py").write_text(PRETENDED_PEER)
        self.provide(
            "gpu_check/bin/mgpu_bench",
            f'ENDING= exec python3 "{self.bundle}/peers/torch_peer.py" "$@"',
        )
        self.provide("site/torch.py", "")
        self.provide("site/numpy.py", "")
        self.pretend({})
        for ending, expected, outcome in [
            ("", 0, r"(?s)passed.*`step/wide` .*( 1\.00 +\|){3}\n"),
            ("os.abort()", 1, "(?s)failed with status 1.*PyTorch eager FAILED: exit status -6"),
            ("sys.exit(0)", 1, "(?s)failed with status 1.*FAILED: it ended without a result"),
        ]:
            with self.subTest(ending):
                status, report = self.run_here(
                    "--only", "peers/torch/step", PYTHONPATH=str(self.node / "site"), ENDING=ending
                )
                self.assertEqual(status, expected, report)
                self.assertRegex(report, outcome)

    def test_a_peer_that_is_not_installed_is_skipped_and_named(self):
        self.pretend({})
        status, report = self.run_here("--only", "peers/jax")
        self.assertEqual(status, 0, report)
        self.assertRegex(report, "peers/jax +not run: jax is not installed for ")
        self.assertIn("0 passed, 0 failed, 1 skipped", report)

    def test_libraries_are_found_in_wheels(self):
        self.libraries = ["libcudart.so.99", "libnccl.so.99"]
        self.provide("site/nvidia/cu99/lib/libcudart.so.99", "")
        scripts = {"unit": 'echo "search $LD_LIBRARY_PATH"'}
        _, report = self.run_tests(scripts, PYTHONPATH=str(self.node / "site"))
        self.assertIn(f"search {self.node}/site/nvidia/cu99/lib\n", report)
        self.assertRegex(report, "libnccl.so.99: +not found")

    def test_a_node_without_a_gpu_does_not_pass(self):
        self.provide("gpu_check/bin/mgpu_train", "echo cpu")
        status, report = self.run_tests({"unit": "exit 0"})
        self.assertEqual(status, 2)
        self.assertRegex(report, "devices: +cpu")


class WholeRun(unittest.TestCase):
    def test_every_group_of_the_first_part_that_can_be_simulated_passes(self):
        status, report = run(BUNDLE, "--simulate", "--seconds", "1700", "--timeout", "600")
        self.assertEqual(status, 0, report)
        self.assertIn("sm_90, 132 multiprocessors", report)
        self.assertRegex(report, "\nbench/closure +passed")
        self.assertRegex(report, "\ntests/kernel_tests +passed")

    def test_the_tiles_pass_in_the_part_for_peers(self):
        status, report = run(BUNDLE, "peers", "--simulate", report="gpu_check_peers.txt")
        self.assertEqual(status, 0, report)
        self.assertRegex(report, "\nbench/tiles +passed")
