"""The start task's hierarchy: first whether a movement starts, then which way, then back to rest."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from forestep.kernels import kernel
from forestep.signals.block import Call, Rows, RowWise, Times, require

_LIKELY, _POSSIBLE = 0.5, 0.2  # probabilities of a start
_ON_ANCHOR = 0.9  # the prior share of movements that go in a trained direction
_STARTED, _AGE, _RISING, _QUIET, _MOVED, _WEIGHT, _POOLED = range(7)


@dataclass(frozen=True, eq=False)
class Trigger(RowWise):
    """Reads the log odds of a start, whether the wearer is at rest (1 or 0), and scores of direction.

    Gives `started` (1 or 0), the probability of a start, and the direction: degrees from scores that are a cosine and
    a sine, or else a probability for each class from its log odds. The defaults decide on each tick alone.
    """

    kind: ClassVar[str] = "trigger"
    circular: bool
    evidence_ticks: int = 1  # a start is likely now, and has been possible for this long
    release_ticks: int = 0  # it is taken back once it has not been possible for this long, at rest; 0: when unlikely
    give_up_ticks: int = 0  # or for this long, when rest is never seen
    direction_ticks: int = 2**62  # the direction is then kept, since the model knows only a movement's beginning
    memory: float = 0.0  # of earlier scores of direction, from tick to tick; 1 sums them from the start on
    anchors_deg: Times = field(default_factory=lambda: np.empty(0))  # an angle near one of these is drawn to it
    anchor_spread_deg: float = 1.0  # at 0 there is a score for each anchor, and the likeliest is the answer
    start_temperature: float = 1.0  # both act on the probabilities given out, and on no decision
    direction_temperature: float = 1.0

    def width(self, columns_in: int) -> int:
        require(self.anchors_deg.ndim == 1 and self.anchor_spread_deg >= 0, "bad anchors")
        require(min(self.start_temperature, self.direction_temperature) > 0, "bad temperatures")
        scores = 2 if self.anchor_spread_deg else len(self.anchors_deg)
        require(columns_in > 2 and (columns_in == 2 + scores or not self.circular), "the trigger does not fit")
        return 3 if self.circular else columns_in

    def new_state(self, columns_in: int) -> Call:
        ticks = np.array([self.evidence_ticks, self.release_ticks, self.give_up_ticks, self.direction_ticks], float)
        state = np.zeros(_POOLED + columns_in - 2)
        temperatures = np.array([self.start_temperature, self.direction_temperature], float)
        arguments = (
            state,
            ticks,
            temperatures,
            self.circular,
            float(self.memory),
            self.anchors_deg,
            float(self.anchor_spread_deg),
        )
        return Call(_trigger, self.width(columns_in), arguments)


@kernel
def _trigger(
    times: Times,
    rows: Rows,
    out: Rows,
    state: Times,
    ticks: Times,
    temperatures: Times,
    circular: bool,
    memory: float,
    anchors_deg: Times,
    spread_deg: float,
) -> None:
    evidence_ticks, release_ticks, give_up_ticks, direction_ticks = ticks
    pooled = state[_POOLED:]
    for i in range(len(rows)):
        chance = 0.0 if np.isnan(rows[i].sum()) else 1 / (1 + np.exp(-rows[i, 0]))
        at_rest = rows[i, 1] > 0
        state[_RISING] = state[_RISING] + 1 if chance > _POSSIBLE else 0
        state[_QUIET] = 0 if chance > _POSSIBLE else state[_QUIET] + 1
        if not state[_STARTED]:
            state[_STARTED] = chance > _LIKELY and state[_RISING] >= evidence_ticks
            state[_AGE] = state[_MOVED] = state[_WEIGHT] = 0
            pooled[:] = 0
        elif release_ticks:
            state[_AGE] += 1
            state[_MOVED] = state[_MOVED] or not at_rest
            # A movement that was seen and has ended needs no further wait.
            ended = state[_MOVED] and state[_AGE] >= direction_ticks
            wait = give_up_ticks if not at_rest else 1 if ended else release_ticks
            state[_STARTED] = state[_QUIET] < wait
        else:
            state[_STARTED] = chance > _LIKELY
        if state[_AGE] < direction_ticks and chance:
            state[_WEIGHT] = memory * state[_WEIGHT] + 1
            for k in range(len(pooled)):
                pooled[k] += (rows[i, 2 + k] - pooled[k]) / state[_WEIGHT]
        out[i, 0], out[i, 1] = state[_STARTED], 1 / (1 + np.exp(-rows[i, 0] / temperatures[0])) if chance else 0.0
        if circular and not spread_deg:
            out[i, 2] = anchors_deg[pooled.argmax()]
        elif circular:
            out[i, 2] = _anchored(np.degrees(np.arctan2(pooled[1], pooled[0])), anchors_deg, spread_deg)
        else:
            odds = np.exp((pooled - pooled.max()) / temperatures[1])
            out[i, 2:] = odds / odds.sum()


@kernel
def _anchored(angle_deg: float, anchors_deg: Times, spread_deg: float) -> float:
    """The posterior mean, when most movements go to an anchor and the others go anywhere. From 0 to under 360."""
    total, pull_deg = (1 - _ON_ANCHOR) / 360, 0.0
    for anchor_deg in anchors_deg:
        away_deg = (anchor_deg - angle_deg + 180) % 360 - 180
        density = np.exp(-0.5 * (away_deg / spread_deg) ** 2) / (spread_deg * np.sqrt(2 * np.pi))
        weight = _ON_ANCHOR / len(anchors_deg) * density
        total, pull_deg = total + weight, pull_deg + weight * away_deg
    return (angle_deg + pull_deg / total + 360) % 360
