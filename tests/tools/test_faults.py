"""Runs that are killed, signalled, locked out, or let down by their disk."""

import errno
import fcntl
import itertools
import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from harness import BIN, Case, Run, csv_text, flowers, read_record, wait_until

JOB = ("--batch-size=8", "--dropout-keep-prob=0.8", "--threads=1")
ENDLESS = (*JOB, f"--steps={10**9}", "--eval-steps=0")


def wait_for_training(process):
    next(line for line in process.stdout if " steps, seed " in line)


class Kills(Case):
    def test_the_final_weights_are_those_of_an_undisturbed_run(self):
        job = (*JOB, "--steps=3000", "--checkpoint-steps=7", "--keep-checkpoint-max=2", "--quiet")
        start = time.monotonic()
        whole = self.train(*job)
        seconds = time.monotonic() - start
        moments, kills, resumed = random.Random(0), 0, 0
        while kills < int(os.environ.get("MGPU_TEST_KILLS", 20)):
            folder = self.root / f"after{kills}kills{time.monotonic_ns()}"
            for _ in range(5):
                with self.running("--model-dir", folder, *job) as process:
                    time.sleep(moments.uniform(0, seconds / 3))
                    process.kill()
                    self.assertEqual(process.stderr.read(), "")
                self.assertIn(process.returncode, (0, -signal.SIGKILL))
                kills += process.returncode != 0
            run = self.train_in(folder, *job)
            resumed += run.record["first_step"] > 0
            self.assertEqual((run.state, run.metrics, run.stderr), (whole.state, whole.metrics, ""))
        self.assertGreater(resumed, 0)


