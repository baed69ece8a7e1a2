import forestep
from forestep.cli.options import DeviceStudy, ModelFile, OutFolder, RateHz, Recordings


def command(
    model: ModelFile,
    recordings: Recordings,
    out: OutFolder,
    study: DeviceStudy = None,
    rate_hz: RateHz = None,
) -> None:
    """Write a model's decisions on each recording to DIR/<its stem>.csv."""
    written = forestep.predict_files(model, recordings, out, study=study, rate_hz=rate_hz)
    print(f"Wrote {written[0]}." if len(written) == 1 else f"Wrote {len(written)} files to {out}.")
