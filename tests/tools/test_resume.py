"""Resuming, retention, and clearing a model folder."""

import itertools
import json
import os
import shutil
import unittest

import numpy as np
from harness import Case, crc32c, csv_text, flowers, pictures, read_record
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

# An epoch is 13 steps, the last of them short.
JOB = ("--batch-size=8", "--dropout-keep-prob=0.8", "--layers=9,7")


def metadata_of(path):
    with safe_open(path, "np") as file:
        return file.metadata()


class Resume(Case):
    def test_37_and_63_steps_are_100(self):
        for executor in ("layered", "fused", "resident"):
            with self.subTest(executor):
                job = (*JOB, f"--executor={executor}")
                whole = self.train(*job, "--steps=100")
                self.train_in(executor, *job, "--steps=37")
                resumed = self.train_in(executor, *job, "--steps=100", "--threads=1")
                self.assertRegex(resumed.stdout, "resuming from .*model.ckpt-37")
                self.assertTrue(resumed.checkpoint.read_bytes() == whole.checkpoint.read_bytes())
                self.assertEqual(resumed.metrics, whole.metrics)
                self.assertEqual((resumed.record["first_step"], resumed.stderr), (37, ""))

    def test_it_takes_a_record_that_an_editor_has_saved(self):
        record = self.root / "a/run.json"
        self.train_in("a", "--steps=5")
        for steps, encoding in (10, "utf-8-sig"), (15, "utf-16"):
            record.write_text(record.read_text(), encoding, newline="\r\n")
            self.train_in("a", f"--steps={steps}")
            self.assertEqual(read_record(record.parent)["first_step"], steps - 5)
        record.write_text(record.read_text(), "utf-16")
        self.assertIn("cleared a", self.train_in("a", "--clear-model").stdout)

    def test_running_scores_span_a_restart(self):
        job = (*JOB, "--steps=30", "--log-steps=25", "--eval-steps=0", "--checkpoint-steps=20")
        whole = self.train_in("a", *job)
        expected = (whole.losses, whole.metrics)
        whole.checkpoint.unlink()
        resumed = self.train_in("a", *job)
        self.assertEqual(resumed.record["first_step"], 20)
        self.assertEqual((resumed.losses, resumed.metrics), expected)

    def test_a_contradiction_is_refused_by_name(self):
        self.train_in("a")
        before = self.contents("a")
        self.write("other", {**self.data, "x": self.data["x"][::-1]})
        self.write("larger", pictures(rows=101))
        changes = "layers=32 activation=none output-activation=relu dropout-keep-prob=0.5 loss=mse"
        changes += " scope=s optimizer=sgd beta1=0.5 batch-size=10 seed=1 no-shuffle=true"
        changes += " input-scale=0.5 train-sample-size=50 data=other data=larger"
        for change in changes.split():
            named = "data" if change.startswith("data") else change.replace("=", " ")
            pattern = rf"--{named} .*contradicts a/model.ckpt-10"
            self.assert_refused(["--model-dir=a", "--steps=20", f"--{change}"], pattern)
        self.assertEqual(self.contents("a"), before)

    def test_other_spellings_and_moved_files_contradict_nothing(self):
        expected = self.train(*JOB, "--steps=20").state
        self.train_in("a", *JOB, "--steps=10")
        (self.root / "a").rename(self.root / "b")
        shutil.copytree(self.root / "data", self.root / "moved")
        same = ("--layers= 9, 7 ", "--input-scale=1/255", "--loss=cross_ent", "--data=moved")
        self.assertEqual(self.train_in("b", *JOB, *same, "--steps=20").state, expected)

    def test_another_learning_rate_takes_effect(self):
        first = self.train_in("a").bits
        run = self.train_in("a", "--lr=0", "--epochs=6")
        self.assertIn("--lr was 0.001, and is now 0\n", run.stdout)
        self.assertEqual((run.record["step"], run.bits), (12, first))

    def test_a_finished_run(self):
        self.train_in("a", "--results-file=r")
        before = self.contents("a")
        for same in ((), ("--steps=10",), ("--threads=1", "--log-steps=1")):
            self.assertIn("already finished", self.train_in("a", "--results-file=r", *same).stdout)
        self.assert_refused(["--model-dir=a", "--lr=0.1"], "--lr 0.1 would have no effect")
        self.assert_refused(["--model-dir=a", "--steps=9"], "at step 10, past the 9")
        self.assertEqual(self.contents("a"), before)
        self.assertEqual(len((self.root / "r").read_text().splitlines()), 1)

    def test_a_drawn_seed_and_name_are_kept(self):
        job = (*JOB, "--train-sample-size=70")
        first = self.train_in("a", *job, "--seed=random", "--steps=3").record
        run = self.train_in("a", *job, "--seed=random", "--steps=30")
        self.assertEqual(run.record["run_name"], first["run_name"])
        whole = self.train(*job, "--seed", first["rng_seed"], "--steps=30")
        self.assertEqual(run.state, whole.state)

    def test_a_run_whose_checkpoints_are_gone_needs_clear_model(self):
        first = self.train_in("a")
        state, record = first.state, first.record
        first.checkpoint.unlink()
        for _ in range(2):
            before = self.contents("a")
            self.assert_refused(["--model-dir=a"], "reached step 10.*are gone.*--clear-model")
            self.assertEqual(self.contents("a"), before)
            record.pop("saved_step", None)  # as release 0.1 wrote it
            self.put("a/run.json", json.dumps(record))
        self.assertEqual(self.train_in("a", "--clear-model").state, state)

    def test_one_that_never_had_a_checkpoint_starts_again(self):
        self.assertEqual(self.start("--model-dir=a", "--optimizer=sgd", "--lr=1e30").returncode, 1)
        self.assertGreater(json.loads(self.contents("a")["run.json"])["step"], 0)
        self.assertEqual(self.train_in("a").stderr, "")


