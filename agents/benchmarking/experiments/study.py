"""Studies: measurements that are not one learner on one task, and that produce whole tables."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

import torch

from agents.benchmarking.runs import Record, Run, Workspace, get_versions, normalize_record
from agents.benchmarking.table import Table
from agents.shipped import PRETRAINED_NETWORK_PATH, list_shipped_agents
from o2arc_gym.families import MINI_ARC, PROGRAMS
from o2arc_gym.tasks import ALL_TASKS


@dataclass(frozen=True)
class Study:
    """A measurement that is scheduled, stored and resumed as a ``Run`` is.

    Attributes:
        id: The name under which the result is stored.
        measure: Called as ``measure(workspace, *dependencies, **parameters)``. It returns tables
            by name.
        parameters: JSON-compatible keyword arguments. Their names and values are stored.
        shipped_names: The shipped agents that it loads; "network" is the pretrained network.
        dependencies: The runs whose checkpoints it loads from the workspace, or creates there.
        reference_path: The file or directory within the reference data that it reads, if any.
    """

    id: str
    measure: Callable[..., dict[str, Table]]
    parameters: Mapping[str, object] = field(default_factory=dict)
    _: KW_ONLY
    shipped_names: Sequence[str] = ()
    dependencies: Sequence[Run] = ()
    reference_path: str | None = None

    @property
    def env_names(self) -> Sequence[str]:
        """Every task and family that a study may use."""
        return (*ALL_TASKS, PROGRAMS.name, MINI_ARC.name)

    def get_settings(self) -> Record:
        """Return the parameters, the hashes of the weights, the dependencies and the versions."""
        paths = list_shipped_agents() | {"network": PRETRAINED_NETWORK_PATH}
        weight_digests = {
            name: hashlib.sha256(paths[name].read_bytes()).hexdigest()
            for name in self.shipped_names
        }
        settings = {
            "parameters": dict(self.parameters),
            "weights": weight_digests,
            "dependencies": {run.id: run.get_settings() for run in self.dependencies},
            "versions": get_versions(self.env_names),
        }
        return normalize_record(settings)

    def execute(self, workspace: Workspace) -> Record:
        """Call ``measure`` on one PyTorch thread, and return its tables under "tables"."""
        torch.set_num_threads(1)
        return {"tables": self.measure(workspace, *self.dependencies, **self.parameters)}
