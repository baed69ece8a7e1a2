"""Each module draws the view of its name: `sections(results)` gives sections, each with its place on the page."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from forestep.plugins import for_task, modules
from forestep.report.page import Section, Table, Tile

Results = dict[str, Any]
Placed = list[tuple[int, Section]]  # from 0, the top of the page, to 100


def by_model(results: Results, view: str) -> dict[str, Any]:
    """A view's summaries. The first is the model that was asked for."""
    return {name: views[view] for name, views in results["models"].items()}


def all_sections(results: Results) -> list[Section]:
    views = next(iter(results["models"].values()))
    placed = [item for name, module in modules(__name__).items() if name in views for item in module.sections(results)]
    first, *others = (section for _, section in sorted(placed, key=lambda item: item[0]))
    return [replace(first, parts=[*cautions(results), *first.parts, inputs(results)]), *others, method(results, False)]


def cautions(results: Results) -> list[str]:
    """A sentence for each answer of the model that does not beat the trivial one."""
    return for_task("report.sections", results["task"]).cautions(results)


def measures(results: Results) -> dict[str, str]:
    """The headings of the errors that variants of a model are compared by."""
    return for_task("report.sections", results["task"]).measures(results)


def error_scope(results: Results) -> str:
    """A sentence on what those errors count."""
    return for_task("report.sections", results["task"]).error_scope(results)


def inputs(results: Results) -> str:
    """Sensors that give the same signals are named together."""
    alike = defaultdict(list)
    for sensor, signals in results["inputs"].items():
        alike[", ".join(signals)].append(sensor)
    read = "; ".join(f"{', '.join(sensors)} ({signals})" for signals, sensors in alike.items())
    unused = ", ".join(results["unused_sensors"])
    return f"The inputs are {read}." + f" The model does not read {unused}." * bool(unused)


def subtitle(results: Results) -> str:
    people = len(results["subjects"])
    scored = "scored on people the model never saw" if results["split"]["unseen_people"] else "split by trial"
    return f"{people} {'person' if people == 1 else 'people'}, {results['recordings']} recordings, {scored}."


def protocol(results: Results) -> str:
    """Every figure says which people it was scored on."""
    by_trial = "A model for each person, split by trial." if results["split"]["kind"] == "within" else "Split by trial."
    return "Unseen people." if results["split"]["unseen_people"] else by_trial


def method(results: Results, with_inputs: bool = True) -> Section:
    split = results["split"]
    sides = [side for side in ("test", "validation", "train") if any(fold[side] for fold in split["folds"])]
    rows = [[str(n), *(", ".join(fold[side]) for side in sides)] for n, fold in enumerate(split["folds"], 1)]
    table = Table(["Fold", *map(str.capitalize, sides)], rows, text_columns=4)
    if not split["unseen_people"]:
        rows = [[str(n), ", ".join(fold["test_recordings"])] for n, fold in enumerate(split["folds"], 1)]
        table = Table(["Fold", "Tested trials"], rows, text_columns=2)
    rates = ", ".join(f"{rate_hz:g} Hz" for rate_hz in results["rates_hz"].values())
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return Section(
        "How it was scored",
        [
            f"{split['description']} The split comes before any window, scaling, tuning or fit. Test recordings run "
            "through the same causal path as on a robot.",
            *[inputs(results)] * with_inputs,
            table,
            *results["notes"],
            *([f"Data: {results['credit']}"] if results["credit"] else []),
            f"Model rate {rates}. Seed {results['seed']}. {versions}. All figures are in results.json.",
        ],
    )


def tiles(results: Results) -> list[Tile]:
    """The headline figures, of the task's section, and then of any other that has some."""
    known, views = modules(__name__), next(iter(results["models"].values()))
    names = dict.fromkeys([results["task"], *(name for name in views if hasattr(known.get(name), "tiles"))])
    return [tile for name in names for tile in known[name].tiles(results)]
