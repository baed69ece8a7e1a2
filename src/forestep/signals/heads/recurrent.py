"""`stream-net` as it runs. `training.networks.stream_net` is the same network as it learns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from forestep.kernels import kernel
from forestep.signals.block import Rows, State, Times, require

Singles = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Recurrent:
    """A layer that reads each input and its change since the last row, a stack of LSTMs, and a two-layer head that
    reads the last LSTM and the first layer. The first layer and the head's hidden layer end in SiLU.

    A row holds `views` sets of inputs side by side, such as a wearer and their mirror image. Each has its own state
    and gives its own scores. A NaN makes all scores NaN, and the state starts again from zero after it.
    """

    kind: ClassVar[str] = "recurrent"
    # Each matrix is (inputs + 1, outputs), with the bias as its last row.
    change_gain: Singles  # (inputs,)
    first: Singles  # inputs, then their changes
    lstms: Singles  # (layers, 2 * units + 1, 4 * units): input then own output; gates input, forget, cell, output
    hidden: Singles
    last: Singles
    views: int = 1

    def width(self, columns_in: int) -> int:
        (inputs,), (_, units), (layers, _, _) = self.change_gain.shape, self.first.shape, self.lstms.shape
        shapes = [matrix.shape for matrix in (self.first, self.lstms, self.hidden)]
        wanted = [(2 * inputs + 1, units), (layers, 2 * units + 1, 4 * units), (2 * units + 1, len(self.last) - 1)]
        require(shapes == wanted and self.last.ndim == 2 and layers, "the network's layers do not fit each other")
        require(self.views in (1, 2) and columns_in == self.views * inputs, "the network does not fit its input")
        return self.views * self.last.shape[1]

    def new_state(self, columns_in: int) -> State:
        before = np.full((self.views, len(self.change_gain)), np.nan, dtype=np.float32)
        outputs_and_cells = np.zeros((2, len(self.lstms), self.views, self.first.shape[1]), dtype=np.float32)
        return self.change_gain, self.first, self.lstms, self.hidden, self.last, before, *outputs_and_cells

    def run(self, state: State, times: Times, rows: Rows) -> tuple[Times, Rows]:
        return times, _advance(rows, *state)


@kernel
def _advance(
    rows: Rows,
    change_gain: Singles,
    first: Singles,
    lstms: Singles,
    hidden: Singles,
    last: Singles,
    before: Singles,
    outputs: Singles,
    cells: Singles,
) -> Rows:
    (views, inputs), units, scores = before.shape, first.shape[1], last.shape[1]
    out = np.full((len(rows), views * scores), np.nan)
    read, pair = np.empty((views, 2 * inputs), np.float32), np.empty((views, 2 * units), np.float32)
    for i in range(len(rows)):
        if np.isnan(rows[i].sum()):
            before[:], outputs[:], cells[:] = np.nan, 0, 0
            continue
        for view in range(views):
            for j in range(inputs):
                value = read[view, j] = np.float32(rows[i, view * inputs + j])
                read[view, inputs + j] = 0 if np.isnan(before[view, j]) else (value - before[view, j]) * change_gain[j]
                before[view, j] = value
        below = embedded = _silu(_layer(read, first))
        for layer in range(len(lstms)):
            _side_by_side(below, outputs[layer], pair)
            gates = _layer(pair, lstms[layer])
            for view in range(views):
                _remember(gates[view], cells[layer, view], outputs[layer, view])
            below = outputs[layer]
        _side_by_side(below, embedded, pair)
        for j, score in enumerate(_layer(_silu(_layer(pair, hidden)), last).ravel()):
            out[i, j] = score
    return out


@kernel
def _side_by_side(left: Singles, right: Singles, pair: Singles) -> None:
    units = np.uint64(left.shape[1])
    for view in range(len(pair)):
        for j in range(units):
            pair[view, j], pair[view, units + j] = left[view, j], right[view, j]


@kernel
def _layer(inputs: Singles, matrix: Singles) -> Singles:
    """Eight rows of the matrix at a time, for all views while those rows are in the nearest cache."""
    (views, count), width = inputs.shape, matrix.shape[1]
    out = np.empty((views, width), np.float32)
    for view in range(views):
        for j in range(width):
            out[view, j] = matrix[count, j]
    for eighth in range(count // 8):
        k = 8 * eighth
        for view in range(views):
            a, b, c, d = inputs[view, k], inputs[view, k + 1], inputs[view, k + 2], inputs[view, k + 3]
            e, f, g, h = inputs[view, k + 4], inputs[view, k + 5], inputs[view, k + 6], inputs[view, k + 7]
            for j in range(width):
                upper = (a * matrix[k, j] + b * matrix[k + 1, j]) + (c * matrix[k + 2, j] + d * matrix[k + 3, j])
                lower = (e * matrix[k + 4, j] + f * matrix[k + 5, j]) + (g * matrix[k + 6, j] + h * matrix[k + 7, j])
                out[view, j] += upper + lower
    for k in range(count - count % 8, count):
        for view in range(views):
            for j in range(width):
                out[view, j] += inputs[view, k] * matrix[k, j]
    return out


@kernel
def _sigmoid(x: float) -> float:
    """To 1e-8. A call of `exp` would keep the loops around it from compiling to vector instructions."""
    t = min(max(-x, -20.0), 20.0) / 64
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    for _ in range(6):
        power *= power
    return 1 / (1 + power)


@kernel
def _silu(values: Singles) -> Singles:
    for view in range(len(values)):
        for j in range(values.shape[1]):
            values[view, j] *= _sigmoid(values[view, j])
    return values


@kernel
def _remember(gates: Singles, cell: Singles, output: Singles) -> None:
    # tanh(x) is 2 * sigmoid(2 * x) - 1.
    units = len(cell)
    entry, forget, news, leave = gates[:units], gates[units:], gates[2 * units :], gates[3 * units :]
    for j in range(units):
        news[j] *= 2
    for j in range(len(gates)):
        gates[j] = _sigmoid(gates[j])
    for j in range(units):
        cell[j] = forget[j] * cell[j] + entry[j] * (2 * news[j] - 1)
    for j in range(units):
        output[j] = leave[j] * (2 * _sigmoid(2 * cell[j]) - 1)
