"""The sending end of each source, over its real transport. The loop's clock is the test's, so nothing waits."""

import json
import os
import select
import socket
import struct
import time

import numpy as np
from control import rig

from forestep.live.im948 import frame, im948_sources
from forestep.live.loop import Loop
from forestep.live.lsl import LslSource
from forestep.live.outputs import Outputs
from forestep.live.replay import ReplaySource
from forestep.live.sink import Sink
from forestep.live.source import Packet, Source
from forestep.live.udp import UdpSource
from forestep.live.wiring import Wiring
from forestep.runtime.pipeline import RawStream


def wait_until(condition, timeout_s=20):
    give_up_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < give_up_s, "timed out"
        time.sleep(0.0002)


def readable(opened):
    return bool(select.select([opened], [], [], 0)[0])


class Memory(Sink):
    def __init__(self):
        self.commands = []

    def send(self, command):
        self.commands.append(command)


class Posted(Source):
    """Hands over what the test has posted."""

    def __init__(self):
        self.packets = []

    def post(self, layout, stamps_s, rows):
        self.packets.append(Packet(layout, np.asarray(stamps_s).tolist(), np.asarray(rows, object).tolist()))

    def receive(self, now_s):
        packets, self.packets = self.packets, []
        return packets


class Hurried(ReplaySource):
    """The climb, with all before the full torque delivered at once."""

    def __init__(self):
        self.times, rows, self.at = rig.bout()
        super().__init__({rig.CHANNELS: RawStream(self.times, rows)})

    def receive(self, now_s):
        if np.isnan(self._start_s):
            self._start_s = now_s - (self.times[self.at - 5] - self.times[0])
        return super().receive(now_s)


def loop_over(sources, *sinks, controller=None, recorder=None, observers=(), **wired):
    controller = controller or rig.controller()
    wiring = Wiring(controller, wired.get("channels", {}), wired.get("angles", {}), wired.get("units"))
    outputs = Outputs([memory := Memory(), *sinks], controller.command, rig.SLEW_NM_PER_S)
    return Loop(controller, wiring, sources, outputs, recorder, observers=observers), memory.commands


class Link:
    """`senders` lists the sensors that share each clock."""

    senders = ((0, 1, 2, 3),)

    def begin(self, rows, stamps_s, arrivals_s):
        """All that will be sent, a column of stamps and of arrivals for each sensor."""

    def send(self, sender, stamp_s, values):
        pass

    def settle(self):
        """Wait until what was sent can be received."""

    def close(self):
        for source in self.sources:
            source.close()


class Replay(Link):
    sources = ()

    def begin(self, rows, stamps_s, arrivals_s):
        sent = np.isfinite(arrivals_s[:, 0])
        self.sources = [ReplaySource({rig.CHANNELS: RawStream(stamps_s[sent, 0], rows[sent])})]


class Udp(Link):
    def __init__(self):
        self.sources = [UdpSource("0")]
        self.sources[0].open()
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.connect(("127.0.0.1", self.sources[0].port))

    def datagram(self, sender, stamp_s, values):
        names = [name for sensor in self.senders[sender] for name in rig.CHANNELS[6 * sensor : 6 * sensor + 6]]
        pairs = reversed(list(zip(names, values.tolist(), strict=True)))
        return json.dumps({"note": "walk", "time_s": stamp_s, **dict(pairs)}).encode()

    def send(self, sender, stamp_s, values):
        self.socket.send(self.datagram(sender, stamp_s, values))

    def send_broken(self, sender, stamp_s, values, half):
        whole = self.datagram(sender, stamp_s, values)
        self.socket.send(whole[: len(whole) // 2] if half else np.random.default_rng(int(stamp_s * 100)).bytes(60))

    def close(self):
        super().close()
        self.socket.close()


class UdpEach(Udp):
    senders = ((0,), (1,), (2,), (3,))


class Threaded(Link):
    def settle(self):
        for source, count in zip(self.sources, self.expected, strict=True):
            wait_until(lambda at=source, due=count: sum(len(packet.rows) for packet in list(at.waiting)) >= due)
        self.expected = [0] * len(self.sources)


class Lsl(Threaded):
    def __init__(self, lsl, name):
        info = lsl.StreamInfo(name, "IMU", 24, rig.RATE_HZ, "double64", name)
        info.set_channel_labels(list(rig.CHANNELS[::-1]))
        self.outlet = lsl.StreamOutlet(info)
        self.sources, self.expected = [LslSource(name, rig.CHANNELS, wait_s=20)], [0]
        self.sources[0].open()

    def send(self, sender, stamp_s, values):
        self.outlet.push_sample(values[::-1].tolist(), stamp_s)
        self.expected[0] += 1

    def cut(self, sender):
        self.outlet = None


def im948_frame(stamp_s, values, address=0):
    """Acceleration in g and rate in deg/s. A block that is not finite is left out, as the format has no NaN."""
    tag, blocks = 0, b""
    for bit, counts in ((2, values[:3] * 9.80665 / 9.8 * 2048), (4, values[3:] * 32768 / 2000)):
        if np.isfinite(counts).all():
            tag, blocks = tag | bit, blocks + counts.round().clip(-32768, 32767).astype("<i2").tobytes()
    return frame(struct.pack("<BHI", 0x11, tag, round(stamp_s * 1000)) + blocks, address)


class Im948(Threaded):
    senders = UdpEach.senders

    def __init__(self):
        self.ends = [os.openpty() for _ in rig.SENSORS]
        places = [f"{name}={os.ttyname(ours)}" for name, (_, ours) in zip(rig.SENSORS, self.ends, strict=True)]
        self.sources, self.expected = im948_sources(",".join(places), rig.RATE_HZ), [0] * 4
        for source in self.sources:
            source.open()

    def send(self, sender, stamp_s, values):
        os.write(self.ends[sender][0], im948_frame(stamp_s, values))
        self.expected[sender] += 1

    def send_broken(self, sender, stamp_s, values, half):
        broken = im948_frame(stamp_s, values)[:13] if half else np.random.default_rng(int(stamp_s * 100)).bytes(60)
        os.write(self.ends[sender][0], broken)

    def flush(self):
        """End any half frame that the parser is still waiting on."""
        for theirs, _ in self.ends:
            os.write(theirs, bytes(80))

    def cut(self, sender):
        theirs, ours = self.ends[sender]
        self.ends[sender] = (None, ours)  # closed twice, the number could be another file's by then
        os.close(theirs)
        wait_until(lambda: self.sources[sender].problem)

    def close(self):
        super().close()
        for end in (end for pair in self.ends for end in pair if end is not None):
            os.close(end)
