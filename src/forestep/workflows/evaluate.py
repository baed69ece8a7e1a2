"""`evaluate`: a study in, results.json and report.html out."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from forestep.dataset.dataset import Dataset
from forestep.errors import listed
from forestep.evaluation.crossvalidation import as_json, cross_validate
from forestep.files import PathLike, refuse_overwrite, refuse_replacing, staged
from forestep.intake.load import DataLike, load_dataset
from forestep.report.page import SIMULATED, Picture, Section, write_page
from forestep.report.publishing import Numbers, write_csv, write_figure
from forestep.report.sections import Results, all_sections, cautions, subtitle, tiles
from forestep.report.style import styled
from forestep.study.study import StudyLike, read_study
from forestep.training.fitting import chosen_seed, model_settings
from forestep.training.learners import learners
from forestep.training.splits import make_split

_MOST_NAMED = 24  # sensors, in the terminal; the report names every signal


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
    work = partial(cross_validate, dataset, names, chosen, seed, new_wearer)
    return reported(dataset, work, all_sections, out, "evaluate", trial_tables)


def reported(
    dataset: Dataset,
    work: Callable[[], Results],
    draw: Callable[[Results], Sequence[Section]],
    out: PathLike | None,
    kind: str = "evaluate",
    tables: Callable[[Results], Mapping[str, Numbers]] = lambda results: {},
) -> Results:
    """The results of `work`. With `out`, the verb `kind` writes them there, with their report, figures and tables."""
    if out is None:
        return work()
    pages = [Path(out) / "results.json", Path(out) / "report.html"]
    refuse_overwrite(pages, dataset.paths)
    refuse_replacing(pages, kind)
    with staged(out, kind, whole=True) as scratch:  # opened first, so that a bad folder is found before the long work
        results = work()
        with styled():
            write_results(scratch, results, sections := draw(results))
            for picture in (part for section in sections for part in section.parts if isinstance(part, Picture)):
                write_figure(picture, scratch / "figures", pdf=False)
        for name, rows in tables(results).items():
            write_csv(rows, scratch / f"{name}.csv", results["simulated"])
    return results


def trial_tables(results: Results) -> dict[str, Numbers]:
    return {"trial-results": [{"model": name} | row for name, rows in results["trials"].items() for row in rows]}


def write_results(folder: Path, results: Results, sections: Sequence[Section]) -> None:
    (folder / "results.json").write_text(as_json(results), encoding="utf-8")
    write_page(folder / "report.html", results["title"], subtitle(results), sections, results["simulated"])


def headlines(results: Results) -> list[str]:
    """The figures at the top of the report, as lines of text."""
    lines = [f"{tile.value:>8}  {tile.label}" + f"  ({tile.beside})" * bool(tile.beside) for tile in tiles(results)]
    return [
        *[SIMULATED] * results["simulated"],
        f"Inputs: {listed(list(results['inputs']), _MOST_NAMED)}.",
        *lines,
        *cautions(results),
    ]
