"""check_every_function.py HEADERS TEST: that test must try each function in those headers."""

import re
import sys
from pathlib import Path


def main() -> int:
    headers = "".join(path.read_text() for path in Path(sys.argv[1]).glob("*.h"))
    test = Path(sys.argv[2]).read_text()
    functions = re.findall(r"^MGPU_API ([^(]*?)(\w+)\(", headers, re.MULTILINE)
    assert functions, "the headers declare nothing"

    def is_tested(result: str, name: str) -> bool:
        if result.strip() == "mgpu_status":
            return bool(re.search(rf"(SPOIL|refused)\({name}\b", test))
        return bool(re.search(rf"\b{name}\b", test.partition("The calls that cannot")[2]))

    missing = [name for result, name in functions if not is_tested(result, name)]
    if missing:
        print(f"{sys.argv[2]} lacks", ", ".join(missing))
    return 1 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
