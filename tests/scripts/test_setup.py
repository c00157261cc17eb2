"""tools/setup on machines that lack things. Its PATH holds stand-ins, so it installs nothing."""

import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SETUP = Path(__file__).resolve().parents[2] / "tools/setup"


class Setup(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for tool in ["bash", "env", "dirname", "grep", "sort", "true"]:
            (self.folder / tool).symlink_to(shutil.which(tool))
        for tool in ["cc", "cmake", "pkg-config", "protoc-c", "h5cc", "nc-config"]:
            self.provide(tool, "exit 0")
        (self.folder / "fashion-mnist").mkdir()
        (self.folder / "fashion-mnist/train-images-idx3-ubyte").touch()

    def provide(self, tool, script):
        (self.folder / tool).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / tool).chmod(0o755)

    def provide_apt(self, user):
        self.provide("id", f"echo {user}")
        self.provide("apt-get", f'echo "${{VIA}}apt-get $*" >>{self.folder}/calls')

    def setup(self, *groups):
        return subprocess.run(
            [SETUP, *groups],
            env={"PATH": str(self.folder), "MGPU_DATA_DIR": str(self.folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def calls(self):
        path = self.folder / "calls"
        return path.read_text().splitlines() if path.exists() else []

    def assert_lists(self, packages):
        done = self.setup()
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"apt-get install {packages}\n", done.stderr)
        self.assertEqual(self.calls(), [])

    def test_does_nothing_when_nothing_is_missing(self):
        self.provide("ninja", "exit 0")
        self.provide_apt(user=0)
        done = self.setup("build")
        self.assertEqual((done.returncode, done.stdout, self.calls()), (0, "", []))

    def test_installs_only_what_is_missing(self):
        self.provide("cc", "! grep -q jansson")
        self.provide_apt(user=0)
        self.assertEqual(self.setup().returncode, 0)
        self.assertRegex(self.calls()[0], "^apt-get update")
        self.assertRegex(
            self.calls()[1], "^apt-get install.*-recommends libjansson-dev ninja-build$"
        )

    def test_goes_through_sudo(self):
        self.provide_apt(user=1000)
        self.provide("sudo", '[ "$1" = -n ] && shift; VIA="sudo " exec "$@"')
        self.assertEqual(self.setup().returncode, 0)
        self.assertRegex(self.calls()[1], "^sudo apt-get install")

    def test_lists_packages_without_apt(self):
        self.assert_lists("ninja-build")

    def test_lists_packages_without_root(self):
        self.provide_apt(user=1000)
        self.assert_lists("ninja-build")
        self.provide("sudo", "exit 1")
        self.assert_lists("ninja-build")

    def test_wants_a_cxx_compiler_only_for_nvcc(self):
        self.provide("nvcc", "exit 0")
        self.assert_lists("g++ ninja-build")

    def test_refuses_an_unknown_group(self):
        done = self.setup("everything")
        self.assertEqual(done.returncode, 2)
        self.assertIn("'everything'", done.stderr)
