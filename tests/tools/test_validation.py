"""Validation, the best checkpoint, and the scores of each output, as the tools show them."""

import errno
import json
import os
import random
import re
import signal
import time
import unittest

import numpy as np
from harness import BIN, Case, csv_text, read_record
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import load_file
from test_events import values_in
from test_ranks import gpusim, mpirun

NAMES = ("lift", "drag", "noise", "fixed")
# It overfits within a few dozen epochs of 5 steps.
JOB = ("--data=a.csv", "--label-column=" + ",".join(NAMES), "--batch-size=16", "--lr=0.02")
JOB += ("--epochs=400", "--threads=1", "--keep-checkpoint-max=1")
PATIENT = (*JOB, "--patience=6", "--lr-schedule=plateau", "--decay-factor=0.5")


def table(rows=100, seed=0):
    """Targets of unlike sizes: two follow from the inputs, one does not, and one is constant."""
    x = np.random.default_rng(seed).normal(size=(rows, 4))
    y = [1e4 + 300 * x[:, 0], 1e-3 * (x[:, 1] + x[:, 2]), x[:, 3], np.full(rows, 7.0)]
    return np.column_stack([x[:, :3], *y])


def validation_in(path):
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["training"]).get("validation")


class ValidationCase(Case):
    def setUp(self):
        super().setUp()
        self.rows = table()
        self.put_table("a.csv", self.rows)

    def put_table(self, name, rows):
        return self.put(name, csv_text([["u", "v", "w", *NAMES], *rows.tolist()]))

    def tool(self, name, *arguments):
        result = self.execute(BIN / name, *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def assert_fails(self, result, status, pattern):
        """A warning about the held-out rows may come first."""
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr.splitlines()[-1], pattern)

    def predict(self, model, name):
        self.tool("mgpu_predict", "--model", model, "--input", name, "--output=p.npy")
        return np.load(self.root / "p.npy")

    def best_of(self, run):
        return run.folder / f"model.ckpt-{run.record['validation']['best_step']}.safetensors"


