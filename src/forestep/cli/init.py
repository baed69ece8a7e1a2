from pathlib import Path
from typing import Annotated

import typer

from forestep.cli.options import RateHz
from forestep.progress import showing_progress


def command(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder that holds the recordings.")],
    out: Annotated[Path, typer.Option(metavar="STUDY", help="The study file to write.")] = Path("study.toml"),
    rate_hz: RateHz = None,
) -> None:
    """Look at a folder of recordings and write a study, with "?" wherever the files cannot tell."""
    from forestep.intake.drafting.draft import init

    with showing_progress():
        draft = init(folder, out=out, rate_hz=rate_hz)
    print(f"Wrote {out}: {len(draft.recordings)} recordings; sensors: {', '.join(draft.sensors) or 'none recognised'}.")
    if draft.questions:
        print('Replace each "?" in it with your answer:', *draft.questions, sep="\n  ")
    print(f"{'Then' if draft.questions else 'Look it over, then'} run: forestep check {out}")
