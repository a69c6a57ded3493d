"""Observations as tensors, and the attention encoder and decoder of ``arch="grid"``.

Colours are relabelled by their index in the palette, which is the order that ``next_color`` steps
through, so the representation is invariant to recolouring. The original colour is a second feature.
The attribute names of the modules are checkpoint keys.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F

from agents.config import HEAD_SIZE, EncoderConfig
from agents.task_features import CUE_COUNT, MIRRORS, compute_cues, compute_mirror_relations
from o2arc_gym.actions import NUM_ACTIONS, NUM_FIXED_MODES
from o2arc_gym.editor.palette import compute_palettes
from o2arc_gym.grids import (
    EMPTY,
    NUM_COLORS,
    Grid,
    Observation,
    build_canvas_mask,
    find_most_frequent_color,
    measure_canvas_shapes,
    measure_extents,
    trim_padding,
)
from o2arc_gym.objects import push_pull

type StateLogits = dict[str, Tensor]
"""The logits of each predicted part of a state, with the classes on the last axis."""

MASKED = -1e4
"""Added to a logit to give it zero probability."""
CELL_PLANES = 3 * NUM_COLORS + 6
"""The number of features per cell that ``cell_planes`` returns."""
CELL_OUTPUT_SIZES = (NUM_COLORS, NUM_COLORS, 2, 1)
"""The number of logits per cell for ``grid``, ``under``, ``selection`` and ``cursor``."""
TOOL_OUTPUT_SIZES = (NUM_COLORS, NUM_FIXED_MODES)
"""The number of logits for ``pen`` and ``mode``."""

_MAX_OFFSET = 3  # Larger offsets are clipped, so that the weights fit grids of any size.
_OFFSET_COUNT = (2 * _MAX_OFFSET + 1) ** 2
_RELATION_COUNT = _OFFSET_COUNT + len(MIRRORS) + 2
_OBJECT_ID_COUNT = 8  # Higher object ids wrap around.
_BIAS_GAIN = 8.0  # Makes the few attention biases learn as fast as the matrices.


class States(NamedTuple):
    """N observations as tensors, int64 unless stated otherwise.

    Attributes:
        grid: (N, H, W) palette indices of the visible grid. Padding is 0 in every plane.
        under: (N, H, W) palette indices of the canvas under the held piece.
        input: (N, H, W) palette indices of the puzzle's input.
        color: (N, H, W) original colours of the visible grid.
        selection: (N, H, W), 1 on selected cells.
        objects: (N, H, W) PnP object ids, or zeros.
        cursor: (N,) row-major index of the cursor's cell.
        pen: (N,) palette index of the pen.
        pen_color: (N,) original colour of the pen.
        mode: (N,) editor mode.
        cues: (N, H * W, ``CUE_COUNT``) float32 task features, or zeros.
        canvas: (N, H, W) bool mask of the smallest rectangle that contains input and canvas.
        goal: (N, H, W) palette indices of the goal, for a goal-conditioned agent.
        sides: (N, 4) height and width of the input and of the canvas, for a resizable agent.
        background: (N, 1, 1) palette index of the input's most frequent colour, likewise.
    """

    grid: Tensor
    under: Tensor
    input: Tensor
    color: Tensor
    selection: Tensor
    objects: Tensor
    cursor: Tensor
    pen: Tensor
    pen_color: Tensor
    mode: Tensor
    cues: Tensor
    canvas: Tensor
    goal: Tensor | None = None
    sides: Tensor | None = None
    background: Tensor | None = None


def encode_observations(
    config: EncoderConfig, observations: Observation, device: torch.device | str
) -> States:
    """Convert a batch to the tensors that an encoder reads.

    Args:
        config: Selects the features.
        observations: N observations. Padding that all of them share is removed.
        device: The device of the result.

    Returns:
        The states.
    """
    observations = trim_padding(observations)
    inputs = observations["input"]
    has_variable_background = config.background == "commonest"
    needs_frequent_color = config.resizable or has_variable_background
    frequent_colors = find_most_frequent_color(inputs) if needs_frequent_color else 0
    states = to_states(
        observations,
        pnp=config.pnp,
        task_features=config.task_features and config.arch == "grid",
        device=device,
        goals=config.goals,
        background=frequent_colors if has_variable_background else 0,
    )
    if not config.resizable:  # Such an agent reads resize mode as point mode.
        return states._replace(mode=states.mode % NUM_FIXED_MODES)
    sides = np.hstack([measure_canvas_shapes(inputs), measure_canvas_shapes(observations["grid"])])
    is_frequent_color = compute_palettes(inputs) == np.reshape(frequent_colors, (-1, 1))
    background_indices = is_frequent_color.argmax(axis=1)[:, None, None]
    return states._replace(
        sides=torch.as_tensor(sides, device=device),
        background=torch.as_tensor(background_indices, device=device),
    )


def to_states(
    observations: Observation,
    pnp: bool = False,
    task_features: bool = False,
    device: torch.device | str = "cpu",
    goals: bool = False,
    background: ArrayLike = 0,
) -> States:
    """Convert a batch of observations to tensors.

    Args:
        observations: N observations with (N, H, W) planes.
        pnp: Whether to compute ``objects``. If not, they are zero.
        task_features: Whether to compute ``cues``. If not, they are zero.
        device: The device of the result.
        goals: Whether to convert ``observations["desired_goal"]`` to ``goal``.
        background: PnP's background colour: a scalar, or one for each observation.

    Returns:
        The states, with no ``sides`` or ``background``.
    """
    colors = observations["grid"] % EMPTY
    cursors = observations["cursor"]
    batch_size, height, width = colors.shape
    palette_indices = compute_palettes(observations["input"]).argsort(axis=1)
    rows = np.arange(batch_size)
    plane_keys = {"grid": "grid", "under": "under", "input": "input"}
    if goals:
        plane_keys["goal"] = "desired_goal"
    arrays = {
        name: palette_indices[rows[:, None, None], observations[key] % EMPTY]
        for name, key in plane_keys.items()
    }
    arrays |= {
        "color": colors,
        "selection": observations["selection"],
        "objects": (
            push_pull.pnp(observations["grid"], background) if pnp else np.zeros_like(colors)
        ),
        "cursor": cursors[:, 0] * width + cursors[:, 1],
        "pen": palette_indices[rows, observations["pen"]],
        "pen_color": observations["pen"],
        "mode": observations["mode"],
    }
    tensors = {
        name: torch.from_numpy(array.astype(np.int64)).to(device) for name, array in arrays.items()
    }
    if task_features:
        cues = compute_cues(
            grid=tensors["grid"],
            input=tensors["input"],
            objects=tensors["objects"],
            cursor=tensors["cursor"],
            pen=tensors["pen"],
        )
    else:
        cues = torch.zeros(CUE_COUNT, device=device).expand(batch_size, height * width, -1)
    canvas = build_canvas_mask(measure_extents(observations), (height, width))
    return States(**tensors, cues=cues, canvas=torch.from_numpy(canvas).to(device))


def decode_observations(logits: StateLogits, inputs: Grid) -> Observation:
    """Convert predicted logits to the most probable observations.

    Args:
        logits: A decoder's output for N states.
        inputs: The (N, H, W) puzzle inputs, which define the palettes.

    Returns:
        N observations in the original colours.
    """
    classes = {key: values.argmax(-1).cpu().numpy() for key, values in logits.items()}
    palettes = compute_palettes(inputs)
    return {
        "grid": np.take_along_axis(palettes, classes["grid"], axis=1).reshape(inputs.shape),
        "input": inputs,
        "under": np.take_along_axis(palettes, classes["under"], axis=1).reshape(inputs.shape),
        "selection": classes["selection"].astype(np.uint8).reshape(inputs.shape),
        "cursor": np.stack(np.divmod(classes["cursor"], inputs.shape[2]), axis=1),
        "pen": palettes[np.arange(len(inputs)), classes["pen"]].astype(np.int64),
        "mode": classes["mode"],
    }


def split_state_logits(cell_logits: Tensor, tool_logits: Tensor) -> StateLogits:
    """Split a decoder's outputs into the parts of a state that actions change.

    Args:
        cell_logits: (N, cells, sum of ``CELL_OUTPUT_SIZES``).
        tool_logits: (N, 10 + modes).

    Returns:
        Float32 logits: ``grid`` and ``under`` (N, cells, 10), ``selection`` (N, cells, 2),
        ``cursor`` (N, cells), ``pen`` (N, 10) and ``mode`` (N, modes).
    """
    grid, under, selection, cursor = cell_logits.float().split(CELL_OUTPUT_SIZES, -1)
    pen, mode = tool_logits.float().tensor_split(TOOL_OUTPUT_SIZES[:1], -1)
    planes = {"grid": grid, "under": under, "selection": selection}
    return planes | {"cursor": cursor[..., 0], "pen": pen, "mode": mode}


def one_hot(values: Tensor, class_count: int) -> Tensor:
    """Encode integer ``values`` as float one-hot vectors on a new last axis of ``class_count``."""
    return F.embedding(values, torch.eye(class_count, device=values.device))


def cell_planes(states: States) -> Tensor:
    """Compute each cell's features, except for its position and its object.

    Args:
        states: N states.

    Returns:
        (N, H, W, ``CELL_PLANES``) floats: ``grid``, ``under`` and ``input`` one-hot, and six flags.
    """
    grid = states.grid
    cell_indices = torch.arange(grid[0].numel(), device=grid.device).view_as(grid[0])
    colors = one_hot(torch.stack([grid, states.under, states.input], -1), NUM_COLORS)
    flags = (
        states.selection > 0,
        cell_indices == states.cursor[:, None, None],
        grid == states.pen[:, None, None],
        grid != states.input,
        grid > 0,
        states.canvas,  # Distinguishes cells from a convolution's zero padding.
    )
    return torch.cat([colors.flatten(3), torch.stack(flags, -1)], -1)


def init_embeddings(network: nn.Module) -> None:
    """Reinitialize every ``nn.Embedding`` of ``network`` in place, with standard deviation 0.2.

    At PyTorch's default of 1, the embeddings would dominate the cell features.
    """
    for module in network.modules():
        if isinstance(module, nn.Embedding):
            nn.init.normal_(module.weight, std=0.2)


class TransformerBlock(nn.Module):
    """Pre-norm self-attention with an additive bias, followed by an MLP.

    Args:
        width: The size of a token, a multiple of ``HEAD_SIZE``.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(width)
        self.mlp_norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.mix = nn.Linear(width, width, bias=False)  # The attention's output projection.
        self.up = nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)

    def forward(self, x: Tensor, bias: Tensor, last_only: bool = False) -> Tensor:
        """Transform a sequence of tokens.

        Args:
            x: (N, tokens, width).
            bias: Added to the attention scores; broadcastable to (N, heads, queries, tokens).
            last_only: Whether to compute only the last token.

        Returns:
            (N, tokens, width), or (N, 1, width) with ``last_only``.
        """
        qkv = self.qkv(self.attention_norm(x)).unflatten(-1, (3, -1, HEAD_SIZE))
        query, key, value = qkv.permute(2, 0, 3, 1, 4).contiguous()  # (N, heads, tokens, size)
        if last_only:
            x = x[:, -1:]
            query = query[:, :, -1:]
        # Unfused, with a float32 softmax: on a CPU, PyTorch's fused attention takes six times as
        # long on so few tokens in bfloat16, and gives the bias no gradient.
        scores = torch.add(bias, query @ key.mT, alpha=HEAD_SIZE**-0.5)
        attended = scores.softmax(-1).to(value.dtype) @ value
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(self.up(self.mlp_norm(x)).relu_())


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # A later call may need gradients through the cached tensor.
def _build_relations(height: int, width: int, has_mirrors: bool, device: torch.device) -> Tensor:
    """Build (relations, tokens, tokens) flags of offsets, mirror images and the summary token."""
    cells = torch.arange(height * width)
    row = cells // width
    col = cells % width
    row_offsets = (row - row[:, None]).clamp(-_MAX_OFFSET, _MAX_OFFSET) + _MAX_OFFSET
    col_offsets = (col - col[:, None]).clamp(-_MAX_OFFSET, _MAX_OFFSET) + _MAX_OFFSET
    flags = torch.zeros(_RELATION_COUNT, len(cells) + 1, len(cells) + 1)
    flags[row_offsets * (2 * _MAX_OFFSET + 1) + col_offsets, cells[:, None], cells] = 1
    if has_mirrors:
        flags[_OFFSET_COUNT:-2, :-1, :-1] = compute_mirror_relations(row, col, height, width)
    flags[-2, :, -1] = 1  # The summary token as a key.
    flags[-1, -1, :] = 1  # The summary token as a query.
    return flags.to(device)


