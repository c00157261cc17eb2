"""What the node has: NVIDIA's libraries and tools, its card and its driver."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path


def cuda_folders() -> list[Path]:
    """Folders that may have NVIDIA's `bin` or `lib` under them, best first.

    Wheels come before a toolkit that nothing points to, because the peers get the same search path
    and were built for their own wheels.
    """
    named = [Path(os.environ[name]) for name in ["CUDA_HOME", "CUDA_PATH"] if os.environ.get(name)]
    wheels = [wheel for site in sys.path for wheel in sorted(Path(site).glob("nvidia/*"))]
    return named + wheels + sorted(Path("/usr/local").glob("cuda*"))


def find_under_cuda(*relative_paths: str) -> Path | None:
    paths = (folder / relative for folder in cuda_folders() for relative in relative_paths)
    return next((path for path in paths if path.is_file()), None)


def loader_finds(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def extend_library_path(libraries: list[str]) -> dict[str, str]:
    """Lets child processes load each library, and says where each was found."""
    places = {}
    for name in libraries:
        if loader_finds(name):
            places[name] = "on the loader's path"
        elif path := find_under_cuda(f"lib/{name}", f"lib64/{name}"):
            places[name] = str(path)
            folders = [os.environ.get("LD_LIBRARY_PATH"), str(path.parent)]
            os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        else:
            places[name] = "not found; set CUDA_HOME, or run this with a Python that has its wheel"
    return places


def find_tool(name: str) -> str | None:
    found = shutil.which(name) or find_under_cuda(f"bin/{name}")
    return str(found) if found else None


def output_of(command: list[str]) -> str:
    """Of a short query, which a broken driver may leave hanging."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"unknown ({error})"
    return (done.stdout + done.stderr).strip()


def ask_driver(field: str) -> str:
    """About the first GPU."""
    answer = output_of(["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"])
    return answer.partition("\n")[0]
