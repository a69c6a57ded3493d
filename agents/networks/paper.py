"""``arch="paper"``: the authors' architecture at this package's size, for ``dt`` and ``bc``.

Cells are causal tokens with no position embedding, the object map is one token, windows are padded
with the first grid, and the next grid is predicted without the next action.
"""

import torch
from torch import Tensor, nn

from agents import encoders
from agents.config import SequenceConfig
from agents.encoders import StateLogits, States, TransformerBlock
from agents.networks.sequence_model import (
    SequenceInputs,
    SequenceModel,
    SequenceOutput,
    make_return_embedding,
)
from o2arc_gym.actions import NUM_ACTIONS, NUM_FIXED_MODES
from o2arc_gym.grids import MAX_CELLS, NUM_COLORS
from traces.batches import NO_ACTION, History

_TIME_EMBEDDING_COUNT = 64  # Later steps share the last embedding.


class PaperNetwork(SequenceModel):
    """One causal transformer over the (action, return, cells, objects, tools) of each step.

    Args:
        config: Supplies ``width``, ``depth``, ``pnp`` and the kind of return.
    """

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__(config)
        width = config.width
        self.cells = nn.Linear(encoders.CELL_PLANES, width)
        self.objects = nn.Parameter(torch.randn(MAX_CELLS, width) * 0.02) if config.pnp else None
        self.tools = nn.Embedding(NUM_FIXED_MODES * NUM_COLORS, width)
        self.actions = nn.Embedding(NO_ACTION + 1, width)
        self.returns = make_return_embedding(width, self.reads_returns)
        self.times = nn.Embedding(_TIME_EMBEDDING_COUNT, width)
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(config.depth + 1))
        self.norm = nn.LayerNorm(width)
        self.policy = nn.Linear(width, NUM_ACTIONS + 1)
        self.next_cells = nn.Linear(width, sum(encoders.CELL_OUTPUT_SIZES))
        self.next_tools = nn.Linear(width, sum(encoders.TOOL_OUTPUT_SIZES))
        encoders.init_embeddings(self)

    def forward(self, inputs: SequenceInputs) -> SequenceOutput:
        """Predict the action, next return and next state of each of the N states in ``inputs``."""
        history = inputs.history
        memory = inputs.gather_windows(self._embed_states(inputs.states))
        order: Tensor | slice = slice(None)
        if self.training and inputs.memory is None:
            end_rows, window_rows = _find_covering_windows(history.times)
            windows = History(*(tensor[end_rows] for tensor in history))
            x = self._transform_windows(memory[end_rows], windows)[window_rows >= 0]
            order = window_rows[window_rows >= 0].argsort()
        else:
            x = self._transform_windows(memory, history)[:, -1]
        logits, next_return = self.policy(x[:, -1])[order].float().split([NUM_ACTIONS, 1], -1)
        first_cell_token = 2 if self.reads_returns else 1
        cell_count = inputs.states.grid[0].numel()
        cell_logits = self.next_cells(x[:, first_cell_token:][:, :cell_count])[order]
        state_logits = encoders.split_state_logits(cell_logits, self.next_tools(x[:, -1])[order])
        return SequenceOutput(logits, next_return.expand_as(logits), memory, state_logits)

    def imagine(self, states: States, output: SequenceOutput, actions: Tensor) -> StateLogits:
        """Return the next-state logits of ``forward``, which do not depend on ``actions``."""
        assert isinstance(output.features, dict)
        return output.features

    def _embed_states(self, states: States) -> Tensor:
        """Return (N, tokens, width): a token per cell, one for the objects, one for the tools."""
        tokens = [self.cells(encoders.cell_planes(states).flatten(1, 2))]
        if self.objects is not None:
            object_ids = states.objects.flatten(1).float()
            tokens.append((object_ids @ self.objects[: object_ids.shape[1]])[:, None])
        tokens.append(self.tools(states.mode * NUM_COLORS + states.pen)[:, None])
        return torch.cat(tokens, 1)

    def _transform_windows(self, memory: Tensor, history: History[Tensor, Tensor]) -> Tensor:
        """Run the transformer on each window, and return (N, K, tokens, width) outputs."""
        returns = [self.returns(history.returns[..., None, None])] if self.reads_returns else []
        x = torch.cat([self.actions(history.actions)[:, :, None], *returns, memory], 2)
        x = x + self.times(history.times.clamp(0, _TIME_EMBEDDING_COUNT - 1))[:, :, None]
        window_shape = x.shape[1:3]
        x = x.flatten(1, 2)
        token_count = x.shape[1]
        causal_bias = torch.full((token_count, token_count), encoders.MASKED, device=x.device)
        causal_bias = causal_bias.triu(1)
        for block in self.blocks:
            x = block(x, causal_bias)
        return self.norm(x).unflatten(1, window_shape)


def _find_covering_windows(times: Tensor) -> tuple[Tensor, Tensor]:
    """Select every Kth window from each episode's end: a causal window trains all of its steps.

    Args:
        times: The (N, K) ``History.times`` of consecutive steps.

    Returns:
        The (M,) rows at which the windows end, and the (M, K) rows in them, -1 for padding.
    """
    rows = torch.arange(len(times), device=times.device)
    context = times.shape[1]
    last_rows = rows[(times[:, -1].roll(-1) == 0) | (rows == rows[-1])]
    steps_to_last_row = last_rows[torch.searchsorted(last_rows, rows)] - rows
    end_rows = rows[steps_to_last_row % context == 0].flip(0)
    window_rows = end_rows[:, None] + times[end_rows] - times[end_rows, -1:]
    return end_rows, torch.where(times[end_rows] >= 0, window_rows, -1)
