"""Brings a source's values into the units that a model takes."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from forestep.errors import ForestepError
from forestep.units import known_factor, quantity_of

_COUNTS = ("count", "counts", "raw", "lsb")


def stated_unit(channel: str, units: Mapping[str, str]) -> str | None:
    """What the user says of a channel, by its name or by the first pattern that fits it."""
    return units.get(channel) or next((unit for name, unit in units.items() if fnmatchcase(channel, name)), None)


def conversion(channel: str, given: str | None, wanted: str | None) -> float:
    """The factor from `given` to `wanted`. Where either is not stated, values pass as they are."""
    if given is None or wanted is None or given.casefold() == wanted.casefold():
        return 1.0
    if given.casefold() in _COUNTS and " counts per " in wanted:
        return 1.0
    if (quantity := quantity_of(wanted)) is None or quantity != quantity_of(given):
        raise ForestepError(
            f'"{channel}" comes in "{given}", which cannot be converted to "{wanted}". '
            f'If that label is wrong or unusual, state the true unit, as in --unit "{channel}={wanted}".'
        )
    return _size(given, quantity) / _size(wanted, quantity)


def _size(unit: str, quantity: str) -> float:
    counts, _, plain = unit.rpartition(" counts per ")
    try:
        return (known_factor(plain, quantity) or 1.0) / float(counts or 1)
    except (ValueError, ZeroDivisionError):
        raise ForestepError(f'"{unit}" is not a unit. Write counts as in "16384 counts per g".') from None
