"""Reading logs, resolving their puzzles, converting them to episodes, and filtering them."""

import csv
import io
import json
import warnings
import zipfile

import numpy as np
import pytest
from helpers import assert_same, generate_edits, generate_grids, parse_actions, parse_grid_text
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym.grids import EMPTY, pad_or_crop
from traces.logs.web_format import to_bytes

FLIP_TASK_ID = "l6abdiipodvgey6tbdf"


def make_o2arc1_record(tools=("rotate", "reflectY"), **fields):
    """Return an O2ARC 1 record that copies the flip task's test input, and applies ``tools``."""
    input_grid = o2arc_gym.load_task(FLIP_TASK_ID).test[0].input
    events = [("start", np.zeros_like(input_grid)), ("copyFromInput", input_grid)]
    transforms = {"rotate": lambda cells: np.rot90(cells, -1), "reflectY": np.fliplr}
    for tool in tools:
        _, previous_grid = events[-1]
        events.append((tool, transforms[tool](previous_grid)))
    steps = [
        {"action": {"tool": tool}, "grid": cells.astype(str).tolist()} for tool, cells in events
    ]
    return {
        "task_id": f"flip_{FLIP_TASK_ID}",
        "user_id": "a name",
        "action_sequence": json.dumps({"action_sequence": steps}),
        **fields,
    }


def make_history(task_id, input_grid, last_grid, test_index=0, **fields):
    """Return an ARC-Interactive record that opens on ``input_grid`` and submits ``last_grid``."""
    handle = f"test {test_index} output"
    history = [
        {"context": {"action": action, "imageHandle": handle, "image": np.array(image).tolist()}}
        for action, image in (("hide overview show editor", input_grid), ("submit", last_grid))
    ]
    return {"task": task_id, "history": history, **fields}


def assert_episode_matches_log(log):
    """Assert that the episode of ``log`` shows the log's grids in order, and return it."""
    episode = log.to_episode()
    episode_grids = episode.observations["grid"]
    time = 0
    for recorded in log.grids:
        padded = pad_or_crop(recorded, episode_grids.shape[1:], EMPTY)
        time += np.flatnonzero((episode_grids[time:] == padded).all((1, 2)))[0]
    assert_same(episode.input, log.input)
    assert episode.success == log.success
    return episode


def test_sample_logs_load_and_replay(reference):
    with pytest.warns(UserWarning, match="2 of the records"):
        logs = traces.read(reference / "logs")
    assert [problem.origin.rsplit(", ")[-1] for problem in logs.problems] == ["row 145", "line 3"]
    episodes = [assert_episode_matches_log(log) for log in logs]
    rewarded = {
        episode.task_id
        for episode, log in zip(episodes, logs, strict=True)
        if episode.success and log.format == "ARC-Interactive"
    }
    assert len(rewarded) == 149


def test_tools_convert_to_actions_and_user_names_are_dropped(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w") as archive:
        archive.writestr("a.json", json.dumps(make_o2arc1_record()))
    (log,) = traces.read(tmp_path)
    episode = assert_episode_matches_log(log)
    assert (episode.actions.tolist(), episode.repairs) == (parse_actions("rotate reflecty end"), 0)
    assert (episode.source, episode.task_id, episode.success) == ("human", FLIP_TASK_ID, True)
    assert (episode.split, episode.pair) == ("test", 0)
    assert "a name" not in repr(vars(log))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_o2arc3_overlays_object_on_grid(tmp_path, delimiter):
    input_grid, target = o2arc_gym.load_task("74dd1130").test[0]
    cells = [{"x": col, "y": row, "color": int(target[row, col])} for row, col in np.ndindex(3, 3)]
    steps = [
        {
            "operation": "SelectGrid",
            "grid": input_grid.tolist(),
            "object": [{"x": None, "y": None}],
        },
        {
            "operation": "Submit",
            "grid": np.zeros_like(input_grid).tolist(),
            "object": cells,
            "special": {"succeed": False},
        },
    ]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["TaskId", "actionSequence"], [], ["179", json.dumps(steps) + " " * 200_000]]
        )
    (log,) = traces.read(tmp_path / "a.csv")
    assert assert_episode_matches_log(log).repairs > 0
    assert log.success


