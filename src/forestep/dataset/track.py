"""A label at every sample."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from forestep.recording import Floats

Codes = NDArray[np.int16]  # an index into the classes, or UNLABELLED
UNLABELLED = -1
MAX_CLASSES = 64


@dataclass(frozen=True, eq=False)
class Track:
    times_s: Floats
    rate_hz: float
    classes: tuple[str, ...]
    codes: Codes
    motion_deg_s: Floats | None = None  # for a phase, the joint's smoothed flexion rate

    def at(self, times_s: Floats) -> Codes:
        rows, near = self._nearest(times_s)
        return np.where(near, self.codes[rows], UNLABELLED).astype(np.int16)

    def motion_at(self, times_s: Floats) -> Floats:
        rows, near = self._nearest(times_s)
        return np.where(near, np.nan if self.motion_deg_s is None else self.motion_deg_s[rows], np.nan)

    def recoded(self, classes: tuple[str, ...]) -> Self:
        """The same labels as indices into `classes`; those not among them become unlabelled."""
        new = np.array([classes.index(name) if name in classes else UNLABELLED for name in (*self.classes, None)])
        return replace(self, classes=classes, codes=new[self.codes].astype(np.int16))

    def intervals(self) -> list[tuple[float, float, str]]:
        """Start, end and label of each run. The end is the first instant after it."""
        edges = np.flatnonzero(np.diff(self.codes, prepend=-2, append=-2))
        times_s = np.append(self.times_s, self.times_s[-1] + 1 / self.rate_hz)
        return [
            (float(times_s[first]), float(times_s[end]), self.classes[self.codes[first]])
            for first, end in pairwise(edges)
            if self.codes[first] != UNLABELLED
        ]

    def _nearest(self, times_s: Floats) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        rows = np.searchsorted((self.times_s[1:] + self.times_s[:-1]) / 2, times_s)
        return rows, np.abs(self.times_s[rows] - times_s) < 0.75 / self.rate_hz
