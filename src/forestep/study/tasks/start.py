"""The start task: from rest, when a movement starts, and which way it goes."""

from typing import ClassVar, Literal

from pydantic import Field, PositiveFloat

from forestep.study.schema import Names, Table
from forestep.study.tasks import Task


class OnsetRule(Table):
    """The onset is when the signals' distance from their resting median first stays above a threshold."""

    signals: Names = Field(min_length=1)  # such as "body.centre_*"
    above: PositiveFloat  # in the signals' inner unit; with `speed`, in that unit a second
    speed: bool = False  # use the signals' rate of change
    for_s: float = Field(0.1, ge=0)
    rest_s: PositiveFloat = 0.3  # every recording begins with this much rest
    cutoff_hz: PositiveFloat = 6.0


class StartTask(Task):
    kind: ClassVar[str] = "start"
    from_rest: ClassVar[bool] = True
    trials: str = "trials.csv"  # in the data folder: recording, direction, and onset_s unless a rule finds it
    direction: Literal["degrees", "class"]  # degrees run from forward (+x) towards the left (+y)
    lead_ms: int = Field(100, ge=0, le=1000)
    onset: OnsetRule | None = None
    null: Names = ("none", "null")  # directions that mark a trial with no movement

    @property
    def circular(self) -> bool:
        return self.direction == "degrees"
