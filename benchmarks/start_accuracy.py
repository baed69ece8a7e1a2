"""The start studies on real recordings (FORESTEP_DATA), cross-validated, and the same models on altered streams."""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np

import forestep
from forestep.evaluation.views import start as view
from forestep.runtime.pipeline import RawStream
from forestep.runtime.replay import decide
from forestep.training.splits import make_split

EXAMPLES = Path(__file__).parents[1] / "examples"
STUDIES = [
    f"{folder}{variant}"
    for folder, reduced in (("gait-starts", "-back"), ("knee-exercises", "-emg"), ("arm-directions", "-emg"))
    for variant in ("", reduced)
]
WAITS = "stairs-starts"  # its trials are parts of long streams already
FIGURES = ("timing_error", "median_lead_ms", "missed_starts", "false_start_percent", "direction_error", "impulse_error")


def starts_s(decisions):
    return decisions["time_s"][np.diff(decisions["started"], prepend=0) > 0]


def stream_of(dataset, pieces):
    """Pieces of recordings, each (raw, from, to), on one clock. A piece whose `to` comes first runs backwards."""
    streams = {}
    ends_s = np.cumsum([abs(to_s - from_s) for _, from_s, to_s in pieces])
    for name, rate_hz in dataset.rates_hz.items():
        counts = np.diff(np.round(ends_s * rate_hz).astype(int), prepend=0)
        rows = np.vstack(
            [
                raw[name].rows[round(min(a, b) * rate_hz) :][:count][:: 1 if a < b else -1]
                for (raw, a, b), count in zip(pieces, counts, strict=True)
            ]
        )
        streams[name] = RawStream(np.arange(len(rows)) / rate_hz, rows)
    return streams


def on_altered_streams(testing, model):
    """Rest is added by running a trial's own rest backwards and forwards."""
    counts, wholes, onsets_s = Counter(), [], []
    for trial in testing.trials:
        raw, onset_s = testing.raw(trial), trial.labels.onset_s
        whole = raw, 0, min(times_s[-1] for times_s, _ in raw.values()) - 0.01
        onsets_s.append(onset_s + sum(to_s for _, _, to_s in wholes))
        wholes.append(whole)
        rest_s = round(max(onset_s - 0.8, min(0.3, onset_s / 2)) / 0.02) * 0.02
        cut_s, turns = round(rest_s / 0.04) * 0.02, int(np.ceil(2.5 / rest_s))
        altered = {
            2 * turns * rest_s: [(raw, 0, rest_s), (raw, rest_s, 0)] * turns + [whole],
            -cut_s: [(raw, cut_s, whole[2])],
        }
        usual_s = starts_s(decide(model, raw))
        for usual in usual_s[abs(usual_s - onset_s) < 0.5][:1]:
            for shift_s, pieces in altered.items():
                name = "more rest" if shift_s > 0 else "less rest"
                found_s = starts_s(decide(model, stream_of(testing, pieces))) - shift_s
                counts.update({name: int(np.any(abs(found_s - usual) < 0.061)), f"{name} of": 1})
    found_s = starts_s(decide(model, stream_of(testing, wholes)))
    hits = sum(np.any(abs(found_s - onset_s) < 0.5) for onset_s in onsets_s)
    counts.update({"joined": hits, "joined of": len(onsets_s), "further": len(found_s) - hits})
    return counts


def main(studies, models, quick):
    for study in studies:
        folder = Path(os.environ["FORESTEP_DATA"]) / study.removesuffix("-back").removesuffix("-emg").replace(
            WAITS, "stairs"
        )
        dataset = forestep.load_dataset(EXAMPLES / f"{study}.toml", folder)
        for name in models:
            tallies, counts = {}, Counter()
            for fold in make_split(dataset).folds[: 1 if quick else None]:
                model, testing = forestep.train(fold.training(dataset), model=name), fold.testing(dataset)
                tallies |= {
                    t.name: view.score(testing, t, model, decide(model, testing.raw(t))) for t in testing.trials
                }
                if name == "trees" and study != WAITS:
                    counts += on_altered_streams(testing, model)
            summary = view.summarise(dataset, tallies)
            figures, false = summary["pooled"], summary["false_starts"]
            print(f"{study}, {name}:", *(f"{key} {figures[key]:.1f}" for key in FIGURES if figures[key] is not None))
            print(
                "  {} false starts in {:.0f} s of rest: {:.2f} to {:.2f} a minute".format(
                    false["count"], false["rest_s"], *false["interval"]
                ),
                flush=True,
            )
            if summary["direction_unit"] == "%":
                right = np.mean([true == decided for true, decided in summary["true_and_decided"]])
                print(f"  the class is right 200 ms after the onset in {right:.1%} of {figures['trials']:.0f} starts")
            if counts:
                print(
                    "  the start moves by as much, within 60 ms, with more rest in {more rest} of {more rest of} and "
                    "with less in {less rest} of {less rest of}; joined, {joined} of {joined of} are called within "
                    "0.5 s, and {further} others".format_map(counts),
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=[WAITS, *STUDIES])
    parser.add_argument("--model", action="append", help="by default trees and paper-xgboost")
    parser.add_argument("--quick", action="store_true", help="one fold of one study")
    given = parser.parse_args()
    main(given.studies[-1:] if given.quick else given.studies, given.model or ["trees", "paper-xgboost"], given.quick)
