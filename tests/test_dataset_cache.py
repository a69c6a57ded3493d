"""`traces.load(cache=...)` returns what generation would return."""

import errno
import io
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest import mock

import pytest
from helpers import register_flip_task

import o2arc_gym
import traces
from traces.generation import caching, tiers


@pytest.fixture
def cache_directory(tmp_path):
    """A cache directory that does not exist yet."""
    return tmp_path / "cache"


@pytest.fixture
def load_cached(cache_directory):
    """`traces.load`, with the cache and ten episodes."""
    return partial(traces.load, episodes=10, cache=cache_directory)


@pytest.fixture
def generate_spy():
    """A spy on the function that a cache miss calls."""
    with mock.patch.object(tiers, "_generate_dataset", wraps=tiers._generate_dataset) as spy:
        yield spy


def serialize(data):
    buffer = io.BytesIO()
    data.write(buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("task", "tier", "kwargs"),
    [
        ("Tetris", "stitch", {"sizes": [5, 5, 6]}),
        ("Draw", "play", {"strokes": 2}),
        ("Mix", "expert", {"tasks": ["Mirror", "Rotate"]}),
        ("MiniARC", "planned", {"split": "test"}),
    ],
)
def test_hit_returns_the_generated_bytes(task, tier, kwargs, load_cached, generate_spy):
    expected = serialize(traces.load(task, tier, episodes=10, **kwargs))
    assert serialize(load_cached(task, tier, **kwargs)) == expected
    assert serialize(load_cached(task, tier, **kwargs)) == expected
    assert generate_spy.call_count == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"task": "Rotate"},
        {"tier": "medium"},
        {"episodes": 11},
        {"seed": 1},
        {"sizes": [5, 6, 6]},
        {"sizes": [6, 5, 5]},
        {"experts": [0]},
        {"include_validation": True},
        {"split": "test"},
        {"step_limit": 50},
    ],
    ids=str,
)
def test_changed_argument_misses(changes, load_cached, generate_spy):
    arguments = {"task": "Mirror", "sizes": [5, 5, 6], "episodes": 10}
    load_cached(**arguments)
    data = load_cached(**arguments | changes)
    assert generate_spy.call_count == 2
    assert serialize(data) == serialize(traces.load(**arguments | changes))


def test_keyword_order_does_not_affect_the_key(load_cached, generate_spy):
    load_cached("Draw", "play", strokes=2, step_limit=9)
    data = load_cached("Draw", "play", step_limit=9, strokes=2)
    assert generate_spy.call_count == 1
    expected = traces.load("Draw", "play", episodes=10, step_limit=9, strokes=2)
    assert serialize(data) == serialize(expected)


def test_edited_task_or_solutions_file_misses(load_cached, tmp_path):
    challenges_path = tmp_path / "x_challenges.json"
    for input_color, target_color in ((1, 2), (1, 3), (4, 3)):
        task = {"train": [], "test": [{"input": [[input_color]]}]}
        challenges_path.write_text(json.dumps({"a": task}))
        (tmp_path / "x_solutions.json").write_text(json.dumps({"a": [[[target_color]]]}))
        (episode,) = load_cached("ARC", "planned", tasks=challenges_path, split="test")
        assert episode.input.item() == input_color
        assert episode.target.item() == target_color


def test_package_version_change_misses(load_cached, generate_spy, monkeypatch):
    load_cached("Mirror")
    monkeypatch.setattr(o2arc_gym, "__version__", "99.0")
    load_cached("Mirror")
    assert generate_spy.call_count == 2


def test_edited_source_file_bypasses_cache_until_next_import(
    load_cached, generate_spy, cache_directory, tmp_path, monkeypatch
):
    module_path = tmp_path / "module.py"
    monkeypatch.setattr(caching, "_PACKAGE_DIRECTORIES", (tmp_path,))
    module_path.write_text("VALUE = 1")
    os.utime(module_path, (0, 0))
    load_cached("Mirror")
    module_path.write_text("VALUE = 2")
    with pytest.warns(UserWarning, match="modified after import"):
        load_cached("Mirror")
    assert len(list(cache_directory.iterdir())) == 1
    monkeypatch.setattr(o2arc_gym, "IMPORT_TIME", module_path.stat().st_mtime + 1)
    load_cached("Mirror")
    assert generate_spy.call_count == 3
    assert len(list(cache_directory.iterdir())) == 2


