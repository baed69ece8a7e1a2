"""`demo`: simulated recordings of both tasks, through the same calls that a lab makes."""

from dataclasses import replace
from pathlib import Path

from forestep.errors import ForestepError
from forestep.evaluation.crossvalidation import as_json
from forestep.files import PathLike, staged
from forestep.intake.load import load_dataset
from forestep.progress import tracked
from forestep.report.page import Section, write_page
from forestep.report.sections import all_sections, subtitle
from forestep.report.style import styled
from forestep.simulation import dash, ladder
from forestep.workflows.evaluate import evaluate
from forestep.workflows.predict import predict_files
from forestep.workflows.train import train

_SUBTITLE = "Two tasks: each leg's phase on a ladder, 100 ms ahead; and when a dash starts, and which way it goes."


def demo(out: PathLike = "forestep-demo") -> Path:
    """Write simulated data, studies, models and decisions to `out`, and give the path of the report."""
    with staged(out) as folder, styled():
        studies = {
            "results.json": ladder.write_study(folder),
            "dash-results.json": dash.write_study(folder, people=4, longest_wait_s=4),
        }
        _keep_the_users_files(folder, Path(out))
        sections = []
        for name, study in tracked(studies.items(), "Tasks"):
            sections += _shown(study, folder / name)
        write_page(folder / "report.html", "The forestep demo", _SUBTITLE, sections, simulated=True)
    return Path(out) / "report.html"


def _shown(study: Path, results_path: Path) -> list[Section]:
    dataset = load_dataset(study)
    model = train(dataset, out=study.with_suffix(".forestep"))
    predict_files(model, [path for path in [dataset.trials[0].path] if path], study.parent / "decisions")
    results = evaluate(dataset, split="kfold", folds=2)
    results_path.write_text(as_json(results), encoding="utf-8")
    first, *others = all_sections(results)
    first = replace(first, parts=[f"{results['title']}: {subtitle(results)}", *first.parts])
    return [replace(section, title=f"{study.stem.capitalize()}: {section.title}") for section in (first, *others)]


def _keep_the_users_files(made: Path, out: Path) -> None:
    for path in made.rglob("*"):
        there = out / path.relative_to(made)
        if path.is_file() and there.exists() and there.read_bytes() != path.read_bytes():
            raise ForestepError(f"{there} is not the demo's own, and would be overwritten. Choose another --out.")
