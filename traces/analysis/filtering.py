"""The paper's expert filter (Appendix F): short solutions with no single-cell edit and no cycle."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from o2arc_gym.actions import Action, Mode
from o2arc_gym.grids import Grid, unpad, validate_int
from traces.episode import Episode
from traces.logs.log import Log

DEFAULT_THRESHOLD = 6
"""The paper's maximum step count for DiagonalFlip. The paper sets one for each task."""
_SINGLE_CELL_MODES = (Mode.POINT, Mode.RESIZE)  # `fill` switches from RESIZE to POINT
_UNCOUNTED_TOOLS = ("start", "select", "submit")


class Rejection(NamedTuple):
    """A trace that the filter rejected.

    Attributes:
        trace: The log or episode.
        reasons: A description of each criterion that it violates.
    """

    trace: Log | Episode
    reasons: list[str]


@dataclass(frozen=True)
class Verdict[Trace: (Log, Episode)]:
    """The result of ``expert_filter``, in input order.

    Attributes:
        kept: The traces that meet every criterion.
        rejected: The other traces, with the reasons.
    """

    kept: list[Trace]
    rejected: list[Rejection]


class _Steps(NamedTuple):
    """The steps that the filter counts: the tool of each, and the grid after it."""

    initial_grid: Grid
    tools: list[str]
    grids: list[Grid]


def expert_filter[Trace: (Log, Episode)](
    traces: Iterable[Trace], threshold: int = DEFAULT_THRESHOLD
) -> Verdict[Trace]:
    """Keep the traces that succeed in few steps, with no single-cell edit and no cycle.

    Args:
        traces: Logs or episodes. A log's step is a use of a tool other than selecting or
            submitting. An episode's step is an action that changes the grid.
        threshold: The maximum number of steps.

    Returns:
        The kept and the rejected traces.

    Raises:
        ValueError: If ``threshold`` is not a positive integer, or a trace has another type.
    """
    kept = []
    rejected = []
    for trace in traces:
        violations = find_violations(trace, threshold)
        if violations:
            rejected.append(Rejection(trace, list(violations)))
        else:
            kept.append(trace)
    return Verdict(kept, rejected)


def find_violations(trace: Log | Episode, threshold: int = DEFAULT_THRESHOLD) -> dict[str, int]:
    """Find the criteria of ``expert_filter`` that a trace violates.

    Args:
        trace: A log or an episode.
        threshold: The maximum number of steps.

    Returns:
        For each violation's description, the 1-based step at which it first occurs.

    Raises:
        ValueError: If ``threshold`` is not a positive integer, or ``trace`` has another type.
    """
    validate_int(threshold, "threshold")
    if not isinstance(trace, Log | Episode):
        raise ValueError(f"trace has type {type(trace).__name__}; expected logs or episodes")
    steps = _extract_log_steps(trace) if isinstance(trace, Log) else _extract_episode_steps(trace)
    step_count = len(steps.tools)
    violations = {}
    if not trace.success:
        violations["no answer is known" if trace.target is None else "not solved"] = step_count
    if step_count > threshold:
        violations[f"too long: {step_count} steps, over {threshold}"] = threshold + 1
    if "edit" in steps.tools:
        step = steps.tools.index("edit") + 1
        violations[f"single-cell edit at step {step}"] = step
    return violations | _find_first_cycle(steps)


def _find_first_cycle(steps: _Steps) -> dict[str, int]:
    """Return the violation of the first step that changes the grid to an earlier one, if any."""
    previous_key = (steps.initial_grid.shape, steps.initial_grid.tobytes())
    last_visits = {previous_key: 0}
    for step, grid in enumerate(steps.grids, 1):
        key = (grid.shape, grid.tobytes())
        if key != previous_key and key in last_visits:
            return {f"cycle: step {step} returns to the grid of step {last_visits[key]}": step}
        last_visits[key] = step
        previous_key = key
    return {}


def find_step_ends(log: Log, episode: Episode) -> list[int]:
    """Align the filter's steps of a log with the actions of its episode.

    Args:
        log: The log.
        episode: The result of ``log.to_episode()``.

    Returns:
        For each step, the number of actions after which the episode shows that step's grid.
    """
    episode_grids = episode.observations["grid"]
    action_counts = []
    action_count = 0
    for grid in _extract_log_steps(log).grids:
        while not np.array_equal(unpad(episode_grids[action_count]), grid):
            action_count += 1
        action_counts.append(action_count)
    return action_counts


def _extract_log_steps(log: Log) -> _Steps:
    """Return the counted tool uses. Copying the input at the start is not one."""
    events = [event for event in log.events if event.tool not in _UNCOUNTED_TOOLS]
    initial_grid = log.events[0].grid if log.events[0].tool == "start" else log.input
    if events and events[0].tool == "copy_input":
        initial_grid = events.pop(0).grid
    return _Steps(
        initial_grid,
        tools=[event.tool for event in events],
        grids=[event.grid for event in events],
    )


def _extract_episode_steps(episode: Episode) -> _Steps:
    """Return the actions that change the grid. The others only set their arguments."""
    grids = episode.observations["grid"]
    times = np.flatnonzero((grids[1:] != grids[:-1]).any(axis=(1, 2)))
    is_single_cell = np.isin(episode.observations["mode"][times], _SINGLE_CELL_MODES)
    edit_mask = (episode.actions[times] == Action.FILL) & is_single_cell
    return _Steps(
        grids[0],
        tools=["edit" if is_edit else "other" for is_edit in edit_mask],
        grids=list(grids[times + 1]),
    )
