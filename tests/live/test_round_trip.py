"""`run --bench` with sensors, on simulated joints whose delay and sign are known."""

import math
from collections import deque

import numpy as np
import pytest
from control import rig
from live import links

from forestep.errors import ForestepError
from forestep.live.outputs import Outputs
from forestep.live.round_trip import PulseTest
from forestep.live.source import Layout
from forestep.live.wiring import Wiring

STEP_S = 0.001
# Inertia in kg m^2, damping in Nm s, gravity's moment in Nm, and dry friction in Nm.
JOINTS = {"light": (0.02, 0.05, 1.5, 0.02), "heavy": (0.3, 0.8, 8, 0.0), "geared": (0.06, 0.8, 0.5, 0.4)}


class Joint:
    """A pendulum with dry friction, and an end stop at 30 degrees either way."""

    def __init__(self, kind):
        self.inertia, self.damping, self.gravity_nm, self.friction_nm = JOINTS[kind]
        self.angle = self.rate = 0.0

    def move(self, torque_nm):
        rate = (
            self.rate
            + STEP_S * (torque_nm - self.damping * self.rate - self.gravity_nm * math.sin(self.angle)) / self.inertia
        )
        self.rate = math.copysign(max(abs(rate) - STEP_S * self.friction_nm / self.inertia, 0), rate)
        if abs(self.angle + STEP_S * self.rate) > math.radians(30):
            self.rate = 0.0
        self.angle += STEP_S * self.rate


def benched(kind, delay_s, motors=None, encoders=False, **options):
    """`motors` gives each hip the command that drives it, and with which sign. A third of the delay is the motor's."""
    motors = motors or {hip: (hip, 1) for hip in ("left_hip", "right_hip")}
    angles = {hip: f"{hip}_deg" for hip in motors} if encoders else {}
    controller = rig.controller(
        rig.threshold_model(), modes="all", ranges_deg=dict.fromkeys(angles, (-90, 90)), **options
    )
    source, memory, rng = links.Posted(), links.Memory(), np.random.default_rng(0)
    outputs = Outputs([memory], controller.command, controller.settings.slew_nm_per_s)
    test = PulseTest(controller, Wiring(controller, {}, angles), [source], outputs)
    joints, motor_steps = [Joint(kind) for _ in motors], round(delay_s / 3 / STEP_S)
    sent = deque([outputs.last.motor_nm] * (motor_steps + 1), motor_steps + 1)
    sensed = deque([[(0, 0)] * 2] * (length := round(delay_s / STEP_S) - motor_steps + 1), length)
    layout, gyros = Layout("imu", (*rig.CHANNELS, "left_hip_deg", "right_hip_deg")), [5, 17]
    for step in range(round(200 / STEP_S)):
        sensed.append([(joint.angle, joint.rate) for joint in joints])
        if step % 10 == 0:
            angles_deg, rates_deg_s = np.degrees(sensed[0]).T
            row = rng.normal(3, 0.5, 24)  # with a bias
            row[gyros] += rates_deg_s
            source.post(layout, [step * STEP_S], [[*row, *np.round(angles_deg / 0.35) * 0.35 % 360]])
            test.cycle(step * STEP_S)
            if test.done:
                break
        sent.append(outputs.last.motor_nm)
        for joint, (command, sign) in zip(joints, motors.values(), strict=True):
            joint.move(sign * sent[0][command])
    rig.assert_within_limits(memory.commands, 1, controller.settings.slew_nm_per_s)
    assert test.done and not any(memory.commands[-1].torques)
    return test.findings()


@pytest.mark.parametrize("kind", JOINTS)
@pytest.mark.parametrize(("delay_s", "options"), [(0.07, {}), (0.1, {"encoders": True}), (0.12, {"slew_nm_per_s": 20})])
def test_it_measures_the_round_trip_and_names_the_horizon(kind, delay_s, options):
    found = benched(kind, delay_s, **options)
    assert found.signs == {"left_hip": 1, "right_hip": 1} and not found.faults
    assert list(found.delays_s.values()) == pytest.approx([delay_s] * 2, abs=0.02 if options else 0.007)
    assert "The horizon of 100 ms covers this" in str(found)


def test_a_reversed_motor_and_a_delay_beyond_every_horizon_are_faults():
    reversed_left = {"left_hip": ("left_hip", -1), "right_hip": ("right_hip", 1)}
    sign, delay = benched("geared", 0.3, reversed_left).faults
    assert "--motor-sign left_hip=-1" in sign and "train with 300 among horizons_ms" in delay
    assert not benched("geared", 0.1, reversed_left, motor_signs={"left_hip": -1}).faults


def test_crossed_and_dead_motors_are_named():
    (crossed, dead) = benched("geared", 0.1, {"left_hip": ("left_hip", 0), "right_hip": ("left_hip", 1)}).faults
    assert "pulses for left_hip moved right_hip" in crossed and "right_hip did not move" in dead


def test_a_sensor_that_falls_silent_ends_the_test():
    controller, source = rig.controller(), links.Posted()
    test = PulseTest(controller, Wiring(controller, {}, {}), [source], Outputs([], controller.command, 200))
    with pytest.raises(ForestepError, match="fell silent"):
        for row in range(200):
            if row < 90:
                source.post(Layout("imu", rig.CHANNELS), [row / 100], [np.zeros(24)])
            test.cycle(row / 100)
    assert row < 120