class Rows(ValidationCase):
    def rows_of_each_set(self, data, *options):
        """Row i has the target 2^i and the network predicts 0, so a mean error names its rows."""
        run = self.train(
            f"--data={data}",
            "--layers=none",
            "--standardize=false",
            "--loss=l1",
            "--lr=0",
            "--epochs=1",
            "--batch-size=1",
            "--task=regress",
            *options,
        )
        losses = (
            run.metrics["train_loss"],
            run.record["validation"]["loss"],
            run.metrics["test_loss"],
        )
        sums = [round(loss * n) for loss, n in zip(losses, (run.record["step"], 4, 2), strict=True)]
        scored = self.tool("mgpu_eval", "--model-dir", run.folder)
        self.assertEqual(float(re.search(r"test loss (\S+)", scored)[1]), losses[2])
        return [[i for i in range(20) if total >> i & 1] for total in sums]

    def setUp(self):
        super().setUp()
        self.put("bits.csv", csv_text([["x", "y"], *([0, 2**i] for i in range(20))]))

    def test_random_rows_are_in_one_set_each_and_the_test_rows_stay(self):
        sets = self.rows_of_each_set("bits.csv", "--validation-fraction=0.2")
        self.assertEqual([len(rows) for rows in sets], [14, 4, 2])
        self.assertEqual(sorted(np.concatenate(sets)), list(range(20)))
        plain = self.train(
            "--data=bits.csv",
            "--task=regress",
            "--layers=none",
            "--steps=0",
            "--standardize=false",
            "--loss=l1",
        )
        self.assertEqual(2 * plain.metrics["test_loss"], sum(2**i for i in sets[2]))

    def test_a_time_series_is_cut_in_order(self):
        (self.root / "columns").mkdir()
        np.save(self.root / "columns/x_train.npy", np.zeros((20, 2), "f", order="F"))
        np.save(self.root / "columns/y_train.npy", 2 ** np.arange(20, dtype="f"))
        for data, gap in (("bits.csv", 0), ("columns", 2)):
            options = ("--validation-fraction=0.2", "--hold-out=last", f"--hold-out-gap={gap}")
            expected = [list(range(14 - 2 * gap)), list(range(14 - gap, 18 - gap)), [18, 19]]
            self.assertEqual(self.rows_of_each_set(data, *options), expected)

    def test_the_statistics_are_of_the_training_rows_alone(self):
        run = self.train(*PATIENT, "--hold-out=last", "--epochs=1")
        assert_allclose(load_file(run.checkpoint)["mlp/inputs/mean"], self.rows[:80, :3].mean(0))

    def test_a_file_of_its_own(self):
        other = table(30, seed=1)
        job = (*JOB, "--validation-data", self.put_table("v.csv", other), "--epochs=2")
        run = self.train(*job)
        errors = self.predict(run.checkpoint, "v.csv") - other[:, 3:]
        errors /= load_file(run.checkpoint)["mlp/targets/deviation"]
        self.assertAlmostEqual(run.record["validation"]["loss"], np.mean(errors**2), 5)
        self.put_table("v.csv", other[::-1] + 1)
        self.assert_fails(
            self.start("--model-dir", run.folder, *job, "--epochs=3"),
            2,
            "--validation-data contradicts",
        )

    def test_options_that_would_mislead_are_refused(self):
        self.put_table("t.csv", table(10, seed=2))
        np.savez(self.root / "wide.npz", x=np.zeros((5, 20), "f"), y=np.zeros(5, "u1"))
        for options, message in {
            "--validation-data=data": "rows of the test set",
            "--validation-data=wide.npz": "do not match the training set's",
            "--validation-data=data --validation-fraction=0.1": "give one of them",
            "--validation-fraction=0.999": "no row of data is left",
            "--validation-steps=5": "no effect without a validation set",
            "--hold-out=last": "has a test set of its own",
            "--hold-out-gap=3": "no effect without --hold-out last",
            "--hold-out=last --patience=1 --hold-out-gap=90": "lower --hold-out-gap",
            "--plateau-patience=3": "use --lr-schedule plateau",
            "--lr-schedule=plateau --patience=3": "before the rate fell",
            "--lr-schedule=plateau --decay-factor=1": "below 1",
            "--min-improvement=0.1": "no effect without --patience",
        }.items():
            self.assert_refused(options.split(), message)
        self.assert_refused(
            [*JOB, "--test-data=t.csv", "--validation-data=a.csv"], "rows of the training set"
        )

    def test_no_file_serves_two_sets(self):
        for i in range(1, 5):
            self.put_table(f"t{i}.csv", table(10, seed=i))
            x, y = table(10, seed=i), np.arange(10) % 2
            np.savez(self.root / f"p{i}.npz", x_train=x, y_train=y, x_test=-x, y_test=y)
        (self.root / "soft.csv").symlink_to("t2.csv")
        os.link(self.root / "t2.csv", self.root / "hard.csv")
        for options, name in {
            "--data=t*.csv --validation-data=t2.csv": "training",
            "--data=t*.csv --validation-data=soft.csv": "training",
            "--data=t*.csv --test-data=data/../hard.csv": "training",
            "--data=t2.csv --test-data=t*.csv": "training",
            "--data=t[12].csv --test-data=./t[23].csv": "training",
            "--test-data=t[12].csv --validation-data=t[23].csv": "test",
        }.items():
            self.assert_refused([*JOB, *options.split()], f"{name} set, as .* has .*csv too")
        self.assert_refused(["--data=p*.npz", "--validation-data=p3.npz"], "p3.npz:x_test.npy too")
        self.train("--data=p*.npz", "--test-data=p3.npz", "--steps=1")
        sets = ("--data=t[12].csv", "--validation-data=t3.csv", "--test-data=t4.csv")
        self.train(*JOB, *sets, "--epochs=1")

    def test_a_copy_of_a_set_is_no_validation_set(self):
        job = [*JOB, "--test-data", self.put_table("t.csv", table(10, seed=2))]
        job += ["--validation-data", self.put_table("copy.csv", self.rows)]
        self.assert_refused(job, "gives the rows of the training set")

    def test_a_resumed_run_keeps_its_split(self):
        run = self.train(*JOB, "--epochs=1")
        for option in ("--hold-out=last", "--validation-fraction=0.1"):
            result = self.start("--model-dir", run.folder, *JOB, option)
            self.assert_fails(result, 2, option.replace("=", " ") + " contradicts")


