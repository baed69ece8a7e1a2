from pathlib import Path
from typing import Annotated

import typer

from forestep.cli.options import Data, Study, print_notes
from forestep.errors import printable

_SHOWN = 5  # warnings of one kind


def command(
    study: Study,
    data: Data = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="By default <study>.check beside the study.")] = None,
) -> None:
    """Find faults in a study's recordings, and draw them. Exits with 1 if training would stop."""
    from forestep.workflows.check import FIXES, PAGE, check

    out = out or study.with_suffix(".check")
    result = check(study, data, out=out)
    print_notes(result.notes)
    lines = [f"fault ({fault.check}): {fault}" for fault in result.faults]
    warnings = [finding for finding in result.findings if not finding.stops]
    for kind in dict.fromkeys(warning.check for warning in warnings):
        alike = [f"warning ({kind}): {warning}" for warning in warnings if warning.check == kind]
        lines += alike[:_SHOWN] + [f"warning ({kind}): and {len(alike) - _SHOWN} more."] * (len(alike) > _SHOWN)
    if result.fixes:
        lines += ["", f"Add to {study.name} (also in {out / FIXES}):", "", *result.fixes.split("\n"), ""]
    counts = f"{len(result.faults)} faults and {len(warnings)} warnings in {len(result.recordings)} recordings"
    for line in [*lines, f"{counts}. See {out / PAGE}."]:
        print(printable(line))
    if result.faults:
        raise typer.Exit(1)