def test_malformed_records_are_reported_and_others_load(tmp_path):
    records = [
        make_o2arc1_record(),
        make_o2arc1_record(action_sequence="{"),
        make_o2arc1_record(task_id="nothing"),
        7,
        make_o2arc1_record(["rotate"]),
    ]
    (tmp_path / "a.json").write_text(json.dumps(records))
    with pytest.warns(UserWarning, match="3 of the records"):
        logs = traces.read(tmp_path)
    assert [log.success for log in logs] == [True, False]
    assert [problem.origin[-16:] for problem in logs.problems] == [
        f"a.json, record {number}" for number in (2, 3, 4)
    ]


TRACE_JSON = json.dumps({"o2arc_trace": 1, "input": [[1]], "target": [[1]], "actions": ["end"]})


def build_zip(members):
    """Return the bytes of a zip of ``members``, which maps names to contents."""
    contents = io.BytesIO()
    with zipfile.ZipFile(contents, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return contents.getvalue()


def read_origins_and_problems(path, **options):
    """Return the logs' origins relative to ``path``, and each problem's cause by file name."""
    with warnings.catch_warnings(action="ignore"):
        logs = traces.read(path, **options)
    causes = {problem.origin.rsplit("/")[-1]: problem.cause for problem in logs.problems}
    return [log.origin.removeprefix(f"{path}/") for log in logs], causes


def test_symlinked_directories_are_read_once_and_invalid_paths_are_reported(tmp_path):
    for name in ("logs/own/a.json", "other/b.json", "logs/more.tar.gz", "logs/notes.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(TRACE_JSON)
    links = {"week2": "../other", "again": "own", "own/loop": "..", "up": "..", "gone": "nowhere"}
    for name, target in (links | {"self.json": "self.json"}).items():
        (tmp_path / "logs" / name).symlink_to(target)
    names, causes = read_origins_and_problems(tmp_path / "logs")
    assert names == ["own/a.json", "week2/b.json"]
    assert causes.keys() == {"up", "gone", "self.json", "more.tar.gz"}


def test_zips_accept_any_member_path_and_enforce_limits(tmp_path, monkeypatch):
    nested_zip = build_zip({"deep.json": TRACE_JSON})
    for _ in range(3):
        nested_zip = build_zip({"z.zip": nested_zip})
    unusual_members = dict.fromkeys(
        ["../a.json", "./b.json", "/c.JSON", "d\\e.json", "__MACOSX\\._e.json"], TRACE_JSON
    )
    inner = build_zip({"f.json": TRACE_JSON + " " * 5000})
    path = tmp_path / "a.zip"
    path.write_bytes(build_zip({**unusual_members, "g.zip": inner, "z.zip": nested_zip}))
    names, causes = read_origins_and_problems(path)
    assert names == [*list(unusual_members)[:4], "g.zip/f.json"]
    assert causes == {"z.zip": "the zip nesting depth is 5; the limit is 4"}
    monkeypatch.setattr("traces.logs.reading.MAX_STREAMED_BYTES", 4000)
    assert "uncompressed" in read_origins_and_problems(path)[1]["g.zip"]


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
def test_json_lines_accept_any_line_ending(tmp_path, newline):
    (tmp_path / "a.jsonl").write_bytes(f"\ufeff{TRACE_JSON}{newline}{newline}{TRACE_JSON}".encode())
    assert read_origins_and_problems(tmp_path) == (["a.jsonl, line 1", "a.jsonl, line 3"], {})


@pytest.fixture
def log_reader(tmp_path):
    """A function that reads one record. The test pairs of its task "two" are 1 to 2 and 3 to 4."""
    pairs = [{"input": [[color]], "output": [[color + 1]]} for color in (5, 1, 3)]
    (tmp_path / "two.json").write_text(json.dumps({"train": pairs[:1], "test": pairs[1:]}))

    def read_log(record, tasks=tmp_path / "two.json"):
        if not isinstance(record, dict):
            steps = [{"action": {"tool": tool}, "grid": [[color]]} for tool, color in record]
            record = {"task_id": "two", "action_sequence": steps}
        (tmp_path / "log.json").write_text(json.dumps(record))
        return traces.read(tmp_path / "log.json", tasks=tasks)[0]

    return read_log


@pytest.mark.filterwarnings("error")
def test_log_is_scored_against_attempted_pair(log_reader):
    for record, expected in (
        ([("copyFromInput", 3), ("edit", 4)], ("test", 1, True)),
        ([("copyFromInput", 3), ("edit", 2)], ("test", 1, False)),
        ([("copyFromInput", 1), ("copyFromInput", 3), ("edit", 4)], ("test", 1, True)),
        ([("copyFromInput", 5), ("edit", 6)], ("train", 0, True)),
        (make_history("two", [[3]], [[4]], test_index=1), ("test", 1, True)),
        (make_history("two", [[3]], [[2]], test_index=1), ("test", 1, False)),
    ):
        original = log_reader(record)
        for log in (original, log_reader(traces.to_listing(original))):
            episode = log.to_episode()
            assert (episode.split, episode.pair, episode.success) == expected


def test_log_with_unidentified_pair_warns_or_raises(log_reader):
    record = [("start", 0), ("edit", 4)]
    for _ in range(2):  # an exported log is still ambiguous
        with pytest.warns(UserWarning, match="ambiguous"):
            ambiguous_log = log_reader(record)
        assert (ambiguous_log.puzzle.pair, ambiguous_log.ambiguous) == (1, True)
        record = traces.to_listing(ambiguous_log)
    with pytest.raises(ValueError, match="ambiguous"):
        log_reader([("start", 0), ("edit", 7)])
    with pytest.raises(ValueError, match="input is not that of any pair"):
        log_reader([("copyFromInput", 9), ("edit", 2)])
    with pytest.raises(ValueError, match="never shows its input"):
        log_reader(
            {"task_id": "Mirror", "action_sequence": [{"action": {}, "grid": [[0] * 5] * 5}]}
        )
    with pytest.raises(ValueError, match=r"unknown task 'two'.*tasks="):
        log_reader([("copyFromInput", 1)], tasks=None)


@pytest.mark.parametrize(
    ("dataset", "collection"), [("ARC", "arc-agi-1"), ("ARC-AGI-2", "arc-agi-2")]
)
def test_log_resolves_to_pair_of_named_dataset(log_reader, dataset, collection):
    """The two datasets list this task's test pairs in different orders."""
    task = next(task for task in o2arc_gym.load_tasks(collection) if task.id == "25ff71a9")
    log = log_reader(make_history(task.id, *task.test[0], dataset=dataset), tasks=None)
    exported = traces.to_listing(log)
    exported_without_dataset = {**exported, "o2arc_dataset": None}
    for loaded in (log, log_reader(exported, None), log_reader(exported_without_dataset, None)):
        assert_same(tuple(loaded.puzzle), tuple(task.test[0]))
        assert (loaded.success, loaded.puzzle.pair) == (True, 0)
    assert log_reader(exported, None).dataset == dataset


def test_arc_agi_2_log_key_matches_stored_grades(log_reader):
    task = next(task for task in o2arc_gym.load_tasks("arc-agi-2") if task.id == "25ff71a9")
    log = log_reader(make_history(task.id, *task.test[0], dataset="ARC-AGI-2"), tasks=None)
    assert log.key == "c86884fe4d460ac72810"  # computed by release 0.2.0


def test_log_of_unknown_dataset_requires_task_file(log_reader, tmp_path):
    published = o2arc_gym.load_task("67a3c6ac").test[0]
    with pytest.raises(ValueError, match=r"dataset is 'RE-ARC-easy'.*tasks="):
        log_reader(make_history("67a3c6ac", *published, dataset="RE-ARC-easy"), tasks=None)
    tasks = [
        o2arc_gym.ArcTask("67a3c6ac", "own", [], [([[color, 0]], [[0, color]])]) for color in (1, 2)
    ]
    log = log_reader(make_history("67a3c6ac", [[2, 0]], [[0, 2]], dataset="RE-ARC-easy"), tasks)
    assert (log.input.tolist(), log.success) == ([[2, 0]], True)
    assert log_reader(make_history("67a3c6ac", *published, dataset="ARC"), tasks).success
    with pytest.raises(ValueError, match="input is not that of test 0"):
        log_reader(make_history("67a3c6ac", [[3, 0]], [[0, 2]], dataset="RE-ARC-easy"), tasks)


@pytest.mark.parametrize(
    "record",
    [
        make_history("74dd1130", [[1, 2]], [[2, 1]], dataset="ARC"),
        make_history("74dd1130", [[0, 0]], [[2, 1]]),
        {"taskId": 179, "actionSequence": [{"operation": "SelectCell", "grid": [[1, 2]]}]},
        {
            "task_id": FLIP_TASK_ID,
            "action_sequence": [{"action": {"tool": "start"}, "grid": [[1, 2]]}],
        },
    ],
)
def test_log_with_mismatched_input_is_rejected(log_reader, record):
    with pytest.raises(ValueError, match="input is not that of"):
        log_reader(record, tasks=None)


def test_edited_canvas_is_not_used_as_generated_task_input(log_reader):
    steps = [{"action": {"tool": "edit"}, "grid": np.eye(5, dtype=int).tolist()}]
    with pytest.raises(ValueError, match="never shows its input"):
        log_reader({"task_id": "Mirror", "action_sequence": steps})


def test_lookup_does_not_scan_custom_tasks_for_each_log(tmp_path):
    class CountedId(str):
        __slots__ = ()

        def strip(self):
            calls.append(self)
            return str(self)

        def lower(self):
            calls.append(self)
            return str(self)

    calls = []
    task_ids = [f"task{index}" for index in range(50)]
    tasks = [
        o2arc_gym.ArcTask(CountedId(task_id), task_id, [], [([[1]], [[2]])]) for task_id in task_ids
    ]
    trace = {"o2arc_trace": 2, "input": [[1]], "target": None, "actions": ["end"]}
    records = [make_history(task_id, [[1]], [[2]]) for task_id in task_ids]
    records += [{**trace, "task_id": task_id} for task_id in task_ids]
    (tmp_path / "a.json").write_text(json.dumps(records))
    logs = traces.read(tmp_path, tasks=tasks)
    assert [log.target.tolist() for log in logs] == [[[2]]] * 100
    assert len(calls) <= 5 * len(tasks)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", TRACE_JSON[:-1] + ', "input": [[2]]}', "the key 'input' occurs 2 times"),
        (
            "a.json",
            f"{TRACE_JSON}\n{TRACE_JSON}",
            r"second JSON value on line 2.*name the file \*.jsonl",
        ),
        ("a.csv", "taskId,actionSequence,TaskId\n1,[],2", "the column 'taskid' occurs 2 times"),
        ("a.json", '{"header": ["id", "id"], "rows": [[1, 2]]}', "the column 'id' occurs 2 times"),
    ],
)
def test_duplicate_keys_and_multiple_json_values_are_rejected(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(ValueError, match=cause):
        traces.read(tmp_path / name)


def test_logs_convert_to_dataset_and_split_by_task(tmp_path):
    tasks = o2arc_gym.load_tasks("mini-arc")[:10]
    episodes = [traces.Episode.from_puzzle(task.test[0], [13], "human") for task in tasks] * 2
    (tmp_path / "a.jsonl").write_bytes(b"\n".join(map(to_bytes, episodes)))
    logs = traces.read(tmp_path)
    data = logs.to_dataset()
    provenance = [(episode.task_id, episode.split, episode.pair) for episode in data]
    assert provenance == [(task.id, "test", 0) for task in tasks] * 2
    train, test = logs.split_by_task(0.3, seed=1)
    assert (len(train), len(test)) == (14, 6)
    assert not {log.task_id for log in train} & {log.task_id for log in test}
    assert test.to_dataset().digest() == data.split_by_task(0.3, seed=1)[1].digest()


ARBITRARY_JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3),
)
STEP_KEYS = st.sampled_from(
    [
        "action",
        "grid",
        "submit",
        "tool",
        "selected_cells",
        "row_change",
        "object",
        "operation",
        "context",
        "image",
        "x",
    ]
)
ARBITRARY_STEPS = st.dictionaries(
    STEP_KEYS, ARBITRARY_JSON | st.dictionaries(STEP_KEYS, ARBITRARY_JSON)
)


