"""The user's limits and gates, checked once."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from forestep.errors import ForestepError, did_you_mean


def require_number(name: str, value: object, lowest: float, highest: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not lowest <= float(value) <= highest:
        raise ForestepError(f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}.")


@dataclass(frozen=True)
class ControlSettings:
    """What the actuator may be asked for, whatever the recogniser says, and how sure that must be."""

    peak_nm: float
    slew_nm_per_s: float
    modes: tuple[str, ...] | None  # None assists in every mode
    motor_delay_s: float = 0.1  # picks each joint's horizon
    confidence_on: float = 0.7  # a joint's torque begins at this probability of its phase
    confidence_off: float = 0.6  # and ends below this one
    mode_on: float = 0.6  # the same, for the assisted modes together
    mode_off: float = 0.5
    engage_after_s: float = 1.5  # how long the wearer must keep a movement going unaided; 0 does not wait
    knee_flexion: bool = False  # bending a loaded knee drops the wearer
    gains: Mapping[str, float] = field(default_factory=dict)  # by joint, a share of the peak
    motor_signs: Mapping[str, float] = field(default_factory=dict)  # by joint; -1 where a positive motor torque extends
    ranges_deg: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # by joint; flexion is positive
    fade_deg: float = 10.0  # torque towards an end of the range fades over this
    stale_after_s: float = 0.1  # input older than this is silent or late; also how long a command is valid
    latch_after_s: float = 0.15  # lost or badly stamped input that is flagged for this long disarms

    def __post_init__(self) -> None:
        bounds = {
            "peak_nm": (1e-6, 1e4),
            "slew_nm_per_s": (1e-6, 1e9),
            "motor_delay_s": (0, 2),
            "confidence_on": (0.5, 1),
            "confidence_off": (0, self.confidence_on),
            "mode_on": (0, 1),
            "mode_off": (0, self.mode_on),
            "engage_after_s": (0, 60),
            "fade_deg": (0.1, 180),
            "stale_after_s": (0.001, 2),
            "latch_after_s": (0, 2),
        }
        for name, (lowest, highest) in bounds.items():
            require_number(name, getattr(self, name), lowest, highest)
        if not isinstance(self.knee_flexion, bool):
            raise ForestepError(f"knee_flexion must be True or False, not {self.knee_flexion!r}.")
        for name in ("gains", "motor_signs", "ranges_deg"):
            if not isinstance(getattr(self, name), Mapping):
                raise ForestepError(f"{name} takes a value for each joint, by the joint's name.")
        for joint, gain in self.gains.items():
            require_number(f"the gain of {joint}", gain, 0, 1)
        for joint, sign in self.motor_signs.items():
            if sign not in (1, -1):
                raise ForestepError(f"the motor sign of {joint} must be 1 or -1, not {sign!r}.")
        for joint, ends in self.ranges_deg.items():
            if not (hasattr(ends, "__len__") and len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf):
                raise ForestepError(f"the range of {joint} must be two angles, the lower first, not {ends!r}.")


def make_settings(peak_nm: float, slew_nm_per_s: float, modes: Iterable[str] | str, **options: Any) -> ControlSettings:
    known = [field.name for field in fields(ControlSettings)]
    for name in options:
        if name not in known:
            raise ForestepError(f'a Controller has no option "{name}". {did_you_mean(name, known)}')
    names = (modes,) if isinstance(modes, str) else tuple(modes) if isinstance(modes, Iterable) else ()
    if not names or not all(isinstance(name, str) for name in names):
        raise ForestepError(f'modes must name the modes to assist, such as ["stairs_up"], or be "all"; not {modes!r}.')
    return ControlSettings(peak_nm, slew_nm_per_s, None if names == ("all",) else names, **options)
