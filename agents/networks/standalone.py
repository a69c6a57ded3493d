"""``agents.Encoder`` and ``agents.Decoder``: the agents' layers, for use in another module."""

from typing import Literal, NamedTuple

import numpy as np
from torch import Tensor, nn

from agents.config import EncoderConfig
from agents.encoders import StateLogits, States, encode_observations, init_embeddings
from agents.networks.base import EncoderFeatures, build_decoder, build_encoder, check_equal_shapes
from agents.networks.resizable import ResizableFeatures
from agents.networks.state_loss import sum_state_cross_entropy
from o2arc_gym.grids import EMPTY, Grid, Observation


class Encoding(NamedTuple):
    """The output of an ``Encoder``.

    Attributes:
        cells: (N, H, W, width) features of the cells. Those outside ``states.canvas`` are padding.
        summary: (N, width) features of the whole state.
        decoder_features: The architecture-specific features that a ``Decoder`` reads.
    """

    cells: Tensor
    summary: Tensor
    decoder_features: EncoderFeatures


def _build_config(**options: object) -> EncoderConfig:
    if options["arch"] not in ("grid", "conv"):
        raise ValueError(f"arch is {options['arch']!r}; expected 'grid' or 'conv'")
    return EncoderConfig.from_options(options)


class Encoder(nn.Module):
    """Encodes editor states as cell features and a summary. No weight depends on the grid's size.

    Args:
        arch: "conv" for generic convolutions, or "grid" for attention over grids of one shape.
        width: The number of features, a multiple of 16.
        depth: The number of blocks.
        pnp: Whether to compute and read PnP object maps.
        task_features: Whether ``arch="grid"`` reads the task-specific features.
        goals: Whether to read ``desired_goal``. It requires "conv".
        resizable: Whether to read a resizable canvas. It requires "conv".
        background: PnP's background. The default is "commonest" if resizable, else "black".

    Raises:
        ValueError: If an argument is out of range, or conflicts with another.
    """

    def __init__(
        self,
        *,
        arch: Literal["conv", "grid"] = "conv",
        width: int = 32,
        depth: int = 4,
        pnp: bool = True,
        task_features: bool = True,
        goals: bool = False,
        resizable: bool = False,
        background: Literal["black", "commonest"] | None = None,
    ) -> None:
        super().__init__()
        self.config = _build_config(
            arch=arch,
            width=width,
            depth=depth,
            pnp=pnp,
            task_features=task_features,
            goals=goals,
            resizable=resizable,
            background=background,
        )
        self.layers = build_encoder(self.config)
        init_embeddings(self)

    def prepare_states(self, observations: Observation) -> States:
        """Convert a batch from a vector env or a sampler to the argument of ``forward``.

        Args:
            observations: N unwrapped observations, as NumPy arrays.

        Returns:
            Tensors on this module's device, without the padding that all observations share.

        Raises:
            ValueError: If the observation has no batch axis, or ``arch`` is "grid" and the grids
                differ in shape.
        """
        grid_shape = np.shape(observations["grid"])
        if len(grid_shape) != 3:
            raise ValueError(f"observations['grid'] has shape {grid_shape}; expected (N, H, W)")
        check_equal_shapes(self.config, observations)
        return encode_observations(self.config, observations, next(self.parameters()).device)

    def forward(self, states: States) -> Encoding:
        """Encode the N ``states`` that ``prepare_states`` returned."""
        features, summary = self.layers(states)
        if isinstance(features, ResizableFeatures):
            cells = features.cells
        elif self.config.arch == "grid":
            cells = features[:, :-1].unflatten(1, states.grid.shape[1:])
        else:
            cells = features
        return Encoding(cells=cells, summary=summary, decoder_features=features)


class Decoder(nn.Module):
    """Predicts the next editor state from an ``Encoding`` and an action.

    Args:
        arch: As passed to the encoder.
        width: Likewise.
        task_features: Likewise.
        resizable: Likewise.

    Raises:
        ValueError: If an argument is out of range, or conflicts with another.
    """

    def __init__(
        self,
        *,
        arch: Literal["conv", "grid"] = "conv",
        width: int = 32,
        task_features: bool = True,
        resizable: bool = False,
    ) -> None:
        super().__init__()
        config = _build_config(
            arch=arch, width=width, task_features=task_features, resizable=resizable
        )
        self.layers = build_decoder(config)
        init_embeddings(self)

    def forward(self, states: States, encoding: Encoding, actions: Tensor) -> StateLogits:
        """Predict the state after an action.

        Args:
            states: N states.
            encoding: The encoder's output for them.
            actions: (N,) int64 actions.

        Returns:
            Logits: ``grid`` and ``under`` (N, H * W, 10), ``selection`` (N, H * W, 2), ``cursor``
            (N, H * W), ``pen`` (N, 10) and ``mode``. Colour classes are palette indices. If
            resizable, also ``height`` and ``width`` (N, 31), and ``answer`` (N, H * W, 10).
        """
        return self.layers(states, encoding.decoder_features, actions)

    @staticmethod
    def compute_loss(
        states: States,
        logits: StateLogits,
        next_observations: Observation,
        answers: Grid | None = None,
    ) -> Tensor:
        """Compute the cross-entropy of a prediction, summed per state and averaged over the batch.

        Args:
            states: The N states that ``forward`` read.
            logits: Its result.
            next_observations: The N observations that followed.
            answers: A sequence batch's ``answers``, which train a resizable ``answer`` output.

        Returns:
            A scalar.
        """
        if answers is None:
            answers = np.full_like(next_observations["grid"], EMPTY)
        total = sum_state_cross_entropy(states, logits, next_observations, answers)
        return total / len(states.grid)
