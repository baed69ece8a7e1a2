"""The table of errors against mounting, noise, bias and lost packets, and the curve of gain from personal data."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from forestep.plugins import for_task
from forestep.report.page import Picture, Section, Table, number
from forestep.report.sections import Placed, Results
from forestep.report.style import COLOURS, new_figure


def sections(results: Results) -> Placed:
    name, views = next(iter(results["models"].items()))
    found = views["wearer"]
    return [(70, _robustness(results, name, found["robustness"])), (71, _personal(results, found["personal"]))]


def measures(results: Results) -> dict[str, str]:
    return for_task("report.sections", results["task"]).measures(results)


def scope(results: Results) -> str:
    return for_task("report.sections", results["task"]).error_scope(results)


def over_people(values: Iterable[float | None], signed: bool = False) -> str:
    """Mean and standard deviation."""
    if not (known := [value for value in values if value is not None]):
        return number(None)
    mean = round(float(np.mean(known)), 1)
    return "+" * (signed and mean > 0) + number(mean) + (f" ± {np.std(known, ddof=1):.1f}" if len(known) > 1 else "")


def _robustness(results: Results, model: str, cases: list[dict[str, Any]]) -> Section:
    names, clean, rows = measures(results), cases[0]["errors"], []
    for case in cases:
        cells = [case["fault"], case["size"], str(len(case["errors"]))]
        for name in names:
            pairs = [(errors[name], clean[person][name]) for person, errors in case["errors"].items()]
            changes = [now - before for now, before in pairs if None not in (now, before)]
            cells += [over_people(now for now, _ in pairs), over_people(changes, True) if case is not cases[0] else ""]
        rows.append(cells)
    header = ["Fault", "Size", "People", *(text for label in names.values() for text in (label, "Change"))]
    caption = (
        f"{model}, fitted on sound recordings of others. {scope(results)} Each sensor has a turn, an error or losses "
        "of its own. Calibration used a person's first recording with standing and walking, and no labels; people "
        "with no such recording are left out of that row. Mean ± standard deviation."
    )
    return Section("Mounting error, noise, bias and lost packets", [Table(header, rows, caption, text_columns=2)])


def _personal(results: Results, points: list[dict[str, Any]]) -> Section:
    title = "Gain from a wearer's own data"
    if not points:
        return Section(title, ["Not scored. It needs a phase or a start, and two or more recordings of each person."])
    names, amounts, figure = measures(results), [point["amount"] for point in points], new_figure(3)
    rows = [[str(point["amount"]), str(len(point["people"]))] for point in points]
    for axes, (name, label) in zip(figure.subplots(1, len(names), squeeze=False)[0], names.items(), strict=True):
        people = dict.fromkeys(person for point in points for person in point["people"])
        general, personal = (
            np.ma.masked_invalid(
                np.array([[p["people"].get(who, {}).get(side, {}).get(name) for who in people] for p in points], float)
            )
            for side in ("general", "personal")
        )
        gains = general - personal
        axes.axhline(0, color="#9aa5b1", lw=0.8)
        axes.plot(
            [0, *amounts], np.ma.vstack([np.zeros(len(people)), gains]), ".-", color=COLOURS[4], lw=0.7, alpha=0.7
        )
        axes.plot([0, *amounts], [0, *gains.mean(1).filled(np.nan)], "o-", color=COLOURS[0], lw=2)
        axes.set(
            xlabel=f"personal data ({points[0]['unit']})",
            ylabel="general less personal",
            title=label,
            xticks=[0, *amounts],
        )
        for cells, before, gain in zip(rows, general, gains, strict=True):
            removed = 100 * gain.sum() / before.sum() if before.sum() else None
            cells += [over_people(before.tolist()), over_people((before - gain).tolist()), number(removed, 0)]
            cells.append(number(gain.min() if gain.count() else None))
    header = [f"Personal data ({points[0]['unit']})", "People"]
    header += [
        text
        for label in names.values()
        for text in (f"{label}, general", "Personal", "Errors removed (%)", "Least gain")
    ]
    caption = (
        f"Scored on each person's recordings that gave none of the personal data. {scope(results)} Thin lines are "
        "people, and the thick one their mean. People with too little data are left out of a point."
    )
    return Section(title, [Picture(figure, caption, "personal-data"), Table(header, rows)])