class ChangedData(Case):
    """Of 9,000 rows, a sample of 4,096 evenly spaced ones has only every third."""

    def setUp(self):
        super().setUp()
        random = np.random.default_rng(0)
        self.x, self.y = random.normal(size=(9000, 3)), np.arange(9000) % 2

    def save(self, x, y, test_rows=10):
        (self.root / "n").mkdir(exist_ok=True)
        arrays = {"x_train": x, "y_train": y, "x_test": x[:test_rows], "y_test": y[:test_rows]}
        for name, array in arrays.items():
            np.save(self.root / f"n/{name}.npy", array)
        return "--data=n"

    def test_one_value_anywhere_is_noticed_however_it_is_stored(self):
        for kind, order in itertools.product(("u1", "f4", "f8"), "CF"):
            x, job = (self.x % 1 * 99).astype(kind), (f"--model-dir={kind}{order}", "--steps=4")
            self.train_in(kind + order, self.save(x, self.y), "--steps=2")
            changed, flipped = x.copy(order), self.y.copy()
            changed[8999, 2] += 1
            flipped[4000] = 1
            self.assert_refused([self.save(changed, self.y), *job], "its inputs have changed")
            self.assert_refused([self.save(x, flipped), *job], "its targets have changed")
            same = self.save(x.copy(order), self.y.astype("u1"))
            self.assertEqual(self.train_in(kind + order, same, "--steps=4").record["first_step"], 2)

    def test_so_are_the_digits_that_standardising_brings_out(self):
        x = 1e9 + self.x
        self.train_in("a", self.save(x, self.y), "--standardize", "--steps=2")
        x[5000, 1] += 1
        job = ["--model-dir=a", self.save(x, self.y), "--standardize", "--steps=4"]
        self.assert_refused(job, "changed in their last digits")

    def test_a_changed_test_set_is_told(self):
        self.train_in("a", self.save(self.x, self.y), "--steps=2")
        data = self.save(self.x, self.y, test_rows=11)
        self.assert_refused(["--model-dir=a", data, "--steps=2"], "the test set has changed")
        self.assertIn("the test set has changed", self.train_in("a", data, "--steps=4").stdout)

    def test_other_names_are_refused(self):
        table = csv_text([["a", "b", "c", "kind"], *flowers()])
        job = ("--model-dir=a", "--data=t.csv", "--test-data=t.csv", "--steps=4")
        self.put("t.csv", table)
        self.train_in("a", *job, "--steps=2")
        for old, new, words in (
            ("a,b,", "b,a,", "input 1 is b, and was a"),
            ("a,b,c,kind\n", "", "input 1 is unnamed, and was a"),
            ("kind", "sort", "target 1 is sort, and was kind"),
            ("rose", "tulip", "class 3 is tulip, and was rose"),
        ):
            self.put("t.csv", table.replace(old, new))
            self.assert_refused(job, words)


class Format(Case):
    def test_python_reads_it_and_can_check_it(self):
        run = self.train(*JOB, "--steps=15")
        tensors, metadata = load_file(run.checkpoint), metadata_of(run.checkpoint)
        slots = {name + slot for name in run.weights for slot in ("", "/Adam", "/Adam_1")}
        self.assertEqual(set(tensors), slots | {"global_step"})
        self.assertEqual((tensors["global_step"], metadata["mgpu_format_version"]), (15, "1"))
        training = json.loads(metadata["training"])
        self.assertEqual((training["epoch"], training["position"]), (1, 16))
        for name, stored in json.loads(metadata["mgpu_tensor_checksums"]).items():
            array = tensors[name]
            kind = "I64" if name == "global_step" else "F32"
            checked = f"{kind}\0{list(array.shape)}\0".encode() + array.tobytes()
            self.assertEqual(int(stored, 16), crc32c(checked), name)
        stored = int(metadata.pop("mgpu_metadata_checksum"), 16)
        entries = (crc32c(f"{key}\0{value}\0".encode()) for key, value in metadata.items())
        self.assertEqual(stored, sum(entries) % 2**32)

    def test_a_copy_by_python_is_still_whole(self):
        path = self.train_in("a").checkpoint
        save_file(load_file(path), path, metadata_of(path))
        self.assertEqual(self.train_in("a", "--steps=20").state, self.train("--steps=20").state)


