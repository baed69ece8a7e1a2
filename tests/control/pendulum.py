"""A limp leg that hangs from the hip, for closing the loop round a Controller."""

import math
from collections import deque

INERTIA_KG_M2, WEIGHT_NM = 2.0, 45.0  # of an adult's leg about the hip, which swings at about 0.75 Hz


class Pendulum:
    """Its motor answers `delay_s` late."""

    def __init__(self, rate_hz: float, damping_ratio: float, delay_s: float = 0.1) -> None:
        self.angle_deg = self.rate_deg_s = 0.0
        self._step_s, self._damping = 1 / rate_hz, 2 * damping_ratio * math.sqrt(INERTIA_KG_M2 * WEIGHT_NM)
        self._on_the_way_nm = deque([0.0] * max(round(delay_s * rate_hz) - 1, 0))

    def step(self, command_nm: float) -> None:
        """One sample on, after the command for the sample before."""
        self._on_the_way_nm.append(command_nm)
        weight_nm = WEIGHT_NM * math.sin(math.radians(self.angle_deg))
        net_nm = self._on_the_way_nm.popleft() - weight_nm - self._damping * math.radians(self.rate_deg_s)
        self.rate_deg_s += math.degrees(net_nm / INERTIA_KG_M2) * self._step_s
        self.angle_deg += self.rate_deg_s * self._step_s
