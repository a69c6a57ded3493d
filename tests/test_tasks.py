"""Tests of the built-in tasks' rules, generators and experts, and of user-defined tasks."""

import dataclasses

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_same, parse_grid_text, register_flip_task, submit_immediately

import o2arc_gym
import traces
from o2arc_gym.editor.palette import compute_palettes
from o2arc_gym.jit import compiled
from o2arc_gym.registry import create_source

parametrize_tasks = pytest.mark.parametrize("name", o2arc_gym.list_task_names())


def build_expert_dataset(task, pairs):
    """Build a dataset with one episode of each expert of ``task`` on each of ``pairs``."""
    episodes = (
        traces.Episode(input_grid, target, task.run_expert(input_grid, expert_index))
        for input_grid, target in pairs
        for expert_index in range(len(task.experts))
    )
    return traces.Dataset(episodes)


def collect_layouts(pairs):
    """Return the distinct inputs of ``pairs`` as bytes, with palette indices as colours."""
    inputs = np.array([input_grid for input_grid, _ in pairs])
    palette_indices = compute_palettes(inputs).argsort(axis=1)
    layouts = np.take_along_axis(palette_indices, inputs.reshape(len(inputs), -1), axis=1)
    return set(map(bytes, layouts))


def sample_modified_mirror_task(**field_overrides):
    """Register a copy of Mirror with ``field_overrides``, and sample three of its puzzles."""
    task = dataclasses.replace(o2arc_gym.get_task("Mirror"), name="Custom", **field_overrides)
    return create_source(o2arc_gym.register_task(task)).sample(3)


@parametrize_tasks
def test_rule_and_experts_reproduce_real_pairs(name):
    task = o2arc_gym.get_task(name)
    real_tasks = o2arc_gym.load_tasks(task.real_tasks)
    pairs = [pair for real_task in real_tasks for pair in real_task.train + real_task.test]
    assert len(pairs) >= 4
    assert 3 <= len(task.experts) <= 10
    for input_grid, target in pairs:
        assert_same(task.compute_target(input_grid), target)
    assert build_expert_dataset(task, pairs).successes.all()


@parametrize_tasks
def test_experts_solve_generated_puzzles_of_all_sizes_within_step_limit(name):
    task = o2arc_gym.get_task(name)
    medium_size = 9 if task.square else (6, 11)
    puzzle_counts_by_size = {None: 100, task.min_side + 1: 10, medium_size: 10, 30: 1}
    for size, puzzle_count in puzzle_counts_by_size.items():
        source = create_source(name, size=size)
        pairs = source.sample(puzzle_count)
        dataset = build_expert_dataset(task, pairs)
        assert dataset.successes.all()
        assert 2 * dataset.lengths.max() <= source.step_limit
        rule_outputs = [task.compute_target(input_grid) for input_grid, _ in pairs]
        assert_same(rule_outputs, [target for _, target in pairs])


@parametrize_tasks
def test_splits_are_large_and_have_disjoint_layouts(name):
    train_pairs = create_source(name, split="train").sample(5000)
    test_pairs = create_source(name, split="test").sample(5000)
    assert len(collect_layouts(test_pairs)) >= 500
    assert not collect_layouts(train_pairs) & collect_layouts(test_pairs)
    assert np.mean([np.array_equal(*pair) for pair in test_pairs]) < 0.03
    assert {o2arc_gym.split_of(input_grid) for input_grid, _ in test_pairs[:50]} == {"test"}


@parametrize_tasks
def test_declared_symmetries_commute_with_rule(name):
    task = o2arc_gym.get_task(name)
    episodes = traces.load(name, episodes=8)
    for symmetry in task.symmetries:
        for episode in episodes:
            transformed_episode = traces.transform(episode, symmetry)
            assert_same(task.compute_target(transformed_episode.input), transformed_episode.target)
            assert transformed_episode.success
            assert not transformed_episode.repairs


def test_split_is_invariant_under_color_permutation():
    permutation = np.array([0, 9, 8, 7, 6, 5, 4, 3, 2, 1])
    for input_grid, _ in create_source("Tetris").sample(50):
        assert o2arc_gym.split_of(permutation[input_grid]) == "train"


def test_rule_error_includes_task_input_and_cause():
    env = gym.make("O2ARC-Gravity-v0", size=5)
    with pytest.raises(ValueError, match=r"Gravity's rule failed on input 1.*no band"):
        env.reset(options={"input": parse_grid_text("1..../" * 4 + ".....")})


def test_incorrect_expert_fails_expert_tier_and_has_zero_reference_score():
    env_id = register_flip_task(keys="reflectx")
    observations, _ = gym.make_vec(env_id, 3).reset(seed=0)
    assert observations["grid"].shape == (3, 5, 5)
    with pytest.raises(ValueError, match="disagrees with its rule"):
        traces.load("Flip", episodes=5)
    assert traces.load("Flip", "medium", episodes=5).info.reference_scores["expert"] == 0
    register_flip_task()  # Registers the same name with a correct expert.
    assert traces.load("Flip", "random", episodes=5).info.reference_scores["expert"] == 1


def test_registry_distinguishes_tasks_by_version_and_letter_case():
    env_ids = [
        register_flip_task(),
        register_flip_task(rule=np.flipud, version=1),
        register_flip_task("flip", np.transpose),
    ]
    for env_id, rule in zip(env_ids, (np.fliplr, np.flipud, np.transpose), strict=True):
        result = o2arc_gym.evaluate(submit_immediately, str(env_id), 1)
        (attempt,) = result.attempts
        assert result.env_id == env_id
        assert_same(attempt.target, rule(attempt.input))
    assert create_source("Flip").sample(1)[0].task_id == "Flip-v1"
    assert create_source("flip").sample(1)[0].task_id == "flip"
    with pytest.raises(ValueError, match="could be Flip or flip"):
        create_source("FLIP")


def test_register_task_rejects_built_in_name():
    with pytest.raises(ValueError, match="built-in name"):
        register_flip_task("tetris")


def test_reregistered_compiled_task_uses_new_rule():
    assert_same(sample_modified_mirror_task(), create_source("Mirror").sample(3))
    recolor_rule = compiled(lambda grid: np.where(grid > 0, 3, 0))
    for input_grid, target in sample_modified_mirror_task(rule=recolor_rule):
        assert_same(target, np.where(input_grid > 0, 3, 0))


def test_compiled_user_rule_with_wrong_output_shape_is_rejected():
    with pytest.raises(ValueError, match=r"has shape \(1, 5\)"):
        sample_modified_mirror_task(rule=compiled(lambda grid: grid[:1]))


def test_compiled_user_generator_is_bounds_checked():
    generate = compiled(lambda rng, height, width: np.zeros((1, height, width))[width])
    with pytest.raises(IndexError):
        sample_modified_mirror_task(generate=generate)


def test_task_repr_png_returns_png_data():
    assert o2arc_gym.get_task("Mirror")._repr_png_()[1:4] == b"PNG"
