"""IIR filters as second-order sections."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from forestep.errors import ForestepError
from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns


def butterworth(rate_hz: float, above_hz: float | None, below_hz: float | None, order: int = 2) -> Rows:
    """Sections that pass what lies above one frequency, below another, or between them."""
    from scipy.signal import butter  # the robot only runs stored coefficients

    edges_hz = [edge for edge in (above_hz, below_hz) if edge is not None]
    if max(edges_hz) >= rate_hz / 2:
        raise ForestepError(
            f"a cut-off of {max(edges_hz):g} Hz is not below Nyquist, {rate_hz / 2:g} Hz at a rate of {rate_hz:g} Hz. "
            "Lower the cut-off."
        )
    if len(edges_hz) == 1:
        return butter(order, edges_hz[0], "lowpass" if above_hz is None else "highpass", fs=rate_hz, output="sos")
    if edges_hz[0] >= edges_hz[1]:
        raise ForestepError(f"a band from {above_hz:g} to {below_hz:g} Hz is empty. Put the lower edge first.")
    return butter(order, edges_hz, "bandpass", fs=rate_hz, output="sos")


def notch(rate_hz: float, hum_hz: float) -> Rows:
    """A section that takes out one frequency. It is 5 Hz wide, so that it settles within 0.2 s."""
    from scipy.signal import iirnotch

    if hum_hz >= rate_hz / 2:
        raise ForestepError(f"a notch at {hum_hz:g} Hz is not below Nyquist, {rate_hz / 2:g} Hz. Remove notch_hz.")
    return np.concatenate(iirnotch(hum_hz, hum_hz / 5, rate_hz))[None]


@dataclass(frozen=True, eq=False)
class Filter(RowWise):
    """Starts as if its first value had always been there, so without a transient, and starts again after a NaN."""

    kind: ClassVar[str] = "filter"
    sections: Rows  # SciPy's six coefficients, then the two state values at rest under an input of one
    columns: Indices
    append: bool = False  # else the columns are replaced

    @classmethod
    def from_sos(cls, sos: Rows, columns: Indices, append: bool = False) -> Self:
        from scipy.signal import sosfilt_zi

        return cls(np.hstack([sos, sosfilt_zi(sos)]), columns, append)

    def width(self, columns_in: int) -> int:
        require(self.sections.ndim == 2 and self.sections.shape[1] == 8 and len(self.sections), "no filter sections")
        require_columns(self.columns, columns_in)
        return columns_in + self.append * len(self.columns)

    @property
    def _gain_at_rest(self) -> float:
        gain = 1.0
        for section in self.sections.tolist():
            gain = section[0] * gain + section[6]
        return gain

    def new_state(self, columns_in: int) -> Call:
        return Call(
            _filter,
            self.width(columns_in),
            constants=(self.sections, self.columns, bool(self.append), self._gain_at_rest),
            state=(np.full((2 * len(self.sections), len(self.columns)), np.nan),),
            scratch=(np.zeros(len(self.columns)), np.zeros(len(self.columns), bool)),
        )


@bare_kernel
def _filter(
    times: Times, rows: Rows, out: Rows, sections: Rows, columns: Indices, append: bool, gain_at_rest: float,
    delays: Rows, values: Vector, starting: NDArray[np.bool_],
) -> None:  # fmt: skip
    # Each section has two rows of delays. Columns are the inner loop, so that it compiles to vector instructions.
    width, count = rows.shape[1], len(columns)
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for j in range(count):
            values[j] = rows[i, np.uint64(columns[j])]
            starting[j] = not np.isfinite(delays[0, j])
            if starting[j]:
                for s in range(len(sections)):
                    delays[2 * s, j], delays[2 * s + 1, j] = sections[s, 6] * values[j], sections[s, 7] * values[j]
        for s in range(len(sections)):
            b0, b1, b2, a1, a2 = sections[s, 0], sections[s, 1], sections[s, 2], sections[s, 4], sections[s, 5]
            near, far = delays[2 * s], delays[2 * s + 1]
            for j in range(count):
                value = values[j]
                values[j] = filtered = b0 * value + near[j]
                near[j] = b1 * value - a1 * filtered + far[j]
                far[j] = b2 * value - a2 * filtered
        for j in range(count):
            # In float32 a high-pass's first value would be rounding noise, which a logarithm takes for a signal.
            value = gain_at_rest * rows[i, np.uint64(columns[j])] if starting[j] else values[j]
            out[i, np.uint64(width + j if append else columns[j])] = value
