"""The inputs that each fuzz target starts from. The target's first comment gives their layout."""

import gzip
import io
import json
import pickle
import struct
import zipfile
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import keras_seeds
import netcdf_seeds
from checkpoint_seeds import newer_checkpoints
from onnx_seeds import models

DATA = Path(__file__).resolve().parents[1] / "fixtures"

Seeds = Iterator[bytes]


def seed(mode: int, *parts: bytes | str) -> bytes:
    return bytes([mode]) + b"@@@@".join(p.encode() if isinstance(p, str) else p for p in parts)


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def idx() -> Seeds:
    def file(code: int, letter: str, *shape: int) -> bytes:
        count = shape[0] * (shape[-1] if len(shape) > 1 else 1)
        values = struct.pack(f">{count}{letter}", *(i % 2 for i in range(count)))
        return struct.pack(f">HBB{len(shape)}I", 0, code, len(shape), *shape) + values

    for mode, (code, letter) in enumerate(zip([8, 9, 11, 12, 13, 14], "Bbhifd", strict=True)):
        images, labels = file(code, letter, 3, 1, 2), file(code, letter, 3)
        yield seed(16, images)
        yield seed(mode, images, labels)
        yield seed(0, images, labels, images, labels)
    packed = gzip.compress(file(8, "B", 3, 2), mtime=0)
    yield seed(0, packed, gzip.compress(file(8, "B", 3), mtime=0) + gzip.compress(b"", mtime=0))


def npy_file(kind: str, shape: str, data: bytes, fortran: bool = False) -> bytes:
    header = f"{{'descr':'{kind}','fortran_order':{fortran},'shape':({shape})}}".ljust(62)
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npy() -> Seeds:
    floats = struct.pack("<6f", 0, 1, 0.5, 1, 0, 0.25)
    inputs = [
        npy_file("<f4", "3,2", floats),
        npy_file("<f4", "3,2", floats, fortran=True),
        npy_file("|u1", "3,2,2", bytes(range(12)), fortran=True),
        npy_file(">f2", "3,", bytes(range(6))),
    ]
    targets = [
        npy_file("<i8", "3,", struct.pack("<3q", 0, 1, 2)),
        npy_file("|i1", "3,1", b"\1\xff\1"),
        npy_file("<U1", "3,", "aéa".encode("utf-32-le")),
        npy_file("|S2", "3,", b"noa\0no"),
        inputs[0],
    ]
    for i, y in enumerate(targets):
        x = inputs[i % len(inputs)]
        yield from (seed(0, x, y), seed(4, x, y, x, y), seed(16 + i, x, y))
    yield seed(0, gzip.compress(inputs[0], mtime=0), targets[0])
    for method in zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED:
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as members:
            members.writestr(zipfile.ZipInfo("x.npy"), inputs[0], method)
            members.writestr(zipfile.ZipInfo("y.npy"), targets[0], method)
        yield seed(0, archive.getvalue())
    yield from (seed(0, path.read_bytes()) for path in sorted(DATA.glob("numpy/*.npy")))


def csv() -> Seeds:
    named = 'a,b,label\n1,2.5,cat\n-3e2,.5,"big, ""red"" dog"\n4,5,cat\n'
    tables = [
        named,
        "1,2,0\n3,4,1\n5,6,1\n",
        "Title\n\nx;y;z\n1,5;2;0,25\n3;4,75;1\n;;\n",
        "sep=|\nid|p|q\n1|2|'007\n2|3|'=1\n",
        "# x y z\n 1.0D+00  2.0-100 1\n 3 4 2\n# end\n",
        "label\tpixel0\tpixel1\n0\t255\t0\n1\t7\t9\n",
        ',a,b\n0,"1,5",yes\n1,"2,25",no\n',
        "1,5 cat\n2,25 dog\n",
        "0,1,2,3\n.5,1,2,3\n.5,2,3,4\n",
        "#! FIELDS t u v\n#! SET a b\n1 (2.5 -9999)\n2 (3 4)\nZONE I=2\n3 (1 2)\nDone in 3 s\n",
        's,m\n"t","x"\n1.5,NA\n2,1e20\n3,4\n"t","x"\n4,5\n',
        '"a" "b"\n"1" 2 3\n"2" 4 5\n',
        # Only what follows the first 1,024 lines is read a piece at a time.
        "x,y\n1,a\n" + "\n" * 1024 + '2.5,"b\n""c"""\n' * 20,
    ]
    for mode, table in enumerate(tables):
        yield from (seed(16, table), seed(mode % 8, table, table))
    yield seed(0, named, "label,b,a\ncat,1,2\n", "label", "a")
    yield seed(2, tables[1], "", "1,-1")
    yield from (seed(32, table) for table in tables[9:11])
    yield seed(0, gzip.compress(named.encode(), mtime=0))
    yield from (seed(0, named.replace("\n", "\r\n").encode(e)) for e in ("utf-16", "utf-8-sig"))


