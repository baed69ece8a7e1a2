"""The page cannot hurt: who may reach it, what it may ask, and what happens when it fails."""

import json
import math
import socket
import time
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
import pyxdf

import forestep
from forestep.control.profile import Profile
from forestep.page import charts, process, status
from forestep.page.draft import Curve, Draft
from forestep.page.history import KEPT_S, History, Trace
from forestep.page.messages import Marking, Request
from forestep.page.watching import Page
from forestep.simulation.exoskeleton import Exoskeleton

pytest.importorskip("nicegui", reason="the extra `page` is not installed")

WEBSOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
SOCKET_PATH = "_nicegui_ws/socket.io/?EIO=4&transport="


def answer(port, path, method="GET", headers=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, headers=headers or {})
        return connection.getresponse()
    finally:
        connection.close()


def test_only_the_secret_opens_it_and_only_on_loopback(new_controller):
    with forestep.watch(new_controller()) as page:
        port, home = urlsplit(page.link).port, urlsplit(page.link).path
        listening = [one.laddr for one in psutil.Process(page.pid).net_connections() if one.status == "LISTEN"]
        assert listening == [("127.0.0.1", port)] and len(home) > 20
        opened = answer(port, home)
        assert opened.status == 200 and not opened.getheader("set-cookie")
        assert opened.getheader("referrer-policy") == "no-referrer" and opened.getheader("x-frame-options") == "DENY"
        assert answer(port, f"{home}{SOCKET_PATH}websocket", headers=WEBSOCKET).status == 101
        for start in ("/", home[:-2] + "/", home[:-1] + "x/", f"/x{home}", "/%ff/"):
            for path in ("", "favicon.ico", "docs", f"{SOCKET_PATH}polling", f"?secret={home.strip('/')}"):
                assert [answer(port, start + path, method).status for method in ("GET", "POST")] == [403, 403]
            assert answer(port, f"{start}{SOCKET_PATH}websocket", headers=WEBSOCKET).status == 403
        for site in ("http://127.0.0.1:1", "null"):
            assert answer(port, f"{home}{SOCKET_PATH}websocket", headers=WEBSOCKET | {"Origin": site}).status == 403
            assert answer(port, f"{home}{SOCKET_PATH}polling", headers={"Origin": site}).status == 403
        serving = psutil.Process(page.pid)
    serving.wait(60)  # raises if it outlives its loop


def test_a_frozen_or_killed_page_changes_no_command(new_controller, samples, monkeypatch):
    monkeypatch.setattr("forestep.page.watching._FRAME_S", 0)  # so that the pipe fills at once
    samples = samples[:2000]
    watched, alone = new_controller(), new_controller()
    expected = [alone.step(sample, row / 100) for row, sample in enumerate(samples)]
    with forestep.watch(watched) as page:
        mishaps = {300: psutil.Process(page.pid).suspend, 1500: psutil.Process(page.pid).kill}
        for row, sample in enumerate(samples):
            mishaps.get(row, time.time)()
            assert watched.step(sample, row / 100) == expected[row]
            assert page._process._waiting.qsize() <= process._MOST_WAITING
    assert max(max(command.torques) for command in expected) > 3 and watched.watcher is None


def test_a_page_that_fails_in_your_own_loop_is_closed_and_changes_no_command(new_controller, samples, monkeypatch):
    watched, alone = new_controller(), new_controller()
    with forestep.watch(watched) as page:
        monkeypatch.setattr(page, "tick", lambda *_: 1 / 0)
        assert [watched.step(sample) for sample in samples[:5]] == [alone.step(sample) for sample in samples[:5]]
        assert watched.watcher is None


def test_it_cannot_pass_the_peak_and_only_a_stop_may_come_late(new_controller, samples):
    controller, rows = new_controller(), enumerate(samples)

    def after(action, age_s=0.0, **arguments):
        page._process.requests.append(Request(time.perf_counter() - age_s, action, arguments))
        return [controller.step(sample, row / 100) for row, sample in (next(rows), next(rows))][-1]

    with forestep.watch(controller) as page:
        for asked_nm in (6, 10.5, float("nan"), "9"):
            after("adjust", peak_nm=asked_nm)
            assert controller.settings.peak_nm == 6
        assert after("stop", age_s=5).state == "disarmed"
        assert after("arm", age_s=5).state == "disarmed"
        assert after("arm").state != "disarmed"


def test_a_port_in_use_a_missing_extra_and_a_wrong_joint_each_get_one_line(new_controller, monkeypatch):
    controller = new_controller()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(forestep.ForestepError, match="in use"):
        forestep.watch(controller, port=taken.getsockname()[1])
    with pytest.raises(forestep.ForestepError, match='Did you mean "left_hip"'):
        forestep.watch(controller, measured={"left_hipp": "motor"})
    monkeypatch.setattr("forestep.page.watching.find_spec", lambda _: None)
    with pytest.raises(forestep.ForestepError, match=r"pip install .*\[page\]"):
        forestep.watch(controller)
    assert controller.watcher is None


