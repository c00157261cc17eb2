"""From Fashion-MNIST's size to ten times that, mgpu_train's time and memory grow as the data do."""

import gzip
import io
import shutil
import sys
import unittest

import numpy as np
from harness import FILES, TRAIN, Case, csv_text, idx_bytes, pictures, read_record

ROWS, TEST_ROWS = 60_000, 10_000
BLOCK_ROWS = 1_000  # which the files repeat
TIMES = 10
BATCH_SIZE = 100

# CPU time varies with what else runs. Quadratic work that took a tenth of the small run's time
# would still go over this.
TIME_ALLOWANCE = 1.8

# A child's peak counts the process that forked it, so a small one stands in between.
MEASURE = """
import os, sys
_, status, use = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(use.ru_utime + use.ru_stime, use.ru_maxrss * 1024)
sys.exit(status != 0)
"""


def idx_header(block, rows):
    return idx_bytes(block[:0])[:4] + np.array([rows, *block.shape[1:]], ">u4").tobytes()


def npy_header(block, rows):
    header = np.lib.format.header_data_from_array_1_0(block) | {"shape": (rows, *block.shape[1:])}
    out = io.BytesIO()
    np.lib.format.write_array_header_1_0(out, header)
    return out.getvalue()


def write_repeated(path, header, block, rows):
    with path.open("wb") as file:
        file.write(header)
        for _ in range(rows // BLOCK_ROWS):
            file.write(block)


class LargeData(Case):
    def setUp(self):
        super().setUp()
        self.blocks = pictures(BLOCK_ROWS, BLOCK_ROWS, (28, 28), 10)

    def measure(self, write, times):
        """CPU seconds and peak bytes for an epoch and its evaluation."""
        folder = self.root / "large"
        folder.mkdir()
        data, rows = write(folder, times)
        result = self.execute(
            *(sys.executable, "-S", "-c", MEASURE, TRAIN, "--data", data, "--threads", 1),
            *("--model-dir", folder / "run", "--epochs", 1, "--batch-size", BATCH_SIZE),
            *("--layers", 16),
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(read_record(folder / "run")["step"], rows // BATCH_SIZE)
        shutil.rmtree(folder)
        return map(float, result.stdout.splitlines()[-1].split())

    def assert_linear(self, write):
        """`write(folder, times)` returns the value for --data, and the rows that are trained on."""
        seconds, peak = self.measure(write, 1)
        more_seconds, higher_peak = self.measure(write, TIMES)
        print(
            f"{self.id()}: {seconds:.2f} s to {more_seconds:.2f} s, "
            f"{peak / 2**20:.0f} MiB to {higher_peak / 2**20:.0f} MiB"
        )
        self.assertLessEqual(higher_peak, TIMES * peak)
        self.assertLessEqual(more_seconds, TIME_ALLOWANCE * TIMES * seconds)

    def arrays(self, names, header, pack=bytes):
        def write(folder, times):
            for key, block in self.blocks.items():
                rows = times * (TEST_ROWS if key.startswith("test") else ROWS)
                write_repeated(folder / names[key], pack(header(block, rows)), pack(block), rows)
            return folder, times * ROWS

        return write

    def table(self, names, block, rows):
        def write(folder, times):
            path = folder / "table.csv"
            write_repeated(path, csv_text([names]).encode(), csv_text(block).encode(), times * rows)
            return path, times * rows * 9 // 10  # the rest are held out

        return write

    def test_idx(self):
        self.assert_linear(self.arrays(FILES, idx_header))

    def test_gzip(self):
        names = {key: f"{name}.gz" for key, name in FILES.items()}
        self.assert_linear(self.arrays(names, idx_header, lambda data: gzip.compress(bytes(data))))

    def test_npy(self):
        stems = {"x": "x_train", "y": "y_train", "test_x": "x_test", "test_y": "y_test"}
        names = {key: f"{stem}.npy" for key, stem in stems.items()}
        self.assert_linear(self.arrays(names, npy_header))

    def test_table_of_pixels(self):
        block = np.column_stack([self.blocks["y"], self.blocks["x"].reshape(BLOCK_ROWS, -1)])
        names = ["label", *(f"pixel{i}" for i in range(784))]
        self.assert_linear(self.table(names, block.tolist(), ROWS))

    def test_tall_table_with_named_classes(self):
        x, y = self.blocks["x"][:, 0, :4] / 8, self.blocks["y"]
        block = [[*row, f"kind {label}"] for row, label in zip(x.tolist(), y, strict=True)]
        self.assert_linear(self.table(["a", "b", "c", "d", "label"], block, 5 * ROWS))


if __name__ == "__main__":
    unittest.main()
