"""A limp leg hangs from the hip as a damped pendulum, and the motor answers 100 ms late."""

import tomllib
from functools import cache

import numpy as np
import pytest
from control import rig
from control.pendulum import Pendulum

import forestep
from forestep.simulation import walker


def swing(controller, speeds_deg_s, damping_ratio, rest_s, duration_s=26, delay_s=0.1):
    """After a climb, the legs hang. Gives the first leg's speed and the commands, from when they are set swinging."""
    rng = np.random.default_rng(0)
    _, climb, at = rig.bout()
    at += 150
    assert rig.torques([controller.step(row) for row in climb[:at]])[-100:].any()
    legs = [Pendulum(rig.RATE_HZ, damping_ratio, delay_s) for _ in speeds_deg_s]
    speeds, commands, rest = [], [], round(100 * rest_s)
    for step in range(-rest, 100 * duration_s):
        for leg, speed_deg_s, torque_nm in zip(legs, speeds_deg_s, controller.command.torques[::2], strict=True):
            leg.rate_deg_s += speed_deg_s * (step == 0)
            leg.step(torque_nm * (step >= 0))
        angles = np.radians([leg.angle_deg for leg in legs])
        read = np.column_stack([np.sin(angles), np.cos(angles), np.zeros((2, 3)), [leg.rate_deg_s for leg in legs]])
        row = np.repeat(read, 2, axis=0) + rng.normal(0, 1, (4, 6)) * np.repeat([0.008, 1.0], 3)
        fading = 100 if rest else 20  # the climb fades out over this many rows
        climbing = max(1 - (step + rest) / fading, 0)
        command = controller.step((1 - climbing) * row.ravel() + climbing * climb[at + min(step + rest, fading)])
        if step >= 0:
            speeds.append(legs[0].rate_deg_s)
            commands.append(command)
    return np.abs(speeds), commands


@pytest.mark.parametrize(
    ("nudges_deg_s", "damping_ratio"),
    [((40, 0), 0.3), ((100, 0), 0.1), ((-250, 0), 0.04), ((-300, 0), 0.02), ((150, 150), 0.1)],
)
@pytest.mark.parametrize("model", ["threshold", "trees"])
def test_a_nudge_at_rest_dies_out(model, nudges_deg_s, damping_ratio):
    controller = rig.controller(rig.threshold_model(), modes="all") if model == "threshold" else rig.controller()
    duration_s = max(26, round(1.2 / damping_ratio))  # a lightly damped leg swings on for long with no torque
    speeds, commands = swing(controller, nudges_deg_s, damping_ratio, rest_s=4, duration_s=duration_s)
    assert {command.state for command in commands} <= {"active", "waiting"}
    assert not rig.torques(commands[300:]).any()
    assert speeds[-100:].max() < 5


@pytest.mark.parametrize(("damping_ratio", "delay_s"), [(0.1, 0.1), (0.2, 0.07), (0.3, 0.13)])
@pytest.mark.parametrize("law", ["follow", "switch"])
@pytest.mark.parametrize("model", [rig.threshold_model, rig.assist_model])
def test_a_leg_that_goes_limp_in_mid_gait_is_left_to_die_out(model, law, damping_ratio, delay_s):
    controller = rig.controller(model(), modes="all", law=law)
    speeds, commands = swing(controller, (150, -150), damping_ratio, rest_s=0, duration_s=10, delay_s=delay_s)
    assert rig.torques(commands[:100]).any()
    assert {command.state for command in commands} <= {"active", "waiting"}
    assert not rig.torques(commands[300:]).any()
    assert speeds[-100:].max() < 10