class Choices(ValidationCase):
    def test_the_run_follows_its_validation_losses(self):
        run = self.train(*PATIENT, "--summary-steps=5", "--results-file=results.txt")
        logged = values_in(run.folder)
        losses = {step: value.simple_value for step, value in logged["validation/loss"].items()}
        lowest, stale, rate = np.inf, 0, 0.02
        for step, loss in losses.items():
            self.assertLess(stale, 6)
            self.assertAlmostEqual(logged["learning_rate"][step].simple_value, rate)
            stale = 0 if loss < lowest else stale + 1
            lowest = min(lowest, loss)
            rate *= 0.5 if stale in (3, 6) else 1
        best, last = min(losses, key=losses.get), max(losses)
        self.assertEqual((stale, last, run.record["step"]), (6, best + 30, last))
        self.assertEqual(
            (run.record["status"], self.saved_steps(run.folder)), ("finished", [best, last])
        )
        self.assertEqual(
            (run.record["validation"]["best_step"], run.metrics["test_step"]), (best, best)
        )
        self.assertAlmostEqual(run.metrics["test_loss"], logged["test/loss"][best].simple_value, 6)
        self.assertIn(f"finished early, at step {last} of 2000", run.stdout)
        self.assertIn(f"the best is {self.best_of(run)}", run.stdout)
        result = (self.root / "results.txt").read_text().split()[0]
        self.assertEqual(result, f"Acc:{run.metrics['test_r_squared']}")

    def test_patience_alone_sets_the_length(self):
        self.assertTrue(
            self.train(*JOB[:4], "--patience=8").record["validation"]["out_of_patience"]
        )
        self.assertIn("has not run out", self.train(*JOB, "--patience=8", "--epochs=2").stdout)

    def test_every_tool_takes_the_best_and_says_so(self):
        run = self.train(*PATIENT)
        for command in (
            ("mgpu_eval", "--model-dir", run.folder),
            ("mgpu_predict", "--model", run.folder, "--input=a.csv", "--output=best.npy"),
            ("mgpu_ckpt", "list", run.folder),
            ("mgpu_ckpt", "diff", run.folder, self.best_of(run)),
            ("mgpu_ckpt", "export", "--format=onnx", run.folder, "best.onnx"),
            ("mgpu_ckpt", "import", run.folder, "best.safetensors"),
            ("mgpu_ckpt", "projector", run.folder),
            ("mgpu_train", *JOB, "--epochs=0", "--warm-start-from", run.folder, "--model-dir=warm"),
        ):
            result = self.execute(BIN / command[0], *command[1:])
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertIn(
                f"taking {self.best_of(run)}: the best by validation", result.stdout + result.stderr
            )
        best = np.load(self.root / "best.npy")
        self.assertTrue(np.array_equal(best, self.predict(self.best_of(run), "a.csv")))
        self.assertFalse(np.array_equal(best, self.predict(run.checkpoint, "a.csv")))
        self.assertFalse((run.folder / "eval").exists())  # it would hide a watcher's later steps
        self.assertIn(
            f"{run.checkpoint})", self.tool("mgpu_eval", "--model-dir", run.folder, "--watch")
        )

    def test_a_run_out_of_patience_has_finished_until_it_gets_more(self):
        run = self.train(*PATIENT)
        before = self.contents(run.folder)
        again = self.train_in(
            run.folder, "--config", run.folder / "run.json", JOB[0], "--epochs=900"
        )
        self.assertIn("give more --patience", again.stdout)
        self.assert_fails(
            self.start("--model-dir", run.folder, *PATIENT, "--lr=1"), 2, "more --patience"
        )
        self.assertEqual(self.contents(run.folder), before)
        longer = self.train_in(run.folder, *PATIENT, "--patience=9")
        self.assertEqual(longer.contents, self.train(*PATIENT, "--patience=9").contents)


