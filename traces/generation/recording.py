"""Recording the rollouts of any policy as a dataset."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from o2arc_gym.evaluation.evaluator import evaluate
from o2arc_gym.evaluation.policies import PolicyLike
from o2arc_gym.evaluation.results import Attempt
from o2arc_gym.grids import unpad
from o2arc_gym.registry import RECIPE_ARGUMENTS, create_source, get_short_name
from traces.dataset import Dataset, DatasetInfo
from traces.episode import Episode
from traces.generation.reference_scores import measure_reference_scores
from traces.generation.rollouts import iterate_puzzles
from traces.generation.tiers import DEFAULT_EPISODES, validate_episode_count
from traces.recipes import check_no_goals


def record(
    policy: PolicyLike,
    task: str,
    episodes: int = DEFAULT_EPISODES,
    *,
    seed: int = 0,
    **options: object,
) -> Dataset:
    """Roll out a policy, by default on the train split without its validation layouts.

    Args:
        policy: A policy that ``evaluate`` accepts, with the 14 discrete actions.
        task: The name or env id of a task or a family.
        episodes: The episode count.
        seed: Seeds the puzzles and the policy.
        **options: Keyword arguments of ``evaluate``, including those of ``gym.make``.

    Returns:
        The dataset, whose episodes have the source "policy".

    Raises:
        ValueError: If the env is goal-conditioned, the policy takes tool actions, or replaying the
            actions does not reproduce the final grids.
    """
    evaluation_options: dict[str, Any] = {"split": "train", "include_seen": True, **options}
    env_kwargs = {
        name: value for name, value in evaluation_options.items() if name in RECIPE_ARGUMENTS
    }
    source = create_source(task, **env_kwargs)
    check_no_goals(source)
    version = 0
    if source.split == "train" and not source.puzzles and options.get("puzzles") is None:
        count = validate_episode_count(episodes)
        puzzles = iterate_puzzles(source, count, seed, exclude_validation=True, run_length=1)
        evaluation_options["puzzles"] = list(islice(puzzles, count))
        version = 1
    result = evaluate(policy, task, episodes, seed=seed, **evaluation_options)
    if np.ndim(result.attempts[0].actions) > 1:
        raise ValueError("policy takes tool actions, but a dataset stores only the 14 actions")
    info = DatasetInfo(
        name=f"{get_short_name(result.env_id)}-recorded-v{version}",
        recipes=(result.recipe,),
        seed=int(seed),
        reference_scores=measure_reference_scores([source]),
    )
    recorded_episodes = (
        Episode.from_puzzle(attempt.puzzle, attempt.actions, "policy", frame=source.resizable_frame)
        for attempt in result.attempts
    )
    data = Dataset(recorded_episodes, info)
    _check_replay(data, result.attempts)
    return data


def _check_replay(data: Dataset, attempts: Sequence[Attempt]) -> None:
    """Raise ``ValueError`` unless each episode replays to the final grid of its attempt."""
    for block in data.replay_in_blocks():
        final_grids = block.observations["grid"][np.cumsum(block.lengths + 1) - 1]
        for index, final_grid in zip(block.indices, final_grids, strict=True):
            if not np.array_equal(unpad(final_grid), attempts[index].grid):
                raise ValueError(
                    f"the actions of episode {index} do not replay to its final grid; "
                    "record without wrappers that change actions"
                )
