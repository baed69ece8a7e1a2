"""Each reader beside the quickest other way to the same numbers, in processor time.

    python benchmarks/readers.py [--quick]

Text races pandas, PyArrow, numpy.loadtxt and, if it is installed, Polars; they are told the layout, which forestep has
to find. A binary format is bound by its library, so its row also gives that library's share of forestep's time.
The targets are shares of the usual way's time, which is pandas' for text.
Real exports come from FORESTEP_DATA. The exit status is 1 if results differ or a target is missed.
"""

import importlib.util
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io
from _timing import process, quick_option
from python_calamine import CalamineWorkbook

from forestep.readers import read

TEXT_TARGET, LIBRARY_TARGET, MEMORY_TARGET = 0.5, 1.2, 1.2
SMALL_TEXT_BYTES, SMALL_TEXT_TARGET = 2**20, 0.75  # finding the layout takes half a millisecond, whatever the size
# The lines above the numbers, and the separator.
TEXT_EXPORTS = {
    "formats/vicon_csv/devices_delsys_emg.csv": (5, ","),
    "formats/delsys/discover170.csv": (7, ","),
    "formats/delsys/emgworks.csv": (1, ","),
    "formats/xsens_mt/MT_012005D6_031-000_00B421AF.txt": (6, "\t"),
    "formats/movella_dot/LF3_20241209_1137.csv": (12, ","),
    "formats/opensim/subject01_walk1_grf.mot": (7, "\t"),
    "formats/opensim/subject01_walk1.trc": (6, "\t"),
    "formats/forceplate_text/kistler_bioware_two_plates.txt": (19, "\t"),
    "formats/dephy/Data2026-04-16_13h06m32s_.csv": (1, ","),
    "knee-mocap/Lknee trial 271.txt": (5, "\t"),
    "hugadb-originals/HuGaDB_v2_various_01_02.txt": (4, "\t"),
}


class Case(NamedTuple):
    name: str
    path: Path
    others: dict[str, Callable]  # the first is the usual way, and the target is a share of its time
    target: float
    library: Callable | None = None  # the call that forestep makes


def text_case(name, path, skipped=1, separator=",", decimal="."):
    arrow_options = (
        pa.csv.ReadOptions(use_threads=False, skip_rows=skipped, autogenerate_column_names=True),
        pa.csv.ParseOptions(delimiter=separator),
        pa.csv.ConvertOptions(decimal_point=decimal),
    )
    others = {
        "pandas": partial(pd.read_csv, path, sep=separator, decimal=decimal, skiprows=skipped, header=None),
        "PyArrow": partial(pa.csv.read_csv, path, *arrow_options),
        "loadtxt": partial(np.loadtxt, path, delimiter=separator, skiprows=skipped),
    }
    if importlib.util.find_spec("polars"):
        import polars

        options = {"separator": separator, "skip_lines": skipped, "has_header": False, "decimal_comma": decimal == ","}
        others["Polars"] = partial(polars.read_csv, path, **options)
    return Case(name, path, others, SMALL_TEXT_TARGET if path.stat().st_size < SMALL_TEXT_BYTES else TEXT_TARGET)


def parquet_case(name, path):
    def bare():
        return pa.parquet.ParquetFile(path).read(use_threads=False)

    others = {"pandas": partial(pd.read_parquet, path, use_threads=False), "PyArrow": bare}
    return Case(name, path, others, LIBRARY_TARGET, bare)


def matlab_case(name, path):
    bare = partial(scipy.io.loadmat, path, struct_as_record=False)
    others = {"loadmat to dicts": partial(scipy.io.loadmat, path, simplify_cells=True), "loadmat": bare}
    return Case(name, path, others, LIBRARY_TARGET, bare)


def simulated_table(rows, channels=24):
    values = np.random.default_rng(0).normal(size=(rows, channels))
    frame = pd.DataFrame(values, columns=[f"channel_{index}" for index in range(channels)])
    frame.insert(0, "time_s", np.arange(rows) / 1000)
    return frame


