"""Column names: the unit inside one, and finding a column however it is spelled."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from forestep.errors import ForestepError

_BRACKETED = re.compile(r"(.*?\S)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|\[([^\[\]]*)\])")
_ONE_UNIT = (
    r"(?:[kmuμnc]?(?:s|m|g|v|n|a|t|w|hz|pa|nm|nmm)|sec(?:ond)?s?|min|h|deg(?:ree)?s?|°[cf]?|rad(?:ian)?s?|dps|rpm|"
    r"volts?|newtons?|gauss|bw|bpm|counts?|lsb|raw|bits?|a\.?u\.?|no_units|unitless|local_flux|%|1|-)(?:\^?-?[123])?"
)
_NUMBERED = re.compile(r" #\d+$")
_UNIT = re.compile(rf"{_ONE_UNIT}(?:\s?[/.*· -]\s?{_ONE_UNIT}){{0,3}}")


def tidy(text: str) -> str:
    """Without stray spaces, and with accents stored one way."""
    return unicodedata.normalize("NFC", text.strip(" \t\r\n\0\xa0\u200b\ufeff"))


def is_unit(text: str) -> bool:
    return len(text) < 30 and _UNIT.fullmatch(unicodedata.normalize("NFKC", text).casefold()) is not None


@lru_cache(maxsize=4096)
def split_unit(name: str, *, any_unit: bool = False) -> tuple[str, str | None]:
    """`Gyr_Y (deg/s)` as name and unit. `Mat[1][2]` and `Knee (left)` have no unit, unless `any_unit`."""
    name = name.replace("\uff08", "(").replace("\uff09", ")")  # full-width brackets
    if name.endswith((")", "]")) and len(name) < 300 and (match := _BRACKETED.fullmatch(name)):
        unit = (match[2] or match[3] or "").strip()
        if any_unit or (is_unit(unit) and unit != "1"):
            return match[1], unit or None
    bare, _, unit = name.rpartition(",")  # Noraxon
    return (bare, unit.strip()) if bare and is_unit(unit.strip()) and not unit.strip().isdigit() else (name, None)


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for `Gyr Y`, `gyr_y` and ` GYR_Y`."""
    return "_".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


@lru_cache(maxsize=64)
def _positions(names: tuple[str, ...]) -> tuple[dict[str, list[int]], ...]:
    """Where each name is, under ever looser spellings. Cached, as a study's files share their header."""
    levels: tuple[dict[str, list[int]], ...] = ({}, {}, {}, {}, {})
    for index, name in enumerate(names):
        for level, spelling in zip(levels, _spellings(name), strict=True):
            level.setdefault(spelling, []).append(index)
    return levels


def _spellings(name: str) -> tuple[str, ...]:
    bare, unnumbered = (folded(split_unit(tidy(whole))[0]) for whole in (name, _NUMBERED.sub("", name)))
    return name, tidy(name), folded(name), bare, unnumbered


def find_channel(names: Iterable[str], wanted: str) -> int | None:
    """The position of `wanted`, ignoring case, stray spaces and a unit in the header. The closest spelling wins."""
    names = tuple(names)
    spellings = _spellings(wanted)
    *levels, unnumbered = _positions(names)
    for level, spelling in zip(levels, spellings, strict=False):
        found = level.get(spelling, [])
        if len(found) > 1:
            both = " and ".join(f'"{names[index]}"' for index in found[:2])
            raise ForestepError(f'"{wanted}" could be {both}. Write the name exactly as the file has it.')
        if found:
            return found[0]
    if len(found := unnumbered.get(spellings[-2], [])) > 1:
        raise ForestepError(
            f'the column "{wanted}" is repeated. Give each its own name, or ask for "{names[found[0]]}" or '
            f'"{names[found[1]]}".'
        )
    return None


def axis_groups(names: Sequence[str], axes: str = "xyz") -> dict[str, list[int]]:
    """The positions of columns whose names differ only in the axis, by their pattern: `Gyr_{axis}`."""
    bare = [split_unit(name)[0] for name in names]
    places = {name.casefold(): index for index, name in enumerate(bare)}
    found = {}
    for name in bare:
        for match in re.finditer("[xX]", name):
            pattern = f"{name[: match.start()]}{{axis}}{name[match.end() :]}"
            spelled = [pattern.replace("{axis}", axis).casefold() for axis in axes]
            if all(column in places for column in spelled):
                found[pattern] = [places[column] for column in spelled]
    return found


def numbered(names: Iterable[str]) -> list[str]:
    """Tell apart the labels that a device repeats: `Fx`, `Fx #2`."""
    seen: Counter[str] = Counter()
    result = []
    for name in names:
        while seen[name]:
            seen[name] += 1
            name = f"{name} #{seen[name]}"
        seen[name] += 1
        result.append(name)
    return result


def all_numbered(names: Sequence[str]) -> list[str]:
    """In a table no column of a repeated name is the right one, so none keeps it: `acc #1`, `acc #2`."""
    counts, seen = Counter(names), Counter[str]()
    result = []
    for name in names:
        seen[name] += 1
        result.append(f"{name} #{seen[name]}" if counts[name] > 1 else name)
    return result


def filled_forward(cells: Sequence[str], width: int) -> list[str]:
    """A row in which a name stands once, over all of its columns."""
    result = padded(cells, width)
    for index in range(1, width):
        result[index] = result[index] or result[index - 1]
    return result


def padded(cells: Sequence[str], width: int) -> list[str]:
    return [*cells[:width], *[""] * (width - len(cells))]


def without_people(labels: Sequence[str]) -> list[str]:
    """Drop motion capture's `Subject:` prefix, which is often a real name and differs from file to file."""
    parts = [label.removeprefix("| ").rpartition(":") for label in labels]
    people = list(dict.fromkeys(person for person, _, _ in parts if person))
    shared = Counter(name for _, name in {(person, name) for person, _, name in parts if person})
    return [
        "| " * label.startswith("| ")
        + (f"subject{people.index(person) + 1}:" if person and shared[name] > 1 else "")
        + name
        for label, (person, _, name) in zip(labels, parts, strict=True)
    ]
