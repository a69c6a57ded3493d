"""Named benchmarks: the data that a learner receives, and the puzzles that it is scored on."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Protocol, override

import numpy as np

import o2arc_gym
import traces
from o2arc_gym.evaluation.policies import PolicyLike
from o2arc_gym.families import DRAW, REARC
from o2arc_gym.grids import Pair
from o2arc_gym.rearc.ids import HELD_OUT_IDS, REARC_IDS
from o2arc_gym.rearc.tasks import LOW_YIELD_IDS
from o2arc_gym.registry import create_source
from o2arc_gym.sources.splits import is_in_split
from o2arc_gym.tasks import ALL_TASKS, PAPER_TASKS

_STITCH_TASKS = ("Tetris", "Stretch", "Gravity", "SortBars", "SwapCenter", "Distancing")
_HARDER_STITCH_SIDES = {"Gravity": 10, "SortBars": 6}  # solutions are longer at these sides
_SIZE_TASKS = ("DiagonalFlip", "Stretch", "Gravity", "Mirror", "Singles", "Outline")
_EASY_TASK_IDS = [task_id for task_id in REARC_IDS if task_id not in LOW_YIELD_IDS["easy"].split()]
_DEMONSTRATION_COUNT = 3


class Promptable(Protocol):
    """A trained model that creates a policy from a new task's demonstrations."""

    def prompted_with(self, pairs: Sequence[Pair], /) -> PolicyLike:
        """Return a policy for the task that the (input, target) ``pairs`` demonstrate."""
        ...


type Model = PolicyLike | Promptable
"""What a learner returns: a ``Promptable`` for ``UnseenTasks``, and otherwise a policy."""


@dataclass(frozen=True)
class BenchmarkTask:
    """One training dataset, and the puzzles on which the trained policy is scored.

    Attributes:
        env_name: The name of a generated task or of a family.
        tier: The dataset's tier.
        episode_count: The number of training episodes.
        sizes: The sides of the training grids; None for the env's default.
        experts: The indices of the experts that generate the data; None for all.
        test_sizes: The sides of the test grids; None for the env's default.
        puzzle_count: The total number of test puzzles, divided evenly among ``test_sizes``.
        max_steps: The step limit of a test episode; with ``strokes``, the limit per stroke.
        strokes: For Draw, the goal distances. Each distance has its own score.
        task_id: One task of a family that has task ids, such as ReARC.
    """

    is_task_sample: ClassVar[bool] = False
    """Whether the labels are a sample of tasks, so that an interval must cover new tasks."""

    env_name: str
    tier: str = "expert"
    _: KW_ONLY
    episode_count: int = 10_000
    sizes: tuple[int, ...] | None = None
    experts: tuple[int, ...] | None = None
    test_sizes: tuple[int, ...] | None = None
    puzzle_count: int = 1000
    max_steps: int = 200
    strokes: tuple[int, ...] | None = None
    task_id: str | None = None

    @property
    def name(self) -> str:
        """``task_id``, or else ``env_name`` followed by the side if there is exactly one."""
        if self.task_id:
            return self.task_id
        if self.sizes and len(self.sizes) == 1:
            return f"{self.env_name}-{self.sizes[0]}"
        return self.env_name

    def get_settings(self) -> dict[str, object]:
        """Return the fields that are not None, as result files store them.

        The keys are spelled out, so that renaming a field invalidates no stored run.
        """
        settings = {
            "env": self.env_name,
            "tier": self.tier,
            "episodes": self.episode_count,
            "sizes": self.sizes,
            "experts": self.experts,
            "test_sizes": self.test_sizes,
            "puzzles": self.puzzle_count,
            "max_steps": self.max_steps,
            "strokes": self.strokes,
            "task_id": self.task_id,
        }
        return {key: value for key, value in settings.items() if value is not None}

    def get_env_arguments(self, seed: int) -> dict[str, Any]:
        """Return the ``gym.make`` arguments that the dataset and the test puzzles share.

        Args:
            seed: The run's seed. A subclass can use it to give each seed a different env.
        """
        return {"tasks": self.task_id}

    def list_labels(self, split: str) -> list[str]:
        """Return the names of this task's scores on ``split``."""
        if self.strokes:
            return [f"{self.name}-{stroke_count}" for stroke_count in self.strokes]
        return [self.name]

    def generate_dataset(self, seed: int, split: str = "test") -> traces.Dataset:
        """Generate the training data.

        Args:
            seed: The run's seed.
            split: The split on which the run is scored.

        Returns:
            A dataset with no layout of ``split``, and with targets in rewarded episodes only.
        """
        dataset = traces.load(
            self.env_name,
            self.tier,
            episodes=self.episode_count,
            seed=seed,
            sizes=self.sizes,
            experts=self.experts,
            include_validation=True,
            **self.get_env_arguments(seed),
        )
        if split != "test":
            inputs = (dataset.get_puzzle(index).input for index in range(len(dataset)))
            is_held_out = np.array([is_in_split(grid, split) for grid in inputs])
            dataset = traces.Dataset(dataset[~is_held_out], dataset.info)
        return dataset.without_answers()

    def evaluate_policy(
        self,
        policy: Model,
        seed: int,
        split: str,
        *,
        stroke_count: int | None = None,
        evaluate: Callable[..., o2arc_gym.Result] | None = None,
    ) -> o2arc_gym.Result:
        """Roll out ``policy`` on the puzzles of all ``test_sizes``.

        Args:
            policy: The trained policy.
            seed: The run's seed, for ``get_env_arguments``. It does not seed the puzzles.
            split: "test" or "validation".
            stroke_count: One of ``strokes``.
            evaluate: A function with the signature of ``o2arc_gym.evaluate``, the default.

        Returns:
            One result with the attempts of all sizes.
        """
        run_protocol: Callable[..., o2arc_gym.Result] = evaluate or o2arc_gym.evaluate
        sizes = self.test_sizes or [None]
        results = [
            run_protocol(
                policy,
                self.env_name,
                self.puzzle_count // len(sizes),
                size=size,
                split=split,
                strokes=stroke_count,
                max_steps=self.max_steps * (stroke_count or 1),
                **self.get_env_arguments(seed),
            )
            for size in sizes
        ]
        attempts = [attempt for result in results for attempt in result.attempts]
        return replace(results[0], attempts=attempts)

    def measure_success_rates(self, model: Model, seed: int, split: str) -> dict[str, float]:
        """Score a trained model.

        Args:
            model: What the learner returned.
            seed: The run's seed.
            split: "test" or "validation".

        Returns:
            The success rate for each of ``list_labels(split)``.
        """
        rates = [
            self.evaluate_policy(model, seed, split, stroke_count=stroke_count).success_rate
            for stroke_count in self.strokes or [None]
        ]
        return dict(zip(self.list_labels(split), rates, strict=True))


