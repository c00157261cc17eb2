"""NetCDF and HDF5 data. netCDF4-python and h5py write the files, and say what is in them."""

import os
import resource
import shutil
import unittest
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
from harness import BIN, csv_text, flowers
from netCDF4 import Dataset
from safetensors.numpy import load_file
from test_joining import MIB, NUMBERS, QUICK, JoiningCase
from test_ranks import mpirun

FORMATS = ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4")
GRID = ("time", "lev", "lat", "lon")
NAMES = ("--input-columns=T,ps,lat,height", "--label-column=heat,rain", "--feature-dims=lev")
XY = ("--input-columns=x", "--label-column=y")


def climate(times=4, start=0):
    """Each variable's dimensions, stored numbers and attributes."""
    random = np.random.default_rng(start)

    def normal(*shape):
        return random.normal(size=shape).astype(np.float32)

    return {
        "time": ("time", np.arange(start, start + times, 1.0), {"units": "days since 2000-01-01"}),
        "lev": ("lev", np.array([200, 500, 850], np.int32), {"units": "hPa"}),
        "lat": ("lat", np.linspace(-60, 60, 5, dtype=np.float32), {"bounds": "lat_bnds"}),
        "lat_bnds": ("lat nv", np.arange(10.0).reshape(5, 2), {}),
        "area": ("lat lon", np.arange(30.0).reshape(5, 6), {}),
        "height": ("lon lat", np.arange(30, dtype=np.int16).reshape(6, 5) ** 2, {}),
        "T": ("time lev lat lon", 280 + normal(times, 3, 5, 6), {"units": "K"}),
        "ps": ("time lat lon", 1e5 + normal(times, 5, 6), {"coordinates": "area"}),
        "heat": ("time lev lat lon", normal(times, 3, 5, 6), {"units": "K/s"}),
        "rain": ("time lon lat", normal(times, 6, 5), {}),
    }


def as_rows(variables, names, rows=("time", "lat", "lon"), features=("lev",)):
    """With NumPy's own broadcasting."""
    sizes = {}
    for dims, values, _ in variables.values():
        sizes |= dict(zip(dims.split(), values.shape, strict=True))
    blocks = []
    for name in names:
        dims, values = variables[name][0].split(), variables[name][1]
        order = [*rows, *(dim for dim in features if dim in dims)]
        values = values.transpose([dims.index(dim) for dim in order if dim in dims])
        values = values.reshape([sizes[dim] if dim in dims else 1 for dim in order])
        values = np.broadcast_to(values, [sizes[dim] for dim in order])
        blocks.append(values.reshape(np.prod([sizes[dim] for dim in rows]), -1))
    return np.hstack(blocks)


def climate_rows(*files):
    x = [as_rows(variables, ("T", "ps", "lat", "height")) for variables in files]
    return np.vstack(x), np.vstack([as_rows(variables, ("heat", "rain")) for variables in files])


def transposed(variables, name, dims):
    old, values, attributes = variables[name]
    axes = [old.split().index(dim) for dim in dims.split()]
    return variables | {name: (dims, values.transpose(axes), attributes)}


class NetcdfCase(JoiningCase):
    def save(self, name, variables, kind="NETCDF4", **storage):
        with Dataset(self.root / name, "w", format=kind) as file:
            for key, (dims, values, attributes) in variables.items():
                for dim, size in zip(dims.split(), values.shape, strict=True):
                    if dim not in file.dimensions:
                        file.createDimension(dim, None if dim == "time" else size)
                others = dict(attributes)
                options = {"fill_value": others.pop("_FillValue", None)} | storage
                dtype = str if values.dtype == object else values.dtype
                variable = file.createVariable(key, dtype, dims.split(), **options)
                variable.set_auto_maskandscale(False)
                variable[...] = values
                variable.setncatts(others)
        return name

    def from_arrays(self, x, y, *arguments):
        np.savez(self.root / "same.npz", x=x, y=y)
        return self.fit("same.npz", *arguments)

    def assert_same(self, run, x, y, *arguments):
        """The digest in the checkpoint covers every value, and not only the rows of a few steps."""
        expected = self.from_arrays(x, y, *arguments)
        self.assertEqual(run.state, expected.state)
        digests = [
            r.contents.partition(b"digest")[2].partition(b"samples")[0] for r in (run, expected)
        ]
        self.assertIn(b"inputs", digests[0])
        self.assertEqual(*digests)
        return expected


