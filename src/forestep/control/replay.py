"""A Controller's commands for a whole recording, by its own kernels and much faster than sample by sample."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from forestep.control.controller import Controller
from forestep.control.core import CHANGED, command, decide, hear
from forestep.control.reasons import State
from forestep.control.supervisor import arm
from forestep.kernels import bare_kernel
from forestep.runtime.pipeline import REPLAY_WINDOW_S, Raw
from forestep.signals.block import Indices, Rows, Times


class Commands(NamedTuple):
    """One for each row of the model's first stream."""

    times_s: Times
    torques: Rows  # in Nm, with a column for each of the Controller's joints
    states: NDArray[np.int64]  # each a `State`


def replay(controller: Controller, raw: Raw, *, attended: bool = False) -> Commands:
    """Goes on from the Controller's present state, and ends with its `command` and `faults` up to date.

    If `attended`, someone arms it again as soon as a fault is over.
    """
    names = list(controller.recognizer.streams)
    # A bad stamp stays in the place where it came.
    order_s = {name: np.maximum.accumulate(np.nan_to_num(raw[name].times_s, nan=-np.inf)) for name in names}
    windows = {name: np.nan_to_num(np.floor(times_s / REPLAY_WINDOW_S)) for name, times_s in order_s.items()}
    found = [Commands(np.empty(0), np.empty((0, len(controller.joints))), np.empty(0, np.int64))]
    for window in np.unique(np.concatenate([np.unique(numbers) for numbers in windows.values()])):
        parts = {name: _part(windows[name], window) for name in names}
        streams = np.repeat(np.arange(len(names)), [part.stop - part.start for part in parts.values()])
        order = np.argsort(np.concatenate([order_s[name][part] for name, part in parts.items()]), kind="stable")
        run = _in_steps if callable(controller.settings.law) else _at_once
        made = run(controller, raw, parts, streams[order], order, attended)
        found.append(Commands(*(column[streams[order] == 0] for column in made)))
    controller.core.state["supervisor"]["changed"] = True
    controller.push(names[0], [])
    return Commands(*map(np.concatenate, zip(*found, strict=True)))


def _part(windows: Times, window: float) -> slice:
    return slice(np.searchsorted(windows, window, "left"), np.searchsorted(windows, window, "right"))


def _in_steps(
    controller: Controller, raw: Raw, parts: dict[str, slice], streams: Indices, order: Indices, attended: bool
) -> Commands:
    """A law that is a Python function needs each Intent."""
    samples = [(name, row) for name, part in parts.items() for row in range(part.start, part.stop)]
    made = []
    for name, row in map(samples.__getitem__, order):
        if attended:
            controller.arm()
        made.append(controller.push(name, raw[name].rows[row : row + 1], raw[name].times_s[row]))
    times_s, torques, states = zip(*((one.time_s, one.torques, State[one.state.upper()]) for one in made), strict=True)
    return Commands(np.array(times_s), np.array(torques), np.array(states))


def _at_once(
    controller: Controller, raw: Raw, parts: dict[str, slice], streams: Indices, order: Indices, attended: bool
) -> Commands:
    recognizer, count = controller.recognizer, len(order)
    given, even, rows = np.empty(count), np.empty(count), np.zeros((count, max(map(len, recognizer.streams.values()))))
    decisions, first = [], 0
    for name, part in parts.items():
        if end := part.stop - part.start:
            recognizer.push(name, raw[name].rows[part], raw[name].times_s[part])
            given[first : first + end] = recognizer.given_s
            even[first : first + end], rows[first : first + end, : len(recognizer.streams[name])] = recognizer.received
            decisions += [recognizer.decided] if len(recognizer.decided[0]) else []
            first += end
    times, features, scores = map(np.concatenate, zip(*decisions or [(given[:0], rows[:0], rows[:0])], strict=True))
    made = Commands(np.empty(count), np.empty((count, len(controller.joints))), np.empty(count, np.int64))
    for_hear, for_decide, for_command = (controller.core.call(entry).arguments for entry in (hear, decide, command))
    supervisor, torques = controller.core.state["supervisor"], controller.core.state["torques"]
    heard = streams, given[order], even[order], rows[order]
    _run(*heard, times, features, scores, attended, for_hear, for_decide, for_command, supervisor, torques, *made)
    return made


@bare_kernel
def _run(
    streams: Indices, given: Times, even: Times, rows: Rows, times: Times, features: Rows, scores: Rows, attended: bool,
    for_hear: Any, for_decide: Any, for_command: Any, supervisor: Any, torques: Any,
    out_times: Times, out_torques: Rows, out_states: Indices,
) -> None:  # fmt: skip
    done = 0
    for i in range(len(given)):
        if attended:
            arm(supervisor)
        hear(streams[i], given[i : i + 1], even[i : i + 1], rows[i : i + 1], math.nan, *for_hear)
        due = done
        while due < len(times) and (times[due] <= even[i] or i == len(given) - 1):
            due += 1
        decide(times[done:due], features[done:due], scores[done:due], *for_decide)
        done, out_states[i], out_times[i] = due, command(*for_command) % CHANGED, supervisor[0].time_s
        for joint in range(len(torques)):
            out_torques[i, joint] = torques[joint]
