"""How long calibration and personalisation take on a minute of `stairs`, and what they do to `step`.

FORESTEP_DATA=... python benchmarks/wearer_speed.py [--quick]
"""

import sys

import numpy as np
from _timing import EXAMPLES, quick_option, race, real_data, show

import forestep
from forestep.evaluation.wearer import random_turns, turned

CALIBRATION_S, SLOWER = 1.0, 1.03  # the targets; the second allows for the noise of timing


def stepping(model, rows):
    recognizer = forestep.load(model)

    def run():
        for row in rows:
            recognizer.step(row)

    return run


def main():
    quick = quick_option(__doc__)
    dataset = forestep.load_dataset(EXAMPLES / "stairs-phase.toml", real_data() / "stairs")
    trial = next(trial for trial in dataset.trials if trial.name == "s07_04")
    others = [other for other in dataset.trials if other.subject != trial.subject][:: 40 if quick else 4]
    model = forestep.train(dataset.with_trials(others), settings={"rounds": 2} if quick else None)
    turns = random_turns(list(dataset.study.sensors.values()), np.random.default_rng(0))
    (anyhow,) = turned(dataset.with_trials([trial]), turns).trials
    rounds = 1 if quick else 7

    calibrating = race({"forestep": lambda: forestep.calibrate(model, trial.path)}, rounds)
    show("calibrate, with reading a file of 59 s", calibrating)
    show("personalise, the same", race({"forestep": lambda: forestep.personalise(model, trial.path)}, min(rounds, 3)))

    rows, turned_rows = (np.array(*(raw.rows for raw in dataset.raw(t).values()), float) for t in (trial, anyhow))
    contenders = {
        "forestep": stepping(forestep.calibrate(model, anyhow.recording).model, turned_rows),
        "not calibrated": stepping(model, rows),
        "personalised": stepping(forestep.personalise(model, trial.path).model, rows),
    }
    steps = race(contenders, 1 if quick else 25)
    show("step, calibrated", steps, len(rows))
    if not quick and (calibrating["forestep"] > CALIBRATION_S or steps["forestep"] > SLOWER * steps["not calibrated"]):
        sys.exit("Missed a target.")


if __name__ == "__main__":
    main()
