"""Scores to probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns


@dataclass(frozen=True, eq=False)
class Softmax(RowWise):
    """Turns each span of columns into probabilities; other columns pass. A NaN score makes its span uniform."""

    kind: ClassVar[str] = "softmax"
    spans: Indices  # rows of: first column, column after the last
    temperatures: Vector  # one for each span; above 1 softens

    def width(self, columns_in: int) -> int:
        require(self.spans.shape == (len(self.temperatures), 2) and np.all(self.temperatures > 0), "bad spans")
        require_columns(self.spans, columns_in + 1)
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        return Call(_softmax, self.width(columns_in), (self.spans, self.temperatures))


@bare_kernel
def _softmax(times: Times, rows: Rows, out: Rows, spans: Indices, temperatures: Vector) -> None:
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for s in range(len(spans)):
            first, end = spans[s, 0], spans[s, 1]
            top, total = -np.inf, 0.0
            for column in range(first, end):
                top = max(top, rows[i, column])
            for column in range(first, end):
                out[i, column] = np.exp((rows[i, column] - top) / temperatures[s])
                total += out[i, column]
            for column in range(first, end):
                out[i, column] = out[i, column] / total if total > 0 else 1 / (end - first)
