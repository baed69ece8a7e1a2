import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import forestep
from forestep.cli.options import ModelFile, RateHz
from forestep.errors import ForestepError

_FAULT_TO_ZERO_S = 0.05


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def command(
    model: ModelFile,
    peak_nm: Annotated[float, typer.Option(help="The most torque that any joint may get.")],
    slew_nm_per_s: Annotated[float, typer.Option(help="How fast torque may change.")],
    modes: Annotated[
        list[str], _option("NAME,...", 'The modes to assist, such as stairs_up, or "all".', "--modes", "--mode")
    ],
    source: Annotated[
        list[str] | None,
        _option("SOURCE", "replay:FILE, udp:[HOST:]PORT, lsl[:NAME] or im948:SENSOR=PORT,... Repeat for several."),
    ] = None,
    sink: Annotated[
        list[str] | None,
        _option("SINK", "terminal (the default), jsonl[:FILE], udp:[HOST:]PORT or lsl[:NAME]. Repeat for several."),
    ] = None,
    record: Annotated[
        Path | None, _option("FILE.xdf", "Keep the raw input, decisions and commands in a new file.")
    ] = None,
    bench: Annotated[
        bool, typer.Option("--bench", help="With nobody in the device: one small flexion pulse to each joint.")
    ] = False,
    bench_nm: Annotated[
        float | None, _option("NM", "The pulse's height, in place of 1 Nm or a fifth of the peak.")
    ] = None,
    calibrate: Annotated[
        bool, typer.Option("--calibrate", help="First stand, then walk for 10 s: finds how the sensors are worn.")
    ] = False,
    calibrate_to: Annotated[Path | None, _option("MODEL", "The same, and keep the calibrated model.")] = None,
    skip_leg_lift: Annotated[
        bool, typer.Option("--skip-leg-lift", help="Left and right were checked in another way.")
    ] = False,
    gain: Annotated[list[str] | None, _option("JOINT=SHARE", "A joint's share of the peak, from 0 to 1.")] = None,
    motor_sign: Annotated[list[str] | None, _option("JOINT=-1", "For a motor whose positive torque extends.")] = None,
    angle: Annotated[
        list[str] | None,
        _option(
            "JOINT=CHANNEL:LOW:HIGH", "A joint's measured flexion and range, in degrees. Torque fades at the ends."
        ),
    ] = None,
    knee_flexion: Annotated[bool, typer.Option("--knee-flexion", help="Assist bending of the knees too.")] = False,
    motor_delay_ms: Annotated[float, typer.Option(help="Picks the horizon that drives the torque.")] = 100,
    settings: Annotated[
        list[str] | None, _option("NAME=NUMBER", "Another Controller setting, such as confidence_on=0.9.", "--set")
    ] = None,
    channel: Annotated[
        list[str] | None, _option("MODEL_NAME=SOURCE_NAME", "For a channel that the source calls otherwise.")
    ] = None,
    duration_s: Annotated[float | None, typer.Option(help="Stop after this long.")] = None,
    wait_s: Annotated[float, typer.Option(help="How long to wait for every channel to come.")] = 10,
    rate_hz: RateHz = None,
    lsl_network: Annotated[bool, typer.Option("--lsl-network", help="Let LSL look beyond this machine.")] = False,
) -> None:
    """Turn live sensors into limited torque commands. Enter arms it again after a fault; Ctrl-C ends at zero."""
    from forestep.live.pulses import pulse_motors
    from forestep.live.session import arm_on_enter

    if bench and (source or record):
        raise ForestepError(
            "--bench reads no sensors and is for a device that nobody wears. Leave out --source and --record."
        )
    angles = {joint: text.rsplit(":", 2) for joint, text in _pairs("--angle", angle).items()}
    if any(len(parts) != 3 for parts in angles.values()):
        raise ForestepError("--angle takes JOINT=CHANNEL:LOW:HIGH, as in left_knee=knee_deg:0:120.")
    options: dict[str, Any] = {
        "peak_nm": peak_nm,
        "slew_nm_per_s": slew_nm_per_s,
        "modes": [name.strip() for names in modes for name in names.split(",")],
        "motor_delay_s": motor_delay_ms / 1000,
        "knee_flexion": knee_flexion,
        "gains": _numbers("--gain", gain),
        "motor_signs": _numbers("--motor-sign", motor_sign),
        "ranges_deg": {joint: tuple(_number("--angle", end) for end in parts[1:]) for joint, parts in angles.items()},
    }
    more = _numbers("--set", settings)
    if repeated := next((name for name in more if name in options), None):
        raise ForestepError(f"{repeated} has an option of its own, and is not for --set.")
    controller = forestep.Controller(forestep.load(model), **options, **more)
    if bench:
        pulse_motors(controller, sink or "terminal", pulse_nm=bench_nm, lsl_network=lsl_network)
        return
    if (ramp_s := peak_nm / slew_nm_per_s) > _FAULT_TO_ZERO_S * 1.001:
        print(f"note: at this slew, torque needs {ramp_s:.2f} s to reach zero once a fault is found.", file=sys.stderr)
    summary = forestep.run(
        controller,
        source or [],
        sink or "terminal",
        record=record,
        duration_s=math.inf if duration_s is None else duration_s,
        wait_s=wait_s,
        channels=_pairs("--channel", channel),
        angles={joint: parts[0] for joint, parts in angles.items()},
        rate_hz=rate_hz,
        lsl_network=lsl_network,
        leg_lift=False if skip_leg_lift else None,
        calibrate=calibrate,
        calibrate_to=calibrate_to,
        on_start=arm_on_enter,
    )
    print(summary, file=sys.stderr)  # standard output may be carrying the commands


def _pairs(option: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise ForestepError(f'{option} takes NAME=VALUE, not "{text}".')
        if pairs.setdefault(name, value) != value:
            raise ForestepError(f"{option} gives {name} twice.")
    return pairs


def _numbers(option: str, given: list[str] | None) -> dict[str, float]:
    return {name: _number(option, value) for name, value in _pairs(option, given).items()}


def _number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ForestepError(f'{option} needs a number, not "{text}".') from None
