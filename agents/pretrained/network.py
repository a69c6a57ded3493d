"""The few-shot network and its loss. Each pair predicts its output from the task's other pairs.

A cell's *sources* are its S = ``CANDIDATE_COUNT`` + 10 candidate and constant colours. Each source
adds a logit to its colour. That logit depends on the source's accuracy in the other pairs, both
overall and at similar cells. A pointer attention over the input adds further logits.

In shapes, T is the number of tasks, P the pairs per task, N = T * P, (H, W) the padded grid shape,
and D the feature width.

The names of submodules and parameters are keys in network files. ``.resume`` files also store them
in optimizer keys and in a hash of the initial weights, which no key mapping can migrate. They are
therefore fixed, and comments explain them. Seeded results depend on their order.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agents.encoders import MASKED, init_embeddings, one_hot
from agents.networks.convolutions import ConvBlock
from agents.pretrained.batches import TaskBatch
from agents.pretrained.cell_features import CANDIDATE_COUNT, COUNT_FEATURE_COUNT
from agents.pretrained.layers import (
    SIDE_CLASS_COUNT,
    AttentionContext,
    CrossAttention,
    DecoderBlock,
    GroupPooling,
    PointerHead,
    ShapeHead,
    TaskConditioning,
    build_mlp,
)
from o2arc_gym.grids import EMPTY, NUM_COLORS

_SOURCE_COUNT = CANDIDATE_COUNT + NUM_COLORS
_ACCURACY_FEATURE_COUNT = 10  # see _CellMasks.compute_source_accuracies
_GATE_COUNT = 8
_ENCODER_BLOCK_COUNT = 2
_DECODER_BLOCK_COUNT = 3
# The position embedding has four tables: input rows, input columns, output rows, output columns.
_POSITION_TABLE_SIZE = 4 * SIDE_CLASS_COUNT
_INPUT_TABLE = 0
_OUTPUT_TABLE = 2


class Logits(NamedTuple):
    """The network's leave-one-out predictions.

    Attributes:
        colors: (T, P, H, W, 10) colour logits. They depend on the shape of the pair's own target,
            but not on its colours.
        sides: (T, P, 2, 31) logits of the output's height and width. They do not depend on the
            pair's own target.
    """

    colors: Tensor
    sides: Tensor


class _CellMasks:
    """Per-cell comparisons of the inputs, targets and sources of N flattened ``pairs``.

    Attributes:
        is_input: (N, H, W, 1) True at the input's cells.
        is_output: (N, H, W, 1) True at the target's cells.
        is_changed: (N, H, W, 1) True at target cells that differ from the input.
        is_foreground: (N, H, W, 1) True at target cells that differ from the background.
        canvas: (N, H, W, 1) float mask of the smallest rectangle that contains both grids.
        source_colors: (N, H, W, S) each source's colour.
        source_is_correct: (N, H, W, S) whether it equals the target.
        source_equals_input: (N, H, W, S) whether it equals the input.
        source_is_foreground: (N, H, W, S) whether it differs from the background.
        input_one_hot: (N, H, W, 10) the input's colour; all False at padding.
    """

    def __init__(self, pairs: TaskBatch) -> None:
        inputs = pairs.inputs[..., None]
        targets = pairs.targets[..., None]
        background = pairs.background[..., None]
        self.is_input = inputs != EMPTY
        self.is_output = targets != EMPTY
        self.is_changed = self.is_output & (targets != inputs)
        self.is_foreground = self.is_output & (targets != background)
        is_occupied = self.is_input | self.is_output
        self.canvas = (is_occupied.any(2, keepdim=True) & is_occupied.any(1, keepdim=True)).float()
        constants = torch.arange(NUM_COLORS, device=inputs.device).expand(*pairs.inputs.shape, -1)
        self.source_colors = torch.cat([pairs.output_candidates, constants], -1)
        self.source_is_correct = self.source_colors == targets
        self.source_equals_input = self.source_colors == inputs
        self.source_is_foreground = self.source_colors != background
        self.input_one_hot = self.source_equals_input[..., CANDIDATE_COUNT:] & self.is_input

    def compute_source_accuracies(self) -> Tensor:
        """Compute five accuracies of each source in each pair.

        The first four are on all target cells, the changed cells, the source's foreground and the
        target's foreground. The fifth is that of the source's foreground mask.

        Returns:
            (N, S, 10) the accuracies scaled to [-1, 1], then flags for those that are perfect.
        """
        subsets = [
            self.is_output,
            self.is_changed,
            self.is_output & self.source_is_foreground,
            self.is_foreground,
        ]
        matches = [self.source_is_correct & subset for subset in subsets]
        subsets.append(self.is_output)
        matches.append(self.is_output & (self.source_is_foreground == self.is_foreground))
        totals = torch.stack([mask.sum((1, 2)).expand(-1, _SOURCE_COUNT) for mask in subsets], -1)
        accuracies = torch.stack([mask.sum((1, 2)) for mask in matches], -1) / totals.clamp(min=1)
        return torch.cat([2 * accuracies - 1, accuracies == 1], -1)

    def compute_color_change_rates(self) -> Tensor:
        """Return (N, 10, 2): whether each colour is in the input, and the fraction that changes."""
        cell_counts = self.input_one_hot.sum((1, 2))
        changed_counts = (self.input_one_hot & self.is_changed).sum((1, 2))
        return torch.stack([cell_counts > 0, changed_counts / cell_counts.clamp(min=1)], -1)


class _OtherPairs:
    """Pools per-pair values over each pair's context: the other readable pairs of its task.

    Attributes:
        is_readable: (T, P, P) whether each pair may read each other pair.
        weights: (T, P, P) uniform weights over the readable pairs; all 0 if there is none.
    """

    def __init__(self, is_context: Tensor) -> None:
        is_self = torch.eye(is_context.shape[1], device=is_context.device).bool()
        self.is_readable = is_context[:, None] & ~is_self
        self.weights = self.is_readable / self.is_readable.sum(2, keepdim=True).clamp(min=1)

    def compute_mean(self, values: Tensor) -> Tensor:
        """Return the mean of (N, ...) ``values`` over each pair's context, in the same shape."""
        return (self.weights @ values.view(*self.weights.shape[:2], -1)).view(values.shape)

    def compute_minimum(self, values: Tensor) -> Tensor:
        """Return the (T, P, C) minimum of (N, C) ``values``; about 1e4 for an empty context."""
        values = values.unflatten(0, self.weights.shape[:2])[:, None]
        return (values - MASKED * ~self.is_readable[..., None]).amin(2)