@given(
    st.sampled_from(["action_sequence", "actionSequence", "history"]),
    st.lists(ARBITRARY_STEPS, max_size=3),
)
def test_every_record_is_loaded_or_reported(tmp_path_factory, key, steps):
    base = {"action": {"tool": "translate"}, "grid": [[1]]}
    record = {
        "task_id": FLIP_TASK_ID,
        "task": FLIP_TASK_ID,
        "taskId": 1,
        key: [{**base, **step} for step in steps],
    }
    path = tmp_path_factory.getbasetemp() / "arbitrary.json"
    path.write_text(json.dumps([make_o2arc1_record(), record]))
    with warnings.catch_warnings(action="ignore"):
        logs = traces.read(path)
    assert len([assert_episode_matches_log(log) for log in logs]) + len(logs.problems) == 2


@pytest.mark.parametrize(
    ("action_names", "reasons"),
    [
        ("rotate reflecty end", []),
        ("rotate end", ["not solved"]),
        ("reflectx reflectx rotate reflecty end", ["cycle: step 2 returns to the grid of step 0"]),
        (
            "right next_color next_color next_color fill left down pen fill end",
            ["single-cell edit at step 1"],
        ),
    ],
)
def test_expert_filter_reports_rejection_reasons(action_names, reasons):
    episode = traces.Episode(
        parse_grid_text("12/34"),
        parse_grid_text("13/24"),
        parse_actions(action_names.replace("pen", "next_color " * 9)),
    )
    verdict = traces.expert_filter([episode])
    assert [reason for rejection in verdict.rejected for reason in rejection.reasons] == reasons
    assert len(verdict.kept) == (0 if reasons else 1)
    reasons_at_threshold_1 = traces.expert_filter([episode], threshold=1).rejected[0].reasons
    assert "too long: " in "".join(reasons_at_threshold_1) or action_names == "rotate end"