class Reading(NetcdfCase):
    def test_the_last_times_validate_as_a_file_of_them_does(self):
        whole = climate(times=10)
        for name, times in {
            "all": slice(10),
            "a": slice(8),
            "v": slice(8, 9),
            "t": slice(9, 10),
        }.items():
            cut = {k: (d, v[times] if "time" in d else v, a) for k, (d, v, a) in whole.items()}
            self.save(f"{name}.nc", cut)
        job = (*NAMES, "--patience=2", "--epochs=4")
        split = self.train("--data=all.nc", "--hold-out=last", *job)
        files = self.train("--data=a.nc", "--validation-data=v.nc", "--test-data=t.nc", *job)
        self.assertEqual(split.state, files.state)
        for key in ("validation", "outputs"):
            self.assertEqual(split.record[key], files.record[key])
        self.assertEqual(split.record["outputs"][1]["name"], "heat_1")

    def test_each_format_trains_as_the_npz_does(self):
        variables = climate()
        runs = [self.fit(self.save("a.nc", variables, kind), *NAMES) for kind in FORMATS]
        runs.append(self.fit(self.save("a.data", variables, zlib=True, fletcher32=True), *NAMES))
        expected = self.assert_same(runs[-1], *climate_rows(variables))
        self.assertTrue(all(run.state == expected.state for run in runs))
        self.assertEqual(self.loss(runs[-1]), self.loss(expected))

    def test_files_join_in_natural_order_whatever_their_layout(self):
        files = [climate(times, 10 * i) for i, times in enumerate((2, 0, 1, 3))]
        files[2] = transposed(transposed(files[2], "T", "time lon lev lat"), "ps", "time lon lat")
        files[3]["ps"] = ("time lat lon", files[3]["ps"][1].astype(float) + 1e-5, {})
        for number, variables, kind in zip(NUMBERS, files, FORMATS, strict=True):
            self.save(f"t{number}.nc", variables, kind)
        run = self.fit("t*.nc", *NAMES)
        expected = self.assert_same(run, *climate_rows(files[0], *files[2:]))
        self.assertEqual(self.loss(run), self.loss(expected))
        tested = self.fit("t2.nc", *NAMES, "--test-data=t1*.nc")
        self.assertEqual(self.loss(tested), self.loss(tested, "--test-data=t11.nc", *NAMES))

    def test_the_test_set_may_be_arrays(self):
        self.save("a.nc", climate())
        other = climate(times=2, start=4)
        x, y = climate_rows(other)
        np.savez(self.root / "b.npz", x=x.astype(np.float32), y=y)
        arrays = self.fit("a.nc", *NAMES, "--test-data=b.npz")
        named = self.fit("a.nc", *NAMES, f"--test-data={self.save('b.nc', other)}")
        self.assertEqual(arrays.state, named.state)
        self.assertEqual(arrays.metrics["test_loss"], named.metrics["test_loss"])

    def test_feature_dims_in_the_order_named(self):
        variables = climate()
        self.save("a.nc", variables)
        inputs = ("ps", "T", "time")
        for rows, features in ((("time", "lat"), ("lon", "lev")), (GRID, ())):
            names = (f"--input-columns={','.join(inputs)}", "--label-column=heat")
            run = self.fit("a.nc", *names, f"--feature-dims={','.join(features)}")
            self.assert_same(
                run, *(as_rows(variables, n, rows, features) for n in (inputs, ["heat"]))
            )

    def test_a_side_is_repeated_only_if_feature_dims_is_given(self):
        variables = climate()
        self.save("a.nc", variables)
        for x, y, side in (("T", "rain", "labels"), ("ps", "heat", "inputs")):
            names = (f"--input-columns={x}", f"--label-column={y}")
            doubt = f"the {side} are repeated along lev"
            self.assert_refused(["--data=a.nc", *names], f"{doubt}; .* --feature-dims ''")
            run = self.fit("a.nc", *names, "--feature-dims", "")
            self.assertIn(doubt, run.stderr)
            self.assert_same(run, *(as_rows(variables, [name], GRID, ()) for name in (x, y)))

    def test_a_variable_may_have_the_name_of_a_dimension(self):
        x, y = np.random.default_rng(0).normal(size=(2, 20))
        self.save("a.nc", {"grid": ("y", x, {}), "x": ("n", x, {}), "y": ("n", y, {})})
        self.assert_same(self.fit("a.nc", *XY), x[:, None], y)

    def test_only_dimensions_of_one_may_differ(self):
        x, y = np.random.default_rng(0).normal(size=(2, 20, 1))
        self.save("a.nc", {"x": ("n height", x, {}), "y": ("n depth", y, {})})
        self.assert_same(self.fit("a.nc", *XY), x, y[:, 0])
        wind = ("time lev lat lon_stag", np.ones((4, 3, 5, 7)), {})
        self.save("a.nc", climate() | {"u": wind})
        self.assert_refused(["--data=a.nc", *NAMES, "--input-columns=T,u"], "T lacks lon_stag")

    def test_groups(self):
        variables = climate()
        moved = {"T": "air/T", "heat": "air/deep/heat"}
        self.save("a.nc", {moved.get(name, name): v for name, v in variables.items()})
        run = self.fit(
            "a.nc",
            *NAMES,
            "--input-columns=/air/T,ps,lat,height",
            "--label-column=air/deep/heat,rain",
        )
        self.assert_same(run, *climate_rows(variables))
        with Dataset(self.predict(run, "a.nc", output="out.nc")) as out:
            self.assertEqual(out["air/deep/heat"].dimensions, GRID)

    def test_classes(self):
        x = np.array([row[:3] for row in flowers()])
        names = np.array([row[3] for row in flowers()])
        letters = np.char.ljust(names, 6).astype("S6").view("S1").reshape(-1, 6)
        numbers = np.arange(40, dtype=np.int32) % 3 + 1
        for dims, stored, labels in (
            ("n", names.astype(object), names),
            ("n length", letters, names),
            ("n", numbers, numbers),
        ):
            self.save("a.nc", {"x": ("n k", x, {}), "y": (dims, stored, {})})
            run = self.fit("a.nc", *XY, "--feature-dims=k")
            classes = self.predict(self.assert_same(run, x, labels, "--standardize"), "same.npz")
            with Dataset(self.predict(run, "a.nc", output="out.nc")) as out:
                y = out["y"]
                found = y[:] if labels is numbers else np.array(y.flag_meanings.split())[y[:]]
                np.testing.assert_array_equal(found, classes)
        with Dataset(self.predict(run, "a.nc", "--logits", output="out.nc")) as out:
            np.testing.assert_array_equal(out["logit"][:], self.predict(run, "a.nc", "--logits"))

    def test_a_resumed_run_wants_the_same_files(self):
        for i in (1, 2):
            self.save(f"t{i}.nc", climate(2, i))
        arguments = ("--data=t*.nc", *QUICK, *NAMES, "--model-dir=run")
        self.train_in("run", *arguments, "--steps=3")
        changed = climate(2, 2)
        changed["heat"][1][1, 2, 3, 4] += 1
        for variables, more, pattern in (
            (changed, (), "trained on other data"),
            (
                climate(2, 2),
                ("--input-columns=ps,T,lat,height",),
                "--input-columns ps,T.* contradicts",
            ),
        ):
            self.save("t2.nc", variables)
            result = self.start(*arguments, *more)
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, pattern)
        self.assertEqual(self.train_in("run", *arguments).state, self.fit("t*.nc", *NAMES).state)


