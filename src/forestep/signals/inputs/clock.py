"""Puts a stream on the model's rate."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Resampling, Rows, Times, require
from forestep.signals.faults import Fault

SLOWEST_INPUT = 0.25  # as a share of the model's rate; longer steps count as lost samples
MAX_RATE_HZ = 100_000.0

_BAD_TIME = int(Fault.BAD_TIME)
_ORIGIN_S, _TICK, _LAST_S, _PERIOD_S, _STEPS, _LOST_BEFORE, _SHARED = range(7)


@dataclass(frozen=True, eq=False)
class Clock(Resampling):
    """One row out for each tick of `rate_hz`.

    Input within 1% of that rate passes untouched, whatever its jitter. Other input is interpolated linearly, with
    no anti-alias filter, whose delay would cost more than the aliases do. A row is stamped with the newest raw
    sample that it used. A lost sample becomes NaN at its own tick's time, with the last fault bits. A row whose
    stamp is not newer than the last is dropped and flagged.
    """

    kind: ClassVar[str] = "clock"
    keeps_count: ClassVar[bool] = True
    rate_hz: float
    masks: int  # trailing columns of fault bits: OR-ed, never interpolated

    def width(self, columns_in: int) -> int:
        require(0 < self.rate_hz <= MAX_RATE_HZ and 0 <= self.masks <= columns_in, "the clock does not fit")
        return columns_in

    def new_state(self, columns_in: int) -> Call:
        clock = np.array([np.nan, 0, -np.inf, 1 / self.rate_hz, 0, 0, 0])
        return Call(_resample, columns_in, (clock, np.zeros(columns_in), np.zeros(self.masks), self.rate_hz))

    def share_origin(self, state: Call, origin_s: float) -> None:
        """Count ticks from a time common to several streams, and never drift from it."""
        state.arguments[0][[_ORIGIN_S, _SHARED]] = origin_s, 1

    def give_up_until(self, state: Call, time_s: float) -> tuple[Times, Rows]:
        """The ticks before `time_s` of a stream that has fallen silent, as NaN."""
        clock, last = state.arguments[:2]
        ticks = np.arange(clock[_TICK], (time_s - clock[_ORIGIN_S]) * self.rate_hz - 1)
        clock[_TICK] += len(ticks)
        rows = np.tile(last, (len(ticks), 1))
        rows[:, : len(last) - self.masks] = np.nan
        return clock[_ORIGIN_S] + ticks / self.rate_hz, rows


@bare_kernel
def _resample(
    times: Times, rows: Rows, out_times: Times, out: Rows, clock: Times, last: Times, unreported: Times, rate_hz: float
) -> int:
    signals = rows.shape[1] - len(unreported)
    tick_s = 1 / rate_hz
    from_s, newest_s = clock[_ORIGIN_S] + clock[_TICK] / rate_hz, -np.inf
    for time_s in times:
        if np.isfinite(time_s):
            from_s, newest_s = time_s if np.isnan(from_s) else from_s, max(newest_s, time_s)
    if newest_s > from_s:
        # With a margin for following drift, and for the shift of a shared origin.
        room = int((newest_s - from_s) * rate_hz + 1.5) + (len(times) + 6) // 8 + int(clock[_LAST_S] == -np.inf)
        if room > len(out):
            return -room
    made = 0
    for i in range(len(times)):
        time_s = times[i]
        fresh = clock[_LAST_S] < time_s < np.inf
        for mask in range(len(unreported)):
            unreported[mask] = int(unreported[mask]) | int(rows[i, signals + mask]) | (0 if fresh else _BAD_TIME)
        if not fresh:
            continue
        step_s = time_s - clock[_LAST_S]
        if step_s == np.inf:  # the first sample sits exactly on a tick
            before = np.rint((time_s - clock[_ORIGIN_S]) * rate_hz) if clock[_SHARED] else 0.0
            clock[_ORIGIN_S] = time_s - before / rate_hz
        gap = step_s > 1.5 * max(clock[_PERIOD_S], tick_s)
        # Two long steps running mean a slower sender; one alone is a lost sample, and says nothing of the rate.
        lost = gap and clock[_ORIGIN_S] + (clock[_TICK] + 0.5) / rate_hz < time_s
        if step_s < np.inf and (clock[_LOST_BEFORE] or not lost):
            clock[_STEPS] += 1
            error_s = min(step_s, tick_s / SLOWEST_INPUT) - clock[_PERIOD_S]
            clock[_PERIOD_S] += error_s * max(0.02, 1 / clock[_STEPS])
        clock[_LOST_BEFORE] = gap and step_s < np.inf
        same_rate = abs(clock[_PERIOD_S] * rate_hz - 1) < max(0.01, 0.25 / max(clock[_STEPS], 1))
        near_s = tick_s * (0.5 if same_rate else 1e-3)
        while made < len(out) and clock[_ORIGIN_S] + clock[_TICK] / rate_hz <= time_s + near_s:
            early_s = time_s - (clock[_ORIGIN_S] + clock[_TICK] / rate_hz)
            out_times[made] = time_s
            if early_s <= near_s:
                for column in range(signals):
                    out[made, column] = rows[i, column]
                if same_rate and not clock[_SHARED]:  # follow the sender's drift
                    clock[_ORIGIN_S] += 0.1 * early_s
            elif gap:
                out_times[made] = clock[_ORIGIN_S] + clock[_TICK] / rate_hz
                for column in range(signals):
                    out[made, column] = np.nan
            else:
                share = min(early_s / step_s, 1.0)
                for column in range(signals):
                    out[made, column] = rows[i, column] + share * (last[column] - rows[i, column])
            for column in range(signals, rows.shape[1]):
                out[made, column] = last[column] if gap and early_s > near_s else unreported[column - signals]
            made += 1
            clock[_TICK] += 1
        if made > 0 and out_times[made - 1] == time_s:
            unreported[:] = 0
        for column in range(rows.shape[1]):
            last[column] = rows[i, column]
        clock[_LAST_S] = time_s
    return made
