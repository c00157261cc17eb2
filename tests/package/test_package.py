"""The installed files, outside the checkout. CC, CXX and FC name the compilers of the build."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CLIENT = Path(__file__).resolve().parent / "client"
SOURCE = CLIENT.parents[2]
BUILD = Path(os.environ["MGPU_BUILD_DIR"])
CMAKE = Path(os.environ["CMAKE"])
ANSWER = "46.0\n"  # of every client

# The targets that client/CMakeLists.txt links in each language.
TARGETS = {"C": ["mgpu", "mgpu_static"], "CXX": ["ops", "ops_static"]}
if "FC" in os.environ:
    TARGETS["Fortran"] = ["fortran"]


class Case(unittest.TestCase):
    generator = "Ninja"

    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.root = Path(folder.name).resolve()

    @classmethod
    def call(cls, *command, status=0, **environment):
        done = subprocess.run(
            list(map(str, command)),
            cwd=cls.root,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, f"{command} gave {done.returncode}:\n{done.stdout}"
        return done.stdout

    def build(self, source, folder, *options):
        self.call(CMAKE, "-S", source, "-B", folder, "-G", self.generator, *options)
        self.call(CMAKE, "--build", folder, "--parallel", os.cpu_count())

    def check_clients(self, language, folder, *options):
        self.build(CLIENT, folder, f"-DLANGUAGE={language}", *options)
        for target in TARGETS[language]:
            self.assertEqual(self.call(self.root / folder / f"client_{target}"), ANSWER)

    def check_main_job(self, prefix):
        """mgpu_train with no arguments but its folder, which is in no checkout."""
        with tempfile.TemporaryDirectory() as folder:
            self.call(prefix / "bin/mgpu_train", "--model-dir", folder)
            record = json.loads(Path(folder, "run.json").read_text())
        self.assertEqual((record["model"], record["step"]), ("784-64-10", 4690))
        self.assertGreaterEqual(record["metrics"]["test_accuracy"], 0.85)


class Installed(Case):
    """The build at hand, installed and then moved."""

    generator = "Unix Makefiles"  # CMake's default, which scans Fortran in a way of its own

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.prefix = cls.root / "moved here"
        cls.call(CMAKE, "--install", BUILD, "--prefix", cls.root / "first")
        (cls.root / "first").rename(cls.prefix)
        cls.libraries = next(cls.prefix.rglob("libmgpu.so")).parent

    def pkg_config(self, *arguments):
        path = str(self.libraries / "pkgconfig")
        return shlex.split(self.call("pkg-config", *arguments, PKG_CONFIG_PATH=path))

    def check_compiled(self, compiler, source, flags):
        rpaths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
        self.call(os.environ[compiler], CLIENT / source, "-o", "client", *flags, *rpaths)
        self.assertEqual(self.call("./client"), ANSWER)
        return self.call("readelf", "--dynamic", "client")

    def test_find_package(self):
        for language in TARGETS:
            with self.subTest(language):
                self.check_clients(language, language, f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_pkg_config(self):
        clients = [("CC", "model.c", "mgpu", "mgpu"), ("CXX", "ops.cpp", "mgpu-ops", "mgpu_ops")]
        if "Fortran" in TARGETS:
            clients.append(("FC", "model.f90", "mgpu-fortran", "mgpu"))
        for compiler, source, package, library in clients:
            with self.subTest(package):
                flags = self.pkg_config("--cflags", "--libs", package)
                self.assertIn(f"[lib{library}.so.0]", self.check_compiled(compiler, source, flags))

    def test_pkg_config_static(self):
        flags = self.pkg_config("--static", "--cflags", "--libs", "mgpu")
        flags[flags.index("-lmgpu")] = "-l:libmgpu.a"
        self.assertNotIn("libmgpu", self.check_compiled("CC", "model.c", flags))

    def test_the_library_links_no_reader_of_data_files(self):
        self.assertNotIn("libzip", self.call("readelf", "--dynamic", self.libraries / "libmgpu.so"))
        self.assertNotIn("-lzip", self.pkg_config("--static", "--libs", "mgpu"))

    def test_the_tools_share_their_kernels(self):
        for tool in (self.prefix / "bin").iterdir():
            self.assertLess(tool.stat().st_size, 100_000, tool)
        library = next(self.prefix.rglob("libmgpu_tools-*.so"))
        self.assertIn(library.name, self.call("ldd", self.prefix / "bin/mgpu_eval"))

    def test_it_is_under_35_mib_for_each_architecture(self):
        files = [path for path in self.prefix.rglob("*") if not path.is_symlink()]
        size = sum(path.stat().st_size for path in files if path.is_file())
        self.assertLess(size, max(1, int(os.environ["MGPU_ARCHITECTURES"])) * 35 << 20)

    def test_no_file_leads_back(self):
        files = [*self.libraries.glob("cmake/*/*"), *self.libraries.glob("pkgconfig/*")]
        texts = [file.read_text() for file in files]
        binaries = [self.prefix / "bin/mgpu_train", *self.prefix.rglob("*.so")]
        texts.append(self.call("readelf", "--dynamic", *binaries))
        for place in (self.root / "first", SOURCE / "include", BUILD):
            self.assertNotIn(f"{place}", "".join(texts))

    def test_the_tools_are_installed_and_no_test_is(self):
        tools = {path.parent.name for path in SOURCE.glob("tools/mgpu_*/main.c")}
        self.assertEqual(set(os.listdir(self.prefix / "bin")), tools | {"mgpu_fetch_data"})
        for tool in (self.prefix / "bin").iterdir():
            self.assertIn("usage", self.call(tool, "--help").lower())

    def test_mgpu_train_finds_its_mpi_module(self):
        launcher = BUILD / "bin/test_mpirun"
        ranks = [launcher, "-n", 2] if launcher.exists() else []
        options = ["--devices", "cpu", "--steps", 2, "--model-dir", "run"]
        self.call(*ranks, self.prefix / "bin/mgpu_train", *options)
        record = json.loads((self.root / "run/run.json").read_text())
        self.assertEqual(len(record["devices"]), 2 if ranks else 1)


class Subdirectory(Case):
    def test_clients_in_every_language(self):
        # One folder, so that mgpu is compiled once. The flags would hide NaN from it.
        options = [f"-DMGPU_SOURCE={SOURCE}", "-DCMAKE_CUDA_ARCHITECTURES=75"]
        for language in TARGETS:
            with self.subTest(language):
                self.check_clients(language, "build", *options, "-DCMAKE_C_FLAGS=-ffast-math")
        commands = json.loads((self.root / "build/compile_commands.json").read_text())
        for command in (entry["command"] for entry in commands if "/host/" in entry["file"]):
            self.assertRegex(command, "-ffast-math.* -O3.* -fno-fast-math")


class Clone(Case):
    def test_mgpu_train_outlives_its_clone(self):
        self.call("git", "clone", SOURCE.as_uri(), "clone")
        options = ["-DMGPU_BUILD_TESTS=OFF", "-DMGPU_LOCAL_GPUS=ON"]  # as tools/quickstart does
        self.build("clone", "clone/build", *options)
        self.call(CMAKE, "--install", "clone/build", "--prefix", self.root / "prefix")
        shutil.rmtree(self.root / "clone")
        self.check_main_job(self.root / "prefix")


class Archives(Case):
    def pack(self, generator, pattern):
        config = BUILD / "CPackConfig.cmake"
        self.call(CMAKE.with_name("cpack"), "--config", config, "-G", generator, "-B", self.root)
        return next(self.root.glob(pattern))

    def test_tar(self):
        archive = self.pack("TGZ", "mgpu-*.tar.gz")
        self.call("tar", "xf", archive)
        prefix = self.root / archive.name.removesuffix(".tar.gz")
        self.check_main_job(prefix)
        self.check_clients("C", "build", f"-DCMAKE_PREFIX_PATH={prefix}")

    @unittest.skipUnless(shutil.which("dpkg-shlibdeps"), "a .deb is made on Debian and Ubuntu")
    def test_deb(self):
        package = self.pack("DEB", "mgpu_*.deb")
        depends = self.call("dpkg-deb", "--field", package, "Depends")
        for library in ("libjansson", "libpng", "libprotobuf-c", "libzip", "zlib"):
            self.assertIn(library, depends)
        has_module = "libmgpu_netcdf.so" in self.call("dpkg-deb", "--contents", package)
        self.assertEqual("libnetcdf" in depends, has_module)
        # apt could install it here. The files go to a folder, so that the machine stays as it was.
        self.call("apt-get", "install", "--simulate", package)
        self.call("dpkg-deb", "--extract", package, "system")
        self.check_main_job(self.root / "system/usr")


if __name__ == "__main__":
    unittest.main()
