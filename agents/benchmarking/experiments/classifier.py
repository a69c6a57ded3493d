"""The paper's proposal (Appendix E.2): classify the task, then run that task's own agent."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F

from agents.networks.devices import use_seed
from agents.networks.prompts import PromptEncoder, encode_demonstrations
from o2arc_gym.evaluation.evaluator import evaluate, get_initial_observations
from o2arc_gym.evaluation.policies import PolicyLike
from o2arc_gym.grids import Grid
from o2arc_gym.registry import create_source
from o2arc_gym.wrappers import Demonstrations

_DEMONSTRATION_COUNT = 4
_POOL_SIZE = 2000
_BATCH_SIZE = 48
_PEAK_LEARNING_RATE = 0.004


class TaskClassifier:
    """The prompted agent's demonstration encoder, trained to select a specialist.

    Args:
        specialists: A policy for each task, by the task's name.
        step_count: The number of gradient steps, which the constructor performs.
    """

    def __init__(self, specialists: Mapping[str, PolicyLike], step_count: int) -> None:
        self._specialists = list(specialists.values())
        # Each pool has the shape (_POOL_SIZE, 2, height, width).
        pools: list[Grid] = [
            np.array(create_source(task).sample(_POOL_SIZE, seed=1)) for task in specialists
        ]
        with use_seed(0):
            self._network = PromptEncoder(len(pools))
        optimizer = torch.optim.Adam(self._network.parameters())
        rng = np.random.default_rng(0)
        for step in range(step_count):
            shape = pools[rng.integers(len(pools))].shape
            same_shape_indices = [index for index, pool in enumerate(pools) if pool.shape == shape]
            labels = rng.choice(same_shape_indices, _BATCH_SIZE)
            pairs = np.array(
                [
                    pools[label][rng.integers(_POOL_SIZE, size=_DEMONSTRATION_COUNT)]
                    for label in labels
                ]
            )
            prompt = encode_demonstrations(
                {"demo_inputs": pairs[:, :, 0], "demo_targets": pairs[:, :, 1]}
            )
            optimizer.param_groups[0]["lr"] = _PEAK_LEARNING_RATE * (1 - step / step_count)
            optimizer.zero_grad()
            F.cross_entropy(self._network(prompt), torch.from_numpy(labels)).backward()
            optimizer.step()

    def measure_success_percent(self, task: str, puzzle_count: int, max_steps: int) -> float:
        """Evaluate the selected specialists on the puzzles and demonstrations of ``evaluate``.

        Args:
            task: The name of the task, which the classifier is not given.
            puzzle_count: The number of test puzzles.
            max_steps: The step limit of an episode.

        Returns:
            The success rate in percent, rounded to one decimal.
        """
        source = create_source(task, split="test")
        puzzles = source.sample(puzzle_count)
        wrappers = [partial(Demonstrations, count=_DEMONSTRATION_COUNT)]
        observations = get_initial_observations(puzzles, wrappers, source)
        predicted_labels = self._network(encode_demonstrations(observations)).argmax(1).numpy()
        success_count = 0
        for label in np.unique(predicted_labels):
            assigned = [puzzles[index] for index in np.flatnonzero(predicted_labels == label)]
            result = evaluate(self._specialists[label], task, puzzles=assigned, max_steps=max_steps)
            success_count += result.successes
        return round(100 * success_count / puzzle_count, 1)
