"""Lags and window statistics, read at decision ticks."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Resampling, Rows, Times, require, require_columns

MAX_CELLS = 20_000_000  # samples times columns kept


class Statistic(IntEnum):
    MEAN = 0  # over one sample, this is a lag
    STD = 1
    MIN = 2
    MAX = 3
    RMS = 4
    MEAN_ABS = 5
    SLOPE = 6  # of the least-squares line, per sample
    WAVEFORM_LENGTH = 7  # the sum of absolute steps
    ZERO_CROSSINGS = 8
    SLOPE_CHANGES = 9
    ANY_BITS = 10  # for columns of fault bits


_MEAN, _STD, _MIN, _MAX, _RMS, _MEAN_ABS, _SLOPE, _WAVEFORM_LENGTH, _ZERO_CROSSINGS, _SLOPE_CHANGES, _ANY_BITS = (
    int(statistic) for statistic in Statistic
)


@dataclass(frozen=True, eq=False)
class History(Resampling):
    """One row of features at each tick, which is read at the last sample not after it.

    A column's past starts filled with its first valid sample, and again after a NaN. While it is NaN, so are its
    features.
    """

    kind: ClassVar[str] = "history"
    columns: Indices  # the input columns to keep, in the order that `windows` counts them
    windows: Indices  # rows of: statistic, age of the newest sample, samples, first kept column, number of columns
    samples_per_tick: float = 1.0

    @property
    def span_samples(self) -> int:
        return int((self.windows[:, 1] + self.windows[:, 2]).max())

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in)
        require(self.windows.ndim == 2 and self.windows.shape[1] == 5, "a window needs five numbers")
        require_columns(self.windows, MAX_CELLS)
        statistic, _, samples, first, count = self.windows.T
        require(statistic.max() < len(Statistic) and samples.min() > 0, "an unknown or empty window")
        require((first + count).max() <= len(self.columns), "a window's columns are out of range")
        require(self.span_samples * len(self.columns) <= MAX_CELLS, "the history is too long")
        require(self.samples_per_tick >= 0.01, "too many ticks")
        return int(count.sum())

    def new_state(self, columns_in: int) -> Call:
        past = np.full((self.span_samples, len(self.columns)), np.nan)
        state = past, np.zeros(2, dtype=np.int64)
        return Call(_read, self.width(columns_in), (self.columns, self.windows, self.samples_per_tick, *state))


@bare_kernel
def _read(
    times: Times, rows: Rows, out_times: Times, out: Rows, columns: Indices, windows: Indices, samples_per_tick: float,
    past: Rows, counts: Indices,
) -> int:  # fmt: skip
    sample, tick = counts[0], counts[1]
    ticks = 0
    while int((tick + ticks) * samples_per_tick + 1e-6) < sample + len(rows):
        ticks += 1
    if ticks > len(out):
        return -ticks
    span = len(past)
    made = 0
    for i in range(len(rows)):
        now = (sample + i) % span
        any_nan = False
        for j, column in enumerate(columns):
            value = rows[i, column]
            if np.isnan(value):
                any_nan = True
            elif np.isnan(past[now - 1, j]):
                past[:, j] = value
            past[now, j] = value
        while made < ticks and int((tick + made) * samples_per_tick + 1e-6) == sample + i:
            _summarise(past, now, windows, out[made], any_nan)
            out_times[made] = times[i]
            made += 1
    counts[0], counts[1] = sample + len(rows), tick + ticks
    return ticks


@bare_kernel
def _summarise(past: Rows, now: int, windows: Indices, out: Times, any_nan: bool) -> None:
    at = 0
    for w in range(len(windows)):
        statistic, newest, samples = windows[w, 0], now - windows[w, 1], windows[w, 2]
        first, count = windows[w, 3], windows[w, 4]
        oldest = newest - samples + 1  # negative rows wrap round the ring
        if samples == 1 and statistic == _MEAN:
            for j in range(count):
                out[np.uint64(at + j)] = past[newest, np.uint64(first + j)]
        else:
            # Four columns at a time, so that no sum waits for its own last addition. Past the end, the last repeats.
            last = count - 1
            for j in range(0, count, 4):
                k, m, n = min(j + 1, last), min(j + 2, last), min(j + 3, last)
                four = np.uint64(first + j), np.uint64(first + k), np.uint64(first + m), np.uint64(first + n)
                out[at + j], out[at + k], out[at + m], out[at + n] = _of_four(past, statistic, oldest, newest + 1, four)
        if any_nan:
            for j in range(count):
                if np.isnan(past[now, first + j]):
                    out[at + j] = np.nan
        at += count


@bare_kernel
def _of_four(past: Rows, statistic: int, oldest: int, end: int, four: Any) -> tuple[float, float, float, float]:
    samples, zeros = end - oldest, (0.0, 0.0, 0.0, 0.0)

    def fold(first_row, totals, given, step):  # type: ignore[no-untyped-def]
        a, b, c, d = totals
        for row in range(first_row, end):
            a, b = step(a, row, four[0], given[0]), step(b, row, four[1], given[1])
            c, d = step(c, row, four[2], given[2]), step(d, row, four[3], given[3])
        return a, b, c, d

    def means(step, given):  # type: ignore[no-untyped-def]
        a, b, c, d = fold(oldest, zeros, given, step)
        return a / samples, b / samples, c / samples, d / samples

    if statistic in (_MEAN, _STD, _RMS):
        centres = zeros if statistic == _RMS else means(lambda total, row, j, _: total + past[row, j], zeros)
        if statistic == _MEAN:
            return centres
        a, b, c, d = means(lambda total, row, j, centre: total + (past[row, j] - centre) ** 2, centres)
        return np.sqrt(a), np.sqrt(b), np.sqrt(c), np.sqrt(d)
    if statistic == _MEAN_ABS:
        return means(lambda total, row, j, _: total + abs(past[row, j]), zeros)
    edge = past[oldest, four[0]], past[oldest, four[1]], past[oldest, four[2]], past[oldest, four[3]]
    if statistic == _MIN:
        return fold(oldest, edge, zeros, lambda low, row, j, _: past[row, j] if past[row, j] < low else low)
    if statistic == _MAX:
        return fold(oldest, edge, zeros, lambda top, row, j, _: past[row, j] if past[row, j] > top else top)
    if statistic == _SLOPE:
        middle, gain = (oldest + end - 1) / 2, 12 / max(samples**3 - samples, 1)
        return fold(oldest, zeros, zeros, lambda total, row, j, _: total + (row - middle) * gain * past[row, j])
    if statistic == _WAVEFORM_LENGTH:
        return fold(oldest + 1, zeros, zeros, lambda total, row, j, _: total + abs(past[row, j] - past[row - 1, j]))
    if statistic == _ZERO_CROSSINGS:
        return fold(oldest + 1, zeros, zeros, lambda total, row, j, _: total + (past[row, j] * past[row - 1, j] < 0))
    if statistic == _SLOPE_CHANGES:

        def turns(total, row, j, _):  # type: ignore[no-untyped-def]
            return total + ((past[row - 1, j] - past[row - 2, j]) * (past[row - 1, j] - past[row, j]) > 0)

        return fold(oldest + 2, zeros, zeros, turns)
    return fold(oldest, zeros, zeros, lambda bits, row, j, _: float(int(bits) | int(past[row, j])))
