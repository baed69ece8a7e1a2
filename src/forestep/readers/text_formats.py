"""Which reader a text file needs, decided by its first lines."""

from collections.abc import Sequence

from forestep.readers import delsys, kistler, opensim, pairs, table, vicon, visual3d, xsens
from forestep.readers.text import Text
from forestep.recording import Recording


def read_text(text: Text, rate_hz: float | None, column_names: Sequence[str]) -> Recording:
    for reader in (vicon, delsys, xsens, opensim, kistler, visual3d, pairs):
        if reader.matches(text):
            return reader.read(text, rate_hz)
    return table.read(text, rate_hz, column_names)
