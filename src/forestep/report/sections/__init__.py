"""Each module draws the view of its name: `sections(results)` gives sections, each with its place on the page."""

from typing import Any

from forestep.plugins import modules
from forestep.report.page import Section, Table, Tile

Results = dict[str, Any]
Placed = list[tuple[int, Section]]  # from 0, the top of the page, to 100


def by_model(results: Results, view: str) -> dict[str, Any]:
    """A view's summaries. The first is the model that was asked for."""
    return {name: views[view] for name, views in results["models"].items()}


def all_sections(results: Results) -> list[Section]:
    views = next(iter(results["models"].values()))
    placed = [item for name, module in modules(__name__).items() if name in views for item in module.sections(results)]
    return [section for _, section in sorted(placed, key=lambda item: item[0])] + [method(results)]


def subtitle(results: Results) -> str:
    people = len(results["subjects"])
    scored = "scored on people the model never saw" if results["split"]["unseen_people"] else "split by trial"
    return f"{people} {'person' if people == 1 else 'people'}, {results['recordings']} recordings, {scored}."


def method(results: Results) -> Section:
    split = results["split"]
    sides = [side for side in ("test", "validation", "train") if any(fold[side] for fold in split["folds"])]
    rows = [[str(n), *(", ".join(fold[side]) for side in sides)] for n, fold in enumerate(split["folds"], 1)]
    table = Table(["Fold", *map(str.capitalize, sides)], rows, text_columns=4)
    if not split["unseen_people"]:
        rows = [[str(n), ", ".join(fold["test_recordings"])] for n, fold in enumerate(split["folds"], 1)]
        table = Table(["Fold", "Test recordings"], rows, text_columns=2)
    rates = ", ".join(f"{rate_hz:g} Hz" for rate_hz in results["rates_hz"].values())
    versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
    return Section(
        "How it was scored",
        [
            f"{split['description']} The split comes before any window, scaling, tuning or fit. Test recordings run "
            "through the same causal path as on a robot.",
            table,
            *results["notes"],
            *([f"Data: {results['credit']}"] if results["credit"] else []),
            f"Model rate {rates}. Seed {results['seed']}. {versions}. All figures are in results.json.",
        ],
    )


def tiles(results: Results) -> list[Tile]:
    """The headline figures, which the section named after the task gives."""
    return list(modules(__name__)[results["task"]].tiles(results))
