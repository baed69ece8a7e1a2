"""Tells a movement that the wearer keeps going from one that is dying out.

Torque in the direction of motion is negative damping: it would keep a nudged leg swinging for ever. A passive leg's
fastest moment comes early and every later swing is slower, while a wearer's later swings are as fast as the first.
So assistance begins only when the speed comes back to its own recent peak well after the movement began.
"""

import numpy as np

from forestep.errors import ForestepError
from forestep.kernels import bare_kernel
from forestep.runtime.model import ModelStream
from forestep.signals.block import Rows, Times
from forestep.signals.inputs.health import ANGLE, ANGULAR_RATE, FASTEST_JOINT_DEG_S, Health

_REST_BELOW_DEG_S = 25.0  # all axes together; above a standing person's sway
REST_S = 1.5  # after this long below that speed, the next movement has to prove itself again
_SMOOTHING_S = 0.06
_BIAS_S = 3.0
_PEAK_FADES_PER_S = 0.06  # slower than any real leg's swing dies out

_COLUMN, _SCALE, _LIMIT, _IS_ANGLE, _LAST, _BIAS, _RATE = range(7)
_AFTER_S, _LAST_S, _PEAK, _MOVING_S, _RESTING_S, _ENGAGED = range(6)


def health_of(stream: ModelStream) -> Health:
    if not isinstance(health := stream.inputs[0], Health):
        raise ForestepError("this model does not watch its sensors' health, so it may give no torque. Train it again.")
    return health


class Effort:
    """Follows one stream's raw rows."""

    def __init__(self, stream: ModelStream, engage_after_s: float) -> None:
        health = health_of(stream)
        quantity = health.quantity[health.group]
        # An IMU's own angle says nothing that its gyro does not.
        has_gyro = np.isin(health.sensor[health.group], health.sensor[health.quantity == ANGULAR_RATE])
        columns = np.flatnonzero((quantity == ANGULAR_RATE) | ((quantity == ANGLE) & ~has_gyro))
        is_angle = quantity[columns] == ANGLE
        limit = np.where(is_angle, FASTEST_JOINT_DEG_S, health.high[health.group[columns]])
        self._table = np.zeros((len(columns), _RATE + 1))
        self._table[:, :_LAST] = np.transpose([columns, health.scale[columns], limit, is_angle])
        self._state = np.zeros(_ENGAGED + 1)
        self._state[_AFTER_S] = engage_after_s
        self.watches = len(columns) > 0 and engage_after_s > 0
        self.reset()

    def reset(self) -> None:
        self._table[:, _LAST:] = np.nan, 0, 0
        self._state[_LAST_S:] = 0
        self._state[_LAST_S] = np.nan

    def follow(self, times: Times, rows: Rows) -> bool:
        """Whether, by the last row, the wearer has shown the movement to be their own."""
        return _follow(times, rows, self._table, self._state)


@bare_kernel
def _follow(times: Times, rows: Rows, table: Rows, state: Times) -> bool:
    for i in range(len(times)):
        step_s = times[i] - state[_LAST_S]
        if np.isfinite(times[i]):
            state[_LAST_S] = times[i]
        if 0 < step_s < np.inf:
            _update(step_s, rows[i], table, state)
    return state[_ENGAGED] > 0


@bare_kernel
def _update(step_s: float, row: Times, table: Rows, state: Times) -> None:
    # Each axis is smoothed before it is squared, or an encoder's steps and a gyro's noise would count as speed.
    squares = 0.0
    short_s = min(step_s, _SMOOTHING_S)
    for c in range(len(table)):
        rate = value = row[int(table[c, _COLUMN])] * table[c, _SCALE]
        if table[c, _IS_ANGLE]:
            rate = (value - table[c, _LAST]) / step_s
            table[c, _LAST] = value
        if abs(rate) < table[c, _LIMIT]:
            table[c, _BIAS] += (rate - table[c, _BIAS]) * short_s / _BIAS_S
            table[c, _RATE] += (rate - table[c, _BIAS] - table[c, _RATE]) * short_s / _SMOOTHING_S
        squares += table[c, _RATE] ** 2
    speed = np.sqrt(squares)
    state[_PEAK] = max(speed, state[_PEAK] * (1 - _PEAK_FADES_PER_S * short_s))
    state[_RESTING_S] = 0.0 if speed > _REST_BELOW_DEG_S else state[_RESTING_S] + step_s
    if state[_RESTING_S] >= REST_S:
        state[_PEAK] = state[_MOVING_S] = state[_ENGAGED] = 0
    elif state[_MOVING_S] > 0 or speed > _REST_BELOW_DEG_S:
        state[_MOVING_S] += short_s
    if state[_MOVING_S] >= state[_AFTER_S] and speed >= max(state[_PEAK], _REST_BELOW_DEG_S):
        state[_ENGAGED] = 1
