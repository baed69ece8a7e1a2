"""One look for all figures. Build and save them inside `styled()`, which leaves the user's own settings alone."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")
INK, GREY, GRID = "#1f2933", "#9aa5b1", "#e9edf1"
WIDTH_IN = 9.5

_INCHES_A_SECOND, _STRIP_WIDTHS_IN, _STRIP_LEFT_IN = 0.4, (10, 120), 0.9
_PHASE_COLOURS = {"flexion": COLOURS[0], "extension": COLOURS[1], "transition": "#dde1e6"}
_SETTINGS: dict[Any, Any] = {
    "font.size": 9, "axes.titlesize": 10, "axes.spines.top": False, "axes.spines.right": False,
    "axes.edgecolor": "#7b8794", "text.color": INK, "axes.labelcolor": INK, "legend.frameon": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})", "svg.hashsalt": "forestep", "pdf.fonttype": 42,
    "text.parse_math": False,  # a $ in a user's name is a $
}  # fmt: skip


def styled() -> AbstractContextManager[None]:
    return mpl.rc_context(_SETTINGS)


def new_figure(height_in: float, width_in: float = WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


def new_strip(
    duration_s: float, height_in: float, panels: int, margins_in: tuple[float, float, float], hspace: float = 0.2
) -> tuple[Figure, list[Axes]]:
    """A whole recording, in panels one above another. The margins are to the right, above and below."""
    width_in = float(np.clip(_INCHES_A_SECOND * duration_s, *_STRIP_WIDTHS_IN))
    figure, (right_in, top_in, bottom_in) = Figure(figsize=(width_in, height_in)), margins_in
    figure.subplots_adjust(left=_STRIP_LEFT_IN / width_in, right=1 - right_in / width_in, hspace=hspace)
    figure.subplots_adjust(bottom=bottom_in / height_in, top=1 - top_in / height_in)
    column = list(figure.subplots(panels, sharex=True, squeeze=False)[:, 0])
    column[-1].set_xlabel("time (s)")
    return figure, column


def class_colours(classes: Sequence[str]) -> list[str]:
    if set(classes) == set(_PHASE_COLOURS):
        return [_PHASE_COLOURS[name] for name in classes]
    return [COLOURS[index % len(COLOURS)] for index in range(len(classes))]


def class_legend(axes: Axes, classes: Sequence[str]) -> None:
    patches = [Patch(color=colour) for colour in class_colours(classes)]
    axes.legend(
        patches,
        classes,
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=8,
        borderaxespad=0.2,
        handlelength=1,
        columnspacing=1,
    )


def draw_classes(
    axes: Axes, times_s: Any, codes: Any, classes: Sequence[str], band: tuple[float, float], **look: Any
) -> None:
    """A coloured band of classes over time. `band` is its lower edge and height."""
    times_s, codes = np.asarray(times_s), np.asarray(codes)
    firsts = np.flatnonzero(np.diff(codes, prepend=-2))
    lengths_s = np.diff(times_s[firsts], append=times_s[-1])
    for code, colour in enumerate(class_colours(classes)):
        spans = codes[firsts] == code
        axes.broken_barh(
            list(zip(times_s[firsts][spans], lengths_s[spans], strict=True)), band, color=colour, lw=0, **look
        )
