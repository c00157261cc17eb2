"""Packs a finished build into an archive that runs from any folder of an offline GPU node."""

import argparse
import gzip
import json
import lzma
import math
import os
import platform
import re
import shutil
import struct
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MOST_BYTES = 40 << 20
ROWS = {"train": 4096, "t10k": 1024}

# glibc belongs with the node's loader, and NVIDIA's libraries with its driver.
GLIBC = re.compile(r"(ld-linux|lib(c|m|mvec|dl|rt|pthread|resolv|util)\.so)")
NVIDIA = re.compile(r"lib(cud|cublas|curand|cupti|nccl|nv)")
LOADED_LATER = re.compile(rb"lib(?:cublasLt|cudnn|nccl)\.so\.\d+")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def libraries_of(binary: Path) -> dict[str, Path]:
    listing = subprocess.check_output(["ldd", binary], text=True)
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (\S+)", listing)}


def install_binary(source: Path, target: Path, bundle: Path) -> None:
    """Each binary finds the bundle's libraries by itself. On LD_LIBRARY_PATH they would also be
    forced on Python and on NVIDIA's tools."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
    if is_elf(target):
        subprocess.run(["strip", "--strip-unneeded", target], check=True)
        to_libraries = os.path.relpath(bundle / "lib", target.parent)
        subprocess.run(["patchelf", "--set-rpath", f"$ORIGIN/{to_libraries}", target], check=True)


def copy_binaries(build: Path, bundle: Path, tests: list[str]) -> list[str]:
    """Returns the libraries of NVIDIA's that the node must have, or that are used if it does."""
    binaries = [build / "bin" / name for name in [*tests, "gpusim"]]
    binaries += [*build.glob("bin/mgpu_*"), *build.glob("lib/gpusim/*.so.*")]
    needed: dict[str, Path] = {}
    for binary in binaries:
        install_binary(binary, bundle / binary.relative_to(build), bundle)
        needed |= libraries_of(binary) if is_elf(binary) else {}
    for name, path in needed.items():
        if not GLIBC.match(name) and not NVIDIA.match(name):
            install_binary(path, bundle / "lib" / name, bundle)
    loaders = [build / "bin/mgpu_bench", *build.glob("lib/libmgpu_tools-*.so")]
    programs = b"".join(path.read_bytes() for path in loaders)
    loaded = {name.decode() for name in LOADED_LATER.findall(programs)}
    return sorted(loaded | {name for name in needed if NVIDIA.match(name)})


def first_rows(source: Path, rows: int) -> bytes:
    """Of an IDX file of bytes, which may be gzipped."""
    with gzip.open(source) if source.suffix == ".gz" else source.open("rb") as file:
        magic = file.read(4)
        _, *shape = struct.unpack(f">{magic[3]}I", file.read(4 * magic[3]))
        header = magic + struct.pack(f">{magic[3]}I", rows, *shape)
        return header + file.read(rows * math.prod(shape))


def copy_data(data: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    for split, rows in ROWS.items():
        for name in [f"{split}-images-idx3-ubyte", f"{split}-labels-idx1-ubyte"]:
            found = sorted(data.glob(f"{name}*"))
            if not found:
                sys.exit(f"no {name} in {data}: run tools/setup, or name a folder with --data")
            (folder / name).write_bytes(first_rows(found[0], rows))


def default_data() -> Path:
    own = Path(os.environ.get("MGPU_DATA_DIR", ""), "fashion-mnist")
    return own if own.is_dir() else Path("/usr/share/datasets/fashion-mnist")


def commit() -> str:
    command = ["git", "-C", str(ROOT), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def assemble(build: Path, data: Path, bundle: Path) -> None:
    tests = (build / "gpu_test_programs.txt").read_text().split()
    manifest = {
        "commit": commit(),
        "built_with": " ".join(platform.libc_ver()),
        "tests": tests,
        "nvidia_libraries": copy_binaries(build, bundle, tests),
    }
    (bundle / "manifest.json").write_text(json.dumps(manifest, indent=2))
    skip_caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(HERE / "runner", bundle / "runner", ignore=skip_caches)
    shutil.copytree(ROOT / "perf/peers", bundle / "peers", ignore=skip_caches)
    shutil.copytree(ROOT / "perf/profiling", bundle / "profiling", ignore=skip_caches)
    shutil.copytree(ROOT / "tests/fixtures", bundle / "share/test-data")
    copy_data(data, bundle / "share/fashion-mnist")
    (bundle / "run").symlink_to("runner/run.py")


def compress(bundle: Path, archive: Path) -> None:
    # Every program holds the same kernels. A window that spans them stores those once.
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 1, "dict_size": 64 << 20}]
    with lzma.open(archive, "wb", filters=filters) as xz, tarfile.open(None, "w", xz) as tar:
        tar.add(bundle, bundle.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with CUDA and the tests")
    parser.add_argument("archive", type=Path, help="the .tar.xz file to write")
    parser.add_argument("--data", type=Path, default=default_data(), help="Fashion-MNIST's folder")
    args = parser.parse_args()
    if not (args.build / "bin/gpusim").exists():
        sys.exit(f"{args.build} has no GPU tests: they need a build with nvcc on PATH")

    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "gpu_check")
        assemble(args.build, args.data, bundle)
        compress(bundle, args.archive)
    size = args.archive.stat().st_size
    print(f"{args.archive}: {size / (1 << 20):.1f} MiB")
    if size > MOST_BYTES:
        sys.exit(f"that is over the limit of {MOST_BYTES >> 20} MiB")


if __name__ == "__main__":
    main()
