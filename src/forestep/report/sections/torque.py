"""The command over time, and how much of it helps and opposes each joint."""

from typing import Any

from matplotlib.figure import Figure

from forestep.report.page import Picture, Section, Table, number
from forestep.report.sections import Placed, Results, by_model
from forestep.report.style import INK, class_legend, draw_classes, new_figure
from forestep.study.tasks.state import PHASES


def sections(results: Results) -> Placed:
    models = {name: view for name, view in by_model(results, "torque").items() if view}
    if not models:
        return []
    name, view = next(iter(models.items()))
    modes, delay_ms, stretch = view["assisted_modes"], view["motor_delay_ms"], view["stretch"]
    assisting = "every movement" if isinstance(modes, str) else ", ".join(modes)
    rows = [
        [
            joint.replace("_", " "),
            mode,
            str(shares["rows"]),
            number(shares["helps"]),
            number(shares["opposes"], 2),
            number(shares["any"], 2),
        ]
        for joint, by_mode in view["joints"].items()
        for mode, shares in sorted(by_mode.items(), key=lambda item: item[0] not in modes)
    ]
    parts: list[Any] = [
        f"What a Controller with its default gates would command from {name}, at {view['peak_nm']:g} Nm and "
        f"{view['slew_nm_per_s']:g} Nm/s, assisting {assisting}. Each command is held against the joint's own motion "
        f"{delay_ms} ms later. The people wore no motor, so this does not show how they would respond to one.",
        Picture(
            commands(stretch, view["peak_nm"]),
            f"Torque in {stretch['recording']}, a test recording, over what each joint does {delay_ms} ms later. "
            "Positive assists flexion. A knee gets extension torque only.",
            "torque",
        ),
        Table(
            ["Joint", "Mode", "Rows", "Helps (%)", "Opposes (%)", "Any torque (%)"],
            rows,
            "Helps: half the peak or more with the motion, as a share of the rows where the hip moves or the knee "
            "extends. Opposes: 1 Nm or more against it, as a share of all rows. The wait at each start counts too.",
            text_columns=2,
        ),
    ]
    return [(45, Section("Torque", parts))]


def commands(stretch: dict[str, Any], peak_nm: float) -> Figure:
    figure = new_figure(0.8 + 1.1 * len(stretch["joints"]))
    panels = figure.subplots(len(stretch["joints"]), sharex=True, squeeze=False)[:, 0]
    for axes, (joint, line) in zip(panels, stretch["joints"].items(), strict=True):
        draw_classes(axes, stretch["times_s"], line["phase"], PHASES, (-1.2 * peak_nm, 2.4 * peak_nm), alpha=0.4)
        axes.plot(stretch["times_s"], line["torque_nm"], color=INK, lw=1.2)
        axes.set(ylabel=f"{joint.replace('_', ' ')}\n(Nm)", ylim=(-1.2 * peak_nm, 1.2 * peak_nm))
        axes.margins(x=0)
    class_legend(panels[0], PHASES)
    panels[-1].set_xlabel("time (s)")
    return figure
