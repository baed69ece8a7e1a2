"""The one error that users are meant to see."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class ForestepError(ValueError):
    """Bad input. The message is one line that gives the cause and, where there is one, the fix."""


@contextmanager
def about(subject: object) -> Iterator[None]:
    """Put the file, sensor or target in front of any error raised inside."""
    try:
        yield
    except ForestepError as error:
        raise ForestepError(f"{subject}: {error}") from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with: the closest known name, or else the first few."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5):
        return f'Did you mean "{by_folded[close[0]]}"?'
    names = list(by_folded.values())
    return f"Known: {', '.join(names[:12]) or 'none'}{', ...' * (len(names) > 12)}."


def require_known(names: Iterable[str], known: Collection[str], complaint: str) -> None:
    """Refuse the first of `names` that is not known. `complaint` leads up to it, as "there is no joint" does."""
    for name in names:
        if name not in known:
            raise ForestepError(f'{complaint} "{name}". {did_you_mean(str(name), known)}')


def printable(text: str) -> str:
    """With a space for each line break or control character, which a file's names and cells may hold."""
    return "".join(char if char.isprintable() else " " for char in text)


def listed(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)
