"""Runs the built programs. CMake says where they are."""

import os
import subprocess
from pathlib import Path

BIN = Path(os.environ["GPUSIM_BIN"])
PLANTED = BIN / "gpusim_planted"
FAULT = 99


def run(*command: object) -> subprocess.CompletedProcess[str]:
    """Both output streams are in the result's stdout."""
    return subprocess.run(
        [str(word) for word in command],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        check=False,
    )


def gpusim(*arguments: object) -> subprocess.CompletedProcess[str]:
    return run(BIN / "gpusim", *arguments)
