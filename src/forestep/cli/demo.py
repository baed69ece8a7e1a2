import sys
from pathlib import Path

import forestep
from forestep.cli.options import OutFolder
from forestep.progress import showing_progress


def command(out: OutFolder = Path("forestep-demo")) -> None:
    """Simulate recordings, then train, predict and evaluate on them."""
    print("This takes a few minutes the first time, while the kernels compile.", file=sys.stderr)
    with showing_progress():
        report = forestep.demo(out)
    print(f"Wrote {report}, from simulated data. The studies, data and models are beside it.")
