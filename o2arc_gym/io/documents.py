"""Lenient JSON parsing: keys in any letter case, numbers as strings, nulls and empty rows."""

import json
import reprlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsFloat, cast

from o2arc_gym.grids import MAX_SIDE, NUM_COLORS, Grid, validate_grid

type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None
"""Any JSON value."""

_COLOR_BY_CELL_VALUE: dict[object, int] = {None: 0} | {
    value: color for color in range(NUM_COLORS) for value in (color, str(color))
}


class MultipleValuesError(ValueError):
    """A document has several top-level JSON values, where one is expected."""


def check_size(name: object, size: int, limit: int) -> None:
    """Reject oversized data before it is read or allocated.

    Args:
        name: What the error message calls the data, such as its path.
        size: Its size in bytes.
        limit: The maximum size in bytes.

    Raises:
        ValueError: If ``size`` exceeds ``limit``.
    """
    if size > limit:
        raise ValueError(f"{name} is {size / 1e6:,.0f} MB; the limit is {limit / 1e6:,.0f} MB")


def check_unique(keys: Iterable[str], name: str) -> None:
    """Reject repeated keys, of which a dict would keep only the last value.

    Args:
        keys: The keys of a JSON object, or the column names of a table.
        name: What the error message calls a key, such as "the column".

    Raises:
        ValueError: If a key occurs more than once.
    """
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"{name} {key[:80]!r} occurs {count} times; expected it once")


def _build_object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        check_unique((key for key, _ in pairs), "in one object, the key")
    return record


def parse_json(text: str | bytes, name: str = "it") -> Any:  # noqa: ANN401
    """Parse one JSON value.

    Args:
        text: The JSON document.
        name: What error messages call the document.

    Returns:
        The value, as from ``json.loads``.

    Raises:
        ValueError: If ``text`` is not valid JSON, nests too deeply, or repeats a key in an object.
        MultipleValuesError: If ``text`` has several values, as JSON Lines does.
    """
    try:
        return json.loads(text, object_pairs_hook=_build_object)
    except RecursionError:
        raise ValueError(f"{name} is not usable JSON: it nests hundreds of levels deep") from None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and error.doc[error.pos] in "{[":
            raise MultipleValuesError(
                f"{name} has a second JSON value on line {error.lineno}, as in JSON Lines; "
                "expected a single value"
            ) from None
        raise ValueError(f"{name} is not valid JSON: {error}") from None
    except ValueError as error:
        raise ValueError(f"{name} is not usable JSON: {error}") from None


def read_json(path: Path, limit: int) -> Any:  # noqa: ANN401
    """Read a JSON file.

    Args:
        path: The file.
        limit: Its maximum size in bytes.

    Returns:
        The value in the file.

    Raises:
        ValueError: If the file is larger than ``limit``, or ``parse_json`` rejects it.
    """
    check_size(path, path.stat().st_size, limit)
    try:
        return parse_json(path.read_bytes())
    except ValueError as error:
        raise type(error)(f"cannot read {path}: {error}") from None


def parse_object(record: object, name: str) -> dict[str, Any]:
    """Validate a JSON object, and normalize its keys.

    Args:
        record: A parsed JSON value.
        name: What error messages call the value.

    Returns:
        A shallow copy whose keys are stripped and in lower case.

    Raises:
        ValueError: If ``record`` is not an object, or two keys are equal after normalization.
    """
    if not isinstance(record, dict):
        raise ValueError(f"{name} is {reprlib.repr(record)}; expected an object in {{ }}")
    normalized = {str(key).strip().lower(): value for key, value in record.items()}
    if len(normalized) < len(record):
        raise ValueError(f"{name} has keys that differ only in case: {reprlib.repr([*record])}")
    return normalized


def parse_list(value: object, name: str) -> list[Any]:
    """Return ``value`` if it is a list, or raise a ``ValueError`` that calls it ``name``."""
    if not isinstance(value, list):
        description = "missing" if value is None else reprlib.repr(value)
        raise ValueError(f"{name} is {description}; expected a list in [ ]")
    return value


def parse_int(value: object, name: str) -> int:
    """Convert a JSON value such as 3, 3.0 or "3" to an integer.

    Args:
        value: A parsed JSON value.
        name: What the error message calls the value.

    Raises:
        ValueError: If ``value`` is a boolean, or does not represent an integer.
    """
    try:
        number = float(cast(SupportsFloat, value))
        if number.is_integer() and not isinstance(value, bool):
            return int(number)
    except TypeError, ValueError, OverflowError:
        pass
    raise ValueError(f"{name} is {reprlib.repr(value)}; expected an integer")


def parse_grid(rows: object, name: str) -> Grid:
    """Convert a JSON list of rows to a grid.

    Args:
        rows: The rows. Empty ones are skipped. A cell is a number, a string, or null for black.
        name: What error messages call the grid.

    Returns:
        uint8, shape (H, W).

    Raises:
        ValueError: If the grid is empty, ragged or too large, or has an invalid colour.
    """
    row_name = f"a row of {name}"
    value_rows = [parse_list(row, row_name) for row in parse_list(rows, name) if row != []]
    if not value_rows:
        raise ValueError(f"{name} has no cells")
    height = len(value_rows)
    width = max(map(len, value_rows))
    if max(height, width) > MAX_SIDE:
        raise ValueError(f"{name} is {height}x{width}; sides must be from 1 to {MAX_SIDE}")
    try:
        cells = [[_COLOR_BY_CELL_VALUE[value] for value in row] for row in value_rows]
    except KeyError, TypeError:
        cell_name = f"a cell of {name}"
        cells = [
            [0 if value is None else parse_int(value, cell_name) for value in row]
            for row in value_rows
        ]
    return validate_grid(cells, name)


def parse_answer(rows: object, name: str) -> Grid | None:
    """Parse as ``parse_grid`` does, but return None for null, or a grid with only null cells."""
    value_rows = [] if rows is None else parse_list(rows, name)
    if all(isinstance(row, list) and row.count(None) == len(row) for row in value_rows):
        return None
    return parse_grid(value_rows, name)
