"""Writes simulated ladder climbs as Xsens MT Manager exports them: a text file for each sensor. For the tutorial.

python examples/simulated_exports.py FOLDER
"""

import argparse
from pathlib import Path

import numpy as np

from forestep.simulation.ladder import RATE_HZ, SENSORS, Climber, climb

HEADER = f"// Simulated data\n// Update Rate: {RATE_HZ}Hz\nPacketCounter\tAcc_X\tAcc_Y\tAcc_Z\tGyr_X\tGyr_Y\tGyr_Z"


def main(folder):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(1)
    for person in range(1, 5):
        frame = climb(Climber.random(rng), 30, rng)
        for sensor in SENSORS:
            acc, gyro = (frame.filter(like=f"{sensor}_{part}").to_numpy() for part in ("acc", "gyro"))
            # The sensors' x runs up the limb, as Xsens straps hold them.
            table = np.column_stack([100 + frame.index, acc[:, [1, 2, 0]], np.radians(gyro[:, [1, 2, 0]])])
            path = folder / f"s{person:02}_climb_{sensor}.txt"
            np.savetxt(path, table, ["%05d"] + ["%.6f"] * 6, "\t", header=HEADER, comments="")
    print(f"Wrote 4 simulated people to {folder}, with a file for each of their sensors.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    if (folder := parser.parse_args().folder).exists():
        parser.error(f"{folder} is already there. Remove it, or name another folder.")
    main(folder)
