"""Presenting any task, real or generated, as demonstrations and test pairs."""

from o2arc_gym.arc.catalog import load_task
from o2arc_gym.arc.task import ArcTask
from o2arc_gym.families import find_family
from o2arc_gym.grids import SizeLike
from o2arc_gym.registry import (
    create_source,
    find_generated_name,
    resolve_env_id,
    resolve_real_tasks,
)

_DEMONSTRATION_COUNT = 3


def load_example_task(
    name: str,
    task_id: str | None = None,
    *,
    size: SizeLike | None = None,
    seed: int = 0,
    **family_arguments: object,
) -> ArcTask:
    """Load a real task, or sample three demonstrations and one test pair of a generated one.

    Args:
        name: The name of a generated task or family, an env id, a real task's id, or a task file.
        task_id: Selects one task of a file or collection, or of a family that has task ids.
        size: The size of generated grids.
        seed: Seeds the generated pairs.
        **family_arguments: The family's own ``gym.make`` arguments.

    Returns:
        The task.

    Raises:
        ValueError: If the task is unknown, or an argument does not apply to it.
    """
    env_arguments = {"size": size, **family_arguments}
    if not find_generated_name(name):
        for argument, value in env_arguments.items():
            if value is not None:
                raise ValueError(f"{argument} applies to generated tasks, and {name} is not one")
        return load_task(resolve_real_tasks(name), id=task_id)
    family = find_family(resolve_env_id(name))
    if family is not None and family.task_kind == "ids":
        env_arguments["tasks"] = task_id
    source = create_source(name, **env_arguments)
    pair_count = _DEMONSTRATION_COUNT + 1
    *demonstrations, test_pair = source.sample(pair_count, seed, run_length=pair_count)
    if len(source.tasks) == 1:  # with several tasks, the test split could sample a different one
        (test_pair,) = create_source(name, split="test", **env_arguments).sample(1, seed)
    return ArcTask(test_pair.task_id, test_pair.task_id, demonstrations, [test_pair])
