"""``arch="conv"``: a generic encoder whose cost is linear in cells. It reads padded batches.

Its input features are each cell's colours and its relation to the cursor, the pen, its neighbours'
PnP objects and the goal. None is specific to a task.
"""

import torch
from torch import Tensor, nn

from agents.config import EncoderConfig
from agents.encoders import (
    CELL_OUTPUT_SIZES,
    CELL_PLANES,
    MASKED,
    StateLogits,
    States,
    cell_planes,
    one_hot,
    split_state_logits,
)
from o2arc_gym.actions import NUM_ACTIONS, NUM_FIXED_MODES, Mode
from o2arc_gym.grids import NUM_COLORS

_PLANE_COUNT = CELL_PLANES + NUM_COLORS + 8
_GOAL_PLANE_COUNT = NUM_COLORS + 4


class ConvBlock(nn.Module):
    """A residual 3x3 convolution that also adds pooled row, column and grid features.

    Args:
        width: The number of channels.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.near = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.rows = nn.Linear(width, width, bias=False)
        self.cols = nn.Linear(width, width, bias=False)
        self.whole = nn.Linear(width, width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)  # The output projection.

    def forward(self, x: Tensor, canvas: Tensor) -> Tensor:
        """Transform (N, H, W, width) features. The (N, H, W, 1) ``canvas`` is 0 on padding."""
        y = self.norm(x).relu_() * canvas
        row_means = y.sum(2, keepdim=True) / canvas[:, :1].sum(2, keepdim=True)
        col_means = y.sum(1, keepdim=True) / canvas[:, :, :1].sum(1, keepdim=True)
        pooled = self.rows(row_means) + self.whole(_pool_maximum(y)[:, None, None])
        convolved = self.near(y.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x + self.mix((convolved + pooled + self.cols(col_means)).relu_())


def _pool_maximum(x: Tensor) -> Tensor:
    """Return each channel's maximum. ``max_pool2d`` has a far faster backward pass than amax."""
    return nn.functional.max_pool2d(x.permute(0, 3, 1, 2), x.shape[1:3]).flatten(1)


def compute_cursor_offsets(states: States) -> tuple[Tensor, Tensor]:
    """Return each cell's row offset and column offset from the cursor, both (N, H, W) int64."""
    grid = states.grid
    height, width = grid.shape[1:]
    row_offsets = torch.arange(height, device=grid.device) - states.cursor[:, None] // width
    col_offsets = torch.arange(width, device=grid.device) - states.cursor[:, None] % width
    return row_offsets[:, :, None].expand_as(grid), col_offsets[:, None, :].expand_as(grid)


def _compute_input_planes(states: States) -> Tensor:
    objects = states.objects
    row_offsets, col_offsets = compute_cursor_offsets(states)
    is_after_cursor = (row_offsets > 0) | (row_offsets == 0) & (col_offsets > 0)
    flags = [row_offsets > 0, row_offsets < 0, col_offsets > 0, col_offsets < 0, is_after_cursor]

    object_at_cursor = objects.flatten(1).gather(1, states.cursor[:, None])[:, :, None]
    padded_objects = nn.functional.pad(objects, (0, 1, 0, 1))
    object_below = padded_objects[:, 1:, :-1]
    object_to_right = padded_objects[:, :-1, 1:]
    for other_object in (object_at_cursor, object_below, object_to_right):
        flags.append((objects > 0) & (objects == other_object))

    planes = [cell_planes(states), one_hot(states.color, NUM_COLORS), torch.stack(flags, -1)]
    goal = states.goal
    if goal is not None:
        is_mismatch = goal != states.grid
        is_pen_color = goal == states.pen[:, None, None]
        goal_flags = [is_mismatch, is_pen_color, is_mismatch & is_pen_color, goal != states.under]
        planes += [one_hot(goal, NUM_COLORS), torch.stack(goal_flags, -1)]
    return torch.cat(planes, -1)


def _count_modes(config: EncoderConfig) -> int:
    return len(Mode) if config.resizable else NUM_FIXED_MODES


