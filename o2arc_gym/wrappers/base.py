"""``Transform``, which implements a wrapper once, and its adapters for single and vector envs.

Env specs store the import paths of ``Wrapper`` and of each ``Transform``, and the names of their
constructor arguments. Saved models store the transforms' names. Renaming any of these breaks them.
"""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.utils import RecordConstructorArgs
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from o2arc_gym.envs.base import BaseEnv, Info, ResetOptions, Subspaces, record_wrappers
from o2arc_gym.envs.goals import GOAL_METHODS, GoalMethod
from o2arc_gym.envs.vector import SeedsLike, scatter_final_observations
from o2arc_gym.grids import BoolArray, IntArray, Observation
from o2arc_gym.jit import WritableArraysMixin

if TYPE_CHECKING:
    from o2arc_gym.wrappers.text import Chat

type SingleEnv = gym.Env[Any, Any]
type VectorEnv = gym.vector.VectorEnv[Any, Any, Any]
type Env = SingleEnv | VectorEnv
type WrappedObservation = Observation | np.ndarray | str
"""The output of a transform."""
type StepResult = tuple[Any, Any, Any, Any, Info]
"""Gymnasium's (observation, reward, terminated, truncated, info), of one env or of a batch."""

_FORWARDED_METHODS = ("action_masks", "chat")


class Transform(WritableArraysMixin):
    """The logic of one wrapper. The base class changes nothing.

    A subclass replaces a space in its constructor and overrides the corresponding methods, which
    receive one value from a single env and a batch from a vector env.

    Args:
        env: The env to wrap.

    Attributes:
        env: The wrapped env.
        name: The wrapper's public name: the class name without leading underscores.
        is_batched: Whether ``env`` is a vector env.
        batch_shape: (num_envs,) for a vector env, and () for a single env.
        observation_space: The space of one env's observations after this transform.
        action_space: The space of one env's actions before this transform.
    """

    def __init__(self, env: Env) -> None:
        self.env = env
        self.name = type(self).__name__.lstrip("_")
        self.is_batched = isinstance(env, gym.vector.VectorEnv)
        if isinstance(env, gym.vector.VectorEnv):
            self.batch_shape: tuple[int, ...] = (env.num_envs,)
            self.observation_space = env.single_observation_space
            self.action_space = env.single_action_space
        else:
            self.batch_shape = ()
            self.observation_space = env.observation_space
            self.action_space = env.action_space

    def step(self, action: ArrayLike) -> StepResult:
        """Step the wrapped env with ``action``, and return its result, observation unconverted."""
        return self.env.step(action)

    def observation(self, observation: Observation) -> WrappedObservation:
        """Convert the wrapped env's current ``observation``, after a reset or a step."""
        return observation

    def convert_final_observation(
        self, observation: Observation, rows: IntArray
    ) -> WrappedObservation:
        """Convert the final observations of episodes that a same-step autoreset has replaced.

        Args:
            observation: A batch with one observation for each of ``rows``.
            rows: The indices of the envs, whose state is already that of their next episode.

        Returns:
            The converted batch.
        """
        return self.observation(observation)

    def wrap_goal_method(self, name: str, method: GoalMethod) -> GoalMethod:
        """Adapt the wrapped env's goal ``method``, called ``name``, to this wrapper's output."""
        return method

    def get_base_env(self) -> BaseEnv:
        """Get the unwrapped env, for a transform that needs its state.

        Returns:
            The ``O2ARCEnv`` or ``O2ARCVectorEnv``.

        Raises:
            ValueError: If the unwrapped env is of another class, such as ``SyncVectorEnv``.
        """
        base_env = self.env.unwrapped
        if not isinstance(base_env, BaseEnv):
            raise ValueError(
                f"{self.name} requires an env from gym.make or a native vector env from "
                f"gym.make_vec, but the env is a {type(base_env).__name__}; to wrap each of its "
                f"envs, pass wrappers=[{self.name}] to gym.make_vec"
            )
        return base_env

    def get_subspaces(self, *grid_keys: str) -> Subspaces:
        """Get the subspaces of ``observation_space``.

        Args:
            *grid_keys: Keys that must be present and not one-hot encoded.

        Returns:
            A new dict of all subspaces.

        Raises:
            ValueError: If the space is not a ``Dict``, or a key is missing or one-hot encoded.
        """
        space = self.observation_space
        subspaces = dict(space.spaces) if isinstance(space, gym.spaces.Dict) else {}
        if not subspaces or not all(_is_color_space(subspaces.get(key)) for key in grid_keys):
            requirement = f" with colors in {list(grid_keys)}" if grid_keys else ""
            raise ValueError(
                f"{self.name} requires a Dict observation space{requirement}, but the env has "
                f"{space}; apply it before FlatObservation and OneHotObservation"
            )
        return subspaces


def _is_color_space(space: gym.Space[object] | None) -> bool:
    return isinstance(space, gym.spaces.Box) and space.high.max() != 1


def apply_transform[EnvT: (SingleEnv, VectorEnv)](
    env: EnvT, transform: type[Transform], **kwargs: object
) -> EnvT:
    """Wrap an env in a transform.

    Args:
        env: A single or a vector env.
        transform: A class that is importable by its module and name.
        **kwargs: Its constructor arguments. They are converted to JSON values for the env's spec,
            and those that are None are omitted.

    Returns:
        A ``Wrapper`` for a single env, or a ``VectorWrapper`` for a vector env.
    """
    import_path = f"{transform.__module__}:{transform.__name__}"
    arguments = {
        name: np.asarray(value).tolist() for name, value in kwargs.items() if value is not None
    }
    if isinstance(env, gym.vector.VectorEnv):
        return VectorWrapper(env, import_path, **arguments)
    return Wrapper(env, import_path, **arguments)


