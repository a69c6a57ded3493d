"""Grids written as text, strategies for Hypothesis, and comparisons of nested values."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from o2arc_gym import Action, Puzzle, Task, register_task

STORED = Path(__file__).with_name("stored")
TINY = {"width": 16, "depth": 1, "batch_size": 16}
COLORS = st.sampled_from([0, 0, 0, 0, 1, 1, 2, 3, 9])


def parse_grid_text(text):
    """Parse rows joined by slashes, with "." for black: "12/.3" is [[1, 2], [0, 3]]."""
    return np.array([[int(c) for c in row.replace(".", "0")] for row in text.split("/")], np.uint8)


def make_sync_vector_env(env_factories, mode):
    if mode == "NextStep":
        return gym.vector.SyncVectorEnv(env_factories)
    if not hasattr(gym.vector, "AutoresetMode"):
        pytest.skip("Gymnasium 1.0 has only next-step autoreset to compare with")
    return gym.vector.SyncVectorEnv(env_factories, autoreset_mode=mode)


def parse_actions(text):
    return [Action[name.upper()] for name in text.split()]


def generate_grids(max_side=7, shape=None):
    sides = st.integers(1, max_side)
    return arrays(np.uint8, shape or st.tuples(sides, sides), elements=COLORS, fill=st.nothing())


def generate_edits(max_size=60):
    return st.lists(st.integers(0, Action.END - 1), max_size=max_size)


def assert_same(actual, expected):
    """Assert that two nested structures of arrays are equal."""
    is_object_array = getattr(actual, "dtype", None) == np.dtype(object)
    if isinstance(actual, dict):
        assert actual.keys() == expected.keys()
        for key in actual:
            assert_same(actual[key], expected[key])
    elif isinstance(actual, tuple | list | Puzzle) or is_object_array:
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same(actual_item, expected_item)
    else:
        np.testing.assert_array_equal(actual, expected)


def run_python(code, **options):
    """Run `code` in a new process, and return its standard output."""
    process = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def submit_immediately(observations):
    """Select `END` for every observation of a batch."""
    rows = observations["grid"] if isinstance(observations, dict) else observations
    return np.full(len(rows), Action.END)


def register_flip_task(name="Flip", rule=np.fliplr, keys="reflecty", **fields):
    """Register an uncompiled task, and return its env id."""
    task = Task(
        name=name,
        rule=rule,
        generate=lambda rng, height, width: rng.integers(0, 4, (height, width)),
        experts=[lambda hand: hand.press(*parse_actions(keys))],
        **fields,
    )
    return register_task(task)


def get_weights(policy):
    return {name: tensor.numpy() for name, tensor in policy.network.state_dict().items()}
