"""The serializable description of an env."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self, cast

import gymnasium as gym
import numpy as np

from o2arc_gym.families import FAMILY_ARGUMENTS, find_family
from o2arc_gym.registry.lookup import resolve_env_id
from o2arc_gym.registry.source_factory import make_source

if TYPE_CHECKING:
    from o2arc_gym.sources.source import Source

RECIPE_ARGUMENTS = ("split", "size", "tasks", *FAMILY_ARGUMENTS, "step_limit")
"""The keyword arguments of ``gym.make`` that a recipe stores."""


@dataclass(frozen=True)
class Recipe:
    """An env id and the arguments that determine the env's behavior.

    Attributes:
        env_id: The Gymnasium id.
        kwargs: JSON values, by names in ``RECIPE_ARGUMENTS``.
    """

    env_id: str
    kwargs: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_name(cls, name: str, **kwargs: object) -> Self:
        """Create a recipe that is valid in any working directory and process.

        Args:
            name: An env id, or a name that ``resolve_env_id`` accepts.
            **kwargs: Arguments of ``gym.make``. Those that are None are omitted.

        Returns:
            The recipe, with JSON values, absolute paths, and ``split="train"`` by default.

        Raises:
            ValueError: If ``name`` is unknown, or a keyword is not in ``RECIPE_ARGUMENTS``.
        """
        if unknown_names := kwargs.keys() - set(RECIPE_ARGUMENTS):
            raise ValueError(
                f"unknown argument {min(unknown_names)!r}; "
                f"expected any of {', '.join(RECIPE_ARGUMENTS)}"
            )
        env_id = resolve_env_id(name)
        family = find_family(env_id)
        task_kind = family.task_kind if family else None
        arguments = {key: _to_json(value) for key, value in kwargs.items() if value is not None}
        if "tasks" in arguments and task_kind != "ids":
            arguments["tasks"] = _resolve_tasks(arguments["tasks"], task_kind == "generated")
        return cls(env_id, {"split": "train", **arguments})

    def replace_arguments(self, **kwargs: object) -> Self:
        """Return a copy in which ``kwargs`` replace the stored arguments; None removes one."""
        return self.from_name(self.env_id, **{**self.kwargs, **kwargs})

    @property
    def source_arguments(self) -> dict[str, Any]:
        """The arguments of ``make_source``: the registered ones, overridden by ``kwargs``."""
        arguments = {**gym.spec(resolve_env_id(self.env_id)).kwargs, **self.kwargs}
        arguments.pop("step_limit", None)
        return arguments

    def create_source(self) -> Source:
        """Create the env's source of puzzles, or raise ``ValueError`` for an invalid argument."""
        return make_source(**self.source_arguments)

    def make(self, **kwargs: object) -> gym.Env[Any, Any]:
        """Create the single env, with ``kwargs`` as further arguments of ``gym.make``."""
        return gym.make(self.env_id, **self.kwargs, **cast(dict[str, Any], kwargs))


def create_source(name: str, **kwargs: object) -> Source:
    """Create the source of puzzles that an env would have.

    Args:
        name: An env id, or a name that ``resolve_env_id`` accepts.
        **kwargs: Arguments of ``gym.make``.

    Raises:
        ValueError: If ``name`` is unknown, or an argument is invalid.
    """
    return Recipe.from_name(name, **kwargs).create_source()


def _to_json(value: object) -> object:
    """Convert NumPy values, iterables and objects with ``to_json``; return others unchanged."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
        return list(map(_to_json, value))
    return value.to_json() if hasattr(value, "to_json") else value


def _resolve_tasks(tasks: object, is_generated: bool) -> object:
    """Replace the names of generated tasks by env ids, or relative paths by absolute ones."""
    from o2arc_gym.arc.catalog import resolve_task_path  # not needed to register the envs

    if isinstance(tasks, list):
        return [_resolve_tasks(task, is_generated) for task in tasks]
    if is_generated:
        return resolve_env_id(cast(str, tasks))  # rejects any other type
    path = resolve_task_path(tasks) if isinstance(tasks, str | os.PathLike) else None
    return tasks if path is None else str(path.absolute())
