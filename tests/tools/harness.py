"""Runs mgpu_train in a folder of its own, on IDX files that the test writes."""

import gzip
import json
import os
import re
import subprocess
import tempfile
import time
import unittest
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

BIN = Path(os.environ["MGPU_BIN"])
TRAIN = str(BIN / "mgpu_train")
IDX_TYPES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
FILES = {
    "x": "train-images-idx3-ubyte",
    "y": "train-labels-idx1-ubyte",
    "test_x": "t10k-images-idx3-ubyte",
    "test_y": "t10k-labels-idx1-ubyte",
}


CRC_TABLE = list(range(256))
for _ in range(8):
    CRC_TABLE = [value >> 1 ^ (0x82F63B78 if value & 1 else 0) for value in CRC_TABLE]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def idx_bytes(array):
    header = bytes([0, 0, IDX_TYPES[array.dtype.name], array.ndim])
    sizes = np.array(array.shape, ">u4").tobytes()
    return header + sizes + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_idx(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    contents = idx_bytes(array)
    path.write_bytes(gzip.compress(contents) if path.suffix == ".gz" else contents)


def pictures(rows=100, test_rows=40, shape=(4, 5), classes=3):
    """Noisy copies of one picture a class."""
    random = np.random.default_rng(0)
    labels = random.permutation(np.arange(rows + test_rows) % classes).astype(np.uint8)
    images = random.integers(0, 128, (classes, *shape))[labels]
    images = (images + random.integers(0, 128, images.shape)).astype(np.uint8)
    return {
        "x": images[:rows],
        "y": labels[:rows],
        "test_x": images[rows:],
        "test_y": labels[rows:],
    }


def measurements():
    """Two float targets that depend linearly on six float inputs."""
    random = np.random.default_rng(0)
    x = random.normal(size=(140, 6)).astype(np.float32)
    y = (x @ random.normal(size=(6, 2))).astype(np.float32)
    return {"x": x[:100], "y": y[:100], "test_x": x[100:], "test_y": y[100:]}


def flowers():
    """Forty rows of three measurements, from which their class follows."""
    random = np.random.default_rng(0)
    sizes = np.round(random.normal(size=(40, 3)) / 4 + 2 * np.eye(3)[np.arange(40) % 3], 3)
    return [[*row, ("rose", "daisy", "iris")[i % 3]] for i, row in enumerate(sizes.tolist())]


def csv_text(rows, separator=","):
    """Cells are written as they are, with no quotes added."""
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def layers_of(weights):
    """The name of each layer, in order."""
    return sorted({name.rpartition("/")[0] for name in weights}, key=lambda name: (len(name), name))


def forward(weights, x, scale=1 / 255, relu=True):
    """The input of each layer and then the network's output, in float64."""
    values = [x.reshape(len(x), -1).astype(np.float64) * scale]
    names = layers_of(weights)
    for name in names:
        z = values[-1] @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]
        values.append(np.maximum(z, 0) if relu and name != names[-1] else z)
    return values


