"""`forestep run` over UDP: latency, 1 kHz input, mishaps of the process, and a soak.

    python benchmarks/live_speed.py [--model MODEL [--recording FILE]] [--quick]

The input is a simulated climb, to which `trees` is fitted. A model of real people needs a real recording, in Parquet:
on the simulated climb, its health stops the torque.
"""

import argparse
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import forestep
from forestep.live.loop import Loop
from forestep.live.outputs import Outputs
from forestep.live.udp import UdpSink, UdpSource
from forestep.live.wiring import Wiring
from forestep.simulation import ladder

HOST = "127.0.0.1"
LIMITS = {"peak_nm": 10, "slew_nm_per_s": 200, "modes": "all"}


def bound_socket():
    opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.bind((HOST, 0))
    return opened


def drain(receiver):
    with suppress(BlockingIOError):
        while True:
            receiver.recv(65536, socket.MSG_DONTWAIT)


def climb(model, frame, rate_hz):
    """Each sample as JSON that lacks only its stamp."""
    (stream,) = model.streams.values()
    times_s = np.arange(frame["time_s"].min(), frame["time_s"].max(), 1 / rate_hz)
    rows = (
        np.transpose([np.interp(times_s, frame["time_s"], frame[name]) for name in stream.channels]).round(4).tolist()
    )
    return [json.dumps(dict(zip(stream.channels, row, strict=True)), separators=(",", ":"))[1:] for row in rows]


def stamped(sample, time_s):
    return f'{{"time_s":{time_s:.6f},{sample}'.encode()


@contextmanager
def forestep_run(path, *more, stdout=None):
    """A running `forestep run`, a socket that gets its commands, and the address on which it listens."""
    limits = [text for name, value in LIMITS.items() for text in (f"--{name.replace('_', '-')}", str(value))]
    with bound_socket() as link:
        with bound_socket() as probe:
            port = probe.getsockname()[1]
        ends = ["--source", f"udp:{port}", "--sink", f"udp:{link.getsockname()[1]}", "--skip-leg-lift"]
        start = [sys.executable, "-c", "import forestep.cli as cli; cli.main()", "run", str(path)]
        process = subprocess.Popen([*start, *limits, *ends, *more], stdout=stdout, stderr=subprocess.PIPE, text=True)
        try:
            link.recv(65536)  # the watchdog's first command: it is listening
            yield process, link, (HOST, port)
        finally:
            process.kill()
            process.wait()


def latency(path, model, frame, seconds, *more):
    rate_hz = next(iter(model.streams.values())).clock.rate_hz
    samples, trips_us = climb(model, frame, rate_hz), []
    with forestep_run(path, *more) as (_, link, place):
        began_s = time.monotonic()
        for index in range(round(seconds * rate_hz)):
            time.sleep(max(began_s + index / rate_hz - time.monotonic(), 0))
            datagram = stamped(samples[index % len(samples)], index / rate_hz)
            drain(link)
            sent_s = time.perf_counter()
            link.sendto(datagram, place)
            link.recv(65536)
            trips_us.append(1e6 * (time.perf_counter() - sent_s))
    print(
        f"sample out to command back{' with --record' * bool(more)}:",
        f"median {np.median(trips_us):.0f} us, 99% {np.quantile(trips_us, 0.99):.0f} us",
    )


def kilohertz(path, model, frame, seconds):
    samples = climb(model, frame, 1000)
    with forestep_run(path) as (process, link, place):
        began_s = time.monotonic()
        for index in range(count := round(1000 * seconds)):
            time.sleep(max(began_s + index / 1000 - time.monotonic(), 0))
            link.sendto(stamped(samples[index % len(samples)], index / 1000), place)
            drain(link)
        time.sleep(0.03)
        process.terminate()
        print(f"\n1 kHz: {count} samples sent. `forestep run` says:\n{process.communicate()[1]}")


class Wearer:
    """Sends the climb in real time, and keeps each command with the time at which it came."""

    def __init__(self, model, frame, link, place):
        self.rate_hz = next(iter(model.streams.values())).clock.rate_hz
        self.samples, self.link, self.place = climb(model, frame, self.rate_hz), link, place
        self.began_s, self.sent = time.perf_counter(), 0

    def walk(self, seconds, meanwhile=lambda: None, until=lambda command: False):
        heard, began_s = [], time.perf_counter()
        while (now_s := time.perf_counter()) < began_s + seconds and not (heard and until(heard[-1][1])):
            while (stamp_s := self.sent / self.rate_hz) < now_s - self.began_s:
                self.link.sendto(stamped(self.samples[self.sent % len(self.samples)], stamp_s), self.place)
                self.sent += 1
            meanwhile()
            with suppress(BlockingIOError):
                while True:
                    heard.append((now_s - began_s, json.loads(self.link.recv(65536, socket.MSG_DONTWAIT))))
            time.sleep(0.001)
        return heard

    def until_torque(self, meanwhile=lambda: None):
        if not has_torque(self.walk(20, meanwhile, has_torque)[-1][1]):
            raise SystemExit("this model gives no torque on this recording")


