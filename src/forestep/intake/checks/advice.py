"""Findings as the user gets them: an error, notes, and the lines to add to the study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from forestep.errors import ForestepError, listed
from forestep.intake.checks.finding import CHECKS, Finding, Fix, literal, toml_value


def corrections_toml(found: Sequence[Finding]) -> str:
    """The tables to add to the study, with the recordings that need the same one named together."""
    by_recording: dict[tuple[str, Fix], list[str]] = defaultdict(list)
    for one in found:
        if one.stops and one.correction and one.recording:
            fix = one.correction
            by_recording[one.recording, fix if fix.swap_with else replace(fix, columns=())] += fix.columns
    recordings: dict[Fix, list[str]] = defaultdict(list)
    for (recording, fix), columns in by_recording.items():
        recordings[replace(fix, columns=tuple(columns))].append(recording)
    return "\n\n".join(fix.as_toml(names) for fix, names in recordings.items())


def exclusion_toml(found: Sequence[Finding]) -> str:
    names = dict.fromkeys(literal(one.recording) for one in found if one.stops and one.recording)
    return f"exclude = {toml_value(list(names))}" if names else ""


def refuse_faults(found: Sequence[Finding]) -> None:
    """One line: the first fault and how to put it right, and where the others are."""
    if not (faults := [one for one in found if one.stops]):
        return
    first = faults[0]
    words = [str(first)]
    if first.correction and first.recording:
        keys = first.correction.as_toml([first.recording]).splitlines()[1:]
        words.append(f"Correct it with [[corrections]] {', '.join(keys)}.")
    if first.recording:
        leave = "Or leave" if first.correction else "Leave"
        words.append(f"{leave} it out with {exclusion_toml([first])} under [recordings].")
    if others := list(dict.fromkeys(one.recording or "the study" for one in faults[1:])):
        words.append(f"{len(faults) - 1} more in {listed(others, 6)}.")
    raise ForestepError(" ".join([*words, "`forestep check` draws each fault and writes the lines to add."]))


def as_notes(found: Sequence[Finding]) -> list[str]:
    """A line for each kind of warning, however many recordings have it."""
    by_check: dict[str, list[Finding]] = defaultdict(list)
    for one in found:
        by_check[one.check].append(one)
    return [
        f"{CHECKS[check]}: {alike[0]}" + f" `forestep check` lists {len(alike) - 1} more." * (len(alike) > 1)
        for check, alike in by_check.items()
    ]
