"""`evaluate`: a study in, results.json and report.html out."""

from collections.abc import Callable, Sequence
from pathlib import Path

from forestep.dataset.dataset import Dataset
from forestep.evaluation.crossvalidation import as_json, cross_validate
from forestep.files import PathLike, refuse_overwrite, staged
from forestep.intake.load import DataLike, load_dataset
from forestep.report.page import SIMULATED, Section, write_page
from forestep.report.sections import Results, all_sections, subtitle, tiles
from forestep.report.style import styled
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
    """Score the study's model, or the named ones, beside the task's baseline. With `out`, write the report there."""
    read = study.study if isinstance(study, Dataset) else read_study(study)
    names = [models] if isinstance(models, str) else list(models) or [read.model.name]
    names = list(dict.fromkeys(names + [name for name, known in learners(read.task.kind).items() if known.baseline]))
    for name in names:
        model_settings(read, name)
    dataset, seed = load_dataset(study if isinstance(study, Dataset) else read, data), chosen_seed(read, seed)
    chosen = make_split(dataset, split, folds, seed)
    return reported(dataset, lambda: cross_validate(dataset, names, chosen, seed, new_wearer), all_sections, out)


def reported(
    dataset: Dataset, work: Callable[[], Results], draw: Callable[[Results], Sequence[Section]], out: PathLike | None
) -> Results:
    """The results of `work`. With `out`, they and their report are written there."""
    if out is None:
        return work()
    refuse_overwrite([Path(out) / "results.json", Path(out) / "report.html"], dataset.paths)
    with staged(out) as scratch:  # opened first, so that a bad folder is found before the long work
        results = work()
        with styled():
            write_results(scratch, results, draw(results))
    return results


def write_results(folder: Path, results: Results, sections: Sequence[Section]) -> None:
    (folder / "results.json").write_text(as_json(results), encoding="utf-8")
    write_page(folder / "report.html", results["title"], subtitle(results), sections, results["simulated"])


def headlines(results: Results) -> list[str]:
    """The figures at the top of the report, as lines of text."""
    return [SIMULATED] * results["simulated"] + [
        f"{tile.value:>8}  {tile.label}" + (f"  ({tile.beside})" if tile.beside else "") for tile in tiles(results)
    ]