class Encodings(NetcdfCase):
    def check(self, stored, attributes, missing, unpack=lambda x: x):
        """The first `missing` numbers are to be left out."""
        with self.subTest(type=stored.dtype, attributes=attributes):
            y = np.linspace(0, 1, len(stored), dtype=np.float32)
            self.save("a.nc", {"x": ("n", stored, attributes), "y": ("n", y, {})})
            run = self.fit("a.nc", *XY)
            self.assert_same(run, unpack(stored[missing:])[:, None], y[missing:])
            counted = f"{missing} of {len(y)} rows have a missing value"
            self.assertEqual(counted in run.stderr, missing > 0, run.stderr)

    def test_missing_values(self):
        for dtype, bad, attributes in (
            ("f4", [1e20], {"_FillValue": 1e20}),
            ("f4", [np.nan, np.nan], {"_FillValue": np.nan}),
            ("f8", [0], {"_FillValue": 0}),
            ("f4", [1e20, -7.1, 9.969209968386869e36], {"missing_value": [1e20, -7.1]}),
            ("f4", [-5], {"missing_value": "-5."}),
            ("i4", [-2147483647], {}),
            ("f4", [0.5, 41], {"valid_range": [1.0, 40.0]}),
            ("i2", [0], {"valid_min": np.int16(1)}),
        ):
            self.check(np.array([*bad, *range(1, 41)], dtype), attributes, len(bad))

    def test_packing(self):
        shorts = np.array([-32000, *range(-30000, 30000, 1499)], np.int16)
        for scale, offset in ((np.float32(0.013), np.float32(280.1)), (0.013, 280.1)):
            attributes = {"scale_factor": scale, "add_offset": offset, "_FillValue": -32000}
            self.save("b.nc", {"x": ("n", shorts, attributes)})
            with Dataset(self.root / "b.nc") as file:
                theirs = file["x"][:].compressed()
            self.check(shorts, attributes, 1, lambda _, theirs=theirs: theirs)
        self.check(
            shorts, {"scale_factor": 0.5, "valid_range": [-15000.0, 15000]}, 1, lambda x: x / 2
        )
        self.check(shorts, {"add_offset": 0.5, "valid_min": shorts[1]}, 1, lambda x: x + 0.5)

    def test_unsigned(self):
        stored = np.array([-1, *range(-121, 120, 7)], np.int8)
        attributes = {"_Unsigned": "true", "_FillValue": -1}
        self.check(stored, attributes, 1, lambda x: x.view(np.uint8).astype(np.float32))

    def test_limits_of_a_wider_type_mean_unsigned(self):
        stored = np.array([255, *range(0, 250, 7)]).astype(np.int8)
        limits = {"valid_range": np.int16([0, 250])}
        self.check(stored, limits, 1, lambda x: x.view(np.uint8).astype(np.float32))
        stored = np.array([-32767, *range(0, 65000, 1700)]).astype(np.int16)
        limits = {"valid_min": np.int32(0), "valid_max": np.int32(65535)}
        self.check(stored, limits, 1, lambda x: x.view(np.uint16).astype(np.float32))

    def test_texts_that_are_missing(self):
        x, names = np.linspace(0, 1, 42)[:, None], np.array(["a", "bb"] * 20)
        strings = np.array(["NA", "unknown", *names], object)
        letters = np.char.ljust(["", "?", *names], 3, "-").astype("S3").view("S1").reshape(-1, 3)
        for y in (
            ("n", strings, {"_FillValue": "NA", "missing_value": "unknown"}),
            ("n length", letters, {"_FillValue": b"-", "missing_value": b"?"}),
        ):
            run = self.fit(self.save("a.nc", {"x": ("n", x[:, 0], {}), "y": y}), *XY)
            self.assert_same(run, x[2:], names, "--standardize")
            self.assertIn(b'\\"bb\\"', run.contents)

    def test_values_that_are_not_declared_missing(self):
        variables = climate()
        x, y = climate_rows(variables)
        row = (2 * 5 + 3) * 6 + 4
        for value, pattern in (
            (np.nan, r"a.nc: T\[time=2, lev=1, lat=3, lon=4\] is not a finite"),
            (-9999, "a.nc, variable T: -9999 seems a fill value"),
        ):
            variables["T"][1][2, 1, 3, 4] = value
            self.assert_refused([f"--data={self.save('a.nc', variables)}", *NAMES], pattern)
            dropped = self.fit("a.nc", *NAMES, "--drop-missing")
            expected = self.assert_same(dropped, np.delete(x, row, 0), np.delete(y, row, 0))
        variables["T"][1][2, 1, 3, 4] = np.nan
        variables["rain"][1][2, 4, 3] = variables["rain"][2]["_FillValue"] = -1
        self.assertEqual(self.fit(self.save("a.nc", variables), *NAMES).state, expected.state)


