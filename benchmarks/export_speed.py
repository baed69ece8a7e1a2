"""A whole step from sample to torque in exported C (cc -O2), beside Python's and the first paper's network alone.

    FORESTEP_DATA=... python benchmarks/export_speed.py [--quick] [--models DIR]

A network's time does not depend on its weights, so `--quick` gives the true figure for stream-net.
"""

import statistics
import time

from _exports import Case, arguments, c_rig, told_sides
from _timing import show
from step import paper_network

import forestep

ROWS = 1500


def seconds(function, rows):
    began_s = time.perf_counter()
    for row in rows:
        function(row)
    return (time.perf_counter() - began_s) / len(rows)


def main():
    given, network = arguments(__doc__).parse_args(), paper_network()
    for name in given.only or ("stairs-phase", "stairs-phase-net"):
        case = Case(name, given)
        frame, samples = next(case.walks())
        events, rows = told_sides(c_rig.pushes(frame["time_s"], samples)), samples[:ROWS]
        recognizer = forestep.load(case.model)
        controller = forestep.Controller(forestep.load(case.model), **case.options)
        rounds = [
            {
                "forestep": case.export.on_host(events).cost[1:].mean() / 1e9,
                "Controller.step": seconds(controller.step, rows),
                "Recognizer.step": seconds(recognizer.step, rows),
                "the first paper's network alone on ONNX Runtime": seconds(network, rows[:300]),
            }
            for _ in range(7)
        ]
        show(f"a step of {name} in C", {key: statistics.median(taken[key] for taken in rounds) for key in rounds[0]})


if __name__ == "__main__":
    main()