class Disk(Case):
    job = ("--layers=none", "--optimizer=momentum", "--steps=6", "--checkpoint-steps=2")
    job += ("--keep-checkpoint-max=2", "--threads=1", "--quiet")

    def run_with(self, folder, *arguments, **fault):
        """The exit status, stderr, and the calls that were made."""
        log = self.root / f"{folder}.log"
        environment = self.with_faults(log=log, **fault)
        with self.running("--model-dir", folder, *arguments, **environment) as process:
            errors = process.communicate(timeout=120)[1]
        return process.returncode, errors, log.read_text().splitlines()

    def survive(self, call, action, persists, expected):
        """Makes each such call go wrong in turn, and gives their number."""
        number = 1
        for attempt in itertools.count():
            name = f"{call}-{action}-{persists}-{attempt}"
            job = (*self.job, f"--results-file={name}.txt")
            last = 10**9 if persists else number
            status, errors, calls = self.run_with(
                name, *job, call=call, first=number, last=last, action=action
            )
            if not any(line.endswith("!") for line in calls):
                if any("ckpt-2" in line for line in calls):
                    return number - 1
                continue  # the writer was behind, and passed over what retention would remove
            number += 1
            self.assertIn(status, (-signal.SIGKILL,) if action == "kill" else (0, 1), name + errors)
            self.assertTrue(status != 1 or os.strerror(action) in errors, name + errors)
            self.assertTrue(status != 0 or 6 in self.saved_steps(name), name)
            run = self.train_in(name, *job)
            self.assertEqual((run.state, run.metrics), (expected.state, expected.metrics), name)
            self.assertEqual(run.record["status"], "finished", name)
            self.assertNotIn("passing over", run.stderr, name)
            lines = (self.root / f"{name}.txt").read_text().splitlines()
            self.assertEqual(sum(line.endswith("} ") for line in lines), 1, name)
            self.assertTrue(len(lines) == 1 or action == "kill", name)

    def test_a_failure_or_a_kill_at_each_call(self):
        expected = self.train(*self.job)
        faults = [(call, errno.EIO, False) for call in ("write", "fsync", "rename", "unlink")]
        faults += [("write", errno.ENOSPC, True)]
        faults += [(call, "kill", False) for call in ("fsync", "rename", "unlink")]
        with ThreadPoolExecutor(2) as pool:
            counts = list(pool.map(lambda fault: self.survive(*fault, expected), faults))
        self.assertGreaterEqual(min(counts), 2)

    def test_an_old_checkpoint_goes_only_once_the_new_one_is_safe(self):
        self.train_in("a", *self.job, "--steps=4")
        calls = [line for line in self.run_with("a", *self.job)[2] if "tfevents" not in line]
        calls = [re.sub(r" .*/|\.safetensors|-\d+-0$", " ", line).split() for line in calls]
        at = calls.index(["rename", "model.ckpt-6"])
        expected = [["fsync", "model.ckpt-6", ".tmp"], ["rename", "model.ckpt-6"]]
        expected += [["fsync", "a"], ["unlink", "model.ckpt-2"]]
        self.assertEqual(calls[at - 1 : at + 3], expected)

    def test_a_checkpoint_that_fails_on_the_way_costs_a_warning(self):
        job = (*self.job, "--keep-checkpoint-max=0")
        status, errors, _ = self.run_with("a", *job, call="fsync", path="ckpt-2", action=errno.EIO)
        self.assertEqual((status, self.saved_steps("a")), (0, [4, 6]))
        self.assertRegex(errors, r"\A.*warning: cannot write a/model.ckpt-2.*\n\Z")

    def test_checkpoints_that_keep_failing_stop_the_run(self):
        fault = {"call": "fsync", "path": "ckpt", "last": 10**9, "action": errno.EDQUOT}
        for first, kept, when in (
            (1, "no step is saved", "--checkpoint-secs=0.01"),
            (3, "the last one saved is of step 100", "--checkpoint-steps=50"),
        ):
            job = (*JOB, "--keep-checkpoint-max=0", when)
            status, errors, _ = self.run_with(f"a{first}", *ENDLESS, *job, first=first, **fault)
            self.assertEqual(status, 1)
            self.assertRegex(errors, rf"error: .*checkpoints keep failing.*Disk quota.*{kept}")
            self.assertIn(read_record(self.root / f"a{first}")["error"], errors)
            run = self.train_in(f"a{first}", *job, "--steps=120")
            self.assertEqual(run.record["first_step"], 50 * (first - 1))

    def test_a_short_outage_does_not_stop_a_long_run(self):
        job = (*self.job, "--keep-checkpoint-max=0", "--checkpoint-steps=1", "--steps=200")
        fault = {"call": "fsync", "path": "ckpt", "first": 60, "last": 64, "action": errno.ENOSPC}
        self.assertEqual(self.run_with("a", *job, **fault)[0], 0)
        self.assertEqual(self.saved_steps("a"), [*range(1, 60), *range(65, 201)])

    def test_a_full_disk_is_noticed_before_the_first_step(self):
        status, errors, _ = self.run_with("a", *ENDLESS, call="fallocate", action=errno.ENOSPC)
        self.assertEqual(status, 1)
        self.assertRegex(errors, "no checkpoint could be saved.*No space left")
        unable = {"call": "fallocate", "action": errno.EOPNOTSUPP}
        self.assertEqual(self.run_with("a", *self.job, **unable)[:2], (0, ""))

    def test_a_killed_runs_record_shows_that_it_had_a_checkpoint(self):
        with self.running("--model-dir=a", *ENDLESS, "--checkpoint-secs=0.01") as process:
            wait_for_training(process)
            wait_until(lambda: read_record(self.root / "a")["saved_step"])
        for path in self.root.glob("a/model.*"):
            path.unlink()
        self.assert_error(self.start("--model-dir=a", *JOB), 2, "its checkpoints are gone")

    def test_training_does_not_wait_for_the_disk(self):
        gate = self.root / "gate"
        gate.touch()
        environment = self.with_faults(call="fsync", path="ckpt", action=gate)
        job = ("--model-dir=a", *self.job, "--steps=1000", "--log-steps=999")
        with self.running(*job, **environment) as process:
            self.assertIn("step 999/", process.stdout.readline())
            self.assertEqual(self.saved_steps("a"), [])
            gate.unlink()
            self.assertEqual(process.wait(120), 0)
        self.assertEqual(self.saved_steps("a"), [998, 1000])

    def test_a_file_system_without_locks_serves_too(self):
        job = (*self.job, "--results-file=r")
        status, errors, _ = self.run_with("a", *job, call="flock", last=9, action=errno.ENOLCK)
        self.assertEqual((status, errors), (0, ""))
        self.assertRegex((self.root / "r").read_text(), r"\AAcc:.* \n\Z")


