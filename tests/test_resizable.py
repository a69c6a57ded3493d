"""The resizable canvas, from the editor to datasets and their exports."""

import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from editor_reference import format_piece
from helpers import (
    assert_same,
    generate_edits,
    generate_grids,
    parse_actions,
    parse_grid_text,
    submit_immediately,
)
from hypothesis import given
from hypothesis import strategies as st

import o2arc_gym
import traces
from o2arc_gym import Action, ArcTask, Editor, Hand, Mode, plan, pnp, wrappers
from o2arc_gym.editor.snapshots import take_snapshot
from o2arc_gym.grids import EMPTY, format_grid, unpad
from o2arc_gym.planning import plan_from_editor
from o2arc_gym.render import pictures
from o2arc_gym.wrappers import Tool
from traces.logs import web_format

INPUT = parse_grid_text("123/45.")
TASK = ArcTask(
    "t",
    "t",
    [
        (parse_grid_text("12/34"), parse_grid_text("4")),
        (parse_grid_text("56/78"), parse_grid_text("8")),
    ],
    [(INPUT, parse_grid_text("9"))],
)


def make_resizable_env(**overrides):
    return gym.make("O2ARC-ARC-v1", **{"tasks": TASK, "split": "test", "size": 6, **overrides})


def test_resizable_editor_matches_reference_trajectories(reference):
    trajectories = json.loads((reference / "resizable_vectors.json").read_text())
    assert len(trajectories) > 10
    for trajectory in trajectories:
        editor = Editor(
            parse_grid_text(trajectory["input"]), resizable=True, frame=trajectory["frame"]
        )
        for expected in trajectory["steps"]:
            editor.step(Action[expected.pop("action").upper()])
            observation = editor.observe()
            height, width = editor.shape
            actual = {key: observation[key].tolist() for key in ("cursor", "pen", "mode", "box")}
            actual |= {key: format_grid(unpad(observation[key])) for key in ("grid", "under")}
            actual["selection"] = format_grid(observation["selection"][:height, :width])
            actual["piece"] = format_piece(observation)
            assert actual == expected


@pytest.mark.parametrize(
    ("action_names", "expected_grid", "expected_mode"),
    [
        ("copy next_color down right right", "1231/45.1/1111", Mode.RESIZE),
        ("copy up up left copy", "12", Mode.POINT),
        ("right select right down next_object", "23/5.", Mode.POINT),
        ("rotate", "41/52/.3", Mode.POINT),
        ("copy left start", "123/45.", Mode.POINT),
        ("right right copy left fill", "1./45", Mode.POINT),
    ],
)
def test_actions_resize_crop_and_rotate_the_canvas(action_names, expected_grid, expected_mode):
    hand = Hand(INPUT, resizable=True, frame=4)
    hand.press(*parse_actions(action_names))
    assert_same(hand.grid, parse_grid_text(expected_grid))
    assert hand.mode == expected_mode


@given(generate_grids(5), generate_edits(), generate_edits(10))
def test_observation_and_snapshot_restore_the_state(input, prefix, suffix):
    hand = Hand(input, resizable=True, frame=6)
    hand.press(*prefix)
    restored = Hand(input.T, resizable=True, frame=6)
    restored.restore(hand.observe())
    fragment = traces.Episode(
        input, None, [*suffix, Action.END], start=take_snapshot(hand.state), frame=6
    )
    hand.press(*suffix)
    restored.press(*suffix)
    assert_same(restored.observe(), hand.observe())
    assert_same({key: values[-1] for key, values in fragment.observations.items()}, hand.observe())
    assert make_resizable_env().observation_space.contains(hand.observe())


@given(generate_grids(5), generate_edits(30), generate_grids(6))
def test_plan_reaches_any_target_shape_from_any_state(input, prefix, target):
    hand = Hand(input, resizable=True, frame=6)
    hand.press(*prefix)
    hand.press(*plan_from_editor(hand, target))
    assert_same(hand.grid, target)


@given(st.data())
def test_same_shape_plan_gives_equal_grids_in_fixed_and_resizable_editors(data):
    input = data.draw(generate_grids(5))
    rotated = np.resize(np.rot90(input), input.shape)
    target = data.draw(st.just(rotated) | generate_grids(shape=input.shape))
    fixed_episode = traces.Episode(input, target, plan(input, target))
    padded_grids = replace(fixed_episode, frame=6).observations["grid"]
    assert_same(list(map(unpad, padded_grids)), list(fixed_episode.observations["grid"]))


def test_policy_inputs_are_independent_of_the_target():
    def make_wrapped_env(target):
        task = ArcTask("t", "t", TASK.train, [(INPUT, target)])
        env = wrappers.Demonstrations(make_resizable_env(tasks=task, size=None))
        return wrappers.ActionMasks(wrappers.PnPObservation(env))

    def run_rollout(env):
        results = [
            env.reset(seed=0),
            *map(env.step, parse_actions("copy down right rotate select")),
        ]
        return {"results": results, "action_masks": env.action_masks()}

    reference_env = make_wrapped_env(INPUT)
    expected_rollout = run_rollout(reference_env)
    assert reference_env.observation_space["grid"].shape == (30, 30)
    for target in (parse_grid_text("9"), np.ones((30, 29))):
        env = make_wrapped_env(target)
        assert_same(run_rollout(env), expected_rollout)
        assert env.observation_space == reference_env.observation_space
        assert env.unwrapped.step_limit == reference_env.unwrapped.step_limit


