"""The ``o2arc`` command. Each subcommand imports what it needs only when it runs."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from gymnasium.error import Error as GymnasiumError

from agents.cli import datasets, experiments, learning, logs, tasks
from agents.cli.options import build_parser
from agents.cli.printing import print_stderr
from o2arc_gym.io.files import OutputExistsError

_USER_ERRORS = (ValueError, OSError, FloatingPointError, MemoryError, GymnasiumError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one subcommand. An error in the user's input is reported as one line on stderr.

    Args:
        arguments: The command line without the program name; by default ``sys.argv[1:]``.

    Returns:
        The exit status: 0 on success, 1 after an error, and 130 after an interrupt.

    Raises:
        SystemExit: If the command line is invalid, or asks for help or the version.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, redirected stdout is not Unicode
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser(learning, tasks, datasets, logs, experiments)
    try:
        options = parser.parse_args(arguments)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_stderr(f"warning: {message}")
            options.run(options)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OutputExistsError as error:
        print_stderr(error.format_message(overwrite="--overwrite", resume="--resume"))
        return 1
    except _USER_ERRORS as error:
        _print_error(
            str(error) or "out of memory; reduce the number of episodes or the batch size", error
        )
        return 1
    except KeyboardInterrupt as interrupt:
        _print_error("interrupted", interrupt)
        return 130
    return 0


def _print_error(message: str, error: BaseException) -> None:
    """Print ``message`` and the exception's notes, which contain any partial result."""
    print_stderr("; ".join([message.strip(), *getattr(error, "__notes__", ())]))