# Of a 2-3-2 network, as four frameworks name them.
SHAPES = [[2, 3], [3], [3, 2], [2]]
OURS = [f"mlp/mlp_l{i}/{part}" for i in "01" for part in ("kernel", "bias")]
TORCH = ["0.weight", "0.bias", "2.weight", "2.bias"]
VARIABLES = ["Variable", "Variable_1", "Variable_2", "Variable_3"]
KERAS = [
    f"layer_with_weights-{i}/{part}/.ATTRIBUTES/VARIABLE_VALUE"
    for i in "01"
    for part in ("kernel", "bias")
]


def safetensors() -> Seeds:
    i64, bf16, f32, f64 = 5, 7, 8, 9  # mgpu_element

    def outline(names: list[str], shapes: list[list[int]], kind: int = f32) -> dict[str, object]:
        return {name: [kind, *shape] for name, shape in zip(names, shapes, strict=True)}

    model = {"widths": [2, 3, 2], "activation": "leaky_relu", "output_activation": "none"}
    model |= {"dropout_keep_prob": 1.0, "scope": "", "name": "mlp", "input_scale": 1.0}
    model |= {"loss": "cross_entropy", "leaky_slope": 0.1, "huber_delta": 1}
    schema = {"features": ["a", "b"], "targets": ["y"], "classes": ["p", "q"]}
    schema |= {"target_columns": [3], "ignored_columns": [4]}
    scaled = [f"mlp/{s}/{part}" for s in ("inputs", "targets") for part in ("mean", "deviation")]
    spatial = {"widths": [4, 12, 3, 2], "layers": "conv3k1,pool2", "image": [2, 2, 1]}
    training = {"skipped": 1, "optimizer": {"kind": "momentum"}, "sampling": {"rows": 3}}
    training |= {"scores": {"log": {"loss": 0.5, "correct": 1, "rows": 2}}}
    validation = {"rows": 3, "step": 1, "loss": 1, "best_step": 0, "best_loss": 0.5, "lr_factor": 1}
    training["validation"] = validation | {"since_improvement": 1, "on_plateau": 1, "chooses": True}
    outlines = [
        outline(OURS, SHAPES) | {"model": model, "note": {"data": "x", "schema": schema}},
        outline(OURS, SHAPES)
        | outline(scaled, [[2]] * 4, f64)
        | {"model": model | {"standardize_inputs": True, "standardize_targets": True}},
        outline(OURS[:2] + [name.replace("l1", "l2") for name in OURS[2:]], [[1, 3], *SHAPES[1:]])
        | {"model": model | spatial, "training": {"sampling": {"seed": 1}}},
        outline(TORCH, [shape[::-1] for shape in SHAPES], bf16),
        outline(VARIABLES, SHAPES) | {"global_step": [i64], "Variable/Adam": [f32, 2, 3]},
        outline(KERAS, SHAPES),
        outline(TORCH, [shape[::-1] for shape in SHAPES])
        | {"mgpu_export": {"model": model, "classifies": True, "schema": schema}},
        outline(["W_in", "b_in", "W_out", "b_out"], SHAPES) | {"norm.weight": [f32, 3]},
        outline(OURS + [f"{name}/Momentum" for name in OURS], SHAPES * 2)
        | {"global_step": [i64], "model": model | {"activation": "relu"}, "training": training},
    ]
    for each in outlines:
        yield seed(8, compact(each), "?")
    for each in newer_checkpoints(model):
        yield from (seed(8, compact(each), "?"), seed(136, compact(each), b"\1\0\0\0\0\0\0\0"))
    yield seed(65, "fourier2=3,4:sin=30,res(norm=1e-6,res(4),4:prelu):none,rms_norm,tanh,exp")
    yield from (seed(66, "conv2k1s1v,conv2k1:elu,pool2s1,3"), seed(64, "4,softmax2,row_sum"))
    for pairs in "mlp_l0=0, '2' = mlp/mlp_l1/ # last\n", '{"mlp_l0/kernel": "0.weight"}':
        yield seed(11, json.dumps(outlines[3]), "?", pairs)
    yield seed(8, json.dumps(outlines[3]), "?", "0,2")
    yield seed(40, json.dumps(outlines[7]), "?", "norm")
    module = "nn.Sequential(nn.Linear(1, 1), nn.Sequential(nn.LeakyReLU(0.5), nn.Dropout(0.1)))"
    old_export = {"0.weight": {"dtype": "F32", "shape": [1, 1], "data_offsets": [0, 4]}}
    yield seed(0, json.dumps(old_export | {"__metadata__": {"module": module}}), bytes(4))
    header = json.dumps({
        "__metadata__": {"format": "pt"},
        "w": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]},
        "b": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [8, 10]},
    }).encode()  # fmt: skip
    yield seed(0, header, bytes(10))
    yield seed(4, struct.pack("<Q", len(header)) + header + bytes(10))
    yield seed(4, (DATA / "checkpoints/version1.safetensors").read_bytes())


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


