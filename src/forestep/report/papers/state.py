"""What the analyses' figures need to know of the state task."""

from typing import Any

from forestep.report.page import Section
from forestep.report.sections import Results

LEAD_MEASURES = ("error",)
LEAD_CURVE = None
GROUP_TESTS = {"error": "all"}


def measures(results: Results) -> dict[str, str]:
    return {"error": "Error (%)"}


def unit(results: Results) -> str:
    return "people"


def baselines(results: Results, measure: str) -> dict[str, Any]:
    return {}


def closing_sections(results: Results) -> list[Section]:
    return []
