"""Stands in for a hip exoskeleton on a simulated wearer, and sends its samples over UDP as JSON. For the tutorial.

python examples/simulated_device.py PORT

The wearer stands still until something listens on that port of this computer, then walks until it stops listening.
"""

import argparse
import json
import socket
import time
from contextlib import suppress

import numpy as np

from forestep.simulation.walker import LABELS, RATE_HZ, Walker, walk

STAND_S, WALK_S = 4, 120
PATIENCE_S = 120  # for a listener


def send(link, sample):
    """False if nobody listens, which the system tells of the sample before."""
    try:
        with suppress(BlockingIOError):
            link.recv(1)
        link.send(json.dumps(sample).encode())
    except ConnectionError:
        return False
    return True


def main(port):
    rng = np.random.default_rng(2)
    frame = walk(Walker.random(rng), [("stand", STAND_S), ("walk", WALK_S), ("stand", 2)], rng)
    samples = frame.drop(columns=["time_s", *LABELS]).round(3).to_dict("records")
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.connect(("127.0.0.1", port))
        link.setblocking(False)
        began_s, sent, heard = time.perf_counter(), 0, 0
        while heard or sent < PATIENCE_S * RATE_HZ:
            time_s = sent / RATE_HZ
            time.sleep(max(began_s + time_s - time.perf_counter(), 0))
            sent += 1
            if send(link, {"time_s": time_s, **samples[heard % len(samples)]}):
                heard += 1
            elif heard > RATE_HZ:
                return
            else:
                heard = 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("port", type=int)
    with suppress(KeyboardInterrupt):
        main(parser.parse_args().port)
