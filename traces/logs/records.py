"""Access to the fields of the JSON objects and table rows that logs are read from."""

from collections.abc import Mapping

type JsonRecord = Mapping[str, object]
"""A JSON object or table row, with lower-case keys and unvalidated values."""


def get_string(record: JsonRecord, key: str) -> str:
    """Return ``record[key]`` as a stripped string, or "" if it is missing or falsy."""
    return str(record.get(key) or "").strip()


def get_lowercase_string(record: JsonRecord, key: str) -> str:
    """Return ``get_string(record, key)`` in lower case."""
    return get_string(record, key).lower()