class FewShotNetwork(nn.Module):
    """Predicts each pair's output shape and colours from its input and the task's other pairs.

    Args:
        width: D, the feature width.
        features: If False, the hand-engineered features are removed by
            ``TaskBatch.ablate_features``.

    Attributes:
        config: The constructor's arguments, which a network file stores.
    """

    def __init__(self, width: int = 64, features: bool = True) -> None:
        super().__init__()
        self.config = {"width": width, "features": features}
        # The input encoder: a per-cell projection, position embeddings and convolutions.
        self.stem = nn.Linear(NUM_COLORS + 2 * CANDIDATE_COUNT + COUNT_FEATURE_COUNT + 6, width)
        self.lines = nn.Embedding(4 * _POSITION_TABLE_SIZE, width)
        self.reading = nn.ModuleList(ConvBlock(width) for _ in range(_ENCODER_BLOCK_COUNT))
        # Group pooling for the input encoder, and for the decoder.
        self.groups = nn.ModuleList(GroupPooling(width) for _ in range(2))
        # The pair encoder: a projection of the comparisons with the target, and a convolution.
        self.change = nn.Linear(2 * _SOURCE_COUNT + 4, width)
        self.explaining = ConvBlock(width)
        self.key_norm = nn.LayerNorm(width)
        self.value_norm = nn.LayerNorm(width)
        self.norm = nn.LayerNorm(width)  # before the output heads
        self.pair = build_mlp(4 * width, 2 * width, width)  # pooled cells to a pair embedding
        # The source scorer: an embedding of each source, a projection of its accuracies, and the
        # output layer. The scores are three groups of _GATE_COUNT: unconditional logits, logits
        # for where the source is foreground, and logits for selecting the best sources.
        self.kinds = nn.Embedding(_SOURCE_COUNT, 4 * _GATE_COUNT)
        self.record = nn.Linear(_ACCURACY_FEATURE_COUNT, 4 * _GATE_COUNT)
        self.merit = nn.Linear(4 * _GATE_COUNT, 3 * _GATE_COUNT)
        # The task encoder: pooled pair embeddings and source scores to a task embedding.
        self.task = build_mlp(2 * width + 2 * _SOURCE_COUNT, 2 * width, 2 * width)
        # A task-specific colour embedding, from each colour's accuracies and change rate.
        self.fates = nn.Linear(_ACCURACY_FEATURE_COUNT + 2, width, bias=False)
        # A projection of the output cells' candidate features.
        self.canvas = nn.Linear(CANDIDATE_COUNT + 2 * _GATE_COUNT + 2, width, bias=False)
        # The decoder blocks.
        self.steps = nn.ModuleList(DecoderBlock(width) for _ in range(_DECODER_BLOCK_COUNT))
        # The output heads. ``recall`` retrieves each source's accuracy at similar cells, and
        # ``votes`` gives per-cell source logits and gates.
        self.shape = ShapeHead(width)
        self.pointer = PointerHead(width)
        self.recall = CrossAttention(width, 1)
        self.votes = nn.Linear(width, _SOURCE_COUNT + 2 * _GATE_COUNT + 1)
        init_embeddings(self)

    def forward(self, tasks: TaskBatch) -> Logits:
        """Return the leave-one-out ``Logits`` of every pair of ``tasks``."""
        if not self.config["features"]:
            tasks = tasks.ablate_features()
        pairs = TaskBatch(*(tensor.flatten(0, 1) for tensor in tasks))
        other_pairs = _OtherPairs(tasks.is_context)
        masks = _CellMasks(pairs)

        # Encode each pair separately.
        input_features = self._encode_inputs(pairs, masks.is_input.float())
        output_positions = self._embed_positions(pairs.sides[:, 2:], masks.canvas, _OUTPUT_TABLE)
        pair_features, pair_embeddings = self._encode_pairs(
            input_features + output_positions, masks
        )

        # Summarize the other pairs for each pair.
        accuracies = other_pairs.compute_mean(masks.compute_source_accuracies())
        source_scores = self.merit((self.record(2 * accuracies) + self.kinds.weight).relu())
        task_embeddings = self._encode_tasks(pair_embeddings, source_scores, other_pairs)
        change_rates = other_pairs.compute_mean(masks.compute_color_change_rates())
        color_embeddings = self.fates(
            torch.cat([accuracies[:, CANDIDATE_COUNT:], change_rates], -1)
        )
        cell_weights = masks.canvas * (1 + 4 * masks.is_changed + 2 * masks.is_foreground)
        context = AttentionContext.from_weights(cell_weights, tasks.is_context)
        conditioning = TaskConditioning(
            embedding=task_embeddings,
            keys=context.select_cells(self.key_norm(input_features)),
            values=context.select_cells(pair_features),
            context=context,
        )

        # Predict the output shape, before any feature depends on the pair's own target shape.
        cell_colors = masks.input_one_hot.float().flatten(1, 2) @ color_embeddings
        features = input_features + cell_colors.view_as(input_features)
        features = self.steps[0](features, masks.is_input.float(), conditioning)
        side_logits = self.shape(
            features, masks.is_input, task_embeddings, tasks.sides, other_pairs.weights
        )

        # Predict the colours, given the target shape.
        candidate_features = _summarize_candidates(masks, source_scores)
        features = features * masks.is_input + output_positions + self.canvas(candidate_features)
        features = self.groups[1](features, pairs.group_labels)
        for block in self.steps[1:]:
            features = block(features, masks.canvas, conditioning)
        local_advantages = self._retrieve_advantages(features, masks, conditioning)
        features = self.norm(features)
        source_logits = self._score_sources(features, source_scores, local_advantages, masks)
        color_logits = self.pointer(features, pairs.inputs)
        color_logits = color_logits.scatter_add(-1, masks.source_colors, source_logits / 2)
        batch_shape = tasks.is_context.shape
        return Logits(color_logits.unflatten(0, batch_shape), side_logits.unflatten(0, batch_shape))

    def _embed_positions(self, shapes: Tensor, mask: Tensor, first_table: int) -> Tensor:
        """Embed each cell's row and column, counted from both ends of grids of (N, 2) ``shapes``.

        The result is (N, H, W, D), where H and W are those of the (N, H, W, 1) ``mask``.
        """
        embeddings = []
        for axis, padded_side in enumerate(mask.shape[1:3]):
            from_start = torch.arange(padded_side, device=shapes.device).expand(len(shapes), -1)
            from_end = shapes[:, axis, None] - from_start + 3 * SIDE_CLASS_COUNT
            indices = torch.stack([from_start, from_end], -1)
            table_start = _POSITION_TABLE_SIZE * (first_table + axis)
            embeddings.append(self.lines(indices + table_start).sum(2))
        row_embeddings, col_embeddings = embeddings
        return row_embeddings[:, :, None] + col_embeddings[:, None]

    def _encode_inputs(self, pairs: TaskBatch, input_mask: Tensor) -> Tensor:
        """Compute (N, H, W, D) features of each input alone."""
        rows = torch.arange(input_mask.shape[1], device=input_mask.device)
        cols = torch.arange(input_mask.shape[2], device=input_mask.device)
        # Twice the offset from the centre of the input.
        row_offsets = 2 * rows[:, None] + 1 - pairs.sides[:, :1, None]
        col_offsets = 2 * cols + 1 - pairs.sides[:, 1:2, None]
        flags = torch.broadcast_tensors(
            pairs.inputs == pairs.background,
            row_offsets > 0,
            col_offsets > 0,
            row_offsets == col_offsets,
            row_offsets == -col_offsets,
            (row_offsets == 0) | (col_offsets == 0),
        )
        planes = [
            one_hot(pairs.inputs % EMPTY, NUM_COLORS),
            pairs.input_candidates == pairs.inputs[..., None],
            pairs.input_candidates == pairs.background[..., None],
            pairs.count_features,
            torch.stack(flags, -1),
        ]
        features = self.stem(torch.cat(planes, -1))
        features = features + self._embed_positions(pairs.sides[:, :2], input_mask, _INPUT_TABLE)
        features = self.reading[0](features * input_mask, input_mask)
        features = self.groups[0](features, pairs.group_labels)
        return self.reading[1](features, input_mask) * input_mask

    def _encode_pairs(self, features: Tensor, masks: _CellMasks) -> tuple[Tensor, Tensor]:
        """Encode each input with its target, as (N, H, W, D) features and an (N, D) embedding."""
        flags = [
            masks.source_is_correct,
            masks.source_is_correct & masks.is_changed,
            masks.is_changed,
            masks.is_foreground,
            masks.is_output,
            masks.is_input,
        ]
        features = features + self.change(torch.cat(flags, -1).float())
        features = self.value_norm(self.explaining(features, masks.canvas))
        is_erased = masks.is_changed & ~masks.is_foreground
        regions = torch.cat([masks.canvas, masks.is_changed, is_erased], -1).flatten(1, 2).mT
        region_sizes = regions.sum(2, keepdim=True).clamp(min=1)
        means = (regions @ features.flatten(1, 2) / region_sizes).flatten(1)
        maxima = (features.relu() * masks.canvas).amax((1, 2))
        return features, self.pair(torch.cat([means, maxima], 1))

    def _encode_tasks(
        self, pair_embeddings: Tensor, source_scores: Tensor, other_pairs: _OtherPairs
    ) -> Tensor:
        """Pool the other pairs into an (N, 2 * D) task embedding for each pair."""
        minima = other_pairs.compute_minimum(pair_embeddings)
        means = other_pairs.compute_mean(pair_embeddings)
        minima = minima.clamp(max=8).flatten(0, 1)  # bounds the value of an empty context
        return self.task(torch.cat([means, minima, source_scores[..., -2:].flatten(1)], 1))

    def _retrieve_advantages(
        self, features: Tensor, masks: _CellMasks, conditioning: TaskConditioning
    ) -> Tensor:
        """Estimate (N, H, W, S) how much each source outperforms the input at similar cells."""
        advantages = masks.source_is_correct.float() - masks.source_equals_input.float()
        advantages = conditioning.context.select_cells(advantages * masks.is_output)
        return self.recall(features, conditioning.keys, advantages, conditioning.context)

    def _score_sources(
        self, features: Tensor, source_scores: Tensor, local_advantages: Tensor, masks: _CellMasks
    ) -> Tensor:
        """Compute (N, H, W, S) logits from the cell, the gated task scores and the advantages."""
        cell_logits, gates, foreground_gates, advantage_gain = self.votes(features).split(
            [_SOURCE_COUNT, _GATE_COUNT, _GATE_COUNT, 1], -1
        )
        scores, foreground_scores = source_scores[:, None, :, : 2 * _GATE_COUNT].mT.chunk(2, 2)
        logits = cell_logits / 2 + (gates + 0.5) @ scores
        logits = logits + masks.source_is_foreground * (foreground_gates @ foreground_scores)
        return logits + (1 + advantage_gain) * local_advantages


