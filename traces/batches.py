"""Batches of consecutive steps for sequence models, replayed from a dataset on demand."""

from typing import NamedTuple

import numpy as np

from o2arc_gym.actions import NUM_ACTIONS
from o2arc_gym.grids import EMPTY, BoolArray, FloatArray, Grid, IntArray, Observation, validate_int
from traces.columns import concatenate_ranges
from traces.dataset import Dataset
from traces.sampling.demonstrations import DemonstrationSampler

NO_ACTION = NUM_ACTIONS
"""The placeholder for the action that precedes an episode's first state."""
_CELLS_PER_STATE = 100


class History[IntegersT, FloatsT](NamedTuple):
    """The last K steps up to each of N steps, oldest first, as (N, K) arrays or tensors.

    Entries before the start of an episode repeat its first step, with negative ``times``.

    Attributes:
        rows: int64, the index of each step's observation in the batch.
        actions: int64, the action that led to each observation, or ``NO_ACTION``.
        returns: float32, the return-to-go at each step.
        times: int64, the step's index in its episode.
    """

    rows: IntegersT
    actions: IntegersT
    returns: FloatsT
    times: IntegersT


class Batch(NamedTuple):
    """N steps for a sequence model, consecutive within each episode.

    Attributes:
        observations: The env's observation keys, a boolean ``mask`` of the canvas and, if the
            sampler has demonstrations, their keys. Grids are (N, H, W) uint8.
        actions: (N,) int64, the action taken at each step.
        rewards: (N,) float32.
        next_observations: The observations after the actions, with the same keys.
        terminated: (N,) bool, whether the step terminated its episode.
        truncated: (N,) bool, whether the episode ended at this step without terminating.
        history: The window of ``context`` steps that ends at each step.
        next_returns: (N,) float32, the return-to-go after each action.
        answers: (N, H, W) uint8, the last grid of the step's episode if that was rewarded, and
            otherwise all ``EMPTY``.
    """

    observations: Observation
    actions: IntArray
    rewards: FloatArray
    next_observations: Observation
    terminated: BoolArray
    truncated: BoolArray
    history: History[IntArray, FloatArray]
    next_returns: FloatArray
    answers: Grid


def build_history_windows(
    rows: IntArray, times: IntArray, actions: IntArray, returns: FloatArray, size: int
) -> History[IntArray, FloatArray]:
    """Build the window of steps that ends at each of N steps, for training or inference.

    Args:
        rows: (N,) int64, the index of each window's last step in ``actions`` and ``returns``.
        times: (N,) int64, that step's index in its episode.
        actions: The int64 action that led to each of a run of consecutive steps.
        returns: The float32 return at each of those steps.
        size: The window's length K.

    Returns:
        The (N, K) windows.
    """
    lags = np.arange(size - 1, -1, -1)
    window_rows = np.maximum(rows[:, None] - np.minimum(lags, times[:, None]), 0)
    return History(
        rows=window_rows,
        actions=actions[window_rows],
        returns=returns[window_rows],
        times=times[:, None] - lags,
    )


def scale_batch_size(batch_size: int, cells: int | np.integer, context: int) -> int:
    """Reduce a batch size for grids of more than 100 cells, to bound time and memory.

    Args:
        batch_size: The number of states in a batch of small grids.
        cells: The number of cells in a grid.
        context: The history length.

    Returns:
        A size of at most ``batch_size``, and at least ``min(batch_size, 2 * context)``.
    """
    scaled_size = batch_size * _CELLS_PER_STATE // max(int(cells), _CELLS_PER_STATE)
    return max(scaled_size, min(batch_size, 2 * context))