class Damage(Case):
    def setUp(self):
        super().setUp()
        self.train_in("a", *JOB, "--steps=30", "--checkpoint-steps=10")
        self.files = [self.root / f"a/model.ckpt-{step}.safetensors" for step in (30, 20, 10)]

    def flip_a_bit(self, path):
        contents = bytearray(path.read_bytes())
        contents[-100] ^= 4
        path.write_bytes(contents)

    def test_it_resumes_from_the_third(self):
        os.truncate(self.files[0], 5000)
        self.flip_a_bit(self.files[1])
        (self.root / "a/model.ckpt-40.safetensors.tmp-1-0").write_text("half")
        run = self.train_in("a", *JOB, "--steps=15", "--keep-checkpoint-max=2")
        self.assertRegex(run.stderr, r"\A.*warning.*ckpt-30.*\n.*warning.*ckpt-20.*checksum.*\n\Z")
        self.assertEqual(run.record["first_step"], 10)
        self.assertEqual(run.state, self.train(*JOB, "--steps=15").state)
        self.assertEqual(self.saved_steps("a"), [10, 15])
        self.assertEqual(len(list(run.folder.glob("*.damaged"))), 2)
        self.assertEqual(list(run.folder.glob("*.tmp-*")), [])

    def test_it_stops_if_all_are_bad(self):
        for file in self.files:
            self.flip_a_bit(file)
        before = self.contents("a")
        result = self.start("--model-dir=a", *JOB)
        self.assertEqual((result.returncode, self.contents("a")), (2, before))
        self.assertRegex(result.stderr, r"error: every checkpoint in a is damaged")
        self.assertEqual(self.train_in("a", *JOB, "--clear-model").record["first_step"], 0)

    def make_newer(self, path):
        save_file(load_file(path), path, metadata_of(path) | {"mgpu_format_version": "3"})
        return path.read_bytes()

    def test_a_newer_format_is_refused_and_left_alone(self):
        self.make_newer(self.files[0])
        before = self.contents("a")
        self.assert_refused(["--model-dir=a", *JOB], "ckpt-30.* has format version 3.*newer mgpu")
        self.assertEqual(self.contents("a"), before)

    def test_retention_leaves_a_newer_format_alone_too(self):
        newer = self.make_newer(self.files[2])
        self.train_in("a", *JOB, "--keep-checkpoint-max=1")
        self.assertEqual((self.saved_steps("a"), self.files[2].read_bytes()), ([10, 65], newer))


class Retention(Case):
    def test_it_counts_earlier_runs(self):
        self.train_in("a", "--checkpoint-steps=2", "--steps=7", "--keep-checkpoint-max=0")
        self.assertEqual(self.saved_steps("a"), [2, 4, 6, 7])
        self.train_in("a", "--checkpoint-steps=3", "--steps=12")
        self.assertEqual(self.saved_steps("a"), [4, 6, 7, 9, 12])
        run = self.train_in("a", "--checkpoint-steps=1", "--steps=500", "--keep-checkpoint-max=3")
        self.assertEqual(self.saved_steps("a"), [498, 499, 500])
        self.assertEqual(run.record["checkpoint_interval"], 1)
        self.assertEqual(run.state, self.train("--steps=500").state)


class Clear(Case):
    def test_it_removes_only_our_files(self):
        self.train_in("a", "--layers=5", "--steps=20", "--checkpoint-steps=10")
        theirs = ("notes.txt", "model.ckpt-best.safetensors", "events.out.tfevents.1.host")
        for name in (*theirs, "run.json.tmp-1-0", "model.ckpt-7.safetensors.damaged"):
            (self.root / "a" / name).write_text("x")
        self.assert_refused(["--model-dir=a", "--clear-model", "--layers=x"], "layers")
        run = self.train_in("a", "--clear-model")
        self.assertIn("cleared a", run.stdout)
        left = {name for name in self.contents("a") if not name.endswith(".mgpu")}
        self.assertEqual(left, {*theirs, "run.json", "model.ckpt-10.safetensors"})
        self.assertEqual(run.state, self.train().state)

    def test_a_requeued_job_resumes_unless_it_never_began(self):
        def first_step(job, restarts, steps):
            self.env.update(SLURM_JOB_ID=job, SLURM_RESTART_COUNT=restarts)
            self.train_in("a", "--clear-model", f"--steps={steps}")
            return read_record(self.root / "a")["first_step"]

        self.assertEqual(first_step("7", "", 5), 0)
        self.assertEqual(first_step("7", "1", 10), 5)
        self.assertEqual(first_step("8", "1", 15), 0)
        self.assertEqual(first_step("8", "0", 20), 0)


if __name__ == "__main__":
    unittest.main()
