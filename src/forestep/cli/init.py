from pathlib import Path
from typing import Annotated

import typer

import forestep
from forestep.cli.options import RateHz
from forestep.errors import listed, printable

_LISTED = 40


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder of recordings, or a single one.")],
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The study file to write.")] = Path("study.toml"),
    rate_hz: RateHz = None,
    columns: Annotated[
        str,
        typer.Option(metavar="NAMES", help="For files with no header: a name for each column, with commas between."),
    ] = "",
) -> None:
    """Look at a folder of recordings and write a study, with "?" wherever the files cannot tell."""
    names = [name.strip() for name in columns.split(",") if columns]
    draft = forestep.init(folder, out=out, rate_hz=rate_hz, columns=names)
    count, sensors = len(draft.recordings), ", ".join(draft.sensors) or "none recognised"
    print(f"Wrote {out}: {count} recording{'s' * (count > 1)}; sensors: {sensors}.")
    for what, unused in (("Columns", draft.unused), ("Files", draft.unused_files)):
        if unused:
            more = " The study lists them all." * (len(unused) > _LISTED)
            print(printable(f"{what} that it does not use: {listed(unused, _LISTED)}.{more}"))
    if draft.questions:
        print('Replace each "?" in it with your answer:', *draft.questions, sep="\n  ")
    print(f"{'Then' if draft.questions else 'Look it over, then'} run: forestep train {out} --out model.forestep")
    print(f"It checks the recordings first. To see the findings drawn, run: forestep check {out}")