class Plain(NetcdfCase):
    def put_h5(self, name, arrays, **options):
        with h5py.File(self.root / name, "w") as file:
            for key, array in arrays.items():
                file.create_dataset(key, data=array, **options)
        return name

    def test_arrays_mean_what_they_do_in_numpy(self):
        random = np.random.default_rng(0)
        x, y = random.normal(size=(43, 5)), random.normal(size=(43, 2)).astype(">f4")
        self.put_h5("t1.h5", {"x": x[:38], "y": y[:38]}, compression="gzip")
        self.put_h5("t2.h5", {"a": np.ones(7), "x": x[38:], "y": y[38:]})
        run = self.fit("t*.h5", *XY)
        expected = self.assert_same(run, x, y)
        named = self.fit("t*.h5", *XY, "--feature-dims=phony_dim_1,phony_dim_2")
        self.assertEqual(named.state, run.state)
        self.assertEqual(self.loss(run), self.loss(expected))
        self.put_h5("g.h5", {"in/x": x, "out/y": y[:, 0]})
        grouped = self.fit("g.h5", "--input-columns=in/x", "--label-column=out/y")
        self.assert_same(grouped, x, y[:, 0])
        values = self.predict(run, self.put_h5("x.h5", {"a": np.ones((2, 3)), "x": x}))
        np.testing.assert_array_equal(self.predict(expected, "x.h5", "--input-columns=x"), values)
        with Dataset(self.predict(run, "t*.h5", output="out.nc")) as out:
            np.testing.assert_array_equal(out["y"][:], values)

    def test_pictures(self):
        x, y = self.data["x"], self.data["y"]
        self.assert_same(self.fit(self.put_h5("a.h5", {"x": x, "y": y}), *XY), x, y)

    def test_fields(self):
        u, v = np.random.default_rng(0).normal(size=(2, 3, 4, 4))
        self.put_h5("a.h5", {"x": u, "y": v, "z": u[0, 0]})
        self.assert_same(self.fit("a.h5", *XY), u.reshape(-1, 1), v.ravel())
        self.assert_refused(["--data=a.h5", *XY, "--input-columns=x,z"], "z could lie along either")

    def test_matrices_of_one_shape_need_feature_dims(self):
        x, y = np.random.default_rng(0).normal(size=(2, 20, 3)).astype(np.float16)
        self.put_h5("a.h5", {"x": x, "y": y})
        x, y = np.float32(x), np.float32(y)
        self.assert_refused(["--data=a.h5", *XY], "a row for each element along phony_dim_1")
        self.assert_same(self.fit("a.h5", *XY, "--feature-dims=phony_dim_1"), x, y)
        self.assert_same(self.fit("a.h5", *XY, "--feature-dims="), x.reshape(-1, 1), y.ravel())

    def test_other_files_are_not_opened(self):
        self.put_h5("other.h5", {"x": np.ones(9)})
        layout = h5py.VirtualLayout((9,), float)
        layout[:] = h5py.VirtualSource("other.h5", "x", (9,))
        for add in (
            lambda file: file.update(x=h5py.ExternalLink("other.h5", "x")),
            lambda file: file.create_virtual_dataset("g/x", layout),
            lambda file: file.create_dataset("x", (9,), float, external=[("other.h5", 0, 72)]),
        ):
            with h5py.File(self.root / "a.h5", "w") as file:
                add(file)
            self.assert_refused(["--data=a.h5", *XY], "x is (a link to|stored in) another file")

    def test_data_sets_that_are_refused(self):
        x = np.ones((9, 3))
        for y, pattern in (
            (np.ones(8), "other lengths in x than"),
            (np.ones(9, bool), "y is of booleans"),
            (np.ones(9, np.longdouble), "y is of floats that are wider"),
            (np.array([b"ab"] * 9), "y holds strings of a fixed length"),
        ):
            self.assert_refused([f"--data={self.put_h5('a.h5', {'x': x, 'y': y})}", *XY], pattern)

    def test_what_was_not_written_is_no_data(self):
        x, y = np.random.default_rng(0).normal(size=(2, 25))
        for options, rows, pattern in (
            ({}, 0, "y was never written"),
            ({"fillvalue": -1}, 0, "y was never written"),
            ({"chunks": (4,)}, 24, "y was written only in part"),
            ({"chunks": (4,), "compression": "gzip", "fillvalue": 0}, 20, "only in part"),
        ):
            with h5py.File(self.root / self.put_h5("a.h5", {"x": x}), "a") as file:
                file.create_dataset("y", (25,), float, **options)[:rows] = y[:rows]
            self.assert_refused(["--data=a.h5", *XY], pattern)
        with h5py.File(self.root / "a.h5", "a") as file:
            file["y"].attrs["_FillValue"] = 0.0
        self.assert_same(self.fit("a.h5", *XY), x[:20, None], y[:20])

    def test_names_that_netcdf_has_no_room_for(self):
        long = "n" * 256
        for add in (
            lambda file: file.update({long: np.ones(9)}),
            lambda file: file.create_group(f"g/{long}"),
            lambda file: file["x"].attrs.update({long: 1}),
        ):
            with h5py.File(self.root / self.put_h5("a.h5", {"x": np.ones(9)}), "a") as file:
                add(file)
            self.assert_refused(["--data=a.h5"], "has over 255 bytes")
        x, y = np.arange(40.0), np.arange(40.0) ** 2
        self.put_h5("a.h5", {long[1:]: x, "y": y})
        run = self.fit("a.h5", f"--input-columns={long[1:]}", "--label-column=y")
        self.assert_same(run, x[:, None], y)

    def test_a_filter_that_is_missing(self):
        self.put_h5("a.h5", {"x": np.zeros(999), "y": np.zeros(999)}, compression="lzf")
        self.assert_refused(["--data=a.h5", *XY], "x is compressed with a filter")


