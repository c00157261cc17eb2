#!/usr/bin/env python3
"""Times one row of each science workload in compiled code, where no call comes from Python.

`onnxruntime-c` is the library of the installed wheel, through its C API. The wheel has no headers,
so ONNXRUNTIME_ROOT names a folder that has them, of the same release or an earlier one.
`fortran` is the network written out with `matmul`, as one would inside a simulation.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from science import Problem, aligned_empty, make_problem, run_hidden
from workloads import (
    Trial,
    Workload,
    add_common_options,
    is_one_row,
    onnxruntime_header,
    run_peer,
    usable_cores,
)

CALLS = 64  # for each from Python
Predict = Callable[[], None]


def compile_and_load(command: list[Any]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-shared", "-fPIC", "-o", "peer.so"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/peer.so")


def pointer(array: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


@cache
def onnxruntime_calls() -> ctypes.CDLL:
    if not (header := onnxruntime_header()):
        sys.exit("there is no onnxruntime_c_api.h under ONNXRUNTIME_ROOT")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    files = metadata.files("onnxruntime") or []
    library = next(file for file in files if file.name.startswith("libonnxruntime.so"))
    ctypes.CDLL(str(library.locate()), ctypes.RTLD_GLOBAL)
    source = Path(__file__).resolve().with_name("onnxruntime_calls.c")
    calls = compile_and_load(["cc", "-O2", f"-I{header.parent}", source])
    calls.start.restype = calls.predict.restype = ctypes.c_char_p
    return calls


def in_onnxruntime(p: Problem, y: Any) -> Predict:
    from onnx_peer import make_onnx

    def must(failure: bytes | None) -> None:
        if failure:
            sys.exit(failure.decode())

    calls, model, x = onnxruntime_calls(), make_onnx(p), p.x.values
    arrays = pointer(x), x.size, pointer(y), y.size
    must(calls.start(model, len(model), usable_cores(), p.w.in_doubles, *arrays))
    return lambda: must(calls.predict(CALLS))


FORTRAN_ACTIVATIONS = {
    "relu": "max({0}, 0.0)",
    "tanh": "tanh({0})",
    "gelu": "0.5 * {0} * (1 + erf({0} * 0.70710678))",
    "elu": "max({0}, 0.0) + (exp(min({0}, 0.0)) - 1)",
}

# The inputs are volatile, so that the compiler cannot merge the calls.
FORTRAN = """module network
  use iso_c_binding
  implicit none
{constants}
contains
  subroutine load(values) bind(c)
    real(c_double) :: values(*)
{loads}
  end subroutine

  subroutine predict(calls, inputs, y) bind(c)
    integer(c_int), value :: calls
    real({kind}), volatile :: inputs({inputs}), y({outputs})
    real :: x({inputs}), total({outputs}), {values}
    integer :: i, m
    do i = 1, calls
      x = {x}
      total = 0
      do m = 1, {members}
{statements}
      end do
      y = {y}
    end do
  end subroutine
end module
"""


class FortranNetwork:
    """Source with every shape a constant, so that the compiler can inline and vectorise it all."""

    def __init__(self, p: Problem) -> None:
        self.p = p
        self.arrays: list[Any] = []
        self.constants: list[str] = []
        self.loads: list[str] = []
        self.values: list[str] = []
        self.statements: list[str] = []

    def constant(self, array: Any, kind: str = "c_float") -> str:
        """Its axes are reversed, so its elements keep their order."""
        name, first = f"c{len(self.arrays)}", sum(each.size for each in self.arrays)
        self.arrays.append(array.ravel())
        self.constants.append(f"real({kind}) :: {name}({','.join(map(str, array.shape[::-1]))})")
        self.loads.append(
            f"{name} = reshape(values({first + 1}:{first + array.size}), shape({name}))"
        )
        return name

    def assign(self, name: str, expression: str) -> str:
        self.statements.append(f"{name} = {expression}")
        return name

    def dense(self, x: str, kernel: Any, bias: Any) -> str:
        w = self.constant(kernel.reshape(self.p.w.members, *kernel.shape[-2:]))
        b = self.constant(bias.reshape(self.p.w.members, -1))
        name = f"h{len(self.values)}"
        self.values.append(f"{name}({bias.shape[-1]})")
        self.assign(name, f"matmul({w}(:, :, m), {x})")
        return self.assign(name, f"{name} + {b}(:, m)")

    def source(self) -> str:
        p, w = self.p, self.p.w
        hidden = run_hidden(
            w,
            p.layers,
            "x",
            self.dense,
            lambda z: self.assign(z, FORTRAN_ACTIVATIONS[w.activation].format(z)),
            lambda z, skipped: self.assign(z, f"{z} + {skipped}"),
        )
        self.assign("total", f"total + {self.dense(hidden, *p.layers[-1])}")
        x, y = "inputs", f"total / {w.members}"
        if w.in_doubles:
            statistics = p.x.mean, 1 / p.x.deviation, p.y.deviation, p.y.mean
            names = [self.constant(each.ravel(), "c_double") for each in statistics]
            x, y = f"({x} - {names[0]}) * {names[1]}", f"{y} * {names[2]} + {names[3]}"
        return FORTRAN.format(
            constants="\n".join(self.constants),
            loads="\n".join(self.loads),
            values=", ".join(self.values),
            statements="\n".join(self.statements),
            kind="c_double" if w.in_doubles else "c_float",
            inputs=w.widths[0],
            outputs=w.widths[-1],
            members=w.members,
            x=x,
            y=y,
        )


def in_fortran(p: Problem, y: Any) -> Predict:
    network = FortranNetwork(p)
    with tempfile.NamedTemporaryFile("w", suffix=".f90") as file:
        file.write(network.source())
        file.flush()
        options = ["-O3", "-march=native", "-ffast-math", "-ffree-line-length-none"]
        library = compile_and_load(["gfortran", *options, file.name])
    values = np.concatenate(network.arrays, dtype=np.float64)
    library.load(pointer(values))
    library.predict.restype = None
    return partial(library.predict, CALLS, pointer(p.x.values), pointer(y))


PEERS = {"onnxruntime-c": in_onnxruntime, "fortran": in_fortran}


def prepare(peer: str, device: str, w: Workload, training: bool) -> Trial:
    p = make_problem(w)
    outputs = aligned_empty(p.y.values.shape, p.y.values.dtype)
    outputs.fill(np.nan)
    return Trial(PEERS[peer](p, outputs), CALLS, lambda: p.has_outputs(outputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    add_common_options(parser)
    args = parser.parse_args()
    if args.device != "cpu":
        parser.error("these peers are timed only with --device cpu")
    if args.peer == "fortran":
        version = subprocess.check_output(["gfortran", "-dumpfullversion"], text=True).strip()
    else:
        version = metadata.version("onnxruntime")
    run_peer(args.peer, version, partial(prepare, args.peer), args, is_one_row)


if __name__ == "__main__":
    main()
