"""Progress bars for long work. Silent unless the command line, or a caller, turns them on."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_get_bars: ContextVar[Any] = ContextVar("bars", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """On a terminal. The bars take it over only while something is tracked."""
    get_bars = cache(_new_bars)  # made for the first bar, so that a command with none starts sooner
    token = _get_bars.set(get_bars if sys.stderr.isatty() else None)
    try:
        yield
    finally:
        _get_bars.reset(token)
        if get_bars.cache_info().currsize:
            get_bars().stop()  # an error leaves its loops unfinished


def _new_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True)


def tracked(items: Iterable[_Item], description: str, total: int | None = None) -> Iterator[_Item]:
    if (get_bars := _get_bars.get()) is None:
        yield from items
        return
    (bars := get_bars()).start()
    task = bars.add_task(description, total=len(items) if total is None else total)  # type: ignore[arg-type]
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()
