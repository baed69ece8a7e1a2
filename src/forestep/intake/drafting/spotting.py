"""Which columns are which sensor, going by their names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from forestep import readers
from forestep.intake.drafting.vocabulary import identifier, limb_of, side_of, words
from forestep.loading.assembly import streams_of
from forestep.readers.names import split_unit
from forestep.recording import Recording, Stream
from forestep.study.study import UNANSWERED
from forestep.units import known_factor

_PARTS = {
    "acc": re.compile(r"linear_acceleration|acc(?:el(?:er(?:ometer|ation))?)?|(?<![a-z])a(?=_?\{)", re.IGNORECASE),
    "gyro": re.compile(r"angular_?vel(?:ocity)?|gyr(?:o(?:scope)?)?|(?<![a-z])[gw](?=_?\{)", re.IGNORECASE),
}
_FORCE = re.compile(r"force(?!.*_p\{)|(?<![a-z])f\d?_?\{", re.IGNORECASE)
_MUSCLE = re.compile(r"emg|rectus|vastus|tibialis|gastroc|soleus|hamstring|biceps|glute|semiten", re.IGNORECASE)
_LABEL = re.compile(r"act|activity|label|labels|mode|class|state|phase|task")
_ANGLE_WORDS = {"angle", "angles", "flexion", "flex", "enc", "encoder"}
_NOT_FLEXION = {
    "y",
    "z",
    "adduction",
    "rotation",
    "moment",
    "force",
    "power",
    "speed",
    "vel",
    "velocity",
    "beta",
    "acc",
}
_LEAST_EMG_HZ = 400  # slower than this it is an envelope, as raw EMG reaches 200 Hz and more
_MOST_CLASSES = 30


@dataclass
class Spotted:
    """A sensor's table in the study: its keys, each with a comment."""

    kind: str
    name: str
    stream: str | None  # set where other streams have the same columns
    columns: dict[str, list[str]]  # by part
    keys: dict[str, tuple[Any, str]] = field(default_factory=dict)

    def found_in(self, recording: Recording, part: str) -> tuple[Stream, list[int]] | None:
        for stream in streams_of(recording, self.stream) if self.stream else recording.streams.values():
            indices = [readers.find_channel(stream.channels, column) for column in self.columns[part]]
            if None not in indices:
                return stream, [index for index in indices if index is not None]
        return None

    def stated_unit(self, recording: Recording, part: str, quantity: str) -> str | None:
        found = self.found_in(recording, part)
        unit = found and found[0].units[found[1][0]]
        return unit if unit and known_factor(unit, quantity) else None


def spotted(recordings: Sequence[Recording], parts: Sequence[str]) -> list[Spotted]:
    """The sensors that every one of these recordings has. `parts` are the study's [streams]."""
    first, found = recordings[0], []
    for stream in first.streams.values():
        sensors = [*_imus(stream), *_angles(stream, recordings), *_muscles(stream), *_forces(stream)]
        for sensor in sensors:
            column = next(iter(sensor.columns.values()))[0]
            holders = [
                other for other in first.streams.values() if readers.find_channel(other.channels, column) is not None
            ]
            part = next((part for part in parts if stream in streams_of(first, part)), None)
            sensor.stream = (
                (part if part and len(streams_of(first, part)) == 1 else stream.name) if len(holders) > 1 else None
            )
            if not sensor.name:
                alone = sum(other.kind == sensor.kind for other in sensors) == 1
                sensor.name = (limb_of(stream.name) or part or identifier(stream.name)) if alone else ""
                sensor.name = sensor.kind if sensor.name in ("", "table") else sensor.name
            if all(sensor.found_in(recording, part) for recording in recordings for part in sensor.columns):
                found.append(sensor)
    names = [sensor.name for sensor in found]
    for index, sensor in enumerate(found):
        if earlier := names[:index].count(sensor.name):
            sensor.name += f"_{earlier + 1}"
    return found


def _triples(stream: Stream, axes: str = "xyz") -> dict[str, list[str]]:
    """Columns whose names differ only in the axis, by their pattern."""
    bare = {split_unit(channel)[0].casefold(): split_unit(channel)[0] for channel in stream.channels}
    found = {}
    for name in bare.values():
        for match in re.finditer("[xX]", name):
            pattern = f"{name[: match.start()]}{{axis}}{name[match.end() :]}"
            columns = [pattern.replace("{axis}", axis).casefold() for axis in axes]
            if all(column in bare for column in columns):
                found[pattern] = [bare[column] for column in columns]
    return found


def _imus(stream: Stream) -> Iterator[Spotted]:
    by_id: dict[str, Spotted] = {}
    for pattern, columns in _triples(stream).items():
        for part, expression in _PARTS.items():
            if expression.search(pattern) and not re.search(r"free|uncal|_wr_", pattern, re.IGNORECASE):
                rest = re.sub(r"_LN|_CAL", "", expression.sub(" ", pattern, 1).replace("{axis}", " "))
                sensor = by_id.setdefault(identifier(rest), Spotted("imu", limb_of(rest) or identifier(rest), None, {}))
                sensor.columns[part], sensor.keys[part] = columns, (pattern, "")
                break
    yield from by_id.values()


