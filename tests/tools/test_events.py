"""What the programs' options do to the event log, and mgpu_ckpt projector's files."""

import io
import json
import pickle
import unittest
from pathlib import Path

import numpy as np
from google.protobuf import text_format
from harness import BIN, Case, forward, measurements, pictures
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.plugins.projector import ProjectorConfig

PICKLES = Path(__file__).parents[1] / "fixtures/pickle"


def events_in(folder):
    paths = sorted(folder.glob("events.out.tfevents.*"))
    return [event for path in paths for event in LegacyEventFileLoader(str(path)).Load()]


def values_in(folder):
    """By tag, and then by step."""
    values = {}
    for event in events_in(folder):
        for value in event.summary.value:
            values.setdefault(value.tag, {})[event.step] = value
    return values


def traces_in(folder):
    return [e.tagged_run_metadata.tag for e in events_in(folder) if e.tagged_run_metadata.tag]


class Options(Case):
    def test_reports_change_no_bit_and_zero_turns_each_off(self):
        job = ["--steps", 12, "--dropout-keep-prob", 0.9]
        off = self.train(*job, "--summary-steps", 0)
        self.assertEqual(events_in(off.folder), [])
        on = self.train(*job, "--summary-steps", 1, "--trace-steps", 5, "--pr-thresholds", 0)
        self.assertEqual((on.state, on.metrics), (off.state, off.metrics))
        self.assertEqual(traces_in(on.folder), ["step_1", "step_5", "step_10"])
        self.assertEqual([tag for tag in values_in(on.folder) if "pr_curves" in tag], [])
        self.assert_refused(["--pr-thresholds", 1], "--pr-thresholds cannot be 1")

    def test_a_regression_logs_its_scores(self):
        run = self.train("--data", self.write("values", measurements()), "--steps=3")
        for name in ("rmse", "r_squared"):
            logged = values_in(run.folder)[f"test/{name}"][3].simple_value
            self.assertAlmostEqual(logged, run.metrics[f"test_{name}"], 5)

    def test_a_resumed_run_may_report_otherwise(self):
        self.train_in("run", "--steps", 4, "--summary-steps", 3)
        others = ["--summary-steps", 4, "--trace-steps", 100, "--pr-thresholds", 5]
        run = self.train_in("run", "--steps", 9, *others)
        self.assertEqual(run.stderr, "")
        values = values_in(run.folder)
        self.assertEqual(list(values["train/loss"]), [3, 4, 8, 9])
        self.assertEqual(len(values["test/class_2/pr_curves"][9].tensor.float_val), 6 * 5)
        self.assertEqual(traces_in(run.folder), ["step_5"])

    def test_only_images_get_montages_and_only_classes_get_curves(self):
        run = self.train("--data", self.write("values", measurements()), "--steps", 1)
        tags = " ".join(values_in(run.folder))
        self.assertIn("test/loss", tags)
        self.assertNotRegex(tags, "image|accuracy|pr_curves")
        run = self.train("--data", self.write("rgb", pictures(shape=(2, 5, 3))), "--steps", 1)
        image = values_in(run.folder)["inputs/image"][0].image
        self.assertEqual((image.height, image.width, image.colorspace), (16, 40, 3))

    def test_a_convolution_has_its_nodes_and_a_montage_of_its_filters(self):
        run = self.train("--layers=conv6k3,pool2,5", "--steps=7", "--trace-steps=5")
        self.assertIn("step_5", traces_in(run.folder))
        graph = next(e.graph_def for e in events_in(run.folder) if e.graph_def)
        self.assertRegex(graph, b"(?s)mlp_l0/conv..Conv2D.*mlp_l1/pool..MaxPool")
        png = values_in(run.folder)["mlp/mlp_l0/kernel/image"][7].image.encoded_image_string
        montage = np.array(Image.open(io.BytesIO(png)), float)
        filters = run.weights["mlp/mlp_l0/kernel"].reshape(3, 3, 2, 3).transpose(2, 0, 3, 1)
        self.assertEqual(montage.shape, (6, 9))
        self.assertGreater(np.corrcoef(montage.ravel(), filters.ravel())[0, 1], 0.999)

    def test_the_evaluator_logs_a_folders_newest_checkpoint_beside_the_run(self):
        run = self.train("--steps", 6, "--checkpoint-steps", 3)

        def evaluate(*arguments):
            return self.execute(BIN / "mgpu_eval", "--model-dir", *arguments).returncode

        self.assertEqual(evaluate(run.folder / "model.ckpt-3.safetensors"), 0)
        self.assertEqual(evaluate(run.folder, "--log-dir", ""), 0)
        self.assertEqual(
            evaluate(run.folder, "--data", self.write("other", pictures(shape=(9,)))), 2
        )
        self.assertFalse((run.folder / "eval").exists())
        self.assertEqual(evaluate(run.folder), 0)
        for tag, steps in values_in(run.folder / "eval").items():
            self.assertEqual(steps, {6: values_in(run.folder)[tag][6]})
        self.assertEqual(len(values_in(run.folder / "eval")), 2 + 3)


