"""The state task's results: the model beside its baseline."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forestep.evaluation.views.state import OTHER_MATCH_S, PHASE_MATCH_S, leading
from forestep.report.page import Picture, Section, Table, Tile, number, spread
from forestep.report.sections import Placed, Results, by_model
from forestep.report.style import WIDTH_IN, new_figure

Models = dict[str, dict[str, Any]]  # by model, then by output

HEADINGS = {"accuracy": "Accuracy (%)", "balanced_accuracy": "Balanced accuracy (%)", "macro_f1": "Macro F1 (%)"}
_FELT = {
    "opposed": "Opposed (%)",
    "delay_ms": "Delay (ms)",
    "delay_p90_ms": "Delay, 90th percentile (ms)",
    "missed_changes": "Missed changes (%)",
    "spurious_per_minute": "Spurious switches a minute",
}


def sections(results: Results) -> Placed:
    models = by_model(results, "state")
    name, outputs = next(iter(models.items()))
    focused = any("focus" in output["scopes"] for output in outputs.values())
    rows = rows_in_focus(results) if focused else "All rows"
    if focused and any("focus" not in output["scopes"] for output in outputs.values()):
        rows += " (all rows for the activity itself)"
    over = f"{rows}; mean ± standard deviation over people."
    summary: list[Any] = [list(tiles(results)), _table(models, HEADINGS, over)]
    if focused:
        summary.append(_table(models, HEADINGS, "All rows, of every activity.", "all"))
    if "threshold" in models:
        summary.append(
            "The baseline, threshold, applies the label rule's limits to the newest gyro sample and gives that answer "
            "for every horizon. For a target with no sensor at its joint it gives the commonest class."
        )
    felt = (
        "Opposed is the share of decisions that say flexion during extension, or the reverse. A true change is "
        f"followed by the nearest decided change to the same class within {PHASE_MATCH_S:g} s ({OTHER_MATCH_S:g} s for "
        "an activity); without one it is missed, and any other switch is spurious. A delay of 0 at a horizon of 100 ms "
        "means that the change was announced 100 ms before it came."
    )
    return [
        (0, Section("Results", summary)),
        (30, Section("What a controller feels", [_table(models, _FELT, over), felt])),
        (40, Section("Confusion", [*_confusions(name, outputs, rows), _class_table(name, outputs, over)])),
        (50, Section("Each person", [Picture(_people(models), f"{rows}.", "people"), _people_table(name, outputs)])),
    ]


def rows_in_focus(results: Results) -> str:
    if not (focus := results["study"]["task"].get("focus")):
        return "All rows"
    classes = focus["classes"]  # as the study has them: one name, or a list
    return f"Rows of {classes if isinstance(classes, str) else ', '.join(classes)}"


def tiles(results: Results) -> Iterator[Tile]:
    models = by_model(results, "state")
    name, *others = models
    groups: dict[tuple[str, int], list[str]] = {}
    for key, output in models[name].items():
        groups.setdefault(("phase" if output["joint"] else output["target"], output["horizon_ms"]), []).append(key)

    def tile(keys: list[str], figure: str, label: str) -> Tile:
        def mean(model: str) -> str:
            means = [leading(models[model][key])["over_people"][figure]["mean"] for key in keys]
            return f"{number(None if None in means else float(np.mean(means)))}%"

        return Tile(mean(name), label, ", ".join(f"{other}: {mean(other)}" for other in others))

    for (what, horizon_ms), keys in groups.items():
        when = f"{horizon_ms} ms ahead" if horizon_ms else "now"
        yield tile(keys, "accuracy", f"of {what} decisions are correct, {when}")
        if horizon_ms and models[name][keys[0]]["joint"]:
            yield tile(keys, "opposed", f"of them oppose the motion, {when}")


def _table(models: Models, figures: dict[str, str], caption: str, scope: str = "focus") -> Table:
    rows = []
    for key in next(iter(models.values())):
        for index, (name, outputs) in enumerate(models.items()):
            over_people = leading(outputs[key], scope)["over_people"]
            cells = [spread(over_people[figure]) if figure in over_people else "" for figure in figures]
            rows.append(["" if index else key, name, *cells])
    return Table(["Decision", "Model", *figures.values()], rows, caption, text_columns=2)


def _class_table(name: str, outputs: dict[str, Any], over: str) -> Table:
    rows = [
        ["" if index else key, label]
        + [spread(leading(output)["over_people"][f"{figure}:{label}"]) for figure in ("precision", "recall")]
        for key, output in outputs.items()
        for index, label in enumerate(output["classes"])
    ]
    return Table(["Decision", "Class", "Precision (%)", "Recall (%)"], rows, f"{name}. {over}", text_columns=2)


def _people_table(name: str, outputs: dict[str, Any]) -> Table:
    people = [leading(output)["people"] for output in outputs.values()]
    rows = [
        [person, number(figures["minutes"]), *(number(by_person[person]["accuracy"]) for by_person in people)]
        for person, figures in people[0].items()
    ]
    return Table(["Person", "Minutes", *outputs], rows, f"Accuracy of {name}, in percent.")


def _confusions(name: str, outputs: dict[str, Any], rows: str) -> Iterator[Picture]:
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for key, output in outputs.items():
        groups.setdefault(tuple(output["classes"]), {})[key] = leading(output)["confusion"]
    for classes, matrices in groups.items():
        yield Picture(confusion_figure(classes, matrices), f"{name}. {rows}; each row adds up to 100%.", "confusion")


def confusion_figure(classes: tuple[str, ...], matrices: dict[str, Any]) -> Figure:
    across = min(len(matrices), 4 if len(classes) <= 3 else 2)
    down, side_in = -(-len(matrices) // across), min(WIDTH_IN / across, 2 + 0.4 * len(classes))
    figure = new_figure(down * side_in + 0.2, across * side_in)
    for index, (key, matrix) in enumerate(matrices.items()):
        axes, counts = figure.add_subplot(down, across, index + 1), np.array(matrix)
        shares = 100 * counts[:, :-1] / np.maximum(counts.sum(1, keepdims=True), 1)
        axes.pcolormesh(range(len(classes)), range(len(classes)), shares, cmap="Blues", vmin=0, vmax=100)
        for (row, column), share in np.ndenumerate(shares):
            if counts[row, column]:
                colour = "white" if share > 55 else "black"
                axes.text(column, row, f"{share:.1f}", ha="center", va="center", color=colour, fontsize=8)
        axes.set_xticks(range(len(classes)), classes, rotation=35, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(classes)), [""] * len(classes) if index % across else classes)
        axes.set(title=key, xlabel="decided", ylabel="" if index % across else "true", aspect="equal")
        axes.invert_yaxis()
    return figure


def _people(models: Models) -> Figure:
    outputs = next(iter(models.values()))
    keys = list({output["target"]: key for key, output in outputs.items()}.values())  # the furthest horizons
    across = min(len(keys), 2)
    down = -(-len(keys) // across)
    figure = new_figure(0.4 + 2.3 * down)
    for index, key in enumerate(keys):
        axes = figure.add_subplot(down, across, index + 1)
        people = list(leading(outputs[key])["people"])
        for name, scored in models.items():
            accuracies = [leading(scored[key])["people"][person]["accuracy"] for person in people]
            axes.plot(np.array(accuracies, dtype=float), "o", label=name)
        axes.set_xticks(range(len(people)), people, rotation=90 if len(people) > 10 else 0)
        axes.set(title=key, ylabel="accuracy (%)", ylim=(None, 100))
        axes.grid(axis="y", color="#e9edf1")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=6)
    return figure


def measures(results: Results) -> dict[str, str]:
    """The headings of the errors that variants of a model are compared by."""
    return {"error": "Wrong (%)"}


def error_scope(results: Results) -> str:
    rows = "the rows in focus" if "focus" in results["study"]["task"] else "all rows"
    return f"Wrong is 100 less the accuracy at the furthest horizon, on {rows}, as a mean over the targets."
