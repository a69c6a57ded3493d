"""Fine-tuning a copy of the network on one task's demonstrations, and voting on its outputs."""

import copy
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from agents.inference.painter import Painter
from agents.inference.validation import validate_effort, validate_pairs
from agents.networks.devices import use_one_thread
from agents.pretrained.augmentation import augment_pairs, sample_color_permutation
from agents.pretrained.batches import TaskBatch, build_task_batch
from agents.pretrained.network import FewShotNetwork, compute_loss
from agents.training import fit
from o2arc_gym.grids import (
    EMPTY,
    FloatArray,
    Grid,
    GridLike,
    Pair,
    compute_bounding_shape,
    validate_int,
)
from o2arc_gym.puzzles import Puzzle
from o2arc_gym.symmetry import SWAP_AXES, Symmetry

# Training is budgeted in padded cells. Each step's fixed overhead counts as extra cells.
_CELL_BUDGET = 150_000
_STEP_OVERHEAD_CELLS = 200
_BATCH_CELL_COUNT = 400
_MAX_PAIR_COUNT = 6
_LEARNING_RATE = 0.0004
# A batch uses only one of these groups, so that its grids need little padding.
_UPRIGHT_SYMMETRIES = range(SWAP_AXES)
_TRANSPOSING_SYMMETRIES = range(SWAP_AXES, len(Symmetry))


class VotedAnswer(NamedTuple):
    """A predicted output.

    Attributes:
        grid: The (H, W) colours.
        vote_fraction: The fraction of the votes that it received.
    """

    grid: Grid
    vote_fraction: float


class _LogProbabilities(NamedTuple):
    """The test pair's (V, H, W, 10) ``colors`` and (V, 2, 31) ``sides``, in V augmented views."""

    colors: FloatArray
    sides: FloatArray


@dataclass(frozen=True)
class Learner:
    """A few-shot agent that applies test-time training to a pretrained network.

    Attributes:
        network: The pretrained network. It is never modified.
        effort: A multiplier of the number of training steps, at most 1000; 0 for no training.
        seed: The seed of the data augmentation.

    Raises:
        ValueError: If ``effort`` or ``seed`` is invalid.
    """

    network: FewShotNetwork
    effort: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        validate_int(self.seed, "seed", 0)
        if self.effort != 0:
            validate_effort(self.effort)

    def prompted_with(self, pairs: Sequence[Puzzle | Sequence[GridLike]]) -> Painter:
        """Fine-tune a copy of the network on one task.

        Args:
            pairs: 1 to 16 (input, target) demonstrations.

        Returns:
            A policy that submits the output with the most votes.

        Raises:
            ValueError: If the number of pairs or a grid is invalid.
        """
        demonstrations = validate_pairs(pairs)
        network = train_on_demonstrations(self.network, demonstrations, self.effort, self.seed)

        def predict_output(input: Grid) -> Grid:
            return vote_on_answers(network, demonstrations, input, self.seed)[0].grid

        return Painter(predict_output)


