"""One recording from several files: each way of aligning them recovers a known offset."""

import numpy as np
import pandas as pd
import pytest

import forestep
from forestep.errors import ForestepError
from forestep.intake.load import study_recording
from forestep.loading.alignment import by_motion, by_trigger
from forestep.study.study import read_study
from forestep.workflows.check import check

LATE_S = 1.237  # the camera starts this long after the IMU
PULSES_S = (2.0, 5.5, 13.0)


def pulses(times_s, at_s=PULSES_S):
    return 5.0 * sum((times_s >= start_s) & (times_s < start_s + 0.2) for start_s in at_s)


def write_visit(folder, name, frame, late_s=LATE_S):
    """An IMU's file, and a camera's at 120 Hz on a clock of its own."""
    frame.filter(regex="time_s|left_thigh").assign(sync=pulses(frame.time_s)).to_csv(
        folder / f"{name}_imu.csv", index=False
    )
    hip_deg = np.cumsum(frame.left_thigh_gyro_z - frame.left_thigh_gyro_z[:100].mean()) / 100
    own_s = np.arange(1600) / 120
    camera = {
        "time_s": own_s,
        "hip": np.interp(own_s + late_s, frame.time_s + 0.005, hip_deg),
        "ttl": pulses(own_s + late_s),
    }
    pd.DataFrame(camera).to_csv(folder / f"camera {name}.csv", index=False)


def study(folder, angle=(), **camera):
    imu = {"acc": "left_thigh_acc_{axis}", "acc_unit": "m/s^2", "gyro": "left_thigh_gyro_{axis}", "gyro_unit": "deg/s"}
    return {
        "recordings": {"folder": str(folder), "subject": "{subject}_*"},
        "streams": {"imu": {"file": "{recording}_imu.csv"}, "camera": {"file": "camera {recording}.csv", **camera}},
        "imu": {"left_thigh": {**imu, "sagittal": "z", "up": "y"}},
        "angle": {
            "left_hip": {"column": "hip", "unit": "deg", "flexion": "positive", "labels_only": True, **dict(angle)}
        },
        "task": {"kind": "state", "targets": {"phase": {"joint": "left_hip"}}},
        "model": {"trees": {"rounds": 3, "depth": 2}},
    }


@pytest.fixture
def visits(tmp_path, climbs):
    for name in ("s1_1", "s2_1"):
        write_visit(tmp_path, name, climbs[name])
    return tmp_path


def camera_start_s(written):
    return forestep.load_dataset(written).trials[0].recording.streams["camera"].times_s[0]


@pytest.mark.parametrize(
    ("keys", "expected_s"),
    [
        ({}, 0),
        ({"offset_s": LATE_S}, LATE_S),
        ({"offset_s": {"s1_*": LATE_S, "*": 0}}, LATE_S),
        ({"align_to": "imu", "trigger": ["ttl", "sync"]}, LATE_S),
        ({"align_to": "imu", "trigger": ["start", "sync"]}, PULSES_S[0]),
        ({"align_to": "imu", "motion": ["hip", "*gyro*"]}, LATE_S),
        ({"align_to": "imu", "motion": ["hip", "*gyro*"], "offset_s": 1, "search_s": 0.5}, LATE_S),
    ],
)
def test_the_offset_is_found_within_a_sample(visits, keys, expected_s):
    assert camera_start_s(study(visits, **keys)) == pytest.approx(expected_s, abs=0.01)


def test_the_alignment_is_drawn(visits, tmp_path_factory):
    out = tmp_path_factory.mktemp("page")
    check(study(visits, align_to="imu", motion=["hip", "*gyro*"]), out=out)
    page = (out / "check.html").read_text("utf-8")
    assert "shared motion" in page and page.count("each curve is scaled") == 4  # a caption and an alt text each


def test_predict_finds_the_other_files_and_needs_none_that_serve_only_labels(visits):
    keys = {"align_to": "imu", "trigger": ["ttl", "sync"]}
    both = forestep.train(study(visits, {"labels_only": False}, **keys))
    decisions = forestep.predict(both, visits / "s1_1_imu.csv")
    assert decisions.equals(forestep.predict(both, visits / "camera s1_1.csv"))
    assert decisions.time_s[decisions.settled].iloc[0] > LATE_S
    with pytest.raises(ForestepError, match="over"):
        forestep.predict_files(both, [visits / "s1_1_imu.csv"], visits)
    alone = forestep.train(study(visits, **keys))
    (visits / "camera s1_1.csv").unlink()
    assert len(forestep.predict(alone, visits / "s1_1_imu.csv")) == 1600
    with pytest.raises(ForestepError, match="stream camera is missing"):
        forestep.predict(both, visits / "s1_1_imu.csv")
    with pytest.raises(ForestepError, match=r"s1_1: no file fits streams\.camera"):
        forestep.load_dataset(study(visits))


