"""A place in a cycle, such as the percent of a stride, and the confidence in it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns
from forestep.structs import Struct, Structs

NEAR = 0.1  # of a period; a confidence is the probability that the truth lies within this

# Paces are in turns a second.
FOLLOW_S = 0.04  # in which a stride makes up most of its distance from the model's reading
PACE_S = 0.25  # over which its pace is averaged
DOUBT_S = 0.06  # over which its confidence is
FASTEST = 3.0  # above any gait, and it bounds each step forward
STOPPED, GOING = 0.1, 0.2  # between these paces the confidence falls to nothing: a stride takes at most 5 s
BEHIND = 0.3  # of a turn; a reading further behind than this is reached by going on round
CLEAR = 0.4  # a shorter reading is vague, and moves the stride less
LAST = 1 - 1e-6  # of a turn, so that the value stays under the period in single precision


class CycleState(Struct):
    turn: float = np.nan
    pace: float
    confidence: float


@dataclass(frozen=True, eq=False)
class Cycle(RowWise):
    """Turns each pair of columns, a cosine and a sine, into a value and its confidence. Other columns pass.

    The pair is shorter where the model is unsure, and the confidence is the logistic of `bias + slope * length`. A
    stride follows the pair at its own pace and never steps back. Its confidence falls while it is far from the pair,
    or does not advance. After a NaN the confidence is 0, and a stride stays where it was.
    """

    kind: ClassVar[str] = "cycle"
    columns: Indices  # the first of each pair
    periods: Vector
    strides: Indices  # 1 for a cycle that only runs forward, else 0
    biases: Vector
    slopes: Vector
    rate_hz: float

    def width(self, columns_in: int) -> int:
        require_columns(self.columns, columns_in - 1)
        shapes = {part.shape for part in (self.periods, self.strides, self.biases, self.slopes)}
        require(shapes == {self.columns.shape} and self.rate_hz > 0, "the cycles' parts differ in size")
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        constants = self.columns, self.periods, self.strides, self.biases, self.slopes, 1 / self.rate_hz
        return Call(_cycle, self.width(columns_in), constants=constants, state=(CycleState.many(len(self.columns)),))


@bare_kernel
def _cycle(
    times: Times, rows: Rows, out: Rows, columns: Indices, periods: Vector, strides: Indices, biases: Vector,
    slopes: Vector, step_s: float, cycles: Structs[CycleState],
) -> None:  # fmt: skip
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for j in range(len(columns)):
            cycle, cosine, sine = cycles[j], rows[i, columns[j]], rows[i, columns[j] + 1]
            length = np.sqrt(cosine * cosine + sine * sine)
            if np.isfinite(length):
                read = np.arctan2(sine, cosine) / (2 * np.pi)
                confidence = 1 / (1 + np.exp(-biases[j] - slopes[j] * min(length, 1.0)))
                if strides[j]:
                    _advance(cycle, read, length, confidence, step_s)
                else:
                    cycle.turn, cycle.confidence = read - np.floor(read), confidence
            else:
                cycle.pace, cycle.confidence = 0.0, 0.0
            out[i, columns[j]] = 0.0 if np.isnan(cycle.turn) else periods[j] * min(cycle.turn, LAST)
            out[i, columns[j] + 1] = cycle.confidence


@bare_kernel
def _advance(cycle: CycleState, read: float, length: float, confidence: float, step_s: float) -> None:
    if np.isnan(cycle.turn):
        cycle.turn = read
    apart = read - cycle.turn - cycle.pace * step_s
    apart -= np.floor(apart + BEHIND)
    pace = min(length / CLEAR, 1.0) * (cycle.pace + apart / (FOLLOW_S + step_s))
    pace = min(max(pace, 0.0), FASTEST)
    cycle.turn += pace * step_s
    cycle.turn -= np.floor(cycle.turn)
    cycle.pace += (pace - cycle.pace) * step_s / (PACE_S + step_s)
    going = min(max((cycle.pace - STOPPED) / (GOING - STOPPED), 0.0), 1.0)
    near = min(max(2 - abs(apart) / NEAR, 0.0), 1.0)
    cycle.confidence += (confidence * going * near - cycle.confidence) * step_s / (DOUBT_S + step_s)
