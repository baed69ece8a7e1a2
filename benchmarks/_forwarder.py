"""A forwarder that cannot keep up with its sensor, in simulated time, through the real run loop."""

import numpy as np

from forestep.live.loop import Loop
from forestep.live.outputs import Outputs
from forestep.live.sink import Sink
from forestep.live.source import Layout, Packet, Source
from forestep.live.wiring import Wiring


class _Forwarder(Source):
    packets = ()

    def receive(self, now_s):
        return self.packets


class _Motor(Sink):
    def __init__(self):
        self.commands = []

    def send(self, command):
        self.commands.append(command)


def forwarded(controller, times_s, rows, slow=0.008, drift=0.0):
    """The time of each command on the recording's clock, and the commands, one for each row.

    Each row comes with its true stamp, but later by the share `slow` of the time since the first. `drift` is what the
    user states for the source, as a share.
    """
    source, motor = _Forwarder(), _Motor()
    layout = Layout("forwarder", tuple(controller.recognizer.channels), drift=drift)
    outputs = Outputs([motor], controller.command, controller.settings.slew_nm_per_s)
    loop = Loop(controller, Wiring(controller, {}, {}), [source], outputs)
    arrivals_s = times_s[0] + (np.asarray(times_s) - times_s[0]) * (1 + slow)
    for stamp_s, now_s, row in zip(
        np.asarray(times_s).tolist(), arrivals_s.tolist(), np.asarray(rows).tolist(), strict=True
    ):
        source.packets = [Packet(layout, (stamp_s,), (row,))]
        loop.cycle(now_s)
    return arrivals_s, motor.commands
