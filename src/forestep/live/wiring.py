"""Which of the sources' channels go where."""

from collections.abc import Mapping

from forestep.control.controller import Controller
from forestep.errors import ForestepError, did_you_mean
from forestep.live.feed import Feed, Intake


class Wiring:
    """The channels that a Controller needs, under the names that the sources use."""

    def __init__(self, controller: Controller, channels: Mapping[str, str], angles: Mapping[str, str]) -> None:
        known = controller.recognizer.channels
        for name in channels:
            if name not in known:
                raise ForestepError(f'the model has no channel "{name}". {did_you_mean(name, known)}')
        if len({channels.get(name, name) for name in known}) < len(set(known)):
            raise ForestepError("two of the model's channels would come from one of the source's. Rename both.")
        if odd := angles.keys() ^ controller.settings.ranges_deg.keys():
            raise ForestepError(f"{odd.pop()} needs both a range and a channel that measures its angle.")
        model = controller.recognizer.model
        self.study = model.about.get("study")  # as written; it says how to read a replayed file
        self.streams = {
            name: Intake(tuple(map(channels.get, stream.channels, stream.channels)), stream.units, stream.clock.rate_hz)
            for name, stream in model.streams.items()
        }
        self.angles = {joint: Intake((name,), ("deg",), model.decision_rate_hz) for joint, name in angles.items()}
        self.feed = Feed([*self.streams.values(), *self.angles.values()])
