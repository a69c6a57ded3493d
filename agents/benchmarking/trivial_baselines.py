"""Baselines that ignore the input grid. Tables list them as "Blind", in the track "floor"."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import override

import numpy as np

import agents
import traces
from agents.benchmarking.learners import Learner
from agents.benchmarking.suites import BenchmarkTask, Model
from o2arc_gym.actions import Action
from o2arc_gym.evaluation.policies import PolicyLike
from o2arc_gym.families import find_family
from o2arc_gym.grids import BoolArray, IntArray, Observation, Pair
from o2arc_gym.registry import resolve_env_id

_EXPERT_EPISODE_COUNT = 1000
_CANDIDATE_COUNT = 100
_SELECTION_PUZZLE_COUNT = 200
_ALL_SYMMETRIES = (*[Action.ROTATE] * 3, Action.REFLECTY, *[Action.ROTATE] * 3)


class OpenLoopPolicy:
    """A policy that takes fixed actions regardless of its observations.

    Args:
        actions: The actions to take before ``end``.
    """

    batched = True

    def __init__(self, actions: Iterable[int]) -> None:
        self.actions = np.array([*actions, Action.END])

    def predict(
        self,
        observation: Observation,
        state: IntArray | None,
        episode_start: BoolArray,
        deterministic: bool = True,
    ) -> tuple[IntArray, IntArray]:
        """Select the next action of each of N episodes.

        Args:
            observation: Ignored.
            state: (N,) step indices from the previous call, or None on the first call.
            episode_start: (N,) bool, True where an episode starts.
            deterministic: Ignored.

        Returns:
            The (N,) actions and the next state.
        """
        step_indices = np.where(episode_start, 0, 0 if state is None else state)
        return self.actions[np.minimum(step_indices, len(self.actions) - 1)], step_indices + 1


@dataclass(frozen=True)
class OpenLoopLearner(Learner):
    """Selects, of the experts' 100 most frequent action sequences, the most successful.

    An env with goals rewards a goal as soon as it is reached, so there the sequence visits all
    eight rotations and reflections of the canvas.
    """

    @property
    @override
    def track(self) -> str:
        """The track of trivial baselines."""
        return "floor"

    @override
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Select the sequence on new train-split episodes of ``task``, generated from ``seed``."""
        family = find_family(resolve_env_id(task.env_name))
        if family is not None and family.has_goals:
            return OpenLoopPolicy(_ALL_SYMMETRIES)
        expert_dataset = traces.load(
            task.env_name,
            "planned" if task.tier == "planned" else "expert",
            episodes=_EXPERT_EPISODE_COUNT,
            seed=seed,
            size=task.sizes[0] if task.sizes else None,
            include_validation=True,
            **task.get_env_arguments(seed),
        )
        frame = expert_dataset[0].frame
        puzzles = [expert_dataset.get_puzzle(index) for index in range(_SELECTION_PUZZLE_COUNT)]

        def count_successes(actions: Sequence[int]) -> int:
            episodes = (
                traces.Episode.from_puzzle(puzzle, actions, "scripted", frame=frame)
                for puzzle in puzzles
            )
            return int(traces.Dataset(episodes).successes.sum())

        sequence_counts = Counter(tuple(episode.actions) for episode in expert_dataset)
        candidates = [actions for actions, _ in sequence_counts.most_common(_CANDIDATE_COUNT)]
        return OpenLoopPolicy(max(candidates, key=count_successes)[:-1])


@dataclass(frozen=True)
class MostFrequentOutputLearner(Learner):
    """Submits the most frequent target of an unseen task's demonstrations."""

    @property
    @override
    def track(self) -> str:
        """The track of trivial baselines."""
        return "floor"

    @override
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Return this object, which needs no training."""
        return self

    def prompted_with(self, pairs: Sequence[Pair]) -> PolicyLike:
        """Return a policy that submits the most frequent target of the (input, target) pairs."""
        targets = [target.tolist() for _, target in pairs]
        return agents.Painter(lambda _: max(targets, key=targets.count))
