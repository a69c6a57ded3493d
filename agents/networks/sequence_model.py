"""The interface of the networks that read a history, and the Decision Transformer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from agents.config import SequenceConfig
from agents.encoders import (
    MASKED,
    StateLogits,
    States,
    TransformerBlock,
    encode_observations,
    init_embeddings,
)
from agents.networks.base import AgentNetwork, EncoderFeatures, build_decoder, build_encoder
from agents.networks.prompts import DemonstrationConditioning, Prompt, encode_demonstrations
from o2arc_gym.actions import NUM_ACTIONS
from o2arc_gym.grids import FloatArray, IntArray, Observation
from traces.batches import NO_ACTION, History


class SequenceInputs(NamedTuple):
    """The argument of ``SequenceModel.forward``.

    Attributes:
        states: N states of one shape.
        history: (N, K) tensors. In training, ``history.rows`` index ``states``. At inference they
            index each episode's ``memory`` followed by its current state.
        prompt: The demonstrations, if the network reads any.
        memory: At inference, the (N, K, ...) embeddings of each episode's earlier states.
    """

    states: States
    history: History[Tensor, Tensor]
    prompt: Prompt | None = None
    memory: Tensor | None = None

    def gather_windows(self, embeddings: Tensor) -> Tensor:
        """Gather (N, K, ...) history windows from the (N, ...) ``embeddings`` of ``states``."""
        if self.memory is not None:
            embeddings = torch.cat([self.memory, embeddings[:, None]], 1).flatten(0, 1)
        return embeddings[self.history.rows]


class SequenceOutput(NamedTuple):
    """The result of ``SequenceModel.forward``.

    Attributes:
        logits: (N, 14) action logits.
        next_returns: (N, 14) predicted return after each action.
        memory: (N, K, ...) state embeddings, for the next step of inference.
        features: The network-specific input of ``imagine``.
    """

    logits: Tensor
    next_returns: Tensor
    memory: Tensor
    features: EncoderFeatures | StateLogits


class SequenceModel(AgentNetwork[SequenceConfig]):
    """A network whose ``forward`` maps ``SequenceInputs`` to a ``SequenceOutput``.

    Attributes:
        reads_returns: Whether returns are among its input tokens.
    """

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__(config)
        self.reads_returns = config.return_kind is not None

    def imagine(self, states: States, output: SequenceOutput, actions: Tensor) -> StateLogits:
        """Predict the next state.

        Args:
            states: The N states that ``forward`` read.
            output: Its result.
            actions: (N,) int64 actions.

        Returns:
            The logits of each part of the next state; see ``split_state_logits``.
        """
        raise NotImplementedError

    def inputs(
        self,
        observations: Observation,
        history: History[IntArray, FloatArray],
        memory: FloatArray | None = None,
    ) -> SequenceInputs:
        """Convert a batch to the argument of ``forward``.

        Args:
            observations: N observations of one shape, as NumPy arrays.
            history: Their (N, K) history windows.
            memory: At inference, the previous step's ``SequenceOutput.memory``.

        Returns:
            Tensors on the network's device.
        """
        config = self.config
        device = self.device
        prompt = None
        if config.demonstrations:
            task_features = config.task_features and config.arch == "grid"
            prompt = encode_demonstrations(observations, config.pnp, task_features, device)
        return SequenceInputs(
            states=encode_observations(config, observations, device),
            history=History(*(torch.as_tensor(array, device=device) for array in history)),
            prompt=prompt,
            memory=None if memory is None else torch.as_tensor(memory, device=device),
        )


def make_return_embedding(width: int, reads_returns: bool) -> nn.Linear:
    """Create the layer that maps a return to a token.

    Agents that read no returns keep its tensors as buffers. They are not trainable, but the random
    draws and the ``state_dict`` keys equal a DT's, so either agent can start from the other.

    Args:
        width: The size of a token.
        reads_returns: Whether the forward pass uses the layer.

    Returns:
        The layer. It has no parameters if ``reads_returns`` is false.
    """
    layer = nn.Linear(1, width)
    if not reads_returns:
        for name, tensor in layer.state_dict().items():
            delattr(layer, name)
            layer.register_buffer(name, tensor)
    return layer


class HistoryHead(nn.Module):
    """Attends from the current state's token to the (action, return, state) tokens of each step.

    Args:
        width: The size of a token.
        context: The number of steps, K.
        reads_returns: Whether each step has a return token.
    """

    def __init__(self, width: int, context: int, reads_returns: bool) -> None:
        super().__init__()
        self.reads_returns = reads_returns
        self.slots = nn.Parameter(torch.zeros(context, width))  # Position embeddings.
        self.past_actions = nn.Embedding(context * (NO_ACTION + 1), width)
        self.returns = make_return_embedding(width, reads_returns)
        self.block = TransformerBlock(width)
        self.policy = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * NUM_ACTIONS))

    def forward(self, summaries: Tensor, history: History[Tensor, Tensor]) -> Tensor:
        """Map (N, K, width) ``summaries`` to (N, 28): action logits, then changes of the return."""
        positions = torch.arange(len(self.slots), device=summaries.device)
        actions = self.past_actions(history.actions + positions * (NO_ACTION + 1))
        returns = [self.returns(history.returns[..., None])] if self.reads_returns else []
        tokens = torch.stack([actions, *returns, summaries], 2) + self.slots[:, None]
        is_padding = (history.times < 0).repeat_interleave(tokens.shape[2], 1)
        bias = torch.where(is_padding, MASKED, 0.0)[:, None, None]
        return self.policy(self.block(tokens.flatten(1, 2), bias, last_only=True)[:, 0])


class DecisionTransformer(SequenceModel):
    """Encodes each state once, and attends over the summaries of the last ``context`` states.

    Args:
        config: A config whose ``arch`` is "grid" or "conv".
    """

    def __init__(self, config: SequenceConfig) -> None:
        super().__init__(config)
        self.encoder = build_encoder(config)
        self.head = HistoryHead(config.width, config.context, self.reads_returns)
        self.decoder = build_decoder(config)
        init_embeddings(self)
        self.hints = (
            DemonstrationConditioning(config.width, config.task_features)
            if config.demonstrations
            else None
        )

    def forward(self, inputs: SequenceInputs) -> SequenceOutput:
        """Predict the action and the next return of each of the N states in ``inputs``."""
        cell_conditioning = summary_conditioning = 0.0
        if self.hints is not None:
            cell_conditioning, summary_conditioning = self.hints(inputs.states, inputs.prompt)
        features, summary = self.encoder(inputs.states, cell_conditioning)
        memory = inputs.gather_windows(summary + summary_conditioning)
        logits, return_changes = self.head(memory, inputs.history).float().chunk(2, -1)
        next_returns = inputs.history.returns[:, -1:] + return_changes
        return SequenceOutput(logits, next_returns, memory, features)

    def imagine(self, states: States, output: SequenceOutput, actions: Tensor) -> StateLogits:
        """Decode the next state's logits from ``output.features`` and the (N,) ``actions``."""
        return self.decoder(states, output.features, actions)