class Trouble(ValidationCase):
    def outcome(self, run):
        record = run.record
        return (
            run.contents,
            self.best_of(run).read_bytes(),
            run.metrics,
            record["outputs"],
            record["validation"],
        )

    def assert_best_is_whole(self, folder):
        if not (steps := self.saved_steps(folder)):
            return
        noted = validation_in(self.root / folder / f"model.ckpt-{steps[-1]}.safetensors")
        listed = self.tool("mgpu_ckpt", "list", folder)  # which verifies the checksums
        self.assertIn(f"step: {noted['best_step'] if noted else steps[-1]}\n", listed)

    def test_kills_at_random_moments(self):
        job = (*PATIENT, "--lr=0.003", "--patience=100", "--plateau-patience=40", "--quiet")
        job += ("--checkpoint-steps=3", "--summary-steps=0")
        start = time.monotonic()
        whole = self.train(*job)
        seconds = time.monotonic() - start
        self.assertTrue(whole.record["validation"]["out_of_patience"])
        moments, kills, resumed = random.Random(0), 0, 0
        while kills < int(os.environ.get("MGPU_TEST_KILLS", 10)) or not resumed:
            folder = self.root / f"killed{time.monotonic_ns()}"
            for _ in range(5):
                with self.running("--model-dir", folder, *job) as process:
                    time.sleep(moments.uniform(0, seconds / 2))
                kills += process.returncode == -signal.SIGKILL
                self.assert_best_is_whole(folder)
            run = self.train_in(folder, *job)
            resumed += run.record["first_step"] > 0
            self.assertEqual(self.outcome(run), self.outcome(whole))

    def faulty(self, folder, *job, **fault):
        with self.running("--model-dir", folder, *job, **self.with_faults(**fault)) as process:
            errors = process.communicate(timeout=120)[1]
        return process.returncode, errors

    def test_a_best_that_fails_to_be_written_is_written_before_any_later_step(self):
        whole = self.train(*PATIENT)
        best = self.best_of(whole).name
        fault = {"call": "fsync", "path": best, "first": 1, "action": errno.EIO}
        self.assertEqual(self.faulty("once", *PATIENT, **fault)[0], 0)
        self.assertEqual((self.root / "once" / best).read_bytes(), self.best_of(whole).read_bytes())

        status, errors = self.faulty("always", *PATIENT, **fault, last=10**9)
        self.assertEqual(status, 1, errors)
        self.assert_best_is_whole("always")
        self.assertEqual(self.outcome(self.train_in("always", *PATIENT)), self.outcome(whole))

    def test_a_slow_disk_drops_no_best(self):
        whole = self.train(*PATIENT)
        hold = self.root / self.put("hold", "")
        fault = {"call": "fsync", "path": "model.ckpt", "first": 1, "action": hold}
        job = ("--model-dir=slow", *PATIENT, "--checkpoint-steps=5")
        with self.running(*job, **self.with_faults(**fault)) as process:
            next(line for line in process.stdout if f"step {whole.record['step']}  train" in line)
            hold.unlink()
            self.assertEqual(process.wait(120), 0)
        self.assertEqual(self.saved_steps("slow"), self.saved_steps(whole.folder))

    def test_a_damaged_best_is_never_passed_off(self):
        run = self.train(*PATIENT)
        self.best_of(run).write_bytes(self.best_of(run).read_bytes()[:-1] + b"?")
        result = self.execute(BIN / "mgpu_eval", "--model-dir", run.folder)
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, f"best checkpoint .* is damaged.* such as {run.checkpoint}")
        end = run.record["step"]
        resumed = self.train_in(run.folder, *PATIENT, "--patience=9")
        self.assertRegex(resumed.stderr, "the best checkpoint, of step .*, is lost")
        self.assertGreater(resumed.record["validation"]["best_step"], end)
        self.assert_best_is_whole(run.folder)
        self.assertEqual(resumed.state, self.train(*PATIENT, "--patience=9").state)


