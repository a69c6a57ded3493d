"""The base class of the agents' networks, and the encoder and decoder that a config selects."""

import numpy as np
import torch
from torch import Tensor, nn

from agents.config import AgentConfig, EncoderConfig
from agents.encoders import GridDecoder, GridEncoder
from agents.networks.convolutions import ConvDecoder, ConvEncoder
from agents.networks.resizable import ResizableDecoder, ResizableEncoder, ResizableFeatures
from o2arc_gym.grids import Observation, measure_extents

type EncoderFeatures = Tensor | ResizableFeatures
"""An encoder's first output, which the matching decoder reads."""


class AgentNetwork[ConfigT: AgentConfig](nn.Module):
    """All the weights of an agent, including frozen ones such as a target network.

    Attributes:
        config: The settings that the network was built from.
    """

    def __init__(self, config: ConfigT) -> None:
        super().__init__()
        self.config = config

    @property
    def device(self) -> torch.device:
        """The device of the parameters."""
        return next(self.parameters()).device


def build_encoder(config: EncoderConfig) -> GridEncoder | ConvEncoder | ResizableEncoder:
    """Build the untrained encoder that ``config.arch`` and ``config.resizable`` select."""
    if config.arch != "conv":
        return GridEncoder(config)
    return ResizableEncoder(config) if config.resizable else ConvEncoder(config)


def build_decoder(config: EncoderConfig) -> GridDecoder | ConvDecoder | ResizableDecoder:
    """Build the untrained decoder that matches ``build_encoder(config)``."""
    if config.arch != "conv":
        return GridDecoder(config)
    return ResizableDecoder(config) if config.resizable else ConvDecoder(config)


def check_equal_shapes(config: EncoderConfig, observations: Observation) -> None:
    """Raise ``ValueError`` if the grids differ in shape, unless ``config.arch`` is "conv"."""
    if config.arch != "conv" and np.ptp(measure_extents(observations), axis=0).any():
        raise ValueError(
            f"arch is {config.arch!r}, but a batch with grids of several sizes needs arch='conv'"
        )