@pytest.mark.parametrize("rate_hz", [20, 200, 2000])
def test_a_trace_keeps_the_signals_shape_in_bounded_memory(rate_hz):
    trace, times_s = Trace(["wave"]), np.arange(90 * rate_hz) / rate_hz
    times_s = times_s[(times_s < 80) | (times_s > 81)]
    for part_s in np.array_split(times_s, 900):
        trace.add(part_s, np.sin(part_s)[:, None], part_s[-1])
    trace.add(np.array([np.nan, 5.0, 1e9]), np.ones((3, 1)), 90.0)  # none of these stamps can be drawn
    assert 0.6 * KEPT_S * min(rate_hz, 50) < len(trace.times_s) < 75 * KEPT_S and trace.times_s[-1] < 90
    assert trace.times_s[np.isnan(trace.values[:, 0])] == pytest.approx([81], abs=0.1)
    assert np.nanmax(np.abs(trace.values[:, 0] - np.sin(trace.times_s))) < 0.05


def test_signals_that_differ_in_side_or_axis_share_a_chart():
    names = ["left_thigh_gyro_x", "right_thigh_gyro_z", "Left hip (deg)", "Right hip (deg)", "7"]
    groups = charts.signal_groups([*names, *(f"emg{number}" for number in range(10))])
    assert [len(group) for group in groups.values()] == [2, 2, 1, 8, 2] and groups["thigh gyro"] == names[:2]


def test_an_edited_curve_stays_valid_and_is_saved_to_a_new_file(tmp_path):
    draft = Draft(["left_hip", "right_hip"])
    draft.profile = Profile({"all": {"hip": {"stride": [5, 20, 41, 60, 80], "torque": [0, 1, 0, -1, 0]}}})
    general = Curve.of(draft.profile, "all", "hip")
    curve = Curve.of(draft.profile, "walk", "left_hip").moved(1, 500, 7).moved(0, -20, -7).with_a_new_point()
    assert curve.stride[:3] == (0, 20, 40) and curve.torque[:3:2] == (-1, 1)
    draft.profile = curve.without(1).put_into(draft.profile)
    assert Curve.of(draft.profile, "walk", "right_hip")[2:] == general[2:]
    first, second = draft.save(tmp_path), draft.save(tmp_path)
    assert first != second and Profile.read(first) == draft.profile != Profile.example()


def test_a_knee_does_not_begin_with_the_hips_example():
    assert not Draft(["right_knee"]).profile.share("all", "right_knee", np.arange(100)).any()


def test_a_runs_recording_keeps_the_pages_changes_and_marks(new_controller, tmp_path):
    page, device = Page(), Exoskeleton()

    def ask(_):
        for action, arguments in (("adjust", {"law": Profile.example()}), ("mark", {"activity": "hop"}), ("stop", {})):
            page._process.requests.append(Request(math.inf, action, arguments))  # never too late, however slow this is

    options = {"record": tmp_path / "run.xdf", "duration_s": 0.5, "leg_lift": False}
    summary = forestep.run(new_controller(), device, device.drive, observers=[page], on_start=ask, **options)
    streams, _ = pyxdf.load_xdf(tmp_path / "run.xdf")
    texts = [row[0] for stream in streams if isinstance(stream["time_series"], list) for row in stream["time_series"]]
    assert json.dumps({"page": "adjust", "law": Profile.example().as_dict()}) in texts and "hop" in texts
    assert "stopped from the page" in summary.ended and not psutil.pid_exists(page.pid)


def test_it_says_why_there_is_no_torque_and_shows_no_old_decision(new_controller, samples, monkeypatch):
    class InProcess:
        """Hands each frame straight to a history."""

        link, pid, requests = "", 0, ()

        def __init__(self, setup):
            histories.append(History(setup))

        def send(self, make_frame):
            histories[0].add(make_frame())
            return True

    histories, controller, page = [], new_controller(), Page()
    monkeypatch.setattr("forestep.page.watching.PageProcess", InProcess)
    page.open(SimpleNamespace(controller=controller, senders=list, **Marking((), None, "", False)._asdict()))

    def after(rows, sensors_work=True):
        for row in rows:
            controller.step(samples[row], row / 100) if sensors_work else controller.poll(row / 100)
            page.tick(row / 100, None)
        return status.banner(histories[0])

    assert (
        after(range(1000)).headline == "Assisting" and histories[0].decisions[histories[0].device.mode].value == "walk"
    )
    commanded = charts.last_strides(histories[0], histories[0].device, "left_hip", "walk", None)[0]
    assert commanded["y"][(commanded["x"] > 10) & (commanded["x"] < 25)].mean() > 0.3  # the leg swings forward there
    controller.adjust(modes=["stand"])
    assert after(range(1000, 1300)).why == 'The mode is "walk", which is not assisted.'
    silent = after(range(1300, 1400), sensors_work=False)
    assert silent.headline == "Disarmed" and "silent" in silent.why and "cable" in silent.what_to_do
    assert {decision.value for decision in histories[0].decisions} == {None}
    assert status.Chip("bad", "left_thigh: no data") in status.chips(histories[0])
