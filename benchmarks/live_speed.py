"""`forestep run` over UDP: latency beside a bare echo, 1 kHz input, and a soak.

    python benchmarks/live_speed.py [--model MODEL [--recording FILE]] [--quick]

The input is a simulated climb, to which `trees` is fitted. A model of real people needs a real recording, in Parquet:
on the simulated climb, its health stops the torque.
"""

import argparse
import json
import resource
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
ECHO = f"""
import socket, sys
own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
own.bind(("{HOST}", int(sys.argv[1])))
while True:
    own.sendto(own.recv(65536), ("{HOST}", int(sys.argv[2])))
"""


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
def server(arguments):
    """A process that listens on one port and answers to another. Gives it, and a socket to and from it."""
    with bound_socket() as own:
        with bound_socket() as probe:
            port = probe.getsockname()[1]
        process = subprocess.Popen(
            [sys.executable, *arguments(port, own.getsockname()[1])], stderr=subprocess.PIPE, text=True
        )
        try:
            yield process, own, (HOST, port)
        finally:
            process.kill()
            process.wait()


def forestep_run(path):
    limits = [text for name, value in LIMITS.items() for text in (f"--{name.replace('_', '-')}", str(value))]
    start = ["-c", "import forestep.cli as cli; cli.main()", "run", str(path), *limits]
    return server(lambda port, back: [*start, "--source", f"udp:{port}", "--sink", f"udp:{back}", "--skip-leg-lift"])


def latency(path, model, frame, seconds):
    """The two take turns within each sample period, so both wake from the same sleep."""
    rate_hz = next(iter(model.streams.values())).clock.rate_hz
    samples, trips_us = climb(model, frame, rate_hz), {"echo": [], "forestep": []}
    with server(lambda port, back: ["-c", ECHO, str(port), str(back)]) as echo, forestep_run(path) as ours:
        ours[1].recv(65536)  # the watchdog's first command: it is listening
        began_s = time.monotonic()
        for index in range(round(seconds * rate_hz)):
            for turn, (name, (_, own, place)) in enumerate({"echo": echo, "forestep": ours}.items()):
                time.sleep(max(began_s + (index + turn / 2) / rate_hz - time.monotonic(), 0))
                datagram = stamped(samples[index % len(samples)], index / rate_hz)
                drain(own)
                sent_s = time.perf_counter()
                own.sendto(datagram, place)
                own.recv(65536)
                trips_us[name].append(1e6 * (time.perf_counter() - sent_s))
    for name, own in trips_us.items():
        print(f"round trip, {name:9} median {np.median(own):6.0f} us   99% {np.quantile(own, 0.99):6.0f} us")
    print(
        "forestep run",
        f"adds {np.median(trips_us['forestep']) - np.median(trips_us['echo']):.0f} us at the median",
    )


def kilohertz(path, model, frame, seconds):
    samples = climb(model, frame, 1000)
    with forestep_run(path) as (process, own, place):
        own.recv(65536)
        began_s = time.monotonic()
        for index in range(count := round(1000 * seconds)):
            time.sleep(max(began_s + index / 1000 - time.monotonic(), 0))
            own.sendto(stamped(samples[index % len(samples)], index / 1000), place)
            drain(own)
        time.sleep(0.03)
        process.terminate()
        print(f"\n1 kHz: {count} samples sent. `forestep run` says:\n{process.communicate()[1]}")


def soak(model, frame, count):
    """The whole loop, through real sockets, on a clock that does not wait."""
    rate_hz = next(iter(model.streams.values())).clock.rate_hz
    samples, controller = climb(model, frame, rate_hz), forestep.Controller(forestep.load(model), **LIMITS)
    source, peaks_mb = UdpSource("0"), []
    source.open()
    with bound_socket() as own, Outputs([UdpSink(str(own.getsockname()[1]))], controller.command, 200) as outputs:
        loop, began_s = Loop(controller, Wiring(controller, {}, {}), [source], outputs), time.perf_counter()
        for index in range(count):
            own.sendto(stamped(samples[index % len(samples)], index / rate_hz), (HOST, source.port))
            loop.cycle(index / rate_hz)
            own.recv(65536)
            if index % len(samples) == 500:  # the seam between two passes may count as a fault
                loop.arm()
            if (index + 1) % (count // 10) == 0:
                peaks_mb.append(resident_mb())
    source.close()
    took_s = time.perf_counter() - began_s
    print(f"soak: {loop.summary.samples} samples, {loop.summary.assisting} with torque, in {took_s:.0f} s")
    print("resident MB after each tenth:", *(f"{own:.1f}" for own in peaks_mb))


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
        kilohertz(path, model, frame, 2 if given.quick else 10)
        soak(model, frame, given.soak or (20_000 if given.quick else 10_000_000))


if __name__ == "__main__":
    main()
