"""A job's memory and cores are its cgroup's. The cgroups here are plain folders."""

import os
import re
import unittest

from test_memory import MIB, MemoryCase
from test_ranks import mpirun

JOB = "slurm/job_7"
TASK = f"{JOB}/step_0/task_0"
LARGE = ("--layers=2520,2520", "--summary-steps=0")  # 100 MiB


class CgroupCase(MemoryCase):
    def join(self, memberships, mounts, files):
        """`mounts` has the type and options of each folder."""
        lines = [f"cgroup {self.root / folder} {kind} 0 0\n" for folder, kind in mounts.items()]
        files = {"proc/cgroup": memberships, "proc/mounts": "".join(lines), **files}
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            self.put(name, str(text))
        self.env |= self.with_faults(proc=self.root / "proc")

    def join_version_2(self, memory="max", quota="max"):
        files = {f"v2/{JOB}/memory.max": f"{memory}\n", f"v2/{JOB}/cpu.max": f"{quota} 100000\n"}
        files |= {f"v2/{TASK}/memory.max": "max\n", f"v2/{TASK}/cpu.max": "max 100000\n"}
        self.join(f"0::/{TASK}\n", {"v2": "cgroup2 rw"}, files)

    def allowed(self, *arguments, **options):
        plan, text = self.plan(*arguments, **options)
        return plan["the cap"], int(re.search(r"(\d+) thread", text)[1])


class Alone(CgroupCase):
    def test_version_2(self):
        cores = len(os.sched_getaffinity(0))
        self.join_version_2()
        machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
        self.assertEqual(self.allowed(), (machine, cores))
        self.join_version_2(1 << 60, 150000)
        self.assertEqual(self.allowed(), (machine, min(cores, 2)))
        self.join_version_2(64 * MIB, 50000)
        self.assertEqual(self.allowed(), (64 * MIB, 1))
        self.assertEqual(self.allowed("--threads=3", "--memory-limit=1G"), (64 * MIB, 3))
        self.env["OMP_NUM_THREADS"] = "4"
        self.assertEqual(self.allowed(), (64 * MIB, 4))

    def test_version_1(self):
        memberships = f"5:cpuset:/\n4:memory:/{TASK}\n3:cpu,cpuacct:/{TASK}\n0::/\n"
        mounts = {"set": "cgroup rw,cpuset", "m": "cgroup rw,memory", "c": "cgroup rw,cpu,cpuacct"}
        files = {f"m/{JOB}/memory.limit_in_bytes": 96 * MIB, "set/cpuset.cpus": 0}
        files |= {f"m/{TASK}/memory.limit_in_bytes": 9223372036854771712}
        for group, quota in ((JOB, 1000), (TASK, -1)):
            files |= {f"c/{group}/cpu.cfs_quota_us": quota, f"c/{group}/cpu.cfs_period_us": 1000}
        self.join(memberships, mounts, files)
        self.assertEqual(self.allowed(), (96 * MIB, 1))

    def test_a_container_that_mounts_only_its_own_cgroup(self):
        files = {"m/memory.limit_in_bytes": 80 * MIB}
        self.join("4:memory:/docker/1f\n", {"m": "cgroup rw,memory"}, files)
        self.assertEqual(self.allowed()[0], 80 * MIB)

    def test_a_job_that_would_be_killed_is_refused(self):
        self.join_version_2(64 * MIB)
        self.plan(*LARGE, status=1)
        self.assert_error(self.start(*LARGE), 1, "cap is 64 MiB.*give the job more memory")


class Ranks(CgroupCase):
    def test_ranks_divide_what_they_share(self):
        self.join_version_2(160 * MIB, 100000)
        self.assertEqual(self.allowed(launcher=mpirun(2)), (80 * MIB, 1))
        self.plan(*LARGE)
        self.plan(*LARGE, status=1, launcher=mpirun(2))


if __name__ == "__main__":
    unittest.main()
