"""usage: MGPU_BIN=BUILD/bin record.py FOLDER

Records a release in the folder of its clients: its interface, its header, and what users stored.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import interface
import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

# Between them they store every kind of tensor and of metadata.
RUNS = {
    "classes": "--data flowers.csv --layers 4 --standardize --dropout-keep-prob 0.9 --scope s "
    "--lr-schedule cosine --decay-steps 20 --log-steps 4",
    "values": "--data flowers.csv --label-column length,width --ignore-columns kind --task regress "
    "--standardize --layers 3 --activation leaky_relu --loss huber --optimizer momentum",
    "images": "--data images.npz --layers conv2k3,pool2,3 --activation gelu --optimizer adamw",
    "members": "--data flowers.csv --label-column length,width --ignore-columns kind --members 2 "
    "--task regress --layers fourier2,4:sin,res(4,4),norm,3:prelu --validation-fraction 0.2 "
    "--validation-steps 2 --lr-schedule plateau --hold-out last",
    "slopes": "--data slopes.npz --layers 4:tanh,3:elu --derivative-weight 0.5",
}
SHARED = "--devices cpu --batch-size 8 --lr 0.01 --summary-steps 0 --commit none --quiet"


def inline(name, seen):
    """A header's declarations, after those of the headers that it includes."""
    if name in seen:
        return ""
    seen.add(name)
    text = interface.without_comments((interface.HEADERS / name).read_text())
    text = re.sub(r"#ifdef __cplusplus\n.*\n#endif\n|#(ifndef|define) \w+_H\n|#endif\n", "", text)
    text = re.sub(r"#include <.*\n", "", text)
    return re.sub(r'#include "mgpu/(.*)"\n', lambda found: inline(found[1], seen), text)


def write_header(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdbool", "stddef", "stdint"))
    text = re.sub(r"\n\s*\n", "\n", inline("mgpu.h", set()))
    note = "/* This release's declarations, from record.py. Never edit them. */\n"
    path.write_text(note + "/* clang-format off */\n" + includes + text.lstrip())


def write_data(folder):
    random = np.random.default_rng(0)
    sizes = random.normal(size=(30, 3)) / 4 + 2 * np.eye(3)[np.arange(30) % 3]
    rows = [
        "{:.2f},{:.2f},{:.2f},".format(*row) + ("rose", "daisy", "édelweiss")[i % 3]
        for i, row in enumerate(sizes)
    ]
    (folder / "flowers.csv").write_text("\n".join(["length,width,mass,kind", *rows, ""]), "utf-8")
    images = random.integers(0, 256, (20, 4, 4), np.uint8)
    np.savez(folder / "images.npz", x=images, y=np.arange(20) % 2)
    x = random.normal(size=(20, 2))
    np.savez(folder / "slopes.npz", x=x, y=np.sin(x), dydx=np.cos(x)[:, None, :] * np.eye(2))


def tool(folder, command):
    program, *arguments = command.split()
    command = [interface.BIN / program, *arguments]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def write_run(folder, name, arguments):
    """A run of 10 steps, what it predicts, and the checkpoint of an unbroken run of 14."""
    train = f"mgpu_train {arguments} {SHARED} --run-name {name}"
    tool(folder, f"{train} --model-dir {name} --steps 14")
    (folder / name / "model.ckpt-14.safetensors").rename(folder / f"{name}.step14.safetensors")
    tool(folder, f"{train} --model-dir {name} --steps 10 --clear-model")
    output = f"{name}.predicted.csv"
    data = arguments.split()[1]
    tool(folder, f"mgpu_predict --model {name} --input {data} --output {output} --devices cpu")
    # Neither the machine's paths nor its name belong in the repository.
    record = folder / name / "run.json"
    text = json.dumps(json.loads(record.read_text("utf-8")), indent=1, ensure_ascii=False)
    for path in (interface.BIN, folder.resolve()):
        text = text.replace(f"{path}/", "")
    record.write_text(text + "\n", "utf-8")
    for log in (folder / name).glob("events.out.*"):
        log.unlink()


def write_imported(folder):
    """A graph that `layers` cannot say, with named inputs, scalings and test rows."""
    graph = """<ir_version: 8, opset_import: ["" : 17]>
    closure (float[N, 2] strain, float[N, 1] depth) => (float[N, 2] stress)
    <float[3, 2] w = {0.5, -1, 0.25, 2, -0.75, 1}, float[2] b = {0.1, -0.2}> {
        size = Abs(depth)
        root = Sqrt(size)
        all = Concat<axis = 1>(strain, root)
        z = Gemm(all, w, b)
        gate = Softmax<axis = 1>(z)
        stress = Mul(gate, strain)
    }"""
    model = onnx.parser.parse_model(graph)
    x = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
    (y,) = ReferenceEvaluator(model).run(None, {"strain": x[:, :2], "depth": x[:, 2:]})
    onnx.save(model, folder / "closure.onnx")
    np.savez(folder / "closure.npz", x=2 * x + 3, y=y)
    options = "--input-mean 3 --input-deviation 2 --test-rows closure.npz"
    tool(folder, f"mgpu_ckpt import closure.onnx closure.imported.safetensors {options}")
    (folder / "closure.onnx").unlink()


def write_solver(release):
    """The folder that the client's solver leaves, with a replay buffer and its own arrays."""
    with interface.compiled((release / "client.c").read_text()) as client:
        subprocess.run([client, "cpu", release / "stored/solver"], check=True)


def main():
    folder = Path(sys.argv[1])
    stored = folder / "stored"
    stored.mkdir(parents=True)
    facts = interface.facts()
    (folder / "interface.txt").write_text("".join(f"{name}: {facts[name]}\n" for name in facts))
    write_header(folder / "include/mgpu/mgpu.h")
    write_data(stored)
    for name, arguments in RUNS.items():
        write_run(stored, name, arguments)
    write_imported(stored)
    write_solver(folder)


if __name__ == "__main__":
    main()
