"""What a check reports, and the lines of a study that put it right."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

# Each check's name, as `recordings.accept` takes it, and its title.
CHECKS = {
    "gyro_gain": "Gyro gain",
    "unit": "Unit or gain",
    "sign": "Direction of flexion",
    "axis": "Axis sign",
    "swapped": "Swapped sensors",
    "dead": "Dead channel",
    "repeated": "Repeated channel",
    "copy": "Same recording twice",
    "gaps": "Gaps",
    "clipping": "Clipping",
    "rate": "Rate",
    "hum": "Mains hum",
    "clocks": "Clocks",
    "file": "File",
    "labels": "Labels",
    "classes": "Rare class",
}


@dataclass(frozen=True)
class Fix:
    """One [[corrections]] table, without its recordings."""

    columns: tuple[str, ...]
    stream: str | None = None
    scale: float = 1.0
    swap_with: tuple[str, ...] = ()

    def as_toml(self, recordings: Sequence[str]) -> str:
        keys = {
            "recordings": [literal(name) for name in recordings],
            "stream": self.stream,
            "columns": list(self.columns),
            "swap_with": list(self.swap_with),
            "scale": None if self.scale == 1 else float(f"{self.scale:.6g}"),
        }
        return "\n".join(["[[corrections]]", *(f"{key} = {toml_value(value)}" for key, value in keys.items() if value)])


@dataclass(frozen=True)
class Finding:
    check: str
    stops: bool  # it would make the result wrong; otherwise it only warns
    recording: str | None  # None for the study as a whole
    sensor: str | None
    message: str
    columns: tuple[str, ...] = ()  # of the sensor, that show it
    correction: Fix | None = None

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.recording, self.sensor and f"sensor {self.sensor}", self.message]))


def toml_value(value: object) -> str:
    """JSON's strings, numbers and lists are also TOML's."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def literal(name: str) -> str:
    """A name as a pattern that matches only itself."""
    return "".join(f"[{char}]" if char in "[*?" else char for char in name)