class StepSampler:
    """A sampler of batches of consecutive steps, from episodes with one input shape.

    ``sampler(step)`` depends only on ``seed`` and ``step``, so training can resume at any step.
    For a resizable dataset with ``context=1``, a batch has one random step of each episode.

    Args:
        data: The episodes.
        batch_size: The approximate number of steps in a batch; see ``scale_batch_size``.
        context: The length of each step's history window.
        demonstrations: The maximum number of demonstration pairs in an observation.
        seed: The random seed.
        returns: The return before each step of ``data``; by default 0.
        return_noise: The standard deviation of the Gaussian noise on the returns in the history.
        copies: The integer sampling weight of each episode, or one weight for all.

    Raises:
        ValueError: If an argument is out of range, if ``data`` has Draw episodes, or if
            ``demonstrations`` is positive and ``data`` cannot supply any.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int = 48,
        context: int = 1,
        demonstrations: int = 0,
        seed: int = 0,
        *,
        returns: FloatArray | None = None,
        return_noise: float = 0,
        copies: IntArray | int = 1,
    ) -> None:
        if data.is_draw.any():
            raise ValueError(
                f"episode {data.is_draw.argmax()} of data is from Draw and needs a goal, which "
                "sequence batches do not have; use data.transitions(), or data[~data.is_draw]"
            )
        self.data = data
        self.seed = validate_int(seed, "seed", 0)
        self.batch_size = validate_int(batch_size, "batch_size")
        self.context = validate_int(context, "context")
        self._rewards = data.rewards
        self._terminated = data.terminated
        self._returns = np.zeros_like(self._rewards) + (0 if returns is None else returns)
        self._return_noise = return_noise
        self._demonstration_sampler: DemonstrationSampler | None = None
        if validate_int(demonstrations, "demonstrations", 0):
            self._demonstration_sampler = DemonstrationSampler(data, demonstrations)
            copies = np.where(self._demonstration_sampler.has_demonstrations, copies, 0)
        self._episode_pool = np.repeat(np.arange(len(data)), copies)
        self._cumulative_lengths = np.cumsum(data.lengths[self._episode_pool])
        shapes = data.columns.shapes[self._episode_pool]
        self._episodes_by_shape = {
            tuple(shape): self._episode_pool[(shapes == shape).all(axis=1)]
            for shape in np.unique(shapes, axis=0)
        }

    def __call__(self, step: int) -> Batch:
        """Return the batch for training step ``step``."""
        rng = np.random.default_rng([self.seed, step])
        episodes, time = self.sample_episodes(rng)
        lengths = self.data.lengths[episodes]
        episode_ends = np.cumsum(lengths)
        if self.context == 1 and self.data.resizable:  # one such episode would fill a batch
            return self.build_batch(episodes, episode_ends - 1 - rng.integers(lengths), rng)
        start = max(time - (self.context - 1), 0)
        stop = start + max(len(episodes) - 1, self.context)
        episode_count = np.searchsorted(episode_ends, stop) + 1
        return self.build_batch(episodes[:episode_count], slice(start, stop), rng)

    def sample_episodes(self, rng: np.random.Generator) -> tuple[IntArray, int]:
        """Sample a step uniformly, and enough episodes of the same shape to fill a batch.

        Args:
            rng: The generator, which is advanced.

        Returns:
            The int64 episode indices, with the sampled step's episode first, and the index of
            that step in its episode.
        """
        pool_step = rng.integers(self._cumulative_lengths[-1])
        pool_index = np.searchsorted(self._cumulative_lengths, pool_step, "right")
        first_episode = self._episode_pool[pool_index]
        time = pool_step - self._cumulative_lengths[pool_index] + self.data.lengths[first_episode]
        shape = self.data.columns.shapes[first_episode]
        size = scale_batch_size(self.batch_size, shape.prod(), self.context)
        other_episodes = rng.choice(self._episodes_by_shape[tuple(shape)], size)
        return np.append(first_episode, other_episodes), time

    def build_batch(
        self, episodes: IntArray, steps: slice | IntArray, rng: np.random.Generator
    ) -> Batch:
        """Replay episodes, and build a batch from some of their steps.

        Args:
            episodes: The int64 indices of the episodes in ``data``.
            steps: Indices into the concatenation of those episodes' steps.
            rng: The generator of return noise and demonstrations, which is advanced.

        Returns:
            The batch, with one row for each of ``steps``.
        """
        block = self.data.replay_episodes(episodes)
        # For each row of the batch, the index of its episode in `episodes`.
        block_indices = np.repeat(np.arange(len(episodes)), block.lengths)[steps]
        row_episodes = episodes[block_indices]
        times = concatenate_ranges(np.zeros_like(block.lengths), block.lengths)[steps]
        dataset_steps = self.data.first_steps[row_episodes] + times
        is_last_step = times + 1 == block.lengths[block_indices]
        is_terminating = self._terminated[row_episodes]

        noise = (self._return_noise * rng.standard_normal(len(block.actions)))[steps]
        returns = (self._returns[dataset_steps] + np.where(times > 0, noise, 0)).astype(np.float32)
        previous_actions = np.where(times > 0, np.roll(block.actions, 1)[steps], NO_ACTION)
        next_steps = np.where(is_last_step, dataset_steps, dataset_steps + 1)

        rows = block.observation_indices[steps]
        observations = {key: values[rows] for key, values in block.observations.items()}
        next_observations = {key: values[rows + 1] for key, values in block.observations.items()}
        shared_entries = {"mask": observations["grid"] != EMPTY}
        if self._demonstration_sampler is not None:
            shared_entries |= self._demonstration_sampler.sample_pairs(
                observations["input"], episodes, block_indices, rng
            )
        is_rewarded = self.data.successes[episodes]
        return Batch(
            observations=observations | shared_entries,
            actions=block.actions[steps],
            rewards=self._rewards[dataset_steps],
            next_observations=next_observations | shared_entries,
            terminated=is_last_step & is_terminating,
            truncated=is_last_step & ~is_terminating,
            history=build_history_windows(
                np.arange(len(rows)), times, previous_actions, returns, self.context
            ),
            next_returns=self._returns[next_steps].astype(np.float32),
            answers=np.where(is_rewarded[:, None, None], block.targets, EMPTY)[block_indices],
        )
