"""Plain tables as people save them, typed sheets, DataFrames and finding a column."""

import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers.exports import ROWS, A, B, lines

from forestep.errors import ForestepError
from forestep.readers import describe, find_channel, from_frame, numbers, read, read_sheet, text
from forestep.readers.rows import RowParser

HEADER = "time_s,acc,gyro\n"
BODY = lines("{t},{a},{b}")


def table(tmp_path, content, **options):
    (tmp_path / "a.csv").write_text(content, encoding="utf-8")
    return read(tmp_path / "a.csv", **options).streams["table"]


def timed(name, stamp):
    return f"{name},acc,gyro\n" + "".join(f"{stamp(i)},{A[i]},{B[i]}\n" for i in range(ROWS))


SAME_AS_CLEAN = {
    "semicolons and decimal commas": (HEADER + BODY).replace(",", ";").replace(".", ","),
    "bars": (HEADER + BODY).replace(",", "|"),
    "aligned with spaces": "  time_s   acc   gyro\n" + lines("{t:8.2f} {a:9.4f} {b:10.4f}"),
    "title": "Stair test, 1 March\nSubject,3\n\n" + HEADER + BODY,
    "padded title": "Stair test,,\n2024,,\n,,\n" + HEADER + BODY,
    "comments": "# a, b, c\n// more\n" + HEADER + "# note\n" + BODY + "# end\n",
    "header in a comment": "# time_s acc gyro\n" + BODY.replace(",", " "),
    "units row": "time,acc,gyro\n[s],[g],[deg/s]\n" + BODY,
    "units in the header": "Time (s), ACC [g] , Gyro (°/s)\n" + BODY,
    "wrapped header": 'time_s,"acc\n(g)","gyro\n(deg/s)"\n' + BODY,
    "empty rows": HEADER + "\n" + BODY.replace("\n0.2,", "\n,,\n  \n\n0.2,") + ",,\n,,\n",
    "trailing separators": HEADER + BODY.replace("\n", ",\n"),
    "pandas index": "," + HEADER + lines("{i},{t},{a},{b}"),
    "time last": "acc,gyro,time_s\n" + lines("{a},{b},{t}"),
    "typographic minus": HEADER + BODY.replace("-", "\u2212"),
    "ms": timed("time_ms", lambda i: 10 * i),
    "ms, not stated": timed("Time", lambda i: 10 * i),
    "us": timed("Timestamp (µs)", lambda i: 10_000 * i),
    "unix seconds": timed("timestamp", lambda i: f"{1.7e9 + i / 100:.2f}"),
    "unix nanoseconds": timed("timestamp", lambda i: 17 * 10**17 + i * 10**7),
    "iso dates": timed("time", lambda i: f"2024-03-01T10:00:00.{10 * i:03d}+01:00"),
    "local dates over midnight": timed(
        "Date Time", lambda i: f"01/02/2024 23:59:59.{70 + i}" if i < 30 else f"02/02/2024 00:00:00.{i - 30:02d}"
    ),
    "time of day": timed("time", lambda i: f"1:05:09.{i:02d} PM"),
    "wrapping 16-bit ms": timed("time_ms", lambda i: (65_300 + 10 * i) % 2**16),
    "wrapping 32-bit us": timed("time_us", lambda i: (2**32 - 200_000 + 10_000 * i) % 2**32),
    "wrapping counter": "# Sampling rate: 100 Hz\n" + timed("counter", lambda i: (230 + i) % 256),
}


