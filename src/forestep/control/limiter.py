"""What a joint may get, whatever any law asks for."""

import math

from forestep.kernels import bare_kernel
from forestep.structs import Struct, Structs, Time


class Limits(Struct):
    """Of one joint."""

    slew_nm_per_s: float
    may_flex: bool = True  # bending a loaded knee drops the wearer
    has_range: bool
    lowest_deg: float
    highest_deg: float
    fade_deg: float


class Joint(Struct):
    withheld: int  # `Reason` bits of the newest command
    angle_deg: float
    angle_is_new: bool
    angle_s: Time = -math.inf


@bare_kernel
def limited(wanted_nm: float, last_nm: float, peak_nm: float, elapsed_s: float, limits: Limits, joint: Joint) -> float:
    """The next torque. A request that is no number counts as zero."""
    if joint.withheld or not math.isfinite(wanted_nm):
        wanted_nm = 0.0
    wanted_nm = min(max(wanted_nm, -peak_nm), peak_nm if limits.may_flex else 0.0)
    if limits.has_range:
        room_deg = limits.highest_deg - joint.angle_deg if wanted_nm > 0 else joint.angle_deg - limits.lowest_deg
        wanted_nm *= min(max(room_deg / limits.fade_deg, 0.0), 1.0)
    if wanted_nm > 0 > last_nm or wanted_nm < 0 < last_nm:  # one command of zero always lies between the signs
        wanted_nm = 0.0
    return approach(last_nm, wanted_nm, limits.slew_nm_per_s * elapsed_s) + 0.0  # adding zero turns -0.0 into 0.0


@bare_kernel
def give_angle(joint: int, angle_deg: float, joints: Structs[Joint]) -> None:
    """A joint's measured flexion, for the next command."""
    if 0 <= joint < len(joints) and math.isfinite(angle_deg):
        joints[joint].angle_deg, joints[joint].angle_is_new = angle_deg, True


@bare_kernel
def approach(value: float, goal: float, most: float) -> float:
    return min(max(goal, value - most), value + most)
