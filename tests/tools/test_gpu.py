"""mgpu_train on this machine's GPU, or under gpusim where there is none."""

import json
import os
import unittest

import numpy as np
from harness import BIN, TRAIN, Case, measurements, pictures
from numpy.testing import assert_allclose


class GpuCase(Case):
    def setUp(self):
        super().setUp()
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env.update({k: v for k, v in os.environ.items() if k == "CUDA_VISIBLE_DEVICES"})
        self.use_real_data()

    def train_on_gpu(self, *arguments):
        options = ("--devices=gpu", "--summary-steps=0", *arguments)
        run = self.train(*options, launcher=(BIN / "on_gpu", "--"))
        print(run.stdout.splitlines()[0])  # says whether the GPU was real
        self.assertEqual(run.record["devices"], ["gpu:0"])
        return run


class Accuracy(GpuCase):
    def test_one_epoch_of_fashion_mnist(self):
        run = self.train_on_gpu("--data", "fashion-mnist", "--epochs", 1)
        self.assertGreaterEqual(run.metrics["test_accuracy"], 0.79)

    def test_bf16_is_as_accurate_as_fp32(self):
        job = ("--data=fashion-mnist", "--steps=400", "--test-sample-size=4000")
        fp32, bf16 = self.train(*job), self.train_on_gpu(*job, "--precision=bf16")
        self.assertGreater(fp32.metrics["test_accuracy"], 0.75)
        self.assertAlmostEqual(
            bf16.metrics["test_accuracy"], fp32.metrics["test_accuracy"], delta=0.02
        )


class Agreement(GpuCase):
    def test_losses_with_dropout_match_the_cpu_and_repeat(self):
        self.env["MGPU_SEPARATE_ALLOCATIONS"] = "1"  # so that the simulator sees overruns
        job = ("--data=fashion-mnist", "--dropout-keep-prob=0.8", "--steps=20")
        job += ("--test-sample-size=200",)
        cpu, gpu = self.train(*job, "--log-steps=1"), self.train_on_gpu(*job, "--log-steps=1")
        self.assertEqual(list(gpu.losses), list(range(1, 21)))
        assert_allclose(list(gpu.losses.values()), list(cpu.losses.values()), rtol=0, atol=1e-4)
        self.assertAlmostEqual(gpu.metrics["test_loss"], cpu.metrics["test_loss"], delta=1e-4)
        reported = self.train_on_gpu(*job, "--summary-steps=150", "--trace-steps=150")
        self.assertTrue(reported.bits == gpu.bits)

    def test_mapped_doubles_in_fortran_s_order_train_and_predict(self):
        self.env["MGPU_SEPARATE_ALLOCATIONS"] = "1"
        for key in "xy":
            np.save(self.root / key, np.array(measurements()[key], "f8", order="F") + 1e6)
        job = ("--data=.", "--standardize", "--layers=8", "--steps=3")
        cpu, gpu = self.train(*job), self.train_on_gpu(*job)
        self.assertAlmostEqual(gpu.metrics["test_rmse"], cpu.metrics["test_rmse"], delta=1e-4)
        for device in ("cpu", "gpu"):
            files = ("--model", gpu.folder, "--input=x.npy", f"--output={device}.npy")
            command = (BIN / "on_gpu", "--", BIN / "mgpu_predict", "--devices", device, *files)
            result = self.execute(*command)
            self.assertEqual(result.returncode, 0, result.stderr)
        assert_allclose(np.load(self.root / "gpu.npy"), np.load(self.root / "cpu.npy"), 0, 1e-4)


class Resume(GpuCase):
    def test_from_the_cpu_to_a_gpu_and_back(self):
        job = ("--batch-size=8", "--dropout-keep-prob=0.8", "--layers=9")
        self.train_in("a", *job, "--steps=5")
        launcher = (BIN / "on_gpu", "--")
        there = self.train_in("a", *job, "--steps=15", "--devices=gpu", launcher=launcher).record
        self.assertEqual((there["devices"], there["first_step"]), (["gpu:0"], 5))
        back, whole = self.train_in("a", *job, "--steps=20"), self.train(*job, "--steps=20")
        for name, expected in whole.weights.items():
            assert_allclose(back.weights[name], expected, rtol=0, atol=1e-5)


