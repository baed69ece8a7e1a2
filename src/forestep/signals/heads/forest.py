"""Boosted trees, stored as complete binary trees so that the walk has no branches."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, require, require_columns

MAX_DEPTH = 10  # a tree's size doubles with each level
_LANES = 8  # trees walked side by side, in registers: their loads overlap


@dataclass(frozen=True, eq=False)
class Forest(RowWise):
    """Sums of leaves, as XGBoost computes its margins: values are compared in float32, and NaN has its own branch."""

    kind: ClassVar[str] = "forest"
    columns: NDArray[np.int32]  # (trees, 2^depth - 1), level by level
    thresholds: NDArray[np.float32]  # below goes left
    nan_goes_right: NDArray[np.bool_]
    leaves: NDArray[np.float32]  # (trees, 2^depth)
    outputs: Indices  # the sum that each tree adds to
    base: Times  # where each sum starts
    required: Indices = field(default_factory=lambda: np.empty(0, np.int64))  # NaN here makes every sum NaN
    append: bool = False  # else only the sums come out

    def width(self, columns_in: int) -> int:
        trees, leaves = self.leaves.shape
        require(leaves.bit_count() == 1 and leaves <= 2**MAX_DEPTH, "the trees are not complete")
        shapes = {self.columns.shape, self.thresholds.shape, self.nan_goes_right.shape}
        require(shapes == {(trees, leaves - 1)} and self.outputs.shape == (trees,), "the trees' parts differ in size")
        require_columns(self.columns, columns_in)
        require_columns(self.outputs, len(self.base))
        require_columns(self.required, columns_in)
        return self.append * columns_in + len(self.base)

    @cached_property
    def _lanes(self) -> tuple[NDArray[np.float32], NDArray[np.float32], Indices]:
        """The trees in eights that add to one sum, filled up with empty ones: their nodes, leaves and sums."""
        own = [np.flatnonzero(self.outputs == output) for output in range(len(self.base))]
        order = np.concatenate([np.pad(trees, (0, -len(trees) % _LANES), constant_values=-1) for trees in own])
        # Each value is read twice, with NaN as -inf and as +inf. A node's two halves share a cache line.
        nodes = np.zeros((len(order), self.leaves.shape[1], 2), dtype=np.float32)
        nodes[:, 1:, 0] = self.thresholds[order]
        nodes.view(np.uint32)[:, 1:, 1] = (2 * self.columns + self.nan_goes_right)[order]
        leaves = np.where(order[:, None] < 0, 0, self.leaves[order]).astype(np.float32)
        return nodes.ravel(), leaves, self.outputs[order[::_LANES]]

    def new_state(self, columns_in: int) -> Call:
        values = np.empty(2 * columns_in, dtype=np.float32)
        return Call(_walk, self.width(columns_in), (*self._lanes, self.base, self.required, values))


@bare_kernel
def _walk(
    times: Times, rows: Rows, out: Rows, nodes: NDArray[np.float32], leaves: NDArray[np.float32], outputs: Indices,
    base: Times, required: Indices, values: NDArray[np.float32],
) -> None:  # fmt: skip
    # Unsigned indices throughout, which spares numba's check for negative ones.
    kept, size = out.shape[1] - len(base), np.uint64(leaves.shape[1])
    one, two = np.uint64(1), np.uint64(2)
    places = nodes.view(np.uint32)

    def down(first, lane, at):  # type: ignore[no-untyped-def]
        node = two * ((first + np.uint64(lane)) * size + at)
        return two * at + np.uint64(values[places[node + one]] >= nodes[node])

    def leaf(first, lane, at):  # type: ignore[no-untyped-def]
        return leaves[first + np.uint64(lane), at - size]

    for i in range(len(rows)):
        for column in range(rows.shape[1]):
            value = rows[i, column]
            values[2 * column] = -np.inf if np.isnan(value) else value
            values[2 * column + 1] = np.inf if np.isnan(value) else value
        for column in range(kept):
            out[i, column] = rows[i, column]
        doubt = 0.0
        for column in required:
            if np.isnan(rows[i, np.uint64(column)]):
                doubt = np.nan
        for column in range(len(base)):
            out[i, kept + column] = base[column] + doubt
        for eight in range(len(outputs)):
            first = np.uint64(_LANES * eight)
            a = b = c = d = e = f = g = h = level = one
            while level < size:
                a, b, c, d = down(first, 0, a), down(first, 1, b), down(first, 2, c), down(first, 3, d)
                e, f, g, h = down(first, 4, e), down(first, 5, f), down(first, 6, g), down(first, 7, h)
                level *= two
            total = (leaf(first, 0, a) + leaf(first, 1, b)) + (leaf(first, 2, c) + leaf(first, 3, d))
            total += (leaf(first, 4, e) + leaf(first, 5, f)) + (leaf(first, 6, g) + leaf(first, 7, h))
            out[i, kept + outputs[eight]] += total
