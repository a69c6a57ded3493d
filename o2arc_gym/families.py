"""The table of puzzle families. A new family is a package with a ``Source``, and one entry here.

The 24 generated tasks are not families; they have their own table in ``o2arc_gym.tasks``.
Entries refer to code by "module:callable" strings, so that importing this module imports no
compiled code and registering the envs is fast.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from o2arc_gym.editor.snapshots import Snapshot
    from o2arc_gym.grids import IntArray, Shape
    from o2arc_gym.puzzles import Puzzle

REAL_TASK_SOURCE = "o2arc_gym.sources.listed:RealTaskSource"
"""The source of every env that is registered without a ``task`` argument."""


class ScriptedEpisode(NamedTuple):
    """The output of a behavior policy for one puzzle.

    Attributes:
        puzzle: The puzzle to store. A policy may set its target to None.
        actions: The actions, shape (T,). If there are none, the puzzle is skipped.
        start: For a fragment, the snapshot of the editor before the first action.
    """

    puzzle: Puzzle
    actions: Sequence[int] | IntArray
    start: Snapshot | None = None


type BehaviorPolicy = Callable[[Puzzle], ScriptedEpisode]
"""Generates the episodes of a dataset tier. It is called once for each puzzle, in order."""


@dataclass(frozen=True)
class EpisodeSummary:
    """The properties of a dataset from which an env for its export is inferred.

    Attributes:
        task_ids: The distinct task ids of the episodes.
        shapes: The distinct (height, width) of their observations.
        split: "test" if every episode is from that split, and otherwise "train".
        resizable: Whether any episode has a resizable editor.
    """

    task_ids: frozenset[str]
    shapes: frozenset[Shape]
    split: str
    resizable: bool


@dataclass(frozen=True)
class FamilyArgument:
    """A keyword argument of ``gym.make`` that only some families accept.

    Attributes:
        name: The keyword, which is also the command's flag.
        type: Parses the flag's value.
        help: One line for ``--help``.
    """

    name: str
    type: type[int] | type[str]
    help: str


@dataclass(frozen=True)
class FamilyTier:
    """A dataset tier that a family defines.

    Attributes:
        name: The ``tier`` argument of ``traces.load``, in lower case.
        policy: The "module:callable" that is called once for each dataset, with the ``Source`` and
            the seed, and returns a ``BehaviorPolicy``. The seed must determine its output.
        always_excludes_validation: Whether validation layouts are dropped even with
            ``include_validation=True``.
    """

    name: str
    policy: str
    always_excludes_validation: bool = False


@dataclass(frozen=True)
class Family:
    """An env id, the source of its puzzles, and its datasets.

    Attributes:
        name: The middle of the env id, as in "Draw" for ``O2ARC-Draw-v0``.
        version: The env id's version.
        source: The "module:callable" that creates the ``Source``. Its keyword arguments are
            ``split``, ``size``, those of ``arguments`` that are not None, and ``tasks`` unless
            ``task_kind`` is None.
        arguments: The keyword arguments that are specific to the family.
        task_kind: What ``tasks=`` contains: "real" tasks as ``load_tasks`` accepts them, the names
            of "generated" tasks, or task "ids" that the family defines. None if it is not accepted.
        defaults: Keyword arguments that are registered with the env id.
        has_goals: Whether observations contain the target, as ``desired_goal``.
        tiers: The dataset tiers that the family defines. They override standard tiers by name.
        has_standard_tiers: Whether it also has the tiers of ``traces.load`` that its source
            supports, such as "expert" and "planned".
        dataset_version: The lowest version in the names of its datasets. Increase it whenever a
            seed gives different episodes.
        export_arguments: The "module:callable" that is consulted when a dataset is exported and
            none of its recipes covers its tasks. It maps an ``EpisodeSummary`` to the keyword
            arguments of this family's env, or to None if the episodes are not this family's.
    """

    name: str
    version: int
    source: str
    arguments: tuple[FamilyArgument, ...] = ()
    task_kind: Literal["real", "generated", "ids"] | None = None
    defaults: Mapping[str, str | int | bool] = field(default_factory=dict)
    has_goals: bool = False
    tiers: tuple[FamilyTier, ...] = ()
    has_standard_tiers: bool = True
    dataset_version: int = 0
    export_arguments: str | None = None

    @property
    def env_id(self) -> str:
        """The Gymnasium id."""
        return f"O2ARC-{self.name}-v{self.version}"

    def find_tier(self, name: str) -> FamilyTier | None:
        """Return the element of ``tiers`` that is called ``name``, or None."""
        return next((tier for tier in self.tiers if tier.name == name), None)


FAMILIES: dict[str, Family] = {}
"""Every family, by name."""

FAMILY_ARGUMENTS: dict[str, FamilyArgument] = {}
"""The ``arguments`` of every family, by name."""


def get_short_name(env_id: str) -> str:
    """Return ``env_id`` without its prefix and version: "Tetris" for "O2ARC-Tetris-v0"."""
    return env_id.removeprefix("O2ARC-").rsplit("-v", 1)[0]


def find_family(env_id: str | None) -> Family | None:
    """Return the family of a full env id, in any version.

    Args:
        env_id: An id such as "O2ARC-Draw-v0", or None.

    Returns:
        The family; None for a generated task, a single Mini-ARC task, or None.
    """
    return FAMILIES.get(get_short_name(env_id or ""))


def _add_family(family: Family) -> Family:
    """Add ``family`` to ``FAMILIES`` and its arguments to ``FAMILY_ARGUMENTS``, and return it."""
    if family.name in FAMILIES:
        raise ValueError(f"the family name {family.name!r} is already defined; choose another")
    for argument in family.arguments:
        if FAMILY_ARGUMENTS.get(argument.name, argument) != argument:
            raise ValueError(
                f"{family.name} redefines the argument {argument.name!r}; "
                f"reuse FAMILY_ARGUMENTS[{argument.name!r}], or choose another name"
            )
    FAMILY_ARGUMENTS.update({argument.name: argument for argument in family.arguments})
    FAMILIES[family.name] = family
    return family


PROGRAMS = _add_family(
    Family(
        name="Programs",
        version=0,
        source="o2arc_gym.programs.source:ProgramSource",
        arguments=(FamilyArgument("program", str, "one program, instead of all of the split's"),),
    )
)
DRAW = _add_family(
    Family(
        name="Draw",
        version=0,
        source="o2arc_gym.draw.source:DrawSource",
        arguments=(FamilyArgument("strokes", int, "the strokes between an input and its goal"),),
        has_goals=True,
        tiers=(
            FamilyTier(
                name="play",
                policy="o2arc_gym.draw.play:create_play_policy",
                always_excludes_validation=True,
            ),
        ),
        has_standard_tiers=False,
    )
)
MIX = _add_family(
    Family(
        name="Mix",
        version=0,
        source="o2arc_gym.mix:create_mix_source",
        task_kind="generated",
        export_arguments="o2arc_gym.mix:infer_mix_arguments",
    )
)
ARC = _add_family(
    Family(
        name="ARC",
        version=1,
        source=REAL_TASK_SOURCE,
        task_kind="real",
        defaults={"tasks": "arc-agi-1", "resizable": True},
        dataset_version=2,
    )
)
REARC = _add_family(
    Family(
        name="ReARC",
        version=0,
        source="o2arc_gym.rearc.tasks:create_rearc_source",
        arguments=(
            FamilyArgument("level", str, "easy (the default) or full"),
            FamilyArgument("pool", int, "the number of puzzles that an env reuses; -1 for none"),
        ),
        task_kind="ids",
    )
)
MINI_ARC = _add_family(
    Family(
        name="MiniARC",
        version=0,
        source=REAL_TASK_SOURCE,
        task_kind="real",
        defaults={"tasks": "mini-arc"},
        export_arguments="o2arc_gym.sources.listed:infer_mini_arc_arguments",
    )
)