def _compute_attention_bias(weights: Tensor, states: States, has_mirrors: bool) -> Tensor:
    """Expand (..., heads, relations) ``weights`` to a (..., heads, tokens, tokens) bias."""
    height, width = states.grid.shape[1:]
    relations = _build_relations(height, width, has_mirrors, weights.device)
    return torch.tensordot(weights * _BIAS_GAIN, relations, 1).float()


class GridEncoder(nn.Module):
    """Bidirectional attention over the cells, pooled to a summary. No weight depends on grid size.

    Args:
        config: Supplies ``width``, ``depth`` and ``task_features``.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        head_count = width // HEAD_SIZE
        self.stem = nn.Conv2d(CELL_PLANES, width, 3, padding=1)
        self.cues = nn.Linear(CUE_COUNT, width, bias=False)
        # Projects the original colours and the object ids, which have no effect at initialization.
        self.details = nn.Linear(2 * NUM_COLORS + _OBJECT_ID_COUNT, width, bias=False)
        nn.init.zeros_(self.details.weight)
        self.tools = nn.Embedding(NUM_FIXED_MODES * NUM_COLORS, width)
        self.modes = nn.Embedding(NUM_FIXED_MODES, width)
        self.summary = nn.Parameter(torch.zeros(width))
        self.blocks = nn.ModuleList(TransformerBlock(width) for _ in range(config.depth))
        self.relations = nn.Parameter(torch.randn(config.depth, head_count, _RELATION_COUNT) * 0.1)
        self.pool_norm = nn.LayerNorm(3 * width)
        self.pool = nn.Linear(3 * width, width)

    def forward(self, states: States, conditioning: Tensor | float = 0.0) -> tuple[Tensor, Tensor]:
        """Encode states of one shape.

        Args:
            states: N states.
            conditioning: Added to the cell embeddings; broadcastable to (N, cells, width).

        Returns:
            The (N, cells + 1, width) tokens, with the summary token last, and (N, width) summaries.
        """
        x = self._embed_tokens(states, conditioning)
        biases = _compute_attention_bias(self.relations, states, self.config.task_features)
        for block, bias in zip(self.blocks, biases, strict=True):
            x = block(x, bias)

        cells = x[:, :-1]
        selection = states.selection.flatten(1)[:, None].to(x.dtype)
        pooled = [  # Unlike a mean over all cells, these keep their scale on a larger grid.
            cells[torch.arange(len(cells)), states.cursor],
            (selection @ cells)[:, 0] / selection.sum(2).clamp(min=1),
            cells.max(1).values,
        ]
        return x, x[:, -1] + self.pool(self.pool_norm(torch.cat(pooled, -1)))

    def _embed_tokens(self, states: States, conditioning: Tensor | float) -> Tensor:
        planes = cell_planes(states).permute(0, 3, 1, 2)
        cells = self.stem(planes).permute(0, 2, 3, 1).flatten(1, 2)  # (N, cells, width)
        wrapped_ids = (states.objects - 1) % (_OBJECT_ID_COUNT - 1) + 1
        object_ids = torch.where(states.objects > 0, wrapped_ids, 0)
        identities = [
            one_hot(states.color, NUM_COLORS),
            one_hot(states.pen_color[:, None, None].expand_as(object_ids), NUM_COLORS),
            one_hot(object_ids, _OBJECT_ID_COUNT),
        ]
        cells = cells + self.cues(states.cues)
        cells = cells + self.details(torch.cat(identities, -1).flatten(1, 2)) + conditioning
        summary = self.summary.to(cells.dtype).expand(len(cells), 1, -1)
        tools = self.tools(states.mode * NUM_COLORS + states.pen) + self.modes(states.mode)
        return torch.cat([cells, summary], 1) + tools[:, None].to(cells.dtype)


class GridDecoder(nn.Module):
    """Predicts the next state from a ``GridEncoder``'s tokens and an action.

    Args:
        config: The encoder's config.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.action = nn.Embedding(NUM_ACTIONS, width)
        self.block = TransformerBlock(width)
        self.relations = nn.Parameter(torch.zeros(NUM_ACTIONS, width // HEAD_SIZE, _RELATION_COUNT))
        self.norm = nn.LayerNorm(width)
        self.next_cells = nn.Linear(width, sum(CELL_OUTPUT_SIZES))
        self.next_tools = nn.Linear(width, sum(TOOL_OUTPUT_SIZES))

    def forward(self, states: States, tokens: Tensor, actions: Tensor) -> StateLogits:
        """Map (N, cells + 1, width) ``tokens`` and (N,) ``actions`` to next-state logits."""
        x = tokens + self.action(actions)[:, None].to(tokens.dtype)
        bias = _compute_attention_bias(self.relations[actions], states, self.config.task_features)
        x = self.norm(self.block(x, bias))
        return split_state_logits(self.next_cells(x[:, :-1]), self.next_tools(x[:, -1]))
