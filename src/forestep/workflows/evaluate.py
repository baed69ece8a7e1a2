"""`evaluate`: a study in, results.json and report.html out."""

from collections.abc import Sequence

from forestep.dataset.dataset import Dataset
from forestep.evaluation.crossvalidation import cross_validate
from forestep.files import PathLike
from forestep.intake.load import DataLike, load_dataset
from forestep.report.publishing import report_folder, write_report, write_trials
from forestep.report.sections import Results, all_sections
from forestep.study.study import StudyLike, read_study
from forestep.training.fitting import chosen_seed, model_settings
from forestep.training.learners import learners
from forestep.training.splits import make_split


def evaluate(
    study: StudyLike | Dataset,
    data: DataLike = None,
    *,
    models: str | Sequence[str] = (),
    split: str = "auto",
    folds: int = 5,
    seed: int | None = None,
    new_wearer: bool = False,
    out: PathLike | None = None,
) -> Results:
    """Score models on recordings that they never saw, beside the task's baseline. Gives what results.json holds.

    `study`, `data` and `seed` are as for `train`.
    `models`: the names of the models to score; by default the study's.
    `split`: by person "loso", "kfold" or "7:2:1"; by trial "trials", or "within" for a model of each person. "auto" is
    "kfold", or "loso" with few people, or "trials" with one. A split that cannot work is refused.
    `folds`: how many, where the split has folds.
    `new_wearer`: also score disturbed sensors, and the gain from a wearer's own data.
    `out`: a folder for report.html, results.json, trial-results.csv and figures/*.svg.
    """
    read = study.study if isinstance(study, Dataset) else read_study(study)
    names = [models] if isinstance(models, str) else list(models) or [read.model.name]
    names = list(dict.fromkeys(names + [name for name, known in learners(read.task.kind).items() if known.baseline]))
    for name in names:
        model_settings(read, name)
    dataset, seed = load_dataset(study if isinstance(study, Dataset) else read, data), chosen_seed(read, seed)
    chosen = make_split(dataset, split, folds, seed)
    with report_folder(out, "evaluate", dataset.paths) as folder:
        results = cross_validate(dataset, names, chosen, seed, new_wearer)
        if folder:
            write_report(folder, results, all_sections(results))
            write_trials(folder, results)
    return results
