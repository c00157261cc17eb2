"""Real TensorBoard, with each of its loaders, on the logs of the library and the programs.

Both servers start once, on the loopback interface, and follow the logs as they are written.
"""

import io
import json
import pickle
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np
from harness import BIN, Case, forward, softmax, wait_until
from PIL import Image

DATA = Path(__file__).parents[1] / "fixtures"


class Board:
    def __init__(self, logs, loader):
        self.loader = loader
        self.output = logs.parent / f"{loader}.txt"
        options = ["--logdir", logs, "--host=127.0.0.1", "--port=0", "--reload_interval=1"]
        options.append(f"--load_fast={loader == 'rust'}".lower())
        options.append("--samples_per_plugin=scalars=99999,histograms=99999,pr_curves=99999")
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "tensorboard.main", *options],
                stdout=output,
                stderr=output,
                env={"TMPDIR": str(logs.parent), "HOME": str(logs.parent)},
            )
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def connect(self):
        def address():
            assert self.process.poll() is None, self.output.read_text()
            return re.search(r"at (http://127\.0\.0\.1:\d+)/", self.output.read_text())

        wait_until(address)
        self.address = address()[1]

    def close(self):
        self.process.terminate()
        self.process.wait()

    def raw(self, route, **query):
        url = f"{self.address}/data/plugin/{route}?{urllib.parse.urlencode(query)}"
        with self.opener.open(url, timeout=60) as response:
            return response.read()

    def get(self, route, **query):
        return json.loads(self.raw(route, **query))

    def series(self, plugin, run, tag):
        """By step, in the order shown."""
        if plugin == "pr_curves":
            curves = self.get("pr_curves/pr_curves", run=run, tag=tag)[run]
            return [(curve.pop("step"), curve | {"wall_time": 0}) for curve in curves]
        points = self.get(f"{plugin}/{plugin}", run=run, tag=tag)
        if plugin == "images":
            pictures = [self.raw("images/individualImage", **parse(p["query"])) for p in points]
            return [(p["step"], pixels(png)) for p, png in zip(points, pictures, strict=True)]
        if plugin == "text":
            return [(point["step"], point["text"]) for point in points]
        return [(step, value) for _, step, value in points]

    def steps(self, plugin, run, tag):
        return [step for step, _ in self.series(plugin, run, tag)]

    def hparams(self, run):
        request = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 100}
        groups = self.get("hparams/session_groups", request=json.dumps(request))["sessionGroups"]
        return {s["name"]: g["hparams"] for g in groups for s in g["sessions"]}[run]


def parse(query):
    return dict(urllib.parse.parse_qsl(query))


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png))).tolist()


