"""What the loop and the page tell each other. Every time is on `time.perf_counter`, which all processes share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from forestep.control.profile import Profile
from forestep.runtime.model import Output

LOST_AFTER_S = 0.7  # anything older is not live. With the browser's own checks, the page says so within a second.
STOPPED = "stopped from the page"


class Device(NamedTuple):
    """What never changes about a Controller."""

    joints: tuple[str, ...]  # in the order of a command's torques
    gives_torque: bool  # a start model may only announce
    motor_signs: tuple[float, ...]
    highest_peak_nm: float
    mode_names: tuple[str, ...]
    sensors: tuple[str, ...]
    decisions: tuple[Output, ...]  # one for each target
    mode: int | None  # its place among the decisions
    strides: dict[str, Output]  # by joint
    wearer: str | None  # the one person whom the model is for


class Setup(NamedTuple):
    host: str
    port: int
    folder: Path  # for saved profiles
    measured: dict[str, str]  # by joint, the channel that has its motor's torque
    simulated: bool
    device: Device | None  # None while only recording


class Tuning(NamedTuple):
    peak_nm: float
    gains: dict[str, float]  # of each joint that the law can give torque
    modes: dict[str, float]  # the assisted ones, each with its share of the peak
    law: str | Profile  # "follow", "switch" or "function"


class Samples(NamedTuple):
    sender: str
    channels: tuple[str, ...]
    stamps_s: Any
    rows: Any
    arrived_s: float | None  # of the last row, where the stamps are on another clock


class Step(NamedTuple):
    time_s: float
    state: str
    reasons: tuple[str, ...]
    torques_nm: tuple[float, ...]
    decision_s: float | None  # the Intent's time, which stands still when no samples come
    strides: list[float | None]  # in percent, for each of `Device.strides`; None where the model is unsure


class Decision(NamedTuple):
    value: str | float | None
    confidence: float | None
    interval: tuple[float, float] | None


class Marking(NamedTuple):
    activities: tuple[str, ...]
    activity: str | None
    prompt: str
    waiting_to_begin: bool


class Frame(NamedTuple):
    """All that happened since the frame before."""

    time_s: float
    samples: list[Samples]
    steps: list[Step]
    latencies_s: list[float]
    decisions: list[Decision]  # the newest, for each of `Device.decisions`
    faults: tuple[str, ...]  # the sensors', such as "left_thigh: frozen"
    tuning: Tuning | None  # only when it has changed
    senders: Sequence[tuple[str, float, int]]  # each one's name, rate in Hz and lost samples
    marking: Marking | None
    refusals: list[str]


class Request(NamedTuple):
    time_s: float
    action: Literal["stop", "arm", "adjust", "mark", "begin"]
    arguments: Mapping[str, Any]
