"""What followed the last times that the wearer moved as they do now."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns
from forestep.signals.features.history import MAX_CELLS

_MOST_MATCHES = 16  # bounds the cost while the wearer stands, when every lag matches


@dataclass(frozen=True, eq=False)
class Echo(RowWise):
    """Gait repeats, so the wearer's own earlier strides forecast this one, with no training on them.

    Each search keeps a fading squared distance between the columns now and their partners at every lag. It appends
    the partners' values around the best lags, for each offset and then each column, and last how poor the best match
    is. Lags and offsets count in steps of `stride` samples. It starts again after a NaN.
    """

    kind: ClassVar[str] = "echo"
    columns: Indices  # rates in deg/s
    searches: Indices  # rows of: shortest lag, longest lag, then each column's partner as an index into `columns`
    offsets: Indices  # from the matching instant; positive is after it
    stride: int
    fade: float  # the newest sample's weight in the distance

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.searches.ndim == 2 and self.searches.shape[1] == 2 + len(self.columns), "bad searches")
        require_columns(self.searches[:, 2:], len(self.columns))
        shortest, longest = self.searches[:, 0], self.searches[:, 1]
        require(np.all((shortest >= max(self.offsets.max(), 0)) & (shortest < longest)), "an echo looks ahead")
        require(0 < self.stride * self._span * len(self.columns) <= MAX_CELLS, "the echo is too long")
        return columns_in + len(self.searches) * (len(self.offsets) * len(self.columns) + 1)

    @property
    def _span(self) -> int:
        return int(self.searches[:, 1].max() - min(self.offsets.min(), 0))

    def new_state(self, columns_in: int) -> Call:
        # The past is written twice and backwards, so that all lags lie side by side.
        past = np.zeros((self.stride, len(self.columns), 2 * self._span))
        arguments = (
            self.columns,
            self.searches,
            self.offsets,
            self.fade,
            past,
            np.zeros((len(self.searches) + 1, self._span)),
            np.empty(self._span, np.int64),
        )
        return Call(_echo, self.width(columns_in), arguments)


@bare_kernel
def _echo(
    times: Times,
    rows: Rows,
    out: Rows,
    columns: Indices,
    searches: Indices,
    offsets: Indices,
    fade: float,
    past: Rows,
    distances: Rows,
    matches: Indices,
) -> None:
    stride, count, span = past.shape[0], past.shape[1], past.shape[2] // 2
    width, each = rows.shape[1], len(offsets) * count + 1
    for i in range(len(rows)):
        for column in range(width):
            out[i, column] = rows[i, column]
        for column in range(width, out.shape[1]):
            out[i, column] = 0
        power = 0.0
        for column in columns:
            power += rows[i, column] ** 2
        if np.isnan(power):
            distances[:] = 0
            out[i, width:] = np.nan
            continue
        sample = int(distances[-1, 0])  # the last row holds the sample count and the fading power
        distances[-1, 0] += 1
        distances[-1, 1] += fade * (power + 1 - distances[-1, 1])
        phase, now = sample % stride, span - 1 - sample // stride % span
        for j, column in enumerate(columns):
            if sample == 0:
                past[:, j] = rows[i, column]
            past[phase, j, now] = past[phase, j, now + span] = rows[i, column]
        for s in range(len(searches)):
            shortest, lags = searches[s, 0], np.uint64(searches[s, 1] - searches[s, 0])
            for lag in range(lags):
                distances[s, lag] += fade * (1 - distances[s, lag])  # never zero, as it divides
            for j, column in enumerate(columns):
                value, partner, first = rows[i, column], np.uint64(searches[s, 2 + j]), np.uint64(now + shortest)
                for lag in range(lags):
                    distances[s, lag] += fade * (value - past[phase, partner, first + lag]) ** 2
            # Positive floats order as their bits do, and an integer minimum compiles to vector instructions.
            bits = distances[s].view(np.int64)
            least = bits[0]
            for lag in range(lags):
                least = min(least, bits[lag])
            best = np.int64(least).view(np.float64)
            found = 0
            for lag in range(lags):
                if distances[s, lag] <= 2.5 * best:
                    matches[found] = lag
                    found += 1
            at, total = width + s * each, 0.0
            for m in range(0, found, 1 + found // _MOST_MATCHES):
                weight = ((best / distances[s, matches[m]]) ** 2) ** 2
                total += weight
                for k in range(len(offsets)):
                    then = np.uint64(now + shortest + matches[m] - offsets[k])
                    for j in range(count):
                        out[i, np.uint64(at + k * count + j)] += (
                            weight * past[phase, np.uint64(searches[s, 2 + j]), then]
                        )
            for k in range(each - 1):
                out[i, at + k] /= total
            out[i, at + each - 1] = best / (distances[-1, 1] + 100)
