#!/usr/bin/env python3
"""Times mgpu_train's reading of NetCDF files against netCDF4-python's, and as the files multiply.

mgpu's time is that of a whole `mgpu_train --dry-run`, from its start to its exit: it also checks
the values and holds out a tenth. Python's leaves out its start and its imports. It reads the
variables, and then makes the same rows of them with NumPy. mgpu reads on every core, so both its
elapsed time and its processes' CPU time are given. Python reads on one.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from netCDF4 import Dataset

SIZES = {"time": 4, "lev": 30, "lat": 96, "lon": 144}
PROFILE, SURFACE = tuple(SIZES), ("time", "lat", "lon")
INPUTS = {"T": PROFILE, "q": PROFILE, "ps": SURFACE}
TARGETS = {"heat": PROFILE}


@dataclass
class Case:
    name: str
    kind: Literal["NETCDF3_64BIT_OFFSET", "NETCDF4"] = "NETCDF4"
    compressed: bool = False
    packed: bool = False
    has_land: bool = False


CASES = [
    Case("classic", "NETCDF3_64BIT_OFFSET"),
    Case("NetCDF-4"),
    Case("NetCDF-4, zlib", compressed=True),
    Case("packed shorts, 30% land", "NETCDF3_64BIT_OFFSET", packed=True, has_land=True),
]


def write(path: Path, case: Case) -> None:
    random = np.random.default_rng(0)
    land = np.arange(SIZES["lon"]) < 0.3 * SIZES["lon"] * case.has_land
    with Dataset(path, "w", format=case.kind) as file:
        for dim, size in SIZES.items():
            file.createDimension(dim, None if dim == "time" else size)
        for name, dims in (INPUTS | TARGETS).items():
            variable = file.createVariable(
                name, "i2" if case.packed else "f4", dims, zlib=case.compressed, fill_value=-32000
            )
            mean = 1e5 if name == "ps" else 280
            if case.packed:
                variable.setncatts(
                    {"scale_factor": np.float32(0.01), "add_offset": np.float32(mean)}
                )
            values = mean + 10 * random.normal(size=[SIZES[dim] for dim in dims])
            variable[:] = np.ma.masked_array(values, np.broadcast_to(land, values.shape))


def time_python(paths: list[Path]) -> tuple[float, float, int]:
    """Seconds for the variables alone and for the rows too, and the number of rows."""
    start, reading, parts = time.perf_counter(), 0.0, []
    for path in paths:
        before = time.perf_counter()
        with Dataset(path) as file:
            arrays = [file[name][:] for name in INPUTS | TARGETS]
        reading += time.perf_counter() - before
        rows = arrays[0].size // SIZES["lev"]
        table = np.ma.hstack(
            [(np.moveaxis(a, 1, -1) if a.ndim == 4 else a).reshape(rows, -1) for a in arrays]
        )
        masked = np.ma.getmaskarray(table).any(axis=1)
        parts.append(table.data[~masked] if masked.any() else table.data)
    count = len(np.concatenate(parts))
    return reading, time.perf_counter() - start, count


def time_mgpu(train: str, pattern: Path) -> tuple[float, float, int]:
    """Elapsed seconds, CPU seconds with those of its child processes, and the number of rows."""
    command = [train, "--dry-run", "--devices=cpu", f"--data={pattern}", "--feature-dims=lev"]
    command += [f"--input-columns={','.join(INPUTS)}", f"--label-column={','.join(TARGETS)}"]
    before = os.times()
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    after = os.times()
    rows = sum(int(count) for count in re.findall(r"set: \w+ \[(\d+),", result.stdout))
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4]), rows


def allocated_mib(train: str, pattern: Path) -> int:
    """The least limit on the memory of each process, in steps of 4 MiB, under which it runs."""
    low, high = 0, 32
    while high - low > 1:
        middle = (low + high) // 2
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "limited")
            script.write_text(f'#!/bin/sh\nulimit -d {middle * 4096}\nexec "{train}" "$@"\n')
            script.chmod(0o700)
            try:
                time_mgpu(str(script), pattern)
                high = middle
            except subprocess.CalledProcessError:
                low = middle
    if high == 32:
        sys.exit(f"mgpu_train does not read {pattern} in 124 MiB")
    return 4 * high


def link_copies(folder: Path, count: int) -> list[Path]:
    paths = [folder / f"of{count}_{i}.nc" for i in range(count)]
    for path in paths:
        os.link(folder / "file.nc", path)
    return paths


def measure(train: str, case: Case, folder: Path, files: int, rounds: int) -> bool:
    write(folder / "file.nc", case)
    paths, pattern = link_copies(folder, files), folder / f"of{files}_*.nc"
    samples = [(*time_mgpu(train, pattern), *time_python(paths)) for _ in range(rounds)]
    medians = map(statistics.median, zip(*samples, strict=True))
    ours, busy, rows, reading, theirs, their_rows = medians
    link_copies(folder, 10 * files)
    more = folder / f"of{10 * files}_*.nc"
    print(
        f"| {case.name} | {ours:.2f} s | {busy:.2f} s | {reading:.2f} s | {theirs:.2f} s "
        f"| {time_mgpu(train, more)[0] / ours:.1f} times "
        f"| {allocated_mib(train, pattern)} and {allocated_mib(train, more)} MiB |",
        flush=True,
    )
    return bool(rows == their_rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="the path of mgpu_train")
    parser.add_argument("--files", type=int, default=5, help="of 20 MB of floats each")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Files | mgpu | Its CPU time | Python's variables | Python's rows ", end="")
    print("| Ten times the files | Allocated |")
    print("|---|---|---|---|---|---|---|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            if not measure(options.train, case, Path(folder), options.files, options.rounds):
                print("mgpu and Python kept different numbers of rows", file=sys.stderr)
                return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
