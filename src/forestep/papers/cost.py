"""What a model costs to run, measured through `step`."""

from time import perf_counter

import numpy as np

from forestep.recording import Floats
from forestep.runtime.model import Model
from forestep.runtime.pipeline import Raw
from forestep.runtime.recognizer import Recognizer

_MOST_STEPS = 500


def decision_latencies_s(model: Model, raw: Raw) -> Floats:
    """For each sample of the slowest stream, how long it takes to push all that came since the one before."""
    recognizer, latencies_s = Recognizer(model), []
    ticks_s = min((stream.times_s for stream in raw.values()), key=len)[:_MOST_STEPS]
    ends = {name: np.append(0, np.searchsorted(stream.times_s, ticks_s, "right")) for name, stream in raw.items()}
    for tick in range(len(ticks_s)):
        spans = {name: slice(rows[tick], rows[tick + 1]) for name, rows in ends.items()}
        pushes = [(name, raw[name].rows[span], raw[name].times_s[span]) for name, span in spans.items()]
        began_s = perf_counter()
        for name, rows, times_s in pushes:
            if len(pushes) == 1:
                recognizer.step(rows[0], times_s[0])
            else:
                recognizer.push(name, rows, times_s)
        latencies_s.append(perf_counter() - began_s)
    return np.array(latencies_s)
