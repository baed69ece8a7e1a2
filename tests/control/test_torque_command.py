import numpy as np
import pandas as pd
import pytest
from control import rig

import forestep
from forestep.cli import main
from forestep.evaluation.torque_scores import JointTorque


def test_the_command_writes_the_controllers_torque(tmp_path, capsys):
    times, rows, _ = rig.bout()
    rows[-100:, :6] = np.nan
    pd.DataFrame(rows, columns=rig.CHANNELS).assign(time_s=times).to_csv(walk := tmp_path / "walk.csv", index=False)
    rig.assist_model().save(model := tmp_path / "m.forestep")
    limits = "--peak-nm 10 --slew-nm-per-s 200 --modes climb --confirm-sides --out"
    with pytest.raises(SystemExit, match="0"):
        main(["torque", str(model), str(walk), *limits.split(), str(tmp_path / "out")])
    assert "disarmed (left_thigh: missing" in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "out" / "walk.csv")
    controller = forestep.Controller(forestep.load(model), peak_nm=10, slew_nm_per_s=200, modes="climb")
    controller.confirm_sides()
    commands = rig.play(controller, times, rows)
    assert rig.torques(commands).any()
    np.testing.assert_allclose(written[list(controller.joints)], rig.torques(commands), atol=1e-3)
    assert written["state"].tolist() == [command.state for command in commands]


def test_scores_of_a_late_sine_are_as_calculus_gives_them():
    times_s, late = np.arange(4000) / 200, 0.5
    deg_s, torque_nm = 100 * np.sin(2 * np.pi * times_s), 10 * np.sin(2 * np.pi * times_s - late)
    everywhere = np.ones(len(times_s), bool)
    scores = JointTorque(times_s, 200, torque_nm, deg_s, 10, may_flex=True).sums(everywhere).scores()
    against = np.sin(late) - late * np.cos(late)
    assert scores["work"] == pytest.approx(100 * np.pi / 4 * np.cos(late), rel=1e-3)
    assert scores["negative"] == pytest.approx(100 * against / (np.pi * np.cos(late) + 2 * against), rel=1e-2)
    assert scores["opposes"] == pytest.approx(100 * (late - np.arcsin(0.1) - np.arcsin(0.2)) / np.pi, abs=1)
    assert scores["turns_per_s"] == pytest.approx(2, abs=0.05)
    assert scores["rough"] < 0.5
    buzzing = JointTorque(times_s, 200, torque_nm + np.sin(60 * np.pi * times_s), deg_s, 10, may_flex=True)
    assert buzzing.sums(everywhere).scores()["rough"] == pytest.approx(100 / np.sqrt(101), rel=0.02)
