"""Checks the machine code in a binary, for every architecture that it holds.

No kernel may use the stack, where spills go. Those that --wide names must load and store global
memory 128 bits at a time, those that --wide-loads names must load so, and those that --tensor names
must use bf16 tensor cores from sm_80 on.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

WIDE_ACCESSES = {
    "load": re.compile(r"\bLDG(STS)?\.\S*128\b"),
    "store": re.compile(r"\bSTG\.\S*128\b"),
}


def find_tool(name: str, folders: list[Path]) -> Path:
    """Looks in toolkits' bin folders, in NVIDIA's wheels in virtual environments, then on PATH."""
    for folder in folders:
        for found in [
            folder / name,
            *folder.glob(f"lib/python*/site-packages/nvidia/*/bin/{name}"),
        ]:
            if found.is_file():
                return found
    on_path = shutil.which(name)
    if on_path is None:
        sys.exit(f"{name} not found: run `tools/setup tests`, or pip install nvidia-cuda-{name}")
    return Path(on_path)


def dump(folders: list[Path], *arguments: str, into: str | None = None) -> str:
    environment = {
        **os.environ,
        "NVDISASM_PATH": str(find_tool("nvdisasm", folders).absolute().parent),
    }
    command = [str(find_tool("cuobjdump", folders).absolute()), *arguments]
    result = subprocess.run(
        command, cwd=into, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"cuobjdump failed: {result.stderr}")
    return result.stdout


def disassemble(folders: list[Path], binary: Path, names: set[str]) -> Iterator[str]:
    """Takes whole cubins, since cuobjdump spends longer on starting than on a kernel."""
    missing = set(names)
    with tempfile.TemporaryDirectory() as folder:
        dump(folders, "-xelf", "all", str(binary.absolute()), into=folder)
        for cubin in sorted(Path(folder).iterdir()):
            contents = cubin.read_bytes()
            if held := {name for name in names if name.encode() in contents}:
                missing -= held
                yield dump(folders, "-sass", str(cubin))
    # The cubins of two sources with the same file name are extracted over each other.
    if missing:
        yield dump(folders, "-sass", "-fun", ",".join(sorted(missing)), str(binary))


def functions(listing: str) -> Iterator[tuple[str, str, str]]:
    """Yields the architecture, mangled name and text of each function in cuobjdump's output."""
    parts = re.split(r"^\s*(?:arch =|code for) (sm_\w+)$", listing, flags=re.MULTILINE)
    for architecture, text in zip(parts[1::2], parts[2::2], strict=True):
        pieces = re.split(r"^\s*Function (?:: )?([^\s:]+):?$", text, flags=re.MULTILINE)
        for name, body in zip(pieces[1::2], pieces[2::2], strict=True):
            yield architecture, name, body


def find_spills(usage: list[tuple[str, str, str]]) -> Iterator[str]:
    if not usage:
        yield "the binary holds no machine code"
    for architecture, name, text in usage:
        stack = re.search(r"STACK:(\d+)", text)
        if stack is None:
            yield f"{architecture}: cuobjdump gives no stack size for {name}"
        elif int(stack[1]) > 0:
            yield f"{architecture}: {name} spills, or has a local array: {stack[1]} bytes of stack"


def find_narrow_accesses(architecture: str, text: str) -> Iterator[str]:
    for access, instruction in WIDE_ACCESSES.items():
        only_reads = access == "store" and not re.search(r"\bSTG?\b", text)
        if not instruction.search(text) and not only_reads:
            yield f"has no 128-bit {access}"


def find_narrow_loads(architecture: str, text: str) -> Iterator[str]:
    if not WIDE_ACCESSES["load"].search(text):
        yield "has no 128-bit load"


def find_idle_tensor_cores(architecture: str, text: str) -> Iterator[str]:
    number = int(re.sub(r"\D", "", architecture))
    if number >= 80 and not re.search(r"\bHMMA\.\S*BF16\b", text):
        yield "has no bf16 HMMA"


def check_kernels(
    options: argparse.Namespace,
    all_names: list[str],
    patterns: list[str],
    check: Callable[[str, str], Iterator[str]],
) -> Iterator[str]:
    """`all_names` has a kernel's name once for each architecture."""
    names: set[str] = set()
    for pattern in patterns:
        matches = {name for name in all_names if re.search(pattern, name)}
        if not matches:
            yield f"no kernel matches {pattern}"
        names |= matches
    listing = "".join(disassemble(options.tools, Path(options.binary), names)) if names else ""
    found = [function for function in functions(listing) if function[1] in names]
    expected = sum(name in names for name in all_names)
    if len(found) != expected:
        yield f"cuobjdump disassembled {len(found)} of {expected} functions"
    for architecture, name, text in found:
        for problem in check(architecture, text):
            yield f"{architecture}: {name} {problem}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--wide", nargs="*", default=[], help="patterns for mangled kernel names")
    parser.add_argument("--wide-loads", nargs="*", default=[], help="likewise")
    parser.add_argument("--tensor", nargs="*", default=[], help="likewise")
    parser.add_argument("--tools", nargs="*", default=[], type=Path, help="where to look first")
    options = parser.parse_args()

    usage = list(functions(dump(options.tools, "-res-usage", options.binary)))
    problems = list(find_spills(usage))
    names = [name for _, name, _ in usage]
    problems += check_kernels(options, names, options.wide, find_narrow_accesses)
    problems += check_kernels(options, names, options.wide_loads, find_narrow_loads)
    problems += check_kernels(options, names, options.tensor, find_idle_tensor_cores)

    architectures = ", ".join(dict.fromkeys(architecture for architecture, _, _ in usage))
    totals = f"{len(usage)} functions checked for {architectures}; {len(problems)} problems"
    print(*problems, totals, sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
