"""``evaluate``: policy interfaces, the list of puzzles, and exclusion of training puzzles."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_same, parse_actions, parse_grid_text, submit_immediately
from stable_baselines3 import PPO

import traces
from agents.sb3 import make_vec_env
from o2arc_gym import evaluate
from o2arc_gym.wrappers import Demonstrations

ENV_ID = "O2ARC-DiagonalFlip-v0"
SOLUTION = np.array(parse_actions("rotate reflecty end"))


class BatchedPolicy:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        steps = np.where(episode_start, 0, 0 if state is None else state)
        return SOLUTION[steps % 3], steps + 1


class UnbatchedPolicy:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        assert observation["grid"].ndim == 2
        step = state or 0
        return SOLUTION[step], step + 1


@pytest.mark.parametrize("policy", [BatchedPolicy(), UnbatchedPolicy()])
def test_evaluate_passes_recurrent_state_to_policy(policy):
    result = evaluate(policy, ENV_ID, 50)
    assert result.success_rate == 1
    assert result.mean_steps == 3
    assert result.failures == []
    pairs = [("12/34", "13/24"), ("1", "2"), ("1../.../2..", "1.2/.../...")]
    puzzles = [
        (parse_grid_text(input_text), parse_grid_text(target_text))
        for input_text, target_text in pairs
    ]
    assert_same(evaluate(policy, ENV_ID, puzzles=puzzles).failures, puzzles[1:2])


def test_puzzles_are_deterministic_prefix_of_test_split():
    short_result = evaluate(submit_immediately, ENV_ID, 20)
    long_result = evaluate(submit_immediately, ENV_ID, 50)
    assert_same(short_result.failures, long_result.failures[:20])
    assert long_result.test_split.episodes == 50
    assert evaluate(submit_immediately, "MiniARC").successes == 2


def test_reaching_target_without_end_is_failure():
    result = evaluate(BatchedPolicy(), ENV_ID, 5, max_steps=2)
    assert result.successes == 0
    assert_same(result.attempts[0].grid, result.attempts[0].target)


@pytest.mark.parametrize(
    ("policy", "task", "message"),
    [
        (submit_immediately, "Pong", "unknown task 'Pong'"),
        (lambda observations: 4, ENV_ID, "shape"),
        (3, ENV_ID, "predict"),
    ],
)
def test_evaluate_rejects_invalid_policy_or_task(policy, task, message):
    with pytest.raises(ValueError, match=message):
        evaluate(policy, task, 5)


def test_batch_detection_propagates_unrelated_exception():
    class OutOfMemoryPolicy(UnbatchedPolicy):
        def predict(self, observation, *arguments):
            if observation["grid"].ndim == 3:
                raise RuntimeError("out of memory")
            return super().predict(observation, *arguments)

    policy = OutOfMemoryPolicy()
    with pytest.raises(RuntimeError, match="out of memory"):
        evaluate(policy, ENV_ID, 5)
    policy.batched = False
    assert evaluate(policy, ENV_ID, 5).success_rate == 1


@pytest.mark.parametrize(
    "wrappers",
    [
        [gym.wrappers.FlattenObservation],
        [Demonstrations, lambda env: gym.wrappers.FrameStackObservation(env, 2)],
        [gym.wrappers.vector.FlattenObservation],
    ],
)
def test_evaluate_accepts_gymnasium_wrappers(wrappers):
    result = evaluate(BatchedPolicy(), ENV_ID, 5, wrappers=wrappers)
    assert result.success_rate == 1
    expected_inputs = [puzzle.input for puzzle in evaluate(submit_immediately, ENV_ID, 5).failures]
    assert_same([attempt.input for attempt in result.attempts], expected_inputs)


def test_evaluate_does_not_reseed_global_generators_or_training_env():
    model = PPO("MultiInputPolicy", make_vec_env(ENV_ID, 2), n_steps=8, batch_size=16, seed=1)

    def sample_after_evaluation():
        evaluate(model, ENV_ID, 2, max_steps=1, deterministic=False)
        return {
            "torch": torch.rand(1).item(),
            "numpy": np.random.rand(),
            "env": model.env.reset()["input"].tobytes(),
        }

    first_samples = sample_after_evaluation()
    second_samples = sample_after_evaluation()
    for name, sample in first_samples.items():
        assert sample != second_samples[name], name


@pytest.mark.parametrize("task", ["Programs", "MiniARC", "Mix"])
def test_explicit_puzzles_keep_task_id_and_demonstrations(task):
    demonstration_batches = []

    def record_demonstrations(observations):
        demonstration_batches.append(observations["demo_targets"])
        return submit_immediately(observations)

    sampled_result = evaluate(record_demonstrations, task, 12, wrappers=[Demonstrations])
    puzzles = [attempt.puzzle for attempt in sampled_result.attempts]
    result = evaluate(record_demonstrations, task, puzzles=puzzles, wrappers=[Demonstrations])
    assert_same(*demonstration_batches)
    task_ids = {puzzle.task_id for puzzle in puzzles}
    assert len(task_ids) > 1
    assert {attempt.puzzle.task_id for attempt in result.attempts} == task_ids
    source = sampled_result.recipe.create_source()
    tasks_by_id = {source_task.id: source_task for source_task in source.tasks}
    for attempt in evaluate(submit_immediately, task, puzzles=map(tuple, puzzles)).attempts:
        assert tasks_by_id[attempt.puzzle.task_id].matches_puzzle(attempt.puzzle)


def make_policy_with_fingerprints(episodes):
    policy = partial(submit_immediately)
    policy.seen = traces.Dataset(episodes).fingerprints()
    return policy


def test_evaluate_excludes_real_test_pairs_in_training_data():
    dataset = traces.load("MiniARC", "planned", split="test", episodes=5)
    failed_episode = traces.Episode.from_puzzle(
        dataset.get_puzzle(0), parse_actions("end"), "human"
    )
    unlabeled_episodes = [
        traces.Episode(episode.input, episode.target, episode.actions) for episode in dataset
    ]
    color_map = [0, *range(9, 0, -1)]
    variants = {
        "original": dataset,
        "unlabeled": unlabeled_episodes,
        "recolored": [traces.recolor(episode, color_map) for episode in unlabeled_episodes],
        "failed, without targets": traces.Dataset([failed_episode, *dataset[1:]]).without_answers(),
    }
    for name, episodes in variants.items():
        result = evaluate(make_policy_with_fingerprints(episodes), "MiniARC")
        assert (result.episodes, result.left_out) == (144, 5), name
    assert "left out 5 test pairs" in repr(result)
    policy = make_policy_with_fingerprints(dataset)
    pairs = [(episode.input, episode.target) for episode in dataset]
    for task in ("MiniARC", "Tetris"):
        with pytest.raises(ValueError, match=r"trained on all 5.*include_seen"):
            evaluate(policy, task, puzzles=pairs)
    assert evaluate(policy, "MiniARC", include_seen=True).episodes == 149


def test_evaluate_keeps_train_pairs_and_generated_puzzles_in_training_data():
    real_dataset = traces.load("MiniARC", "planned", episodes=30)
    generated_dataset = traces.load(ENV_ID, episodes=9, split="test")
    policy = make_policy_with_fingerprints(real_dataset + generated_dataset)
    assert evaluate(policy, "MiniARC", split="train").left_out == 0
    assert evaluate(policy, ENV_ID, 9).left_out == 0
