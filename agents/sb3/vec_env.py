"""Stable-Baselines3's ``VecEnv`` interface over the native vector env."""

import time
from collections.abc import Sequence
from itertools import repeat
from typing import Any, cast, override

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from o2arc_gym.envs.base import Info, ResetOptions
from o2arc_gym.envs.goals import GOAL_METHODS
from o2arc_gym.envs.vector import AutoresetMode, split_batch
from o2arc_gym.evaluation.evaluation_envs import Wrappers, apply_wrappers
from o2arc_gym.registry import resolve_env_id
from o2arc_gym.wrappers.base import Env, VectorEnv, find_layer

_RUNNING_INFO: Info = {"TimeLimit.truncated": False, "is_success": False}
_SPACE_ATTRIBUTES = ("observation_space", "action_space")
_READ_ONLY_METHODS = ("action_masks", "render")


def make_vec_env(
    env_id: str,
    n_envs: int = 64,
    *,
    seed: int | None = None,
    wrappers: Wrappers = (),
    **env_kwargs: object,
) -> VecEnv:
    """Make a ``VecEnv`` over the native vector env.

    Args:
        env_id: An env id or a task name.
        n_envs: The number of envs.
        seed: The seed of the next reset; env i gets ``seed + i``.
        wrappers: Vector env wrappers, such as those of ``o2arc_gym.wrappers``, applied in order.
        **env_kwargs: Arguments of ``gym.make_vec``, such as ``size``.

    Returns:
        A ``NativeVecEnv`` in a ``VecMonitor``, which records episode returns and lengths.

    Raises:
        ValueError: If ``env_id`` is unknown, or an argument is invalid.
    """
    envs = gym.make_vec(
        resolve_env_id(env_id),
        n_envs,
        autoreset_mode="SameStep",
        **cast("dict[str, Any]", env_kwargs),
    )
    vec_env = NativeVecEnv(apply_wrappers(envs, wrappers))
    if seed is not None:
        vec_env.seed(seed)
    return _FastVecMonitor(vec_env)


class _FastVecMonitor(VecMonitor):
    """A ``VecMonitor`` that loops only over the envs that are done."""

    @override
    def step_wait(self) -> VecEnvStepReturn:
        """Step the envs, and add "episode" statistics to the infos of those that are done."""
        observations, rewards, dones, infos = self.venv.step_wait()
        self.episode_returns += rewards
        self.episode_lengths += 1
        rows = np.flatnonzero(dones)
        elapsed_seconds = round(time.time() - self.t_start, 6)
        for row, episode_return, length in zip(
            rows.tolist(), self.episode_returns[rows], self.episode_lengths[rows], strict=True
        ):
            infos[row]["episode"] = {"r": episode_return, "l": length, "t": elapsed_seconds}
        self.episode_returns[rows] = 0
        self.episode_lengths[rows] = 0
        self.episode_count += len(rows)
        return observations, rewards, dones, infos


