"""The manual names all that mgpu offers, and nothing else; and its links lead somewhere."""

import re
import subprocess
import unittest

from commands import TOOLS, commands_in, lines_of
from manual import BUILD, PAGES, SOURCE, Page, public_functions, read

OPTION = re.compile(r"(?<![\w-])--[a-z][a-z0-9]*(?:-[a-z0-9]+)*(?![\w-])")
NAME = re.compile(r"(?<![\w/.])(?:mgpu|MGPU|GPUSIM)_\w+")
CODE = ("host/**/*", "kernels/**/*", "perf/*/**/*", "tools/**/*")
HEADERS = read("include/mgpu/*.h")
PAGE_OF = dict.fromkeys(TOOLS, "docs/tools.md") | {"mgpu_train": "docs/command-line.md"}

# These may name the library's internals too.
FOR_MAINTAINERS = {
    "CONTRIBUTING.md",
    "docs/architecture.md",
    "docs/testing.md",
    "docs/simulator.md",
}
# Placeholders, and options of pkg-config and Slurm.
NOT_OURS = {"--name", "--static", "--signal", "--mem", "--wait", "--kill-on-bad-exit"}
NOT_OURS |= {"--gpus-per-node", "--gpus-per-task", "--gpu-bind", "--gres-flags"}


def help_of(tool):
    return subprocess.check_output([BUILD / "bin" / tool, "--help"], text=True)


def options_of(tool):
    """Each option's text in the help, on one line."""
    entries = re.findall(r"^  (--[\w-]+)(.*(?:\n {3,}.*)*)", help_of(tool), re.MULTILINE)
    return {option: " ".join(text.split()) for option, text in entries}


def fortran_source():
    return re.sub(r"&\n\s*", "", read("include/mgpu/fortran/*"))


def fortran_names():
    source = fortran_source()
    offered = " ".join(re.findall(r"^ +public :: (.*)", source, re.MULTILINE))
    return set(NAME.findall(offered))


class Case(unittest.TestCase):
    def assert_within(self, names, allowed, complaint):
        with self.subTest(complaint):
            self.assertEqual(sorted(set(names) - set(allowed)), [], complaint)


class Links(Case):
    def test_each_leads_to_a_file_and_a_heading(self):
        pages = {page.path: page for page in PAGES.values()}
        for page in [*PAGES.values(), Page(SOURCE / "CHANGELOG.md")]:
            for link in (link for link in page.links if "://" not in link):
                with self.subTest(page=page.name, link=link):
                    file, _, anchor = link.partition("#")
                    target = (page.path.parent / file).resolve() if file else page.path
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, pages[target].anchors)

    def test_the_readme_lists_every_page(self):
        self.assert_within(PAGES, ["README.md", *PAGES["README.md"].links], "not in the README")

    def test_comments_and_messages_name_real_pages(self):
        named = re.findall(r"\bdocs/[\w-]+\.md", read("include/**/*", "cmake/*", *CODE))
        self.assert_within(named, PAGES, "no such page")

    def test_paths_in_the_tree_exist(self):
        path = re.compile(
            r"(cmake|docs|examples|host|include|kernels|mgpu|perf|tests|tools)/[\w./*]*"
        )
        for page in PAGES.values():
            for found in filter(None, map(path.match, page.spans)):
                with self.subTest(page=page.name, path=found[0]):
                    root = SOURCE / "include" if found[1] == "mgpu" else SOURCE
                    self.assertTrue(list(root.glob(found[0])))

    def test_every_fence_is_closed(self):
        for page in PAGES.values():
            self.assertFalse("```" in page.prose, page.name)


