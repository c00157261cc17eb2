"""Work and memory that grow no faster than the job. They are counted, by counts.c."""

import json
import signal
import subprocess
import unittest

import numpy as np
from harness import BIN, TRAIN, Case, wait_until
from safetensors.numpy import save_file

CKPT, PREDICT = BIN / "mgpu_ckpt", BIN / "mgpu_predict"
QUICK = ("--data=data", "--devices=cpu", "--summary-steps=0", "--eval-steps=0", "--threads=1")
MIB = 1 << 20


class GrowthCase(Case):
    def count(self, what, *command):
        settings = {"LD_PRELOAD": BIN.parent / "lib/libcounts.so", "COUNTS_FILE": "counts.json"}
        settings["ASAN_OPTIONS"] = "verify_asan_link_order=0:quarantine_size_mb=1"
        result = self.execute("env", *(f"{k}={v}" for k, v in settings.items()), *command)
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads((self.root / "counts.json").read_text())[what]


class Lookups(GrowthCase):
    def assert_grows_in_proportion(self, commands_for, size):
        """Four times the size may take a sort's factor more, but not sixteen times."""
        small, large = (
            [self.count("comparisons", *command) for command in commands_for(each)]
            for each in (size, 4 * size)
        )
        self.assertGreater(min(small), size)
        ratios = [round(b / a, 1) for a, b in zip(small, large, strict=True)]
        self.assertLess(max(ratios), 5.5, (ratios, large))

    def test_files_of_many_tensors(self):
        def commands(count):
            file = self.root / f"{count}.safetensors"
            save_file({f"t{i}": np.float32([i]) for i in range(count)}, file)
            return [(CKPT, "diff", file, file), (CKPT, "list", file)]

        self.assert_grows_in_proportion(commands, 2000)

    def test_models_of_many_layers(self):
        def commands(depth):
            job = (TRAIN, *QUICK, "--layers", ",".join(["2"] * depth), "--optimizer=adam_tf1")
            run, tf, torch = f"run{depth}", f"tf{depth}", f"{depth}.safetensors"
            return [
                (*job, "--model-dir", run, "--steps=1"),
                (*job, "--model-dir", run, "--steps=2"),
                (CKPT, "diff", "--weights", run, run),
                (CKPT, "export", "--format=tf", run, f"{tf}/model.ckpt-2"),
                (CKPT, "export", "--format=torch", run, torch),
                (*job, "--model-dir", tf, "--steps=3"),
                (*job, "--warm-start-from", run, "--steps=1", "--scope=new"),
                (*job, "--warm-start-from", torch, "--steps=1"),
            ]

        self.assert_grows_in_proportion(commands, 250)


class Saves(GrowthCase):
    def test_a_folder_is_not_listed_at_each_save(self):
        def entries(folder, steps):
            (self.root / folder).mkdir()
            for number in range(300):
                self.put(f"{folder}/dump{number}", "")
            job = (TRAIN, *QUICK, "--model-dir", folder, "--checkpoint-steps=1", f"--steps={steps}")
            return self.count("folder entries", *job, "--keep-checkpoint-max=100")

        few, many = entries("few", 10), entries("many", 130)
        self.assertGreater(few, 300)
        self.assertLess(many - few, 100)
        self.assertEqual(self.saved_steps("many"), list(range(31, 131)))


class Predictions(GrowthCase):
    def setUp(self):
        super().setUp()
        self.kernel = np.float32([np.arange(64) - 31.5])
        save_file({"dense/kernel": self.kernel}, self.root / "model.safetensors")

    def command(self, rows, output, *arguments):
        self.x = np.float32(np.arange(rows) % 1001 - 500.5)[:, None]
        np.save(self.root / "x.npy", self.x)
        files = ("--model=model.safetensors", "--input=x.npy", "--output", output)
        return (PREDICT, "--devices=cpu", "--threads=1", "--quiet", *files, *arguments)

    def assert_streams(self, rows, output, *arguments):
        """Beyond what a small job takes, and the input."""
        few = self.count("peak bytes", *self.command(20000, output, *arguments))
        many = self.count("peak bytes", *self.command(rows, output, *arguments))
        self.assertGreater((self.root / output).stat().st_size, 16 * MIB)
        self.assertLess(many - few - self.x.nbytes, 4 * MIB)

    def test_values(self):
        self.assert_streams(200003, "y.npy")
        np.testing.assert_array_equal(np.load(self.root / "y.npy"), self.x * self.kernel)
        self.assert_streams(50003, "y.csv")
        found = np.loadtxt(self.root / "y.csv", np.float32, delimiter=",", skiprows=1)
        np.testing.assert_array_equal(found, self.x * self.kernel)

    def test_classes(self):
        self.assert_streams(2200003, "y.npy", "--task=classify")
        np.testing.assert_array_equal(np.load(self.root / "y.npy"), 63 * (self.x[:, 0] > 0))

    def assert_nothing_changed(self):
        self.assertEqual([path.read_text() for path in self.root.glob("y.*")], ["as it was"])

    def test_a_late_failure_leaves_no_part(self):
        command = self.command(100000, self.put("y.npy", "as it was"))
        self.x[-1] = 2e38
        np.save(self.root / "x.npy", self.x)
        self.assertRegex(self.execute(*command).stderr, "row 99999 .* is not finite")
        self.assert_nothing_changed()
        self.env |= self.with_faults(call="write", path="y.npy", first=3, action=28)
        self.assertRegex(self.execute(*command).stderr, "y.npy: No space")
        self.assert_nothing_changed()

    def test_a_signal_leaves_no_part(self):
        gate, log = self.root / self.put("gate", ""), self.root / "log"
        command = self.command(100000, self.put("y.npy", "as it was"))
        env = self.env | self.with_faults(call="write", path="y.npy", first=3, action=gate, log=log)
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGBUS):
            log.write_text("")
            with subprocess.Popen(command, cwd=self.root, env=env) as process:
                wait_until(lambda: "!" in log.read_text())
                process.send_signal(number)
            self.assertNotEqual(process.returncode, 0)
            self.assert_nothing_changed()


if __name__ == "__main__":
    unittest.main()
