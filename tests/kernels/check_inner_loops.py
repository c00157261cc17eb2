"""usage: check_inner_loops.py OBJDUMP fmla|vdpbf16ps FILE:SUMS... -- OBJECT...

Checks the machine code of the CPU kernels that have not been timed. In the object of each FILE, the
largest loop around that instruction must keep SUMS vectors of sums in registers. No such loop may
store or copy a vector, or load one from the stack, and each fmla must multiply by an element.
"""

import re
import subprocess
import sys

BRANCH = re.compile(r"(j\w+|b|b\.\w+|[ct]bn?z|ret|call|bl)\b")
FAULTS = {
    "fmla": r"^st\w+ +[qds{]|^ld\w+ +[qds{].*\[sp|^(mov|dup|ld1r) +{?v\d+\.\d|^fmla.*\.4s$",
    "vdpbf16ps": r"%zmm\d+,[^%]*\(|\(%rsp.*%zmm|^vmov\w+ +%zmm\d+,%zmm",
}
SUM = {"fmla": r"fmla +(v\d+)", "vdpbf16ps": r"vdpbf16ps .*,%(zmm\d+)$"}


def inner_loops(objdump, path):
    """The instructions of each run without branches that ends in one to its own start."""
    text = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", path], text=True)
    run = {}
    for address, line in re.findall(r"^ *([0-9a-f]+):\t(.*)", text, re.M):
        run[address] = line.replace("\t", " ")
        if BRANCH.match(line):
            target = re.search(r"([0-9a-f]+) <", line)
            if target and target[1] in run:
                yield list(run.values())[list(run).index(target[1]) :]
            run = {}


def check(objdump, instruction, path, wanted_sums):
    faults, most_sums = [], 0
    for loop in inner_loops(objdump, path):
        sums = {match[1] for line in loop if (match := re.match(SUM[instruction], line))}
        most_sums = max(most_sums, len(sums))
        if sums:
            faults += [line for line in loop if re.search(FAULTS[instruction], line)]
    if most_sums < wanted_sums:
        faults.append(f"its largest loop has {most_sums} sums, not {wanted_sums}")
    return [f"{path}: {fault}" for fault in faults]


def main():
    objdump, instruction, *rest = sys.argv[1:]
    wanted, objects = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    faults = []
    for name, sums in (item.split(":") for item in wanted):
        (path,) = (path for path in objects if path.endswith(f"/{name}.o"))
        faults += check(objdump, instruction, path, int(sums))
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
