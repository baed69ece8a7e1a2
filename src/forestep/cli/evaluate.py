from pathlib import Path
from typing import Annotated, Any

import typer

import forestep
from forestep.cli.options import Cluster, Data, Folds, OutFolder, Seed, Split, Study, Workers, print_notes
from forestep.errors import listed

_MOST_NAMED = 24  # sensors; the report names every signal


def command(
    study: Study,
    out: OutFolder,
    data: Data = None,
    model: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Repeat it to compare models.")] = None,
    split: Split = "auto",
    folds: Folds = 5,
    seed: Seed = None,
    new_wearer: Annotated[
        bool, typer.Option("--new-wearer", help="Also score disturbed sensors, and the gain from personal data.")
    ] = False,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Score models on people that they never saw; write a report, each trial's results and the figures."""
    with forestep.parallel(workers, cluster):
        results = forestep.evaluate(
            study, data, models=model or (), split=split, folds=folds, seed=seed, new_wearer=new_wearer, out=out
        )
    print_headlines(results, out)


def print_headlines(results: dict[str, Any], out: Path) -> None:
    """What stands at the top of the report."""
    from forestep.report.page import SIMULATED
    from forestep.report.sections import cautions, tiles

    print_notes(results["notes"])
    print(results["split"]["description"], *[SIMULATED] * results["simulated"], sep="\n")
    print(f"Inputs: {listed(list(results['inputs']), _MOST_NAMED)}.")
    for tile in tiles(results):
        print(f"{tile.value:>8}  {tile.label}" + f"  ({tile.beside})" * bool(tile.beside))
    print(*cautions(results), f"Wrote {out / 'report.html'}.", sep="\n")
