"""`rank_sensors`: a study in, what each smaller set of sensors costs out, as results.json and report.html."""

from collections.abc import Sequence

import numpy as np

from forestep.dataset.dataset import Dataset
from forestep.evaluation.crossvalidation import described, plain
from forestep.evaluation.subsets import named_subsets, ranked, usual_subsets
from forestep.evaluation.variants import Plan
from forestep.files import PathLike
from forestep.intake.load import DataLike, load_dataset
from forestep.report.page import Picture, Section, Table, spread_of
from forestep.report.publishing import report_folder, write_report
from forestep.report.sections import Results, error_scope, measures, method
from forestep.report.style import COLOURS, INK, new_figure
from forestep.study.study import StudyLike
from forestep.training.fitting import chosen_seed, model_settings
from forestep.training.splits import make_split


def rank_sensors(
    study: StudyLike | Dataset,
    data: DataLike = None,
    *,
    subsets: str | Sequence[str] = (),
    model: str | None = None,
    split: str = "auto",
    folds: int = 5,
    seed: int | None = None,
    out: PathLike | None = None,
) -> Results:
    """Score a model on smaller sets of sensors, and rank them. Gives what results.json holds.

    `subsets`: the sets to try, each written like "*_thigh.gyro,left_shank"; by default the usual ones.
    `study`, `data`, `model` and `seed` are as for `train`. `split`, `folds` and `out` are as for `evaluate`.
    """
    dataset = load_dataset(study, data)
    model_settings(dataset.study, model)
    seed = chosen_seed(dataset.study, seed)
    plan = Plan(dataset, make_split(dataset, split, folds, seed), model or dataset.study.model.name, seed)
    given = [subsets] if isinstance(subsets, str) else subsets
    chosen = named_subsets(dataset, given) if given else usual_subsets(dataset)
    with report_folder(out, "subsets", dataset.paths) as folder:
        results = plain(described(dataset, plan.split, seed) | {"model": plan.model, "subsets": ranked(plan, chosen)})
        if folder:
            ranking = Section("Fewer sensors", [table(results), _picture(results)])
            write_report(folder, results, [ranking, method(results)])
    return results


def table(results: Results) -> Table:
    names = measures(results)
    header = ["Sensors", "Channels", *(text for label in names.values() for text in (label, "Cost"))]
    rows = [
        [row["name"], str(row["channels"])]
        + [text for name in names for text in (spread_of(row["errors"][name]), spread_of(row["cost"][name], True))]
        for row in results["subsets"]
    ]
    caption = (
        f"{results['model']}, fitted anew on each subset, best first. {error_scope(results)} The cost is against all "
        "the sensors, for the same people. Mean ± standard deviation."
    )
    return Table(header, rows, caption)


def _picture(results: Results) -> Picture:
    rows, names = results["subsets"], measures(results)
    figure = new_figure(0.9 + 0.32 * len(rows))
    panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, (name, label) in zip(panels, names.items(), strict=True):
        errors = np.ma.masked_invalid(np.array([row["errors"][name] for row in rows], float))
        axes.barh(range(len(rows)), errors.mean(1).filled(0), color=COLOURS[4], height=0.65)
        axes.plot(errors, np.arange(len(rows)), "o", color=INK, ms=2.5, alpha=0.6)
        axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), [row["name"] for row in rows])
    return Picture(figure, "Bars are means; each dot is a person, or a trial in a study of one person.", "subsets")
