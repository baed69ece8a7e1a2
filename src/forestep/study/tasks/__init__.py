"""Kinds of task. Each has a module here, and one of the same name in `dataset`."""

from typing import ClassVar

from forestep.study.schema import Table


class Task(Table):
    kind: ClassVar[str]
    from_rest: ClassVar[bool]  # its labels are single movements from rest, and not lasting gait
    labels: str | None = None  # the folder of `forestep label`; by default <study>.labels beside the study
