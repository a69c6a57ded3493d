"""Loading Mini-ARC, ARC-AGI and users' task files, and planning on their pairs."""

import importlib.util
import json
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import DependencyNotInstalled
from helpers import COLORS, assert_same, generate_grids, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action, load_task, load_tasks, plan
from o2arc_gym.arc import catalog
from o2arc_gym.arc.mini_arc_ids import MINI_ARC_IDS
from o2arc_gym.grids import unpad
from o2arc_gym.io.downloads import DOWNLOADS, get_cache_directory

TASK = {
    "train": [{"input": [[1, 0]], "output": [[0, 1]]}],
    "test": [{"input": [[2, 0]], "output": [[0, 2]]}],
}


def write_json(directory, content, name="task.json"):
    (directory / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return directory / name


def test_collections_have_expected_tasks():
    assert catalog.list_task_ids("mini-arc") == list(MINI_ARC_IDS)
    task_counts = [len(catalog.list_task_ids(name)) for name in catalog.COLLECTIONS]
    assert task_counts == [149, 400, 400, 1000, 120]
    assert load_task("l6af7q6sgcjwh33zhq6").test[0][1][2:4, :2].tolist() == [[8, 8], [8, 8]]
    assert load_task("Centralize").id == "l6aei788udv3muok2ka"


def test_plan_solves_every_mini_arc_pair_in_its_env():
    lengths = []
    for task in load_tasks("mini-arc"):
        for split in ("train", "test"):
            env = gym.make(f"O2ARC-MiniARC-{task.id}-v0", split=split)
            for index, pair in enumerate(task.get_pairs(split)):
                assert env.observation_space.contains(env.reset(options={"puzzle": index})[0])
                rewards = [env.step(action)[1] for action in plan(*pair)]
                assert rewards[-1] == 1
                lengths.append(len(rewards))
    assert len(lengths) == 677
    assert np.mean(lengths) <= 19


def test_plan_solves_arc_pairs_from_uncropped_input():
    env = gym.make("O2ARC-ARC-v1")
    lengths = []
    for index, pair in list(enumerate(env.unwrapped.source.puzzles))[::10]:
        assert_same(unpad(env.reset(options={"puzzle": index})[0]["input"]), pair.input)
        actions = plan(*pair)
        lengths.append(len(actions))
        assert [env.step(action)[1] for action in actions][-1] == 1
    assert np.mean(lengths) <= 50


def test_plan_terminates_on_every_evaluation_task():
    """In one task, the planner could loop forever, moving a piece that overhangs the canvas."""
    pairs = [pair for task in load_tasks("arc-agi-1-eval") for pair in task.train + task.test]
    assert traces.Dataset(traces.Episode(*pair, plan(*pair)) for pair in pairs).successes.all()


@given(generate_grids(), generate_grids())
def test_plan_reaches_any_target(input_grid, target):
    assert traces.Episode(input_grid, target, plan(input_grid, target)).success


def test_parser_accepts_bom_mixed_case_and_string_cells(tmp_path):
    text = '\ufeff{"Train ": [{"INPUT": [["1", null], []], "Output": [[0.0, " 1"]]}],\r\n'
    text += '"test": [{"input": [[2, 0]]}]}'
    task = load_task(write_json(tmp_path, text))
    assert_same(task.train, [(parse_grid_text("1."), parse_grid_text(".1"))])
    with pytest.raises(ValueError, match="no test answer"):
        gym.make("O2ARC-ARC-v1", tasks=tmp_path, split="test")
    with pytest.raises(ValueError, match="no answer"):
        o2arc_gym.evaluate(lambda observations: [Action.END], "ARC", puzzles=task.test)


def test_challenges_file_is_joined_with_sibling_solutions(tmp_path):
    challenge = {**TASK, "test": [{"input": [[2, 0]]}]}
    path = write_json(tmp_path, {"a": challenge, "b": challenge}, "x_challenges.json")
    write_json(tmp_path, {"a": [[[3]]], "b": [[[4]]]}, "x_solutions.json")
    assert load_task(path, id="b").test[0][1].tolist() == [[4]]
    assert len(load_tasks(tmp_path)) == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[" * 100_000, "nests"),
        ([], "expected an object"),
        (f'{{"a": {json.dumps(TASK)}, "a": {json.dumps(TASK)}}}', "the key 'a' occurs 2 times"),
        ('{"train": [], "test": [{"input": [[1]], "input": [[2]]}]}', "'input' occurs 2 times"),
        (f"{json.dumps(TASK)}\n" * 2, "line 2, as in JSON Lines.*a task file contains one task"),
        (json.dumps(TASK) + "}", "not valid JSON"),
        ({"a": [{"attempt_1": [[1]]}]}, "is a submission"),
        ({"train": []}, "'test' is missing"),
        ({**TASK, "test": [{"input": [[0] * 31]}]}, "1x31"),
        ({**TASK, "test": [{"input": [[12]]}]}, "colour 12"),
        ({**TASK, "test": [{"input": [[1], [1, 2]]}]}, "ragged"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_invalid_file_error_names_path_and_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=f"task.json.*{message}"):
        load_task(write_json(tmp_path, content))


@pytest.mark.parametrize("name", ["submission.json", "run 2.JSON", "x_solutions.json"])
def test_outputs_in_a_task_directory_are_skipped(tmp_path, name):
    path = write_json(tmp_path, {"a": TASK, "b": TASK}, "x_challenges.json")
    report = o2arc_gym.score(lambda pairs, grid: [grid], path, out=tmp_path / "answers.json")
    report.save_submission(tmp_path / name)
    write_json(tmp_path, report.to_json(), "summary.json")
    assert [task.id for task in load_tasks(tmp_path)] == ["a", "b"]


def test_malformed_task_in_directory_raises(tmp_path):
    write_json(tmp_path, TASK)
    write_json(tmp_path, {"train": [], "test": []}, "submission.json")
    with pytest.raises(ValueError, match=r"submission\.json: it has no pairs"):
        load_tasks(tmp_path)


def test_directory_is_listed_once_and_each_file_is_read_once(tmp_path, monkeypatch):
    task_ids = [f"{index}_challenges" for index in range(10)]
    paths = [write_json(tmp_path, TASK, f"{task_id}.json") for task_id in task_ids]
    solutions = write_json(tmp_path, {task_id: [[[7]]] for task_id in task_ids}, "answers.json")
    paths += [write_json(tmp_path, TASK, f"{index}_solutions_a.json") for index in range(10)]
    calls = []

    def record_calls(method):
        def call_method(path):
            calls.append(path)
            return method(path)

        return call_method

    monkeypatch.setattr(Path, "iterdir", record_calls(Path.iterdir))
    monkeypatch.setattr(Path, "read_bytes", record_calls(Path.read_bytes))
    tasks = load_tasks(tmp_path, solutions=solutions)
    assert [task.test[0].target.tolist() for task in tasks] == [[[7]], [[0, 2]]] * 10
    assert sorted(calls) == sorted([tmp_path, solutions, *paths])
    calls.clear()
    tasks = load_tasks([paths[0], paths[1:]], solutions=solutions)
    assert [task.test[0].target.tolist() for task in tasks] == [[[7]]] * 10 + [[[0, 2]]] * 10
    assert sorted(calls) == sorted([tmp_path, solutions, *paths])


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "big.json").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(ValueError, match="limit is 64 MB"):
        load_task(tmp_path / "big.json")


KEYS = st.sampled_from(["train", "test", "input", "output"])
JSON = st.recursive(
    st.none() | COLORS | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner),
)


