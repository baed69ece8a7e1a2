"""Which of the sources' channels go where."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from forestep.control.controller import Controller
from forestep.errors import ForestepError, require_known
from forestep.live.conversion import conversion
from forestep.live.feed import Feed, Intake
from forestep.runtime.model import Model
from forestep.units import quantity_of


class Wiring:
    """The channels that a Controller needs, under the names that the sources use.

    With a file for each sensor, a model's streams have the same columns. Those are then called STREAM/COLUMN.
    """

    def __init__(
        self,
        controller: Controller,
        channels: Mapping[str, str],
        angles: Mapping[str, str],
        units: Mapping[str, str] | None = None,
    ) -> None:
        model, counts = controller.recognizer.model, Counter(controller.recognizer.channels)
        names = {
            name: [f"{name}/{column}" if counts[column] > 1 else column for column in stream.channels]
            for name, stream in model.streams.items()
        }
        known = [name for of_stream in names.values() for name in of_stream]
        require_known(channels, known, "the model has no channel")
        if len({channels.get(name, name) for name in known}) < len(known):
            raise ForestepError("two of the model's channels would come from one of the source's. Rename both.")
        if odd := angles.keys() ^ controller.settings.ranges_deg.keys():
            raise ForestepError(f"{odd.pop()} needs both a range and a channel that measures its angle.")
        self.study = model.about.get("study")  # as written; it says how to read a replayed file
        # What a replayed file calls each channel that the user has not renamed.
        self.columns = dict(zip(known, controller.recognizer.channels, strict=True))
        self.streams = {
            name: Intake(tuple(map(channels.get, names[name], names[name])), stream.units, stream.clock.rate_hz)
            for name, stream in model.streams.items()
        }
        self.angles: dict[str, Intake] = {}
        self.to_flexion_deg: dict[str, float] = {}
        self._middles_deg = {joint: sum(ends) / 2 for joint, ends in controller.settings.ranges_deg.items()}
        for joint, name in angles.items():
            unit, self.to_flexion_deg[joint] = _as_angle(model, self.streams, name)
            self.angles[joint] = Intake((name,), (unit,), model.decision_rate_hz)
        self.feed = Feed([*self.streams.values(), *self.angles.values()], units)

    def flexion_deg(self, joint: str, value: float) -> float:
        """From a value of the joint's intake, on the turn that lies nearest the joint's range."""
        middle_deg = self._middles_deg[joint]
        return (value * self.to_flexion_deg[joint] - middle_deg + 180) % 360 - 180 + middle_deg


def _as_angle(model: Model, intakes: Mapping[str, Intake], channel: str) -> tuple[str | None, float]:
    """The unit in which to take a channel, and the factor from that to degrees of flexion.

    Of one of its own inputs, the model knows the unit, and perhaps which way is flexion.
    """
    for name, stream in model.streams.items():
        if channel in intakes[name].channels:
            unit = stream.units[column := intakes[name].channels.index(channel)]
            weights = stream.affine.matrix[:, column]
            for row in np.flatnonzero(weights[: len(stream.signals)]):
                if stream.signals[row].endswith(".angle"):
                    return unit, float(weights[row])
            if unit is not None and quantity_of(unit) != "angle":
                raise ForestepError(f'"{channel}" cannot be a joint\'s angle: the model knows it to be in {unit}.')
            return unit or "deg", conversion(channel, unit, "deg")
    return "deg", 1.0
