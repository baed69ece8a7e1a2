"""What the wearer would feel: the torque over time and over the stride, and how it compares with the motion."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forestep.evaluation.torque_scores import FELT_NM, FIRST_GAIT_S, ROUGH_ABOVE_HZ, TURN_NM
from forestep.report.page import Picture, Section, Table, Tile, number
from forestep.report.sections import Placed, Results, by_model
from forestep.report.style import COLOURS, INK, new_figure

_FEWEST_STRIDES = 5
_MOST_MODES = 8
_CURVES = {"torque_nm": "torque (Nm)", "angle_deg": "flexion (deg)", "power_w": "motor's power (W)"}
_SCORES = {
    "work": ("Work (%)", 1), "negative": ("Negative (%)", 2), "opposes": ("Opposes (%)", 2), "helps": ("Helps (%)", 1),
    "rough": ("Rough (%)", 1), "turns_per_s": ("Turns a second", 1), "felt": ("Felt (%)", 1),
}  # fmt: skip
_FELT, _ROUGH = f"{FELT_NM:g} Nm or more", f"above {ROUGH_ABOVE_HZ:g} Hz"
_MEANINGS = (
    "Work is the motor's work, as a share of what the peak would do if it always pushed along the motion (at a knee, "
    "along extension). Negative is the share of all work that is done against the wearer. Opposes is the share of the "
    f"time with {_FELT} against the motion, and helps is the share of the motion that gets half the peak or more. "
    f"Rough is the part of the torque {_ROUGH}. Turns are peaks and dips of {TURN_NM:g} Nm or more, of which a stride "
    f"needs two. Felt is the share of the time with {_FELT}. The first {FIRST_GAIT_S:g} s of gait in each recording "
    "are left out."
)


def tiles(results: Results) -> Iterator[Tile]:
    if view := next(iter(by_model(results, "torque").values())):
        for kind, scores in view["assisted"].items():
            if scores["work"] is not None:
                against = f"{number(scores['negative'], 2)}% of it is against the wearer"
                yield Tile(f"{number(scores['work'])}%", f"of the possible work is done at the {kind}", against)
                rough = f"{number(scores['rough'])}% of it is {_ROUGH}"
                yield Tile(number(60 * scores["turns_per_s"], 0), f"turns a minute in the {kind}'s torque", rough)


def sections(results: Results) -> Placed:
    name, view = next(iter(by_model(results, "torque").items()))
    if not view:
        return []
    modes, delay_ms, stretch = view["assisted_modes"], view["motor_delay_ms"], view["stretch"]
    assisting = "every movement" if isinstance(modes, str) else ", ".join(modes)
    parts: list[Any] = [
        f"This is what a Controller would command from {name} with its default law, follow, at {view['peak_nm']:g} Nm "
        f"and {view['slew_nm_per_s']:g} Nm/s, assisting {assisting}. Each command is compared with the joint's motion "
        f"{delay_ms} ms later, when the motor answers. The recordings were made without this torque, so they cannot "
        "show how a wearer would respond to it."
    ]
    rows = []
    for kind, by_mode in view["joints"].items():
        ordered = dict(sorted(by_mode.items(), key=lambda item: item[0] not in modes))
        strides = {mode: found["stride"] for mode, found in ordered.items() if found["stride"]}
        if strides := {mode: stride for mode, stride in strides.items() if stride["strides"] >= _FEWEST_STRIDES}:
            caption = (
                f"The {kind} over the stride in each mode: the mean of both legs' test strides, and one standard "
                "deviation. Positive torque assists flexion, and positive power helps. The angle is from its mean."
            )
            parts.append(Picture(over_the_stride(strides, view["peak_nm"]), caption, f"torque-stride-{kind}"))
        if sum(mode in modes for mode in ordered) > 1:
            rows.append([kind, "all assisted", *_cells(view["assisted"][kind])])
        rows += [[kind, mode, *_cells(scores)] for mode, scores in ordered.items()]
    parts.append(Table(["Joint", "Mode", *(title for title, _ in _SCORES.values())], rows, _MEANINGS, text_columns=2))
    if view["descents"] is not None:
        parts.append(f"Descents are not assisted, but {number(view['descents'])}% of their time gets {_FELT}.")
    caption = (
        f"Torque in {stretch['recording']}, a test recording, over each joint's flexion rate {delay_ms} ms later "
        "(shaded, on its own scale). A knee gets extension torque only."
    )
    parts.append(Picture(commands(stretch, view["peak_nm"]), caption, "torque"))
    return [(45, Section("Torque", parts))]


def _cells(scores: dict[str, Any]) -> list[str]:
    return [number(scores[key], digits) for key, (_, digits) in _SCORES.items()]


def over_the_stride(strides: dict[str, dict[str, Any]], peak_nm: float) -> Figure:
    shown = list(strides.items())[:_MOST_MODES]
    figure = new_figure(4.6, min(9.5, 1.5 + 3 * len(shown)))
    panels = figure.subplots(len(_CURVES), len(shown), sharex=True, sharey="row", squeeze=False)
    for column, (mode, stride) in zip(panels.T, shown, strict=True):
        column[0].set_title(f"{mode}\n{stride['strides']} strides")
        column[-1].set(xlabel="stride (%)", xlim=(0, 100))
        for axes, key, colour in zip(column, _CURVES, COLOURS, strict=False):
            mean, deviation = np.array(stride[key]["mean"]), np.array(stride[key]["sd"])
            axes.axhline(0, color=INK, lw=0.4)
            axes.fill_between(stride["percent"], mean - deviation, mean + deviation, color=colour, alpha=0.25, lw=0)
            axes.plot(stride["percent"], mean, color=colour)
    for axes, label in zip(panels[:, 0], _CURVES.values(), strict=True):
        axes.set_ylabel(label)
    panels[0, 0].set_ylim(-1.15 * peak_nm, 1.15 * peak_nm)
    return figure


def commands(stretch: dict[str, Any], peak_nm: float) -> Figure:
    figure = new_figure(0.6 + 1.1 * len(stretch["joints"]))
    panels = figure.subplots(len(stretch["joints"]), sharex=True, squeeze=False)[:, 0]
    for axes, (joint, line) in zip(panels, stretch["joints"].items(), strict=True):
        rate_deg_s = np.nan_to_num(np.array(line["rate_deg_s"], float))
        scaled = 1.15 * peak_nm * rate_deg_s / max(np.abs(rate_deg_s).max(), 1)
        axes.fill_between(stretch["times_s"], scaled, color=COLOURS[1], alpha=0.3, lw=0)
        axes.plot(stretch["times_s"], line["torque_nm"], color=COLOURS[0], lw=1.4)
        axes.set(ylabel=f"{joint.replace('_', ' ')}\n(Nm)", ylim=(-1.2 * peak_nm, 1.2 * peak_nm))
        axes.margins(x=0)
    panels[-1].set_xlabel("time (s)")
    return figure
