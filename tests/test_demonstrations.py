"""The demonstrations that a prompted agent receives in training and at inference."""

from dataclasses import replace

import pytest
from helpers import TINY, parse_actions

import agents
import o2arc_gym
import traces
from o2arc_gym.registry import create_source
from traces.batches import StepSampler


def test_prompted_agent_requires_demonstrations_at_inference(tetris):
    policy = agents.load("Prompted")
    with pytest.raises(ValueError, match="wrap the env in Demonstrations"):
        policy.predict(tetris[0].observations)
    unlabeled_pair = tuple(tetris.get_puzzle(0))
    with pytest.raises(ValueError, match=r"came with none.*prompted_with"):
        o2arc_gym.evaluate(policy, "MiniARC", puzzles=[unlabeled_pair])
    observations = StepSampler(tetris, demonstrations=2)(0).observations
    policy.predict(observations)
    observations["demo_mask"][3] = 0
    with pytest.raises(ValueError, match="came with none"):
        policy.predict(observations)


def test_prompted_training_requires_demonstrations_for_every_episode(tetris):
    with pytest.raises(ValueError, match="episode 20 has task_id=''"):
        agents.train([*tetris, replace(tetris[0], task_id="")], demonstrations=2)
    with pytest.raises(ValueError, match="on two puzzles of one task"):
        agents.train(tetris[[0, 0]], demonstrations=2)
    single_puzzle_dataset = traces.load("Mirror", episodes=1)[[0] * 9]
    with pytest.warns(UserWarning, match="9 episodes are left out"):
        sampler = StepSampler(tetris + single_puzzle_dataset, demonstrations=2)
    assert all(sampler(step).observations["demo_mask"].all() for step in range(5))


def test_sampler_accepts_real_demonstrations_of_different_shapes():
    episodes = [
        traces.Episode(grid, grid, parse_actions("end"), "planned", 0, "t", "train", 0)
        for grid in ([[1]], [[1, 0]], [[1], [0]])
    ]
    sampler = StepSampler(traces.Dataset(episodes), demonstrations=2)
    assert all(sampler(step).observations["demo_mask"].all() for step in range(9))


def test_training_demonstrations_are_other_puzzles_of_same_task():
    dataset = traces.load("Mirror", episodes=3) + traces.load("Rotate", episodes=3)
    sampler = StepSampler(dataset + dataset, demonstrations=4)
    demonstrations_by_input = {}
    for step in range(5):
        observations = sampler(step).observations
        for row, input_grid in enumerate(observations["input"]):
            grids = observations["demo_inputs"][row, observations["demo_mask"][row] > 0]
            demonstrations_by_input[input_grid.tobytes()] = sorted(grid.tobytes() for grid in grids)
    for task_episodes in (dataset[:3], dataset[3:]):
        task_inputs = {episode.input.tobytes() for episode in task_episodes}
        for input_bytes in task_inputs:
            assert demonstrations_by_input[input_bytes] == sorted(task_inputs - {input_bytes})


def test_prompted_agent_infers_task_from_demonstrations():
    tasks = ("Mirror", "UpsideDown")
    dataset = traces.Dataset.join(traces.load(task, episodes=100, experts=[0]) for task in tasks)
    policy = agents.train(dataset, demonstrations=2, steps=80, **TINY)
    for task, other_task in (tasks, tasks[::-1]):
        assert o2arc_gym.evaluate(policy, task, 30, max_steps=4).success_rate > 0.9
        mismatched_policy = policy.prompted_with(create_source(other_task).sample(2))
        assert o2arc_gym.evaluate(mismatched_policy, task, 30, max_steps=4).success_rate < 0.1
