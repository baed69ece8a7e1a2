"""The torque law: gates on the model's probabilities, then a ramp."""

import numpy as np

from forestep.control.command import JOINTS
from forestep.control.settings import ControlSettings
from forestep.errors import ForestepError, did_you_mean
from forestep.kernels import bare_kernel
from forestep.runtime.model import Output
from forestep.signals.block import Indices, Rows, Times

MODE_TARGET = "mode"
_HORIZON_SLACK_MS = 50
_LONGEST_LEAD_S = 0.05
_TREND_S = 0.018
_MODE_SMOOTHING_S = 0.1

_FLEXION, _EXTENSION = range(2)
_ON, _OFF, _MODE_ON, _MODE_OFF, _LEAD_S, _LAST_S, _MODE_CHANCE, _IN_MODE, _EARLIER = range(9)


class TorqueLaw:
    """Holds the gates' and the ramp's state, for one wearer."""

    def __init__(self, outputs: tuple[Output, ...], settings: ControlSettings) -> None:
        self.outputs = _joint_outputs(outputs, settings.motor_delay_s)
        self.joints = tuple(dict.fromkeys([*JOINTS, *self.outputs]))
        for joint in (*settings.gains, *settings.motor_signs, *settings.ranges_deg):
            if joint not in self.joints:
                raise ForestepError(f'there is no joint "{joint}". {did_you_mean(str(joint), self.joints)}')
        self._mode_columns = _mode_columns(outputs, settings)
        self._columns = np.full((len(self.joints), 2), -1)
        self._full_nm = np.zeros((len(self.joints), 2))
        for index, joint in enumerate(self.joints):
            if (output := self.outputs.get(joint)) is None:
                continue
            for way, name in enumerate(("flexion", "extension")):
                if name in output.classes:
                    self._columns[index, way] = output.column + output.classes.index(name)
            full_nm = settings.peak_nm * settings.gains.get(joint, 1.0)
            self._full_nm[index] = full_nm * (settings.knee_flexion or "knee" not in joint), -full_nm
        self.allowance = np.ones((len(self.joints), 2))  # the share left for flexion and for extension
        self.torques = np.zeros(len(self.joints))
        self._slew_nm_per_s = float(settings.slew_nm_per_s)
        self._ways = np.full(len(self.joints), -1)
        gate = settings.confidence_on, settings.confidence_off, settings.mode_on, settings.mode_off
        # The ramp is a delay of its own, so a phase's probability is read a ramp ahead along its trend.
        lead_s = min(settings.peak_nm / settings.slew_nm_per_s, _LONGEST_LEAD_S)
        self._gate = np.array([*gate, lead_s, np.nan, 0, 0, *np.zeros(self._columns.size)], dtype=np.float64)

    def reset(self) -> None:
        self.torques[:] = 0
        self._ways[:] = -1
        self._gate[_LAST_S], self._gate[_MODE_CHANCE:] = np.nan, 0

    def decide(self, times: Times, scores: Rows, features: Rows, fault_columns: Indices) -> int:
        """Take new decisions. Gives their fault bits, all together."""
        return _decide(
            times, scores, features, fault_columns, self._columns, self._mode_columns, self._gate, self._ways
        )

    def ramp(self, elapsed_s: float, allowed: bool) -> None:
        """Move `torques` towards what the gates ask for, or towards zero."""
        step_nm = elapsed_s * self._slew_nm_per_s
        _ramp(step_nm, allowed, self._gate, self._ways, self._full_nm, self.allowance, self.torques)


