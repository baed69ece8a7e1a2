"""The state task: a class at every instant, now and ahead."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from forestep.study.schema import Names, Table
from forestep.study.tasks import Task

Horizons = tuple[Annotated[int, Field(ge=0, le=2000)], ...]
PHASES = ("transition", "flexion", "extension")  # a tie goes to the first, which asks for no torque


class Target(Table):
    """Labels from `column`, from `intervals`, or else by the rule for `joint`."""

    joint: Literal["left_hip", "left_knee", "right_hip", "right_knee"] | None = None
    column: str | None = None
    intervals: str | None = None  # a file in the data folder; {recording} stands for each recording's name
    classes: dict[str, str] | None = None  # renames or merges what the column or file holds; "" is no label
    horizons_ms: Horizons | None = None  # in place of the task's
    symmetric: bool = False  # the label would be the same if the wearer were mirrored left to right

    # The rule. Its sensors default to those named after the joint, or after that side's thigh and shank.
    angle: str | None = None
    thigh: str | None = None
    shank: str | None = None
    flexion_deg_s: PositiveFloat = 20.0
    extension_deg_s: PositiveFloat = 20.0
    cutoff_hz: PositiveFloat = 4.0
    rest_s: PositiveFloat | None = None  # every recording begins with this much rest, whose median rate is bias

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.column and self.intervals:
            raise ValueError("give column or intervals, not both.")
        if not (self.column or self.intervals or self.joint):
            raise ValueError("say where its labels come from: column, intervals or joint.")
        return self

    @property
    def by_rule(self) -> bool:
        return not (self.column or self.intervals)


class Focus(Table):
    """The activity that the device assists. Its rows weigh more in training, and lead the report."""

    column: str | None = None
    target: str | None = None
    classes: Names

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.column is None) == (self.target is None):
            raise ValueError("give either column or target.")
        return self


class StateTask(Task):
    kind: ClassVar[str] = "state"
    from_rest: ClassVar[bool] = False
    horizons_ms: Horizons = (100,)  # the present is always decided too
    targets: dict[Annotated[str, Field(pattern=r"^\w[\w -]*$")], Target] = Field(min_length=1)
    focus: Focus | None = None

    @model_validator(mode="after")
    def _names(self) -> Self:
        if taken := {"time_s", "settled", "confirmed", "health"} & set(self.targets):
            raise ValueError(f"{taken.pop()} is a column of predict's output, and cannot name a target.")
        if self.focus and self.focus.target and self.focus.target not in self.targets:
            raise ValueError(f"focus.target {self.focus.target} is not one of the targets.")
        return self

    def horizons_of(self, target: str) -> list[int]:
        chosen = self.targets[target].horizons_ms
        return sorted({0, *(self.horizons_ms if chosen is None else chosen)})
