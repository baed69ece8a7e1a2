"""Hip angles from markers, in the pelvis's own frame, so that the lab's frame does not matter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Rows, RowWise, Times, require

POINTS = ("left_asis", "right_asis", "sacrum", "left_knee", "right_knee")
SIGNALS = ("left_hip_flexion", "left_hip_adduction", "right_hip_flexion", "right_hip_adduction")

# Bell's hip centre, from midway between the front spines, as shares of the distance between them.
_BACK, _DOWN, _OUT = 0.19, 0.30, 0.36


@dataclass(frozen=True, eq=False)
class Hips(RowWise):
    """Replaces x, y and z of the five `POINTS`, from `first` on, with the four `SIGNALS` in degrees."""

    kind: ClassVar[str] = "hips"
    first: int

    def width(self, columns_in: int) -> int:
        require(0 <= self.first <= columns_in - 15, "the markers do not fit")
        return columns_in - 11

    def new_state(self, columns_in: int) -> Call:
        return Call(_angles, self.width(columns_in), (self.first,))


# Vectors are tuples: small arrays would cost an allocation each, and seconds to compile.
Vector = tuple[float, float, float]


@bare_kernel
def _angles(times: Times, rows: Rows, out: Rows, first: int) -> None:
    for i in range(len(rows)):
        for column in range(out.shape[1]):
            out[i, column] = rows[i, column if column < first else column + 11]
        pelvis = rows[i, first:]
        across = _from_middle(pelvis, 0)
        width = 2 * np.sqrt(_dot(across, across))
        up = _unit_cross(across, _from_middle(pelvis, 2))
        forward = _unit_cross(across, up)
        for leg in range(2):
            knee = _from_middle(pelvis, 3 + leg)
            ahead = _dot(knee, forward) + _BACK * width
            below = -_dot(knee, up) - _DOWN * width
            inward = _OUT * width - (1 - 2 * leg) * _dot(knee, across) * 2 / width
            out[i, first + 2 * leg] = np.degrees(np.arctan2(ahead, below))
            out[i, first + 2 * leg + 1] = np.degrees(np.arctan2(inward, np.hypot(ahead, below)))


@bare_kernel
def _from_middle(points: Times, point: int) -> Vector:
    """From midway between the first two points."""
    return (
        points[3 * point] - (points[0] + points[3]) / 2,
        points[3 * point + 1] - (points[1] + points[4]) / 2,
        points[3 * point + 2] - (points[2] + points[5]) / 2,
    )


@bare_kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@bare_kernel
def _unit_cross(a: Vector, b: Vector) -> Vector:
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    size = np.sqrt(x * x + y * y + z * z)
    return x / size, y / size, z / size