class NativeVecEnv(VecEnv):
    """Adapts a Gymnasium vector env to Stable-Baselines3's ``VecEnv``.

    All envs are one object, so they share their attributes.

    Args:
        envs: A vector env with same-step autoreset, and any wrappers.

    Raises:
        ValueError: If ``envs`` has another autoreset mode.
    """

    def __init__(self, envs: VectorEnv) -> None:
        autoreset_mode = envs.metadata.get("autoreset_mode")
        if autoreset_mode != AutoresetMode.SAME_STEP:
            raise ValueError(
                f"envs has autoreset_mode={autoreset_mode}, but Stable-Baselines3 requires "
                "gym.make_vec(..., autoreset_mode='SameStep')"
            )
        self.envs: Any = envs  # Gymnasium's annotation of reset omits lists of seeds.
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    @override
    def reset(self) -> VecEnvObs:
        """Reset all envs with the pending seeds and options, and return their observations."""
        if all(options is self._options[0] for options in self._options):
            observations, _ = self.envs.reset(seed=self._seeds, options=self._options[0])
        else:
            observations, _ = self.envs.reset(seed=self._seeds, options=None)
            for row, options in enumerate(self._options):
                if options:
                    observations = self._reset_row(row, self._seeds[row], options)
        self.reset_infos = [{"is_success": False} for _ in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return observations

    def _reset_row(
        self, row: int, seed: int | None = None, options: ResetOptions | None = None
    ) -> dict[str, np.ndarray] | np.ndarray:
        """Reset one env, and return the observations of all."""
        options = {**(options or {}), "reset_mask": np.arange(self.num_envs) == row}
        observations, _ = self.envs.reset(seed=[seed] * self.num_envs, options=options)
        return observations

    @override
    def step_async(self, actions: np.ndarray) -> None:
        """Store ``actions``, one per env, for ``step_wait``."""
        self._actions = actions

    @override
    def step_wait(self) -> VecEnvStepReturn:
        """Step all envs with the stored actions.

        Returns:
            The observations, (N,) float32 rewards, (N,) dones, and one info per env. The info of
            an env that is done has its "terminal_observation".
        """
        observations, rewards, terminated, truncated, info = self.envs.step(self._actions)
        dones = terminated | truncated
        infos = list(map(dict.copy, repeat(_RUNNING_INFO, self.num_envs)))
        rows = np.flatnonzero(dones)
        if len(rows):
            timeouts = (truncated & ~terminated)[rows].tolist()
            successes = info["final_info"]["is_success"][rows].tolist()
            final_observations = info["final_obs"][rows].tolist()
            for row, is_timeout, is_success, final_observation in zip(
                rows.tolist(), timeouts, successes, final_observations, strict=True
            ):
                infos[row] = {
                    "TimeLimit.truncated": is_timeout,
                    "is_success": is_success,
                    "terminal_observation": final_observation,
                }
        return observations, rewards.astype(np.float32), dones, infos

    @override
    def close(self) -> None:
        """Close the vector env."""
        self.envs.close()

    @override
    def get_images(self) -> Sequence[np.ndarray | None]:
        """Return one rendered frame per env."""
        return list(self.envs.render())

    def _find_owner(self, attribute_name: str) -> Env:
        """Return the outermost wrapper that has the attribute, or else the unwrapped env."""
        return find_layer(self.envs, attribute_name) or self.envs.unwrapped

    def _resolve_indices(self, indices: VecEnvIndices) -> list[int]:
        rows = np.arange(self.num_envs)
        if indices is not None:
            rows = rows[np.array(indices, int, ndmin=1)]
        return rows.tolist()

    def _require_all_indices(self, attribute_name: str, indices: VecEnvIndices) -> None:
        if len(set(self._resolve_indices(indices))) < self.num_envs:
            raise ValueError(
                f"indices={indices!r} selects a subset of the envs, but the envs share "
                f"{attribute_name}; omit indices"
            )

    @override
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Return the attribute ``attr_name`` once per index. The spaces are those of one env."""
        name = f"single_{attr_name}" if attr_name in _SPACE_ATTRIBUTES else attr_name
        return [getattr(self._find_owner(name), name) for _ in self._resolve_indices(indices)]

    @override
    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        """Set ``attr_name`` to ``value``. Raise ``ValueError`` if ``indices`` omits an env."""
        self._require_all_indices(attr_name, indices)
        setattr(self._find_owner(attr_name), attr_name, value)

    @override
    def env_method(
        self, method_name: str, *args: object, indices: VecEnvIndices = None, **kwargs: object
    ) -> list[Any]:
        """Call a method of the vector env once, or "reset" once per selected env.

        Args:
            method_name: The method's name.
            *args: Its positional arguments.
            indices: The envs to select; by default all.
            **kwargs: Its keyword arguments.

        Returns:
            One value per selected env: its row of a batched result, or else the whole result.

        Raises:
            ValueError: If the method is "step"; or if ``indices`` omits an env and the method is
                not "reset", "render", "action_masks" or a goal method.
        """
        rows = self._resolve_indices(indices)
        if method_name == "reset":
            results = []
            for row in rows:
                observations = self._reset_row(row, *args, **kwargs)  # type: ignore[arg-type]
                results.append((split_batch(observations)[row], {"is_success": False}))
            return results
        if method_name == "step":
            raise ValueError(
                "env_method does not support 'step', since all envs step together; "
                "call step(actions) with one action per env"
            )
        if method_name not in _READ_ONLY_METHODS and method_name not in GOAL_METHODS:
            self._require_all_indices(method_name, indices)
        result = getattr(self._find_owner(method_name), method_name)(*args, **kwargs)
        is_per_env = (
            method_name not in GOAL_METHODS  # Their results have one row per goal.
            and isinstance(result, np.ndarray | tuple | list)
            and len(result) == self.num_envs
        )
        return [result[row] if is_per_env else result for row in rows]

    @override
    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """Return False per index, since no env has a ``gym.Wrapper`` of its own."""
        return [False for _ in self._resolve_indices(indices)]
