"""The page's words: the state and its reasons, each decision, and each sensor's health."""

import math
from itertools import chain
from typing import NamedTuple

import numpy as np

from forestep.control.reasons import advice
from forestep.errors import listed, printable
from forestep.page.history import History
from forestep.page.messages import STOPPED, Decision, Device, Marking, Step, Tuning
from forestep.runtime.model import Output

_ASSISTED_WITHIN_S = 1.5  # torque passes through zero in every stride, which is no pause in the assistance
_SILENT_AFTER_S = 0.5
_FLAT_AFTER_S = 2.0  # a sensor's noise changes its reading long before this
_FAULT_SHOWN_S = 60.0  # a fault that passed by itself is too brief to read


class Banner(NamedTuple):
    tone: str  # "good", "idle", "wait" or "bad"
    headline: str
    why: str = ""
    what_to_do: str = ""


class Chip(NamedTuple):
    tone: str
    text: str


class Tile(NamedTuple):
    value: str
    detail: str
    confidence: float


def banner(history: History) -> Banner:
    if history.device is not None and history.step is not None and history.tuning is not None:
        return _running(history, history.device, history.step, history.tuning)
    if history.frame is not None and history.frame.marking is not None:
        return _recording(history, history.frame.marking, history.frame.time_s)
    return Banner("wait", "Starting")


def _running(history: History, device: Device, step: Step, tuning: Tuning) -> Banner:
    why = sentence("; ".join(step.reasons))
    what_to_do = " ".join(dict.fromkeys(advice(reason) for reason in step.reasons)).strip()
    if step.state == "disarmed":
        headline = "Stopped" if step.reasons == (STOPPED,) else "Disarmed"
        return Banner("bad", headline, why, what_to_do or advice(STOPPED))
    if step.state != "active":
        return Banner("bad" if step.state == "fault" else "wait", step.state.capitalize(), why, what_to_do)
    if np.nan_to_num(history.torques.since(step.time_s - _ASSISTED_WITHIN_S)[1]).any():
        return Banner("good", "Assisting", why or f"Up to {tuning.peak_nm:g} Nm.", what_to_do)
    if step.reasons:
        return Banner("idle", "No torque", why, what_to_do)
    if not device.gives_torque:
        decided = zip(device.decisions, history.decisions, strict=True)
        started = any(decision.value for output, decision in decided if output.kind == "flag")
        return Banner("good", "Started") if started else Banner("idle", "Ready", "No movement has started.")
    if not tuning.peak_nm or not any(tuning.gains.values()):
        return Banner("idle", "No torque", "The peak or the gains are at zero.", "Raise them slowly.")
    if device.mode is not None and (mode := history.decisions[device.mode].value) and not tuning.modes.get(str(mode)):
        why = printable(f'The mode is "{mode}", which is not assisted.')
        return Banner("idle", "No torque", why, "To assist it, tick it under Modes.")
    why = "The law asks for none, or the model is not sure enough of the motion."
    return Banner("idle", "No torque", why, "Walk on at a steady pace, and look at the confidence below.")


def _recording(history: History, marking: Marking, now_s: float) -> Banner:
    if not any(len(trace.since(now_s - _SILENT_AFTER_S)[0]) for trace in history.signals.values()):
        return Banner("bad", "No samples", "Nothing is coming from the sensors.", "Check the sender and its address.")
    if marking.waiting_to_begin:
        return Banner("wait", "Ready", "The script has not begun.", "Press Begin when the wearer is ready.")
    minutes, seconds = divmod(int(now_s - (history.first_sample_s or now_s)), 60)
    so_far = f"Recording for {minutes}:{seconds:02}."
    if marking.prompt:
        activity, _, time_left = printable(marking.prompt).partition(", ")
        return Banner("good", activity, sentence(time_left), so_far)
    if marking.activity:
        return Banner("good", printable(marking.activity), so_far)
    return Banner("good", "Recording", so_far, "Mark each activity as the wearer begins it.")


def tile(output: Output, decision: Decision) -> Tile:
    value, confidence, interval = decision
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return Tile("none", "", 0)
    if isinstance(value, str):
        text = printable(value)
    elif output.kind == "flag":
        text = "yes" if value else "no"
    else:
        text = f"{math.floor(value)}%" if output.quantity == "stride" else f"{value:.3g}"
    if confidence is not None and math.isfinite(confidence):
        return Tile(text, f"{confidence:.0%} sure", round(confidence, 2))
    return Tile(text, "from {:.3g} to {:.3g}".format(*interval) if interval else "", 0)


def chips(history: History) -> list[Chip]:
    """Each sensor's health, each sender's rate, and the latency."""
    if (frame := history.frame) is None:
        return []
    found = [_sensor(history, name, frame.faults) for name in history.device.sensors] if history.device else []
    for name, rate_hz, lost in frame.senders:
        tone = "bad" if not rate_hz > 0 else "wait" if lost else "idle"
        found.append(Chip(tone, f"{name}: {rate_hz:.0f} Hz, {lost} lost"))
    if history.device is None:
        found += _still_channels(history, frame.time_s)
    elif latencies_s := list(chain.from_iterable(history.latencies_s)):
        median_ms, high_ms = 1000 * np.quantile(latencies_s, [0.5, 0.99])
        found.append(Chip("idle", f"latency {median_ms:.2f} ms, 99% within {high_ms:.2f} ms"))
    if (fault := history.last_fault) is not None and 1 < (ago_s := frame.time_s - fault.time_s) < _FAULT_SHOWN_S:
        found.append(Chip("wait", f"fault {ago_s:.0f} s ago: {'; '.join(fault.reasons)}"))
    return [Chip(tone, printable(text)) for tone, text in found]


def _sensor(history: History, name: str, faults: tuple[str, ...]) -> Chip:
    if not history.deciding:
        return Chip("bad", f"{name}: no data")
    if found := [fault.removeprefix(f"{name}: ") for fault in faults if fault.startswith(f"{name}: ")]:
        return Chip("bad", f"{name}: {', '.join(found)}")
    return Chip("good", f"{name}: ok")


def _still_channels(history: History, now_s: float) -> list[Chip]:
    """Without a model there are no limits to check a sensor against, but a dead one still shows."""
    silent, flat = [], []
    for name, (trace, column) in history.channels.items():
        values = trace.since(now_s - _FLAT_AFTER_S)[1][:, column]
        if not np.isfinite(values).any():
            silent.append(name)
        elif np.nanmin(values) == np.nanmax(values) and trace.times_s[0] < now_s - _FLAT_AFTER_S:
            flat.append(name)
    found = [Chip("bad", f"no numbers: {listed(silent)}")] * bool(silent)
    found += [Chip("wait", f"not changing: {listed(flat)}")] * bool(flat)
    return found or [Chip("good", f"all {len(history.channels)} channels are changing")] * bool(history.channels)


def sentence(text: str) -> str:
    """A user's name at the start keeps its case."""
    text = printable(text).rstrip(".")
    first_word = text.partition(" ")[0]
    return text and f"{text[0].upper() + text[1:] if first_word.isalpha() else text}."
