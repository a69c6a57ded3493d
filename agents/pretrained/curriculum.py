"""The pretraining data: generated tasks of four kinds, and a sampler of batches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from agents.pretrained.augmentation import augment_pairs, sample_color_permutation
from agents.pretrained.batches import TaskBatch, build_task_batch
from agents.pretrained.random_tasks import INPUT_COUNT, generate_decision_list_tasks, sample_inputs
from o2arc_gym.families import PROGRAMS
from o2arc_gym.grids import MAX_SIDE, NUM_COLORS, Grid, Pair, find_most_frequent_color
from o2arc_gym.rearc.ids import HELD_OUT_IDS
from o2arc_gym.rearc.tasks import load_rearc_tasks
from o2arc_gym.registry import create_source, get_task
from o2arc_gym.symmetry import Symmetry
from o2arc_gym.tasks import ALL_TASKS

type TaskPairs = Sequence[Pair]
"""The (input, target) pairs of one task."""

KIND_PROBABILITIES = {"decision_lists": 0.45, "builtin": 0.07, "programs": 0.05, "rearc": 0.43}
"""The fraction of the training steps that uses each kind of task."""
_BUCKET_SIDES = (5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 30)
_PAIR_COUNTS = (3, 4, 4, 5, 6)  # pairs per task in a batch; sampled uniformly
_MAX_PAIR_COUNT = max(_PAIR_COUNTS)
_BLACK_BACKGROUND_PROBABILITY = 0.6
_TARGET_TRANSFORM_PROBABILITY = 0.08


def generate_tasks(seed: int, scale: float) -> dict[str, list[TaskPairs]]:
    """Generate the pretraining tasks, excluding the test tasks of the suite ``unseen-v0``.

    Args:
        seed: The seed of every generator.
        scale: The amount of data, relative to that of the shipped network. Time and memory are
            proportional to it.

    Returns:
        Tasks by the keys of ``KIND_PROBABILITIES``. Each task has at least six pairs.
    """
    rng = np.random.default_rng(seed)
    builtin_tasks = _sample_builtin_tasks(seed, int(2000 * scale) + INPUT_COUNT)
    program_tasks = _sample_program_tasks(seed, int(20_000 * scale + 1))
    rearc_tasks = list(_generate_rearc_tasks(rng, max(int(1200 * scale), 12)))
    decision_list_tasks: list[TaskPairs] = []
    for index in range(max(int(500 * scale), 1)):
        inputs = _sample_input_set(rng, index, builtin_tasks)
        decision_list_tasks += generate_decision_list_tasks(rng, inputs)
    # Seeded batches depend on the order of the keys.
    return {
        "builtin": builtin_tasks,
        "decision_lists": decision_list_tasks,
        "programs": program_tasks,
        "rearc": rearc_tasks,
    }


class Curriculum:
    """Samples the batch of each training step. Its tasks have one kind and one size bucket.

    Args:
        tasks_by_kind: The result of ``generate_tasks``.
        batch_cell_count: The approximate number of padded input cells per batch.
        seed: Determines, with the step, each batch.
        device: The device of the batches.
    """

    def __init__(
        self,
        tasks_by_kind: Mapping[str, Sequence[TaskPairs]],
        batch_cell_count: int,
        seed: int,
        device: torch.device | str,
    ) -> None:
        self._batch_cell_count = batch_cell_count
        self._seed = seed
        self._device = device
        self._buckets: dict[tuple[str, int], list[TaskPairs]] = defaultdict(list)
        for kind, tasks in tasks_by_kind.items():
            for pairs in tasks:
                self._buckets[kind, _find_bucket_side(pairs[-1])].append(pairs)
        weights = np.array(
            [
                KIND_PROBABILITIES[kind] * len(tasks) / len(tasks_by_kind[kind])
                for (kind, _), tasks in self._buckets.items()
            ]
        )
        self._probabilities = weights / weights.sum()

    def __call__(self, step: int) -> TaskBatch:
        """Return the augmented batch of ``step``, which depends on no earlier call."""
        rng = np.random.default_rng([self._seed, step])
        bucket_index = rng.choice(len(self._buckets), p=self._probabilities)
        (kind, side), tasks = list(self._buckets.items())[bucket_index]
        pair_count = rng.choice(_PAIR_COUNTS)
        task_count = max(round(self._batch_cell_count / (pair_count * side**2)), 1)
        batch_tasks = []
        for task_index in rng.integers(len(tasks), size=task_count):
            task = tasks[task_index]
            pairs = [task[index] for index in rng.choice(len(task), pair_count, replace=False)]
            if kind == "rearc" and rng.random() < _BLACK_BACKGROUND_PROBABILITY:
                pairs = [_set_black_background(pair) for pair in pairs]
            if rng.random() < _TARGET_TRANSFORM_PROBABILITY:
                target_symmetry = Symmetry(int(rng.integers(1, len(Symmetry))))
                pairs = [(input, target_symmetry.apply_to_grid(target)) for input, target in pairs]
            symmetry = int(rng.integers(len(Symmetry)))
            batch_tasks.append(augment_pairs(pairs, symmetry, sample_color_permutation(rng)))
        return build_task_batch(batch_tasks, device=self._device)


def _sample_builtin_tasks(seed: int, pair_count: int) -> list[TaskPairs]:
    """Sample each generator of ``o2arc_gym.tasks`` that is not modelled on an unseen test task."""
    unseen_ids = set(HELD_OUT_IDS["test"])
    tasks: list[TaskPairs] = []
    for name in ALL_TASKS:
        if unseen_ids.isdisjoint(get_task(name).real_tasks):
            puzzles = create_source(name).sample(pair_count, seed)
            tasks.append([(puzzle.input, puzzle.target) for puzzle in puzzles])
    return tasks


def _sample_program_tasks(seed: int, task_count: int) -> list[TaskPairs]:
    source = create_source(PROGRAMS.name)
    puzzles = source.sample(_MAX_PAIR_COUNT * task_count, seed, _MAX_PAIR_COUNT)
    pairs = [(puzzle.input, puzzle.target) for puzzle in puzzles]
    return [
        pairs[start : start + _MAX_PAIR_COUNT] for start in range(0, len(pairs), _MAX_PAIR_COUNT)
    ]


def _generate_rearc_tasks(rng: np.random.Generator, draw_count: int) -> Iterator[TaskPairs]:
    """Yield each RE-ARC task's pairs in groups of similar size, which minimizes padding.

    Each generator is called ``draw_count`` times. Its verifier is not run.
    """
    min_group_size = max(draw_count // 12, _MAX_PAIR_COUNT)
    for task in load_rearc_tasks():
        if task.name in HELD_OUT_IDS["test"]:
            continue
        pairs_by_side = defaultdict(list)
        for _ in range(draw_count):
            grids = task.generate(rng)
            if not grids:
                continue
            input = np.array(grids[0], np.uint8)
            target = np.array(grids[1], np.uint8)
            if max(*input.shape, *target.shape) <= MAX_SIDE and not np.array_equal(input, target):
                pairs_by_side[_find_bucket_side((input, target))].append((input, target))
        group: list[Pair] = []
        for side in sorted(pairs_by_side):
            group += pairs_by_side[side]
            if len(group) >= min_group_size:
                yield group
                group = []


def _sample_input_set(
    rng: np.random.Generator, index: int, builtin_tasks: Sequence[TaskPairs]
) -> list[Grid]:
    """Sample inputs for random decision lists: every third set from a task, the rest random."""
    if index % 3 == 2:
        task = builtin_tasks[int(rng.integers(len(builtin_tasks)))]
        return [task[pair_index][0] for pair_index in rng.permutation(len(task))[:INPUT_COUNT]]
    if index % 4 == 0:
        height, width = rng.integers(3, 11, 2).tolist()
        return sample_inputs(rng, (height, width))
    return sample_inputs(rng, (5, 5))


def _find_bucket_side(pair: Pair) -> int:
    """Return the smallest bucket side that contains both grids of ``pair``."""
    input, target = pair
    max_side = max(*input.shape, *target.shape)
    return next(side for side in _BUCKET_SIDES if side >= max_side)


def _set_black_background(pair: Pair) -> Pair:
    """Recolour the input's most frequent colour to black, unless the pair already has black.

    Most backgrounds in RE-ARC are coloured, whereas most in ARC are black.
    """
    input, target = pair
    if (input == 0).any() or (target == 0).any():
        return pair
    color_map = np.arange(NUM_COLORS, dtype=np.uint8)
    color_map[find_most_frequent_color(input)] = 0
    return color_map[input], color_map[target]
