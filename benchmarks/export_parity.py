"""Exported C beside the Python Controller on real recordings: as they are, with mishaps, with wild input under
AddressSanitizer and UndefinedBehaviorSanitizer, and repeated for a week.

    FORESTEP_DATA=... python benchmarks/export_parity.py [--quick] [--models DIR] [--walks 12] [--week]
"""

from importlib.resources import files

import numpy as np
from _assisting import print_header, print_row
from _exports import DEFAULTS, Case, accuracies, arguments, c_rig, dataset, fitted, folder, told_sides

PROFILE = str(files("forestep.control") / "example_profile.toml")
STARTS = "knee-exercises"
WEEK = """
#include <math.h>
#include <stdio.h>
#include "forestep.h"
static forestep_state state;
static float samples[ROWS][FORESTEP_CHANNELS], early[ROWS][FORESTEP_JOINTS];
int main(void) {
    FILE *file = fopen("samples.bin", "rb");
    long laps = (long)(7 * 86400 * RATE_HZ / ROWS) + 1, near = 0, assisted = 0;
    if (!fread(samples, sizeof samples, 1, file)) return 1;
    forestep_init(&state);
    forestep_confirm_sides(&state);
    for (long lap = 0; lap < laps; lap++) {
        for (long row = 0; row < ROWS; row++) {
            uint32_t time_us = (uint32_t)llround(((double)lap * ROWS + row) * 1e6 / RATE_HZ);
            forestep_command command = forestep_step(&state, samples[row], time_us);
            float furthest = 0, most = 0;
            for (int joint = 0; joint < FORESTEP_JOINTS; joint++) {
                if (lap == 10) early[row][joint] = command.torque_nm[joint];
                furthest = fmaxf(furthest, fabsf(early[row][joint] - command.torque_nm[joint]));
                most = fmaxf(most, fabsf(command.torque_nm[joint]));
            }
            if (lap == laps - 1) near += furthest < 0.1f, assisted += most > 1;
        }
    }
    printf("after %ld laps, %.2f%% of rows are within 0.1 Nm of lap 10, and %.0f%% have torque", laps,
           100.0 * near / ROWS, 100.0 * assisted / ROWS);
}
"""


def both(case, events):
    events = told_sides(events)
    return case.export.on_host(events), c_rig.in_python(case.model, case.options, events)


def near(found, wanted):
    return np.abs(found.torques - wanted.torques).max(1) < 0.1


def as_recorded(case, walks):
    rows, assisted, right = [], [], ([], [])
    for number, (frame, samples) in enumerate(case.walks(walks)):
        # Every other walk of the exoskeleton is on its own ragged clock.
        times_s = frame["device_stamp"] / 1000 if "device_stamp" in frame and number % 2 else frame["time_s"]
        results = both(case, c_rig.pushes(times_s, samples))
        rows.append(near(*results))
        assisted.append(np.abs(results[1].torques).max(1) > 1)
        for side, result in zip(right, results, strict=True):
            side.append(case.right(frame, result.decisions[1:]))
    in_c, in_python = map(accuracies, right)
    rows, assisted = np.concatenate(rows), np.concatenate(assisted)
    gap = max(abs(in_c[key] - in_python[key]) for key in in_c)
    print_row(case.name, str(len(rows)), f"{100 * assisted.mean():.0f}", f"{100 * rows.mean():.3f}", f"{gap:.3f}")


