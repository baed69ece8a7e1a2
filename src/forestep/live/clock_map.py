"""Maps a sender's stamps to our clock, and notices when its samples fall behind."""

import math

from forestep.live.source import Layout
from forestep.runtime.stamps import MOST_AHEAD_S, RESTART_S

CRYSTAL_DRIFT = 5e-4  # as a share: more than two crystals differ by, and as much as NTP may bend our clock
_LARGEST_STAMP_S = 1e15  # beyond it, a float no longer holds a fraction of a second
_JUMP_AHEAD_S = 0.15  # a stamp this far in our future means that the sender's clock jumped
_BACKWARD_RUN = 3  # and so do this many stamps that are old but rising
_CATCH_UP = 0.1  # the most that the mapped clock is slowed, as a share; the stamps then still count as steady
_BEHIND_S = 0.025  # a delay that has grown by this much begins to turn torque against the wearer
_BEHIND_FOR_S = 0.5  # and it is a backlog, not a burst, if no sample has been prompt for this long


class ClockMap:
    """No sample arrives before it was taken, so the quickest arrivals give the offset, whatever the bursts and jitter.

    Arrivals that come ever later are followed only as far as the sender's clock can drift. The rest is a backlog.
    Ragged stamps pass as they are, for the pipeline to even out.
    """

    def __init__(self, layout: Layout) -> None:
        self._exact, self._told_s, self._drift = layout.exact, layout.offset_s, CRYSTAL_DRIFT + layout.drift
        self._offset_s = math.nan  # of the quickest arrivals
        self._transit_s = 0.0  # how long even those take, where the transport tells
        self._newest_s = self._rejected_s = -math.inf
        self._late_since_s = math.inf
        self._backward = 0
        self.behind = False
        self.jumped = False  # for the caller to clear

    def map(self, stamp_s: float, last_s: float, now_s: float) -> float | None:
        """None for a stamp that is far backward or no number. `last_s` is the last stamp that came with it."""
        if not abs(stamp_s) < _LARGEST_STAMP_S:
            return None
        if self._exact:
            return stamp_s
        step_s, delay_s = stamp_s - self._newest_s, now_s - stamp_s - self._offset_s
        if step_s == math.inf:
            self._anchor(stamp_s, last_s, now_s)
            if self._told_s is not None and 0 < self._offset_s - self._told_s < RESTART_S:
                self._transit_s = self._offset_s - self._told_s
        elif step_s <= -MOST_AHEAD_S:
            self._backward = self._backward + 1 if stamp_s > self._rejected_s else 1
            self._rejected_s = stamp_s
            if self._backward < _BACKWARD_RUN:
                return None
            self._anchor(stamp_s, last_s, now_s)
            self.jumped = True
        elif delay_s < -_JUMP_AHEAD_S - self._transit_s:
            self._anchor(stamp_s, last_s, now_s)
            self.jumped = True
        elif step_s > 0:
            self._follow(delay_s, step_s, now_s)
            self._newest_s = stamp_s
        self._backward = 0
        return stamp_s + self._offset_s - self._transit_s

    def _anchor(self, stamp_s: float, last_s: float, now_s: float) -> None:
        self._offset_s = now_s - (last_s if 0 < last_s - stamp_s < RESTART_S else stamp_s)
        self._newest_s, self._late_since_s, self._transit_s, self.behind = stamp_s, math.inf, 0.0, False

    def _follow(self, delay_s: float, step_s: float, now_s: float) -> None:
        if delay_s < 0:
            change_s = min(-delay_s, self._transit_s + _CATCH_UP * step_s)
            self._offset_s -= change_s
            self._transit_s = max(self._transit_s - change_s, 0.0)
        elif not self.behind:
            self._offset_s += min(delay_s, self._drift * step_s)
        # A slow sender that is polled may wait a whole step of its own.
        prompt = delay_s < _BEHIND_S or delay_s < step_s < MOST_AHEAD_S
        self._late_since_s = math.inf if prompt else min(self._late_since_s, now_s)
        self.behind = now_s - self._late_since_s > _BEHIND_FOR_S
