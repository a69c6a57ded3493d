"""``arch="conv"`` for a resizable editor, whose canvas need not have the input's shape.

Its extra input features are the bounds of the input and the canvas, each cell's row and column, and
which cells have the input's most frequent colour. An intermediate layer predicts each cell of the
answer, and the last two blocks read how that prediction relates to the grid, the pen and the
cursor. No feature is specific to a task.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from agents.config import EncoderConfig
from agents.encoders import StateLogits, States
from agents.networks.convolutions import BaseConvDecoder, BaseConvEncoder, compute_cursor_offsets
from o2arc_gym.grids import MAX_SIDE, NUM_COLORS

_BLOCKS_AFTER_PREDICTION = 2
_SIDE_CLASS_COUNT = MAX_SIDE + 1
_REGION_COUNT = 7
_COUNT_SCALE = 8


class ResizableFeatures(NamedTuple):
    """The per-cell output of a ``ResizableEncoder``.

    Attributes:
        cells: (N, H, W, width) features.
        answer_logits: (N, H, W, 10) logits of each cell's palette index in the answer.
    """

    cells: Tensor
    answer_logits: Tensor


class ResizableEncoder(BaseConvEncoder):
    """Encodes states of a resizable canvas, and predicts the answer.

    Args:
        config: A config with ``resizable=True``.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        width = config.width
        self.edges = nn.Linear(6, width, bias=False)
        # Six tables: the four sides, a cell's row, and its column.
        self.numbers = nn.Embedding(6 * _SIDE_CLASS_COUNT, width)
        self.guess = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, NUM_COLORS))
        self.work = nn.Linear(2 * _REGION_COUNT, width, bias=False)  # Projects mismatch features.

    def forward(
        self, states: States, conditioning: Tensor | float = 0.0
    ) -> tuple[ResizableFeatures, Tensor]:
        """Encode a padded batch.

        Args:
            states: N states that have ``sides`` and ``background``.
            conditioning: Added to the cell embeddings; broadcastable to (N, cells, width).

        Returns:
            The per-cell features, and the (N, width) summaries.
        """
        assert states.sides is not None
        assert states.background is not None
        x, tools = self.embed_states(states, conditioning)
        rows = torch.arange(x.shape[1], device=x.device)
        cols = torch.arange(x.shape[2], device=x.device)
        input_height, input_width, height, width = states.sides[:, :, None, None].unbind(1)
        is_on_canvas = (rows[:, None] < height) & (cols < width)
        flags = [
            (rows[:, None] < input_height) & (cols < input_width),
            is_on_canvas,
            (rows[:, None] == height - 1) & is_on_canvas,
            (cols == width - 1) & is_on_canvas,
            states.input == states.background,
            states.grid == states.background,
        ]
        table_offsets = _SIDE_CLASS_COUNT * torch.arange(4, device=x.device)
        sides = self.numbers(states.sides + table_offsets).sum(1)
        x = x + self.edges(torch.stack(flags, -1).float()) + sides[:, None, None]
        x = x + self.numbers(rows + 4 * _SIDE_CLASS_COUNT)[:, None]
        x = x + self.numbers(cols + 5 * _SIDE_CLASS_COUNT)

        canvas = states.canvas[..., None].to(x.dtype)
        prediction_depth = max(len(self.blocks) - _BLOCKS_AFTER_PREDICTION, 0)
        for block in self.blocks[:prediction_depth]:
            x = block(x, canvas)
        answer_logits = self.guess(x).float()
        probabilities = answer_logits.softmax(-1) * is_on_canvas[..., None]
        x = x + self.work(_compute_mismatch_features(states, probabilities))
        for block in self.blocks[prediction_depth:]:
            x = block(x, canvas)
        return ResizableFeatures(x, answer_logits), self.pool_features(states, x) + tools + sides


def _compute_mismatch_features(states: States, probabilities: Tensor) -> Tensor:
    """Compute the probabilities that a cell must change, and must change to the pen's colour.

    Each is masked by every region, such as the cells above the cursor or the selection.
    """
    pen = states.pen[:, None, None].expand_as(states.grid)
    colors = torch.stack([states.grid, pen], -1)
    grid_probability, pen_probability = probabilities.gather(-1, colors).unbind(-1)
    change_probability = probabilities.sum(-1) - grid_probability
    paint_probability = pen_probability * (states.grid != pen)
    mismatches = torch.stack([change_probability, paint_probability], -1)
    row_offsets, col_offsets = compute_cursor_offsets(states)
    is_cursor_row = row_offsets == 0
    regions = [
        row_offsets < 0,
        row_offsets > 0,
        is_cursor_row & (col_offsets < 0),
        is_cursor_row & (col_offsets == 0),
        is_cursor_row & (col_offsets > 0),
        states.selection > 0,
        states.canvas,
    ]
    return (mismatches[..., None] * torch.stack(regions, -1)[..., None, :]).flatten(3)


class ResizableDecoder(BaseConvDecoder):
    """Predicts the next state, and its shape, from a ``ResizableEncoder``'s features.

    Args:
        config: The encoder's config.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.sides = nn.Sequential(
            nn.Linear(3 * config.width, 4 * config.width),
            nn.ReLU(),
            nn.Linear(4 * config.width, 2 * _SIDE_CLASS_COUNT),
        )

    def forward(self, states: States, features: ResizableFeatures, actions: Tensor) -> StateLogits:
        """Predict the state after an action.

        Args:
            states: N states.
            features: The encoder's output for them.
            actions: (N,) int64 actions.

        Returns:
            The logits of ``split_state_logits``, and also ``height`` and ``width`` (N, 31) and
            ``answer`` (N, cells, 10).
        """
        x = self.apply_actions(states, features.cells, actions)
        y = x.relu() * states.canvas[..., None]
        row_counts = y.amax(2).sum(1) / _COUNT_SCALE
        col_counts = y.amax(1).sum(1) / _COUNT_SCALE
        pooled = torch.cat([row_counts, col_counts, y.amax((1, 2))], 1)
        height, width = self.sides(pooled).float().chunk(2, 1)
        answer = features.answer_logits.flatten(1, 2)
        return self.compute_logits(states, x) | {"height": height, "width": width, "answer": answer}
