"""What each part of `trees` gains on people that it never saw. Each row leaves one part out.

    FORESTEP_DATA=... python benchmarks/ablation.py [CASE...] [--seeds 3] [--quick]

A state case fits one network, on a table of rows that the folds share, and scores it on the held-out people's recorded
rows, and on their simulated copies. The first row is the whole model, and its range over the seeds is the noise
to hold the others against.
"""

import argparse
import re
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial
from unittest import mock

import numpy as np
import pandas as pd
from _assisting import print_header, print_row
from _timing import EXAMPLES, real_data
from sklearn.metrics import f1_score

import forestep
from forestep.evaluation.views import start as start_view
from forestep.runtime.replay import decide
from forestep.training.start import examples as start_examples
from forestep.training.start import trees as start_trees
from forestep.training.state import trees
from forestep.training.state.augmentation import HEALTHY, IMPAIRED
from forestep.training.state.head import scores_of
from forestep.training.state.phases import StateTreeSettings

FEATURES = {  # as patterns of their names
    "echoes": "echo",
    "the other leg's echo": "other_echo",
    "swings": "_(place|low|high|pace)(?!_unusual)",
    "habits": "unusual",
    "the trunk's rise": r"\.rise",
    "window statistics": r"^(min|max|std)\(",
    "the last stride": r"^mean\(.*\[-\d+:-(3[6-9]|[4-9]\d|1\d\d)\]",
    "accelerations": r"\.acc_",
}
COPIES = {"healthy copies": HEALTHY, "impaired copies": IMPAIRED}
SETTINGS = {
    "input noise": {"noise": 0},
    "offsets": {"offset_noise": 0},
    "sensor dropout": {"sensor_dropout": 0},
}
VARIATIONS = {  # each needs a table of its own
    "jumps": lambda one: replace(one, pacing=replace(one.pacing, jump_s=0)),
    "turned sensors": lambda one: replace(one, turn_deg=0, slip_deg=0),
}
# By case: the study, its folder, every how many recordings, the network, and the parts that it has.
STATE_CASES = {
    "hip-mode": (
        "hip-exo",
        "hip-exo",
        1,
        "activity",
        "habits|rise|statistics|healthy|noise|offsets|mirror|jumps|turned",
    ),
    "hip-stride": ("hip-exo", "hip-exo", 1, "gait", "echoes|swings|habits|impaired|offsets"),
    "knee-stride": ("knee-exo", "knee-exo", 1, "gait", "echoes|swings|last stride|impaired|offsets"),
    "hip-rate": ("hip-exo", "hip-exo", 1, "motion", "echo|healthy"),
    "stairs-phase": ("stairs-phase", "stairs", 1, "motion", "echo|accelerations|copies|trees"),
    "ladder-mode": ("ladder", "ladder", 1, "activity", "habits|statistics|healthy|offsets|mirror|jumps"),
    "knee-incline": ("knee-exo", "knee-exo", 1, "number", "acc|dropout"),
}
FOLDS = {  # else each third of the people in turn
    "ladder-mode": [["s013", "s007"], ["s143", "s114", "s035"]],  # the one other climber has most of the climbs
    "hip-rate": [["s02", "s05", "s08"]],
    "stairs-phase": [["s02", "s07", "s11", "s15"]],
}


@cache
def dataset_of(study, folder, every):
    dataset = forestep.load_dataset(EXAMPLES / f"{study}.toml", real_data() / folder)
    return dataset.with_trials(dataset.trials[::every])


def folds_of(dataset, case, count=3):
    return FOLDS.get(case) or [dataset.subjects[first::count] for first in range(count)]


@contextmanager
def varied(change):
    """With every augmentation changed so."""
    new = {None: None} | {one: change(one) for one in trees.COPY_SHARES}
    recipes = {name: replace(one, mix={new[a]: n for a, n in one.mix.items()}) for name, one in trees.RECIPES.items()}
    shares = {new[one]: share for one, share in trees.COPY_SHARES.items()}
    with mock.patch.multiple(trees, RECIPES=recipes, COPY_SHARES=shares, IMPAIRED=new[IMPAIRED]):
        yield


