from pathlib import Path
from typing import Annotated

import typer

import forestep
from forestep.cli.options import Data, Study


def command(
    study: Study,
    data: Data = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default the study's labels folder.")] = None,
    plots: Annotated[bool, typer.Option(help="Draw each recording's labels over its signal.")] = True,
) -> None:
    """Write and plot a study's labels. Edit a file to correct it: training uses it, and it is never overwritten."""
    done = forestep.label(study, data, out=out, plots=plots)
    print(f"Wrote the labels of {len(done.written)} recordings to {done.folder}.")
    if done.kept:
        print(f"Kept your corrections to: {', '.join(done.kept)}.")
    if not done.feeds_training:
        print(f"For corrections there to feed training, set labels = '{done.folder.resolve()}' under [task].")