def test_a_delay_moves_the_labels_and_not_the_models_input(visits):
    plain, delayed = (forestep.load_dataset(study(visits, {"delay_ms": ms, "labels_only": False})) for ms in (0, 48))
    np.testing.assert_allclose(
        *(d.trials[0].labels.tracks["phase"].times_s - s for d, s in ((plain, 0.048), (delayed, 0)))
    )
    np.testing.assert_array_equal(*(d.raw(d.trials[0])["camera"].times_s for d in (plain, delayed)))
    # Matching the motion must not take the delay away as well.
    late = study(visits, {"delay_ms": 48}, align_to="imu", motion=["hip", "*gyro*"])
    assert camera_start_s(late) == pytest.approx(LATE_S + 0.048, abs=0.01)


def test_one_sensors_file_never_stands_in_for_another(tmp_path, climbs):
    for limb in ("thigh", "shank"):
        (tmp_path / "s1_1").mkdir(exist_ok=True)
        frame = climbs["s1_1"].filter(regex=f"time_s|left_{limb}")
        frame.set_axis(frame.columns.str.removeprefix(f"left_{limb}_"), axis=1).to_csv(tmp_path / f"s1_1/{limb}.csv")
    written = study(tmp_path) | {"streams": {}}
    del written["angle"]
    written["recordings"]["files"] = "*/"
    shared = written["imu"]["left_thigh"] | {"acc": "acc_{axis}", "gyro": "gyro_{axis}"}
    written["imu"] = shared | {"left_thigh": {"stream": "thigh"}, "left_shank": {"stream": "shank"}}
    model = forestep.train(written)
    (tmp_path / "s1_1/shank.csv").unlink()
    with pytest.raises(ForestepError, match="stream shank is missing"):
        forestep.predict(model, tmp_path / "s1_1")


def test_triggers_show_drift_and_survive_a_missed_pulse():
    times_s = np.arange(600_000) / 1000
    own_s = times_s[:550_000]
    match = by_trigger(
        (own_s, pulses(own_s * 1.0001 + 40, (5, 100, 230, 560))), (times_s, 5 - pulses(times_s, (5, 100, 230, 560)))
    )
    assert (match.offset_s, match.scale) == (pytest.approx(40, abs=2e-3), pytest.approx(1.0001, abs=5e-6))


def test_what_cannot_be_told_is_refused():
    times_s, rng = np.arange(3000) / 100, np.random.default_rng(0)
    steady, anywhere = np.sin(5 * times_s)[:, None], (-np.inf, np.inf)
    with pytest.raises(ForestepError, match="repeats"):
        by_motion((times_s, steady), (times_s, steady), anywhere)
    with pytest.raises(ForestepError, match="do not match"):
        by_motion((times_s, rng.normal(size=(3000, 1))), (times_s, rng.normal(size=(3000, 1))), anywhere)
    with pytest.raises(ForestepError, match="more than one way"):
        by_trigger((times_s[:300], pulses(times_s[:300], [1])), (times_s, pulses(times_s)))
    with pytest.raises(ForestepError, match="aligned to each other"):
        read_study(study(".", align_to="camera"))


def test_real_optical_angles_are_aligned_to_real_imus(real_data):
    """The publishers aligned them by row, so the true offset is about zero."""
    written = study(real_data / "knee-mocap")
    for imu, camera in (("010_00B4490A", "Lknee"), ("015_00B44916", "Rknee")):
        written["streams"] = {
            "imu": {"file": {"a": f"*{imu}.txt"}},
            "camera": {"file": {"a": f"{camera}*"}, "rate_hz": 100, "align_to": "imu", "motion": ["*/X", "Gyr_?"]},
        }
        recording = study_recording(read_study(written), next((real_data / "knee-mocap").glob(f"{camera}*")), "a")
        assert abs(recording.alignments[1].offset_s) < 0.03