def in_mid_gait(case, frame, samples):
    """A row with torque, and the walk up to 5 s after it."""
    torques = case.export.on_host(told_sides(c_rig.pushes(frame["time_s"], samples))).torques[1:]
    if not len(assisted := np.flatnonzero(np.abs(torques).max(1) > 3)):
        return None
    at = assisted[len(assisted) // 8]
    end = np.searchsorted(frame["time_s"], frame["time_s"][at] + 5)
    return frame["time_s"].to_numpy(float)[:end], samples[:end], at


def with_mishaps(case, walks):
    moments = list(filter(None, (in_mid_gait(case, *walk) for walk in case.walks(walks))))
    for name, mishap in c_rig.MISHAPS.items():
        pairs = [both(case, mishap(times_s.copy(), samples.copy(), at)) for times_s, samples, at in moments]
        alike = sum((c.states[-1], c.reasons[-1]) == (python.states[-1], python.reasons[-1]) for c, python in pairs)
        share = 100 * np.concatenate([near(*pair) for pair in pairs]).mean()
        print_row(case.name, name, f"{alike} of {len(pairs)}", f"{share:.2f}")
    return moments


def with_wild_input(case, moments, seeds):
    checked, count = c_rig.Export(case.model, case.options, case.folder("checked"), checks_bounds=True), 0
    for seed in range(seeds):
        times_s, samples, at = moments[seed % len(moments)]
        events = c_rig.wild(told_sides(c_rig.pushes(times_s, samples)), np.random.default_rng(seed), at)
        results = checked.on_host(events, ["-O1", *c_rig.SANITIZERS])
        c_rig.assert_within_limits(events, results, case.options, 1 / case.model.decision_rate_hz)
        count += len(events)
    print(f"{case.name}: {seeds} wild runs of {count} calls in all kept to the peak and the slew, with no report")


def for_a_week(case):
    """A walk's end is joined to its own beginning where the two are most alike, so that the seam is no fault."""
    _, samples = next(case.walks())
    scaled = samples / samples.std(0)
    end = len(samples) // 2 + np.argmin(np.square(scaled[len(samples) // 2 :] - scaled[0]).sum(1))
    place, (stream,) = case.export.folder, case.model.streams.values()
    samples[:end].astype(np.float32).tofile(place / "samples.bin")
    (place / "week.txt").write_text(WEEK)
    sizes = f"-DROWS={end}", f"-DRATE_HZ={stream.clock.rate_hz!r}"
    c_rig.run("cc", "-O2", *sizes, *case.export.sources, "-x", "c", "week.txt", "-lm", "-o", "week", cwd=place)
    print(f"{case.name}, a week without a pause: {c_rig.run('./week', cwd=place)}")


def starts(given, most):
    """Two streams: IMUs at 148 Hz, and raw EMG at 1259 Hz."""
    model, whole = fitted(STARTS, STARTS, "trees", {}, given), dataset(STARTS)
    export, unseen = c_rig.Export(model, {}, folder(STARTS)), whole.subjects[::3]
    trials = [trial for trial in whole.trials if trial.subject in unseen]
    alike, called = [], 0
    for trial in trials[:: -(-len(trials) // most)]:
        events = c_rig.merged(whole.raw(trial))
        found, wanted = export.on_host(events), c_rig.in_python(model, {}, events)
        direction = [output.target for output in model.outputs].index("direction")
        ways = (result.decisions[result.starts > 0, direction] for result in (found, wanted))
        alike.append(np.array_equal(found.starts, wanted.starts) and np.array_equal(*ways))
        called += wanted.starts.any()
    print(f"{STARTS}: {sum(alike)} of {len(alike)} trials start at the same sample, the same way; {called} start")


def main():
    parser = arguments(__doc__)
    parser.add_argument("--walks", type=int, default=12, help="of each data set; a third as many get each mishap")
    parser.add_argument("--week", action="store_true", help="also run the first model for a week of samples")
    given = parser.parse_args()
    cases, walks = [Case(name, given) for name in given.only or DEFAULTS], 3 if given.quick else given.walks
    print_header("model", "rows", "with torque, %", "within 0.1 Nm, %", "largest gap in accuracy, points")
    for case in cases:
        as_recorded(case, walks)
        if any(output.quantity == "stride" for output in case.model.outputs):
            as_recorded(case.with_law("profile", PROFILE), walks // 3)
        as_recorded(case.with_law("switch", "switch"), walks // 3)
    print_header("model", "mishap", "end in the same state, for the same reasons", "within 0.1 Nm, %")
    moments = [with_mishaps(case, walks // 3) if case.model.about["model"] == "trees" else None for case in cases]
    print()
    for case, found in zip(cases, moments, strict=True):
        if found:
            with_wild_input(case, found, 2 * walks)
    starts(given, 2 * walks)
    if given.week:
        for_a_week(cases[0])


if __name__ == "__main__":
    main()
