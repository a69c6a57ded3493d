"""The layers of ``FewShotNetwork``.

In shapes, T is the number of tasks, P the pairs per task, N = T * P, (H, W) the padded grid shape,
and D the feature width. Submodule and parameter names are stored keys: see ``network``.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from agents.config import HEAD_SIZE
from agents.encoders import MASKED, one_hot
from agents.networks.convolutions import ConvBlock
from agents.pretrained.cell_features import GROUPING_COUNT
from o2arc_gym.grids import EMPTY, MAX_SIDE, NUM_COLORS

SIDE_CLASS_COUNT = MAX_SIDE + 1
"""The classes of a predicted height or width: 0 to 30, of which 0 is masked."""
_ATTENTION_HEAD_COUNT = 2
_POINTER_HEAD_COUNT = 2
_SHAPE_RULE_COUNT = 4
_MAX_CONTEXT_CELLS = 64  # per pair
_GOLDEN_RATIO = 0.618034  # its multiples modulo 1 are a low-discrepancy sequence


def build_mlp(input_size: int, hidden_size: int, output_size: int) -> nn.Sequential:
    """Build an MLP with one ReLU hidden layer of ``hidden_size`` units."""
    return nn.Sequential(
        nn.Linear(input_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, output_size)
    )


class GroupPooling(nn.Module):
    """A residual layer that mean-pools features of size ``width`` over each of a cell's groups."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(GROUPING_COUNT * width, width, bias=False)  # output projection

    def forward(self, features: Tensor, group_labels: Tensor) -> Tensor:
        """Add a projection of each cell's group means to its features.

        Args:
            features: (N, H, W, D) features.
            group_labels: (N, H, W, ``GROUPING_COUNT``) labels. The mean of label 0 is set to zero.

        Returns:
            (N, H, W, D) features.
        """
        cells = self.norm(features).relu_().flatten(0, 2)
        means = []
        for labels in group_labels.flatten(0, 2).T:
            sizes = labels.bincount()[:, None]
            sums = cells.new_zeros(len(sizes), cells.shape[1]).index_add(0, labels, cells)
            is_group = torch.arange(len(sizes), device=cells.device)[:, None] > 0
            means.append((sums / sizes.clamp(min=1) * is_group).index_select(0, labels))
        return features + self.mix(torch.cat(means, 1)).view_as(features)


class AttentionContext(NamedTuple):
    """The cells that each pair attends to: K cells of each other pair, and one zero vector.

    Attributes:
        cell_indices: (N, K, 1) the flat indices of each pair's selected cells.
        other_pairs: (N, P - 1) the indices of the other pairs of the same task.
        attention_bias: (N, 1, 1, (P - 1) * K + 1) ``MASKED`` at padding and at pairs that are not
            context, and otherwise 0.
    """

    cell_indices: Tensor
    other_pairs: Tensor
    attention_bias: Tensor

    @classmethod
    def from_weights(cls, weights: Tensor, is_context: Tensor) -> Self:
        """Select cells deterministically, spread over the grid and favouring high weights.

        Args:
            weights: (N, H, W, 1) non-negative weights; 0 at padding.
            is_context: (T, P) whether the other pairs may read each pair.

        Returns:
            A context with K = min(64, H * W).
        """
        cell_count = weights[0].numel()
        jitter = torch.arange(cell_count, device=weights.device) * _GOLDEN_RATIO % 1
        priorities = (weights > 0) * (1 + jitter.view(weights.shape[1:]) * weights)
        selected_count = min(_MAX_CONTEXT_CELLS, cell_count)
        cell_indices = priorities.flatten(1).topk(selected_count, 1).indices[..., None]

        pair_count = is_context.shape[1]
        pair_indices = torch.arange(len(weights), device=weights.device)[:, None]
        task_starts = pair_indices - pair_indices % pair_count
        offsets = torch.arange(1, pair_count, device=weights.device)
        other_pairs = task_starts + (pair_indices + offsets) % pair_count

        is_readable = (_gather_cells(weights, cell_indices) > 0) & is_context.view(-1, 1, 1)
        attention_bias = _gather_pairs(MASKED * ~is_readable, other_pairs)
        return cls(cell_indices, other_pairs, attention_bias[:, None, None, :, 0])

    def select_cells(self, features: Tensor) -> Tensor:
        """Reduce (N, H, W, C) ``features`` to the (N, K, C) selected cells of the same pair."""
        return _gather_cells(features, self.cell_indices)

    def gather_other_pairs(self, selected: Tensor) -> Tensor:
        """Map (N, K, C) ``selected`` cells to each pair's (N, (P - 1) * K + 1, C) context."""
        return _gather_pairs(selected, self.other_pairs)


def _gather_cells(features: Tensor, cell_indices: Tensor) -> Tensor:
    return features.flatten(1, 2).gather(1, cell_indices.expand(-1, -1, features.shape[-1]))


