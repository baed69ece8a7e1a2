"""The rehearsal, on a clock that the test moves."""

import json
import socket
from types import SimpleNamespace

import numpy as np
import pytest
from control import rig
from live import links

from forestep.live import rehearsal
from forestep.live.loop import Loop
from forestep.live.outputs import Outputs
from forestep.live.udp import UdpSource
from forestep.live.wiring import Wiring


def run(monkeypatch, rehearse, delays_s):
    """The commands for a climb over UDP, how many were rehearsed, and how long the loop polled."""
    times, rows, at = rig.bout()
    clock = SimpleNamespace(now_s=0.0, input_s=0.0, spun_s=0.0)

    def wait(wakers, _, __, timeout_s):
        clock.spun_s += 1e-5 * (timeout_s == 0)
        clock.now_s = min(clock.now_s + max(timeout_s, 1e-5), clock.input_s)
        return wakers if clock.now_s == clock.input_s else [], [], []

    monkeypatch.setattr(rehearsal, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    monkeypatch.setattr(rehearsal, "select", SimpleNamespace(select=wait))
    controller, source, memory = rig.controller(), UdpSource("0"), links.Memory()
    source.open()
    wiring = Wiring(controller, {}, {})
    loop = Loop(controller, wiring, [source], Outputs([memory], controller.command, rig.SLEW_NM_PER_S))
    idle = rehearsal.Rehearsal(controller, wiring, [source], [memory])
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for time_s, row, delay_s in zip(times[: at + 100], rows.tolist(), delays_s, strict=False):
            clock.input_s = time_s + delay_s
            if rehearse:
                idle(clock.now_s + 0.02)
            sample = {"time_s": time_s, **dict(zip(rig.CHANNELS, row, strict=True))}
            sender.sendto(json.dumps(sample).encode(), ("127.0.0.1", source.port))
            links.wait_until(lambda: links.readable(source.waker))
            clock.now_s = clock.input_s
            loop.cycle(clock.now_s)
    source.close()
    return memory.commands, idle.twin.summary.samples / rehearsal._ANSWERS, clock.spun_s


@pytest.mark.parametrize(("jitter_s", "steady"), [(0.0001, True), (0.008, False)])
def test_it_follows_only_a_steady_beat_and_changes_no_command(monkeypatch, jitter_s, steady):
    delays_s = np.random.default_rng(0).uniform(0, jitter_s, 2000)
    plain = run(monkeypatch, False, delays_s)[0]
    commands, rehearsed, spun_s = run(monkeypatch, True, delays_s)
    assert commands == plain
    assert any(any(command.torques) for command in commands)
    assert rehearsed > 0.8 * len(commands) if steady else rehearsed < 0.05 * len(commands)
    assert spun_s < 0.05 * len(commands) / 100
