"""The lines of the manual's shell blocks, and which of them a test can run."""

import os
import re

# The build's own, by the names that the manual uses. One that it lacks is not here.
PROGRAMS = dict(pair.split("=", 1) for pair in os.environ["MGPU_TEST_PROGRAMS"].split(":"))
OPTIONAL = {"gfortran", "gpusim", "mpicc", "mpifort", "mpirun", "nvcc"}
TOOLS = ("mgpu_train", "mgpu_eval", "mgpu_predict", "mgpu_ckpt")

# A line runs if each of its commands is one of these.
RUNS = re.compile(
    r"(build/\w+/bin/)?("
    + "|".join([*TOOLS, *OPTIONAL, "cc", "cmake", "export", "pkg-config", r"\./\w+", r"\w+=\S*"])
    + ")"
)

# Unless it matches one of these. Any other line fails the test.
NOT_RUN = {
    r"\b(apt-get|pip|conda|mgpu_fetch_data|git clone)\b": "it needs the network",
    r"^(srun|sbatch)\b": "it needs Slurm; the test mgpu_train.slurm starts one",
    r"^tensorboard\b": "it serves until it is stopped; mgpu_train.tensorboard starts it",
    r"^(tools/|\.ci/run|ctest)|_tests\b": "it installs packages, builds mgpu or runs tests",
    r"--preset\b|\$CONDA_PREFIX": "it builds all of mgpu, as tools/check does",
    r"^cpack\b": "package.archives makes the packages",
    r"gpu_check": "the test gpu_check packs and runs the bundle",
    r"mgpu_bench|perf/": "it takes minutes; the tests bench and perf run it on small shapes",
    r"gpusim_inspect": "it needs a whole test run; gpusim.coverage has one",
}


def lines_of(code):
    """Whole command lines, without their comments."""
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in code.replace("\\\n", " ").splitlines())
    return [line.strip() for line in lines if line.strip()]


def commands_in(line):
    """The words of each command, those within $(...) included."""
    inner = re.findall(r"\$\(([^()]*)\)", line)
    outer = re.split(r"&&|[|;]", re.sub(r"\$\([^()]*\)", "", line))
    return [command.split() for command in outer + inner]


def needs_gpu(line):
    return bool(re.search(r"--devices (gpu|all)", line))


def needs_nccl(line):
    return bool(re.search(r"--devices (all|\S+,)|gpusim.*mpirun", line))


def reason_not_to_run(line):
    """None for a line that this build must run."""
    for pattern, reason in NOT_RUN.items():
        if re.search(pattern, line):
            return reason
    for program, *_ in commands_in(line):
        assert RUNS.fullmatch(program), f"{__file__} must run '{line}', or say why not"
    wanted = OPTIONAL & set(re.findall(r"[a-z]+", line)) | (
        {"gpusim"} if needs_gpu(line) else set()
    )
    if missing := wanted - PROGRAMS.keys():
        return f"this build has no {', '.join(sorted(missing))}"
    if needs_nccl(line) and os.environ["MGPU_HAVE_NCCL"] != "ON":
        return "this build has no NCCL"
    if re.search(r"\.nc\b|runs/sim\b", line) and os.environ["MGPU_HAVE_NETCDF"] != "ON":
        return "this build has no NetCDF"
    return None
