"""Resolving names to registered env ids and generated tasks."""

import re
from typing import TYPE_CHECKING

import gymnasium as gym

from o2arc_gym.families import FAMILIES, MINI_ARC, get_short_name
from o2arc_gym.registry.registration import UserTaskId
from o2arc_gym.tasks import BUILT_IN

if TYPE_CHECKING:
    from o2arc_gym.tasks.task import Task


def resolve_env_id(name: str) -> str:
    """Resolve a name to a registered env id.

    Args:
        name: An env id, the name of a task or a family, or a Mini-ARC task id. Letter case is
            ignored unless it distinguishes two tasks.

    Returns:
        The env id; the latest version if ``name`` has no version.

    Raises:
        ValueError: If ``name`` is not a string, is ambiguous, or is not registered.
    """
    if not isinstance(name, str):
        raise ValueError(f"the task is {name!r}; expected a name or an env id, such as 'Tetris'")
    if env_id := _find_env_id(name):
        return env_id
    if "-v" in name and (latest_id := _find_env_id(name.rsplit("-v", 1)[0])):
        raise ValueError(f"there is no {name}; the latest version is {latest_id}")
    known_names = ", ".join([*list_task_names(), *FAMILIES])
    raise ValueError(
        f"unknown task {name!r}; choose from {known_names}, "
        "or a Mini-ARC task's id (`o2arc list --real` shows them)"
    )


def find_generated_name(name: str) -> str | None:
    """Return the ``task`` argument of the env that ``name`` resolves to.

    Args:
        name: Any string.

    Returns:
        The name of a built-in generated task or family, or the env id of a user's task. None if
        ``name`` is not registered, or is an env of real tasks.
    """
    env_id = _find_env_id(name)
    return gym.spec(env_id).kwargs.get("task") if env_id else None


def resolve_real_tasks(name: str) -> str:
    """Convert ``name`` to an argument for ``load_tasks``.

    Args:
        name: The name of an env of real tasks, or an unregistered name such as a path.

    Returns:
        The env's ``tasks`` argument, or ``name`` if it is not registered.
    """
    env_id = _find_env_id(name)
    return gym.spec(env_id).kwargs["tasks"] if env_id else name


def list_task_names() -> list[str]:
    """Return the names of all generated tasks, including those from ``register_task``."""
    return list(dict.fromkeys(map(get_short_name, _list_generated_ids())))


def list_generated_tasks() -> list[Task]:
    """Return every version of every generated task."""
    return list(map(get_task, _list_generated_ids()))


def get_task(name: str) -> Task:
    """Return a generated task.

    Args:
        name: The task's name, such as "Tetris", or its env id.

    Raises:
        ValueError: If ``name`` is ambiguous, or is not a generated task.
    """
    from o2arc_gym.tasks.task import load_built_in_task  # imports compiled code

    env_id = name if isinstance(name, UserTaskId) else _find_env_id(name)
    if isinstance(env_id, UserTaskId):
        return env_id.task
    versioned_name = (env_id or "").removeprefix("O2ARC-")
    if versioned_name not in BUILT_IN:
        raise ValueError(f"unknown task {name!r}; choose from {', '.join(list_task_names())}")
    return load_built_in_task(versioned_name)


def _find_env_id(name: str) -> str | None:
    """Return the latest env id that matches ``name``, preferring a case-sensitive match."""
    query = re.sub(r"^(o2arc_gym:)?(o2arc-)?", "", name.strip(), flags=re.IGNORECASE)
    specs = [spec for spec in gym.registry.values() if spec.id.startswith("O2ARC-")]
    for normalize in (str, str.lower):
        matches = [
            spec for spec in specs if normalize(query) in map(normalize, _list_aliases(spec.id))
        ]
        matching_names = sorted({get_short_name(spec.id) for spec in matches})
        if len(matching_names) > 1:
            raise ValueError(
                f"{name!r} could be {' or '.join(matching_names)}; use the exact letter case"
            )
        if matches:
            latest_spec = max(matches, key=lambda spec: spec.version or 0)
            task = latest_spec.kwargs.get("task")
            return task if isinstance(task, UserTaskId) else latest_spec.id
    return None


def _list_aliases(env_id: str) -> tuple[str, ...]:
    """Return the versioned name, the short name and, for a Mini-ARC task, the task id."""
    name = get_short_name(env_id)
    return env_id.removeprefix("O2ARC-"), name, name.removeprefix(f"{MINI_ARC.name}-")


def _list_generated_ids() -> list[str]:
    tasks = (spec.kwargs.get("task") for spec in gym.registry.values())
    return [*BUILT_IN, *(task for task in tasks if isinstance(task, UserTaskId))]
