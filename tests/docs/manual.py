"""The manual's pages, as blocks of code and the prose around them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["MGPU_BUILD_DIR"])
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


@dataclass
class Block:
    place: str  # as "docs/data.md:12"
    language: str
    code: str

    @property
    def file(self):
        """The name under which the reader saves it: that in a comment on its first line."""
        named = re.match(r"(?:/\*|!) (\w+\.(?:c|f90))\b", self.code)
        return named[1] if named else None


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(SOURCE))
        self.text = path.read_text("utf-8")
        self.prose = FENCE.sub("", self.text)
        self.blocks = [self.block(fence) for fence in FENCE.finditer(self.text)]

    def block(self, fence):
        line = self.text.count("\n", 0, fence.start()) + 1
        code = re.sub(f"^{fence[1]}", "", fence[3], flags=re.MULTILINE)
        return Block(f"{self.name}:{line}", fence[2], code)

    @property
    def spans(self):
        """What the prose sets as code."""
        return re.findall(r"`([^`]+)`", self.prose)

    @property
    def links(self):
        plain = re.sub(r"`[^`]+`", "", self.prose)
        return re.findall(r'(?:\]\(|src=")([^)"]+)', plain)

    @property
    def anchors(self):
        """As GitHub makes them from the headings."""
        headings = re.findall(r"^#+ (.+)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


PATHS = [SOURCE / name for name in ("README.md", "CONTRIBUTING.md", "perf/README.md")]
PATHS += sorted(SOURCE.glob("docs/*.md"))
PAGES = {page.name: page for page in map(Page, PATHS)}


def read(*patterns):
    """The text of every file of the project that matches."""
    paths = [path for pattern in patterns for path in SOURCE.glob(pattern) if path.is_file()]
    assert paths, f"nothing matches {patterns}"
    return "\n".join(path.read_text("utf-8", "replace") for path in paths)


def usage_of(header):
    """The indented lines of a header's opening comment."""
    opening = header.read_text("utf-8").partition("*/")[0]
    code = "".join(re.findall(r"^ \* {5}(.*\n)", opening, re.MULTILINE))
    return Block(str(header.relative_to(SOURCE)), "c", code)


def public_functions():
    """What each returns, by its name. A name that ends in _ is a header's own helper."""
    declared = r"^(?:MGPU_API|static inline)\s+([\w\s*]+?)\s*\b(mgpu_\w*[^\W_])\("
    found = re.findall(declared, read("include/mgpu/*.h"), re.MULTILINE)
    return {name: result for result, name in found}
