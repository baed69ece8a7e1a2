"""`run`: open the sources and sinks, run the loop, and close everything at zero torque."""

import math
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from forestep.calibration.opening import Opening
from forestep.control.controller import Controller
from forestep.control.settings import require_number
from forestep.files import PathLike
from forestep.live.connect import SinkLike, SourceLike, make_sinks, make_sources
from forestep.live.loop import Loop
from forestep.live.outputs import Outputs, real_time
from forestep.live.record import Recorder
from forestep.live.replay import ReplaySource
from forestep.live.summary import Summary
from forestep.live.wiring import Wiring

WAIT_S = 10.0


def run(
    controller: Controller,
    sources: Iterable[SourceLike] | SourceLike,
    sinks: Iterable[SinkLike] | SinkLike = "terminal",
    *,
    record: PathLike | None = None,
    duration_s: float = math.inf,
    wait_s: float = WAIT_S,
    channels: Mapping[str, str] | None = None,
    angles: Mapping[str, str] | None = None,
    rate_hz: float | None = None,
    lsl_network: bool = False,
    leg_lift: bool | None = None,
    calibrate: bool = False,
    calibrate_to: PathLike | None = None,
    on_start: Callable[[Loop], None] | None = None,
) -> Summary:
    """Run until Ctrl-C or SIGTERM, the end of a replay, or `duration_s`.

    Sources and sinks are written as on the command line; a sink may also be a function of a Command. `channels` maps
    the model's names to the sources', and `angles` a joint to the channel that measures it. `rate_hz` times a replayed
    file that has no clock. `on_start` gets the loop, whose `arm` and `stop` work from any thread.

    Before the first torque the wearer lifts a named leg, unless `leg_lift` is false or all is replayed, and with
    `calibrate` stands and walks. `calibrate_to` does that and keeps the calibrated model.
    """
    require_number("the duration in seconds", duration_s, 0, math.inf)
    require_number("the wait in seconds", wait_s, 0.1, 86_400)
    controller.reset()
    wiring = Wiring(controller, channels or {}, angles or {})
    recorder = None if record is None else Recorder(Path(record), controller.recognizer)
    all_sinks = make_sinks(sinks, controller.settings.peak_nm, lsl_network) + ([recorder] if recorder else [])
    all_sources = make_sources(sources, wiring, rate_hz, wait_s, lsl_network)
    outputs = Outputs(all_sinks, controller.command, controller.settings.slew_nm_per_s)
    if leg_lift is None:
        leg_lift = not all(isinstance(source, ReplaySource) for source in all_sources)
    opening = Opening(controller, leg_lift=leg_lift, calibrate=calibrate, calibrate_to=calibrate_to)
    loop = Loop(controller, wiring, all_sources, outputs, recorder, opening)
    with ExitStack() as stack:
        for source in all_sources:
            source.open()
            stack.callback(source.close)
        stack.enter_context(real_time(loop.stop, loop.arm))
        stack.enter_context(outputs)
        if on_start is not None:
            on_start(loop)
        return loop.run(duration_s, wait_s)


def arm_on_enter(loop: Loop) -> None:
    """For `on_start`. Only a terminal in the foreground is listened to: a pipe's lines are nobody's consent."""

    def listen() -> None:
        with suppress(OSError):
            while os.read(0, 1024):
                loop.arm()

    with suppress(OSError):
        if os.isatty(0) and (not hasattr(os, "tcgetpgrp") or os.tcgetpgrp(0) == os.getpgrp()):
            threading.Thread(target=listen, daemon=True).start()
