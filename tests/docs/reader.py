"""What a reader of the manual has: mgpu installed in their home, and the files that it names."""

import os
import pickle
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx.parser
from commands import PROGRAMS
from manual import BUILD, PAGES, SOURCE
from netCDF4 import Dataset
from safetensors.numpy import save_file

ROWS = 20  # so that an epoch is one step


class Reader:
    def __init__(self, home):
        self.home = home
        self.folder = home / "files"
        self.folder.mkdir()
        hidden = ("SLURM_", "XDG_", "KERAS_", "MGPU_", "PKG_CONFIG_PATH")
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
        self.env.update(
            HOME=str(home),
            PATH=f"{home}/programs:{home}/.local/bin:{BUILD}/bin:{os.environ['PATH']}",
            MGPU_DATA_DIR=str(home / "data"),
            CUDA_VISIBLE_DEVICES="",
            CMAKE_GENERATOR="Ninja",
            CC=PROGRAMS["cc"],
            FC=PROGRAMS.get("gfortran", ""),
        )
        self.name_the_programs()
        self.shell(f"cmake --install {shlex.quote(str(BUILD))} --prefix ~/.local")
        self.libraries = next(home.rglob("libmgpu.so")).parent
        self.write_data()
        self.write_simulation_output()
        self.write_history()
        self.write_models()
        self.write_sources()

    def open(self, name):
        """Each page starts in a folder of its own, with the same files."""
        self.folder = shutil.copytree(self.home / "files", self.home / "pages" / name)
        (self.folder / "build").mkdir()
        for preset in ("release", "dev"):
            (self.folder / "build" / preset).symlink_to(BUILD)

    def call(self, *command):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, f"{command} gave {done.returncode}:\n{done.stdout}"
        return done.stdout

    def shell(self, script):
        return self.call("bash", "-euo", "pipefail", "-c", script)

    def python(self, code):
        return self.call(sys.executable, "-c", code)

    def name_the_programs(self):
        (self.home / "programs").mkdir()
        for name, path in PROGRAMS.items():
            script = self.home / "programs" / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(path)} "$@"\n')
            script.chmod(0o755)

    def write_images(self, folder, images, labels):
        folder.mkdir(parents=True)
        for split in ("train", "t10k"):
            for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
                header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
                (folder / f"{split}-{kind}-ubyte").write_bytes(header + array.tobytes())

    def write_table(self, name, header, *columns, separator=","):
        rows = [header.split(), *zip(*columns, strict=True)]
        text = "".join(separator.join(map(str, row)) + "\n" for row in rows)
        (self.folder / name).write_text(text)

    def write_data(self):
        random = np.random.default_rng(0)
        images = random.integers(0, 256, (ROWS, 28, 28), np.uint8)
        labels = np.arange(ROWS, dtype=np.uint8) % 10
        for folder in ("data/fashion-mnist", "scans"):
            self.write_images(self.home / folder, images, labels)
        np.save(self.folder / "x.npy", images)
        (self.folder / "classes.txt").write_text("".join(f"kind {k}\n" for k in range(10)))

        a, b, c, d, e = random.normal(size=(5, ROWS))
        species = ["setosa", "virginica"] * (ROWS // 2)
        self.write_table("iris.csv", "id length width species", range(ROWS), a, b, species)
        self.write_table("new.csv", "width length", c, d)
        self.write_table("runs.csv", "mach angle drag", a, b, c)
        self.write_table("runs.dat", "a b c d e", a, b, c, d, e, separator=" ")
        x, y = random.normal(size=(ROWS, 32)), random.normal(size=(ROWS, 8))
        np.savez(self.folder / "closure.npz", x=x, y=y)
        np.save(self.folder / "rows.npy", x)

    def write_netcdf(self, name, sizes, variables):
        random = np.random.default_rng(0)
        with Dataset(self.folder / name, "w") as file:
            for dim, size in sizes.items():
                file.createDimension(dim, size)
            for key, dims in variables.items():
                variable = file.createVariable(key, "f4", dims.split())
                variable[:] = random.uniform(1, 2, variable.shape)

    def write_simulation_output(self):
        (self.folder / "out").mkdir()
        variables = dict.fromkeys(("T", "q", "heating"), "time lev lat lon")
        variables |= {"ps": "time lat lon", "lat": "lat"}
        for name in ("out/t1.nc", "out/t2.nc", "new.nc"):
            self.write_netcdf(name, {"time": 1, "lev": 3, "lat": 2, "lon": ROWS // 4}, variables)
        weights = {"w1": "h i", "b1": "h", "w2": "o h", "b2": "o", "mean": "i", "std": "i"}
        self.write_netcdf("weights.nc", {"i": 3, "h": 5, "o": 2}, weights)

    def write_history(self):
        """Ten days of the scheme in docs/surrogate.md. A column's levels warm and cool together."""
        (self.folder / "history").mkdir()
        random = np.random.default_rng(0)
        sizes = {"time": 4, "lev": 4, "lat": 4, "lon": 8}
        for day in range(1, 11):
            t = np.reshape([290, 275, 260, 245], (4, 1, 1)) + random.normal(0, 0.5, (4, 4, 4, 8))
            t += random.uniform(-15, 15, (4, 1, 4, 8))
            ps = random.uniform(97e3, 103e3, (4, 1, 4, 8))
            heating = 4 * ((t / 270).mean(1, keepdims=True) ** 4 - 1.5 * (t / 270) ** 4) * 1e5 / ps
            with Dataset(self.folder / f"history/day{day}.nc", "w") as file:
                for dim, size in sizes.items():
                    file.createDimension(dim, size)
                file.createVariable("T", "f4", [*sizes])[:] = t
                file.createVariable("ps", "f4", ["time", "lat", "lon"])[:] = ps[:, 0]
                file.createVariable("heating", "f4", [*sizes])[:] = heating

    def write_models(self):
        self.shell(
            "mgpu_train --model-dir runs/first; cp -r runs/first old_run\n"
            "mgpu_train --model-dir runs/closure --data closure.npz"
        )
        shutil.copytree(SOURCE / "tests/fixtures/checkpoints/absolute", self.folder / "tf_run")
        weights = {}
        for place, shape in {0: (256, 784), 2: (128, 256), 4: (10, 128)}.items():
            weights[f"{place}.weight"] = np.full(shape, 0.01, np.float32)
            weights[f"{place}.bias"] = np.zeros(shape[0], np.float32)
        save_file(weights, self.folder / "from_torch.safetensors")
        save_file({"embeddings": np.eye(3, dtype=np.float32)}, self.folder / "words.safetensors")
        net = onnx.parser.parse_model(
            '<opset_import: ["": 18]> net (float[1, 32] x) => (y) { z = MatMul(x, w) y = Tanh(z) }'
        )
        net.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(32, 8, dtype="f"), "w"))
        onnx.save(net, self.folder / "net.onnx")
        (self.folder / "dictionary.pkl").write_bytes(pickle.dumps({"the": 0, "of": 1, "and": 2}))

    def write_sources(self):
        for block in (block for page in PAGES.values() for block in page.blocks if block.file):
            (self.folder / block.file).write_text(block.code)