class Costs(GpuCase):
    """Only the simulator counts, so these always use it."""

    def extra(self, few, many, *arguments):
        """What a run of `many` steps costs beyond one of `few`, and the seconds that it took."""
        stats, totals = self.root / "stats.json", []
        for steps in (few, many):
            run = self.train(
                *("--devices=gpu", "--test-sample-size=1", "--summary-steps=0"),
                *(f"--steps={steps}", *arguments),
                launcher=(BIN / "gpusim", "--stats", stats, "--"),
            )
            totals.append(json.loads(stats.read_text()))
            for key in ("busiest_block_instructions", "bank_conflicts", "shared_requests"):
                totals[-1][key] = sum(row[key] for row in totals[-1]["kernels"])
        keys = [key for key, value in totals[0].items() if isinstance(value, int)]
        seconds = run.record["end_time"] - run.record["start_time"]
        return {key: totals[1][key] - totals[0][key] for key in keys}, seconds

    def test_the_layered_small_step_is_at_most_seven_launches(self):
        extra, _ = self.extra(2, 12, "--data=fashion-mnist", "--executor=layered")
        self.assertIn(extra["kernel_launches"], range(10, 7 * 10 + 1))
        self.assertEqual(extra["allocations"], 0)
        self.assertEqual(extra["bank_conflicts"], 0)

    def test_the_small_step_stays_on_chip(self):
        extra, _ = self.extra(2, 102, "--data=fashion-mnist")
        self.assertLess(extra["kernel_launches"] / 100, 0.1)
        self.assertLessEqual(extra["busiest_block_instructions"] / 100, 28_000)
        self.assertLess(extra["bank_conflicts"], extra["shared_requests"] / 100)
        self.assertEqual(extra["allocations"], 0)

    def test_the_host_waits_by_the_clock_and_not_by_the_step(self):
        """After three looks to learn the pace it aims at two a second, and may misjudge by half."""
        job = ("--layers=4", "--batch-size=4", "--eval-steps=0", "--executor=layered")
        extra, seconds = self.extra(2, 1002, *job)
        self.assertLessEqual(extra["host_syncs"], 3 + 4 * seconds)
        self.assertEqual(extra["allocations"], 0)

    def test_a_summary_waits_once_and_allocates_nothing(self):
        """One more wait is the trainer's look, and one the copy of all the results."""
        job = ("--layers=4,4", "--batch-size=4", "--eval-steps=0", "--summary-steps=1")
        extra, _ = self.extra(1, 5, *job)
        self.assertEqual((extra["host_syncs"], extra["allocations"]), (2 * 4, 0))


class Placement(GpuCase):
    """These need a known number of GPUs, so they always use the simulator."""

    two_gpus = (BIN / "gpusim", "--devices", 2, "--")

    def setUp(self):
        super().setUp()
        self.env.pop("CUDA_VISIBLE_DEVICES", None)

    def test_the_list(self):
        lines = self.execute(*self.two_gpus, TRAIN, "--list-devices").stdout.splitlines()
        self.assertEqual([line.split()[0] for line in lines], ["cpu", "gpu:0", "gpu:1"])

    def test_choices(self):
        for arguments, device in (
            (["--devices=auto"], "gpu:0"),
            (["--devices=/device:GPU:1"], "gpu:1"),
            (["--devices=gpu:2", "--allow-soft-placement"], "gpu:0"),
        ):
            run = self.train(*arguments, "--steps=2", launcher=self.two_gpus)
            self.assertEqual(run.record["devices"], [device])
        self.assert_refused(["--devices=gpu:2"], "no gpu:2", launcher=self.two_gpus)

    def test_another_gpu_leaves_the_first_alone(self):
        """Going back to GPU 0 with cudaSetDevice would open a context there."""
        launcher = (*self.two_gpus[:-1], "--fail", "cudaSetDevice:1", "--")
        run = self.train("--devices=gpu:1", "--steps=2", launcher=launcher)
        self.assertEqual(run.record["devices"], ["gpu:1"])

    def test_executors_and_precisions(self):
        for arguments, executor in (
            ([], "resident"),
            (["--executor=layered"], "layered"),
            (["--precision=bf16"], "fused"),
            (["--activation=elu"], "fused"),
        ):
            job = ("--devices=gpu", "--layers=8", "--steps=2", *arguments)
            self.assertEqual(self.train(*job, launcher=self.two_gpus).record["executor"], executor)
        on_gpu = ["--devices=gpu", "--executor=fused", "--layers=300"]
        self.assert_refused(on_gpu, "at most 256 units", launcher=self.two_gpus)
        self.assert_refused(["--devices=cpu", "--precision=tf32"], "has no tf32")
        on_cpu = ["--devices=cpu", "--executor=resident", "--layers=1000,1000"]
        self.assert_refused(on_cpu, "do not fit")

    def test_tf32_rounds_the_products_of_a_large_layer(self):
        self.write("wide", pictures(rows=32, test_rows=1, shape=(16, 16)))
        job = ("--devices=gpu", "--data=wide", "--layers=256,256", "--steps=1", "--log-steps=1")
        job += ("--summary-steps=0", "--optimizer=sgd")
        launcher = (BIN / "gpusim", "--sms", 1, "--")
        fp32, tf32 = (
            self.train(*job, f"--precision={name}", launcher=launcher) for name in ("fp32", "tf32")
        )
        self.assertNotEqual(tf32.losses[1], fp32.losses[1])
        self.assertAlmostEqual(tf32.losses[1], fp32.losses[1], delta=1e-3)

    def test_divergence_names_the_same_step_as_on_the_cpu(self):
        job = ("--optimizer=sgd", "--lr=1e30", "--eval-steps=0")
        result = self.start(*job, "--devices=gpu", launcher=self.two_gpus)
        self.assert_error(result, 1, r"step 2\b")
        self.assertEqual(result.stderr, self.start(*job).stderr)


if __name__ == "__main__":
    unittest.main()
