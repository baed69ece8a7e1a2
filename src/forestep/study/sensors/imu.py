"""An inertial sensor, turned into its limb's frame: x forward, y up the limb, z to the right."""

from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from forestep.recording import Floats
from forestep.study.sensors import NamedAxis, Sensor, axis_columns, axis_vector, counted_unit
from forestep.units import factor

Axis = NamedAxis | tuple[float, float, float]
Triple = str | tuple[str, str, str]  # a pattern with {axis}, or three names

_QUANTITIES = {"acc": "acceleration", "gyro": "angular rate", "angle": "angle"}
_FLIPPED_BY_MIRROR = ("acc_z", "gyro_x", "gyro_y")


class Imu(Sensor):
    kind: ClassVar[str] = "imu"
    acc: Triple | None = None
    acc_unit: str | None = None
    acc_counts_per_unit: PositiveFloat = 1.0
    gyro: Triple | None = None
    gyro_unit: str | None = None
    gyro_counts_per_unit: PositiveFloat = 1.0
    angle: str | None = None  # the sensor's own sagittal angle, used in place of the estimated one
    angle_unit: str | None = None
    angle_counts_per_unit: PositiveFloat = 1.0
    angle_sign: Literal[1, -1] = 1  # so that forward is positive
    sagittal: Axis | None = None  # about which a forward swing of the limb reads positive
    up: Axis | None = None  # which reads +1 g when the wearer stands
    align: Literal["recording", "person"] | None = None  # finds those two, and the bias, from standing and walking
    rest_s: PositiveFloat | None = Field(default=None, le=10)  # the gyro's bias is its mean in the first such rest

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.acc or self.gyro):
            raise ValueError("an IMU needs acc or gyro columns.")
        for part in self.parts:
            if (unit := getattr(self, f"{part}_unit")) is None:
                raise ValueError(f"{part}_unit is missing. forestep never guesses a unit.")
            factor(unit, _QUANTITIES[part])
        if len(self.columns()) != len(self.signals()):
            raise ValueError("two of its axes have the same column. Put {axis} in the name, or list three names.")
        if (self.sagittal is None) != (self.up is None):
            raise ValueError("give both sagittal and up (the axis that reads +1 g standing), or neither.")
        if self.align and (self.sagittal is not None or self.angle or not (self.acc and self.gyro)):
            raise ValueError("align needs acc and gyro, and goes with no sagittal, up or angle.")
        self.rotation()
        return self

    @property
    def oriented(self) -> bool:
        return self.sagittal is not None or self.align is not None

    def rotation(self) -> Floats:
        """From the sensor's axes to the limb's. With `align`, loading has turned the columns already."""
        if self.sagittal is None or self.up is None:
            return np.eye(3)
        right, up = axis_vector(self.sagittal), axis_vector(self.up)
        forward = np.cross(up, right)
        if not np.linalg.norm(forward) > 0.5 * np.linalg.norm(up) * np.linalg.norm(right):
            raise ValueError("sagittal and up must be different axes, at about a right angle.")
        frame = np.array([forward, np.cross(right, forward), right])
        return frame / np.linalg.norm(frame, axis=1, keepdims=True)

    def columns(self) -> dict[str, str | None]:
        columns: dict[str, str | None] = {}
        for part in self.parts:
            unit = counted_unit(getattr(self, f"{part}_unit"), getattr(self, f"{part}_counts_per_unit"))
            columns |= dict.fromkeys(map(self.spelled, axis_columns(getattr(self, part))), unit)
        return columns

    def signals(self) -> list[str]:
        triples = [f"{part}_{axis}" for part in self.parts if part != "angle" for axis in "xyz"]
        return triples + self.wrapping_signals()

    def conversion(self) -> tuple[Floats, Floats]:
        matrix, offset = super().conversion()
        for index, part in enumerate(self.parts):
            scale = factor(getattr(self, f"{part}_unit"), _QUANTITIES[part]) / getattr(self, f"{part}_counts_per_unit")
            axes = slice(3 * index, 3 * index + 3)
            matrix[axes, axes] = scale * (self.angle_sign if part == "angle" else self.rotation())
        return matrix, offset

    def wrapping_signals(self) -> list[str]:
        return ["tilt"] if self.angle else []

    def mirror_signs(self) -> dict[str, float] | None:
        if not self.oriented:
            return None
        return {signal: -1.0 if signal in _FLIPPED_BY_MIRROR else 1.0 for signal in [*self.signals(), "tilt"]}

    @property
    def parts(self) -> list[str]:
        """Those of acc, gyro and angle that it has, in the order of its columns."""
        return [part for part in _QUANTITIES if getattr(self, part)]
