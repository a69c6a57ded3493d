"""The policy interfaces that ``evaluate`` accepts, and an adapter that calls them on a batch."""

import inspect
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import ArrayLike

from o2arc_gym.envs.vector import ObservationBatch
from o2arc_gym.evaluation.evaluation_envs import EvaluationEnvs
from o2arc_gym.evaluation.stable_baselines import Batch, make_preprocessors
from o2arc_gym.grids import BoolArray, IntArray

_SHAPE_ERRORS = (IndexError, TypeError, ValueError, AssertionError)
"""What code for a single observation may raise when it receives a batch."""


class Predictor[ObservationT, StateT](Protocol):
    """A policy with the ``predict`` method of Stable-Baselines3."""

    def predict(
        self,
        observation: ObservationT,
        state: StateT | None,
        episode_start: BoolArray,
        deterministic: bool,
        /,
    ) -> tuple[ArrayLike, StateT | None]:
        """Select actions for a batch of N observations, or for a single observation.

        Args:
            observation: The observations after all wrappers.
            state: The state that the previous call returned; None on the first call.
            episode_start: (N,) bool, True where the observation starts an episode.
            deterministic: Whether to select the most probable action instead of sampling.

        Returns:
            The actions, one per observation, and the next state.
        """
        ...


class PolicyFunction[ObservationT](Protocol):
    """A stateless policy."""

    def __call__(self, observations: ObservationT, /) -> ArrayLike:
        """Return one action for each of a batch of ``observations``."""
        ...


type PolicyLike = Predictor[Any, Any] | PolicyFunction[Any]
"""A policy that ``evaluate`` accepts. Its wrappers determine the type of its observations."""


