"""The model folder, the run record, the reports, and runs that go wrong."""

import fcntl
import os
import pty
import re
import resource
import shutil
import struct
import subprocess
import termios
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from harness import TRAIN, Case, measurements, read_record


class Record(Case):
    def test_a_finished_run(self):
        before = time.time()
        run = self.train("--run-name=n", "--seed=3", "--commit=abc", "--test-batch-size=32")
        record = run.record
        expected = {"run_file": os.path.realpath(TRAIN), "run_name": "n", "commit": "abc"}
        expected |= {"dataset": "data", "model": "20-64-3", "train_procedure": "adam"}
        expected |= {"rng_seed": 3, "epochs": 5, "train_batch_size": 64, "test_batch_size": 32}
        expected |= {"eval_interval": 2, "checkpoint_interval": 0, "devices": ["cpu"]}
        expected |= {"status": "finished", "error": None, "step": 10}
        self.assertEqual({key: record[key] for key in expected}, expected)
        self.assertTrue(before <= record["start_time"] <= record["end_time"] <= time.time())
        events, *others = sorted(os.listdir(run.folder))
        self.assertRegex(events, r"\Aevents\.out\.tfevents\.\d{10}\..*\.mgpu\Z")
        self.assertEqual(others, ["model.ckpt-10.safetensors", "run.json"])

    def test_a_run_in_progress(self):
        command = [TRAIN, "--data=data", "--devices=cpu", "--model-dir=a/b", "--log-steps=1"]
        with subprocess.Popen(
            [*command, f"--steps={10**9}"], cwd=self.root, env=self.env, stdout=subprocess.PIPE
        ) as process:
            next(line for line in process.stdout if b"step 1/" in line)
            process.kill()
        record = read_record(self.root / "a/b")
        self.assertEqual((record["status"], record["end_time"]), ("running", None))
        self.assertEqual(set(record["metrics"].values()), {None})

    def test_names_that_are_not_utf8(self):
        folder = self.write(os.fsdecode(b"caf\xe9"), self.data)
        record = self.train("--data", folder, "--run-name", 'é"\n').record
        self.assertEqual((record["dataset"], record["run_name"]), ("caf\\xe9", 'é"\n'))

    def test_the_commit_is_that_of_the_working_folder(self):
        self.assertIsNone(self.train().record["commit"])
        self.env["PATH"] = str(self.root)
        self.assertIsNone(self.train().record["commit"])
        if not shutil.which("git"):
            self.skipTest("git is not installed")
        self.env["PATH"] = os.environ["PATH"]
        self.execute("git", "init", check=True)
        self.assertIsNone(self.train().record["commit"])
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        self.execute("git", *identity, "commit", "--allow-empty", "-m", "first", check=True)
        head = self.execute("git", "rev-parse", "HEAD").stdout.strip()
        self.assertEqual(self.train().record["commit"], head)


class Folder(Case):
    def start_many(self, *arguments):
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(lambda _: self.start("--threads=1", *arguments), range(6)))

    def test_jobs_that_start_together_get_their_own(self):
        self.assertEqual([result.returncode for result in self.start_many()], [0] * 6)
        folders = list((self.root / "runs").iterdir())
        self.assertEqual(len(folders), 6)
        for folder in folders:
            self.assertEqual(read_record(folder)["run_name"], folder.name)

    def test_one_of_several_jobs_trains_in_a_shared_one(self):
        results = self.start_many("--model-dir=shared")
        self.assertEqual(sum("trained in" in result.stdout for result in results), 1)
        for result in results:
            if result.returncode != 0:
                self.assert_error(result, 2, "shared (is|was) in use by another trainer")

    def test_names_under_slurm(self):
        self.env["SLURM_JOB_ID"] = "77"
        self.start()
        self.env.update(SLURM_ARRAY_JOB_ID="70", SLURM_ARRAY_TASK_ID="7")
        self.start()
        self.start("--run-name", "mine")
        self.assertEqual(set(os.listdir(self.root / "runs")), {"slurm-77", "slurm-70_7", "mine"})

    def test_earlier_work_is_left_alone(self):
        for name in ("run.json", "model.ckpt-5.safetensors"):
            file = self.root / f"with-{name}" / name
            file.parent.mkdir()
            file.write_text("precious")
            result = self.start("--model-dir", file.parent)
            self.assertEqual(result.returncode, 2)
            self.assertIn(name, result.stderr)
            self.assertEqual(self.contents(file.parent), {name: b"precious"})
        self.assert_refused(["--model-dir", file], "is not a folder")
        self.assert_refused(["--model-dir", file / "below"], "Not a directory.*--model-dir")
        self.assertEqual(self.start("--model-dir", "data").returncode, 0)


