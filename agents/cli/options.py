"""Decorators that declare a subcommand and its flags, and the parser that they build."""

import argparse
import re
import runpy
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn, TypedDict, Unpack, override

import o2arc_gym
from o2arc_gym.families import FAMILIES, FAMILY_ARGUMENTS, FamilyArgument

Options = argparse.Namespace
type Handler = Callable[[Options], None]
"""The function of a subcommand. The first line of its docstring is its help."""
type Declaration = Callable[[Handler], Handler]
"""A decorator that registers something for a handler, and returns the handler."""
type _ArgumentAdder = Callable[[argparse.ArgumentParser], object]

_GROUP_DESCRIPTIONS = {
    "dataset": "Make, describe and export datasets.",
    "traces": "Inspect, filter and augment people's logs.",
}
_ARGUMENT_ADDERS: dict[Handler, list[_ArgumentAdder]] = defaultdict(list)
_COMMAND_NAMES: dict[Handler, str] = {}


class FlagOptions(TypedDict, total=False):
    """Keyword arguments of ``argparse.ArgumentParser.add_argument``."""

    action: str | type[argparse.Action]
    choices: Sequence[object]
    default: object
    dest: str
    metavar: str
    nargs: int | str
    required: bool
    type: Callable[[str], object]


def declare_flag(names: str, help: str = "", **options: Unpack[FlagOptions]) -> Declaration:
    """Declare one argument of the decorated handler.

    Args:
        names: Its names, separated by spaces, as in "-o --out".
        help: Its help, to which any default is appended.
        **options: Passed to ``add_argument``. With ``default=False``, the flag takes no value.

    Returns:
        The decorator.
    """
    keywords = _complete_options({**options, "help": help})
    return partial(_register_adder, lambda parser: parser.add_argument(*names.split(), **keywords))


def _register_adder(add_argument: _ArgumentAdder, handler: Handler) -> Handler:
    _ARGUMENT_ADDERS[handler].insert(0, add_argument)  # decorators apply from the bottom up
    return handler


def _complete_options(options: dict[str, Any]) -> dict[str, Any]:
    """Turn a default of False into a switch, and append any other default to the help."""
    default = options.get("default")
    if default is False:
        return options | {"action": "store_true"}
    if default is not None:
        return options | {"help": f"{options['help']}; default: {default}".lstrip("; ")}
    return options


def parse_size(text: str) -> tuple[int, int]:
    """Parse ``text``, such as "7" or "5x7", as (height, width).

    Raises:
        argparse.ArgumentTypeError: If ``text`` is not one or two integers.
    """
    try:
        sides = [int(side) for side in re.split("[xX,]", text, maxsplit=1)]
    except ValueError:
        message = f"invalid size {text!r}; expected a side such as 7, or a shape such as 5x7"
        raise argparse.ArgumentTypeError(message) from None
    return sides[0], sides[-1]


def _declare_family_flag(argument: FamilyArgument) -> Declaration:
    family_names = [family.name for family in FAMILIES.values() if argument in family.arguments]
    return declare_flag(
        f"--{argument.name.replace('_', '-')}",
        f"for {', '.join(family_names)}: {argument.help}",
        type=argument.type,
    )


_ID_FAMILY_NAMES = " or ".join(
    family.name for family in FAMILIES.values() if family.task_kind == "ids"
)
_SHARED_FLAGS = {
    **{name: _declare_family_flag(argument) for name, argument in FAMILY_ARGUMENTS.items()},
    "seed": declare_flag("--seed", type=int, default=0),
    "device": declare_flag("--device", "a PyTorch device, such as cuda", default="cpu"),
    "json": declare_flag("--json", "print the result as JSON", default=False),
    "size": declare_flag("--size", "a side, or HEIGHTxWIDTH", type=parse_size),
    "sizes": declare_flag(
        "--sizes", "one size, or a mix", type=parse_size, nargs="+", metavar="SIZE"
    ),
    "tasks": declare_flag(
        "--tasks",
        f"a task file or directory, a collection, or task ids of {_ID_FAMILY_NAMES}",
        metavar="TASKS",
    ),
    "tier": declare_flag(
        "--tier", "expert (the default), medium, mixed, random, stitch, play or planned"
    ),
    "include_validation": declare_flag(
        "--include-validation", "keep validation layouts in the data", default=False
    ),
    "episodes": declare_flag("--episodes", "default: 10000", type=int),
    "logs": declare_flag("path", "a log file, directory or zip, or a dataset", metavar="PATH"),
    "good": declare_flag("--good", "only logs graded good in o2arc play", default=False),
    "dask": declare_flag("--dask", "a scheduler, such as tcp://127.0.0.1:8786", metavar="ADDRESS"),
    "id": declare_flag("--id", f"one task of a file, of a collection, or of {_ID_FAMILY_NAMES}"),
    "effort": declare_flag("--effort", "scales the built-in solver's work; default: 1", type=float),
    "no_search": declare_flag("--no-search", "use only the network", default=False),
    "no_agents": declare_flag("--no-agents", "use only the search", default=False),
    "threshold": declare_flag(
        "--threshold", "the expert filter's maximum step count", type=int, default=6
    ),
    "overwrite": declare_flag("--overwrite", "replace the output file if it exists", default=False),
    "resume": declare_flag(
        "--resume", "continue --out; your code must be unchanged", default=False
    ),
}
SOLVER_FLAGS = ("effort", "no_search", "no_agents", "seed", "device")
"""The shared flags that ``get_solver_options`` reads."""
FAMILY_FLAGS = tuple(FAMILY_ARGUMENTS)
"""The shared flags for the families' own arguments, each named as its ``gym.make`` keyword."""

