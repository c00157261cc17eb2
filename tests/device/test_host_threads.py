"""mgpu beside a host program's threads: its OpenMP runtime, binding, fork, dlclose and launcher."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIBRARY = Path(os.environ["MGPU_LIBRARY"])
CORES = sorted(os.sched_getaffinity(0))
BINDINGS = ({"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads", "OMP_PROC_BIND": "spread"})
HIDDEN = ("OMP_", "GOMP_", "KMP_", "OMPI_", "MPI_", "MV2_", "PALS_", "SLURM_")

# Unloads the library while a worker still polls, or after the device has been destroyed.
UNLOAD = """
import _ctypes, ctypes as c, os, sys, time
class Matrix(c.Structure):
    _fields_ = [("data", c.c_void_p), ("type", c.c_int)]
    _fields_ += [(name, c.c_int64) for name in ("rows", "cols", "row_stride", "col_stride")]
def floats(rows, cols):
    arrays.append((c.c_float * (rows * cols))())
    return Matrix(c.addressof(arrays[-1]), F32, rows, cols, cols, 1)
def threads():
    return len(os.listdir("/proc/self/task"))
F32, arrays, device, model = 0, [], c.c_void_p(), c.c_void_p()
mgpu = c.CDLL(sys.argv[1])
assert mgpu.mgpu_device_create(None, c.byref(device)) == 0
assert mgpu.mgpu_model_create(device, c.c_int64(200), c.c_int64(8), None, c.byref(model)) == 0
assert mgpu.mgpu_model_predict(model, floats(256, 200), floats(256, 8)) == 0
working = threads()
if sys.argv[2] == "destroy":
    mgpu.mgpu_model_destroy(model)
    mgpu.mgpu_device_destroy(device)
_ctypes.dlclose(mgpu._handle)
time.sleep(0.2)
print(working, threads())
"""


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name)

    def numbers(self, *command, cores=CORES, **variables):
        env = {key: value for key, value in os.environ.items() if not key.startswith(HIDDEN)}
        result = subprocess.run(
            ["taskset", "-c", ",".join(map(str, cores)), *command],
            env={**env, "CUDA_VISIBLE_DEVICES": "", **variables},
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        return [int(word) for word in result.stdout.split()]


class Unloading(Case):
    def test_dlclose(self):
        for how, left in (("destroy", 1), ("keep", 3)):
            command = (sys.executable, "-c", UNLOAD, LIBRARY, how)
            self.assertEqual(self.numbers(*command, OMP_NUM_THREADS="3"), [3, left])


class Gcc(Case):
    compiler = "gcc"

    @classmethod
    def setUpClass(cls):
        if not shutil.which(cls.compiler):
            raise unittest.SkipTest(f"there is no {cls.compiler}")
        super().setUpClass()
        command = [cls.compiler, "-fopenmp", "-D_GNU_SOURCE", f"-I{HERE.parents[1]}/include"]
        command += [HERE / "host_program.c", "-o"]
        linking = [LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}", "-ldl"]
        if subprocess.run([*command, cls.root / "plain", "-DWITHOUT_MGPU"], check=False).returncode:
            raise unittest.SkipTest(f"{cls.compiler} has no OpenMP")
        subprocess.run([*command, cls.root / "host", *linking], check=True)

    def default_threads(self, **settings):
        return self.numbers("./host", "default", **settings)[0]

    def test_linking_leaves_the_hosts_threads_as_they_were(self):
        for binding in BINDINGS:
            alone = self.numbers("./plain", **binding)
            self.assertEqual(self.numbers("./host", "openmp", **binding), alone)

    def test_threads_have_the_ranks_cores_though_the_main_thread_is_bound(self):
        for cores in (CORES, CORES[-1:]):
            seen = self.numbers("./host", "cores", cores=cores, **BINDINGS[1])
            two_workers_and_a_writer = [len(cores)] * 3
            self.assertEqual(
                seen, [self.default_threads(cores=cores), 1, *two_workers_and_a_writer]
            )

    def test_workers_do_not_inherit_a_later_binding_of_their_first_caller(self):
        self.assertEqual(self.numbers("./host", "bound"), [1, len(CORES), len(CORES)])

    def test_a_call_in_a_parallel_region_uses_only_its_own_thread(self):
        self.assertEqual(self.numbers("./host", "region"), [0, 2])

    def test_a_forked_child_starts_workers_of_its_own(self):
        self.assertEqual(self.numbers("./host", "fork"), [4])

    def test_workers_that_cannot_start_are_done_without(self):
        self.assertEqual(self.numbers("./host", "refused"), [0, 1])

    def test_a_fault_in_a_worker_reaches_the_hosts_handler(self):
        self.assertEqual(self.numbers("./host", "fault"), [1])

    def test_omp_num_threads_decides(self):
        for text, threads in (("5", 5), ("7,2", 7), ("many", self.default_threads())):
            self.assertEqual(self.default_threads(OMP_NUM_THREADS=text), threads)
        self.assertEqual(self.default_threads(OMP_NUM_THREADS="5", MPI_LOCALNRANKS="4"), 5)

    def test_the_ranks_of_a_node_share_its_cores(self):
        alone, many = self.default_threads(), os.cpu_count()
        for name in ("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"):
            self.assertEqual(self.default_threads(**{name: str(many)}), 1)
            self.assertEqual(self.default_threads(**{name: "1"}), alone)
        tasks = f"{many}(x2),1,{many}"
        for node, threads in enumerate((1, 1, alone, 1)):
            slurm = {"SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_NODEID": str(node)}
            self.assertEqual(self.default_threads(**slurm), threads)


class Clang(Gcc):
    compiler = "clang"


if __name__ == "__main__":
    unittest.main()
