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
    return joined(list(decided_pieces(model, raw)))


def decided_pieces(model: Model, raw: Raw) -> Iterator[DecisionTable]:
    """At least one, which may be empty."""
    pipeline = Pipeline(model.streams, model.head)
    legend = Legend(model.outputs, pipeline.fault_columns)
    held: list[DecisionTable] = []
    count = 0
    for times, features, rows in pipeline.replay(raw):
        if count >= _PIECE_ROWS and len(times):
            yield _newest(joined(held), next_s=times[0])
            held, count = [], 0
        held.append(legend.table(times, features[:, legend.fault_columns].astype(np.int64), rows))
        count += len(times)
    yield _newest(joined(held), next_s=np.inf)


def _newest(table: DecisionTable, next_s: float) -> DecisionTable:
    newest = np.diff(table["time_s"], append=next_s) > 0
    return table if newest.all() else {key: column[newest] for key, column in table.items()}


def joined(pieces: list[DecisionTable]) -> DecisionTable:
    return {key: np.concatenate([piece.pop(key) for piece in pieces]) for key in list(pieces[0])}
