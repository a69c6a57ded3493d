"""The scripted behavior policies of the standard dataset tiers."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from random import Random

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.editor import Hand, replay_episode
from o2arc_gym.editor.snapshots import take_snapshot
from o2arc_gym.families import BehaviorPolicy, ScriptedEpisode
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.tasks.task import Task

_CORRUPTION_PROBABILITY = 0.75
_RESTART_PROBABILITY = 0.3
_MAX_STEPS_BEFORE_RESTART = 2
_MIXED_EXPERT_PERIOD = 10
_RANDOM_FAILURE, _CORRUPTED_FAILURE, _EARLY_SUBMISSION = _FAILURE_KINDS = range(3)
_FRAGMENT_LENGTH = 3
_CORRECT_FRAGMENT_PROBABILITY = 0.35
_CONFUSION_CYCLES = (
    (Action.SELECT, Action.NEXT_OBJECT, Action.START),
    (Action.ROTATE, Action.REFLECTY, Action.REFLECTX),
    (Action.UP, Action.DOWN),
    (Action.LEFT, Action.RIGHT),
    (Action.COPY, Action.FILL),
)
_WRONG_ACTIONS = {Action.NEXT_COLOR: Action.FILL, Action.END: Action.ROTATE} | {
    correct_action: wrong_action
    for cycle in _CONFUSION_CYCLES
    for correct_action, wrong_action in pairwise([*cycle, cycle[0]])
}
"""The action that replaces each expert action in an incorrect fragment."""
_END = int(Action.END)
_START = int(Action.START)


class BehaviorPolicies:
    """The scripted policies of one dataset, which share one seeded random number generator.

    Args:
        tasks: The tasks that the puzzles' ids refer to.
        experts: The indices of the experts to sample from. None is all of each task's.
        step_limit: The maximum length of a random episode.
        seed: Seeds all random choices.
    """

    def __init__(
        self, tasks: Iterable[Task], experts: Sequence[int] | None, step_limit: int, seed: int
    ) -> None:
        self._tasks = {task.id: task for task in tasks}
        self._expert_indices = None if experts is None else np.ravel(experts).tolist()
        self._step_limit = step_limit
        # `random` is the only method whose sequence Python guarantees across versions.
        self._sample_uniform = Random(seed).random
        self._mixed_episode_count = 0

    def get_policy(self, tier: str) -> BehaviorPolicy:
        """Return the policy of ``tier``: "expert", "medium", "mixed", "random" or "stitch".

        A policy raises ``ValueError`` if it needs an expert and ``experts`` is out of range.
        """
        if tier == "stitch":
            return self._generate_fragment
        generate_actions = {
            "expert": self._generate_expert_actions,
            "medium": self._generate_medium_actions,
            "mixed": self._generate_mixed_actions,
            "random": self._generate_random_actions,
        }[tier]
        return lambda puzzle: ScriptedEpisode(puzzle, generate_actions(puzzle))

    def _sample_index(self, count: int) -> int:
        return int(self._sample_uniform() * count)

    def _generate_expert_actions(self, puzzle: Puzzle) -> list[int]:
        """Run an expert that is sampled uniformly."""
        task = self._tasks[puzzle.task_id]
        valid_indices = range(len(task.experts))
        indices = valid_indices if self._expert_indices is None else self._expert_indices
        if not indices or any(index not in valid_indices for index in indices):
            raise ValueError(
                f"experts is {indices!r}; {task.name} has experts 0 to {valid_indices[-1]}"
            )
        expert_index = int(indices[self._sample_index(len(indices))])
        return task.run_expert(puzzle.input, expert_index)

    def _generate_random_actions(self, puzzle: Puzzle) -> list[int]:
        """Sample uniform actions until ``end`` or the step limit."""
        actions = [self._sample_index(NUM_ACTIONS)]
        while actions[-1] != _END and len(actions) < self._step_limit:
            actions.append(self._sample_index(NUM_ACTIONS))
        return actions

    def _generate_medium_actions(self, puzzle: Puzzle) -> list[int]:
        """Run an expert, with one wrong action in 75% of episodes and a restart in 30% of those."""
        expert_actions = self._generate_expert_actions(puzzle)
        if self._sample_uniform() >= _CORRUPTION_PROBABILITY:
            return expert_actions
        corrupted_actions, wrong_step = self._corrupt_one_action(expert_actions)
        if self._sample_uniform() >= _RESTART_PROBABILITY:
            return corrupted_actions
        restart_step = wrong_step + 1 + self._sample_index(_MAX_STEPS_BEFORE_RESTART + 1)
        return [*corrupted_actions[:-1][:restart_step], _START, *expert_actions]

    def _generate_mixed_actions(self, puzzle: Puzzle) -> list[int]:
        """Run an expert on every tenth call, and otherwise generate a failure of a random kind."""
        self._mixed_episode_count += 1
        if self._mixed_episode_count % _MIXED_EXPERT_PERIOD == 1:
            return self._generate_expert_actions(puzzle)
        while True:
            kind = self._sample_index(len(_FAILURE_KINDS))
            if kind == _RANDOM_FAILURE:
                actions = self._generate_random_actions(puzzle)
            else:
                actions = self._generate_expert_actions(puzzle)
            if kind == _CORRUPTED_FAILURE:
                actions, _ = self._corrupt_one_action(actions)
            grids = replay_episode(puzzle.input, actions)["grid"]
            is_unsolved = (grids != puzzle.target).any(axis=(1, 2))
            if kind == _EARLY_SUBMISSION and is_unsolved.any():
                last_unsolved_step = np.flatnonzero(is_unsolved)[-1]
                return [*actions[:last_unsolved_step], _END]
            if is_unsolved[-1]:
                return actions

    def _generate_fragment(self, puzzle: Puzzle) -> ScriptedEpisode:
        """Generate up to three steps, starting at a random step of an expert's episode.

        In 65% of fragments they are a wrong action, the expert's next action, and ``end``. A
        fragment that starts with the input visible never succeeds: its ``end`` is removed, which
        may leave it empty.
        """
        expert_actions = self._generate_expert_actions(puzzle)
        first_step = self._sample_index(len(expert_actions))
        hand = Hand(puzzle.input)
        hand.press(*expert_actions[:first_step])
        snapshot = take_snapshot(hand.state)
        starts_at_input = np.array_equal(hand.grid, puzzle.input)
        actions = expert_actions[first_step : first_step + _FRAGMENT_LENGTH]
        if self._sample_uniform() >= _CORRECT_FRAGMENT_PROBABILITY:
            wrong_action = int(_WRONG_ACTIONS[Action(expert_actions[first_step])])
            remaining_edits = expert_actions[first_step + 1 : -1]
            actions = [wrong_action, *remaining_edits[:1], _END]
        hand.press(*actions)
        if starts_at_input and actions[-1] == _END and np.array_equal(hand.grid, puzzle.target):
            actions = actions[:-1]
        return ScriptedEpisode(puzzle, actions, snapshot)

    def _corrupt_one_action(self, actions: list[int]) -> tuple[list[int], int]:
        """Return a copy of ``actions`` with one random action replaced, and that action's index."""
        step = self._sample_index(max(len(actions) - 1, 1))
        wrong_action = (actions[step] + 1 + self._sample_index(_END - 1)) % _END
        return [*actions[:step], wrong_action, *actions[step + 1 : -1], _END], step
