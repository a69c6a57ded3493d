"""Learners: the ways in which a run turns a dataset into a model."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from typing import Any, override

import agents
import traces
from agents.benchmarking.suites import BenchmarkTask, Model
from agents.shipped import PRETRAINED_NETWORK_PATH

type TrainingOptions = Mapping[str, Any]
"""Keyword arguments of ``agents.train``, which validates them."""

_PER_RUN_OPTIONS = ("steps", "seed", "returns")  # the default of `returns` depends on the data


class Learner(ABC):
    """A training method. Instances are pickled and sent to worker processes."""

    @property
    @abstractmethod
    def track(self) -> str:
        """The track in which its scores are listed: "standard", "open" or "floor"."""

    @abstractmethod
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Train a model.

        Args:
            dataset: The result of ``task.generate_dataset``.
            task: The task on which the model will be scored.
            seed: The run's seed.
            device: A PyTorch device.

        Returns:
            The trained model.
        """

    def get_settings(self) -> dict[str, object] | None:
        """Return the JSON values that a stored run must match, or None if there are none."""
        return None

    def validate_arguments(self, split: str, device: str) -> None:
        """Raise ``ValueError`` if the learner cannot be scored on ``split`` or use ``device``."""
        return

    def read_cpu_time(self) -> float:
        """Return the CPU seconds of the clock with which training is timed."""
        return time.process_time()


@dataclass(frozen=True)
class UserLearner(Learner):
    """A user's function, which receives only the dataset.

    Attributes:
        function: The ``train`` argument of ``agents.benchmark``.
        declared_track: Its ``track`` argument.
    """

    function: Callable[[traces.Dataset], Model]
    declared_track: str

    @property
    @override
    def track(self) -> str:
        """``declared_track``."""
        return self.declared_track

    @override
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Return ``function(dataset)``."""
        return self.function(dataset)


@dataclass(frozen=True)
class AgentLearner(Learner):
    """An algorithm of ``agents.train``, trained on one thread.

    Attributes:
        options: The options of ``agents.train``, other than ``steps``, ``seed`` and ``device``.
        steps: The number of gradient steps, or that number for each task's ``name``.
        successes_only: Whether to train on the successful episodes only.
    """

    options: TrainingOptions
    steps: int | Mapping[str, int]
    successes_only: bool = False

    @property
    @override
    def track(self) -> str:
        """The open track if it has task-specific features or acts through ``plan``."""
        has_task_features = self._resolve_defaults().get("task_features")
        return "open" if has_task_features or self.options.get("agent") == "direct" else "standard"

    @override
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Call ``agents.train`` with ``options``, and the step count of ``task``."""
        from agents.networks.devices import use_one_thread

        if self.successes_only:
            dataset = dataset[dataset.successes]
        steps = self.steps[task.name] if isinstance(self.steps, Mapping) else self.steps
        with use_one_thread():
            return agents.train(dataset, steps=steps, seed=seed, device=device, **self.options)

    @override
    def get_settings(self) -> dict[str, object]:
        """Return the fields, and the algorithm's resolved settings as "defaults"."""
        return {
            "options": dict(self.options),
            "steps": self.steps,
            "successes_only": self.successes_only,
            "defaults": self._resolve_defaults(),
        }

    @override
    def validate_arguments(self, split: str, device: str) -> None:
        """Raise ``ValueError`` if ``device`` is unavailable."""
        _validate_device(device)

    @override
    def read_cpu_time(self) -> float:
        """Return this thread's CPU seconds, since a Dask worker trains in several threads."""
        return time.thread_time()

    def _resolve_defaults(self) -> dict[str, object]:
        from agents.algorithms import resolve_config

        config = asdict(resolve_config(_load_sample_dataset(), self.options))
        return {name: value for name, value in config.items() if name not in _PER_RUN_OPTIONS}


@dataclass(frozen=True)
class PretrainedLearner(Learner):
    """The shipped network. It ignores the dataset, because it was pretrained on the same tasks.

    Attributes:
        effort: Scales the test-time training; 0 disables it.
    """

    effort: float

    @property
    @override
    def track(self) -> str:
        """The open track, because it has pretrained weights and acts through ``plan``."""
        return "open"

    @override
    def train(self, dataset: traces.Dataset, task: BenchmarkTask, seed: int, device: str) -> Model:
        """Load the network on ``device``; ``seed`` seeds its test-time training."""
        network = agents.pretrained.load(PRETRAINED_NETWORK_PATH, device)
        return agents.pretrained.Learner(network, self.effort, seed)

    @override
    def get_settings(self) -> dict[str, object]:
        """Return ``effort`` and the hash of the weights."""
        digest = hashlib.sha256(PRETRAINED_NETWORK_PATH.read_bytes()).hexdigest()
        return {"effort": self.effort, "defaults": {"sha256": digest}}

    @override
    def validate_arguments(self, split: str, device: str) -> None:
        """Raise ``ValueError`` if ``device`` is unavailable or ``split`` is "validation"."""
        _validate_device(device)
        if split == "validation":
            raise ValueError(
                "split is 'validation', but the shipped network was pretrained on the validation "
                "split's tasks; use split='test'"
            )


def align_defaults(stored: object, current: object) -> object:
    """Make stored settings comparable with current ones whose algorithm has other fields.

    Release 0.2.0 stored the fields of all algorithms under "defaults", and an algorithm can gain
    fields. Only a field that both sides have can differ.

    Args:
        stored: Settings from a file, with a learner's settings at any depth.
        current: The corresponding settings of this process.

    Returns:
        A copy of ``stored`` in which each "defaults" has exactly the fields of ``current``'s.
    """
    if not isinstance(stored, dict) or not isinstance(current, dict):
        return stored
    aligned = {key: align_defaults(value, current.get(key)) for key, value in stored.items()}
    stored_defaults = stored.get("defaults", {})
    if "defaults" in current and isinstance(stored_defaults, dict):
        aligned["defaults"] = {
            name: stored_defaults.get(name, value) for name, value in current["defaults"].items()
        }
    return aligned


@cache
def _load_sample_dataset() -> traces.Dataset:
    """Return a minimal dataset on which algorithms resolve to the defaults for small grids."""
    return traces.load("Mirror", episodes=1)


def _validate_device(device: str) -> None:
    from agents.networks.devices import resolve_device  # other learners need no PyTorch

    resolve_device(device)
