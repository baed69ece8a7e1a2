"""Turns packets into the rows that a model takes: channels by name, in its units, on our clock."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from forestep.errors import ForestepError, did_you_mean
from forestep.live.clock_map import ClockMap
from forestep.live.merge import Merge
from forestep.live.source import Layout, Packet
from forestep.units import known_factor

_MOST_LAYOUTS = 256
_QUANTITIES = ("acceleration", "angular rate", "angle", "length", "force", "moment", "voltage")


@dataclass
class Intake:
    """One stream that is wanted, and its rows since they were last taken."""

    channels: tuple[str, ...]  # as the source calls them
    units: tuple[str | None, ...]
    rate_hz: float
    times_s: list[float] = field(default_factory=list)
    rows: list[Sequence[float]] = field(default_factory=list)
    senders: set[ClockMap] = field(default_factory=set)
    merge: Merge | None = None
    newest_s: float = -math.inf

    def take(self, now_s: float) -> tuple[list[float], list[Sequence[float]]]:
        if self.merge is not None:
            self.merge.take(now_s, self.times_s, self.rows)
        if self.times_s:
            self.newest_s = self.times_s[-1]
        taken = self.times_s, self.rows
        self.times_s, self.rows = [], []
        return taken


class _Route(NamedTuple):
    intake: Intake
    pick: Callable[[Sequence[Any]], Sequence[Any]]
    columns: list[int]
    factors: list[float] | None


class Feed:
    def __init__(self, intakes: Iterable[Intake]) -> None:
        self._intakes = list(intakes)
        self.wanted = list(dict.fromkeys(channel for intake in self._intakes for channel in intake.channels))
        self._owners: dict[str, tuple[str, ClockMap]] = {}
        self._routes: dict[Layout, tuple[str, ClockMap | None, list[_Route]]] = {}
        self._offered: dict[str, None] = {}
        self.faults: dict[str, bool] = {}  # reasons, and whether each is lasting; for the caller to clear

    def add(self, packet: Packet, now_s: float) -> None:
        if (known := self._routes.get(packet.layout)) is None:
            known = self._learn(packet.layout)
        sender, clock, routes = known
        if clock is None:
            return
        for stamp_s, row in zip(packet.stamps_s, packet.rows, strict=True):
            time_s = clock.map(stamp_s, packet.stamps_s[-1], now_s)
            if clock.jumped:
                self.faults[f"{sender}: clock jumped"], clock.jumped = True, False
            if time_s is None:
                self.faults[f"{sender}: bad time"] = False
                continue
            for intake, pick, columns, factors in routes:
                try:
                    values = list(map(float, pick(row)))
                except (TypeError, ValueError, OverflowError):
                    values = list(map(_number, pick(row)))
                if factors is not None:
                    values = [value * factor for value, factor in zip(values, factors, strict=True)]
                if intake.merge is not None:
                    intake.merge.add(clock, time_s, columns, values)
                    continue
                if len(columns) < len(intake.channels):
                    given = dict(zip(columns, values, strict=True))
                    values = [given.get(column, math.nan) for column in range(len(intake.channels))]
                intake.times_s.append(time_s)
                intake.rows.append(values)

    def complaint(self) -> str | None:
        """What is wrong, if a wanted channel has never come."""
        if not (missing := [channel for channel in self.wanted if channel not in self._owners]):
            return None
        if not self._offered:
            return "no samples came."
        more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        hint = did_you_mean(missing[0], [name for name in self._offered if name not in self._owners] or self._offered)
        return f'no source gives "{missing[0]}"{more}. {hint} --channel MODEL_NAME=SOURCE_NAME renames one.'

    def _learn(self, layout: Layout) -> tuple[str, ClockMap | None, list[_Route]]:
        if len(self._routes) >= _MOST_LAYOUTS:
            self._routes.clear()
        if len(self._offered) < _MOST_LAYOUTS:
            self._offered |= dict.fromkeys(name[:100] for name in layout.channels[:_MOST_LAYOUTS])
        places = {name: layout.channels.index(name) for name in self.wanted if name in layout.channels}
        if twice := next((name for name in places if layout.channels.count(name) > 1), None):
            raise ForestepError(f'{layout.sender} has two channels called "{twice}".')
        clock, routes = None, []
        if places:
            earlier = [(name, *self._owners[name]) for name in places if name in self._owners]
            if rival := next(((name, sender) for name, sender, _ in earlier if sender != layout.sender), None):
                raise ForestepError(f'both {rival[1]} and {layout.sender} give "{rival[0]}". Use one of them.')
            clock = earlier[0][2] if earlier else ClockMap(layout)
            self._owners |= dict.fromkeys(places, (layout.sender, clock))
            routes = [
                _route(intake, layout, places, clock) for intake in self._intakes if places.keys() & intake.channels
            ]
        self._routes[layout] = layout.sender, clock, routes
        return self._routes[layout]


def _route(intake: Intake, layout: Layout, places: Mapping[str, int], clock: ClockMap) -> _Route:
    intake.senders.add(clock)
    if len(intake.senders) > 1 and intake.merge is None:
        intake.merge = Merge(len(intake.channels), intake.rate_hz, intake.newest_s)
        intake.times_s, intake.rows = [], []
    columns = [column for column, name in enumerate(intake.channels) if name in places]
    at = [places[intake.channels[column]] for column in columns]
    given = layout.units or (None,) * len(layout.channels)
    factors = [_conversion(given[place], intake.units[column]) for place, column in zip(at, columns, strict=True)]
    pick = itemgetter(*at) if len(at) > 1 else itemgetter(slice(at[0], at[0] + 1))
    return _Route(intake, pick, columns, factors if set(factors) != {1.0} else None)


def _conversion(given: str | None, wanted: str | None) -> float:
    """Only where both units are stated and known. Otherwise values pass as they are, and health judges them."""
    for quantity in _QUANTITIES if given and wanted else ():
        if (source := known_factor(given or "", quantity)) and (model := known_factor(wanted or "", quantity)):
            return source / model
    return 1.0


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
