from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from control import rig
from hypothesis import given
from hypothesis import strategies as st

import forestep
from forestep.runtime.pipeline import RawStream
from forestep.signals.faults import Fault
from forestep.signals.inputs.health import Health
from forestep.simulation.faults import SENSOR_FAULTS
from forestep.training.limits.health import fit_health, health_extremes


def watch(health, rows, rate_hz=100.0):
    rows = np.array(rows, float, order="C").reshape(len(rows), -1)
    out = health.run(health.new_state(rows.shape[1]), np.arange(len(rows)) / rate_hz, rows)[1]
    return out[:, : rows.shape[1]], out[:, rows.shape[1] :].astype(int)


def fit_to(health, recordings):
    return fit_health(health, [health_extremes(health, recording) for recording in recordings])


def fitted(quantity, rows, rate_hz):
    return fit_to(Health.watching([(0, quantity, 1.0)]), [RawStream(np.arange(len(rows)) / rate_hz, rows[:, None])])


def imu_health():
    return rig.assist_model().streams[rig.STREAM].inputs[0]


def test_clean_rows_pass_bit_for_bit():
    rows = rig.climb(seed=9)[list(rig.CHANNELS)].to_numpy()
    passed, bits = watch(imu_health(), rows)
    np.testing.assert_array_equal(passed, rows)
    assert not bits.any()


@pytest.mark.parametrize("name", [name for name, fault in SENSOR_FAULTS.items() if fault.reason])
def test_predict_names_the_sensor_and_the_fault(name):
    _, rows, at = rig.bout()
    SENSOR_FAULTS[name].spoil(rows[at:, 6:12], np.random.default_rng(0))
    health = forestep.predict(rig.assist_model(), rows)["health"]
    assert set(health[:at]) == {"ok"}
    assert health[at:].str.contains(f"left_shank: {SENSOR_FAULTS[name].reason}").any()
    assert not health.str.contains("thigh|right").any()


@pytest.mark.parametrize(
    ("fault", "column", "shorter", "longer"), [(Fault.FROZEN, slice(6), 10, 11), (Fault.SATURATED, 4, 50, 53)]
)
def test_the_stated_durations(fault, column, shorter, longer):
    for samples, expected in ((shorter, 0), (longer, fault)):
        _, rows, at = rig.bout()
        flipping = 250.0 * (-1) ** (np.arange(samples) // 20)
        rows[at : at + samples, column] = rows[at, column] if fault is Fault.FROZEN else flipping
        assert np.bitwise_or.reduce(watch(imu_health(), rows)[1], axis=None) == expected


def test_a_thigh_that_turns_steadily_has_not_come_off():
    health = imu_health()
    health = replace(health, still_limits=np.tile([55.0, np.inf, np.inf, np.inf, np.inf], (4, 1)))
    for rate_deg_s, expected in ((37.0, 0), (3.0, Fault.DETACHED)):
        rng = np.random.default_rng(0)
        rows = np.tile([0, 1, 0, 0, 65.0, 0], (300, 4)) + rng.normal(0, 0.01, (300, 24))
        rows[280:, 4] += rate_deg_s - 65
        assert np.bitwise_or.reduce(watch(health, rows / health.scale)[1], axis=None) == expected


def test_one_dead_axis_shows_in_movement():
    _, rows, at = rig.bout()
    rows[at:, 5] = 0
    rows[at:, 3] += 60
    assert watch(imu_health(), rows)[1][-1].tolist() == [Fault.FROZEN, 0, 0, 0]


def test_an_encoder_may_rest_but_not_freeze_in_mid_swing():
    swing = 40 * (1 - np.cos(np.linspace(0, 2 * np.pi, 100)))
    angles = np.tile(np.concatenate([np.zeros(100), swing]).round(1), 3)
    health = fitted("angle", angles, 100)
    assert not watch(health, angles)[1].any()
    spiked = angles.copy()
    spiked[50] = 90
    assert np.flatnonzero(np.isnan(watch(health, spiked)[0])).tolist() == [50]
    assert watch(health, angles * 57.3)[1].max() == Fault.OUT_OF_RANGE
    angles[125:] = angles[125]
    assert watch(health, angles)[1][136] == Fault.FROZEN


def test_emg_may_start_with_zeros_but_not_change_its_unit():
    emg = np.random.default_rng(0).normal(0, 0.02, 3000)
    health = fitted("voltage", emg, 1000)
    assert set(watch(health, np.concatenate([np.zeros(140), 3 * emg]), 1000)[1].ravel()) == {0, Fault.SETTLING}
    assert watch(health, np.zeros(600), 1000)[1][-1] == Fault.FROZEN
    for factor in (1000, 0.001):
        assert watch(health, factor * emg, 1000)[1][150] == Fault.OUT_OF_RANGE


def test_a_spike_in_training_widens_no_limit():
    times, rows, at = rig.bout()
    clean = fit_to(imu_health(), [RawStream(times, rows)])
    rows[at], rows[at + 50] = 1e6, np.nan
    np.testing.assert_allclose(fit_to(imu_health(), [RawStream(times, rows)]).high, clean.high, rtol=0.05)


@given(st.lists(st.integers(1, 399), max_size=12), st.sampled_from(list(SENSOR_FAULTS)))
def test_chunks_give_the_same_bits(cuts, name):
    times, rows, at = rig.bout()
    times, rows, health = times[at:], rows[at:], imu_health()
    SENSOR_FAULTS[name].spoil(rows[100:200, :6], np.random.default_rng(0))
    state, cuts = health.new_state(24), sorted(set(cuts))
    pieces = [health.run(state, *piece)[1] for piece in zip(np.split(times, cuts), np.split(rows, cuts), strict=True)]
    np.testing.assert_array_equal(np.concatenate(pieces), health.run(health.new_state(24), times, rows)[1])


def test_real_gait_of_other_people_raises_no_alarm(real_data):
    frames = {path.stem: pd.read_parquet(path) for path in sorted((real_data / "stairs").glob("s0[1-8]*.parquet"))}
    raw = {
        name: RawStream(frame["time_s"].to_numpy(), frame[list(rig.CHANNELS)].to_numpy())
        for name, frame in frames.items()
    }
    health = fit_to(imu_health(), [own for name, own in raw.items() if name < "s07"])
    alarmed = [name for name, own in raw.items() if name >= "s07" and watch(health, own.rows, 56.35)[1].any()]
    assert len(alarmed) <= 1
