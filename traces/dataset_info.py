"""A dataset's metadata."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from o2arc_gym.io.documents import JsonValue
from o2arc_gym.registry import Recipe


@dataclass(frozen=True)
class DatasetInfo:
    """The provenance of a dataset.

    Attributes:
        name: For a built-in dataset, its task, tier and version, such as "Tetris-expert-v1".
        recipes: The configurations of the envs in which the episodes were recorded.
        seed: The seed of a generated dataset, or None.
        reference_scores: The success rates of the "random" and "expert" policies on the task.
    """

    name: str = "custom"
    recipes: tuple[Recipe, ...] = ()
    seed: int | None = None
    reference_scores: dict[str, float] = field(default_factory=dict)

    @property
    def env_id(self) -> str | None:
        """The env id that all ``recipes`` share, or None."""
        return _get_common_value(recipe.env_id for recipe in self.recipes)

    @property
    def split(self) -> str | None:
        """The split that all ``recipes`` share, or None."""
        return _get_common_value(recipe.kwargs.get("split") for recipe in self.recipes)

    def to_json(self) -> dict[str, JsonValue]:
        """Return the fields, ``env_id`` and ``split`` as a JSON object."""
        return {**asdict(self), "env_id": self.env_id, "split": self.split}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """Create an instance from the output of ``to_json``.

        Args:
            record: The JSON object. In format version 1 it has no "recipes", so one recipe is
                built from its "env_id" and "split".

        Returns:
            The metadata.

        Raises:
            KeyError: If ``record`` lacks a required key.
        """
        kwargs = {"split": record["split"]} if record["split"] else {}
        default_recipes = []
        if record["env_id"]:
            default_recipes.append({"env_id": record["env_id"], "kwargs": kwargs})
        return cls(
            name=record["name"],
            recipes=tuple(Recipe(**fields) for fields in record.get("recipes", default_recipes)),
            seed=record["seed"],
            reference_scores=record["reference_scores"],
        )


def _get_common_value[T](values: Iterable[T]) -> T | None:
    distinct_values = set(values)
    return distinct_values.pop() if len(distinct_values) == 1 else None
