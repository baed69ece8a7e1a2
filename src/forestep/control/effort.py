"""Tells a movement that the wearer keeps going from one that is dying out.

Torque in the direction of motion is negative damping: it would keep a nudged leg swinging for ever. A passive leg's
fastest moment comes early and every later swing is slower, while a wearer's later swings are as fast as the first.
So assistance begins only when the speed comes back to its own recent peak well after the movement began.
"""

import math

import numpy as np

from forestep.kernels import bare_kernel
from forestep.runtime.model import Model
from forestep.signals.block import Vector
from forestep.signals.inputs.health import ANGLE, ANGULAR_RATE, FASTEST_JOINT_DEG_S
from forestep.signals.timers import LONG_TIE_S
from forestep.structs import Struct, Structs

REST_BELOW_DEG_S = 25.0  # all axes together; above a standing person's sway
SMOOTHING_S = 0.06  # or an encoder's steps and a gyro's noise would count as speed
_REST_S = 1.5  # after this long below that speed, the next movement has to prove itself again
_BIAS_S = 3.0  # longer than a stride, so that only a gyro's bias is taken off
_PEAK_FADES_PER_S = 0.06  # slower than any real leg's swing dies out


class Axis(Struct):
    """A raw column that shows how fast a limb turns."""

    stream: int
    column: int
    scale: float  # to degrees, or deg/s
    fastest_deg_s: float  # anything beyond is a spike
    is_angle: bool


class AxisRate(Struct):
    deg_s: float
    bias_deg_s: float
    last_deg: float = math.nan


class EffortRule(Struct):
    """Of one stream."""

    engage_after_s: float  # zero where the stream is not watched


class Effort(Struct):
    """Of one stream."""

    engaged: bool
    peak_deg_s: float
    moving_s: float
    resting_s: float


def turning_axes(model: Model) -> tuple[Structs[Axis], list[str]]:
    """The model's gyro axes and angles, and the name of the sensor that each belongs to."""
    found, names = [], []
    for index, stream in enumerate(model.streams.values()):
        health = stream.health
        quantity, sensor = health.quantity[health.group], health.sensor[health.group]
        # An IMU's own angle says nothing that its gyro does not.
        has_gyro = np.isin(sensor, sensor[quantity == ANGULAR_RATE])
        columns = np.flatnonzero((quantity == ANGULAR_RATE) | ((quantity == ANGLE) & ~has_gyro))
        for column in sorted(columns, key=sensor.__getitem__):
            is_angle = quantity[column] == ANGLE
            fastest_deg_s = FASTEST_JOINT_DEG_S if is_angle else health.high[health.group[column]]
            found.append((index, column, health.scale[column], fastest_deg_s, is_angle))
            names.append(stream.sensors[sensor[column]])
    return np.array(found, Axis.dtype()), names


@bare_kernel
def track_rates(stream: int, step_s: float, row: Vector, axes: Structs[Axis], rates: Structs[AxisRate]) -> float:
    """Takes a raw row. Gives the speed of all the stream's axes together, in deg/s."""
    squares, short_s = 0.0, min(step_s, SMOOTHING_S)
    for i in range(len(axes)):
        axis, rate = axes[i], rates[i]
        if axis.stream != stream:
            continue
        deg_s = row[axis.column] * axis.scale
        if axis.is_angle:
            turned_deg, rate.last_deg = deg_s - rate.last_deg, deg_s
            if abs(turned_deg) > 180:  # the angle has wrapped
                turned_deg -= 360.0 if turned_deg > 0 else -360.0
            deg_s = turned_deg / step_s
        if abs(deg_s) < axis.fastest_deg_s:
            rate.bias_deg_s += (deg_s - rate.bias_deg_s) * short_s / _BIAS_S
            rate.deg_s += (deg_s - rate.bias_deg_s - rate.deg_s) * short_s / SMOOTHING_S
        squares += rate.deg_s * rate.deg_s
    return math.sqrt(squares)


@bare_kernel
def track_effort(step_s: float, speed_deg_s: float, rule: EffortRule, effort: Effort) -> None:
    short_s = min(step_s, SMOOTHING_S)
    effort.peak_deg_s = max(speed_deg_s, effort.peak_deg_s * (1 - _PEAK_FADES_PER_S * short_s))
    effort.resting_s = 0.0 if speed_deg_s > REST_BELOW_DEG_S else min(effort.resting_s + step_s, _REST_S)
    if effort.resting_s >= _REST_S:
        effort.peak_deg_s, effort.moving_s, effort.engaged = 0.0, 0.0, False
    elif effort.moving_s > 0 or speed_deg_s > REST_BELOW_DEG_S:
        effort.moving_s = min(effort.moving_s + short_s, rule.engage_after_s)
    long_enough = effort.moving_s >= rule.engage_after_s - LONG_TIE_S
    if long_enough and speed_deg_s >= max(effort.peak_deg_s, REST_BELOW_DEG_S):
        effort.engaged = True


@bare_kernel
def is_engaged(rules: Structs[EffortRule], efforts: Structs[Effort]) -> bool:
    """Whether any stream has shown the movement to be the wearer's own, or none is watched."""
    watched = False
    for i in range(len(rules)):
        if rules[i].engage_after_s > 0:
            if efforts[i].engaged:
                return True
            watched = True
    return not watched
