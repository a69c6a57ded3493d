"""The web UI's server, through its HTTP API. ``test_page.py`` tests it in browsers."""

import json
import mimetypes
import shutil
from functools import partial
from unittest import mock

import httpx
import numpy as np
import pytest
from browsing import create_test_app, serve_in_subprocess
from fastapi.testclient import TestClient
from helpers import TINY, generate_grids
from hypothesis import given
from hypothesis import strategies as st

import agents
import o2arc_gym
import traces
from agents.cli import main
from agents.play.attempt import Attempt
from agents.play.catalog import Catalog
from agents.play.gestures import KEY_ACTIONS
from agents.play.progress import Progress, ProgressStore
from agents.play.watchable_policies import WatchablePolicies
from o2arc_gym.objects.components import label_components
from o2arc_gym.puzzles import Puzzle
from traces.logs.web_format import to_bytes

TASK = {"train": [{"input": [[1]], "output": [[2]]}], "test": [{"input": [[3]], "output": [[4]]}]}


def create_client(directory, *tasks, **options):
    return TestClient(create_test_app(directory, *tasks, **options), base_url="http://127.0.0.1")


def open_puzzle(client, **position):
    """Return the response of `/open`, and a function that applies a gesture to that puzzle."""
    opened = client.post("/api/open", json=position).json()

    def apply_edit(gesture, *cells, **parameters):
        request = {"key": opened["key"], "number": opened["number"], **opened["view"]}
        request |= position | {"gesture": gesture, "cells": cells} | parameters
        response = client.post("/api/edit", json=request)
        if response.is_success:
            opened["view"] = response.json()
        return response.json()

    return opened, apply_edit


def apply_gestures(input, *gestures):
    attempt = Attempt(Puzzle(np.array(input, np.uint8), None, resizable=True), Progress())
    for name, *cells in gestures:
        attempt.apply_edit(name, cells, cells[0] if name == "pick" else None)
    return attempt


@pytest.mark.parametrize(
    ("gestures", "expected"),
    [
        ([("pick", 5), ("bucket", (0, 2))], [[1, 1, 5], [5, 5, 5], [2, 2, 1]]),
        ([("pick", 5), ("bucket", (0, 0))], [[5, 5, 0], [0, 0, 0], [2, 2, 1]]),
        ([("pick", 0), ("rectangle", (9, 9), (0, 1))], [[1, 0, 0], [0, 0, 0], [2, 0, 0]]),
        ([("move", (2, 1), (1, 2))], [[1, 1, 0], [0, 2, 2], [0, 0, 1]]),
        ([("move", (1, 1), (0, 0))], [[1, 1, 0], [0, 0, 0], [2, 2, 1]]),
        ([("move", (2, 2), (0, 0)), ("move", (0, 0), (1, 0))], [[1, 1, 0], [1, 0, 0], [2, 2, 0]]),
        ([("box", (0, 0), (1, 0)), ("copy",), ("right",), ("right",), ("crop",)], [[1], [0]]),
        ([("box", (2, 0), (2, 2)), ("erase",)], [[1, 1, 0], [0, 0, 0], [0, 0, 0]]),
        ([("pick", 5), ("pencil", (0, 0)), ("resize", (1, 4))], [[5, 1, 0, 0]]),
        ([("pick", 5), ("fill",), ("pick", 6), ("undo",), ("fill",), ("resize", (1, 1))], [[6]]),
    ],
)
def test_gestures_produce_expected_grid(gestures, expected):
    assert (
        apply_gestures([[1, 1, 0], [0, 0, 0], [2, 2, 1]], *gestures).hand.grid.tolist() == expected
    )


@given(generate_grids(12), st.data())
def test_click_selects_object_in_under_30_actions(input, data):
    cell = tuple(data.draw(st.integers(0, side - 1)) for side in input.shape)
    hand = apply_gestures(input, ("move", cell)).hand
    objects = label_components(input)
    assert np.array_equal(hand.selection, (objects == objects[cell]) & (input > 0))
    assert (hand.grid.tolist(), len(hand.actions) < 30) == (input.tolist(), True)


