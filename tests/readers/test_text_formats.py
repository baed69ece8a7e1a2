"""Each vendor's text layout: as exported, as saved again, and damaged."""

import csv
import io
import json
import random
import re

import numpy as np
import pytest
from readers.exports import TEXT_EXPORTS, A, lines

from forestep.errors import ForestepError
from forestep.readers import describe, read


def cells_of(text):
    rows = csv.reader(io.StringIO(text), delimiter="\t" if "\t" in text else ",", skipinitialspace=True)
    return [row for row in rows if not (row and row[0].startswith("sep="))]


def spreadsheet(text, separator, decimal=".", quoting=csv.QUOTE_MINIMAL):
    """Every row padded to one width, as a spreadsheet saves it."""
    rows = cells_of(text)
    rows = [[c.replace(".", decimal) if re.fullmatch(r"[-+\d.E]+", c) else c for c in row] for row in rows]
    saved = io.StringIO()
    width = max(map(len, rows))
    csv.writer(saved, delimiter=separator, quoting=quoting).writerows(row + [""] * (width - len(row)) for row in rows)
    return saved.getvalue()


SAVED_AGAIN = {
    "as exported": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "ansi": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip("\n").encode(),
    "excel csv": lambda text: spreadsheet(text, ",").encode("utf-8-sig"),
    "excel in europe": lambda text: spreadsheet(text, ";", ",").encode("cp1252"),
    "excel unicode text": lambda text: spreadsheet(text, "\t", ",").encode("utf-16"),
    "all quoted": lambda text: spreadsheet(text, ",", ",", csv.QUOTE_ALL).encode(),
}


def assert_holds_the_signal(recording, format):
    _, name, channel, unit, rate_hz = TEXT_EXPORTS[format]
    stream = recording.streams[name]
    index = stream.channels.index(channel)
    np.testing.assert_array_equal(stream.values[:, index], A)
    np.testing.assert_allclose(stream.times_s, np.arange(len(A)) / rate_hz, atol=1e-6)
    assert (stream.units[index], stream.rate_hz) == (unit, pytest.approx(rate_hz))
    assert "Roe" not in json.dumps(describe(recording))


@pytest.mark.parametrize("saving", SAVED_AGAIN)
@pytest.mark.parametrize("format", TEXT_EXPORTS)
def test_an_export_reads_the_same_however_it_was_saved(tmp_path, format, saving):
    path = tmp_path / "essai n° 1 (é).TXT"
    path.write_bytes(SAVED_AGAIN[saving](TEXT_EXPORTS[format][0]))
    assert_holds_the_signal(read(path), format)


@pytest.mark.parametrize("format", TEXT_EXPORTS)
def test_an_export_saved_as_a_workbook(tmp_path, format):
    import openpyxl

    book = openpyxl.Workbook()
    for row in cells_of(TEXT_EXPORTS[format][0]):
        book.active.append([float(cell) if re.fullmatch(r"-?\d[-+\d.E]*", cell) else cell or None for cell in row])
    book.save(tmp_path / "a.xlsx")
    assert_holds_the_signal(read(tmp_path / "a.xlsx"), format)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(1 + min(len(data), rng.choice([120, 400, 10**6])))
        junk = [
            b"\n",
            b",",
            b"\t",
            b";",
            b'"',
            b"-",
            b"0",
            b"1e308",
            b"nan",
            b"inf",
            b"\0",
            b"\xff",
            b" ",
            b"x",
            b"9" * 30,
        ]
        kind = rng.randrange(6)
        if kind == 0:
            del data[at:]
        elif kind == 1:
            del data[at : at + rng.choice([1, 5, 40])]
        elif kind == 2:
            rows = bytes(data).split(b"\n")
            rows.insert(rng.randrange(min(len(rows), 12)), rows.pop(rng.randrange(min(len(rows), 12))))
            data = bytearray(b"\n".join(rows))
        else:
            data[at : at + rng.randrange(4)] = rng.choice(junk)
    return bytes(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", TEXT_EXPORTS)
def test_a_damaged_export_gives_a_sound_recording_or_one_clear_line(tmp_path, format, cases=150):
    path, refused = tmp_path / "damaged.csv", 0
    for seed in range(cases):
        path.write_bytes(damaged(TEXT_EXPORTS[format][0].encode(), random.Random(seed)))
        try:
            recording = read(path)
        except ForestepError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error), seed
            refused += 1
            continue
        json.dumps(describe(recording), allow_nan=False)
        for stream in recording.streams.values():
            assert stream.values.shape[1] == len(set(stream.channels)) == len(stream.units), seed
            assert stream.times_s is None or (
                len(stream.times_s) == stream.samples and (np.diff(stream.times_s) > 0).all()
            ), seed
    assert 0 < refused < cases


