"""The file from which an interrupted training run resumes."""

import warnings
from collections.abc import Mapping

from torch import Tensor

from agents.networks import checkpoints
from o2arc_gym.io.files import PathLike, check_writable

_KIND = "training in progress"
_AGENT_RUN_KEYS = frozenset({"agent", "arch", "returns", "data"})


class ResumeFile:
    """Saves and restores the tensors of one training run.

    Args:
        path: The file, which need not exist.
        run: JSON values that identify the run.
        tensors: The live weights and optimizer state, by name.
    """

    def __init__(
        self, path: PathLike, run: Mapping[str, object], tensors: Mapping[str, Tensor]
    ) -> None:
        self._path = check_writable(path, overwrite=True)
        self._tensors = tensors
        self._run = checkpoints.normalize_json(run)

    def save(self, steps_done: int) -> None:
        """Atomically replace the file with the current tensors, after ``steps_done`` steps."""
        metadata = {"run": self._run, "steps_done": steps_done}
        checkpoints.write_checkpoint(self._path, _KIND, self._tensors, metadata, overwrite=True)

    def restore(self) -> int:
        """Copy the file's tensors into the live ones, if the file exists.

        Returns:
            The number of completed steps; 0 if there is no file.

        Raises:
            ValueError: If the file is corrupt, or is from another run.
        """
        if not self._path.exists():
            return 0
        tensors, metadata = checkpoints.read_checkpoint(self._path, _KIND)
        stored_run = self._migrate_run(metadata["run"], metadata["format_version"])
        for name in self._run | stored_run:
            if stored_run.get(name) != self._run.get(name):
                raise ValueError(
                    f"{self._path} belongs to a run whose {name} was {stored_run.get(name)!r}, not "
                    f"{self._run.get(name)!r}; repeat that run, or delete the file to restart"
                )
        checkpoints.check_tensors(self._path, tensors, self._tensors)
        for name, tensor in self._tensors.items():
            tensor.copy_(tensors[name])
        return int(metadata["steps_done"])

    def _migrate_run(self, stored_run: checkpoints.Metadata, version: int) -> checkpoints.Metadata:
        """Convert the run description of an earlier release to the current keys."""
        if stored_run.keys() >= _AGENT_RUN_KEYS:  # From ``train``; other runs keep all their keys.
            stored_run = checkpoints.drop_unused_options(stored_run, self._run)
        if version == 1:
            stored_run = stored_run | {"task_features": True}
            missing_names = ", ".join(name for name in self._run if name not in stored_run)
            warnings.warn(
                f"{self._path} has format version 1, which does not store {missing_names}; "
                "delete it if any of these has changed",
                stacklevel=3,
            )
            stored_run = self._run | stored_run
        return stored_run
