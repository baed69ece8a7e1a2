"""An ankle device with planar shank IMUs, on people that the model never saw: strides, swing, and a slow walker.

    FORESTEP_DATA=... python benchmarks/ankle.py [--quick] [--model MODEL...]

Each person of `ankle` is left out in turn, and a model of them all is scored on the patient of `ankle-impaired`. The
slow walker is simulated: that patient's walks, stretched to strides of 2.2 s. Exits with 1 if a floor is missed.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import EXAMPLES, real_data

import forestep
from forestep.dataset.track import Series, wrap_difference

RATE_HZ, AHEAD = 250, 25  # samples in 100 ms
CURVE = {"all": {"ankle": {"stride": [0, 30, 55, 80], "torque": [0, 0, -1, 0]}}}
SWING_DEG_S, PUSHING_NM, HELPED_NM = 100, 2, 5
SLOW_STRIDE_S = 2.2
NO_ANSWER = 25  # the error, in percent of a stride, of a row with no decision
WALKS_TO_ADAPT = 8
LIMITS = {
    "unimpaired: stride 100 ms ahead, RMS error": (0, 5.0),
    "patient: stride 100 ms ahead, RMS error": (0, 6.5),
    "unimpaired: commands before a swing that push the foot down, %": (0, 2),
    "unimpaired: walks that reach 5 Nm, %": (70, 100),
}


def walks(folder, person="s*"):
    return [pd.read_parquet(path) for path in sorted((real_data() / folder).glob(f"{person}_*.parquet"))]


def strides_s(walk):
    return Series(walk.time_s.to_numpy(), RATE_HZ, walk.right_stride.to_numpy(float), 100).turns()


def slowed(walk):
    """Rates fall with the pace, and all acceleration but gravity with its square."""
    pace, walk = np.median(np.diff(strides_s(walk))) / SLOW_STRIDE_S, walk.astype(float)
    for shank in ("left_shank", "right_shank"):
        rate, up, back = (f"{shank}_{channel}" for channel in ("gyro_y", "acc_x", "acc_z"))
        turn = np.exp(1j * np.radians((walk[rate] - walk[rate].mean()).cumsum().to_numpy() / RATE_HZ))
        acc = walk[up].to_numpy() + 1j * walk[back].to_numpy()
        gravity = turn * np.mean(acc / turn)  # in a frame that does not turn with the shank, the rest averages out
        acc = gravity + pace**2 * (acc - gravity)
        walk[rate], walk[up], walk[back] = pace * walk[rate], acc.real, acc.imag
    rows = np.arange(0, len(walk) - 1, pace)
    slow = pd.DataFrame({name: np.interp(rows, np.arange(len(walk)), walk[name]) for name in walk})
    return slow.assign(time_s=slow.index / RATE_HZ, right_stride=walk.right_stride.to_numpy()[rows.astype(int)])


def stride_errors(model, walk):
    decided = pd.merge_asof(walk[["time_s"]], forestep.predict(model, walk), on="time_s")["right_stride@100ms"]
    true = walk.right_stride.shift(-AHEAD)
    return wrap_difference(decided - true, 100).fillna(NO_ANSWER)[true.notna()].to_numpy()


def add_scores(model, group, recordings, found, reasons):
    """Adds each row's or walk's figure to `found`, and counts the walks in which each reason held torque back."""
    profile = forestep.Profile(CURVE)
    controller = forestep.Controller(
        forestep.load(model), peak_nm=10, slew_nm_per_s=200, modes="all", motor_delay_s=0.1, law=profile
    )
    (channels,) = controller.recognizer.streams.values()
    for walk in recordings:
        found[f"{group}: stride 100 ms ahead, RMS error"].append(stride_errors(model, walk))
        controller.reset()
        controller.confirm_sides()
        commands = [
            controller.step(row, time_s) for row, time_s in zip(walk[channels].values, walk.time_s, strict=True)
        ]
        plantar_nm = -np.array([command.torque_nm["right_ankle"] for command in commands])
        before_swing = (-walk.right_shank_gyro_y.shift(-AHEAD) > SWING_DEG_S).to_numpy()
        found[f"{group}: commands before a swing that push the foot down, %"].append(
            100.0 * (plantar_nm[before_swing] >= PUSHING_NM)
        )
        found[f"{group}: walks that reach 5 Nm, %"].append([100.0 * (plantar_nm.max() >= HELPED_NM)])
        reasons[group].update({fault for command in commands for fault in command.reasons} | {commands[-1].state})


def personalised(model, recordings):
    """From the heel strikes in a table of events, with the labels' column taken out of the files."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"walk{number}.csv" for number in range(len(recordings))]
        events = []
        for path, walk in zip(paths, recordings, strict=True):
            walk.drop(columns="right_stride").to_csv(path, index=False)
            events += [(path.stem, time_s) for time_s in (*strides_s(walk)[:, 0], strides_s(walk)[-1, 1])]
        pd.DataFrame(events, columns=["recording", "time"]).to_csv(table := Path(folder) / "strikes.csv", index=False)
        return forestep.personalise(model, paths, trials=table).model


