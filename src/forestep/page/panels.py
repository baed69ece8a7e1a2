"""The parts of the page that change something: the assistance, the profile, and the marks."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from nicegui import ui
from nicegui.events import GenericEventArguments

from forestep.control.profile import ALL_MODES, Profile
from forestep.errors import ForestepError, printable
from forestep.page import charts
from forestep.page.draft import Curve, Draft
from forestep.page.history import History
from forestep.page.messages import LOST_AFTER_S, Device, Marking, Tuning
from forestep.page.status import sentence

Change = Callable[..., bool]  # takes an action and its arguments, and says whether they were passed on to the loop

_PERCENTS = np.linspace(0, 100, 201)
FIELD = "dense outlined options-dense"
_LAWS = {
    "follow": "Torque rises and falls with the joint's forecast motion.",
    "profile": "Torque follows the profile below.",
    "switch": "Torque is the whole peak, in the direction of the forecast motion.",
    "function": "Torque comes from your function. The page cannot go back to it from another law.",
}
_ABOUT_THE_EXAMPLE = (
    "This profile is only a starting point. It pushes in every assisted mode, and is for a stride that begins at peak "
    "hip extension. Compare it with the strides below, and begin with a low peak."
)


@contextmanager
def card(title: str, hint: str = "") -> Iterator[ui.element]:
    with ui.element("section").classes("card") as box:
        with ui.element().classes("heading"):
            ui.label(title).classes("title")
            if hint:
                ui.label(hint).classes("hint")
        yield box


def heading_of(box: ui.element) -> ui.element:
    return box.default_slot.children[0]


def complain(why: str) -> None:
    ui.notify(sentence(why), type="negative")


def _button(text: str, on_click: Callable[[], object]) -> ui.button:
    return ui.button(text, on_click=on_click).props("outline no-caps")


class TuningPanel:
    """Its widgets go back to what the loop reports, so they never show a setting that was refused."""

    def __init__(self, device: Device, draft: Draft, change: Change) -> None:
        self._draft, self._adjust = draft, partial(change, "adjust")
        self._shown: Tuning | None = None
        self._mode_shares = dict.fromkeys(device.mode_names, 1.0)  # a mode that is ticked again gets its old share back
        highest_nm = device.highest_peak_nm
        step_nm = 0.1 if highest_nm >= 1 else highest_nm / 10
        with card("Assistance"), ui.element().classes("settings"):
            self._peak = _Slider("Peak", highest_nm, step_nm, "{:g} Nm", lambda nm: self._adjust(peak_nm=nm))
            self._gains = {
                joint: _Slider(joint, 1, 0.05, "{:.0%}", partial(self._set_gain, joint)) for joint in device.joints
            }
            ui.label("Modes").set_visibility(bool(device.mode_names))
            with ui.element().classes("choices wide") as row:
                self._modes = {
                    mode: ui.checkbox(printable(mode), on_change=self._set_modes) for mode in device.mode_names
                }
            row.set_visibility(bool(device.mode_names))
            ui.label("Law")
            self._laws = ["follow", *["profile"] * bool(device.strides), "switch"]
            with ui.element().classes("choices wide"):
                self._law = ui.toggle(self._laws, on_change=self._set_law).props("no-caps unelevated")
                self._about_law = ui.label().classes("hint")
            with ui.element().classes("choices caution") as self._caution:
                ui.label(_ABOUT_THE_EXAMPLE).classes("hint")
                _button("Use it", lambda: self._adjust(law=draft.profile))

    def show(self, tuning: Tuning) -> None:
        if tuning is self._shown:
            return
        self._shown = None  # so that setting the widgets asks for no change
        self._peak.show(tuning.peak_nm)
        for joint, slider in self._gains.items():
            slider.show(tuning.gains.get(joint))
        for mode, box in self._modes.items():
            self._mode_shares[mode] = share = tuning.modes.get(mode) or self._mode_shares[mode]
            box.value, box.text = bool(tuning.modes.get(mode)), printable(mode) + f" at {share:.0%}" * (share < 1)
        law = tuning.law if isinstance(tuning.law, str) else "profile"
        self._law.value, self._about_law.text = law if law in self._laws else None, _LAWS[law]
        self._caution.set_visibility(False)
        self._shown = tuning

    def forget(self) -> None:
        self._shown = None

    def _set_gain(self, joint: str, gain: float) -> None:
        self._adjust(gains={joint: gain})

    def _set_modes(self) -> None:
        if self._shown is not None:
            shares = {mode: self._mode_shares[mode] * box.value for mode, box in self._modes.items()}
            self._adjust(modes={mode: share for mode, share in shares.items() if share} or shares)

    def _set_law(self) -> None:
        if (shown := self._shown) is None:
            return
        if self._law.value != "profile":
            self._adjust(law=self._law.value)
        elif not self._draft.is_example:
            self._adjust(law=self._draft.profile)
        else:  # nobody has looked at whether this curve suits the stride
            self.forget()
            self.show(shown)
            self._caution.set_visibility(True)


class _Slider:
    """It asks for a change when it is let go."""

    def __init__(self, name: str, highest: float, step: float, pattern: str, ask: Callable[[float], object]) -> None:
        self._pattern = pattern
        self._name = ui.label(name)
        self._slider = ui.slider(min=0, max=highest, step=step).props("label thumb-size=26px track-size=6px")
        self._slider.props["aria-label"] = name
        self._slider.on("change", lambda event: ask(event.args))
        self._in_force = ui.label().classes("in-force")

    def show(self, value: float | None) -> None:
        """None hides it."""
        for part in (self._name, self._slider, self._in_force):
            part.set_visibility(value is not None)
        if value is not None:
            self._slider.value, self._in_force.text = value, self._pattern.format(value)


class ProfilePanel:
    def __init__(
        self, history: History, device: Device, draft: Draft, change: Change, draw: Callable[[], None]
    ) -> None:
        self._history, self._device, self._draft, self._change, self._draw = history, device, draft, change, draw
        self._selected = 0
        self._moving: Curve | None = None  # under a finger, or on its way to the loop
        self._moving_until_s = -math.inf
        self._strides: list[charts.Options] = []
        self._shown_point: tuple[float, float] | None = None
        self._channel_is_chosen = False
        kinds = list(dict.fromkeys(joint.rpartition("_")[2] for joint in device.strides))
        with card("Profile") as box:
            self._about = ui.label().classes("hint").move(heading_of(box))
            with ui.element().classes("fields"):
                modes = {mode: printable(mode) for mode in (ALL_MODES, *device.mode_names)}
                self._mode = ui.select(modes, label="Mode", value=ALL_MODES, on_change=self._choose).props(FIELD)
                joints = [*kinds, *device.strides]
                self._joint = ui.select(joints, label="Joint", value=kinds[0], on_change=self._choose).props(FIELD)
                self._channel = ui.select([], label="Strides show").props(FIELD)
                self._channel.on("update:model-value", self._choose_channel)
            self._chart = ui.echart(charts.over_the_stride()).classes("editor")
            with ui.element().classes("fields"):
                self._percent = ui.number("Point at", min=0, max=99, suffix="%").props(FIELD)
                self._share = ui.number("Share", min=-1, max=1, step=0.05).props(FIELD)
                for field in (self._percent, self._share):
                    field.on("change", self._type)
                _button("Add a point", lambda: self._edit(Curve.with_a_new_point))
                _button("Remove it", lambda: self._edit(lambda curve: curve.without(self._selected)))
                self._undo = _button("Undo", self._take_back)
                _button("Save", self._save).props(remove="outline").props("unelevated")
        ui.on("point", self._drag)

    def picture(self) -> dict[str, Any]:
        history, draft = self._history, self._draft
        curve = self._moving if self._moving and time.perf_counter() < self._moving_until_s else self._curve()
        self._selected = min(self._selected, len(curve.stride) - 1)
        if (point := (curve.stride[self._selected], curve.torque[self._selected])) != self._shown_point:
            self._percent.value, self._share.value = self._shown_point = point
        self._undo.enabled = bool(draft.earlier)
        self._about.text = self._explanation(curve)
        joint = next(joint for joint in self._device.strides if joint.endswith(curve.joint))
        channel = self._channel.value if self._channel_is_chosen else charts.channel_of(history, joint)
        if (names := list(history.channels)) != self._channel.options or channel != self._channel.value:
            self._channel.set_options(names, value=channel if channel in names else None)
        self._strides = charts.last_strides(history, self._device, joint, curve.mode, channel) or self._strides
        shares = curve.shares(_PERCENTS)
        return {
            "chart": self._chart.id,
            "lines": [*self._strides, charts.line("profile", _PERCENTS, shares, charts.COLOURS[0], width=3)],
            "points": list(zip(curve.stride, curve.torque, strict=True)),
            "selected": self._selected,
        }

    def _explanation(self, curve: Curve) -> str:
        draft = self._draft
        words = [
            "Drag a point. The wearer feels it when you let go." if draft.in_use else "Not in use: see Law, above."
        ]
        if draft.is_example:
            words.append("This curve is a starting point, and no prescription.")
        if overriding := [
            f"{mode}.{joint}"
            for mode, joint in draft.profile.places
            if (mode, joint) != curve[:2] and curve.mode in (ALL_MODES, mode) and joint.endswith(curve.joint)
        ]:
            words.append(printable(f"Separate curves hold for {', '.join(overriding)}."))
        return " ".join(words)

    def _curve(self) -> Curve:
        return Curve.of(self._draft.profile, self._mode.value, self._joint.value)

    def _choose(self) -> None:
        self._strides, self._moving = [], None
        self._draw()

    def _choose_channel(self) -> None:
        self._channel_is_chosen = True
        self._choose()

    def _drag(self, event: GenericEventArguments) -> None:
        index, phase = event.args["index"], event.args["phase"]
        if not 0 <= index < len((curve := self._curve()).stride):
            return  # it was removed in another browser
        self._selected, self._moving = index, None
        if phase != "select":
            moved = curve.moved(index, event.args["percent"], event.args["share"])
            if phase == "drop":
                self._edit(lambda _: moved)
                return
            self._moving, self._moving_until_s = moved, math.inf
        self._draw()

    def _type(self) -> None:
        percent, share, self._shown_point = self._percent.value, self._share.value, None
        if percent is not None and share is not None:
            self._edit(lambda curve: curve.moved(self._selected, percent, share))

    def _edit(self, change: Callable[[Curve], Curve]) -> None:
        earlier = self._draft.profile
        try:
            curve = change(before := self._curve())
            if curve != before and self._use(curve.put_into(earlier)):
                self._draft.earlier.append(earlier)
                self._moving, self._moving_until_s = curve, time.perf_counter() + LOST_AFTER_S
                if len(curve.stride) > len(before.stride):
                    self._selected = next(i for i, percent in enumerate(curve.stride) if percent not in before.stride)
        except ForestepError as error:
            complain(str(error))
        self._draw()

    def _take_back(self) -> None:
        if self._draft.earlier and self._use(self._draft.earlier[-1]):
            self._draft.earlier.pop()
            self._moving = None
            self._draw()

    def _use(self, profile: Profile) -> bool:
        if self._draft.in_use:
            return self._change("adjust", law=profile)
        self._draft.profile = profile
        return True

    def _save(self) -> None:
        try:
            path = self._draft.save(self._history.setup.folder)
        except (ForestepError, OSError) as error:
            complain(f"the profile was not saved: {error}")
        else:
            ui.notify(printable(f"Saved as {path}"), type="positive", close_button=True, timeout=15_000)


class MarksPanel:
    def __init__(self, change: Change) -> None:
        self._change = change
        self._shown: tuple[tuple[str, ...], str | None] = (), None
        with card("Marks", "Each lasts until the next, and becomes a label in the recording.") as self._box:
            self._buttons = ui.element().classes("marks")
            with ui.element().classes("fields"):
                self._name = ui.input("Another activity").props(f"{FIELD} maxlength=40").on("keydown.enter", self._add)
                _button("Mark", self._add)
                _button("End the mark", partial(self._mark, ""))
        self._box.set_visibility(False)

    def show(self, marking: Marking | None) -> None:
        self._box.set_visibility(bool(marking and marking.activities))  # none are offered unless there is a recording
        if marking is not None and marking[:2] != self._shown:
            self._shown = marking[:2]
            with self._buttons.clear():
                for name in marking.activities:
                    button = _button(printable(name), partial(self._mark, name))
                    if name == marking.activity:
                        button.props(remove="outline").props("unelevated")

    def _mark(self, name: str) -> None:
        self._change("mark", activity=name)

    def _add(self) -> None:
        if name := printable(self._name.value or "").strip():
            self._mark(name)
            self._name.value = ""
