"""Runs the manual's blocks of code, each page's in order. docs/testing.md has the rules."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from commands import PROGRAMS, lines_of, needs_gpu, reason_not_to_run
from manual import PAGES, SOURCE, public_functions, read, usage_of
from reader import Reader

HERE = Path(__file__).resolve().parent
SIMULATOR = ["gpusim", "--devices", "2", "--sms", "2", "--"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
PYTHON_PRELUDE = """
import numpy as np
images = np.load("x.npy")
inputs, targets = np.load("closure.npz").values()
"""


def outline(output):
    """What of a program's output does not depend on the data or the clock."""
    return re.sub(r"\d+(\.\d+)?", "0", output).split()


def as_function(fragment):
    """Its includes come before the prelude, and its static functions before the statements."""
    includes = re.compile(r"^#include .*\n", re.MULTILINE)
    functions = re.compile(r"^static [^;]*?\) {$.*?^}\n", re.MULTILINE | re.DOTALL)
    return "".join(
        [
            *includes.findall(fragment),
            '#include "prelude.h"\n',
            *functions.findall(fragment),
            "static int example(void) {\n",
            functions.sub("", includes.sub("", fragment)),
            "return 0;\n}\n",
        ]
    )


class Examples(unittest.TestCase):
    """A method run_<language> for each language that a block may have."""

    @classmethod
    def setUpClass(cls):
        home = tempfile.TemporaryDirectory()
        cls.addClassCleanup(home.cleanup)
        cls.reader = reader = Reader(Path(home.name).resolve())
        calls = [name for name, result in public_functions().items() if result == "mgpu_status"]
        (reader.home / "checked_calls.h").write_text(
            "".join(f'#define {f}(...) checked("{f}", {f}(__VA_ARGS__))\n' for f in calls)
        )
        cls.includes = [f"-I{HERE}", f"-I{reader.home}", f"-I{reader.home}/.local/include"]
        cls.libraries = [f"-L{reader.libraries}", "-lmgpu"]
        cls.libdir = reader.libraries.relative_to(reader.home / ".local")
        cls.run_path = f"-Wl,-rpath,{reader.libraries}"

    def check_page(self, page):
        if page.name == "docs/surrogate.md" and not (
            os.environ["MGPU_HAVE_NETCDF"] == "ON" and "gfortran" in PROGRAMS
        ):
            self.skipTest("its steps build on one another, and need NetCDF and Fortran")
        self.reader.open(page.name.removesuffix(".md"))
        for block in page.blocks:
            with self.subTest(block.place):
                run = getattr(self, f"run_{block.language}", None)
                self.assertTrue(run, f"nothing runs the language '{block.language}'")
                run(block)

    def test_each_header_opens_with_its_usage(self):
        self.reader.open("headers")
        for block in map(usage_of, sorted(SOURCE.glob("include/mgpu/*.h"))):
            with self.subTest(block.place):
                self.assertIn("mgpu_", block.code)
                self.run_c(block)

    def lacks(self, block, program):
        if program not in PROGRAMS:
            print(f"{block.place} is not run: this build has no {program}")
        return program not in PROGRAMS

    def put(self, name, text):
        (self.reader.folder / name).write_text(text)
        return name

    def run_text(self, block):
        """A diagram, a synopsis or a sample of output."""
        self.assertNotRegex(block.code, r"(?m)^(\$ |mgpu_\w+ -|#include)", "this is code")

    def run_sh(self, block):
        self.reader.call("bash", "-n", "-c", block.code)
        script = []
        for line in lines_of(block.code):
            if reason := reason_not_to_run(line):
                print(f"{block.place}: '{line}' is not run: {reason}")
            elif needs_gpu(line) and "gpusim" not in line:
                script.append(" ".join([*SIMULATOR, line]))
            else:
                script.append(line)
        # Without the braces, a failure before && would not end the script.
        script = "".join(f"{{ {line}; }} || exit\n" for line in script)
        output = self.reader.shell(script.replace(".local/lib", f".local/{self.libdir}"))
        for promised in re.findall(r"# prints: (.*)", block.code):
            self.assertIn(promised, output.splitlines())

    def run_console(self, block):
        command, expected = re.fullmatch(r"\$ (.*?)\n(.*)", block.code, re.DOTALL).groups()
        self.assertIsNone(reason_not_to_run(command))
        self.assertEqual(outline(self.reader.shell(command)), outline(expected))

    def run_c(self, block):
        compiler, launcher = "cc", []
        if "mgpu/mpi.h" in block.code:
            compiler, launcher = "mpicc", ["mpirun", "-n", 2]
        if self.lacks(block, compiler):
            return
        source = block.file or self.put("example.c", as_function(block.code))
        flags = ["-std=c11", *WARNINGS, "-Wno-unused", "-Wno-unused-parameter", *self.includes]
        flags += ["-fopenmp"] * ("#pragma omp" in block.code)
        self.reader.call(compiler, *flags, source, "-o", "example", *self.libraries, self.run_path)
        self.reader.call(*launcher, "./example")

    def run_cuda(self, block):
        if self.lacks(block, "nvcc"):
            return
        source = self.put("example.cu", as_function(block.code))
        flags = ["-arch=compute_75", "-cudart=shared", f"-Xlinker=-rpath={self.reader.libraries}"]
        self.reader.call("nvcc", *flags, *self.includes, source, "-o", "example", *self.libraries)
        self.reader.call(*SIMULATOR, "./example")

    def run_fortran(self, block):
        if self.lacks(block, "gfortran"):
            return
        self.put("example.inc", block.code)
        source = block.file or HERE / "prelude.f90"
        flags = ["-std=f2008", "-I.", f"-I{self.reader.libraries}/mgpu/fortran"]
        libraries = ["-lmgpu_fortran", *self.libraries, self.run_path]
        objects = re.findall(r"\w+\.o\b", block.code.partition("\n")[0])
        self.reader.call("gfortran", *flags, source, *objects, "-o", "example", *libraries)
        self.reader.call("./example")

    def run_cmake(self, block):
        """A whole project, whose sources are the manual's named programs."""
        if "Fortran" in block.code and self.lacks(block, "gfortran"):
            return
        self.put("CMakeLists.txt", block.code)
        program = re.search(r"add_executable\((\w+)", block.code)[1]
        self.reader.shell(
            "cmake -B project -DCMAKE_PREFIX_PATH=$HOME/.local; cmake --build project\n"
            f"project/{program}"
        )
        shutil.rmtree(self.reader.folder / "project")

    def run_python(self, block):
        if "torch" in block.code:
            compile(block.code, block.place, "exec")
            print(f"{block.place} is not run: it needs PyTorch, as frameworks.pytorch does")
        else:
            self.reader.python(PYTHON_PRELUDE + block.code)

    def run_cpp(self, block):
        """C++ is only in the tests, so it is an excerpt from them, and they compile and run it."""
        tests = read("tests/**/*.cpp")
        for line in block.code.splitlines():
            excerpt = line.partition(" // ")[0].strip()
            self.assertTrue(excerpt in tests, f"no test has the line '{excerpt}'")


for each in PAGES.values():
    name = "test_" + re.sub(r"\W", "_", each.name.removesuffix(".md").lower())
    setattr(Examples, name, lambda self, page=each: self.check_page(page))

if __name__ == "__main__":
    unittest.main()
