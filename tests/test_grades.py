"""Grades are keyed by trace content, and concurrent changes never overwrite each other."""

import json
import shutil
import warnings

import pytest
from helpers import STORED
from hypothesis import given
from hypothesis import strategies as st

import traces
from agents.play.output_directory import OutputDirectory
from agents.play.trace_store import TraceStore
from traces.logs.web_format import to_bytes


def serialize_trace(*actions):
    return to_bytes(traces.Episode([[1, 2]], [[2, 1]], [*actions, 13], "human", task_id="mine"))


def grade_logs(directory, **notes):
    """Grade logs as good, each with a note. Keys are file stems, plus any record number."""
    store = TraceStore(OutputDirectory(directory), None)
    for log in store.list_logs().values():
        name = store.relativize_origin(log.origin).replace(".json", "").replace(", record ", "")
        if name in notes:
            store.save_grade(log, "grade", "good", [])
            store.save_grade(log, "note", notes[name], [])


def read_grades(path):
    """Return each log's (first action, grade, note), and the causes of any problems."""
    with warnings.catch_warnings(action="ignore"):
        logs = traces.read(path)
    grades = sorted((int(log.to_episode().actions[0]), log.grade, log.note) for log in logs)
    return grades, [problem.cause for problem in logs.problems]


@pytest.fixture
def directory(tmp_path):
    directory = tmp_path / "study" / "day 1"
    directory.mkdir(parents=True)
    for name, action in (("a", 4), ("b", 5)):
        (directory / f"{name}.json").write_bytes(serialize_trace(action))
    grade_logs(directory, a="first")
    return directory


def swap_files(first, second):
    temporary_path = first.rename(first.with_name("temporary"))
    second.rename(first)
    temporary_path.rename(second)


def test_grade_survives_rename_move_and_zip(directory, tmp_path):
    expected = [(4, "good", "first"), (5, "", "")], []
    swap_files(directory / "a.json", directory / "b.json")
    assert read_grades(directory) == read_grades(directory.parent) == expected
    (directory / "part").mkdir()
    moved = (directory / "b.json").rename(directory / "part" / "c.json")
    assert read_grades(moved) == read_grades(moved.parent) == (expected[0][:1], [])
    zipped = shutil.make_archive(tmp_path / "all", "zip", directory.parent)
    assert read_grades(directory) == read_grades(zipped) == expected
    moved.unlink()
    orphan_message = "it grades a missing trace, whose last known path is a.json"
    assert read_grades(directory) == (expected[0][1:], [orphan_message])


def test_records_with_equal_grids_have_separate_grades(tmp_path):
    (tmp_path / "a.json").write_bytes(serialize_trace(5))
    row = traces.to_listing(traces.read(tmp_path)[0])
    rows = [row | {"id": 1}, row | {"id": 2}, row | {"id": 2, "user_id": "other"}]
    (tmp_path / "a.json").write_text(json.dumps(rows))
    grade_logs(tmp_path, a2="second")
    (tmp_path / "a.json").write_text(json.dumps([rows[1] | {"id": "2"}, rows[2]], indent=1))
    assert [log.note for log in traces.read(tmp_path)] == ["second", ""]


def test_grade_survives_reformatting_of_trace(tmp_path):
    record = json.loads(serialize_trace(4)) | {
        "started": "2027-01-02T09:30:00.000+00:00",
        "attempt": 1,
    }
    (tmp_path / "a.json").write_text(json.dumps(record))
    grade_logs(tmp_path, a="first")
    record |= {"started": "2027-01-02 10:30:00+0100", "attempt": "1", "task_id": " Mine"}
    (tmp_path / "a.json").write_text(json.dumps(record | {"participant": "renamed"}, indent=1))
    assert read_grades(tmp_path) == ([(4, "good", "first")], [])


def test_regraded_zip_keeps_new_grade_after_unpacking(directory, tmp_path):
    shutil.make_archive(tmp_path / "new" / "all", "zip", directory)
    store = TraceStore(OutputDirectory(tmp_path / "new"), None)
    log, _ = store.list_logs().values()
    store.save_grade(log, "grade", "bad", list(store.get_grade(log).marks))
    shutil.unpack_archive(tmp_path / "new" / "all.zip", tmp_path / "new")
    (tmp_path / "new" / "all.zip").unlink()
    assert read_grades(tmp_path / "new") == ([(4, "bad", "first"), (5, "", "")], [])