def stream_from(tmp_path, text, name=None, **options):
    (tmp_path / "a.txt").write_text(text)
    streams = read(tmp_path / "a.txt", **options).streams
    return streams[name] if name else next(iter(streams.values()))


def test_vicon_keeps_gaps_and_events(tmp_path):
    text = TEXT_EXPORTS["vicon"][0] + "61,0,0,0,0\n62\n63,0,1,2,3\n"
    markers = stream_from(tmp_path, text, "Trajectories")
    assert np.isnan(markers.values[60:62]).all() and markers.times_s[62] == pytest.approx(0.62)
    recording = read(tmp_path / "a.txt")
    assert recording.streams["Devices"].times_s[3] == pytest.approx(0.015)
    assert [(event.label, event.time_s) for event in recording.events] == [("Left Foot Strike", 0.25)]


def test_a_slow_delsys_column_ends_early(tmp_path):
    slow = stream_from(tmp_path, TEXT_EXPORTS["discover"][0], "148 Hz")
    assert (slow.samples, slow.units) == (7, ("G",))
    assert slow.times_s[-1] == pytest.approx(6 * 0.00675)


def xsens(counters, rate="// Update Rate: 100.0Hz\n"):
    return f"// Start\n{rate}PacketCounter\tAcc_X\n" + "".join(f"{count % 65536:05d}\t{count}\n" for count in counters)


def test_xsens_counts_through_a_wrap_a_loss_and_a_doubled_row(tmp_path):
    stream = stream_from(tmp_path, xsens([65533, 65533, 65534, 65537, 65538]))
    np.testing.assert_allclose(stream.times_s, [0, 0.01, 0.04, 0.05])


def test_xsens_without_a_rate_invents_none(tmp_path):
    assert stream_from(tmp_path, xsens([1, 2, 4], rate="")).times_s is None
    np.testing.assert_allclose(stream_from(tmp_path, xsens([1, 2, 4], rate=""), rate_hz=50).times_s, [0, 0.02, 0.06])


def test_lost_packets_never_shift_one_sensor_against_another(tmp_path):
    (tmp_path / "thigh.txt").write_text(xsens([count for count in range(65530, 65600) if count % 7]))
    (tmp_path / "shank.txt").write_text(xsens([count for count in range(65538, 65610) if count % 5]))
    for stream in read(tmp_path).streams.values():
        np.testing.assert_allclose(stream.times_s, (stream.values[:, 0] - 65530) / 100, atol=1e-9)


@pytest.mark.parametrize("ticks", [10_000, 100])
def test_dot_ticks_follow_the_stated_rate_and_wrap(tmp_path, ticks):
    rows = "".join(f"{(2**32 - 3 * ticks + i * ticks) % 2**32},{i}.5\n" for i in range(9))
    stream = stream_from(tmp_path, f"DeviceTag: A, OutputRate: 100Hz\nSampleTimeFine,Acc_X\n{rows}")
    np.testing.assert_allclose(stream.times_s, np.arange(9) / 100)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Acc_X,SampleTimeFine,PacketCounter", "{i}.5,{i}0000,{i}"),
        ("Packet Counter,Sample Time Fine,Acc_X", "{i},{i}0000,{i}.5"),
        (",PacketCounter,SampleTimeFine,Acc_X", "{i},{i},{i}0000,{i}.5"),
    ],
)
def test_xsens_clocks_may_be_moved_and_respelled(tmp_path, header, row):
    stream = stream_from(tmp_path, "\n".join([header, *(row.format(i=i) for i in range(1, 9))]))
    assert (stream.channels, stream.rate_hz) == (("Acc_X",), 100)


def test_opensim_gives_no_angle_unit_to_what_is_no_angle(tmp_path):
    text = "Static Optimization Activation\ninDegrees=no\nendheader\ntime\tsoleus_r\tknee_moment\n"
    assert stream_from(tmp_path, text + lines("{t}\t{a}\t{b}")).units == (None, "N.m")
