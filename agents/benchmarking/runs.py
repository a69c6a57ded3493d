"""The definition of a training run, shared by ``agents.benchmark`` and ``o2arc reproduce``."""

import hashlib
import json
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from agents.benchmarking.learners import Learner
from agents.benchmarking.suites import BenchmarkTask, Model
from o2arc_gym.families import FAMILIES
from o2arc_gym.registry import create_source, resolve_env_id
from o2arc_gym.tasks import ALL_TASKS
from traces.generation import tiers

CODE_VERSION = 1
"""Raise it when a change to the code that trains or measures could move a stored result."""

type Record = dict[str, Any]
"""A JSON object: the settings of a run, its measurements, or a stored row with both."""

_USER_TASK_SAMPLE_SIZE = 100


class RunFailedError(ValueError):
    """Training or evaluation raised an exception.

    The message is the traceback, because the exception itself may not be picklable.
    """


@dataclass(frozen=True)
class Workspace:
    """The resources of one run.

    Attributes:
        directory: A temporary directory with the run's input files. Files that the run adds are
            returned to the store.
        device: A PyTorch device.
    """

    directory: Path
    device: str


class Runnable(Protocol):
    """A unit of work that ``execute_runs`` can schedule: a ``Run`` or a ``Study``."""

    @property
    def id(self) -> str:
        """The name under which its result is stored."""

    @property
    def env_names(self) -> Sequence[str]:
        """The tasks and families that it uses."""

    @property
    def dependencies(self) -> Sequence[Run]:
        """The runs whose checkpoints it loads."""

    def get_settings(self) -> Record:
        """Return everything that determines the result, except the device and the input files."""

    def execute(self, workspace: Workspace) -> Record:
        """Perform the work in ``workspace``, and return the measurements."""


@dataclass(frozen=True)
class Evaluation:
    """What a run measures after training: by default, its task's success rates."""

    def get_settings(self) -> Record:
        """Return the options that affect the measurements."""
        return {}

    def get_reference_path(self, task: BenchmarkTask) -> str | None:
        """Return the path within the reference data that it reads for ``task``, if any."""
        return None

    def prepare_run(self, run: Run) -> None:
        """Set up the worker process before ``run`` trains."""

    def measure_model(self, model: Model, run: Run, workspace: Workspace) -> Record:
        """Measure a trained model.

        Args:
            model: What the learner returned.
            run: The run that trained it.
            workspace: The run's directory and device.

        Returns:
            The success rate of each label, under the key "rates".
        """
        return {"rates": run.task.measure_success_rates(model, run.seed, run.split)}


@dataclass(frozen=True)
class Run:
    """One learner, trained on one task with one seed, and then evaluated.

    Attributes:
        id: The name under which the result is stored. It is independent of any name in the code.
        task: The training data and the test puzzles.
        learner: The training method.
        seed: Seeds the dataset and the learner.
        split: "test" or "validation".
        evaluation: What is measured.
    """

    id: str
    task: BenchmarkTask
    learner: Learner
    _: KW_ONLY
    seed: int = 0
    split: str = "test"
    evaluation: Evaluation = field(default_factory=Evaluation)

    @property
    def env_names(self) -> Sequence[str]:
        """The task's env."""
        return [self.task.env_name]

    @property
    def dependencies(self) -> Sequence[Run]:
        """Empty, because a training run loads no other run's checkpoint."""
        return ()

    @property
    def reference_path(self) -> str | None:
        """The path within the reference data that the evaluation reads, if any."""
        return self.evaluation.get_reference_path(self.task)

    def get_settings(self) -> Record:
        """Return everything that determines the result, except the device and the input files."""
        settings = {
            "task": self.task.get_settings(),
            "learner": self.learner.get_settings(),
            "seed": self.seed,
            "split": self.split,
            "evaluation": self.evaluation.get_settings(),
            "versions": get_versions(self.env_names, self.task.sizes),
        }
        if self.task.env_name not in (*ALL_TASKS, *FAMILIES):
            # A user's task can change without a new version.
            sample_task = replace(self.task, episode_count=_USER_TASK_SAMPLE_SIZE)
            settings["sample_digest"] = sample_task.generate_dataset(seed=0).digest()
        return normalize_record(settings)

    def get_checkpoint_path(self, device: str) -> str:
        """Return the relative path for this run's agent, unique to its settings and ``device``."""
        text = json.dumps(self.get_settings(), sort_keys=True)
        digest = hashlib.sha256(text.encode()).hexdigest()[:12]
        return format_checkpoint_path(self.task.env_name, digest, device)

    def execute(self, workspace: Workspace) -> Record:
        """Generate the dataset, train the learner and evaluate the model.

        Args:
            workspace: The run's directory and device.

        Returns:
            The evaluation's measurements, and the CPU time of training as "seconds".

        Raises:
            RunFailedError: If training or evaluation raises an exception, or calls ``sys.exit``.
            ValueError: If the learner rejects the split or the device.
        """
        self.learner.validate_arguments(self.split, workspace.device)
        self.evaluation.prepare_run(self)
        dataset = self.task.generate_dataset(self.seed, self.split)
        start_time = self.learner.read_cpu_time()
        try:
            model = self.learner.train(dataset, self.task, self.seed, workspace.device)
            seconds = round(self.learner.read_cpu_time() - start_time, 1)
            return {"seconds": seconds, **self.evaluation.measure_model(model, self, workspace)}
        except Exception, SystemExit:
            raise RunFailedError(traceback.format_exc()) from None


def format_checkpoint_path(env_name: str, digest: str, device: str) -> str:
    """Return the relative path of an agent for ``env_name`` whose settings have ``digest``."""
    return f"agents/{env_name}-{digest}-{device.replace(':', '')}.safetensors"


def get_versions(env_names: Iterable[str], sizes: Sequence[int] | None = None) -> Record:
    """Return the versions on which a result depends.

    Args:
        env_names: The tasks and families that are used.
        sizes: The sides of the training grids; None for each env's default.

    Returns:
        ``CODE_VERSION`` as "code", and each env id's dataset version under "datasets".
    """
    sides: Sequence[int | None] = sizes or (None,)
    dataset_versions = {}
    for env_id in map(resolve_env_id, env_names):
        sources = [create_source(env_id, size=side) for side in sides]
        dataset_versions[env_id] = tiers.get_dataset_version(env_id, sources)
    return {"code": CODE_VERSION, "datasets": dataset_versions}


def normalize_record(record: Record) -> Record:
    """Return ``record`` as it would be read from JSON: without tuples or NumPy values."""
    return json.loads(json.dumps(record, default=lambda value: np.asarray(value).tolist()))
