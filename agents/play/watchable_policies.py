"""The policies that the Watch view offers for a puzzle, and their rollouts."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NotRequired, TypedDict

from scipy.special import softmax

import agents
import o2arc_gym
from agents.play.catalog import Entry
from agents.shipped import PROMPTED_AGENT_NAMES, list_shipped_agents
from o2arc_gym.actions import Action
from o2arc_gym.editor import Editor
from o2arc_gym.grids import unpad
from o2arc_gym.tasks.task import Task

_MAX_STEPS = 200
_MAX_PROMPTED_CELLS = 15 * 15  # attention is quadratic in cells, so larger grids take minutes


class RolloutStep(TypedDict):
    """One action; for a learned agent, also its 14 probabilities and its predicted next grid."""

    action: int
    probabilities: NotRequired[list[float]]
    imagined: NotRequired[list[list[int]] | None]


def find_generated_task(task_id: str) -> Task | None:
    """Return the generated task that has this id, or that is modelled on this real task."""
    tasks = map(o2arc_gym.get_task, o2arc_gym.list_task_names())
    return next((task for task in tasks if task_id in (task.id, *task.real_tasks)), None)


class WatchablePolicies:
    """The user's agent, the shipped agents, the scripted experts and the planner.

    Args:
        agent: The file of the user's agent, if any. It is loaded at once, to report errors early.
    """

    def __init__(self, agent: str | None = None) -> None:
        self._agent = agent
        self._load_agent = cache(lambda path: agents.load(path))  # imports torch on first use
        if agent:
            self._load_agent(agent)

    def list_rollouts(self, entry: Entry) -> dict[str, Callable[[], list[RolloutStep]]]:
        """Return a rollout function for each policy that can play ``entry``, by name."""
        puzzle = entry.puzzle
        task = find_generated_task(puzzle.task_id)
        rollouts: dict[str, Callable[[], list[RolloutStep]]] = {
            name: partial(self._run_agent, path, entry)
            for name, path in self._list_agent_files(entry, task).items()
        }
        if task is not None:
            for index in range(len(task.experts)):
                expert = partial(task.run_expert, puzzle.input, index)
                rollouts[f"scripted expert {index}"] = partial(_run_script, expert)
        if puzzle.target is not None:
            planner = partial(o2arc_gym.plan, puzzle.input, puzzle.target)
            rollouts["the planner, which sees the answer"] = partial(_run_script, planner)
        return rollouts

    def _list_agent_files(self, entry: Entry, task: Task | None) -> dict[str, Path | str]:
        shipped_paths = list_shipped_agents()
        paths: dict[str, Path | str] = {}
        if self._agent:
            paths["your agent"] = self._agent
        if task is not None and task.name in shipped_paths:
            paths["the task's agent"] = shipped_paths[task.name]
        cell_count = max(grid.size for grid in (entry.puzzle.input, *chain(*entry.demonstrations)))
        if entry.demonstrations and cell_count <= _MAX_PROMPTED_CELLS:
            paths |= {f"the agent {name}": shipped_paths[name] for name in PROMPTED_AGENT_NAMES}
        return paths

    def _run_agent(self, path: Path | str, entry: Entry) -> list[RolloutStep]:
        policy = self._load_agent(path)
        if policy.config.demonstrations:
            policy = policy.prompted_with(entry.demonstrations)
        editor = Editor(entry.puzzle.input, entry.puzzle.resizable)
        history = None
        steps: list[RolloutStep] = []
        for _ in range(_MAX_STEPS):
            decision = policy.decide(editor.observe(), history, imagine=True)
            history = decision.state
            action = int(decision.actions[0])
            editor.step(action)
            imagined = unpad(decision.imagined["grid"][0]).tolist() if decision.imagined else None
            probabilities = softmax(decision.logits[0]).tolist()
            steps.append({"action": action, "probabilities": probabilities, "imagined": imagined})
            if action == Action.END:
                break
        return steps


def _run_script(generate_actions: Callable[[], Sequence[int]]) -> list[RolloutStep]:
    return [{"action": int(action)} for action in generate_actions()]