def _joint_outputs(outputs: tuple[Output, ...], delay_s: float) -> dict[str, Output]:
    chosen = {}
    for joint in dict.fromkeys(output.joint for output in outputs if output.joint and output.classes):
        candidates = [output for output in outputs if output.joint == joint and output.classes]
        if len(targets := {output.target for output in candidates}) > 1:
            raise ForestepError(f"{' and '.join(sorted(targets))} are both about {joint}. Train with one of them.")
        chosen[joint] = min(candidates, key=lambda output: abs(output.horizon_ms - 1000 * delay_s))
        if abs(chosen[joint].horizon_ms - 1000 * delay_s) > _HORIZON_SLACK_MS:
            horizons = ", ".join(str(output.horizon_ms) for output in candidates)
            raise ForestepError(
                f"{joint} has horizons of {horizons} ms, but the motor's "
                f"delay is {1000 * delay_s:g} ms. Train with that horizon, or give the true motor delay."
            )
    return chosen


def _mode_columns(outputs: tuple[Output, ...], settings: ControlSettings) -> Indices:
    if settings.modes is None:
        return np.empty(0, dtype=np.int64)
    candidates = [output for output in outputs if output.target == MODE_TARGET and output.classes]
    if not candidates:
        raise ForestepError(
            f'this model has no "{MODE_TARGET}" target, so it cannot tell {", ".join(settings.modes)} from sitting '
            'down. Train one with it, or give "all" as the modes to assist every movement.'
        )
    output = min(candidates, key=lambda output: abs(output.horizon_ms - 1000 * settings.motor_delay_s))
    for mode in settings.modes:
        if mode not in output.classes:
            raise ForestepError(f'this model has no mode "{mode}". {did_you_mean(mode, output.classes)}')
    return np.array([output.column + output.classes.index(mode) for mode in dict.fromkeys(settings.modes)], np.int64)


@bare_kernel
def _gate(time_s: float, scores: Times, columns: Indices, mode_columns: Indices, gate: Times, ways: Indices) -> None:
    """NaN counts as a probability of zero."""
    step_s = time_s - gate[_LAST_S] if time_s >= gate[_LAST_S] else _TREND_S
    gate[_LAST_S] = time_s
    chance = 0.0 if len(mode_columns) else 1.0
    for column in mode_columns:
        chance += scores[column] if scores[column] > 0 else 0.0
    gate[_MODE_CHANCE] += (chance - gate[_MODE_CHANCE]) * min(step_s / _MODE_SMOOTHING_S, 1.0)
    level = gate[_MODE_OFF if gate[_IN_MODE] else _MODE_ON]
    gate[_IN_MODE] = len(mode_columns) == 0 or gate[_MODE_CHANCE] >= level
    for joint in range(len(ways)):
        before, ways[joint] = ways[joint], -1
        for way in (_FLEXION, _EXTENSION):
            column, place = columns[joint, way], _EARLIER + 2 * joint + way
            chance = scores[column] if column >= 0 and scores[column] > 0 else 0.0
            change = chance - gate[place]
            gate[place] += change * min(step_s / _TREND_S, 1.0)
            ahead = chance + change * gate[_LEAD_S] / max(step_s, _TREND_S)
            # However fast it rises, a phase must also be more likely than not.
            if chance >= 0.5 and ahead >= gate[_OFF if way == before else _ON]:
                ways[joint] = way


@bare_kernel
def _decide(
    times: Times, scores: Rows, features: Rows, fault_columns: Indices, columns: Indices, mode_columns: Indices,
    gate: Times, ways: Indices,
) -> int:  # fmt: skip
    bits = 0
    for i in range(len(times)):
        _gate(times[i], scores[i], columns, mode_columns, gate, ways)
        for column in fault_columns:
            bits |= int(features[i, column])
    return bits


@bare_kernel
def _ramp(
    step_nm: float, allowed: bool, gate: Times, ways: Indices, full_nm: Rows, shares: Rows, torques: Times
) -> None:
    for joint in range(len(torques)):
        way, now = ways[joint], torques[joint]
        wanted = full_nm[joint, way] * shares[joint, way] if allowed and gate[_IN_MODE] and way >= 0 else 0.0
        if wanted * now < 0:  # one command of zero always lies between the signs
            wanted = 0.0
        torques[joint] = min(max(wanted, now - step_nm), now + step_nm) + 0.0