def test_a_limp_leg_that_hardly_swings_loses_its_torque_while_the_other_walks_on():
    controller, (_, climb, at), rng = rig.controller(modes="all"), rig.bout(), np.random.default_rng(0)
    for row in climb[: at + 150]:
        controller.step(row)
    leg, commands = Pendulum(rig.RATE_HZ, 0.1), []
    leg.rate_deg_s = 20
    for row in climb[at + 150 : at + 550].copy():
        leg.step(controller.command.torques[0] / 10)  # a weak motor, so that the swing stays small
        angle = np.radians(leg.angle_deg)
        row[:12] = np.tile([np.sin(angle), np.cos(angle), 0, 0, 0, leg.rate_deg_s], 2)
        row[:12] += rng.normal(0, 1, 12) * np.tile(np.repeat([0.008, 0.2], 3), 2)
        commands.append(controller.step(row))
    assert "limp" in commands[-1].status
    assert not rig.torques(commands[-50:]).any()


@cache
def encoder_model():
    """The plain rule on two hip encoders, and a walk to begin with."""
    rng, study = np.random.default_rng(0), tomllib.loads(walker.STUDY)
    walks = {f"p{n}_1": walker.walk(walker.Walker.random(rng), [("stand", 2), ("walk", 12)], rng) for n in range(3)}
    del study["imu"]
    study["angle"]["built_in"] = True
    study["task"]["targets"] = {f"{side}_phase": {"joint": f"{side}_hip"} for side in walker.SIDES}
    return forestep.train(study, walks, model="threshold"), walks["p0_1"][["left_hip_deg", "right_hip_deg"]].to_numpy()


def hang(controller, from_deg, speed_deg_s, damping_ratio, noise_deg, rng, rows, motor_share=1):
    """The commands while both legs swing against each other, as noisy encoders read them."""
    legs, commands = [Pendulum(walker.RATE_HZ, damping_ratio) for _ in walker.SIDES], []
    legs[0].rate_deg_s, legs[1].rate_deg_s = speed_deg_s, -speed_deg_s
    for _ in range(rows):
        for leg, torque_nm in zip(legs, controller.command.torques[::2], strict=True):
            leg.step(torque_nm * motor_share)
        commands.append(controller.step(from_deg + [leg.angle_deg for leg in legs] + rng.normal(0, noise_deg, 2)))
    return commands


@pytest.mark.parametrize("noise_deg", [0.03, 0.1])
@pytest.mark.parametrize("damping_ratio", [0.1, 0.2])
def test_a_noisy_encoder_does_not_hide_a_limp_leg(noise_deg, damping_ratio):
    (model, walk), rng = encoder_model(), np.random.default_rng(1)
    controller = rig.controller(model, modes="all", law="follow")
    walked = [controller.step(row + rng.normal(0, noise_deg, 2)) for row in walk]
    assert rig.torques(walked[-100:]).any() and not any("limp" in command.status for command in walked)
    limp = hang(controller, walk[-1], 100, damping_ratio, noise_deg, rng, rows=1000)
    assert {command.state for command in limp} <= {"active", "waiting"}
    assert not rig.torques(limp[400:]).any()


def test_a_small_swing_is_mostly_found_in_2_s_through_heavy_noise():
    (model, walk), found = encoder_model(), 0
    for seed in range(12):
        controller, rng = rig.controller(model, modes="all", law="follow"), np.random.default_rng(seed)
        for row in walk[:800]:
            controller.step(row + rng.normal(0, 0.2, 2))
        # A weak motor, so that the swing stays small.
        hang(controller, walk[799], 60, 0.1, 0.2, rng, rows=round(2 * walker.RATE_HZ), motor_share=0.2)
        found += "limp" in controller.command.status
    assert found >= 10


@pytest.mark.parametrize("rest_s", [0, 4])
def test_without_the_guards_it_would_grow(rest_s):
    controller = rig.controller(rig.threshold_model(), modes="all", engage_after_s=0)
    speeds, commands = swing(controller, (100, 0), 0.1, rest_s, duration_s=6)
    assert speeds[-100:].max() > 100
    assert rig.torques(commands[-100:]).any()