CELL = st.tuples(st.integers(1, 5), st.integers(1, 5))
DRAGS = st.sampled_from(["pencil", "rectangle", "bucket", "box", "move", "resize"])
GESTURES = st.tuples(DRAGS, CELL, CELL) | st.tuples(st.sampled_from([*KEY_ACTIONS, "drop"][1:]))


@given(generate_grids(5), st.lists(GESTURES, max_size=8))
def test_undo_redo_and_trace_replay_agree_for_any_gestures(input, gestures):
    attempt = apply_gestures(input, ("pick", 3), *gestures)
    final_view = attempt.serialize_view()
    for name, expected in (("undo", input.tolist()), ("redo", final_view["grid"])):
        for _ in gestures:
            attempt.apply_edit(name, [], None)
        assert attempt.serialize_view()["grid"] == expected
    episode, _, _, times = attempt.submit_answer()
    assert (episode.grid.tolist(), len(times)) == (final_view["grid"], len(episode))


def test_participant_responses_are_independent_of_task_name_and_target(tmp_path):
    replies = []
    for name, answer in (("first", [[4]]), ("second", [[5, 6]])):
        task = TASK | {"test": [{"input": [[3]], "output": answer}]}
        (path := tmp_path / f"{name}.json").write_text(json.dumps(task))
        opened, apply_edit = open_puzzle(client := create_client(tmp_path / name, path))
        setup = client.get("/api/setup").json()
        replies.append([opened | {"key": 0}, apply_edit("rotate"), setup | {"id": 0}])
    assert replies[0] == replies[1]


def test_task_list_is_normalized_and_deduplicated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a/task1.json", "b/task1.json", "trail .json"):
        (path := tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(TASK))
    lines = "\ufeffa\r\n\r\n 25FF71A9 \r\nb/task1.json\r\ntrail .json\r\ntetris\r\n25ff71a9\r\n"
    (tmp_path / "set" / "list.txt").write_bytes(lines.encode())
    entries = Catalog(["set/list.txt"], puzzle_count=2).get_playlist("").entries
    assert [(entry.puzzle.task_id, entry.puzzle.pair) for entry in entries] == [
        ("a/task1.json", 0),
        *[("25ff71a9", 0), ("25ff71a9", 1), ("b/task1.json", 0), ("trail", 0)],
        *[("Tetris", -1)] * 2,
    ]
    (entry, *_) = Catalog(["25ff71a9"], split="train").get_playlist("").entries
    assert (entry.puzzle.split, len(entry.demonstrations)) == ("train", 3)
    assert len(Catalog(["Tetris"]).get_playlist("Mini-ARC").entries) == 149


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Draw"], "has goals and no rule"),
        (["none.txt"], "none.txt"),
        (["Tetris", "--puzzles", "0"], "puzzles is 0"),
        (["task.json"], "--split train plays the others"),
    ],
)
def test_command_rejects_unplayable_tasks(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "task.json").write_text(json.dumps(TASK | {"test": []}))
    assert main(["play", *arguments]) != 0
    assert cause in capsys.readouterr().err


def test_progress_survives_kill_with_traces_inside_task_directory(tmp_path):
    (tmp_path / "task.json").write_text(json.dumps(TASK))
    (tmp_path / "moved.json").write_bytes(to_bytes(traces.Episode([[1]], [[1]], [13])))
    (directory := tmp_path / "my-traces").mkdir()
    (directory / "other.json").write_text("{}")
    connect = partial(httpx.Client, trust_env=False, timeout=120)
    with (
        serve_in_subprocess("my-traces", ".", cwd=tmp_path) as address,
        connect(base_url=address) as client,
    ):
        _, apply_edit = open_puzzle(client)
        assert [apply_edit("pick", color=4), apply_edit("fill")][1]["grid"] == [[4]]
    opened, apply_edit = open_puzzle(create_client(directory, tmp_path))
    assert (opened["outcomes"], apply_edit("submit")["verdict"]) == ([""], "solved")
    assert apply_edit("afresh")["verdict"] == "solved"  # in a study, that is final


