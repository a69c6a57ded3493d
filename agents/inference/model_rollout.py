"""The paper's protocol: the agent reads its own predicted states, and the editor is not stepped."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from agents.inference.policy import Policy
from o2arc_gym.actions import Action
from o2arc_gym.evaluation.evaluation_envs import EvaluationEnvs
from o2arc_gym.evaluation.evaluator import run_evaluation
from o2arc_gym.evaluation.results import Attempt, Result
from o2arc_gym.grids import unpad
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.sources.listed import PuzzleList
from o2arc_gym.sources.source import Source


def evaluate_imagined(
    policy: Policy,
    env_id: str,
    episodes: int | None = None,
    **options: Any,  # noqa: ANN401 (passed on unchanged)
) -> Result:
    """Evaluate by model rollouts: the grid that the agent predicts at ``end`` must be the target.

    Args:
        policy: An agent that predicts its next state.
        env_id: The env, or a task's name.
        episodes: The number of puzzles, which are those of ``o2arc_gym.evaluate``.
        **options: The other arguments of ``o2arc_gym.evaluate``, except for ``wrappers``.

    Returns:
        The success rate and each attempt.

    Raises:
        ValueError: If ``policy`` predicts no state, or the env or the agent is resizable.
    """
    if not isinstance(policy, Policy) or not policy.config.context:
        raise ValueError(
            f"policy is {policy!r}, but the imagined protocol needs an agent that predicts its "
            "next state, such as agent='dt' or 'bc'; use o2arc_gym.evaluate"
        )
    return run_evaluation(_run_model_rollouts, "imagined", policy, env_id, episodes, **options)


def _run_model_rollouts(
    policy: Policy,
    puzzles: Sequence[Puzzle],
    step_limit: int | None,
    template: Source,
    deterministic: bool,
) -> list[Attempt]:
    """Make one attempt at each puzzle. The env supplies only the first observation."""
    source = PuzzleList(puzzles, template)
    if source.resizable or policy.config.resizable:
        raise ValueError(
            "the imagined protocol is for a fixed canvas, but the env or the agent is resizable; "
            "use o2arc_gym.evaluate"
        )
    if step_limit is None or step_limit == -1:
        step_limit = source.step_limit
    observations = EvaluationEnvs(source, policy.wrappers).initial_observations
    state = None
    active_rows = np.arange(len(puzzles))
    final_grids = observations["grid"].copy()
    action_lists: list[list[int]] = [[] for _ in puzzles]
    for _ in range(step_limit):
        decision = policy.decide(observations, state, deterministic=deterministic, imagine=True)
        for row, action in zip(active_rows.tolist(), decision.actions.tolist(), strict=True):
            action_lists[row].append(action)
        is_active = decision.actions != Action.END
        active_rows = active_rows[is_active]
        state = policy.keep_rows(decision.state, is_active)
        observations = {**observations, **(decision.imagined or {})}  # Keeps the demonstrations.
        observations = {key: values[is_active] for key, values in observations.items()}
        final_grids[active_rows] = observations["grid"]
        if not len(active_rows):
            break
    return [
        Attempt(puzzle, unpad(grid), actions, actions[-1] == Action.END)
        for puzzle, grid, actions in zip(source.puzzles, final_grids, action_lists, strict=True)
    ]