def has_torque(command):
    return any(command["torque_nm"].values())


def mishaps(path, model, frame, stop_s):
    with forestep_run(path, "--sink", "jsonl", stdout=subprocess.PIPE) as (process, link, place):
        wearer, pipe = Wearer(model, frame, link, place), process.stdout.fileno()
        os.set_blocking(pipe, False)

        def read_pipe():
            with suppress(BlockingIOError):
                os.read(pipe, 65536)

        wearer.until_torque(read_pipe)
        after_s, command = wearer.walk(10, until=lambda command: "jsonl: too slow" in command["reasons"])[-1]
        print(f"\nhung pipe reader: {command['state']} after {after_s:.2f} s")
    with forestep_run(path) as (process, link, place):
        (wearer := Wearer(model, frame, link, place)).until_torque()
        process.send_signal(signal.SIGSTOP)
        wearer.walk(stop_s)
        process.send_signal(signal.SIGCONT)
        commands = [command for _, command in wearer.walk(3)]
        print(
            f"stopped for {stop_s} s: {sum(map(has_torque, commands))} of the next {len(commands)} commands",
            f"have torque, and the last is {commands[-1]['state']}",
        )
    with forestep_run(path) as (process, link, place):
        (wearer := Wearer(model, frame, link, place)).until_torque()
        flood = b"[" + b",".join(b'{"time_s":1,"x%d":1}' % number for number in range(2700)) + b"]"
        heard = wearer.walk(2, lambda: [link.sendto(flood, place) for _ in range(5)])
        gap_s = np.diff([0, *(time_s for time_s, _ in heard), 2]).max()
        last_s = max((time_s for time_s, command in heard if has_torque(command)), default=0)
        print(
            f"flood of 60 kB datagrams: at most {1000 * gap_s:.0f} ms between commands, no torque after {last_s:.2f} s"
        )


def soak(model, frame, count):
    """The whole loop, through real sockets, on a clock that does not wait."""
    rate_hz = next(iter(model.streams.values())).clock.rate_hz
    samples, controller = climb(model, frame, rate_hz), forestep.Controller(forestep.load(model), **LIMITS)
    source, peaks_mb = UdpSource("0"), []
    source.open()
    controller.confirm_sides()
    with bound_socket() as link, Outputs([UdpSink(str(link.getsockname()[1]))], controller.command, 200) as outputs:
        loop, began_s = Loop(controller, Wiring(controller, {}, {}), [source], outputs), time.perf_counter()
        for index in range(count):
            link.sendto(stamped(samples[index % len(samples)], index / rate_hz), (HOST, source.port))
            loop.cycle(index / rate_hz)
            link.recv(65536)
            if index % len(samples) == 500:  # the seam between two passes may count as a fault
                loop.arm()
            if (index + 1) % (count // 10) == 0:
                peaks_mb.append(resident_mb())
    source.close()
    took_s = time.perf_counter() - began_s
    print(f"soak: {loop.summary.samples} samples, {loop.summary.assisting} with torque, in {took_s:.0f} s")
    print("resident MB after each tenth:", *(f"{size_mb:.1f}" for size_mb in peaks_mb))


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--recording", type=Path)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--soak", type=int, help="how many samples; ten million unless --quick")
    given = parser.parse_args()
    rng = np.random.default_rng(0)
    frame = pd.read_parquet(given.recording) if given.recording else ladder.climb(ladder.Climber.random(rng), 60, rng)
    with tempfile.TemporaryDirectory() as folder:
        if (path := given.model) is None:
            study = ladder.write_study(
                Path(folder), people=2 if given.quick else 6, duration_s=10 if given.quick else 40
            )
            forestep.train(study, out=(path := Path(folder) / "ladder.forestep"))
        model = forestep.load(path).model
        latency(path, model, frame, 4 if given.quick else 12)
        latency(path, model, frame, 4 if given.quick else 12, "--record", Path(folder) / "run.xdf")
        mishaps(path, model, frame, 1 if given.quick else 10)
        kilohertz(path, model, frame, 2 if given.quick else 10)
        soak(model, frame, given.soak or (20_000 if given.quick else 10_000_000))


if __name__ == "__main__":
    main()