@pytest.mark.parametrize("task", ["Programs", "ReARC", "withheld.json"])
def test_exported_trace_is_readable_without_its_task(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "withheld.json").write_text(json.dumps(TASK | {"test": [{"input": [[3]]}]}))
    _, apply_edit = open_puzzle(client := create_client(tmp_path / "traces", task))
    apply_edit("pick", color=4)
    apply_edit("fill")
    apply_edit("confirm")
    (row,) = client.get("/api/traces").json()["rows"]
    listing = client.get("/api/listing", params={"id": row["id"]})
    (tmp_path / "listing.json").write_bytes(listing.content)
    (log,), (exported_log,) = traces.read("traces"), traces.read("listing.json")
    assert (exported_log.task_id, exported_log.outcome) == (log.task_id, log.outcome)
    assert exported_log.to_episode().grid.tolist() == log.to_episode().grid.tolist()
    if log.target is None:
        (tmp_path / "withheld.json").write_text(json.dumps(TASK))
        assert open_puzzle(create_client(tmp_path / "traces", task))[0]["outcomes"] == ["unscored"]
        assert (log.outcome, traces.read("traces", tasks=task)[0].outcome) == ("unscored", "solved")


def test_trace_with_path_id_is_scored_once_target_is_added(tmp_path):
    for name, cell in (("a", 3), ("b", 5)):
        (path := tmp_path / name / "task.json").parent.mkdir()
        path.write_text(json.dumps(TASK | {"test": [{"input": [[cell]]}]}))
    _, apply_edit = open_puzzle(create_client(tmp_path / "traces", tmp_path))
    apply_edit("pick", color=4)
    apply_edit("fill")
    apply_edit("submit")
    (tmp_path / "a" / "task.json").write_text(json.dumps(TASK))
    (log,) = traces.read(tmp_path / "traces", tasks=tmp_path)
    assert (log.task_id, log.outcome) == ("a/task.json", "solved")


def test_moved_trace_directory_is_not_recreated(tmp_path):
    _, apply_edit = open_puzzle(create_client(directory := tmp_path / "traces"))
    apply_edit("rotate")
    shutil.move(directory, tmp_path / "moved")
    assert "was moved or deleted" in apply_edit("submit")["detail"]
    assert not directory.exists()
    shutil.move(tmp_path / "moved", directory)
    assert apply_edit("submit")["verdict"] == "failed"


def test_filter_violation_points_to_its_action(tmp_path, ten_logs):
    shutil.copytree(ten_logs, tmp_path / "logs")
    client, logs = create_client(tmp_path / "logs"), traces.read(tmp_path / "logs")
    client.get("/api/dataset")  # waits until all is read
    for log in logs:
        trace = client.get("/api/trace", params={"id": f"{log.key}-1"}).json()
        replayed_grids = log.to_episode().observations["grid"][trace["stepEnds"]]
        steps = [
            event.grid for event in log.events if event.tool not in ("start", "select", "submit")
        ]
        assert np.array_equal(replayed_grids, steps[-len(replayed_grids) :])
        for reason, action in trace["violations"]:
            assert "edit" not in reason or trace["actions"][action - 1] == o2arc_gym.Action.FILL


