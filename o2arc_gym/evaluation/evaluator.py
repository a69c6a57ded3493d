"""``evaluate``: selection of test puzzles, and rollouts of any policy on them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from o2arc_gym.arc.catalog import match_published_puzzle
from o2arc_gym.evaluation.evaluation_envs import EvaluationEnvs, Wrappers
from o2arc_gym.evaluation.policies import PolicyAdapter, PolicyLike
from o2arc_gym.evaluation.results import Attempt, Result
from o2arc_gym.evaluation.wrapper_inference import infer_wrappers
from o2arc_gym.grids import GridLike, Observation, validate_int
from o2arc_gym.puzzles import Puzzle, compute_fingerprints, validate_puzzle
from o2arc_gym.registry import Recipe
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source

DEFAULT_EPISODES = 2000
MAX_EPISODES = 1_000_000
_MAX_BATCH_SIZE = 2048

type PuzzleLike = Puzzle | Sequence[GridLike]
"""A puzzle, or an (input, target) pair."""
type RolloutFunction = Callable[..., list[Attempt]]
"""An evaluation protocol: ``rollout(policy, puzzles, step_limit, template=, deterministic=)``."""


def evaluate(
    policy: PolicyLike,
    env_id: str,
    episodes: int | None = None,
    *,
    wrappers: Wrappers | None = None,
    puzzles: Iterable[PuzzleLike] | None = None,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    include_seen: bool = False,
    progress: bool = False,
    **env_kwargs: object,
) -> Result:
    """Run one episode of ``policy`` on each of a fixed list of test puzzles.

    Args:
        policy: An object with Stable-Baselines3's ``predict``, or a function from a batch of
            observations to a batch of actions. The ``VecEnvWrapper``s of a Stable-Baselines3
            model's env, such as ``VecNormalize``, are applied after ``wrappers``, and are not
            modified.
        env_id: An env id or a task name.
        episodes: The episode count; by default 2,000, each real test pair once, or all ``puzzles``.
        wrappers: Wrappers to apply in order. The default is ``policy.wrappers``, or else the
            wrappers that give the policy's ``observation_space`` and ``action_space``.
        puzzles: (input, target) pairs of any shapes, to use instead of sampled puzzles.
        seed: Seeds the sampling of puzzles, and is passed to ``policy.seeded`` if that exists.
        deterministic: Passed to ``policy.predict``.
        max_steps: The step limit of each episode; by default the env's.
        include_seen: Keep the real test pairs whose fingerprints are in ``policy.seen``. By default
            they are excluded, and counted in ``Result.left_out``.
        progress: Show a progress bar.
        **env_kwargs: Arguments of ``gym.make``, such as ``size``. ``split`` defaults to "test".

    Returns:
        The success rate and each attempt.

    Raises:
        ValueError: If an argument or an action is invalid, if the policy's training observations
            are unknown or cannot be reproduced, or if it was trained on all of the puzzles.
    """
    return run_evaluation(
        partial(run_rollouts, wrappers=wrappers),
        "in the env",
        policy,
        env_id,
        episodes,
        puzzles=puzzles,
        seed=seed,
        deterministic=deterministic,
        max_steps=max_steps,
        include_seen=include_seen,
        progress=progress,
        **env_kwargs,
    )


def run_evaluation(
    rollout: RolloutFunction,
    protocol_name: str,
    policy: PolicyLike,
    env_id: str,
    episodes: int | None = None,
    *,
    puzzles: Iterable[PuzzleLike] | None = None,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    include_seen: bool = False,
    progress: bool = False,
    **env_kwargs: object,
) -> Result:
    """Select the puzzles as ``evaluate`` does, and run any evaluation protocol on them.

    The arguments from ``policy`` on are those of ``evaluate``.

    Args:
        rollout: Called on each batch of puzzles with one frame; returns one attempt per puzzle.
        protocol_name: The result's ``protocol``.

    Returns:
        The attempts, in the order of the puzzles.

    Raises:
        ValueError: If an argument is invalid, or the policy was trained on all of the puzzles.
    """
    if max_steps is not None:
        env_kwargs["step_limit"] = validate_int(max_steps, "max_steps")
    env_kwargs = {"split": "test", **env_kwargs}
    recipe = Recipe.from_name(env_id, **env_kwargs)
    if episodes is not None:
        episodes = validate_int(episodes, "episodes")
        if episodes > MAX_EPISODES:
            raise ValueError(f"episodes is {episodes:,}; the limit is {MAX_EPISODES:,}")
    source = recipe.create_source()
    seed = validate_int(seed, "seed", 0)
    if puzzles is None:
        candidates = source.sample(episodes or len(source.puzzles) or DEFAULT_EPISODES, seed)
    else:
        candidates = _validate_puzzles(list(puzzles)[:episodes], source)
    test_puzzles = candidates if include_seen else _exclude_training_puzzles(policy, candidates)
    if hasattr(policy, "seeded"):
        policy = policy.seeded(seed)
    step_limit = recipe.kwargs.get("step_limit")
    attempts: dict[int, Attempt] = {}
    with tqdm(desc="evaluating", total=len(test_puzzles), leave=False, disable=not progress) as bar:
        for indices in _batch_indices_by_frame(test_puzzles, source):
            batch = [test_puzzles[index] for index in indices]
            results = rollout(
                policy, batch, step_limit, template=source, deterministic=deterministic
            )
            attempts.update(zip(indices, results, strict=True))
            bar.update(len(indices))
    return Result(
        recipe=recipe,
        protocol=protocol_name,
        attempts=[attempts[index] for index in range(len(test_puzzles))],
        left_out=len(candidates) - len(test_puzzles),
    )


def _validate_puzzles(puzzles: Sequence[PuzzleLike], source: Source) -> list[Puzzle]:
    """Validate a caller's puzzles, and label each with its task in ``source`` if it has one."""
    if not puzzles:
        raise ValueError("puzzles is empty; expected at least one (input, target) pair")
    return [
        source.complete_puzzle(validate_puzzle(puzzle, f"puzzle {index}"))
        for index, puzzle in enumerate(puzzles)
    ]


