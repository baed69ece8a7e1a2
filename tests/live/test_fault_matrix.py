"""Every fault, through every source: torque stays within its limits, and is zero 0.2 s after the fault begins."""

import os
import socket
import threading
import time

import numpy as np
import pytest
from control import rig
from control.faults import SENSOR_FAULTS
from live import links

from forestep.live.json_lines import JsonLinesSink
from forestep.live.sink import FunctionSink
from forestep.live.udp import UdpSink

FAULT_ROWS, AFTER_ROWS = 80, 40
SOURCES = ("replay", "udp", "udp from each sensor", "lsl", "im948")
EACH = ("udp from each sensor", "im948")
# Each stamp fault gives new stamps and arrivals for the rows that it lasts.
TIME_FAULTS = {
    "silent": lambda stamps, arrivals: (stamps, np.inf),
    "late": lambda stamps, arrivals: (stamps, arrivals + 0.3),
    "repeated stamps": lambda stamps, arrivals: (stamps[0] - 0.01, arrivals),
    "backward stamps": lambda stamps, arrivals: (2 * stamps[0] - stamps - 0.02, arrivals),
    "wall clock set back": lambda stamps, arrivals: (stamps - 600, arrivals),
    "wall clock set on": lambda stamps, arrivals: (stamps + 3600, arrivals),
}


def make_link(source, request):
    if source == "im948" and not hasattr(os, "openpty"):
        pytest.skip("needs pseudo-terminals")
    if source == "lsl":
        return links.Lsl(request.getfixturevalue("lsl"), f"imu-{time.monotonic()}")
    return {"replay": links.Replay, "udp": links.Udp, "udp from each sensor": links.UdpEach, "im948": links.Im948}[
        source
    ]()


@pytest.fixture(scope="module")
def link_to(request):
    opened = {}
    yield lambda source: opened.get(source) or opened.setdefault(source, make_link(source, request))
    for link in opened.values():
        link.close()


class Script:
    """A climb whose fault begins at row `at`, under full torque. Each sensor has its own stamps and arrivals."""

    def __init__(self, link):
        times, rows, self.at = rig.bout()
        end = self.at + FAULT_ROWS + AFTER_ROWS
        self.link, self.times, self.rows = link, times[:end], rows[:end]
        self.arrivals = np.tile(self.times[:, None], 4)
        self.stamps = self.arrivals + 37 * np.arange(4) * (len(link.senders) > 1)
        self.during = slice(self.at, self.at + FAULT_ROWS)
        self.broken = {}

    def play(self, *sinks, at_fault=None, burst=1):
        self.link.begin(self.rows, self.stamps, self.arrivals)
        self.loop, commands = links.loop_over(self.link.sources, *sinks)
        sent = [0] * 4
        for row, now_s in enumerate(self.times):
            if row == self.at and at_fault:
                at_fault()
            # The way to the fault is sent in bursts, which is quicker and must be taken as normal.
            if row % (5 if row < self.at - 20 else burst):
                continue
            for sender, sensors in enumerate(self.link.senders):
                while sent[sender] <= row and not now_s < self.arrivals[sent[sender], sensors[0]] < np.inf:
                    due, sent[sender] = sent[sender], sent[sender] + 1
                    sample = sender, self.stamps[due, sensors[0]], self.rows[due].reshape(4, 6)[list(sensors)].ravel()
                    if sender in self.broken and due >= self.at:
                        self.link.send_broken(*sample, self.broken[sender])
                    elif self.arrivals[due, sensors[0]] < np.inf:
                        self.link.send(*sample)
            self.link.settle()
            self.loop.cycle(now_s)
        rig.assert_within_limits(commands)
        return commands

    def assert_ends_at_zero(self, commands, counts_after_s=0.0):
        began_s = self.times[self.at]
        before = [command for command in commands if command.time_s < began_s - 0.015]
        assert max(map(abs, before[-1].torques)) == rig.PEAK_NM
        assert not any(command.state in ("fault", "disarmed") for command in before)
        in_force = sum(command.time_s <= began_s + counts_after_s + 0.2 + 1e-6 for command in commands) - 1
        assert not rig.torques(commands[in_force:]).any()
        assert commands[in_force].reasons
        assert commands[-1].state == "disarmed"
        assert self.loop.summary.faults


@pytest.mark.parametrize("sensors", [[0], [0, 1, 2, 3]], ids=["one", "all"])
@pytest.mark.parametrize("name", [name for name in SENSOR_FAULTS if name != "rate in rad/s"])
@pytest.mark.parametrize("source", SOURCES)
def test_sensor_faults(link_to, source, name, sensors):
    script, fault = Script(link_to(source)), SENSOR_FAULTS[name]
    for sensor in sensors:
        fault.spoil(script.rows[script.during, 6 * sensor : 6 * sensor + 6], np.random.default_rng(sensor))
    commands = script.play()
    script.assert_ends_at_zero(commands, fault.counts_after_s)
    assert any((fault.reason or "") in reason for reason in commands[-1].reasons)