def held_out_scores(fitter, usual, name, folds, pattern=None, mirror=True, **changes):
    """The specs of one network, and their scores for the `usual` fitter's rows. `changes` are to its recipe."""
    recipe, table, columns = trees.RECIPES[name], usual.table, fitter.columns[name]
    recipe = replace(recipe, mix=changes.pop("mix", recipe.mix), settings=replace(recipe.settings, **changes))
    if pattern:
        columns = np.array([one for one in columns if not re.search(pattern, fitter.features.features[one].name)])
    specs = fitter.learned[name] + fitter.phases * (name == "motion")
    scores = np.full((len(table.rows), len(scores_of(specs))), np.nan)
    with mock.patch.dict(trees.RECIPES, {name: recipe}), mock.patch.dict(fitter.columns, {name: columns}):
        data = fitter.training_set(name)
        with mock.patch.dict(fitter.training_sets, {name: data if mirror else replace(data, mirror=None)}):
            for fold in folds:
                tested, rows = (np.isin(np.array(one.dataset.subjects)[one.people], fold) for one in (fitter, usual))
                head = fitter.head({name: fitter.network(name, ~tested)}, ~tested)
                scores[rows] = head.run(table.rows[rows], scores_of(specs))
    specs = [next(one for one in usual.specs if one.output == spec.output) for spec in specs]
    return dict(zip(specs, np.split(scores, np.cumsum([spec.scores for spec in specs])[:-1], axis=1), strict=True))


def figures(table, scores, rows):
    """Of the outputs at 100 ms, or at the only horizon. Both legs are pooled."""
    pairs, false_moves = {}, []
    for spec, found in scores.items():
        if spec.output.horizon_ms == 100 or all(not other.output.horizon_ms for other in scores):
            known = rows & np.isfinite(found[:, 0]) & (table.weights_of([spec])[:, 0] == 1)
            if spec.output.joint and spec.output.classes:
                false_moves += list(found[known & ~table.in_focus & (table.labels_of([spec])[:, 0] == 1)].argmax(1))
            if spec.output.kind == "cycle":
                known &= table.labels_of([spec]).any(1)
            if spec.output.joint:
                known &= table.in_focus
            elif spec.output.kind == "number":
                found = pd.DataFrame(found).groupby(table.sources).ewm(alpha=1 / (2 * table.recorded_hz)).mean().values
                known &= pd.Series(known).groupby(table.sources).cumsum().values > 3 * table.recorded_hz
            kind = spec.output.quantity or spec.output.kind
            pairs.setdefault(kind, (spec, []))[1].append((found[known], table.labels_of([spec])[known]))
    results = {"false movement outside the focus, %": 100 * np.mean(np.array(false_moves) > 0)} if false_moves else {}
    for kind, (spec, parts) in pairs.items():
        found, true = map(np.concatenate, zip(*parts, strict=True))
        if kind == "class":
            classes = true.argmax(1)
            results["macro F1"] = 100 * f1_score(classes, found.argmax(1), labels=np.unique(classes), average="macro")
        elif kind == "stride":
            results["stride error"] = rms(np.angle((found @ [1, 1j]) * (true @ [1, -1j]))) * 50 / np.pi
        elif kind == "rate":
            power = np.tanh(found * 80 / 50) * true
            results["against the motion, %"] = -100 * power[power < 0].sum() / abs(power).sum()
        else:
            results["error"] = rms(found - true) * spec.spread
    return results


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@lru_cache(1)
def fitter_of(study, folder, every, seed, quick):
    settings = StateTreeSettings(**{"rounds": 1, "most_rows": 4000} if quick else {})
    return trees.StateFitter(
        dataset_of(study, folder, every * (5 if quick and study != "ladder" else 1)), settings, seed
    )


def state_row(case, part, seed, quick):
    study, folder, every, name, _ = STATE_CASES[case]
    fitter = usual = fitter_of(study, folder, every, 0, quick)
    with ExitStack() as stack:
        if part in VARIATIONS:
            stack.enter_context(varied(VARIATIONS[part]))
        if part == "trees":  # the network then decides the phases itself
            stack.enter_context(mock.patch.object(trees, "follows_rate", lambda *_: False))
        if part in (*VARIATIONS, "trees"):
            fitter = fitter_of.__wrapped__(study, folder, every, 0, quick)
        fitter.seed, changes = seed, dict(SETTINGS.get(part, {}))
        if part in COPIES:
            changes["mix"] = trees.RECIPES[name].mix | {COPIES[part]: 0}
        folds = folds_of(fitter.dataset, case)
        scores = held_out_scores(fitter, usual, name, folds, FEATURES.get(part), part != "mirror", **changes)
    copied = usual.table.augmentations > 0
    in_copies = figures(usual.table, scores, copied).items() if name in ("activity", "gait") else ()
    return figures(usual.table, scores, ~copied) | {f"{figure} in copies": value for figure, value in in_copies}


