"""Trains on the bundle's rows of Fashion-MNIST, on the GPU and on the CPU. Both must learn, and
since they see the same batches and dropout masks they must end close together."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from groups import BUNDLE, program


def train(device: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--devices", device, "--data", str(BUNDLE / "share/fashion-mnist")]
        options += ["--epochs", "2", "--dropout-keep-prob", "0.9", "--model-dir", folder]
        subprocess.run([program("mgpu_train"), *options], check=True)
        metrics: dict[str, float] = json.loads(Path(folder, "run.json").read_text())["metrics"]
    return metrics


def main() -> None:
    gpu, cpu = train("gpu"), train("cpu")
    print(f"GPU: {gpu}\nCPU: {cpu}")
    if not gpu["test_accuracy"] >= 0.7:
        sys.exit("the GPU's model has not learnt")
    # A sum in another order can flip a ReLU, and then the runs drift apart a little.
    if not abs(gpu["test_loss"] - cpu["test_loss"]) <= 0.01:
        sys.exit("the GPU and the CPU disagree")


if __name__ == "__main__":
    main()
