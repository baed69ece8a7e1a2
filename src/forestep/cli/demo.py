import math
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

import forestep
from forestep.cli.options import OutFolder
from forestep.errors import ForestepError


def command(
    out: OutFolder = Path("forestep-demo"),
    live: Annotated[
        bool, typer.Option("--live", help="Open the live page on a simulated walker, until Ctrl-C.")
    ] = False,
    duration_s: Annotated[float | None, typer.Option(help="With --live: stop after this long.")] = None,
    page_port: Annotated[
        int | None, typer.Option(help="With --live: the page's port, in place of any free one.")
    ] = None,
) -> None:
    """Simulate recordings, then train and evaluate on them. With --live, watch and tune the assistance instead."""
    if not live and (duration_s, page_port) != (None, None):
        raise ForestepError("--duration-s and --page-port are for the live page. Add --live.")
    if live:
        _live(out, math.inf if duration_s is None else duration_s, page_port or 0)
        return
    print("This takes a few minutes the first time, while the kernels compile.", file=sys.stderr)
    report = forestep.demo(out)
    print(f"Wrote {report}, from simulated data. The studies, data and models are beside it.")
    print("To watch and tune the assistance, run: forestep demo --live")


def _live(out: Path, duration_s: float, port: int) -> None:
    from forestep.page.watching import Page
    from forestep.workflows.demo import live_demo

    page = Page(port=port, folder=out, simulated=True)

    def begin() -> None:
        print("The walker is simulated. Press Ctrl-C to end.", file=sys.stderr)
        if sys.stderr.isatty():
            threading.Thread(target=webbrowser.open, args=[page.link], daemon=True).start()  # it may block

    print("Training on simulated walkers. The first time, compiling takes a minute or two.", file=sys.stderr)
    print(live_demo(page, duration_s, begin), file=sys.stderr)
