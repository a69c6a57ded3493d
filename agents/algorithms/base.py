"""The interface that ``agents.train`` and ``Policy`` call on every algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from agents.config import AgentConfig, OptionValues
from agents.networks.base import AgentNetwork
from agents.networks.devices import use_seed
from o2arc_gym.grids import BoolArray, FloatArray, IntArray, Observation
from traces.dataset import Dataset

type PolicyState = tuple[NDArray[Any], ...]
"""What a policy keeps between steps: one or more arrays, each with a row per episode."""


class ActionRequest(NamedTuple):
    """The input of ``Algorithm.select_actions``.

    Attributes:
        observations: N validated observations of one shape, unless the agent is resizable.
        state: The previous ``Decision.state``, or None if all N episodes start.
        episode_start: (N,) bool, true where the episode starts at this step.
        rng: The generator for sampling actions, or None to select the most probable ones.
        imagine: Whether to predict the next observations too.
    """

    observations: Observation
    state: PolicyState | None
    episode_start: BoolArray
    rng: np.random.Generator | None
    imagine: bool


class Decision(NamedTuple):
    """A policy's output for N observations.

    Attributes:
        actions: (N,) int64 actions.
        state: The state for the next step.
        logits: (N, 14) float32 logits of the action distribution.
        imagined: The predicted next observations, if they were requested and the agent has a model.
    """

    actions: IntArray
    state: PolicyState
    logits: FloatArray
    imagined: Observation | None


class Algorithm[ConfigT: AgentConfig, NetworkT: AgentNetwork[Any], BatchT](ABC):
    """A learning method. It has no state: settings are in the config, and tensors in the network.

    Attributes:
        config_type: The frozen dataclass of its settings.
    """

    config_type: type[ConfigT]

    def resolve_config(self, data: Dataset, options: OptionValues) -> ConfigT:
        """Create the config. Override this to check ``data``, or for defaults that depend on it.

        Args:
            data: The training data.
            options: The options that are set, with those that ``data`` implies.

        Returns:
            The config.

        Raises:
            ValueError: If an option is invalid, or the algorithm cannot learn from ``data``.
        """
        return self.config_type.from_options(options)

    @abstractmethod
    def build_network(self, config: ConfigT) -> NetworkT:
        """Build the untrained network for ``config``, on the CPU."""

    def build_seeded_network(self, config: ConfigT) -> NetworkT:
        """Call ``build_network`` with PyTorch's generator seeded by ``config.seed``."""
        with use_seed(config.seed):
            return self.build_network(config)

    @abstractmethod
    def build_sampler(self, data: Dataset, config: ConfigT) -> Callable[[int], BatchT]:
        """Build the function from a gradient step's index to its batch.

        Args:
            data: The training data, without the targets of failed episodes.
            config: The settings.

        Returns:
            The sampler. For training to resume exactly, a batch must depend only on the index and
            on ``config.seed``.
        """

    @abstractmethod
    def compute_loss(self, network: NetworkT, batch: BatchT) -> dict[str, Tensor]:
        """Compute the scalar loss terms on ``batch``, by name. Training minimizes their sum."""

    def finish_step(self, network: NetworkT, step: int) -> None:  # noqa: B027 (an optional hook)
        """Modify ``network`` after the optimizer's update ``step``, as a target network needs.

        It runs under ``torch.no_grad``. The default does nothing.
        """

    @abstractmethod
    def select_actions(self, network: NetworkT, request: ActionRequest) -> Decision:
        """Select an action for each observation in ``request``. It runs under ``torch.no_grad``."""


type AnyAlgorithm = Algorithm[Any, Any, Any]


def sample_actions(logits: FloatArray, rng: np.random.Generator | None) -> IntArray:
    """Sample (N,) actions from (N, 14) ``logits``, or take their argmax if ``rng`` is None."""
    noise = 0 if rng is None else rng.gumbel(size=logits.shape)
    return np.asarray((logits + noise).argmax(axis=1))


def build_stateless_decision(logits: Tensor, rng: np.random.Generator | None) -> Decision:
    """Build the decision of an agent that has no history and predicts no state.

    Args:
        logits: (N, 14) action logits.
        rng: The generator for sampling, or None to select the argmax.

    Returns:
        The decision. Its state is only the actions, which record the batch size.
    """
    logits_array = logits.cpu().numpy()
    actions = sample_actions(logits_array, rng)
    return Decision(actions=actions, state=(actions,), logits=logits_array, imagined=None)
