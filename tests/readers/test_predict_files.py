"""From file to file: a long recording is held once and predicted in pieces, and no input is written over."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import forestep
from forestep.evaluation.decision_file import write_decisions
from forestep.readers import text, timing


def with_peak_bytes(job):
    job()  # imports and compiles
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def frame(ladder_study):
    return pd.read_csv(ladder_study.parent / "ladder" / "sim01_1.csv")


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_long_table_is_held_once(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 2**14)
    monkeypatch.setattr(text, "_LINE_SAMPLE_BYTES", 2**12)
    values = np.random.default_rng(0).integers(0, 2, (30_000, 24)) * 1.25
    values[:2000] += 1000.125  # longer lines than the rest
    table = pd.DataFrame(values).add_prefix("x").assign(time_s=np.arange(len(values)) / 100)
    getattr(table, f"to_{name[2:]}")(tmp_path / name, index=False)
    recording, peak_bytes = with_peak_bytes(lambda: forestep.read(tmp_path / name))
    np.testing.assert_array_equal(recording.streams["table"].values, values)
    assert peak_bytes < 1.4 * values.nbytes


def test_the_rate_of_a_long_jittered_clock(monkeypatch):
    monkeypatch.setattr(timing, "_LONG_ROWS", 3000)
    ticks = np.delete(np.arange(20_000) + np.random.default_rng(0).uniform(-0.3, 0.3, 20_000), slice(5000, 7000))
    assert timing.rate_of(ticks / 148) == pytest.approx(148, rel=1e-3)


def test_pieces_give_the_whole_table(tmp_path, monkeypatch, ladder_model, frame):
    frame = frame.copy()
    frame.iloc[700:760, 1] = np.nan  # so that pieces differ in their health
    frame[::2].to_parquet(path := tmp_path / "slow.parquet")  # two decisions fall on each sample
    whole = forestep.predict(ladder_model, path)
    written = forestep.predict_files(ladder_model, [path], tmp_path / "whole")[0]
    monkeypatch.setattr("forestep.runtime.pipeline._REPLAY_ROWS", 7)
    monkeypatch.setattr("forestep.runtime.replay._PIECE_ROWS", 50)
    pd.testing.assert_frame_equal(forestep.predict(ladder_model, path), whole)
    pd.testing.assert_frame_equal(forestep.predict(ladder_model, frame[::2][frame.columns[::-1]]), whole)
    assert forestep.predict_files(ladder_model, [path], tmp_path / "cut")[0].read_bytes() == written.read_bytes()
    back = pd.read_csv(written)
    assert back.health.nunique() > 1 and (np.diff(back.time_s) > 0).all()
    pd.testing.assert_frame_equal(back, whole.astype(back.dtypes), atol=5.1e-5)


def test_every_kind_of_cell_is_written(tmp_path):
    table = {
        "time_s": np.array([0, 0.1 + 0.2]),
        'a "b"': pd.Categorical([None, "=up, é"]),
        "p": np.array([0.00006, 1], np.float32),
        "score": np.array([np.nan, -2.5], np.float32),
        "started": np.array([False, True]),
    }
    write_decisions([pd.DataFrame(table)], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text("utf-8").splitlines() == [
        '"time_s","a ""b""","p","score","started"',
        "0,,0.0001,,0",
        """0.3,"'=up, é",1,-2.5,1""",
    ]


def test_an_input_is_not_written_over_under_another_name(tmp_path, ladder_model, frame):
    frame.to_csv(path := tmp_path / "walk.CSV", index=False)
    if not (same := tmp_path / "walk.csv").exists():  # as it would where names ignore case
        same.hardlink_to(path)
    with pytest.raises(forestep.ForestepError, match="input"):
        forestep.predict_files(ladder_model, [path], tmp_path)
