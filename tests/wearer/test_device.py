import numpy as np
import pandas as pd
import pytest
from wearer import wearing as w

import forestep
from forestep.cli import main
from forestep.signals.chain import RunningChain
from forestep.signals.inputs.bias import Bias

IDS = {"left_thigh": "LT", "left_shank": "LS", "right_thigh": "RT", "right_shank": "RS"}
DEVICE = """
[recordings]
{files}
subject = "one"
[imu]
acc = "{prefix}A{{axis}}"
acc_unit = "g"
acc_counts_per_unit = 4096
gyro = "{prefix}G{{axis}}"
gyro_unit = "rad/s"
sagittal = "-x"
up = "z"
rest_s = 0.5
{sensors}
[task]
kind = "state"
targets.left_phase.joint = "left_hip"
"""
ONE_FILE = DEVICE.format(
    files='files = "*.csv"',
    prefix="{sensor} ",
    sensors="\n".join(f'{name}.id = "{label}"' for name, label in IDS.items()),
)


def on_device(frame, rate_hz):
    """Other names, units, axes and rate, and a bias of 15 deg/s."""
    times_s, columns = np.arange(0, frame.time_s.iloc[-1], 1 / rate_hz), {}
    for sensor, label in IDS.items():
        for part, letter, scale, bias in (("acc", "A", 4096 / 9.80665, 0), ("gyro", "G", np.pi / 180, 15)):
            forward, up, right = (np.interp(times_s, frame.time_s, frame[name]) for name in w.columns(sensor, part))
            for axis, values in zip("xyz", (-right, -forward, up), strict=True):
                columns[f"{label} {letter}{axis}"] = scale * (values + bias)
    return pd.DataFrame({"time_s": times_s, **columns})


def agreement(decided):
    expected = forestep.predict(w.model(), w.climb(7))
    count = min(len(decided), len(expected))
    return w.agreement(decided[:count], expected[:count])


@pytest.fixture
def study(tmp_path):
    (tmp_path / "device.toml").write_text(ONE_FILE)
    return tmp_path / "device.toml"


@pytest.mark.parametrize("rate_hz", [60, 100, 400])
def test_the_command_takes_another_devices_files(tmp_path, study, rate_hz):
    w.model().save(tmp_path / "m.forestep")
    on_device(w.climb(7), rate_hz).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "predict",
                f"{tmp_path}/m.forestep",
                f"{tmp_path}/a.csv",
                "--study",
                str(study),
                "--out",
                f"{tmp_path}/out",
            ]
        )
    decided = pd.read_csv(tmp_path / "out" / "a.csv")
    held = pd.merge_asof(w.climb(7)[["time_s"]] + 1e-6, decided)
    assert agreement(held) > 0.95 and set(decided.health) == {"ok"}


def test_a_file_for_each_sensor(tmp_path):
    frame = on_device(w.climb(7), 100)
    streams = "".join(f'{name}.file = "{{recording}}_{label}.csv"\n' for name, label in IDS.items())
    text = DEVICE.format(files="", prefix="", sensors=f"sensors = {list(IDS)}") + f"[streams]\n{streams}"
    (tmp_path / "device.toml").write_text(text)
    for label in IDS.values():
        part = frame.filter(regex=f"time_s|{label}").rename(columns=lambda name: name.split()[-1])
        part.to_csv(tmp_path / f"walk_{label}.csv", index=False)
    assert agreement(forestep.predict(w.model(), tmp_path / "walk_RS.csv", study=tmp_path / "device.toml")) > 0.95
    forestep.calibrate(
        w.model(), tmp_path / "walk_LT.csv", study=tmp_path / "device.toml", out=tmp_path / "own.forestep"
    )
    assert agreement(forestep.predict(tmp_path / "own.forestep", tmp_path / "walk_LT.csv")) > 0.95


def test_the_model_for_a_device_steps_as_it_predicts_and_keeps_its_limits(study):
    model, frame = forestep.for_device(w.model(), study), on_device(w.climb(7), 100)[:600]
    recognizer = forestep.load(model)
    stepped = [recognizer.step(row)["left_phase"] for row in frame[recognizer.channels].to_numpy()]
    assert stepped == list(forestep.predict(w.model(), frame, study=study).left_phase)
    frame[["LT Gx", "LT Gy", "LT Gz"]] *= 20
    assert "left_thigh: out of range" in set(forestep.predict(model, frame).health)


def test_the_studys_corrections_apply(tmp_path, study):
    study.write_text(ONE_FILE + '[[corrections]]\nrecordings = "halved"\ncolumns = "* G?"\nscale = 2\n')
    frame = on_device(w.climb(7), 100)
    frame.assign(**frame.filter(like=" G") / 2).to_csv(tmp_path / "halved.csv", index=False)
    assert agreement(forestep.predict(w.model(), tmp_path / "halved.csv", study=study)) > 0.95


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("left_shank.id", "left_shin.id", 'needs a sensor "left_shank"'),
        ('sagittal = "-x"\nup = "z"', "", "needs to know how left_thigh is worn"),
        ('acc = "{sensor} A{axis}"', "", "needs acc_x"),
        ("4096", "4", "Check acc_unit"),
        ('"LT"', '"L1"', 'no column "L1 Ax"'),
    ],
)
def test_a_study_that_does_not_fit_is_refused(study, old, new, message):
    study.write_text(ONE_FILE.replace(old, new))
    with pytest.raises(forestep.ForestepError, match=message):
        forestep.predict(w.model(), on_device(w.climb(7), 100), study=study)


def test_another_devices_rate_is_never_assumed(study):
    with pytest.raises(forestep.ForestepError, match="states no rate"):
        forestep.predict(w.model(), on_device(w.climb(7), 60).drop(columns="time_s"), study=study)


def test_bias_comes_from_the_first_rest_and_never_from_movement():
    def without_bias(rates):
        rows = np.tile(rates[:, None], 3)
        return RunningChain((Bias(np.array([0]), np.array([0.5])),), 3).run(np.arange(len(rows)) / 100, rows)[1][:, 0]

    rest, swing = 21 + np.random.default_rng(0).normal(0, 1, 100), 21 + 100 * np.sin(np.arange(1, 201) / 10 + 1)
    found = without_bias(np.concatenate([np.zeros(10), rest, swing]))
    np.testing.assert_allclose(found[110:], swing - rest[:51].mean(), atol=0.05)
    found = without_bias(np.concatenate([swing, rest, swing]))
    np.testing.assert_array_equal(found[:200], swing)
    np.testing.assert_allclose(found[300:], swing - 21, atol=1)
