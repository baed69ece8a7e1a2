"""`personalise` and `label` for the state task."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forestep import readers
from forestep.calibration.inputs import signal_columns, signals
from forestep.calibration.preparing import recording_name
from forestep.dataset.dataset import Dataset, Trial
from forestep.dataset.label_files import as_csv
from forestep.dataset.phase_rule import phase_track, shown_signal
from forestep.dataset.sources import from_column
from forestep.dataset.state import state_task
from forestep.dataset.strides import strides_by_rule
from forestep.dataset.track import Series, Track
from forestep.errors import ForestepError, about
from forestep.files import PathLike
from forestep.intake.load import load_dataset
from forestep.loading.opening import RecordingLike, as_recording
from forestep.recording import Recording
from forestep.report.style import COLOURS, INK, class_legend, draw_classes, new_strip
from forestep.runtime.model import Model, device_study
from forestep.runtime.pipeline import Raw
from forestep.study.sensors import Sensor
from forestep.study.sensors.angle import Angle
from forestep.study.sensors.imu import Imu
from forestep.study.study import read_study
from forestep.training.state import personal
from forestep.workflows.tasks import Adapted, as_stream

labelled_recordings = load_dataset


def adapted(model: Model, sources: list[RecordingLike], raws: Iterable[Raw], trials: PathLike | None) -> Adapted:
    if trials is not None:
        raise ForestepError("a table of trials is for a model of starts. Phases and strides are labelled by rule.")
    with about(recording_name(sources[0]) if len(sources) == 1 else "the recordings"):
        lessons = [
            (raw, _by_rule(model, raw) | _from_columns(model, source, raw))
            for source, raw in zip(sources, raws, strict=True)
        ]
        return personal.adapted(model, lessons)


def _from_columns(model: Model, source: RecordingLike, raw: Raw) -> dict[str, Series]:
    """The numbers and cycles whose column, or switch, the wearer's recording has."""
    targets = state_task(read_study(model.about["study"])).of_kind("number", "cycle")
    if not (targets := {name: target for name, target in targets.items() if target.column or target.switch}):
        return {}
    name, stream = next(iter(model.streams.items()))
    rate_hz = (len(raw[name].times_s) - 1) / np.ptp(raw[name].times_s)  # for a file that has no clock
    recording = as_recording(source, recording_name(source), stream.channels, rate_hz, device_study(model))
    present = [channel for one in recording.streams.values() for channel in one.channels]
    return {
        name: from_column(recording, target)
        for name, target in targets.items()
        if any(readers.find_channel([one], str(target.column or target.switch)) is not None for one in present)
    }


def _by_rule(model: Model, raw: Raw) -> dict[str, Track | Series]:
    """From the signals as the model sees them, so that a calibration counts for the labels too."""
    study, streams = read_study(model.about["study"]), {}
    sensors: dict[str, Sensor] = {}
    for name, stream in model.streams.items():
        streams[name] = as_stream(name, stream.signals, *signals(stream, raw[name]))
        for sensor in (study.sensors[worn] for worn in stream.sensors):
            name_and_delay: dict[str, Any] = {"name": sensor.name, "delay_ms": sensor.delay_ms}
            if isinstance(sensor, Angle):
                sensors[sensor.name] = Angle(column="{sensor}.angle", unit="deg", flexion="positive", **name_and_delay)
            elif isinstance(sensor, Imu) and sensor.oriented and len(signal_columns(stream, f"{sensor.name}.gyro_")):
                gyro = "{sensor}.gyro_{axis}"
                sensors[sensor.name] = Imu(gyro=gyro, gyro_unit="deg/s", sagittal="z", up="y", **name_and_delay)
    labels: dict[str, Track | Series] = {}
    for name, target in state_task(study).targets.items():
        # The wearer's recording need not begin at rest, as those of the study did.
        given = Recording("", streams), target.model_copy(update={"rest_s": None}), sensors
        if target.is_phase:
            with about(f"target {name}"):
                labels[name] = phase_track(*given)
        elif name in model.about.get("strides_by_rule", ()):
            with suppress(ForestepError):  # the rule may have read a sensor that served only the labels
                labels[name] = strides_by_rule(*given)
    return labels


def label_file(dataset: Dataset, trial: Trial) -> bytes:
    targets = state_task(dataset.study).targets
    return as_csv(
        trial.labels.tracks, {name: one for name, one in trial.labels.series.items() if targets[name].is_stride}
    )


def label_figure(dataset: Dataset, trial: Trial) -> Figure:
    tracks, targets = trial.labels.tracks | trial.labels.series, state_task(dataset.study).targets
    duration_s = max(np.ptp(track.times_s) for track in tracks.values())
    figure, rows = new_strip(duration_s, 0.6 + 2.2 * len(tracks), len(tracks), (0.7, 0.4, 0.55), hspace=0.3)
    for axes, (name, track) in zip(rows, tracks.items(), strict=True):
        signal_name, signal = shown_signal(dataset, trial, targets[name], track.times_s)
        axes.plot(track.times_s, signal, color=INK, lw=0.8)
        if isinstance(track, Series):
            (beside := axes.twinx()).plot(track.times_s, track.values, color=COLOURS[0], lw=1.2)
            beside.set_ylabel(
                "% of a stride" if targets[name].is_stride else targets[name].unit or "", color=COLOURS[0]
            )
        else:
            band: dict[str, Any] = {"alpha": 0.4, "transform": axes.get_xaxis_transform()}
            draw_classes(axes, track.times_s, track.codes, track.classes, (0, 1), **band)
            class_legend(axes, track.classes)
        source = "rule-derived" if targets[name].by_rule else "as given"
        simulated = ", simulated data" * dataset.study.recordings.simulated
        axes.set_title(f"{trial.name}: {name} ({source}{simulated})", loc="left", y=1)
        axes.set_ylabel(signal_name, fontsize=8)
        axes.set_xlim(track.times_s[0], track.times_s[-1])
    return figure
