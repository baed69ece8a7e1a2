"""From a folder to a running study, answering only what the files do not hold."""

import json
import tomllib

import numpy as np
import pandas as pd
import pytest

import forestep
from forestep.cli import main
from forestep.errors import ForestepError
from forestep.intake.drafting.draft import init
from forestep.intake.drafting.layout import subject_pattern
from forestep.intake.drafting.vocabulary import limb_of
from forestep.workflows.check import check


def answer(path, **answers):
    text = path.read_text("utf-8")
    for key, value in answers.items():
        assert f'{key} = "?"' in text
        text = text.replace(f'{key} = "?"', f"{key} = {json.dumps(value)}")
    path.write_text(text, "utf-8")


def write_xsens(path, frame, sensor, first_packet):
    """Mounted with x up the limb and -y to the right, and with every 37th packet lost."""
    acc, gyro = (
        frame.filter(like=f"{sensor}_{part}").to_numpy()[:, [1, 2, 0]] * [1, -1, -1] for part in ("acc", "gyro")
    )
    table = pd.DataFrame(
        np.hstack([acc, np.radians(gyro)]), columns=[f"{p}_{a}" for p in ("Acc", "Gyr") for a in "XYZ"]
    )
    table.insert(0, "PacketCounter", (first_packet + table.index) % 65536)
    rows = table[table.index % 37 != len(sensor)].to_csv(sep="\t", index=False, float_format="%.6f")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"// Start Time: Unknown\n// Update Rate: 100.0Hz\n{rows}")


@pytest.mark.parametrize("layout", ["{name}_{file}.txt", "{name}/MT_{file}.txt"])
def test_a_folder_of_xsens_exports_needs_no_answer(tmp_path, climbs, layout):
    for name in ("s1_1", "s2_1", "s3_1"):
        for sensor, file in (("left_thigh", "LThigh"), ("left_shank", "LShank")):
            write_xsens(tmp_path / "données 1" / layout.format(name=name, file=file), climbs[name], sensor, 65000)
    draft = init(tmp_path / "données 1", out=tmp_path / "a.toml")
    assert (draft.questions, draft.recordings) == ([], ["s1_1", "s2_1", "s3_1"])
    dataset = forestep.load_dataset(tmp_path / "a.toml")
    thigh = dataset.study.sensors["left_thigh"]
    assert (thigh.acc_unit, thigh.gyro_unit, thigh.sagittal, thigh.up) == ("m/s^2", "rad/s", "-y", "+x")
    assert dataset.subjects == ["s1", "s2", "s3"]
    model = forestep.train(dataset, settings={"rounds": 3, "depth": 2})
    assert forestep.predict(model, dataset.trials[0].path)["left_hip_phase"].nunique() == 3


def test_sensors_known_only_by_their_ids_are_asked_about(tmp_path, climbs):
    for name, ids in (("s1_1", ("00B44910", "00B4490A")), ("s2_1", ("00B44912", "00B44916"))):
        for sensor, device in zip(("left_thigh", "left_shank"), ids, strict=True):
            write_xsens(tmp_path / f"MT_{name}_{device}.txt", climbs[name], sensor, 0)
    assert init(tmp_path).questions == [
        "streams.imu_1.file.MT_s2_1",
        "streams.imu_2.file.MT_s2_1",
        "imu.thigh.stream",
        "imu.shank.stream",
        "task.targets.phase.joint",
    ]


def test_four_devices_need_only_to_be_placed_on_the_thighs(real_data, tmp_path):
    devices = {"right_shank": "00B40001", "left_thigh": "00B40002", "left_shank": "00B40003", "right_thigh": "00B40004"}
    for name in ("s02_06", "s04_04", "s07_12"):
        frame = pd.read_parquet(real_data / f"stairs/{name}.parquet")
        for sensor, device in devices.items():
            rows = frame.filter(like=sensor).set_axis([f"{p}_{a}" for p in ("Acc", "Gyr") for a in "XYZ"], axis=1)
            rows = (rows * np.repeat([9.81, np.radians(1)], 3)).to_csv(sep="\t", index_label="PacketCounter")
            (tmp_path / f"{name}_{device}.txt").write_text(f"// Update Rate: 56.35Hz\n{rows}")
    draft = init(tmp_path)
    assert draft.questions == ["task.targets.left_hip_phase.thigh", "task.targets.right_hip_phase.thigh"]
    assert {"sagittal": "-y", "up": "-x"}.items() <= tomllib.loads(draft.text)["imu"].items()