class Refusals(NetcdfCase):
    def test_names(self):
        self.save("a.nc", climate() | {"note": ("time", np.array(["a"] * 4, object), {})})
        listed = r"; it has T\(time, lev, lat, lon\), heat.*, lat\(lat\).*; with time=4, lev=3"
        for arguments, pattern in (
            ((), "needs --input-columns and --label-column .*" + listed),
            (NAMES[1:], "needs --input-columns to"),
            ((*NAMES, "--label-column=snow"), "no variable 'snow'" + listed),
            ((*NAMES, "--feature-dims=level"), "no dimension 'level'.*" + listed),
            ((*NAMES, "--label-column=T"), "T of a.nc is chosen twice"),
            ((*NAMES, "--input-columns=note"), "note holds texts"),
            ((*NAMES, "--label-column=note,rain"), "must be the only label"),
            ((*NAMES, "--ignore-columns=ps"), "is for tables"),
            (("--data=data", NAMES[2]), "--feature-dims is for NetCDF"),
        ):
            self.assert_refused(["--data=a.nc", *arguments], pattern)

    def test_files_that_do_not_match(self):
        good = climate()
        dims, values, _ = good["T"]
        self.save("t1.nc", good)
        fewer = {name: (d, v[:, :2] if d == dims else v, a) for name, (d, v, a) in good.items()}
        for variables, pattern in (
            (fewer | {"lev": ("lev", np.arange(2), {})}, r"t2.nc has T\(time, lev=2, .* t1.nc has"),
            (good | {"ps": good["area"]}, r"t2.nc has ps\(lat, lon\)"),
            (good | {"T": (dims, values, {"units": "degC"})}, "'degC', but in 'K' in t1.nc"),
            (good | {"lev": ("lev", -good["lev"][1], {})}, "lev falls, but runs the other way"),
            ({"T": good["T"]}, "t2.nc has no variable 'ps'"),
        ):
            self.save("t2.nc", variables)
            self.assert_refused(["--data=t*.nc", *NAMES], pattern)
        self.save("t2.nc", good | {"heat": (dims, values, {"units": "K s^-1"})})
        self.fit("t*.nc", *NAMES)

    def test_truncated_files(self):
        variables = {name: v for name, v in climate().items() if name != "lat_bnds"}
        for kind in FORMATS:
            whole = (self.root / self.save("a.nc", variables, kind)).read_bytes()
            for length in (len(whole) - 1, 50):
                self.put("a.nc", whole[:length])
                self.assert_refused(["--data=a.nc", *NAMES], "a.nc is truncated")
        for contents, pattern in ((b"", "is empty"), (b"<html>Not found", "is no NetCDF")):
            self.assert_refused([f"--data={self.put('a.nc', contents)}", *NAMES], pattern)

    def test_a_lone_record_variable_has_no_padding(self):
        x = np.arange(27, dtype=np.int16).reshape(9, 3)
        variables = {"y": ("k", np.arange(3.0), {}), "x": ("time k", x, {})}
        run = self.fit(self.save("a.nc", variables, FORMATS[0]), *XY, "--feature-dims=")
        self.assert_same(run, x.reshape(-1, 1), np.tile(np.arange(3.0), 9))

    def test_a_damaged_chunk(self):
        x = np.random.default_rng(0).normal(size=9000)
        self.save("a.nc", {"x": ("n", x, {}), "y": ("n", x, {})}, zlib=True)
        contents = bytearray((self.root / "a.nc").read_bytes())
        contents[len(contents) * 3 // 4] ^= 1
        self.assert_refused(
            [f"--data={self.put('a.nc', contents)}", *XY], "damaged: y cannot be read"
        )

    def test_oversized_files(self):
        with Dataset(self.root / "a.nc", "w") as file:
            for dim, size in (("huge", 1 << 40), ("a", 1 << 25), ("b", 1 << 19), ("time", None)):
                file.createDimension(dim, size)
                file.createVariable(f"on_{dim}", "f4", [dim], chunksizes=[64])
            file.createVariable("also_a", "f4", ["a"], chunksizes=[64])
        for x, y, more, pattern in (
            ("huge", "a", (), "the limit is 1 GiB or 1000 times"),
            ("a", "b", ("--feature-dims=a",), "more than the 1048576 columns"),
            ("time", "a", (), "has no records"),
            ("b,also_a", "a", ("--feature-dims=b",), "fit neither in memory nor in a scratch file"),
        ):
            names = (f"--input-columns=on_{x}", f"--label-column=on_{y}")
            self.assert_refused(["--data=a.nc", *names, *more], pattern)

    def test_a_name_is_never_a_url(self):
        name = self.save("a.nc", climate())
        expected = self.fit(name, *NAMES).state
        self.assert_refused([f"--data=file://{self.root}/a.nc#mode=bytes", *NAMES], "is a URL")
        (self.root / "file:").mkdir()
        shutil.copy(self.root / name, self.root / "file:/b.nc#mode=nczarr,file")
        self.assertEqual(self.fit("file:///b.nc#mode=nczarr,file", *NAMES).state, expected)

    def test_a_build_without_the_library(self):
        for path in (BIN / "mgpu_train", *BIN.parent.glob("lib/libmgpu_tools-*")):
            (self.root / path.parent.name).mkdir()
            shutil.copy(path, self.root / path.parent.name)
        result = self.execute("bin/mgpu_train", "--data", self.save("a.nc", climate()), *NAMES)
        self.assert_error(result, 2, "lacks the NetCDF library .*install libnetcdf-dev")


class Predictions(NetcdfCase):
    def setUp(self):
        super().setUp()
        self.model = self.fit(self.save("seen.nc", climate()), *NAMES)

    def inputs(self, times=2, start=0):
        return {
            name: v for name, v in climate(times, start).items() if name not in ("heat", "rain")
        }

    def test_on_the_dimensions_and_coordinates_of_the_input(self):
        files = [self.inputs(2, 10), transposed(self.inputs(3, 12), "T", "time lon lat lev")]
        for i, variables in enumerate(files):
            variables["ps"][1][1, 2, 3] = variables["ps"][2]["_FillValue"] = -1
            self.save(f"t{i}.nc", variables, FORMATS[i])
        x = np.vstack([as_rows(v, ("T", "ps", "lat", "height")) for v in files])
        np.save(self.root / "x.npy", x)
        expected = np.where(x[:, 3:4] == -1, np.nan, self.predict(self.model, "x.npy"))
        np.testing.assert_array_equal(self.predict(self.model, "t*.nc"), expected)
        expected = expected.reshape(5, 5, 6, 4)
        with Dataset(self.predict(self.model, "t*.nc", output="out.nc")) as out:
            heat = out["heat"]
            self.assertEqual((heat.dimensions, heat.units, heat.coordinates), (GRID, "K/s", "area"))
            self.assertEqual(np.ma.count_masked(heat[:]), 2 * 3)
            np.testing.assert_array_equal(
                heat[:].filled(np.nan), np.moveaxis(expected[..., :3], 3, 1)
            )
            np.testing.assert_array_equal(out["rain"][:].filled(np.nan), expected[..., 3])
            np.testing.assert_array_equal(out["time"][:], range(10, 15))
            self.assertTrue(out.dimensions["time"].isunlimited())
            for name in ("lev", "lat", "lat_bnds", "area"):
                np.testing.assert_array_equal(out[name][:], files[0][name][1])
                self.assertEqual(out[name].__dict__, files[0][name][2])

    def test_rows_outside_the_bounds_are_a_variable_on_the_grid(self):
        variables = self.inputs()
        variables["ps"][1][1, 2, 3] = variables["ps"][2]["_FillValue"] = -1
        variables["T"][1][0, :2, 4, 5] = 400
        name, flags = self.save("a.nc", variables), ("--outside-bounds", "--bounds-margin=1")
        expected = np.zeros((2, 5, 6))
        expected[1, 2, 3], expected[0, 4, 5] = np.nan, 2
        with Dataset(self.predict(self.model, name, *flags, output="out.nc")) as out:
            self.assertEqual(out["outside"].dimensions, ("time", "lat", "lon"))
            np.testing.assert_array_equal(out["outside"][:].filled(np.nan), expected)

    def test_files_without_a_time_dimension(self):
        whole = self.inputs()
        whole["T"][2]["coordinates"] = "time"
        for i in (0, 1):
            part = {
                n: (d[4:], v[i], a) if "time" in d else (d, v, a) for n, (d, v, a) in whole.items()
            }
            self.save(f"t{i}.nc", part)
        with (
            Dataset(
                self.predict(self.model, self.save("all.nc", whole), output="a.nc")
            ) as expected,
            Dataset(self.predict(self.model, "t*.nc", output="b.nc")) as out,
        ):
            self.assertEqual(out["heat"].dimensions, ("file", *GRID[1:]))
            for name in ("heat", "time"):
                np.testing.assert_array_equal(out[name][:], expected[name][:])

    def test_other_names_for_the_same(self):
        variables = self.inputs()
        expected = self.predict(self.model, self.save("a.nc", variables))
        self.save("b.nc", {n.upper(): (d.upper(), v, a) for n, (d, v, a) in variables.items()})
        names = ("--input-columns=T,PS,LAT,HEIGHT", "--feature-dims=LEV")
        np.testing.assert_array_equal(self.predict(self.model, "b.nc", *names), expected)
        self.assertIn("--feature-dims", self.predict(self.model, "b.nc", names[0], status=2))
        swapped = self.predict(self.model, "a.nc", "--input-columns=T,lat,ps,height", status=2)
        self.assertIn("puts lat in place 2", swapped)

    def test_a_failure_leaves_the_earlier_output(self):
        first, second = self.inputs(), self.inputs(2, 2)
        self.save("t0.nc", first)
        self.put("out.nc", "earlier")
        no_leap = first["time"][2] | {"calendar": "noleap"}
        for change, pattern in (
            ({"area": ("lat lon", -first["area"][1], {})}, "in the coordinate area"),
            ({"time": ("time", second["time"][1], {"units": "s"})}, "units of the coordinate time"),
            ({"time": (*second["time"][:2], no_leap)}, "units of the coordinate time"),
        ):
            self.save("t1.nc", second | change)
            self.assertIn(pattern, self.predict(self.model, "t*.nc", output="out.nc", status=2))
        self.save("t1.nc", second | {"lev": ("lev", -second["lev"][1], {})})
        self.assertIn("the other way", self.predict(self.model, "t1.nc", output="out.nc", status=2))
        result = self.execute(
            *(
                BIN / "mgpu_predict",
                "--model",
                self.model.folder,
                "--input=t0.nc",
                "--output=out.nc",
            ),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
        )
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"\Amgpu_predict: error: cannot write .*out.nc.*\n\Z")
        self.assertEqual([path.read_text() for path in self.root.glob("out.nc*")], ["earlier"])

    def test_a_profile_is_never_written_upside_down(self):
        run = self.fit("seen.nc", "--input-columns=ps,lat", *NAMES[1:])
        new = self.inputs()
        self.save("new.nc", new | {"lev": ("lev", -new["lev"][1], {})})
        message = self.predict(run, "new.nc", output="out.nc", status=2)
        self.assertIn("lev falls, but runs the other way", message)
        self.assertEqual(list(self.root.glob("out.nc*")), [])

    def test_tables_and_netcdf_meet_by_name(self):
        rows = np.random.default_rng(0).normal(size=(30, 3))
        run = self.fit(self.put("a.csv", csv_text([("a", "b", "m/s"), *rows.tolist()])))
        expected = self.predict(run, "a.csv")[:, 0]
        self.save("a.nc", {"b": ("n", rows[:, 1], {}), "a": ("n", rows[:, 0], {})})
        for data, dims in (("a.nc", ("n",)), ("a.csv", ("row",))):
            with Dataset(self.predict(run, data, output="out.nc")) as out:
                self.assertEqual(out["m_s"].dimensions, dims)
                np.testing.assert_array_equal(out["m_s"][:], expected)

    def test_an_ensemble(self):
        other = self.fit("seen.nc", *NAMES, "--lr=0.1")
        self.tool("ckpt", "import", self.model.checkpoint, other.checkpoint, "both.safetensors")
        self.model.folder = "both.safetensors"
        for what, name in (("spread", "heat_spread"), ("members", "heat")):
            expected = self.predict(self.model, "seen.nc", f"--ensemble={what}")[..., :3]
            path = self.predict(self.model, "seen.nc", f"--ensemble={what}", output="out.nc")
            with Dataset(path) as out:
                found = np.moveaxis(out[name][:], 1, -1)
                np.testing.assert_array_equal(found.reshape(expected.shape), expected)