_SOLVER_DEFAULTS = {"use_search": True, "use_agents": True, "seed": 0, "device": "cpu"}


def declare_command(name: str, *shared_flags: str) -> Declaration:
    """Declare the decorated function as the handler of a subcommand.

    Args:
        name: The subcommand, such as "list" or "dataset make".
        *shared_flags: The names of flags that several subcommands have, such as "seed".

    Returns:
        The decorator.
    """

    def register_handler(handler: Handler) -> Handler:
        _COMMAND_NAMES[handler] = name
        for flag_name in reversed(shared_flags):
            _SHARED_FLAGS[flag_name](handler)
        return handler

    return register_handler


class _Parser(argparse.ArgumentParser):
    """A parser that reports an error in one line."""

    @override
    def error(self, message: str) -> NoReturn:
        """Print ``message`` without the usage, and exit with status 2."""
        self.exit(2, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


def build_parser(*modules: ModuleType) -> argparse.ArgumentParser:
    """Build the parser of the subcommands in ``modules``; ``options.run`` is the handler."""
    root = _Parser(prog="o2arc", description="ARC puzzles for offline reinforcement learning.")
    root.add_argument("--version", action="version", version=o2arc_gym.__version__)
    subparsers = {"": root.add_subparsers(title="commands", metavar="COMMAND", required=True)}
    handlers = [
        handler
        for module in modules
        for handler in _COMMAND_NAMES
        if handler.__module__ == module.__name__
    ]
    for handler in handlers:
        group, _, name = _COMMAND_NAMES[handler].rpartition(" ")
        if group not in subparsers:
            description = _GROUP_DESCRIPTIONS[group]
            parser = subparsers[""].add_parser(group, help=description, description=description)
            subparsers[group] = parser.add_subparsers(metavar="COMMAND", required=True)
        summary = (handler.__doc__ or "").partition("\n")[0]
        parser = subparsers[group].add_parser(name, help=summary, description=summary)
        parser.set_defaults(run=handler, progress=sys.stderr.isatty())  # no bars in a log file
        for add_argument in _ARGUMENT_ADDERS[handler]:
            add_argument(parser)
    return root


def load_function(specification: str, flag_name: str) -> Callable[..., Any]:
    """Execute a user's file, and return one of its functions.

    The file's directory is prepended to ``sys.path``, as ``python FILE`` does.

    Args:
        specification: FILE:FUNCTION.
        flag_name: The flag that supplied it, for error messages.

    Returns:
        The function.

    Raises:
        ValueError: If the file or the function is missing, or the file calls ``sys.exit``.
    """
    path, _, function_name = specification.rpartition(":")
    if not Path(path).is_file():
        raise ValueError(
            f"{flag_name} is {specification!r}; expected a file and a function, as in my.py:mine"
        )
    sys.path.insert(0, str(Path(path).resolve().parent))
    try:
        namespace = runpy.run_path(path)
    except SystemExit as error:
        raise ValueError(
            f"{flag_name} is {specification!r}, but {path} called sys.exit({error.code!r}) while "
            'loading; put its script code under `if __name__ == "__main__":`'
        ) from None
    if function_name not in namespace:
        raise ValueError(f"{path} defines no {function_name!r}")
    return namespace[function_name]


def get_set_options(options: Options, *names: str) -> dict[str, Any]:
    """Return, as keyword arguments, the ``options`` in ``names`` whose value is not None."""
    values = {name: getattr(options, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def get_solver_options(options: Options) -> dict[str, Any]:
    """Return the arguments of ``agents.solve`` that ``options`` changes from their defaults."""
    arguments = {"use_search": not options.no_search, "use_agents": not options.no_agents}
    arguments |= get_set_options(options, "effort", "seed", "device")
    return {name: value for name, value in arguments.items() if value != _SOLVER_DEFAULTS.get(name)}
