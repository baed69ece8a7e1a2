"""The profile on the page, and the changes that can be made to one of its curves."""

import time
from collections import deque
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from forestep.control.profile import ALL_MODES, Profile
from forestep.errors import ForestepError
from forestep.recording import Floats

_NEAREST_PERCENT = 1.0  # points keep at least this far apart
_FEWEST_POINTS = 3
_MOST_UNDONE = 100
_FLAT = {"stride": (0, 25, 50, 75), "torque": (0, 0, 0, 0)}


class Curve(NamedTuple):
    """A profile's table for one mode, or all, and for one joint, or a kind of joint such as the hip."""

    mode: str
    joint: str
    stride: tuple[float, ...]  # percent
    torque: tuple[float, ...]  # shares of the peak

    @classmethod
    def of(cls, profile: Profile, mode: str, joint: str) -> "Curve":
        """With the points that hold there: its own, those of a more general table, or zeros."""
        place = profile.place(mode, joint)
        table = profile.as_dict()[place[0]][place[1]] if place else _FLAT
        return cls(mode, joint, tuple(table["stride"]), tuple(table["torque"]))

    def moved(self, index: int, percent: float, share: float) -> "Curve":
        """A point never passes its neighbours."""
        lowest = self.stride[index - 1] + _NEAREST_PERCENT if index else 0
        highest = (*self.stride, 100)[index + 1] - _NEAREST_PERCENT
        stride, torque = list(self.stride), list(self.torque)
        if lowest <= highest:
            stride[index] = min(max(round(percent), lowest), highest)
        torque[index] = round(min(max(share, -1), 1), 2)
        return self._replace(stride=tuple(stride), torque=tuple(torque))

    def with_a_new_point(self) -> "Curve":
        """On the curve, in the middle of the widest gap."""
        gaps = np.diff(self.stride, append=self.stride[0] + 100)
        if gaps.max() < 2 * _NEAREST_PERCENT:
            raise ForestepError("there is no room for another point.")
        percent = round(self.stride[gaps.argmax()] + gaps.max() / 2) % 100
        points = [*zip(self.stride, self.torque, strict=True), (percent, round(self.shares([percent]).item(), 2))]
        return Curve(self.mode, self.joint, *zip(*sorted(points), strict=True))

    def without(self, index: int) -> "Curve":
        if len(self.stride) <= _FEWEST_POINTS:
            raise ForestepError(f"a curve needs at least {_FEWEST_POINTS} points.")
        return Curve(self.mode, self.joint, *((*old[:index], *old[index + 1 :]) for old in (self.stride, self.torque)))

    def shares(self, percents: ArrayLike) -> Floats:
        """The curve, as the Controller would follow it."""
        return Profile({self.mode: {self.joint: self._table}}).share(self.mode, self.joint, percents)

    def put_into(self, profile: Profile) -> Profile:
        tables = profile.as_dict()
        return Profile(tables | {self.mode: tables.get(self.mode, {}) | {self.joint: self._table}})

    @property
    def _table(self) -> dict[str, list[float]]:
        return {"stride": list(self.stride), "torque": list(self.torque)}


class Draft:
    """One for all browsers. While the loop follows a profile, this is that profile, and only the loop changes it."""

    def __init__(self, joints: Iterable[str]) -> None:
        """`joints` are those that have a stride. The example is for hips, so any others begin with no torque."""
        self._example = Profile.example()
        others = {joint: _FLAT for joint in joints if not joint.endswith("hip")}
        self.profile = Profile({ALL_MODES: others}) if others else self._example
        self.in_use = False
        self.earlier: deque[Profile] = deque(maxlen=_MOST_UNDONE)
        self._saved: Profile | None = None

    @property
    def is_example(self) -> bool:
        return self.profile == self._example

    @property
    def unsaved(self) -> bool:
        return bool(self.earlier) and self._saved != self.profile

    def follow(self, law: str | Profile) -> None:
        self.in_use = isinstance(law, Profile)
        if isinstance(law, Profile):
            self.profile = law

    def save(self, folder: Path) -> Path:
        """Always to a new file."""
        stem = time.strftime("profile-%Y%m%d-%H%M%S")
        paths = (folder / f"{stem}{f'-{number}' * (number > 1)}.toml" for number in count(1))
        self.profile.save(path := next(path for path in paths if not path.exists()))
        self._saved = self.profile
        return path
