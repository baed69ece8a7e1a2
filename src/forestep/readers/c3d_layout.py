"""ezc3d trusts the counts in a file: it reads a cut one as shorter, and can crash or hang on a damaged one."""

import math
import struct
from pathlib import Path

from forestep.errors import ForestepError
from forestep.readers import limits

_BLOCK_BYTES = 512
_INTEL, _DEC, _MIPS = 84, 85, 86
_NEEDS_A_VALUE = (b"USED", b"RATE", b"FRAMES", b"GEN_SCALE", b"DATA_START")
_Parameters = dict[tuple[bytes, bytes], tuple[int, bytes]]
_DAMAGED = "this C3D file is cut off or damaged in its parameters."


def check_layout(path: Path) -> None:
    with path.open("rb") as file:
        header = file.read(_BLOCK_BYTES)
        file.seek((header[0] - 1) * _BLOCK_BYTES)
        section = file.read(2048 * _BLOCK_BYTES)
    if len(section) < _BLOCK_BYTES or section[3] not in (_INTEL, _DEC, _MIPS):
        raise ForestepError(_DAMAGED)
    if section[3] == _MIPS:
        raise ForestepError("this C3D file holds SGI/MIPS numbers. Save it again in Intel format, as Mokka can.")
    points, analog, first, last, _, data_block, per_frame = struct.unpack_from("<5H4x2H", header, 2)
    is_float = header[13 if section[3] == _DEC else 15] > 127  # the sign of the scale
    frame_bytes = (4 * points + analog) * (4 if is_float else 2)
    held = max(0, path.stat().st_size - (data_block - 1) * _BLOCK_BYTES) // max(frame_bytes, 1)
    if frame_bytes and held < last - first:
        raise ForestepError(f"the file is cut off: it holds {held} of its {last - first + 1} frames.")
    limits.check_shape(held if frame_bytes else 0, 3 * points + 1)
    found = _parameters(section)
    channels = _count(found, b"ANALOG", b"USED")
    if _count(found, b"POINT", b"USED") > points + 255 or channels > max(analog, 255):
        raise ForestepError(_DAMAGED)
    if analog and min(_analog_values(found, b"SCALE"), _analog_values(found, b"OFFSET")) < channels:
        raise ForestepError(_DAMAGED)
    rates = [_rate_hz(found, group, section[3]) for group in (b"POINT", b"ANALOG")]
    if analog and rates[0] and not rates[1] / rates[0] < 2 * max(per_frame, analog) + 1:
        raise ForestepError(_DAMAGED)


def _parameters(section: bytes) -> _Parameters:
    """Each parameter's number of values and its bytes, by group and name. Every one must fit inside its record."""
    groups, found, at = {}, {}, 4
    while length := abs(struct.unpack_from("b", section, at)[0]):
        group, name, step = struct.unpack_from(f"<b{length}sH", section, at + 1)
        start = at + length + 4
        if group < 0:
            groups[-group], end = name, start
        else:
            kind, rank = struct.unpack_from("bB", section, start)
            values = start + 2 + rank
            shape = section[start + 2 : values]
            end = values + abs(kind) * math.prod(shape)
            too_long = end > (start - 2 + step if step else len(section))
            empty = end == values and (name in _NEEDS_A_VALUE or math.prod(filter(None, shape)) > 2**16)
            if kind not in (-1, 1, 2, 4) or rank > 7 or (kind, rank) == (-1, 0) or too_long or empty or not group:
                raise ForestepError(_DAMAGED)
            found[group, name] = math.prod(shape), section[values:end]
        if section[end] > 127:
            raise ForestepError(
                f"{_DAMAGED[:-1]}, or one has a description of over 127 characters, which ezc3d cannot read."
            )
        if not step:
            break
        at = start - 2 + step
    return {(groups.get(group, b""), name): value for (group, name), value in found.items()}


def _count(found: _Parameters, group: bytes, name: bytes) -> int:
    return int.from_bytes(found.get((group, name), (0, b""))[1][:2], "little")


def _analog_values(found: _Parameters, name: bytes) -> int:
    """A list of more than 255 goes on in NAME2, NAME3 and so on."""
    return sum(
        size for (group, key), (size, _) in found.items() if (group, key.rstrip(b"0123456789")) == (b"ANALOG", name)
    )


def _rate_hz(found: _Parameters, group: bytes, processor: int) -> float:
    if len(raw := found.get((group, b"RATE"), (0, b""))[1]) != 4:
        return 0.0
    rate_hz = struct.unpack("<f", raw[2:] + raw[:2])[0] / 4 if processor == _DEC else struct.unpack("<f", raw)[0]
    if not 0 <= rate_hz <= limits.MAX_RATE_HZ:
        raise ForestepError(_DAMAGED)
    return rate_hz