def test_augmentation_keeps_only_episodes_verified_by_task_rule(ten_logs):
    kept = traces.expert_filter(traces.read(ten_logs)).kept
    data = traces.augment(kept, episodes=100)
    assert len(data) == 100
    assert data.info.name == "DiagonalFlip-augmented-v1"
    assert data[0].source == "augmented"
    for episode in (*data, *traces.vary(data[:5], recolorings=2)):
        assert_same(episode.observations["grid"][-1], episode.input.T)
        assert o2arc_gym.split_of(episode.input) == "train"
    stretch_data = traces.augment(traces.load("Stretch", episodes=1), episodes=50)
    assert stretch_data.successes.all()
    with pytest.raises(ValueError, match="confirmed 0 of"):
        traces.augment(kept, "Gravity", episodes=10)


@given(
    generate_grids(5),
    generate_edits(25),
    st.sampled_from(list(traces.SYMMETRIES)),
    st.permutations(range(1, 10)),
)
def test_transform_and_recolor_commute_with_replay(input_grid, edit_actions, symmetry, colors):
    episode = traces.Episode(input_grid, input_grid, [*edit_actions, o2arc_gym.Action.END])
    transformed = traces.recolor(traces.transform(episode, symmetry), [0, *colors])
    last_grid = traces.SYMMETRIES[symmetry].apply_to_grid(episode.observations["grid"][-1])
    assert_same(transformed.observations["grid"][-1], np.array([0, *colors])[last_grid])