class Lock(Case):
    def test_it_keeps_a_second_trainer_out_and_ends_with_the_first(self):
        with self.running("--model-dir=a", *ENDLESS, "--checkpoint-secs=0.01") as process:
            wait_until(lambda: len(self.saved_steps("a")) >= 2)
            for more in ((), ("--clear-model",)):
                result = self.start("--model-dir=a", *ENDLESS, *more)
                self.assert_error(result, 2, "a is in use by another trainer")
            self.assertIsNone(process.poll())
        step = self.saved_steps("a")[-1]
        run = self.train_in("a", *ENDLESS, f"--steps={step + 1}")
        self.assertEqual(run.record["first_step"], step)

    def test_one_that_outlasts_its_process_for_a_moment_is_waited_for(self):
        (self.root / "a").mkdir()
        with (self.root / "a/mgpu.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            log = self.root / "calls"
            with self.running("--model-dir=a", "--steps=2", **self.with_faults(log=log)) as process:
                wait_until(lambda: log.exists() and "flock" in log.read_text())
                fcntl.flock(lock, fcntl.LOCK_UN)
                errors = process.communicate(timeout=120)[1]
        self.assertEqual(process.returncode, 0, errors)

    def test_without_flock_a_second_trainer_waits_only_for_one_that_has_gone_silent(self):
        self.env |= self.with_faults(call="flock", last=999, action=errno.ENOSYS)
        with self.running("--model-dir=a", *ENDLESS) as first:
            wait_for_training(first)
            result = self.start("--model-dir=a", *ENDLESS, "--clear-model")
            self.assert_error(result, 2, "a is in use by another trainer")
            first.send_signal(signal.SIGSTOP)
            with self.running("--model-dir=a", *ENDLESS) as second:
                wait_for_training(second)
                first.terminate()
                first.send_signal(signal.SIGCONT)
                self.assertEqual(first.wait(120), 1)
                self.assertIn("another trainer has taken over the folder a", first.stderr.read())
                self.assertEqual(self.saved_steps("a"), [])
                second.terminate()
                self.assertEqual(second.wait(120), 75)

    def test_a_trainer_on_another_machine_is_seen_where_flock_is_local(self):
        (self.root / "a").mkdir()
        lock = self.root / "a/mgpu.lock"
        lock.write_text("another-machine 1 0".ljust(127) + "\n")
        with self.running("--model-dir=a", "--steps=1") as process:
            wait_until(lambda: lock.touch() or process.poll() is not None)
            self.assertEqual(process.returncode, 2)
            self.assertIn("a is in use by another trainer", process.stderr.read())


class Moves(Case):
    job = ("--model-dir=a", *ENDLESS, "--checkpoint-secs=0.01", "--keep-checkpoint-max=1")

    def test_a_run_follows_its_folder_and_leaves_the_old_path_alone(self):
        with self.running(*self.job) as process:
            wait_until(lambda: self.saved_steps("a"))
            (self.root / "a").rename(self.root / "b")
            self.train_in("a", "--steps=1")
            theirs, step = self.contents("a"), max(self.saved_steps("b"), default=0)
            wait_until(lambda: max(self.saved_steps("b"), default=0) > step)
            self.assert_error(self.start("--model-dir=b"), 2, "b is in use by another trainer")
            process.terminate()
            shown, errors = process.communicate(timeout=120)
        self.assertEqual((process.returncode, errors), (75, ""))
        self.assertEqual(self.contents("a"), theirs)
        ours = Run(self.root / "b", shown, errors)
        self.assertEqual(ours.record["status"], "stopped")
        self.assertEqual(self.saved_steps("b"), [ours.record["step"]])
        self.assertIn(f"saved {ours.checkpoint}", shown)
        self.assertNotIn("mgpu.lock", self.contents("b"))

    def test_so_does_one_that_is_still_reading_its_data(self):
        self.train_in("a", "--steps=2")
        gate, log = self.root / "gate", self.root / "log"
        gate.touch()
        environment = self.with_faults(call="open", path="train-images", action=gate, log=log)
        with self.running("--model-dir=a/", "--steps=3", "--clear-model", **environment) as process:
            wait_until(lambda: log.exists() and "!" in log.read_text())
            (self.root / "a").rename(self.root / "b")
            self.train_in("a", "--steps=1")
            theirs = self.contents("a")
            gate.unlink()
            self.assertEqual(process.wait(120), 0)
        self.assertEqual((self.contents("a"), self.saved_steps("b")), (theirs, [3]))
        self.assertEqual(len(list(self.root.glob("b/events.*"))), 1)

    def test_a_run_whose_folder_is_removed_or_emptied_leaves_the_next_one_alone(self):
        for whole, words in (
            (True, "the folder a was removed"),
            (False, "a/mgpu.lock was removed"),
        ):
            with self.running("--model-dir=a", *ENDLESS) as process:
                wait_for_training(process)
                wait_until(lambda: list(self.root.glob("a/events.*")))
                for path in list((self.root / "a").iterdir()):
                    path.unlink()
                if whole:
                    (self.root / "a").rmdir()
                self.train_in("a", "--steps=1")
                theirs = self.contents("a")
                process.terminate()
                self.assertEqual(process.wait(120), 1)
                self.assertIn(words, process.stderr.read())
            self.assertEqual(self.contents("a"), theirs)
            shutil.rmtree(self.root / "a")


class Signals(Case):
    def setUp(self):
        super().setUp()  # the tests themselves may run under nohup
        self.addCleanup(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, signal.SIG_DFL))

    def test_nohup_is_respected(self):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with self.running("--model-dir=a", *ENDLESS) as process:
            wait_for_training(process)
            process.send_signal(signal.SIGHUP)
            process.terminate()
            self.assertIn("by a signal (Terminated)", process.stdout.read())

    def test_a_limit_on_cpu_time(self):
        with self.running("--model-dir=a", *ENDLESS) as process:
            wait_for_training(process)
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (1, 60))
            self.assertEqual(process.wait(120), 75)
        self.assertEqual(self.saved_steps("a"), [read_record(self.root / "a")["step"]])

    def test_each_stops_the_run_with_its_checkpoint_safe(self):
        step = 0
        for name in ("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGINT", "SIGTERM", "SIGXCPU", "SIGHUP"):
            with self.running("--model-dir=a", *ENDLESS, "--results-file=r") as process:
                wait_for_training(process)
                time.sleep(0.02)
                process.send_signal(getattr(signal, name))
                self.assertEqual(process.wait(120), 75, name)
                self.assertRegex(process.stdout.read(), r"stopped at step \d+")
            record = read_record(self.root / "a")
            self.assertEqual((record["status"], record["first_step"]), ("stopped", step))
            step = record["step"]
            self.assertEqual(self.saved_steps("a")[-1], step)
        self.assertFalse((self.root / "r").exists())
        job = (*ENDLESS, f"--steps={step + 5}")
        run, whole = self.train_in("a", *job), self.train(*job)
        self.assertEqual((run.state, run.metrics), (whole.state, whole.metrics))

    def test_only_a_second_interrupt_does_not_wait_for_the_checkpoint(self):
        gate, log = self.root / "gate", self.root / "log"
        gate.touch()
        environment = self.with_faults(call="fsync", path="ckpt", action=gate, log=log)
        with self.running("--model-dir=a", *ENDLESS, **environment) as process:
            wait_for_training(process)
            process.send_signal(signal.SIGINT)
            wait_until(lambda: "!" in log.read_text())
            process.terminate()
            self.assertRaises(subprocess.TimeoutExpired, process.wait, 0.2)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(120), -signal.SIGINT)


