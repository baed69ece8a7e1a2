"""Hip angles from markers, in the pelvis's own frame, so that the lab's frame does not matter."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Rows, RowWise, Times, Vector, require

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
        scratch = np.empty((len(POINTS), 3)), np.empty(3), np.empty(3)
        return Call(_angles, self.width(columns_in), constants=(self.first,), scratch=scratch)


@bare_kernel
def _angles(times: Times, rows: Rows, out: Rows, first: int, points: Rows, up: Vector, forward: Vector) -> None:
    for i in range(len(rows)):
        for column in range(out.shape[1]):
            out[i, column] = rows[i, column if column < first else column + 11]
        for point in range(len(points)):
            for axis in range(3):
                between_spines = (rows[i, first + axis] + rows[i, first + 3 + axis]) / 2
                points[point, axis] = rows[i, first + 3 * point + axis] - between_spines
        across = points[0]
        width = 2 * np.sqrt(dot(across, across))
        unit_cross(up, across, points[2])
        unit_cross(forward, across, up)
        for leg in range(2):
            knee = points[3 + leg]
            ahead = dot(knee, forward) + _BACK * width
            below = -dot(knee, up) - _DOWN * width
            inward = _OUT * width - (1 - 2 * leg) * dot(knee, across) * 2 / width
            out[i, first + 2 * leg] = np.degrees(np.arctan2(ahead, below))
            out[i, first + 2 * leg + 1] = np.degrees(np.arctan2(inward, np.hypot(ahead, below)))


@bare_kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@bare_kernel
def unit_cross(out: Vector, a: Vector, b: Vector) -> None:
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    size = np.sqrt(x * x + y * y + z * z)
    out[0], out[1], out[2] = x / size, y / size, z / size
