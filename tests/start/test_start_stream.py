"""A model of simulated dashes, on a person that it has not seen. These show behaviour, not accuracy."""

import copy
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import forestep
from forestep.dataset.start import angle_error_deg
from forestep.evaluation.crossvalidation import score_model
from forestep.runtime.pipeline import RawStream
from forestep.runtime.replay import decide
from forestep.simulation.dash import Dash, Runner
from forestep.training.window_features import is_impulse, window_features


def starts_s(table):
    return np.asarray(table["time_s"])[np.diff(table["started"], prepend=0) > 0]


@pytest.fixture(scope="module")
def moving(unseen):
    return [trial for trial in unseen.trials if not trial.labels.null]


def joined(dataset, parts):
    """Pieces of recordings, each a whole number of ticks long, as one."""
    streams, ends_s = {}, np.cumsum([0] + [to_s - from_s for _, from_s, to_s in parts])
    for name, rate_hz in dataset.rates_hz.items():
        rows = np.vstack([dataset.raw(t)[name].rows[round(a * rate_hz) : round(b * rate_hz)] for t, a, b in parts])
        streams[name] = RawStream(np.arange(len(rows)) / rate_hz, rows)
    return streams, ends_s


def length_s(trial):
    return np.floor(trial.recording.streams["markers"].times_s[-1] / 0.02) * 0.02


def test_each_start_is_called_once_ahead_of_its_onset_and_goes_the_right_way(model, unseen, moving):
    tallies = score_model(unseen, model)["start"]
    for trial in moving:
        (start_s,) = starts_s(decide(model, unseen.raw(trial)))
        assert 0 < trial.labels.onset_s - start_s < 0.25
    early = [np.mean([getattr(tallies[t.name], curve)[:5] for t in moving]) for curve in ("error", "impulse_error")]
    assert early[0] < 15
    assert early[1] > 30  # the shift of weight misleads the impulse


def test_more_or_less_rest_moves_the_start_by_as_much(model, unseen, moving):
    for trial in moving[:4]:
        (usual_s,) = starts_s(decide(model, unseen.raw(trial)))
        longer, _ = joined(unseen, [(trial, 0, 0.8)] * 5 + [(trial, 0, length_s(trial))])
        shorter, _ = joined(unseen, [(trial, 0.6, length_s(trial))])
        assert starts_s(decide(model, longer)) == pytest.approx([usual_s + 4], abs=0.045)
        assert starts_s(decide(model, shorter)) == pytest.approx([usual_s - 0.6], abs=0.045)


def test_cutting_off_the_end_changes_no_earlier_decision(model, unseen, moving):
    trial = moving[0]
    whole = decide(model, unseen.raw(trial))
    cut = decide(model, joined(unseen, [(trial, 0, round(trial.labels.onset_s + 0.1, 1))])[0])
    assert cut["started"][-1]
    for key in ("time_s", "started", "direction", "p_start"):
        np.testing.assert_allclose(cut[key], whole[key][: len(cut[key])], rtol=1e-9)


def test_joined_trials_give_one_start_each(model, unseen, moving):
    raw, firsts_s = joined(unseen, [(trial, 0, length_s(trial)) for trial in moving])
    onsets_s = firsts_s[:-1] + [trial.labels.onset_s for trial in moving]
    assert starts_s(decide(model, raw)) == pytest.approx(onsets_s - 0.1, abs=0.15)


def test_it_stays_quiet_through_a_minute_of_standing_with_a_knock_in_it(model):
    rng = np.random.default_rng(7)
    tables = Dash(Runner.random(rng), None, 60, rng).tables()
    tables["plates"].loc[9000, "left_fx"] += 200
    tables["imu"].loc[8000, "left_thigh_gyro_z"] += 150
    decisions = forestep.predict(model, tables)
    assert len(decisions) > 3000
    assert not decisions.started.any()
    assert decisions.direction.isna().all()


@pytest.mark.parametrize("name", ["trees", "paper-xgboost", "impulse"])
def test_a_saved_model_pushed_as_samples_come_agrees_with_predict(name, model, seen, unseen, moving, tmp_path):
    if name != "trees":
        model = forestep.train(
            seen.with_sensors(["ground", "left_thigh"]),
            model=name,
            settings={"rounds": 10} | ({"examples": 54} if name == "impulse" else {}),
        )
    model.save(tmp_path / "dash.forestep")
    recognizer, rng, trial = forestep.load(tmp_path / "dash.forestep"), np.random.default_rng(0), moving[0]
    expected, pushes = forestep.predict(model, trial.path).set_index("time_s"), []
    for stream in recognizer.streams:
        times_s, rows = unseen.with_sensors(model.streams[stream].sensors).raw(trial)[stream]
        for piece in np.split(np.arange(len(rows)), np.flatnonzero(rng.random(len(rows) - 1) < 0.4) + 1):
            pushes.append((times_s[piece[-1]], stream, rows[piece], times_s[piece]))
    intents = [recognizer.push(*push[1:]) for push in sorted(pushes, key=lambda push: push[0])]
    live = {intent.time_s: (intent["started"], intent["direction"]) for intent in intents if intent.time_s is not None}
    assert len(live) > 0.6 * len(expected)
    assert expected.started.any()
    np.testing.assert_array_equal(
        np.array(list(live.values()), float), expected.loc[list(live), ["started", "direction"]]
    )