class Weights(NetcdfCase):
    def test_bare_weights(self):
        random = np.random.default_rng(0)
        dims = {"w1": "h i", "b1": "h", "w2": "o h", "b2": "o", "mean": "i", "i": "i"}
        sizes = {"i": 3, "h": 5, "o": 2}
        w = {
            n: random.normal(size=[sizes[s] for s in d.split()]).astype("f4")
            for n, d in dims.items()
        }
        variables = {name: (dims[name], w[name], {}) for name in dims}
        options = ("import", "--activation=relu", "--input-mean=mean", "--replace")
        for kind in FORMATS[::3]:
            self.tool("ckpt", *options, self.save("w.nc", variables, kind), "m.safetensors")
            saved = load_file(self.root / "m.safetensors")
            self.assertTrue(any(np.array_equal(array, w["w2"].T) for array in saved.values()))
        np.save(self.root / "x.npy", x := random.normal(size=(7, 3)))
        self.tool("predict", "--model=m.safetensors", "--input=x.npy", "--output=y.npy")
        expected = np.maximum((x - w["mean"]) @ w["w1"].T + w["b1"], 0) @ w["w2"].T + w["b2"]
        np.testing.assert_allclose(np.load(self.root / "y.npy"), expected, atol=1e-5)
        direct = self.tool("predict", "--model=w.nc", "--input=x.npy", "--output=y.npy", status=2)
        self.assertIn("mgpu_ckpt import", direct.stderr)
        w["b1"][2] = 9.969209968386869e36
        unwritten = self.tool(
            "ckpt", *options, self.save("w.nc", variables), "m.safetensors", status=2
        )
        self.assertIn("b1", unwritten.stderr)