def _summarize_candidates(masks: _CellMasks, source_scores: Tensor) -> Tensor:
    """Describe each output cell by its candidates, and by soft selections of the best sources."""
    selection = (4 * source_scores[..., 2 * _GATE_COUNT :]).softmax(1)[:, None]
    planes = [
        masks.source_is_foreground[..., :CANDIDATE_COUNT],
        masks.source_is_foreground.float() @ selection,
        masks.source_equals_input.float() @ selection,
        masks.is_output,
        masks.is_input,
    ]
    return torch.cat(planes, -1)


def compute_loss(network: FewShotNetwork, tasks: TaskBatch) -> dict[str, Tensor]:
    """Compute the leave-one-out loss, in float32.

    Args:
        network: The network to evaluate.
        tasks: A batch in which every target is known.

    Returns:
        Two scalars. "cells" is the mean over pairs of ``log1p(summed cell cross-entropy / 4)``,
        which down-weights high-loss pairs. "sides" is half the mean cross-entropy of the output's
        height and width.
    """
    with torch.autocast(tasks.inputs.device.type, enabled=False):  # bfloat16 is no faster here
        logits = network(tasks)
    cell_losses = F.cross_entropy(
        logits.colors.flatten(0, 3), tasks.targets.flatten(), ignore_index=EMPTY, reduction="none"
    )
    pair_losses = cell_losses.view(tasks.is_context.numel(), -1).sum(1)
    return {
        "cells": (pair_losses / 4).log1p().mean(),
        "sides": F.cross_entropy(logits.sides.flatten(0, 2), tasks.sides[..., 2:].flatten()) / 2,
    }
