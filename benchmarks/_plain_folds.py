"""The second paper's recipe on `knee-exercises`, cross-validated the usual way: SciPy, NumPy, scikit-learn, XGBoost."""

import numpy as np
import xgboost
from scipy import signal
from sklearn.model_selection import cross_val_predict

WINDOW_S, STEP_S, LEAD_S = 0.2, 0.02, 0.1


def classifier(settings):
    return xgboost.XGBClassifier(
        n_estimators=settings.rounds, max_depth=settings.depth, learning_rate=settings.learning_rate, max_bin=64
    )


def windows(times_s, rows, ticks_s):
    length = round(WINDOW_S * (len(times_s) - 1) / (times_s[-1] - times_s[0]))
    padded = np.pad(rows, ((length - 1, 0), (0, 0)), "edge")
    return np.lib.stride_tricks.sliding_window_view(padded, length, 0)[np.searchsorted(times_s, ticks_s, "right") - 1]


def features(raw, ticks_s, sos):
    times_s, rows = raw["emg"]
    filtered = signal.sosfilt(sos, rows, axis=0, zi=signal.sosfilt_zi(sos)[:, :, None] * rows[0])[0]
    emg, imu = windows(times_s, filtered, ticks_s), windows(*raw["imu"], ticks_s)
    steps = np.diff(emg)
    of_emg = [np.abs(emg).mean(2), np.sqrt((emg**2).mean(2)), np.abs(steps).sum(2)]
    of_emg += [(series[..., 1:] * series[..., :-1] < 0).sum(2) for series in (emg, steps)]
    return np.hstack([*of_emg, imu[..., -1], imu.mean(2), imu.std(2), imu.min(2), imu.max(2)], dtype=np.float32)


def cross_validated(dataset, split, settings):
    """The timing's error and the direction's, in percent of the windows that forestep scores."""
    sos, tables, since_s = signal.butter(2, [20, 400], "bandpass", fs=dataset.rates_hz["emg"], output="sos"), [], []
    for trial in dataset.trials:
        raw, onset_s = dataset.raw(trial), trial.labels.onset_s
        ticks_s = np.arange(
            max(stream[0][0] for stream in raw.values()), min(stream[0][-1] for stream in raw.values()), STEP_S
        )
        ticks_s = ticks_s[np.abs(ticks_s - onset_s) <= 1]
        tables.append(features(raw, ticks_s, sos))
        since_s.append(ticks_s - onset_s)
    counts, rows, since_s = list(map(len, tables)), np.concatenate(tables), np.concatenate(since_s)
    names = np.repeat([trial.name for trial in dataset.trials], counts)
    directions = np.repeat(np.unique([t.labels.direction for t in dataset.trials], return_inverse=True)[1], counts)

    def error(codes, kept):
        tested = [np.isin(names[kept], fold.test) for fold in split.folds]
        folds = [(np.flatnonzero(~rows), np.flatnonzero(rows)) for rows in tested]
        wrong = cross_val_predict(classifier(settings), rows[kept], codes[kept], cv=folds) != codes[kept]
        return 100 * wrong[since_s[kept] <= 0.5].mean()

    return error(since_s > -LEAD_S - STEP_S, np.isfinite(since_s)), error(directions, since_s >= 0)
