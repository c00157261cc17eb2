"""mgpu_train on several ranks: under a real MPI, and on simulated GPUs in both layouts."""

import os
import re
import signal
import subprocess
import threading
import unittest
from contextlib import contextmanager

from harness import BIN, TRAIN, Case, Run, csv_text, flowers, pictures, read_record, wait_until
from numpy.testing import assert_allclose

JOB = ("--batch-size=8", "--dropout-keep-prob=0.8", "--layers=9,7")
ENDLESS = (*JOB, f"--steps={10**9}", "--eval-steps=0", "--summary-steps=0")


def mpirun(ranks, each=None):
    """`each` is a shell command that every rank runs first. It has $RANK, and the command as $@."""
    script = f'RANK=${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}; {each}; exec "$@"'
    return (BIN / "test_mpirun", "-n", ranks, *(("sh", "-c", script, "sh") if each else ()))


def on_rank(rank, *arguments):
    return f'[ $RANK = {rank} ] && set -- "$@" {" ".join(arguments)}'


def gpusim(devices):
    return (BIN / "gpusim", "--devices", devices, "--sms", 2, "--")


class RanksCase(Case):
    def assert_close(self, run, alone):
        for name, expected in alone.weights.items():
            assert_allclose(run.weights[name], expected, rtol=0, atol=1e-5, err_msg=name)
        for name, expected in alone.metrics.items():
            self.assertAlmostEqual(run.metrics[name], expected, delta=1e-5, msg=name)

    def assert_fails_once(self, result, status, pattern):
        """The launcher may add lines of its own."""
        errors = [line for line in result.stderr.splitlines() if "mgpu_train: error" in line]
        self.assertEqual((result.returncode, len(errors)), (status, 1), result.stderr)
        self.assertRegex(errors[0], pattern)


