"""usage: test_pinn.py PROGRAM

The example checks its own error. This checks that a run in two parts ends as an unbroken one does.
"""

import subprocess
import sys
import tempfile
from pathlib import Path


def run(*arguments):
    output = subprocess.check_output([sys.argv[1], *map(str, arguments)], text=True)
    print(output, end="")
    return output.splitlines()


with tempfile.TemporaryDirectory() as name:
    whole, parts = Path(name, "whole"), Path(name, "parts")
    unbroken = run(whole, 60)
    assert run(parts, 25)[1] != unbroken[1]
    assert run(parts, 60) == ["starting at step 25", unbroken[1]]
    end = run(parts)[1]
    assert end.startswith("step 10000:")
    assert float(end.split()[-1]) <= 1e-4
