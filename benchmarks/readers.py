"""Reading a text table of 100 MB, beside the library call that turns its bytes into numbers.

    python benchmarks/readers.py [--quick]

The libraries are told the layout, and forestep has to find it. PyArrow's time includes the step to NumPy arrays. It
cannot read padded columns, so pandas stands in there. The exit status is 1 if forestep takes over 1.2 times as long.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from _timing import process, quick_option, race, show

from forestep.readers import read

TARGET = 1.2
CHANNELS, REPEATED_ROWS = 24, 2000
# The separator, the decimal mark, how a number is written, and a label.
LAYOUTS = {
    "commas": (",", ".", "{:.6f}", None),
    "tabs, with a column of labels": ("\t", ".", "{:.6f}", "walk"),
    "semicolons and decimal commas": (";", ",", "{:.6f}", None),
    "padded with spaces": (" ", ".", "{:11.6f}", None),
}


def write_table(path, size_bytes, separator, decimal, cell, label):
    values = np.random.default_rng(0).normal(0, 30, (REPEATED_ROWS, CHANNELS))
    tails = [separator.join([*map(cell.format, row), *filter(None, [label])]) for row in values]
    with path.open("w") as file:
        print("time_s", *(f"x{index}" for index in range(CHANNELS)), *["mode"] * bool(label), sep=separator, file=file)
        rows = 0
        while file.tell() < size_bytes:
            lines = (f"{(rows + row) / 1000:.3f}{separator}{tail}\n" for row, tail in enumerate(tails))
            file.write("".join(lines).replace(".", decimal))
            rows += len(tails)


def with_pyarrow(path, separator, decimal):
    parse, convert = pyarrow.csv.ParseOptions(delimiter=separator), pyarrow.csv.ConvertOptions(decimal_point=decimal)
    return [column.to_numpy() for column in pyarrow.csv.read_csv(path, None, parse, convert).columns]


def peak_mb(path):
    return process("-c", f"import forestep, time; kept = forestep.read(r'{path}'); time.sleep(0.2)")[1]


def main():
    quick, missed = quick_option(__doc__), []
    size_bytes = 10**6 if quick else 10**8
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "table.txt"
        for name, (separator, decimal, cell, label) in LAYOUTS.items():
            write_table(path, size_bytes, separator, decimal, cell, label)
            pandas = partial(pd.read_csv, path, sep=r"\s+" if separator == " " else separator, decimal=decimal)
            libraries = {"PyArrow": partial(with_pyarrow, path, separator, decimal)} if separator != " " else {}
            seconds = race({"forestep": partial(read, path), **libraries, "pandas": pandas}, rounds=7)
            show(name, seconds)
            np.testing.assert_allclose(read(path).streams["table"].values, pandas().filter(like="x"), rtol=1e-12)
            missed += [name] * (seconds["forestep"] > TARGET * seconds.get("PyArrow", seconds["pandas"]))
        for size in (size_bytes // 100, size_bytes, 3 * size_bytes):
            write_table(path, size, *LAYOUTS["commas"])
            print(f"A process that reads {size / 1e6:g} MB takes {peak_mb(path):.0f} MB.")
    if missed and not quick:
        sys.exit(f"Over {TARGET} times the library's time: {', '.join(missed)}")


if __name__ == "__main__":
    main()
