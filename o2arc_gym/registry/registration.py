"""Registering the built-in env ids and users' tasks with Gymnasium."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Self

import gymnasium as gym

from o2arc_gym.arc.mini_arc_ids import MINI_ARC_IDS
from o2arc_gym.families import FAMILIES, MINI_ARC, REAL_TASK_SOURCE, get_short_name
from o2arc_gym.tasks import BUILT_IN

if TYPE_CHECKING:
    from o2arc_gym.tasks.task import Task


class UserTaskId(str):
    """The env id of a user's task. Unpickling it registers the task, as a worker process needs.

    Attributes:
        task: The registered task.
    """

    task: Task

    def __reduce__(self) -> tuple[Callable[[Task], str], tuple[Task]]:
        return register_task, (self.task,)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def register_built_in_envs() -> None:
    """Register the env id of every built-in task, family and Mini-ARC task."""
    for name in BUILT_IN:
        _register_env(f"O2ARC-{name}", {"task": get_short_name(name)})
    for family in FAMILIES.values():
        selector = {} if family.source == REAL_TASK_SOURCE else {"task": family.name}
        _register_env(family.env_id, {**selector, **family.defaults})
    for task_id in MINI_ARC_IDS:
        _register_env(f"O2ARC-{MINI_ARC.name}-{task_id}-v{MINI_ARC.version}", {"tasks": task_id})


def register_task(task: Task) -> str:
    """Register a user's task, so that envs, datasets, training and evaluation accept its name.

    Args:
        task: The task. It replaces a registered task with the same name and version, so a notebook
            cell can be run again.

    Returns:
        The env id. Pickling it pickles the task too.

    Raises:
        ValueError: If ``task.name`` is invalid or built in, or ``task.size`` is out of range.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", task.name):
        raise ValueError(
            f"the task name {task.name!r} is invalid; expected a letter, then letters, digits or _"
        )
    reserved_names = {get_short_name(name).lower() for name in (*BUILT_IN, *FAMILIES, "all")}
    if task.name.lower() in reserved_names:
        raise ValueError(f"{task.name!r} is a built-in name; choose another")
    task.resolve_shape()  # validates the default size
    env_id = UserTaskId(task.env_id)
    env_id.task = task
    gym.registry.pop(env_id, None)
    _register_env(task.env_id, {"task": env_id})
    return env_id


def _register_env(env_id: str, kwargs: Mapping[str, object]) -> None:
    gym.register(
        env_id,
        entry_point="o2arc_gym.envs.single:O2ARCEnv",
        vector_entry_point="o2arc_gym.envs.vector:O2ARCVectorEnv",
        kwargs=dict(kwargs),
        order_enforce=False,  # the env enforces the order, with less overhead than a wrapper
        disable_env_checker=True,
    )