class Training(RanksCase):
    def test_one_to_four_ranks_agree_with_one_process(self):
        job = (*JOB, "--steps=20", "--log-steps=1", "--test-batch-size=7")
        alone = self.train(*job)
        for ranks in range(1, 5):
            run = self.train(*job, launcher=mpirun(ranks))
            self.assert_close(run, alone)
            self.assertEqual((run.record["devices"], run.stderr), (["cpu"] * ranks, ""))
            self.assertEqual(len(re.findall(r"\d step 20/20", run.stdout)), 1)  # and not the bar
            self.assertEqual(len(list(run.folder.glob("events.*"))), 1)

    def test_ten_samples_at_a_batch_of_eight_on_four_ranks(self):
        self.write("data", pictures(rows=10, test_rows=3))
        self.assert_close(self.train(*JOB, launcher=mpirun(4)), self.train(*JOB))

    def test_a_table_that_is_standardised_and_has_no_test_set(self):
        job = (*JOB, "--data", self.put("a.csv", csv_text(flowers())))
        self.assert_close(self.train(*job, launcher=mpirun(2)), self.train(*job))

    def test_every_rank_reads_a_table_as_the_resumed_run_did(self):
        rows = [[-9999, 0, 0, "rose"], *flowers()]
        job = (*JOB, "--data", self.put("a.csv", csv_text(rows)), "--steps=4")
        chosen = ("--standardize=false", "--missing-value=-9999")
        first = self.train(*job, *chosen, "--steps=2")
        resumed = self.train_in(first.folder, *job, launcher=mpirun(2))
        for name, expected in self.train(*job, *chosen).weights.items():
            assert_allclose(resumed.weights[name], expected, rtol=0, atol=1e-5, err_msg=name)

    def test_a_sigmoids_accuracy_covers_the_rows_of_all(self):
        self.write("data", self.data | {key: self.data[key] % 2 for key in ("y", "test_y")})
        job = (*JOB, "--loss=sigmoid_cross_ent", "--steps=2", "--test-batch-size=8")
        alone = self.train(*job)
        self.assertTrue(0 < alone.metrics["test_accuracy"] < 1)
        self.assert_close(self.train(*job, launcher=mpirun(3)), alone)

    def test_a_checkpoint_of_four_ranks_resumes_on_any_number(self):
        job = (*JOB, "--seed=1", "--steps=20")
        whole = self.train(*job, launcher=mpirun(4))
        first = self.train(*job, "--steps=7", launcher=mpirun(4))
        for ranks in (4, 3, 1):
            self.execute("cp", "-r", first.folder, f"on{ranks}", check=True)
            run = self.train_in(f"on{ranks}", *job, launcher=mpirun(ranks))
            self.assertEqual(run.record["first_step"], 7)
            self.assert_close(run, whole)
            self.assertTrue(ranks != 4 or run.state == whole.state)
        again = self.train_in("on1", *job, launcher=mpirun(2))
        self.assertEqual(again.stdout.count("already finished"), 1)

    def test_ranks_share_a_drawn_seed_a_name_and_the_cores(self):
        job = (*JOB, "--steps=1", "--optimizer=sgd", "--lr=1", "--seed")
        result = self.start(*job, "random", launcher=mpirun(4))
        self.assertEqual(result.returncode, 0, result.stderr)
        (folder,) = (self.root / "runs").iterdir()
        self.assert_close(Run(folder, "", ""), self.train(*job, read_record(folder)["rng_seed"]))
        threads = int(result.stdout.partition(" thread")[0].split()[-1])
        self.assertLessEqual(threads, max(1, len(os.sched_getaffinity(0)) // 2))


class Refusals(RanksCase):
    def test_ranks_that_differ_are_refused_before_anything_is_written(self):
        self.write("other", {**self.data, "x": self.data["x"][::-1]})
        for argument, pattern in (
            ("--lr=0.1", "rank 1: --lr is 0.1, but 0.001 on rank 0"),
            ("--layers=5", "rank 1: --layers"),
            ("--data=other", "rank 1: --data"),
            ("--data=nowhere", "rank 1: .*nowhere"),
            ("--nonsense", "rank 1: unknown option"),
        ):
            result = self.start("--model-dir=a", launcher=mpirun(2, on_rank(1, argument)))
            self.assert_fails_once(result, 2, pattern)
            self.assertFalse((self.root / "a").exists())

    def test_a_divergence_is_told_once(self):
        result = self.start("--model-dir=a", "--lr=1e31", launcher=mpirun(2))
        self.assert_fails_once(result, 1, "diverged at step 1")
        self.assertEqual(read_record(self.root / "a")["status"], "failed")


class Launchers(Case):
    def test_tasks_that_cannot_join_are_an_error(self):
        plain = dict(self.env)
        for variables, pattern in (
            (
                {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"},
                "srun started 4 tasks.*--mpi=pmix",
            ),
            ({"SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, "srun started 2 tasks"),
            ({"WORLD_SIZE": "2", "LOCAL_RANK": "0"}, "torchrun started 2 tasks"),
            ({"PMI_SIZE": "2", "MGPU_MPI_PLUGIN": "./none.so"}, "cannot join: ./none.so"),
            ({"PMIX_RANK": "0", "MGPU_MPI_PLUGIN": "./none.so"}, "1 or more tasks.*MGPU_ALONE"),
            ({"PALS_RANKID": "2", "MGPU_MPI_PLUGIN": "./none.so"}, "3 or more tasks"),
        ):
            self.env = plain | variables
            self.assert_refused([], pattern)
            self.env["MGPU_ALONE"] = "1"
            self.train()

    def test_a_batch_script_is_one_task(self):
        self.env.update(SLURM_NTASKS="4", SLURM_PROCID="0", SLURM_JOB_ID="1")
        self.assertEqual(self.train().record["devices"], ["cpu"])

    def test_one_task_of_srun_needs_no_mpi(self):
        self.env.update(SLURM_STEP_NUM_TASKS="1", PMIX_RANK="0", PMIX_NAMESPACE="slurm.pmix.7.0")
        self.env["MGPU_MPI_PLUGIN"] = "./none.so"
        self.train()

    def test_one_process_takes_no_cpu_ranks(self):
        self.assert_refused(["--devices=cpu,cpu"], "use mpirun")
        self.assert_refused(["--devices=all"], "no GPU")


class Output(RanksCase):
    def test_a_redirected_log_has_no_progress_bar(self):
        self.env["TERM"] = "xterm"
        run = self.train("--steps=50000", "--eval-steps=0", "--summary-steps=0", launcher=mpirun(1))
        self.assertNotIn("\033", run.stdout)


class Uncounted(RanksCase):
    """Launchers that tell a task its number, and leave the count to MPI."""

    def test_the_tasks_make_one_run(self):
        for ranks, each in (
            (3, ":"),
            (2, "export SLURM_STEP_NUM_TASKS=1"),
            (2, "export PALS_RANKID=$RANK"),
            (1, ":"),
        ):
            run = self.train(launcher=mpirun(ranks, f"unset OMPI_COMM_WORLD_SIZE; {each}"))
            self.assertEqual(run.record["devices"], ["cpu"] * ranks)
            self.assertEqual(run.stdout.count("trained in"), 1)

    def test_tasks_that_mpi_does_not_see_are_refused(self):
        if "HYDRA" in self.execute(BIN / "test_mpirun", "--version").stdout:
            self.skipTest("MPICH's launcher cannot do without its count")
        for variables in ("PALS_RANKID=1", "PALS_RANKID=0 PALS_LOCAL_SIZE=2"):
            launcher = mpirun(1, f"unset OMPI_COMM_WORLD_SIZE; export {variables}")
            self.assert_fails_once(self.start(launcher=launcher), 2, "2 or more.*does not see")
            self.assertFalse((self.root / "runs").exists())


class Stopping(RanksCase):
    @contextmanager
    def four_ranks(self, folder, *arguments, each=":"):
        """The launcher, and the process id of each rank, once they are training."""
        launcher = mpirun(4, f"echo $$ > {folder}.$RANK; {each}")
        command = [*launcher, TRAIN, "--data=data", "--devices=cpu", "--model-dir", folder]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = list(map(str, [*command, *ENDLESS, "--log-steps=1000", *arguments]))
        with subprocess.Popen(command, cwd=self.root, env=self.env, **pipes) as process:
            try:
                next(line for line in process.stdout if "steps/s" in line)
                yield process, [int((self.root / f"{folder}.{r}").read_text()) for r in range(4)]
            finally:
                process.terminate()

    def test_a_signal_to_one_rank_stops_all_with_one_checkpoint(self):
        for index, name in enumerate(("SIGUSR1", "SIGUSR2", "SIGALRM", "SIGINT", "SIGTERM")):
            with self.four_ranks(name) as (process, ranks):
                os.kill(ranks[index % 4], getattr(signal, name))
                output, errors = process.communicate(timeout=120)
            self.assertEqual(process.returncode, 75, errors)
            record = read_record(self.root / name)
            self.assertEqual(record["status"], "stopped")
            self.assertEqual(self.saved_steps(name), [record["step"]])
            self.assertEqual(output.count("stopped at step"), 1)

    def assert_ends(self, process, ranks):
        errors = process.communicate(timeout=120)[1]
        self.assertNotIn(process.returncode, (0, 75), errors)
        wait_until(lambda: not any(is_alive(rank) for rank in ranks))
        return errors

    def test_a_dead_rank_ends_the_others(self):
        with self.four_ranks("a") as (process, ranks):
            os.kill(ranks[2], signal.SIGKILL)
            self.assert_ends(process, ranks)

    def test_a_stalled_rank_ends_the_others(self):
        with self.four_ranks("a", "--collective-timeout=4") as (process, ranks):
            os.kill(ranks[2], signal.SIGSTOP)
            self.assertIn("--collective-timeout", self.assert_ends(process, ranks))

    def test_a_rank_that_fails_ends_the_others(self):
        result = self.start("--model-dir=a", launcher=mpirun(2, self.failing_disk()))
        self.assert_fails_once(result, 1, "step 10 is not saved")
        self.assertEqual(read_record(self.root / "a")["status"], "failed")

    def test_so_do_checkpoints_that_keep_failing(self):
        job = ("--model-dir=a", *ENDLESS, "--checkpoint-steps=10")
        result = self.start(*job, launcher=mpirun(2, self.failing_disk()))
        self.assert_fails_once(result, 1, "checkpoints keep failing")

    def failing_disk(self):
        faults = self.with_faults(call="fsync", path="ckpt", last=10**9)
        faults["ASAN_OPTIONS"] += ":$ASAN_OPTIONS"
        return "export " + " ".join(f'{name}="{value}"' for name, value in faults.items())


def is_alive(process):
    try:
        with open(f"/proc/{process}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class GpuCase(RanksCase):
    """Always simulated, since the cases need a known number of GPUs."""

    job = (*JOB, "--steps=20", "--summary-steps=10")

    def setUp(self):
        super().setUp()
        del self.env["CUDA_VISIBLE_DEVICES"]

    def assert_as_alone(self, devices, *arguments, launcher):
        run = self.train(*self.job, *arguments, launcher=launcher)
        self.assert_close(run, self.train(*self.job))
        self.assertEqual(run.record["devices"], [f"gpu:{number}" for number in devices])
        return run


class Threads(GpuCase):
    def test_two_three_and_eight_gpus(self):
        self.assert_as_alone([3, 1], "--devices=gpu:3, gpu:1", launcher=gpusim(4))
        for count in (3, 8):
            run = self.assert_as_alone(range(count), "--devices=all", launcher=gpusim(count))
            self.assertEqual((run.stdout.count("trained in"), run.stderr), (1, ""))

    def test_reading_the_data_may_outlast_the_timeout(self):
        hold = self.root / "hold"
        hold.touch()
        threading.Timer(6, hold.unlink).start()
        self.env |= self.with_faults(call="open", path="train-images", action=hold)
        self.train(*self.job, "--devices=all", "--collective-timeout=4", launcher=gpusim(2))
        self.assertFalse(hold.exists())

    def test_a_signal_stops_them_all(self):
        command = [*gpusim(2), "sh", "-c", 'echo $$; exec "$@"', "sh", TRAIN, "--data=data"]
        command += ["--devices=all", "--model-dir=a", *ENDLESS, "--log-steps=10"]
        with subprocess.Popen(
            list(map(str, command)), cwd=self.root, env=self.env, stdout=subprocess.PIPE, text=True
        ) as process:
            trainer = int(process.stdout.readline())
            next(line for line in process.stdout if "steps/s" in line)
            os.kill(trainer, signal.SIGTERM)
            process.communicate(timeout=300)
        self.assertEqual(process.returncode, 75)
        self.assertEqual(self.saved_steps("a"), [read_record(self.root / "a")["step"]])

    def test_nccl_takes_only_algorithms_with_a_fixed_order(self):
        self.env.pop("NCCL_ALGO", None)
        self.env["GPUSIM_NCCL_SHOW_ALGO"] = "1"
        for expected in ("Ring,Tree", "NVLS"):
            run = self.train("--devices=all", "--steps=1", launcher=gpusim(2))
            self.assertEqual(run.stderr, f"NCCL_ALGO={expected}\n" * 2)
            self.env["NCCL_ALGO"] = "NVLS"

    def test_gpus_that_cannot_serve(self):
        self.assert_refused(["--devices=gpu:0,gpu:99"], "2 GPUs are visible", launcher=gpusim(2))
        self.assert_refused(["--devices=gpu:1,gpu:1"], "share a GPU", launcher=gpusim(2))


class Processes(GpuCase):
    def test_two_three_and_eight_gpus(self):
        for count in (2, 3, 8):
            launcher = (*gpusim(8), *mpirun(count))
            run = self.assert_as_alone(range(count), "--devices=auto", launcher=launcher)
            self.assertEqual(run.stderr, "")
            self.assertIn("over NCCL", run.stdout)

    def test_ranks_that_share_a_gpu_say_so(self):
        run = self.assert_as_alone([0, 0], "--devices=gpu", launcher=(*gpusim(1), *mpirun(2)))
        self.assertRegex(run.stderr, r"\A.*warning: .*share a GPU.*\n\Z")

    def test_gpus_that_are_hidden_from_each_other(self):
        launcher = (*gpusim(2), *mpirun(2, "export CUDA_VISIBLE_DEVICES=$RANK"))
        self.assertIn("over NCCL", self.train("--devices=gpu", launcher=launcher).stdout)
        for call in ("start", "collective"):
            self.env["GPUSIM_NCCL_NO_PEERS"] = call
            result = self.start("--devices=gpu", launcher=launcher)
            self.assertNotEqual(result.returncode, 0)
            self.assertRegex(result.stderr, "--gpus-per-task, so use --gpus-per-node.*bind=none")
        result = self.start("--devices=gpu", launcher=(*gpusim(2), *mpirun(2)))
        self.assertIn("NCCL failed", result.stderr)
        self.assertNotIn("--gpus-per-task", result.stderr)

    def test_ranks_never_wrap_around_the_gpus(self):
        result = self.start("--devices=gpu", launcher=(*gpusim(2), *mpirun(3)))
        self.assert_fails_once(result, 2, "rank 2: .*2 GPUs, and more ranks")


if __name__ == "__main__":
    unittest.main()
