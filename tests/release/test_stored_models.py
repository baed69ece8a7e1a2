"""Model files that a release wrote open in every later one, and decide as they did.

Never change or rewrite a file in `models/`. For a new kind of model, or a new format version, add one with
`python tests/release/test_stored_models.py`. All were fitted on simulated data.
"""

import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pytest

import forestep
from forestep.runtime.archive import FORMAT_VERSION
from forestep.runtime.pipeline import Pipeline, RawStream

FOLDER = Path(__file__).with_name("models")
TREES = {"rounds": 3, "depth": 3}
FEW = {"examples": 30, "groups": ["shear"]}
KINDS = {
    "state-trees": TREES,
    "state-threshold": {},
    "state-stream-net": {"steps": 60, "units": 12},
    "state-svm": {"most_windows": 40},
    "start-trees": TREES | FEW,
    "start-paper-xgboost": TREES,
    "start-impulse": TREES | FEW,
}


def scores(model, arrays):
    raw = {name: RawStream(arrays[f"{name}.times_s"], arrays[f"{name}.rows"]) for name in model.streams}
    return np.concatenate([rows for _, _, rows in Pipeline(model.streams, model.head).replay(raw)])


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.forestep")), ids=lambda path: path.stem)
def test_a_stored_model_decides_as_it_did(path):
    model = forestep.load(path).model
    with np.load(FOLDER / f"{path.stem.split('-')[0]}-{model.task}-input.npz") as arrays:
        np.testing.assert_allclose(scores(model, arrays), np.load(path.with_suffix(".npy")), atol=1e-3)
    assert forestep.read_study(model.about["study"]).task.kind == model.task


def test_every_kind_is_stored_in_this_format():
    assert {f"v{FORMAT_VERSION}-{kind}" for kind in KINDS} <= {path.stem for path in FOLDER.glob("*.forestep")}


def add_missing(folder):
    from forestep.simulation import dash, ladder

    study = tomllib.loads(ladder.write_study(folder, people=3, climbs=1, duration_s=15).read_text())
    study["task"]["targets"]["mode"] = {"intervals": "modes.txt", "symmetric": True, "horizons_ms": []}
    rows = "".join(f"sim0{person}_1,0,2,stand\nsim0{person}_1,2,15,climb\n" for person in (1, 2, 3))
    (folder / "ladder" / "modes.txt").write_text(f"recording,start,end,label\n{rows}")
    datasets = {
        "state": forestep.load_dataset(study, folder / "ladder"),
        "start": forestep.load_dataset(dash.write_study(folder, people=2, longest_wait_s=1.5)),
    }
    for kind, settings in KINDS.items():
        task, name = kind.split("-", 1)
        dataset, path = datasets[task], FOLDER / f"v{FORMAT_VERSION}-{kind}.forestep"
        if not (inputs := FOLDER / f"v{FORMAT_VERSION}-{task}-input.npz").exists():
            trial = next(trial for trial in dataset.trials if task == "state" or not trial.labels.null)
            first_s, last_s = (3, 6) if task == "state" else trial.labels.onset_s + np.array([-0.8, 0.3])
            arrays = {}
            for stream, (times_s, rows) in dataset.raw(trial).items():
                kept = (first_s <= times_s) & (times_s < last_s)
                arrays |= {f"{stream}.times_s": times_s[kept], f"{stream}.rows": rows[kept].astype(np.float32)}
            np.savez_compressed(inputs, **arrays)
        if not path.exists():
            model = forestep.train(dataset, model=name, settings=settings, out=path)
            np.save(path.with_suffix(".npy"), scores(model, np.load(inputs)).astype(np.float32))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        add_missing(Path(scratch))