def generated_cases(folder, rows):
    frame = (exact := simulated_table(rows)).round(6)
    tables = {
        "commas": (frame, {}),
        "decimal commas": (frame, {"sep": ";", "decimal": ","}),
        "spaces": (frame, {"sep": " "}),
        "with labels": (frame.assign(mode="stairs_up"), {}),
        "17 digits": (exact, {}),
        "exponents": (frame, {"float_format": "%.6e"}),
        "counts": ((1000 * frame).round().astype(int).rename(columns={"time_s": "time_ms"}), {}),
        "3 channels": (simulated_table(6 * rows, 3).round(6), {}),
        "300 channels": (simulated_table(rows // 12, 300).round(6), {}),
    }
    for name, (table, options) in tables.items():
        table.to_csv(path := folder / f"{name}.csv", index=False, **options)
        yield text_case(f"table, {name}", path, 1, options.get("sep", ","), options.get("decimal", "."))
    frame.to_parquet(path := folder / "table.parquet")
    yield parquet_case("Parquet", path)
    arrays = {"time_s": frame["time_s"].to_numpy(), "signals": frame.to_numpy()[:, 1:]}
    scipy.io.savemat(path := folder / "table.mat", arrays, do_compression=True)
    yield matlab_case("MATLAB", path)
    frame[: rows // 20].to_excel(path := folder / "table.xlsx", index=False)
    others = {
        "pandas": partial(pd.read_excel, path, engine="calamine"),
        "calamine": (bare := partial(bare_sheet, path)),
    }
    yield Case("Excel", path, others, LIBRARY_TARGET, bare)


def bare_sheet(path):
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def bare_bag(path):
    from rosbags.highlevel import AnyReader

    with AnyReader([path]) as bag:
        return [bag.deserialize(raw, connection.msgtype) for connection, _, raw in bag.messages()]


def real_cases(data):
    import ezc3d
    import pyxdf

    for name, layout in TEXT_EXPORTS.items():
        yield text_case(Path(name).name, data / name, *layout)
    yield parquet_case("s01_00.parquet", data / "stairs/s01_00.parquet")
    yield matlab_case("mobilised_HA001_data.mat", data / "formats/mat/mobilised_HA001_data.mat")
    for path in (data / "formats/c3d/qualisys_type2_emg.c3d", data / "formats/c3d/bts_type2_emg_y_up.c3d"):
        others = {"ezc3d with plates": partial(ezc3d.c3d, str(path), extract_forceplat_data=True)}
        yield Case(path.name, path, others, LIBRARY_TARGET, partial(ezc3d.c3d, str(path)))
    path = data / "formats/xdf/clock_resets.xdf"
    bare = partial(pyxdf.load_xdf, path, dejitter_timestamps=False)
    yield Case(path.name, path, {"pyxdf": bare}, LIBRARY_TARGET, bare)
    for path in (data / "formats/ros/ardrone_imu.bag", data / "formats/ros/sparkfun_razor_converted_mcap"):
        yield Case(path.name, path, {"rosbags": partial(bare_bag, path)}, LIBRARY_TARGET, partial(bare_bag, path))


def fields_of(messages, name):
    try:
        return np.array(list(map(attrgetter(name), messages)))
    except AttributeError:  # another topic's
        return None


def columns_in(result, channels):
    """Every run of numbers in whatever a library returns. ROS messages are asked for forestep's `channels`."""
    if isinstance(result, list) and result and hasattr(result[0], "__msgtype__"):
        kinds = dict.fromkeys(map(type, result))
        result = [fields_of([own for own in result if type(own) is kind], name) for kind in kinds for name in channels]
    elif isinstance(result, list) and result and isinstance(result[0], list):  # a sheet's rows
        result = pd.DataFrame(result[1:])
    elif hasattr(result, "to_pandas"):
        result = result.to_pandas()
    if isinstance(result, pd.DataFrame):
        yield from (pd.to_numeric(column, errors="coerce").to_numpy(float) for _, column in result.items())
    elif isinstance(result, np.ndarray) and result.dtype.kind in "fiu":
        if result.size > 1:
            for axis, length in enumerate(result.shape):
                yield from np.moveaxis(result, axis, -1).reshape(-1, length) if length >= 10 else ()
    elif isinstance(result, list | tuple) or (isinstance(result, np.ndarray) and result.dtype == object):
        for item in result.flat if isinstance(result, np.ndarray) else result:
            yield from columns_in(item, channels)
    elif hasattr(result, "_fieldnames") or hasattr(result, "keys"):
        for item in (vars(result) if hasattr(result, "_fieldnames") else result).values():
            yield from columns_in(item, channels)


def agrees(recording, result):
    """Whether each of forestep's channels is one of the other's columns, row for row, wherever it has a value."""
    # A C3D file's plates are worked out, not read, and the tests compare them.
    streams = [s for s in recording.streams.values() if (recording.format, s.name) != ("C3D", "plates")]
    theirs = list(columns_in(result, {name for stream in streams for name in stream.channels}))
    for stream in streams:
        for ours in stream.values.T:
            if not len(known := np.flatnonzero(np.isfinite(ours))):
                continue
            middle, close = known[len(known) // 2], partial(np.allclose, rtol=1e-11, atol=0)  # pandas rounds loosely
            candidates = (c for c in theirs if len(c) > known[-1] and abs(c[middle] - ours[middle]) < 1e-6)
            if not any(close(ours[known], column[known]) for column in candidates):
                return False
    return True


def able_others(case):
    """Those that give forestep's numbers. The first must; the rest may fail on ragged rows, padding or labels."""
    recording, able = read(case.path), {}
    for name, other in case.others.items():
        try:
            result = other()
        except Exception:  # each library has errors of its own
            result = None
        if agrees(recording, result):
            able[name] = other
        elif not able:
            sys.exit(f"{case.name}: forestep and {name} give different numbers.")
    return able


def best_ms(jobs, repeats):
    """Processor time of each job's best run, taken in turns so that all meet the same machine."""
    times_s = np.empty((repeats, len(jobs)))
    for row in times_s:
        for index, job in enumerate(jobs):
            start = time.process_time()
            job()
            row[index] = time.process_time() - start
    return list(1e3 * times_s.min(axis=0))


def meets_target(case, quick):
    repeats = 2 if quick else 5 if case.path.stat().st_size > SMALL_TEXT_BYTES else 15
    others = able_others(case)
    jobs = list(dict.fromkeys([*others.values(), *filter(None, [case.library])]))
    ours_ms, *jobs_ms = best_ms([partial(read, case.path), *jobs], repeats)
    ratios = {name: ours_ms / jobs_ms[jobs.index(other)] for name, other in others.items()}
    usual, quickest = next(iter(ratios)), max(ratios, key=ratios.get)
    row = f"{case.name:36} {ours_ms:7.1f} ms   " + ", ".join(
        f"{ratios[name]:.2f} of {name}" for name in dict.fromkeys([usual, quickest])
    )
    if case.library:
        row += f"; {min(jobs_ms[jobs.index(case.library)] / ours_ms, 1):.0%} in the library"
    print(row, flush=True)
    return ratios[usual] <= case.target


def memory_ratio(folder, size_bytes):
    """What a process that reads a large table takes beyond one that reads a small one, over its arrays' size."""
    tails = [line.partition(",")[2] for line in simulated_table(20_000).round(6).to_csv(index=False).splitlines()]
    peaks_mb = []
    for path, least_bytes in ((folder / "small.csv", 10**6), (folder / "large.csv", size_bytes)):
        with path.open("w") as file:
            file.write(f"time_s,{tails[0]}\n")
            rows = 0
            while file.tell() < least_bytes:
                file.write("".join(f"{(rows + row) / 1000},{tail}\n" for row, tail in enumerate(tails[1:])))
                rows += len(tails) - 1
        peaks_mb.append(process("-c", f"import forestep, time; kept = forestep.read(r'{path}'); time.sleep(0.2)")[1])
    arrays_mb, growth_mb = rows * 25 * 8 / 1e6, peaks_mb[1] - peaks_mb[0]
    print(f"A table of {size_bytes / 1e6:.0f} MB gives {arrays_mb:.0f} MB of arrays, and takes {growth_mb:.0f} MB.")
    return growth_mb / arrays_mb


def main():
    quick = quick_option(__doc__)
    os.environ["POLARS_MAX_THREADS"] = "1"
    logging.getLogger("pyxdf").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        cases = list(generated_cases(Path(scratch), 2400 if quick else 60_000))
        if data := os.environ.get("FORESTEP_DATA"):
            cases += real_cases(Path(data))
        missed = [case.name for case in cases if not meets_target(case, quick)]
        missed += ["memory"] * (memory_ratio(Path(scratch), 10**7 if quick else 10**9) > MEMORY_TARGET)
    if missed and not quick:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
