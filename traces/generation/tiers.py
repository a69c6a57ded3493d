"""The built-in datasets. They are generated from a seed, which always gives the same bytes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from o2arc_gym.families import FamilyTier, find_family
from o2arc_gym.grids import SizeLike, validate_int
from o2arc_gym.io.files import PathLike
from o2arc_gym.registry import Recipe, get_short_name
from o2arc_gym.sources.source import Source
from traces.dataset import Dataset, DatasetInfo
from traces.generation import caching
from traces.generation.reference_scores import has_experts, measure_reference_scores
from traces.generation.rollouts import generate_episodes

TIERS = ("expert", "medium", "mixed", "random", "stitch", "planned")
"""The standard tiers. A family may define others, in ``Family.tiers``."""
DEFAULT_EPISODES = 10_000
MAX_EPISODES = 10_000_000
_SIZE_ESTIMATE_EPISODES = 200


@dataclass(frozen=True, kw_only=True)
class _DatasetSpec:
    """The validated arguments that, with the sources, determine a dataset."""

    name: str
    recipes: tuple[Recipe, ...]
    tier: str | FamilyTier
    episode_count: int
    seed: int
    experts: list[int] | None
    exclude_validation: bool


def load(
    task: str,
    tier: str = "expert",
    *,
    episodes: int | None = None,
    seed: int = 0,
    size: SizeLike | None = None,
    sizes: Sequence[SizeLike | None] | None = None,
    experts: Sequence[int] | None = None,
    include_validation: bool = False,
    cache: bool | PathLike = False,
    progress: bool = False,
    **env_kwargs: object,
) -> Dataset:
    """Generate a dataset. The same arguments always give the same bytes.

    Args:
        task: The name or env id of a task or a family.
        tier: The behavior policy. Generated tasks have "expert", "medium", "mixed", "random",
            "stitch" and "planned"; those without experts have only "planned" and "random"; real
            tasks have only "planned". A family may define its own tiers, such as Draw's "play".
        episodes: The episode count. The default is 10,000, or one for each pair of real tasks.
        seed: Seeds the puzzles and the behavior policy.
        size: A side or a (height, width) pair. The default is the task's.
        sizes: Several sizes that are used round-robin, instead of ``size``.
        experts: The indices of the scripted experts to sample from. The default is all of them.
        include_validation: Keep the train split's validation layouts, for a final run. By default
            they are dropped, so that tuning on them is valid. "stitch" and "play" always drop them.
        cache: Store the dataset on disk, and reuse it in later calls with the same arguments, code
            and task contents. True selects the user's cache directory; a path selects another.
        progress: Show a progress bar.
        **env_kwargs: Arguments of ``gym.make``, such as ``split`` and ``tasks``.

    Returns:
        The dataset. Its ``info`` has its name, recipes, seed and reference scores.

    Raises:
        ValueError: If an argument is invalid, the dataset would be too large to save, an expert
            fails in the tier "expert", or ``cache`` is set for a task from ``register_task``.
        NotADirectoryError: If ``cache`` is the path of a file.
    """
    seed = validate_int(seed, "seed", 0)
    episodes = None if episodes is None else validate_episode_count(episodes)
    cache_directory = caching.resolve_cache_directory(cache)
    if sizes is None:
        sizes = [size]
    elif size is not None or not len(sizes):
        raise ValueError(
            f"size is {size!r} and sizes is {sizes!r}; give either size, or one or more sizes"
        )
    recipes = tuple(Recipe.from_name(task, size=grid_size, **env_kwargs) for grid_size in sizes)
    sources = [recipe.create_source() for recipe in recipes]
    spec = _resolve_spec(
        recipes,
        sources,
        tier_name=str(tier).lower(),
        episodes=episodes,
        seed=seed,
        experts=experts,
        include_validation=include_validation,
    )
    generate = partial(_generate_dataset, spec, sources, progress)
    if cache_directory is None:
        return generate()
    key_fields = {"spec": spec, "tasks": caching.hash_task_contents(recipes[0], sources)}
    data = caching.load_or_generate(cache_directory, spec.name, key_fields, generate)
    # The key ignores the order of keyword arguments, which a saved file's recipes preserve.
    return Dataset(data, replace(data.info, recipes=_deduplicate_recipes(recipes, sources)))


def list_tiers(env_id: str, source: Source) -> tuple[str, ...]:
    """Return the names of the tiers that ``load`` accepts for ``env_id``, given its ``source``."""
    standard_names: tuple[str, ...]
    if source.puzzles:
        standard_names = ("planned",)
    elif has_experts(source):
        standard_names = TIERS
    else:
        standard_names = ("planned", "random")
    family = find_family(env_id)
    if family is None:
        return standard_names
    if not family.has_standard_tiers:
        standard_names = ()
    return tuple(dict.fromkeys([*standard_names, *(tier.name for tier in family.tiers)]))


def get_dataset_version(env_id: str, sources: Sequence[Source]) -> int:
    """Return the version in a dataset's name, which increases whenever a seed gives other episodes.

    Args:
        env_id: The dataset's env id.
        sources: The source for each of its sizes.

    Returns:
        The family's ``dataset_version``, or 0, plus 1 if a size is repeated. ``load`` adds another
        1 if ``include_validation=False`` changes the episodes.
    """
    family = find_family(env_id)
    version = family.dataset_version if family else 0
    has_repeated_size = len({source.frame for source in sources}) < len(sources)
    return version + 1 if has_repeated_size else version


def validate_episode_count(episodes: object) -> int:
    """Return ``episodes`` as an int from 1 to ``MAX_EPISODES``, or raise ``ValueError``."""
    count = validate_int(episodes, "episodes")
    if count > MAX_EPISODES:
        raise ValueError(f"episodes is {count:,}; the limit is {MAX_EPISODES:,}")
    return count


def _resolve_spec(
    recipes: tuple[Recipe, ...],
    sources: Sequence[Source],
    *,
    tier_name: str,
    episodes: int | None,
    seed: int,
    experts: Sequence[int] | None,
    include_validation: bool,
) -> _DatasetSpec:
    """Check the arguments of ``load`` against the sources, and apply their defaults."""
    env_id = recipes[0].env_id
    source = sources[0]
    tier_names = list_tiers(env_id, source)
    if tier_name not in tier_names:
        raise ValueError(f"{env_id} has no tier {tier_name!r}; choose from {', '.join(tier_names)}")
    family = find_family(env_id)
    family_tier = family.find_tier(tier_name) if family else None
    tier = family_tier or tier_name
    always_excludes_validation = (
        family_tier.always_excludes_validation if family_tier else tier_name == "stitch"
    )
    version = get_dataset_version(env_id, sources)
    if source.puzzles:
        if len(sources) > 1 or experts is not None:
            raise ValueError(f"sizes and experts apply to generated tasks, not to {env_id}")
        episode_count = len(source.puzzles[:episodes])
    else:
        if tier == "planned" and experts is not None:
            raise ValueError(f"experts is {experts!r}, but the tier 'planned' uses none; omit it")
        episode_count = episodes or DEFAULT_EPISODES
        if source.split == "train" and not include_validation and not always_excludes_validation:
            version += 1
    return _DatasetSpec(
        name=f"{get_short_name(env_id)}-{tier_name}-v{version}",
        recipes=recipes,
        tier=tier,
        episode_count=episode_count,
        seed=seed,
        experts=None if experts is None else np.ravel(experts).tolist(),
        exclude_validation=always_excludes_validation or not include_validation,
    )


def _generate_dataset(spec: _DatasetSpec, sources: Sequence[Source], progress: bool) -> Dataset:
    generate = partial(generate_episodes, sources, spec.tier, seed=spec.seed, experts=spec.experts)
    if spec.episode_count > DEFAULT_EPISODES and not sources[0].puzzles:
        sample = Dataset(generate(count=_SIZE_ESTIMATE_EPISODES))
        sample.columns.check_size(spec.episode_count / len(sample))
    info = DatasetInfo(
        name=spec.name,
        recipes=_deduplicate_recipes(spec.recipes, sources),
        seed=spec.seed,
        reference_scores=measure_reference_scores(sources),
    )
    episodes = generate(count=spec.episode_count, exclude_validation=spec.exclude_validation)
    progress_bar = tqdm(
        episodes, spec.name, total=spec.episode_count, leave=False, disable=not progress, delay=1
    )
    data = Dataset(progress_bar, info)
    if spec.tier == "expert" and not data.successes.all():
        failed_input = data[int(data.successes.argmin())].input.tolist()
        raise ValueError(
            f"an expert of {spec.recipes[0].env_id} disagrees with its rule on {failed_input}"
        )
    return data


def _deduplicate_recipes(
    recipes: Sequence[Recipe], sources: Sequence[Source]
) -> tuple[Recipe, ...]:
    """Return one recipe for each distinct frame."""
    by_frame = {source.frame: recipe for source, recipe in zip(sources, recipes, strict=True)}
    return tuple(by_frame.values())
