"""Motion capture: a centre of mass for labels, and the hips' angles."""

from typing import ClassVar, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from forestep.recording import Floats
from forestep.signals.block import Chain
from forestep.signals.inputs import hips
from forestep.study.schema import Names
from forestep.study.sensors import Sensor, axis_columns
from forestep.units import factor


class Markers(Sensor):
    """Each point is the mean of the markers named for it."""

    kind: ClassVar[str] = "markers"
    position: str | tuple[str, str, str] = "{marker}.{axis}"  # as the readers of motion capture name them
    unit: str
    centre: Names = ()  # of mass; by default midway between the sacrum and the two front spines
    left_asis: Names = ()
    right_asis: Names = ()
    sacrum: Names = ()  # or the two rear spines
    left_knee: Names = ()  # or any markers that lie evenly about the thigh's axis
    right_knee: Names = ()
    lowpass_hz: PositiveFloat | None = 6.0

    @model_validator(mode="after")
    def _complete(self) -> Self:
        factor(self.unit, "length")
        absent = [point for point in hips.POINTS if not getattr(self, point)]
        if absent and (len(absent) < len(hips.POINTS) or not self.centre):
            raise ValueError(f"give centre, or all five points of the hips; {absent[0]} is missing.")
        if len(self.columns()) != 3 * len(self._markers()):
            raise ValueError("position needs {marker} and {axis} in it.")
        return self

    def columns(self) -> dict[str, str | None]:
        patterns = axis_columns(self.position)
        names = [pattern.replace("{marker}", marker) for marker in self._markers() for pattern in patterns]
        return dict.fromkeys(map(self.spelled, names), self.unit)

    def signals(self) -> list[str]:
        return ["centre_x", "centre_y", "centre_z", *(hips.SIGNALS if self.sacrum else ())]

    def conversion(self) -> tuple[Floats, Floats]:
        def mean_of(names: tuple[str, ...]) -> Floats:
            return np.isin(self._markers(), names) / len(set(names))

        points = [mean_of(getattr(self, point)) for point in hips.POINTS if self.sacrum]
        centre = mean_of(self.centre) if self.centre else (points[0] + points[1]) / 4 + points[2] / 2
        matrix = factor(self.unit, "length") * np.kron([centre, *points], np.eye(3))
        return matrix, np.zeros(len(matrix))

    def derivation(self, first: int) -> Chain:
        return (hips.Hips(first + 3),) if self.sacrum else ()

    def mirror_signs(self) -> dict[str, float] | None:
        return dict.fromkeys(hips.SIGNALS, 1.0)

    def _markers(self) -> list[str]:
        return list(dict.fromkeys(name for point in ("centre", *hips.POINTS) for name in getattr(self, point)))