class Reports(Case):
    def evaluated(self, *arguments):
        lines = r"step (\d+)  train loss \S+  test loss \S+  test accuracy \S+"
        return [int(step) for step in re.findall(lines, self.train(*arguments).stdout)]

    def test_intervals(self):
        self.assertEqual(self.evaluated("--steps=7"), [2, 4, 6, 7])
        self.assertEqual(self.evaluated("--eval-steps=5"), [5, 10])
        self.assertEqual(self.evaluated("--eval-steps=0"), [10])
        lines = re.findall(r"step (\d+)/10 .* (\S+) steps/s", self.train("--log-steps=4").stdout)
        self.assertEqual([int(step) for step, rate in lines if float(rate) > 0], [4, 8, 10])
        self.assertEqual(self.train("--log-steps=0").losses, {})

    def test_plain_lines_and_quiet(self):
        run = self.train()
        self.assertRegex(run.stdout, r"\A(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [ -~]+\n)+\Z")
        self.assertIn("mlp/mlp_l0: 20 -> 64", run.stdout)
        self.assertIn(str(run.checkpoint), run.stdout)
        quiet = self.train("--quiet")
        self.assertEqual(quiet.stdout + quiet.stderr, "")
        self.assertEqual(len(self.train("--quiet", "--log-steps=5").stdout.splitlines()), 2)

    def test_a_short_default_run_says_how_to_train_longer(self):
        self.assertIn("5 epochs made only 10 steps; give more --epochs", self.train().stdout)
        self.assertNotIn("made only", self.train("--epochs=5").stdout)

    def test_the_bar_fits_its_terminal(self):
        self.env["TERM"] = "xterm"
        for columns, start in ((100, r"\[[#.]+\] "), (40, "")):
            try:
                ours, theirs = pty.openpty()
            except OSError:
                self.skipTest("there are no terminals, as in a chroot without /dev/pts")
            fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
            command = [TRAIN, "--data=data", "--devices=cpu", f"--steps={10**9}", "--eval-steps=0"]
            with subprocess.Popen(command, cwd=self.root, env=self.env, stdout=theirs) as process:
                os.close(theirs)
                output = ""
                with open(ours, "rb", 0) as terminal:
                    while output.count("\033[K") < 2:
                        output += terminal.read(4096).decode()
                    process.kill()
            bar = re.search("\r([^\r]+)\033\\[K", output)[1]
            self.assertRegex(bar, rf"\A{start}  0%  [\d:]+ left  [\d.]+ steps/s")
            self.assertLess(len(bar), columns)


class Trouble(Case):
    def start(self, *arguments, **options):
        """Without the event log, which would warn of the same trouble."""
        return super().start("--summary-steps=0", *arguments, **options)

    def failed_record(self, result, pattern):
        self.assert_error(result, 1, pattern)
        self.assertEqual(os.listdir(self.root / "out"), ["run.json"])
        record = read_record(self.root / "out")
        self.assertEqual(record["status"], "failed")
        self.assertIn(record["error"], result.stderr)
        self.assertGreaterEqual(record["end_time"], record["start_time"])
        return record

    def test_a_loss_that_overflows_names_its_step(self):
        data = measurements()
        data["y"][25] = 2e30
        self.write("data", data)
        result = self.start(
            "--model-dir=out", "--batch-size=10", "--no-shuffle", "--standardize=false"
        )
        self.assertEqual(self.failed_record(result, r"step 3\b")["step"], 2)

    def test_a_last_step_that_ruins_the_weights_is_no_success(self):
        result = self.start("--model-dir=out", "--optimizer=sgd", "--lr=1e30", "--steps=1")
        record = self.failed_record(result, r"not finite after step 1\b")
        self.assertIsNone(record["metrics"]["test_loss"])

    def test_a_disk_too_small_for_the_weights(self):
        def start(limit):
            limits = (resource.RLIMIT_FSIZE, (limit, limit))
            return self.start("--model-dir=out", preexec_fn=lambda: resource.setrlimit(*limits))

        self.assert_error(start(4096), 1, "no checkpoint could be saved.*File too large")
        result = start(len(self.train().contents) - 100)  # room for the tensors alone
        record = self.failed_record(result, "step 10 is not saved.*model.ckpt-10")
        self.assertGreater(record["metrics"]["test_loss"], 0)

    def test_a_run_outlives_its_stdout(self):
        reader, writer = os.pipe()
        os.close(reader)
        expected = self.train().bits
        with open(writer, "w") as pipe, open("/dev/full", "w") as full:
            for reason, options in (
                ("Broken pipe", {"stdout": pipe}),
                ("No space left", {"stdout": full}),
                ("Bad file descriptor", {"preexec_fn": lambda: os.close(1)}),
            ):
                run = self.train(**options)
                self.assertRegex(run.stderr, rf"\A.*warning: .*{reason}.*{run.folder}\n\Z")
                self.assertEqual(run.bits, expected)


if __name__ == "__main__":
    unittest.main()