class Sweep(Case):
    def start_all(self, stack, **environment):
        def start(task):
            slurm = {"SLURM_JOB_ID": f"9{task}", "SLURM_ARRAY_JOB_ID": "9"}
            slurm["SLURM_ARRAY_TASK_ID"] = str(task)
            job = (*JOB, "--steps=40", f"--seed={task}", "--results-file=results/all.txt")
            return stack.enter_context(self.running(*job, **slurm, **environment))

        return [start(task) for task in range(50)]

    def test_fifty_jobs_that_are_stopped_and_run_again(self):
        gate = self.root / "gate"  # holds each job at its start, so that none finishes first
        gate.touch()
        with ExitStack() as stack:
            jobs = self.start_all(stack, **self.with_faults(call="fsync", action=gate))
            wait_until(lambda: len(list(self.root.glob("runs/*/run.json.tmp-*"))) == 50)
            for job in jobs:
                job.terminate()
            gate.unlink()
            self.assertEqual([job.wait(300) for job in jobs], [75] * 50)
            self.assertEqual([job.wait(300) for job in self.start_all(stack)], [0] * 50)
        lines = (self.root / "results/all.txt").read_text().splitlines()
        fields = [re.fullmatch(r"Acc:(\S+) Tag:(\S+) Params: (\{.*\}) ", line) for line in lines]
        self.assertEqual(sorted(f[2] for f in fields), sorted(os.listdir(self.root / "runs")))
        self.assertEqual(len(fields), 50)
        for accuracy, name, options in (field.groups() for field in fields):
            run = Run(self.root / "runs" / name, "", "")
            self.assertEqual(float(accuracy), run.metrics["test_accuracy"])
            self.assertEqual(json.loads(options), run.record["config"])