class Outputs(ValidationCase):
    def test_each_has_its_scores_everywhere(self):
        other = table(50, seed=1)
        run = self.train(*JOB, "--test-data", self.put_table("t.csv", other), "--epochs=20")
        y = other[:, 3:]
        errors = self.predict(run.folder, "t.csv") - y
        rmse = np.sqrt(np.mean(errors**2, 0))
        r_squared = np.append(1 - (rmse[:3] / y.std(0)[:3]) ** 2, 1)
        expected = {
            "rmse": rmse,
            "bias": errors.mean(0),
            "deviation": y.std(0),
            "r_squared": r_squared,
        }
        outputs, logged = run.record["outputs"], values_in(run.folder)
        self.assertEqual(tuple(output["name"] for output in outputs), NAMES)
        for score, values in expected.items():
            assert_allclose([output[score] for output in outputs], values, rtol=1e-3, err_msg=score)
        scored = self.tool("mgpu_eval", "--model-dir", run.folder)
        for tags in (logged, values_in(run.folder / "eval")):
            last = {tag: steps[max(steps)].simple_value for tag, steps in tags.items()}
            assert_allclose([last[f"test_rmse/{name}"] for name in NAMES], rmse, rtol=1e-3)
            assert_allclose(last["test/worst_r_squared"], r_squared[2], rtol=1e-3)
        for text in (run.stdout, scored):
            self.assertRegex(text, r"worst R\^2 \S+ \(noise\)")
            self.assertRegex(text, r"constant  fixed\n")
            for i, name in enumerate(NAMES[:3]):
                line = re.search(rf"(\S+) +(\S+) +(\S+) +(\S+)  {name}\n", text).groups()
                wanted = [
                    expected[score][i] for score in ("r_squared", "rmse", "bias", "deviation")
                ]
                assert_allclose(np.array(line, float), wanted, rtol=1e-3)

    def test_one_bad_output_shows_among_hundreds(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(400, 3))
        y = x @ rng.normal(size=(3, 300))
        y[:, 211], y[:, :5] = rng.normal(size=400), 0
        np.savez(self.root / "many.npz", x=x, y=y)
        run = self.train("--data=many.npz", "--layers=none", "--lr=0.05", "--epochs=15")
        self.assertGreater(run.metrics["test_r_squared"], 0.95)
        self.assertRegex(run.stdout, r"deviation  output\n.*  output_211\n")
        self.assertIn("5 of the 300 outputs have a constant target", run.stdout)
        self.assertLess(len(run.stdout.splitlines()), 50)
        self.assertEqual(len(run.record["outputs"]), 300)
        scored = self.tool("mgpu_eval", "--model-dir", run.folder, "--each-output")
        self.assertEqual(len(re.findall(r"  output_\d+\n", scored)), 300)

    def test_names_that_give_one_tag_keep_their_own_curves(self):
        self.put("n.csv", csv_text([["x", "a b", "a/b", "a_b"], *self.rows[:, :4].tolist()]))
        run = self.train("--data=n.csv", "--label-column=2,3,4", "--steps=1")
        tags = [tag for tag in values_in(run.folder) if tag.startswith("test_rmse/")]
        self.assertEqual(tags, ["test_rmse/a_b", "test_rmse/a_b_1", "test_rmse/a_b_2"])

    def test_sigmoids_have_an_accuracy_each_and_in_training(self):
        x, y = self.rows[:, :3].astype("f"), (self.rows[:, [0, 5]] > 0).astype("f")
        np.savez(self.root / "s.npz", x_train=x, y_train=y, x_test=x, y_test=y)
        job = ("--data=s.npz", "--loss=sigmoid_cross_ent", "--lr=0", "--epochs=1", "--log-steps=2")
        run = self.train(*job)
        right = (self.predict(run.folder, "s.npz") > 0.5) == y
        assert_allclose([output["accuracy"] for output in run.record["outputs"]], right.mean(0))
        self.assertRegex(run.stdout, rf"step 2/2  loss \S+  accuracy {right.mean():.4f}")


class Ranks(ValidationCase):
    def test_they_choose_together_and_resume(self):
        job = (*PATIENT, "--hold-out=last")
        whole = self.train(*job, launcher=mpirun(3))
        best = whole.record["validation"]["best_step"]
        self.assertEqual(self.saved_steps(whole.folder), [best, best + 30])
        scored = self.tool("mgpu_eval", "--model-dir", whole.folder)
        self.assertAlmostEqual(
            float(re.search(r"test loss (\S+)", scored)[1]), whole.metrics["test_loss"], 5
        )
        self.train_in("parts", *job, f"--epochs={best // 5 + 4}", launcher=mpirun(3))
        self.assertLess(read_record(self.root / "parts")["validation"]["lr_factor"], 1)
        resumed = self.train_in("parts", *job, launcher=mpirun(3))
        self.assertEqual((resumed.contents, resumed.metrics), (whole.contents, whole.metrics))


class Gpus(ValidationCase):
    def test_threads_share_the_rows_and_choose_as_the_cpu_does(self):
        job = (*PATIENT, "--layers=8", "--batch-size=80", "--lr=0.5", "--patience=3")
        job += ("--plateau-patience=1", "--summary-steps=0", "--test-batch-size=4")
        cpu = self.train(*job).record
        gpus = self.train(*job, "--devices=gpu:0,gpu:1", launcher=gpusim(2)).record
        self.assertLess(cpu["validation"]["lr_factor"], 1)
        for part in ("validation", "metrics"):
            for key, value in cpu[part].items():
                self.assertAlmostEqual(gpus[part][key], value, delta=1e-3, msg=key)


if __name__ == "__main__":
    unittest.main()
