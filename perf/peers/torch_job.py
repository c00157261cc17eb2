#!/usr/bin/env python3
"""mgpu_train's default job in PyTorch on the CPU: 784-64-10, Adam, shuffled batches of 64, a test
after each epoch, and the weights saved at the end. It slices tensors, which beats a DataLoader."""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

import torch
from workloads import LEARNING_RATE, SMALL


def read_idx(folder: Path, name: str, header_bytes: int) -> Any:
    path = min(folder.glob(f"{name}*"))  # the plain file, if there are both
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header_bytes)


def read_split(folder: Path, split: str) -> tuple[Any, Any]:
    images = read_idx(folder, f"{split}-images-idx3-ubyte", 16).view(-1, SMALL.widths[0])
    return images, read_idx(folder, f"{split}-labels-idx1-ubyte", 8).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model-dir", type=Path, required=True)
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    (x, y), (test_x, test_y) = read_split(args.data, "train"), read_split(args.data, "t10k")
    inputs, hidden, outputs = SMALL.widths
    model = torch.nn.Sequential(
        torch.nn.Linear(inputs, hidden), torch.nn.ReLU(), torch.nn.Linear(hidden, outputs)
    )
    adam = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    for _ in range(args.epochs):
        for rows in torch.randperm(len(x)).split(SMALL.batch):
            adam.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows] / 255), y[rows]).backward()
            adam.step()
        with torch.no_grad():
            accuracy = float((model(test_x / 255).argmax(1) == test_y).float().mean())
    torch.save([model.state_dict(), adam.state_dict()], args.model_dir / "model.pt")
    (args.model_dir / "run.json").write_text(json.dumps({"metrics": {"test_accuracy": accuracy}}))


if __name__ == "__main__":
    main()
