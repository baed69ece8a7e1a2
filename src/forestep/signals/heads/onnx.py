"""A stateless ONNX graph, run on the caller's thread."""

from dataclasses import dataclass
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from forestep.signals.block import Rows, State, Times, require

INPUT, OUTPUT = "rows", "scores"
_BATCH_ROWS = 128  # bounds the memory that a long file takes

# Opening a session takes tens of milliseconds, which a reset in the user's loop must not.
_sessions: "WeakKeyDictionary[Onnx, Any]" = WeakKeyDictionary()


def open_session(graph: bytes) -> Any:
    """With one thread ONNX Runtime starts no pool, so nothing spins between calls."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no other common base
        raise ValueError(f"ONNX Runtime refuses the graph: {str(error).splitlines()[0]}") from None


@dataclass(frozen=True, eq=False)
class Onnx:
    """Feeds each row to the graph's input `rows` as float32, and gives its output `scores`. A NaN makes all NaN."""

    kind: ClassVar[str] = "onnx"
    graph: bytes

    @property
    def session(self) -> Any:
        if self not in _sessions:
            require(isinstance(self.graph, bytes), "the graph is missing")
            _sessions[self] = open_session(self.graph)
        return _sessions[self]

    def width(self, columns_in: int) -> int:
        taken = [(port.name, port.type, port.shape[1:]) for port in self.session.get_inputs()]
        require(taken == [(INPUT, "tensor(float)", [columns_in])], "the graph does not fit")
        (width,) = {port.name: port.shape[1:] for port in self.session.get_outputs()}[OUTPUT]
        return int(width)

    def new_state(self, columns_in: int) -> State:
        return self.session

    def run(self, state: State, times: Times, rows: Rows) -> tuple[Times, Rows]:
        # ONNX Runtime's layers can turn NaN into a confident answer, so they never see one.
        missing = np.isnan(rows).any(1)
        feed = rows.astype(np.float32)
        feed[missing] = 0
        batches = (feed[first : first + _BATCH_ROWS] for first in range(0, len(feed), _BATCH_ROWS))
        scores = np.concatenate([state.run([OUTPUT], {INPUT: batch})[0] for batch in batches], dtype=np.float64)
        scores[missing] = np.nan
        return times, scores
