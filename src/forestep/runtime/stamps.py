"""Evens out the stamps of an ordinary clock, which jitter, repeat, come in clumps, or stall and then catch up.

Lost samples only make long steps, while every ragged clock also makes short ones. So stamps pass untouched until a
short step is seen. From then on samples are counted at the sender's period, and the count is drawn gently towards the
stamps. A gap is believed when the samples after it do not catch up.
"""

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Times
from forestep.structs import Struct, Structs, Time

RESTART_S = 5.0  # stamps that jump by more than this belong to a new recording
MOST_AHEAD_S = 0.1  # a stamp this far behind the count has stuck or stepped back, and is a fault
LONGEST_STALL_S = 0.2  # a longer gap is a fault at once, whether or not the samples catch up

_LARGEST_STAMP_S = 1e11  # beyond it a float cannot count ticks
_SHORT_STEP = 0.6  # of a period; the clock block rounds away anything milder
_SAME_INSTANT = 0.05  # of the model's period: samples of one clump are stamped microseconds apart
_NEAR_PERIOD = 0.03  # as a share: a mean step this near the model's period is that period
_CATCH_UP_S = 0.04  # a loop that has stalled can stay busy for this long before it gains
_PULL_S = 0.5  # how long the count takes to follow the stamps: slow beside jitter, and quick beside drift
_MEMORY_S = 10.0  # of the sender's period and raggedness


class Stamps(Struct):
    """What is known of one stream's clock."""

    first_s: Time = np.nan
    given_s: Time = np.nan  # the last stamp, as it came
    even_s: Time = -np.inf  # the last good one, evened
    steps: float  # these two fade together, and give the sender's period
    span_s: float
    short_run_s: float  # what the latest run of short steps lacks
    ragged_s: float  # the most that such a run has lacked of late
    overdue_s: float  # how late the samples are after a stall
    gap_s: float  # the length of that stall
    stalled_s: float  # how long they have not caught up


@bare_kernel
def arrive(given: Times, even: Times, stream: int, usual_period_s: float, streams: Structs[Stamps]) -> int:
    """Fills `even` for one stream's stamps, with NaN for a bad one, and gives the number done.

    It stops before a stamp that belongs to a new recording. All state must then start afresh.
    """
    stamps = streams[stream]
    for i in range(len(given)):
        time_s = given[i]
        if not (np.isfinite(time_s) and -_LARGEST_STAMP_S < time_s < _LARGEST_STAMP_S):
            even[i] = np.nan
        elif abs(time_s - stamps.even_s) <= RESTART_S:
            even[i] = _evened(time_s, usual_period_s, stamps)
        elif _starts_anew(time_s, stream, streams):
            return i
        else:
            even[i] = stamps.given_s = time_s
            if np.isnan(stamps.first_s):
                stamps.first_s = time_s
        if not np.isnan(even[i]):
            stamps.even_s = even[i]
    return len(given)


@bare_kernel
def _starts_anew(time_s: Time, stream: int, streams: Structs[Stamps]) -> bool:
    """A stream that begins late, or returns after a long silence, joins the others' recording."""
    newest_s = streams[0].even_s
    for other in range(len(streams)):
        newest_s = max(newest_s, streams[other].even_s)
    return np.isfinite(newest_s) and (time_s < streams[stream].even_s or time_s - newest_s > RESTART_S)


@bare_kernel
def _evened(time_s: Time, usual_period_s: float, stamps: Stamps) -> Time:
    if stamps.even_s - time_s >= MOST_AHEAD_S - 1e-6:
        return np.nan
    step_s = time_s - stamps.given_s
    stamps.given_s = time_s
    period_s = _period_s(usual_period_s, stamps)
    _follow_steps(step_s, period_s, usual_period_s, stamps)
    if stamps.ragged_s == 0 and time_s > stamps.even_s:
        return time_s
    late_s = (time_s - stamps.even_s) - period_s
    if late_s <= stamps.ragged_s + 0.5 * period_s:
        stamps.overdue_s = 0.0
        pull_s = max(late_s * min(period_s / _PULL_S, 0.5), -0.5 * period_s)
        return min(stamps.even_s + (period_s + pull_s), time_s + MOST_AHEAD_S)
    if stamps.overdue_s == 0:
        stamps.gap_s = step_s - period_s if step_s < LONGEST_STALL_S else 0.0
    if stamps.overdue_s == 0 or late_s < stamps.overdue_s - max(0.25 * period_s, 0.5 * stamps.ragged_s):
        stamps.overdue_s, stamps.stalled_s = late_s, 0.0
    else:
        stamps.stalled_s += period_s
    if late_s < LONGEST_STALL_S and stamps.stalled_s < max(stamps.ragged_s + 2 * period_s, _CATCH_UP_S):
        return stamps.even_s + period_s
    if stamps.gap_s > 2 * stamps.ragged_s:  # samples were lost, which says nothing of the period
        stamps.span_s -= stamps.gap_s
    stamps.overdue_s = 0.0
    return time_s


@bare_kernel
def _follow_steps(step_s: float, period_s: float, usual_period_s: float, stamps: Stamps) -> None:
    mean_s = stamps.span_s / max(stamps.steps, 1.0)
    # A sender that is faster than the model is not ragged, so one step must be known first.
    short = step_s < _SAME_INSTANT * usual_period_s or (stamps.steps > 0 and step_s < _SHORT_STEP * period_s)
    # A coarse clock makes several steps a little short, and then a long one.
    coarse = abs(mean_s / usual_period_s - 1) < _NEAR_PERIOD and step_s < (1 - _NEAR_PERIOD) * usual_period_s
    stamps.short_run_s = stamps.short_run_s + period_s - step_s if short or coarse else 0.0
    if stamps.overdue_s > 0:  # catching up after a stall is no habit of the clock
        stamps.short_run_s = min(stamps.short_run_s, period_s)
    fade = 1 - min(period_s / _MEMORY_S, 1.0)
    stamps.ragged_s *= fade
    if stamps.short_run_s > (1 - _SHORT_STEP) * period_s:
        stamps.ragged_s = min(max(stamps.ragged_s, stamps.short_run_s), MOST_AHEAD_S)
    elif stamps.ragged_s < 0.1 * period_s:
        stamps.ragged_s = stamps.overdue_s = 0.0
    if step_s < LONGEST_STALL_S:
        # On a steady clock a long step is a gap, and counts for little; after far too short ones it ends a clump.
        steady = stamps.ragged_s == 0 and stamps.steps > 0 and period_s > 0.25 * usual_period_s
        stamps.steps = stamps.steps * fade + 1
        stamps.span_s = stamps.span_s * fade + (min(step_s, 2 * period_s) if steady else step_s)


@bare_kernel
def _period_s(usual_period_s: float, stamps: Stamps) -> float:
    """The usual one, unless the stamps rule it out."""
    if stamps.steps == 0:
        return usual_period_s
    excess_s, doubt_s = stamps.span_s - stamps.steps * usual_period_s, 2 * stamps.ragged_s + stamps.overdue_s
    belief = min(max(abs(excess_s) / doubt_s - 1, 0.0), 1.0) if doubt_s > 0 else 1.0
    return max(usual_period_s + belief * excess_s / stamps.steps, 1e-6)
