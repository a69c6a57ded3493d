"""The network of the algorithms that read one state and no history."""

from torch import Tensor, nn

from agents.config import AgentConfig
from agents.encoders import States, encode_observations, init_embeddings
from agents.networks.base import AgentNetwork, build_encoder, check_equal_shapes
from o2arc_gym.grids import Observation


class StateNetwork[ConfigT: AgentConfig](AgentNetwork[ConfigT]):
    """An encoder, and an MLP on its summary.

    Args:
        config: Selects the encoder.
        output_size: The number of outputs per state.
    """

    def __init__(self, config: ConfigT, output_size: int) -> None:
        super().__init__(config)
        width = config.width
        self.encoder = build_encoder(config)
        self.head = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.ReLU(),
            nn.Linear(4 * width, output_size),
        )
        init_embeddings(self)

    def forward(self, states: States) -> Tensor:
        """Map N ``states`` to (N, ``output_size``) float32 outputs."""
        _, summary = self.encoder(states)
        return self.head(summary).float()

    def inputs(self, observations: Observation) -> States:
        """Convert a batch to the argument of ``forward``.

        Args:
            observations: N observations, as NumPy arrays.

        Returns:
            Tensors on the network's device.

        Raises:
            ValueError: If the grids differ in shape and ``config.arch`` is not "conv".
        """
        check_equal_shapes(self.config, observations)
        return encode_observations(self.config, observations, self.device)
