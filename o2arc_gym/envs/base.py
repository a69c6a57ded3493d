"""The arguments, state and spaces that the single and the vector env share."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded

from o2arc_gym.actions import NUM_FIXED_MODES
from o2arc_gym.envs.goals import GOAL_METHODS
from o2arc_gym.envs.state import EnvState
from o2arc_gym.grids import EMPTY, NUM_COLORS, Observation, SizeLike
from o2arc_gym.registry import make_source
from o2arc_gym.render.display import Renderer
from o2arc_gym.sources.source import Source

if TYPE_CHECKING:
    from o2arc_gym.arc.catalog import TasksLike

type Info = dict[str, Any]
"""Gymnasium's ``info`` dict."""
type ResetOptions = dict[str, Any]
"""Gymnasium's ``options`` argument of ``reset``."""
type Subspaces = dict[str, spaces.Space[Any]]
"""The subspaces of a ``Dict`` space, by key."""


class SourceArguments(TypedDict, total=False):
    """The keyword arguments that select an env's puzzles.

    An env also accepts the arguments that ``o2arc_gym.families`` lists for its family.

    Attributes:
        task: The name of a generated task or of a family.
        tasks: The tasks of a family that accepts them.
        split: "train" (the default), "validation" or "test".
        size: The side or the (height, width) of the grids.
        resizable: Whether real ``tasks`` use a resizable canvas.
    """

    task: str | None
    tasks: TasksLike | None
    split: str
    size: SizeLike | None
    resizable: bool


class EnvArguments(SourceArguments, total=False):
    """The keyword arguments of the single and the vector env.

    Attributes:
        source: The source of the puzzles. If it is given, the ``SourceArguments`` are ignored.
        step_limit: The step count at which an episode is truncated; -1 for no limit. The default
            is the source's.
        max_episode_steps: Gymnasium's name for ``step_limit``. It takes precedence.
        render_mode: None, or one of the env's ``metadata["render_modes"]``.
        keys: The keys that observations contain; by default all.
    """

    source: Source | None
    step_limit: int | None
    max_episode_steps: int | None
    render_mode: str | None
    keys: Sequence[str] | None


class BaseEnv:
    """The base class of ``O2ARCEnv`` and ``O2ARCVectorEnv``.

    ``EnvArguments`` describes the keyword arguments.

    Args:
        env_count: The number of envs in ``state``.

    Attributes:
        source: The source of the puzzles.
        state: The editors, puzzles and random streams of all envs.
        keys: The keys that observations contain, or None for all.
        renderer: Draws observations in ``render_mode``.
        has_reset: Whether ``reset`` has been called.

    Raises:
        ValueError: If an argument is invalid.
    """

    metadata: dict[str, Any]

    def __init__(
        self,
        env_count: int,
        *,
        source: Source | None = None,
        step_limit: int | None = None,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        keys: Sequence[str] | None = None,
        **source_arguments: Unpack[SourceArguments],
    ) -> None:
        self.source = source or make_source(**source_arguments)
        if max_episode_steps is not None:
            step_limit = max_episode_steps
        self.state = EnvState(self.source, env_count, step_limit)
        self.keys = None if keys is None else list(select_subspaces(self._build_subspaces(), keys))
        self.render_mode = render_mode
        self.has_reset = False
        self.renderer = Renderer(render_mode, self.metadata)
        if self.source.shows_target:  # Hindsight replay detects a goal env by these methods.
            vars(self).update(GOAL_METHODS)

    @property
    def step_limit(self) -> int:
        """The step count at which an episode is truncated."""
        return self.state.step_limit

    def _build_subspaces(self) -> Subspaces:
        subspaces = dict(build_observation_space(self.source).spaces)
        if self.source.shows_target:
            for key in ("achieved_goal", "desired_goal"):
                subspaces[key] = deepcopy(subspaces["grid"])
        return subspaces

    def _build_single_observation_space(self) -> spaces.Dict:
        space = spaces.Dict(select_subspaces(self._build_subspaces(), self.keys))
        if self.keys:
            record_wrappers(space, [("FilterObservation", {"keys": self.keys})])
        return space

    def filter_observation(self, observation: Observation) -> Observation:
        """Return the entries of a full ``observation`` that ``keys`` selects, without copying."""
        return {key: observation[key] for key in self.keys} if self.keys else observation

    def require_reset(self, method_name: str) -> None:
        """Raise ``ResetNeeded``, naming ``method_name``, if ``reset`` has not been called."""
        if not self.has_reset:
            raise ResetNeeded(
                f"{method_name}() was called before the first episode; call reset() first"
            )


def record_wrappers(
    space: spaces.Space[Any], wrappers: list[tuple[str, Mapping[str, object]]]
) -> None:
    """Set ``space.made_by``, from which ``evaluate`` rebuilds a model's training wrappers.

    Saved models contain their observation space, so the attribute is a stored format.

    Args:
        space: The observation space to modify.
        wrappers: The name and keyword arguments of each wrapper that produced it, innermost first.
    """
    space.made_by = wrappers  # type: ignore[attr-defined]


def select_subspaces(subspaces: Subspaces, keys: Sequence[str] | None) -> Subspaces:
    """Select subspaces by key.

    Args:
        subspaces: All subspaces of a ``Dict`` space.
        keys: One key or several; None selects all, in alphabetical order.

    Returns:
        A new dict, in the order of ``keys``.

    Raises:
        ValueError: If ``keys`` is empty or has a key that is not in ``subspaces``.
    """
    selected_keys = sorted(subspaces) if keys is None else list(map(str, np.ravel(keys)))
    if not selected_keys or set(selected_keys) - set(subspaces):
        raise ValueError(f"keys is {keys!r}; expected a non-empty subset of {sorted(subspaces)}")
    return {key: subspaces[key] for key in selected_keys}


def build_observation_space(source: Source) -> spaces.Dict:
    """Build the space of ``Editor.observe`` for the puzzles of ``source``.

    Args:
        source: Determines the grid shape, the number of modes, and whether grids contain ``EMPTY``
            as padding.

    Returns:
        The space, without goal keys.
    """
    frame = source.frame
    side = max(frame)
    max_color = EMPTY if source.padded else NUM_COLORS - 1
    max_cursor = np.maximum(np.array(frame) - 1, 1)  # Gymnasium warns if low equals high.
    mode_count = NUM_FIXED_MODES + 1 if source.resizable else NUM_FIXED_MODES
    box_low = np.array([-side, -side, 0, 0])
    box_high = np.array([2 * side, 2 * side, side, side])
    return spaces.Dict(
        {
            "grid": spaces.Box(0, max_color, frame, np.uint8),
            "input": spaces.Box(0, max_color, frame, np.uint8),
            "under": spaces.Box(0, max_color, frame, np.uint8),
            "selection": spaces.Box(0, 1, frame, np.uint8),
            "cursor": spaces.Box(0, max_cursor, (2,), np.int16),
            "pen": spaces.Discrete(NUM_COLORS),
            "mode": spaces.Discrete(mode_count),
            "piece": spaces.Box(0, EMPTY, (side, side), np.uint8),
            "box": spaces.Box(box_low, box_high, (4,), np.int16),
        }
    )
