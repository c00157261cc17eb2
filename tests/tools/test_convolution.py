"""Convolution and pooling through the programs."""

import re
import unittest

import numpy as np
from harness import BIN, Case, csv_text, measurements, pictures, row_losses
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

LAYERS = "--layers=conv6k3,pool2,5"


def logits_of(weights, images):
    """Of LAYERS, in float64, from the checkpoint as docs/convolution.md describes it."""
    x = np.pad(images / 255, ((0, 0), (1, 1), (1, 1), (0, 0)))
    filters = weights["mlp/mlp_l0/kernel"].reshape(3, 3, -1, 6)
    x = np.einsum("nhwcrs,rsck->nhwk", sliding_window_view(x, (3, 3), (1, 2)), filters)
    x = np.maximum(x + weights["mlp/mlp_l0/bias"], 0)
    x = sliding_window_view(x, (2, 2), (1, 2))[:, ::2, ::2].max((-2, -1)).reshape(len(x), -1)
    x = np.maximum(x @ weights["mlp/mlp_l2/kernel"] + weights["mlp/mlp_l2/bias"], 0)
    return x @ weights["mlp/mlp_l3/kernel"] + weights["mlp/mlp_l3/bias"]


class Images(Case):
    def test_the_checkpoint_alone_serves_numpy_and_every_program(self):
        data = pictures(shape=(5, 7, 2))
        np.savez(
            self.root / "d.npz",
            x_train=data["x"],
            y_train=data["y"],
            x_test=data["test_x"],
            y_test=data["test_y"],
        )
        run = self.train(LAYERS, "--data=d.npz", "--steps=60", "--lr=0.01")
        self.assertEqual(run.record["model"], "70-conv6k3-pool2-5-3")
        self.assertIn("mlp/mlp_l1: 5 x 7 x 6 -> 2 x 3 x 6", run.stdout)
        self.assertGreater(run.metrics["test_accuracy"], 0.9)
        logits = logits_of(run.weights, data["test_x"])
        loss = row_losses(logits, data["test_y"]).mean()
        self.assertAlmostEqual(run.metrics["test_loss"], loss, delta=1e-6)
        scored = self.execute(BIN / "mgpu_eval", "--model-dir", run.folder).stdout
        self.assertAlmostEqual(float(re.search(r"test loss (\S+)", scored)[1]), loss, delta=1e-6)
        listed = self.execute(BIN / "mgpu_ckpt", "list", run.checkpoint).stdout
        self.assertIn("70 inputs, --layers conv6k3,pool2,5, 3 outputs", listed)

        def predict(images):
            np.save(self.root / "x.npy", images)
            files = ("--model", run.checkpoint, "--input=x.npy", "--output=y.npy", "--logits")
            return self.execute(BIN / "mgpu_predict", *files)

        for images in (data["test_x"], data["test_x"].reshape(40, -1)):
            self.assertEqual(predict(images).returncode, 0)
            np.testing.assert_allclose(np.load(self.root / "y.npy"), logits, atol=2e-5)
        turned = self.write("turned", pictures(shape=(7, 5, 2)))
        for result in (
            predict(data["test_x"].swapaxes(1, 2)),
            self.execute(BIN / "mgpu_eval", "--model-dir", run.folder, "--data", turned),
        ):
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, r"\[40, 7, 5, 2\].* 5 x 7 x 2")

    def test_resuming_and_summaries_change_no_bit(self):
        job = (LAYERS, "--dropout-keep-prob=0.9")
        whole = self.train(*job, "--steps=7", "--summary-steps=0")
        reports = ("--summary-steps=2", "--trace-steps=5")
        self.train_in("run", *job, *reports, "--steps=3")
        run = self.train_in("run", *job, *reports, "--steps=7")
        self.assertEqual(run.state, whole.state)

    def test_a_warm_start_keeps_the_front_under_a_new_head(self):
        first = self.train(LAYERS, "--steps=3")
        head = ("--warm-start-exclude=mlp_l2,mlp_l3", "--trainable-scopes=mlp_l2,mlp_l3")
        run = self.train(
            "--layers=conv6k3,pool2,9", "--warm-start-from", first.folder, *head, "--steps=2"
        )
        for name in ("mlp/mlp_l0/kernel", "mlp/mlp_l0/bias"):
            self.assertEqual(run.bits[name], first.bits[name])

    def test_pytorchs_filters_are_never_reshaped_into_ours(self):
        save_file({"0.weight": np.ones((6, 1, 3, 3), np.float32)}, self.root / "torch.safetensors")
        start = ("--warm-start-from=torch.safetensors", "--var-map=mlp_l0/kernel=0.weight")
        options = [LAYERS, *start, "--ignore-missing-vars", "--reshape-variables"]
        self.assert_refused(options, r"permute\(2, 3, 1, 0\)")

    def test_the_dry_run_gives_the_peak(self):
        text = self.start(LAYERS, "--dry-run").stdout
        self.assertIn("the products' workspace", text)
        peak = int(re.search(r"(\d+)  the peak", text)[1])
        self.assertEqual(self.train(LAYERS, "--steps=1").record["memory"]["peak"], peak)

    def test_kaggles_table_is_images(self):
        data = pictures(shape=(784,))
        rows = [["label", *(f"pixel{i}" for i in range(784))], *np.c_[data["y"], data["x"]][:20]]
        run = self.train(LAYERS, "--data", self.put("train.csv", csv_text(rows)), "--steps=1")
        self.assertIn("28 x 28 x 1 -> 28 x 28 x 6", run.stdout)

    def test_channels_that_seem_to_come_first_must_be_confirmed(self):
        job = (LAYERS, "--data", self.write("nchw", pictures(shape=(3, 6, 6))))
        self.assert_refused(job, "taken as 3 x 6 x 6.*--channels-last")
        self.assertEqual(self.train_in("a", *job, "--steps=1", "--channels-last").stderr, "")
        self.train_in("a", *job, "--steps=2")

    def test_refusals(self):
        values = self.write("values", measurements())
        self.assert_refused([LAYERS, "--data", values], "needs images.* rows of 6 values")
        self.assert_refused(["--layers=conv4k5"], "5 x 5.* input of 4 x 5 x 1")
        self.assert_refused(["--layers=8,conv4k3"], "follows '8'")
        self.assert_refused(["--layers=conv4k3", "--dropout-keep-prob=0.5"], "no effect")