ANY_CHECKSUM = struct.pack("<I", 0xA282EAD8)  # masked, of the target's own CRC


def table(records: list[tuple[bytes, bytes]]) -> bytes:
    """With a block for every two records."""

    def add_block(file: bytearray, entries: list[tuple[bytes, bytes]]) -> bytes:
        block = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries)
        block += struct.pack("<II", 0, 1)
        handle = varint(len(file)) + varint(len(block))
        file += block + b"\0" + ANY_CHECKSUM
        return handle

    file = bytearray()
    handles = [(b"", add_block(file, records[i : i + 2])) for i in range(0, len(records), 2)]
    footer = add_block(file, []) + add_block(file, handles)
    return bytes(file) + footer.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)


def tf_bundle() -> Seeds:
    def entry(shape: list[int], shard: int = 0) -> bytes:
        size = 4 * shape[0] * (shape[-1] if len(shape) > 1 else 1) if shape else 4
        sizes = b"".join(field(2, field(1, size)) for size in shape)
        place = field(3, shard) + field(4, 4) + field(5, size)
        return field(1, 1) + field(2, sizes) + place + b"\x35" + ANY_CHECKSUM

    def layers(names: list[str], ending: str = "") -> dict[bytes, bytes]:
        return {(n + ending).encode(): entry(s) for n, s in zip(names, SHAPES, strict=True)}

    rows = [field(7, field(1, field(1, row) + field(2, 1)) + field(1, b"")) for row in (0, 1)]
    pieces = {b"w": entry([2, 3]) + b"".join(rows)}
    pieces |= {b"\0w\0\1\1\2%c\x81\x80\x7f" % (128 + row): entry([1, 3], row) for row in (0, 1)}
    bundles = [
        (1, layers(OURS) | layers(OURS, "/Momentum") | {b"global_step": entry([])}),
        (1, layers(VARIABLES) | {b"Variable/Adam": entry([2, 3]), b"beta1_power": entry([])}),
        (1, layers(KERAS) | {b"_CHECKPOINTABLE_OBJECT_GRAPH": field(1, 7)}),
        (2, pieces),
    ]
    for shards, entries in bundles:
        records = sorted({b"": field(1, shards), **entries}.items())
        mode, data = 8 * (shards - 1), b"?" * 160
        yield seed(mode, data, table(records))
        yield seed(mode + 4, data, *(part for record in records for part in record))
    model = {"widths": [2, 3, 2], "activation": "silu", "output_activation": "none", "loss": "mse"}
    model |= {"dropout_keep_prob": 1, "scope": "", "name": "mlp", "input_scale": 2}
    text = json.dumps({"model": model}).encode()
    size, place = field(2, field(2, field(1, len(text)))), field(4, 160) + field(5, len(text))
    export = {b"mgpu_export": field(1, 4) + size + place + b"\x35" + ANY_CHECKSUM}
    yield seed(
        0, b"?" * 160 + text, table(sorted(({b"": field(1, 1)} | layers(OURS) | export).items()))
    )


