"""mgpu_train's memory cap, its dry run, and data that is streamed."""

import json
import os
import re
import unittest

import numpy as np
from harness import BIN, FILES, Case, pictures
from test_ranks import gpusim, mpirun, on_rank

MIB = 1 << 20


class MemoryCase(Case):
    def plan(self, *arguments, status=0, **options):
        """A dry run's bytes by collection, and all that it printed."""
        before = sorted(self.root.rglob("*"))
        result = self.start("--dry-run", *arguments, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertEqual(sorted(self.root.rglob("*")), before)
        rows = re.findall(r"\d\.\d{3} +(\d+)  (the .+)", result.stdout)
        return {what: int(size) for size, what in rows}, result.stdout


class Cpu(MemoryCase):
    def test_the_dry_run_adds_up_and_gives_the_peak(self):
        for job in ([], ["--summary-steps=0", "--optimizer=sgd"], ["--trace-steps=3"]):
            job = [*job, "--layers=200,100", "--train-sample-size=50"]
            plan, text = self.plan(*job)
            cap, peak = plan.pop("the cap"), plan.pop("the peak")
            self.assertEqual(sum(plan.values()), peak)
            self.assertIn("training 20-200-100-3", text)
            self.assertGreaterEqual(plan["the weights"], 4 * (21 * 200 + 201 * 100 + 101 * 3))
            memory = self.train(*job).record["memory"]
            self.assertEqual((memory["peak"], memory["cap"]), (peak, cap))

    def test_a_job_fits_under_its_peak_and_no_less(self):
        peak = self.plan()[0]["the peak"]
        free = self.train()
        for growth in ("false", "true"):
            run = self.train(f"--memory-limit={peak}", f"--no-memory-growth={growth}")
            self.assertTrue(run.state == free.state)
        result = self.start(f"--memory-limit={peak - 1}")
        self.assert_error(result, 1, rf"needs .*\({peak} bytes\).* cap is .*\({peak - 1} bytes\)")

    def test_100_mib_under_a_cap_of_64_is_refused_with_both_numbers(self):
        job = ("--layers=2520,2520", "--memory-limit=64M", "--summary-steps=0")
        self.assert_error(self.start(*job), 1, r"needs 10\d\.\d+ MiB.* cap is 64 MiB")
        self.assertFalse((self.root / "runs").exists())
        self.assertEqual(self.plan(*job, status=1)[0]["the cap"], 64 * MIB)

    def test_a_dry_run_takes_no_memory(self):
        plan = self.plan("--layers=400000,400000", status=1)[0]
        self.assertGreater(plan["the weights"], 4 * 400000**2)

    def test_a_dry_run_leaves_a_folder_alone(self):
        run = self.train("--layers=7")
        before = self.contents(run.folder)
        self.assertIn("20-7-3", self.plan("--model-dir", run.folder, "--layers=7")[1])
        self.plan("--model-dir", run.folder, "--clear-model")
        self.assertEqual(self.contents(run.folder), before)

    def test_sizes(self):
        sizes = {"9m": 9 * MIB, "9MiB": 9 * MIB, "9 MB": 9 * 10**6, "0.5G": 512 * MIB}
        for text, size in (sizes | {"9000K": 9000 << 10, "9000001B": 9000001}).items():
            self.assertEqual(self.plan(f"--memory-limit={text}")[0]["the cap"], size, text)
        for text in ("0", "-1G", "0.5", "1.5", "G", "8X", "8iB", "8GiBs", "0x10", "inf", "9" * 30):
            self.assert_refused([f"--memory-limit={text}"], "--memory-limit cannot be .* 512M")
        for text in ("0", "1.1"):
            self.assert_refused([f"--memory-fraction={text}"], "above 0 and at most 1")

    def test_a_cap_may_change_on_resuming_and_is_read_back_from_the_record(self):
        first = self.train("--memory-limit=64M", "--steps=2")
        self.assertEqual(self.plan("--config", first.folder / "run.json")[0]["the cap"], 64 * MIB)
        self.train_in(first.folder, "--memory-limit=32M", "--steps=4")

    def test_the_evaluator_has_a_cap_too(self):
        command = (BIN / "mgpu_eval", "--model-dir", self.train().folder, "--devices=cpu")
        self.assertEqual(self.execute(*command, "--memory-limit=64M").returncode, 0)
        self.assertIn("over its cap", self.execute(*command, "--memory-limit=1K").stderr)

    def test_a_mapped_file_that_shrinks_ends_the_run_with_a_message(self):
        data = pictures(rows=10, shape=(32, 32))
        data["x"], data["y"] = np.tile(data["x"], (6600, 1, 1)), np.tile(data["y"], 6600)
        images = self.root / self.write("large", data) / FILES["x"]
        job = ("--data=large", "--model-dir=a", f"--steps={10**9}", "--log-steps=10")
        with self.running(*job) as process:
            next(line for line in process.stdout if "steps/s" in line)
            os.truncate(images, 100)
            errors = process.communicate(timeout=120)[1]
        self.assertEqual(process.returncode, 1, errors)
        self.assertEqual(errors.count(f"{images.name} was cut short"), 1, errors)


class GpuCase(MemoryCase):
    """Always simulated, since the caps suit a GPU of two multiprocessors."""

    job = ("--devices=gpu", "--layers=8", "--steps=12", "--batch-size=200", "--test-batch-size=50")
    job += ("--dropout-keep-prob=0.8", "--summary-steps=0", "--executor=layered")

    def setUp(self):
        super().setUp()
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.write("data", pictures(rows=1900, test_rows=500, shape=(8, 8)))


class Gpu(GpuCase):
    def test_data_that_does_not_fit_is_streamed_with_the_same_bits(self):
        free = self.train(*self.job, launcher=gpusim(1))
        cap = free.record["memory"]["peak"] + 1
        for streamed in ("no data is", "the test set is", "both data sets are"):
            job = (*self.job, f"--memory-limit={cap - 1}")
            plan, text = self.plan(*job, launcher=gpusim(1))
            self.assertIn(f"{streamed} streamed", text)
            run = self.train(*job, "--no-memory-growth", launcher=gpusim(1))
            self.assertTrue(run.state == free.state and run.metrics == free.metrics)
            cap = run.record["memory"]["peak"]
            self.assertEqual(cap, plan["the peak"])
        result = self.start(*self.job, "--memory-limit=10K", launcher=gpusim(1))
        self.assert_error(result, 1, "memory on gpu:0, but the cap is 0.01 MiB")

    def test_without_growth_the_cap_is_taken_at_once(self):
        def allocations(*options):
            launcher = (BIN / "gpusim", "--sms", 2, "--stats", "stats.json", "--")
            self.train(*self.job, "--steps=0", "--memory-limit=64M", *options, launcher=launcher)
            return json.loads((self.root / "stats.json").read_text())["allocations"]

        self.assertLess(allocations("--no-memory-growth"), allocations())

    def test_io_threads_gather_the_rows_that_are_streamed(self):
        """A cap of 4 MiB gives windows of 4,096 rows, which is enough for four threads."""
        self.write("data", pictures(rows=400_000, test_rows=3, shape=(2, 5)))
        job = (*self.job, "--memory-limit=4M", "--batch-size=16", "--steps=1", "--threads=2")
        counting = (f"LD_PRELOAD={BIN.parent}/lib/libcounts.so", "COUNTS_FILE=counts.json")
        launcher = (*gpusim(1), "env", "ASAN_OPTIONS=verify_asan_link_order=0", *counting)

        def threads_started(*options):
            self.train(*job, *options, launcher=launcher)
            return json.loads((self.root / "counts.json").read_text())["threads"]

        others = threads_started("--io-threads=1")
        self.assertEqual(threads_started(), others + 1)
        self.assertEqual(threads_started("--io-threads=3"), others + 2)

    def test_the_fraction_is_of_the_total(self):
        launcher = (BIN / "gpusim", "--memory", 64 * MIB, "--")
        for options, cap in (([], int(0.95 * 64 * MIB)), (["--memory-fraction=1/4"], 16 * MIB)):
            self.assertEqual(self.plan(*self.job, *options, launcher=launcher)[0]["the cap"], cap)


class Ranks(GpuCase):
    def test_ranks_stream_their_shares_whatever_the_others_do(self):
        launcher = (*gpusim(3), *mpirun(3))
        free = self.train(*self.job, launcher=launcher)
        peak = free.record["memory"]["peak"]
        self.assertEqual(self.plan(*self.job, launcher=launcher)[0]["the peak"], peak)
        cap = f"--memory-limit={peak - 50000}"
        threads = self.train(*self.job, "--devices=all", cap, launcher=gpusim(3))
        self.assertEqual(threads.stdout.count("streaming"), 2)
        one = self.train(*self.job, launcher=(*gpusim(3), *mpirun(3, on_rank(1, cap))))
        self.assertEqual(one.record["memory"]["peak"], peak)
        for run in (threads, one):
            self.assertTrue(run.state == free.state and run.metrics == free.metrics)


if __name__ == "__main__":
    unittest.main()