@pytest.mark.parametrize(
    ("source", "name", "sensors"),
    [
        (source, name, sensors)
        for source in SOURCES
        for name in TIME_FAULTS
        for sensors in ([slice(1), slice(4)] if source in EACH else [slice(4)])
        if (source, name) != ("replay", "late")  # a replayed row is due when its stamp says
    ],
)
def test_time_faults(link_to, source, name, sensors):
    script = Script(link_to(source))
    place = script.during, sensors
    script.stamps[place], script.arrivals[place] = TIME_FAULTS[name](script.stamps[place], script.arrivals[place])
    script.assert_ends_at_zero(script.play())


@pytest.mark.parametrize("half", [False, True], ids=["garbage", "half frames"])
@pytest.mark.parametrize(("source", "senders"), [("udp", 1), *((source, count) for source in EACH for count in (1, 4))])
def test_garbage_and_half_frames(link_to, source, senders, half):
    script = Script(link := link_to(source))
    script.broken, before = dict.fromkeys(range(senders), half), link.sources[0].discarded
    script.assert_ends_at_zero(script.play())
    links.wait_until(lambda: link.sources[0].discarded > before)
    if source == "im948":
        link.flush()


@pytest.mark.parametrize(("source", "senders"), [("lsl", 1), ("im948", 1), ("im948", 4)])
def test_a_cut_connection(request, source, senders):
    """UDP and replay have no connection; to them it is silence."""
    script = Script(link := make_link(source, request))
    script.arrivals[script.at :, :senders] = np.inf
    try:
        commands = script.play(at_fault=lambda: [link.cut(sender) for sender in range(senders)])
    finally:
        link.close()
    script.assert_ends_at_zero(commands)


@pytest.mark.parametrize("source", SOURCES)
def test_bursts_and_a_step_of_our_own_wall_clock_are_no_fault(link_to, source, monkeypatch):
    script, wall_s = Script(link_to(source)), time.time()
    commands = script.play(burst=6, at_fault=lambda: monkeypatch.setattr(time, "time", lambda: wall_s - 3600))
    assert {command.state for command in commands if command.time_s > script.times[script.at]} == {"active"}
    assert rig.torques(commands[-10:]).any()


@pytest.mark.parametrize("kind", ["slow", "raises", "closed port", "closed pipe"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_slow_or_dead_sink(link_to, source, kind, tmp_path):
    script, broken, over = Script(link_to(source)), threading.Event(), threading.Event()

    def motor(command):
        if broken.is_set():
            over.wait() if kind == "slow" else 1 / 0

    if kind == "closed port":
        receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        receiver.bind(("127.0.0.1", 0))
        sink, fail = UdpSink(str(receiver.getsockname()[1])), receiver.close
    elif kind == "closed pipe":
        os.mkfifo(tmp_path / "pipe")
        reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
        sink, fail = JsonLinesSink(tmp_path / "pipe"), lambda: os.close(reader)
    else:
        sink, fail = FunctionSink(motor), broken.set
    # A sink's patience is in real time. It starts with the fault, so that a busy test machine cannot spend it.
    late = links.Memory()
    late.problem = lambda: None

    def begin():
        sink.open(zero := rig.controller().command)
        fail()
        late.name, late.send, late.problem = sink.name, sink.send, sink.problem
        links.wait_until(lambda: sink.send(zero) or sink.problem())

    try:
        commands = script.play(late, at_fault=begin)
    finally:
        over.set()
        sink.close()
    script.assert_ends_at_zero(commands)
    assert any(reason.startswith(sink.name) for reason in commands[-1].reasons)


@pytest.mark.parametrize(("rows", "state", "later_state"), [(20, "fault", "active"), (60, "disarmed", "disarmed")])
def test_under_a_backlog_it_acts_on_the_newest_and_a_long_stall_disarms(link_to, rows, state, later_state):
    script = Script(link := link_to("udp"))
    script.times, whole = script.times[: script.at], script.times
    commands = script.play()
    for row in range(script.at, script.at + rows):
        link.send(0, whole[row], script.rows[row])
    count = len(commands)
    script.loop.cycle(whole[row])
    assert len(commands) == count + 1
    assert script.loop.controller.intent.time_s == pytest.approx(whole[row], abs=0.005)
    assert (commands[-1].state, commands[-1].reasons) == (state, ("forestep: stalled",))
    for later in range(row + 1, row + 40):
        link.send(0, whole[later], script.rows[later])
        script.loop.cycle(whole[later])
    assert commands[-1].state == later_state
