import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import forestep
from forestep.cli import main
from forestep.report.page import pictures_in


@pytest.fixture
def lab(ladder_study, ladder_model, tmp_path, monkeypatch):
    shutil.copytree(ladder_study.parent, tmp_path, dirs_exist_ok=True)
    ladder_model.save(tmp_path / "model.forestep")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(capsys, line):
    with pytest.raises(SystemExit) as stop:
        main(line.split())
    return stop.value.code, *capsys.readouterr()


def test_train_predict_evaluate_and_label(lab, capsys):
    for line in (
        "train ladder.toml --model threshold --out models/rule.forestep",
        "predict models/rule.forestep ladder/sim01_1.csv ladder/sim02_1.csv --out decisions",
        "evaluate ladder.toml --data ladder --model threshold --split 7:2:1 --out report",
        "label ladder.toml --no-plots",
    ):
        code, out, _ = run(capsys, line)
        assert code == 0 and "Wrote" in out
    written = pd.read_csv(lab / "decisions" / "sim02_1.csv")
    assert list(written)[:5] == ["time_s", "left_phase", "left_phase@100ms", "right_phase", "right_phase@100ms"]
    rate_deg_s = pd.read_csv(lab / "ladder" / "sim02_1.csv").left_thigh_gyro_z
    assert (written["left_phase@100ms"] == "flexion").tolist() == (rate_deg_s > 20).tolist()
    assert (lab / "report" / "report.html").exists() and (lab / "ladder.labels" / "sim03_1.csv").exists()


SPOILED = {
    "no column": lambda text: text.replace("left_thigh_gyro_z", "other"),
    "left_thigh_gyro_x": lambda text: text.replace("left_thigh_gyro_z", "left_thigh_gyro_x"),
    "empty": lambda text: "",
    "cut": lambda text: text[:-90],
    "backwards": lambda text: text.replace("\n5.0,", "\n4.0,"),
}


@pytest.mark.parametrize("cause", SPOILED)
@pytest.mark.parametrize(
    "line", ["train ladder.toml --out out/m", "predict model.forestep ladder/sim01_1.csv ladder/sim02_1.csv --out out"]
)
def test_a_bad_file_gets_one_line_and_leaves_nothing(lab, capsys, cause, line):
    path = lab / "ladder" / "sim02_1.csv"
    path.write_text(SPOILED[cause](path.read_text()))
    before = set(lab.rglob("*"))
    code, _, error = run(capsys, line)
    assert code == 1 and error.startswith("error: ") and error.count("\n") == 1
    assert "sim02_1" in error and cause in error and set(lab.rglob("*")) == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict model.forestep ladder/sim01_1.csv other/sim01_1.csv --out out", "one stem"),
        ("predict model.forestep ladder/sim01_1.csv --out ladder", "input"),
        ("label ladder.toml --out ladder", "input"),
        ("train ladder.toml --out ladder.toml", "input"),
        ("predict ladder.toml ladder/sim01_1.csv --out out", "no forestep model"),
        ("train model.forestep --out out", "not TOML"),
        ("train ladder.toml --data nowhere --out out", "does not exist"),
        ("evaluate ladder.toml --out ladder.toml/report", "input"),
        ("analyse ladder.toml --folds 2 --out out", "single recording"),
        ("torque model.forestep ladder/sim01_1.csv --set rate_hz=100 --out out", 'no option "rate_hz"'),
        ("export model.forestep --format c --set format=1 --out out", 'no option "format"'),
        ("run model.forestep --source replay:ladder/sim01_1.csv --set recognizer=1", 'no option "recognizer"'),
    ],
)
def test_a_bad_command_changes_no_file(lab, capsys, line, cause):
    shutil.copytree(lab / "ladder", lab / "other")
    before = {path: path.read_bytes() for path in lab.rglob("*") if path.is_file()}
    code, _, error = run(capsys, line)
    assert code == 1 and cause in error
    assert {path: path.read_bytes() for path in lab.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("predict model.forestep ladder/sim01_1.csv --out day1", "no record"),
        ("train ladder.toml --model threshold --out day1/sim01_1.csv", "no forestep model"),
        ("calibrate model.forestep ladder/sim01_1.csv --out day1/sim01_1.csv", "no forestep model"),
    ],
)
def test_a_recording_that_is_no_input_is_never_replaced(lab, capsys, line, cause):
    shutil.copytree(lab / "ladder", lab / "day1")
    before = (lab / "day1" / "sim01_1.csv").read_bytes()
    code, _, error = run(capsys, line)
    assert code == 1 and cause in error and (lab / "day1" / "sim01_1.csv").read_bytes() == before


def test_help_imports_nothing_heavy():
    code = "import atexit, sys, forestep.cli; atexit.register(lambda: print(*sys.modules)); forestep.cli.main(['-h'])"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "evaluate" in words and not {"numpy", "numba", "pandas", "pydantic"} & set(words)


@pytest.mark.parametrize("name", forestep.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(forestep, name).__doc__


def test_check_compares_a_warning_with_a_recording_that_does_not_have_it(tmp_path, monkeypatch):
    rng, times_s = np.random.default_rng(0), np.arange(4000) / 1000
    hum, modes = 0.1 * np.sin(2 * np.pi * 60 * times_s), np.where(times_s < 2, "rest", "walk")
    data = {
        f"s{n}_1": pd.DataFrame({"time_s": times_s, "calf": rng.normal(0, 0.05, 4000) + hum * (n < 4), "mode": modes})
        for n in range(1, 5)
    }
    study = {
        "recordings": {"files": "*.csv", "subject": "{subject}_*"},
        "emg": {"calf": {"column": "calf", "unit": "mV"}},
        "task": {"kind": "state", "targets": {"mode": {"column": "mode"}}},
    }
    sections = []
    monkeypatch.setattr("forestep.workflows.check.write_page", lambda *arguments: sections.extend(arguments[3]))
    assert [one.recording for one in forestep.check(study, data, out=tmp_path).findings] == ["s1_1", "s2_1", "s3_1"]
    beside = {picture.figure.axes[1].get_title("left") for picture in pictures_in(sections) if picture.name == "hum"}
    assert beside == {"s4_1, calf (to compare)"}
