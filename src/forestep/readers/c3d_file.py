"""The bytes of a C3D file: its parameters, and its frames of points and analog samples.

The C3D libraries misread negative or unsigned analog offsets and frame numbers past 65,535, and can crash on a damaged
file. The frames are one block of numbers, which NumPy reads.
"""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forestep.errors import ForestepError
from forestep.readers import limits
from forestep.readers.names import tidy
from forestep.recording import Event, Floats

_BLOCK_BYTES = 512
_MOST_PARAMETER_BLOCKS = 2048
_INTEL, _DEC, _MIPS = 84, 85, 86
_LARGEST_WORD = 2**16 - 1
_DAMAGED = "this C3D file is cut off or damaged in its parameters."


class C3dFile:
    """`points` is (markers, 3, frames), with NaN where a marker was not seen. `analog` is (channels, samples)."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._header = file.read(_BLOCK_BYTES)
            file.seek((self._header[0] - 1) * _BLOCK_BYTES)
            section = file.read(_MOST_PARAMETER_BLOCKS * _BLOCK_BYTES)
        if len(section) < _BLOCK_BYTES or section[3] not in (_INTEL, _DEC, _MIPS):
            raise ForestepError(_DAMAGED)
        self._processor, self._order = section[3], ">" if section[3] == _MIPS else "<"
        try:
            self._parameters = self._parsed(section)
        except (IndexError, ValueError):
            raise ForestepError(_DAMAGED) from None
        markers, analog_values, first, last, _, _, _, data_block = self._header_words(2, 8)
        self.frame_rate_hz = plain(self.number("POINT", "RATE") or self._floats(self._header[20:24])[0])
        scale = self.number("POINT", "SCALE") or self._floats(self._header[12:16])[0]
        # Where the header and the parameters disagree, the parameters count.
        markers = int(self.number("POINT", "USED")) or markers
        channels = int(self.number("ANALOG", "USED")) if analog_values else 0
        if channels and analog_values % channels and self.frame_rate_hz > 0:
            analog_values = channels * round(self.number("ANALOG", "RATE") / self.frame_rate_hz)
        if min(markers, channels, analog_values, data_block - 2) < 0:
            raise ForestepError(_DAMAGED)
        self.analog_hz = plain(self.frame_rate_hz * analog_values / max(channels, 1) or self.number("ANALOG", "RATE"))
        frame_values = 4 * markers + analog_values
        frame_bytes = frame_values * (4 if scale < 0 else 2)
        start = (data_block - 1) * _BLOCK_BYTES
        end = (int(self.number("ROTATION", "DATA_START")) % 2**16 - 1) * _BLOCK_BYTES
        end = end if self.number("ROTATION", "USED") and end >= start else path.stat().st_size
        self.first_frame, frames = self._frames(first, last, max(end - start, 0), frame_bytes)
        if frames is None:  # all that there are, but for the zeros that fill the last block
            tail = np.fromfile(path, np.uint8, _BLOCK_BYTES, offset=end - _BLOCK_BYTES)
            used_bytes = end - start - _BLOCK_BYTES + len(np.trim_zeros(tail, "b"))
            frames = min(math.ceil(used_bytes / frame_bytes), (end - start) // frame_bytes)
        limits.check_shape(frames, 3 * markers)
        limits.within(frames * analog_values, limits.MAX_CELLS, "values")
        raw = np.fromfile(path, np.uint8, frames * frame_bytes, offset=start)
        values = (self._floats(raw) if scale < 0 else raw.view(f"{self._order}i2")).reshape(frames, frame_values)
        points = values[:, : 4 * markers].reshape(frames, markers, 4).transpose(1, 2, 0)
        self.points = np.multiply(points[:, :3], 1.0 if scale < 0 else scale, dtype=float, order="C")
        np.copyto(self.points, np.nan, where=points[:, 3:] < 0)  # the fourth number is negative for a gap
        samples = values[:, 4 * markers :].reshape(-1, channels).T if channels else np.empty((0, 0))
        self.analog = self._scaled(samples)

    def numbers(self, group: str, name: str) -> Floats:
        """In the parameter's shape, and empty if it is absent."""
        found = self._parameters.get((group, name))
        return found.astype(float) if isinstance(found, np.ndarray) else np.empty(0)

    def number(self, group: str, name: str) -> float:
        """Zero if it is absent."""
        return float(next(iter(self.numbers(group, name).flat), 0))

    def words(self, group: str, name: str) -> list[str]:
        return [word for part in self._continued(group, name) if isinstance(part, list) for word in part]

    def header_events(self) -> list[Event]:
        times_s = self._floats(self._header[304:376])
        labels = [self._header[at : at + 4].decode("latin-1") for at in range(396, 468, 4)]
        labels = labels[: self._header_words(300, 1)[0]]
        return [Event(tidy(label), plain(time_s)) for label, time_s in zip(labels, times_s, strict=False)]

    def _continued(self, group: str, name: str) -> list[Any]:
        """A list of more than 255 goes on in NAME2, NAME3 and so on."""
        parts: list[Any] = []
        while (key := (group, f"{name}{len(parts) + 1}" if parts else name)) in self._parameters:
            parts.append(self._parameters[key])
        return parts

    def _header_words(self, at: int, count: int) -> list[int]:
        return np.frombuffer(self._header, f"{self._order}u2", count, at).tolist()

    def _floats(self, raw: Any) -> NDArray[np.float32]:
        if self._processor != _DEC:
            return np.frombuffer(raw, f"{self._order}f4")
        # DEC swaps the two halves, and its exponent is two higher.
        return np.frombuffer(raw, "<u2").reshape(-1, 2)[:, ::-1].copy().view("<f4")[:, 0] / 4

    def _parsed(self, section: bytes) -> dict[tuple[str, str], Any]:
        """Each parameter by its group and name: an array of numbers, or a list of words."""
        groups, found, at = {}, {}, 4
        while length := abs(int.from_bytes(section[at : at + 1], signed=True)):
            group = int.from_bytes(section[at + 1 : at + 2], signed=True)
            name, link = section[at + 2 : at + 2 + length].decode("latin-1").upper(), at + 2 + length
            step = int(np.frombuffer(section, f"{self._order}u2", 1, link)[0])
            if group < 0:
                groups[-group] = name
            else:
                kind, rank = int.from_bytes(section[link + 2 : link + 3], signed=True), section[link + 3]
                shape, start = tuple(section[link + 4 : link + 4 + rank]), link + 4 + rank
                end = start + abs(kind) * math.prod(shape)
                if kind not in (-1, 1, 2, 4) or rank > 7 or not group or end > (link + step if step else len(section)):
                    raise ValueError
                found[group, name] = self._value(section[start:end], kind, shape)
            if not step:
                break
            at = link + step
        return {(groups.get(group, ""), name): value for (group, name), value in found.items()}

    def _value(self, raw: bytes, kind: int, shape: tuple[int, ...]) -> Any:
        if kind == -1:
            size = max(shape[0] if shape else 1, 1)
            return [tidy(raw[at : at + size].decode(errors="replace")) for at in range(0, len(raw), size)]
        numbers = self._floats(raw) if kind == 4 else np.frombuffer(raw, f"{self._order}i{kind}")
        return numbers.reshape(shape or 1, order="F")

    def _frames(self, first: int, last: int, held_bytes: int, frame_bytes: int) -> tuple[int, int | None]:
        """The first frame's number, from 1, and how many there are: None if the file says only that they are many.

        The header's two words stop at 65,535.
        """
        if not frame_bytes:
            return first, 0
        held, frames = held_bytes // frame_bytes, last - first + 1
        fields = [self.numbers("TRIAL", f"ACTUAL_{end}_FIELD").ravel() % 2**16 for end in ("START", "END")]
        start, end = (int(field[0] + 2**16 * field[1]) if len(field) == 2 else 0 for field in fields)
        stated = self.number("POINT", "FRAMES")
        stated = int(stated % 2**16 if stated < 0 else stated)
        # Other programs crop a file and leave TRIAL as it was, so it counts only where the header has overflowed.
        agrees = (first in _as_words(start) and last in _as_words(end)) or end - start + 1 == frames != _LARGEST_WORD
        if end >= max(start, 2**16) and (agrees or (first in _as_words(start) and frames < 1)):
            first, frames = start, end - start + 1
        elif (longer := max(int(self.number("POINT", "LONG_FRAMES")), stated)) > _LARGEST_WORD and longer <= held:
            frames = longer
        elif frames > 0 and held - frames >= 2**16 and _LARGEST_WORD not in (last, stated):
            frames += (held - frames) // 2**16 * 2**16
        elif _LARGEST_WORD in (last, stated) and held > max(frames, stated):
            return first, None
        elif frames < 1 or (0 < stated <= held and stated != frames):
            frames = stated
        if held < frames - 1:
            raise ForestepError(f"the file is cut off: it holds {held} of its {frames} frames.")
        return max(first, 1), min(frames, held)

    def _scaled(self, samples: NDArray) -> Floats:
        """(raw - offset) x scale x general scale."""
        offsets, scales = (
            np.concatenate([[], *map(np.ravel, self._continued("ANALOG", name))])[: len(samples)]
            for name in ("OFFSET", "SCALE")
        )
        if min(len(offsets), len(scales)) < len(samples):
            raise ForestepError(_DAMAGED)
        stated = "".join(self.words("ANALOG", "FORMAT")).upper()
        # Older files do not say, but the zero of an unsigned 16-bit converter lies far from that of a signed one.
        if stated == "UNSIGNED" or (not stated and np.abs(offsets).max(initial=0) > 2**14):
            offsets = offsets % 2**16
            samples = samples.view(f"{self._order}u2") if samples.dtype.kind == "i" else samples
        values = np.subtract(samples, offsets[:, None], dtype=float, order="C")
        values *= scales[:, None]
        values *= self.number("ANALOG", "GEN_SCALE") or 1.0
        return values


def _as_words(frame: int) -> tuple[int, int]:
    """What programs write into the header for a frame's number: its low 16 bits, or the most that fits."""
    return frame % 2**16, min(frame, _LARGEST_WORD)


def plain(single: float) -> float:
    """59.94 as it was typed, not as 32 bits hold it."""
    return float(f"{single:.7g}")
