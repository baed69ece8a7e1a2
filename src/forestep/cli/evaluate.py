from typing import Annotated

import typer

import forestep
from forestep.cli.options import Cluster, Data, Folds, OutFolder, Seed, Split, Study, Workers, print_notes
from forestep.progress import showing_progress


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
    from forestep.workflows.evaluate import headlines

    with showing_progress(), forestep.parallel(workers, cluster):
        results = forestep.evaluate(
            study, data, models=model or (), split=split, folds=folds, seed=seed, new_wearer=new_wearer, out=out
        )
    print_notes(results["notes"])
    print(results["split"]["description"], *headlines(results), f"Wrote {out / 'report.html'}.", sep="\n")