def _angles(stream: Stream, recordings: Sequence[Recording]) -> Iterator[Spotted]:
    for channel, unit in zip(stream.channels, stream.units, strict=True):
        if (joint := _flexing_joint(channel, unit)) is None:
            continue
        side = side_of(channel, joint)
        sensor = Spotted("angle", f"{side}_{joint}" if side else joint, None, {"angle": [channel]})
        found = filter(None, (sensor.found_in(recording, "angle") for recording in recordings))
        values = np.concatenate([holder.values[:, index] for holder, (index,) in found])
        if not len(values := values[np.isfinite(values)]) or not np.ptp(values):
            continue
        low, high = np.quantile(values, [0.02, 0.98])
        span, likely_unit = f"it runs from {low:.3g} to {high:.3g}", "deg" if 7 < high - low < 200 else UNANSWERED
        flexion = _flexion_sign(channel, joint, low, high)
        sensor.keys = {
            "column": (channel, ""),
            "unit": (unit, "") if unit else (likely_unit, f'{span}: "deg" or "rad"'),
            "flexion": (flexion, f'which way is flexion, "positive" or "negative"; {span}'),
        }
        yield sensor


def _flexing_joint(channel: str, unit: str | None) -> str | None:
    """The joint, where a column is a hip's or a knee's angle of flexion."""
    parts = words(split_unit(channel)[0])
    named = _ANGLE_WORDS.intersection(parts) or (len(parts) <= 3 and channel.endswith("/X"))
    if _NOT_FLEXION.intersection(parts) or not (known_factor(unit, "angle") if unit else named):
        return None
    return next((joint for joint in ("hip", "knee") if any(word.endswith(joint) for word in parts)), None)


def _flexion_sign(channel: str, joint: str, low: float, high: float) -> str:
    """A joint flexes much further than it extends, counted from a straight leg, which may also be 180."""
    starts_near_zero = min(abs(low), abs(high)) < 0.5 * (high - low)
    if starts_near_zero and (high > 2 * abs(low) or -low > 2 * abs(high)):
        return "positive" if high > -low else "negative"
    if joint == "hip" and ("flexion" in words(channel) or channel.endswith(("Angles/X", "Angles.x"))):
        return "positive"  # as OpenSim and Plug-in Gait define it
    return UNANSWERED


def _muscles(stream: Stream) -> Iterator[Spotted]:
    if (stream.rate_hz or _LEAST_EMG_HZ) < _LEAST_EMG_HZ:
        return
    for channel, unit, values in zip(stream.channels, stream.units, stream.values.T, strict=True):
        # Delsys users name a sensor "EMG 01", which then stands before its other channels too.
        last_part = channel.rpartition("/")[2]
        named = (
            _MUSCLE.search(last_part)
            or "emg" in stream.name.lower()
            or (last_part.isdigit() and _MUSCLE.search(channel))
        )
        if (
            (named or unit in ("mV", "uV"))
            and not any(part.search(last_part) for part in _PARTS.values())
            and np.nan_to_num(values).any()
        ):
            keys = {"column": (channel, "")} | ({"unit": (unit, "")} if unit and known_factor(unit, "voltage") else {})
            yield Spotted("emg", identifier(split_unit(channel)[0]), None, {"emg": [channel]}, keys)


def _forces(stream: Stream) -> Iterator[Spotted]:
    if stream.name.endswith("analog"):  # a C3D file's raw channels, which its plates stream has in the lab's frame
        return
    for pattern, columns in (_triples(stream, "xy") | _triples(stream)).items():
        first = readers.find_channel(stream.channels, columns[0]) or 0
        unit = stream.units[first]
        if _FORCE.search(pattern) and (unit is None or known_factor(unit, "force")) and stream.values[:, first].any():
            keys = {
                "force": (pattern if len(columns) == 3 else columns, ""),
                "force_unit": (unit or UNANSWERED, "" if unit else '"N" or "kN"'),
            }
            if len(columns) == 3:
                loads = [
                    np.nanmean(np.abs(stream.values[:, readers.find_channel(stream.channels, name)]))
                    for name in columns
                ]
                up = "xyz"[int(np.argmax(loads))]
                keys |= {
                    "up": (f"+{up}", "the axis with the most load"),
                    "forward": (UNANSWERED, 'the way that the wearer faces, such as "+x"'),
                }
            yield Spotted("force", identifier(pattern.replace("{axis}", "")), None, {"force": columns}, keys)


def label_columns(recordings: Sequence[Recording]) -> dict[str, list[str]]:
    """Columns that every recording has and that hold a few classes, with those classes."""
    found: dict[str, list[set[str]]] = {}
    for recording in recordings:
        for stream in recording.streams.values():
            for name, column in stream.text.items():
                found.setdefault(name, []).append(set(filter(None, column)))
            for name, values in zip(stream.channels, stream.values.T, strict=True):
                if _LABEL.fullmatch(name.lower()):
                    found.setdefault(name, []).append(
                        {f"{value:g}" for value in np.unique(values[np.isfinite(values)])[:99]}
                    )
    classes = {name: sorted(set.union(*held)) for name, held in found.items() if len(held) == len(recordings)}
    # A column of who was recorded is no label, and its values stay out of the study.
    personal = re.compile(r"subject|name|person|participant|patient|operator", re.IGNORECASE)
    return {
        name: held for name, held in classes.items() if 2 <= len(held) <= _MOST_CLASSES and not personal.search(name)
    }