def test_the_example_turns_a_start_into_one_short_pulse(model, moving, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "start_pulse.py"))
    model.save(tmp_path / "dash.forestep")
    recognizer = forestep.load(tmp_path / "dash.forestep")
    controller = forestep.Controller(
        recognizer, peak_nm=3, slew_nm_per_s=100, law=example["Pulse"](), stale_after_s=0.5
    )
    controller.confirm_sides()
    trial = next(trial for trial in moving if trial.labels.direction == 45)
    commands = list(example["commands"](controller, trial.path))
    pushed_s = [command.time_s for command in commands if any(command.torques)]
    assert 0.2 < np.ptp(pushed_s) < 0.36
    assert abs(pushed_s[0] - trial.labels.onset_s) < 0.2
    assert max(command.torque_nm["left_hip"] for command in commands) == pytest.approx(3)
    assert not any(command.torque_nm["right_hip"] for command in commands)
    first = next(place for place, command in enumerate(commands) if command.started)
    assert {(command.started, command.start_s) for command in commands[first:]} == {(True, commands[first].start_s)}
    assert commands[-1].start_confidence > 0.9


def with_plates(dataset, change, study=None):
    """The dataset read again, after `change(plate's forces, its centres of pressure)` has altered them in place."""
    recordings = {}
    for trial in dataset.trials:
        plates = trial.recording.streams["plates"]
        values = plates.values.astype(float)
        for first in (0, 5):
            change(values[:, first : first + 3], values[:, first + 3 : first + 5])
        streams = trial.recording.streams | {"plates": replace(plates, values=values)}
        recordings[trial.name] = replace(trial.recording, streams=streams)
    written = study or copy.deepcopy(dataset.study.written)
    written["task"]["trials"] = str(dataset.folder / "trials.csv")
    return forestep.load_dataset(written, recordings)


def test_an_offset_on_the_plates_changes_no_direction(model, unseen, moving):
    shifted = with_plates(unseen, lambda force_n, cop_m: force_n.__iadd__([30, -25, 8]))
    for trial, other in zip(unseen.trials, shifted.trials, strict=True):
        usual, found = (decide(model, unseen.raw(recorded)) for recorded in (trial, other))
        np.testing.assert_array_equal(found["started"], usual["started"])
        assert np.nan_to_num(angle_error_deg(found["direction"], usual["direction"])).max() < 3


def test_turning_the_labs_frame_changes_no_feature(unseen):
    turn = Rotation.from_euler("z", 90 + 33, degrees=True).as_matrix()

    def turned(force_n, cop_m):
        force_n[:], cop_m[:] = force_n @ turn.T, cop_m @ turn[:2, :2].T

    study = copy.deepcopy(unseen.study.written)
    study["plates"]["ground"] |= {"forward": "+y", "turned_deg": 33}
    tables = []
    for dataset in (unseen, with_plates(unseen, turned, study)):
        tables.append(
            window_features(dataset.with_sensors(["ground"]), 0.2, 0.02).compute(dataset.raw(dataset.trials[0]))[1]
        )
    np.testing.assert_allclose(*tables, atol=1e-3)


def test_an_unloaded_plate_is_no_fault(model, unseen, moving):
    trial = moving[0]
    assert np.isnan(trial.recording.streams["plates"].values).any()
    assert set(forestep.predict(model, trial.path).health) == {"ok"}


def test_impulse_is_the_integral_of_shear_and_stays_out_of_the_papers_timing(seen, unseen, moving):
    features = window_features(unseen, 0.2, 0.02)
    times_s, rows = features.table(unseen, trial := moving[0])
    plates, at = trial.recording.streams["plates"], np.searchsorted(times_s, trial.labels.onset_s + 0.4)
    shear_n = plates.values[:, [0, 1]] + plates.values[:, [5, 6]]
    window = np.abs(plates.times_s - (times_s[at] - 0.25 - 0.011)) < 0.25  # the filter delays by 11 ms
    impulses = [column for column, feature in enumerate(features.features) if is_impulse(feature)]
    assert rows[at, impulses[:2]] == pytest.approx(0.5 * (shear_n[window].mean(0) - shear_n[:400].mean(0)), abs=2)
    forest = forestep.train(seen, model="paper-xgboost", settings={"rounds": 10, "groups": ["shear"]}).head[0]
    assert not np.isin(forest.columns[forest.outputs == 0], impulses).any()
    assert np.isin(forest.columns[forest.outputs > 0], impulses).any()


def test_it_answers_between_the_trained_directions(seen, unseen):
    cardinal = seen.with_trials(trial for trial in seen.trials if not (trial.labels.direction or 0) % 90)
    diagonal = unseen.with_trials(trial for trial in unseen.trials if (trial.labels.direction or 0) % 90)
    tallies = score_model(diagonal, forestep.train(cardinal.with_sensors(["ground"])))["start"].values()
    assert np.mean([tally.error[10:20] for tally in tallies]) < 30  # any trained direction is 45 off
