import json
import subprocess
import sys
import tomllib
import zipfile

import numpy as np
import pandas as pd
import pytest
from numba.core import event

import forestep
from forestep import ForestepError

AHEAD = "left_phase@100ms"


@pytest.fixture(scope="module")
def frame(ladder):
    return pd.read_csv(ladder.trials[0].path)


@pytest.fixture(scope="module")
def model_file(ladder_model, tmp_path_factory):
    ladder_model.save(path := tmp_path_factory.mktemp("model") / "ladder.forestep")
    return path


def assert_same(intent, row):
    for key, value in intent.items():
        assert value == (pytest.approx(row[key], abs=1e-6, nan_ok=True) if isinstance(value, float) else row[key]), key


@pytest.mark.parametrize("stamped", [True, False])
def test_a_file_chunks_and_single_samples_agree(model_file, frame, stamped):
    frame = frame[:500].copy()
    frame.iloc[100:102, 3] = frame.iloc[300:330, 9] = np.nan
    table, recognizer = forestep.predict(model_file, frame), forestep.load(model_file)
    rows, times = frame[recognizer.channels].to_numpy(), frame.time_s.to_numpy()
    intents = [
        recognizer.step(row, time_s=time_s if stamped else None) for row, time_s in zip(rows, times, strict=True)
    ]
    assert list(intents[0]) == list(table.columns)
    for intent, row in zip(intents, table.to_dict("records"), strict=True):  # checked late: intents must not change
        assert_same(intent, row)
    recognizer.reset()
    for piece in np.split(np.arange(500), [1, 8, 9, 170, 171, 444]):
        assert recognizer.push("table", rows[piece], times[piece] if stamped else None) == intents[piece[-1]]


def test_the_future_changes_no_decision(ladder_model, frame):
    changed = frame.copy()
    changed.iloc[700:, 1:] = changed.iloc[700:, 1:].to_numpy()[::-1]
    before, after = forestep.predict(ladder_model, frame), forestep.predict(ladder_model, changed)
    pd.testing.assert_frame_equal(before[:700], after[:700])
    assert not before[700:].equals(after[700:])


def test_decisions_begin_at_once_and_settle_later(ladder_model, frame):
    recognizer = forestep.load(ladder_model)
    assert recognizer.intent[AHEAD] is None and recognizer.intent.time_s is None
    first = recognizer.step(frame.iloc[0][::-1])  # by name, in any order
    assert first[AHEAD] == "transition" and not first.settled and first.faults == ()
    assert sum(first.probabilities(AHEAD).values()) == pytest.approx(1)
    assert recognizer.push("table", frame[1:200]).settled


def test_a_missing_sensor_gives_no_movement_and_a_reason_then_recovers(ladder_model, frame):
    broken = frame.copy()
    broken.loc[500:560, "right_shank_gyro_z"] = np.inf
    table, clean = forestep.predict(ladder_model, broken), forestep.predict(ladder_model, frame)
    assert set(table.health[510:560]) == {"right_shank: missing"} and set(table[AHEAD][510:560]) == {"transition"}
    assert (table[AHEAD][900:] == clean[AHEAD][900:]).mean() > 0.99


def test_lost_rows_equal_rows_of_nan(ladder_model, frame):
    blank = frame.copy()
    blank.iloc[400:420, 1:] = np.nan
    lost = forestep.predict(ladder_model, frame.drop(range(400, 420)))
    assert not lost.confirmed[400:420].any()
    # The watch on mounting skips the first row after a gap, and so may confirm one row later.
    tables = [table.drop(columns="confirmed") for table in (lost, forestep.predict(ladder_model, blank))]
    pd.testing.assert_frame_equal(*tables, atol=1e-6)


def test_another_rate_is_resampled(ladder_model, frame):
    times = np.arange(0, frame.time_s.iloc[-1], 1 / 148)
    faster = pd.DataFrame({name: np.interp(times, frame.time_s, values) for name, values in frame.items()})
    table, clean = forestep.predict(ladder_model, faster), forestep.predict(ladder_model, frame)
    assert (table[AHEAD] == clean[AHEAD][: len(table)]).mean() > 0.97
    recognizer = forestep.load(ladder_model, rate_hz=148)
    assert_same([recognizer.step(row) for row in faster[recognizer.channels].to_numpy()][-1], table.iloc[-1])


@pytest.mark.parametrize("stamp", [1.0, 1.85, np.nan, np.inf, 1e300])
def test_a_bad_stamp_is_a_fault(ladder_model, frame, stamp):
    recognizer = forestep.load(ladder_model)
    recognizer.push("table", frame[:200], frame.time_s[:200])
    assert "left_thigh: bad time" in recognizer.step(frame.iloc[200], time_s=stamp).faults


def test_a_jump_in_time_starts_afresh(ladder_model, frame):
    later = frame.assign(time_s=frame.time_s + 1e6)
    table = forestep.predict(ladder_model, pd.concat([frame, later]))
    assert table[AHEAD][len(frame) :].tolist() == table[AHEAD][: len(frame)].tolist()


def test_no_array_type_starts_a_compile(model_file):
    recognizer = forestep.load(model_file)
    frozen = np.ones(24)
    frozen.flags.writeable = False
    with event.install_recorder("numba:compiler_lock") as compiles:
        for sample in (np.ones(24, np.float32), np.ones(48)[::2], frozen, [1] * 24, np.ones(24, ">i2")):
            recognizer.step(sample)
        recognizer.step(frozen, time_s=1)
        recognizer.push("table", np.asfortranarray(np.ones((5, 24))))
    assert not compiles.buffer


