"""A task of your own, in plain Python, gets envs, datasets, training and evaluation."""

import gymnasium as gym
import numpy as np

import agents
import o2arc_gym
import traces
from o2arc_gym import Action


def generate_input(rng, height, width):
    grid = (rng.random((height, width)) < 0.4) * rng.integers(1, 10)
    grid[-1] = 0  # so that no cell leaves the grid
    grid[0, 0] = 5  # so that the grid is never empty
    return grid


def shift_down(grid):
    return np.roll(grid, 1, axis=0)


def move_canvas_down(editor):
    editor.press(Action.NEXT_OBJECT, Action.DOWN)


task = o2arc_gym.Task(
    name="Sink", generate=generate_input, rule=shift_down, experts=[move_canvas_down]
)
env_id = o2arc_gym.register_task(task)

print(gym.make(env_id).reset(seed=0)[0]["grid"])
policy = agents.train(traces.load("Sink", episodes=500), steps=60)
print(o2arc_gym.evaluate(policy, env_id, episodes=200, max_steps=10))
