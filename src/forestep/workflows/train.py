"""`train`: a study in, a model out."""

from collections.abc import Mapping
from typing import Any

from forestep.dataset.dataset import Dataset
from forestep.files import PathLike
from forestep.intake.load import DataLike, load_dataset
from forestep.runtime.model import Model
from forestep.runtime.saving import check_model_target
from forestep.study.study import StudyLike, read_study
from forestep.training.fitting import fit, model_settings


def train(
    study: StudyLike | Dataset,
    data: DataLike = None,
    *,
    model: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
) -> Model:
    """Fit a model on all of a study's recordings, and return it.

    `study`: a study file, its tables as a dictionary, or a loaded `Dataset`.
    `data`: a folder, or recordings by name, in place of the study's folder.
    `model`, `seed`: a model's name and a seed, in place of the study's.
    `settings`: keys of that model's table, which override the study's.
    `out`: where to save the model. Only another model is replaced.
    """
    if not isinstance(study, Dataset):
        study = read_study(study)
        model_settings(study, model, settings)  # a wrong name should not wait for the files to be read
    dataset = load_dataset(study, data)
    if out is not None:
        check_model_target(out, dataset.paths)
    fitted = fit(dataset, model, seed, settings)
    if out is not None:
        fitted.save(out)
    return fitted
