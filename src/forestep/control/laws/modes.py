"""Which of the wearer's modes is assisted, and how much."""

from forestep.control.limiter import approach
from forestep.kernels import bare_kernel
from forestep.signals.block import Vector
from forestep.structs import Struct, Structs

_SMOOTHING_S = 0.1  # of the probabilities; longer would assist further into a descent
_FALL_LEAD = 0.8  # of that time
_DESCENT_COUNTS = 2.0  # times over against assistance: a stray push does most harm on the way down
_BLEND_S = 0.3  # from one mode's torque to another's
_LEAVE_S = 0.15  # and to none, since the new mode may be a descent


class ModeRule(Struct):
    """On the probability of the assisted modes together."""

    on: float
    off: float


class ModeSource(Struct):
    column: int = -1  # a model with no mode target has one mode, which is certain
    is_descent: bool


class ModeGate(Struct):
    is_open: bool
    earlier: float  # the assisted modes' probability of a moment ago
    level: float  # the share of the torque that the modes leave, at once
    blended: float  # the same, smoothly


class Mode(Struct):
    gain: float = 1.0
    chance: float
    wanted: float  # its part of the gate's level
    weight: float  # its part of the blended level


@bare_kernel
def gate_modes(
    step_s: float, scores: Vector, rule: ModeRule, sources: Structs[ModeSource], gate: ModeGate, modes: Structs[Mode]
) -> None:
    """Takes a decision. NaN counts as a probability of 0."""
    assisted, squares, gained, all_assisted = 0.0, 0.0, 0.0, True
    for i in range(len(modes)):
        mode = modes[i]
        chance = 1.0 if sources[i].column < 0 else scores[sources[i].column]
        mode.chance += ((chance if chance > 0 else 0.0) - mode.chance) * min(step_s / _SMOOTHING_S, 1.0)
        if mode.gain > 0:
            assisted += mode.chance
            squares += mode.chance * mode.chance  # squared, so that an unlikely mode's profile hardly shows
            gained += mode.chance * mode.chance * mode.gain
        else:
            all_assisted = False
            assisted -= _DESCENT_COUNTS * mode.chance if sources[i].is_descent else 0.0
    # A fall is read ahead along its trend, which takes back the smoothing's delay at the end of a flight of stairs.
    ahead = assisted + min(assisted - gate.earlier, 0.0) * _FALL_LEAD
    gate.earlier += (assisted - gate.earlier) * min(step_s / _SMOOTHING_S, 1.0)
    gate.is_open = squares > 0 and (all_assisted or ahead >= (rule.off if gate.is_open else rule.on))
    gate.level = gained / squares if gate.is_open else 0.0
    for i in range(len(modes)):
        mode = modes[i]
        mode.wanted = mode.chance * mode.chance * mode.gain / squares if gate.is_open else 0.0


@bare_kernel
def blend_modes(elapsed_s: float, gate: ModeGate, modes: Structs[Mode]) -> None:
    """All weights arrive together, so that their sum holds while one mode takes over from another."""
    furthest = 0.0
    for i in range(len(modes)):
        furthest = max(furthest, abs(modes[i].wanted - modes[i].weight))
    most = elapsed_s / (_BLEND_S if gate.is_open else _LEAVE_S)
    share = min(most / furthest, 1.0) if furthest > 0 else 1.0
    for i in range(len(modes)):
        modes[i].weight += (modes[i].wanted - modes[i].weight) * share
    gate.blended = approach(gate.blended, gate.level, most)
