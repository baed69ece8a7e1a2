"""A limb's sagittal angle from its accelerometer and gyro."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from forestep.kernels import bare_kernel
from forestep.signals.block import Call, Indices, Rows, RowWise, Times, Vector, pass_on, require, require_columns


@dataclass(frozen=True, eq=False)
class Tilt(RowWise):
    """A complementary filter. Appends, for each sensor, degrees from hanging straight down, forward positive."""

    kind: ClassVar[str] = "tilt"
    columns: Indices  # (sensors, 3): forward acceleration, upward acceleration, forward rate in deg/s
    rate_hz: float
    time_constant_s: float = 1.0  # longer rejects more of the limb's acceleration, and less gyro bias

    def width(self, columns_in: int) -> int:
        require(self.columns.ndim == 2 and self.columns.shape[1] == 3, "tilt needs three columns a sensor")
        require_columns(self.columns, columns_in)
        return columns_in + len(self.columns)

    def new_state(self, columns_in: int) -> Call:
        constants = self.columns, float(self.rate_hz), float(self.time_constant_s)
        return Call(_tilt, self.width(columns_in), constants, state=(np.full(len(self.columns), np.nan),))


@bare_kernel
def _tilt(
    times: Times, rows: Rows, out: Rows, columns: Indices, rate_hz: float, time_constant_s: float, angles_deg: Vector
) -> None:
    width = rows.shape[1]
    gain = min(1.0, 1 / (rate_hz * time_constant_s))
    for i in range(len(rows)):
        pass_on(rows[i], out[i])
        for j in range(len(columns)):
            gravity_deg = np.degrees(np.arctan2(rows[i, columns[j, 0]], rows[i, columns[j, 1]]))
            angle_deg = angles_deg[j] + rows[i, columns[j, 2]] / rate_hz
            if np.isnan(angles_deg[j]):
                angle_deg = gravity_deg
            error_deg = gravity_deg - angle_deg
            angle_deg += gain * (error_deg - 360 * np.rint(error_deg / 360))
            angles_deg[j] = out[i, width + j] = angle_deg - 360 * np.rint(angle_deg / 360)
