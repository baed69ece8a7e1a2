import numpy as np
import pandas as pd
import pytest

import forestep
from forestep.dataset.label_files import read_intervals


@pytest.mark.parametrize(
    "table",
    [
        "start,end,label\n0.5,2,walk\n",
        "Start time (ms),End time (ms),Label\n500,2000,walk\n",
        "start [ms],end [s],label\n500,2,'walk\n",
    ],
)
def test_intervals_are_in_seconds_unless_the_header_says_otherwise(tmp_path, table):
    (tmp_path / "modes.csv").write_text(table)
    assert read_intervals(tmp_path / "modes.csv").to_dict("records") == [{"start_s": 0.5, "end_s": 2, "label": "walk"}]


def test_two_columns_for_one_edge_are_refused(tmp_path):
    (tmp_path / "modes.csv").write_text("start_s,start (s),end,label\n0,1,2,walk\n")
    with pytest.raises(forestep.ForestepError, match='more than one "start" column'):
        read_intervals(tmp_path / "modes.csv")


def pushes(tmp_path, table, **task):
    """Two people, whose files have the same name in two folders."""
    (tmp_path / "trials.csv").write_text(table)
    times_s, rng = np.arange(300) / 100, np.random.default_rng(0)
    recordings = {}
    for name, onset_s in (("ann/first", 1.0), ("bob/first", 2.0)):
        fx, fy = rng.normal(0, 0.01, (2, 300))
        recordings[name] = pd.DataFrame({"time_s": times_s, "fx": fx + 20 * np.maximum(times_s - onset_s, 0), "fy": fy})
    study = {
        "recordings": {"files": "*/*", "subject": "{subject}/*"},
        "force": {"handle": {"force": ["fx", "fy"], "force_unit": "N"}},
        "task": {"kind": "start", "direction": "degrees", "trials": str(tmp_path / "trials.csv")} | task,
    }
    return [trial.labels.onset_s for trial in forestep.load_dataset(study, recordings).trials]


def test_one_onset_never_labels_two_recordings(tmp_path):
    with pytest.raises(forestep.ForestepError, match="fits both ann/first and bob/first"):
        pushes(tmp_path, "recording,onset_s,direction\nfirst,1,0\n")
    assert pushes(tmp_path, "recording,onset_s,direction\nann/first,1,0\nbob/first,2,0\n") == [1, 2]


def test_one_cue_may_serve_everyone_where_a_rule_finds_the_onset(tmp_path):
    rule = {"signals": "handle.force_*", "above": 4}
    assert pushes(tmp_path, "recording,direction\nfirst,0\n", onset=rule) == pytest.approx([1.2, 2.2], abs=0.02)