class PolicyAdapter:
    """Calls any ``PolicyLike`` on the observations of N envs, and stores its recurrent state.

    A ``Predictor`` may also have these members:

    - ``batched``: whether ``predict`` accepts a batch. Without it, a trial call decides.
    - ``keep_rows(state, mask)``: returns the state of the rows in ``mask``. With it, finished envs
      are removed from the batch; without it, each env keeps its row.
    - An ``action_masks`` parameter of ``predict``, which receives the envs' masks.

    Args:
        policy: The policy.
        envs: The envs, which use next-step autoreset.
        deterministic: Passed to ``predict``.

    Raises:
        ValueError: If ``policy`` has no ``predict`` and is not callable, or if it is a
            Stable-Baselines3 model whose preprocessing cannot be reproduced.
    """

    def __init__(self, policy: PolicyLike, envs: EvaluationEnvs, deterministic: bool) -> None:
        if not (hasattr(policy, "predict") or callable(policy)):
            raise ValueError(
                f"policy is {policy!r}; expected an object with predict(), "
                "or a function from a batch of observations to a batch of actions"
            )
        self._policy: Any = policy  # Its optional members are looked up at run time.
        self._envs = envs
        self._deterministic = deterministic
        self._env_count = envs.envs.num_envs
        self._action_shape = envs.envs.single_action_space.shape or ()
        self._preprocessors = make_preprocessors(policy, self._env_count)
        self._batch_rows = np.arange(self._env_count)
        self._batch_state: object = None
        self._state_by_row: dict[int, object] = {}
        self._episode_starts = np.ones(self._env_count, bool)
        self._last_dones = np.zeros(self._env_count, bool)
        self._is_batched: bool | None = getattr(policy, "batched", None)
        self._uses_masks = (
            hasattr(policy, "predict")
            and "action_masks" in inspect.signature(policy.predict).parameters
            and not self._action_shape
        )

    def record_dones(self, dones: BoolArray) -> None:
        """Record the (N,) ``dones`` of a step. Those envs start an episode on the next step."""
        self._episode_starts = self._last_dones
        self._last_dones = dones

    def select_actions(self, observations: ObservationBatch, is_running: BoolArray) -> np.ndarray:
        """Select the actions of one step, and advance the policy's state.

        Args:
            observations: The observations of all N envs.
            is_running: (N,) bool, False for the envs whose first episode has ended.

        Returns:
            One action per env. Those of the envs that are not running are arbitrary.

        Raises:
            ValueError: If the policy's return value has the wrong type or shape.
        """
        for preprocess in self._preprocessors:
            observations = preprocess(cast("Batch", observations))
        if not hasattr(self._policy, "predict"):
            return self._validate_actions(self._policy(observations), self._env_count)
        masks = self._envs.compute_action_masks() if self._uses_masks else None
        if self._is_batched is None:
            self._is_batched = self._is_batch_supported(observations, masks)
        if self._is_batched:
            return self._predict_batch(observations, is_running, masks)
        return self._predict_per_row(observations, is_running, masks)

    def _predict_batch(
        self, observations: ObservationBatch, is_running: BoolArray, masks: BoolArray | None
    ) -> np.ndarray:
        keep_mask = is_running[self._batch_rows]
        if hasattr(self._policy, "keep_rows") and not keep_mask.all():
            self._batch_rows = self._batch_rows[keep_mask]
            self._batch_state = self._policy.keep_rows(self._batch_state, keep_mask)
        prediction, self._batch_state = self._call_predict(
            observations, self._batch_rows, self._batch_state, masks
        )
        batch_actions = self._validate_actions(prediction, len(self._batch_rows))
        actions = np.zeros((self._env_count, *self._action_shape), batch_actions.dtype)
        actions[self._batch_rows] = batch_actions
        return actions

    def _predict_per_row(
        self, observations: ObservationBatch, is_running: BoolArray, masks: BoolArray | None
    ) -> np.ndarray:
        actions = np.zeros((self._env_count, *self._action_shape), object)  # integers or texts
        for row in np.flatnonzero(is_running).tolist():
            action, self._state_by_row[row] = self._call_predict(
                observations, row, self._state_by_row.get(row), masks
            )
            actions[row] = np.reshape(action, self._action_shape).tolist()
        return np.array(actions.tolist())

    def _call_predict(
        self,
        observations: ObservationBatch,
        rows: IntArray | int,
        state: object,
        masks: BoolArray | None,
    ) -> tuple[ArrayLike, object]:
        """Call ``predict`` on a batch of ``rows`` or, for an int, on a single observation."""
        row_array = np.atleast_1d(rows)
        mask_kwargs = {} if masks is None else {"action_masks": masks[row_array]}
        result = self._policy.predict(
            _select_rows(observations, rows),
            state,
            self._episode_starts[row_array],
            self._deterministic,
            **mask_kwargs,
        )
        if not isinstance(result, tuple) or len(result) != 2:
            raise ValueError(
                f"predict() returned {type(result).__name__}; expected (actions, state)"
            )
        return result

    def _is_batch_supported(self, observations: ObservationBatch, masks: BoolArray | None) -> bool:
        """Return whether ``predict`` returns several actions for a batch of at least two rows.

        One of ``_SHAPE_ERRORS`` means that it does not, provided that a call on a single
        observation then succeeds. Any other exception propagates.
        """
        rows = np.resize(self._batch_rows, max(len(self._batch_rows), 2))
        try:
            actions, _ = self._call_predict(observations, rows, state=None, masks=masks)
        except _SHAPE_ERRORS:
            self._call_predict(observations, rows=0, state=None, masks=masks)
            return False
        return bool(np.size(actions) != np.prod(self._action_shape, dtype=int))

    def _validate_actions(self, prediction: ArrayLike, batch_size: int) -> np.ndarray:
        actions = np.asarray(prediction)
        expected_shape = (batch_size, *self._action_shape)
        if actions.shape != expected_shape:
            raise ValueError(
                f"the policy returned actions of shape {actions.shape} for a batch of {batch_size} "
                f"observations; expected {expected_shape}"
            )
        return actions


def _select_rows(batch: ObservationBatch, rows: IntArray | int) -> object:
    if isinstance(batch, dict):
        return {key: values[rows] for key, values in batch.items()}
    if isinstance(batch, tuple):  # texts
        return np.array(batch, object)[rows]
    return batch[rows]
