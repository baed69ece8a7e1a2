"""Counts health's alarms on every clean real recording, and times its answer to faults written into stair ascent.

    FORESTEP_DATA=... python benchmarks/live_health.py [--quick]

Limits are always fitted on other people (on other trials for the one-person set).
"""

import argparse
import os
import sys
from pathlib import Path

import numpy as np

import forestep
from forestep.runtime.pipeline import RawStream
from forestep.signals.faults import BRIEF, NO_FAULT, Fault
from forestep.training.limits.health import fit_health, health_extremes

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from control.faults import SENSOR_FAULTS

EXAMPLES = Path(__file__).parents[1] / "examples"
STUDIES = {
    "stairs-assist": "stairs",
    "gait-starts": "gait-starts",
    "knee-exercises": "knee-exercises",
    "arm-directions": "arm-directions",
    "arm-directions-emg": "arm-directions",
}
FOLDS = 4
FOUND_WITHIN_S = 0.16  # later than this, a ramp from 10 Nm at 200 Nm/s no longer ends within 0.2 s


def alarms(health, raw, also=0):
    rows = np.array(raw.rows, np.float64, order="C")
    out = health.run(health.new_state(rows.shape[1]), np.array(raw.times_s, np.float64), rows)[1]
    return np.bitwise_or.reduce(out[:, rows.shape[1] :].astype(int), axis=1) & ((~NO_FAULT & ~BRIEF).value | also)


def held_out(dataset, stream):
    """Each trial, its rows, and limits that were fitted without its person."""
    raws = {trial: dataset.raw(trial)[stream] for trial in dataset.trials}
    owner = {trial: trial.subject if len(dataset.subjects) > 1 else trial.name for trial in raws}
    unfitted = dataset.streams[stream].inputs[0]
    extremes = {trial: health_extremes(unfitted, raw) for trial, raw in raws.items()}
    for fold in range(FOLDS):
        tested = sorted(set(owner.values()))[fold::FOLDS]
        health = fit_health(unfitted, [extremes[t] for t in raws if owner[t] not in tested])
        yield from ((trial, raw, health) for trial, raw in raws.items() if owner[trial] in tested)


def count_alarms(study, dataset):
    for stream in dataset.streams:
        found, minutes = [], 0.0
        for trial, raw, health in held_out(dataset, stream):
            minutes += (raw.times_s[-1] - raw.times_s[0]) / 60
            if bits := int(np.bitwise_or.reduce(alarms(health, raw))):
                found.append(f"{trial.name} ({', '.join(Fault(bits).reasons)})")
        print(f"{study}, {stream}: {len(found)} of {len(dataset.trials)} recordings, {minutes:.0f} min.", *found)


def time_faults(dataset, per_recording):
    rng, delays_s = np.random.default_rng(0), {}
    for trial, raw, health in held_out(dataset, next(iter(dataset.streams))):
        climbing = np.flatnonzero(trial.labels.in_focus(raw.times_s))
        starts = climbing[(climbing > 150) & np.isin(climbing + 60, climbing) & np.isin(climbing - 60, climbing)]
        for at in rng.choice(starts, min(per_recording, len(starts))):
            for name, fault in SENSOR_FAULTS.items():
                for scope, sensors in (("one", [rng.integers(4)]), ("all", range(4))):
                    if fault.reason == "missing":  # the bridge's to flag, after a fixed time
                        continue
                    times_s, rows = raw.times_s[at - 150 : at + 60], raw.rows[at - 150 : at + 60].astype(float)
                    for sensor in sensors:
                        fault.spoil(rows[150:, 6 * sensor : 6 * sensor + 6], rng)
                    flagged_s = (
                        times_s[150:][alarms(health, RawStream(times_s, rows), Fault.MOTIONLESS.value)[150:] > 0]
                        - times_s[150]
                    )
                    delays_s.setdefault((name, scope), []).append(flagged_s.min(initial=np.inf) - fault.counts_after_s)
    print(f"\n{'fault in stair ascent':26}{'in':5}{'cases':>6}{f'found in {FOUND_WITHIN_S} s':>17}{'in 0.5 s':>10}")
    for (name, scope), delays in delays_s.items():
        shares = [100 * np.mean(np.array(delays) <= limit_s) for limit_s in (FOUND_WITHIN_S, 0.5)]
        print(f"{name:26}{scope:5}{len(delays):6}{shares[0]:16.1f}%{shares[1]:9.1f}%")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="stairs only, and fewer faults")
    quick = parser.parse_args().quick
    for study, folder in reversed(list(STUDIES.items())[: 1 if quick else None]):
        dataset = forestep.load_dataset(EXAMPLES / f"{study}.toml", Path(os.environ["FORESTEP_DATA"]) / folder)
        count_alarms(study, dataset)
    time_faults(dataset, 1 if quick else 5)


if __name__ == "__main__":
    main()