def test_a_sample_of_the_wrong_size_is_refused(ladder_model):
    with pytest.raises(ForestepError, match="24 values"):
        forestep.load(ladder_model).step(np.zeros(23))


def test_load_imports_nothing_that_only_training_needs(model_file):
    code = "import sys, forestep; forestep.load(sys.argv[1]).step([0] * 24); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, model_file], capture_output=True, text=True, check=True)
    assert not {"pydantic", "pandas", "scipy.signal", "xgboost", "forestep.dataset"} & set(loaded.stdout.split())


def test_the_file_records_its_origin(model_file):
    with zipfile.ZipFile(model_file) as archive:
        document = json.loads(archive.read("model.json"))
        assert all(name.endswith((".json", ".npy")) for name in archive.namelist())
    about = document["about"]
    assert (document["format_version"], about["seed"], about["subjects"]) == (1, 0, ["sim01", "sim02", "sim03"])
    assert about["study"]["imu"]["acc_unit"] == "m/s^2" and about["versions"]["numpy"] == np.__version__


def rewritten(model_file, path, change):
    with zipfile.ZipFile(model_file) as old, zipfile.ZipFile(path, "w") as new:
        document = json.loads(old.read("model.json"))
        change(document)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "model.json" else old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format_version=2), "newer"),
        (lambda d: d["head"][0].update(block="os.path"), "does not know"),
        (lambda d: d["head"].pop(0), "damaged"),
        (lambda d: d["outputs"][0].update(column=99), "damaged"),
        (lambda d: d["streams"]["table"]["channels"].pop(), "damaged"),
        (lambda d: d["streams"]["table"]["features"][0].update(hold_samples="x"), "damaged"),
        (lambda d: d.pop("streams"), "damaged"),
    ],
)
def test_a_changed_file_is_refused(model_file, tmp_path, change, message):
    with pytest.raises(ForestepError, match=message):
        forestep.load(rewritten(model_file, tmp_path / "changed.forestep", change))


def test_a_cut_or_corrupted_file_is_refused_or_unharmed(model_file, tmp_path, frame):
    content, rng = model_file.read_bytes(), np.random.default_rng(0)
    expected, refused = forestep.predict(model_file, frame[:50]), 0
    for place in rng.integers(len(content), size=30):
        for damaged in (content[:place], content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]):
            (path := tmp_path / "damaged.forestep").write_bytes(damaged)
            try:
                pd.testing.assert_frame_equal(forestep.predict(path, frame[:50]), expected)
            except ForestepError:
                refused += 1
    assert refused > 45


@pytest.fixture(scope="module")
def two_streams(ladder, ladder_study, tiny):
    """Thighs at 100 Hz, and shanks at 130 Hz that start a little later."""

    def split(frame):
        times = np.arange(0.013, frame.time_s.iloc[-1], 1 / 130)
        shanks = {name: np.interp(times, frame.time_s, frame[name]) for name in frame.filter(like="shank")}
        return {"thighs": frame.filter(regex="time|thigh"), "shanks": pd.DataFrame({"time_s": times, **shanks})}

    data = {trial.name: split(pd.read_csv(trial.path)) for trial in ladder.trials}
    return forestep.train(tomllib.loads(ladder_study.read_text()), data, settings=tiny), data["sim01_1"]


def pushes(recording, rng, most_rows):
    pieces = []
    for name, frame in recording.items():
        cuts = np.cumsum(rng.integers(1, most_rows + 1, len(frame)))
        pieces += [(name, frame.iloc[rows]) for rows in np.split(np.arange(len(frame)), cuts[cuts < len(frame)])]
    return sorted(pieces, key=lambda piece: piece[1].time_s.iloc[0])


@pytest.mark.parametrize("most_rows", [3, 20, 400])
@pytest.mark.parametrize("silent", [False, True])
def test_streams_pushed_as_they_come_agree_with_predict(two_streams, most_rows, silent):
    model, recording = two_streams
    recording = {name: frame[frame.time_s < 5] for name, frame in recording.items()}
    if silent:
        recording["shanks"] = recording["shanks"].drop(range(200, 350))
    table, recognizer = forestep.predict(model, recording).set_index("time_s", drop=False), forestep.load(model)
    seen = {}
    for name, piece in pushes(recording, np.random.default_rng(most_rows), most_rows):
        intent = recognizer.push(name, piece, piece.time_s)
        seen[intent.time_s] = intent
    seen.pop(None, None)
    assert len(seen) > 1 and ("left_shank: missing" in " ".join(table.health)) == silent
    for time_s, intent in seen.items():
        assert_same(intent, table.loc[time_s])


def test_a_silent_stream_becomes_a_fault_in_bounded_time(two_streams):
    model, recording = two_streams
    recognizer = forestep.load(model)
    recording = {"thighs": recording["thighs"][:250], "shanks": recording["shanks"][:260]}
    intent = [
        recognizer.push(name, rows, rows.time_s) for name, rows in pushes(recording, np.random.default_rng(0), 1)
    ][-1]
    assert intent.time_s > 2.2 and intent.faults == ("left_shank: missing", "right_shank: missing")
