"""The paper's "No DT": a network predicts the answer from the input, and the oracle paints it."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from agents.algorithms import sequences
from agents.algorithms.base import ActionRequest, Algorithm, Decision
from agents.config import OptionValues, SequenceConfig
from agents.networks.sequence_model import SequenceModel
from o2arc_gym.actions import NUM_ACTIONS, Action
from o2arc_gym.editor.palette import compute_palettes
from o2arc_gym.grids import (
    EMPTY,
    MAX_SIDE,
    Grid,
    IntArray,
    Observation,
    build_canvas_mask,
    measure_canvas_shapes,
    pad_or_crop,
)
from o2arc_gym.planning.oracle import select_oracle_actions
from traces.batches import Batch, StepSampler
from traces.dataset import Dataset

_RESIZE_STEP_INTERVAL = 3  # One row of a batch in this many trains the prediction of the shape.


@dataclass(frozen=True, kw_only=True)
class DirectConfig(SequenceConfig):
    """The settings of direct prediction."""

    def check_consistency(self) -> None:
        """Also reject ``goals``, ``context=0`` and ``arch="paper"``."""
        self.require_history()
        super().check_consistency()
        if self.arch == "paper":
            raise ValueError(f"arch is 'paper'; expected 'grid' or 'conv' for agent={self.agent!r}")


class _InputTargetSampler(StepSampler):
    """Samples one step, labelled ``start``, from each input to its answer.

    On a resizable canvas the step starts from the input resized to the answer's shape, and some
    steps instead lead from the input to that resized input.
    """

    def __call__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        episodes, _ = self.sample_episodes(rng)
        lengths = self.data.lengths[episodes]
        batch = self.build_batch(episodes, np.cumsum(lengths) - lengths, rng)
        grids = batch.observations["grid"]
        observations = batch.observations
        next_grids = batch.answers
        if self.data.resizable:
            resized = _resize_inputs(observations["input"], measure_canvas_shapes(batch.answers))
            is_resize_step = np.arange(len(episodes)) % _RESIZE_STEP_INTERVAL == 0
            is_resize_step &= (resized != grids).any((1, 2))
            resize_mask = is_resize_step[:, None, None]
            observations = _replace_grids(observations, np.where(resize_mask, grids, resized))
            next_grids = np.where(resize_mask, resized, batch.answers)
        return batch._replace(
            observations=observations,
            actions=np.full_like(episodes, Action.START),
            next_observations=_replace_grids(observations, next_grids),
        )


class Direct(Algorithm[DirectConfig, SequenceModel, Batch]):
    """Supervised prediction of the answer, as the next state of a one-step episode."""

    config_type = DirectConfig

    def resolve_config(self, data: Dataset, options: OptionValues) -> DirectConfig:
        """Create the config, with the default ``arch`` for the grids of ``data``."""
        return super().resolve_config(data, sequences.apply_arch_default(data, options))

    def build_network(self, config: DirectConfig) -> SequenceModel:
        """Build the Decision Transformer's network, with no return tokens."""
        return sequences.build_sequence_model(config)

    def build_sampler(self, data: Dataset, config: DirectConfig) -> StepSampler:
        """Build a sampler of the successful episodes, whose last grids are the only known answers.

        Raises:
            ValueError: If no episode of ``data`` succeeds.
        """
        if not data.successes.any():
            raise ValueError(
                "no episode succeeds, so agent='direct' has no answer to learn; use agent='bc'"
            )
        return sequences.build_sequence_sampler(data[data.successes], config, _InputTargetSampler)

    def compute_loss(self, network: SequenceModel, batch: Batch) -> dict[str, Tensor]:
        """Compute the sequence loss, whose "state" term is the answer's cross-entropy."""
        return sequences.compute_sequence_loss(network, batch)

    def select_actions(self, network: SequenceModel, request: ActionRequest) -> Decision:
        """Predict the answer when an episode starts, and select the oracle's actions toward it."""
        observations = request.observations
        episode_start = request.episode_start
        grids = _pad_to_frame(observations["grid"])
        answers = np.zeros_like(grids) if request.state is None else request.state[0]
        if episode_start.any():
            initial_observations = {
                key: (_pad_to_frame(values) if values.ndim == 3 else values)[episode_start]
                for key, values in observations.items()
            }
            answers[episode_start] = _predict_answers(network, initial_observations)
        tools = (np.ascontiguousarray(observations[key]) for key in ("cursor", "pen", "mode"))
        actions = select_oracle_actions(grids, answers, *tools)
        is_selected = np.arange(NUM_ACTIONS) == actions[:, None]
        logits = np.where(is_selected, 0, -np.inf).astype(np.float32)
        imagined = None
        if request.imagine:
            height, width = observations["grid"].shape[1:]
            imagined = _replace_grids(observations, answers[:, :height, :width])
        return Decision(actions=actions, state=(answers,), logits=logits, imagined=imagined)


def _replace_grids(observations: Observation, grids: Grid) -> Observation:
    return {**observations, "grid": grids, "under": grids}


def _resize_inputs(inputs: Grid, shapes: IntArray) -> Grid:
    """Crop each padded input, or extend it with black, to its row of the (N, 2) ``shapes``."""
    return np.where(build_canvas_mask(shapes, inputs.shape[1:]), inputs % EMPTY, EMPTY)


def _pad_to_frame(grids: Grid) -> Grid:
    return pad_or_crop(grids, (MAX_SIDE, MAX_SIDE), EMPTY)


def _predict_answers(network: SequenceModel, observations: Observation) -> Grid:
    """Predict each answer's shape, if the network is resizable, and then its cells."""
    if network.config.resizable:
        prediction = _predict_next_state(network, observations)
        shapes = np.stack([prediction["height"], prediction["width"]], 1).clip(min=1)
        observations = _replace_grids(observations, _resize_inputs(observations["input"], shapes))
    palette_indices = _predict_next_state(network, observations)["grid"]
    rows = np.arange(len(palette_indices))[:, None, None]
    colors = _pad_to_frame(compute_palettes(observations["input"])[rows, palette_indices])
    return np.where(observations["grid"] == EMPTY, EMPTY, colors)


def _predict_next_state(network: SequenceModel, observations: Observation) -> dict[str, IntArray]:
    """Return the most probable class of each part of the state after an episode's first step."""
    observations = {**observations, "selection": observations["selection"] % EMPTY}
    inputs = sequences.recall(network, observations, None)
    output = network(inputs)
    logits = network.imagine(inputs.states, output, output.logits.argmax(1))
    classes = {key: values.argmax(-1).cpu().numpy() for key, values in logits.items()}
    return classes | {"grid": classes["grid"].reshape(inputs.states.grid.shape)}
