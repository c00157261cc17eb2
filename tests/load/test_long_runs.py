"""Over a million steps, memory and descriptors stay flat."""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
from harness import BIN, TRAIN, Case

STEPS = 1_000_000
WINDOW = 100_000  # steps; the first is for warming up
SLACK_KIB = 16  # resident, in one window
HEAP_SLACK_KIB = 64  # in all; less than one allocation for each summary


def look_at(pid, gauge):
    """KiB allocated, KiB resident that no file backs, mappings, threads and open descriptors."""
    process = Path(f"/proc/{pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (process / "status").read_text()))
    return {
        "heap": int.from_bytes(gauge.read_bytes(), sys.byteorder) // 1024,
        "kib": int(status["RssAnon"]) + int(status["VmSwap"]),
        "mappings": (process / "maps").read_text().count("\n"),
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(process / "fd")),
    }


def least(looks):
    """Leaves out what is there only for a moment, such as a checkpoint that is being written."""
    return {key: min(look[key] for look in looks) for key in looks[0]}


class LongRuns(Case):
    def assert_flat(self, *command):
        """The program is to take 2 * STEPS steps in ./run, and print a line every 100.

        It is ended half way. So it is still there to look at, however far ahead of its pipe it is.
        """
        looks, gauge = {}, self.root / "heap"
        self.env.update(LD_PRELOAD=str(BIN.parent / "lib/libheap_gauge.so"), HEAP_GAUGE=str(gauge))
        # Or the freed blocks that threads keep at hand would count as allocated.
        self.env["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
        with subprocess.Popen(
            list(map(str, command)), cwd=self.root, env=self.env, stdout=subprocess.PIPE, text=True
        ) as job:
            try:
                lines = (re.search(r"step (\d+)/\d+  loss", line) for line in job.stdout)
                for step in (int(line[1]) for line in lines if line):
                    if step % 2100 == 0:  # at each phase of the checkpoints in turn
                        looks.setdefault(step // WINDOW, []).append(look_at(job.pid, gauge))
                    if step >= STEPS:
                        break
            finally:
                job.kill()
        windows = [least(looks[i]) for i in range(1, STEPS // WINDOW)]
        over_time = {key: [window[key] for window in windows] for key in windows[0]}
        print(Path(command[0]).name, over_time)
        heap = over_time["heap"]
        self.assertGreater(heap[0], 0)
        self.assertLessEqual(min(heap[-3:]), heap[0] + HEAP_SLACK_KIB)
        # A large leak shows in every window. A busy disk or processor lengthens the log's queue in
        # a few, and the allocator may keep that memory. So two windows must be flat.
        for key, slack in (("kib", SLACK_KIB), ("mappings", 0)):
            self.assertLessEqual(sorted(np.diff(over_time[key]))[1], slack, key)
        for key in ("threads", "descriptors"):
            self.assertLessEqual(over_time[key][-1], over_time[key][0], key)

        saved = self.saved_steps("run")
        self.assertLessEqual(len(saved), 6)
        self.assertGreater(saved[-1], STEPS // 2)
        (log,) = (self.root / "run").glob("events.out.tfevents.*")
        events = log.read_bytes()
        for tag in (b"train/loss", b"test/loss"):
            self.assertGreater(events.count(tag), STEPS // 1000)

    def test_mgpu_train(self):
        self.assert_flat(
            *(TRAIN, "--data", "data", "--model-dir", "run", "--steps", 2 * STEPS),
            *("--layers", 8, "--batch-size", 8, "--threads", 1, "--log-steps", 100),
            *("--checkpoint-steps", 1000, "--eval-steps", 250, "--trace-steps", 500),
        )

    def test_step_calls(self):
        self.env["OMP_NUM_THREADS"] = "1"
        self.assert_flat(BIN / "many_steps", "run", 2 * STEPS)


if __name__ == "__main__":
    unittest.main()
