"""The registry of algorithms. A new one is a module like ``iql``, and one line in ``_CLASSES``.

Algorithms are imported on first use, so importing this module does not import PyTorch.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from agents.config import AgentConfig, OptionValues, drop_unset_options
from o2arc_gym.families import find_family

if TYPE_CHECKING:
    from agents.algorithms.base import AnyAlgorithm
    from traces.dataset import Dataset

DEFAULT_ALGORITHM = "dt"

_CLASSES: dict[str, str | type[AnyAlgorithm]] = {
    "dt": "agents.algorithms.dt:DT",
    "bc": "agents.algorithms.bc:BC",
    "direct": "agents.algorithms.direct:Direct",
    "iql": "agents.algorithms.iql:IQL",
    "cql": "agents.algorithms.cql:CQL",
}
_BUILT_IN_NAMES = frozenset(_CLASSES)


class _Registry(Mapping[str, "AnyAlgorithm"]):
    """A read-only view of ``_CLASSES`` that imports an algorithm when it is looked up."""

    def __getitem__(self, name: str) -> AnyAlgorithm:
        entry = _CLASSES[name]
        algorithm_type = pkgutil.resolve_name(entry) if isinstance(entry, str) else entry
        return algorithm_type()

    def __contains__(self, name: object) -> bool:
        return name in _CLASSES

    def __iter__(self) -> Iterator[str]:
        return iter(_CLASSES)

    def __len__(self) -> int:
        return len(_CLASSES)


ALGORITHMS: Mapping[str, AnyAlgorithm] = _Registry()
"""Every algorithm, by the name that ``agent=`` takes."""


def register_algorithm(name: str, algorithm_type: str | type[AnyAlgorithm]) -> None:
    """Add an algorithm from outside this package to ``ALGORITHMS``, in this process.

    Args:
        name: The value of ``agent=``. Checkpoints store it. Registering it again replaces the
            class, as when a notebook's cell is run again.
        algorithm_type: The ``Algorithm`` subclass, or "module:Class" to import it on first use.

    Raises:
        ValueError: If ``name`` is a built-in algorithm's, or ``algorithm_type`` has another form.
    """
    if name in _BUILT_IN_NAMES:
        raise ValueError(f"name {name!r} is that of a built-in algorithm; choose another name")
    is_class_path = isinstance(algorithm_type, str) and algorithm_type.count(":") == 1
    if not is_class_path and not isinstance(algorithm_type, type):
        raise ValueError(
            f"algorithm_type is {algorithm_type!r}; expected a class, or a string 'module:Class'"
        )
    _CLASSES[name] = algorithm_type


def get_module_name(name: str) -> str:
    """Return the name of the module that defines the algorithm ``name``, without importing it."""
    entry = _CLASSES[name]
    return entry.partition(":")[0] if isinstance(entry, str) else entry.__module__


def get_algorithm(name: object) -> AnyAlgorithm:
    """Return the algorithm called ``name``, or raise ``ValueError`` if there is none."""
    if not isinstance(name, str) or name not in ALGORITHMS:
        raise ValueError(f"agent is {name!r}; expected one of {', '.join(ALGORITHMS)}")
    return ALGORITHMS[name]


def check_options(options: OptionValues) -> None:
    """Raise ``ValueError`` if ``options`` of ``train`` are invalid whatever the dataset."""
    options = {"agent": DEFAULT_ALGORITHM, **options}
    get_algorithm(options["agent"]).config_type.from_options(options)


def resolve_config(data: Dataset, options: OptionValues) -> AgentConfig:
    """Compute the settings that ``train(data, **options)`` uses.

    Args:
        data: The training data, on which some defaults depend.
        options: ``agent``, and any fields of that algorithm's config.

    Returns:
        The algorithm's frozen config, with every default filled in.

    Raises:
        ValueError: If an option is unknown or invalid, or the algorithm cannot learn from ``data``.
    """
    options = {"agent": DEFAULT_ALGORITHM, **drop_unset_options(options)}
    family = find_family(data.info.env_id)
    if family is not None and family.has_goals:
        options["goals"] = True
    if data.resizable:
        options["resizable"] = True
    return get_algorithm(options["agent"]).resolve_config(data, options)
