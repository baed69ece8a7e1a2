from pathlib import Path
from typing import Annotated

import typer

from forestep.cli.options import ModelFile, OutModel, RateHz
from forestep.cli.predict import DeviceStudy


def command(
    model: ModelFile,
    recording: Annotated[
        Path, typer.Argument(metavar="RECORDING", help="Some standing, and 10 s of walking or climbing. No labels.")
    ],
    out: OutModel,
    study: DeviceStudy = None,
    rate_hz: RateHz = None,
) -> None:
    """Find how this wearer's sensors are mounted; write the same model for that mounting."""
    from forestep.workflows.calibrate import calibrate

    print(calibrate(model, recording, study=study, rate_hz=rate_hz, out=out), f"Wrote {out}.", sep="\n")
