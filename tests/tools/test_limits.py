"""Files that pass a limit, or promise more than they hold, are refused quickly and cheaply.

The limits come from docs/limits.md, so these tests also show that it is right.
"""

import gzip
import io
import json
import os
import re
import resource
import struct
import subprocess
import sys
import unittest
import zipfile
import zlib
from pathlib import Path

import numpy as np
from harness import BIN, FILES, Case, crc32c, csv_text, idx_bytes

ROOT = Path(__file__).resolve().parents[2]
MIB = 1 << 20

# ASan reserves terabytes of addresses, and is several times slower.
SANITIZED = b"__asan_init" in (BIN / "mgpu_train").read_bytes()


def documented(subject):
    text = (ROOT / "docs/limits.md").read_text()
    number, unit = re.search(rf"(?m)^\| {subject}[^|]*\| ([\d,]+)( MiB| GiB)?", text).groups()
    return int(number.replace(",", "")) << {None: 0, " MiB": 20, " GiB": 30}[unit]


def deflated(start, pattern, mebibytes):
    """A deflate stream of `start` and then the repeated pattern, without packing all of that."""
    packer, block = zlib.compressobj(9, wbits=-15), pattern * (8 * MIB // len(pattern))
    first = packer.compress(start + block) + packer.flush(zlib.Z_SYNC_FLUSH)
    others = packer.compress(block) + packer.flush(zlib.Z_SYNC_FLUSH)
    return first + others * (mebibytes // 8 - 1) + packer.flush()


def gzipped(start, pattern, mebibytes):
    """With a true size. No reader should get as far as its checksum."""
    trailer = struct.pack("<II", 0, (len(start) + mebibytes * MIB) % 2**32)
    return gzip.compress(b"")[:10] + deflated(start, pattern, mebibytes) + trailer


def zipped(name, stream, size):
    """An .npz whose member is that deflate stream, and claims that size."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, stream)
        archive.writestr("y.npy", npy_header(1) + b"\0")
        member = archive.getinfo(name)
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, size
    return file.getvalue()


def idx_header(*shape):
    return struct.pack(f">HBB{len(shape)}I", 0, 8, len(shape), *shape)


def npy_header(*shape):
    text = repr({"descr": "|u1", "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text


def safetensors(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tensor(shape, start=0, size=0):
    return {"dtype": "F32", "shape": shape, "data_offsets": [start, start + size]}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def tf_index(records):
    def block(entries):
        data = b"".join(b"\0" + varint(len(k)) + varint(len(v)) + k + v for k, v in entries)
        data += struct.pack("<IIB", 0, 1, 0)
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    data = block([(b"", b"\x08\1"), *records])
    index = block([(b"", b"\0" + varint(len(data) - 5))])
    footer = b"\0\0" + varint(len(data)) + varint(len(index) - 5)
    return data + index + footer.ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)


def cap_memory(size=1 << 30):
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_AS, (size, size))


class LimitCase(Case):
    def setUp(self):
        super().setUp()
        self.env["OMP_NUM_THREADS"] = "1"  # each thread's stack would count against the cap

    def assert_quick_refusal(self, pattern, program, *arguments):
        with self.subTest(pattern):
            before = os.times()
            result = self.execute(
                BIN / program, *arguments, preexec_fn=cap_memory, stdout=subprocess.DEVNULL
            )
            seconds = sum(os.times()[2:4]) - sum(before[2:4])
            if "-v" in sys.argv:
                print(f"{seconds:.2f} s: {result.stderr.strip()[:200]}")
            self.assertEqual(result.returncode, 2, result.stderr)
            self.assertRegex(result.stderr, rf"(?m)^{program}: error: .*{pattern}")
            self.assertTrue(SANITIZED or seconds < 1, f"{seconds:.2f} s of CPU time")

    def refuse_run(self, pattern, *arguments):
        options = ("--data=data", "--devices=cpu", "--steps=1")
        self.assert_quick_refusal(pattern, "mgpu_train", *options, *arguments)

    def put_sparse(self, name, start, size):
        os.truncate(self.root / self.put(name, start), size)
        return name


class Data(LimitCase):
    def refuse_inputs(self, pattern, contents, name=FILES["x"]):
        folder = self.root / f"set{len(list(self.root.glob('set*')))}"
        folder.mkdir()
        (folder / name).write_bytes(contents)
        labels = {"x.npy": "y.npy", FILES["x"]: FILES["y"]}
        if name in labels:
            (folder / labels[name]).write_bytes(b"")
        self.refuse_run(pattern, "--data", folder if name in labels else folder / name)

    def test_headers_that_promise_more_than_there_is(self):
        noise = np.random.default_rng(0).bytes(2 * MIB)
        for header, name in ((idx_header, FILES["x"]), (npy_header, "x.npy")):
            huge, large = header(2**31, 2**31, 2**31), header(1536, MIB)
            for contents in (
                huge + noise,
                gzip.compress(huge),
                gzip.compress(large + noise, 1),
                gzip.compress(large) + gzip.compress(noise, 1),
                gzipped(header(1530, MIB), b"\0", 1528),
                gzipped(large, b"\0", 1536)[:-1000],
            ):
                self.refuse_inputs("truncated.* its header promises U8", contents, name)
        start = npy_header(1536, MIB)
        stream, size = zlib.compress(start + noise, 1, wbits=-15), len(start) + 1536 * MIB
        self.refuse_inputs("promises U8", zipped("x.npy", stream, len(start + noise)), "a.npz")
        self.refuse_inputs("claims more bytes", zipped("x.npy", stream, 2**40), "a.npz")
        self.refuse_inputs("x.npy (is truncated|cannot be)", zipped("x.npy", stream, size), "a.npz")

    @unittest.skipIf(SANITIZED, "it needs the cap")
    def test_a_lack_of_memory_does_not_hide_a_truncation(self):
        member = gzip.compress(bytes(MIB), 1)
        for held, status, pattern in ((399, 2, "is truncated"), (400, 1, "out of host memory")):
            self.put(f"data/{FILES['x']}", gzip.compress(idx_header(400, MIB)) + member * held)
            result = self.start(preexec_fn=lambda: cap_memory(400 * MIB))
            self.assert_error(result, status, pattern)

    def test_expansion(self):
        mebibytes = documented("What a compressed file") // MIB + 64
        named = "may expand to 1 GiB or 1000 times its size"
        self.refuse_inputs(named, gzipped(idx_header(mebibytes, MIB), b"\0", mebibytes))
        start = npy_header(mebibytes, MIB)
        self.refuse_inputs(named, gzipped(start, b"\0", mebibytes), "x.npy")
        archive = zipped("x.npy", deflated(start, b"\0", mebibytes), len(start) + mebibytes * MIB)
        self.refuse_inputs(named, archive, "a.npz")
        self.refuse_inputs(named, gzipped(b"a,b\n", b"0,1\n", mebibytes), "rows.csv.gz")
        self.refuse_inputs(named, gzipped(b"a,b\n", b"\n", 8192), "blank.csv.gz")

    def test_data_that_packs_well_still_loads(self):
        labels = (np.arange(100_000) % 10).astype(np.uint8)
        blank = idx_bytes(np.zeros((len(labels), 28, 28), np.uint8))
        self.write("blank", {"y": labels})
        for contents in (gzip.compress(blank), gzip.compress(blank[:-9]) + gzip.compress(bytes(9))):
            self.assertGreater(len(blank) / len(contents), 1000)
            self.put(f"blank/{FILES['x']}", contents)
            result = self.start("--data=blank", "--dry-run")
            self.assertIn("U8 [90000, 28, 28]", result.stdout, result.stderr)
        # Large enough on disk, with its padding, for its expansion to be judged.
        rows = csv_text([*row, i % 2] for i, row in enumerate(np.eye(500, dtype=int).tolist()))
        packed = gzip.compress(rows.encode()) + gzip.compress(b"\n" * 2 * MIB, 0)
        result = self.start("--data", self.put("one_hot.csv.gz", packed), "--dry-run")
        self.assertIn("F64 [450, 500]", result.stdout, result.stderr)

    def test_arrays(self):
        rank, header = documented("Dimensions"), documented("The header of an `.npy`")
        self.refuse_inputs(f"at most {rank}", idx_header(*[1] * (rank + 1)) + b"\0")
        self.refuse_inputs(f"more than {rank} dim", npy_header(*[1] * (rank + 1)) + b"\0", "x.npy")
        for size in (header + 1, 2**32 - 1):
            self.refuse_inputs(
                f"have {header};", b"\x93NUMPY\2\0" + struct.pack("<I", size), "x.npy"
            )

    def test_tables(self):
        columns, row = documented("Columns"), documented("A row")
        classes, name = documented("Classes"), documented("The name of a class")
        for pattern, contents in [
            (f"may have {columns} columns", b"1," * columns + b"1\n"),
            (f"may have {columns} columns", gzipped(b"", b"1,", 512)),
            (f"a row may have {row >> 20} MiB", b"1" * (row + 1) + b"\n1,2\n"),
            (f"a row may have {row >> 20} MiB", gzipped(b"", b"x", 512)),
            (f"a row may have {row >> 20} MiB", gzipped(b'1,2\n3,"', b"1,2\n", 512)),
            (f"than the {classes} ", csv_text([1, f"c{i}"] for i in range(classes + 1)).encode()),
            (f"1 to {name} bytes", b"1,a\n2," + b"b" * (name + 1)),
        ]:
            self.refuse_inputs(pattern, contents, "table.csv")


class Checkpoints(LimitCase):
    def refuse_model(self, pattern, path):
        options = ("--data=data", "--devices=cpu")
        self.assert_quick_refusal(pattern, "mgpu_eval", "--model-dir", path, *options)

    def refuse_file(self, pattern, contents):
        self.refuse_model(pattern, self.put("model.safetensors", contents))

    def test_safetensors(self):
        header, values = documented("The header of a safetensors"), documented("Values in")
        tensors, rank = documented("Tensors"), documented("Dimensions")
        self.refuse_file("header claims", struct.pack("<Q", 2**63) + b"{}")
        self.refuse_file("but the data ends at 0", safetensors({"w": tensor([2**38], 0, 2**40)}))
        self.refuse_file("does not fill", safetensors({"w": tensor([2**40] * 3, 0, 4)}, bytes(4)))
        self.refuse_file(f"at most {rank} sizes", safetensors({"w": tensor([0] * (rank + 1))}))
        self.refuse_file(f"the {values} values", safetensors(b'{"a":[' + b"{}," * values + b"0]}"))
        many = {str(i): tensor([0]) for i in range(tensors + 1)}
        self.refuse_file(f"a file may have {tensors}", safetensors(many))
        long = self.put_sparse("long.safetensors", struct.pack("<Q", header + 1), 2**32)
        self.refuse_model(f"one may have {header}", long)

    def test_models(self):
        def described(**fields):
            model = {"activation": "relu", "output_activation": "none", "dropout_keep_prob": 1}
            model |= {"scope": "", "name": "mlp", "input_scale": 1 / 255, "loss": "cross_entropy"}
            entries = {"model": json.dumps(model | fields), "mgpu_format_version": "1"}
            total = sum(crc32c(f"{key}\0{value}\0".encode()) for key, value in entries.items())
            checksum = {"mgpu_metadata_checksum": f"{total % 2**32:08x}"}
            return safetensors({"__metadata__": entries | checksum})

        layers, missing = documented("Layers"), "has no mlp/mlp_l0/kernel"
        self.refuse_file(missing, described(widths=[20, 2**31 - 1, 2**31 - 1, 3]))
        self.refuse_file(missing, described(widths=[20, 15000, 15000, 3]))
        self.refuse_file(
            missing, described(widths=[20, 3], layers="conv9999999k3", image=[4, 5, 1])
        )
        self.refuse_file(f"a model may have {layers}", described(widths=[20] * (layers + 2)))
        chain = {f"{i}/kernel": tensor([1, 1], 4 * i, 4) for i in range(layers + 1)}
        self.refuse_file(f"the {layers} that a model", safetensors(chain, bytes(4 * len(chain))))
        self.refuse_run(f"at most {layers - 1} hidden", "--layers", ",".join("1" * layers))

    def test_tensorflow(self):
        header, tensors = documented("The header of a safetensors"), documented("Tensors")
        name, entry = documented("A name in"), documented("An entry in")
        rank = documented("Dimensions")

        def shaped(*shape):
            sizes = b"".join(b"\x12%c\x08%b" % (1 + len(varint(n)), varint(n)) for n in shape)
            return b"\x08\1\x12" + varint(len(sizes)) + sizes

        self.put("m.data-00000-of-00001", bytes(4))
        for pattern, records in {
            "its data ends within w": [(b"w", shaped(2**20, 2**20))],
            f"may have {rank}": [(b"w", shaped(*[1] * (rank + 1)))],
            f"the {name} bytes": [(b"w" * (name + 1), b"")],
            f"the {entry} bytes": [(b"w", bytes(entry + 1))],
            f"the {tensors} tensors": [(b"%05d" % i, b"") for i in range(tensors + 1)],
        }.items():
            self.refuse_model(pattern, self.put("m.index", tf_index(records)))
        self.refuse_model(f"at most {header}", self.put_sparse("m.index", b"", 2**31 - 1))


class Texts(LimitCase):
    def test_settings(self):
        size, values = documented("A file for"), documented("Values in")
        source, named = self.train("--steps=1").folder, f"more than the {size} bytes"
        long = self.put("long", gzipped(b"{", b" ", 512))
        nested = self.put("nested", b'{"a":' + b"[" * 100_000)
        many = self.put("many", b'{"a":[' + b"{}," * values + b"0]}")
        for pattern, path in ((named, long), ("depth", nested), (f"the {values} values", many)):
            self.refuse_run(pattern, "--config", path)
            self.refuse_run(pattern, "--warm-start-from", source, "--var-map", path)
        (self.root / "tf").mkdir()
        self.put("tf/model.ckpt-1.index", b"")
        self.put("tf/checkpoint", b"#" * (size + 1))
        self.refuse_run(named, "--warm-start-from=tf")

    def test_word_lists(self):
        size, words = documented("A list of words"), documented("Words")
        depth, source = documented("A pickle's stack"), self.train("--steps=1").folder
        for pattern, path in [
            (f"at most {size}", self.put_sparse("long.pkl", b"\x80\4", 2**32)),
            (f"the {size} bytes", self.put("long.txt", gzipped(b"", b"word", 512))),
            (f"the {words} words", self.put("many.txt", b"a\n" * (words + 1))),
            (f"the {words} words", self.put("many.pkl", b"\x80\4}" + b"U\0Ns" * (words + 1))),
            (f"the {words} words", self.put("memo.pkl", b"\x80\4}" + b"\x94" * 2 * words)),
            (f"the {depth} objects", self.put("deep.pkl", b"\x80\4" + b"(" * (depth + 1))),
        ]:
            arguments = (source, "--tensor=mlp/mlp_l0/kernel", "--labels", path, "--log-dir=log")
            self.assert_quick_refusal(pattern, "mgpu_ckpt", "projector", *arguments)


if __name__ == "__main__":
    unittest.main()