@given(
    st.fixed_dictionaries(
        {"train": st.lists(st.dictionaries(KEYS, JSON), max_size=2), "test": JSON}
    )
)
def test_arbitrary_json_loads_or_raises_value_error(tmp_path_factory, content):
    try:
        assert load_task(write_json(tmp_path_factory.getbasetemp(), content)).id == "task"
    except ValueError as error:
        assert "task.json" in str(error)


def test_missing_dependency_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    catalog._read_arckit_file.cache_clear()
    with pytest.raises(DependencyNotInstalled, match=r"'arc' extra.*run: pip install"):
        gym.make("O2ARC-ARC-v1")


def test_arc_agi_1_includes_upstream_corrections(tmp_path):
    """arcle's copy, which is out of date, differs in 24 tasks."""
    zipfile.ZipFile(get_cache_directory() / DOWNLOADS["mini-arc"].filename).extractall(tmp_path)
    directory = tmp_path / "arcle/arcs/ARC/data"

    def sort_pairs(task):
        return sorted(
            (pair.input.tolist(), pair.target.tolist()) for pair in task.train + task.test
        )

    difference_count = 0
    for name, subdirectory in (("arc-agi-1", "training"), ("arc-agi-1-eval", "evaluation")):
        arcle_tasks = load_tasks(directory / subdirectory)
        for task, arcle_task in zip(load_tasks(name), arcle_tasks, strict=True):
            if sort_pairs(task) != sort_pairs(arcle_task):
                difference_count += 1
    assert difference_count == 24


@pytest.mark.parametrize("answer", [None, [], [[]], [[None]], [[None, None], [None, None]]])
def test_placeholder_output_is_parsed_as_withheld_target(tmp_path, answer):
    pairs = [{"input": [[2, 0]], "output": answer}]
    assert load_task(write_json(tmp_path, {**TASK, "test": pairs})).test[0].target is None
    with pytest.raises(ValueError, match="train pair 0 has no 'output'"):
        load_task(write_json(tmp_path, {**TASK, "train": pairs}))
    write_json(tmp_path, {"a": [answer]}, "x_solutions.json")
    assert load_task(write_json(tmp_path, {"a": TASK}, "x_challenges.json")).test[0].target is None