def test_server_rejects_cross_origin_requests_and_outside_paths(tmp_path):
    (outside := tmp_path / "task.json").write_text(json.dumps(TASK))
    (directory := tmp_path / "traces").mkdir()
    (directory / "link.json").symlink_to(outside)
    (other := tmp_path / "other").mkdir()
    (other / "a.json").write_bytes(to_bytes(traces.Episode([[1]], [[1]], [13])))
    (directory / "more").symlink_to(other)
    client = create_client(directory)
    for headers in (
        {"host": "example.test"},
        {"origin": "http://example.test"},
        {"sec-fetch-site": "cross-site"},
    ):
        assert client.get("/api/traces", headers=headers).status_code == 403
    client.get("/api/dataset")  # waits until all is read
    listing = client.get("/api/traces", params={"rescan": False}).json()
    assert listing["rows"] == []
    assert ["link to outside the directory" in problem for problem in listing["problems"]] == [
        True,
        True,
    ]
    assert "unknown task" in client.post("/api/open", json={"playlist": str(outside)}).text
    assert "no spaces" in client.post("/api/open", json={"participant": "../x"}).text
    step = client.post("/api/step", json={"input": [[1]], "actions": [99]})
    assert "invalid action 99" in step.text
    assert client.post("/api/step", content=b" " * 600_000).status_code == 403
    (directory / ".progress").symlink_to(other)
    assert "outside the trace directory" in client.post("/api/open", json={}).text
    assert len(list(other.iterdir())) == 1


def test_static_mime_types_override_system_mapping(tmp_path):
    for suffix in (".js", ".css", ".html"):
        mimetypes.add_type("text/plain", suffix)  # as the registry of Windows can
    client = create_client(tmp_path)
    for path, kind in (("/main.js", "javascript"), ("/style.css", "css"), ("/", "html")):
        assert client.get(path).headers["content-type"].startswith(f"text/{kind}")


def test_watch_accepts_agent_without_state_prediction(tetris, tmp_path):
    agents.train(tetris, agent="cql", steps=1, **TINY).save(path := tmp_path / "a")
    first, *_ = WatchablePolicies(str(path)).list_rollouts(
        Catalog(["Tetris"]).get_playlist("").get_entry(0)
    )["your agent"]()
    assert first["imagined"] is None
    assert sum(first["probabilities"]) == pytest.approx(1)


@pytest.mark.parametrize("name_format", ["._{}.json", "{} (conflicted copy).json"])
def test_other_files_in_the_progress_directory_are_ignored(tmp_path, name_format):
    client = create_client(tmp_path, "Mirror", puzzle_count=2)
    expected, _ = open_puzzle(client, participant="P1")
    (tmp_path / ".progress/by-P1" / name_format.format(expected["key"])).write_bytes(b"\0\5\26\7")
    assert open_puzzle(client, participant="P1")[0] == expected


@pytest.mark.parametrize("contents", [b"", b'{"o2arc_progress": 1, "ste', b"[]", b"{}"])
def test_damaged_progress_affects_only_its_own_puzzle(tmp_path, contents):
    client = create_client(tmp_path, "Mirror", puzzle_count=2)
    key = open_puzzle(client, participant="P1")[0]["key"]
    path = tmp_path / ".progress/by-P1" / f"{key}.json"
    path.write_bytes(contents)
    opened, _ = open_puzzle(client, participant="P1")
    assert (opened["number"], opened["outcomes"]) == (1, ["", ""])
    refused, _ = open_puzzle(client, participant="P1", number=0)
    assert f"{path.name} is damaged; move it away" in refused["detail"]
    assert path.read_bytes() == contents


@pytest.mark.parametrize("gestures_before_retry", [[], ["rotate"]])
def test_submit_retried_after_a_failed_progress_write_stores_one_trace(
    tmp_path, gestures_before_retry
):
    _, apply_edit = open_puzzle(create_client(tmp_path, "Mirror", puzzle_count=2))
    apply_edit("rotate")
    with mock.patch.object(
        ProgressStore, "save_progress", side_effect=OSError("No space left on device")
    ):
        assert "No space" in apply_edit("submit")["detail"]
    for gesture in gestures_before_retry:
        apply_edit(gesture)
    submitted_grid = apply_edit("submit")["grid"]
    (log,) = traces.read(tmp_path)
    assert (log.attempt, log.to_episode().grid.tolist()) == (1, submitted_grid)
    apply_edit("rotate")
    apply_edit("submit")
    assert sorted(log.attempt for log in traces.read(tmp_path)) == [1, 2]
