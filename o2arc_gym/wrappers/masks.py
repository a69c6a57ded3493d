"""Action masks, in the format of sb3-contrib's ``MaskablePPO``."""

from typing import overload

from gymnasium import spaces

from o2arc_gym.grids import BoolArray
from o2arc_gym.wrappers.base import (
    Env,
    SingleEnv,
    Transform,
    VectorEnv,
    VectorWrapper,
    Wrapper,
    apply_transform,
)


@overload
def ActionMasks(env: SingleEnv) -> Wrapper: ...
@overload
def ActionMasks(env: VectorEnv) -> VectorWrapper: ...
def ActionMasks(env: Env) -> Env:
    """Add ``action_masks()``, which is False for blocked moves and for a ``COPY`` with no effect.

    The masks do not depend on the target.

    Args:
        env: A single env or a native vector env.

    Returns:
        The wrapped env. Its masks are (14,) bool, or (num_envs, 14) for a vector env.

    Raises:
        ValueError: If the action space is not ``Discrete``.

    Examples:
        >>> import gymnasium as gym
        >>> from o2arc_gym import Action
        >>> env = ActionMasks(gym.make("O2ARC-Tetris-v0"))
        >>> _ = env.reset(seed=0)
        >>> [action.name for action in Action if not env.action_masks()[action]]
        ['COPY', 'UP', 'LEFT']
    """
    return apply_transform(env, _ActionMasks)  # type: ignore[type-var]


class _ActionMasks(Transform):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        if not isinstance(self.action_space, spaces.Discrete):
            raise ValueError(
                "ActionMasks requires the Discrete(14) action space, but the env has "
                f"{type(self.action_space).__name__}; it cannot wrap ToolActions or TextInterface"
            )
        self._state = self.get_base_env().state

    def action_masks(self) -> BoolArray:
        """Return the masks: (14,) bool, or (num_envs, 14) for a vector env."""
        masks = self._state.compute_action_masks()
        return masks if self.is_batched else masks[0]
