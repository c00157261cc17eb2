"""What each release offered still works, and what its users stored still opens."""

import csv
import json
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import interface
import numpy as np
from safetensors.numpy import load_file

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/interface.txt"))


class Temporary(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.root = Path(folder.name)


class Interface(Temporary):
    def test_each_release_is_still_served(self):
        self.assertTrue(RELEASES)
        now = interface.facts()
        for release in RELEASES:
            released = interface.parse((release / "interface.txt").read_text())
            self.assertEqual(list(interface.breaks(released, now)), [], release.name)

    def test_breaks_are_found_and_additions_are_not(self):
        headers = shutil.copytree(interface.HEADERS, self.root / "mgpu")
        before = interface.library_facts(headers)
        for name, old, new in [
            ("comm.h", "float *values, int64_t count);\n\n", "float *values, int count);\n\n"),
            ("metric.h", "MGPU_METRIC_MSE = 3", "MGPU_METRIC_MSE = 4, MGPU_METRIC_NEW = 5"),
            ("model.h", "} mgpu_scores;", "double new; } mgpu_scores;"),
            ("dataset.h", "} mgpu_dataset_options;", "bool new; } mgpu_dataset_options;"),
            ("checkpoint.h", "} mgpu_checkpoint_options;", "int new; } mgpu_checkpoint_options;"),
            ("signals.h", "mgpu_signals_release", "mgpu_signals_forget"),
        ]:
            (headers / name).write_text((headers / name).read_text().replace(old, new))
        found = interface.breaks(before, interface.library_facts(headers))
        self.assertCountEqual(
            [problem.split()[0] for problem in found],
            [
                "mgpu_comm_all_reduce_mean",
                "MGPU_METRIC_MSE",
                "mgpu_scores",
                "mgpu_dataset_options.new",
                "mgpu_signals_release",
            ],
        )


def cells(path):
    with path.open(encoding="utf-8-sig") as file:
        return [cell for row in csv.reader(file) for cell in row]


class Stored(Temporary):
    """The bits depend on the processor, so numbers are compared within rounding."""

    def runs(self):
        for release in RELEASES:
            self.folder = shutil.copytree(release / "stored", self.root / release.name)
            names = [path.parent.name for path in self.folder.glob("*/run.json")]
            self.assertTrue(names)
            yield from names

    def tool(self, command):
        program, *arguments = command.split()
        command = [interface.BIN / program, *arguments, "--devices", "cpu"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        problems = [line for line in done.stderr.splitlines() if "are held out" not in line]
        self.assertEqual((done.returncode, problems), (0, []), command)
        return done.stdout

    def record(self, name):
        return json.loads((self.folder / name / "run.json").read_text("utf-8"))

    def assert_step_14(self, folder, name):
        found = load_file(self.folder / folder / "model.ckpt-14.safetensors")
        for key, wanted in load_file(self.folder / f"{name}.step14.safetensors").items():
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found[key], wanted, 1e-3, 1e-5, err_msg=key)
            else:
                np.testing.assert_array_equal(found[key], wanted, key)

    def test_a_run_resumes(self):
        for name in self.runs():
            shown = self.tool(
                f"mgpu_train --config {name}/run.json --model-dir {name} --steps 14 --quiet=false"
            )
            self.assertIn(f"resuming from {name}/model.ckpt-10.safetensors", shown)
            self.assert_step_14(name, name)

    def test_a_changed_table_is_noticed(self):
        folder = shutil.copytree(RELEASES[0] / "stored", self.root / "stored")
        table = folder / "flowers.csv"
        header, *rows = table.read_text("utf-8").splitlines(keepends=True)
        first, second, rest = header.split(",", 2)
        resume = "mgpu_train --config classes/run.json --model-dir classes --steps 14"
        for lines, command, words in (
            ([f"{second},{first},{rest}", *rows], resume, "trained with other names"),
            ([header, *rows, rows[0]], "mgpu_eval --model-dir classes", "has changed since"),
        ):
            table.write_text("".join(lines), "utf-8")
            program, *arguments = command.split()
            done = subprocess.run(
                [interface.BIN / program, *arguments, "--devices", "cpu"],
                cwd=folder,
                capture_output=True,
                text=True,
            )
            self.assertEqual(done.returncode, 2, done.stderr)
            self.assertIn(words, done.stderr)

    def test_a_run_keeps_the_split_that_it_had_no_option_for(self):
        folder = shutil.copytree(RELEASES[0] / "stored", self.root / "stored")
        resume = [interface.BIN / "mgpu_train", "--config=classes/run.json", "--model-dir=classes"]
        for option, words in (
            ("--hold-out=last", "--hold-out last contradicts"),
            ("--patience=3", "--validation-fraction 0.1 contradicts"),
        ):
            command = [*resume, "--steps=14", "--devices=cpu", option]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
            self.assertEqual(done.returncode, 2, done.stderr)
            self.assertIn(words, done.stderr)

    def test_a_record_repeats_its_run(self):
        for name in self.runs():
            self.tool(f"mgpu_train --config {name}/run.json --model-dir new-{name} --steps 14")
            self.assert_step_14(f"new-{name}", name)

    def test_a_checkpoint_scores_and_predicts_as_it_did(self):
        for name in self.runs():
            record = self.record(name)
            loss = self.tool(f"mgpu_eval --model-dir {name} --quiet").split("test loss ")[1]
            self.assertAlmostEqual(float(loss.split()[0]), record["metrics"]["test_loss"], 5)
            data = record["config"]["data"]
            self.tool(f"mgpu_predict --model {name} --input {data} --output new.csv")
            wanted = cells(self.folder / f"{name}.predicted.csv")
            for new, old in zip(cells(self.folder / "new.csv"), wanted, strict=True):
                if new != old:
                    self.assertAlmostEqual(float(new), float(old), 5)

    def test_an_imported_network_predicts_as_its_source_did(self):
        models = [path for release in RELEASES for path in release.glob("*/*.imported.safetensors")]
        self.assertTrue(models)
        self.folder = self.root
        for model in models:
            rows = np.load(model.with_name(model.name.partition(".")[0] + ".npz"))
            shutil.copy(model, self.root / "model.safetensors")
            np.save(self.root / "x.npy", rows["x"])
            self.tool("mgpu_predict --model model.safetensors --input x.npy --output y.npy")
            np.testing.assert_allclose(np.load(self.root / "y.npy"), rows["y"], atol=1e-5)

    def test_a_solver_resumes_with_its_arrays_and_replay_buffer(self):
        releases = [release for release in RELEASES if (release / "stored/solver").exists()]
        self.assertTrue(releases)
        for release in releases:
            folder = shutil.copytree(release / "stored/solver", self.root / release.name)
            client = interface.BIN / f"client_{release.name}_old"
            subprocess.run([client, "cpu", folder, "resume"], check=True)


if __name__ == "__main__":
    unittest.main()
