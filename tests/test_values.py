"""The conv encoder, and the algorithms with no history."""

import numpy as np
import pytest
import torch
from helpers import assert_same, parse_actions

import agents
import o2arc_gym
import traces
from agents.algorithms.cql import CQL, CQLConfig
from o2arc_gym import Hand
from o2arc_gym.editor.snapshots import take_snapshot

TINY = {"width": 16, "depth": 1, "batch_size": 32}


@pytest.fixture(scope="module")
def fragments():
    """Single steps of `reflecty`, `end`. In both states, a wrong action is the most frequent."""
    episodes = []
    for episode in traces.load("Mirror", episodes=60, experts=[0]):
        hand = Hand(episode.input)
        hand.press(*parse_actions("reflecty"))
        for start in (None, take_snapshot(hand.state)):
            for action_names in ("reflecty", "end") * 2 + ("next_object fill end",) * 3:
                episodes.append(
                    traces.Episode.from_puzzle(
                        episode.puzzle, parse_actions(action_names), "scripted", 0, start
                    )
                )
    return traces.Dataset(episodes)


@pytest.mark.parametrize(
    ("options", "can_stitch"),
    [
        ({"agent": "iql"}, True),
        ({"agent": "cql", "alpha": 0.02}, True),
        ({"agent": "iql", "arch": "grid", "n_step": 2}, True),
        ({"agent": "bc", "arch": "conv", "context": 0}, False),
    ],
    ids=str,
)
def test_value_learners_stitch_fragments_and_bc_does_not(fragments, options, can_stitch, tmp_path):
    policy = agents.train(fragments, steps=300, **TINY, **options)
    success_rate = o2arc_gym.evaluate(policy, "Mirror", 40, max_steps=6).success_rate
    assert success_rate > 0.9 if can_stitch else success_rate < 0.1
    path = tmp_path / "agent.safetensors"
    policy.save(path)
    observations = fragments[1].observations
    assert_same(agents.load(path).decide(observations).logits, policy.decide(observations).logits)
    with pytest.raises(ValueError, match="predicts its next state"):
        agents.evaluate_imagined(policy, "Mirror", 1)


@pytest.mark.parametrize("options", [{}, {"agent": "bc"}, {"demonstrations": 2}], ids=str)
def test_conv_learns_a_task_whose_actions_depend_on_the_grid(options):
    data = traces.load("Stretch", episodes=300, experts=[0])
    policy = agents.train(data, arch="conv", steps=250, **TINY, **options)
    assert o2arc_gym.evaluate(policy, "Stretch", 40, max_steps=12).success_rate > 0.85
    assert not policy.config.task_features


def test_direct_agent_with_conv_learns_to_predict_answers():
    data = traces.load("Distancing", episodes=500)
    policy = agents.train(data, agent="direct", arch="conv", steps=150, **TINY)
    assert agents.evaluate_imagined(policy, "Distancing", 20).success_rate > 0.7


@pytest.mark.parametrize("agent", ["bc", "iql", "cql"])
def test_goal_conditioned_agent_learns_from_reward_free_data(agent):
    """Each episode mirrors the canvas or paints it black."""
    puzzles = o2arc_gym.Recipe.from_name("Draw").create_source().sample(200)
    action_lists = [parse_actions("reflecty"), parse_actions("next_object fill")]
    data = traces.Dataset(
        traces.Episode(puzzle.input, None, action_lists[index % 2])
        for index, puzzle in enumerate(puzzles)
    )
    policy = agents.train(data, agent=agent, goals=True, steps=100, **TINY)
    test_puzzles = o2arc_gym.Recipe.from_name("Draw", split="test").create_source().sample(20)
    pairs = [(puzzle.input, puzzle.input[:, ::-1]) for puzzle in test_puzzles]
    pairs += [(puzzle.input, np.zeros_like(puzzle.input)) for puzzle in test_puzzles]
    assert o2arc_gym.evaluate(policy, "Draw", puzzles=pairs, max_steps=2).success_rate > 0.9


def test_conv_outputs_are_invariant_to_padding():
    data = traces.load("Stretch", episodes=4, sizes=[5, (7, 9)])
    network = CQL().build_seeded_network(CQLConfig(agent="cql", goals=True))
    transitions = data.transitions(hindsight=1)
    observations = transitions[range(len(transitions))].observations
    is_small = observations["mask"].sum(axis=(1, 2)) == 25
    small_observations = {key: values[is_small] for key, values in observations.items()}
    with torch.no_grad():
        padded_outputs = network(network.inputs(observations))[is_small]
        expected = network(network.inputs(small_observations))
    np.testing.assert_allclose(padded_outputs, expected, atol=1e-5)


@pytest.mark.parametrize(("size", "expected_arch"), [(15, "grid"), (16, "conv")])
def test_default_arch_is_conv_above_225_cells(size, expected_arch):
    data = traces.load("Mirror", episodes=2, size=size)
    assert agents.train(data, steps=1, **TINY).config.arch == expected_arch


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("Draw", {"agent": "dt"}, "reward-free play"),
        ("Tetris", {"agent": "iql"}, "is rewarded"),
        ("Tetris", {"agent": "cql", "context": 3}, "context is 3"),
        ("Tetris", {"agent": "iql", "discount": 2}, "at most 1"),
    ],
)
def test_train_rejects_data_or_options_that_the_algorithm_cannot_use(task, options, message):
    data = traces.load(task, "play" if task == "Draw" else "random", episodes=3)
    with pytest.raises(ValueError, match=message):
        agents.train(data, **options)


@pytest.mark.parametrize(("tier", "expected_alpha"), [("stitch", 0.05), ("mixed", 0.4)])
def test_default_cql_alpha_is_lower_on_fragments(tier, expected_alpha):
    data = traces.load("Stretch", tier, episodes=60)
    assert agents.train(data, agent="cql", steps=1, **TINY).config.alpha == expected_alpha
