"""Inference with trained agents, in the env and in model rollouts."""

import gzip
import json
import pickle

import numpy as np
import pytest
from helpers import TINY

import agents
import o2arc_gym
from agents.algorithms import ALGORITHMS
from agents.shipped import list_shipped_agents
from o2arc_gym.envs.state import EnvState
from o2arc_gym.tasks import PAPER_TASKS

PROTOCOLS = [o2arc_gym.evaluate, agents.evaluate_imagined]


def select_steps(episode, index):
    return {key: values[index] for key, values in episode.observations.items()}


@pytest.mark.parametrize(
    "options",
    [{"returns": "reward"}, {"agent": "bc"}, {"arch": "paper", "returns": "reward"}],
    ids=str,
)
def test_inference_logits_equal_training_logits_and_are_causal(tetris, options):
    policy = agents.train(tetris, steps=3, **TINY, **options)
    sampler = ALGORITHMS[policy.config.agent].build_sampler(tetris, policy.config)
    episode_index = int(tetris.lengths.argmax())
    episode = tetris[episode_index]
    assert len(episode) > policy.config.context + 3

    def compute_logits(episode_indices, steps):
        batch = sampler.build_batch(np.array(episode_indices), steps, np.random.default_rng(0))
        inputs = policy.network.inputs(batch.observations, batch.history)
        return policy.network(inputs).logits.detach().numpy()

    expected = compute_logits([episode_index], slice(None))
    np.testing.assert_allclose(compute_logits([episode_index], slice(3)), expected[:3], atol=1e-4)
    after_other_episode = compute_logits([0, episode_index], slice(None))[len(tetris[0]) :]
    np.testing.assert_allclose(after_other_episode, expected, atol=1e-4)
    state = None
    for step, expert_action in enumerate(episode.actions):
        decision = policy.decide(select_steps(episode, step), state)
        np.testing.assert_allclose(decision.logits[0], expected[step], atol=1e-4)
        state = decision.state
        _, past_actions, _, _ = state
        past_actions[0, -1] = expert_action  # Teacher forcing.


def test_episode_start_resets_the_history_of_its_row_only(tetris):
    policy = agents.load("Tetris")
    batches = [select_steps(tetris[0], [step, step]) for step in range(4)]
    state = None
    for batch in batches:
        state = policy.decide(batch, state).state
    restarted_state = None
    continued_state = state
    for step, batch in enumerate(batches):
        mixed = policy.decide(batch, state, [step == 0, False])
        restarted = policy.decide(batch, restarted_state)
        continued = policy.decide(batch, continued_state)
        expected = [restarted.logits[0], continued.logits[1]]
        np.testing.assert_allclose(mixed.logits, expected, atol=1e-4)
        if step == 0:
            assert abs(restarted.logits - continued.logits).max() > 0.1
        state = mixed.state
        restarted_state = restarted.state
        continued_state = continued.state


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cursor", [0, 5]),
        ("cursor", [-1, 0]),
        ("pen", 10),
        ("mode", 0.5),
        ("grid", np.full((5, 5), 11)),
        ("under", np.full((5, 5), 10)),
        ("selection", np.zeros((4, 5))),
    ],
)
def test_predict_rejects_an_invalid_observation(tetris, key, value):
    with pytest.raises(ValueError, match=f"^{key} "):
        agents.load("Tetris").predict(select_steps(tetris[0], 0) | {key: value})


def test_seeded_copy_has_an_independent_generator(tetris):
    policy = agents.train(tetris, steps=1, **TINY)

    def sample_actions(policy):
        return policy.predict(tetris[0].observations, deterministic=False)[0].tolist()

    unpickled = pickle.loads(pickle.dumps(policy))
    expected = sample_actions(policy.seeded(1))
    assert sample_actions(policy.seeded(np.int64(1))) == expected
    assert sample_actions(policy.seeded(2)) != expected
    assert sample_actions(policy) == sample_actions(unpickled)


def test_evaluate_imagined_never_steps_the_editor(monkeypatch):
    policy = agents.load("Tetris")
    for module, name in (
        (EnvState, "step"),
        (EnvState, "step_first_row"),
        (o2arc_gym.editor.editor, "apply_action_to_row"),
        (o2arc_gym.editor.hand, "apply_action_to_row"),
        (o2arc_gym.editor.kernels, "_write_episode_observations"),
    ):
        monkeypatch.setattr(module, name, None)
    assert agents.evaluate_imagined(policy, "Tetris", 50).success_rate == 1
    with pytest.raises(TypeError):
        o2arc_gym.evaluate(policy, "Tetris", 50)
    policy.network.decoder.next_cells.weight.data.zero_()  # Corrupts only the predicted grids.
    assert agents.evaluate_imagined(policy, "Tetris", 50, max_steps=20).success_rate < 0.1


@pytest.mark.parametrize("name", PAPER_TASKS)
def test_shipped_agent_is_under_one_megabyte_and_solves_its_task(name):
    assert list_shipped_agents()[name].stat().st_size < 1_000_000
    policy = agents.load(name)
    tasks = o2arc_gym.load_tasks(o2arc_gym.get_task(name).real_tasks)
    real_pairs = [pair for task in tasks for pair in task.train + task.test]
    assert o2arc_gym.evaluate(policy, name, puzzles=real_pairs).success_rate == 1
    for protocol in PROTOCOLS:
        assert protocol(policy, name, 100, max_steps=100).success_rate >= 0.99


@pytest.mark.parametrize("name", list_shipped_agents())
def test_shipped_agent_excludes_the_real_test_pairs_in_its_training_data(name):
    policy = agents.load(name)
    result = o2arc_gym.evaluate(policy, "MiniARC", max_steps=1)
    assert policy.seen is not None
    assert result.left_out == (1 if name == "Prompted" else 0)


def test_shipped_stretch_agent_solves_the_authors_test_set(reference):
    lines = gzip.decompress((reference / "authors_test_stretch.jsonl.gz").read_bytes()).splitlines()
    puzzles = [(record["input"], record["target"]) for record in map(json.loads, lines[:300])]
    result = agents.evaluate_imagined(agents.load("Stretch"), "Stretch", puzzles=puzzles)
    assert 0 < result.test_split.episodes < 300
    assert min(result.success_rate, result.test_split.success_rate) >= 0.995


def test_actions_are_invariant_to_padding():
    policy = agents.load("Tetris")
    puzzles = o2arc_gym.load_task("l6ab7fu64lvutswrtbk").train

    def collect_actions(task):
        result = o2arc_gym.evaluate(policy, task, puzzles=puzzles)
        return [attempt.actions for attempt in result.attempts]

    assert collect_actions("ARC") == collect_actions("Tetris")