def calibration_outcome(model, walk):
    try:
        sensors = forestep.calibrate(model, walk).found["sensors"]
    except forestep.ForestepError as error:
        return f"calibrate refused: {str(error).partition(': ')[2][:60]}"
    return "calibrated" if max(sensor["turned_deg"] for sensor in sensors.values()) < 45 else "calibrated WRONGLY"


def held_out_models(quick):
    dataset = forestep.load_dataset(EXAMPLES / "ankle.toml", real_data() / "ankle")
    for person in dataset.subjects[:1] if quick else [*dataset.subjects, None]:
        yield forestep.train(dataset.with_trials(trial for trial in dataset.trials if trial.subject != person))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="one fit, and every third walk")
    parser.add_argument("--model", type=Path, nargs="+", help="score these in place of the fits")
    options = parser.parse_args()
    every = 3 if options.quick else 1
    people = sorted({path.stem.partition("_")[0] for path in (real_data() / "ankle").glob("*.parquet")})
    patient = walks("ankle-impaired")
    first, later = patient[:WALKS_TO_ADAPT], patient[WALKS_TO_ADAPT::every]
    found, reasons = defaultdict(list), defaultdict(Counter)
    for model in (
        [forestep.load(path).model for path in options.model] if options.model else held_out_models(options.quick)
    ):
        for person in (unseen := sorted(set(people) - set(model.about["subjects"]))):
            add_scores(model, "unimpaired", walks("ankle", person)[::every], found, reasons)
            errors = found["unimpaired: stride 100 ms ahead, RMS error"][-len(walks("ankle", person)[::every]) :]
            print(f"{person}: stride 100 ms ahead, RMS error {np.sqrt(np.mean(np.concatenate(errors) ** 2)):.2f}")
        if unseen and not (options.quick or options.model):
            continue
        for group, change in (("patient", lambda walk: walk), ("slow walker", slowed)):
            to_adapt, to_score = ([change(walk) for walk in part] for part in (first, later))
            add_scores(model, group, to_adapt + to_score, found, reasons)
            add_scores(model, f"{group}, later walks", to_score, found, reasons)
            add_scores(personalised(model, to_adapt), f"{group}, personalised", to_score, found, reasons)
            reasons[group].update(calibration_outcome(model, walk) for walk in to_adapt)
    missed = []
    for name, parts in found.items():
        values = np.concatenate(parts)
        figure = np.sqrt(np.mean(values**2)) if "RMS" in name else np.mean(values) if len(values) else np.nan
        low, high = LIMITS.get(name, (figure, figure))
        missed += [name] * (name in LIMITS and not low <= figure <= high)
        print(f"{name:84}{figure:6.2f}")
    for group, counts in reasons.items():
        print(f"{group}, walks by last state, fault and calibration: {dict(counts)}")
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
