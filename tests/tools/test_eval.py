"""mgpu_eval, once and watching."""

import errno
import fcntl
import json
import re
import signal
import subprocess
import unittest
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from harness import (
    BIN,
    Case,
    csv_text,
    flowers,
    forward,
    measurements,
    pictures,
    row_losses,
    softmax,
    wait_until,
)
from safetensors.numpy import load_file, save_file

REFERENCE = Path(__file__).parents[1] / "fixtures/checkpoints"
EVAL = [str(BIN / "mgpu_eval"), "--devices", "cpu", "--model-dir"]


def results(text):
    """The step, loss and accuracy of each line; None for what it leaves out."""
    lines = re.findall(r"(?:step (\d+)  )?test loss (\S+)(?:  test accuracy (\S+))?", text)
    return [tuple(float(field) if field else None for field in line) for line in lines]


class Once(Case):
    def score(self, *arguments):
        result = self.execute(*EVAL, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        (line,) = results(result.stdout)
        return line

    def test_a_run_scores_as_it_did_in_training(self):
        self.write("values", measurements())
        self.write("whole", {key: self.data[key] for key in ("x", "y")})
        for options in [
            ["--activation", "none", "--input-scale", 0.01, "--loss", "mse"],
            ["--data", "values"],
            ["--data", "whole", "--seed", 7, "--dropout-keep-prob", 0.5],
        ]:
            with self.subTest(options):
                run = self.train("--steps", 9, *options)
                step, loss, accuracy = self.score(run.folder)
                self.assertEqual(step, 9)
                self.assertAlmostEqual(loss, run.metrics["test_loss"], 6)
                self.assertAlmostEqual(accuracy, run.metrics["test_accuracy"], 4)

    def test_foreign_checkpoints(self):
        rows = load_file(REFERENCE / "test_images.safetensors")
        x, y = rows["images"], rows["labels"]
        self.write("images", {"x": x, "y": y, "test_x": x, "test_y": y})
        for path, key, expected_step in [
            ("relative", "logits", 12),
            ("absolute/model.ckpt-12", "logits", 12),
            ("torch/mlp_f32.safetensors", "logits_f32", None),
        ]:
            logits = load_file(REFERENCE / path.split("/")[0] / "expected.safetensors")[key]
            step, loss, accuracy = self.score(
                REFERENCE / path, "--data=images", "--activation=relu"
            )
            self.assertEqual(step, expected_step)
            self.assertAlmostEqual(loss, row_losses(logits, y).mean(), 5)
            self.assertAlmostEqual(accuracy, (logits.argmax(1) == y).mean(), 3)

    def test_options_give_what_a_foreign_file_lacks(self):
        weights = self.train("--steps", 9).weights
        save_file(weights, self.root / "bare")
        _, loss, _ = self.score("bare", "--data=data", "--activation=none", "--input-scale=0.01")
        logits = forward(weights, self.data["test_x"], 0.01, relu=False)[-1]
        self.assertAlmostEqual(loss, row_losses(logits, self.data["test_y"]).mean(), 5)

    def test_another_loss_and_a_sample_by_the_seed(self):
        run = self.train("--steps", 9)
        logits, y = forward(run.weights, self.data["test_x"])[-1], self.data["test_y"]
        expected = np.mean((softmax(logits) - np.eye(3)[y]) ** 2)
        self.assertAlmostEqual(self.score(run.folder, "--loss=mse")[1], expected, 6)
        losses = [self.score(run.folder, "--test-sample-size=1", "--seed", s)[1] for s in range(3)]
        self.assertGreater(len(set(losses)), 1)
        for loss in losses:
            self.assertLess(np.abs(row_losses(logits, y) - loss).min(), 1e-6)

    def test_options_say_how_a_foreign_file_reads_a_table(self):
        x = np.array([row[:3] for row in flowers()])
        y = np.arange(len(x)) % 3
        rows = [(i, y[i], *x[i]) for i in range(len(x))]
        table = self.put("t.csv", csv_text([("id", "count", "a", "b", "c"), *rows]))
        w = np.random.default_rng(0).normal(size=(3, 1)).astype(np.float32)
        save_file({"kernel": w}, self.root / "bare")
        _, loss, accuracy = self.score(
            *("bare", "--data", table, "--test-data", table, "--task=regress"),
            *("--label-column=count", "--ignore-columns=id"),
            *("--output-activation=leaky_relu", "--leaky-slope=0.5"),
        )
        z = (x @ w)[:, 0]
        self.assertAlmostEqual(loss, np.mean((np.maximum(z, z / 2) - y) ** 2), 5)
        self.assertIsNone(accuracy)

    def test_the_device_options_serve_both_programs(self):
        self.data = pictures(test_rows=1000)
        self.write("data", self.data)
        run = self.train("--steps", 1)
        np.save(self.root / "x.npy", self.data["test_x"])
        predict = (BIN / "mgpu_predict", "--input=x.npy", "--output=y.npy", "--model", run.folder)
        for command, rows in (
            ((*EVAL, run.checkpoint), "--test-batch-size"),
            (predict, "--batch-size"),
        ):
            for options, status, pattern in [
                (["--devices=gpu:1"], 2, "no GPU"),
                (["--devices=gpu:1", "--allow-soft-placement", "--quiet"], 0, "falling back"),
                (["--precision=tf32"], 2, "has no tf32"),
                (["--executor=layered", "--memory-limit=256K"], 1, "cap"),
                (["--executor=layered", "--memory-limit=256K", rows, 1], 0, r"\A\Z"),
            ]:
                with self.subTest(program=command[0], options=options):
                    result = self.execute(*command, *options)
                    self.assertEqual(result.returncode, status, result.stderr)
                    self.assertRegex(result.stderr, pattern)

    def test_refusals(self):
        run = self.train("--steps", 1)
        for arguments, pattern in [
            (["missing"], "missing: No such file"),
            (["data"], "data holds no checkpoint"),
            ([run.folder, "--timeout", 1], "no effect without --watch"),
            ([run.checkpoint, "--watch"], "needs a model folder"),
            (["later", "--watch", "--data", "nowhere"], "nowhere"),
            ([run.folder, "--activation", "none"], "contradicts .*, which has relu"),
            (
                [REFERENCE / "object", "--data=data", "--activation=relu"],
                "20 features a row, .* takes 784",
            ),
        ]:
            with self.subTest(arguments):
                result = self.execute(*EVAL, *arguments)
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertRegex(result.stderr, rf"\Amgpu_eval: error: .*{pattern}.*\n\Z")


class ChangedTable(Case):
    def setUp(self):
        super().setUp()
        self.rows = flowers()
        self.train_in("a", "--data", self.table("t.csv", self.rows))
        self.execute(BIN / "mgpu_ckpt", "export", "--format=torch", "a", "export")

    def table(self, name, rows):
        return self.put(name, csv_text([["a", "b", "c", "kind"], *rows]))

    def assert_scores(self, rows, *arguments):
        result = self.execute(*EVAL, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn(f"({rows} rows,", result.stdout)

    def test_it_is_refused_under_any_name(self):
        edited = [[9, *self.rows[0][1:]], *self.rows[1:]]
        for rows in ([*self.rows, [0, 0, 0, "rose"]], self.rows[1:], self.rows[::-1], edited):
            self.table("t.csv", rows)
            self.table("copy.csv", rows)
            for command in (
                (*EVAL, "a"),
                (*EVAL, "a", "--data=./t.csv", "--seed=0"),
                (*EVAL, "a", "--data=copy.csv"),
                (*EVAL, "export", "--data=t.csv"),
                (BIN / "mgpu_ckpt", "projector", "a"),
            ):
                result = self.execute(*command)
                self.assertEqual(result.returncode, 2, command)
                self.assertRegex(result.stderr, r"\.csv .*has changed.*--test-data")
            self.assert_scores(len(rows), "a", "--test-data=t.csv")

    def test_other_rows_are_all_scored_unless_they_replace_the_runs_file(self):
        other = [[row[0] + 1, *row[1:]] for row in self.rows]
        self.assert_scores(40, "a", "--data", self.table("other.csv", other))
        self.table("t.csv", other)
        self.assertIn("t.csv has changed since", self.execute(*EVAL, "a").stderr)

    def test_another_seed_never_scores_training_rows(self):
        result = self.execute(*EVAL, "a", "--seed=1")
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "--seed 1 would score rows of t.csv .* with --seed 0")
        options = [[], ["--seed=0"], ["--seed=1", "--test-sample-size=4"]]
        outputs = [self.execute(*EVAL, "a", *more).stdout for more in options]
        losses = [float(re.search(r"test loss (\S+)", text)[1]) for text in outputs]
        np.testing.assert_allclose(losses, losses[0], rtol=1e-6)

    def test_corrected_labels_leave_the_split_as_it_was(self):
        self.table("t.csv", [[*row[:3], row[3].replace("rose", "iris")] for row in self.rows])
        self.assert_scores(4, "a")


class Watching(Case):
    """Moves the files of a finished run into ./live, as a trainer would write them."""

    def setUp(self):
        super().setUp()
        self.done = self.train("--steps", 3, "--checkpoint-steps", 1).folder
        self.live = self.root / "live"

    def publish(self, name, cut=0):
        name = f"model.ckpt-{name}.safetensors" if isinstance(name, int) else name
        contents = (self.done / name).read_bytes()
        self.live.mkdir(exist_ok=True)
        (self.root / "part").write_bytes(contents[: len(contents) - cut])
        return (self.root / "part").replace(self.live / name)

    @contextmanager
    def watching(self, *arguments, **environment):
        command = [*EVAL, "live", "--data", "data", "--watch", *map(str, arguments)]
        with (
            open(self.root / "out", "w") as out,
            subprocess.Popen(
                command, cwd=self.root, env=self.env | environment, stdout=out, stderr=out
            ) as job,
        ):
            try:
                yield job
            finally:
                job.kill()

    def output(self):
        return (self.root / "out").read_text()

    def assert_ends(self, job, status, steps):
        self.assertEqual(job.wait(120), status, self.output())
        self.assertEqual([line[0] for line in results(self.output())], steps)

    def test_a_run_that_takes_the_folders_name_gets_its_own_log(self):
        self.publish(2)
        with self.watching() as job:
            wait_until(lambda: "step 2 " in self.output())
            self.live.rename(self.root / "moved")
            self.publish(3)
            self.publish("run.json")
            self.assert_ends(job, 0, [2, 3])
        sizes = [
            [path.stat().st_size for path in self.root.glob(f"{folder}/eval/events.*")]
            for folder in ("moved", "live")
        ]
        self.assertEqual(list(map(len, sizes)), [1, 1])
        self.assertAlmostEqual(sizes[0][0] / sizes[1][0], 1, delta=0.2)

    def test_from_before_the_folder_to_the_end_of_the_run(self):
        with self.watching() as job:
            wait_until(lambda: "watching live" in self.output())
            self.publish(1)
            wait_until(lambda: "step 1 " in self.output())
            self.publish(3, cut=1)
            wait_until(lambda: "passing over it" in self.output())
            self.publish(3)
            self.publish("run.json")
            self.assert_ends(job, 0, [1, 3])
        self.assertEqual(self.output().count("warning"), 1)

    def test_a_checkpoint_that_is_removed_as_it_is_opened(self):
        first, gate, log = self.publish(1), self.root / "gate", self.root / "calls"
        gate.touch()
        log.touch()
        faults = self.with_faults(call="open", path=first.name, action=gate, log=log)
        with self.watching(**faults) as job:
            wait_until(lambda: " !" in log.read_text())
            self.publish(3)
            first.unlink()
            self.publish("run.json")
            gate.unlink()
            self.assert_ends(job, 0, [3])
        self.assertNotIn("warning", self.output())
        self.assertEqual(log.read_text().count(first.name), 1, "a second opening needs a case")

    def test_a_read_that_fails_is_tried_again(self):
        name = self.publish(3).name
        with self.watching(
            **self.with_faults(call="open", path=name, last=2, action=errno.ESTALE)
        ) as job:
            wait_until(lambda: "step 3 " in self.output())
            job.send_signal(signal.SIGTERM)
            self.assert_ends(job, 75, [3])
        self.assertIn("still watching", self.output())

    def test_a_finished_run_whose_last_checkpoint_is_damaged(self):
        self.publish(2)
        self.publish(3, cut=1)
        self.publish("run.json")
        with self.watching() as job:
            self.assert_ends(job, 2, [2])

    def test_a_finished_run_is_watched_once_a_trainer_has_its_lock(self):
        self.publish(2)
        self.publish("run.json")
        lock = self.live / "mgpu.lock"
        lock.touch()  # as a trainer that was killed leaves it
        with self.watching() as job:
            self.assert_ends(job, 0, [2])
        self.assertIn("had already finished", self.output())
        with open(lock) as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            with self.watching() as job:
                wait_until(lambda: "step 2 " in self.output())
                self.publish(3)
                wait_until(lambda: "step 3 " in self.output() or job.poll() is not None)
                fcntl.flock(held, fcntl.LOCK_UN)
                self.assert_ends(job, 0, [2, 3])
        self.assertIn("the run has finished", self.output())

    def test_timeouts(self):
        with self.watching("--timeout", 0.05) as job:
            self.assert_ends(job, 0, [])
        self.assertIn("warning: no checkpoint in live", self.output())
        self.publish(2)
        record = json.loads((self.done / "run.json").read_text())
        (self.live / "run.json").write_text(json.dumps(record | {"status": "stopped"}))
        with self.watching("--timeout", 0.05) as job:
            self.assert_ends(job, 0, [2])
        self.assertIn("no new checkpoint", self.output())


if __name__ == "__main__":
    unittest.main()