def tf_state() -> Seeds:
    for mode, path in enumerate(sorted(DATA.glob("checkpoints/*/checkpoint"))):
        yield from (seed(3, path.read_bytes()), seed(5 * mode, path.read_bytes(), "model.ckpt"))
    yield seed(12, "# note\r\nmodel_checkpoint_path: 'C:\\\\r\\\\\\141\\x2eindex'\r\n", 'é"')
    yield seed(16, "")


def pickles() -> Seeds:
    words = {"the": 0, "é": 300, "x" * 20: 2**40, "": 0.5, "t": (1, None), "l": [True, b"b"]}
    kinds = [words, OrderedDict(words), defaultdict(int, words), Counter("abca"), {"a": {"a"}}]
    yield from (seed(0, pickle.dumps(kind, protocol)) for kind in kinds for protocol in range(6))
    yield from (seed(1, "one\r\n\né 2\rthree".encode(e)) for e in ("utf-8", "utf-8-sig", "utf-16"))


def onnx() -> Seeds:
    yield from (seed(0, model, bytes(24)) for model in models())


def keras() -> Seeds:
    for mode in 0, 2:
        yield from (seed(mode, compact(model)) for model in keras_seeds.models(is_h5=mode == 2))
    zipped = compact(next(keras_seeds.models(is_h5=False)))
    yield from (seed(1, zipped), seed(1, zipped, b"\0\x40\0"))


def netcdf() -> Seeds:
    classic, cdf5, netcdf4, hdf5, predicts = 0, 16, 32, 48, 128
    for mode, outlines in (
        (classic + 3, netcdf_seeds.encodings()),
        (cdf5 + 11, netcdf_seeds.grids("")),
        (classic + predicts + 3, netcdf_seeds.grids("")),
        (netcdf4 + predicts + 3, [*netcdf_seeds.grids("g/"), *netcdf_seeds.newer_types()]),
        (hdf5 + 3, netcdf_seeds.plain()),
    ):
        yield from (seed(mode, compact(outline)) for outline in outlines)
    yield from (seed(0, file) for file in netcdf_seeds.classic_files())


def options() -> Seeds:
    yield seed(0, '{"lr": 0.01, "layers": [3, 4], "quiet": true, "seed": "random", "steps": null}')
    yield seed(0, '{"config": {"optimizer": "momentum", "momentum": 0.5, "model_dir": "a"}}')
    yield seed(0, '{"steps": 5, "optimizer": "adamw", "weight-decay": 1}', "--epochs\n2")
    yield seed(0, '{"loss": "huber", "huber_delta": 2}'.encode("utf-16"))
    yield seed(0, "", "--lr-schedule=cosine\n--final_lr\n1/2550\n--memory-limit\n1.5GiB")
    yield seed(0, "", "--warm-start-from\na\n--var-map=a=b\n--activation\nleaky_relu\n--lrr")


SEEDS: dict[str, Callable[[], Seeds]] = {
    "csv": csv,
    "idx": idx,
    "keras": keras,
    "netcdf": netcdf,
    "npy": npy,
    "onnx": onnx,
    "options": options,
    "pickle": pickles,
    "safetensors": safetensors,
    "tf_bundle": tf_bundle,
    "tf_state": tf_state,
}
