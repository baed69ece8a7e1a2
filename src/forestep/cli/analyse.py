from typing import Annotated

import typer

import forestep
from forestep.cli.evaluate import print_headlines
from forestep.cli.options import Cluster, Data, Folds, OutFolder, Seed, Split, Study, Workers


def command(
    study: Study,
    out: OutFolder,
    data: Data = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="lead, window, groups, tuning, selection or noise. It may be repeated."),
    ] = None,
    model: Annotated[str, typer.Option(metavar="NAME", help="For lead, groups and noise.")] = "paper-xgboost",
    split: Split = "auto",
    folds: Folds = 5,
    seed: Seed = None,
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Sweep lead and window, compare sensor groups, tune, select features and add noise; write a report."""
    with forestep.parallel(workers, cluster):
        results = forestep.analyse(
            study, data, only=only or (), model=model, split=split, folds=folds, seed=seed, out=out
        )
    print_headlines(results, out)