class StreamingCase(NetcdfCase):
    ARGUMENTS = ("--data=t*.nc", *QUICK, *XY, "--feature-dims=lev", "--threads=1")

    def save_large(self, files):
        """Each has 16 MiB of values, in chunks that run across the rows."""
        random = np.random.default_rng(0)
        x = random.integers(0, 9, (4, 128, 8192)).astype(np.float32)
        y = random.normal(size=(4, 8192)).astype(np.float32)
        y[:, 100:200] = -1
        with Dataset(self.root / "t0.nc", "w") as file:
            for dim, size in zip(("time", "lev", "cell"), x.shape, strict=True):
                file.createDimension(dim, size)
            chunked = {"zlib": True, "complevel": 1, "chunksizes": (3, 50, 1000)}
            file.createVariable("x", "f4", ("time", "lev", "cell"), **chunked)[:] = x
            file.createVariable("y", "f4", ("time", "cell"), fill_value=-1)[:] = y
        for i in range(1, files):
            (self.root / f"t{i}.nc").symlink_to("t0.nc")
        return np.tile(x.swapaxes(1, 2)[y != -1], (files, 1)), np.tile(y[y != -1], files)


class Streaming(StreamingCase):
    def test_data_larger_than_the_memory_resumes_bit_for_bit(self):
        x, y = self.save_large(4)
        limit = self.little_memory(48 * MIB)
        (self.root / "scratch").mkdir()
        self.env["TMPDIR"] = str(self.root / "scratch")
        self.train_in("run", *self.ARGUMENTS, "--steps=3", **limit)
        self.assert_same(self.train_in("run", *self.ARGUMENTS, **limit), x, y)
        self.assertEqual(os.listdir(self.root / "scratch"), [])

    def test_several_processes_read_one_file_each_or_a_part_of_one(self):
        x, y = self.save_large(4)
        self.env["OMP_NUM_THREADS"] = "3"
        run = self.train(*self.ARGUMENTS)
        self.assert_same(run, x, y)
        self.assertIn(f"1600 of {len(y) + 1600} rows have a missing value", run.stderr)

    def test_a_full_scratch_disk(self):
        self.save_large(2)
        result = self.start(
            *self.ARGUMENTS,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, MIB)),
        )
        self.assert_error(result, 2, "cannot write the rows of t.*; set TMPDIR")