def test_reward_requires_the_target_shape():
    env = make_resizable_env()
    for action_names, expected in (("end", 0), ("copy left end", 1), ("copy left up end", 0)):
        env.reset(options={"input": INPUT, "target": parse_grid_text("12/45")})
        rewards = [env.step(action)[1] for action in parse_actions(action_names)]
        assert rewards[-1] == expected


def test_fixed_env_rejects_puzzles_that_change_shape():
    message = "canvas is fixed; play it in O2ARC-ARC-v1"
    with pytest.raises(ValueError, match=message):
        o2arc_gym.evaluate(submit_immediately, "MiniARC", puzzles=TASK.test)
    with pytest.raises(ValueError, match=message):
        gym.make("O2ARC-MiniARC-v0", tasks=TASK)


def test_resizable_env_evaluates_the_uncropped_input():
    (attempt,) = o2arc_gym.evaluate(submit_immediately, "ARC", puzzles=TASK.test).attempts
    assert_same((attempt.input, attempt.grid), (INPUT, INPUT))
    assert attempt.task_id == "t"


def test_removed_env_version_error_names_the_latest_version():
    with pytest.raises(ValueError, match="no O2ARC-ARC-v0; the latest version is O2ARC-ARC-v1"):
        o2arc_gym.evaluate(submit_immediately, "O2ARC-ARC-v0")


@pytest.mark.parametrize(("size", "message"), [((5, 6), "needs a square"), (2, "size=3")])
def test_resizable_env_rejects_non_square_or_undersized_frame(size, message):
    with pytest.raises(ValueError, match=message):
        make_resizable_env(size=size)


@pytest.mark.parametrize("task_set", ["arc-agi-1", "arc-agi-1-eval"])
def test_demonstrations_wrapper_includes_every_training_pair(task_set):
    expected_counts = [
        len(task.train) for task in o2arc_gym.load_tasks(task_set) for _ in task.test
    ]
    puzzle_count = len(expected_counts)
    envs = gym.make_vec("O2ARC-ARC-v1", puzzle_count, tasks=task_set, split="test")
    envs = wrappers.Demonstrations(envs, 16)
    observations, _ = envs.reset(options={"puzzle": np.arange(puzzle_count)})
    assert observations["demo_mask"].sum(1).tolist() == expected_counts


@given(generate_edits(20), st.integers(0, Action.END - 1))
def test_masked_action_leaves_the_observation_unchanged(prefix, action):
    env = wrappers.ActionMasks(make_resizable_env(size=4))
    observation, _ = env.reset()
    for prefix_action in prefix:
        observation = env.step(prefix_action)[0]
    if not env.action_masks()[action]:
        assert_same(env.step(action)[0], observation)
    assert env.action_masks()[Action.COPY]


def test_tool_actions_resize_rotate_and_crop_the_canvas():
    env = wrappers.DenseReward(wrappers.ToolActions(make_resizable_env()))
    env.reset()
    total_reward = 0
    for tool_action, expected in (
        ([Tool.RESIZE, 2, 1, 0, 0, 9], "12/45/99"),
        ([Tool.ROTATE, 0, 0, 5, 5, 1], "259/149"),
        ([Tool.CROP, 1, 2, 1, 2, 0], "9"),
    ):
        observation, reward, *_ = env.step(tool_action)
        assert_same(unpad(observation["grid"]), parse_grid_text(expected))
        total_reward += reward
    assert total_reward == pytest.approx(1)


def test_fixed_env_action_space_excludes_resize_and_crop_tools():
    env = wrappers.ToolActions(gym.make("O2ARC-Tetris-v0"))
    assert env.action_space.nvec[0] == Tool.RESIZE


@given(generate_grids(), st.integers(0, 9))
def test_pnp_is_invariant_to_the_background_color(input, background):
    color_map = np.arange(10, dtype=np.uint8)
    color_map[[0, background]] = background, 0
    assert_same(pnp(color_map[input], background), pnp(input))


def test_pnp_wrapper_keeps_the_input_background_during_an_episode():
    env = wrappers.PnPObservation(make_resizable_env(), background="commonest")
    observation, _ = env.reset(options={"input": [[8, 8, 0]], "target": [[0]]})
    assert observation["objects"][0, :4].tolist() == [0, 0, 1, 0]
    observation, *_ = env.step(Action.FILL)
    assert observation["objects"][0, :3].tolist() == [1, 0, 2]


def test_pnp_wrapper_rejects_invalid_background():
    with pytest.raises(ValueError, match="background is 10"):
        wrappers.PnPObservation(make_resizable_env(), background=10)


