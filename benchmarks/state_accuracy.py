"""`trees` at default settings on `stairs`, in five folds by person, beside the gyro rule.

    FORESTEP_DATA=... python benchmarks/state_accuracy.py [--quick]

All people, and both legs, are pooled. Phases are scored on the rows of stair ascent.
"""

import numpy as np
from _timing import EXAMPLES, quick_option, real_data

import forestep
from forestep.evaluation.metrics import class_scores, confusion, in_force
from forestep.runtime.replay import decide
from forestep.training.executor import run_all
from forestep.training.splits import make_split
from forestep.training.state.targets import truth


def rows_of_fold(dataset, job):
    """By horizon: truth, decision and activity of every test row."""
    fold, name, settings = job
    model, rows = forestep.train(fold.training(dataset), model=name, settings=settings), {}
    for trial in fold.testing(dataset).trials:
        decisions = decide(model, dataset.raw(trial))
        for output in (output for output in model.outputs if output.classes):
            track = trial.labels.activity or trial.labels.tracks[output.target]
            true = truth(trial, output, track.times_s, model.decision_rate_hz)
            decided = in_force(decisions["time_s"], decisions[output.key], track.times_s)
            rows.setdefault(output.horizon_ms, []).append(np.column_stack([true, decided, track.codes])[true >= 0])
    return {horizon_ms: np.concatenate(parts) for horizon_ms, parts in rows.items()}


def main():
    quick = quick_option(__doc__)
    for study in ("stairs-phase", "stairs-mode"):
        dataset = forestep.load_dataset(EXAMPLES / f"{study}.toml", real_data() / "stairs")
        dataset = dataset.with_trials(dataset.trials[:: 20 if quick else 1])
        labels = dataset.trials[0].labels
        classes = next(iter(labels.tracks.values())).classes
        for name in ("trees", "threshold") if labels.activity else ("trees",):
            settings = {"rounds": 2} if quick and name == "trees" else None
            jobs = [(fold, name, settings) for fold in make_split(dataset, "kfold").folds]
            folds = list(run_all(rows_of_fold, dataset, jobs, "Folds"))
            for horizon_ms in folds[0]:
                true, decided, activity = np.concatenate([fold[horizon_ms] for fold in folds]).T
                scored = np.isin(activity, labels.focus_codes) if labels.activity else true >= 0
                scores = class_scores(confusion(true[scored], decided[scored], len(classes)), classes)
                line = f"{study}, {name}, {horizon_ms} ms: "
                line += f"accuracy {scores['accuracy']:.2f}, macro F1 {scores['macro_f1']:.2f}"
                if labels.activity:
                    at_rest = np.isin(np.array(labels.activity.classes)[activity], ["stand", "sit"]) & (true == 0)
                    line += f", opposed {100 * np.mean((true * decided)[scored] == 2):.2f}"
                    line += f", moving while still {100 * np.mean(decided[at_rest] > 0):.2f}"
                print(line, flush=True)


if __name__ == "__main__":
    main()
