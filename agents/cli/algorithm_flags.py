"""The flags of ``o2arc train`` that are options of the registered algorithms.

An algorithm's file imports PyTorch, which takes seconds, and every ``o2arc`` command builds these
flags. So its ``declare_option`` calls are read from the syntax tree, and the file is not imported.
"""

import argparse
import ast
import importlib.util
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from agents import config
from agents.algorithms import ALGORITHMS, DEFAULT_ALGORITHM, get_module_name
from agents.cli.options import Declaration, Options, declare_flag, get_set_options

_PARSERS = {"int": int, "float": float}


class _OptionDeclaration(NamedTuple):
    """One ``name: annotation = declare_option(default, help)`` statement."""

    name: str
    annotation: ast.expr
    help: str


def add_algorithm_flags(handler: Callable[[Options], None]) -> Callable[[Options], None]:
    """Add ``--agent``, and a flag for each option of any algorithm, to a command's ``handler``."""
    flags = [
        declare_flag(
            "--agent", "the algorithm", choices=list(ALGORITHMS), default=DEFAULT_ALGORITHM
        )
    ]
    flags += [_build_flag(*item) for item in _collect_declarations().items()]
    for add_flag in reversed(flags):  # As decorators would be applied.
        handler = add_flag(handler)
    return handler


def get_algorithm_options(options: Options) -> dict[str, object]:
    """Return ``agent``, and the algorithm options that the user set, as arguments of ``train``."""
    return get_set_options(options, "agent", *_collect_declarations())


def _build_flag(name: str, declarations: list[_OptionDeclaration]) -> Declaration:
    """Build a flag whose parsed value is None if it is not set, so that ``train`` chooses."""
    flag_name = f"--{name.replace('_', '-')}"
    help_text = ". ".join(declaration.help for declaration in declarations).replace("%", "%%")
    type_name = ast.unparse(declarations[0].annotation)
    choices = [choice for declaration in declarations for choice in _read_choices(declaration)]
    if type_name == "bool":
        return declare_flag(flag_name, help_text, action=argparse.BooleanOptionalAction)
    if choices:
        return declare_flag(flag_name, help_text, choices=list(dict.fromkeys(choices)))
    return declare_flag(
        flag_name, help_text, type=_PARSERS.get(type_name, str), metavar=name.upper()
    )


def _read_choices(declaration: _OptionDeclaration) -> list[object]:
    """Return the values of a ``Literal`` annotation, or an empty list for another annotation."""
    nodes = ast.walk(declaration.annotation)
    return [node.value for node in nodes if isinstance(node, ast.Constant) and node.value]


@cache
def _collect_declarations() -> dict[str, list[_OptionDeclaration]]:
    """Return each option's declarations: the base classes', and then each algorithm's."""
    declarations = defaultdict(list)
    for declaration in _read_declarations(config.__name__):
        declarations[declaration.name].append(declaration)
    for agent in ALGORITHMS:
        for declaration in _read_declarations(get_module_name(agent)):
            if declaration.help not in (other.help for other in declarations[declaration.name]):
                labelled = declaration._replace(help=f"{agent}: {declaration.help}")
                declarations[declaration.name].append(labelled)
    return declarations


def _read_declarations(module_name: str) -> Iterator[_OptionDeclaration]:
    for node in ast.walk(ast.parse(_read_source(module_name))):
        match node:
            case ast.AnnAssign(target=ast.Name(id=name), value=ast.Call() as call):
                if ast.unparse(call.func).endswith(config.declare_option.__name__):
                    yield _OptionDeclaration(name, node.annotation, _format_help(name, call))


def _read_source(module_name: str) -> bytes:
    """Return a module's source, or no bytes if it has no file, as in a notebook."""
    if module_name in sys.modules:
        path = getattr(sys.modules[module_name], "__file__", None)
    else:
        spec = importlib.util.find_spec(module_name)
        path = None if spec is None else spec.origin
    return Path(path).read_bytes() if path else b""


def _format_help(name: str, call: ast.Call) -> str:
    """Return the help text of a ``declare_option`` call, with its default if that is fixed."""
    arguments: dict[str | None, ast.expr] = dict(zip(("default", "help"), call.args, strict=False))
    arguments |= {keyword.arg: keyword.value for keyword in call.keywords}
    help_node = arguments["help"]
    help_text = str(help_node.value) if isinstance(help_node, ast.Constant) else name
    default = arguments["default"]
    if name in config.OPTIONS_WITH_VARIABLE_DEFAULT or not isinstance(default, ast.Constant):
        return help_text
    return f"{help_text}; default: {default.value!s}"