def iterate_layers(env: Env) -> Iterator[Env]:
    """Yield the wrappers of a single or vector ``env``, outermost first, and then the base env."""
    while isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield env
        env = env.env
    yield env


def find_layer(env: Env, attribute_name: str) -> Env | None:
    """Return the outermost layer of ``env`` that has the attribute, or None if none has it."""
    return next((layer for layer in iterate_layers(env) if hasattr(layer, attribute_name)), None)


def list_transform_names(env: Env) -> Iterator[str]:
    """Yield the names of this package's wrappers around ``env``, outermost first."""
    for layer in iterate_layers(env):
        if isinstance(layer, Wrapper | VectorWrapper):
            yield layer.transform.name


def _attach_transform(
    wrapper: Wrapper | VectorWrapper, import_path: str, kwargs: Mapping[str, object]
) -> Transform:
    """Create the transform, and add its extra methods and the goal methods to ``wrapper``."""
    transform: Transform = pkgutil.resolve_name(import_path)(wrapper.env, **kwargs)
    inner_space = Transform(wrapper.env).observation_space
    if transform.observation_space is not inner_space:
        inner_wrappers = getattr(inner_space, "made_by", ())
        record_wrappers(transform.observation_space, [*inner_wrappers, (transform.name, kwargs)])
    for name in _FORWARDED_METHODS:
        if hasattr(transform, name):
            setattr(wrapper, name, getattr(transform, name))
    for name in GOAL_METHODS:
        layer = find_layer(wrapper.env, name)
        if layer is not None:
            setattr(wrapper, name, transform.wrap_goal_method(name, getattr(layer, name)))
    return transform


class Wrapper(gym.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Applies a ``Transform`` to a single env.

    Args:
        env: The env to wrap.
        transform: The "module:class" import path of the transform.
        **kwargs: The transform's constructor arguments.

    Attributes:
        transform: The transform.
        changes_observations: Whether the transform changes observations.
        action_masks: Defined only by ``ActionMasks``.
        chat: Defined only by ``TextInterface``.
    """

    action_masks: Callable[[], BoolArray]
    chat: Callable[[], Chat]

    def __init__(self, env: SingleEnv, transform: str, **kwargs: object) -> None:
        RecordConstructorArgs.__init__(self, transform=transform, **cast("dict[str, Any]", kwargs))
        gym.Wrapper.__init__(self, env)
        self.transform = _attach_transform(self, transform, kwargs)
        self.changes_observations = self.transform.observation_space is not env.observation_space
        self.observation_space = self.transform.observation_space
        self.action_space = self.transform.action_space

    def __str__(self) -> str:
        return f"<{self.transform.name}{self.env}>"

    def reset(
        self, *, seed: int | None = None, options: ResetOptions | None = None
    ) -> tuple[Any, Info]:
        """Reset the wrapped env with ``seed`` and ``options``, and convert its observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        return self.transform.observation(observation), info

    def step(self, action: ArrayLike) -> StepResult:
        """Step the transform with ``action``, and convert the observation."""
        if not self.changes_observations:
            return self.transform.step(action)
        observation, reward, terminated, truncated, info = self.transform.step(action)
        return self.transform.observation(observation), reward, terminated, truncated, info


class VectorWrapper(gym.vector.VectorWrapper):
    """Applies a ``Transform`` to whole batches of a vector env, in any autoreset mode.

    Args:
        env: The env to wrap.
        transform: The "module:class" import path of the transform.
        **kwargs: The transform's constructor arguments.

    Attributes:
        transform: The transform.
        changes_observations: Whether the transform changes observations.
        action_masks: Defined only by ``ActionMasks``.
    """

    action_masks: Callable[[], BoolArray]

    def __init__(self, env: VectorEnv, transform: str, **kwargs: object) -> None:
        super().__init__(env)
        self.transform = _attach_transform(self, transform, kwargs)
        self.changes_observations = (
            self.transform.observation_space is not env.single_observation_space
        )
        if self.changes_observations:
            self.single_observation_space = self.transform.observation_space
            self.observation_space = batch_space(self.transform.observation_space, env.num_envs)
        self.single_action_space = self.transform.action_space
        self.action_space = batch_space(self.transform.action_space, env.num_envs)

    def __repr__(self) -> str:
        return f"<{self.transform.name}, {self.env}>"

    def reset(
        self, *, seed: SeedsLike | None = None, options: ResetOptions | None = None
    ) -> tuple[Any, Info]:
        """Reset the wrapped env with ``seed`` and ``options``, and convert its observations."""
        # Gymnasium annotates seed as an int, but its vector envs also accept one seed per env.
        observations, info = self.env.reset(seed=seed, options=options)  # type: ignore[arg-type]
        return self.transform.observation(observations), info

    def step(self, actions: ArrayLike) -> StepResult:
        """Step the transform with ``actions``, and convert the current and final observations."""
        observations, rewards, terminated, truncated, info = self.transform.step(actions)
        if self.changes_observations and "final_obs" in info:
            rows = np.flatnonzero(info["_final_obs"])
            final_observations = info["final_obs"][rows]
            batch = {
                key: np.array([observation[key] for observation in final_observations])
                for key in final_observations[0]
            }
            converted: Any = self.transform.convert_final_observation(batch, rows)
            info["final_obs"] = scatter_final_observations(converted, rows, self.num_envs)
        return self.transform.observation(observations), rewards, terminated, truncated, info
