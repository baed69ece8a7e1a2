"""A page of sections, each with text, tables and figures. Everything that goes in is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from forestep.report.style import styled

SIMULATED = "Simulated data. It shows that the tools run, and says nothing about accuracy on people."


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    text_columns: int = 1  # those after them are numbers


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str
    name: str = "figure"  # of its file, where figures are also written out

    @cached_property
    def svg(self) -> bytes:
        """Drawn once, as that is the slow part of a report. `write_page` marks simulated data, so it comes first."""
        with styled():
            self.figure.savefig(
                buffer := io.BytesIO(), format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None}
            )
        return buffer.getvalue()


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    value: str
    label: str
    beside: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Picture | list[Tile]]  # a string is a paragraph


def pictures_in(sections: Sequence[Section]) -> list[Picture]:
    return [part for section in sections for part in section.parts if isinstance(part, Picture)]


def write_page(path: Path, title: str, subtitle: str, sections: Sequence[Section], simulated: bool = False) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("forestep.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["kind"] = lambda part: type(part).__name__
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    if simulated:
        for picture in pictures_in(sections):
            picture.figure.text(0.998, 0, "simulated data", ha="right", va="top", fontsize=7, color="#9a5b00")
    page = environment.get_template("page.html").render(
        title=title, subtitle=subtitle, sections=sections, warning=SIMULATED if simulated else ""
    )
    path.write_text(page, encoding="utf-8")


def number(value: float | None, digits: int = 1) -> str:
    return "\N{EN DASH}" if value is None else f"{round(value, digits) + 0:.{digits}f}"


def p_value(p: float | None) -> str:
    return "< 0.001" if p is not None and p < 0.001 else number(p, 3)


def spread(figure: dict[str, float | None], digits: int = 1) -> str:
    """Mean and standard deviation."""
    return plus_minus(figure["mean"], figure["sd"], digits)


def spread_of(values: Iterable[float | None], signed: bool = False) -> str:
    """The same, of the values that are known."""
    if not (known := [value for value in values if value is not None]):
        return number(None)
    mean, deviation = float(np.mean(known)), float(np.std(known, ddof=1)) if len(known) > 1 else None
    return "+" * (signed and round(mean, 1) > 0) + plus_minus(mean, deviation)


def plus_minus(mean: float | None, error: float | None, digits: int = 1) -> str:
    return number(mean, digits) + ("" if error is None else f" ± {number(error, digits)}")
