"""Arguments that several commands share."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

Study = Annotated[Path, typer.Argument(metavar="STUDY", help="The study's TOML file.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `train`.")]
Recordings = Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Files, or folders of files.")]
DeviceStudy = Annotated[
    Path | None, typer.Option("--study", metavar="STUDY", help="Describes the files, if another device made them.")
]
ModelName = Annotated[str | None, typer.Option(metavar="NAME", help="In place of the study's model.")]
Data = Annotated[Path | None, typer.Option(metavar="DIR", help="In place of the study's data folder.")]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")]
OutModel = Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")]
Seed = Annotated[int | None, typer.Option(help="In place of the study's seed.")]
RateHz = Annotated[float | None, typer.Option(help="The rate of files that have no clock.")]
Folds = Annotated[int, typer.Option(help="How many folds, where the split has folds.")]
Workers = Annotated[int | None, typer.Option(help="Processes to fit on; by default the cores, if the work is long.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Fit on this Dask scheduler's workers.")]
Split = Annotated[
    str,
    typer.Option(
        help="By person: loso, kfold or 7:2:1. By trial: trials, or within (a model for each person). "
        "auto is kfold, or loso with few people, or trials for a one-person study."
    ),
]


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