@pytest.mark.parametrize("variant", SAME_AS_CLEAN)
def test_a_table_as_people_save_it_equals_the_clean_one(tmp_path, variant):
    stream = table(tmp_path, SAME_AS_CLEAN[variant])
    assert [find_channel(stream.channels, name) for name in ("acc", "gyro")] == [0, 1]
    np.testing.assert_array_equal(stream.values, np.column_stack([A, B]))
    np.testing.assert_allclose(stream.times_s, np.arange(ROWS) / 100, atol=1e-6)
    assert stream.rate_hz == 100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no data rows"),
        (HEADER + BODY + "0.6,1", "cut off in line 62"),
        (HEADER + BODY + "0.1,1,1\n", "backwards at data row 61"),
        (HEADER + BODY + "0.6,oops,1\n", 'line 62, column "acc": "oops"'),
        (HEADER + BODY.replace("\n0.2,", "\n,"), "data row 21 has no time"),
        (HEADER + BODY.replace("\n0.2,", "\n0.195,1\n0.2,"), "line 22 .* 2 of the header's 3"),
        (HEADER + BODY.replace(".", ","), "decimal marks"),
        (HEADER + lines("{t},{a} g,{b}"), "is not a number"),
        ("a\tb\n" + "1,234\t12\n" * 9, "thousands"),
        ("a;b\n" + "1.234;7.956\n822;-1.440\n" * 9, "thousands"),
        (timed("time", lambda i: i), "names no unit"),
        (timed("time", lambda i: f"10:00:{i // 20:02d}"), "rounded so far"),
        ("acc,gyro\n1,2\n,\n3,4\n", "empty row after data row 1"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(ForestepError, match=message):
        table(tmp_path, content)


def test_blanks_and_lost_rows_keep_their_place(tmp_path):
    stream = table(tmp_path, "time_s,x,mode\n0,1,a\n0.01,,\n0.02,#N/A, b \n0.03,4,none\n0.06,5,a\n0.07,6,a\n")
    np.testing.assert_array_equal(stream.values[:, 0], [1, np.nan, np.nan, 4, 5, 6])
    assert (stream.rate_hz, list(stream.text["mode"])) == (100, ["a", None, "b", "none", "a", "a"])
    assert describe(read(tmp_path / "a.csv"))["streams"][0]["gaps"] == [{"after_s": 0.03, "lost_rows": 2}]


def test_no_rate_is_invented(tmp_path):
    content = "acc,gyro\n" + lines("{a},{b}")
    assert (table(tmp_path, content).rate_hz, table(tmp_path, content).times_s) == (None, None)
    assert table(tmp_path, content, rate_hz=50).times_s[-1] == pytest.approx(59 / 50)
    assert table(tmp_path, HEADER + BODY, rate_hz=50).rate_hz == 100
    grouped = "Sampling rate: 1,000 Hz\n" + content.replace(",", "\t")
    assert (table(tmp_path, grouped).rate_hz, table(tmp_path, grouped, rate_hz=1000).rate_hz) == (None, 1000)


@pytest.mark.parametrize("rate_hz", [56.35, 60, 100, 148.148, 400, 480, 600, 700, 1259.26, 2000])
@pytest.mark.parametrize("flaw", ["rounded to ms", "jitter", "losses", "bursts", "pause"])
def test_the_rate_survives_flawed_stamps(rate_hz, flaw):
    rng = np.random.default_rng(0)
    ticks = np.arange(6000.0)
    stamps = {
        "rounded to ms": np.round(ticks / rate_hz, 3),
        "jitter": (ticks + rng.uniform(-0.35, 0.35, len(ticks))) / rate_hz,
        "losses": ticks[rng.random(len(ticks)) > 0.2] / rate_hz,
        "bursts": (ticks // 4 * 4 + ticks % 4 * 0.01) / rate_hz,
        "pause": np.delete(ticks, slice(1000, 3000)) / rate_hz,
    }[flaw]
    stream = from_frame(pd.DataFrame({"time_s": stamps, "x": rng.normal(size=len(stamps))}), "a").streams["table"]
    assert stream.rate_hz == pytest.approx(rate_hz, rel=1e-3)
    assert stream.samples == len(stamps) and (np.diff(stream.times_s) > 0).all()


def test_blocks_join_up(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_HEAD_BYTES", 100)
    monkeypatch.setattr(text, "_BLOCK_BYTES", 70)
    labels = [""] * 50 + ["7"] * 20 + ['"up,\nfast"'] * 30
    content = "time_s,x,mode\n" + "".join(f"{i / 100},{i},{label}\n" for i, label in enumerate(labels))
    stream = table(tmp_path, content)
    np.testing.assert_array_equal(stream.values[:, 0], np.arange(100))
    assert list(stream.text["mode"]) == [None] * 50 + ["7"] * 20 + ["up,\nfast"] * 30


@given(
    st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=3, max_size=30),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_what_pandas_writes_comes_back_to_the_last_bit(tmp_path_factory, rows, marks):
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(time_s=np.arange(len(rows)) / 100)
    content = frame.to_csv(sep=marks[0], decimal=marks[1], index=False)
    np.testing.assert_array_equal(table(tmp_path_factory.mktemp("t"), content).values, np.array(rows))


@pytest.mark.parametrize("separator", [",", "   "])
def test_long_numbers_equal_pythons_own_reading(tmp_path, separator):
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000) * 10.0 ** rng.integers(-70, 70, 4000)
    cells = [[repr(float(value)), f"{value:.18e}", f"{value:.25f}", f"{value:+.9E}"] for value in values]
    stream = table(tmp_path, "".join(separator.join(row) + "\n" for row in ["abcd", *cells]))
    np.testing.assert_array_equal(stream.values, [[float(cell) for cell in row] for row in cells])


@pytest.mark.parametrize(("separator", "decimal", "cell"), [(",", ".", "{}"), (";", ",", " {} "), (",", ",", '"{}"')])
def test_a_number_of_any_length_equals_pythons_own_reading(tmp_path, separator, decimal, cell):
    digits = "9876543210" * 4
    cells = [
        f"{sign}{digits[:whole]}{'.' * bool(decimals)}{digits[3 : 3 + decimals]}{power}"
        for whole, decimals, sign, power in product(range(35), range(35), ["", "-", "+"], ["", "e-5"])
        if whole or decimals
    ]
    written = [cell.format(number.replace(".", decimal)) for number in ["0.5", *cells]]
    stream = table(tmp_path, f"a{separator}b\r\n" + "".join(f"{number}{separator}{number}\r\n" for number in written))
    np.testing.assert_array_equal(stream.values[1:].T, [list(map(float, cells))] * 2)


@pytest.mark.parametrize("cell", ["1.5.2", "1-2", "--1", "1e", "1e+", ".", "1.5\r2", "1.5 2", "nano", "1" * 32 + "x"])
def test_what_only_starts_as_a_number_is_refused(tmp_path, cell):
    with pytest.raises(ForestepError, match='line 4002, column "b"'):
        table(tmp_path, "a,b\n" + "0.25,0.75\n" * 4000 + f"1,{cell}\n" + "0.25,0.75\n" * 9)


@pytest.mark.parametrize(
    ("row", "message"),
    [("1", "line 4002 has 1 of"), ("1  2  3", "line 4002 has 3 cells"), ("1  x", "line 4002, column")],
)
def test_a_wrong_row_among_padded_columns_is_named(tmp_path, row, message):
    with pytest.raises(ForestepError, match=message):
        table(tmp_path, "   a     b\n" + "0.25  0.75\n" * 4000 + f"{row}\n" + "0.25  0.75\n" * 9)


def test_pyarrow_is_left_holding_nothing_of_pythons(monkeypatch):
    held, freed, read_csv = [], [], pyarrow.csv.read_csv

    class Block(bytes):
        def __del__(self):
            freed.append(len(self))

    def read_and_hold(source, *options):
        held.append(source)  # as a thread does that has yet to finish
        return read_csv(source, *options)

    monkeypatch.setattr(pyarrow.csv, "read_csv", read_and_hold)
    RowParser(text.Text.of(BODY.encode()), 0, ["t", "a", "b"]).parse(Block)
    assert len(held) == len(freed) == 1


def test_bytes_that_are_no_utf8_are_refused_far_into_a_file(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"a,b\n" + b"0.25,0.75\n" * 10_000 + b"# caf\xe9\n1,2\n")
    with pytest.raises(ForestepError, match="Save it as UTF-8"):
        read(tmp_path / "a.csv")


def test_frames_and_parquet_follow_the_same_rules(tmp_path):
    index = pd.date_range("2024-03-01", periods=ROWS, freq="10ms")
    frame = pd.DataFrame({"acc": A.astype("f4"), "mode": pd.Categorical(["up", None] * (ROWS // 2))}, index)
    frame.to_parquet(tmp_path / "a.parquet")
    for recording in (from_frame(frame, "a"), read(tmp_path / "a.parquet")):
        stream = recording.streams["table"]
        assert (recording.name, stream.rate_hz, stream.channels, stream.values.dtype) == ("a", 100, ("acc",), "f4")
        assert list(stream.text["mode"][:2]) == ["up", None]


def test_files_in_a_folder_share_their_calendar(tmp_path):
    (tmp_path / "imu.csv").write_text(timed("timestamp", lambda i: f"{1.7e9 + i / 100:.2f}"))
    (tmp_path / "emg.csv").write_text(timed("time", lambda i: f"2023-11-14 22:13:20.{250 + i}"))
    (tmp_path / "README.txt").write_text("Second visit")
    (tmp_path / "button.csv").write_text("Timestamp (us),Pressed\n")
    starts = {name: stream.times_s[0] for name, stream in read(tmp_path).streams.items()}
    assert starts == {"imu": 0, "emg": pytest.approx(0.25)}


def test_a_typed_sheet(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("Labels, March\n\n Start (s);END ; Label\n0,5;1.25;up\n;;\n2;;montée\nsoon;3;\n", "utf-8-sig")
    frame = read_sheet(path)
    assert list(frame["label"]) == ["up", "montée", ""]
    np.testing.assert_array_equal(numbers(frame, "end"), [1.25, np.nan, 3])
    with pytest.raises(ForestepError, match='row 7, column "start": "soon"'):
        numbers(frame, "start")


def test_find_channel():
    names = ["Gyr_Y (deg/s)", "EMG (left)", "EMG (right)", "x", "X", "f (N)", "f (V)"]
    assert [find_channel(names, name) for name in (" gyr y", "emg (LEFT)", "X", "emg", "F (n)")] == [0, 1, 4, None, 5]
    with pytest.raises(ForestepError, match="could be"):
        find_channel(names, "f")


def test_importing_the_readers_loads_no_library():
    code = "import sys, forestep.readers; sys.exit(bool({'pandas', 'pyarrow', 'scipy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
