"""`stream-net` on `stairs`, cross-validated by person: its floors, and what turned sensors cost it.

    FORESTEP_DATA=... python benchmarks/networks_accuracy.py [--quick]

Five fits, each about as long as `forestep train`. Both legs and all people are pooled.
"""

import os
import sys
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.spatial.transform import Rotation

import forestep
from forestep.dataset.state import column_track
from forestep.evaluation.metrics import class_scores, confusion, in_force
from forestep.evaluation.views import reliability
from forestep.runtime.pipeline import RawStream
from forestep.runtime.replay import decide
from forestep.study.tasks.state import PHASES
from forestep.training.executor import run_all
from forestep.training.splits import make_split
from forestep.training.state.targets import truth

STUDY = Path(__file__).parents[1] / "examples" / "stairs-phase.toml"
TURN_DEG = 15


def turned(raw, rng):
    """Each IMU by `TURN_DEG` about a random axis. Its six columns are acceleration, then angular rate."""
    ((name, (times_s, rows)),) = raw.items()
    axes = rng.normal(size=(rows.shape[1] // 6, 3))
    turns = Rotation.from_rotvec(TURN_DEG * axes / np.linalg.norm(axes, axis=1, keepdims=True), degrees=True)
    vectors = np.einsum("sij,tsvj->tsvi", turns.as_matrix(), rows.reshape(len(rows), -1, 2, 3))
    return {name: RawStream(times_s, vectors.reshape(rows.shape))}


def score_fold(dataset, job):
    fold, settings = job
    began_s = perf_counter()
    model = forestep.train(fold.training(dataset), model="stream-net", settings=settings)
    sums, rng = {"seconds": perf_counter() - began_s}, np.random.default_rng(0)

    def add(name, value):
        sums[name] = sums.get(name, 0) + value

    for trial in fold.testing(dataset).trials:
        raw, mode = dataset.raw(trial), column_track(trial.recording, "mode")
        times_s, climbing = mode.times_s, trial.labels.in_focus(mode.times_s)
        still = np.isin(np.array(mode.classes)[mode.codes], ["stand", "sit"])
        straight = decide(model, raw)
        askew = decide(model, turned(raw, rng)) if climbing.any() else straight
        for key, tally in reliability.score(dataset, trial, model, straight).items():
            add("reliability ahead" if "@" in key else "reliability now", tally)
        for output in (output for output in model.outputs if output.classes):
            true, when = truth(trial, output, times_s, model.decision_rate_hz), "ahead" if output.horizon_ms else "now"
            for name, decisions, rows in (
                (when, straight, climbing),
                (f"turned {when}", askew, climbing),
                (f"still {when}", straight, still),
            ):
                decided = in_force(decisions["time_s"], decisions[output.key], times_s)
                add(name, confusion(true[rows], decided[rows], len(PHASES)))
    return sums


def report(folds):
    total = {name: sum(fold[name] for fold in folds) for name in folds[0]}
    for name in ("now", "ahead", "turned now", "turned ahead"):
        scores = class_scores(total[name], PHASES)
        print(f"{name:<13} accuracy {scores['accuracy']:.2f}  macro F1 {scores['macro_f1']:.2f}")
    ahead, resting = total["ahead"], total["still ahead"][0]
    print(f"opposed {100 * (ahead[1, 2] + ahead[2, 1]) / ahead.sum():.2f}%")
    print(f"moving while still {100 * resting[1:3].sum() / max(resting.sum(), 1):.2f}%")
    for when in ("now", "ahead"):
        error = reliability.curve(total[f"reliability {when}"])["calibration_error"]
        print(f"calibration error {when}: {error:.2f} points")
    print(f"a fit took {total['seconds'] / len(folds):.0f} s")


if __name__ == "__main__":
    quick = "--quick" in sys.argv
    dataset = forestep.load_dataset(STUDY, Path(os.environ["FORESTEP_DATA"]) / "stairs")
    if quick:
        climbs = [trial for trial in dataset.trials if trial.labels.in_focus(trial.labels.activity.times_s).any()]
        dataset = dataset.with_trials({trial.subject: trial for trial in climbs}.values())
    jobs = [(fold, {"steps": 10} if quick else {}) for fold in make_split(dataset, "kfold").folds]
    report(list(run_all(score_fold, dataset, jobs[: 1 if quick else None], "Folds")))
