"""Inference of the wrappers that a policy was trained with."""

from functools import partial

from gymnasium import spaces

import o2arc_gym.wrappers
from o2arc_gym.envs.single import O2ARCEnv
from o2arc_gym.evaluation.evaluation_envs import WrapperFactory, Wrappers, apply_wrappers
from o2arc_gym.evaluation.stable_baselines import get_training_space, is_stable_baselines
from o2arc_gym.sources.source import Source
from o2arc_gym.wrappers import ToolActions

type _SpaceShape = tuple[int, ...] | None


def infer_wrappers(policy: object, source: Source) -> Wrappers:
    """Infer the wrappers that a policy needs.

    Args:
        policy: Any policy. Its ``wrappers``, ``action_space`` and ``observation_space`` are read,
            if it has them.
        source: The puzzles on which it will be evaluated.

    Returns:
        ``policy.wrappers``, or else the wrappers that reproduce its spaces, innermost first.

    Raises:
        ValueError: If the inferred wrappers do not give the policy's observation shapes and dtypes,
            or a Stable-Baselines3 model's training wrappers cannot be reproduced.
    """
    declared_wrappers = getattr(policy, "wrappers", None)
    if declared_wrappers is not None:
        return list(declared_wrappers)
    wrappers: list[WrapperFactory] = []
    if isinstance(getattr(policy, "action_space", None), spaces.MultiDiscrete):
        wrappers.append(ToolActions)
    expected_space = getattr(policy, "observation_space", None)
    if is_stable_baselines(policy):
        expected_space = get_training_space(policy)
    if not isinstance(expected_space, spaces.Space):
        return wrappers
    wrappers += _read_recorded_wrappers(expected_space)
    env = apply_wrappers(O2ARCEnv(source=source), wrappers)
    _require_matching_space(env.observation_space, expected_space)
    return wrappers


def _read_recorded_wrappers(space: spaces.Space[object]) -> list[WrapperFactory]:
    """Return the wrappers in ``space.made_by``. Without it, only PnP is detected, by its key."""
    records = getattr(space, "made_by", None)
    if records is None and isinstance(space, spaces.Dict) and "objects" in space.spaces:
        records = [("PnPObservation", {})]
    return [partial(getattr(o2arc_gym.wrappers, name), **kwargs) for name, kwargs in records or ()]


def _require_matching_space(actual: spaces.Space[object], expected: spaces.Space[object]) -> None:
    if _get_shapes(actual) != _get_shapes(expected):
        raise ValueError(
            f"the policy was trained on observations of shape {_get_shapes(expected)}, but the env "
            f"gives {_get_shapes(actual)}; pass the size= and wrappers= used in training"
        )
    if _get_dtypes(actual) != _get_dtypes(expected):
        raise ValueError(
            f"the policy was trained on observations of dtype {_get_dtypes(expected)}, but the env "
            f"gives {_get_dtypes(actual)}; pass the wrappers= used in training"
        )


def _get_shapes(space: spaces.Space[object]) -> _SpaceShape | dict[str, _SpaceShape]:
    if isinstance(space, spaces.Dict):
        return {key: subspace.shape for key, subspace in sorted(space.spaces.items())}
    return space.shape


def _get_dtypes(space: spaces.Space[object]) -> str | dict[str, str]:
    if isinstance(space, spaces.Dict):
        return {key: str(subspace.dtype) for key, subspace in space.spaces.items()}
    return str(space.dtype)