@dataclass(frozen=True)
class UnseenTasks(BenchmarkTask):
    """Training on most RE-ARC tasks, and scoring on the held-out ones.

    ``episode_count`` and ``puzzle_count`` apply to each RE-ARC task.
    """

    is_task_sample: ClassVar[bool] = True

    @override
    def list_labels(self, split: str) -> list[str]:
        """Return the ids of the tasks that ``split`` holds out."""
        return [task_id for task_id in HELD_OUT_IDS[split] if task_id in _EASY_TASK_IDS]

    @override
    def generate_dataset(self, seed: int, split: str = "test") -> traces.Dataset:
        """Generate data from ``seed``, for the tasks outside ``split`` and the test split."""
        held_out_ids = HELD_OUT_IDS["test"] + HELD_OUT_IDS[split]
        task_ids = [task_id for task_id in _EASY_TASK_IDS if task_id not in held_out_ids]
        return traces.load(
            self.env_name,
            self.tier,
            episodes=self.episode_count * len(task_ids),
            seed=seed,
            tasks=task_ids,
            include_validation=True,
        )

    @override
    def measure_success_rates(self, model: Model, seed: int, split: str) -> dict[str, float]:
        """Prompt ``model`` with each held-out task's demonstrations, and score the policy.

        Args:
            model: What the learner returned.
            seed: Seeds the demonstrations.
            split: "test" or "validation".

        Returns:
            The success rate, by task id.

        Raises:
            ValueError: If ``model`` has no method ``prompted_with``.
        """
        if not hasattr(model, "prompted_with"):
            raise ValueError(
                f"train returned {type(model).__name__}; this suite requires an object whose "
                "prompted_with(pairs) takes a task's demonstrations and returns a policy"
            )
        rates = {}
        for task_id in self.list_labels(split):
            source = create_source(self.env_name, tasks=task_id, split="train")
            demonstrations = source.sample(_DEMONSTRATION_COUNT, seed)
            policy = model.prompted_with(
                [(np.array(input_grid), np.array(target)) for input_grid, target in demonstrations]
            )
            task = replace(self, task_id=task_id)
            rates[task_id] = task.evaluate_policy(policy, seed, split).success_rate
        return rates


