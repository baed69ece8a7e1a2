"""The page in one browser.

The browser asks for each picture when it has drawn the last, and times the answer on its own clock. So nothing piles
up for a slow browser, and a late answer is never taken for a live one.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import orjson
from nicegui import ui
from nicegui.events import GenericEventArguments

from forestep.errors import printable
from forestep.page import charts, status
from forestep.page.draft import Draft
from forestep.page.history import History
from forestep.page.messages import LOST_AFTER_S, Device, Marking
from forestep.page.panels import FIELD, MarksPanel, ProfilePanel, TuningPanel, card, complain, heading_of

_WORDS_S = 0.3  # numbers that change more often cannot be read
_STRIDES_S = 0.5
_SCRIPT, _STYLE = (Path(__file__).with_name(name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))


class View:
    def __init__(self, history: History, draft: Draft, request: Callable[..., None]) -> None:
        self._history, self._request, device = history, request, history.device
        self._asked_s = self._worded_s = self._strides_s = -math.inf
        self._refused_s, self._answered = time.perf_counter(), False
        self._charts: dict[int, Callable[[float], list[charts.Options]]] = {}
        self._tuning: TuningPanel | None = None
        self._profile: ProfilePanel | None = None
        ui.add_css(_STYLE)
        ui.add_head_html(f"<script>{_SCRIPT}</script>")
        ui.colors(primary=charts.COLOURS[0])
        ui.on("ask", self._answer)
        ui.on("stop", lambda: request("stop"))
        self._add_header(device)
        self._chip_row = ui.element().classes("chips live")
        self._chips: list[ui.label] = []
        with ui.element().classes("columns live"):
            with ui.element().classes("column-of-cards"):
                self._tiles = [] if device is None else self._add_decisions(device)
                self._signals = [self._add_signals(place) for place in range(1 if device else 3)]
            with ui.element().classes("column-of-cards controls"):
                if device is not None and device.gives_torque:
                    self._tuning = TuningPanel(device, draft, self.change)
                if device is not None and device.strides:
                    self._profile = ProfilePanel(history, device, draft, self.change, self._draw_profile)
                self._marks = MarksPanel(self.change)

    def change(self, action: str, **arguments: Any) -> bool:
        """Pass on anything but a stop, unless it may have been held up on its way here or would be on its way on."""
        if fresh := self._history.live and self._answered and time.perf_counter() - self._asked_s < LOST_AFTER_S:
            self._request(action, **arguments)
        else:
            self._refuse("the page had lost the loop, so that was not done. Try again.")
        return fresh

    def _add_header(self, device: Device | None) -> None:
        with ui.element("header") as self._header:
            with ui.element().classes("state").props("role=status"):
                self._banner = [ui.label().classes(name) for name in ("headline", "why", "what-to-do")]
            ui.element().classes("lost-state").props("role=alert")  # page.js fills it
            if device is None:
                self._arm = ui.button("Begin", on_click=lambda: self.change("begin"), color=None)
                ui.button("End the recording", on_click=lambda: self._request("stop"), color=None).classes("end")
            else:
                self._arm = ui.button("Arm", on_click=lambda: self.change("arm"), color=None)
                with ui.element("button").classes("stop"):  # page.js sends it, at the first touch
                    ui.label("STOP")
                    ui.label("Space or Esc").classes("keys")
            self._arm.classes("arm").set_visibility(False)
        notes = ["Simulated data"] * self._history.setup.simulated
        if device is not None and device.wearer is not None:
            notes.append(printable(f"This model is for {device.wearer} only"))
        self._notes = [status.Chip("note", note) for note in notes]

    def _add_decisions(self, device: Device) -> list[tuple[ui.label, ui.label, ui.element]]:
        history, tiles = self._history, []
        with ui.element().classes("tiles"):
            for output in device.decisions:
                with ui.element().classes("card tile"):
                    ui.label(printable(output.target)).classes("title")
                    value, meter = ui.label().classes("value"), ui.element().classes("meter")
                    ui.label(f"in {output.horizon_ms} ms" if output.horizon_ms else "now").classes("hint")
                    tiles.append((value, ui.label().classes("hint"), meter))
        if device.gives_torque:
            peak_nm = device.highest_peak_nm
            axes = charts.over_time(min=-peak_nm, max=peak_nm, interval=peak_nm, axisLabel={"formatter": "{value} Nm"})
            with card("Torque", "flexion is positive"):
                self._add_chart(axes, 170, partial(charts.torque_lines, history, device))
        classed = [printable(output.target) for output in device.decisions if output.classes]
        if device.strides or classed:
            with card("Decisions"):
                if device.strides:
                    axes = charts.over_time(min=0, max=100, interval=50, axisLabel={"formatter": "stride {value}%"})
                    self._add_chart(axes, 105, partial(charts.stride_lines, history, device))
                if classed:
                    axes = charts.over_time(type="category", data=classed, inverse=True, axisLine={"show": False})
                    self._add_chart(axes, 50 + 17 * len(classed), partial(charts.class_lines, history, device))
        return tiles

    def _add_signals(self, place: int) -> tuple[ui.element, ui.select]:
        def lines(now_s: float) -> list[charts.Options]:
            names = charts.signal_groups(self._history.channels).get(choice.value, [])
            return charts.signal_lines(self._history, names, now_s)

        with card("Signals") as box:
            choice = ui.select([]).props(f"{FIELD} aria-label=Signals").move(heading_of(box))
            self._add_chart(charts.over_time(scale=True), 150, lines)
        box.set_visibility(place == 0)
        return box, choice

    def _add_chart(self, axes: charts.Options, height_px: int, lines: Callable[[float], list[charts.Options]]) -> None:
        self._charts[ui.echart(axes).style(f"height: {height_px}px").id] = lines

    def _answer(self, event: GenericEventArguments) -> None:
        history, now_s = self._history, time.perf_counter()
        # After a pause, whatever follows this question was sent before the browser had heard from the loop again.
        self._answered, self._asked_s = now_s - self._asked_s < LOST_AFTER_S, now_s
        picture: dict[str, Any] = {"asked_ms": event.args, "ended": history.ended, "heard": history.frame is not None}
        if history.live and (frame := history.frame) is not None:
            self._show_state(frame.marking)
            if now_s >= self._worded_s + _WORDS_S:
                self._worded_s = now_s
                self._show_words()
            picture["charts"] = {str(chart): lines(frame.time_s) for chart, lines in self._charts.items()}
            picture["live_for_ms"] = 1000 * (LOST_AFTER_S - (now_s - frame.time_s))
            if now_s >= self._strides_s + _STRIDES_S:
                self._strides_s = now_s
                self._draw_profile()
        else:
            self._worded_s = -math.inf
        _call("show", picture)

    def _show_state(self, marking: Marking | None) -> None:
        history = self._history
        tone, *words = status.banner(history)
        self._header.classes(replace=tone)
        for label, text in zip(self._banner, words, strict=True):
            label.text = text
        if history.step is not None:
            self._arm.set_visibility(history.step.state == "disarmed")
        else:
            self._arm.set_visibility(marking is not None and marking.waiting_to_begin)
        self._marks.show(marking)
        if self._tuning is not None and history.tuning is not None:
            self._tuning.show(history.tuning)
        shown_until_s = self._refused_s
        for time_s, refusal in history.refusals:
            if time_s > shown_until_s:
                self._refused_s = time_s
                self._refuse(refusal)

    def _show_words(self) -> None:
        history = self._history
        chips = self._notes + status.chips(history)
        if len(chips) != len(self._chips):
            with self._chip_row.clear():
                self._chips = [ui.label() for _ in chips]
        for chip, label in zip(chips, self._chips, strict=True):
            label.classes(replace=f"chip {chip.tone}").set_text(chip.text)
        outputs = history.device.decisions if history.device else ()
        for output, decision, (value, detail, meter) in zip(outputs, history.decisions, self._tiles, strict=True):
            value.text, detail.text, confidence = status.tile(output, decision)
            meter.style(f"width: {confidence:.0%}")
        groups = list(charts.signal_groups(history.channels))
        for place, (box, choice) in enumerate(self._signals):
            if choice.options != groups:
                box.set_visibility(place < max(len(groups), 1))
                chosen = choice.value if choice.value in groups else next(iter(groups[place:]), None)
                choice.set_options(groups, value=chosen)

    def _draw_profile(self) -> None:
        if self._profile is not None:
            _call("edit", self._profile.picture())

    def _refuse(self, why: str) -> None:
        complain(why)
        if self._tuning is not None:
            self._tuning.forget()


def _call(function: str, argument: dict[str, Any]) -> None:
    ui.run_javascript(f"forestep.{function}({orjson.dumps(argument, option=orjson.OPT_SERIALIZE_NUMPY).decode()})")