def test_merged_directories_keep_both_grades(directory, tmp_path):
    (other := tmp_path / "other").mkdir()
    shutil.copy(directory / "a.json", other)
    store = TraceStore(OutputDirectory(other), None)
    (log,) = store.list_logs().values()
    store.save_grade(log, "note", "mine", [])
    shutil.copytree(directory, other, dirs_exist_ok=True)
    store.save_grade(log, "grade", "bad", [])
    assert (store.get_grade(log).note, store.get_grade(log).disputed) == ("first\nmine", True)
    assert read_grades(other)[0][0] == (4, "", "first\nmine")
    assert "both good and bad" in read_grades(other)[1][0]
    store.save_grade(log, "grade", "bad", list(store.get_grade(log).marks))
    assert read_grades(other) == ([(4, "bad", "first\nmine"), (5, "", "")], [])


@given(st.lists(st.tuples(st.integers(0, 1), st.booleans()), max_size=6))
def test_concurrent_windows_replace_only_displayed_notes(tmp_path_factory, edits):
    (directory := tmp_path_factory.mktemp("logs")).joinpath("a.json").write_bytes(
        serialize_trace(4)
    )
    store = TraceStore(OutputDirectory(directory), None)
    displayed_notes = [{}, {}]
    expected_notes = set()
    (log,) = store.list_logs().values()
    for text, (window, refreshes) in zip("abcdef", edits, strict=False):
        displayed_notes[window] = (
            store.get_grade(log).notes if refreshes else displayed_notes[window]
        )
        expected_notes = expected_notes - set(displayed_notes[window].values()) | {text}
        displayed_notes[window] = {
            store.save_grade(log, "note", text, list(displayed_notes[window])): text
        }
    assert set(read_grades(directory)[0][0][2].split()) == expected_notes
    assert len(list(directory.glob("grades/*"))) == len(expected_notes)


def test_damaged_grade_is_reported_and_others_load(directory):
    (directory / "grades" / "empty.grade").touch()
    store = TraceStore(OutputDirectory(directory), None)
    assert [store.get_grade(log).mark for log in store.list_logs().values()] == ["good", ""]
    assert store.list_problems()[0].startswith("grades/empty.grade: it is not valid JSON")
    assert (read_grades(directory)[0][0], len(read_grades(directory)[1])) == (
        (4, "good", "first"),
        1,
    )
    (directory / "grades" / "empty.grade").unlink()
    store.list_logs(rescan=True)
    assert not store.list_problems()


def test_grade_is_not_written_through_symlink_outside_directory(directory, tmp_path):
    (directory / "grades").rename(outside := tmp_path / "outside")
    (directory / "grades").symlink_to(outside)
    with pytest.raises(ValueError, match="outside the trace directory"):
        grade_logs(directory, b="second")
    assert len(list(outside.iterdir())) == 2


def test_version_1_migration_keeps_original_files(tmp_path):
    directory = shutil.copytree(STORED / "traces-1", tmp_path / "old")
    before = {path: path.read_bytes() for path in directory.rglob("*.*")}
    other = json.loads(before[directory / "attempt.json"]) | {"actions": ["rotate", "end"]}
    (directory / "other.json").write_text(json.dumps(other))
    expected = [(4, "", ""), (5, "good", "short")], []
    assert (
        read_grades(tmp_path)
        == read_grades(shutil.make_archive(tmp_path / ".z", "zip", directory))
        == expected
    )
    for _ in range(2):
        TraceStore(OutputDirectory(directory), None).list_logs()
        assert len(list(directory.glob("grades/*"))) == 2
    assert all(path.read_bytes() == contents for path, contents in before.items())
    swap_files(directory / "attempt.json", directory / "other.json")
    assert read_grades(directory) == expected
    store = TraceStore(OutputDirectory(directory), None)
    log = next(log for log in store.list_logs().values() if log.success)
    store.save_grade(log, "grade", "", list(store.get_grade(log).marks))
    assert read_grades(directory) == ([(4, "", ""), (5, "", "short")], [])


def test_version_1_directories_with_equal_grades_migrate_independently(tmp_path):
    for name, action in (("first", "reflecty"), ("second", "rotate")):
        path = shutil.copytree(STORED / "traces-1", tmp_path / name) / "attempt.json"
        path.write_text(path.read_text().replace("reflecty", action))
        TraceStore(OutputDirectory(tmp_path), None).list_logs()
        path.rename(path.with_name("renamed.json"))
    assert read_grades(tmp_path) == ([(4, "good", "short"), (5, "good", "short")], [])
    assert read_grades(tmp_path / "second") == ([(4, "good", "short")], [])


def test_version_1_grade_of_renamed_log_is_reported(tmp_path):
    directory = shutil.copytree(STORED / "traces-1", tmp_path / "old")
    (directory / "attempt.json").rename(directory / "other.json")
    grades, (problem,) = read_grades(directory)
    assert (grades, problem[-12:]) == ([(5, "", "")], "attempt.json")
