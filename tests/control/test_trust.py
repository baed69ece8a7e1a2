"""Trust and the cautions on the built-in laws, with made-up motion and made-up forecasts of it."""

import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from control import rig

import forestep
from forestep.control import core
from forestep.control.profile import Profile
from forestep.control.reasons import Reason, State, advice
from forestep.control.states import TRANSITIONS, Cause
from forestep.errors import ForestepError
from forestep.runtime.model import Output
from forestep.runtime.placement import Placement

TIMES = np.arange(1000) / 100
STRIDE_S, AT = 1.25, 530
THIGH, SHANK, UP = (
    rig.CHANNELS.index(name) for name in ("left_thigh_gyro_z", "left_shank_gyro_z", "right_shank_acc_y")
)
PHASES = ("transition", "flexion", "extension")
OUTPUTS = (
    *(Output("hip_rate", "number", i, (), ms, "left_hip", quantity="rate") for i, ms in enumerate((0, 100, 150))),
    *(Output("phase", "class", 3 + 3 * i, PHASES, ms, "left_hip") for i, ms in enumerate((0, 100))),
    Output("stride", "cycle", 9, (), 100, "left_hip", quantity="stride", origin="peak_extension"),
    Output("mode", "class", 10, ("walk", "ramp_up")),
)
ALONG = {"stride": [0, 25, 50, 75], "torque": [0, 1, 0, -1]}
AGAINST = {"stride": [0, 25, 50, 75], "torque": [0, -1, 0, 1]}
LAWS = pytest.mark.parametrize("law", ["follow", "switch", Profile({"all": {"hip": ALONG}})], ids=str)


def gait_deg_s(ahead_s=0.0):
    return 120 * np.sin(2 * np.pi * (TIMES + ahead_s) / STRIDE_S)


def decisions(motion=gait_deg_s):
    phases = [motion(ahead_s) * sign > 20 for ahead_s in (0, 0.1) for sign in (0, 1, -1)]
    percent, ones = 100 * (TIMES + 0.1) / STRIDE_S % 100, np.ones(len(TIMES))
    return np.column_stack([motion(0), motion(0.1), motion(0.15), *phases, percent, ones, 0 * ones])


class Played(NamedTuple):
    hip_nm: np.ndarray
    last_nm: np.ndarray  # of the last joint, which is an ankle where there is one
    trust: np.ndarray
    withheld: np.ndarray
    waits: np.ndarray


def controller_of(outputs=OUTPUTS, **options):
    """The right shank's sensor stands in for one on the trunk."""
    model = rig.confirmed(rig.threshold_model())
    places = model.placements | {"right_shank": Placement(None, "trunk", built_in=True, oriented=True)}
    model = replace(model, outputs=outputs, about={}, placements=places, descents=(), non_descents=("walk", "ramp_up"))
    options = {"peak_nm": 10, "slew_nm_per_s": 200, "modes": "all", "motor_delay_s": 0.1} | options
    stated = {name: value for name, value in options.items() if value is not None}
    controller = forestep.Controller(forestep.load(model), **stated)
    controller.confirm_sides()
    return controller


def play(measured_deg_s=None, scores=None, up_g=1.0, shank_deg_s=0.0, changes=None, **options):
    controller, rows, found = controller_of(**options), np.zeros((len(TIMES), len(rig.CHANNELS))), []
    kernels, scores = controller.core, decisions() if scores is None else scores
    # The motion is a pure sine, which a limp leg's is too.
    kernels.constants["pendulums"]["stream"] = -1
    rows[:, THIGH] = gait_deg_s() if measured_deg_s is None else measured_deg_s
    scores[:, 0], scores[:, 4:6] = rows[:, THIGH], rows[:, [THIGH]] * [1, -1] > 20  # any model knows the present
    rows[:, SHANK], rows[:, UP] = shank_deg_s, up_g
    healthy, state = np.zeros((1, kernels.constants["fault_columns"].max() + 1)), kernels.state
    for row, time_s in enumerate(TIMES):
        if changes and row in changes:
            controller.adjust(**changes[row])
        kernels.run(core.ingest_sample, 0, time_s, time_s, rows[row], np.nan)
        kernels.run(core.ingest_decisions, TIMES[row : row + 1], healthy, np.array(scores[row : row + 1], order="C"))
        kernels.run(core.command)
        marks = state["trust"]["share"][0], state["joints"]["withheld"][0], state["supervisor"]["waits"][0]
        found.append((state["torques"][0], state["torques"][-1], *marks))
    return Played(*np.transpose(found))


