"""examples/train.sbatch under a real Slurm of one node.

The cluster has namespaces of its own. Its only network is a private loopback, and when this process
ends, so does all that it started.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from harness import TRAIN, Case, read_record

SCRIPT = Path(__file__).resolve().parents[2] / "examples/train.sbatch"
SKIPPED = 77

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
KillOnBadExit=1
WaitTime=1
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
TmpFS={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=localhost Default=YES
"""

# What test_mpirun gives as options.
OPEN_MPI = {"pml": "ob1", "btl": "self,vader", "mpi_yield_when_idle": "1"}


class Slurm(Case):
    def setUp(self):
        super().setUp()
        self.folder = self.root / "slurm"
        for name in ["state", "spool"]:
            (self.folder / name).mkdir(parents=True)
        (self.folder / "slurm.conf").write_text(CONFIGURATION.format(folder=self.folder))
        self.env |= {"SLURM_CONF": str(self.folder / "slurm.conf"), "MGPU_TRAIN": str(TRAIN)}
        self.env |= {f"OMPI_MCA_{name}": value for name, value in OPEN_MPI.items()}
        # In /dev/shm, two such clusters on one machine would use the same names.
        self.env["OMPI_MCA_btl_vader_backing_directory"] = str(self.folder)
        self.env["HWLOC_COMPONENTS"] = "-gl,-opencl,-cuda,-nvml"
        self.env["PATH"] += ":/usr/sbin:/sbin"

        self.say("ip", "link", "set", "lo", "up")
        # Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone is no network.
        self.say("ip", "address", "replace", "127.0.0.2/8", "dev", "lo")
        self.say("hostname", "localhost")
        self.say("mungekey", f"--keyfile={self.folder}/munge.key-file")
        names = ["key-file", "socket", "pid-file", "seed-file"]
        files = [f"--{name}={self.folder}/munge.{name}" for name in names]
        self.root.chmod(0o755)  # munged wants its socket within everyone's reach
        self.serve("munged", "--foreground", *files)
        self.wait_until((self.folder / "munge.socket").exists)
        self.serve("slurmctld", "-D")
        self.serve("slurmd", "-D")
        self.wait_until(lambda: self.execute("sinfo", "-ho", "%T").stdout.strip() == "idle")

    def serve(self, *command):
        with (self.folder / f"{command[0]}.log").open("w") as log:
            daemon = subprocess.Popen(command, env=self.env, stdout=log, stderr=log)
        self.addCleanup(daemon.wait)
        self.addCleanup(daemon.kill)

    def say(self, *command):
        done = self.execute(*command)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def logs(self):
        paths = [*self.folder.glob("*.log"), *self.root.glob("slurm-*.out")]
        return "\n".join(f"== {path.name}\n{path.read_text()[-3000:]}" for path in paths)

    def wait_until(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.logs())
            time.sleep(0.5)

    def state(self, job):
        return self.say("squeue", "-hj", job, "-t", "all", "-o", "%T")

    def wait_for_state(self, job, state):
        self.wait_until(lambda: self.state(job) == state)

    def plan(self, steps):
        options = {"data": "data", "dropout_keep_prob": 0.9, "steps": steps}
        options |= {"eval_steps": 0, "log_steps": 0, "summary_steps": 0}
        (self.root / "job.json").write_text(json.dumps(options))

    def test_a_job_at_its_time_limit_is_requeued_and_resumes_bit_for_bit(self):
        self.plan(steps=10**9)
        job = self.say("sbatch", "--parsable", "--ntasks=2", SCRIPT, "--config=job.json")
        run = self.root / f"runs/slurm-{job}"
        self.wait_until((run / "run.json").exists)

        # The limit is now within --signal's reach. The job waits while its plan is cut short.
        self.say("scontrol", "update", "PartitionName=all", "State=DOWN")
        self.say("scontrol", "update", f"JobId={job}", "TimeLimit=2")
        self.wait_for_state(job, "PENDING")
        (saved,) = run.glob("model.ckpt-*")
        stop = read_record(run)["step"]
        self.assertEqual(saved.name, f"model.ckpt-{stop}.safetensors")
        self.plan(steps=stop + 20)
        self.say("scontrol", "update", f"JobId={job}", "TimeLimit=60")
        self.say("scontrol", "update", "PartitionName=all", "State=UP")
        self.wait_for_state(job, "COMPLETED")
        self.assertEqual(self.restarts(job), 1)
        self.assertRegex((self.root / f"slurm-{job}.out").read_text(), f"(?i)resum.*{stop}")

        self.say("srun", "--mpi=pmix", "-n2", TRAIN, "--config=job.json", "--model-dir=whole")
        last = f"model.ckpt-{stop + 20}.safetensors"
        self.say(Path(TRAIN).with_name("mgpu_ckpt"), "diff", run / last, self.root / "whole" / last)

    def restarts(self, job):
        return int(re.search(r"Restarts=(\d+)", self.say("scontrol", "show", "job", job))[1])

    def test_one_task_of_an_array_is_requeued_alone(self):
        self.plan(steps=10**9)
        # Rank 1 exits late, which this site's KillOnBadExit and WaitTime would both answer.
        late = f'"{TRAIN}" "$@" & echo $! > pid.$SLURM_ARRAY_TASK_ID.$SLURM_PROCID'
        late += "; wait $!; status=$?; sleep $((4 * SLURM_PROCID)); exit $status"
        self.env["MGPU_TRAIN"] = str(self.root / self.put("late", f"#!/bin/sh\n{late}\n"))
        (self.root / "late").chmod(0o755)
        array = self.say("sbatch", "--parsable", "--array=0-1", "-n2", SCRIPT, "--config=job.json")
        runs = [self.root / f"runs/slurm-{array}_{task}" for task in range(2)]
        self.wait_until(lambda: all((run / "run.json").exists() for run in runs))

        # The last task has the id of the whole array.
        self.assertEqual(read_record(runs[1])["slurm_job"], array)
        os.kill(int((self.root / "pid.1.0").read_text()), signal.SIGUSR1)
        self.wait_until(lambda: read_record(runs[1])["status"] == "stopped")
        stop = read_record(runs[1])["step"]
        self.plan(steps=stop + 20)
        self.wait_until(lambda: self.state(f"{array}_1") in ("COMPLETED", "FAILED"))
        self.assertEqual(self.state(f"{array}_1"), "COMPLETED", self.logs())
        self.assertEqual(read_record(runs[1])["first_step"], stop)
        self.assertEqual([self.restarts(f"{array}_{task}") for task in range(2)], [0, 1])
        self.assertEqual(self.state(f"{array}_0"), "RUNNING")
        self.say("scancel", array)
        self.wait_for_state(f"{array}_0", "CANCELLED")

    def test_each_run_of_a_requeued_job_goes_on(self):
        script = f"""#!/bin/bash
            for run in 1 2 3; do
                srun --mpi=pmix "{TRAIN}" --data=data --seed=random \\
                    --steps=$((5 + 5 * ${{SLURM_RESTART_COUNT:-0}})) || exit
            done
            [[ $SLURM_RESTART_COUNT ]] || scontrol requeue $SLURM_JOB_ID"""
        job = self.say("sbatch", "--parsable", "--requeue", "-n2", self.put("three", script))
        self.wait_for_state(job, "COMPLETED")
        records = [read_record(run) for run in (self.root / "runs").iterdir()]
        self.assertEqual([(each["first_step"], each["step"]) for each in records], [(5, 10)] * 3)
        self.assertEqual(len({each["rng_seed"] for each in records}), 3)

    def test_tasks_that_cannot_join_are_refused(self):
        done = self.execute("srun", "-n2", TRAIN, "--data=data", "--steps=2")
        self.assertEqual(done.returncode, 2, done.stderr)
        self.assertIn("--mpi=pmix", done.stderr)
        self.assertFalse((self.root / "runs").exists())


if __name__ == "__main__":
    if os.geteuid() != 0:
        print("skipped: Slurm's daemons and their namespaces need root")
        sys.exit(SKIPPED)
    if sys.argv[1:2] != ["--inside"]:
        apart = ["--net", "--uts", "--ipc", "--pid", "--mount-proc", "--fork", "--kill-child"]
        # A shell is the namespace's first process, since that one must reap orphans.
        inside = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, "--inside"]
        os.execvp("unshare", ["unshare", *apart, *inside, *sys.argv[1:]])
    del sys.argv[1]
    unittest.main()
