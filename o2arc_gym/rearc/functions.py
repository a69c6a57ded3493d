"""Calling RE-ARC's generators and verifiers, which are compiled on first use.

Some generators retry in ``while`` loops that never exit for certain random values. Every such loop
is instrumented to count iterations, which, unlike a timeout, aborts the same calls on any machine.
"""

import ast
import re
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, cast

from o2arc_gym.io.downloads import extract_cached_data

_MAX_LOOP_ITERATIONS = 2000
_thread_state = threading.local()


class _Library(NamedTuple):
    """RE-ARC's code.

    Attributes:
        namespace: The globals that all its functions share.
        function_sources: The source code of each generator and verifier, by name.
    """

    namespace: dict[str, object]
    function_sources: dict[str, str]


def call_function(name: str, *arguments: object) -> object:
    """Call one of RE-ARC's functions.

    Args:
        name: "generate_" or "verify_", followed by a task id.
        *arguments: The function's arguments.

    Returns:
        Its result; None if it raises an exception or exceeds 2,000 ``while`` iterations.

    Raises:
        DependencyNotInstalled: If RE-ARC has not been fetched.
    """
    function = _compile_function(name)
    _thread_state.iteration_count = 0
    try:
        return function(*arguments)
    except Exception:  # these functions raise many exception types for some random values
        return None


def _count_iteration() -> None:
    _thread_state.iteration_count += 1
    if _thread_state.iteration_count > _MAX_LOOP_ITERATIONS:
        raise TimeoutError


def _execute_instrumented(source: str, namespace: dict[str, object]) -> None:
    """Execute ``source`` in ``namespace``, with an iteration counter in every ``while`` loop."""
    # Relative imports are redundant, since all modules share the namespace.
    tree = ast.parse(re.sub(r"(?m)^from \.+\w+ import \*$", "", source))
    for node in ast.walk(tree):
        if isinstance(node, ast.While):
            node.body[:0] = ast.parse("_count_iteration()").body
    exec(compile(tree, "<RE-ARC>", "exec"), namespace)


@cache
def _load_library() -> _Library:
    directory = extract_cached_data("rearc")
    namespace: dict[str, object] = {"_count_iteration": _count_iteration}
    for filename in ("dsl.py", "utils.py"):
        _execute_instrumented((directory / filename).read_text("utf-8"), namespace)
    paths = [directory / "verifiers.py", *sorted(directory.glob("generators/*.py"))]
    text = "\n".join(path.read_text("utf-8") for path in paths)
    definitions = re.findall(r"(?ms)^(def ((?:generate|verify)_\w{8})\(.*?)(?=^\S|\Z)", text)
    return _Library(namespace, {name: source for source, name in definitions})


@cache
def _compile_function(name: str) -> Callable[..., object]:
    library = _load_library()
    _execute_instrumented(library.function_sources[name], library.namespace)
    return cast(Callable[..., object], library.namespace[name])
