"""The run loop: wait for input or for the watchdog, feed the Controller, send its command."""

import math
import select
import time
from collections.abc import Sequence

from forestep.calibration.opening import Opening
from forestep.control.command import Command
from forestep.control.controller import Controller
from forestep.errors import ForestepError
from forestep.live.outputs import Outputs
from forestep.live.record import Recorder
from forestep.live.source import Source
from forestep.live.summary import Summary
from forestep.live.wiring import Wiring

IDLE_S = 0.02  # without input, a command still goes out this often


class Loop:
    def __init__(
        self,
        controller: Controller,
        wiring: Wiring,
        sources: Sequence[Source],
        outputs: Outputs,
        recorder: Recorder | None = None,
        opening: Opening | None = None,
    ) -> None:
        self.controller, self.summary = controller, Summary()
        self._wiring, self._sources, self._outputs, self._recorder = wiring, sources, outputs, recorder
        self._opening = opening
        self._sent_s = -math.inf
        self._faults: tuple[str, ...] = ()
        self._stopping = self._arming = False

    def stop(self) -> None:
        """From any thread or a signal handler, as is `arm`."""
        self._stopping = True

    def arm(self) -> None:
        self._arming = True

    def run(self, duration_s: float, wait_s: float) -> Summary:
        """Until stopped, the time is up or a recording ends. Every channel must have come within `wait_s`."""
        wakers = [source.waker for source in self._sources if source.waker is not None]
        began_s = now_s = time.monotonic()
        check_s = began_s + wait_s
        while not self._stopping and now_s - began_s < duration_s:
            until_s = self._sent_s + IDLE_S
            for source in self._sources:
                until_s = min(until_s, source.due_s)
            timeout_s = max(until_s - time.monotonic(), 0.0)
            if wakers:
                select.select(wakers, (), (), timeout_s)
            else:
                time.sleep(timeout_s)
            self.cycle(now_s := time.monotonic())
            if any(source.finished for source in self._sources):
                break
            if now_s > check_s:
                check_s = math.inf
                self._require_channels()
        self.summary.duration_s = now_s - began_s
        if self._opening is not None and self._opening.calibration is not None:
            self.summary.calibration = str(self._opening.calibration)
        self.summary.discarded = self._discarded()
        if (last := self.controller.command).state != "active":
            self.summary.ended = last.status
        if now_s - began_s >= duration_s:
            self._require_channels()
        return self.summary

    def cycle(self, now_s: float) -> None:
        """Take all the input that has come, however much, and answer for the newest."""
        read_s = time.perf_counter()
        controller, feed = self.controller, self._wiring.feed
        for source in self._sources:
            for packet in source.receive(now_s):
                feed.add(packet, now_s)
        batches = [(name, batch) for name, intake in self._wiring.streams.items() if (batch := intake.take(now_s))[0]]
        if not batches and now_s < self._sent_s + IDLE_S - 1e-9:
            return
        angles_deg = self._angles_deg(now_s) if self._wiring.angles else None
        for name, (times_s, rows) in batches:
            self._flag(now_s)
            self._send(controller.push(name, rows, times_s, angles_deg=angles_deg, now_s=now_s), now_s)
            self.summary.latency.add(time.perf_counter() - read_s)
            self.summary.age.add(now_s - times_s[-1])
            self.summary.samples += len(rows)
            if self._recorder is not None:
                self._recorder.note(name, controller.recognizer)
            if self._opening is not None and not self._opening.done:
                self._opening.take(name, rows, times_s)
        if not batches:
            self._flag(now_s)
            self._send(controller.poll(now_s, angles_deg=angles_deg), now_s)
        feed.faults.clear()
        if self._arming:
            self._arming = False
            controller.arm()

    def _angles_deg(self, now_s: float) -> dict[str, float]:
        angles_deg = {}
        for joint, intake in self._wiring.angles.items():
            times_s, rows = intake.take(now_s)
            if rows and now_s - times_s[-1] < self.controller.settings.stale_after_s:
                angles_deg[joint] = rows[-1][0]
        return angles_deg

    def _flag(self, now_s: float) -> None:
        """The faults that the Controller cannot see for itself."""
        controller = self.controller
        for reason, lasting in self._wiring.feed.faults.items():
            controller.flag(reason, lasting=lasting)
        for source in self._sources:
            if source.problem is not None:
                controller.flag(f"{source.name}: {source.problem}")
        for reason in self._outputs.problems():
            controller.flag(reason)
        # The receiver has gone to zero by now, so torque has to ramp up from there.
        if controller.settings.stale_after_s < now_s - self._sent_s < math.inf:
            controller.flag("forestep: stalled")

    def _send(self, command: Command, now_s: float) -> None:
        self._outputs.send(command)
        self._sent_s = now_s
        self.summary.commands += 1
        self.summary.assisting += any(command.torques)
        if (faults := self.controller.faults) != self._faults:
            self.summary.faults.update(reason for reason in faults if reason not in self._faults)
            self._faults = faults

    def _discarded(self) -> list[str]:
        return [f"{s.name}, {s.discarded}x: {s.why_discarded}" for s in self._sources if s.discarded]

    def _require_channels(self) -> None:
        if complaint := self._wiring.feed.complaint():
            problems = [f"{source.name}: {source.problem}." for source in self._sources if source.problem]
            raise ForestepError(
                " ".join([complaint, *problems, *(f"Discarded from {what}." for what in self._discarded())])
            )
