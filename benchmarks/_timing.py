"""Side-by-side timing, and the table that it prints."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def quick_option(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    return parser.parse_args().quick


def real_data():
    if not (folder := os.environ.get("FORESTEP_DATA")):
        sys.exit("Set FORESTEP_DATA to the folder of real recordings.")
    return Path(folder)


def race(contenders, rounds=7):
    """Each function's median seconds. They take turns, so that a busy spell slows them alike."""
    taken = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, function in contenders.items():
            began_s = time.perf_counter()
            function()
            taken[name].append(time.perf_counter() - began_s)
    return {name: statistics.median(seconds) for name, seconds in taken.items()}


def show(what, seconds, count=1):
    """One row: forestep's time for each of `count`, and how many times longer each other contender takes."""

    def readable(value):
        unit, scale = next(pair for pair in (("s", 1), ("ms", 1e3), ("us", 1e6), ("ns", 1e9)) if value * pair[1] >= 1)
        return f"{value * scale:.3g} {unit}" if value * scale < 999 else f"{value * scale:.0f} {unit}"

    ours = seconds["forestep"]
    others = [
        f"{name} {readable(taken_s / count)} ({taken_s / ours:.1f}x)"
        for name, taken_s in seconds.items()
        if name != "forestep"
    ]
    print(f"{what:<52}{readable(ours / count):>9}   {', '.join(others)}", flush=True)


def process(*arguments):
    """A new Python process's seconds, and the peak memory in MB of it and its workers together."""
    import psutil

    began_s, peak = time.perf_counter(), 0
    child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while child.poll() is None:
        try:
            peak = max(peak, sum(process.memory_info().rss for process in (child, *child.children(recursive=True))))
        except psutil.Error:
            continue
        time.sleep(0.05)
    if child.returncode:
        sys.exit(f"failed: {arguments}")
    return time.perf_counter() - began_s, peak / 1e6


FORESTEP = ("-c", "from forestep.cli import main; main()")