class BaseConvEncoder(nn.Module):
    """The layers that the fixed-canvas and the resizable encoder share.

    Args:
        config: Supplies ``width``, ``depth``, ``goals`` and ``resizable``.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        width = config.width
        plane_count = _PLANE_COUNT + _GOAL_PLANE_COUNT if config.goals else _PLANE_COUNT
        self.mode_count = _count_modes(config)
        self.stem = nn.Linear(plane_count, width)
        self.tools = nn.Embedding(self.mode_count + 2 * NUM_COLORS, width)
        self.blocks = nn.ModuleList(ConvBlock(width) for _ in range(config.depth))
        self.norm = nn.LayerNorm(width)
        self.pool = nn.Linear(4 * width, width)

    def embed_states(self, states: States, conditioning: Tensor | float) -> tuple[Tensor, Tensor]:
        """Compute the input of the first block.

        Args:
            states: N states.
            conditioning: Added to the cell embeddings; broadcastable to (N, cells, width).

        Returns:
            The (N, H, W, width) cell embeddings, and the (N, width) embedding of mode and pen.
        """
        pen_indices = self.mode_count + states.pen
        pen_color_indices = self.mode_count + NUM_COLORS + states.pen_color
        tools = self.tools(torch.stack([states.mode, pen_indices, pen_color_indices], 1)).sum(1)
        x = self.stem(_compute_input_planes(states)).flatten(1, 2) + conditioning + tools[:, None]
        return x.unflatten(1, states.grid.shape[1:]), tools

    def pool_features(self, states: States, x: Tensor) -> Tensor:
        """Pool (N, H, W, width) ``x`` over the canvas, cursor and selection, to (N, width)."""
        y = self.norm(x).relu_() * states.canvas[..., None].to(x.dtype)
        cursor = one_hot(states.cursor, states.grid[0].numel()).view_as(states.grid)
        masks = torch.stack([states.canvas, cursor, states.selection], 1).flatten(2).to(y.dtype)
        means = masks @ y.flatten(1, 2) / masks.sum(2, keepdim=True).clamp(min=1)
        return self.pool(torch.cat([means.flatten(1), _pool_maximum(y)], 1))


class ConvEncoder(BaseConvEncoder):
    """Encodes states of a fixed canvas as cell features and a summary."""

    def forward(self, states: States, conditioning: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Encode a padded batch.

        Args:
            states: N states.
            conditioning: Added to the cell embeddings; broadcastable to (N, cells, width).

        Returns:
            The (N, H, W, width) cell features, and the (N, width) summaries.
        """
        x, tools = self.embed_states(states, conditioning)
        canvas = states.canvas[..., None].to(x.dtype)
        for block in self.blocks:
            x = block(x, canvas)
        return x, self.pool_features(states, x) + tools


class BaseConvDecoder(nn.Module):
    """The layers that the fixed-canvas and the resizable decoder share.

    Args:
        config: The encoder's config.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.action = nn.Embedding(NUM_ACTIONS, config.width)
        self.block = ConvBlock(config.width)
        self.norm = nn.LayerNorm(config.width)
        self.next_cells = nn.Linear(config.width, sum(CELL_OUTPUT_SIZES))
        self.next_tools = nn.Linear(config.width, NUM_COLORS + _count_modes(config))

    def apply_actions(self, states: States, features: Tensor, actions: Tensor) -> Tensor:
        """Predict the (N, H, W, width) cell ``features`` that follow (N,) ``actions``."""
        canvas = states.canvas[..., None].to(features.dtype)
        return self.norm(self.block(features + self.action(actions)[:, None, None], canvas))

    def compute_logits(self, states: States, x: Tensor) -> StateLogits:
        """Project the result ``x`` of ``apply_actions`` to next-state logits."""
        canvas = states.canvas[..., None].to(x.dtype)
        mean = (x * canvas).sum((1, 2)) / canvas.sum((1, 2))
        logits = split_state_logits(self.next_cells(x.flatten(1, 2)), self.next_tools(mean))
        padding_bias = torch.where(states.canvas.flatten(1), 0.0, MASKED)
        return logits | {"cursor": logits["cursor"] + padding_bias}


class ConvDecoder(BaseConvDecoder):
    """Predicts the next state from a ``ConvEncoder``'s features and an action."""

    def forward(self, states: States, features: Tensor, actions: Tensor) -> StateLogits:
        """Map (N, H, W, width) ``features`` and (N,) ``actions`` to next-state logits."""
        return self.compute_logits(states, self.apply_actions(states, features, actions))
