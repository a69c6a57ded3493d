"""Agents on a resizable canvas."""

import numpy as np
import pytest
from helpers import TINY, parse_grid_text

import agents
import o2arc_gym
import traces
from o2arc_gym import Hand, PairTask


def generate_taller_pair(rng):
    input_grid = rng.integers(1, 5, (rng.integers(1, 4), 3))
    return input_grid, np.vstack([input_grid, [0, 0, 0]])


@pytest.fixture
def data():
    """Episodes of a task whose answer is the input with a black row appended."""
    o2arc_gym.register_task(PairTask(name="Taller", generate=generate_taller_pair, size=5))
    return traces.load("Taller", "planned", episodes=300)


def test_fine_tuned_agent_inherits_background(data):
    policy = agents.train(data, steps=1, background="black", **TINY)
    assert agents.train(data, steps=1, start_from=policy, **TINY).config.background == "black"


@pytest.mark.parametrize("agent", ["dt", "direct"])
def test_agent_learns_the_answers_shape(data, agent, tmp_path):
    policy = agents.train(data, agent=agent, steps=250, **{**TINY, "depth": 2})
    assert policy.config.arch == "conv"
    assert policy.config.background == "commonest"
    path = tmp_path / "agent.safetensors"
    policy.save(path)
    assert o2arc_gym.evaluate(agents.load(path), "Taller", 50, max_steps=40).success_rate >= 0.9


@pytest.mark.parametrize(
    "options",
    [{"agent": "iql"}, {"agent": "cql"}, {"agent": "bc", "context": 3}, {"demonstrations": 2}],
)
def test_resizable_agent_runs_in_resizable_and_fixed_envs(data, options):
    policy = agents.train(data, steps=2, **options, **TINY)
    for task in ("Taller", "Mirror"):
        assert o2arc_gym.evaluate(policy, task, 4, max_steps=5, deterministic=False).episodes == 4


def test_logits_are_invariant_to_padding_and_to_other_rows(data):
    def observe_resized_canvas(frame_side):
        hand = Hand(parse_grid_text("12/34"), True, frame_side)
        hand.resize((3, 1))
        return hand.observe()

    policy = agents.train(data, steps=2, **TINY)
    padded = observe_resized_canvas(frame_side=9)
    other = Hand(np.ones((4, 4)), True, 9).observe()
    batch = {key: np.stack([padded[key], other[key]]) for key in padded}
    expected = policy.decide(observe_resized_canvas(frame_side=3)).logits[0]
    np.testing.assert_allclose(policy.decide(batch).logits[0], expected, atol=1e-5)


def test_grid_arch_and_imagined_protocol_reject_a_resizable_canvas(data):
    with pytest.raises(ValueError, match="only 'conv' reads a resizable canvas"):
        agents.train(data, arch="grid")
    with pytest.raises(ValueError, match="imagined protocol is for a fixed canvas"):
        agents.evaluate_imagined(agents.load("Tetris"), "Taller", 2)


def test_fixed_canvas_agent_returns_a_valid_action_in_resize_mode():
    hand = Hand(parse_grid_text("12/34"), True)
    hand.resize((1, 4))
    hand.step(o2arc_gym.Action.COPY)
    action, _ = agents.load("Tetris").predict(hand.observe())
    assert 0 <= action < 14
