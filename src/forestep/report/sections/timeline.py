"""Signal, truth and decision over time."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from forestep.report.page import Picture, Section
from forestep.report.sections import Placed, Results, by_model, continuous
from forestep.report.style import INK, class_legend, draw_classes, new_figure


def sections(results: Results) -> Placed:
    models = by_model(results, "timeline")
    pictures: list[Picture] = []
    for key, stretch in next(iter(models.values())).items():
        ahead = f" The truth is what happens {stretch['horizon_ms']} ms later." if stretch["horizon_ms"] else ""
        caption = (
            f"{key} in {stretch['recording']}, a test recording, chosen for its activity and not its score.{ahead}"
        )
        if stretch["classes"]:
            figure = timeline({name: stretches[key] for name, stretches in models.items()}, key)
        else:
            figure = continuous.timeline(stretch, key)
        pictures.append(Picture(figure, caption, f"timeline-{len(pictures) + 1}"))
    return [(20, Section("Timeline", pictures))]


def timeline(stretches: dict[str, Any], title: str) -> Figure:
    first = next(iter(stretches.values()))
    bands = [("truth", first["times_s"], first["truth"])]
    bands += [(name, stretch["times_s"], stretch["decided"]) for name, stretch in stretches.items()]
    figure = new_figure(2.1 + 0.25 * len(bands))
    above, below = figure.subplots(2, sharex=True, height_ratios=[1.5, 0.25 * len(bands)])
    above.plot(first["times_s"], np.array(first["signal"], dtype=float), color=INK, lw=1)
    above.set_ylabel(first["signal_name"], fontsize=8)
    above.set_title(title, loc="left")
    class_legend(above, first["classes"])
    for row, (_, times_s, codes) in enumerate(bands):
        draw_classes(below, times_s, codes, first["classes"], (row - 0.4, 0.8))
    below.set_yticks(range(len(bands)), [name for name, _, _ in bands])
    below.set(xlabel="time (s)", ylim=(len(bands) - 0.5, -0.5))
    below.margins(x=0)
    above.margins(x=0)
    below.spines["left"].set_visible(False)
    return figure
