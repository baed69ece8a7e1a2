"""A simulated walker's hip exoskeleton, live: a source of samples that never ends, and motors that report back."""

import math

import numpy as np

from forestep.control.command import Command
from forestep.live.source import Layout, Packet, Source
from forestep.simulation import walker

_MOTOR_LAG_S = 0.04  # the time in which a motor's torque gets two thirds of the way to a new command
_SEED = 1  # not that of the walkers' study, so that its model meets a new person
_JOINTS = tuple(f"{side}_hip" for side in walker.SIDES)


class Exoskeleton(Source):
    """The walker repeats a round that begins and ends standing. The torque is measured, but does not move the legs."""

    name = "simulated walker"

    def __init__(self) -> None:
        rng = np.random.default_rng(_SEED)
        frame = walker.walk(walker.Walker.random(rng), walker.ROUND, rng).drop(columns=["time_s", *walker.LABELS])
        self._layout = Layout(self.name, (*frame.columns, *(f"{joint}_nm" for joint in _JOINTS)), exact=True)
        self._rows = frame.to_numpy().tolist()
        self._wanted_nm, self._measured_nm = np.zeros(len(_JOINTS)), np.zeros(len(_JOINTS))
        self._sent, self._began_s, self.due_s = 0, math.nan, -math.inf

    def drive(self, command: Command) -> None:
        """A sink for `run`."""
        self._wanted_nm = np.array([command.motor_nm[joint] for joint in _JOINTS])

    def receive(self, now_s: float) -> list[Packet]:
        if math.isnan(self._began_s):
            self._began_s = self.due_s = now_s
        stamps_s, rows = [], []
        while self.due_s <= now_s:
            self._measured_nm += (self._wanted_nm - self._measured_nm) / (_MOTOR_LAG_S * walker.RATE_HZ)
            stamps_s.append(self.due_s)
            rows.append(self._rows[self._sent % len(self._rows)] + self._measured_nm.tolist())
            self._sent += 1
            self.due_s = self._began_s + self._sent / walker.RATE_HZ
        return [Packet(self._layout, stamps_s, rows)] if rows else []