class TensorBoard(Case):
    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.logs = Path(temporary.name) / "logs"
        shutil.copytree(DATA / "events", cls.logs / "tensorflow")
        writer = [BIN / "write_sample_logs", DATA / "events/inputs.safetensors", cls.logs]
        subprocess.run(writer, check=True)
        cls.boards = [Board(cls.logs, loader) for loader in ("python", "rust")]
        for board in cls.boards:
            cls.addClassCleanup(board.close)
        for board in cls.boards:
            board.connect()

    def eventually(self, check):
        """The check must come to hold for each loader, as that catches up with the files."""
        for board in self.boards:
            deadline = time.monotonic() + 60
            while True:
                try:
                    check(board)
                    break
                except (AssertionError, KeyError, urllib.error.HTTPError) as error:
                    if time.monotonic() > deadline:
                        raise AssertionError(f"with the {board.loader} loader") from error
                    time.sleep(0.1)

    def test_our_log_shows_what_tensorflows_does(self):
        def check(board):
            for plugin, tag in [
                ("histograms", "layer/activation"),
                ("distributions", "layer/activation"),
                ("images", "input/image"),
                ("text", "note"),
                ("pr_curves", "pr_curve/pr_curves"),
            ]:
                theirs = board.series(plugin, "tensorflow", tag)
                self.assertEqual([step for step, _ in theirs], [0, 13, 300])
                self.assertEqual(board.series(plugin, "twin", tag), theirs)
            losses = [board.series("scalars", run, "loss") for run in ("twin", "tensorflow")]
            np.testing.assert_allclose(*losses, rtol=1e-6)
            self.assertEqual(board.hparams("twin"), board.hparams("tensorflow"))

        self.eventually(check)

    def test_awkward_values_the_graph_and_a_trace(self):
        def check(board):
            def only(plugin, tag):
                [(_, value)] = board.series(plugin, "edges", tag)
                return value

            self.assertEqual(board.series("scalars", "edges", "far"), [(2**33, 0)])
            self.assertEqual(only("histograms", "empty/activation"), [])
            self.assertEqual(only("scalars", "empty/fraction_of_zero_values"), "NaN")
            [(low, high, count)] = [r for r in only("histograms", "constant/activation") if r[2]]
            self.assertTrue(low <= 3 <= high and count == 3)
            self.assertEqual(sum(row[2] for row in only("histograms", "mixed/activation")), 2)
            self.assertEqual(only("scalars", "mixed/non_finite_values"), 3)
            for tag in ("empty", "constant", "mixed"):
                self.assertEqual(len(only("distributions", f"{tag}/activation")), 9)
            self.assertEqual(only("text", "bytes"), r"<p>caf\xe9</p>")

            graph = " ".join(board.raw("graphs/graph", run="edges").decode().split())
            inputs = 'input: "inputs" input: "mlp/mlp_l0/kernel" input: "mlp/mlp_l0/bias"'
            self.assertIn(f'name: "mlp/mlp_l0/dense" op: "Dense" {inputs}', graph)
            self.assertIn("shape { dim { size: 64 } dim { size: 2 } }", graph)
            trace = board.raw("graphs/run_metadata", run="edges", tag="step_5").decode()
            times = re.findall(r'node_name: "(.*?)".*?all_end_rel_micros: (\d+)', trace, re.DOTALL)
            self.assertEqual(times, [("mlp/mlp_l0/dense", "12"), ("mlp/mlp_l1/dense", "1")])

        self.eventually(check)

    def test_a_default_run_and_its_projector(self):
        folder = self.logs / "default"
        run = self.train_in(folder, "--steps", 320, "--log-steps", 150, "--eval-steps", 200)
        (self.root / "dictionary.pkl").write_bytes(pickle.dumps({"x": 2, "a\tb": 0, "é": 1}))
        result = self.execute(BIN / "mgpu_ckpt", "projector", folder, "--labels", "dictionary.pkl")
        self.assertEqual(result.returncode, 0, result.stderr)
        _, hidden, logits = forward(run.weights, self.data["test_x"])
        buckets = np.floor(softmax(logits)[:, 1] * 126)

        def check(board):
            def last(plugin, tag):
                step, value = board.series(plugin, "default", tag)[-1]
                self.assertEqual(step, 320)
                return value

            losses = board.series("scalars", "default", "train/loss")
            np.testing.assert_allclose(losses, list(run.losses.items()), rtol=1e-6)
            self.assertAlmostEqual(last("scalars", "test/loss"), run.metrics["test_loss"], 6)
            self.assertEqual(last("scalars", "test/accuracy"), run.metrics["test_accuracy"])
            self.assertEqual(last("scalars", "train/accuracy"), 1)
            self.assertAlmostEqual(last("scalars", "learning_rate"), 0.001)
            self.assertGreater(last("scalars", "global_step/sec"), 0)
            self.assertTrue(0 < last("scalars", "mlp/mlp_l0/fraction_of_zero_values") < 1)
            for name, weights in run.weights.items():
                rows = np.array(last("histograms", name))
                self.assertEqual((rows[0, 0], rows[-1, 1]), (weights.min(), weights.max()))
                self.assertEqual(
                    np.array(last("histograms", f"{name}/gradient"))[:, 2].sum(), weights.size
                )
            for tag in ("inputs/image", "mlp/mlp_l0/kernel/image"):
                self.assertEqual(np.shape(last("images", tag)), (8 * 4, 8 * 5))
            positives = last("pr_curves", "test/class_1/pr_curves")["true_positives"]
            true = buckets[self.data["test_y"] == 1]
            self.assertEqual(positives[:120], [(true >= i).sum() for i in range(120)])
            self.assertIn(
                '"gradients/mlp/mlp_l1/by_input"', board.raw("graphs/graph", run="default").decode()
            )
            self.assertEqual(board.hparams("default")["optimizer"], "adam")

            points = {"run": "default", "name": "mlp/mlp_l0/activation"}
            found = np.frombuffer(board.raw("projector/tensor", **points), np.float32)
            np.testing.assert_allclose(found, hidden.ravel(), atol=1e-5)
            lines = board.raw("projector/metadata", **points).decode().splitlines()
            words = [["x", r"a\tb", "é"][label] for label in self.data["test_y"]]
            self.assertEqual(lines, ["Index\tLabel", *(f"{i}\t{w}" for i, w in enumerate(words))])
            self.assertEqual(
                np.shape(pixels(board.raw("projector/sprite_image", **points))), (28, 35)
            )

        self.eventually(check)

    def test_each_step_shows_once_after_a_kill_and_a_resume(self):
        folder = self.logs / "killed"
        options = ["--summary-steps", 25, "--eval-steps", 50, "--checkpoint-steps", 100]
        options += ["--keep-checkpoint-max", 0, "--model-dir", folder]
        with self.running(*options, "--steps", 10**9, "--quiet") as job:
            wait_until(lambda: 200 in self.saved_steps(folder))
            job.send_signal(signal.SIGKILL)
            job.wait()
        saved = self.saved_steps(folder)
        due = list(range(25, saved[-1] + 1, 25))

        def no_gap(board):
            self.assertEqual(board.steps("scalars", "killed", "train/loss")[: len(due)], due)

        self.eventually(no_gap)
        for step in saved[1:]:
            (folder / f"model.ckpt-{step}.safetensors").unlink()
        self.assertIn("model.ckpt-100.", self.train_in(folder, *options, "--steps", 175).stdout)

        def once(board):
            for plugin, tag, steps in [
                ("scalars", "train/loss", range(25, 176, 25)),
                ("scalars", "test/accuracy", [50, 100, 150, 175]),
                ("pr_curves", "test/class_0/pr_curves", [50, 100, 150, 175]),
                ("histograms", "mlp/mlp_l1/bias", range(0, 176, 25)),
            ]:
                self.assertEqual(board.steps(plugin, "killed", tag), list(steps))
            self.assertIn("mlp/mlp_l0/dense", board.raw("graphs/graph", run="killed").decode())

        self.eventually(once)

    def test_a_trainer_and_a_watcher_do_not_hide_each_other(self):
        folder = self.logs / "watched"
        options = ["--model-dir", folder, "--steps", 10**9, "--checkpoint-secs", 0.2, "--quiet"]
        options += ["--eval-steps", 0, "--summary-steps", 5000]
        watch = [BIN / "mgpu_eval", "--model-dir", folder, "--watch", "--data", "data"]
        with (
            self.running(*options, "--threads", 1),
            subprocess.Popen(watch, cwd=self.root, env=self.env, stdout=subprocess.DEVNULL) as job,
        ):
            # Each log must go on beyond the other's latest step, seen when both were open.
            latest = 0

            def passes(run, tag):
                def check(board):
                    nonlocal reached
                    reached = board.steps("scalars", run, tag)[-1]
                    self.assertGreater(reached, latest)

                reached = 0
                self.eventually(check)
                return reached

            try:
                latest = passes("watched/eval", "test/loss")
                latest = passes("watched", "train/loss")
                passes("watched/eval", "test/loss")
            finally:
                job.kill()

    def test_a_full_disk_costs_a_warning(self):
        folder = self.logs / "full"
        options = ["--steps", 100, "--summary-steps", 1, "--eval-steps", 0]
        run = self.train_in(folder, *options, launcher=["prlimit", "--fsize=200000"])
        self.assertRegex(run.stderr, r"\Amgpu_train: warning: the event log .*too large.*\n\Z")
        self.assertEqual(run.state, self.train("--steps", 100, "--summary-steps", 0).state)

        def check(board):
            steps = board.steps("scalars", "full", "train/loss")
            self.assertEqual(steps, list(range(1, len(steps) + 1)))
            self.assertTrue(5 < len(steps) < 100)

        self.eventually(check)


if __name__ == "__main__":
    unittest.main()