def _gather_pairs(selected: Tensor, other_pairs: Tensor) -> Tensor:
    """Concatenate the other pairs' cells, and append a zero vector that is never masked."""
    gathered = selected.index_select(0, other_pairs.flatten()).unflatten(0, other_pairs.shape)
    return F.pad(gathered.flatten(1, 2), (0, 0, 0, 1))


class TaskConditioning(NamedTuple):
    """The inputs that every decoder block shares.

    Attributes:
        embedding: (N, 2 * D) each pair's task embedding, pooled over the other pairs.
        keys: (N, K, D) the input features of each pair's selected cells.
        values: (N, K, D) the features of those cells, encoded together with the pair's target.
        context: Which cells each pair attends to.
    """

    embedding: Tensor
    keys: Tensor
    values: Tensor
    context: AttentionContext


class CrossAttention(nn.Module):
    """Attention from each cell to the cells of the task's other pairs.

    The query and key projections start equal, so attention initially follows feature similarity.

    Args:
        width: D, the feature width.
        head_count: The number of heads. It divides ``width`` and the size of the values.
    """

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        nn.init.normal_(self.query.weight, std=width**-0.5)
        self.key.load_state_dict(self.query.state_dict())

    def forward(
        self, features: Tensor, keys: Tensor, values: Tensor, context: AttentionContext
    ) -> Tensor:
        """Average the other pairs' values for each cell.

        Args:
            features: (N, H, W, D) features of the querying cells.
            keys: (N, K, D) features of each pair's selected cells.
            values: (N, K, C) values of those cells. They are not projected.
            context: Which cells each pair attends to.

        Returns:
            (N, H, W, C) weighted averages.
        """
        keys = self.key(keys)
        queries = self.query(self.norm(features)).flatten(1, 2)
        keys = context.gather_other_pairs(keys)
        values = context.gather_other_pairs(values)
        attended = F.scaled_dot_product_attention(
            self._split_heads(queries),
            self._split_heads(keys),
            self._split_heads(values),
            context.attention_bias,
        )
        return attended.transpose(1, 2).reshape(*features.shape[:3], -1)

    def _split_heads(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, (self.head_count, -1)).transpose(1, 2)


class DecoderBlock(nn.Module):
    """FiLM by the task embedding, cross-attention and a convolution, on ``width`` channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.task = nn.Linear(2 * width, 2 * width)  # FiLM scale and shift
        self.recall = CrossAttention(width, _ATTENTION_HEAD_COUNT)
        self.value = nn.Linear(width, width, bias=False)  # value projection
        self.mix = nn.Linear(width, width, bias=False)  # output projection
        self.block = ConvBlock(width)
        nn.init.zeros_(self.task.weight)

    def forward(self, features: Tensor, mask: Tensor, conditioning: TaskConditioning) -> Tensor:
        """Update each cell's features from the other pairs and from its neighbours.

        Args:
            features: (N, H, W, D) features.
            mask: (N, H, W, 1) float mask, which is 0 at padding.
            conditioning: The encoding of the other pairs.

        Returns:
            (N, H, W, D) features.
        """
        scale, shift = self.task(conditioning.embedding)[:, None, None].chunk(2, -1)
        features = features * (1 + scale) + shift
        values = self.value(conditioning.values)
        attended = self.recall(features, conditioning.keys, values, conditioning.context)
        return self.block(features + self.mix(attended), mask)


class ShapeHead(nn.Module):
    """Classifies the output's height and width, from features of size ``width``.

    A length's logit is the sum of three terms: weighted votes of shape rules that are fitted to the
    other pairs, a penalty on its distance from a soft count of rows or columns, and a bounded bias.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.lines = nn.Linear(width, 2)  # logits that a cell's row, and its column, is counted
        self.head = build_mlp(
            3 * width, 2 * width, 2 * (2 * _SHAPE_RULE_COUNT + 4 + SIDE_CLASS_COUNT)
        )
        # The base weight of each result of _compute_shape_votes.
        self.gain = nn.Parameter(
            torch.tensor([2.0] * _SHAPE_RULE_COUNT + [4.0] * _SHAPE_RULE_COUNT + [0, 0])
        )

    def forward(
        self,
        features: Tensor,
        input_mask: Tensor,
        task_embedding: Tensor,
        sides: Tensor,
        pair_weights: Tensor,
    ) -> Tensor:
        """Compute the logits of each pair's output height and width.

        Args:
            features: (N, H, W, D) features that do not depend on the pair's own target.
            input_mask: (N, H, W, 1) True at the input's cells.
            task_embedding: (N, 2 * D) task embeddings.
            sides: (T, P, 4) as in ``TaskBatch``.
            pair_weights: (T, P, P) each pair's averaging weights over the other pairs.

        Returns:
            (N, 2, ``SIDE_CLASS_COUNT``) logits.
        """
        lengths = torch.arange(SIDE_CLASS_COUNT, device=features.device)
        votes = _compute_shape_votes(sides, pair_weights, lengths)
        features = self.norm(features).relu() * input_mask
        outputs = self.head(torch.cat([task_embedding, features.amax((1, 2))], 1))
        vote_weights, sharpness, count_offset, biases = outputs.unflatten(1, (2, -1)).split(
            [len(self.gain), 1, 1, SIDE_CLASS_COUNT], -1
        )
        line_probabilities = self.lines(features).sigmoid() * input_mask
        row_count = line_probabilities[..., 0].amax(2).sum(1)
        col_count = line_probabilities[..., 1].amax(1).sum(1)
        counts = torch.stack([row_count, col_count], 1)
        penalties = F.softplus(sharpness - 3) * (lengths - counts[..., None] - count_offset).abs()
        vote_logits = ((vote_weights + self.gain)[..., None] * votes).sum(2)
        # The biases are bounded; otherwise they would exclude lengths absent from pretraining.
        return vote_logits + 2 * biases.tanh() - 4 * penalties + MASKED * (lengths == 0)