@use_one_thread()
@torch.inference_mode(False)  # the caller may have disabled gradients
def train_on_demonstrations(
    network: FewShotNetwork, pairs: Sequence[Pair], effort: float, seed: int
) -> FewShotNetwork:
    """Fine-tune a copy of ``network`` on augmented demonstrations, with the leave-one-out loss.

    Args:
        network: The pretrained network. Not modified.
        pairs: The demonstrations. Each step uses at most six of them.
        effort: A multiplier of the number of steps, which is lower for larger grids.
        seed: The seed of the augmentations.

    Returns:
        The copy; with unchanged weights if the budget allows no step.
    """
    device = _get_device(network)
    pair_count = min(len(pairs), _MAX_PAIR_COUNT)
    padded_shape = compute_bounding_shape(grid.shape for pair in pairs for grid in pair)
    cells_per_view = pair_count * math.prod(padded_shape)
    view_count = max(_BATCH_CELL_COUNT // cells_per_view, 1)
    step_count = int(effort * _CELL_BUDGET / (view_count * cells_per_view + _STEP_OVERHEAD_CELLS))

    def sample_batch(step: int) -> TaskBatch:
        rng = np.random.default_rng([seed, step])
        group = _TRANSPOSING_SYMMETRIES if step % 2 else _UPRIGHT_SYMMETRIES
        symmetries = [group[index] for index in rng.integers(len(group), size=view_count)]
        subset = [pairs[index] for index in rng.permutation(len(pairs))[:pair_count]]
        views = [
            augment_pairs(subset, symmetry, sample_color_permutation(rng))
            for symmetry in symmetries
        ]
        return build_task_batch(views, device=device)

    network = copy.deepcopy(network)
    if step_count:
        fit(network, compute_loss, sample_batch, step_count, _LEARNING_RATE)
    return network


@use_one_thread()
@torch.inference_mode()
def check_held_out_predictions(network: FewShotNetwork, pairs: Sequence[Pair]) -> list[bool]:
    """Predict each demonstration from the others, without augmentation.

    Args:
        network: The network to evaluate.
        pairs: The demonstrations.

    Returns:
        For each pair, whether the output's shape and all its colours are correct.
    """
    tasks = build_task_batch([pairs], device=_get_device(network))
    logits = network(tasks)
    is_cell_correct = (logits.colors.argmax(-1) == tasks.targets) | (tasks.targets == EMPTY)
    is_shape_correct = (logits.sides.argmax(-1) == tasks.sides[..., 2:]).all(2)
    return (is_cell_correct.flatten(2).all(2) & is_shape_correct)[0].tolist()


@use_one_thread()
@torch.inference_mode()
def vote_on_answers(
    network: FewShotNetwork, pairs: Sequence[Pair], input: Grid, seed: int
) -> list[VotedAnswer]:
    """Predict the output for ``input`` by voting over augmented views of the task.

    The shape is predicted first. Then each of the eight rotations and reflections, with its own
    colour permutation, votes for one grid. The mean of their log-probabilities has a ninth vote.

    Args:
        network: The network to evaluate.
        pairs: The demonstrations. Only the last six are read.
        input: The (H, W) test input.
        seed: The seed of the colour permutations.

    Returns:
        The distinct outputs by decreasing votes, with ties broken by mean log-probability.
    """
    rng = np.random.default_rng(seed)
    pairs = pairs[-_MAX_PAIR_COUNT:]
    color_maps = [sample_color_permutation(rng) for _ in Symmetry]
    is_context = np.arange(len(pairs) + 1) < len(pairs)

    def predict_views(output_shape: tuple[int, ...], symmetries: range) -> _LogProbabilities:
        task = [*pairs, (input, np.zeros(output_shape, np.uint8))]
        views = [augment_pairs(task, symmetry, color_maps[symmetry]) for symmetry in symmetries]
        logits = network(build_task_batch(views, is_context, _get_device(network)))
        return _LogProbabilities(
            colors=logits.colors[:, -1].log_softmax(-1).cpu().numpy(),
            sides=logits.sides[:, -1].log_softmax(-1).cpu().numpy(),
        )

    upright = predict_views(input.shape, _UPRIGHT_SYMMETRIES)
    output_shape = tuple(upright.sides.sum(0).argmax(1))
    if output_shape != input.shape:
        upright = predict_views(output_shape, _UPRIGHT_SYMMETRIES)
    transposed = predict_views(output_shape, _TRANSPOSING_SYMMETRIES)
    view_log_probabilities = [
        _invert_augmentation(colors, output_shape, symmetry, color_maps[symmetry])
        for symmetry, colors in enumerate([*upright.colors, *transposed.colors])
    ]
    return _count_votes(view_log_probabilities, output_shape)


def _invert_augmentation(
    log_probabilities: FloatArray, shape: tuple[int, ...], symmetry: int, color_map: Grid
) -> FloatArray:
    """Map one view's padded (H, W, 10) predictions to (cell_count, 10) of the original task."""
    cell_indices = Symmetry(symmetry).apply_to_grid(np.arange(math.prod(shape)).reshape(shape))
    height, width = cell_indices.shape
    cells = log_probabilities[:height, :width, color_map].reshape(cell_indices.size, -1)
    return cells[cell_indices.argsort(None)]


def _count_votes(views: list[FloatArray], shape: tuple[int, ...]) -> list[VotedAnswer]:
    """Rank the argmax grids of each view's (cell_count, 10) log-probabilities and of their mean."""
    mean = np.mean(views, 0)
    votes = Counter(tuple(view.argmax(1)) for view in [mean, *views])
    cell_indices = np.arange(len(mean))
    ranked = sorted(votes, key=lambda colors: (-votes[colors], -mean[cell_indices, colors].sum()))
    return [
        VotedAnswer(np.array(colors, np.uint8).reshape(shape), votes[colors] / votes.total())
        for colors in ranked
    ]


def _get_device(network: FewShotNetwork) -> torch.device:
    return next(network.parameters()).device
