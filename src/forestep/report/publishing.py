"""Tables and figures as files for a paper."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forestep.files import spreadsheet_text
from forestep.report.page import SIMULATED, Picture, Table

Numbers = Sequence[Mapping[str, Any]]  # rows of one number or name to a column

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " ", "\r": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "\N{EN DASH}": "--"}
)


def write_csv(rows: Numbers, path: Path, simulated: bool) -> None:
    rows = [{**row, "simulated": 1} for row in rows] if simulated else rows
    header = list(dict.fromkeys(key for row in rows for key in row))
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        lines: list[list[Any]] = [header, *([row.get(key) for key in header] for row in rows)]
        csv.writer(file).writerows([spreadsheet_text(c) if isinstance(c, str) else c for c in line] for line in lines)


def write_latex(table: Table, path: Path, simulated: bool) -> None:
    """For `\\input`, with the booktabs package."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cell.translate(_LATEX) for cell in cells) + r" \\"

    caption = f"{table.caption} {SIMULATED * simulated}".strip().translate(_LATEX)
    columns = "l" * table.text_columns + "r" * (len(table.header) - table.text_columns)
    lines = [r"\begin{table*}", r"\centering\small", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{columns}}}"]
    lines += [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([*lines, r"\end{tabular}", r"\end{table*}", ""]), encoding="utf-8")


def write_figure(picture: Picture, folder: Path, pdf: bool = True) -> None:
    """As SVG, and as PDF unless that is not wanted."""
    folder.mkdir(exist_ok=True)
    name = re.sub(r"[^\w@-]", "_", picture.name)  # it may hold a target's name, which is the user's text
    (folder / f"{name}.svg").write_bytes(picture.svg())
    if pdf:
        picture.figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