def softmax(z):
    e = np.exp(z - z.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def row_losses(logits, labels):
    return -np.log(softmax(logits)[np.arange(len(labels)), labels])


@dataclass
class Run:
    """A run that finished."""

    folder: Path
    stdout: str
    stderr: str

    @property
    def record(self):
        return read_record(self.folder)

    @property
    def metrics(self):
        return self.record["metrics"]

    @property
    def checkpoint(self):
        return self.folder / f"model.ckpt-{self.record['step']}.safetensors"

    @property
    def contents(self):
        return self.checkpoint.read_bytes()

    @property
    def weights(self):
        tensors = load_file(self.checkpoint)
        return {name: tensors[name] for name in tensors if name.endswith(("/kernel", "/bias"))}

    def standardized(self, x):
        """The inputs as the first layer sees them."""
        tensors = load_file(self.checkpoint)
        return (np.array(x) - tensors["mlp/inputs/mean"]) / tensors["mlp/inputs/deviation"]

    @property
    def state(self):
        """The bits of every tensor, the optimizer's included."""
        return {name: array.tobytes() for name, array in load_file(self.checkpoint).items()}

    @property
    def bits(self):
        return {name: array.tobytes() for name, array in self.weights.items()}

    @property
    def losses(self):
        """The training loss by step, from the lines that --log-steps asks for."""
        lines = re.findall(r"step (\d+)/\d+  loss (\S+)", self.stdout)
        return {int(step): float(loss) for step, loss in lines}


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def read_record(folder):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads((folder / "run.json").read_text("utf-8"), parse_constant=refuse)


class Case(unittest.TestCase):
    """Has pictures() as `self.data` and in ./data, and an environment that shows no GPU."""

    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.root = Path(temporary.name).resolve()
        hidden = ("SLURM_", "XDG_", "KERAS_", "MGPU_DATA_DIR", "GIT_", "OMP_NUM_THREADS")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
        self.env.update(
            HOME=str(self.root / "home"),
            CUDA_VISIBLE_DEVICES="",
            GIT_CEILING_DIRECTORIES=str(self.root.parent),
        )
        self.runs = 0
        self.data = pictures()
        self.write("data", self.data)

    def use_real_data(self):
        """Lets mgpu_train find Fashion-MNIST where this user keeps it."""
        for key in ("HOME", "XDG_CACHE_HOME", "KERAS_HOME", "MGPU_DATA_DIR"):
            if key in os.environ:
                self.env[key] = os.environ[key]

    def write(self, folder, arrays, names=FILES):
        for key, array in arrays.items():
            write_idx(self.root / folder / names[key], array)
        return folder

    def put(self, name, contents):
        (self.root / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return name

    def execute(self, *command, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        return subprocess.run(
            list(map(str, command)),
            cwd=self.root,
            env=self.env,
            errors="surrogateescape",
            timeout=800,
            **options,
        )

    def start(self, *arguments, launcher=(), **options):
        """Any run: on ./data and the CPU, unless the arguments say otherwise."""
        command = (*launcher, TRAIN, "--data", "data", "--devices", "cpu", *arguments)
        return self.execute(*command, **options)

    def train(self, *arguments, **options):
        """A run that must finish, in a new folder."""
        self.runs += 1
        return self.train_in(self.root / f"run{self.runs}", *arguments, **options)

    def train_in(self, folder, *arguments, **options):
        """A run that must finish, in a folder that may hold earlier work."""
        result = self.start("--model-dir", folder, *arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return Run(self.root / folder, result.stdout, result.stderr)

    @contextmanager
    def running(self, *arguments, **environment):
        """A process that is killed at the end of the block, if it is still there."""
        command = [TRAIN, "--data", "data", "--devices", "cpu", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.root, env=self.env | environment, **pipes) as job:
            try:
                yield job
            finally:
                job.kill()

    def with_faults(self, **settings):
        """The environment for faults.c, which describes the settings."""
        return {
            "LD_PRELOAD": str(BIN.parent / "lib/libfaults.so"),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            **{f"FAULT_{key.upper()}": str(value) for key, value in settings.items()},
        }

    def contents(self, folder):
        return {path.name: path.read_bytes() for path in (self.root / folder).iterdir()}

    def saved_steps(self, folder):
        paths = (self.root / folder).glob("model.ckpt-*.safetensors")
        return sorted(int(re.search(r"\d+", path.name)[0]) for path in paths)

    def assert_error(self, result, status, pattern):
        self.assertEqual(result.returncode, status, result.stderr)
        self.assertRegex(result.stderr, r"\Amgpu_train: error: .+\n\Z")
        self.assertRegex(result.stderr, pattern)

    def assert_refused(self, arguments, pattern, **options):
        """Status 2, one line, and nothing left behind."""
        with self.subTest(arguments=arguments):
            before = sorted(self.root.rglob("*"))
            self.assert_error(self.start(*arguments, **options), 2, pattern)
            self.assertEqual(sorted(self.root.rglob("*")), before)