SUITES: dict[str, list[BenchmarkTask]] = {
    "stitch-v0": [
        *(BenchmarkTask(name, "stitch", puzzle_count=500, max_steps=100) for name in _STITCH_TASKS),
        *(
            BenchmarkTask(
                name, "stitch", sizes=(side,), test_sizes=(side,), puzzle_count=500, max_steps=150
            )
            for name, side in _HARDER_STITCH_SIDES.items()
        ),
    ],
    "draw-v0": [
        BenchmarkTask(
            DRAW.name,
            "play",
            sizes=(side,),
            test_sizes=(side,),
            puzzle_count=250,
            max_steps=7 * side,
            strokes=(1, 2, 4, 8),
        )
        for side in (5, 10)
    ],
    "rearc-v0": [
        BenchmarkTask(REARC.name, "planned", puzzle_count=200, max_steps=600, task_id=task_id)
        for task_id in REARC_IDS[::25]
    ],
    "unseen-v0": [
        UnseenTasks(REARC.name, "planned", episode_count=100, puzzle_count=10, max_steps=2000)
    ],
    "low-data-v0": [BenchmarkTask(name, episode_count=100) for name in ALL_TASKS],
    "paper-v0": [BenchmarkTask(name, puzzle_count=2000, max_steps=100) for name in PAPER_TASKS],
    "all-v0": [BenchmarkTask(name) for name in ALL_TASKS],
    "mixed-v0": [BenchmarkTask(name, "mixed") for name in ALL_TASKS],
    "size-v0": [
        BenchmarkTask(
            name, sizes=(5, 6, 7), test_sizes=(9, 10, 11, 12), puzzle_count=400, max_steps=300
        )
        for name in _SIZE_TASKS
    ],
}
"""Each suite's tasks, by its full name. Several versions of a suite can coexist."""


def resolve_suite_name(suite: str) -> str:
    """Return the key of ``SUITES`` that ``suite`` refers to.

    Args:
        suite: A name in any letter case. Without a version, it refers to the latest.

    Raises:
        ValueError: If there is no such suite.
    """
    normalized_name = str(suite).strip().lower()
    if normalized_name in SUITES:
        return normalized_name
    versions = [name for name in SUITES if name.rpartition("-v")[0] == normalized_name]
    if not versions:
        raise ValueError(f"unknown suite {suite!r}; choose from {', '.join(SUITES)}")
    return max(versions, key=lambda name: int(name.rpartition("-v")[2]))


def list_score_labels(suite: str, split: str = "test") -> list[str]:
    """Return the names of all scores of ``suite`` on ``split``, in the order of its tasks."""
    return [label for task in SUITES[suite] for label in task.list_labels(split)]


def select_benchmark_tasks(
    suite: str, tasks: Sequence[str] | str | None = None
) -> list[BenchmarkTask]:
    """Select tasks of a suite by name.

    Args:
        suite: A key of ``SUITES``.
        tasks: Names in any letter case, or None for all. A name that is no task's ``name``
            selects every task with that ``env_name``: "Draw" selects Draw-5 and Draw-10.

    Returns:
        The selected tasks, in the suite's order.

    Raises:
        ValueError: If ``tasks`` is empty or contains an unknown name.
    """
    suite_tasks = SUITES[suite]
    if tasks is None:
        return suite_tasks
    names = {str(name).strip().lower() for name in ([tasks] if isinstance(tasks, str) else tasks)}
    task_names = {task.name.lower() for task in suite_tasks}
    env_names = names - task_names
    if not names or env_names - {task.env_name.lower() for task in suite_tasks}:
        choices = ", ".join(task.name for task in suite_tasks)
        raise ValueError(f"tasks is {tasks!r}; {suite} has {choices}")
    return [
        task
        for task in suite_tasks
        if task.name.lower() in names or task.env_name.lower() in env_names
    ]