def _compute_shape_votes(sides: Tensor, pair_weights: Tensor, lengths: Tensor) -> Tensor:
    """Compute (N, 2, 10, ``SIDE_CLASS_COUNT``) votes for each output side.

    Each other pair votes through four rules: its output side as a constant, its difference from the
    input's side, and its ratio to either input side. The ten results are the four vote fractions,
    four flags for unanimity, and one-hot encodings of the pair's own two input sides.
    """
    input_sides = sides[:, :, None, :2]
    other_inputs, other_outputs = sides[:, None].chunk(2, -1)
    by_ratio = input_sides * other_outputs / other_inputs
    by_transposed_ratio = input_sides.flip(-1) * other_outputs / other_inputs.flip(-1)
    by_constant = other_outputs.expand_as(by_ratio)
    by_difference = input_sides + other_outputs - other_inputs
    predictions = torch.stack([by_constant, by_difference, by_ratio, by_transposed_ratio], -1)
    # The indices are task, pair, other pair, axis, rule and side length.
    fractions = torch.einsum(
        "tpq,tpqars->tpars", pair_weights, (predictions[..., None] == lengths).float()
    )
    both_sides = torch.stack([input_sides[:, :, 0], input_sides[:, :, 0].flip(-1)], -1)
    is_input_side = both_sides[..., None] == lengths
    return torch.cat([fractions, fractions > 0.999, is_input_side], 3).flatten(0, 1)


class PointerHead(nn.Module):
    """Copies input colours by attention on features of size ``width`` and on relative position."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, _POINTER_HEAD_COUNT * HEAD_SIZE, bias=False)
        # Per head: a query, logits of each row offset and each column offset, and an output gain.
        self.query = nn.Linear(width, _POINTER_HEAD_COUNT * (HEAD_SIZE + 4 * MAX_SIDE + 1))

    def forward(self, features: Tensor, inputs: Tensor) -> Tensor:
        """Compute colour logits from the input cells that each output cell attends to.

        Args:
            features: (N, H, W, D) features, which give both the queries and the keys.
            inputs: (N, H, W) colours, padded with ``EMPTY``.

        Returns:
            (N, H, W, 10) logits.
        """
        pair_count, height, width = inputs.shape
        projected = self.query(features).view(pair_count, height, width, _POINTER_HEAD_COUNT, -1)
        projected = projected.permute(0, 3, 1, 2, 4)  # (N, heads, H, W, channels)
        queries, row_logits, col_logits, gains = projected.split(
            [HEAD_SIZE, 2 * MAX_SIDE, 2 * MAX_SIDE, 1], -1
        )
        rows = torch.arange(height, device=features.device)
        cols = torch.arange(width, device=features.device)
        index_shape = (*projected.shape[:4], -1)
        row_offsets = (rows - rows[:, None] + MAX_SIDE)[:, None].expand(index_shape)
        col_offsets = (cols - cols[:, None] + MAX_SIDE).expand(index_shape)
        row_logits = row_logits.gather(-1, row_offsets)
        col_logits = col_logits.gather(-1, col_offsets)

        keys = self.key(features).view(pair_count, height * width, _POINTER_HEAD_COUNT, -1)
        keys = keys.permute(0, 2, 3, 1)
        padding_bias = MASKED * (inputs == EMPTY).view(pair_count, 1, 1, -1)
        scores = queries.flatten(2, 3) @ keys / HEAD_SIZE**0.5 + padding_bias
        scores = scores + 2 * (row_logits[..., None] + col_logits[..., None, :]).view_as(scores)
        colors = scores.softmax(-1) @ one_hot(inputs % EMPTY, NUM_COLORS).flatten(1, 2)[:, None]
        logits = (4 * (1 + gains.flatten(2, 3)) * colors).sum(1)
        return logits.view(pair_count, height, width, -1)