def test_registered_task_is_rejected(load_cached, cache_directory):
    register_flip_task()
    with pytest.raises(ValueError, match="O2ARC-Flip-v0 runs user-defined functions"):
        load_cached("Flip")
    with pytest.raises(ValueError, match="O2ARC-Mix-v0 runs user-defined functions"):
        load_cached("Mix", tasks=["Mirror", "Flip"])
    assert not cache_directory.exists()


@pytest.mark.parametrize("damage", ["empty", "truncated", "zeroed", "plain_file", "other_entry"])
def test_damaged_entry_is_regenerated(damage, load_cached, generate_spy, cache_directory, tmp_path):
    expected = serialize(load_cached("Mirror"))
    (path,) = cache_directory.iterdir()
    contents = path.read_bytes()
    other_data = load_cached("Mirror", seed=1, cache=tmp_path / "other")
    damaged_contents = {
        "empty": b"",
        "truncated": contents[: len(contents) // 2],
        "zeroed": contents[:1000] + bytes(500) + contents[1500:],
        "plain_file": serialize(other_data),
        "other_entry": next((tmp_path / "other").iterdir()).read_bytes(),
    }
    path.write_bytes(damaged_contents[damage])
    generate_spy.reset_mock()
    for _ in range(2):
        assert serialize(load_cached("Mirror")) == expected
    assert generate_spy.call_count == 1


def test_hit_emits_the_warnings_of_generation(load_cached, generate_spy):
    messages = []
    for kwargs in ({"cache": False}, {}, {}):
        with pytest.warns(UserWarning, match="puzzles repeat") as records:
            load_cached("ReARC", "random", tasks="007bbfb7", split="test", **kwargs)
        messages.append([str(record.message) for record in records])
    assert messages[0] == messages[1] == messages[2]
    assert records[0].filename == __file__
    assert generate_spy.call_count == 2


def test_concurrent_writers_leave_one_valid_entry(load_cached, cache_directory, monkeypatch):
    expected = serialize(traces.load("Mirror", episodes=10))
    barrier = threading.Barrier(3, timeout=60)
    # All writers have a complete temporary file before any of them renames it.
    monkeypatch.setattr(os, "fsync", lambda descriptor: barrier.wait())
    with ThreadPoolExecutor(3) as pool:
        assert list(map(serialize, pool.map(load_cached, ["Mirror"] * 3))) == [expected] * 3
    (path,) = cache_directory.iterdir()
    assert serialize(traces.load_file(path)) == expected


def test_write_failure_warns_and_returns_the_dataset(load_cached, cache_directory, monkeypatch):
    monkeypatch.setattr(os, "fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    with pytest.warns(UserWarning, match="Mirror-expert-v1 was not cached.*No space left"):
        assert len(load_cached("Mirror")) == 10
    assert not list(cache_directory.iterdir())


def test_cache_is_off_by_default_and_true_selects_the_user_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(caching, "get_cache_directory", lambda: tmp_path)
    traces.load("Mirror", episodes=1)
    assert not list(tmp_path.iterdir())
    for _ in range(2):
        traces.load("Mirror", episodes=1, cache=True)
        assert len(list(tmp_path.glob("datasets/Mirror-expert-v1-*.npz"))) == 1
        shutil.rmtree(tmp_path / "datasets")


def test_invalid_cache_argument_is_rejected(load_cached):
    for cache in (1, ""):
        with pytest.raises(ValueError, match="expected True, False or the path"):
            load_cached("Mirror", cache=cache)
    with pytest.raises(NotADirectoryError, match="expected a directory"):
        load_cached("Mirror", cache=__file__)