class Results(Case):
    def test_a_name_cannot_break_the_line_nor_an_edit_join_two(self):
        (self.root / "r").write_text("my heading")
        self.train("--results-file=r", "--run-name=a\nb é")
        lines = (self.root / "r").read_text().splitlines()
        self.assertEqual((len(lines), lines[0]), (2, "my heading"))
        self.assertIn(" Tag:a\\x0ab é Params: {", lines[1])

    def test_a_file_that_cannot_be_written_is_refused_before_training(self):
        (self.root / "file").touch()
        self.assert_refused(["--results-file=data"], "is a folder")
        self.assert_refused(["--results-file=file/a/r"], "cannot be written, because of file")

    def test_an_input_or_a_file_of_a_run_is_refused(self):
        old = self.train_in("old", "--steps=1")
        table = csv_text(flowers())
        for name, contents in (("t.csv", table), ("u.csv", table), ("c", "{}"), ("map", "a=b")):
            self.put(name, contents)
        (self.root / "link").symlink_to("t.csv")
        (self.root / "record").symlink_to("old/run.json")
        os.link(old.checkpoint, self.root / "weights")
        warm = "--warm-start-from=old"
        for file, words, *more in (
            ("./t.csv", "--data reads", "--data=t.csv"),
            ("link", "--data reads", "--data=t.csv"),
            ("u.csv", "--test-data reads", "--data=t.csv", "--test-data=u.csv"),
            ("data/t10k-labels-idx1-ubyte", "--data reads"),
            ("c", "--config reads", "--config=c"),
            ("map", "--var-map reads", warm, "--var-map=map"),
            ("weights", "not a text file", warm),
            (old.checkpoint, "a file of a run", warm),
            ("record", "a file of a run"),
            ("new/run.json", "a file of a run"),
            ("new/mgpu.lock", "a file of a run"),
            ("new/model.ckpt-10.safetensors", "a file of a run"),
            ("new", "is a folder"),
        ):
            self.assert_refused(["--model-dir=new", f"--results-file={file}", *more], words)
        self.train_in("new", "--results-file=new/results.txt")
        self.assertIn("results.txt", self.contents("new"))

    def test_nor_can_the_other_tools_write_over_one(self):
        run = self.train_in("a", "--steps=1")
        export = (BIN / "mgpu_ckpt", "export", "--format")
        self.assertEqual(self.execute(*export, "tf", "a", "a/tf").returncode, 0)
        shutil.copy(run.checkpoint, self.root / "a/m.npy")
        before = self.contents("a")
        for command in (
            (*export, "torch", "a", "a/run.json"),
            (*export, "torch", "a/tf", "a/tf.index"),
            (*export, "torch", "a/tf", "a/tf.data-00000-of-00001"),
            (BIN / "mgpu_predict", "--model=a/m.npy", "--input=data", "--output=a/m.npy"),
        ):
            result = self.execute(*command)
            self.assertEqual(result.returncode, 2, command)
            self.assertRegex(result.stderr, "a file of a run|would replace the model")
        self.assertEqual(self.contents("a"), before)


if __name__ == "__main__":
    unittest.main()
