"""The base classes of the algorithms' settings, and their validation.

Each algorithm subclasses one of them in its own file. The fields are the keyword arguments of
``agents.train`` and the flags of ``o2arc train``, and checkpoints store them. This module does not
import PyTorch.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

type OptionValues = Mapping[str, Any]
"""Unvalidated keyword arguments of ``agents.train``, by name."""

HEAD_SIZE = 16
"""The number of features in one attention head."""

OPTIONS_WITH_VARIABLE_DEFAULT = frozenset(
    {"arch", "background", "context", "width", "depth", "steps", "batch_size", "learning_rate"}
    | {"discount", "threshold", "alpha"}
)
"""Options whose default depends on the algorithm or the data. None selects that default."""

_NEUTRAL_VALUES = {
    "returns": "auto",
    "context": 0,
    "demonstrations": 0,
    "hindsight": 2.0,
    "n_step": 1,
    "expectile": 0.9,
}
"""Documented defaults, which an algorithm without the option accepts and ignores."""

_MAX_FLOAT = 1e300


def declare_option[T](
    default: T, help: str, *, minimum: float | None = None, maximum: float = math.inf
) -> T:
    """Declare a dataclass field that is validated, and is also a flag of ``o2arc train``.

    Annotate the field as ``bool``, ``int``, ``float``, ``str`` or an inline ``Literal`` of strings.
    A subclass changes the default with a plain assignment, and inherits the range.

    Args:
        default: The default value.
        help: The flag's description. It must be a string literal, because the command reads it
            from the source file.
        minimum: The inclusive lower bound of a number. None requires a positive number.
        maximum: The inclusive upper bound of a number.

    Returns:
        The field, typed as its value.
    """
    return field(default=default, metadata={"help": help, "minimum": minimum, "maximum": maximum})


def validate_option(
    name: str,
    value: object,
    annotation: object,
    *,
    minimum: float | None = None,
    maximum: float = math.inf,
) -> object:
    """Check the type and the range of one option.

    Args:
        name: The option's name, for the error message.
        value: The value to check.
        annotation: ``bool``, ``int``, ``float`` or a ``Literal``. Other types are not checked.
        minimum: The inclusive lower bound of a number. None requires a positive number.
        maximum: The inclusive upper bound of a number.

    Returns:
        ``value``. A NumPy scalar, which JSON cannot store, is converted to a Python scalar.

    Raises:
        ValueError: If ``value`` has another type, or is out of range.
    """
    if hasattr(value, "item"):
        value = value.item()
    if get_origin(annotation) is Literal:
        is_valid = value in get_args(annotation)
        expected = f"one of {', '.join(get_args(annotation))}"
    elif annotation is bool:
        is_valid = type(value) is bool
        expected = "True or False"
    elif annotation is int:
        minimum = 1 if minimum is None else minimum
        is_valid = type(value) is int and minimum <= value <= maximum
        expected = f"an integer {_describe_range(minimum, maximum)}"
    elif annotation is float:
        is_valid = _is_number_in_range(value, minimum, min(maximum, _MAX_FLOAT))
        expected = f"a number {_describe_range(minimum, maximum)}"
    else:
        return value
    if not is_valid:
        raise ValueError(f"{name} is {value!r}; expected {expected}")
    return value


def _is_number_in_range(value: object, minimum: float | None, maximum: float) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return 0 < value <= maximum if minimum is None else minimum <= value <= maximum


def _describe_range(minimum: float | None, maximum: float) -> str:
    lower_bound = "above 0" if minimum is None else f"of at least {minimum}"
    return lower_bound if maximum == math.inf else f"{lower_bound} and at most {maximum}"


def _find_bounds(config_type: type, name: str) -> dict[str, float]:
    """Return the ``minimum`` and ``maximum`` of the nearest ``declare_option`` of a field."""
    for base in config_type.__mro__:
        for base_field in fields(base) if is_dataclass(base) else ():
            if base_field.name == name and base_field.metadata:
                return {bound: base_field.metadata[bound] for bound in ("minimum", "maximum")}
    return {"minimum": -math.inf}


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """The settings of a state encoder. Each field's ``declare_option`` call describes it.

    Raises:
        ValueError: If a value is out of range, or conflicts with another.
    """

    pnp: bool = declare_option(True, "read Push-and-Pull object maps")
    arch: Literal["grid", "conv", "paper"] = declare_option(
        "conv", "attention with task-specific features, generic convolutions, or the paper's design"
    )
    width: int = declare_option(
        32, "features per cell, a multiple of 16", minimum=HEAD_SIZE, maximum=1024
    )
    depth: int = declare_option(4, "number of encoder blocks", maximum=32)
    task_features: bool = declare_option(True, "arch grid reads the task-specific features")
    goals: bool = declare_option(False, "learn to reach goal grids; always on for data from Draw")
    resizable: bool = declare_option(
        False, "read a canvas of any shape; always on for resizable data"
    )
    background: Literal["black", "commonest"] = declare_option(
        "black", "PnP's background colour; default: the input's commonest if resizable, else black"
    )

    def __post_init__(self) -> None:
        annotations = get_type_hints(type(self))
        for name in self.list_options():
            bounds = _find_bounds(type(self), name)
            value = validate_option(name, getattr(self, name), annotations[name], **bounds)
            object.__setattr__(self, name, value)
        self.check_consistency()

    def check_consistency(self) -> None:
        """Raise ``ValueError`` if two options conflict. An override must call this one."""
        if self.width % HEAD_SIZE:
            raise ValueError(f"width is {self.width}; expected a multiple of {HEAD_SIZE}")
        if self.goals and self.arch != "conv":
            raise ValueError(f"arch is {self.arch!r}, but goals=True requires arch='conv'")
        if self.resizable and self.arch != "conv":
            raise ValueError(f"arch is {self.arch!r}, but only 'conv' reads a resizable canvas")

    @classmethod
    def list_options(cls) -> list[str]:
        """Return the names of the fields."""
        return [option.name for option in fields(cls)]

    @classmethod
    def get_conditional_defaults(cls, options: OptionValues) -> OptionValues:
        """Return the defaults that ``options`` imply, which replace those of the fields."""
        if options.get("resizable"):
            return {"arch": "conv", "background": "commonest"}
        return {"arch": "conv"} if options.get("goals") else {}

    @classmethod
    def from_options(cls, options: OptionValues) -> Self:
        """Create a config, with defaults for the options that are not set.

        Args:
            options: Values by field name.

        Returns:
            The config. ``task_features`` is false if ``arch`` is "conv", which has none.

        Raises:
            ValueError: If an option is unknown, is out of range, or conflicts with another.
        """
        options = drop_unset_options(options)
        option_names = cls.list_options()
        for name, value in options.items():
            is_neutral = name in _NEUTRAL_VALUES and value == _NEUTRAL_VALUES[name]
            if name not in option_names and not is_neutral:
                raise ValueError(
                    f"{name} is {value!r}, but agent={options.get('agent')!r} has no option "
                    f"{name!r}; its options are {', '.join(option_names)}"
                )
        values = {name: value for name, value in options.items() if name in option_names}
        config = cls(**{**cls.get_conditional_defaults(values), **values})
        return replace(config, task_features=False) if config.arch == "conv" else config


def drop_unset_options(options: OptionValues) -> dict[str, Any]:
    """Return ``options`` without those whose value None selects a default."""
    return {
        name: value
        for name, value in options.items()
        if value is not None or name not in OPTIONS_WITH_VARIABLE_DEFAULT
    }


@dataclass(frozen=True, kw_only=True)
class AgentConfig(EncoderConfig):
    """The settings that every algorithm has: the encoder's, and the training loop's.

    Attributes:
        agent: The algorithm's name in ``agents.algorithms.ALGORITHMS``.
        context: The number of steps of history. It is a field only of ``SequenceConfig``.
        demonstrations: The number of demonstration pairs. It is likewise not a field here.
    """

    agent: str
    seed: int = declare_option(0, "seeds the weights and the batches", minimum=0, maximum=2**63 - 1)
    steps: int = declare_option(5000, "number of gradient steps")
    batch_size: int = declare_option(
        64, "states per gradient step; fewer on grids over 10x10", maximum=16_384
    )
    learning_rate: float = declare_option(0.006, "peak learning rate")

    context = 0
    demonstrations = 0

    def check_consistency(self) -> None:
        """Also reject ``arch="paper"``, a sequence model, for an agent with no history."""
        super().check_consistency()
        if self.arch == "paper" and not self.context:
            raise ValueError(
                f"arch is 'paper', but agent={self.agent!r} has context=0; expected 'grid' or "
                "'conv', or agent='dt' or 'bc' with a context of at least 1"
            )


@dataclass(frozen=True, kw_only=True)
class SequenceConfig(AgentConfig):
    """The settings of an algorithm that reads the last ``context`` steps."""

    arch: Literal["grid", "conv", "paper"] = "grid"
    width: int = 48
    depth: int = 3
    steps: int = 1500
    batch_size: int = 48
    context: int = declare_option(5, "steps of history; 0 for none", minimum=0, maximum=256)
    demonstrations: int = declare_option(
        0, "number of demonstration pairs that the agent reads", minimum=0, maximum=16
    )

    @property
    def return_kind(self) -> str | None:
        """The kind of return that the network is conditioned on, or None if it reads none."""
        return None

    @classmethod
    def get_conditional_defaults(cls, options: OptionValues) -> OptionValues:
        """Use a deeper network and no history on a resizable canvas."""
        defaults = super().get_conditional_defaults(options)
        if options.get("resizable"):
            return {**defaults, "context": 1, "width": 32, "depth": 5}
        return defaults

    def check_consistency(self) -> None:
        """Also reject ``demonstrations`` for a network that cannot read them."""
        super().check_consistency()
        if self.demonstrations and (self.arch == "paper" or not self.context):
            raise ValueError(
                f"demonstrations is {self.demonstrations} with arch={self.arch!r} and "
                f"context={self.context}; expected arch='grid' or 'conv', and a context of at "
                "least 1"
            )

    def require_history(self) -> None:
        """Raise ``ValueError`` if ``goals`` or ``context=0`` selects an agent with no history."""
        if self.goals:
            raise ValueError(
                f"goals is True, as it is for Draw's reward-free play, but agent={self.agent!r} "
                "is not goal-conditioned; use agent='bc', 'iql' or 'cql'"
            )
        if not self.context:
            raise ValueError(f"context is 0; expected at least 1 for agent={self.agent!r}")


@dataclass(frozen=True, kw_only=True)
class ValueConfig(AgentConfig):
    """The settings of an algorithm that learns values from transitions."""

    hindsight: float = declare_option(2.0, "mean number of grid changes from a state to its goal")
    discount: float = declare_option(0.9, "discount factor of value learners", maximum=1)
    n_step: int = declare_option(1, "number of steps in a value learner's return")

    @classmethod
    def get_conditional_defaults(cls, options: OptionValues) -> OptionValues:
        """Use a lower discount with goals."""
        defaults = super().get_conditional_defaults(options)
        return {**defaults, "discount": 0.85} if options.get("goals") else defaults