class Gpu(Case):
    """Under gpusim, since few machines have three GPUs."""

    def setUp(self):
        super().setUp()
        del self.env["CUDA_VISIBLE_DEVICES"]
        self.env["MGPU_SEPARATE_ALLOCATIONS"] = "1"  # so that the simulator sees overruns
        self.gpus = (BIN / "gpusim", "--devices", "3", "--sms", "2", "--")
        self.job = (LAYERS, "--train-sample-size=18", "--test-sample-size=7", "--batch-size=8")

    def test_one_gpu_or_three_match_the_cpu_and_resume_exactly(self):
        cpu = self.train(*self.job, "--steps=4")
        for devices in ("gpu", "all"):
            job = (*self.job, f"--devices={devices}")
            whole = self.train(*job, "--steps=4", "--summary-steps=0", launcher=self.gpus)
            self.assertNotIn("CUDA graphs", whole.stderr)
            for name, values in cpu.weights.items():
                np.testing.assert_allclose(whole.weights[name], values, atol=1e-5)
            self.train_in(devices, *job, "--steps=1", launcher=self.gpus)
            run = self.train_in(devices, *job, "--steps=4", launcher=self.gpus)
            self.assertEqual(run.bits, whole.bits)

    def test_a_large_dense_layer_beside_them_needs_no_cublaslt(self):
        self.env["MGPU_NO_CUBLASLT"] = "1"
        job = ("--layers=conv13k1,256", "--batch-size=32", "--test-sample-size=1", "--steps=1")
        gpu = (BIN / "gpusim", "--sms", "1", "--")
        run = self.train(*job, "--devices=gpu", "--summary-steps=0", launcher=gpu)
        expected = self.train(*job).metrics["train_loss"]
        self.assertAlmostEqual(run.metrics["train_loss"], expected, delta=1e-5)

    def test_the_dry_run_counts_the_workspace_of_cudnn(self):
        job = (*self.job, "--devices=gpu", "--precision=bf16")
        text = self.start(*job, "--dry-run", launcher=self.gpus).stdout
        run = self.train(*job, "--steps=1", launcher=self.gpus)
        self.assertEqual(run.record["memory"]["peak"], int(re.search(r"(\d+)  the peak", text)[1]))


class Accuracy(Case):
    def test_three_epochs_of_fashion_mnist(self):
        self.use_real_data()
        layers = "--layers=conv32k3,pool2,conv64k3,pool2,128"
        run = self.train("--data=fashion-mnist", layers, "--epochs=3")
        self.assertGreaterEqual(run.metrics["test_accuracy"], 0.89)


if __name__ == "__main__":
    unittest.main()