def _exclude_training_puzzles(policy: PolicyLike, puzzles: list[Puzzle]) -> list[Puzzle]:
    """Return ``puzzles`` without the real test pairs whose fingerprints are in ``policy.seen``."""
    fingerprints = getattr(policy, "seen", ())
    if fingerprints is None:
        if any(puzzle.is_real_test for puzzle in puzzles):
            warnings.warn(
                "this agent's file is too old to say which real test pairs it was trained on, so "
                "none is excluded; retrain it, or pass include_seen=True",
                stacklevel=4,
            )
        return puzzles
    if not len(fingerprints):
        return puzzles
    training_fingerprints = set(np.asarray(fingerprints).tolist())

    def is_leaked(puzzle: Puzzle) -> bool:
        if not puzzle.split:  # An unlabeled pair may equal a published one.
            puzzle = match_published_puzzle(puzzle)
        if not puzzle.is_real_test:
            return False
        return not training_fingerprints.isdisjoint(compute_fingerprints(puzzle))

    held_out_puzzles = [puzzle for puzzle in puzzles if not is_leaked(puzzle)]
    if not held_out_puzzles:
        raise ValueError(
            f"the policy was trained on all {len(puzzles):,} of these test pairs, so a score would "
            "measure memorization; evaluate it on other tasks, or pass include_seen=True"
        )
    return held_out_puzzles


def _batch_indices_by_frame(puzzles: Sequence[Puzzle], source: Source) -> Iterator[list[int]]:
    """Yield indices into ``puzzles``, in batches whose puzzles can share one vector env."""
    indices_by_frame = defaultdict(list)
    for index, puzzle in enumerate(puzzles):
        shape = puzzle.input.shape
        frame = source.frame if source.resizable or source.supports_shape(shape) else shape
        indices_by_frame[frame].append(index)
    for indices in indices_by_frame.values():
        for start in range(0, len(indices), _MAX_BATCH_SIZE):
            yield indices[start : start + _MAX_BATCH_SIZE]


def run_rollouts(
    policy: PolicyLike,
    puzzles: Sequence[PuzzleLike],
    step_limit: int | None = None,
    template: Source | None = None,
    wrappers: Wrappers | None = None,
    deterministic: bool = True,
) -> list[Attempt]:
    """Run one episode on each puzzle, all in one vector env.

    Args:
        policy: The policy.
        puzzles: The puzzles, with their targets.
        step_limit: The step limit of each episode; -1 for none. The default depends on the frame.
        template: The source whose frame, tasks and kind of canvas the envs use.
        wrappers: The wrappers to apply; by default those that ``infer_wrappers`` returns.
        deterministic: Passed to ``policy.predict``.

    Returns:
        One attempt per puzzle, in order.

    Raises:
        ValueError: If the policy or its actions are invalid, or its training observations cannot
            be reproduced.
    """
    source = PuzzleList(puzzles, template)
    if wrappers is None:
        wrappers = infer_wrappers(policy, source)
    evaluation_envs = EvaluationEnvs(source, wrappers, step_limit)
    evaluation_envs.require_frozen_statistics()
    adapter = PolicyAdapter(policy, evaluation_envs, deterministic)
    observations = evaluation_envs.initial_observations
    is_running = np.ones(len(puzzles), bool)
    action_histories: list[list[object]] = [[] for _ in puzzles]
    attempts: dict[int, Attempt] = {}
    while is_running.any():
        actions = adapter.select_actions(observations, is_running)
        observations, _, terminated, truncated, _ = evaluation_envs.envs.step(actions)
        dones = terminated | truncated
        adapter.record_dones(dones)
        running_rows = np.flatnonzero(is_running).tolist()
        for row, action in zip(running_rows, actions[is_running].tolist(), strict=True):
            action_histories[row].append(action)
        for row in np.flatnonzero(is_running & dones).tolist():
            attempts[row] = Attempt(
                puzzle=source.puzzles[row],
                grid=evaluation_envs.get_grid(row),
                actions=action_histories[row],
                submitted=bool(terminated[row]),
            )
        is_running &= ~dones
    return [attempts[row] for row in range(len(puzzles))]


def get_initial_observations(
    puzzles: Sequence[PuzzleLike], wrappers: Wrappers, template: Source | None
) -> Observation:
    """Get the observations that ``reset`` returns for a list of puzzles.

    Args:
        puzzles: The N puzzles, with their targets.
        wrappers: The wrappers to apply, which must keep dict observations.
        template: The source whose frame, tasks and kind of canvas the envs use.

    Returns:
        A batch of N observations.
    """
    return EvaluationEnvs(PuzzleList(puzzles, template), wrappers).initial_observations
