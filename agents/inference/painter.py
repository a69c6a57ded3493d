"""A policy for methods that predict the answer as a grid, and leave the actions to the planner."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor
from o2arc_gym.grids import Grid, GridLike, Observation, unpad, validate_grid
from o2arc_gym.planning import plan_from_editor


class Painter:
    """Paints and submits a predicted answer in a resizable env.

    If the answer is larger than the env's frame, it submits the input unchanged.

    Attributes:
        answer: Maps an unpadded input grid to the predicted answer.
        batched: False: ``predict`` takes one observation.
    """

    batched = False

    def __init__(self, answer: Callable[[Grid], GridLike]) -> None:
        self.answer = answer

    def predict(
        self,
        observation: Observation,
        state: list[int] | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[int, list[int]]:
        """Return the next action of the plan, which is computed when an episode starts.

        Args:
            observation: One observation.
            state: The remaining actions, from the previous call. None starts an episode.
            episode_start: If true, starts an episode.
            deterministic: Ignored.

        Returns:
            The action, and the actions that remain.

        Raises:
            ValueError: If ``answer`` returns an invalid grid.
        """
        if state is None or (episode_start is not None and np.any(episode_start)):
            state = self._plan_actions(observation["input"])
        return state[0] if state else int(Action.END), state[1:]

    def _plan_actions(self, padded_input: Grid) -> list[int]:
        input_grid = unpad(padded_input)
        frame_side = len(padded_input)
        answer = validate_grid(self.answer(input_grid.copy()), "the answer")
        if max(answer.shape) > frame_side:
            return []
        return plan_from_editor(Editor(input_grid, True, frame_side), answer)
