"""Score your own agent: a function of a batch of observations, or an object with predict()."""

import numpy as np

import o2arc_gym
from o2arc_gym import Action


def submit_immediately(observations):
    return np.full(len(observations["grid"]), Action.END)


class OpenLoopPolicy:
    """Keeps its history in `state`, as Stable-Baselines3's recurrent policies do."""

    actions = np.array([Action.ROTATE, Action.REFLECTY, Action.END])

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        previous_indices = 0 if state is None else state
        step_indices = np.where(episode_start, 0, previous_indices)
        return self.actions[step_indices % len(self.actions)], step_indices + 1


for policy in (submit_immediately, OpenLoopPolicy()):
    result = o2arc_gym.evaluate(policy, "O2ARC-DiagonalFlip-v0")
    print(result, f"({len(result.failures)} failed puzzles)")