class Projector(Case):
    def setUp(self):
        super().setUp()
        self.model = self.train("--steps", 3, "--layers", "6,5")

    def project(self, *arguments):
        return self.execute(BIN / "mgpu_ckpt", "projector", self.model.folder, *arguments)

    def written(self, *arguments, folder=None):
        """Each embedding's configuration, points and labels, by name."""
        result = self.project(*arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        folder = folder or self.model.folder
        config = text_format.Parse(
            (folder / "projector_config.pbtxt").read_text(), ProjectorConfig()
        )
        self.assertEqual(len({e.tensor_name for e in config.embeddings}), len(config.embeddings))
        found = {}
        for e in config.embeddings:
            points = e.tensor_path and np.loadtxt(folder / e.tensor_path, np.float32, ndmin=2)
            lines = (folder / e.metadata_path).read_bytes().decode() if e.metadata_path else ""
            found[e.tensor_name] = e, points, [row.split("\t") for row in lines.split("\n")[1:-1]]
        return found

    def test_activations_of_the_last_hidden_layer_with_a_sprite(self):
        config, points, labels = self.written("--points", 10)["mlp/mlp_l1/activation"]
        np.testing.assert_allclose(
            points, forward(self.model.weights, self.data["test_x"])[2][:10], atol=1e-5
        )
        self.assertEqual(labels, [[str(i), str(y)] for i, y in enumerate(self.data["test_y"][:10])])
        self.assertEqual(list(config.sprite.single_image_dim), [5, 4])
        sprite = np.asarray(Image.open(self.model.folder / config.sprite.image_path))
        tiles = sprite.reshape(4, 4, 4, 5).swapaxes(1, 2).reshape(16, 4, 5)
        images = self.data["test_x"][:10]
        np.testing.assert_allclose(
            tiles[:10], images * (255 / images.max((1, 2), keepdims=True)), atol=1.01
        )
        self.assertFalse(tiles[10:].any())

    def test_more_rows_than_a_pass_takes(self):
        data = pictures(test_rows=300)
        found = self.written("--data", self.write("more", data), "--layer", 0)
        expected = forward(self.model.weights, data["test_x"])[1]
        np.testing.assert_allclose(found["mlp/mlp_l0/activation"][1], expected, atol=1e-5)

    def test_another_test_set_at_another_scale(self):
        x = self.data["x"][:7]
        np.savez(self.root / "other.npz", x_test=x, y_test=self.data["y"][:7])
        found = self.written("--test-data=other.npz", "--input-scale=0.01")
        expected = forward(self.model.weights, x, 0.01)[2]
        np.testing.assert_allclose(found["mlp/mlp_l1/activation"][1], expected, atol=1e-5)

    def test_a_tensor_with_a_dictionarys_words_on_their_own_rows(self):
        words = json.loads((PICKLES / "expected.json").read_text())["ordered_p4"]
        words += ["line\nbreak\r", ""]
        self.model = self.train("--steps", 1, "--layers", len(words))
        (self.root / "words.pkl").write_bytes(pickle.dumps(dict.fromkeys(words, 0)))
        name = "mlp/mlp_l1/kernel"
        _, points, labels = self.written("--tensor", name, "--labels", "words.pkl")[name]
        np.testing.assert_array_equal(points, self.model.weights[name])
        spelled = [w.translate({9: r"\t", 10: r"\n", 13: r"\r"}) for w in words]
        self.assertEqual(labels, [[str(i), word] for i, word in enumerate(spelled)])

    def test_a_configuration_keeps_its_embeddings_however_it_was_saved(self):
        config, kernel = self.model.folder / "projector_config.pbtxt", "mlp/mlp_l0/kernel"
        theirs = 'embeddings {\r\n  tensor_name: "theirs"\r\n}\r\n'
        for encoding in "utf-8-sig", "utf-16":
            with self.subTest(encoding):
                config.write_bytes(theirs.encode(encoding))
                self.assertEqual(list(self.written("--tensor", kernel)), ["theirs", kernel])

    def test_a_configuration_that_is_not_text_is_left_alone(self):
        config, damaged = self.model.folder / "projector_config.pbtxt", b"embeddings {\0}\n"
        config.write_bytes(damaged)
        result = self.project("--tensor", "mlp/mlp_l0/kernel")
        self.assertEqual((result.returncode, config.read_bytes()), (2, damaged))
        self.assertIn("projector_config.pbtxt is not text", result.stderr)

    def test_other_embeddings_are_kept_and_an_empty_folder_becomes_a_run(self):
        folder = self.root / "elsewhere"
        folder.mkdir()
        (folder / "projector_config.pbtxt").write_text('# {\nembeddings { tensor_name: "a}" }')
        kernel, name = "mlp/mlp_l0/kernel", '../"é'
        options = ["--log-dir", folder, "--tensor", kernel, "--name", name]
        self.written(*options, folder=folder)
        found = self.written(*options, "--transpose", "--image-shape", "4x5", folder=folder)
        self.assertEqual(list(found), ["a}", name])
        np.testing.assert_array_equal(found[name][1], self.model.weights[kernel].T)
        with Image.open(folder / found[name][0].sprite.image_path) as sprite:
            self.assertEqual(sprite.size, (15, 12))
        self.assertEqual([event.file_version for event in events_in(folder)], ["brain.Event:2"])

    def test_refusals_write_nothing(self):
        (self.root / "two.txt").write_text("a\nb\n")
        (self.root / "path.pkl").write_bytes(pickle.dumps({"a": Path("b")}))
        before = sorted(self.root.rglob("*"))
        for arguments, message in [
            (["--labels", "two.txt"], "2 words, but .* 3 classes"),
            (["--labels", "path.pkl"], "runs no code"),
            (["--labels", "missing.txt"], "missing.txt"),
            (["--tensor", "mlp/mlp_l0/kernel", "--labels", "two.txt"], "2 words, but .* 20 rows"),
            (["--tensor", "kernel"], "no tensor 'kernel'"),
            (["--tensor", "mlp/mlp_l0/bias"], "two dimensions"),
            (["--tensor", "mlp/mlp_l0/kernel", "--layer", 0], "no effect"),
            (["--layer", 3], "0 to 2"),
            (["--image-shape", "4x"], "28x28"),
            (["--image-shape", "4x4"], "a row has 20"),
        ]:
            with self.subTest(arguments=arguments):
                result = self.project(*arguments)
                self.assertEqual(result.returncode, 2, result.stderr)
                self.assertRegex(result.stderr, rf"\Amgpu_ckpt: error: .*{message}.*\n\Z")
        self.assertEqual(sorted(self.root.rglob("*")), before)


if __name__ == "__main__":
    unittest.main()
