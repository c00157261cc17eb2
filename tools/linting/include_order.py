"""Checks that each of the given files includes only the layers below its own, and in no circle.

Run it from the repository's root, with paths relative to that.
"""

import re
import sys
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

# A folder may include itself and those before it.
HOST_LAYERS = [
    "core",
    "device",
    "ops",
    "comm",
    "formats",
    "data",
    "network",
    "executor",
    "model",
    "checkpoint",
    "convert",
    "summary",
    "train",
    "tool_api",
]
# All that the tools may include of the library, beside its public headers.
FOR_TOOLS = (
    "host/core/",
    "host/data/schema.h",
    "host/formats/array.h",
    "host/formats/column_name.h",
    "host/formats/json.h",
    "host/formats/png.h",
    "host/formats/stream.h",
    "host/formats/text_file.h",
    "host/tool_api/checkpoints.h",
    "host/tool_api/runtime.h",
)
# No header that a tool reaches may define one of these.
PRIVATE = re.compile(r"struct (mgpu_(comm|dataset|device|events|model|network|trainer)) \{")
OURS = ("mgpu/", "include/", "kernels/", "host/", "tools/", "perf/", "tests/", "examples/")
WITHOUT_CIRCLES = ("host", "kernels", "tools")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)')


def allowed_prefixes(path: Path) -> tuple[str, ...]:
    top, folder = path.parts[0], path.parent.parts[1:2]
    if top in ("include", "examples"):
        return ("mgpu/",)
    if top == "kernels":
        return ("mgpu/", "kernels/")
    if top == "host":
        known = folder and folder[0] in HOST_LAYERS
        below = HOST_LAYERS[: HOST_LAYERS.index(folder[0]) + 1] if known else []
        return ("mgpu/", "kernels/", *(f"host/{layer}/" for layer in below))
    if top == "tools":
        return ("mgpu/", "tools/", *FOR_TOOLS)
    if path.is_relative_to("tests/fuzz"):  # the tools have parsers too
        return ("mgpu/", "host/", "tests/fuzz/", "tools/")
    tools = ("tools/ranks/",) if top == "perf" else ("tools/datafiles/", "tools/common/")
    return ("mgpu/", "kernels/", "host/", f"{top}/", *tools)


def private_struct_behind(header: str, seen: set[str]) -> str | None:
    """Searches a header of the library, and all that it includes."""
    if header in seen or not header.startswith("host/") or not Path(header).is_file():
        return None
    seen.add(header)
    text = Path(header).read_text()
    if found := PRIVATE.search(text):
        return f"the private struct {found[1]}, in {header}"
    behind = (private_struct_behind(inner, seen) for inner in INCLUDE.findall(text))
    return next(filter(None, behind), None)


def problem_with(path: Path, header: str) -> str | None:
    if ".." in Path(header).parts:
        return "name it from the repository's root"
    if not header.startswith(OURS):
        return None  # the system's, or one under the file's own folder
    if any((folder / header).is_file() for folder in path.parents if len(folder.parts) > 1):
        return None  # under a part that is its own include root, such as tests/gpusim
    allowed = allowed_prefixes(path)
    if not header.startswith(allowed):
        return f"this file may include only {', '.join(allowed)}"
    if path.parts[0] == "tools" and (private := private_struct_behind(header, set())):
        return f"it shows a tool {private}"
    for back_end, other in [("cpu", "cuda"), ("cuda", "cpu")]:
        if path.is_relative_to(f"kernels/{back_end}") and header.startswith(f"kernels/{other}/"):
            return "one back end may not include the other"
    return None


def module_of(path: Path) -> str:
    """A source file and the header of the same name are one module."""
    return str(path.with_suffix(""))


def find_circle(includes: dict[str, dict[str, str]]) -> list[str]:
    """The places of includes that make a circle, given one for each module that each includes."""
    try:
        TopologicalSorter(includes).prepare()
    except CycleError as error:
        modules = error.args[1][::-1]
        return [includes[user][used] for user, used in pairwise(modules)]
    return []


def main() -> int:
    problems = []
    includes: dict[str, dict[str, str]] = {}
    for path in map(Path, sys.argv[1:]):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if not (found := INCLUDE.match(line)):
                continue
            place = f"{path}:{number}: includes {found[1]}"
            if problem := problem_with(path, found[1]):
                problems.append(f"{place}: {problem}")
            beside = path.parent / found[1]
            used = module_of(beside if '"' in found[0] and beside.is_file() else Path(found[1]))
            if path.parts[0] in WITHOUT_CIRCLES and used != module_of(path):
                includes.setdefault(module_of(path), {})[used] = place
    if circle := find_circle(includes):
        problems += [*circle, "these make a circle: move what they share into a header below them"]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
