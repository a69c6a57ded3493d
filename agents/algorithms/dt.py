"""The Decision Transformer, which predicts the next (action, return, state) from the last few.

Its network is in ``agents.networks.sequence_model``. Its loss and inference, which behaviour
cloning shares, are in ``agents.algorithms.sequences``.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from torch import Tensor

from agents.algorithms import sequences
from agents.algorithms.base import ActionRequest, Algorithm, Decision
from agents.algorithms.sequences import recall, remember
from agents.config import OptionValues, SequenceConfig, declare_option
from agents.networks.sequence_model import SequenceModel
from traces.analysis.returns import choose_return_kind, compute_returns
from traces.batches import Batch, StepSampler
from traces.dataset import Dataset

__all__ = ["DT", "DTConfig", "recall", "remember"]

# Trained on exact returns, the network infers the last step from them, and stops early or late.
_RETURN_NOISE = 0.2


@dataclass(frozen=True, kw_only=True)
class DTConfig(SequenceConfig):
    """The settings of the Decision Transformer."""

    returns: Literal["auto", "progress", "reward", "weighted"] = declare_option(
        "auto", "the return to condition on; auto is progress if all episodes succeed, else reward"
    )

    @property
    def return_kind(self) -> str:
        """The value of ``returns``."""
        return self.returns

    def check_consistency(self) -> None:
        """Also reject ``goals`` and ``context=0``."""
        self.require_history()
        super().check_consistency()


class DT(Algorithm[DTConfig, SequenceModel, Batch]):
    """Return-conditioned sequence modelling (Chen et al. 2021)."""

    config_type = DTConfig

    def resolve_config(self, data: Dataset, options: OptionValues) -> DTConfig:
        """Choose ``returns`` and ``arch`` for ``data``, and check that it has returns to learn."""
        if options.get("returns", "auto") == "auto":
            options = {**options, "returns": choose_return_kind(data)}
        config = super().resolve_config(data, sequences.apply_arch_default(data, options))
        if config.returns != "progress" and not data.successes.any():
            raise ValueError(
                f"no episode succeeds, so a DT with returns={config.returns!r} cannot be "
                "conditioned on success; use agent='bc'"
            )
        return config

    def build_network(self, config: DTConfig) -> SequenceModel:
        """Build the sequence model that ``config.arch`` selects."""
        return sequences.build_sequence_model(config)

    def build_sampler(self, data: Dataset, config: DTConfig) -> StepSampler:
        """Build a sampler with returns, which draws rare successes as often as failures.

        The agent is conditioned on success at inference, so it needs enough of them.
        """
        success_count = int(data.successes.sum())
        failure_count = len(data) - success_count
        success_copies = max(failure_count // max(success_count, 1), 1)
        is_return_predicted = config.returns in sequences.PREDICTED_RETURN_KINDS
        return StepSampler(
            data,
            batch_size=config.batch_size,
            context=config.context,
            demonstrations=config.demonstrations,
            seed=config.seed,
            returns=compute_returns(data, config.returns),
            return_noise=_RETURN_NOISE if is_return_predicted else 0.0,
            copies=np.where(data.successes, success_copies, 1),
        )

    def compute_loss(self, network: SequenceModel, batch: Batch) -> dict[str, Tensor]:
        """Compute the cross-entropies of action and next state, and the next return's MSE."""
        return sequences.compute_sequence_loss(network, batch)

    def select_actions(self, network: SequenceModel, request: ActionRequest) -> Decision:
        """Select actions, conditioned on the return of a successful episode."""
        return sequences.select_sequence_actions(network, request)
