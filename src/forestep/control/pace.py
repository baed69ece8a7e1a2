"""Notices that a program which ran in real time was stopped for a while, whatever its stamps say."""

import math

_SPAN_S = 0.5
_SPANS_TO_BELIEVE = 3
_IN_STEP = 0.2  # as a share of a span. A replay from a file runs tens of times faster


class Pace:
    """Holds the Controller's time against the computer's. Call `was_stopped` once the computer's is past `due_s`."""

    def __init__(self) -> None:
        self.due_s = -math.inf
        self._wall_s = self._time_s = math.nan
        self._spans_in_step = 0

    def was_stopped(self, now_s: float, last_s: float, time_s: float) -> bool:
        """`last_s` is when the last command was made, and `time_s` is the time that it carries."""
        stopped = self._spans_in_step >= _SPANS_TO_BELIEVE and now_s - last_s > _SPAN_S
        span_s = last_s - self._wall_s
        in_step = not stopped and abs(time_s - self._time_s - span_s) < _IN_STEP * span_s
        self._spans_in_step = self._spans_in_step + 1 if in_step else 0
        self.due_s, self._wall_s, self._time_s = now_s + _SPAN_S, last_s, time_s
        return stopped
