"""The loop of `record`: sources and marks, with no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from forestep.errors import ForestepError
from forestep.live.feed import Feed
from forestep.live.observer import Observer, Sender
from forestep.live.recorder import Recorder
from forestep.live.script import Step, prompt_at
from forestep.live.session import Session
from forestep.live.source import Source

LEAD_IN_S = 3.0  # between the start of a script and its first activity, for the wearer to get ready


@dataclass
class Captured:
    """What a recording holds. Printing it gives the lines that `forestep record` ends with."""

    path: Path
    duration_s: float = 0.0
    senders: list[Sender] = field(default_factory=list)  # each with its mean rate
    marked_s: dict[str, float] = field(default_factory=dict)  # seconds, by activity
    discarded: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        marks = ", ".join(f"{activity} {seconds:.0f} s" for activity, seconds in self.marked_s.items())
        return "\n".join(
            [
                f"{self.path}: {self.duration_s:.1f} s",
                *(f"{name}: {rate_hz:.1f} Hz, {lost} samples lost" for name, rate_hz, lost in self.senders),
                f"marks: {marks or 'none'}",
                *(f"discarded: {what}" for what in self.discarded),
                *(f"problem: {what}" for what in self.problems),
            ]
        )


class Capture(Session):
    _recorder: Recorder

    def __init__(
        self,
        feed: Feed,
        sources: Sequence[Source],
        recorder: Recorder,
        observers: Sequence[Observer] = (),
        activities: Sequence[str] = (),
        script: Sequence[Step] = (),
    ) -> None:
        super().__init__(feed, sources, recorder, observers, activities)
        self.captured = Captured(recorder.path, problems=self.problems)
        self._script = list(script)
        self._script_began_s = math.inf
        self._scripted = ""

    def run(self, duration_s: float, wait_s: float) -> Captured:
        """Until stopped, or the time, the script or a replay ends. Every source must have sent within `wait_s`."""
        self.captured.duration_s = self._turn(duration_s, wait_s)
        if not self._heard:
            self._require_input()
        for meter in self._meters.values():
            meter.count()
            self.captured.senders.append(Sender(meter.name, meter.mean_rate_hz, meter.lost))
        self.problems += self._feed.doubts
        self.captured.discarded = self._discarded()
        return self.captured

    def cycle(self, now_s: float) -> None:
        activity, marked_s = self.activity, self.captured.marked_s
        if activity is not None and self._answered_s > -math.inf:
            marked_s[activity] = marked_s.get(activity, 0.0) + now_s - self._answered_s
        self._receive(now_s)
        self._answered_s = now_s
        if self._script:
            self._follow_script(now_s)
        self._show(now_s, None)
        if failure := self._recorder.failure():
            raise ForestepError(f"writing {self._recorder.path} {failure}. It holds what came before that.")

    def _follow_script(self, now_s: float) -> None:
        if self._script_began_s == math.inf:
            if len(self._heard) < len(self._sources) or self.waiting_to_begin:
                self.prompt = "press Enter to begin" if self._heard else "waiting for samples"
                return
            self._script_began_s = now_s + LEAD_IN_S
        if (asked := prompt_at(self._script, now_s - self._script_began_s)) is None:
            self.mark("")
            self.stop()
            return
        activity, self.prompt = asked
        if activity != self._scripted:  # so a key can overrule the script until its next step
            self._scripted = activity
            self.mark(activity)