class Ranks(StreamingCase):
    def test_each_rank_streams_and_resumes(self):
        x, y = self.save_large(2)
        np.savez(self.root / "same.npz", x=x, y=y)
        expected = self.fit("same.npz", launcher=mpirun(2)).state
        self.train_in("run", *self.ARGUMENTS, "--steps=3", launcher=mpirun(2))
        self.assertEqual(self.train_in("run", *self.ARGUMENTS, launcher=mpirun(2)).state, expected)


class Damage(NetcdfCase):
    def test_a_file_on_which_the_library_hangs(self):
        with h5py.File(self.root / "a.h5", "w") as file:
            file["group/loop"] = file
        self.assert_refused(["--data=a.h5", *XY], "a.h5 is damaged")

    def test_random_damage_gives_one_line(self):
        random = np.random.default_rng(0)
        for kind in FORMATS:
            whole = np.fromfile(self.root / self.save("a.nc", climate(), kind, zlib=True), np.uint8)
            reach = len(whole) if kind == "NETCDF4" else 1000
            for i in range(400 if kind == "NETCDF4" else 100):
                damaged = whole.copy()
                damaged[random.integers(4, reach, 3)] = random.choice([0, 1, 127, 128, 255], 3)
                damaged.tofile(self.root / f"{kind}-{i}.nc")
        names = [path.name for path in self.root.glob("*-*.nc")]
        with ThreadPoolExecutor(2) as pool:
            results = pool.map(
                lambda name: self.start("--dry-run", f"--data={name}", *NAMES), names
            )
        for name, result in zip(names, results, strict=True):
            if result.returncode != 0:
                self.assert_error(result, 2, name)


if __name__ == "__main__":
    unittest.main()
