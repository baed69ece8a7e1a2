"""One 20 ms update with the second paper's sensors (14 EMG, 3 IMUs, plates): forestep beside the usual code.

Both run the same `paper-xgboost` model, of simulated dashes. The usual code is SciPy's sosfilt, NumPy and XGBoost's
inplace_predict; it has no clocks, sensor health or tracking of drift, which forestep's update includes.
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.signal import butter, sosfilt, sosfilt_zi

import forestep
from forestep.simulation import dash
from forestep.training.papers import paper_xgboost
from forestep.units import GRAVITY_M_S2

RATES_HZ = {"plates": dash.PLATES_HZ, "emg": dash.EMG_HZ, "imu": dash.IMU_HZ}
IMU_SCALES = np.tile(np.repeat([1 / GRAVITY_M_S2, 1], 3), 3)
FORCES, COPS, SHEAR = np.array([0, 1, 2, 5, 6, 7, 10, 11, 12]), np.array([3, 4, 8, 9, 13, 14]), [0, 1, 3, 4, 6, 7]


class Usual:
    def __init__(self, timing, direction, order, resting_plates):
        self.timing, self.direction, self.order = timing, direction, order
        self.sos = {
            "emg": butter(2, [20, 400], "bandpass", fs=RATES_HZ["emg"], output="sos"),
            "plates": butter(2, 20, fs=RATES_HZ["plates"], output="sos"),
        }
        self.states, self.pasts, self.last_cops = {}, {}, np.zeros((3, 2))
        self.zero_n = self.combined(resting_plates)[:, FORCES].mean(0)

    def filtered(self, name, rows):
        if name not in self.states:
            self.states[name] = sosfilt_zi(self.sos[name])[:, :, None] * rows[0]
        rows, self.states[name] = sosfilt(self.sos[name], rows, axis=0, zi=self.states[name])
        return rows

    def window(self, name, rows, span_s):
        if name not in self.pasts:
            self.pasts[name] = np.tile(rows[0], (round(span_s * RATES_HZ[name]), 1))
        self.pasts[name] = np.concatenate([self.pasts[name][len(rows) :], rows])
        return self.pasts[name]

    def combined(self, rows):
        plates = rows.reshape(len(rows), 2, 5)
        loads = np.where(plates[:, :, 2:3] > 20, plates[:, :, 2:3], 0)
        weighted = np.concatenate([plates[:, :, :3], np.nan_to_num(plates[:, :, 3:]) * loads, loads], axis=2)
        sets = np.concatenate([weighted.sum(1, keepdims=True), weighted], axis=1)
        sets[:, :, 3:5] = np.where(sets[:, :, 5:] > 0, sets[:, :, 3:5] / np.maximum(sets[:, :, 5:], 1), self.last_cops)
        self.last_cops = sets[-1, :, 3:5]
        return sets[:, :, :5].reshape(len(rows), -1)

    def update(self, chunks):
        emg = self.window("emg", self.filtered("emg", chunks["emg"][0]), 0.2)
        steps = np.diff(emg, axis=0)
        plates = self.filtered("plates", self.combined(chunks["plates"][0]))
        plates = self.window("plates", np.hstack([plates[:, COPS], plates[:, FORCES] - self.zero_n]), 0.5)
        parts = {
            "emg": [
                np.abs(emg).mean(0),
                np.sqrt((emg**2).mean(0)),
                np.abs(steps).sum(0),
                (emg[1:] * emg[:-1] < 0).sum(0),
                (steps[1:] * steps[:-1] < 0).sum(0),
                np.zeros(14),
            ],
            "plates": [*statistics(plates[-100:]), 0.5 * plates[:, 6:][:, SHEAR].mean(0), np.zeros(1)],
            "imu": [*statistics(self.window("imu", chunks["imu"][0] * IMU_SCALES, 0.2)), np.zeros(3)],
        }
        row = np.concatenate([part for name in self.order for part in parts[name]])[None]
        started = self.timing.booster.inplace_predict(row[:, self.timing.columns])[0] > 0.5
        direction = self.direction.booster.inplace_predict(row[:, self.direction.columns]).argmax()
        return dash.DIRECTIONS_DEG[direction] if started else None


def statistics(window):
    return window[-1], window.mean(0), window.std(0), window.min(0), window.max(0)


def ours(model):
    recognizer = forestep.load(model)

    def update(chunks):
        for name, (rows, times_s) in chunks.items():
            intent = recognizer.push(name, rows, times_s)
        return intent["direction"]

    return update


def ticks(raw):
    """Each stream's samples since the last tick."""
    for tick in range(int(min(times_s[-1] for times_s, _ in raw.values()) / 0.02)):
        pieces = {name: slice(max((tick - 1) * hz // 50 + 1, 0), tick * hz // 50 + 1) for name, hz in RATES_HZ.items()}
        yield {name: (raw[name].rows[own].astype(float), raw[name].times_s[own]) for name, own in pieces.items()}


def main(quick):
    with tempfile.TemporaryDirectory() as folder:
        study = dash.write_study(Path(folder), people=2 if quick else 6, longest_wait_s=2 if quick else 10)
        dataset = forestep.load_dataset(study)
    dataset = dataset.with_sensors(name for name in dataset.study.sensors if name != "body")
    training, tested = dataset.with_trials(dataset.trials[:-9]), dataset.trials[-9:]
    with mock.patch.object(paper_xgboost, "to_forest", wraps=paper_xgboost.to_forest) as converted:
        paper = forestep.train(training, model="paper-xgboost", settings={"rounds": 100})
    trees = forestep.train(training, settings={"rounds": 200, "depth": 5, "learning_rate": 0.07})
    for part in (boosters := converted.call_args.args[0]):
        part.booster.set_param("nthread", 1)

    names = "usual code", "forestep", "forestep, trees"
    spent_us, answers = ({name: [] for name in names} for _ in range(2))
    for trial in tested:
        raw = dataset.raw(trial)
        usual = Usual(*boosters, list(paper.streams), raw["plates"].rows[:50])
        for name, update in zip(names, (usual.update, ours(paper), ours(trees)), strict=True):
            for chunks in list(ticks(raw)):
                began = time.perf_counter()
                answer = update(chunks)
                spent_us[name].append(1e6 * (time.perf_counter() - began))
                answers[name].append(answer if answer is None else round(answer) % 360)
    for name, taken_us in spent_us.items():
        ratio = np.median(spent_us["usual code"]) / np.median(taken_us)
        print(
            f"{name:16} median {np.median(taken_us):7.1f} us, p99 {np.quantile(taken_us, 0.99):7.1f} us, {ratio:4.1f}x"
        )
    same = np.mean([a == b for a, b in zip(answers["usual code"], answers["forestep"], strict=True)])
    print(f"The first two give the same answer at {100 * same:.1f}% of {len(answers['forestep'])} updates.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only check that it runs")
    main(parser.parse_args().quick)
