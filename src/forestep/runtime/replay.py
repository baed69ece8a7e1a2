"""A model's decisions on a whole recording, as columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestep.runtime.intent import Legend
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Pipeline, Raw

DecisionTable = dict[str, NDArray[Any]]  # see `Legend.table`

_PIECE_ROWS = 8192


def decide(model: Model, raw: Raw) -> DecisionTable:
    """Every decision, by the path that `step` takes. Of those made on one sample, the last stands."""
    # Each piece is copied to its place at once. Pieces that were kept, and joined at the end, would double the memory.
    span_s = max(len(raw[name].times_s) / stream.clock.rate_hz for name, stream in model.streams.items())
    expected = round(span_s * model.decision_rate_hz) + _PIECE_ROWS
    table: DecisionTable = {}
    end = 0
    for piece in decided_pieces(model, raw):
        first, end = end, end + len(piece["time_s"])
        for key, column in piece.items():
            if key not in table:
                table[key] = np.empty(expected, column.dtype)
            if end > len(table[key]):  # a stream was recorded more slowly than the model takes it
                table[key] = np.resize(table[key], 2 * end)
            table[key][first:end] = column
    return {key: column[:end] for key, column in table.items()}


def decided_pieces(model: Model, raw: Raw) -> Iterator[DecisionTable]:
    """At least one, which may be empty."""
    pipeline = Pipeline(model.streams, model.head)
    legend = Legend(model.outputs, pipeline.fault_columns)
    held: list[DecisionTable] = []
    count = 0
    for times, features, rows in pipeline.replay(raw):
        if count >= _PIECE_ROWS and len(times):
            yield _newest(_joined(held), next_s=times[0])
            held, count = [], 0
        held.append(legend.table(times, features[:, legend.fault_columns].astype(np.int64), rows))
        count += len(times)
    yield _newest(_joined(held), next_s=np.inf)


def _newest(table: DecisionTable, next_s: float) -> DecisionTable:
    newest = np.diff(table["time_s"], append=next_s) > 0
    return table if newest.all() else {key: column[newest] for key, column in table.items()}


def _joined(pieces: list[DecisionTable]) -> DecisionTable:
    return {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in list(pieces[0])}
