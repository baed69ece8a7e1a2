"""One muscle's raw surface EMG."""

from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, field_validator

from forestep.recording import Floats
from forestep.signals.names import other_side
from forestep.study.sensors import Sensor
from forestep.units import factor


class Emg(Sensor):
    kind: ClassVar[str] = "emg"
    column: str = "{sensor}"
    unit: str | None = None  # without one, the model takes the numbers as they are
    highpass_hz: PositiveFloat | None = 20.0
    lowpass_hz: PositiveFloat | None = 400.0

    @field_validator("unit")
    @classmethod
    def _known(cls, unit: str | None) -> str | None:
        if unit is not None:
            factor(unit, "voltage")
        return unit

    def columns(self) -> dict[str, str | None]:
        return {self.spelled(self.column): self.unit}

    def signals(self) -> list[str]:
        return ["emg"]

    def conversion(self) -> tuple[Floats, Floats]:
        return np.array([[factor(self.unit, "voltage") if self.unit else 1.0]]), np.zeros(1)

    def mirror_signs(self) -> dict[str, float] | None:
        return {"emg": 1.0} if other_side(self.name) != self.name else None
