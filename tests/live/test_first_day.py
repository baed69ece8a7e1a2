"""From a device with no data to torque: record over loopback UDP, draft a study, train, and run. Simulated."""

import json

import numpy as np
import pandas as pd
from control import rig
from live import links
from scipy.signal import detrend

import forestep
from forestep.live.capture import Capture
from forestep.live.feed import Feed
from forestep.live.recorder import Recorder


def send(frame, link, loop, before=lambda row: None):
    """Both hips' encoders, in clumps of four that are stamped as they arrive."""
    hips_deg = frame[["left_thigh_gyro_z", "right_thigh_gyro_z"]].cumsum().to_numpy() / rig.RATE_HZ
    hips_deg = detrend(hips_deg, axis=0) + 35
    hips_deg += np.random.default_rng(0).normal(0, 0.02, hips_deg.shape)
    for row, (left_deg, right_deg) in enumerate(hips_deg.tolist()):
        now_s = (row // 4 + 1) * 4 / rig.RATE_HZ
        sample = {"time_s": now_s + 2e-5 * (row % 4), "left_hip_deg": left_deg, "right_hip_deg": right_deg}
        link.socket.send(json.dumps(sample).encode())
        if row % 4 == 3:
            loop.cycle(now_s)
            before(row)


def test_from_record_to_torque(tmp_path):
    frame, link, recorder = rig.climb(1, 60), links.Udp(), Recorder(tmp_path / "s01_climb.xdf")
    capture = Capture(Feed([], {"*_deg": "deg"}), link.sources, recorder)
    recorder.open(capture)
    send(frame, link, capture, lambda row: capture.mark(frame["mode"][row]))
    recorder.close()

    assert not forestep.init(recorder.path, out=tmp_path / "study.toml").questions
    model = forestep.train(tmp_path / "study.toml", settings={"rounds": 10, "depth": 3, "learning_rate": 0.5})
    assert model.about["wearer"] == "s01"

    controller = forestep.Controller(forestep.load(model), peak_nm=10, slew_nm_per_s=200, modes=["climb"])
    controller.confirm_sides()
    loop, commands = links.loop_over(link.sources, controller=controller)
    send(later := rig.climb(1, 30), link, loop)
    link.close()
    rig.assert_within_limits(commands)
    torque_nm = rig.torques(commands)[:, 0]
    ahead = later.shift(-10)[3::4]
    power = torque_nm * ahead["left_thigh_gyro_z"].fillna(0)
    assert not loop.summary.faults
    assert (
        power.sum() > 0.3 * 10 * ahead["left_thigh_gyro_z"].abs().sum() and power[power < 0].sum() > -0.02 * power.sum()
    )
    mean_nm = pd.Series(np.abs(torque_nm)).groupby(ahead["mode"].to_numpy()).mean()
    assert set(controller.mode_names) == {"climb", "stand"} and mean_nm["stand"] < 0.2 * mean_nm["climb"]
