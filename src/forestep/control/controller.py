"""A recogniser with everything between its decisions and a motor."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from forestep.control.command import Command, ramp_down
from forestep.control.effort import Effort
from forestep.control.law import TorqueLaw
from forestep.control.settings import make_settings
from forestep.control.supervisor import Supervisor
from forestep.errors import ForestepError
from forestep.runtime.intent import Intent
from forestep.runtime.recognizer import Recognizer
from forestep.signals.faults import BRIEF, MOUNTING, NO_FAULT, Fault

_SETTLING, _UNCONFIRMED = Fault.SETTLING.value, Fault.UNCONFIRMED.value
_FAULTS = (~NO_FAULT).value
_BRIEF, _MOUNTING = BRIEF.value, MOUNTING.value
_AT_REST = ("waiting for the wearer to move",)
_TO_CONFIRM = ("walk or climb to confirm the sensors' mounting",)

Angles = Mapping[str, float]


class Controller:
    """Turns samples into torque commands that stay within `peak_nm` and `slew_nm_per_s`, and are zero in doubt.

    `modes` names the classes of the model's mode target that get assistance, or is "all". `options` are the other
    fields of `ControlSettings`. The Controller takes the recogniser over and resets it. Use it from one thread.
    """

    def __init__(
        self,
        recognizer: Recognizer,
        *,
        peak_nm: float,
        slew_nm_per_s: float,
        modes: Iterable[str] | str,
        **options: Any,
    ) -> None:
        if not isinstance(recognizer, Recognizer):
            raise ForestepError("a Controller needs a recogniser: pass it forestep.load(MODEL).")
        self.recognizer = recognizer
        self.settings = make_settings(peak_nm, slew_nm_per_s, modes, **options)
        model = recognizer.model
        self._law = TorqueLaw(model.outputs, self.settings)
        self._starts = model.task == "start"
        if not self._law.outputs and not self._starts:
            raise ForestepError("no target of this model is about a joint, so it can give no torque. Train a phase.")
        self.joints, self.outputs = self._law.joints, self._law.outputs
        self._signs = tuple(float(self.settings.motor_signs.get(joint, 1)) for joint in self.joints)
        self._ranges_deg = {joint: tuple(ends) for joint, ends in self.settings.ranges_deg.items()}
        self._first_stream = next(iter(model.streams))
        efforts = {name: Effort(stream, self.settings.engage_after_s) for name, stream in model.streams.items()}
        self._efforts = {name: effort for name, effort in efforts.items() if effort.watches and not self._starts}
        self._sequence = 0
        self._warm_up()
        self.reset()

    @property
    def intent(self) -> Intent:
        """The decision behind the newest command."""
        return self.recognizer.intent

    @property
    def command(self) -> Command:
        """The newest command."""
        return self._last

    @property
    def faults(self) -> tuple[str, ...]:
        """Those of the newest command's reasons that are faults, and not just something to wait for."""
        return self._supervisor.reasons if self._supervisor.state in ("fault", "disarmed") else ()

    @property
    def assisted_joints(self) -> tuple[str, ...]:
        """The joints that have a target. The others always get zero."""
        return tuple(joint for joint in self.joints if joint in self._law.outputs)

    def reset(self) -> None:
        """Start afresh at zero torque, as for a new recording. With a motor attached, `wind_down` first."""
        self.recognizer.reset()
        self._law.reset()
        for effort in self._efforts.values():
            effort.reset()
        periods_s = {name: 1 / stream.clock.rate_hz for name, stream in self.recognizer.model.streams.items()}
        self._supervisor = Supervisor(periods_s, self.settings)
        self._engaged: set[str] = set()
        self._holds: dict[str, str] = {}
        self._angles = dict.fromkeys(self._ranges_deg, (math.nan, -math.inf))  # degrees, and when they were given
        self._bits = _SETTLING
        self._started = self._announced = False
        zeros, valid_for_s = (0.0,) * len(self.joints), self.settings.stale_after_s
        self._last = Command(self._sequence, 0.0, valid_for_s, self.joints, zeros, self._signs, "starting")
        self._made_s = time.perf_counter()

    def replace_recognizer(self, recognizer: Recognizer) -> None:
        """Go on with the same model, newly calibrated. It settles afresh, and a disarming stays."""
        if recognizer.streams != self.recognizer.streams or recognizer.model.outputs != self.recognizer.model.outputs:
            raise ForestepError("the new recogniser has other channels or targets. Make a new Controller for it.")
        self.recognizer, self._bits = recognizer, _SETTLING

    def step(
        self,
        sample: ArrayLike,
        time_s: float | None = None,
        *,
        angles_deg: Angles | None = None,
        now_s: float | None = None,
    ) -> Command:
        """One row, as for `Recognizer.step`. Give `now_s` if the stamp may be older than the present."""
        self.recognizer.step(sample, time_s)
        return self._take(self._first_stream, angles_deg, now_s)

    def push(
        self,
        stream: str,
        rows: ArrayLike,
        time_s: ArrayLike | None = None,
        *,
        angles_deg: Angles | None = None,
        now_s: float | None = None,
    ) -> Command:
        """Any number of one stream's rows, as for `Recognizer.push`. The command is for the newest."""
        before = self.recognizer.received
        self.recognizer.push(stream, rows, time_s)
        if self.recognizer.received is not before:
            return self._take(stream, angles_deg, now_s)
        return self._command(angles_deg) if now_s is None else self.poll(now_s, angles_deg=angles_deg)

    def poll(self, now_s: float, *, angles_deg: Angles | None = None) -> Command:
        """The command when no sample came. `now_s` is on the same clock as the stamps."""
        self._supervisor.tick(float(now_s))
        return self._command(angles_deg)

    def arm(self) -> bool:
        """Allow torque again after a lasting fault. False, and no change, while a fault is still there."""
        return self._supervisor.arm()

    def disarm(self, reason: str = "disarmed by the user") -> None:
        """Ramp to zero over the next commands, and stay there until `arm`."""
        self._supervisor.disarm(reason)

    def flag(self, reason: str, *, lasting: bool = False) -> None:
        """A fault that only the caller can see. It counts for the next command; lasting or repeated, it disarms."""
        self._supervisor.flag(reason, self.settings.latch_after_s if lasting else 0.0)

    def hold(self, name: str, reason: str | None) -> None:
        """Withhold torque for a reason that is no fault, until the same `name` is given None."""
        if reason is None:
            self._holds.pop(name, None)
        else:
            self._holds[name] = reason

    def wind_down(self) -> Iterator[Command]:
        """For a `finally` block: commands, in real time, that ramp to zero. The last is zero; send them all."""
        self.disarm("stopped")
        for command in ramp_down(self._last, self.settings.slew_nm_per_s, self._made_s):
            self._law.torques[:], self._sequence, self._last = command.torques, command.sequence, command
            yield command

    def _take(self, stream: str, angles_deg: Angles | None, now_s: float | None) -> Command:
        recognizer = self.recognizer
        stamps, rows = recognizer.received
        self._supervisor.hear(stream, stamps.item(0), stamps.item(-1), len(stamps), now_s)
        if (effort := self._efforts.get(stream)) is not None:
            if effort.follow(stamps, rows):
                self._engaged.add(stream)
            else:
                self._engaged.discard(stream)
        times, features, scores = recognizer.decided
        if len(times):
            self._bits = self._law.decide(times, scores, features, recognizer.legend.fault_columns)
            if self._bits and len(times) > 1:
                self._flag_burst(features[:, recognizer.legend.fault_columns].astype(np.int64))
        return self._command(angles_deg)

    def _flag_burst(self, bits: np.ndarray) -> None:
        """A fault may begin and end inside a burst, where the newest decision does not show it."""
        for sensor, sensor_bits in zip(self.recognizer.legend.sensors, bits.T, strict=True):
            for fault in Fault(int(np.bitwise_or.reduce(sensor_bits))) & Fault(self._faults_that_count()):
                lasted_s = np.count_nonzero(sensor_bits & fault.value) / self.recognizer.model.decision_rate_hz
                self._supervisor.flag(f"{sensor}: {fault.reasons[0]}", lasted_s if fault in BRIEF else math.inf)
        self._bits = int(np.bitwise_or.reduce(bits[-1]))

    def _faults_that_count(self) -> int:
        """A wrong mounting does not disarm during a hold, which may be for the calibration that cures it."""
        return _FAULTS & ~_MOUNTING if self._holds else _FAULTS

    def _command(self, angles_deg: Angles | None) -> Command:
        supervisor, law = self._supervisor, self._law
        if self._bits and (faults := self._bits & self._faults_that_count()):
            for reason in self.intent.faults:
                supervisor.flag(reason, math.inf if faults & ~_BRIEF else 0.0)
        unmeasured = self._fade(angles_deg or {}) if self._ranges_deg or angles_deg else ()
        elapsed_s = supervisor.judge(settled=not self._bits & _SETTLING)
        state, reasons = supervisor.state, supervisor.reasons
        if self._holds:
            state, reasons = "waiting" if state == "active" else state, (*self._holds.values(), *reasons)
        elif state == "active" and self._bits & _UNCONFIRMED:
            state, reasons = "waiting", _TO_CONFIRM
        elif state == "active" and self._efforts and not self._engaged:
            state, reasons = "waiting", _AT_REST
        law.ramp(elapsed_s, state == "active")
        event, direction = self._announce(state == "active") if self._starts else (None, None)
        self._sequence += 1
        self._made_s = time.perf_counter()
        self._last = Command(
            self._sequence,
            supervisor.time_s if supervisor.time_s > -math.inf else 0.0,
            self.settings.stale_after_s,
            self.joints,
            tuple(law.torques.tolist()),
            self._signs,
            state,
            reasons + unmeasured,
            event,
            direction,
        )
        return self._last

    def _fade(self, angles_deg: Angles) -> tuple[str, ...]:
        """Leave each joint less of the torque that drives it towards a near end of its range; none without an angle."""
        now_s = self._supervisor.time_s
        for joint, angle_deg in angles_deg.items():
            if joint not in self._ranges_deg:
                raise ForestepError(f'an angle came for "{joint}", which has no range. Give the Controller ranges_deg.')
            if math.isfinite(angle_deg):
                self._angles[joint] = angle_deg, now_s
        unmeasured = []
        for joint, (lowest, highest) in self._ranges_deg.items():
            angle_deg, given_s = self._angles[joint]
            shares = self._law.allowance[self.joints.index(joint)]
            if abs(now_s - given_s) <= self.settings.stale_after_s:
                shares[:] = [
                    min(max(room / self.settings.fade_deg, 0), 1) for room in (highest - angle_deg, angle_deg - lowest)
                ]
            else:
                shares[:] = 0
                unmeasured.append(f"{joint}: no angle")
        return tuple(unmeasured)

    def _announce(self, active: bool) -> tuple[str | None, Any]:
        """A start that came during a fault is never announced: by the time the fault ends it is old news."""
        started = bool(self.intent["started"])
        begins, self._started = started and not self._started, started
        self._announced = active and started and (begins or self._announced)
        if not self._announced:
            return None, None
        return "arm" if begins else None, self.intent.get("direction")

    def _warm_up(self) -> None:
        """Compile the kernels now, and not in the user's loop."""
        self.reset()
        columns = 1 + max(output.span.stop for output in self.recognizer.model.outputs)
        self._law.decide(np.zeros(1), np.zeros((1, columns)), np.zeros((1, 1)), np.zeros(1, np.int64))
        self._law.ramp(0.0, False)
        for name, effort in self._efforts.items():
            effort.follow(np.zeros(1), np.zeros((1, len(self.recognizer.streams[name]))))
