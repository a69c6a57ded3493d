"""Creating the source of puzzles from an env's keyword arguments."""

import pkgutil
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from o2arc_gym.families import ARC, FAMILIES, FAMILY_ARGUMENTS, REAL_TASK_SOURCE
from o2arc_gym.registry.lookup import get_task

if TYPE_CHECKING:
    from o2arc_gym.sources.source import Source

_PAIR_TASK_ARGUMENTS = ("pool",)


class _SourceFactory(NamedTuple):
    """A source's constructor, and the keywords that it accepts beside ``split`` and ``size``."""

    constructor: Callable[..., Source]
    argument_names: tuple[str, ...]


def make_source(
    *,
    task: str | None = None,
    split: str = "train",
    size: object = None,
    resizable: bool = False,
    **arguments: object,
) -> Source:
    """Create the source for the arguments that an env's constructor receives.

    Args:
        task: The name of a family or a generated task. None selects real tasks.
        split: "train", "test" or "validation".
        size: A side or a (height, width) pair. None is the source's default.
        resizable: For real tasks, whether the editor is resizable.
        **arguments: ``tasks``, and any of ``FAMILY_ARGUMENTS``. None is the default of each.

    Raises:
        TypeError: If no env accepts a keyword.
        ValueError: If this env does not accept a keyword, or a value is invalid.
    """
    if unknown_names := arguments.keys() - {"tasks", *FAMILY_ARGUMENTS}:
        raise TypeError(f"unexpected keyword argument {min(unknown_names)!r}")
    arguments = {name: value for name, value in arguments.items() if value is not None}
    if resizable:
        arguments["resizable"] = True
    factory = _resolve_factory(task)
    if rejected_names := arguments.keys() - set(factory.argument_names):
        raise ValueError(_explain_rejection(min(rejected_names), task))
    if "tasks" in factory.argument_names:
        arguments.setdefault("tasks", None)
    return factory.constructor(split=split, size=size, **arguments)


def _resolve_factory(task_name: str | None) -> _SourceFactory:
    """Return the factory for real tasks, a family, a ``PairTask`` or a ``Task``."""
    # These modules import compiled code.
    from o2arc_gym.sources.generated import GeneratedSource
    from o2arc_gym.sources.pairs import PairTaskSource

    if task_name is None:
        return _SourceFactory(pkgutil.resolve_name(REAL_TASK_SOURCE), ("tasks", "resizable"))
    if family := FAMILIES.get(task_name):
        names = [argument.name for argument in family.arguments]
        if family.task_kind is not None:
            names.append("tasks")
        return _SourceFactory(pkgutil.resolve_name(family.source), tuple(names))
    task = get_task(task_name)
    if task.resizable:
        return _SourceFactory(partial(PairTaskSource, [task]), _PAIR_TASK_ARGUMENTS)
    return _SourceFactory(partial(GeneratedSource, task), ())


def _explain_rejection(argument_name: str, task_name: str | None) -> str:
    """Return an error message that names the envs that accept an argument."""
    if argument_name == "resizable":
        return f"resizable= applies only to real tasks, as in {ARC.env_id}"
    if argument_name == "tasks":
        return f"{task_name} generates its puzzles; pass tasks= to {ARC.env_id} instead"
    argument = FAMILY_ARGUMENTS[argument_name]
    env_ids = [family.env_id for family in FAMILIES.values() if argument in family.arguments]
    suffix = ", and to a registered PairTask" if argument_name in _PAIR_TASK_ARGUMENTS else ""
    return f"{argument_name}= applies only to {', '.join(env_ids)}{suffix}"
