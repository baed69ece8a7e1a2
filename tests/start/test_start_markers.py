"""Markers, and plates that follow their heading, on simulated dashes. These show invariance, not accuracy."""

import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import forestep
from forestep.dataset.offline import sensor_signals
from forestep.dataset.start import angle_error_deg
from forestep.runtime.replay import decide
from forestep.signals.chain import RunningChain
from forestep.signals.inputs import body
from forestep.study.sensors.markers import Markers, pelvis_points
from forestep.training.start.features import tick_features
from forestep.training.window_features import window_features

STANDING = np.array([[0, 0, 0], [0.08, 0.12, 0], [0.08, -0.12, 0], [-0.08, 0, 0], [0, 0.1, -0.5], [0, -0.1, -0.5]])
TIMES_S = np.arange(240) / 30
NAMES = (*body.SIGNALS, *body.KNEE_SIGNALS)


def body_signals(points, times_s=TIMES_S, knees=True, cuts=()):
    rows = np.ascontiguousarray(points[:, : 6 if knees else 4].reshape(len(points), -1))
    chain = RunningChain((body.Body(0, knees),), rows.shape[1])
    pieces = [chain.run(times_s[a:b], rows[a:b])[1] for a, b in pairwise([0, *cuts, len(rows)])]
    return dict(zip(NAMES, np.concatenate(pieces)[:, 3:].T, strict=False))


def moving(turn_deg, way_m):
    turns = Rotation.from_rotvec(np.outer(turn_deg, [0, 0, 1]), degrees=True).as_matrix()
    return np.einsum("tij,pj->tpi", turns, STANDING) + way_m[:, None]


def dash_at(onset_s, velocity_m_s):
    return np.outer(np.maximum(TIMES_S - onset_s, 0), velocity_m_s)


@pytest.mark.parametrize("knees", [True, False])
def test_velocity_and_turn_are_in_the_frame_of_rest_in_any_lab(knees):
    points = moving(120 * np.clip(TIMES_S - 2, 0, 0.5), dash_at(2, [0.6, -0.8, 0]))
    lab = Rotation.from_rotvec([0.3, -2, 1]).as_matrix()
    usual, found = (
        body_signals(points, knees=knees),
        body_signals(points @ lab.T + [9, -4, 2], knees=knees, cuts=[1, 70]),
    )
    assert [usual[name][75] for name in NAMES[3:9]] == pytest.approx([0.6, -0.8, 0, 0, 0, 60], rel=0.06, abs=0.01)
    for name in NAMES[3 : None if knees else 9]:
        np.testing.assert_allclose(found[name], usual[name], atol=1e-9)


def test_the_frame_follows_a_wearer_who_has_turned_right_round():
    signals = body_signals(moving(180 * np.clip(TIMES_S - 1, 0, 1), dash_at(3.5, [-1, 0, 0])))
    assert [signals[name][110] for name in ("velocity_x", "velocity_y", "facing_x")] == pytest.approx(
        [1, 0, -1], abs=0.03
    )


def test_jitter_gaps_and_lost_rows_leave_the_velocity_alone():
    points = moving(0 * TIMES_S, dash_at(0, [1, 0, 0]))
    points[100:103, 2] = np.nan
    kept = np.arange(240) != 150
    stamps_s = TIMES_S + np.random.default_rng(0).uniform(0, 0.004, 240)
    velocity = body_signals(points[kept], stamps_s[kept])["velocity_x"]
    assert np.flatnonzero(np.isnan(velocity)).tolist() == [100, 101, 102]
    assert np.nanmax(np.abs(velocity[20:] - 1)) < 0.07


def test_the_usual_marker_names_are_known():
    assert pelvis_points(["Al:LASI", "Al:RASI", "Al:LPSI", "Al:RPSI", "Al:LKNE", "Al:LANK"]) == {
        "left_asis": ("Al:LASI",),
        "right_asis": ("Al:RASI",),
        "sacrum": ("Al:LPSI", "Al:RPSI"),
    }
    assert pelvis_points(["L.ASIS", "R.ASIS", "V.Sacral", "L.Knee", "R.Knee"])["right_knee"] == ("R.Knee",)
    assert not pelvis_points(["LASI", "RASI", "LKNE", "RKNE"])
    assert "velocity_x" in Markers(name="body", unit="m", centre=["LASI", "RASI", "SACR"]).signals()