def opposed(torque_nm, delay_s):
    rate_deg_s = gait_deg_s(delay_s)
    return np.mean((torque_nm * np.sign(rate_deg_s) <= -1) & (np.abs(rate_deg_s) > 20))


@LAWS
def test_help_begins_in_the_first_swing_and_again_after_a_pause(law):
    def with_a_pause(ahead_s=0.0):
        return gait_deg_s(ahead_s) * ((np.abs(TIMES + ahead_s - 3.75) < 1.25) | (TIMES + ahead_s > 7.5))

    played = play(with_a_pause(), decisions(with_a_pause), law=law)
    for first in (250, 750):
        assert not played.hip_nm[first - 200 : first].any()
        assert played.hip_nm[first : first + 62].max() > 6
    assert played.trust[300:490].min() == 1


@LAWS
@pytest.mark.parametrize("outputs", [OUTPUTS, OUTPUTS[3:]], ids=["rates", "phases alone"])
def test_a_stumble_ends_the_torque_and_trust_comes_back_by_itself(law, outputs):
    measured_deg_s = gait_deg_s()
    measured_deg_s[AT : AT + 80] *= -2
    played = play(measured_deg_s, law=law, outputs=outputs)
    assert played.hip_nm[AT - 1] > 7
    assert played.trust[AT + 12] == 0 and not played.hip_nm[AT + 17 : AT + 90].any()
    assert played.trust[AT + 220 :].min() == 1


def test_torque_against_the_present_motion_waits_for_a_stride_of_trust():
    """Sitting down can look like a step for a moment, and the model then forecasts a turn that never comes."""

    def most_against_nm(turn_s):
        def forecast(ahead_s):
            return 80.0 * (TIMES > 2) * np.where(TIMES + ahead_s > 2 + turn_s, -1, 1)

        return -play(80.0 * (TIMES > 2), decisions(forecast)).hip_nm.min()

    assert most_against_nm(0.5) < 1 < 6 < most_against_nm(1.5)


def test_a_joint_that_outruns_its_forecast_keeps_the_trust_that_one_which_falls_short_loses():
    def least_trust(error_deg_s):
        return play(gait_deg_s() + error_deg_s * np.sign(gait_deg_s()) * (abs(TIMES - 6.2) < 0.2)).trust[AT:].min()

    assert (least_trust(50), least_trust(-50)) == (1, 0)


def test_the_error_counts_against_the_models_on_new_people_and_then_against_this_wearers():
    def trust(held_out_rms, error_deg_s):
        outputs = tuple(replace(output, held_out_rms=held_out_rms) for output in OUTPUTS)
        return play(gait_deg_s() + error_deg_s * np.sin(2 * np.pi * 3 * TIMES), outputs=outputs).trust

    assert trust(8, 40)[40:100].max() == 0 and trust(30, 40)[40:100].min() == 1
    assert trust(8, 40)[-200:].min() == 1
    assert trust(20, 56)[800:900].min() == 1 and trust(20, np.where(TIMES < 8, 5, 56))[800:900].min() == 0


def test_motion_a_quarter_cycle_off_the_forecast_is_never_trusted_however_small():
    """That is what torque makes of a soft strap."""
    outputs = tuple(replace(output, held_out_rms=100) for output in OUTPUTS)
    assert not play(gait_deg_s(STRIDE_S / 4) / 2, decisions() / 2, outputs=outputs).hip_nm[100:].any()
    assert play(gait_deg_s() / 2, decisions() / 2, outputs=outputs).hip_nm[100:].any()


@LAWS
def test_a_stop_ends_the_torque_though_the_model_walks_on(law):
    outputs = tuple(replace(output, held_out_rms=1000) for output in OUTPUTS)
    played = play(gait_deg_s() * (TIMES[AT] > TIMES), law=law, outputs=outputs)
    assert played.hip_nm[AT - 1] > 7 and not played.hip_nm[AT + 30 :].any()


@pytest.mark.parametrize(("lean_deg", "lets_go"), [(45, False), (85, True)])
def test_torque_ends_while_the_trunk_lies_flat(lean_deg, lets_go):
    played = play(up_g=np.cos(np.radians(lean_deg * (np.abs(TIMES - 5) < 2))))
    assert played.hip_nm[340:700].any() != lets_go
    assert (played.waits[500] == Reason.FALLEN) == lets_go
    assert played.hip_nm[800:].max() > 9


