"""Runs the fuzz targets of a build, on all cores. tools/fuzz describes the arguments."""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import SEEDS

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

# The sources whose words and string literals make each target's dictionary.
VOCABULARY = {
    "csv": "tools/datafiles/csv_*.c tools/datafiles/decimal.c tools/datafiles/table*.c",
    "idx": "tools/datafiles/idx.c",
    "keras": "tools/keras/*.c",
    "netcdf": "tools/mgpu_netcdf/[cesw]*.c",
    "npy": "tools/datafiles/npy.c tools/datafiles/numpy_files.c",
    "onnx": "host/convert/onnx/ops_*.c host/convert/onnx/stored_tensors.c",
    "options": "tools/mgpu_train/options.c tools/common/choices.[ch]",
    "pickle": "host/formats/pickle.c",
    "safetensors": "host/checkpoint/description.c host/checkpoint/nodes_json.c "
    "host/convert/[lm]*.c host/formats/array.c host/network/layers.c host/ops/names.c",
    "tf_bundle": "host/convert/layers.c host/convert/source.c host/convert/tf_run.c",
    "tf_state": "host/formats/tensorflow/state.c",
}
COMMON_WORDS = ["@@@@", "2147483648", "9223372036854775807", "1e39", "1e-400", "\\x0d\\x0a"]

SEEDED_RUNS = 3000
FEWER_RUNS = {"keras": 600, "netcdf": 400}  # libhdf5 takes milliseconds for each file
LIMITS = ["-max_len=4096", "-timeout=2", "-malloc_limit_mb=128", "-rss_limit_mb=1024"]
# One input frees far less than this, and the default of 256 MB costs a page fault for every page.
SANITIZERS = {"ASAN_OPTIONS": "quarantine_size_mb=8", "UBSAN_OPTIONS": "print_stacktrace=1"}


def dictionary(name: str) -> str:
    sources = [path for pattern in VOCABULARY[name].split() for path in ROOT.glob(pattern)]
    text = re.sub("#include.*", "", "".join(path.read_text() for path in sources))
    literals = re.findall(r'"((?:[^"\\\n]|\\.)*)"', text)
    words = {w for each in literals if not re.search(r"[ %\\]", each) for w in each.split(",")}
    words |= {f"\\x0a--{flag}=" for flag in re.findall(r"\b[A-Z]+\([A-Z]+, (\w+),", text)}
    return "".join(f'"{word}"\n' for word in sorted(words) + COMMON_WORDS if 0 < len(word) < 60)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def wait_for(process: subprocess.Popen[bytes], seconds: float | None) -> float:
    """Asks it to stop after that much processor time, and returns how much it took."""
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if seconds and cpu_seconds(process.pid) >= seconds:
            os.kill(process.pid, signal.SIGUSR1)
        time.sleep(0.2)
    used = cpu_seconds(process.pid)
    process.wait()
    return used


def prepare(name: str, build: Path, scratch: Path, seconds: float | None) -> list[str]:
    """Writes the seeds and the dictionary, and returns the command."""
    seeds, words = scratch / "seeds", scratch / "dictionary"
    seeds.mkdir()
    for number, seed in enumerate(SEEDS[name]()):
        (seeds / str(number)).write_bytes(seed)
    for kept in HERE.glob(f"kept/{name}-*"):
        shutil.copy(kept, seeds)
    words.write_text(dictionary(name))
    corpus = (build if seconds else scratch) / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    runs = FEWER_RUNS.get(name, SEEDED_RUNS)
    length = ["-use_value_profile=1"] if seconds else ["-seed=1", f"-runs={runs}"]
    outputs = [f"-artifact_prefix={build}/{name}-", "-print_final_stats=1", "-reload=0"]
    program = build / "bin" / f"fuzz_{name}"
    return [str(a) for a in (program, *LIMITS, *length, *outputs, f"-dict={words}", corpus, seeds)]


def fuzz(name: str, build: Path, seconds: float | None) -> bool:
    log = build / f"{name}.log"
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # every input is a file
    with tempfile.TemporaryDirectory(dir=memory) as scratch, log.open("wb") as output:
        command = prepare(name, build, Path(scratch), seconds)
        settings = {"TMPDIR": scratch, **SANITIZERS}
        process = subprocess.Popen(command, stderr=output, env=os.environ | settings)
        used = wait_for(process, seconds)
    text = log.read_text(errors="replace")
    if process.returncode != 0:
        report = re.split(r"(?m)^#\d+\t.*\n", text)[-1]
        print(f"{report}\n{name} FAILED after {used:.0f} s of CPU time; see {log}", flush=True)
        return False
    runs = int(re.findall(r"number_of_executed_units: (\d+)", text)[-1])
    edges = int(re.findall(r" cov: (\d+)", text)[-1])
    print(f"{name:12} {used:6.0f} s of CPU time {runs:12,} inputs {edges:6,} edges", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/fuzz")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("seconds", type=float, nargs="?")
    parser.add_argument("targets", nargs="*", metavar="target", help=", ".join(SEEDS))
    given = parser.parse_args()
    targets = given.targets or sorted(path.stem for path in HERE.glob("targets/*.c"))
    if unknown := set(targets) - set(SEEDS):
        parser.error(f"no target {unknown.pop()}; there are {', '.join(SEEDS)}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda name: fuzz(name, given.build, given.seconds), targets))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