@pytest.fixture
def mixed_dataset():
    """A resizable success, a resizable failure with a large target, and a fixed success."""
    success = traces.Episode.from_puzzle(TASK.train[0], plan(*TASK.train[0]), "planned")
    failure = traces.Episode(
        INPUT, np.ones((9, 7)), parse_actions("copy down rotate end"), task_id="u"
    )
    fixed_success = traces.Episode(INPUT, INPUT[::-1], parse_actions("reflectx end"), task_id="u")
    return traces.Dataset([success, failure, fixed_success])


@pytest.fixture
def loaded_dataset(mixed_dataset, tmp_path):
    """``mixed_dataset`` after saving and loading it."""
    mixed_dataset.save(tmp_path / "dataset.npz")
    return traces.load_file(tmp_path / "dataset.npz")


def test_dataset_file_preserves_frames_and_target_shapes(loaded_dataset):
    assert loaded_dataset.successes.tolist() == [True, False, True]
    assert [episode.frame for episode in loaded_dataset[::-1]] == [0, 30, 30]
    assert loaded_dataset[1].target.shape == (9, 7)


def test_without_answers_removes_target_shapes_of_failures(loaded_dataset):
    dataset = loaded_dataset.without_answers()
    assert dataset.columns.target_shapes.tolist() == [[1, 1], [2, 3], [2, 3]]
    assert dataset.successes.tolist() == [True, False, True]


def test_transitions_match_the_grids_of_resizable_episodes(loaded_dataset):
    batch = loaded_dataset.transitions()[np.arange(loaded_dataset.lengths.sum())]
    expected = [
        unpad(padded_grid)
        for episode in loaded_dataset
        for padded_grid in episode.observations["grid"][1:]
    ]
    assert_same(list(map(unpad, batch.next_observations["grid"])), expected)


def test_state_graph_grids_are_unpadded(loaded_dataset):
    (graph,) = traces.state_graphs(loaded_dataset[:1])
    final_node = graph.paths[0][-1]
    assert graph.decode_node(final_node).shape == (1, 1)


def test_load_file_rejects_frame_smaller_than_the_grid(mixed_dataset, tmp_path):
    mixed_dataset.save(tmp_path / "valid.npz")
    arrays = {**np.load(tmp_path / "valid.npz"), "frames": np.array([1, 30, 0])}
    np.savez(tmp_path / "invalid.npz", **arrays)
    with pytest.raises(ValueError, match="does not fit its frame"):
        traces.load_file(tmp_path / "invalid.npz")


def test_exports_replay_in_the_resizable_env(mixed_dataset, minari_root):
    dataset = mixed_dataset[[0, 2]]
    assert traces.to_d3rlpy(dataset)["rewards"].sum() == 2
    minari_dataset = traces.to_minari(dataset, "mixed-v0")
    assert minari_dataset.env_spec.id == "O2ARC-ARC-v1"
    assert traces.from_minari(minari_dataset).digest() == dataset.digest()


def test_export_rejects_fixed_episode_that_diverges_in_the_resizable_env(mixed_dataset):
    # In a resizable editor, these actions would crop the canvas.
    episode = traces.Episode(INPUT, INPUT, parse_actions("select next_object end"), task_id="u")
    with pytest.raises(ValueError, match="episode 2 would go differently"):
        traces.to_d3rlpy(mixed_dataset[[0, 2]] + traces.Dataset([episode]))


def test_arc_v0_dataset_supports_transitions_and_export(minari_root):
    episode = traces.Episode(
        parse_grid_text("12"),
        parse_grid_text("21"),
        parse_actions("copy reflecty end"),
        task_id="007bbfb7",
    )
    info = traces.DatasetInfo("ARC-planned-v0", (o2arc_gym.Recipe("O2ARC-ARC-v0"),))
    dataset = traces.Dataset([episode], info)
    assert dataset.transitions([wrappers.PnPObservation])[2].rewards == 1
    assert traces.from_minari(traces.to_minari(dataset)).digest() == dataset.digest()


def test_web_trace_round_trip_preserves_the_frame(mixed_dataset, tmp_path):
    path = tmp_path / "trace.json"
    path.write_bytes(web_format.to_bytes(mixed_dataset[0]))
    (log,) = traces.read(path)
    assert log.success
    assert log.grids[-1].tolist() == [[4]]


@given(generate_grids(5), generate_edits(25), st.sampled_from(list(traces.SYMMETRIES)))
def test_transformed_episode_ends_on_the_transformed_grid(input, prefix, symmetry_name):
    episode = traces.Episode(input, None, [*prefix, Action.END], frame=6)
    transformed = traces.transform(episode, symmetry_name)
    assert_same(transformed.grid, traces.SYMMETRIES[symmetry_name].apply_to_grid(episode.grid))


def test_rendered_frames_are_sized_to_the_largest_canvas():
    images = pictures.render_frames(INPUT, parse_actions("copy down down up"), frame=30)
    assert len({image.size for image in images}) == 1
    assert images[0].height < 200


def test_ansi_render_shows_resize_mode():
    env = make_resizable_env(render_mode="ansi")
    observation, _ = env.reset()
    assert observation["grid"][2, 0] == EMPTY
    env.step(Action.COPY)
    assert env.render().endswith("resize\n")
