"""Several runs in one Slurm job, which is only its variables here. test_slurm.py has a real one."""

import json
import shutil
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Case, Run, read_record, wait_until

STORED = Path(__file__).resolve().parents[1] / "release/0.1/stored"
ENDLESS = (f"--steps={10**9}", "--eval-steps=0", "--summary-steps=0", "--log-steps=1")


class Job(Case):
    def setUp(self):
        super().setUp()
        self.env["SLURM_JOB_ID"] = "77"

    def requeue(self):
        self.env["SLURM_RESTART_COUNT"] = str(int(self.env.get("SLURM_RESTART_COUNT", 0)) + 1)

    def finish(self, *arguments):
        result = self.start("--threads=1", *arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def interrupt(self, *arguments):
        with self.running(*ENDLESS, "--threads=1", *arguments) as process:
            next(line for line in process.stdout if "steps/s" in line)
            process.terminate()
            process.communicate(timeout=120)
        self.assertEqual(process.returncode, 75)

    def records(self, key):
        """In the order that the runs began. Their folders must have the documented names."""
        count = len(list((self.root / "runs").iterdir()))
        names = ["slurm-77", *(f"slurm-77-run{number}" for number in range(2, count + 1))]
        records = [read_record(self.root / "runs" / name) for name in names]
        self.assertEqual([record["run_name"] for record in records], names)
        return [record[key] for record in records]

    def test_three_random_seeds_train_three_models(self):
        for _ in range(3):
            self.finish("--seed=random")
        models = {Run(folder, "", "").contents for folder in (self.root / "runs").iterdir()}
        self.assertEqual((len(models), len(set(self.records("rng_seed")))), (3, 3))
        self.requeue()
        for name in self.records("run_name"):
            self.assertIn(f"runs/{name} has already finished", self.finish("--seed=random"))
        self.finish("--seed=random")
        self.assertEqual(len(set(self.records("rng_seed"))), 4)

    def test_other_options_make_another_run(self):
        self.write("other", {**self.data, "x": self.data["x"][::-1]})
        commands = ["--quiet", "--lr=0.1", "--epochs=9", "--layers=5", "--data=other"]
        commands.append("--warm-start-from=runs/slurm-77")
        for command in commands:
            self.finish(command)
        for name, command in zip(self.records("run_name"), commands, strict=True):
            alone = self.train("--threads=1", command)
            self.assertEqual(Run(self.root / "runs" / name, "", "").state, alone.state, command)
        self.assertIn("slurm-77-run2 has already finished", self.finish("--lr=0.1"))

    def test_a_requeued_job_resumes_each_run(self):
        commands = ["--seed=random", "--lr=0.01", "--seed=random", "--lr=0.02"]
        for command in commands:
            self.interrupt(command)
        seeds = self.records("rng_seed")
        for order in (commands, commands[::-1]):
            steps = self.records("step")
            self.requeue()
            for command in order:
                self.interrupt(command)
            self.assertEqual((self.records("first_step"), self.records("rng_seed")), (steps, seeds))

    def test_runs_side_by_side(self):
        commands = ["--seed=random"] * 9 + ["--lr=0.1", "--lr=0.2", "--lr=0.3"]
        for steps in (4, 8):
            with ThreadPoolExecutor(len(commands)) as pool:
                list(pool.map(self.finish, commands, [f"--steps={steps}"] * len(commands)))
            self.assertEqual(self.records("first_step"), [steps - 4] * len(commands))
            self.requeue()
        self.assertEqual(len({json.dumps(config) for config in self.records("config")}), 12)

    def test_a_requeued_job_may_stage_its_data_elsewhere(self):
        self.finish("--steps=4")
        shutil.copytree(self.root / "data", self.root / "staged")
        self.requeue()
        self.finish("--lr=0.5", "--steps=8")
        self.finish("--data=staged", "--steps=8", "--io-threads=1")
        self.assertEqual(self.records("first_step"), [4, 0])
        self.assertIn("finished", self.finish("--data=staged", "--steps=8", "--io-threads=1"))

    def test_a_refusal_or_a_dry_run_takes_no_folder(self):
        self.assert_refused(["--data=nowhere"], "nowhere")
        self.finish("--dry-run")
        self.assertFalse((self.root / "runs").exists())
        (self.root / "runs/slurm-77").mkdir(parents=True)  # as a script does for its logs
        self.finish("--seed=random", "--steps=4")
        self.requeue()
        self.assert_refused(["--seed=random", "--data=nowhere"], "nowhere")
        self.finish("--seed=random", "--dry-run")
        self.finish("--seed=random", "--steps=8")
        self.assertEqual(self.records("first_step"), [4])

    def test_a_folder_that_is_moved_while_its_run_starts(self):
        gate, log = self.root / self.put("gate", ""), self.root / self.put("log", "")
        faults = self.with_faults(call="open", path="data/", action=gate, log=log)
        with self.running("--lr=0.1", **faults) as first:
            wait_until(lambda: "!" in log.read_text())
            (self.root / "runs/slurm-77").rename(self.root / "moved")
            self.finish("--lr=0.2")
            second = self.contents("runs/slurm-77")
            gate.unlink()
            first.communicate(timeout=120)
        self.assertEqual(self.contents("runs/slurm-77"), second)

    def test_a_run_that_the_first_release_began(self):
        for seed in ("0", "random"):
            folder = self.root / "runs/slurm-77"
            shutil.rmtree(folder.parent, ignore_errors=True)
            shutil.copytree(STORED / "images", folder)
            record = read_record(folder) | {"run_name": "slurm-77", "slurm_job": "77"}
            (folder / "run.json").write_text(json.dumps(record))
            job = ["--data", STORED / "images.npz", "--layers=conv2k3,pool2,3", "--steps=14"]
            job += ["--activation=gelu", "--optimizer=adamw", "--batch-size=8", f"--seed={seed}"]
            self.requeue()
            self.finish(*job, "--lr=0.02")
            self.finish(*job, "--lr=0.01")
            self.assertEqual(self.records("first_step"), [10, 0])


if __name__ == "__main__":
    unittest.main()
