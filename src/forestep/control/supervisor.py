"""Keeps the Controller's time, watches for silence, and remembers a lasting fault until the user arms it again."""

import math
from collections.abc import Mapping

from forestep.control.settings import ControlSettings
from forestep.runtime.join import RESTART_S

RECOVERY_S = 0.1  # torque stays off this long after a brief fault, so a flickering one counts as lasting
_BELIEVE_CLOCK_AFTER_S = 0.5


class Supervisor:
    """`time_s` follows the caller's clock. If that jumps back, it runs on by itself until the torque is gone."""

    def __init__(self, periods_s: Mapping[str, float], settings: ControlSettings) -> None:
        self._periods_s = dict(periods_s)
        self._names = {name: name if len(periods_s) > 1 else "input" for name in periods_s}
        self._shortest_s = min(periods_s.values())
        self._stale_s = {name: max(settings.stale_after_s, 2.5 * period_s) for name, period_s in periods_s.items()}
        self._latch_after_s = settings.latch_after_s
        self.state = "starting"
        self.reasons: tuple[str, ...] = ()
        self.time_s = self._told_s = -math.inf
        self._elapsed_s = self._behind_s = 0.0
        self._stamps_s = dict.fromkeys(periods_s, -math.inf)  # the newest good stamp of each stream
        self._counted_s = dict(self._stamps_s)  # that, and a period for each badly stamped row since
        self._heard_s = dict(self._stamps_s)
        self._faults: list[str] = []
        self._lasted_s = 0.0
        self._healthy = True
        self._first_fault_s = self._last_fault_s = -math.inf

    def flag(self, reason: str, lasted_s: float = 0.0) -> None:
        """A fault for the next `judge`. One that has lasted for ever disarms even before the first torque."""
        self._faults.append(reason)
        self._lasted_s = max(self._lasted_s, lasted_s)

    def hear(self, stream: str, first_s: float, last_s: float, rows: int, now_s: float | None) -> None:
        """Rows came. Without `now_s`, their newest stamp is the time."""
        before_s = self._stamps_s[stream]
        restarted = -math.inf < last_s < before_s - RESTART_S
        if restarted:
            self.flag(f"{self._names[stream]}: clock jumped", RESTART_S)
        if before_s < last_s < math.inf or restarted:
            if 0 < (over_s := first_s - before_s - self._stale_s[stream] - 1e-9) < math.inf:
                self.flag(f"{self._names[stream]}: silent", over_s)
            self._stamps_s[stream] = self._counted_s[stream] = last_s
        else:  # time has passed all the same, and the ramp to zero needs it
            self.flag(f"{self._names[stream]}: bad time")
            self._counted_s[stream] += rows * self._periods_s[stream]
        if now_s is not None:
            self.tick(now_s)
        elif restarted or self._behind_s:
            self.tick(self._counted_s[stream])
        else:
            self._advance(self._counted_s[stream])
        self._heard_s[stream] = self.time_s

    def tick(self, now_s: float) -> None:
        if not math.isfinite(now_s):
            self.flag("clock: not a number")
            self._advance(self.time_s + self._shortest_s)
            return
        if now_s >= self.time_s - RECOVERY_S:
            self._behind_s = 0.0
            self._advance(now_s)
        else:
            self.flag("clock: jumped back", RESTART_S)
            step_s = now_s - self._told_s if 0 < now_s - self._told_s < RESTART_S else self._shortest_s
            self._advance(self.time_s + step_s)
            self._behind_s += step_s
            if self._behind_s > _BELIEVE_CLOCK_AFTER_S:
                self.time_s, self._behind_s, self._last_fault_s = now_s, 0.0, -math.inf
        self._told_s = now_s

    def judge(self, settled: bool) -> float:
        """Set `state` and `reasons`. Gives the time since the last call."""
        now_s, faults = self.time_s, self._faults
        waiting: tuple[str, ...] = () if settled else ("settling",)
        for stream, stamp_s in self._stamps_s.items():
            if stamp_s == -math.inf:
                waiting = (f"{self._names[stream]}: no input yet",)
            elif (over_s := abs(now_s - stamp_s) - self._stale_s[stream]) > 1e-9:
                late = now_s - self._heard_s[stream] <= self._stale_s[stream]
                self.flag(f"{self._names[stream]}: {'late' if late else 'silent'}", min(over_s, RESTART_S))
        self._healthy = not faults
        if faults:
            self._take_faults()
        elif self.state != "disarmed" and not now_s - self._last_fault_s < RECOVERY_S:
            self.reasons = waiting
            self.state = "active" if not waiting else "starting" if self.state == "starting" else "waiting"
        elapsed_s, self._elapsed_s = self._elapsed_s, 0.0
        return elapsed_s

    def arm(self) -> bool:
        if self.state == "disarmed" and self._healthy:
            self.state, self.reasons, self._last_fault_s = "waiting", (), -math.inf
        return self._healthy

    def disarm(self, reason: str) -> None:
        self.reasons = tuple(dict.fromkeys((*self.reasons, reason))) if self.state == "disarmed" else (reason,)
        self.state = "disarmed"

    def _take_faults(self) -> None:
        if self.time_s - self._last_fault_s > RECOVERY_S:
            self._first_fault_s = self.time_s
        self._last_fault_s = self.time_s
        earlier = self.reasons if self.state == "disarmed" else ()
        self.reasons = tuple(dict.fromkeys((*earlier, *self._faults)))
        if self.state == "starting":
            # Sensors come up one by one, and no torque can come back by surprise yet.
            self.state = "disarmed" if self._lasted_s == math.inf else "starting"
        elif self.state != "disarmed":
            lasted_s = max(self._lasted_s, self.time_s - self._first_fault_s)
            self.state = "disarmed" if lasted_s >= self._latch_after_s else "fault"
        self._faults, self._lasted_s = [], 0.0

    def _advance(self, now_s: float) -> None:
        if now_s > self.time_s:
            if self.time_s > -math.inf:
                self._elapsed_s += now_s - self.time_s
            self.time_s = now_s
