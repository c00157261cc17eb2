"""Outlines of NetCDF and HDF5 files, as modules/outlines.h has them, and what to read from each."""

import struct
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
BYTE, CHAR, SHORT, INT, FLOAT, DOUBLE, UBYTE, INT64, STRING = 1, 2, 3, 4, 5, 6, 7, 10, 12


def variable(dims: str, values: list[Any], **attributes: Any) -> Json:
    return {"dims": dims.split(), "values": values, "attributes": attributes}


def encodings() -> Iterator[Json]:
    packed = {"scale_factor": [FLOAT, 0.5], "add_offset": [FLOAT, 1], "_FillValue": [SHORT, 3]}
    for x, y in (
        (variable("t", [SHORT, 1, 2, 3], **packed, valid_range=[DOUBLE, 0, 9]), [FLOAT, 0.5, 1]),
        (variable("t", [BYTE, 1, -2, 3], _Unsigned="true", valid_max=[BYTE, -1]), [INT, 0, 1]),
        (variable("t", [BYTE, 1, -2, 3], valid_range=[SHORT, 0, 255]), [DOUBLE, 1, 2]),
        (variable("t", [FLOAT, 1, 2, "nan"], missing_value=[FLOAT, "nan", 7]), [SHORT, 1, 2]),
        (variable("t", [DOUBLE, 1, 2, 3], valid_min="2", scale_factor=[DOUBLE, 2]), [INT, 5, 9]),
    ):
        file = {"dims": {"t": -6}, "variables": {"x": x, "y": variable("t", y)}}
        yield {"inputs": "x", "labels": "y", "file": file}
    names = variable("t c", [CHAR, "a", "bc ", ""], _FillValue="-")
    file = {"dims": {"t": 6, "c": 3}, "variables": {"x": variable("t c", [INT, 1, 2]), "y": names}}
    yield {"inputs": "x", "labels": "y", "features": "c", "file": file}
    yield {"file": file}


def grids(group: str) -> Iterator[Json]:
    variables = {
        "t": variable("t", [DOUBLE, 0, 1], units="days since 2000", bounds="b"),
        "b": variable("t z", [INT, 0, 1]),
        "z": variable("z", [INT, 1, 2]),
        "area": variable("n", [FLOAT, 1]),
        "crs": variable("", [CHAR]),
        "x": variable(
            "t z n", [FLOAT, 1, 2, 3], units="m/s^2", coordinates="area", grid_mapping="crs"
        )
        | {"chunk": 1},
        f"{group}y": variable("t n z", [FLOAT, 1, 2], long_name="y"),
    }
    names = {"inputs": "x,area", "labels": f"{group}y", "features": "z"}
    changes = {"variables": {"x": {"attributes": {"units": "m s-2"}}}}
    for records in 2, -2:
        file = {"dims": {"t": records, "z": 2, "n": 3}, "variables": variables}
        yield from (names | {"file": file}, names | {"file": file, "changes": changes})


def newer_types() -> Iterator[Json]:
    for y in (
        variable("n", [STRING, "a", "b", ""], _FillValue=[STRING, "?"]),
        variable("n", [INT64, 1, 2]),
    ):
        variables = {
            "x": variable("n i j", [UBYTE, 1, 2]),
            "y": y,
            "n": variable("n", [STRING, "p"]),
        }
        file = {"dims": {"n": 6, "i": 2, "j": 2}, "variables": variables}
        yield {"inputs": "x", "labels": "y", "features": "i,j", "file": file, "changes": {}}


def plain() -> Iterator[Json]:
    def array(*shape: int) -> Json:
        return {"shape": shape, "values": [FLOAT, 1, 2], "attributes": {"_FillValue": [FLOAT, 0]}}

    names = {"inputs": "x", "labels": "g/y"}
    yield names | {"file": {"x": array(5, 3), "g/y": array(5)}, "changes": {"x": array(5, 3)}}
    yield names | {"file": {"x": array(2, 3, 3), "g/y": array(2, 3, 3)}}
    yield {"file": {"x": array(5, 3), "y": {"shape": [5]}, "z": {"shape": [2], "values": "ab"}}}


def classic_files() -> Iterator[bytes]:
    """With a record variable, another, and an attribute."""
    for version, count, offset in (1, "I", "I"), (2, "I", "Q"), (5, "Q", "Q"):

        def name(letter: bytes, count: str = count) -> bytes:
            return struct.pack(f">{count}4s", 1, letter)

        dims = struct.pack(f">I{count}", 10, 2)
        dims += name(b"t") + struct.pack(f">{count}", 0) + name(b"n") + struct.pack(f">{count}", 2)
        attributes = (
            struct.pack(f">I{count}", 12, 1) + name(b"a") + struct.pack(f">I{count}f", FLOAT, 1, 0)
        )
        variables = struct.pack(f">I{count}", 11, 2)
        for dim in 0, 1:
            variables += name(b"v") + struct.pack(f">2{count}", 1, dim) + attributes
            variables += struct.pack(f">I{count}{offset}", SHORT, 4, 100)
        yield b"CDF%c" % version + struct.pack(f">{count}", 2) + dims + attributes + variables