def blend_without(part):
    """`_blend`, with the say of the trees given to the perceptrons, or the reverse."""
    blend = start_trees._blend

    def changed(scores, *others):
        first, *rest = blend(scores, *others)
        matrix, halves = first.matrix.copy(), [slice(0, 1 + scores), slice(1 + scores, 2 + 2 * scores)]
        dropped, kept = halves if part == "trees" else halves[::-1]
        matrix[:, kept] += matrix[:, dropped]
        matrix[:, dropped] = 0
        return replace(first, matrix=matrix), *rest

    return mock.patch.object(start_trees, "_blend", changed)


def unchanged(self, example, rng):
    return example


START_PARTS = {
    "trees": partial(blend_without, "trees"),
    "perceptrons": partial(blend_without, "perceptrons"),
    "the first move's models": lambda: mock.patch.object(start_trees, "_FIRST_MOVE_S", (0, 0)),
    "other efforts and mountings": lambda: mock.patch.object(start_examples.Examples, "_varied", unchanged),
    "other paces": lambda: mock.patch.object(start_examples.Examples, "_paced", unchanged),
    "the early perceptrons": lambda: mock.patch.object(start_trees, "_TIMINGS", {0.0: start_trees._TIMINGS[0.0]}),
    "hard negatives": lambda: mock.patch.object(start_trees, "with_hard_negatives", lambda pacing, *_: pacing),
}
START_CASES = {
    "back-starts": ("gait-starts-back", "gait-starts", 1, "trees", "trees|^perceptrons|first|other"),
    "emg-starts": ("knee-exercises-emg", "knee-exercises", 2, "trees", "trees|^perceptrons|first|other"),
    "long-waits": ("stairs-starts", "stairs", 1, "trees", "trees|perceptrons|hard|first|paces"),
    "arm-starts": ("arm-directions", "arm-directions", 1, "trees", "trees|^perceptrons"),
}


def start_folds(dataset, case):
    if len(dataset.subjects) == 1:
        return [dataset.trials[first::3] for first in range(3)]
    return [[trial for trial in dataset.trials if trial.subject in people] for people in folds_of(dataset, case, 2)]


def start_row(case, part, seed, quick):
    """In two folds of people, or three of one person's trials. The second fit, which only calibrates, is left out."""
    dataset, tallies = dataset_of(*START_CASES[case][:3]), {}
    settings = start_trees.StartTreeSettings(**{"rounds": 3, "examples": 10} if quick else {})
    with START_PARTS.get(part, ExitStack)():
        for fold in start_folds(dataset, case):
            testing = dataset.with_trials(fold)
            training = dataset.with_trials(trial for trial in dataset.trials if trial not in fold)
            model = start_trees.fit(training, settings, seed)
            tallies |= {
                t.name: start_view.score(testing, t, model, decide(model, testing.raw(t))) for t in testing.trials
            }
    summary = start_view.summarise(dataset, tallies)
    found = {name.replace("_", " "): summary["pooled"][name] for name in ("timing_error", "direction_error")}
    return found | {"false starts": summary["false_starts"]["count"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=[*STATE_CASES, *START_CASES])
    parser.add_argument("--seeds", type=int, default=3, help="for the whole model")
    parser.add_argument("--quick", action="store_true", help="tiny fits, to see that it runs")
    given = parser.parse_args()
    for case in given.cases:
        row, parts = state_row, [*FEATURES, *COPIES, *SETTINGS, "mirror", *VARIATIONS, "trees"]
        if case in START_CASES:
            row, parts = start_row, START_PARTS
        whole = pd.DataFrame([row(case, None, seed, given.quick) for seed in range(given.seeds)])
        print_header(case, *whole)
        print_row("whole", *(f"{one.mean():.2f} ({one.min():.2f} to {one.max():.2f})" for _, one in whole.items()))
        for part in (part for part in parts if re.search((STATE_CASES | START_CASES)[case][-1], part)):
            found = row(case, part, 0, given.quick)
            print_row(f"without {part}", *(f"{found[name]:.2f}" for name in whole))


if __name__ == "__main__":
    main()
