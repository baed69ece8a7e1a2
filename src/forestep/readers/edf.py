"""EDF, EDF+ and BDF through edfio: a stream for each rate, and the annotations as events."""

import warnings
from pathlib import Path

import edfio
import numpy as np

from forestep.errors import ForestepError
from forestep.readers import limits
from forestep.readers.names import tidy
from forestep.readers.streams import recording_of, stream_of
from forestep.recording import Event, Recording


def read(path: Path, rate_hz: float | None) -> Recording:
    limits.within(path.stat().st_size / 2, limits.MAX_CELLS, "values")
    with path.open("rb") as handle, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # edfio warns of a cut file, or of a signal with no scale, and reads on
        is_bdf = handle.peek(1)[0] == 0xFF
        file = (edfio.read_bdf if is_bdf else edfio.read_edf)(handle, header_encoding="latin-1")
        if file.reserved.endswith("+D") and not file.is_continuous:
            raise ForestepError("this EDF+ file has pauses between its records. Export each part as its own file.")
        streams = []
        for signal_hz in dict.fromkeys(signal.sampling_frequency for signal in file.signals):
            signals = [signal for signal in file.signals if signal.sampling_frequency == signal_hz]
            names = [tidy(signal.label) or f"channel_{index + 1}" for index, signal in enumerate(signals)]
            units = [tidy(signal.physical_dimension) for signal in signals]
            values = np.array([signal.data for signal in signals]).T
            streams.append(stream_of(f"{signal_hz:.6g} Hz", names, values, units, rate_hz=signal_hz))
        events = [Event(tidy(note.text), note.onset) for note in file.annotations]
    doubts = list(dict.fromkeys(str(warning.message) for warning in caught if warning.category is UserWarning))
    return recording_of("BDF" if is_bdf else "EDF", streams, events, doubts=doubts)
