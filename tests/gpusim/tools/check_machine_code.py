"""Checks the machine code in a binary, for every architecture that it holds.

No kernel may use the stack, where spills go. Those that a pattern names must load and store
global memory 128 bits at a time.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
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


def dump(folders: list[Path], *arguments: str) -> str:
    environment = {**os.environ, "NVDISASM_PATH": str(find_tool("nvdisasm", folders).parent)}
    command = [str(find_tool("cuobjdump", folders)), *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"cuobjdump failed: {result.stderr}")
    return result.stdout


def functions(listing: str) -> Iterator[tuple[str, str, str]]:
    """Yields the architecture, mangled name and text of each function in cuobjdump's output."""
    parts = re.split(r"^arch = (sm_\w+)$", listing, flags=re.MULTILINE)
    for architecture, text in zip(parts[1::2], parts[2::2], strict=True):
        pieces = re.split(r"^\s*Function (?:: )?([^\s:]+):?$", text, flags=re.MULTILINE)
        for name, body in zip(pieces[1::2], pieces[2::2], strict=True):
            yield architecture, name, body


def find_spills(usage: list[tuple[str, str, str]]) -> Iterator[str]:
    if not usage:
        yield "the binary holds no machine code"
    for architecture, name, text in usage:
        stack = re.search(r"STACK:(\d+)", text)
        if stack is None or int(stack[1]) > 0:
            yield f"{architecture}: {name} spills or keeps an array on the stack"


def find_narrow_accesses(listing: str, expected: int) -> Iterator[str]:
    found = list(functions(listing))
    if len(found) != expected:
        yield f"cuobjdump disassembled {len(found)} of {expected} functions"
    for architecture, name, text in found:
        for access, instruction in WIDE_ACCESSES.items():
            if not instruction.search(text):
                yield f"{architecture}: {name} has no 128-bit {access}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--wide", nargs="*", default=[], help="patterns for mangled kernel names")
    parser.add_argument("--tools", nargs="*", default=[], type=Path, help="where to look first")
    options = parser.parse_args()

    usage = list(functions(dump(options.tools, "-res-usage", options.binary)))
    problems = list(find_spills(usage))
    wide: set[str] = set()
    for pattern in options.wide:
        matches = {name for _, name, _ in usage if re.search(pattern, name)}
        if not matches:
            problems.append(f"no kernel matches {pattern}")
        wide |= matches
    if wide:
        listing = dump(options.tools, "-sass", "-fun", ",".join(sorted(wide)), options.binary)
        problems += find_narrow_accesses(listing, sum(name in wide for _, name, _ in usage))

    print(*problems, f"{len(usage)} functions checked, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
