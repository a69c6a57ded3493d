"""Running behavior policies on the puzzles of one or more sources."""

import pkgutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice

from o2arc_gym.families import BehaviorPolicy, FamilyTier, ScriptedEpisode
from o2arc_gym.planning import plan
from o2arc_gym.planning.oracle import choose_strategy, generate_oracle_actions
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.source import Source
from o2arc_gym.sources.splits import is_in_split
from o2arc_gym.tasks.task import Task
from traces.episode import Episode
from traces.generation.behavior_policies import BehaviorPolicies

_MAX_DOUBLINGS = 8
_PUZZLES_PER_TASK_RUN = 8  # so that each episode has others of its task as demonstrations


def generate_episodes(
    sources: Sequence[Source],
    tier: str | FamilyTier,
    *,
    count: int,
    seed: int,
    experts: Sequence[int] | None = None,
    exclude_validation: bool = False,
) -> Iterator[Episode]:
    """Generate the episodes of a dataset.

    Args:
        sources: Generators that differ only in size, which are used round-robin; or one finite
            source, whose puzzles are used once each, in order.
        tier: The name of a standard tier that the sources support, or a family's tier.
        count: The number of episodes; for a finite source, the maximum number of puzzles.
        seed: Seeds the puzzles and the behavior policy.
        experts: The indices of the experts to sample from. None is all of them.
        exclude_validation: Whether to drop validation layouts from a generated train split.

    Returns:
        A lazy iterator.
    """
    if sources[0].puzzles:
        return _generate_listed_episodes(sources[0], tier, count, seed)
    puzzle_iterators = _create_puzzle_iterators(sources, count, seed, exclude_validation)
    schedule = islice(cycle(zip(sources, puzzle_iterators, strict=True)), count)
    if tier == "planned":
        return _generate_oracle_episodes((source, next(puzzles)) for source, puzzles in schedule)
    policy = _create_policy(sources, tier, seed, experts)
    return (_generate_episode(policy, source, puzzles) for source, puzzles in schedule)


def iterate_puzzles(
    source: Source,
    count: int,
    seed: int,
    *,
    exclude_validation: bool,
    run_length: int = _PUZZLES_PER_TASK_RUN,
) -> Iterator[Puzzle]:
    """Yield the source's seeded list of puzzles, extending it past ``count`` on demand.

    Args:
        source: A generator of puzzles.
        count: How many puzzles the caller expects to consume.
        seed: The list's seed.
        exclude_validation: Whether to drop the train split's validation layouts.
        run_length: The number of consecutive puzzles that share a task.

    Raises:
        ValueError: If the caller consumes over 128 times ``count`` puzzles, dropped ones included.
    """
    exclude_validation = exclude_validation and source.split == "train"
    if exclude_validation:  # one train layout in eight is dropped, so this usually avoids a retry
        count += count // 5
    consumed_count = 0
    for _ in range(_MAX_DOUBLINGS):
        for puzzle in source.sample(count, seed, run_length)[consumed_count:]:
            if not (exclude_validation and is_in_split(puzzle.input, "validation")):
                yield puzzle
        consumed_count = count
        count *= 2
    raise ValueError(
        f"too few of {consumed_count:,} puzzles are usable: the others are validation layouts, or "
        "give an empty episode, as a fragment of a solved puzzle does"
    )


def _create_puzzle_iterators(
    sources: Sequence[Source], episode_count: int, seed: int, exclude_validation: bool
) -> list[Iterator[Puzzle]]:
    """Return an iterator for each source. Sources of one frame share it, to avoid duplicates."""
    episodes_per_source = -(-episode_count // len(sources))
    source_counts = Counter(source.frame for source in sources)
    iterators = {
        source.frame: iterate_puzzles(
            source,
            episodes_per_source * source_counts[source.frame],
            seed,
            exclude_validation=exclude_validation,
        )
        for source in sources
    }
    return [iterators[source.frame] for source in sources]


def _create_policy(
    sources: Sequence[Source], tier: str | FamilyTier, seed: int, experts: Sequence[int] | None
) -> BehaviorPolicy:
    if isinstance(tier, FamilyTier):
        return pkgutil.resolve_name(tier.policy)(sources[0], seed)
    tasks = [task for task in sources[0].tasks if isinstance(task, Task)]
    step_limit = min(source.step_limit for source in sources)
    return BehaviorPolicies(tasks, experts, step_limit, seed).get_policy(tier)


def _generate_episode(policy: BehaviorPolicy, source: Source, puzzles: Iterator[Puzzle]) -> Episode:
    """Consume ``puzzles`` until ``policy`` returns at least one action."""
    while True:
        scripted = policy(next(puzzles))
        if len(scripted.actions):
            return _convert_to_episode(scripted, source)


def _convert_to_episode(scripted: ScriptedEpisode, source: Source) -> Episode:
    return Episode.from_puzzle(
        scripted.puzzle,
        scripted.actions,
        "scripted",
        start=scripted.start,
        frame=source.resizable_frame,
    )


def _generate_listed_episodes(
    source: Source, tier: str | FamilyTier, count: int, seed: int
) -> Iterator[Episode]:
    """Run a family's policy, or else the planner, on the first ``count`` puzzles of ``source``."""
    puzzles = source.puzzles[:count]
    if isinstance(tier, FamilyTier):
        for scripted in map(_create_policy([source], tier, seed, experts=None), puzzles):
            if len(scripted.actions):
                yield _convert_to_episode(scripted, source)
        return
    for puzzle in puzzles:
        actions = plan(puzzle.input, puzzle.target)
        yield Episode.from_puzzle(puzzle, actions, "planned", frame=source.resizable_frame)


def _generate_oracle_episodes(samples: Iterable[tuple[Source, Puzzle]]) -> Iterator[Episode]:
    """Run the oracle on each puzzle, with one strategy for each combination of source and task."""
    samples = list(samples)
    groups = defaultdict(list)
    for source, puzzle in samples:
        groups[source, puzzle.task_id].append(puzzle)
    strategies = {
        (source, task_id): choose_strategy(puzzles, source.resizable_frame)
        for (source, task_id), puzzles in groups.items()
    }
    for source, puzzle in samples:
        strategy = strategies[source, puzzle.task_id]
        actions = generate_oracle_actions(puzzle, strategy, source.resizable_frame)
        yield Episode.from_puzzle(puzzle, actions, "planned", frame=source.resizable_frame)
