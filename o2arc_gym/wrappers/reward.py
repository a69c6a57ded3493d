"""Potential-based reward shaping."""

from typing import TYPE_CHECKING, NoReturn, cast, override

from numpy.typing import ArrayLike

from o2arc_gym.envs.goals import GoalMethod
from o2arc_gym.wrappers.base import (
    Env,
    SingleEnv,
    StepResult,
    Transform,
    VectorEnv,
    apply_transform,
)

if TYPE_CHECKING:
    from o2arc_gym.envs.vector import O2ARCVectorEnv


def DenseReward[EnvT: (SingleEnv, VectorEnv)](env: EnvT) -> EnvT:
    """Add to each reward the change in the fraction of cells that equal the target.

    The changes sum to 0 over any cycle of states, so an episode's return is its success plus the
    final fraction minus the initial one. The reward leaks information about the target: use it for
    training, and not for evaluation.

    Args:
        env: A single env or a native vector env.

    Returns:
        The wrapped env. In a goal env, its ``compute_reward`` raises ``ValueError``.

    Raises:
        ValueError: If ``env`` is a vector env that is not native.
    """
    return apply_transform(env, _DenseReward)


def _reject_relabeling(
    achieved_goal: object, desired_goal: object, info: object = None
) -> NoReturn:
    raise ValueError(
        "compute_reward is undefined under DenseReward, whose reward also depends on the previous "
        "grid; remove DenseReward to use hindsight relabeling, such as HerReplayBuffer"
    )


class _DenseReward(Transform):
    def __init__(self, env: Env) -> None:
        super().__init__(env)
        # Only a batched step uses attributes that the single env lacks.
        self._base_env = cast("O2ARCVectorEnv", self.get_base_env())

    @override
    def wrap_goal_method(self, name: str, method: GoalMethod) -> GoalMethod:
        """Replace ``compute_reward`` with a function that raises ``ValueError``."""
        return _reject_relabeling if name == "compute_reward" else method

    @override
    def step(self, action: ArrayLike) -> StepResult:
        """Step the env with ``action``, and add the change in potential to the reward."""
        state = self._base_env.state
        previous_potential = state.compute_match_fractions()
        previous_remaining_steps = state.remaining_steps.copy()
        result: StepResult = self.env.step(action)
        observation, reward, terminated, truncated, info = result
        potential = state.compute_match_fractions()
        if not self.is_batched:
            shaping = 0.0
            # If an Autoreset wrapper reset the env instead, the counter has not decreased.
            if state.remaining_steps[0] < previous_remaining_steps[0]:
                shaping = potential.item() - previous_potential.item()
            return observation, float(reward) + shaping, terminated, truncated, info
        if "final_obs" in info:
            potential[info["_final_obs"]] = self._base_env.final_match_fractions
        # The mask removes the shaping of next-step autoresets, without a branch per env.
        shapings = (potential - previous_potential) * (previous_remaining_steps > 0)
        return observation, reward + shapings, terminated, truncated, info
