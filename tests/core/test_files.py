"""Only forestep's own files, of the same kind and unedited, are ever replaced."""

import pytest

from forestep import ForestepError
from forestep.files import LEDGER, atomic, staged


def write(folder, kind, whole=False, **texts):
    with staged(folder, kind, whole=whole) as scratch:
        for name, text in texts.items():
            (scratch / name).write_text(text)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != LEDGER}


def test_its_own_file_is_replaced_also_after_its_folder_moves(tmp_path):
    write(tmp_path / "a", "predict", walk="1")
    write((tmp_path / "a").rename(tmp_path / "b"), "predict", walk="2", run="3")
    assert contents(tmp_path / "b") == {"walk": "2", "run": "3"}


@pytest.mark.parametrize("cause", ["no record", "edited", "output of compare"])
def test_one_refusal_changes_no_file(tmp_path, cause):
    write(tmp_path, "evaluate", first="1")
    if cause != "no record":
        write(tmp_path, "compare" if "compare" in cause else "evaluate", report="theirs")
    if "compare" not in cause:
        (tmp_path / "report").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(ForestepError, match=cause):
        write(tmp_path, "evaluate", first="2", report="new")
    assert contents(tmp_path) == before


def test_a_whole_output_clears_its_leftovers_and_nothing_else(tmp_path):
    write(tmp_path, "export", whole=True, old="1", kept="1")
    write(tmp_path, "predict", decisions="1")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "export", whole=True, kept="2")
    assert contents(tmp_path) == {"kept": "2", "decisions": "1", "notes": "mine"}


def test_an_edited_report_stops_the_work_before_it_begins(tmp_path):
    write(tmp_path, "evaluate", report="1")
    (tmp_path / "report").write_text("mine")
    with pytest.raises(ForestepError, match="edited"), staged(tmp_path, "evaluate", whole=True):
        pytest.fail("the work began")


def test_a_file_written_inside_another_verb_keeps_its_kind(tmp_path):
    with staged(tmp_path, "demo") as scratch:
        write(scratch / "decisions", "predict", walk="1")
    write(tmp_path / "decisions", "predict", walk="2")
    assert contents(tmp_path / "decisions") == {"walk": "2"}


def test_a_damaged_ledger_protects_the_files(tmp_path):
    write(tmp_path, "predict", walk="1")
    (tmp_path / LEDGER).write_bytes(b'\xff\n5\n["walk"]\n')
    with pytest.raises(ForestepError, match="no record"):
        write(tmp_path, "predict", walk="2")


def test_an_empty_file_is_filled_with_the_usual_permissions(tmp_path):
    (path := tmp_path / "torque.csv").touch()
    usual = path.stat().st_mode
    with atomic(path, "torque") as scratch:
        assert scratch.parent.stat().st_mode & 0o044 == usual & 0o044
        scratch.write_text("1")
    assert path.read_text() == "1"
