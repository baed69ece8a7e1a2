"""Markers that no camera saw, which motion capture writes as exactly 0, 0, 0."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from forestep.readers.names import axis_groups
from forestep.units import quantity_of

_NO_MARKER = re.compile(
    r"acc|gyr|mag|vel|rate|speed|force|moment|torque|power|ang|rot|euler|quat|orient|grav|cop|pressure|grf|axis|"
    r"^\w?\W?$",
    re.IGNORECASE,
)
_JUMP_STEPS = 5  # times a marker's usual move from one sample to the next


def hide_unseen_markers(columns: Sequence[NDArray] | NDArray) -> None:
    """Make them gaps, in place. The columns are x, y, z, x, y, z..."""
    for x, y, z in zip(columns[::3], columns[1::3], columns[2::3], strict=True):
        unseen = (x == 0) & (y == 0) & (z == 0)
        x[unseen] = y[unseen] = z[unseen] = np.nan


def hide_unseen_in_table(names: Sequence[str], values: NDArray, units: Sequence[str | None]) -> list[str]:
    """The same for a table that does not say which columns are markers. Returns those that had such gaps.

    They are x, y and z of one name, in a unit of length or in none, that jump to zero and do not glide there.
    """
    hidden = []
    for pattern, indices in axis_groups(names).items():
        unit, name = units[indices[0]], pattern.replace("{axis}", "").strip("_./ ")
        is_length = quantity_of(unit) == "length" and not re.search("cop|pressure", name, re.IGNORECASE)
        if not (is_length or (unit is None and not _NO_MARKER.search(name))) or values[:, indices[0]].all():
            continue
        points = values[:, indices]
        if not (unseen := (points == 0).all(axis=1)).any():
            continue
        moves, edges = np.linalg.norm(np.diff(points, axis=0), axis=1), unseen[1:] != unseen[:-1]
        usual, jumps = moves[~unseen[1:] & ~unseen[:-1] & np.isfinite(moves)], moves[edges & np.isfinite(moves)]
        if np.median(jumps) > _JUMP_STEPS * np.median(usual) > 0 if len(usual) and len(jumps) else is_length:
            values[np.ix_(unseen, indices)] = np.nan
            hidden.append(name)
    return hidden
