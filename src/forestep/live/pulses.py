"""One small, slow pulse to each joint in turn, to confirm the motors' signs before anyone wears the device."""

import math
import threading
import time
from collections.abc import Iterable

from forestep.control.controller import Controller
from forestep.control.settings import require_number
from forestep.errors import ForestepError
from forestep.live.connect import SinkLike, make_sinks
from forestep.live.loop import IDLE_S
from forestep.live.outputs import Outputs, real_time

PULSE_NM, PULSE_S, PAUSE_S = 1.0, 2.0, 1.0


def pulse_motors(
    controller: Controller,
    sinks: Iterable[SinkLike] | SinkLike,
    *,
    pulse_nm: float | None = None,
    pulse_s: float = PULSE_S,
    lsl_network: bool = False,
) -> None:
    """Each assisted joint should flex, and no other move. The pulse is 1 Nm, or a fifth of the peak if that is less."""
    settings, first = controller.settings, controller.command._replace(state="bench")
    pulse_nm = min(PULSE_NM, settings.peak_nm / 5) if pulse_nm is None else pulse_nm
    require_number("the bench pulse in Nm", pulse_nm, 0, settings.peak_nm)
    require_number("pulse_s", pulse_s, 0.1, 60)
    pulse_s = max(pulse_s, math.pi * pulse_nm / settings.slew_nm_per_s)
    pause_s = PAUSE_S * pulse_s / PULSE_S
    if not (joints := [joint for joint in controller.assisted_joints if settings.gains.get(joint, 1) > 0]):
        raise ForestepError("no joint gets torque with this model and these gains, so there is nothing to test.")
    stopping = threading.Event()
    opened = make_sinks(sinks, pulse_nm or 1.0, lsl_network)
    with real_time(stopping.set), Outputs(opened, first, settings.slew_nm_per_s) as outputs:
        began_s = time.monotonic()
        while not stopping.is_set():
            turn, into_s = divmod((now_s := time.monotonic()) - began_s, pause_s + pulse_s)
            if turn >= len(joints):
                break
            if into_s > pause_s and (problems := outputs.problems()):
                raise ForestepError(f"the bench test was stopped: {problems[0]}.")
            joint = joints[int(turn)]
            torque_nm = pulse_nm * math.sin(math.pi * max(into_s - pause_s, 0) / pulse_s) ** 2
            outputs.send(
                first._replace(
                    sequence=outputs.last.sequence + 1,
                    time_s=now_s,
                    torques=tuple(torque_nm * (other == joint) for other in first.joints),
                    reasons=(f"{joint} should flex",),
                )
            )
            time.sleep(IDLE_S / 2)