def test_a_real_walk_goes_forward(real_data):
    recording = forestep.read(real_data / "formats" / "c3d" / "qualisys_type2_emg.c3d")
    names = {channel.rpartition(".")[0] for stream in recording.streams.values() for channel in stream.channels}
    signals = sensor_signals(recording, Markers(name="body", unit="mm", **pelvis_points(names)))[2]
    forward, sideways = (np.nanmedian(signals[f"velocity_{axis}"]) for axis in "xy")
    assert forward > 0.8
    assert abs(np.degrees(np.arctan2(sideways, forward))) < 10


def elsewhere(dataset, seed, **plates):
    """Each trial turned and shifted in the lab, with markers at 33 Hz. With no seed they stay where they are."""
    rng, recordings = np.random.default_rng(seed), {}
    for trial in dataset.trials:
        turn = Rotation.from_rotvec([0, 0, rng.uniform(0, 7) if seed else 0]).as_matrix()
        shift_m = rng.normal(0, 5, 3) * [1, 1, 0] * bool(seed)
        markers, forces = (trial.recording.streams[name] for name in ("markers", "plates"))
        points = markers.values[::3].astype(float).reshape(-1, 5, 3) @ turn.T + shift_m
        values = forces.values.astype(float)
        for first in (0, 5):
            values[:, first : first + 3] @= turn.T
            values[:, first + 3 : first + 5] = values[:, first + 3 : first + 5] @ turn[:2, :2].T + shift_m[:2]
        streams = {
            "markers": replace(markers, values=points.reshape(-1, 15), times_s=markers.times_s[::3], rate_hz=100 / 3),
            "plates": replace(forces, values=values),
        }
        recordings[trial.name] = replace(trial.recording, streams=streams)
    study = copy.deepcopy({key: table for key, table in dataset.study.written.items() if key not in ("emg", "imu")})
    study["task"]["trials"] = str(dataset.folder / "trials.csv")
    study["plates"]["ground"] |= plates
    return forestep.load_dataset(study, recordings)


def test_turning_or_shifting_a_trial_changes_no_decision(seen, unseen):
    model = forestep.train(elsewhere(seen, 1).with_sensors(["body"]), settings={"examples": 48, "rounds": 15})
    here, there = (elsewhere(unseen, seed).with_sensors(["body"]) for seed in (0, 2))
    errors_deg = []
    for trial, other in zip(here.trials, there.trials, strict=True):
        usual, found = decide(model, here.raw(trial)), decide(model, there.raw(other))
        np.testing.assert_array_equal(found["started"], usual["started"])
        np.testing.assert_allclose(found["direction"], usual["direction"], atol=1e-3)
        assert set(found["health"]) == {"ok"}
        if not trial.labels.null:
            at = np.searchsorted(found["time_s"], trial.labels.onset_s + 0.2)
            errors_deg.append(angle_error_deg(found["direction"][at], trial.labels.direction))
    assert np.mean(errors_deg) < 20


@pytest.mark.parametrize("features_of", [tick_features, lambda dataset: window_features(dataset, 0.2, 0.02)])
def test_plates_follow_the_markers_heading(unseen, features_of):
    two = unseen.with_trials(unseen.trials[:2])
    tables = []
    for seed in (0, 3):
        features = features_of(dataset := elsewhere(two, seed, heading="body"))
        tables.append(features.table(dataset, dataset.trials[0])[1][:, features.usable])
    # Each axis is zeroed by itself, which leaves a little of the lab's frame in a force.
    np.testing.assert_allclose(*tables, atol=0.6)
    places = ["cop" in features.features[column].signal for column in features.usable]
    np.testing.assert_allclose(tables[0][:, places], tables[1][:, places], atol=1e-4)


def test_plates_that_cannot_follow_a_heading_say_so(unseen):
    assert any('Set heading = "body"' in note for note in elsewhere(unseen, 1).notes)
    assert not any("heading" in note for note in unseen.notes)
    with pytest.raises(forestep.ForestepError, match=r"must name a \[markers\] sensor"):
        elsewhere(unseen, 0, heading="ground")
