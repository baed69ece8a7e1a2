"""What watches a run or a recording, such as the page and the recorder, and what it may see and ask for."""

from typing import NamedTuple, Protocol

from forestep.control.controller import Controller
from forestep.live.source import Packet


class Sender(NamedTuple):
    """How well one sender's samples are coming."""

    name: str
    rate_hz: float  # over about the last second; zero while it is silent
    lost: int  # samples that its stamps show to be missing, since the start


class Desk(Protocol):
    """The loop, as an observer sees it. Use `controller` only inside `Observer.tick`, and the rest from any thread."""

    activities: tuple[str, ...]  # the names to offer as marks
    activity: str | None  # the present mark
    prompt: str  # what a script asks of the wearer now, such as "walk, 42 s left"; empty without a script
    waiting_to_begin: bool  # a script waits for `begin`

    @property
    def controller(self) -> Controller | None:
        """None while only recording."""

    def mark(self, activity: str) -> None:
        """Label the recording from now until the next mark. An empty name ends the label."""

    def note(self, text: str) -> None:
        """Keep one line in the recording, if there is one."""

    def senders(self) -> list[Sender]: ...

    def begin(self) -> None:
        """Start the script."""

    def stop(self) -> None:
        """End the run or the recording. Torque ramps to zero first."""


class Observer:
    """`take` and `tick` run on the loop's thread after the commands have gone out, and must not block.

    An observer that raises in either is dropped, and the loop goes on.
    """

    name = "observer"

    def open(self, desk: Desk) -> None:
        """Before any sink opens. It may take a while, and may raise ForestepError."""

    def take(self, packet: Packet) -> None:
        """Each packet of each source, with its values as they were sent and its stamps on the loop's clock."""

    def tick(self, now_s: float, latency_s: float | None) -> None:
        """At the end of each cycle, and at least every 20 ms. `latency_s` is None if the model got no sample."""

    def problem(self) -> str | None:
        """What has gone wrong, for the summary. It is never a fault."""
        return None

    def close(self) -> None:
        """After torque has ramped down."""