class Options(Case):
    @classmethod
    def setUpClass(cls):
        cls.options = {tool: options_of(tool) | {"--help": ""} for tool in TOOLS}
        cls.options["mgpu_fetch_data"] = OPTION.findall(help_of("mgpu_fetch_data"))
        # A build may lack these programs, so their options come from their sources.
        scripts = read("perf/*/**/*", "tools/*", "tests/gpusim/tools/launcher.cpp")
        cls.of_scripts = set(OPTION.findall(scripts))

    def test_each_is_on_its_page(self):
        for tool, page in PAGE_OF.items():
            self.assertGreater(len(self.options[tool]), 10)
            prose = PAGES[page].prose
            if tool == "mgpu_ckpt":  # for its command `projector`
                prose += PAGES["docs/tensorboard.md"].prose
            named = OPTION.findall(prose)
            self.assert_within(self.options[tool], named, f"of {tool}, and not in {page}")

    def test_the_defaults_are_those_of_the_help(self):
        rows = re.findall(r"^\| `(--[\w-]+)` \|(.*?)\|", PAGES[PAGE_OF["mgpu_train"]].prose, re.M)
        stated = {option: default.strip(" `") for option, default in rows}
        for option, text in self.options["mgpu_train"].items():
            if default := re.search(r"\(([\w.-]+)\)$", text):
                with self.subTest(option):
                    self.assertEqual(stated.get(option), default[1])

    def test_the_prose_names_no_other(self):
        known = NOT_OURS.union(self.of_scripts, *self.options.values())
        for page in PAGES.values():
            self.assert_within(OPTION.findall(page.prose), known, f"no such option: {page.name}")

    def test_commands_give_a_program_only_its_own(self):
        """This covers the commands that cannot run here, and those within the prose."""
        for page in PAGES.values():
            code = "\n".join(block.code for block in page.blocks if block.language == "sh")
            for line in lines_of(code) + page.spans:
                for command in commands_in(line):
                    self.check_command(command, page)

    def check_command(self, words, page):
        allowed = None  # before the first word that names a program of ours
        for word in words:
            program = word.rpartition("/")[2]
            if program == "train.sbatch":
                program = "mgpu_train"
            if program in self.options:
                allowed = self.options[program]
            elif re.match(r"(perf|tools|gpu_check)/", word) or program in ("mgpu_bench", "gpusim"):
                allowed = self.options["mgpu_train"] if "quickstart" in word else self.of_scripts
            elif allowed:
                self.assert_within(OPTION.findall(word), allowed, f"{page.name}: {' '.join(words)}")


class Names(Case):
    def test_the_reference_has_every_c_function(self):
        functions = public_functions()
        self.assertGreaterEqual(len(functions), HEADERS.count("\nMGPU_API"))
        named = PAGES["docs/functions.md"].spans
        self.assert_within(functions, named, "not in docs/functions.md")

    def test_the_reference_has_every_fortran_procedure(self):
        named = NAME.findall(PAGES["docs/fortran.md"].prose)
        self.assert_within(fortran_names(), named, "not in docs/fortran.md")

    def test_fortran_calls_have_the_arguments_of_their_source(self):
        """A generic call has no procedure of its name, so it is checked by name alone."""
        declared = dict(re.findall(r"(?:function|subroutine) (\w+)\((.*?)\)", fortran_source()))
        calls = re.findall(
            r"^\| `(mgpu_\w+)\((.*?)\)`", PAGES["docs/fortran.md"].prose, re.MULTILINE
        )
        self.assert_within(dict(calls), fortran_names(), "no such procedure")
        for name, arguments in calls:
            if name in declared:
                with self.subTest(name):
                    words = re.compile(r"\w+").findall
                    self.assertEqual(words(arguments), words(declared[name]))

    def test_every_variable_and_build_option_is_there(self):
        variables = re.findall(r'"(MGPU_[A-Z_]+)"', read("host/**/*", "tools/*/*.c"))
        options = re.findall(r"^option\((\w+)|^set\((\w+) .*CACHE", read("cmake/*"), re.MULTILINE)
        named = NAME.findall("".join(page.prose for page in PAGES.values()))
        self.assert_within(variables + ["".join(pair) for pair in options], named, "not described")

    def test_no_page_names_what_is_not_there(self):
        programs = [path.stem for path in SOURCE.glob("tools/mgpu_*")]
        quoted = re.findall(r'"(\w+)"', read(*CODE))  # variables, and the keys of files
        built = read("cmake/*", "kernels/*/CMakeLists.txt", "perf/CMakeLists.txt", "tools/*.txt")
        public = {*programs, *quoted, *NAME.findall(HEADERS + built), *fortran_names()}
        public |= set(re.findall(r"^module (\w+)", fortran_source(), re.MULTILINE))
        private = NAME.findall(read(*CODE, "tests/**/*.[ch]*", "tests/**/*.py"))
        for page in PAGES.values():
            known = public.union(private) if page.name in FOR_MAINTAINERS else public
            self.assert_within(NAME.findall(page.text), known, f"no such name: {page.name}")


if __name__ == "__main__":
    unittest.main()
