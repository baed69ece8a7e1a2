"""The start task's results: the model beside the paper's recipe and the impulse baseline."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from forestep.evaluation.statistics import mean_and_sem
from forestep.evaluation.views.start import NO_ANSWER_DEG, SCORED_S, TIMING_S, TRANSITION_S, too_early_s
from forestep.report.page import Picture, Section, Table, Tile, number, p_value, spread
from forestep.report.sections import Placed, Results, by_model
from forestep.report.style import INK, new_figure

Summary = dict[str, Any]
IMPULSE = "impulse baseline"

_FIGURES = {
    "timing_error": "Timing error (%)",
    "steady_error": "Steady (%)",
    "transition_error": "Transition (%)",
    "median_lead_ms": "Median lead (ms)",
}


def protocol(results: Results) -> str:
    """Every figure says which people it was scored on."""
    by_trial = "A model for each person, split by trial." if results["split"]["kind"] == "within" else "Split by trial."
    return "Unseen people." if results["split"]["unseen_people"] else by_trial


def sections(results: Results) -> Placed:
    models, split = by_model(results, "start"), protocol(results)
    name, first = next(iter(models.items()))
    unit, early_s = first["direction_unit"], too_early_s(first["lead_ms"])
    meaning = (
        f"A start is due {first['lead_ms']} ms before the onset. Timing error is the share of wrong decisions from "
        f"{-TIMING_S[0]:g} s before the onset to {SCORED_S:g} s after it; transition is the part within "
        f"{TRANSITION_S:g} s of when it is due, and steady the rest. Direction is scored for {SCORED_S:g} s after the "
        f"onset, and no answer counts as {f'{NO_ANSWER_DEG:g} deg' if unit == 'deg' else 'wrong'}."
    ) + " Scoring ends when a foot lands off the plates." * ("plates" in results["study"])
    stream = (
        f"Rest is all of a null trial, and the time up to {early_s:g} s before an onset. Each start called there is a "
        f"false one. A start is missed if none is in force between then and {SCORED_S:g} s after the onset."
    )
    curves = {model: model_summary["direction_over_time"] for model, model_summary in models.items()} | {
        IMPULSE: first["impulse_over_time"]
    }
    settling = [
        [label, number(curve["settled"]), number(1000 * curve["settled_at_s"], 0)]
        for label, curve in curves.items()
        if curve["error"]
    ]
    at_ms = 1000 * (first["direction_over_time"]["settled_at_s"] or 0)
    by_direction = f"{name}, {at_ms:.0f} ms after the onset. Mean and standard error over {first['unit']}. {split}"
    direction: list[Picture | Table] = [
        Picture(over_time(curves, first), f"Dotted lines are the settled errors. {split}", "direction-over-time"),
        Table(["Model", f"Settled error ({unit})", "95% of the way there at (ms)"], settling),
        Picture(_directions(name, first), by_direction, "directions"),
    ]
    if first["impulse_over_time"]["error"]:
        caption = f"Paired t-tests over {first['unit']}. The impulse is summed from the start that {name} called."
        direction.append(_tests(name, first, caption))
    return [
        (0, Section("Results", [list(tiles(results)), _table(models, split), meaning])),
        (20, Section("When", [Picture(_timing(models), f"All trials, aligned on their onsets. {split}", "timing")])),
        (30, Section("On a stream", [_false_starts(models), stream])),
        (40, Section("Which way", direction)),
        *([(50, Section("Each person", [_people(name, first)]))] if first["unit"] == "people" else []),
    ]


def tiles(results: Results) -> Iterator[Tile]:
    models = by_model(results, "start")
    name, first = next(iter(models.items()))
    unit = {"deg": " deg", "%": "%"}[first["direction_unit"]]
    for figure, suffix, label, digits in (
        ("timing_error", "%", "timing error", 1),
        ("median_lead_ms", " ms", "median lead", 0),
        ("false_start_percent", "%", "trials with a false start", 1),
        ("direction_error", unit, "direction error", 1),
    ):
        values = {model: model_summary["pooled"][figure] for model, model_summary in models.items()}
        if figure == "direction_error" and first["pooled"]["impulse_error"] is not None:
            values[IMPULSE] = first["pooled"]["impulse_error"]
        texts = {model: number(value, digits) + suffix for model, value in values.items()}
        yield Tile(texts.pop(name), label, ", ".join(f"{model}: {text}" for model, text in texts.items()))


def _labelled_figures(summary: Summary) -> dict[str, str]:
    return _FIGURES | {"direction_error": f"Direction error ({summary['direction_unit']})"}


def _table(models: dict[str, Summary], split: str) -> Table:
    first = next(iter(models.values()))
    figures = _labelled_figures(first)
    rows = [
        [name, *(spread(model_summary["over_people"][figure]) for figure in figures)]
        for name, model_summary in models.items()
    ]
    caption = f"Mean ± standard deviation over {first['unit']}; the tiles pool all trials. {split}"
    return Table(["Model", *figures.values()], rows, caption)


def _false_starts(models: dict[str, Summary]) -> Table:
    rows = []
    for name, model_summary in models.items():
        false, pooled = model_summary["false_starts"], model_summary["pooled"]
        missed = f"{pooled['missed_starts']:.0f} of {pooled['trials']:.0f}"
        interval = " to ".join(number(edge, 2) for edge in false["interval"])
        rows.append(
            [name, missed, str(false["count"]), number(false["rest_s"]), number(false["per_minute"], 2), interval]
        )
    return Table(["Model", "Missed starts", "False starts", "Rest observed (s)", "A minute", "95% interval"], rows)


def _people(name: str, summary: Summary) -> Table:
    figures = {"trials": "Trials", "missed_starts": "Missed"} | _labelled_figures(summary)
    rows = [
        [person, *(number(scored[figure], int(figure.endswith("error"))) for figure in figures)]
        for person, scored in summary["people"].items()
    ]
    return Table(["Person", *figures.values()], rows, f"{name}.")


def _tests(name: str, summary: Summary, caption: str) -> Table:
    rows = []
    for direction, errors in summary["directions"].items():
        test, means = errors["test"], (number(mean_and_sem(errors[side])[0]) for side in ("model", "impulse"))
        interval = f"{number(test['low'])} to {number(test['high'])}"
        rows.append([direction, *means, number(test["difference"]), interval, p_value(test["p"])])
    return Table(["Direction", f"{name} (deg)", "Impulse (deg)", "Difference", "95% interval", "p"], rows, caption)


def _timing(models: dict[str, Summary]) -> Figure:
    figure, lead_ms = new_figure(3), next(iter(models.values()))["lead_ms"]
    errors, leads = figure.subplots(1, 2)
    for name, model_summary in models.items():
        draw_curve(errors, model_summary["timing_over_time"], name)
        leads.hist(model_summary["leads_ms"], np.arange(-310, max(lead_ms, 300) + 230, 20), histtype="step", lw=1.5)
    errors.axvline(-lead_ms, color=INK, lw=0.8, ls="--")
    leads.axvline(lead_ms, color=INK, lw=0.8, ls="--")
    errors.set(xlabel="time from the onset (ms)", ylabel="wrong decisions (%)", ylim=(0, None))
    leads.set(xlabel="how long before the onset it was called (ms)", ylabel="trials")
    errors.legend()
    return figure


def draw_curve(axes: Axes, curve: dict[str, Any], label: str, **look: Any) -> Any:
    """Gives its colour."""
    (line,) = axes.plot(1000 * np.array(curve["times_s"]), np.array(curve["error"], float), label=label, **look)
    return line.get_color()


def over_time(curves: dict[str, Any], summary: Summary) -> Figure:
    axes = (figure := new_figure(3.4)).subplots()
    for label, curve in curves.items():
        if curve["error"]:
            look = {"color": INK, "ls": "--"} if label == IMPULSE else {}
            colour = draw_curve(axes, curve, f"{label} (mean {np.mean(curve['error']):.1f})", **look)
            axes.axhline(curve["settled"], color=colour, lw=0.8, ls=":")
            axes.plot(
                1000 * curve["settled_at_s"],
                np.interp(curve["settled_at_s"], curve["times_s"], curve["error"]),
                "o",
                color=colour,
            )
    for which, time_s in zip(("first", "second"), summary["toe_offs_s"], strict=False):
        axes.axvline(1000 * time_s, color="#9aa5b1", lw=0.8)
        axes.text(
            1000 * time_s, 1.01, f"{which} toe-off", ha="center", fontsize=8, transform=axes.get_xaxis_transform()
        )
    axes.set(xlabel="time from the onset (ms)", ylabel=f"direction error ({summary['direction_unit']})", ylim=(0, None))
    figure.legend(loc="outside right upper")
    return figure


def draw_bars(axes: Axes, places: Any, samples: Sequence[Any], width: float = 0.7, **look: Any) -> None:
    """Each sample's mean, with its standard error."""
    means, errors = np.transpose([mean_and_sem(sample) for sample in samples])
    axes.bar(places, means, width, yerr=np.nan_to_num(errors), error_kw={"lw": 0.9, "ecolor": INK}, **look)


def _directions(name: str, summary: Summary) -> Figure:
    axes, found = (figure := new_figure(2.8)).subplots(), summary["directions"]
    places = np.arange(len(found)) + 0.6 * np.isin(list(found), ["cardinal", "diagonal"])
    paired = bool(summary["impulse_over_time"]["error"])
    draw_bars(axes, places - 0.2 * paired, [errors["model"] for errors in found.values()], 0.4, label=name)
    if paired:
        draw_bars(
            axes, places + 0.2, [errors["impulse"] for errors in found.values()], 0.4, label=IMPULSE, color="#9aa5b1"
        )
    axes.set_xticks(places, list(found))
    axes.set(ylabel=f"direction error ({summary['direction_unit']})", ylim=(0, None))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def measures(results: Results) -> dict[str, str]:
    """The headings of the errors that variants of a model are compared by."""
    unit = "deg" if results["study"]["task"]["direction"] == "degrees" else "%"
    return {"timing_error": "Timing error (%)", "direction_error": f"Direction error ({unit})"}


def error_scope(results: Results) -> str:
    return "Errors are those of the start task's own report."