def test_the_study_does_not_run_until_it_is_filled_in_and_is_never_replaced(tmp_path, climbs, capsys):
    for name in ("s1_1", "s2_1"):
        climbs[name].drop(columns="time_s").assign(subject=f"Jane Roe {name}").to_csv(
            tmp_path / f"{name}.csv", index=False
        )
    (tmp_path / "broken.csv").write_text("a,b\n")
    study = tmp_path / "a.toml"
    with pytest.raises(SystemExit):
        main(["init", str(tmp_path), "--out", str(study)])
    assert "recordings.rate_hz" in capsys.readouterr().out and "Roe" not in study.read_text()
    with pytest.raises(ForestepError, match=r"your answer: recordings\.rate_hz\.$"):
        forestep.train(study)
    answer(study, rate_hz=100)
    assert forestep.load_dataset(study).subjects == ["s1", "s2"]
    with pytest.raises(ForestepError, match="exists already"):
        init(tmp_path, out=study)


def test_a_column_name_cannot_write_into_the_study(tmp_path):
    pd.DataFrame({"time_s": np.arange(50) / 100, 'a"\n[task]\\': np.arange(50) % 7}).to_csv(
        tmp_path / "a.csv", index=False
    )
    assert tomllib.loads(init(tmp_path).text)["signal"] == {"input": {"column": "?"}}


@pytest.mark.parametrize(
    ("names", "pattern", "shown"),
    [
        (["s01_a", "s02_b"], "{subject}_*", True),
        (["walk_P1", "stairs_P2"], "*_{subject}", True),
        (["sub-01/run-1", "sub-02/run-1"], "{subject}/*", True),
        (["sub_01_walk", "sub_02_walk"], "sub_{subject}_*", True),
        (["lab_01_02", "lab_02_06"], "lab_{subject}_*", True),
        (["walk_01", "stairs_02"], "{subject}_*", False),
        (["trial1_x1", "trial2_x2"], "{subject}_*", False),
        (["t04", "t05"], "{subject}", False),
    ],
)
def test_subjects_are_taken_from_names_only_where_the_names_show_them(names, pattern, shown):
    assert subject_pattern(names) == (pattern, shown)


def test_limb_names():
    names = ["LThigh", "femur_r", "rs", "Right Lower Leg", "lower_back", "00B44910"]
    assert list(map(limb_of, names)) == ["left_thigh", "right_thigh", "right_shank", "right_shank", "lower_back", None]


def test_hugadb_takes_two_answers_and_the_corrections_that_check_writes(real_data, tmp_path):
    study = tmp_path / "a.toml"
    assert init(real_data / "hugadb-originals", out=study).questions == [
        "recordings.rate_hz",
        "imu.gyro_counts_per_unit",
    ]
    answer(study, rate_hz=56.35, gyro_counts_per_unit=16.4)
    study.write_text(f"{study.read_text()}\n{check(study).fixes}\n")
    dataset = forestep.load_dataset(study)
    assert dataset.subjects == ["01", "02", "04", "05", "07", "11"]
    ours = dataset.trials[2].labels.tracks["left_hip_phase"]
    published = pd.read_parquet(real_data / "stairs/s04_04.parquet").left_phase
    assert np.mean(np.array(ours.classes)[ours.codes] == published) > 0.99


def test_inspect_prints_text_and_json(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("time_ms,acc (g),mode\n0,1,a\n10,,b\n20,3,a\n30,3,a\n60,2,a\n")
    outputs = []
    for options in ([], ["--json"]):
        with pytest.raises(SystemExit):
            main(["inspect", str(tmp_path / "a.csv"), *options])
        outputs.append(capsys.readouterr().out)
    assert "5 samples, 100 Hz" in outputs[0] and "2 rows lost" in outputs[0]
    wanted = {"name": "table", "rate_hz": 100, "samples": 5, "channels": ["acc (g)"], "units": ["g"]}
    assert wanted.items() <= json.loads(outputs[1])["streams"][0].items()


def test_the_given_rate_opens_a_clock_that_names_no_unit(tmp_path):
    ticks = np.arange(3000)
    pd.DataFrame({"time": ticks, "left_knee_deg": 30 + 30 * np.sin(ticks / 150)}).to_csv(tmp_path / "s01_1.csv")
    with pytest.raises(ForestepError, match="names no unit"):
        init(tmp_path)
    assert tomllib.loads(init(tmp_path, rate_hz=1000).text)["recordings"]["rate_hz"] == 1000