@LAWS
def test_with_no_stated_delay_torque_suits_any_motor(law):
    stated_nm, unstated_nm = play(law=law).hip_nm, play(law=law, motor_delay_s=None).hip_nm
    assert opposed(stated_nm, 0) > 0.03
    assert max(opposed(unstated_nm, delay_s) for delay_s in (0, 0.02, 0.05, 0.1)) < 0.01
    assert np.sum(unstated_nm * gait_deg_s(0.1)) > 0.7 * np.sum(stated_nm * gait_deg_s(0.1))


def test_a_curve_that_fights_is_withheld_in_every_mode_that_uses_it():
    scores = decisions()
    scores[AT:, 10:] = 0, 1
    shared = play(scores=scores, law=Profile({"all": {"hip": AGAINST}}))
    assert not shared.hip_nm[140:].any() and shared.withheld[-1] == Reason.RESISTS
    own = play(scores=scores, law=Profile({"all": {"hip": AGAINST}, "ramp_up": {"hip": ALONG}}))
    assert not own.hip_nm[140:AT].any() and own.hip_nm[AT:].max() > 9 and not own.withheld[-1]
    assert "resists = true" in advice("left_hip: profile resists the motion")


def test_a_curve_may_say_that_it_resists_and_a_mended_one_comes_back():
    meant = Profile({"all": {"hip": AGAINST | {"resists": True}}})
    assert play(law=meant).hip_nm[200:].max() > 9
    for mended in (meant, Profile({"all": {"hip": ALONG}})):
        played = play(law=Profile({"all": {"hip": AGAINST}}), changes={AT: {"law": mended}})
        assert played.hip_nm[AT + 200 :].max() > 9
    assert opposed(played.hip_nm * (TIMES > 2), 0.1) == 0


def test_a_profile_from_another_origin_is_refused():
    with pytest.raises(ForestepError, match=r"0% is at heel strike, but .* peak hip extension"):
        controller_of(law=Profile({"origin": "heel_strike", "all": {"hip": ALONG}}))
    unknown = tuple(replace(output, origin=None) for output in OUTPUTS)
    assert controller_of(unknown, law=Profile({"origin": "heel_strike", "all": {"hip": ALONG}})).assisted_joints


def test_no_plantarflexion_arrives_while_the_shank_swings_forward():
    shank = (Output("shank", "number", i, (), ms, "left_shank", quantity="rate") for i, ms in enumerate((0, 100, 150)))
    law = Profile({"all": {"ankle": {"stride": [0, 50], "torque": [-1, -1]}}})
    ankle_nm = play(shank_deg_s=gait_deg_s(), outputs=(*shank, *OUTPUTS[5:]), law=law).last_nm
    assert ankle_nm.min() == -10
    assert not ankle_nm[gait_deg_s(0.1) > 50].any()


def test_a_function_reads_trust_and_is_bound_by_rest_alone():
    times, rows, at = rig.bout()
    seen = []
    controller = rig.controller(law=lambda intent: seen.append(intent.trust) or {"left_hip": 5}, modes="all")
    commands = rig.play(controller, times[:at], rows[:at])
    assert (min(seen), max(seen), commands[-1].trust, commands[-1].as_dict()["trust"]) == (0, 1, 1, 1)
    assert commands[-1].torques[0] == 5
    controller.reset()
    resting = [controller.step(row) for row in np.tile(rows[:60], (5, 1))][-10:]
    assert {command.state for command in resting} == {"active"} and not rig.torques(resting).any()


def test_trust_is_the_same_in_bursts_as_in_single_steps():
    times, rows, _ = rig.bout()
    single, controller = rig.play(rig.controller(), times, rows), rig.controller()
    ends = range(8, len(rows), 8)
    bursts = [controller.push(rig.STREAM, rows[end - 8 : end], times[end - 8 : end]).trust for end in ends]
    assert np.mean(bursts) > 0.4
    assert np.abs(np.subtract(bursts, [single[end - 1].trust for end in ends])).mean() < 0.03


def test_the_manual_has_the_table_of_states():
    text = (Path(__file__).parents[2] / "docs" / "safety.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| [^|]+ \|((?: (?:`\w+` )?\|){5})$", text, re.MULTILINE)
    assert len(rows) == len(Cause)
    for cause, row in zip(Cause, rows, strict=True):
        cells = [cell.strip(" `") for cell in row.split("|")[:-1]]
        written = [State[cell.upper()] if cell else state for state, cell in zip(State, cells, strict=True)]
        assert written == TRANSITIONS[:, cause].tolist()
