"""Every command that reads files, from the shell and from Python, on a small input and on one with ten times the files.

    FORESTEP_DATA=... python benchmarks/commands.py [--quick]

Nothing else does what these do, so each stands beside itself: its time should grow no faster than its input. The
studies are parts of `stairs`, with few trees. `step.py`, `fits.py` and `scale.py` have the default models.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from _timing import EXAMPLES, FORESTEP, process, quick_option, real_data

import forestep

PEOPLE, WEARER = ("s05", "s07", "s13"), "s09"
FEW_TREES = "\n[model.trees]\nrounds = 5\n\n[model.paper-xgboost]\nrounds = 5\n"


def inputs(folder, files):
    """A study of `files` recordings for each person, and as many of another person's joined into one."""
    (data := folder / "data").mkdir(parents=True)

    def climbs(person):
        paths = sorted((real_data() / "stairs").glob(f"{person}_*"))
        return sorted(paths, key=lambda path: -pd.read_parquet(path)["mode"].eq("stairs_up").sum())[:files]

    for path in (path for person in PEOPLE for path in climbs(person)):
        shutil.copy(path, data)
    written = (EXAMPLES / "stairs-phase.toml").read_text().replace("../data/stairs", "data")
    (study := folder / "study.toml").write_text(written + FEW_TREES)
    joined = pd.concat(map(pd.read_parquet, climbs(WEARER)), ignore_index=True)
    joined.assign(time_s=np.arange(len(joined)) / 56.35).to_csv(recording := folder / "wearer.csv", index=False)
    rows = sum(len(pd.read_parquet(path)) for path in data.iterdir())
    return study, recording, f"{rows} rows in the study, {len(joined)} in the file"


def calls(study, recording, model):
    """By command: its arguments, and the same from Python. Both write to `out`."""
    data, two = study.parent / "data", {"split": "kfold", "folds": 2}
    in_two = ["--split", "kfold", "--folds", 2]
    return {
        "inspect": ([recording], lambda out: forestep.describe(forestep.read(recording))),
        "init": ([data], lambda out: forestep.init(data, out=out)),
        "check": ([study], lambda out: forestep.check(study, out=out)),
        "label": ([study], lambda out: forestep.label(study, out=out)),
        "train": ([study], lambda out: forestep.train(study, out=out)),
        "predict": ([model, recording], lambda out: forestep.predict_files(model, [recording], out)),
        "calibrate": ([model, recording], lambda out: forestep.calibrate(model, recording, out=out)),
        "personalise": ([model, recording], lambda out: forestep.personalise(model, [recording], out=out)),
        "export": ([model, "--recording", recording], lambda out: forestep.export(model, out, recording=recording)),
        "evaluate": ([study, *in_two], lambda out: forestep.evaluate(study, out=out, **two)),
        "analyse": (
            [study, "--only", "groups", *in_two],
            lambda out: forestep.analyse(study, only=["groups"], out=out, **two),
        ),
        "subsets": (
            [study, "--keep", "*_thigh", *in_two],
            lambda out: forestep.rank_sensors(study, subsets=["*_thigh"], out=out, **two),
        ),
        "compare": (
            [study, "--model", "trees", "--model", "threshold", "--runs", 2, "--loso", "none"],
            lambda out: forestep.compare(study, models=["trees", "threshold"], runs=2, loso=[], out=out),
        ),
    }


def timed(name, arguments, function, folder):
    """Seconds and peak MB from the shell, then seconds from Python."""
    shell_s, peak_mb = process(*FORESTEP, name, *arguments, *["--out", folder / f"{name}-1"] * (name != "inspect"))
    began_s = time.perf_counter()
    function(folder / f"{name}-2")
    return shell_s, peak_mb, time.perf_counter() - began_s


def main():
    sizes = (1,) if quick_option(__doc__) else (1, 10)
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name) / str(files) for files in sizes]
        made = [inputs(folder, files) for folder, files in zip(folders, sizes, strict=True)]
        forestep.train(made[0][0], out=(model := Path(name) / "model.forestep"))
        print(f"{'shell, its peak; Python':<24}", *(f"{what:>46}" for _, _, what in made))
        tables = [calls(study, recording, model) for study, recording, _ in made]
        for command in tables[0]:
            cells = [timed(command, *table[command], folder) for table, folder in zip(tables, folders, strict=True)]
            print(f"{command:<24}", *("{:26.2f} s {:4.0f} MB;{:6.2f} s".format(*cell) for cell in cells), flush=True)


if __name__ == "__main__":
    main()
