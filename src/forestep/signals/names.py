"""Left and right in sensors' names."""

import re
from collections.abc import Collection

_OTHER = {"left": "right", "right": "left"}


def other_side(name: str) -> str:
    """The name with left and right exchanged."""
    return re.sub(r"(?<![a-z])(left|right)(?![a-z])", lambda side: _OTHER[side[0]], name)


def side_pairs(names: Collection[str]) -> list[tuple[str, str]]:
    """Each left one that has a right one, and that right one."""
    return [(name, other_side(name)) for name in names if name < other_side(name) and other_side(name) in names]
