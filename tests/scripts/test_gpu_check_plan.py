"""That gpu_check's four commands fit their time and leave nothing out. It needs no bundle."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["MGPU_BUILD_DIR"])
sys.path += [str(ROOT / "perf/gpu_check/runner"), str(ROOT / "perf/peers")]

import compare  # noqa: E402
import groups  # noqa: E402
import schedule  # noqa: E402
import workloads  # noqa: E402

PARTS = groups.parts((BUILD / "gpu_test_programs.txt").read_text().split(), simulated=False)
START = 10  # seconds, for the survey of the node


def when_every_group_hangs(part, at_once):
    """The least share of its limit that a group gets, and the seconds that are left at the end."""
    batches, left, shares = schedule.batches(part, at_once), schedule.SECONDS - START, []
    assert [group for batch in batches for group in batch] == part
    for index, batch in enumerate(batches):
        shares.append(schedule.stretch(batches[index:], left))
        left -= shares[-1] * max(group.limit for group in batch)
    return min(shares), left


def patterns_of(group):
    return [word.removeprefix("--only=") for word in group.command if word.startswith("--only=")]


class Time(unittest.TestCase):
    def test_each_part_gives_every_group_its_whole_limit_within_eight_minutes(self):
        self.assertLessEqual(schedule.SECONDS + START, 8 * 60)
        for name, part in PARTS.items():
            with self.subTest(name):
                share, left = when_every_group_hangs(part, schedule.MOST_AT_ONCE)
                self.assertGreaterEqual(share, 1)
                self.assertGreaterEqual(left, -1e-9)

    def test_a_node_that_runs_one_at_a_time_shortens_all_limits_alike(self):
        for name, part in PARTS.items():
            with self.subTest(name):
                share, left = when_every_group_hangs(part, 1)
                even = (schedule.SECONDS - START) / sum(group.limit for group in part)
                self.assertAlmostEqual(share, even)
                self.assertGreaterEqual(left, -1e-9)

    def test_only_tests_probes_and_sanitizers_share_the_gpu(self):
        every = [group for part in PARTS.values() for group in part]
        shared = [batch for batch in schedule.batches(every, 8) if len(batch) > 1]
        kinds = {group.name.partition("/")[0] for batch in shared for group in batch}
        self.assertEqual(kinds, {"tests", "probe", "memcheck", "racecheck"})


class Coverage(unittest.TestCase):
    def test_the_manual_has_a_command_for_each_part(self):
        manual = (ROOT / "docs/testing.md").read_text()
        commands = re.findall(r"^gpu_check/run ?(\w*) +#", manual, re.MULTILINE)
        self.assertEqual([command or "tests" for command in commands], list(PARTS))

    def test_each_row_of_the_bench_is_in_one_group(self):
        with tempfile.NamedTemporaryFile() as file:
            command = [BUILD / "bin/mgpu_bench", "--quick", "--device=cpu", "--profile=1"]
            subprocess.run([*command, "--json", file.name], check=True, stdout=subprocess.DEVNULL)
            names = [row["name"] for row in json.load(file)["rows"]]
        names = [name for name in names if not fnmatch(name, "science/*-bf16/*")]  # a CPU's alone
        patterns = [pattern for group in PARTS["tests"] for pattern in patterns_of(group)]
        for name in [*names, *workloads.science_rows("gpu", quick=False)]:
            self.assertEqual(sum(fnmatch(name, pattern) for pattern in patterns), 1, name)

    def test_each_science_workload_meets_pytorch_at_few_rows_and_at_many(self):
        patterns = [pattern for group in PARTS["science"] for pattern in patterns_of(group)]
        args = argparse.Namespace(device="gpu", quick=False, only=patterns)
        rows = {(w.name, w.batch) for w in workloads.selected_rows(args).values()}
        wanted = {(w.name, count) for w in workloads.SCIENCE for count in (1 << 10, 1 << 20)}
        self.assertLessEqual(wanted | {("closure", workloads.STEP_ROWS)}, rows)

    def test_each_peer_of_a_gpu_has_rows_in_its_groups(self):
        found = set()
        every = [group for part in PARTS.values() for group in part]
        for group in [group for group in every if group.name.startswith("peers/")]:
            package = group.command[group.command.index("--peers") + 1]
            for pattern in patterns_of(group):
                args = argparse.Namespace(
                    device="gpu", quick=False, only=[pattern], peers=[package], no_compile=False
                )
                peers = {peer.name for peer in compare.find_peers(args)}
                self.assertTrue(peers, f"{group.name} would pass with no peer on {pattern}")
                found |= peers
        self.assertEqual(found, {peer.name for peer in compare.PEERS if "gpu" in peer.devices})
