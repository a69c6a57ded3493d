"""Validation of a policy's or a solver's arguments, before they reach compiled code."""

from collections.abc import Collection
from numbers import Real

import numpy as np

from o2arc_gym.actions import Mode
from o2arc_gym.grids import (
    EMPTY,
    NUM_COLORS,
    Observation,
    Pair,
    measure_canvas_shapes,
    validate_grid,
)
from o2arc_gym.puzzles import validate_puzzle
from o2arc_gym.sources.demonstrations import MAX_DEMONSTRATIONS

OBSERVATION_KEYS = ("grid", "input", "under", "selection", "cursor", "pen", "mode")
"""The keys that agents read. They omit the part of a held piece that is off the canvas."""
MAX_EFFORT = 1000
_KEYS_WITH_INDEPENDENT_PADDING = ("input", "selection")
_DEMONSTRATION_KEYS = ("demo_inputs", "demo_targets")


def validate_observation(observation: object, goals: bool = False) -> Observation:
    """Check the keys that agents read.

    Args:
        observation: One observation, or a batch.
        goals: Whether ``desired_goal`` is required too.

    Returns:
        Those keys, with a batch axis: uint8 planes, and int64 ``cursor``, ``pen`` and ``mode``.

    Raises:
        ValueError: If a key is missing, or has a shape or a value that no env produces.
    """
    goal_keys = ("desired_goal",) if goals else ()
    keys = (*OBSERVATION_KEYS, *goal_keys)
    if not isinstance(observation, dict) or not observation.keys() >= set(keys):
        env_name = "O2ARC-Draw-v0" if goals else "an env"
        raise ValueError(
            f"this agent reads an observation with the keys {', '.join(keys)}; "
            f"use {env_name} without FlatObservation or OneHotObservation"
        )
    batch = {key: np.asarray(observation[key]) for key in keys}
    if batch["grid"].ndim == 2:
        batch = {key: values[None] for key, values in batch.items()}

    for key in ("grid", "input", "under", "selection", *goal_keys):
        batch[key] = validate_grid(batch[key], key, batch=True, max_value=EMPTY)
        has_valid_padding = key in _KEYS_WITH_INDEPENDENT_PADDING or np.array_equal(
            batch[key] == EMPTY, batch["grid"] == EMPTY
        )
        if batch[key].shape != batch["grid"].shape or not has_valid_padding:
            raise ValueError(
                f"{key} has shape {batch[key].shape}; expected the shape of grid, "
                f"{batch['grid'].shape}, and its padding"
            )

    shapes = measure_canvas_shapes(batch["grid"])
    for key, limit in (("cursor", shapes), ("pen", NUM_COLORS), ("mode", len(Mode))):
        values = batch[key].reshape(shapes.shape if key == "cursor" else len(shapes))
        batch[key] = values.astype(np.int64)
        if not ((batch[key] == values) & (values >= 0) & (values < limit)).all():
            raise ValueError(f"{key} is {values}; expected integers from 0 to below {limit}")
    return batch


def validate_demonstrations(observation: Observation, batch_size: int) -> Observation:
    """Check an observation's demonstrations.

    Args:
        observation: Has ``demo_inputs``, ``demo_targets`` and optionally ``demo_mask``.
        batch_size: The number of observations, to which the demonstrations are broadcast.

    Returns:
        ``demo_inputs`` and ``demo_targets`` as (``batch_size``, pairs, H, W) uint8 arrays, in which
        masked pairs are ``EMPTY``.

    Raises:
        ValueError: If a key is missing, a grid is invalid, or an observation has no pair.
    """
    if not observation.keys() >= set(_DEMONSTRATION_KEYS):
        raise ValueError(
            "this agent reads demonstrations, but the observation has no demo_inputs and "
            "demo_targets; wrap the env in Demonstrations, or use policy.prompted_with(pairs)"
        )
    pairs = np.stack([observation[key] for key in _DEMONSTRATION_KEYS])
    grids = validate_grid(
        pairs.reshape(-1, *pairs.shape[-2:]), "a demonstration", batch=True, max_value=EMPTY
    )
    mask = np.asarray(observation.get("demo_mask", 1), bool)[..., None, None]
    inputs, targets = np.where(mask, grids.reshape(pairs.shape), EMPTY)
    batch_shape = (batch_size, *pairs.shape[-3:])
    inputs = np.broadcast_to(inputs, batch_shape)
    targets = np.broadcast_to(targets, batch_shape)
    if (targets[:, :, 0, 0] == EMPTY).all(axis=1).any():
        raise ValueError(
            "this agent reads demonstrations, but a puzzle came with none: its task is unknown, or "
            "has no other pair. Use puzzles from load_task(...), or policy.prompted_with(pairs)"
        )
    return {"demo_inputs": inputs, "demo_targets": targets}


def validate_pairs(demonstrations: Collection[object]) -> list[Pair]:
    """Check a solver's demonstrations.

    Args:
        demonstrations: (input, target) pairs or puzzles.

    Returns:
        The (input, target) pairs, as uint8 arrays.

    Raises:
        ValueError: If there are none or too many, or a grid is invalid.
    """
    if not hasattr(demonstrations, "__len__") or not 0 < len(demonstrations) <= MAX_DEMONSTRATIONS:
        raise ValueError(f"expected 1 to {MAX_DEMONSTRATIONS} demonstrations, as in task.train")
    puzzles = (
        validate_puzzle(pair, f"demonstration {index}") for index, pair in enumerate(demonstrations)
    )
    return [(puzzle.input, puzzle.target) for puzzle in puzzles]


def validate_effort(effort: object) -> float:
    """Check a multiplier of the solver's default compute.

    Args:
        effort: The value to check.

    Returns:
        ``effort`` as a float.

    Raises:
        ValueError: If it is not a number above 0 and at most ``MAX_EFFORT``.
    """
    if not (isinstance(effort, Real) and 0 < float(effort) <= MAX_EFFORT):
        raise ValueError(
            f"effort is {effort!r}; expected a number above 0, and at most {MAX_EFFORT}"
        )
    return float(effort)
