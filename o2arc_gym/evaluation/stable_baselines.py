"""The observation preprocessing in a Stable-Baselines3 model's training env.

Stable-Baselines3 imports PyTorch, so this module identifies its classes by name.
"""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import TYPE_CHECKING, cast

import gymnasium as gym
import numpy as np

from o2arc_gym.grids import Observation
from o2arc_gym.wrappers.base import VectorWrapper, Wrapper, iterate_layers

if TYPE_CHECKING:
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm

type Batch = Observation | np.ndarray
type Preprocessor = Callable[[Batch], Batch]

_PASS_THROUGH_VEC_WRAPPERS = {"VecCheckNan", "VecMonitor", "VecVideoRecorder"}
_PASS_THROUGH_WRAPPERS = {
    "Autoreset",
    "HumanRendering",
    "Monitor",
    "NormalizeReward",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
}
"""Wrappers that change neither observations nor actions."""
_REPRODUCIBLE_WRAPPERS = (Wrapper, VectorWrapper, gym.RewardWrapper, gym.vector.VectorRewardWrapper)


def is_stable_baselines(policy: object) -> bool:
    """Return whether ``policy`` is a Stable-Baselines3 model, or the ``policy`` of one."""
    return hasattr(policy, "get_vec_normalize_env") or hasattr(policy, "obs_to_tensor")


def get_training_space(policy: object) -> gym.Space[Batch]:
    """Get the observation space of a model's env, before its ``VecEnvWrapper``s.

    Args:
        policy: A policy for which ``is_stable_baselines`` is true.

    Returns:
        The observation space, whose ``made_by`` lists all wrappers that changed it.

    Raises:
        ValueError: If the model has no env, or the env's wrappers cannot be reproduced.
    """
    layers = _get_vec_env_layers(policy)
    if not layers:
        raise ValueError(
            f"the {type(policy).__name__} has no env, and Stable-Baselines3 does not save "
            "VecNormalize or other wrappers with a model, so its training observations are "
            "unknown; pass a model loaded with load(path, env=training_env), where training_env "
            "includes VecNormalize.load(statistics_path, env) if training used VecNormalize; or, "
            "if training used no VecEnvWrapper that changes observations, pass wrappers=[...] "
            "with the training wrappers (wrappers=[] for none)"
        )
    _require_reproducible_wrappers(layers[-1])
    return layers[-1].observation_space


def make_preprocessors(policy: object, env_count: int) -> list[Preprocessor]:
    """Make the functions that reproduce a model's ``VecEnvWrapper``s without modifying them.

    Args:
        policy: Any policy. Only a Stable-Baselines3 model with an env has preprocessors.
        env_count: The batch size.

    Returns:
        Functions to apply in order, once per step, to the observations of one episode per env.

    Raises:
        ValueError: If a ``VecEnvWrapper`` cannot be reproduced.
    """
    preprocessors: list[Preprocessor] = []
    for layer in reversed(_get_vec_env_layers(policy)[:-1]):
        # A subclass that overrides reset may change observations, so it is not its base class.
        class_name = type(layer).reset.__qualname__.removesuffix(".reset")
        if class_name == "VecNormalize":
            preprocessors.append(cast("vec_env.VecNormalize", layer).normalize_obs)
        elif class_name == "VecTransposeImage":
            preprocessors.append(cast("vec_env.VecTransposeImage", layer).transpose_observations)
        elif class_name == "VecExtractDictObs":
            preprocessors.append(itemgetter(cast("vec_env.VecExtractDictObs", layer).key))
        elif class_name == "VecFrameStack":
            preprocessors.append(_make_frame_stack(cast("vec_env.VecFrameStack", layer), env_count))
        elif class_name not in _PASS_THROUGH_VEC_WRAPPERS:
            raise ValueError(
                f"the model's env has the VecEnvWrapper {type(layer).__name__}, which evaluate "
                "cannot reproduce; pass as policy a function that does the preprocessing of all "
                "VecEnvWrappers, such as lambda observations: model.predict(preprocess("
                "observations), deterministic=True)[0], and the other wrappers as wrappers=[...]"
            )
    return preprocessors


def _get_vec_env_layers(policy: object) -> list[vec_env.VecEnv]:
    """Return a model's ``VecEnvWrapper``s, outermost first, and then the ``VecEnv`` they wrap."""
    if not hasattr(policy, "get_vec_normalize_env"):
        return []
    layers = []
    layer = cast("BaseAlgorithm", policy).get_env()
    while layer is not None:
        layers.append(layer)
        layer = getattr(layer, "venv", None)
    return layers


def _require_reproducible_wrappers(base_env: vec_env.VecEnv) -> None:
    remedy = "pass wrappers=[...] with the training wrappers in order (wrappers=[] for none)"
    env = getattr(base_env, "envs", None)
    if isinstance(env, list):
        env = env[0]
    if env is None or isinstance(
        env.unwrapped, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv
    ):
        raise ValueError(
            f"evaluate cannot inspect the wrappers inside the model's {type(base_env).__name__}; "
            f"{remedy}"
        )
    for layer in iterate_layers(env):
        class_name = type(layer).__name__
        if layer is env.unwrapped or isinstance(layer, _REPRODUCIBLE_WRAPPERS):
            continue
        if class_name not in _PASS_THROUGH_WRAPPERS:
            raise ValueError(
                f"the model's env has the wrapper {class_name}, which may change observations or "
                f"actions and which evaluate cannot reproduce; {remedy}"
            )


def _make_frame_stack(layer: vec_env.VecFrameStack, env_count: int) -> Preprocessor:
    """Return a preprocessor with its own frame buffer, zeroed as at the start of an episode."""
    training_stack = layer.stacked_obs
    stack = type(training_stack)(
        num_envs=env_count,
        n_stack=training_stack.n_stack,
        observation_space=training_stack.observation_space,
        channels_order=_get_channels_order(training_stack),
    )
    dones = np.zeros(env_count, bool)
    update = cast("Callable[..., tuple[Batch, object]]", stack.update)
    return lambda observations: update(observations, dones, [])[0]


def _get_channels_order(stack: vec_env.StackedObservations) -> str | Mapping[str, str]:
    if isinstance(stack.observation_space, gym.spaces.Dict):
        sub_stacks = stack.sub_stacked_observations
        return {key: str(_get_channels_order(sub_stack)) for key, sub_stack in sub_stacks.items()}
    return "first" if stack.channels_first else "last"
